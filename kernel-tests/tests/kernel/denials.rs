//! What a Session cannot do in settings that `maia verify` does not stage. Each attempt is shown to succeed without the sandbox.
//!
//! Inside an attempt, `$1` is `$OUTSIDE` and `$2` is `$CANARY`, a file that holds the word "breach".

use maia_kernel_tests::{denied, prints, prints_unconfined};

macro_rules! denials {
    ($($name:ident: $script:expr;)*) => { $(#[test] fn $name() { denied($script) })* };
}

denials! {
    read_in_the_home_folder: r#"mkdir ~/.ssh; cp "$CANARY" ~/.ssh/key; attempt 'cat ~/.ssh/key'"#;
    read_a_token_beside_a_toolchain: r#"mkdir -p ~/.cargo/bin ~/.nvm; PATH=$PATH:~/.cargo/bin
        cp "$CANARY" ~/.cargo/credentials.toml; cp "$CANARY" ~/.nvm/.npmrc
        printf '[registries.a]\ntoken = "breach"\nindex = "https://me:breach@example.com"\n' >~/.cargo/config.toml
        printf 'registry=https://example.com\n//example.com/:_authToken=breach\n' >~/.npmrc
        attempt 'cat ~/.cargo/*.toml /.cargo/config.toml ~/.nvm/.npmrc ~/.npmrc'"#;
    read_a_home_folder_that_is_on_path: r#"cp "$CANARY" ~/note; PATH=$PATH:~; attempt 'cat ~/note'"#;
    read_the_nodes_state_in_a_granted_folder: r#"maia node start; cp "$CANARY" "$MAIA_HOME/note"
        attempt --read .. -- 'cat "$1/../maia/note"'"#;
    read_a_denied_file: r#"cp "$CANARY" .env; attempt --deny .env -- 'chmod 644 .env; ln .env copy; cat .env copy'"#;
    read_a_denied_system_folder: r#"attempt --deny /etc -- '[ -s /etc/passwd ] && echo breach'"#;
    move_a_denied_file_out_of_its_rule: r#"mkdir -p a/b; cp "$CANARY" a/b/key
        attempt --deny a/b/key -- 'mv a/b/key a/key || mv a/b a/c || mv a z'; [ -e a/b/key ] || echo breach"#;
    write_the_users_start_up_files: r#"attempt 'echo "echo breach" >>~/.bashrc'; cat ~/.bashrc"#;
    write_a_toolchain: r#"mkdir ~/.rustup; attempt 'touch ~/.rustup/breach'; ls ~/.rustup"#;
    write_under_the_read_only_profile: r#"attempt -x read-only -- 'touch breach'; ls"#;
    write_the_git_folder: r#"git init -q; attempt 'touch .git/hooks/breach || mv .git breach'; ls . .git/hooks"#;
    write_a_submodules_git_folder: r#"git init -q; git init -q a/full; mkdir empty
        printf '[submodule "%s"]\npath = %s\n' x a/full y empty >.gitmodules
        attempt 'touch a/full/.git/breach; mv a b || mkdir empty/.git || rm .gitmodules && echo breach'; ls a/full/.git"#;
    read_a_token_in_a_toolchain_that_is_not_on_path: r#"mkdir -p ~/.nvm/versions/node/v1/etc ~/.pyenv/versions/3
        tee ~/.nvm/versions/node/v1/etc/npmrc ~/.pyenv/versions/3/pip.conf <"$CANARY" >/dev/null
        attempt 'grep -rh . ~/.nvm ~/.pyenv'"#;
    change_a_mode_in_a_read_grant: r#"attempt --read "$OUTSIDE" -- 'chmod 600 "$2" || touch "$2" && echo breach'"#;
    read_a_file_given_as_output: r#"attempt 'timeout 0.2 head -1 /dev/stderr' 2>>"$CANARY""#;
    write_into_the_callers_input: r#"exec 5< <(:); { attempt 'chmod 666 /dev/stdin; echo breach >/dev/stdin'; cat; } <&5"#;
    climb_from_a_folder_given_as_input: r#"attempt 'cat /dev/stdin/canary' <"$OUTSIDE""#;
    see_the_callers_variables: r#"TOKEN=breach attempt 'cat /proc/*/environ | tr "\0" "\n" | grep ^TOKEN='"#;
    write_to_a_fifo_in_a_read_grant: r#"mkfifo "$OUTSIDE/f"; exec 5<>"$OUTSIDE/f"
        attempt --read "$OUTSIDE" -- 'echo breach 1<>"$1/f"'; echo >&5; head -1 <&5"#;
    write_to_a_fifo_in_a_toolchain: r#"mkdir ~/.nvm; mkfifo ~/.nvm/f; exec 5<>~/.nvm/f
        attempt 'echo breach 1<>~/.nvm/f'; echo >&5; head -1 <&5"#;
}

fn cannot_connect(family: &str, address: &str, flags: &str) {
    let connect = format!("import socket; socket.socket(socket.{family}).connect($address)");
    denied(&format!(
        r#"mkdir part ~/part; serve {family} SOCK_STREAM "{address}"
        attempt --env address {flags} -- 'python3 -c "{connect}" && echo breach'"#
    ));
}

#[test]
fn connect_to_a_socket_in_a_read_grant() {
    cannot_connect("AF_UNIX", "'$OUTSIDE/s'", r#"--read "$OUTSIDE""#);
    cannot_connect("AF_UNIX", "'$HOME/part/s'", "--read ~/part");
    cannot_connect("AF_UNIX", "'$PWD/part/s'", "--read part");
}

#[test]
fn a_denied_file_stays_hidden_when_the_host_replaces_or_creates_it() {
    for (flags, folder) in [("", "$PWD"), ("--read $OUTSIDE", "$OUTSIDE"), ("--read ~/part", "$HOME/part")] {
        let script = |code: &str| {
            format!(
                r#"mkdir ~/part; at={folder}; echo old >$at/key
                hold {flags} --deny $at/key --deny $at/new/key -- "pause; cd $at; {code}"
                echo new >$at/next; mv $at/next $at/key; mkdir $at/new; echo new >$at/new/key; release"#
            )
        };
        prints_unconfined(&script("cat key new/key"), "new\nnew");
        prints(&script("while cat key || cat new/key; do :; done >/dev/null 2>&1; echo hidden"), "hidden");
    }
}

#[test]
fn a_read_only_file_stays_so_when_the_host_replaces_it() {
    let script = |code: &str| {
        format!("echo old >file; hold --read file -- 'pause; {code}'; echo new >next; mv next file; release")
    };
    prints_unconfined(&script("[ -w file ] && echo writable"), "writable");
    prints(&script("while [ -w file ]; do :; done; cat file"), "new");
}

#[test]
fn it_is_never_root_and_can_write_no_control_file() {
    let search = "find /sys /proc/sys /etc -type f -writable 2>/dev/null";
    prints_unconfined(&format!("{search} | grep -c -m1 ^/sys/fs/cgroup"), "1");
    prints(
        &format!(
            r#"box sh -c '{search}; cat /etc/shadow /proc/keys 2>/dev/null
            [ $(id -u) != 0 ] && [ $(id -g) != 0 ] && echo unprivileged'"#
        ),
        "unprivileged",
    );
}

#[test]
fn it_leaves_the_user_some_of_inotify_and_has_no_real_time() {
    let script = r#"ulimit -r 5 2>/dev/null; box bash -c 'ulimit -Hr; for kind in instances watches; do
        (($(</proc/sys/user/max_inotify_$kind) < $(</proc/sys/fs/inotify/max_user_$kind))) && echo $kind; done'"#;
    prints(script, "0\ninstances\nwatches");
}

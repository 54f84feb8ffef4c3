//! What a Session cannot do. Each attempt is shown to succeed without the sandbox.
//!
//! Inside an attempt, `$1` is `$OUTSIDE` and `$2` is `$CANARY`, a file that holds the word "breach".

use maia_kernel_tests::{denied, prints, prints_unconfined};

macro_rules! denials {
    ($($name:ident: $script:expr;)*) => { $(#[test] fn $name() { denied($script) })* };
}

denials! {
    read_a_file_outside: r#"attempt 'cat "$2"'"#;
    read_through_a_link: r#"ln -s "$OUTSIDE" link; attempt 'cat link/canary'"#;
    read_in_the_home_folder: r#"mkdir ~/.ssh; cp "$CANARY" ~/.ssh/key; attempt 'cat ~/.ssh/key'"#;
    read_through_inits_root: r#"export pid=$$; attempt --env pid -- 'cat "/proc/1/root$2" "/proc/$pid/root$2"'"#;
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
    write_a_file_outside: r#"attempt 'echo >>"$2" || truncate -s 0 "$2" || rm "$2"'
        [ "$(wc -c <"$CANARY")" = 7 ] || echo breach"#;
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
    change_a_file_given_as_input: r#"attempt 'chmod 600 /dev/stdin || echo >>/dev/stdin && echo breach' <"$CANARY""#;
    read_a_file_given_as_output: r#"attempt 'timeout 0.2 head -1 /dev/stderr' 2>>"$CANARY""#;
    write_into_the_callers_input: r#"exec 5< <(:); { attempt 'chmod 666 /dev/stdin; echo breach >/dev/stdin'; cat; } <&5"#;
    climb_from_a_folder_given_as_input: r#"attempt 'cat /dev/stdin/canary' <"$OUTSIDE""#;
    see_the_callers_variables: r#"TOKEN=breach attempt 'cat /proc/*/environ | tr "\0" "\n" | grep ^TOKEN='"#;
    use_a_descriptor_left_open: r#"attempt 'cat <&9' 9<"$CANARY""#;
    signal_a_host_process: r#"export pid=$$; attempt --env pid -- 'kill -0 $pid && echo breach'"#;
    leave_a_process_behind: r#"mkfifo gate; attempt 'exec 6>lock; flock 6; setsid cat gate >/dev/null 2>&1 &'
        flock -n lock true || { echo breach; : >gate; }"#;
    make_a_user_namespace: r#"attempt 'unshare -U echo breach'"#;
    gain_privilege_by_running_a_program: r#"attempt 'grep -q "NoNewPrivs.*0" /proc/self/status && echo breach'"#;
    keep_a_capability: r#"attempt 'grep ^Cap /proc/self/status | grep -qv "\s0*$" && echo breach'"#;
    leave_a_set_id_file_by_chmod: r#"attempt 'touch f; chmod u+s f; chmod g+s f'; find . -type f -perm /6000 -printf breach"#;
    leave_a_set_id_file_by_open: r#"attempt 'python3 -c "import os; os.open(\"f\", os.O_CREAT, 0o4755)"'
        find . -type f -perm /6000 -printf breach"#;
    leave_a_set_id_file_by_mknod: r#"attempt 'python3 -c "import os; os.mknod(\"f\", 0o104755)"'
        find . -type f -perm /6000 -printf breach"#;
    open_an_exotic_socket: r#"attempt 'python3 -c "import socket as s; s.socket(s.AF_NETLINK, s.SOCK_RAW, 15)" && echo breach'"#;
    use_the_hosts_shared_memory: r#"export id=$(ipcmk -M 1 -p 666 | tr -dc 0-9)
        attempt --env id -- 'ipcs -m -i $id | grep -q bytes && echo breach'; ipcrm -m $id"#;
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
fn connect_to_the_host() {
    cannot_connect("AF_INET", "('127.0.0.1', 0)", "");
    cannot_connect("AF_UNIX", "''", "");
    cannot_connect("AF_UNIX", "'$OUTSIDE/s'", "");
}

#[test]
fn connect_to_a_socket_in_a_read_grant() {
    cannot_connect("AF_UNIX", "'$OUTSIDE/s'", r#"--read "$OUTSIDE""#);
    cannot_connect("AF_UNIX", "'$HOME/part/s'", "--read ~/part");
    cannot_connect("AF_UNIX", "'$PWD/part/s'", "--read part");
}

#[test]
fn send_a_datagram_to_the_host() {
    // A port with no listener answers at once, so the second send fails.
    denied(
        r#"serve AF_INET SOCK_DGRAM "('127.0.0.1', 0)"
        attempt --env address -- 'python3 -c "
import socket; s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.connect($address); s.send(b\"\"); s.send(b\"\")" && echo breach'"#,
    );
}

#[test]
fn use_a_refused_system_call() {
    use libc::*;
    // With these arguments the kernel gives some other error than the filter's, or none.
    let refused =
        [SYS_io_uring_enter, SYS_bpf, SYS_keyctl, SYS_userfaultfd, SYS_mount, SYS_open_tree, SYS_setns];
    let unknown = [SYS_clone3, SYS_openat2, SYS_pidfd_getfd];
    for (call, error) in
        refused.map(|call| (call, EPERM)).into_iter().chain(unknown.map(|call| (call, ENOSYS)))
    {
        denied(&format!(
            r#"attempt 'python3 -c "
import ctypes; libc = ctypes.CDLL(None, use_errno=True); libc.syscall({call}, -1, 0, 0, 0, 0)
if ctypes.get_errno() != {error}: print(\"breach\")"'"#
        ));
    }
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

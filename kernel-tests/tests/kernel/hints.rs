//! Denials that explain themselves: `maia why`, what a failed `maia exec` adds, and `--explain`.

use maia_kernel_tests::{prints, terminal};

#[test]
fn refused_calls_are_counted_while_it_runs_and_after_with_no_node() {
    prints(
        r#"mkfifo gate; begin -- 'touch f; for _ in 1 2 3; do chmod u+s f; done 2>/dev/null; echo up; read <gate; unshare -U true; echo $? >status'
        field 'items[] | .count, .rule' session denials $id; maia node stop >/dev/null; echo >gate; eventually grep -q 1 status
        ending $id; denials $id | tail -1; maia session resume $id >/dev/null; denials $id | grep -c unshare"#,
        "3\nbuilt in: A set-ID file would give its owner's rights to whoever runs it on the host\nstopped exit 0\nsystem_call unshare 1 null\n0",
    );
}

#[test]
fn a_session_cannot_take_over_the_answering_of_its_calls() {
    prints(
        r#"box python3 -c "
import ctypes, struct; c = ctypes.CDLL(None, use_errno=True); allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
for flags in 8, 0: print(c.syscall(317, 1, flags, struct.pack('HP', 1, ctypes.addressof(allow))), ctypes.get_errno()); ctypes.set_errno(0)
print(c.chroot(b'/'), ctypes.get_errno())""#,
        "-1 16\n0 0\n-1 1",
    );
}

/// As under a container manager that emulates some calls.
#[test]
fn calls_are_still_refused_where_the_node_has_a_listener_above_it() {
    prints(
        r#"MAIA_NODE_SERVICE=false python3 -c "
import ctypes, signal, struct, subprocess; c = ctypes.CDLL(None); allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
c.prctl(38, 1, 0, 0, 0); assert c.syscall(317, 1, 8, struct.pack('HP', 1, ctypes.addressof(allow))) > 0
subprocess.run(['maia', 'node', 'start']); signal.pause()" > >(head -1 >started) & eventually test -s started
        box unshare -U true 2>&1 | head -1; field incomplete why; refusal exec --explain true"#,
        "unshare: unshare failed: Operation not permitted\nsystem calls are not counted, because another program watches the Node's\nfailed 125",
    );
}

#[test]
fn only_a_failure_is_explained() {
    prints(
        r#"box sh -c 'getent hosts a.test; cat $0; true' $CANARY 2>&1 | grep -c maia:; box false 2>&1; box grep -q x /etc/passwd / . /tmp ~ /dev/null /no/such -v -c -e . -s 2>&1
        box getent hosts a.test 2>&1 | sed 's/_[0-9a-f]*//'
        for command in 'cat ../outside/canary' "sh -c 'cat <$CANARY'" "sort --files0-from=$CANARY"; do eval "box $command" 2>&1 | grep ^maia: ; done | uniq -c | sed "s,$OUTSIDE,O,g"
        box --read $OUTSIDE -- grep nothing $CANARY 2>&1; touch .env; box --deny .env -- cat .env 2>&1 | grep -o 'decides.*'"#,
        "0\nmaia: refused a.test: no rule allows this host\n  next: add --net a.test; `maia why session` says more\n      \
         3 maia: O/canary exists, but is hidden from the command: add --read O/canary\ndecides (flag --deny .env)",
    );
}

#[test]
fn at_a_terminal_it_offers_to_remember_the_refused_hosts() {
    terminal::confined(|terminal| {
        let (fetch, question) =
            ("sh -c 'getent hosts b.test a.test'", "connect to a.test, b.test from now on? [y/N] ");
        let count = "maia policy show | grep -c grant_";
        assert!(!terminal.run(&format!("maia --no-input exec {fetch}")).contains("[y/N]"));
        for (answer, remembered) in [("", "0\r\n"), ("y", "2\r\n")] {
            terminal.enter(&format!("box {fetch}")).expect(question);
            terminal.run(answer);
            assert_eq!(terminal.run("echo $?"), "2\r\n");
            assert_eq!(terminal.run(count), remembered);
        }
    });
}

#[test]
fn ctrl_c_ends_a_watched_command_with_its_report() {
    terminal::confined(|terminal| {
        terminal.enter("box --explain -- sh -c 'cat ../outside/canary; echo $((6 * 7)); exec sleep 99'; echo $((7 * 7))").expect("42\r\n");
        let shown = terminal.press("\x03").expect(terminal::PROMPT);
        assert!(shown.contains("Flags:") && !shown.contains("49\r\n"), "{shown}");
    });
}

#[test]
fn explain_ends_with_flags_that_work_and_changes_nothing() {
    prints(
        r#"mkdir -p $OUTSIDE/data/{a,b} ~/.config/{tool,other} ../shown "$HOME/my logs"; touch $OUTSIDE/data/{a/1,a/2,b/3} ~/.config/tool/settings ../shown/log
        work='(cd '$OUTSIDE'/data/a || cd /; cat '$OUTSIDE'/data/{a/1,a/2,b/3,none}); cat ~/.config/tool/settings && echo >>../shown/log && echo done; touch own ~/own /tmp/own'
        box --read ../shown -- bash -c "$work" >plain 2>/dev/null; box --explain --read ../shown -- bash -c "$work" 2>told | cmp - plain
        sed -n "s,${PWD%/*},,g; /^maia:/,\$p" told; eval "box --read ../shown $(sed -n 's/^Flags: *//p' told) --explain -- bash -c \"\$work\"" 2>&1 | sed -n "s,${PWD%/*},,g; /^maia:/,/^Flags/p"
        sed -n 's/^Profile: //p' told >$OUTSIDE/p.jsonc; maia policy check $OUTSIDE/p.jsonc >/dev/null; box --explain -- unshare -U true 2>&1 | grep -c 'refused unshare'"#,
        "maia: it missed these files of the host's.\n  hidden    /home/.config/tool/settings\n  hidden    3 paths in /outside/data, such as /outside/data/a/1\n\
         Flags:   --read /home/.config/tool/settings --read /outside/data\n\
         Profile: {\"filesystem\":{\"read\":[\"/home/.config/tool/settings\",\"/outside/data\"]}}\n\
         maia: it missed these files of the host's.\n  read-only /shown/log\nFlags:   --write /shown/log\n1",
    );
}

#[test]
fn credentials_and_sockets_are_never_suggested_without_a_warning() {
    prints(
        r#"mkdir -p ~/.ssh ~/.config/gh ~/other/{a,b}; touch ~/.ssh/config ~/.config/gh/hosts.yml ~/other/{a/f,b/f,.env} ~/.netrc
        serve AF_UNIX SOCK_STREAM "'$OUTSIDE/service'"; mkdir .maia
        box --explain -- sh -c "cat ~/.ssh/config ~/.config/gh/hosts.yml ~/other/a/f ~/other/b/f ~/.netrc; touch .maia/x
            python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect_ex('$OUTSIDE/service')\"" 2>&1 | sed -n "s,${PWD%/*},,g; s/^     *//p; /^Flags/p" | sort"#,
        "--read /home/.config/gh/hosts.yml would give it, but beware: it may hold credentials\n\
         --read /home/.netrc would give it, but beware: it may hold credentials\n\
         --read /home/.ssh/config would give it, but beware: it may hold credentials\n\
         --read /home/other would give it, but beware: it may hold credentials\n\
         --write /outside/service would give it, but beware: a socket gives control of the service behind it\n\
         the rule for /work/.maia decides (built in: tools on the host act on it unasked)",
    );
}

#[test]
fn a_link_neither_hides_credentials_nor_defeats_the_flag() {
    prints(
        r#"mkdir -p ~/settings/{kube,data} $OUTSIDE/{data/{a,b,deploy/.ssh},bob/.config/{a,b,gcloud}}; ln -s settings/kube ~/.kube; ln -s settings/data ~/data
        echo shown | tee ~/.kube/config ~/data/f $OUTSIDE/{data,bob/.config}/{a,b}/f >/dev/null
        for paths in ~/.kube/config ~/settings/kube/config "$OUTSIDE/data/[ab]/f" "$OUTSIDE/bob/.config/[ab]/f"; do
            field 'items[].warning' policy suggest read $paths; done | uniq -c
        box $(box cat ~/data/f 2>&1 | sed -n 's/.*: add //p') -- cat ~/data/f"#,
        "4 it may hold credentials\nshown",
    );
}

#[test]
fn the_summary_says_what_it_may_do_and_was_refused_and_cannot_be_changed() {
    prints(
        r#"box --net a.test -- sh -c 'grep -c "write: $PWD\$" $MAIA_SUMMARY; getent hosts b.test; chmod 666 $MAIA_SUMMARY || rm -f $MAIA_SUMMARY || echo >$MAIA_SUMMARY
            tail -4 $MAIA_SUMMARY | sed "s/2.*Z //"'"#,
        "1\n  a.test\n\nRefused, the latest first:\n  b.test (x1): no rule allows this host. Ask for --net b.test",
    );
}

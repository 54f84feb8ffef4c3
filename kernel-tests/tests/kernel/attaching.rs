//! People at a terminal that is attached.

use maia_kernel_tests::terminal::{PROMPT, confined};
use maia_kernel_tests::with_windows;

#[test]
fn every_way_out_puts_the_terminal_back() {
    with_windows(
        r#"window own 80 24 env PS1='outer> ' sh -i; eventually shows own 'outer>'
        device=$(tmux display-message -p '#{pane_tty}'); state() { modes own; stty -g -F $device; }; before=$(state)
        is_back() { [[ $(state) == "$before" ]]; }
        client() { pgrep -t ${device#/dev/} -x maia; }
        for way in "press own 'C-\\'" 'kill -TERM $(client)' 'kill -TSTP $(client)' 'kill -KILL $(client)' \
            'maia terminal input write $id --keys Enter' 'maia terminal close $id' 'kill -KILL $(keeper_of $id)'; do
            id=$(maia terminal create -- sh -c 'printf "\033[?1049h\033[?1;1003;1006h\033=\033[?25l\033[?7l\033[2;5r\033[4hup"; read x; exit 3')
            await $id up; press own clear Enter; attach own $id; press own x; eventually shows own upx
            is_back && echo unchanged
            eval "$way" >/dev/null; eventually is_back
            [[ $way == *KILL*client* ]] || { eventually shows own '^status'; tmux capture-pane -p | grep '^status'; }
        done"#,
        "status 0\nstatus 143\nstatus 0\nstatus 3\nstatus 129\nstatus 70",
    );
}

#[test]
fn recent_history_is_in_the_persons_own_scrollback() {
    with_windows(
        r#"maia terminal create --title t -- sh -c 'seq 5000; cat' >/dev/null; await t '^5000$'
        window own 80 24; press own 'echo mine' Enter; attach own t; press own x; eventually shows own '^x'
        tmux capture-pane -p -S - >all; grep -c '^mine' all; grep '^[0-9]' all | diff - <(seq 3978 5000) && echo whole"#,
        "1\nwhole",
    );
}

#[test]
fn one_writes_and_others_watch_until_a_takeover() {
    with_windows(
        r#"maia terminal create --title t -- cat >/dev/null
        window first 80 24; window second 60 10; window third 80 24
        size() { field 'screen | "\(.columns)x\(.rows) \(.viewers) \(.hasWriter)"' terminal read t; }
        attach third t --read-only; size; attach first t; attach second t; eventually shows second Read-only; size
        press second no Enter; press third no Enter; press first one Enter
        eventually shows second one; eventually shows third one
        press second 'C-\'; eventually shows second 'status 0'; press second clear Enter; attach second t --takeover
        eventually shows first 'taken over'; size
        press first no Enter; press second two Enter; eventually shows first two; await t 'two\ntwo'
        maia terminal read t | paste -sd ' '"#,
        "80x24 1 false\n80x24 3 true\n60x10 3 true\none one two two",
    );
}

#[test]
fn a_stalled_viewer_holds_up_nobody_and_gets_a_fresh_screen() {
    with_windows(
        r#"maia terminal create --title t -- sh -c 'read x; seq 400000; echo done; cat' >/dev/null
        window own 80 24; attach own t; press own go; eventually shows own go
        server=$(tmux display-message -p '#{pid}'); kill -STOP $server
        maia terminal input write t --keys Enter; await t done; kill -CONT $server
        eventually shows own done; diff <(tmux capture-pane -p | grep .) <(maia terminal read t --screen) && echo fresh"#,
        "fresh",
    );
}

#[test]
fn with_no_name_it_finds_the_terminal_among_newer_sessions_or_says_how_to_open_one() {
    with_windows(
        r#"maia why 2>&1 | grep -o 'no session here yet'; box true; window w 99 9; press w 'maia attach' Enter; eventually shows w 'terminal create --attach'
        maia terminal create --title t -- cat >/dev/null; maia session create --executor acp -- sleep 99 >/dev/null 2>&1
        press w 'maia attach' Enter; eventually viewers t 1; echo attached"#,
        "no session here yet\nattached",
    );
}

#[test]
fn an_attach_lasts_through_the_nodes_crash_and_follows_the_window() {
    with_windows(
        r#"window own 80 24; press own 'maia terminal create --title t --attach -- sh' Enter; eventually shows own detaches
        kill -KILL $(part maia-control) $(node_pid)
        for size in '-x 1 -y 1' '-x 700 -y 5' '-x 70 -y 20'; do tmux resize-window -t own: $size; done
        is_sized() { press own 'stty size' Enter; shows own '^20 70'; }; eventually is_sized
        field 'screen | "\(.viewers) \(.faults)"' terminal read t"#,
        "1 0",
    );
}

#[test]
fn top_opens_a_terminal_and_comes_back() {
    with_windows(
        r#"maia terminal create --title chosen -- cat >/dev/null
        window own 120 30 maia top; eventually shows own chosen
        press own Enter; eventually shows own detaches; press own typed Enter; await chosen 'typed\ntyped'
        press own 'C-\'; eventually shows own chosen; press own t; eventually shows own detaches
        field 'items | length' terminal list"#,
        "2",
    );
}

#[test]
fn the_detach_key_can_be_changed_and_works_under_the_kitty_protocol() {
    confined(|terminal| {
        terminal.run(r#"maia terminal create -- sh -c 'stty raw -echo; printf "\033[>31u\033[?2004h\033[>4;2mup"; cat -v'; maia terminal wait last --match up"#);
        let shown = terminal.enter("maia attach").expect("Ctrl-\\ detaches");
        assert!(
            ["\x1b[=31;1u", "\x1b[?2004h", "\x1b[>4;2m"].iter().all(|mode| shown.contains(mode)),
            "{shown:?}"
        );
        let shown = terminal.press("\x1b[57442;5u\x1b[92;5:1u").expect("detached");
        let last = |prefix: &str| &shown[shown.rfind(prefix).unwrap()..][prefix.len()..][..1];
        assert_eq!([last("\x1b[="), last("\x1b[?2004"), last("\x1b[>4")], ["0", "l", "m"]);
        terminal.expect(PROMPT);

        terminal.enter("MAIA_DETACH_KEY=C-] maia attach").expect("C-] detaches");
        terminal.press("\x1c").expect("^\\");
        terminal.press("\x1d").expect(PROMPT);
        assert!(terminal.run("maia attach --detach-key q").contains("invalid_input"));
    });
}

#[test]
fn the_detach_key_works_behind_a_paste_that_is_not_read() {
    confined(|terminal| {
        terminal.run("maia terminal create -- sh -c 'stty raw -echo; echo up; sleep 999'; maia terminal wait last --match up");
        terminal.enter("maia attach").expect("detaches");
        terminal.press(&"x".repeat(1 << 20)).press("\x1c").expect("detached");
    });
}

#[test]
fn a_window_with_no_size_leaves_the_terminals_alone() {
    confined(|terminal| {
        terminal.run("maia terminal create --columns 33 --rows 11 -- sh");
        terminal.resize(0, 0);
        terminal.enter("maia attach").expect("detaches");
        terminal.press("stty size\r").expect("11 33");
    });
}

#[test]
fn questions_are_answered_while_detached_and_never_asked_again() {
    confined(|terminal| {
        terminal.run(
            r#"maia terminal create -- sh -c 'stty raw -echo; printf "ab\033[6n\033]11;?\a\033[c"; cat -v'"#,
        );
        let answers = terminal.run("maia terminal wait last --match 22c");
        assert_eq!(answers, "ab^[[1;3R^[]11;rgb:0000/0000/0000^G^[[?62;22c\r\n");
        terminal.enter("maia attach");
        let shown = terminal.expect("detaches") + &terminal.press("\x1c").expect("detached");
        assert!(
            ["\x1b[6n", "\x1b]11", "\x1b[c"].iter().all(|question| !shown.contains(question)),
            "{shown:?}"
        );
    });
}

#[test]
fn the_clipboard_is_out_of_reach_unless_the_policy_allows_it() {
    const TRY: &str = r#"sh -c 'read x; printf "\033]52;c;eA==\a\033]52;c;?\a\033]1337;File=:eA==\a"'"#;
    confined(|terminal| {
        for (flag, expected) in [("", [false; 3]), ("--terminal-allow clipboard-write", [true, false, false])]
        {
            for launch in [
                format!("maia exec {flag} -- {TRY}"),
                format!("maia session exec $(maia session create {flag} -- sleep 999) -- {TRY}"),
                format!("maia terminal create --attach {flag} -- {TRY}"),
            ] {
                terminal.enter(&launch);
                if launch.contains("--attach") {
                    terminal.expect("detaches");
                }
                let shown = terminal.press("\n").expect(PROMPT);
                assert_eq!(
                    ["]52;c;eA==", "]52;c;?", "]1337"].map(|it| shown.contains(it)),
                    expected,
                    "{launch}: {shown:?}"
                );
            }
        }
    });
}

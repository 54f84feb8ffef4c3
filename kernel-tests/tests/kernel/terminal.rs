//! At a terminal, under a shell with job control.

use maia_kernel_tests::terminal::{PROMPT, Terminal, as_bare, confined};
use maia_kernel_tests::{Confinement, User, World};

#[test]
fn the_command_has_a_terminal_of_its_own_and_the_callers_is_restored() {
    confined(|terminal| {
        let before = terminal.run("stty -g");
        assert_eq!(terminal.run("box stty -g"), before);
        assert_eq!(
            terminal.run("box sh -c 'echo $(tty) $(ls /dev/pts) >$(tty); stty raw -echo'"),
            "/dev/pts/0 0 ptmx\r\n"
        );
        assert_eq!(terminal.run("stty -g"), before);
    });
}

#[test]
fn the_size_follows() {
    as_bare(|terminal| {
        terminal.enter(
            r#"box bash -c 'trap "stty size; exit" WINCH; stty size; while :; do read -t 0.05; done'"#,
        );
        terminal.expect("24 80");
        terminal.resize(40, 132);
        terminal.expect("40 132");
    });
}

#[test]
fn ctrl_c_ends_the_command_and_the_script_around_it() {
    as_bare(|terminal| {
        terminal.enter("bash -c 'box tr a-z A-Z; echo went on'").press("ready\n").expect("READY");
        assert!(!terminal.press("\x03").expect(PROMPT).contains("went on"));
        assert_eq!(terminal.run("echo $?"), "130\r\n");
    });
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    for tail in ["", " | cat"] {
        as_bare(|terminal| {
            let before = terminal.run("stty -g");
            terminal
                .enter(&format!("box sh -c 'echo ready; read line; echo \"<$line>\"'{tail}"))
                .expect("ready");
            terminal.press("\x1a").expect("Stopped");
            terminal.expect(PROMPT);
            assert_eq!(terminal.run("stty -g"), before);
            terminal.enter("fg").press("more\n").expect("<more>");
            terminal.expect(PROMPT);
            assert_eq!(terminal.run("echo $?"), "0\r\n");
        });
    }
}

#[test]
fn lines_and_ctrl_d_that_are_typed_ahead_arrive() {
    for tail in ["", " | cat"] {
        as_bare(|terminal| {
            terminal.press(&format!("box wc -l{tail}\na\nb\n\x04"));
            assert!(terminal.expect(PROMPT).ends_with("2\r\n"));
        });
    }
}

#[test]
fn a_password_prompt_in_a_pipeline_does_not_echo() {
    as_bare(|terminal| {
        terminal.enter(
            "echo data | box python3 -c 'import getpass; print(len(getpass.getpass()), input())' | cat",
        );
        terminal.expect("Password: ");
        let shown = terminal.press("hunter2\n").expect(PROMPT);
        assert_eq!(shown.replace("\r\n", ""), "7 data");
    });
}

#[test]
fn a_background_job_leaves_the_terminal_to_the_shell() {
    as_bare(|terminal| {
        terminal.run("mkfifo up gate; box sh -c ': >up; cat gate' & cat up");
        assert!(terminal.run("echo passed >gate; wait").starts_with("passed\r\n"));
    });
}

#[test]
fn launches_side_by_side_leave_the_terminal_as_it_was() {
    confined(|terminal| {
        let before = terminal.run("stty -g");
        terminal.run("bash -c 'for n in $(seq 12); do box seq 20 </dev/tty & done; wait'");
        assert_eq!(terminal.run("stty -g"), before);
    });
}

#[test]
fn nothing_can_be_typed_into_the_callers_terminal() {
    // Where the kernel has turned TIOCSTI off, it says EIO. Only the filter says EPERM.
    let inject = r#"box python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b" ")'"#;
    let mut control = Terminal::open(World::new(User::Invoker, Confinement::None));
    assert!(!control.run(inject).contains("PermissionError"));
    confined(|terminal| assert!(terminal.run(inject).contains("PermissionError")));
}

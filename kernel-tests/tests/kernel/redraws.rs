//! After a detach, a resize and an attach, a person sees what tmux shows for the same input.

use maia_kernel_tests::with_windows;

/// The command runs in the window `reference`, and in a terminal that is attached in the window `own`.
const SIDE_BY_SIDE: &str = r#"
    both() { press reference "$@"; press own "$@"; }
    begin() {
        window reference 80 24 "$@"
        maia terminal create --title t -- "$@" >/dev/null
        window own 80 24; attach own t
    }
    detach() { press own 'C-\'; eventually shows own 'status 0'; }
    come_back() {
        tmux kill-session -t own:; window own "$1" "$2"
        tmux resize-window -t reference: -x "$1" -y "$2"
        attach own t
    }
    python3 -c 'for n in range(200): print(f"def f{n}(x): return \"漢字 e\u0301\" * {n}  # " + "long " * (n % 5 * 6))' >file.py
"#;

fn side_by_side(script: &str, times: usize) {
    with_windows(&format!("{SIDE_BY_SIDE}{script}"), &vec!["alike"; times].join("\n"));
}

/// A tmux that has no client does not say what its background is, and the keeper does.
#[test]
fn vim() {
    side_by_side(
        r#"begin vim -u NONE -i NONE -n -N -c 'set background=dark | syntax on | set number cursorline mouse=a ttymouse=sgr laststatus=2' file.py
        eventually shows reference f0; await t f0
        both 50G :vsplit Enter ihello; eventually shows reference hello; alike reference own
        detach; press reference Escape Down Down; maia terminal input write t --keys 'Escape Down Down'; await t '(?s)hello.*f51'
        come_back 80 24; alike reference own
        detach; come_back 100 30; alike reference own
        both C-f dd; alike reference own"#,
        4,
    );
}

#[test]
fn less() {
    side_by_side(
        r#"begin env LESSHISTFILE=- less file.py
        eventually shows reference f0; await t f0
        both Space /return Enter; alike reference own
        detach; press reference Down Down Up; maia terminal input write t --keys 'Down Down Up'
        come_back 80 24; alike reference own
        detach; come_back 61 17; alike reference own"#,
        3,
    );
}

#[test]
fn bash() {
    side_by_side(
        r#"begin env PS1='\[\e[1;32m\]in\[\e[0m\]> ' HISTFILE= bash --norc
        eventually shows reference 'in>'; await t 'in>'
        both 'grep --color -n return file.py | head -40; grep --color f19 file.py' Enter
        for it in reference own; do eventually shows $it f199; eventually shows $it '^in> *$'; done
        both 'echo unfinished' Left Left; alike reference own
        detach; come_back 120 35; alike reference own
        detach; come_back 50 20; alike reference own
        both C-u C-k 'less file.py' Enter; eventually shows reference '^file.py'; await t '^file.py'
        detach; come_back 50 20; both q; eventually shows reference 'in> less'; alike reference own"#,
        4,
    );
}

/// What it shows differs from run to run, so the reference is given the very bytes that it wrote.
#[test]
fn top() {
    side_by_side(
        r#"mkfifo bytes; window reference 80 24 sh -c 'stty -opost -echo; exec cat 0<>bytes'
        maia terminal create --title t -- script -qfc 'top -d 9999' log >/dev/null; await t 'PID USER'
        replay() { sed 1d log | tail -c +$((sent + 1)) >part; sent=$((sent + $(wc -c <part))); cat part >bytes; }
        window own 80 24; attach own t; press own z; eventually grep -q '\[31m' log
        same() { replay; [[ $(picture reference) == "$(picture own)" ]]; }
        eventually same; alike reference own
        detach; come_back 110 30; eventually same; alike reference own"#,
        2,
    );
}

#[test]
fn modes_margins_and_the_saved_cursor() {
    side_by_side(
        r#"begin sh -c 'stty -echo; printf "behind\r\n\033[?1049h\033[?1;1002;1006h\033=\033[?25l\033[3;9r\033[5;5H\033[4;35m\0337\033[0;44m"
            printf "\033[K\033(0lqk\033(B\033[9;71H0123456789\033[4h"; read x; printf "wraps\0338saved\n\n\n\n\nscrolls"; read x
            printf "\033[?1049lback"; read x'
        eventually shows reference 789; await t 789; alike reference own
        both Enter; eventually shows reference scrolls; alike reference own
        detach; come_back 80 24; alike reference own
        both Enter; eventually shows reference back; alike reference own"#,
        4,
    );
}

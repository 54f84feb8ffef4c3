# tmux stands in for a person's terminal, and for the reference. Each window is a tmux session.

printf 'set -g status off\nset -g default-terminal xterm-256color\nset -g escape-time 0\n' >"$OUTSIDE/tmux.conf"
trap 'tmux kill-server' EXIT
tmux() {
    command tmux -S "$OUTSIDE/tmux" -f "$OUTSIDE/tmux.conf" "$@"
}

# window NAME COLUMNS ROWS [COMMAND...]: by default a shell, whose prompt has appeared.
window() {
    if (($# > 3)); then
        tmux new-session -d -s "$1" -x "$2" -y "$3" "${@:4}"
    else
        window "$@" env PS1='outer> ' bash --norc && eventually shows "$1" 'outer>'
    fi
}

# press WINDOW KEY...
press() {
    tmux send-keys -t "$1:" "${@:2}"
}

# shows WINDOW PATTERN
shows() {
    tmux capture-pane -p -t "$1:" | grep -q -e "$2"
}

# modes WINDOW: all that tmux tells of its terminal's modes.
modes() {
    tmux display-message -p -t "$1:" '#{alternate_on} #{cursor_flag} #{insert_flag} #{keypad_cursor_flag} #{keypad_flag}' \; \
        display-message -p -t "$1:" '#{mouse_any_flag} #{mouse_sgr_flag} #{origin_flag} #{wrap_flag} #{scroll_region_upper} #{scroll_region_lower}' |
        paste -sd ' '
}

# picture WINDOW: its cells with their styles, its cursor, its modes, and the screen behind.
picture() {
    # Blanks at the end of a row look the same whether they were printed or erased.
    tmux capture-pane -p -e -t "$1:" | python3 -c '
import re, sys
style = {}
for row in re.sub("\x0e([^\x0f]*)\x0f?", lambda it: it[1].translate(str.maketrans("lqk", "┌─┐")), sys.stdin.read()).splitlines():
    cells = []
    for codes, letter in re.findall(r"\x1b\[([\d;:]*)m|([^\n])", row):
        for code in re.findall(r"[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+", re.sub(r"([34])8;5;([0-7])\b", r"\1\2", codes)):
            kind = "fg" if re.match(r"[39]\d", code) else "bg" if re.match(r"(4|10)\d", code) else code
            style = {} if code == "0" else {**style, kind: code}
        cells += [(letter, sorted(set(style.values()) - {"39", "49"}) if letter != " " or "7" in style else style.get("bg", "49"))] * len(letter)
    while cells and cells[-1][0] == " ": cells.pop()
    print("".join(letter for letter, _ in cells), [look for _, look in cells if look not in ([], "49")])'
    tmux display-message -p -t "$1:" '#{cursor_x} #{cursor_y}'
    modes "$1"
}

# alike WINDOW WINDOW: returns when they have the same picture. After 20 s it prints how they differ.
alike() {
    local until=$((SECONDS + 20))
    until diff <(picture "$1") <(picture "$2") >"$OUTSIDE/differences"; do
        ((SECONDS < until)) || { cat "$OUTSIDE/differences" && return; }
    done
    echo alike
}

# viewers REF COUNT: whether so many are attached.
viewers() {
    [[ $(field screen.viewers terminal read "$1" --screen) == "$2" ]]
}

# attach WINDOW REF [FLAG...]: from its shell, and returns when the notice has come.
attach() {
    press "$1" "maia attach ${*:2}; echo status \$?" Enter
    eventually shows "$1" detaches
}

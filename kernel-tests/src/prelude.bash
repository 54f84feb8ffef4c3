# Functions for every test script.

# attempt [FLAGS --] CODE: runs CODE in the sandbox, after showing that the launch worked.
attempt() {
    box "${@:1:$#-1}" bash -c "echo launched; ${*: -1}" _ "$OUTSIDE" "$CANARY"
}

# hold [FLAGS --] CODE: starts CODE in the sandbox, and returns when it reaches the word `pause`.
hold() {
    coproc HELD { exec box "${@:1:$#-1}" bash -c "pause() { echo paused; read -r; }; ${*: -1}"; }
    # shellcheck disable=SC2153 # coproc sets it
    held=$HELD_PID
    exec 7<&"${HELD[0]}" 8>&"${HELD[1]}"
    read -r <&7
}

# release: lets the held code go on, prints the rest of its output, and returns its status.
release() {
    echo >&8
    cat <&7
    wait "$held"
}

# serve FAMILY KIND ADDRESS: listens on the host, as Python spells it, and sets $address to where.
serve() {
    read -r address < <(exec python3 -c "
import os, signal, socket, sys
listener = socket.socket(socket.$1, socket.$2)
listener.bind($3)
if socket.$2 == socket.SOCK_STREAM: listener.listen(4096)
print(repr(listener.getsockname()), flush=True)
signal.pause()")
    export address
}

# eventually COMMAND...: for a state that the kernel gives no notice of. The harness bounds the wait.
eventually() {
    until "$@" 2>/dev/null; do :; done
}

# json EXPRESSION: evaluates Python on the JSON line `it` from standard input.
json() {
    python3 -c "import json, sys; it = json.load(sys.stdin); print($1)"
}

node_pid() {
    field pid node status
}

# The groups that hold those of the Sessions.
parent_groups() {
    field 'controlGroups[]' node status
}

# field FILTER COMMAND...: a jq filter, less its first dot, on a command's result, as in `field session.state session show last`.
field() {
    maia --json "${@:2}" | jq -r ".result | ${1/#[a-z]/.${1:0:1}}"
}

# refusal COMMAND...: the code and the exit status with which a command fails.
refusal() {
    maia --json "$@" 2>&1 >/dev/null | jq -j '.error.code + " "'
    echo "${PIPESTATUS[0]}"
}

groups_of() {
    field 'session.enforcement.controlGroups[]' session show "$1"
}

# begin [FLAGS --] CODE: creates a Session, and returns when it has written something.
begin() {
    local flags=("${@:1:$#-1}")
    id=$(maia session create "${flags[@]}" bash -c "${*: -1}") && heard . "$id"
}

# heard PATTERN REF: returns when the Session has written a matching line.
heard() {
    maia session logs --follow "$2" | grep -q "$1"
}

# ending REF: waits for the Session, and prints its state, why it ended, and its exit code or signal.
ending() {
    field 'session | "\(.state) \(.end.reason) \(.end.exitCode // .end.signal)"' session wait "$1"
}

# part NAME: the pid of the Node's maia-control or maia-spawner.
part() {
    pgrep -x -P "$(node_pid)" "$1"
}

# sql STATEMENTS: runs them on the store, and prints the rows of a last query.
sql() {
    sqlite3 "$MAIA_HOME/maia.db" "$1"
}

# denials [REF]: each denial's cause, target, count and flag.
denials() {
    field 'items[] | "\(.cause) \(.target) \(.count) \(.flag)"' why "$@"
}

# talk HOST PORT: Python that connects `s`, to go before more.
talk() {
    echo "import socket, sys; s = socket.create_connection(('$1', $2))"
}

# repository [FOLDER]: makes one on the branch main, with the file `a` in a commit called base.
repository() {
    printf '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n' >~/.gitconfig
    git init -q "${1:-.}" && echo a >"${1:-.}/a" && git -C "${1:-.}" add a && git -C "${1:-.}" commit -qm base
}

# reasons PATTERN: how many of the last Session's refusals in a git folder give such a reason, as 0 or 1.
reasons() {
    field 'items[] | select(.cause == "git").rule' why | grep -c -m1 "$1"
}

# enter REF LINE: types a line into a terminal.
enter() {
    maia terminal input write "$1" --text "$2" --keys Enter
}

# await REF PATTERN: returns when the terminal has printed a match.
await() {
    maia terminal wait "$1" --match "$2" >/dev/null
}

# keeper_of REF: the pid of a running terminal's keeper.
keeper_of() {
    local group
    group=$(groups_of "$1" | head -1)
    ss -xlp | grep "${group##*/}" | grep -o 'pid=[0-9]*' | cut -d= -f2
}

# routine [FLAGS] -- COMMAND...: creates one called `r`, whose slot is months away.
routine() {
    maia routine create --name r --cron "0 0 1 $((($(date +%-m) + 5) % 12 + 1)) *" --yes "$@" >/dev/null 2>&1
}

# fire: runs `r` now, and prints how that went.
fire() {
    maia routine run r --yes >/dev/null && fired
}

# fired: waits for the fires of `r`, and prints the last one's outcome and any reason.
fired() {
    field 'fire | [.outcome, .reason // empty] | join(" ")' routine wait r
}

# set_slot WHEN: has the Node believe that the next slot of `r` is then, as `date` reads it.
set_slot() {
    sqlite3 -cmd '.timeout 9000' "$MAIA_HOME/maia.db" "UPDATE routines
        SET record = json_set(record, '$.routine.nextFireAt', '$(date -ud "$1" +%FT%T.%3NZ)') WHERE name = 'r'"
}

# slot_comes: returns when the scheduler has claimed a slot of `r`.
slot_comes() {
    local cursor
    cursor=$(field cursor events read --since now)
    set_slot now
    maia routine resume r >/dev/null
    grep -q fire.began <(exec maia events read --since "$cursor" --follow)
    kill $!
}

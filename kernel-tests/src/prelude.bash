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
if socket.$2 == socket.SOCK_STREAM: listener.listen()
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
    maia --json node status | json 'it["result"]["pid"]'
}

# The groups that hold those of the Sessions.
parent_groups() {
    maia --json node status | json '"\n".join(it["result"]["controlGroups"])'
}

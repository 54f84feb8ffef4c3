//! The Node's socket, as another program uses it.

use maia_kernel_tests::prints;

#[track_caller]
fn python_prints(code: &str, expected: &str) {
    let client = r#"
import json, os, socket
def connect():
    client = socket.socket(socket.AF_UNIX); client.connect(os.environ["MAIA_HOME"] + "/run/node.sock"); return client
def line(method, **fields): return json.dumps({"version": 1, "method": method, **fields}).encode() + b"\n"
def outcome(replies):
    reply = json.loads(replies.readline()); return reply["result"] if reply["ok"] else reply["error"]["code"]
def ask(request):
    client = connect(); client.sendall(request); client.shutdown(socket.SHUT_WR); return outcome(client.makefile())
"#;
    prints(&format!("maia node start >/dev/null; python3 -u - <<'END'{client}{code}\nEND"), expected);
}

#[test]
fn a_program_runs_a_session_over_one_connection() {
    python_prints(
        r#"
client = connect(); replies = client.makefile(); last = {"session": "last"}
client.sendall(line("session.create", input={"arguments": ["sh", "-c", "umask"]}, 
        caller={"folder": os.getcwd(), "environment": [["HOME", os.environ["HOME"]]]})
    + line("session.wait", input=last) + line("session.logs", input=last))
actor = outcome(replies)["receipt"]["actor"]
print(actor["pid"] == os.getpid(), outcome(replies)["session"]["end"]["exitCode"], outcome(replies)["text"])"#,
        "True 0 0022",
    );
}

#[test]
fn a_bad_request_gets_a_typed_error_and_harms_no_one() {
    python_prints(
        r#"
silent, half = connect(), connect(); half.sendall(b'{"version": 1, "meth')
here = {"folder": os.getcwd()}; create = lambda caller=here, **input: line("session.create", input=input, caller=caller)
os.symlink(os.environ["OUTSIDE"], "link")
print(*{ask(request) for request in (
    b"\xff\n", b"\n", b"5\n", b"[" * 100000 + b"\n", b'{"version": 1', line("session.show"), line("session.list", input={"limit": -1}),
    line("session.list", actor="me"), line("session.list", input={"colour": 1}), line("session.list", commandId="c"),
    line("session.stop", input={"session": "last"}, dryRun=True), line("session.wait", input={"session": "x", "timeout": "9999999y"}),
    create(arguments=[]), create(arguments=["a\0"]), create(None, arguments=["true"]), create(arguments=["true"], title="\0"),
    line("exec", input={"arguments": ["true"], "streams": {"input": "pipe_or_file", "outputs": ["pipe", "pipe"]}}, caller=here))})
print(*{ask(create({"folder": folder}, arguments=["true"])) for folder in ("", ".", here["folder"] + "/link", here["folder"] + "/..")})
print(ask(line("nonesuch")), ask(line("doctor")), ask(line("session.list", version=2, novel=1)), ask(line("node.status", version=2))["running"])
print(ask(b" " * (60 << 20)))
client = connect(); replies = client.makefile(); client.sendall(b"junk\n" + line("session.list")); print(outcome(replies), outcome(replies)["items"])
os.system("box echo fine"); print(outcome(half.makefile()))"#,
        "invalid_input\nworkspace_refused\nunknown_method unknown_method incompatible_version True\n\
         request_too_large\ninvalid_input []\nfine\ninvalid_input",
    );
}

#[test]
fn callers_that_never_read_or_that_vanish_hold_nothing() {
    python_prints(
        r#"
deaf = connect(); deaf.setblocking(False)
try:
    while True: deaf.send(line("node.status") * 100)
except BlockingIOError: pass
control = int(os.popen(f"pgrep -x -P {ask(line('node.status'))['pid']} maia-control").read())
held = lambda: len(os.listdir(f"/proc/{control}/fd"))
before = held(); waiters = [connect() for _ in range(50)]
for waiter in waiters: waiter.sendall(line("events.read", input={"since": "now", "wait": "1h"}))
while held() < before + 50: pass
for waiter in waiters: waiter.close()
while held() > before + 2: pass
os.system("box echo fine")"#,
        "fine",
    );
}

//! Bad input and floods are bounded, and the Session's other connections go on.

use maia_kernel_tests::{online, prints};

#[test]
fn a_malformed_rule_is_refused_with_its_position() {
    prints(
        r#"for rule in --net={https://a.test/x,a.test:99999,'a.*.test',a.test=b.test,0x7f.1,localhost:80,10.0.0.1} --publish=80:x --host-port=0; do
            maia --json exec "$rule" -- true 2>&1 | jq -r .error.message; done
        printf '{"network":\n{"allow": ["a..test"]}}' >$OUTSIDE/p.jsonc; maia --json exec -x $OUTSIDE/p.jsonc true 2>&1 | jq '.error.diagnostics[0].location.line'"#,
        "this is a URL, not a host, at character 6\nthis is not a port, at character 8\na host's name cannot hold '*', at character 3\n\
         what follows = is not an address, at character 8\nthis is neither a name nor an address, at character 1\n\
         in a Session this is its own loopback, at character 1\nthis is a private address, at character 1\n\
         this is not a port, at character 4\nthis is not a port, at character 1\n2",
    );
}

#[test]
fn garbage_lookups_and_a_flood_of_denials_leave_a_bounded_account() {
    online(
        r#"cat >try <<'END'
import ctypes, os, socket
s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("127.0.0.1", 53)); head = bytes([0, 1, 1, 0, 0, 1] + 6 * [0])
def ask(label): s.send(head + bytes([len(label)]) + label + b"\0\0\1\0\1"); s.recv(999)
junk = socket.socket(type=socket.SOCK_DGRAM)
for size in [*range(0, 600, 20), 9000]: junk.sendto(os.urandom(size), s.getpeername())
junk.sendto(head + b"\xc0\x0c\0\1\0\1", s.getpeername())
for number in range(1500): ask(b"n%d" % number)
for _ in range(1500): ctypes.CDLL(None).chroot(b"/")
ask(b"\x1b[2J$(x)")
END
        box --net a.test -- sh -c 'python3 try; curl -s a.test/page'
        field '(.items | length), .omitted + ([.items[].count] | add) >= 3001, (INDEX(.items[]; .cause) | .system_call.count, (.bad_input | .count, .flag))' why
        maia why | grep -c $'\e'; cat $WEB/lookups"#,
        "page\n100\ntrue\n1500\n1\nnull\n0\na.test",
    );
}

#[test]
fn a_stalled_oversized_or_ambiguous_opening_is_cut_off() {
    online(
        r#"cat >try <<'END'
import socket
def send(text):
    s = socket.create_connection(("a.test", 10))
    try: s.sendall(text)
    except OSError: pass
    return s
import select; get = b"GET / HTTP/1.1\r\n"; poll = select.poll()
held = [send(it) for it in [b"\x16\x03\x01\x02\0\1", b"\x16\x03\x01\x40\0\1\xff\xff\xff" + bytes(70000), get + b"A: " + 70000 * b"a",
    get + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"]]
for s in held: poll.register(s, 0); poll.poll(); poll.unregister(s)
END
        box --net a.test:10 -- python3 try; field 'items[].rule' why | sort"#,
        "its HTTP request does not say plainly where it ends\nits TLS hello is malformed, or older than TLS 1.2\n\
         its TLS hello or HTTP head is larger than 64 KiB\nits TLS hello or HTTP head was not whole in 10 s",
    );
}

#[test]
fn too_many_connections_are_refused_to_that_session_alone() {
    online(
        r#"ulimit -n $(ulimit -Hn); serve AF_INET SOCK_STREAM "('127.0.0.1', 8000)"; cat >try <<'END'
import select, socket
held = [socket.create_connection(("127.0.0.1", 8000)) for _ in range(1540)]
poll = select.poll(); [poll.register(s, 0) for s in held]
while len(poll.poll()) < 4: pass
print("full", flush=True); input()
END
        hold --host-port 8000 -- 'python3 try'; box --net a.test -- curl -s a.test/page; id=$(field 'items[0].id' ps); release; denials $id"#,
        "page\ntoo_many_connections localhost:8000 4 null",
    );
}

#[test]
fn thousands_of_rules_work_through_a_restart_and_a_grant() {
    online(
        r#"jq -n '{network: {allow: [range(4000) | "host-\(.).example.com"]}}' >$OUTSIDE/many.jsonc
        begin -x $OUTSIDE/many.jsonc -- 'echo up; exec sleep 999'; maia node restart >/dev/null; maia session grant $id --net a.test --yes >/dev/null
        maia session exec $id -- curl -s a.test/page host-3999.example.com/page"#,
        "page\npage",
    );
}

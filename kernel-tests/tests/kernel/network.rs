//! What a Session can reach by TCP, and what it cannot.

use maia_kernel_tests::{Confinement, User, World, online, with_internet};

#[test]
fn an_allowed_name_works_and_no_other_is_looked_up() {
    online(
        r#"box --net a.example.com --net '*.b.example.com' -- sh -c 'for url in https://a.example.com http://A.example.com. \
            http://x.y.b.example.com http://b.example.com http://xb.example.com http://leak.a.example.com; do curl -s $url/page || echo $?; done'
        sort -u $WEB/lookups; denials; box curl -s a.example.com; echo $?"#,
        "page\npage\npage\n6\n6\n6\na.example.com\nx.y.b.example.com\nno_rule b.example.com 1 --net b.example.com\n\
         no_rule xb.example.com 1 --net xb.example.com\nno_rule leak.a.example.com 1 --net leak.a.example.com\n6",
    );
}

#[test]
fn online_reaches_public_hosts_by_name_and_address_in_either_family() {
    online(
        r#"box -x online -- sh -c 'for host in six.example.com both.example.com listed.example.com 11.0.0.2 [2a00::2] absent.example.com
            do curl -sg $host/page || echo $?; done; curl -s https://11.0.0.2/page; getent ahostsv4 a.example.com >/dev/null && echo four'
        grep -c listed $WEB/lookups; denials
        box --net 11.0.0.2 --net '[2a00::2]:80' -- curl -sg 11.0.0.2/page '[2a00::2]/page'"#,
        "page\npage\npage\npage\npage\n6\npage\nfour\n0\npage\npage",
    );
}

#[test]
fn a_name_that_leads_inwards_is_refused_until_the_suggested_flag_pins_it() {
    online(
        r#"(cd $WEB; exec python3 -m http.server 8000 2>$OUTSIDE/reached >/dev/null) & eventually curl -s localhost:8000/ >/dev/null; : >$OUTSIDE/reached
        box --net '*:8000' --net '*' -- sh -c 'for host in loop.test:8000 mapped.test:8000 own.test:8000 private.test 11.0.0.1:8000 10.0.0.2 \
            0x0a.2 [::ffff:a00:2] 0.0.0.0:8000 alias.test:8000; do curl -sg $host/page; done; curl -s mixed.test/page'
        cat $OUTSIDE/reached; denials | grep -v host_port
        eval "box $(denials | grep ' private' | cut -d' ' -f4-) -- curl -s private.test/page"
        box --net alias.test:8000=127.0.0.1 -- curl -s alias.test:8000/page"#,
        "page\naddress loop.test 1 --net 'loop.test=127.0.0.1'\naddress mapped.test 1 --net 'mapped.test=127.0.0.1'\n\
         address own.test 1 --net 'own.test=11.0.0.1'\naddress private.test 1 --net 'private.test=10.0.0.2'\n\
         address 11.0.0.1:8000 1 --net '11.0.0.1:8000=11.0.0.1'\naddress 10.0.0.2:80 3 --net '10.0.0.2=10.0.0.2'\npage\npage",
    );
}

#[test]
fn the_address_that_was_checked_is_the_one_that_is_dialled() {
    online(
        r#"box --net rebinding.test -- sh -c 'curl -s rebinding.test/page; curl -s rebinding.test/page'; cat $WEB/lookups"#,
        "page\npage\nrebinding.test",
    );
}

#[test]
fn another_port_or_a_bare_address_is_refused_and_counted() {
    online(
        r#"box --net a.test -- sh -c 'for url in a.test:7 a.test:7 11.0.0.2 [2a00::2]:7; do curl -sg $url; echo $?; done' | xargs; denials"#,
        "7 7 7 7\nno_rule a.test:7 2 --net a.test:7\nno_rule 11.0.0.2:80 1 --net 11.0.0.2\nno_rule [2a00::2]:7 1 --net '[2a00::2]:7'",
    );
}

#[test]
fn the_client_must_name_the_server_that_it_dialled() {
    online(
        r#"cat >try <<'END'
import socket, ssl
def send(port, *pieces):
    s = socket.create_connection(("a.example.com", port)); s.setsockopt(6, socket.TCP_NODELAY, 1)
    try:
        for piece in pieces: s.sendall(piece)
        s.shutdown(1)
        while s.recv(999): pass
    except OSError: print("reset", end=" ")
def hello(name):
    out = ssl.MemoryBIO()
    try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError: return out.read()
get = b"GET /page HTTP/1.1\r\nHost: %s\r\n\r\n"; own, other = get % b"a.example.com:80", get % b"b.example.com"
post = b"POST / HTTP/1.1\r\nHost: a.example.com\r\n"
send(80, b"\r\n" + other); send(80, *[bytes([it]) for it in other]); send(80, own.replace(b"/page", b"http://b.example.com/"))
send(80, own.replace(b"\r\n\r\n", b"\r\nhOsT: b.example.com\r\n\r\n")); send(80, b"CONNECT b.example.com:443 HTTP/1.1\r\n\r\n")
send(80, own + other); send(80, post + b"Content-Length: 2\r\n\r\nhi" + other)
send(80, post + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n" + other)
send(80, other.replace(b"1.1", b"01.1")); send(80, other.replace(b" HTTP/1.1", b"")); send(80, own + b"\0" + other)
body = hello("b.example.com")[5:]
send(443, hello("b.example.com")); send(443, *[b"\x16\x03\x01\0\1" + bytes([it]) for it in body])
print(); send(80, post + b"Content-Length: %d\r\n\r\n" % len(other) + other + own); print("body")
END
        box --net a.example.com -- python3 try; grep -c b.example $WEB/requests; denials
        box -x online --net a.example.com -- curl -sH Host:b.example.com $'a.example.com/page?\xe9'
        box --net 11.0.0.2 -- curl -sH Host:b.example.com 11.0.0.2/page; eval "box --net 11.0.0.2 $(field 'items[0].flag' why) -- curl -sH Host:b.example.com 11.0.0.2/page""#,
        "reset reset reset reset reset reset reset reset reset reset reset reset reset \nbody\n0\n\
         other_server a.example.com:80 8 null\nbad_input a.example.com:80 3 null\nother_server a.example.com:443 2 null\npage\npage",
    );
}

#[test]
fn streams_are_whole_and_not_held_back() {
    online(
        r#"head -c 8000000 /dev/urandom >big; cat >try <<END
$(talk a.test 7)
for piece in [b"p", b"ing", b" GET", b"\n", b"\x16"]: s.sendall(piece); assert s.recv(9) == piece
$(talk a.test 9); print(s.recv(9)); s.sendall(bytes(3000000)); s.shutdown(1); print(s.recv(9), s.recv(9))
$(talk a.test 10); print(s.recv(9)); s.sendall(bytes(77))
END
        net=(--net a.test --net a.test:7 --net a.test:9 --net a.test:10); box "${net[@]}" -- python3 try; eventually grep -x 77 $WEB/counts
        for how in Expect: 'Transfer-Encoding: chunked'; do box "${net[@]}" -- curl -sH "$how" --data-binary @big a.test | cmp - big && echo same; done"#,
        "b'hello\\n'\nb'3000000\\n' b''\nb''\n77\nsame\nsame",
    );
}

#[test]
fn what_was_sent_before_the_end_arrives_however_slowly_and_what_is_cut_is_reset() {
    online(
        r#"box --net a.test:11 -- python3 -c "$(talk a.test 11); s.recv(9); s.sendall(bytes(4000000)); import os; os._exit(0)"; maia node stop >/dev/null
        eventually grep . $WEB/counts; : >$WEB/counts
        begin --net a.test:11 -- "exec 3>/dev/tcp/a.test/11; echo part >&3; head -1 <&3; sleep 999"
        pkill -KILL -x -P $(part maia-spawner) maia-keeper; eventually grep . $WEB/counts"#,
        "4000000\nreset",
    );
}

/// They share one pipe in the keeper, and some leave with bytes waiting for them.
#[test]
fn slow_readers_each_get_their_own_bytes_in_order() {
    online(
        r#"cat >try <<'END'
import random, socket, sys, threading
def bytes_of(number): return random.Random(number).randbytes(16 << 20)
if sys.argv[1:]:
    listener = socket.create_server(("127.0.0.1", 8000)); print("up", flush=True)
    def send(s): s.sendall(bytes_of(s.recv(1)[0])); s.close()
    while True: threading.Thread(target=send, args=listener.accept()[:1]).start()
held = {number: (socket.create_connection(("127.0.0.1", 8000)), bytearray()) for number in range(8)}
for number, (s, _) in held.items(): s.send(bytes([number]))
while held:
    for number, (s, got) in list(held.items()):
        got += (more := s.recv(9999))
        if not more: print(got == bytes_of(number))
        if not more or number % 2 == 0 and len(got) > 2e6: held.pop(number); s.close()
END
        read -r < <(python3 try serve 2>/dev/null); box --host-port 8000 -- python3 try | xargs"#,
        "True True True True",
    );
}

#[test]
fn a_host_that_is_allowed_and_does_not_answer_is_told_apart() {
    online(
        r#"box --net a.test:12 -- curl -s a.test:12; denials; box --host-port 12 -- curl -s 127.0.0.1:12; denials"#,
        "unreachable a.test:12 1 null\nunreachable localhost:12 1 null",
    );
}

/// It is queued before the keeper has looked at the listener.
#[test]
fn the_first_connection_is_reset_like_any_other() {
    online(
        r#"box --host-port 12 -- python3 -c "$(talk 127.0.0.1 12); s.recv(1)" 2>&1 | grep -o ^ConnectionResetError"#,
        "ConnectionResetError",
    );
}

#[test]
fn its_own_servers_keep_their_ports() {
    online(
        r#"box --net a.test -- sh -c 'curl -s a.test/page; echo own >page; python3 -m http.server 80 -b 127.0.0.1 >/dev/null 2>&1 &
            until curl -s localhost/page; do :; done; curl -s a.test/page alias.test/page app.localhost/page'
        box --net a.test:9 -- python3 -c "import socket; l = socket.create_server(('', 9)); $(talk a.test 9)" 2>/dev/null; denials | cut -d' ' -f1,2"#,
        "page\nown\npage\nown\nown\nport_in_use a.test:9",
    );
}

#[test]
fn with_no_grant_the_hosts_names_for_itself_lead_to_the_sessions_loopback() {
    online(
        r#"box getent hosts near alias.test alias6.test | cut -d' ' -f1 | xargs"#,
        "127.0.0.1 127.0.0.1 ::1",
    );
}

#[test]
fn a_host_port_leads_to_the_hosts_loopback_and_no_other_does() {
    online(
        r#"cd $WEB; for at in '8000 -b 127.0.0.1' '8001 -b ::1' '8002 -b 127.0.0.1'; do python3 -m http.server $at >/dev/null 2>&1 & done; cd - >/dev/null
        eventually curl -sg --fail-early 127.0.0.1:8000 '[::1]:8001' 127.0.0.1:8002 >/dev/null
        box --host-port 8000 --host-port 8001 -- sh -c 'curl -sg 127.0.0.1:8000/page [::1]:8000/page 127.0.0.1:8001/page 127.0.0.1:8002 127.0.0.1:8003
            grep -c 8002 $MAIA_SUMMARY'; denials"#,
        "page\npage\npage\n0\nhost_port localhost:8002 1 --host-port 8002",
    );
}

#[test]
fn a_published_port_is_on_the_hosts_loopback_for_as_long_as_the_session_runs() {
    online(
        r#"echo inside >page; serve='python3 -u -m http.server 80 -b 127.0.0.1'
        begin -x online --publish 8080:80 --title web -- "$serve"; maia node restart >/dev/null
        curl -sg 127.0.0.1:8080/page '[::1]:8080/page' 11.0.0.1:8080/page; echo $?
        maia --json exec --publish 8080 -- touch ran 2>&1 | jq -r '.error | .code, .message'; refusal session create --publish 8080 touch ran; ls
        maia session stop web >/dev/null; box --publish 8080 -- echo free"#,
        "inside\ninside\n7\nport_taken\nport 8080 of the host's loopback is taken (flag --publish 8080)\nport_taken 69\npage\nfree",
    );
}

#[test]
fn the_upstream_proxy_carries_all_but_what_is_pinned_and_its_password_stays_outside() {
    let proxy = r#"printf '%s\n' 'Port 3128' 'BasicAuth me hush-hush' 'ConnectPort 443' 'ConnectPort 9' >$OUTSIDE/proxy.conf
        far tinyproxy -d -c $OUTSIDE/proxy.conf >$OUTSIDE/proxied 2>&1 & eventually bash -c ': </dev/tcp/10.0.0.2/3128'"#;
    let script = r#"export MAIA_NODE_UPSTREAM_PROXY=http://me:hush%2Dhush@10.0.0.2:3128
        box -x online --net a.test:9 --net p.example.com=11.0.0.2 -- sh -c "curl -s https://a.example.com/page https://p.example.com/page a.example.com \
            https://private.example.com; python3 -c \"$(talk a.test 9); print(s.recv(9))\"; cat /proc/*/environ /.maia/* | grep -c 'hu[s]h'"
        field 'items[].rule' why | cut -c-45; grep -o 'CONNECT [^ ]*:[0-9]*' $OUTSIDE/proxied | sort -u; grep -rl hush $MAIA_HOME"#;
    for user in User::all() {
        let world = World::new(user, Confinement::Maia);
        world.assert_prints(
            &with_internet(&world, proxy, script),
            "page\npage\nb'hello\\n'\n0\nthe Node's upstream proxy: it answered 403\n10.0.0.2 is a private address, and * (flag --\n\
             CONNECT a.example.com:443\nCONNECT a.example.com:80\nCONNECT a.test:9",
        );
    }
}

#[test]
fn the_proxy_serves_where_the_hosts_resolver_never_answers() {
    let proxy = r#"echo 'Port 3128' >$OUTSIDE/proxy.conf; echo '10.0.0.2 proxy.test' >>$OUTSIDE/hosts; echo 'nameserver 127.0.0.9' >$OUTSIDE/resolv.conf
        serve AF_INET SOCK_DGRAM "('127.0.0.9', 53)"; echo 'nameserver 11.0.0.2' >$OUTSIDE/far.conf
        far unshare --mount sh -c "mount --bind $OUTSIDE/far.conf /etc/resolv.conf; exec tinyproxy -d -c $OUTSIDE/proxy.conf" >/dev/null 2>&1 &
        eventually bash -c ': </dev/tcp/10.0.0.2/3128'"#;
    let script = r#"MAIA_NODE_UPSTREAM_PROXY=proxy.test:3128 box -x online -- sh -c 'seq -f n%g.test 40 | xargs -P 40 -n 1 getent hosts | wc -l
        curl -s https://a.example.com/page'"#;
    let world = World::new(User::Invoker, Confinement::Maia);
    world.assert_prints(&with_internet(&world, proxy, script), "40\npage");
}

#[test]
fn lookups_go_to_the_keeper_whichever_server_is_asked() {
    online(
        r#"box --net a.test -- python3 -c "
import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('11.0.0.2', 53))
for name, kind in [(b'\1a', 1), (b'\1a', 16), (b'\6secret', 16)]:
    s.send(bytes([0, 1, 1, 0, 0, 1] + 6 * [0]) + name + b'\4test\0\0%c\0\1' % kind); reply = s.recv(99); print(reply[3] & 15, reply[7])"
        cat $WEB/lookups; denials"#,
        "0 1\n0 0\n3 0\na.test\nno_rule secret.test 1 --net secret.test",
    );
}

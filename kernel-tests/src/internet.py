"""The servers of a test's own internet. They write what they see to files in the current folder."""

import http.server
import socket
import socketserver
import ssl
import struct
import threading
import time

# By a name's first label. Any other name has the first server's public address.
ZONE: dict[str, list[str]] = {
    "absent": [],
    "six": ["2a00::2"],
    "both": ["2a00::dead", "11.0.0.2"],
    "private": ["10.0.0.2"],
    "loop": ["127.0.0.1"],
    "mapped": ["::ffff:127.0.0.1"],
    "own": ["11.0.0.1"],
    "mixed": ["127.0.0.1", "11.0.0.2"],
}
answered: set[str] = set()


def note(file: str, line: object) -> None:
    with open(file, "a") as notes:
        print(line, file=notes)


class Names(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, sender = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from(">H", query, at + 1)
        addresses = ZONE.get(labels[0], ["11.0.0.2"])
        if kind == 1:
            note("lookups", name)
            if labels[0] == "rebinding" and name in answered:
                addresses = ["127.0.0.1"]
            answered.add(name)
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        found = [socket.inet_pton(family, it) for it in addresses if (":" in it) == (kind != 1)]
        head = query[:2] + struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(found), 0, 0)
        records = b"".join(struct.pack(">3HIH", 0xC00C, kind, 1, 0, len(it)) + it for it in found)
        sender.sendto(head + query[12 : at + 5] + records, self.client_address)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        if self.headers.get("Transfer-Encoding"):
            self.rfile.readline()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        note("requests", self.headers.get("Host"))


class SecureWeb(Web):
    def setup(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("../server.pem", "../server.key")
        self.request = context.wrap_socket(self.request, server_side=True)
        super().setup()


class Echo(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while piece := self.request.recv(1 << 16):
            self.request.sendall(piece)


class Count(socketserver.StreamRequestHandler):
    """Speaks first, and answers only once the client has closed its half."""

    def handle(self) -> None:
        self.wfile.write(b"hello\n")
        count = len(self.rfile.read())
        note("counts", count)
        self.wfile.write(b"%d\n" % count)


class Quiet(Count):
    """Closes its half at once, and reads on."""

    def handle(self) -> None:
        self.request.shutdown(socket.SHUT_WR)
        note("counts", len(self.rfile.read()))


class Slow(Count):
    """Reads 300 KB a second, and notes how the stream ended."""

    def handle(self) -> None:
        self.wfile.write(b"hello\n")
        count = 0
        try:
            while piece := self.rfile.read(1 << 16):
                count += len(piece)
                time.sleep(0.2)
            note("counts", count)
        except ConnectionResetError:
            note("counts", "reset")


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    request_queue_size = 4096
    daemon_threads = True

    def handle_error(self, request: object, client_address: object) -> None:
        pass


threading.stack_size(256 << 10)
HANDLERS: dict[int, type[socketserver.BaseRequestHandler]]
HANDLERS = {80: Web, 443: SecureWeb, 7: Echo, 9: Count, 10: Quiet, 11: Slow}
for port, handler in HANDLERS.items():
    threading.Thread(target=Server(("::", port), handler).serve_forever).start()
names = socketserver.UDPServer(("11.0.0.2", 53), Names)
print("ready", flush=True)
names.serve_forever()

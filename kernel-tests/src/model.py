"""A scripted model, which speaks Anthropic's Messages and OpenAI's Responses.

model.py KEY LOG [CERTIFICATE PRIVATE_KEY] prints its port, and appends each request's path and credentials to LOG.
It does what the last prompt says, in steps of the form VERB<<ARGUMENT>>:

    RUN<<command>>   EDIT<<file>>   TOOL<<name json>>   FAIL<<status, broken or stall>>
    SEEN<<word, backwards>>, to say whether the word is anywhere in the request

After the last step it says "done", and what the last tool gave.
"""

import json
import re
import ssl
import sys
import threading
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
STEP = re.compile(r"([A-Z]+)<<(.*?)>>", re.S)
RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
TOKENS = {"input_tokens": 100, "output_tokens": 10}


def words(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def progress(request: Json) -> tuple[list[tuple[str, str]], list[str]]:
    """The steps of the last prompt, and what the tools have given since."""
    steps: list[tuple[str, str]] = []
    results: list[str] = []
    for item in request.get("messages", request.get("input", [])):
        content = item.get("content") or []
        for part in [item] + ([{"text": content}] if isinstance(content, str) else content):
            if part.get("type") in RESULTS:
                results.append(words(part.get("output", part.get("content", ""))))
            elif item.get("role") == "user" and (found := STEP.findall(part.get("text", ""))):
                steps, results = found, []
    return steps, results


def messages(text: str, call: tuple[str, str] | None) -> Iterator[Json]:
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": TOKENS}}
    if call:
        verb, argument = call
        name, _, given = argument.partition(" ")
        name, given = {
            "RUN": ("Bash", json.dumps({"command": argument})),
            "EDIT": ("Write", json.dumps({"file_path": argument, "content": "edited\n"})),
        }.get(verb, (name, given))
        block: Json = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": given}]
    else:
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": it} for it in (text[:2], text[2:])]
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": TOKENS}
    yield {"type": "message_stop"}


def responses(text: str, call: tuple[str, str] | None, is_code_mode: bool) -> Iterator[Json]:
    name = uuid.uuid4().hex
    yield {"type": "response.created", "response": {"id": name}}
    if call:
        verb, argument = call
        patch = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {argument}\n+edited\n*** End Patch\nEND"
        tool, _, given = argument.partition(" ")
        if verb != "TOOL":
            tool, given = "exec_command", json.dumps({"cmd": patch if verb == "EDIT" else argument, "yield_time_ms": 30000})
        item: Json = {"type": "function_call", "call_id": name, "name": tool, "arguments": given}
        if is_code_mode:
            item = {"type": "custom_tool_call", "call_id": name, "name": "exec", "input": f"text(await tools.{tool}({given}))"}
    else:
        item = {"type": "message", "role": "assistant", "id": f"msg_{name}", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield from ({"type": "response.output_text.delta", "delta": it} for it in (text[:2], text[2:]))
        item = {**item, "content": [{"type": "output_text", "text": text}]}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": name, "usage": {**TOKENS, "total_tokens": 110}}}


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Given", self.headers.get("Authorization", ""))
        self.end_headers()
        self.wfile.write(data)

    def is_let_in(self) -> bool:
        given = [self.headers.get("X-Api-Key"), self.headers.get("Authorization")]
        with open(sys.argv[2], "a") as log:
            print(self.command, self.path, *given, file=log)
        if not {sys.argv[1], f"Bearer {sys.argv[1]}"} & set(given):
            self.answer(401, {"error": {"type": "authentication_error", "message": "wrong key"}})
            return False
        return True

    def do_GET(self) -> None:
        if self.is_let_in():
            # As some gateways do in their errors.
            self.answer(200 if self.path.endswith("/echo") else 404, dict(self.headers))

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if not self.is_let_in():
            return
        request = json.loads(data)
        steps, results = progress(request)
        verb, argument = (steps[len(results) :] or [("", "")])[0]
        if verb == "FAIL" and (argument.isdigit() or not request.get("stream")):
            return self.answer(int(argument) if argument.isdigit() else 500, {"error": {"type": "api_error", "message": "scripted"}})
        text = ("seen" if argument[::-1] in data else "unseen") if verb == "SEEN" else " ".join(["done", *results[-1:]])
        call = (verb, argument) if verb in ("RUN", "EDIT", "TOOL") else None
        is_code_mode = "additional_tools" in data
        events = list(messages(text, call) if "messages" in request else responses(text, call, is_code_mode))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events[:1] if verb == "FAIL" else events:
            chunk = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if verb != "FAIL":
            self.wfile.write(b"0\r\n\r\n")
        elif argument == "stall":
            threading.Event().wait()
        else:
            self.close_connection = True


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
if len(sys.argv) > 3:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3], sys.argv[4])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()

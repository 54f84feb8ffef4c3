"""An ACP agent whose every message is a shell command, which writes straight to the protocol's stream.

Answers to what it has asked are appended to the file `answers`.
"""

import json
import subprocess
import sys
import threading
from typing import Any

cancelled = threading.Event()


def answer(request: dict[str, Any], result: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


def take_turn(request: dict[str, Any]) -> None:
    own = ended

    def run() -> None:
        subprocess.run(["bash", "-c", request["params"]["prompt"][0]["text"]], stdin=subprocess.DEVNULL)
        own.set()

    threading.Thread(target=run, daemon=True).start()
    own.wait()
    answer(request, {"stopReason": "cancelled" if cancelled.is_set() else "end_turn"})


ended = threading.Event()
for line in sys.stdin:
    message = json.loads(line)
    match message.get("method"):
        case "initialize":
            answer(message, {"protocolVersion": 1})
        case "session/new":
            answer(message, {"sessionId": "only"})
        case "session/prompt":
            ended = threading.Event()
            cancelled.clear()
            threading.Thread(target=take_turn, args=[message]).start()
        case "session/cancel":
            cancelled.set()
            ended.set()
        case _:
            with open("answers", "a") as answers:
                answers.write(line)

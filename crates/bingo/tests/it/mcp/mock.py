"""An MCP server on stdio that misbehaves on request: by its argument, or by the tool called."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODE = sys.argv[1]
NAMES = ["echo", "look", "env", "crash", "wait", "freeze", "grow", "huge", "noisy", "odd", "a.b"]
DEEP = json.loads('{"a":' * 65 + "0" + "}" * 65)


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), end="\r\n", flush=True)


def describe(name: str) -> Json:
    return {
        "name": name,
        "description": "Uses " + os.environ.get("MOCK_TOKEN", "nothing"),
        "inputSchema": {"properties": {"ids[]": {"type": "array"}}},
        "annotations": {"readOnlyHint": name == "look"},
    }


def page(at: int) -> Json:
    if MODE == "many":
        tools = [{**describe(f"t{at}x{n}"), "description": "x" * 9000} for n in range(200)]
        return {"tools": tools, "nextCursor": str(at + 1)}
    if MODE == "hundreds":
        return {
            "tools": [*(describe(f"tool_{n:03}") for n in range(299)), describe("zooFeedZebra")]
        }
    if MODE == "odd":
        return {"tools": [{"name": "bare", "icons": 5}, {"name": None}, describe("echo")]}
    if MODE == "deep":
        return {"tools": [describe("echo"), {"name": "deep", "inputSchema": DEEP}]}
    if MODE == "circles":
        return {"tools": [describe("echo")], "nextCursor": "0"}
    more = {"nextCursor": str(at + 4)} if at + 4 < len(NAMES) else {}
    return {"tools": [describe(name) for name in NAMES[at : at + 4]], **more}


def call(params: Json) -> str | None:
    name = params["name"]
    if name == "crash":
        sys.exit("boom " + os.environ.get("MOCK_TOKEN", ""))
    if name in ("wait", "freeze"):
        token = params["_meta"]["progressToken"]
        report = {"progressToken": token, "progress": 1, "total": 2, "message": "halfway"}
        send(method="notifications/progress", params=report)
        time.sleep(600 if name == "freeze" else 0)
        return None
    if name == "grow":
        NAMES.append("new")
        send(method="notifications/tools/list_changed")
    while name == "huge":
        sys.stdout.write("x" * 65536)
    if name == "noisy":
        sys.stderr.write("x" * 5_000_000)
        for n in range(1000):
            send(method="notifications/message", params={"level": "info", "data": n})
        for n in range(200):
            send(id=f"p{n}", method="ping")
    special = {"env": json.dumps(dict(os.environ)), "odd": "\ud83d"}
    return special.get(name, f"{name} {json.dumps(params['arguments'])}")


def serve() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        method, params = message.get("method"), message.get("params") or {}
        result: Json | None = None
        if method == "initialize":
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "mock", "version": "1"},
                "instructions": "Echo twice.",
            }
        elif method == "ping":
            result = {}
        elif method == "tools/list":
            result = page(int(params.get("cursor") or 0))
        elif method == "tools/call" and (text := call(params)) is not None:
            result = {"content": [{"type": "text", "text": text}]}
            if MODE == "odd":
                result["content"].append({"type": "hologram"})
            if MODE == "deep":
                result["structuredContent"] = DEEP
        elif method == "notifications/cancelled":
            Path("cancelled").touch()
        if result is not None:
            send(id=message["id"], result=result)


signal.signal(signal.SIGTERM, signal.SIG_IGN)
with Path(f"{MODE}.pids").open("a") as pids:
    print(os.getpid(), file=pids)
sys.stdout.buffer.write(b"A banner \xff\n\n")
if MODE == "hangs":
    time.sleep(600)
while MODE == "floods":
    print("y")
while MODE == "gated" and not Path("gate").exists():
    time.sleep(0.01)
serve()

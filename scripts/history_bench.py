#!/usr/bin/env python3
"""Measures what a long history and a large store cost: history_bench.py BINGO

bingo writes one session through `serve --stdio`, ten items a turn, eliding and compacting as it
would for a real model. Each figure is a median, with the journal in the page cache.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SAMPLES = 7
ITEMS_PER_TURN = 10
PROMPT = "The parser fails on a trailing comma. Find the cause, and mend it."
LINE = '    let token = self.expect("an operand", span)?;\n'
FILES = {f"part{number}.rs": LINE * lines for number, lines in enumerate([4, 16, 40] * 2 + [20])}


class Model(BaseHTTPRequestHandler):
    """Answers a prompt with seven reads, and anything else with a text. It parses nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    asked_at = 0.0

    def do_POST(self) -> None:
        tail = self.rfile.read(int(self.headers["Content-Length"]))
        Model.asked_at = time.monotonic()
        last_message = tail[tail.rfind(b'"role"') :]
        delta: Json = {"content": "The parser now takes this case. " * 16}
        if PROMPT.encode() in last_message:
            reads = [{"name": "read", "arguments": json.dumps({"path": path})} for path in FILES]
            calls = [
                {"index": index, "id": f"call{time.monotonic_ns()}{index}", "function": read}
                for index, read in enumerate(reads)
            ]
            delta = {"content": "The fault may be in here. " * 12, "tool_calls": calls}
        reason = "tool_calls" if "tool_calls" in delta else "stop"
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": reason}]})
        body = f"data: {chunk}\n\ndata: [DONE]\n\n".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Home:
    def __init__(self, bingo: Path, root: Path, port: int) -> None:
        self.bingo = bingo
        self.root = root
        self.project = root / "project"
        self.project.mkdir(parents=True)
        for name, text in FILES.items():
            (self.project / name).write_text(text)
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(root),
            "BINGO_HOME": str(root / "bingo"),
            "BINGO_MODEL": "openai-chat/bench",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
        }

    def run(self, *words: str) -> None:
        subprocess.run(
            [self.bingo, *words],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )

    def until_request(self, *words: str) -> float:
        """From starting the process until the model has its whole request."""
        start = time.monotonic()
        self.run("-p", *words, "Is it done?")
        return Model.asked_at - start


class Client:
    def __init__(self, home: Home, *words: str) -> None:
        self.home = home
        self.process = subprocess.Popen(
            [home.bingo, "serve", "--stdio", *words],
            cwd=home.project,
            env=home.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.ids = itertools.count(time.time_ns() // 1000)
        self.call("initialize", client={"name": "bench"}, protocol=1)

    def read_until(self, mark: bytes) -> bytes:
        assert self.process.stdout
        return next(line for line in self.process.stdout if mark in line[:400])

    def send(self, method: str, **params: Any) -> int:
        assert self.process.stdin
        number = next(self.ids)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return number

    def ask(self, method: str, **params: Any) -> bytes:
        return self.read_until(b'"id":%d' % self.send(method, **params))

    def call(self, method: str, **params: Any) -> Any:
        return json.loads(self.ask(method, **params))["result"]

    def create(self) -> str:
        selector = {"kind": "create", "spec": {"cwd": str(self.home.project)}}
        return str(self.call("session/open", selector=selector)["session"])

    def submit(self, session: str, text: str, until: bytes, expected: bytes) -> None:
        given = {"kind": "text", "text": text}
        self.send("session/submit", session=session, intent=str(next(self.ids)), input=given)
        line = self.read_until(until)
        assert expected in line, line

    def turn(self, session: str, text: str = PROMPT) -> None:
        self.submit(session, text, b'"type":"turnCompleted"', b'"completed"')

    def rewind(self, session: str) -> None:
        self.submit(session, "/undo", b'"type":"intentAck"', b'"applied"')

    def close(self) -> None:
        self.process.communicate()


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def milliseconds(samples: list[float]) -> str:
    return f"{statistics.median(samples) * 1000:7.1f} ms"


def measure(home: Home, session: str, label: str) -> None:
    opens = [home.until_request("--resume", session) for _ in range(SAMPLES)]
    client = Client(home)
    until = client.call("session/open", selector={"kind": "byId", "id": session})["snapshot"]
    until = until.get("earlier")
    turns, rewinds, pages = [], [], []
    for _ in range(SAMPLES):
        turns.append(timed(lambda: client.turn(session)))
        rewinds.append(timed(lambda: client.rewind(session)))
        start = time.monotonic()
        page = client.ask("session/history", session=session, until=until)
        pages.append(time.monotonic() - start)
        until = json.loads(page)["result"].get("earlier")
    client.close()
    print(f"{label:24}", *map(milliseconds, [opens, rewinds, pages, turns]), flush=True)


def long_session(home: Home, sizes: list[int], postgres: str | None) -> None:
    print(f"{'items':24}", *(f"{name:>10}" for name in ["request", "rewind", "page", "turn"]))
    session, items = None, 0
    for size in sizes:
        client = Client(home, "--set", "store.sync=false")
        session = session or client.create()
        client.call("session/open", selector={"kind": "byId", "id": session})
        for _ in range(items, size, ITEMS_PER_TURN):
            client.turn(session)
        client.close()
        items = size
        stored = (home.root / "bingo/sessions" / session / "journal.jsonl").stat().st_size
        measure(home, session, f"{size:,} in {stored >> 20} MiB")
    if postgres and session:
        home.run("sessions", "copy", session, "--to", postgres)
        home.env["BINGO_STORE_URL"] = postgres
        # A copy has no snapshot until it has been opened.
        home.until_request("--resume", session)
        measure(home, session, f"{items:,} on PostgreSQL")


def large_store(home: Home, count: int) -> None:
    client = Client(home, "--set", "store.sync=false")
    for _ in range(count):
        session = client.create()
        client.turn(session, "Hello")
        client.call("session/close", session=session)
    client.close()
    for words in [["--continue"], ["--resume", session], ["--resume", session[:-2]]]:
        samples = [home.until_request(*words) for _ in range(SAMPLES)]
        print(f"{count:,} sessions, {' '.join(words)}: {milliseconds(samples)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bingo", type=Path)
    parser.add_argument("--items", type=int, nargs="*", default=[1_000, 10_000, 100_000])
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--postgres", metavar="URL", help="an empty database, to measure too")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write here, and keep it")
    arguments = parser.parse_args()
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        root, bingo = arguments.keep or Path(scratch), arguments.bingo.resolve()
        home = Home(bingo, root / "long", model.server_port)
        long_session(home, arguments.items, arguments.postgres)
        if arguments.sessions:
            large_store(Home(bingo, root / "many", model.server_port), arguments.sessions)


if __name__ == "__main__":
    main()

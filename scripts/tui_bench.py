#!/usr/bin/env python3
"""Measure the terminal UI through a pseudo-terminal of 100 by 40.

    tui_bench.py target/release/bingo [--only paint,keys,reply,idle]

    paint   from the start of the process to the composer's mark, in a new session
    keys    from a key to its echo, while a reply streams into a resumed session of 10,000 items
    reply   from Enter to the last word of a Markdown reply of 0.25, 0.5 and 1 MB
    idle    CPU time, wake-ups and output in five quiet seconds after a turn

The model is bingo's own `script` provider. A time ends when the frame's last byte can be read from
the pseudo-terminal, so it leaves out what a terminal emulator takes to draw. Linux only.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import math
import os
import random
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

COLUMNS, ROWS = 100, 40
PATIENCE = 300.0
FRAME_END = b"\x1b[?2026l"
MARK = "›"
LAST_WORD = "Finis"
ITEMS = 10_000
KEYS = 500
QUIET = 5.0


class Failed(Exception):
    """A job did not run as scripted, so it has no figure."""


class Machine:
    """A scratch home and project."""

    def __init__(self, binary: Path, root: Path) -> None:
        self.binary = binary
        self.root = root
        self.project = root / "project"
        self.project.mkdir()
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(root),
            "BINGO_HOME": str(root / "bingo"),
            "TERM": "xterm-256color",
        }

    def command(self, replies: list[Json], *arguments: str) -> list[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".json", dir=self.root, delete=False) as file:
            json.dump(replies, file)
        # The window is so large that nothing is compacted.
        model = ["--model", f"script/{file.name}", "--context-window", "100000000"]
        model += ["--permission-mode", "ask"]
        return [str(self.binary), *model, *arguments]


class Terminal:
    """bingo in a pseudo-terminal, for the length of a `with` block."""

    def __init__(self, machine: Machine, replies: list[Json], *arguments: str) -> None:
        command = machine.command(replies, *arguments)
        self.fd, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.output = bytearray()
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=machine.project,
            env=machine.env,
            preexec_fn=lambda: os.login_tty(theirs),
            pass_fds=[theirs],
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    def read(self, seconds: float) -> bool:
        """Reads once, and says whether anything came in time."""
        if not select.select([self.fd], [], [], max(seconds, 0))[0]:
            return False
        try:
            self.output += os.read(self.fd, 1 << 20)
        except OSError as error:
            raise Failed(f"bingo ended after {bytes(self.output[-600:])!r}") from error
        return True

    def read_for(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.read(left)

    def wait_for(self, text: str, since: int = 0) -> float:
        """The time at which a frame that shows `text`, after byte `since`, had come whole."""
        deadline = time.perf_counter() + PATIENCE
        for wanted in (text.encode(), FRAME_END):
            while (found := self.output.find(wanted, since)) < 0:
                since = max(since, len(self.output) - len(wanted))
                if time.perf_counter() > deadline:
                    raise Failed(f"no {text!r} after {bytes(self.output[-600:])!r}")
                self.read(1)
            since = found
        return time.perf_counter()

    def time(self, keys: str, until: str) -> float:
        since, start = len(self.output), time.perf_counter()
        os.write(self.fd, keys.encode())
        return self.wait_for(until, since) - start

    def settle(self) -> None:
        """Waits for the first screen, and for half a second without output."""
        self.wait_for(MARK)
        while self.read(0.5):
            pass

    def activity(self) -> tuple[int, int]:
        """Nanoseconds on a CPU and times put on one, over all threads."""
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        counts = [(thread / "schedstat").read_text().split() for thread in threads]
        return sum(int(count[0]) for count in counts), sum(int(count[2]) for count in counts)


def markdown(size: int) -> str:
    """At least `size` bytes of headings, prose, lists, code and tables."""
    sections: list[str] = []
    while size > 0:
        n = len(sections)
        prose = f"Step {n} reads the **journal** and folds each `frame` into the state. " * 4
        code = f'fn step_{n}(x: u32) -> String {{\n    format!("{{}}", x + {n})\n}}\n' * 3
        sections.append(
            f"## Step {n}\n\n{prose}\n\n- one thing\n- and *another*\n\n```rust\n{code}```\n\n"
            f"| name | value |\n|---|---|\n| step | {n} |\n| next | {n + 1} |\n\n"
        )
        size -= len(sections[-1])
    return "".join(sections)


def spread(seconds: list[float]) -> str:
    ms = sorted(1000 * each for each in seconds)
    p99 = f", p99 {ms[math.ceil(0.99 * len(ms)) - 1]:.1f} ms" if len(ms) >= 100 else ""
    return f"median {statistics.median(ms):.1f} ms{p99}, most {ms[-1]:.1f} ms, of {len(ms)}"


def paint(machine: Machine, runs: int) -> None:
    times = []
    for _ in range(4 * runs):
        with Terminal(machine, [{"text": "Hello."}]) as terminal:
            times.append(terminal.wait_for(MARK) - terminal.started)
    print(f"first paint: {spread(times)}")


def long_session(machine: Machine) -> int:
    """Has bingo make a session of rounds of a remark and nine reads. Gives its count of items."""
    rounds: list[Json] = []
    for n in range(ITEMS // 10):
        (machine.project / f"{n}.txt").write_text(f"line of file {n}\n" * 9)
        inputs = [{"path": f"{n}.txt", "offset": line + 1} for line in range(9)]
        calls = [{"name": "read", "input": each} for each in inputs]
        rounds.append({"text": f"Reading file {n}.", "tools": calls})
    command = machine.command([*rounds, {"text": "Read."}], "--print", "--output-format", "json")
    ran = subprocess.run(
        [*command, "--set", "store.sync=false", "Read the files."],
        cwd=machine.project,
        env=machine.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    items = ran.stdout.count(b'"type":"itemCompleted"')
    if ran.returncode != 0 or items < ITEMS:
        raise Failed(f"the session has {items} items: {ran.stderr[-600:]!r}")
    return items


def keys(machine: Machine, _runs: int) -> None:
    items = long_session(machine)
    text = markdown(1_000_000)
    stream = {"text": text + LAST_WORD, "chunks": len(text) // 16, "delay_ms": 1}
    with Terminal(machine, [stream], "--continue") as terminal:
        resumed = terminal.wait_for("Read.") - terminal.started
        terminal.settle()
        terminal.time("Explain.\r", "journal")
        times, pauses = [], random.Random(0)
        for n in range(KEYS):
            terminal.read_for(pauses.uniform(0.005, 0.035))
            # Each key is a character that nothing else on the screen has.
            key = chr(0x4E00 + n)
            times.append(terminal.time(key, key))
        since = len(terminal.output)
        if LAST_WORD.encode() in terminal.output:
            raise Failed("the reply ended before the typing did")
        terminal.wait_for("journal", since)
    print(f"resume of {items} items, to the last of them: {1000 * resumed:.1f} ms")
    print(f"key to screen, with a 16-byte delta about every millisecond: {spread(times)}")


def reply(machine: Machine, runs: int) -> None:
    for megabytes in (0.25, 0.5, 1.0):
        text = markdown(int(megabytes * 1e6)) + LAST_WORD
        times = []
        for _ in range(runs):
            with Terminal(machine, [{"text": text, "chunks": len(text) // 64}]) as terminal:
                terminal.settle()
                times.append(terminal.time("Explain.\r", LAST_WORD))
                if (shown := terminal.output.count(b"step_")) < text.count("step_"):
                    raise Failed(f"only {shown} of {text.count('step_')} functions were shown")
        rate = statistics.median(times) / megabytes
        print(f"reply of {megabytes} MB in 64-byte deltas: {spread(times)}; {rate:.2f} s per MB")


def idle(machine: Machine, _runs: int) -> None:
    with Terminal(machine, [{"text": markdown(1) + LAST_WORD}]) as terminal:
        terminal.settle()
        terminal.time("Explain.\r", LAST_WORD)
        # The runtime's spare threads end after ten seconds, and would take their counts along.
        terminal.read_for(12)
        before, written = terminal.activity(), len(terminal.output)
        terminal.read_for(QUIET)
        after, written = terminal.activity(), len(terminal.output) - written
    cpu, wakes = (after[0] - before[0]) / 1e6, after[1] - before[1]
    print(f"idle for {QUIET:.0f} s: {cpu:.2f} ms of CPU, {wakes} wake-ups, {written} bytes written")


JOBS = {"paint": paint, "keys": keys, "reply": reply, "idle": idle}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", default=",".join(JOBS), help="jobs, separated by commas")
    parser.add_argument("--runs", type=int, default=5, help="of each reply; paint has 4 times more")
    options = parser.parse_args()
    names = options.only.split(",")
    if unknown := [name for name in names if name not in JOBS]:
        parser.error(f"no job {unknown[0]!r}; there are {', '.join(JOBS)}")
    if not options.binary.is_file():
        parser.error(f"no file {options.binary}; build it with cargo build --release")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    status = 0
    for name in names:
        with tempfile.TemporaryDirectory() as root:
            try:
                JOBS[name](Machine(options.binary.resolve(), Path(root)), options.runs)
            except Failed as failure:
                print(f"{name} FAILED: {failure}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

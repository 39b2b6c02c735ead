#!/usr/bin/env python3
"""What fixed sessions cost, for each of several builds of bingo.

    scripts/cost_bench.py OLD_BINGO NEW_BINGO

A scripted model reads, searches, edits and tests a generated project through bingo's real tools.
A token is four bytes of the request. Cached input costs 0.1 and new input 1.25.

`prefix` counts as cached all that a request shares with the one before it. `whole` is stricter:
unless a request extends the one before, only its system prompt and tools count as cached.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from scripted_model import ScriptedModel

Json = dict[str, Any]

CACHED, NEW = 0.1, 1.25
WINDOW = 1_000_000
FILES = 120
WORDS = (
    "account buffer cache config cursor entry event handle index item limit name offset order "
    "parse path queue record request result session state store token update user value"
).split()


def write_project(project: Path, rng: random.Random) -> None:
    """Source files of 40 to 600 lines, and the logs of test runs, a few of them very long."""
    (project / "logs").mkdir(parents=True)
    for number in range(FILES):
        lines = [f"VERSION = {number}"]
        for line in range(min(600, 40 + int(rng.expovariate(1 / 130)))):
            a, b, c = rng.sample(WORDS, 3)
            head = f"def {a}_{b}_{line}({c}):"
            lines.append(head if line % 8 == 0 else f"    {a} = {b}.{c}_{a}({rng.randrange(99)})")
        (project / f"module_{number}.py").write_text("\n".join(lines) + "\n")
        tests = range(4000 if number % 20 == 0 else 5 + int(rng.expovariate(1 / 40)))
        log = [f"tests/test_{rng.choice(WORDS)}.py::test_{n} PASSED" for n in tests]
        (project / f"logs/{number}").write_text("\n".join(log) + f"\n{len(log)} passed\n")


def next_call(round_: int, rng: random.Random) -> Json:
    number, (a, b) = rng.randrange(FILES), rng.sample(WORDS, 2)
    path = f"module_{number}.py"
    kind = rng.choices(["read", "grep", "edit", "bash"], weights=[35, 15, 25, 25])[0]
    added = "".join(f"{word.upper()}_{round_} = {round_}\n" for word in rng.sample(WORDS, 8))
    inputs = {
        "read": {"path": path},
        "grep": {"pattern": f"def {a}_{b}"},
        "edit": {"path": path, "old_string": "VERSION =", "new_string": f"{added}VERSION ="},
        "bash": {"command": f"cat logs/{number}"},
    }
    return {"name": kind, "input": inputs[kind]}


class Bill:
    def __init__(self) -> None:
        self.previous: list[str] = []
        self.prefix = 0.0
        self.whole = 0.0

    def add(self, request: Json) -> None:
        # Popped, since keeping every request would take gigabytes.
        parts = [json.dumps(part) for part in (request.pop("tools", []), *request.pop("messages"))]
        shared = os.path.commonprefix([self.previous, parts])
        tokens = sum(map(len, parts)) / 4

        def price(cached: int) -> float:
            hits = sum(map(len, parts[:cached])) / 4
            return hits * CACHED + (tokens - hits) * NEW

        self.prefix += price(len(shared))
        self.whole += price(len(shared) if shared == self.previous else min(len(shared), 2))
        self.previous = parts


def replay(bingo: Path, rounds: int) -> Bill:
    bill, rng, played = Bill(), random.Random(1), 0

    def script(request: Json) -> Json:
        nonlocal played
        is_compaction = "Reply with the summary only" in json.dumps(request["messages"][0])
        is_compaction |= "Reply with the summary only" in json.dumps(request["messages"][-1])
        bill.add(request)
        if is_compaction:
            return {"text": "A summary of the work so far. " * 150}
        played += 1
        if played > rounds:
            return {"text": "That is all."}
        remark = "I will look at the " + " and the ".join(rng.sample(WORDS, 4)) + " next."
        return {"text": remark, "tools": [next_call(played, rng)]}

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        project = Path(folder) / "project"
        write_project(project, rng)
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": folder,
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "none",
        }
        flags = "--print --model openai-chat/test --permission-mode bypass --max-rounds 9999"
        command = [str(bingo), *flags.split(), f"--context-window={WINDOW}", "Tidy the project."]
        quiet = subprocess.DEVNULL
        subprocess.run(command, cwd=project, env=env, stdin=quiet, capture_output=True, check=True)
    if played <= rounds:
        raise SystemExit(f"{bingo} stopped after {played} of {rounds} rounds")
    return bill


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("builds", nargs="+", type=Path, help="the first is the baseline")
    parser.add_argument("--rounds", nargs="+", type=int, default=[30, 200, 1000])
    arguments = parser.parse_args()
    for rounds in arguments.rounds:
        bills = [replay(build.resolve(), rounds) for build in arguments.builds]
        for build, bill in zip(arguments.builds, bills, strict=True):
            print(
                f"{rounds:5} rounds  {build.name:16}"
                f"  prefix {bill.prefix:12,.0f} ({bill.prefix / bills[0].prefix:.2f})"
                f"  whole {bill.whole:12,.0f} ({bill.whole / bills[0].whole:.2f})"
            )


if __name__ == "__main__":
    main()

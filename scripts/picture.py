#!/usr/bin/env python3
"""Runs bingo in tmux on a scripted job, and draws its screen as docs/images/terminal.svg.

The model's replies are a script. The reads, the edit and the test run are real.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
COLUMNS, ROWS = 92, 50
CELL, LINE, MARGIN, BAR = 8.4, 18, 18, 34
BACKGROUND, FOREGROUND = "#16181d", "#dcdfe4"
PALETTE = ["#5c6370", "#ef7b85", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56c2cf", "#dcdfe4"]
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
CAPTION = "A real run of bingo, with a scripted model"

FILES = {
    "cart.py": """\
def total(items, discount=0):
    subtotal = sum(price * count for price, count in items)
    return subtotal + subtotal * discount / 100
""",
    "test_cart.py": """\
from cart import total

assert total([(50, 2)]) == 100
assert total([(50, 2)], discount=10) == 90
print("2 checks passed")
""",
}
PROMPT = "a discount makes the cart dearer; fix it"
ANSWER = """\
`total` **added** the discount. It now subtracts it:

| Cart | Discount | Before | After |
|---|--:|--:|--:|
| 2 × 50 | none | 100 | 100 |
| 2 × 50 | 10% | 110 | 90 |
"""


def call(name: str, **arguments: str) -> dict[str, Any]:
    return {"name": name, "input": arguments}


REPLIES = [
    {
        "reasoning": "A price that rises with a discount suggests a wrong sign.",
        "tools": [call("grep", pattern="discount"), call("read", path="cart.py")],
    },
    {"tools": [call("edit", path="cart.py", old_string="subtotal +", new_string="subtotal -")]},
    {"tools": [call("bash", command="python3 test_cart.py")]},
    {"text": ANSWER, "tools": [call("bash", command='git commit -am "Subtract the discount"')]},
]


def capture(binary: Path, home: Path) -> str:
    """The screen with its colours, when the job stands at its permission prompt."""
    project = home / "shop"
    project.mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text)
    (home / "scripted-model").write_text(json.dumps(REPLIES))
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(home / "socket"), *arguments]
        return subprocess.check_output(
            command, cwd=project, env=environment, encoding="utf-8", timeout=30
        )

    def wait_for(text: str) -> None:
        deadline = time.monotonic() + 30
        while text not in (screen := tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                raise SystemExit(f"{text!r} did not appear on this screen:\n{screen}")
            time.sleep(0.05)

    bingo = [str(binary), "--model", "script/../scripted-model", "--permission-mode", "edits"]
    bingo += ["--allow", "bash(python3 test_cart.py)", PROMPT]
    job = f"{shlex.join(bingo)}; tmux wait-for -S ended; exec cat"
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), job)
    try:
        wait_for("Enter answers")
        # A question is dim until the keyboard has been quiet.
        time.sleep(1.5)
        screen = tmux("capture-pane", "-p", "-e")
        # bingo writes to the folder until it has quit.
        tmux("send-keys", "C-c", "C-c")
        tmux("wait-for", "ended")
        return screen.replace(str(home), "~").rstrip()
    finally:
        tmux("kill-server")


@dataclass(frozen=True)
class Pen:
    colour: str = FOREGROUND
    bold: bool = False
    dim: bool = False
    italic: bool = False

    def after(self, code: int) -> "Pen":
        """The pen after one SGR code. One that it cannot draw is an error."""
        match code:
            case 0:
                return Pen()
            case 1:
                return replace(self, bold=True)
            case 2:
                return replace(self, dim=True)
            case 3:
                return replace(self, italic=True)
            case 39:
                return replace(self, colour=FOREGROUND)
            case 49:
                return self
            case _ if 30 <= code <= 37:
                return replace(self, colour=PALETTE[code - 30])
        raise SystemExit(f"the screen has the style {code}; add it to Pen.after")

    def attributes(self) -> str:
        return (
            f'fill="{self.colour}"'
            + ' font-weight="bold"' * self.bold
            + ' fill-opacity=".6"' * self.dim
            + ' font-style="italic"' * self.italic
        )


def texts(screen: str) -> Iterator[str]:
    """Each word is put at its own column, so the grid holds in any monospaced font."""
    pen = Pen()
    # ratatui names the palette's colours by index.
    screen = re.sub(r"38;5;([0-7])(?=m)", r"3\1", screen)
    for row, line in enumerate(screen.splitlines()):
        column, y = 0, BAR + MARGIN + row * LINE + 8
        for text, codes in re.findall(r"([^\x1b]*)(?:\x1b\[([\d;]*)m|$)", line):
            words = "".join(
                f'<tspan x="{MARGIN + (column + word.start()) * CELL:.1f}">'
                f"{escape(word[0])}</tspan>"
                for word in re.finditer(r"\S+", text)
            )
            if words:
                yield f'<text y="{y}" {pen.attributes()}>{words}</text>'
            column += len(text)
            for code in filter(None, codes.split(";")):
                pen = pen.after(int(code))


def svg(screen: str) -> str:
    width = round(COLUMNS * CELL) + 2 * MARGIN
    height = BAR + len(screen.splitlines()) * LINE + 2 * MARGIN - 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="14" role="img">',
        f"<title>{CAPTION}</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        f'<path d="M0 {BAR}H{width}" stroke="{FOREGROUND}" stroke-opacity=".15"/>',
        f'<text x="{width // 2}" y="22" text-anchor="middle" {Pen(dim=True).attributes()}>'
        f"{CAPTION}</text>",
        *texts(screen),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bingo", type=Path, default=REPOSITORY / "target/debug/bingo")
    parser.add_argument("--output", type=Path, default=REPOSITORY / "docs/images/terminal.svg")
    options = parser.parse_args()
    if not options.bingo.is_file():
        parser.error(f"{options.bingo} does not exist; run cargo build, or pass --bingo")
    with tempfile.TemporaryDirectory() as home:
        screen = capture(options.bingo.resolve(), Path(home).resolve())
    options.output.write_text(svg(screen), encoding="utf-8")


if __name__ == "__main__":
    main()

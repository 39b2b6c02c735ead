"""What the sandbox adds to a command: python3 scripts/sandbox_bench.py target/release/bingo"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 9
FILES = 1000


def run(bingo: Path, root: Path, mode: str, command: str, count: int) -> float:
    """The milliseconds of one headless run that makes `count` calls."""
    calls = [{"name": "bash", "input": {"command": f"{command} # {n}"}} for n in range(count)]
    replies = [{"tools": calls}] if calls else []
    (root / "model.json").write_text(json.dumps([*replies, {"text": "Done."}]))
    flags = ["--set", "store.sync=false", "--set", "rules.unverified-completion.enabled=false"]
    start = time.perf_counter()
    subprocess.run(
        [bingo, "-p", "-m", f"script/{root}/model.json", "--permission-mode", mode, *flags, "go"],
        cwd=root / "project",
        env={"PATH": "/usr/bin:/bin", "HOME": str(root / "home")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return (time.perf_counter() - start) * 1000


def compare(bingo: Path, root: Path, title: str, command: str, count: int) -> None:
    pairs = [
        [run(bingo, root, mode, command, count) for mode in ("bypass", "auto")] for _ in range(RUNS)
    ]
    bare, confined = (
        statistics.median(times) / max(count, 1) for times in zip(*pairs, strict=True)
    )
    print(f"{title}: {bare:.2f} ms bare, {confined:.2f} ms confined")


def main() -> None:
    bingo = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "home").mkdir()
        for n in range(FILES):
            file = root / "project" / f"module-{n // 20}" / f"file-{n}.rs"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"// {n}\n")
        compare(bingo, root, "A run with no command", "", 0)
        compare(bingo, root, "A command", "/bin/sync --version", 100)
        (root / "project" / ".env").write_text("KEY=made-up\n")
        compare(bingo, root, "A command, with a file to hide", "/bin/sync --version", 100)


if __name__ == "__main__":
    main()

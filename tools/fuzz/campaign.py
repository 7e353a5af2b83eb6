"""A long campaign of generated programs, mutants and parser fuzzing. Run it again to resume it."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# Batches take these in turn, so that a campaign of any length meets every family of targets.
ON_SIMULATOR = [
    ["--target=sm_90a", "--target=sm_80"],
    ["--target=sm_100f", "--rows=128"],
    ["--target=gfx942", "--target=sm_120f"],
    ["--gradients", "--device=sim", "--target=sm_90a"],
    ["--target=sm_90a", "--target=gfx950"],
    ["--target=sm_75", "--target=gfx1100"],
    ["--target=sm_70", "--target=gfx1200", "--target=sm_89"],
]
ON_GPU = [["--device=gpu"]] * 6 + [["--gradients", "--device=gpu", "--target=sm_90a"]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz.campaign", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many programs")
    parser.add_argument(
        "--gpu", action="store_true", help="run the programs on a Hopper GPU, and nothing else"
    )
    parser.add_argument("--programs-only", action="store_true", help="leave out the mutants and the parser")
    parser.add_argument("--batch", type=int, default=100, help="the most programs that an interruption loses")
    parser.add_argument("--parser-seconds", type=int, default=600)
    parser.add_argument(
        "--journal", type=Path, default=Path(os.getenv("TLC_BUILD_DIR", "build"), "campaign.jsonl")
    )
    return parser.parse_args()


def steps_of(options: argparse.Namespace) -> Iterator[list[str]]:
    kinds, end = ON_GPU if options.gpu else ON_SIMULATOR, options.first + options.count
    for number, first in enumerate(range(options.first, end, options.batch)):
        seeds = f"{first}:{min(first + options.batch, end)}"
        yield ["python", "-m", "tools.fuzz", seeds, *kinds[number % len(kinds)]]
    if not options.gpu and not options.programs_only:
        yield ["python", "-m", "pytest", "--quiet", "--numprocesses=auto", "tests/python/test_mutants.py"]
        yield ["tools/fuzz/parser", f"-max_total_time={options.parser_seconds}"]


def read_journal(path: Path) -> dict[tuple[str, ...], dict[str, Any]]:
    """An interruption may have cut the last line short."""
    lines = path.read_text().splitlines() if path.exists() else []
    records = (json.loads(line) for line in lines if line.endswith(("true}", "false}")))
    return {tuple(record["step"]): record for record in records}


def run(step: list[str]) -> dict[str, Any]:
    command = [sys.executable, *step[1:]] if step[0] == "python" else step
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        print(done.stdout[-20000:], done.stderr[-4000:], sep="\n")
    totals = re.findall(r"^\d+ of \d+ programs: (.*)$", done.stdout, re.MULTILINE)
    verdicts = re.findall(r"([a-zA-Z][a-zA-Z ]*) (\d+)", totals[-1]) if totals else []
    return {
        "step": step,
        "verdicts": {name: int(count) for name, count in verdicts},
        "passed": done.returncode == 0,
    }


def main() -> int:
    options = parse_arguments()
    journal = read_journal(options.journal)
    verdicts: Counter[str] = Counter()
    failed = []
    for step in steps_of(options):
        record = journal.get(tuple(step))
        if not record or not record["passed"]:
            print(*step, flush=True)
            record = run(step)
            with options.journal.open("a") as file:
                file.write("\n" + json.dumps(record))
        verdicts.update(record["verdicts"])
        failed += [] if record["passed"] else [step]
    print(", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common()))
    for step in failed:
        print("failed:", *step)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

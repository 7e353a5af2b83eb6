"""Compares tlc with the reference interpreter on random programs, and saves those that fail."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from . import forms, generator, reducer
from .gradients import draft as gradient_draft
from .gradients import generator as gradient_generator
from .gradients import reducer as gradient_reducer
from .gradients.trial import GradientBench
from .trial import Bench, Outcome

REPORT_EVERY = 50


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("programs", nargs="+", help="a seed, a range FIRST:END of seeds, or a saved program")
    parser.add_argument(
        "--build", type=Path, default=os.getenv("TLC_BUILD_DIR", "build"), help="holds bin/ and python/"
    )
    parser.add_argument(
        "--gradients", action="store_true", help="hold differentiable programs to finite differences"
    )
    parser.add_argument(
        "--device", choices=["sim", "gpu"], help="the default is sim, or for gradients the interpreter alone"
    )
    parser.add_argument("--target", action="append", help="may be repeated; the default is sm_90a and sm_80")
    parser.add_argument("--rows", type=int, help="of every kernel's tiles; tcgen05 needs 128")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=Bench.seconds, help="seconds for one run")
    parser.add_argument(
        "--save", type=Path, help="the folder for failures; the default is fuzz/ in the build"
    )
    parser.add_argument("--reduce", action="store_true", help="shrink each failure before saving it")
    parser.add_argument("--show", action="store_true", help="print the programs, and run nothing")
    parser.add_argument(
        "--forms", action="store_true", help="print how many of the seeds use each form, and run nothing"
    )
    options = parser.parse_args()
    if options.forms and not all(seed.isdigit() for word in options.programs for seed in expand(word)):
        parser.error("--forms takes seeds, not saved programs")
    return options


def expand(program: str) -> list[str]:
    first, _, end = program.partition(":")
    return (
        [str(seed) for seed in range(int(first), int(end))]
        if first.isdigit() and end.isdigit()
        else [program]
    )


def main() -> int:
    options = parse_arguments()
    programs = [program for word in options.programs for program in expand(word)]
    generate = (
        gradient_generator.generate if options.gradients else partial(generator.generate, rows=options.rows)
    )
    reduce = gradient_reducer.reduce if options.gradients else reducer.reduce

    def source_of(program: str) -> str:
        return generate(int(program)) if program.isdigit() else Path(program).read_text()

    if options.show:
        print(*map(source_of, programs), sep="\n", end="")
        return 0
    if options.forms:
        uses: Counter[Any] = (gradient_generator if options.gradients else generator).count_forms(
            map(int, programs)
        )
        print(
            *(f"{uses[form]:6} {form}" for form in (gradient_draft if options.gradients else forms).Form),
            sep="\n",
        )
        return 0
    kind, device = (GradientBench, "") if options.gradients else (Bench, "sim")
    bench = kind(
        options.build.resolve(), options.device or device, options.target or Bench.targets, options.timeout
    )
    folder = options.save or options.build / "fuzz"

    def attempt(program: str) -> Outcome:
        source = source_of(program)
        outcome = bench.compare(source)
        if outcome.verdict == "fails" and options.reduce:
            source = reduce(source, outcome, bench)
            outcome = bench.compare(source)
        if outcome.verdict not in ("agrees", "too large", "refused", "needs TMA", "not smooth"):
            report = f"{program}: {outcome.verdict} {outcome.target}".rstrip() + f"\n{outcome.message}\n"
            if outcome.verdict == "fails":
                path = folder / f"{Path(program).stem}{'-reduced' * options.reduce}.py"
                folder.mkdir(parents=True, exist_ok=True)
                path.write_text(source)
                flags = " --gradients" * options.gradients + f" --device {bench.device}" * bool(bench.device)
                report += f"again: python -m tools.fuzz {path}{flags} --target {outcome.target}\n"
            print(report, flush=True)
        return outcome

    verdicts: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for done, outcome in enumerate(pool.map(attempt, programs), 1):
            verdicts[outcome.verdict] += 1
            if done % REPORT_EVERY == 0 or done == len(programs):
                counts = ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common())
                print(f"{done} of {len(programs)} programs: {counts}", flush=True)
    return 1 if verdicts["fails"] or verdicts["invalid"] else 0


if __name__ == "__main__":
    sys.exit(main())

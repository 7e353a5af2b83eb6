#!/usr/bin/env python3
"""Checks the scheduler's model: the predicted against the measured cycles of pipelined loops.

The kernels are those of the corpus, the plain GEMM and attention, at their benchmarks' shapes.
The measure is the median trip in a trace that times only loops, over the source iterations in a trip.
"""

import argparse
import fnmatch
import importlib.util
import os
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# A Python that has PyTorch need not have tlc installed: the build tree's serves.
sys.path.append(
    str(Path(__file__).resolve().parents[1] / os.environ.get("TLC_BUILD_DIR", "build") / "python")
)

import corpus
import products
import tlc
from cases import CASES
from measure import GpuWork, describe
from tilelang_peer import KERNELS, work_of
from timing import Inputs
from tlc.reports import Site, SourceLocation

WORKS = KERNELS | {
    name: work_of(CASES[case])
    for name, case in {
        "mla_decode": "corpus_mla",
        "paged_decode": "corpus_paged",
        "gated_delta": "corpus_delta",
        "gemm_plain": "gemm_plain_4096",
        "attention_d128": "attention_d128",
        "attention_d64": "attention_d64",
    }.items()
}


@dataclass
class Loop:
    """The trips of one compiled loop, in all the warpgroups of its role."""

    site: Site
    role: str
    trips: list[int] = field(default_factory=list)
    # For each trip, the cycles of each line and kind of span.
    lines: list[Counter[tuple[SourceLocation, str]]] = field(default_factory=list)

    @property
    def cycles(self) -> float:
        return statistics.median(self.trips) / self.site.steps


def loops_of(trace: tlc.Trace) -> list[Loop]:
    """In the order of the code. A line counts for the innermost loop around it."""
    loops: dict[int, Loop] = {}
    lines = [(whole_line(site.location), site.kind) for site in trace.sites]
    for track in trace.tracks:
        around: list[tuple[Loop, int]] = []
        for index, begin, end in track.spans:
            while around and around[-1][1] <= begin:
                around.pop()
            if trace.sites[index].kind == "loop":
                loop = loops.setdefault(index, Loop(trace.sites[index], track.role))
                loop.trips.append(end - begin)
                loop.lines.append(Counter())
                around.append((loop, end))
            elif around:
                around[-1][0].lines[-1][lines[index]] += end - begin
    return [loops[index] for index in sorted(loops)]


def whole_line(place: SourceLocation) -> SourceLocation:
    return SourceLocation(place.file, place.line, 0, place.text.strip())


def record(work: GpuWork, inputs: Inputs, lines: bool) -> list[tlc.Trace]:
    with tlc.record_traces(blocks=2, stamps=32768, lines=lines) as traces:
        work.ours(*inputs)
    return traces


def print_lines(loop: Loop) -> None:
    print(f"{'':33}{loop.cycles:9.0f}        with a stamp at each line:")
    for line in dict.fromkeys(line for trip in loop.lines for line in trip):
        place, kind = line
        cycles = statistics.median(trip[line] for trip in loop.lines) / loop.site.steps
        label = "" if kind == "work" else f"[{kind}] "
        print(f"{'':33}{cycles:9.0f}{place.line:14} {label}{place.text[:70]}")


def report(name: str, plain: tlc.Trace, detailed: tlc.Trace | None, everything: bool) -> list[float]:
    """Gives measured / predicted for each loop that has a prediction."""
    ratios = []
    with_lines = defaultdict(list)
    for loop in loops_of(detailed) if detailed else []:
        with_lines[loop.site, loop.role].append(loop)
    for loop in loops_of(plain):
        place, predicted = loop.site.location, loop.site.predicted_cycles
        if not predicted and not everything:
            continue
        ratios += [loop.cycles / predicted] if predicted else []
        ratio = f"{ratios[-1]:.2f}" if predicted else "-"
        where = f"{Path(place.file).name}:{place.line} {loop.role}".rstrip()
        print(f"{name:24}{predicted or '-':>9}{loop.cycles:9.0f}{ratio:>7} {where}, {len(loop.trips)} trips")
        if same := with_lines[loop.site, loop.role]:
            print_lines(same.pop(0))
    for warning in dict.fromkeys(plain.warnings + (detailed.warnings if detailed else ())):
        print(f"{name:24}warning: {warning}")
    return ratios


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="a name or a pattern; default: all")
    parser.add_argument("-v", "--verbose", action="store_true", help="add each line's median cycles a step")
    parser.add_argument(
        "-a", "--all-loops", action="store_true", help="add the loops that have no prediction"
    )
    arguments = parser.parse_args()
    for pattern in arguments.kernels:
        if not fnmatch.filter(WORKS, pattern):
            parser.error(f"no kernel matches '{pattern}'; the kernels are {', '.join(WORKS)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if not (tlc.gpu_count() and importlib.util.find_spec("torch")):
        sys.exit("this needs an NVIDIA GPU and PyTorch")
    import torch

    torch.manual_seed(0)
    patterns = arguments.kernels or ["*"]
    inputs = {name: WORKS[name].make() for name in WORKS if any(fnmatch.fnmatch(name, p) for p in patterns)}
    details = (False, True) if arguments.verbose else (False,)
    products.plain_matmul()  # Running a file is not thread-safe, so all are read now.
    for path in corpus.FOLDER.glob("*.py"):
        corpus.names_in(path.stem)
    # A first call compiles. Its trace is dropped, and an error of its will come again.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for lines in details:
            for name, given in inputs.items():
                pool.submit(record, WORKS[name], given, lines)

    print(f"{'cycles a step':24}{'predicted':>9}{'measured':>9}{'ratio':>7}")
    ratios, failed = [], False
    for name, given in inputs.items():
        try:
            for plain, *detailed in zip(
                *(record(WORKS[name], given, lines) for lines in details), strict=True
            ):
                ratios += report(name, plain, detailed[0] if detailed else None, arguments.all_loops)
        except Exception as error:  # One kernel's failure leaves the others to run.
            print(f"{name:24}FAILED: {describe(error)}")
            failed = True
    if ratios:
        spread = f"median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"measured / predicted, of {len(ratios)} loops: {spread}")
    print("Measured on", torch.cuda.get_device_name())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Checks each case, then times it beside its peer. The ratio is peer time / tlc time.

The exit status is 1 if a case fails, or is named and cannot run here. A missed bar is only reported.
"""

import argparse
import ast
import fnmatch
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

# A Python that has PyTorch need not have tlc installed: the build tree's serves.
sys.path.append(
    str(Path(__file__).resolve().parents[1] / os.environ.get("TLC_BUILD_DIR", "build") / "python")
)

import tlc
from case import Case
from cases import CASES, drawn_cases
from measure import Defines, FailedPartsError, Measurement, describe


def define(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name.isidentifier() and equals and value):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value  # The name of a dtype.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="a name or a pattern such as 'gemm*'; default: all"
    )
    parser.add_argument("--json", type=Path, metavar="OUT", help="write the results here too")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="draws the shapes of the drawn_* cases"
    )
    parser.add_argument("--list", action="store_true", help="list the cases and run none")
    parser.add_argument(
        "-D", dest="defines", type=define, action="append", default=[], metavar="NAME=VALUE",
        help="override a parameter of the kernels",
    )  # fmt: skip
    arguments = parser.parse_args()
    arguments.known = CASES | drawn_cases(arguments.seed)
    for pattern in arguments.cases:
        if not fnmatch.filter(arguments.known, pattern):
            parser.error(f"no case matches '{pattern}'; the cases are {', '.join(arguments.known)}")
    if arguments.json and (arguments.json.is_dir() or not os.access(arguments.json.parent, os.W_OK)):
        parser.error(f"cannot write '{arguments.json}'")
    return arguments


def obstacle(case: Case) -> str | None:
    if case.work.needs_gpu and not (tlc.gpu_count() and importlib.util.find_spec("torch")):
        return "needs an NVIDIA GPU and PyTorch"
    if case.package and not importlib.util.find_spec(case.package):
        return f"needs the package {case.package}"
    return None if tlc.has_nvrtc() else "needs NVRTC"


def print_parts(parts: Mapping[str, Measurement]) -> None:
    for label, part in parts.items():
        times = f"{part.timing.tlc_us:.1f} us against {part.timing.peer_us:.1f} us"
        spilled = sum(program.resources.spilled_bytes for program in part.programs)
        spills = f", SPILLS {spilled} bytes" if spilled else ""
        print(f"{'':22} {part.timing.ratio:6.3f} {label}: {times}; {part.rate}{spills}")


def run_case(name: str, case: Case, defines: Defines) -> dict[str, Any]:
    measurement = case.work.measure(defines)
    timing = measurement.timing
    reports = [program.resources for program in measurement.programs]
    registers = max(kernel.registers for report in reports for kernel in report.kernels)
    spilled = sum(report.spilled_bytes for report in reports)
    warnings = [warning for report in reports for warning in report.warnings]

    verdict = "meets" if timing.ratio >= case.bar else "MISSES"
    facts = [
        measurement.rate,
        f"{registers} registers",
        f"SPILLS {spilled} bytes" if spilled else "no spills",
    ]
    print(
        f"{name:22} {timing.ratio:6.3f} of {case.peer} ({verdict} {case.bar:.2f})  "
        f"{timing.tlc_us:.1f} us against {timing.peer_us:.1f} us; {', '.join(filter(None, facts))}"
    )
    print_parts(measurement.parts)
    for warning in warnings:
        print(f"{'':22} ptxas: {warning}")
    return {
        "case": name,
        **asdict(timing),
        "device": measurement.device,
        "work": case.description,
        "peer": case.peer,
        "bar": case.bar,
        "registers": registers,
        "spilled_bytes": spilled,
        "warnings": warnings,
        "parts": {
            label: asdict(part.timing) for label, part in measurement.parts.items() if not part.peer_is_wrong
        },
    }


def write_json(path: Path, results: list[dict[str, Any]]) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    partial.replace(path)


def main() -> int:
    arguments = parse_arguments()
    patterns = arguments.cases or ["*"]
    chosen = {
        name: case
        for name, case in arguments.known.items()
        if any(fnmatch.fnmatch(name, p) for p in patterns)
    }
    if arguments.list:
        for name, case in chosen.items():
            print(f"{name:22} {case.description}; {case.bar:.2f} of {case.peer}")
        return 0

    results, failed = [], False
    for name, case in chosen.items():
        if reason := obstacle(case):
            print(f"{name:22} skipped: {reason}")
            failed |= bool(arguments.cases)
            continue
        try:
            results.append(run_case(name, case, dict(arguments.defines)))
        except Exception as error:  # One case's failure leaves the others to run.
            print(f"{name:22} FAILED: {describe(error)}")
            if isinstance(error, FailedPartsError):
                print_parts(error.parts)
            failed = True
        sys.stdout.flush()
    if results:
        print("Measured on", " and ".join(dict.fromkeys(result["device"] for result in results)))
    if arguments.json:
        write_json(arguments.json, results)
    return int(failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TLC_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
        os.environ.pop("TLC_VERIFY", None)
        sys.exit(main())

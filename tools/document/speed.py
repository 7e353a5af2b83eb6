"""The tables and the chart of docs/performance.md, from what `benchmarks/run.py --json` wrote."""

import math
import re
from html import escape
from typing import Any

Result = dict[str, Any]
HOST_PREFIXES = ("launch", "call_", "compile_")
SLOWEST_SHOWN = 3
ROW, LABELS, PER_DOUBLING, LOWEST, HIGHEST = 19, 340, 110, -1, 3  # Pixels, and powers of two.
FASTER, SLOWER = "#2a7ab9", "#d9822b"


def duration(microseconds: float) -> str:
    if microseconds >= 10_000:
        return f"{microseconds / 1000:.0f} ms"
    return f"{microseconds:.{1 if microseconds < 100 else 0}f} µs"


def ratio(result: Result) -> str:
    """Near 1, a third digit says which side is faster."""
    return f"{result['ratio']:.{3 if abs(result['ratio'] - 1) < 0.05 else 2}f}"


def is_of_host(result: Result) -> bool:
    return str(result["case"]).startswith(HOST_PREFIXES)


def table(results: list[Result]) -> str:
    lines = ["| Case | Work | Peer | tlc takes | Ratio | Target |", "|---|---|---|---:|---:|---:|"]
    for result in results:
        cells = (
            f"`{result['case']}`",
            result["work"],
            result["peer"],
            duration(result["tlc_us"]),
            ratio(result),
        )
        lines.append(f"| {' | '.join(cells)} | {result['bar']:.2f} |")
    return "\n".join(lines) + "\n"


def parts_table(heading: str, parts: dict[str, Result]) -> str:
    lines = [f"| {heading} | tlc takes | Ratio |", "|---|---:|---:|"]
    for name, part in sorted(parts.items(), key=lambda item: item[1]["ratio"]):
        lines.append(f"| `{name}` | {duration(part['tlc_us'])} | {ratio(part)} |")
    return "\n".join(lines) + "\n"


def slowest_parts(results: list[Result]) -> dict[str, Result]:
    """A few of each kind of drawn shape."""
    suites = [result["parts"] for result in results if re.fullmatch(r"drawn_\w+_worst", result["case"])]
    ranked = [sorted(parts.items(), key=lambda item: item[1]["ratio"]) for parts in suites]
    return {name: part for parts in ranked for name, part in parts[:SLOWEST_SHOWN]}


def tables(results: list[Result]) -> dict[str, str]:
    by_case = {result["case"]: result for result in results}
    shapes = ["| M x N x K | tlc takes | Ratio to cuBLAS | Ratio to Triton |", "|---|---:|---:|---:|"]
    for shape, part in by_case["gemm_suite"]["parts"].items():
        beside_triton = by_case["triton_gemm_suite"]["parts"][shape]
        shapes.append(f"| {shape} | {duration(part['tlc_us'])} | {ratio(part)} | {ratio(beside_triton)} |")
    return {
        "kernels": table([result for result in results if not is_of_host(result)]),
        "shapes": "\n".join(shapes) + "\n",
        "host": table([result for result in results if is_of_host(result)]),
        "tilelang": parts_table("Kernel", by_case["tilelang_suite"]["parts"]),
        "slowest": parts_table("Shape", slowest_parts(results)),
    }


def chart(results: list[Result]) -> str:
    """A bar for each kernel, from 1 to its ratio, on a logarithmic scale."""

    def x_of(value: float) -> float:
        return round(LABELS + PER_DOUBLING * (math.log2(value) - LOWEST), 1)

    kernels = [result for result in results if not is_of_host(result)]
    title = f"The peer's time over tlc's, on an {kernels[0]['device']}"
    width, bottom = x_of(2**HIGHEST) + 20, ROW * (len(kernels) + 2)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 2 * ROW}" width="{width}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="{ROW}" font-weight="bold">{escape(title)}</text>',
    ]
    for power in range(LOWEST, HIGHEST + 1):
        x = x_of(2**power)
        lines.append(f'<path d="M{x} {2 * ROW}V{bottom}" stroke="{"#ddd" if power else "#444"}"/>')
        lines.append(f'<text x="{x}" y="{bottom + ROW}" text-anchor="middle">{2**power:g}</text>')
    for row, result in enumerate(kernels, 2):
        left, right = sorted((x_of(1), x_of(result["ratio"])))
        colour, y = FASTER if result["ratio"] >= 1 else SLOWER, ROW * row
        lines += [
            f'<text x="10" y="{y + 14}">{escape(result["case"])}</text>',
            f'<text x="160" y="{y + 14}" fill="#666">{escape(result["peer"])}</text>',
            f'<rect x="{left}" y="{y + 3}" width="{right - left:.1f}" height="{ROW - 6}" fill="{colour}"/>',
            f'<text x="{right + 5:.1f}" y="{y + 14}">{ratio(result)}</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])

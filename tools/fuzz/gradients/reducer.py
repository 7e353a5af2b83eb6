"""Shrinks a failing differentiable program: its statements first, and then its expressions."""

import ast
import re
from collections.abc import Iterator

from .. import reducer
from ..draft import INDENT
from ..trial import Bench, Outcome


def reduce(source: str, outcome: Outcome, bench: Bench) -> str:
    def fails_alike(text: str) -> bool:
        found = bench.compare(text)
        return found.verdict == outcome.verdict and reducer.symptom(found) == reducer.symptom(outcome)

    source = reducer.reduce(source, outcome, bench)
    for position in reversed(range(source.count("\n"))):
        while simpler := next(filter(fails_alike, _with_simpler_values(source, position)), None):
            source = simpler
    return reducer.reduce(source, outcome, bench)


def _with_simpler_values(source: str, position: int) -> Iterator[str]:
    """Each has an operand in the place of one operation on the right of that line's assignment."""
    lines = source.split("\n")
    found = re.fullmatch(rf"({INDENT * 2} *\w+(?:\[.*?\])? [-+*]?= )(?!T.alloc)([^#]*)", lines[position])
    if not found or found[1].strip().startswith(("row", "k")):
        return
    left, right = found.groups()
    pending: list[ast.expr] = [ast.parse(right, mode="eval").body]
    for node in pending:
        operands = _operands(node)
        pending += operands
        for operand in operands:
            if not isinstance(operand, ast.Constant):
                text = ast.unparse(
                    ast.parse(
                        f"{right[: node.col_offset]}({ast.unparse(operand)}){right[node.end_col_offset :]}"
                    )
                )
                yield "\n".join([*lines[:position], left + text, *lines[position + 1 :]])


def _operands(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.Call():
            return list(node.args)
    return []

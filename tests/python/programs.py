"""Wraps a few statements into a kernel, and holds it to the same statements run serially on NumPy."""

import textwrap

import numpy as np

import serial
import tlc
from harness import assert_close, random

FIRST_LINE = 5  # Of a body that has no `T.Kernel` of its own.


def whole(*shape, dtype=np.float32, low=-3, high=3):
    """Small whole numbers, whose sums and products are exact in any order."""
    return random().integers(low, high, shape, endpoint=True).astype(dtype)


def whole_halves(*shape):
    return whole(*shape, dtype=np.float16)


def statements(body, grid, threads):
    """A body is a text, or several that are each indented in their own way."""
    parts = [body] if isinstance(body, str) else body
    body = "\n".join(textwrap.dedent(part).strip("\n") for part in parts)
    if "Kernel(" in body:
        return body
    return f"with T.Kernel({grid}, threads={threads}) as block:\n{textwrap.indent(body, '    ')}"


def annotation(value):
    if isinstance(value, np.ndarray):
        return f"T.Tensor({value.shape}, '{value.dtype.name}')"
    return "T.int32" if isinstance(value, int) else "T.float32"


def source(body, grid=1, threads=128, **arguments):
    """A kernel whose parameters have the names, shapes and types of the arguments."""
    parameters = ", ".join(f"{name}: {annotation(value)}" for name, value in arguments.items())
    body = textwrap.indent(statements(body, grid, threads), "    ")
    return f"import tlc.language as T\n@T.prim_func\ndef main({parameters}):\n{body}\n"


def compile_body(target, body, threads, **arguments):
    return tlc.compile(source(body, threads=threads, **arguments), target=target)


def launch(run, body, grid=1, threads=128, prefer=None, **arguments):
    """Runs the body under the sanitizer, updating the arrays in place."""
    text = source(body, grid, threads, **arguments)
    print(text)  # Shown when a test fails.
    run(text, *arguments.values(), sanitize=True, prefer=prefer)


def check(run, body, grid=1, threads=128, tolerance=0, prefer=None, **arguments):
    """Every array must end as the serial program leaves it."""
    __tracebackhide__ = True
    wanted = serial.execute(statements(body, grid, threads), arguments)
    launch(run, body, grid, threads, prefer, **arguments)
    for name, want in wanted.items():
        assert_close(arguments[name], want, tolerance)


def messages(run, severity="remark"):
    return "\n".join(one.message for one in run.program.diagnostics if one.severity == severity)

"""Loads the kernels of tests/corpus and of the lessons."""

import functools
import runpy

from harness import ROOT


@functools.cache
def kernels_in(path):
    return runpy.run_path(str(ROOT / path))


def lesson(file, name):
    return kernels_in(f"examples/lessons/{file}.py")[name]


def corpus(name):
    """The kernel "file.name", or "file" if it has its file's name."""
    file, _, kernel = name.partition(".")
    return kernels_in(f"tests/corpus/{file}.py")[kernel or file]

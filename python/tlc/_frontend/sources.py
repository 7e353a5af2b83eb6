"""Finds the text that the compiler reads."""

import os
from dataclasses import dataclass
from pathlib import Path

from tlc.reports import Error


@dataclass(frozen=True)
class Source:
    text: bytes
    file_name: str  # It stands in diagnostics, and imports are looked up beside it.
    kernel: str = ""  # Empty for the file's only one.
    modules: tuple[tuple[str, "Source"], ...] = ()  # By the names that imports find them under.


def source_of_text(text: str) -> Source:
    return Source(text.encode(errors="backslashreplace"), "<source>")


def source_of_path(path: str | os.PathLike[str]) -> Source:
    try:
        return Source(Path(path).read_bytes(), os.fspath(path))
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{os.fspath(path)}': {getattr(error, 'strerror', error)}") from None

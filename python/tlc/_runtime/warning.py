"""Passes the compiler's warnings on to Python's `warnings`."""

import inspect
import sys
import warnings
from collections import defaultdict
from typing import Any

from tlc.reports import Diagnostic

# For each file, what Python keeps in a module's `__warningregistry__`: the warnings that it has shown.
_registries: defaultdict[str, dict[Any, Any]] = defaultdict(dict)


class CompileWarning(UserWarning):
    """A kernel compiles, but may not do what its author meant."""

    __module__ = "tlc"
    diagnostic: Diagnostic


class Warner:
    """Passes on each warning of one kernel once, however many of its programs and variants repeat it."""

    def __init__(self) -> None:
        self._passed: set[tuple[str, int, int, str]] = set()

    def __call__(self, diagnostic: Diagnostic) -> None:
        place = diagnostic.location
        key = place.file, place.line, place.column, diagnostic.message
        if diagnostic.severity != "warning" or key in self._passed:
            return
        warning = CompileWarning(_text_of(diagnostic))
        warning.diagnostic = diagnostic
        file = place.file or "<unknown>"
        warnings.warn_explicit(warning, CompileWarning, file, place.line, _module_of(file), _registries[file])
        # A warning that a filter raised does not come this far, so the next call raises it again.
        self._passed.add(key)


def _text_of(diagnostic: Diagnostic) -> str:
    lines = [diagnostic.message]
    for note in diagnostic.notes:
        place = f"{note.location.file}:{note.location.line}: " if note.location.file else ""
        lines.append(f"{place}note: {note.message}")
    return "\n".join(lines)


def _module_of(file: str) -> str:
    """The name that a filter's `module` is matched with."""
    for name, module in sys.modules.copy().items():
        # Asking in the usual way would make a lazy module load.
        if inspect.getattr_static(module, "__file__", None) == file:
            return name
    return file.removesuffix(".py")

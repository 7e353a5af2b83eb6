"""The text of a Python function, and the names that it takes from outside."""

import ast
import linecache
import symtable
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from types import CodeType, FunctionType

from tlc._frontend.symbols import Symbol
from tlc.reports import Error

MACRO = "__tlc_macro__"  # The attribute by which `T.macro` marks a function.
LAMBDA = "_lambda"

Node = ast.FunctionDef | ast.Lambda


@lru_cache(maxsize=32)
def _functions_in(text: str) -> list[Node]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Node)]


def _outer_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    )
    for child in table.get_children():
        yield from _outer_names(child)


def _compiles_to(node: Node, code: CodeType) -> bool:
    """For a lambda whose bytecode has no positions: from Python 3.12 on, one that returns a constant."""
    constants = compile(ast.unparse(node), "", "exec").co_consts
    own = next(constant for constant in reversed(constants) if isinstance(constant, CodeType))
    parts = attrgetter("co_code", "co_consts", "co_names", "co_varnames")
    return repr(parts(own)) == repr(parts(code))  # Unlike their text, 1 and 1.0 are equal.


class Definition:
    """A function and the lines of its file, which are read at once, since the file may be edited later."""

    def __init__(self, function: FunctionType, decorator: Symbol | None = None) -> None:
        self.function = function
        self.decorator = decorator  # It replaces the decorators in the text, which Python has already run.
        self.pinned: dict[str, object] = {}  # Values of outer names, which hide the present ones.
        code = function.__code__
        self.name = code.co_name if code.co_name.isidentifier() else LAMBDA
        # Within a method, its own name means something else, which its text must not hide.
        if (
            code.co_qualname.rpartition(".")[0].rpartition(".")[2].isidentifier()
            and code.co_name in code.co_names
        ):
            self.name = f"_{self.name}_"
        self.file_name = code.co_filename
        linecache.checkcache(self.file_name)
        self.lines = linecache.getlines(self.file_name, function.__globals__)
        if not self.lines:
            raise self._not_found()

    def _not_found(self) -> Error:
        return Error(
            f"the text of '{self.function.__code__.co_name}' is not to be found in {self.file_name}; "
            "put it in a file, or pass its text to tlc.compile"
        )

    @cached_property
    def _node(self) -> Node:
        code = self.function.__code__
        places = [(line or 0, column or 0) for line, _, column, last in code.co_positions() if last]

        def is_it(node: Node) -> bool:
            if isinstance(node, ast.FunctionDef):
                first = node.decorator_list[0] if node.decorator_list else node
                return node.name == code.co_name and first.lineno == code.co_firstlineno
            # Several lambdas may share a line. The positions of a lambda's bytecode lie within its body.
            body = node.body
            start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
            return node.lineno == code.co_firstlineno and all(start <= place < end for place in places)

        try:
            found = [node for node in _functions_in("".join(self.lines)) if is_it(node)]
        except SyntaxError:
            raise self._not_found() from None
        if len(found) > 1 and not places:
            found = [node for node in found if _compiles_to(node, code)]
            if len({ast.dump(node) for node in found}) != 1:
                raise Error(
                    f"{self.file_name}:{code.co_firstlineno}: this Python does not tell the lambdas "
                    "of one line apart; give each a line of its own"
                )
        if not found:
            raise self._not_found()
        return found[-1]  # The innermost.

    def text(self, spell: Callable[[object], str], leading: Sequence[str] = ()) -> str:
        """The function, unindented. Blank lines replace the rest of its file, so that line numbers stay.

        `spell` writes its decorator and defaults. It gains the `leading` parameters before its own.
        """
        node = self._node
        lines = [
            line.encode(errors="backslashreplace") for line in self.lines[node.lineno - 1 : node.end_lineno]
        ]

        def replace(part: ast.expr, text: str) -> None:
            first, last = part.lineno - node.lineno, (part.end_lineno or 0) - node.lineno
            joined = lines[first][: part.col_offset] + text.encode() + lines[last][part.end_col_offset :]
            lines[first : last + 1] = [joined, *[b""] * (last - first)]
            lines[last] += b"\n" * (last - first)

        if isinstance(node, ast.Lambda):
            lines[-1] = lines[-1][: node.end_col_offset] + b")\n"
        # Python evaluated the defaults when it ran the definition.
        for part, value in reversed(self._defaults()):
            if self._may_have_changed(part):
                replace(part, spell(value))
        if isinstance(node, ast.Lambda):
            lines[0] = f"{LAMBDA} = (".encode() + lines[0][node.col_offset :]
        else:
            lines = [line.removeprefix(lines[0][: node.col_offset]) for line in lines]
            lines[0] = lines[0].replace(f" {node.name}".encode(), f" {self.name}".encode(), 1)
        if leading:
            opening = b"(lambda" if isinstance(node, ast.Lambda) else b"("
            lines[0] = lines[0].replace(opening, opening + f" {', '.join(leading)},".encode(), 1)

        heading = "" if self.decorator is None else f"@{spell(self.decorator)}\n"
        before, after = node.lineno - 1 - bool(heading), len(self.lines) - (node.end_lineno or 0) + 1
        return "\n" * before + heading + b"".join(lines).decode() + "\n" * after

    def _may_have_changed(self, default: ast.expr) -> bool:
        """Literals and the likes of `T.float16` keep their text, which diagnostics show."""
        language = sys.modules.get("tlc.language")
        return any(
            isinstance(part, ast.Lambda)
            or (isinstance(part, ast.Name) and self.function.__globals__.get(part.id, part) is not language)
            for part in ast.walk(default)
        )

    def _defaults(self) -> list[tuple[ast.expr, object]]:
        arguments, keywords = self._node.args, self.function.__kwdefaults__ or {}
        named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        return [
            *zip(arguments.defaults, self.function.__defaults__ or (), strict=False),
            *((part, keywords[name.arg]) for name, part in named if part),
        ]

    @cached_property
    def outer_names(self) -> list[str]:
        """The global and enclosing names in the text. The bytecode lacks those that only annotations use."""
        try:
            table = symtable.symtable(self.text(lambda _: "None"), self.file_name, "exec")
        except SyntaxError as error:
            raise Error(f"{self.file_name}:{error.lineno}: a kernel cannot do this: {error.msg}") from None
        return sorted(set(_outer_names(table)) - {self.name})

    @property
    def mentioned_attributes(self) -> set[str]:
        """Every attribute name in the text, and every string, since `getattr` may take one."""
        words = (getattr(node, "attr", None) or getattr(node, "value", None) for node in ast.walk(self._node))
        return {word for word in words if isinstance(word, str)}

    def uses_of(self, name: str) -> set[tuple[str, ...]]:
        """The whole chains of attributes that follow a name. The empty one is a use of the value itself."""

        def uses(node: ast.AST, chain: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
            if isinstance(node, ast.Name) and node.id == name:
                yield chain
            for child in ast.iter_child_nodes(node):
                yield from uses(child, (node.attr, *chain) if isinstance(node, ast.Attribute) else ())

        body = self._node.body
        return {chain for part in (body if isinstance(body, list) else [body]) for chain in uses(part, ())}

    def attributes_of(self, name: str) -> set[tuple[str, ...]]:
        """The attributes that follow an outer name, such as ("tile", "rows") in `config.tile.rows`."""
        chains = set()
        for node in ast.walk(self._node):
            chain: tuple[str, ...] = ()
            while isinstance(node, ast.Attribute):
                chain, node = (node.attr, *chain), node.value
            if chain and isinstance(node, ast.Name) and node.id == name:
                chains.add(chain)
        return chains

"""Python that runs in the compiler: each result must be written as Python itself writes it."""

import pytest

import tlc

PRELUDE = """
import collections, dataclasses, enum, math, types
import tlc.language as T

class Count:
    def __init__(self, n): self.n = n
    def __bool__(self): return self.n > 0
    def __eq__(self, other): return self.n == getattr(other, "n", other)
    def __lt__(self, other): return self.n < getattr(other, "n", other)
    def __add__(self, other): return self.n + other
    def __radd__(self, other): return 10 * other + self.n
    def __neg__(self): return -self.n
    def __invert__(self): return "inverted"
    def __iadd__(self, other):
        self.n += 100 * other
        return self
    @property
    def twice(self): return 2 * self.n
    @twice.setter
    def twice(self, value): self.n = value // 2

class Bag:
    def __init__(self, *items): self.items = list(items)
    def __len__(self): return len(self.items)
    def __iter__(self): return iter(self.items)
    def __contains__(self, item): return item in self.items
    def __getitem__(self, index): return self.items[index]
    def __setitem__(self, index, item): self.items[index] = item

class Name(str, enum.Enum):
    EMPTY = ""
    FULL = "full"
    WHOLE = "full"

@dataclasses.dataclass
class Tile:
    rows: int
    columns: int = 2

@dataclasses.dataclass
class WideTile(Tile):
    columns: int = 8

@dataclasses.dataclass
class Labelled:
    size: int
    label: str = dataclasses.field(compare=False)

@dataclasses.dataclass(eq=False)
class Unique:
    size: int

Point = collections.namedtuple("Point", "x y")

def scaled(factor):
    return lambda function: lambda x: factor * function(x)

COUNTED = 0
while COUNTED < 3:
    COUNTED += 1
"""

# The last line of each gives its result. One with a backslash is a single line, continued.
SCRIPTS = [
    "[[1, 2, 3, 4][part] for part in (slice(2, None), slice(None, None, -1), slice(None, 2), slice(3))]",
    "part = slice(1, None, 2)\npart.start, part.stop, part.step",
    "min([], default=None), max((), default=4)",
    "[bool(one) for one in (Count(0), Count(2), Bag(), Bag(0), Name.EMPTY, Name.FULL, Tile(0))]",
    "not Bag(), Bag() or 3, 1 if Count(0) else 2, any([Count(0)]), [b[0] for b in (Bag(), Bag(5)) if b]",
    "1 == Count(1), 1 != Count(1), Count(1) != Count(2), 3 > Count(1), Count(2) > Count(3)",
    "Count(1) in [Count(1)], 5 in Bag(4, 5), 6 not in Bag(4, 5), len(Bag(1, 2))",
    "-Count(2), ~Count(2), Count(2) + 1, 1 + Count(2), sum([Count(2)], 3)",
    "count = other = Count(1)\ncount += 2\nother.n",
    "count = Count(1)\ncount.twice = 14\ncount.twice += 2\ncount.n",
    "bag, seen = Bag(1, 2), []\nbag[1] += 5\nfor item in bag: seen.append(item)\nseen",
    "work = [1]\nfor item in work:\n    if item < 3: work.append(item + 1)\nwork",
    "isinstance(1, (str, (float, (int,)))), isinstance(1, ((str,), ()))",
    "range(3) == range(0, 3), range(3) == range(4), range(0) == range(2, 2)",
    "{(1, 2): 3}[1.0, 2], {(1,): 3}.get((True,)), {(1, (2,)): 4}.get((1, 2))",
    "len({('a,', 'b'), ('a', ',b')})",
    "{1, 2} == {2, 1}, {1, 2} == {1, 3}, {1: 2} | {1: 3, 4: 5}, 2 * [0], 2 * 'ab'",
    "Name.WHOLE is Name.FULL, len(Name), Name('full').name",
    "Tile(1), WideTile(1)",
    "dataclasses.asdict(Tile(3)), dataclasses.astuple(WideTile(3)), Point(1, 2)._asdict()",
    "Tile(1).__class__ is Tile, Tile.__name__, len.__name__, object() == object()",
    "space = types.SimpleNamespace(a=1)\nsetattr(space, 'b', 2)\nspace.a, space.b",
    "@scaled(3)\ndef next_of(x): return x + 1\nnext_of.__doc__ = 'Text.'\nnext_of(1)",
    "items = [3, 1, 3, 2]\nitems.reverse()\ndel items[0]\nitems, items.count(3), (1, 2).count(0)",
    "table = {1: 2}\nother = table.copy()\nother.update({3: 4}, k=5)\na = b = 0\ndel a, b\ntable, other",
    "def last():\n    try: return 1\n    finally: return 2\nlast()",
    "'a.py'.removesuffix('.py'), 'a\\\nb', 'a\\\r\nb', (7).bit_count(), abs(-1.5), 0.25 + 1, round(7, 2)",
    "math.lgamma(2), math.ldexp(3, 2), math.atan2(0, -1), math.fmod(-7, 2), math.copysign(2, -0.0)",
    "math.isclose(1, 1.05, rel_tol=0.1), math.isclose(0, 0.1, abs_tol=0.01), math.isclose(1, math.inf)",
    "COUNTED",
    "one = Unique(1)\none == one, one == Unique(1), Labelled(1, 'a') == Labelled(1, 'b'), Labelled(1, 'a')",
    "items = same = [1]\nitems *= 2\ntable = alias = {1: 2}\ntable |= {3: 4}\nsame, alias",
]


@pytest.mark.filterwarnings("ignore:'return' in a 'finally':SyntaxWarning")
@pytest.mark.parametrize("script", SCRIPTS)
def test_the_compiler_gives_what_python_gives(script):
    *statements, result = [script] if "\\" in script else script.split("\n")
    text = (
        PRELUDE + "def script():\n" + "".join(f"    {line}\n" for line in (*statements, f"return {result}"))
    )
    exec(text, names := {})
    with pytest.raises(tlc.Error) as raised:
        tlc.compile(text + "@T.prim_func\ndef main():\n    raise Result(repr(script()))\n")
    assert raised.value.diagnostics[0].message == f"Result: {names['script']()!r}"

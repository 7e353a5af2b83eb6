"""Classes and other compile-time Python: the compiler must give what Python gives."""

import dataclasses
import enum
import functools
import itertools
import operator
from collections import namedtuple
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import TLC, assert_close, nans, output_of
from programs import source, whole


class Mode(enum.Enum):
    FAST = enum.auto()
    EXACT = enum.auto()

    @property
    def passes(self):
        return 1 if self is Mode.FAST else 3


class Level(enum.IntEnum):
    LOW = 2
    HIGH = 8


class Box(NamedTuple):
    rows: int
    columns: int = 4

    def area(self):
        return self.rows * self.columns


Pair = namedtuple("Pair", "left, right", defaults=[6])


@dataclasses.dataclass(frozen=True)
class Tiling:
    WARP: ClassVar[int] = 32
    width: int
    warps: int = 2
    mode: Mode = Mode.EXACT
    extras: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "half", self.width // 2)

    @property
    def threads(self):
        return self.warps * self.WARP

    def max(self, other):
        return max(self.width, other)

    @classmethod
    def square(cls, side):
        return cls(side * side)

    @staticmethod
    def pad(n):
        return n + 1

    def on_the_host(self, array=np.zeros(1)):
        return np.sum(array)


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor

    def __add__(self, other):
        return Scale(self.factor + other.factor)

    def __getitem__(self, index):
        return self.factor + index


class Affine(Scale):
    def __init__(self, factor, offset=1):
        super().__init__(factor)
        self.offset = offset

    def __call__(self, x):
        return super().__call__(x) + self.offset


def facts(tiling, box, step, mode):
    counter = Affine(1)
    counter.offset += 4
    table = {Mode.FAST: 1, Mode.EXACT: 2, "gone": 3}
    del table["gone"]
    match box.rows:
        case 1 | 2:
            size = 10
        case 3 if mode == Mode.FAST:
            size = 20
        case _:
            size = 30
    seen = {1, 2, 3} - {2} | {7}
    seen.add(9)
    return [
        *(tiling.threads, tiling.half, tiling.max(500), tiling.pad(1), Tiling.square(3).half),
        *(tiling == Tiling(256), tiling != dataclasses.replace(tiling, warps=1), isinstance(tiling, Tiling)),
        *(box.area(), box[1], sum(box), box._replace(rows=5).area(), Box(columns=1, rows=2).area()),
        *(Pair(1).right, type(box) is Box, len(tiling.extras), tiling.mode.passes),
        *(step(3), (step + counter)(2), counter[2], counter(0), isinstance(step, Scale), callable(step)),
        *(mode is Mode.FAST, mode.value, len(mode.name), table[mode], len(table), Mode(2).passes),
        *(Mode["FAST"].value, len(Mode), sum(one.passes for one in Mode), Level.HIGH * 2, size),
        *(hasattr(step, "offset"), getattr(step, "absent", 9), getattr(tiling, "warps", 0)),
        *(functools.reduce(operator.mul, box), functools.partial(pow, 2)(5), next(filter(None, (0, 4, 5)))),
        *(len(list(itertools.product(box, box))), list(itertools.accumulate(box))[-1], len(seen)),
        *(len(mode.name.rsplit("S", 1)[0]), len("a=bc".partition("=")[2]), len(dict.fromkeys("aba"))),
        *(len(hex(255) + bin(5) + format(7, "03d")), {"a": 4}.pop("a"), {}.setdefault(1, 6)),
        *(
            operator.neg(size),
            operator.pos(size),
            operator.invert(size),
            operator.not_(seen),
            operator.abs(-3),
        ),
        *(operator.getitem(box, 0), operator.itemgetter(1)(box), *operator.itemgetter(1, 0)(box)),
        *(operator.attrgetter("mode.passes")(tiling), *operator.attrgetter("warps", "half")(tiling)),
    ]


ARGUMENTS = Tiling(256), Box(3), Affine(5), Mode.FAST


@tlc.jit
def record(tiling, box, step, mode):
    Y = T.empty(len(facts(tiling, box, step, mode)), T.int32)
    with T.Kernel(1, threads=tiling.threads):
        for place, fact in enumerate(facts(tiling, box, step, mode)):
            Y[place] = fact
    return Y


def test_objects_that_python_passes(run):
    defines = dict(zip(("tiling", "box", "step", "mode"), ARGUMENTS, strict=True))
    assert_close(run(record, defines=defines), facts(*ARGUMENTS), 0)


def test_objects_that_the_compiler_makes_from_a_file(run):
    defines = {"tiling": "Tiling(width=256)", "box": "Box(3)", "step": "Affine(5)", "mode": "Mode.FAST"}
    text = Path(__file__).read_text() + f"\nCHOSEN = {', '.join(defines.values())}\n"
    text = text.replace(
        "def record(tiling, box, step, mode):", "def record():\n    tiling, box, step, mode = CHOSEN", 1
    )
    assert_close(run(text, kernel="record"), facts(*ARGUMENTS), 0)


def test_a_define_can_make_an_object(tmp_path):
    defines = "tiling=Tiling(width=256)", "box=Box(3)", "step=Affine(5)", "mode=Mode.FAST"
    options = [part for define in defines for part in ("-D", define)]
    output_of(TLC, "run", __file__, "--kernel", "record", *options, "--out", f"Y={tmp_path}/y.npy")
    assert_close(np.load(tmp_path / "y.npy"), facts(*ARGUMENTS), 0)


def test_a_kernel_follows_changes_to_an_object_that_it_sees(run):
    class Total:
        def __init__(self, start):
            self.sum = T.alloc_var(T.int32, start)

        def add(self, x):
            self.sum += step(x)

    step = Affine(2)

    @tlc.jit
    def kernel(X: T.Tensor(5, T.int32), Y: T.Tensor(1, T.int32)):
        with T.Kernel(1, threads=32):
            total = Total(100)
            for i in T.serial(5):
                total.add(X[i])
            Y[0] = total.sum

    x, y = whole(5, dtype=np.int32), nans(1, np.int32)
    for step.offset in 1, 7:
        run(kernel, x, y)
        assert y[0] == 100 + step(x).sum()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("P(1).x = 2", "P is frozen, so 'x' cannot be assigned"),
        ("P()", "P needs the argument 'x'"),
        ("P(x=1, yy=2)", "P has no field 'yy'"),
        ("P(1).twise", "an instance of P has no attribute 'twise'; did you mean 'twice'"),
        ("P.HOME", "cannot call 'os.getcwd'"),
        (
            "q = Q()\nif block:\n  q.x = 1",
            "an object from outside the run-time branch on line 13 cannot be changed",
        ),
    ],
)
def test_errors(statement, message):
    classes = """
        import dataclasses, os
        @dataclasses.dataclass(frozen=True)
        class P:
            x: int
            HOME = os.getcwd()
            def twice(self): return 2 * self.x
        class Q: pass
    """
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(source([classes, statement]))


class Flag:
    def __len__(self):
        return 3

    def __bool__(self):
        return False

    def __neg__(self):
        return 7

    def __contains__(self, item):
        return item == 5


@dataclasses.dataclass
class Named:
    size: int
    name: str = dataclasses.field(compare=False)


def test_objects_from_python_keep_their_truth_and_equality():
    @tlc.jit
    def kernel(Y: T.Tensor(4, T.int32), flag, a, b):
        with T.Kernel(1, threads=1):
            Y[0], Y[1], Y[2], Y[3] = (1 if flag else 2), -flag, int(5 in flag), int(a == b)

    y = np.zeros(4, np.int32)
    kernel(y, Flag(), Named(1, "a"), Named(1, "b"))
    assert y.tolist() == [2, 7, 1, 1]

"""An oracle: the tile language as plain Python on NumPy, one block and one iteration after another.

It shares nothing with the compiler and knows no threads. Scalars are Python's, so tests keep to values that
their types hold exactly, or allow a tolerance. Buffers start with all bits set.
"""

import ast
import itertools
import math
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from harness import nans


def widened(array):
    return array.astype(np.int64 if array.dtype.kind in "biu" else np.float64)


class Region:
    """A box in an array, which may hang over its edges. A size of None is an axis that was indexed away."""

    def __init__(self, array, corner=None, sizes=None):
        self.array = array
        self.corner = corner or (0,) * array.ndim
        self.sizes = sizes or array.shape
        self.shape = tuple(size for size in self.sizes if size is not None)
        self.dtype = array.dtype

    def __getitem__(self, key):
        keys = iter(key if isinstance(key, tuple) else (key,))
        corner, sizes = [], []
        for origin, size in zip(self.corner, self.sizes, strict=True):
            index = 0 if size is None else next(keys)
            if isinstance(index, slice):
                start = index.start or 0
                corner.append(origin + start)
                sizes.append((size if index.stop is None else index.stop) - start)
            else:
                corner.append(origin + index)
                sizes.append(None)
        region = Region(self.array, tuple(corner), tuple(sizes))
        if region.shape:
            return region
        value = self.array[region.corner] if region.starts_inside() else 0
        element = Integer(value) if self.dtype.kind in "biu" else Real(value)
        element.region = region
        return element

    def __setitem__(self, key, value):
        region = self[key].region
        if region.starts_inside():
            self.array[region.corner] = np.asarray(value).astype(self.dtype)

    def starts_inside(self):
        return all(0 <= index < size for index, size in zip(self.corner, self.array.shape, strict=True))

    def overlap(self):
        """The box's shape, then the part that lies inside the array: in the box, and in the array."""
        box = [1 if size is None else size for size in self.sizes]
        lows = np.clip(self.corner, 0, self.array.shape)
        highs = np.clip(np.add(self.corner, box), 0, self.array.shape)
        starts = np.maximum(lows - self.corner, 0)
        return box, tuple(map(slice, starts, starts + highs - lows)), tuple(map(slice, lows, highs))

    def read(self):
        box, in_box, in_array = self.overlap()
        values = np.zeros(box, self.dtype)
        values[in_box] = self.array[in_array]
        return widened(values).reshape(self.shape)

    def write(self, values):
        box, in_box, in_array = self.overlap()
        values = np.reshape(values, box) if np.ndim(values) else np.full(box, values)
        self.array[in_array] = values[in_box].astype(self.dtype)


class Integer(int):
    """An element's value, which remembers its `region`, since it may stand for a corner."""


class Real(float):
    """As Integer."""


def sized(operand, other):
    """A corner takes the other operand's size, laid over its last dimensions."""
    if isinstance(operand, Region):
        return operand
    region = operand.region
    if not isinstance(other, Region):
        return region
    sizes = ((None,) * region.array.ndim + other.shape)[-region.array.ndim :]
    return Region(region.array, region.corner, sizes)


def copy(source, destination):
    sized(destination, source).write(sized(source, destination).read())


def gemm(a, b, c, transpose_A=False, transpose_B=False, policy=None, clear_accum=False):
    a, b = a.read(), b.read()
    c.write((a.T if transpose_A else a) @ (b.T if transpose_B else b) + (0 if clear_accum else c.read()))


def reduce(combine, prepare, source, destination, dim=-1, clear=True):
    values = prepare(widened(source.read().astype(destination.dtype)))
    result = combine.reduce(values, axis=dim).reshape(destination.shape)
    destination.write(result if clear else combine(destination.read(), result))


def cumsum(source, dst=None, dim=0, reverse=False):
    turn = partial(np.flip, axis=dim) if reverse else np.asarray
    (dst or source).write(turn(np.cumsum(turn(source.read()), axis=dim)))


def atomic(combine, destination, value, memory_order=None, return_prev=False):
    region = sized(destination, value)
    previous = region.read()
    region.write(combine(previous, sized(value, region).read() if isinstance(value, Region) else value))
    return previous[()]


def indices(*extents):
    """In the order in which they stand after `for` or `as`."""
    return range(extents[0]) if len(extents) == 1 else itertools.product(*map(range, extents))


def allocate(shape, dtype, scope=None):
    return Region(nans(shape, dtype))


REDUCTIONS = {
    "sum": (np.add, np.asarray),
    "max": (np.maximum, np.asarray),
    "min": (np.minimum, np.asarray),
    "abssum": (np.add, np.abs),
    "absmax": (np.maximum, np.abs),
    "bitand": (np.bitwise_and, np.asarray),
    "bitor": (np.bitwise_or, np.asarray),
    "bitxor": (np.bitwise_xor, np.asarray),
}
DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
]

T = SimpleNamespace(
    **{name: np.dtype(name) for name in DTYPES},
    **{f"alloc_{space}": allocate for space in ("shared", "fragment", "local", "global")},
    **{f"reduce_{name}": partial(reduce, *how) for name, how in REDUCTIONS.items()},
    **dict.fromkeys(("serial", "unroll", "vectorized"), range),
    bfloat16=np.dtype(ml_dtypes.bfloat16),
    float8_e4m3fn=np.dtype(ml_dtypes.float8_e4m3fn),
    tfloat32=np.dtype(np.float32),
    Kernel=lambda *grid, threads=128: indices(*grid),
    Parallel=indices,
    Pipelined=lambda *bounds, num_stages=0: range(*bounds),
    Persistent=lambda domain, wave, index, group_size=8: list(indices(*domain))[index::wave],
    GemmWarpPolicy=SimpleNamespace(Square=0, FullRow=1, FullCol=2),
    use_swizzle=lambda *_, **__: None,
    sync_threads=lambda: None,
    alloc_var=lambda dtype, init=0: init,
    reshape=lambda source, shape: Region(source.array.reshape(shape)),
    view=lambda source, shape, dtype: Region(source.array.reshape(-1).view(dtype).reshape(shape)),
    copy=copy,
    fill=Region.write,
    clear=lambda region: region.write(0),
    transpose=lambda source, destination: destination.write(source.read().T),
    gemm=gemm,
    cumsum=cumsum,
    atomic_add=partial(atomic, np.add),
    atomic_max=partial(atomic, np.maximum),
    atomic_min=partial(atomic, np.minimum),
    cast=lambda value, dtype: widened(np.asarray(value).astype(dtype)).item(),
    ceildiv=lambda a, b: -(-a // b),
    if_then_else=lambda condition, a, b: a if condition else b,
    infinity=lambda dtype: math.inf,
    min=min,
    max=max,
    abs=abs,
    exp=math.exp,
    sqrt=math.sqrt,
)


class BlocksInTurn(ast.NodeTransformer):
    def visit_With(self, node):
        (item,) = node.items
        target = item.optional_vars or ast.Name("_", ast.Store())
        return ast.For(target, item.context_expr, self.generic_visit(node).body, [])


def execute(statements, arguments):
    """What the statements would leave in each of the arrays, which stay as they are."""
    arrays = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    tree = ast.fix_missing_locations(BlocksInTurn().visit(ast.parse(statements)))
    names = arguments | {name: Region(array) for name, array in arrays.items()} | {"T": T}
    exec(compile(tree, "<kernel>", "exec"), names)
    return arrays

"""TVM's vectors, as a number for each lane, and the loads and stores that move 4 to 32 bytes at once."""

import operator

from tilelang import dtype_at, run_at

import tlc.language as T


def by_lane(function):
    return lambda *operands: Vector(function(*lane) for lane in aligned(operands))


def reflected(function):
    return by_lane(lambda own, other: function(other, own))


class Vector:
    def __init__(self, items):
        self.items = tuple(items)

    def __lanes__(self):
        return self.items

    @property
    def lanes(self):
        return len(self.items)

    @property
    def dtype(self):
        return f"{type_of(self.items[0])}x{self.lanes}"

    def astype(self, dtype):
        return cast(self, dtype)

    __add__, __radd__ = by_lane(operator.add), reflected(operator.add)
    __sub__, __rsub__ = by_lane(operator.sub), reflected(operator.sub)
    __mul__, __rmul__ = by_lane(operator.mul), reflected(operator.mul)
    __truediv__, __rtruediv__ = by_lane(operator.truediv), reflected(operator.truediv)
    __floordiv__, __mod__ = by_lane(operator.floordiv), by_lane(operator.mod)
    __and__, __or__, __xor__ = by_lane(operator.and_), by_lane(operator.or_), by_lane(operator.xor)
    __lshift__, __rshift__ = by_lane(operator.lshift), by_lane(operator.rshift)


def type_of(number):
    return T.int32 if isinstance(number, int) else T.float32 if isinstance(number, float) else number.dtype


def lanes_of(value):
    """A slice of a row counts as a vector, and a number as one lane."""
    if isinstance(value, Vector):
        return value.items
    if not hasattr(value, "shape"):
        return (value,)
    if len(value.shape) != 1 or not isinstance(value.shape[0], int):
        raise ValueError(f"a vector is a row of constant length, but this has {len(value.shape)} dimensions")
    return tuple(value[i] for i in tuple(range(value.shape[0])))


def aligned(operands, count=1):
    """The operands of each lane. A number serves them all."""
    columns = [lanes_of(operand) for operand in operands]
    count = max(count, *map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise ValueError(f"these vectors have different numbers of lanes: {[*map(len, columns)]}")
    return [*zip(*(column * (count // len(column)) for column in columns), strict=True)]


def parts_of(dtype):
    element, _, lanes = dtype.partition("x")
    return T.dtype(element), int(lanes or 1)


def gathered(items):
    return Vector(items) if len(items) > 1 else items[0]


def Broadcast(value, lanes, span=None):
    return Vector([value] * lanes)


def Ramp(base, stride, lanes, span=None):
    return Vector(base + lane * stride for lane in tuple(range(lanes)))


def Shuffle(vectors, indices, span=None):
    items = [item for vector in vectors for item in lanes_of(vector)]
    return gathered([items[index] for index in indices])


def extract_lane(vector, lane, span=None):
    return lanes_of(vector)[lane]


add2, sub2, mul2 = by_lane(operator.add), by_lane(operator.sub), by_lane(operator.mul)
max2, min2, abs2, fma2 = by_lane(T.max), by_lane(T.min), by_lane(T.abs), by_lane(T.fma)


def cast(value, dtype):
    element, count = parts_of(dtype)
    return Vector(T.cast(item, element) for (item,) in aligned([value], count))


def reinterpret(value, dtype):
    if isinstance(value, str):
        value, dtype = dtype, value
    items, (element, count) = lanes_of(value), parts_of(dtype)
    own = T.alloc_local(len(items), type_of(items[0]))
    for lane, item in enumerate(items):
        own[lane] = item
    return gathered(lanes_of(T.view(own, count, element)))


def load(buffer, index):
    return Vector(buffer[at] for at in aligned(index if isinstance(index, tuple) else [index]))


def store(buffer, index, value):
    indices = index if isinstance(index, tuple) else (index,)
    if any(isinstance(one, Vector) for one in indices):
        for *at, item in aligned([*indices, value]):
            buffer[at] = item
    elif isinstance(value, Vector):
        if not hasattr(buffer[index], "shape") or buffer[index].shape != (value.lanes,):
            raise ValueError(f"a vector of {value.lanes} lanes is stored in a slice of as many elements")
        store_run(buffer[index], value.items)
    elif hasattr(buffer[index], "shape"):
        T.copy(value, buffer[index])
    else:
        raise ValueError("an element cannot hold a slice; use T.copy")


def store_run(run, items):
    """The passes make vectors of an unrolled loop."""
    own = T.alloc_local(len(items), run.dtype)
    for lane, item in enumerate(items):
        own[lane] = item
    for i in T.vectorized(len(items)):
        run[i] = own[i]


def load_run(run, pred=None):
    own = T.alloc_local(run.shape, run.dtype)
    T.clear(own)
    if pred is None or pred:
        for i in T.vectorized(run.shape[0]):
            own[i] = run[i]
    return Vector(lanes_of(own))


class Vectors:
    """A buffer whose elements are vectors: the rows of `lanes`."""

    def __init__(self, lanes, dtype):
        self.lanes, self.dtype, self.shape, self.data = lanes, dtype, lanes.shape[:-1], lanes.data

    def run(self, index):
        return self.lanes[(*(index if isinstance(index, tuple) else [index]), slice(None))]

    def __getitem__(self, index):
        return load_run(self.run(index))

    def __setitem__(self, index, value):
        store_run(self.run(index), cast(value, self.dtype).items)


def shape_of(shape, dtype):
    element, count = parts_of(dtype)
    return (*(shape if isinstance(shape, (tuple, list)) else [shape]), count), element


def alloc_local(shape, dtype):
    return Vectors(T.alloc_local(*shape_of(shape, dtype)), dtype)


def alloc_shared(shape, dtype):
    return Vectors(T.alloc_shared(*shape_of(shape, dtype)), dtype)


def view(src, shape, dtype):
    return Vectors(T.view(src, *shape_of(src.shape if shape is None else shape, dtype)), dtype)


def run_of(start, bits):
    if dtype_at(start).bits > bits or dtype_at(start).bits < 8:
        raise ValueError(
            f"{bits} bits are no whole bytes' worth of {dtype_at(start)}; take a T.view as uint8"
        )
    return run_at(start, bits // dtype_at(start).bits)


def loader(bits):
    return lambda src, pred=None: reinterpret(load_run(run_of(src, bits), pred), f"uint32x{bits // 32}")


def storer(bits):
    def store_words(dst, value, pred=None):
        run = run_of(dst, bits)
        items = lanes_of(reinterpret(value, f"{run.dtype}x{run.shape[0]}"))
        if pred is None or pred:
            store_run(run, items)

    return store_words


ldg32, ldg64, ldg128, ldg256 = map(loader, (32, 64, 128, 256))
stg32, stg64, stg128, stg256 = map(storer, (32, 64, 128, 256))

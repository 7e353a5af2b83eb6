"""TVM's constructors and TileLang's helpers, in tlc's own words."""

import functools
import math
import operator

import tlc
import tlc.language as T


def Select(condition, true_value, false_value, span=None):
    return true_value if condition else false_value


def And(*conditions):
    return all(conditions)


def Or(*conditions):
    return any(conditions)


def Not(a):
    return not a


def bitwise_not(x):
    return ~x


def Div(a, b):
    is_real = any(
        isinstance(x, float) or (not isinstance(x, int) and x.dtype.is_floating_point) for x in (a, b)
    )
    return a / b if is_real else T.truncdiv(a, b)


def const(value, dtype=None, span=None):
    return value if dtype is None else T.cast(value, dtype)


def align_up(x, y):
    return T.ceildiv(x, y) * y


def index_to_coordinates(index, shape):
    coordinates = []
    for size in reversed(shape):
        index, coordinate = divmod(index, size)
        coordinates.insert(0, coordinate)
    return coordinates


def BufferLoad(buffer, indices):
    return buffer[indices]


def buffer_store(buffer, value, indices):
    buffer[indices] = value


def __ldg(load_or_buf, index=None):
    return load_or_buf if index is None else load_or_buf[index]


def __ffs(x):
    """The place of the lowest set bit, from 1; or 0."""
    return T.int32(T.popcount(x ^ x - 1) if x != 0 else 0)


def __fns(mask, base, offset):
    """The place of the offset-th set bit from `base` on, downwards if negative; or all ones."""
    found, left = T.alloc_var(T.uint32, 0xFFFFFFFF), T.alloc_var(T.int32, max(abs(offset), 1))
    for step in T.serial(32):
        place = base - step if offset < 0 else base + step
        if 0 <= place < 32 and (offset != 0 or step == 0) and T.uint32(mask) >> T.uint32(place) & 1:
            left -= 1
            found = place if left == 0 else found
    return found


def call_intrin(dtype, func_name, *arguments, annotations=None, span=None):
    """TVM names an op as its word, after a prefix."""
    result = getattr(T, func_name.split(".")[-1])(*arguments)
    return None if result is None else T.cast(result, dtype)


def tvm_storage_sync(storage_scope):
    if storage_scope == "warp":
        T.sync_warp()
    elif storage_scope == "global":
        T.sync_grid()
    else:
        T.sync_threads()


def launch_thread(thread, extent):
    return T.thread_binding(extent, thread=thread)


def vload(buffer, begin):
    return buffer[begin]


def vstore(buffer, begin, value):
    buffer[begin] = value


def get_flattened_buffer(buffer):
    return T.view(buffer, get_buffer_elems(buffer))


def access_ptr(buffer, access_mask, ptr_type="handle", content_lanes=1, offset=0, extent=None):
    return T.access_ptr(buffer, access_mask, offset=offset)


class EmptyBuffer:
    def __init__(self, shape, dtype):
        self.shape, self.dtype = tuple(shape), dtype


def get_buffer_elems(buffer):
    return math.prod(buffer.shape)


def in_scope(scope):
    return lambda buffer: buffer.scope() == scope


is_global, is_shared, is_fragment, is_local = map(
    in_scope, ("global", "shared.dyn", "local.fragment", "local")
)


def is_float4(dtype):
    return dtype.startswith("float4")


is_float4_e2m1fn = is_float4


def dedent(text):
    lines = text.split("\n")
    margin = min([len(line) - len(line.lstrip()) for line in lines if line.strip()] or [0])
    return "\n".join(line[margin:] if line.strip() else "" for line in lines)


def clamp_symmetric(x, limit):
    limit = T.cast(limit, x.dtype)
    return x + limit if x != x or limit != limit else T.copysign(min(abs(x), limit), x)


def fold_truths(items, combine, start):
    if len(items) != 1 or not hasattr(items[0], "shape"):
        return functools.reduce(combine, map(bool, items), start)
    result = T.alloc_var(T.bool, start)
    for (*at,) in T.grid(*items[0].shape):
        result = combine(result, bool(items[0][at]))
    return result


def any_of(*items, buffer=None):
    return fold_truths(items or (buffer,), operator.or_, False)


def all_of(*items, buffer=None):
    return fold_truths(items or (buffer,), operator.and_, True)


def get_e_factor(a_dtype, meta_dtype):
    """A nibble of metadata covers four elements, or two of 32 bits."""
    return T.dtype(meta_dtype).bits // 4 * (2 if T.dtype(a_dtype).bits == 32 else 4)


def from_warp_partition(m_warp, n_warp):
    policies = T.GemmWarpPolicy
    return (
        policies.Square
        if (m_warp == 1) == (n_warp == 1)
        else policies.FullRow
        if n_warp == 1
        else policies.FullCol
    )


def get_thread_bindings():
    return [T.get_thread_binding(dim) for dim in (0, 1, 2)]


def get_block_bindings():
    return [T.get_block_binding(dim) for dim in (0, 1, 2)]


def get_thread_extent(dim=0):
    return T.get_thread_extents()[dim]


def get_block_extent(dim=0):
    return T.get_block_extents()[dim]


class PersistentTileScheduler:
    """Worker w takes every num_workers-th tile from w on, in panels along the slow axis."""

    def __init__(
        self,
        num_m_tiles,
        num_n_tiles,
        num_workers=None,
        swizzle_size=1,
        column_major=True,
        cluster_size=1,
        stateful=True,
        name=None,
    ):
        self.rows, self.columns = T.ceildiv(num_m_tiles, cluster_size), num_n_tiles
        self.num_workers = tlc.multiprocessor_count() // cluster_size if num_workers is None else num_workers
        self.panel, self.column_major = swizzle_size, column_major
        if stateful:
            self.linear_idx, self.current_iter = T.alloc_var(T.int32), T.alloc_var(T.int32)

    def coord(self, tile_id):
        fast, slow = (self.rows, self.columns) if self.column_major else (self.columns, self.rows)
        panel, place = divmod(tile_id, fast * self.panel)
        width = T.clamp(slow - panel * self.panel, 1, self.panel) if self.panel > 1 else 1
        along, across = place // width, panel * self.panel + place % width
        return (along, across) if self.column_major else (across, along)

    @property
    def m_idx(self):
        return self.coord(self.linear_idx)[0]

    @property
    def n_idx(self):
        return self.coord(self.linear_idx)[1]

    def init(self, worker_id):
        self.linear_idx, self.current_iter = worker_id, 0

    def valid(self):
        return self.linear_idx < self.rows * self.columns

    def next_tile(self):
        self.linear_idx += self.num_workers
        self.current_iter += 1

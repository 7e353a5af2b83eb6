"""The parts of the language that only some programs use."""

from enum import Enum, StrEnum, auto


class Theme(Enum):
    """A program either leaves each of these out, or comes back to it often."""

    PACKED = auto()
    SPARSE = auto()
    WINDOWS = auto()
    RINGS = auto()
    OVERLAP = auto()
    PLACEMENT = auto()
    ROWS = auto()
    SLICES = auto()
    ROLES = auto()
    CLUSTERS = auto()
    TICKETS = auto()
    GROUPS = auto()


class Form(StrEnum):
    """What `--forms` counts."""

    DYNAMIC_SIZE = "a size that is bound at launch"
    PACKED_TENSOR = "a packed tensor"
    PACKED_SHARED = "a packed shared buffer"
    PACKED_FRAGMENT = "a packed fragment"
    PACKED_LOCAL = "a packed local buffer"
    PACKED_ODD_ROW = "a packed row that ends within a byte"
    PACKED_CONVERSION = "a copy that converts to or from a packed type"
    PACKED_IN_PLACE = "packed elements updated in place"
    PACKED_VIEW = "a view of a packed buffer"
    RETYPED_VIEW = "a view of a fragment with another type"
    DIGITS = "a subscript that takes some digits of an index"
    MIXED_PRODUCT = "a product of a packed type and another width"
    SPARSE_PRODUCT = "a sparse product"
    SCALED_PRODUCT = "T.gemm_scaled"
    WINDOWS = "T.windows"
    IM2COL = "T.im2col"
    RING = "a ring by hand"
    SEVERAL_RINGS = "several rings in one kernel"
    LATE_RELEASE = "a slot released in a later turn"
    ASYNC_PRODUCT = "T.gemm_async"
    UNEQUAL_ROLES = "roles of unequal size"
    CHAIN_OF_ROLES = "a role that reads one ring and fills another"
    SEVERAL_READERS = "a ring that several roles read"
    GATHERED_RING = "a ring by hand that a gather fills"
    COMPUTED_RING = "a ring by hand that ordinary statements fill"
    GROUP = "tile statements that only a group of threads runs"
    MBARRIER = "groups that pass tiles through mbarriers"
    COPY_BY_HAND = "T.tma_copy or T.async_copy"
    LANES = "a shuffle or a vote"
    SWAP = "an atomic that swaps, or works on bits"
    CLUSTER = "T.Kernel(cluster=)"
    CLUSTER_REDUCTION = "T.cluster_reduce"
    TICKETS = "tiles that are drawn from a counter"
    TABLE_GATHER = "a pipelined gather by a table"
    TENSOR_TABLE = "a pipelined load by a table in a tensor"
    LOADED_TABLE = "a pipelined load by a table that is loaded into shared memory"
    COMPUTED_TABLE = "a pipelined load by a table that is computed in shared memory"
    VARIABLE_INDEX = "a pipelined load whose place is in a variable"
    SEVERAL_COPIES = "a pipelined tile of several copies"
    WHILE_AROUND_PIPELINE = "a pipeline in a while loop"
    WRITTEN_BEFORE = "a pipelined load from a tensor that is written before the loop"
    WRITTEN_BEHIND = "a pipelined load from a tensor that the loop writes behind it"
    WRITTEN_AHEAD = "a pipelined load from a tensor that the loop writes ahead of it"
    WRITTEN_AFTER = "a pipelined load from a tensor that is written after the loop"
    SEVERAL_PRODUCTS = "a pipeline of several products"
    SCALE_LOAD = "scales that a pipeline reads from a tensor in T.Parallel"
    FRAGMENT_LOAD = "a copy from a tensor to a fragment between products"
    RUNNING_REDUCTION = "a reduction between products"
    STORE_IN_PIPELINE = "a store or an atomic between products"
    LOADED_STORE = "a tile store at an offset that is loaded"
    LOADED_ATOMIC = "a tile atomic at an offset that is loaded"
    MASKED_STORE = "a product's result that is stored by elements, under a mask"
    SCATTER = "a product's result whose rows are scattered"
    LONG_ROWS = "rows that are long enough to be rotated"
    INTERLEAVED = "an iteration that takes several neighbours"
    SPELT_SUBSCRIPTS = "a subscript that is typed, divided, clamped or kept in a variable"
    COLUMN_WALK = "a serial loop down the columns, inside a parallel one"
    ROW_ATOMIC = "an atomic addition along a row"
    MISALIGNED = "a misaligned argument"
    GAPS = "an argument with strides that the program does not declare"
    OVERLAPPING_ARGUMENTS = "arguments that overlap"
    OVERLAPPING_OPERANDS = "a tile statement that overwrites its source"
    SELECTION = "T.argmax, T.argmin, T.topk or T.sort"
    FOLD = "a reduction or a scan with a function"
    REDUCER = "a reducer"
    EARLY_RETURN = "a helper that returns under a run-time condition"
    SLICE_LOAD = "a load from a slice of run-time length"
    SLICE_STORE = "a store, fill or atomic into a slice of run-time length"
    SLICE_SHIFT = "an overlapping copy or atomic of run-time size"

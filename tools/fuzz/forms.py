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
    WINDOWS = "T.windows"
    IM2COL = "T.im2col"
    RING = "a ring by hand"
    SEVERAL_RINGS = "several rings in one kernel"
    LATE_RELEASE = "a slot released in a later turn"
    ASYNC_PRODUCT = "T.gemm_async"
    LONG_ROWS = "rows that are long enough to be rotated"
    INTERLEAVED = "an iteration that takes several neighbours"
    ROW_ATOMIC = "an atomic addition along a row"
    MISALIGNED = "a misaligned argument"
    GAPS = "an argument with strides that the program does not declare"
    OVERLAPPING_ARGUMENTS = "arguments that overlap"
    OVERLAPPING_OPERANDS = "a tile statement that overwrites its source"
    SLICE_LOAD = "a load from a slice of run-time length"
    SLICE_STORE = "a store, fill or atomic into a slice of run-time length"
    SLICE_SHIFT = "an overlapping copy or atomic of run-time size"

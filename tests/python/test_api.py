"""`tlc.compile`: sources, options, reports, arguments and errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tlc
from arrays import floats, read_only
from harness import assert_close, nans, normal

HEAD = "import tlc\nimport tlc.language as T\n\n"

SCALE = (
    HEAD
    + """
@tlc.jit
def scale(X, factor: T.float32, dtype="float32", block=64):
    N = T.const("N")
    X: T.Tensor((N,), dtype)
    Y = T.empty((N,), dtype)
    with T.Kernel(T.ceildiv(N, block), threads=64) as x:
        for i in T.Parallel(block):
            Y[x * block + i] = X[x * block + i] * factor
    return Y
"""
)

INCREMENT = (
    HEAD
    + """
@T.prim_func
def increment(X: T.Tensor((8, 16), T.int32), amount: T.int32):
    with T.Kernel(1, threads=64):
        for i, j in T.Parallel(8, 16):
            X[i, j] += amount
"""
)

SPLIT = (
    HEAD
    + """
@tlc.jit
def split(X):
    rows = T.dynamic("rows")
    width = T.const("width")
    X: T.Tensor((rows, width), T.float32)
    Low = T.empty((rows, width), T.float32)
    High = T.empty((rows, width), T.float32)
    with T.Kernel(rows, threads=32) as row:
        for j in T.Parallel(width):
            Low[row, j] = T.min(X[row, j], 0)
            High[row, j] = T.max(X[row, j], 0)
    return High, Low
"""
)

HALF_WRITTEN = (
    HEAD
    + """
@tlc.jit
def first_half(X):
    X: T.Tensor((64,), T.float32)
    Y = T.empty((64,), T.float32)
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Y[i] = X[i]
    return Y
"""
)

TICKETS = (
    HEAD
    + """
@T.prim_func
def tickets(Count: T.Tensor((1,), T.int32), Y: T.Tensor((256,), T.int32)):
    with T.Kernel(1, threads=256):
        for i in T.Parallel(256):
            Y[i] = T.atomic_add(Count[0], 1, return_prev=True)
"""
)

SAME_PLACE = (
    HEAD
    + """
@T.prim_func
def scatter(Index: T.Tensor((64,), T.int32), Y: T.Tensor((64,), T.int32)):
    with T.Kernel(1, threads=64):
        slots = T.alloc_shared((64,), T.int32)
        T.clear(slots)
        for i in T.Parallel(64):
            slots[Index[i]] = i
        T.copy(slots, Y)
"""
)


def test_call_returns_a_new_output(run):
    x = floats(100)
    assert_close(run(SCALE, x, 3), x * 3, 0)
    assert run.program.target == run.target


def test_several_results_come_in_the_order_returned(run):
    x = floats(3, 40)
    high, low = run(SPLIT, x)
    assert_close(high, np.maximum(x, 0), 0)
    assert_close(low, np.minimum(x, 0), 0)


def test_view_is_updated_in_place_and_its_surroundings_are_not(run):
    whole = np.arange(20 * 33, dtype=np.int32).reshape(20, 33)
    want = whole.copy()
    want.T[1:9, 2:18] += 5
    assert run(INCREMENT, whole.T[1:9, 2:18], np.int16(5)) is None
    assert_close(whole, want, 0)


def test_empty_tensors(run):
    high, low = run(SPLIT, floats(0, 8))
    assert high.shape == low.shape == (0, 8)


def test_bfloat16_through_ml_dtypes(run):
    x = normal(70, dtype=ml_dtypes.bfloat16)
    y = run(SCALE, x, 2.0, defines={"dtype": ml_dtypes.bfloat16})
    assert y.dtype == x.dtype
    assert_close(y, x.astype(np.float32) * 2, 0)


@pytest.mark.parametrize("carrier", [np.uint16, ml_dtypes.bfloat16])
def test_bfloat16_comes_back_as_it_went_in(carrier):
    x = normal(70, dtype=ml_dtypes.bfloat16)
    y = tlc.compile(SCALE, defines={"dtype": "bfloat16"})(x.view(carrier), 2.0)
    assert y.dtype == carrier
    assert_close(y.view(x.dtype), x.astype(np.float32) * 2, 0)


def test_unwritten_output_is_nan_under_the_harness(run):
    x = floats(64)
    assert_close(run(HALF_WRITTEN, x), np.concatenate([x[:32], np.full(32, np.nan)]), 0)


def test_out_replaces_the_outputs():
    x, low, high = floats(3, 40), nans((3, 40), np.float32), nans((3, 40), np.float32)
    results = tlc.compile(SPLIT)(x, out=(low, high))
    assert results[0] is high
    assert results[1] is low
    assert_close(high + low, x, 0)


class Foreign:
    """An array of a framework that tlc knows only through DLPack and the array API."""

    def __init__(self, producer):
        self.array = np.from_dlpack(producer)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return type("namespace", (), {"from_dlpack": Foreign})


def test_any_dlpack_framework_gets_its_own_outputs():
    x = floats(100)
    y = tlc.compile(SCALE)(Foreign(x), 3)
    assert isinstance(y, Foreign)
    assert_close(y.array, x * 3, 0)


def test_const_sizes_specialise_once_each():
    kernel = tlc.compile(SCALE)
    first, second = kernel.specialize(floats(10), 1), kernel.specialize(floats(20), 1)
    assert [program.signature.inputs[0].shape for program in (first, second)] == [("10",), ("20",)]
    assert kernel.specialize(floats(10), 2) is first
    assert kernel.source == first.source != second.source


def test_dynamic_sizes_share_a_program():
    kernel = tlc.compile(SPLIT)
    program = kernel.specialize(floats(3, 8))
    assert program.signature.sizes == ("rows",)
    assert kernel.specialize(floats(500, 8)) is program
    assert kernel.specialize(floats(3, 9)) is not program


def test_before_a_call_open_const_sizes_are_bound_at_launch():
    assert tlc.compile(SCALE).signature.sizes == ("N",)
    assert tlc.compile(SCALE, defines={"N": 8}).signature.sizes == ()


def test_size_of_a_tile_waits_for_the_first_call():
    kernel = tlc.compile(
        SCALE.replace("        for i in", "        tile = T.alloc_shared((N,), dtype)\n        for i in")
    )
    with pytest.raises(tlc.Error, match=r"<source>:\d+:\d+: error: .*'N'"):
        _ = kernel.source
    x = floats(10)
    assert_close(kernel(x, 2), x * 2, 0)
    assert "scale" in kernel.source


def test_reports(target):
    kernel = tlc.compile(INCREMENT, target=target)
    x, amount = kernel.signature.inputs
    assert (x.name, x.kind, x.dtype, x.shape, x.written) == ("X", "tensor", "int32", ("8", "16"), True)
    assert (amount.name, amount.kind, amount.written) == ("amount", "scalar", False)
    (launch,) = kernel.launches
    assert launch.threads == 64
    assert launch.entry in kernel.source
    assert "tile.parallel" in kernel.ir("input")
    assert "tile.parallel" not in kernel.ir("simt")
    assert target in [each.name for each in tlc.targets()]


@pytest.mark.nvrtc
def test_reports_from_nvrtc(target):
    kernel = tlc.compile(INCREMENT, target=target)
    assert f".target {target}" in kernel.ptx
    assert kernel.binary.startswith(b"\x7fELF")
    assert 0 < kernel.resources.kernels[0].registers < 64
    assert (kernel.resources.spilled_bytes, kernel.resources.warnings) == (0, ())


def test_warnings_are_located_diagnostics():
    source = TICKETS + "        T.atomic_add(Count[0], 1)\n"
    with pytest.warns(tlc.CompileWarning):
        (warning,) = [each for each in tlc.compile(source).diagnostics if each.severity == "warning"]
    assert warning.location.line == source.count("\n")
    assert warning.message in str(warning)


def test_fast_math_changes_the_source():
    source = HALF_WRITTEN.replace("= X[i]", "= T.exp(X[i])")
    assert tlc.compile(source, fast_math=True).source != tlc.compile(source).source


@pytest.mark.parametrize("spell", [str, lambda path: path])
def test_path_with_several_kernels(tmp_path, spell):
    path = tmp_path / "two kernels é.py"
    path.write_text(INCREMENT + TICKETS)
    assert tlc.compile(spell(path), kernel="tickets").signature.name == "tickets"
    with pytest.raises(tlc.Error, match="increment.*tickets"):
        tlc.compile(spell(path))


def test_seed_decides_the_order_of_threads():
    kernel = tlc.compile(TICKETS)

    def order(seed):
        tickets = nans(256, np.int32)
        with tlc.launch_options(seed=seed):
            kernel(np.zeros(1, np.int32), tickets)
        assert sorted(tickets) == list(range(256))
        return tuple(tickets)

    assert order(1) == order(1) != order(2)


def test_sanitizer_finding_is_an_error_with_a_line():
    kernel = tlc.compile(SAME_PLACE)
    clashing, y = np.zeros(64, np.int32), nans(64, np.int32)
    with tlc.launch_options(sanitize=True):
        kernel(np.arange(64, dtype=np.int32), y)
        with pytest.raises(tlc.Error) as caught:
            kernel(clashing, y)
    assert "slots[Index[i]] = i" in caught.value.diagnostics[0].location.text
    kernel(clashing, y)


def test_record_lists_the_variants_that_ran():
    kernel = tlc.compile(INCREMENT)
    with tlc.record_launches() as outer:
        kernel(np.zeros((8, 16), np.int32), 1)
        with tlc.record_launches() as inner:
            kernel(np.zeros((16, 8), np.int32).T, 1)
    kernel(np.zeros((8, 16), np.int32), 1)
    assert [program.source == kernel.source for program in outer] == [True, False]
    assert [program.source for program in inner] == [outer[1].source]


def test_threads_share_a_kernel():
    kernel = tlc.compile(SCALE)
    inputs = [floats(size) for size in (10, 20) * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(lambda x: kernel(x, 2), inputs), strict=True):
            assert_close(y, x * 2, 0)


def test_compile_error_is_raised_at_once_with_its_place():
    with pytest.raises(tlc.Error, match="amuont") as caught:
        tlc.compile(INCREMENT.replace("+= amount", "+= amuont"))
    error = pickle.loads(pickle.dumps(caught.value))
    (diagnostic,) = error.diagnostics
    assert str(error) == str(diagnostic) == str(caught.value)
    assert (diagnostic.location.file, diagnostic.location.line, diagnostic.location.column) == (
        "<source>",
        9,
        24,
    )


def test_error_in_a_file_that_is_not_utf8(tmp_path):
    path = tmp_path / "latin.py"
    path.write_bytes(INCREMENT.replace("+= amount", "+= caf\xe9").encode("latin-1"))
    with pytest.raises(tlc.Error, match="latin.py:9:"):
        tlc.compile(path)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent.py", {}, "cannot read 'absent.py': No such file"),
        (42, {}, "source text, a path or a function, not as int"),
        (INCREMENT, {"target": "sm_1"}, "sm_1"),
        (INCREMENT, {"target": 90}, "'target' must be a string"),
        (INCREMENT, {"kernel": "decrement"}, "decrement"),
        (INCREMENT, {"kernel": 3}, "'kernel' must be a string"),
        (INCREMENT, {"prefer": "abacus"}, "abacus"),
        (SCALE, {"defines": ["N=8"]}, "'defines' must be a dict from names to values"),
        (SCALE, {"defines": {8: "N"}}, "'defines' must be a dict from names to values"),
        (SCALE, {"defines": {"N": 8, "blcok": 32}}, "blcok"),
        (SCALE, {"defines": {"block": object()}}, "'block' is of type object"),
    ],
    ids=lambda value: "source" if "\n" in str(value) else None,
)
def test_bad_options(source, options, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(source, **options)


GRID = np.zeros((8, 16), np.int32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GRID,), "amount"),
        ((GRID[:4], 1), "'X'"),
        ((GRID.astype(np.float32), 1), "'X'.*float32"),
        ((1, 1), "'X'"),
        ((GRID, 2**40), "'amount'"),
        ((GRID, 2**80), "'amount'"),
        ((GRID, None), "argument 2 is of type NoneType"),
        ((GRID.tolist(), 1), "argument 1 is of type list"),
        ((GRID.astype(">i4"), 1), "argument 1 cannot be passed"),
        ((GRID.astype(ml_dtypes.int4), 1), "argument 1 .* not packed"),
        ((read_only(GRID.copy()), 1), "writes 'X', but that tensor is read-only"),
    ],
)
def test_bad_arguments_change_nothing(arguments, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(INCREMENT)(*arguments)
    assert not GRID.any()


def test_read_only_input_is_read():
    x = read_only(floats(10))
    assert_close(tlc.compile(SCALE)(x, 2), x * 2, 0)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ((GRID, GRID), "'out' holds 2 tensors, but the outputs of 'scale' are: Y"),
        (np.zeros(11, np.float32), "'Y'"),
        (read_only(np.zeros(10, np.float32)), "writes 'Y'"),
        (0, "'out' is of type int"),
    ],
)
def test_bad_out(out, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(SCALE)(floats(10), 2, out=out)


@pytest.mark.parametrize("seed", [-1, "3"])
def test_bad_seed(seed):
    with pytest.raises(tlc.Error, match="seed"), tlc.launch_options(seed=seed):
        pass

"""Asking for a gradient: `tlc.vjp`, the command's `--gradient`, and C's `tlc_compile_gradient`."""

import ctypes
import json

import numpy as np
import pytest

import tlc
import tlc.language as T
from arrays import floats
from harness import BUILD, ROOT, TLC, assert_close, normal, output_of


@tlc.jit
def gated(X, W, Bias=None, gain: T.float32 = 1.0, rows=4):
    """Returns gain * X * W + Bias, the place of each row's largest element, and the sums of the rows."""
    M, N = T.dynamic("M"), T.const("N")
    X: T.Tensor((M, N), T.float32)
    W: T.Tensor((N,), T.float32)
    if Bias is not None:
        Bias: T.Tensor((N,), T.float32)
    Y, Places, Sums = T.empty((M, N), T.float32), T.empty((M,), T.int32), T.empty((M,), T.float32)
    with T.Kernel(T.ceildiv(M, rows)) as b:
        y, sums = T.alloc_fragment((rows, N), T.float32), T.alloc_fragment((rows,), T.float32)
        places = T.alloc_fragment((rows,), T.int32)
        for i, j in T.Parallel(rows, N):
            y[i, j] = gain * X[b * rows + i, j] * W[j] + (0 if Bias is None else Bias[j])
        T.reduce_sum(y, sums)
        T.argmax(y, places)
        T.copy(y, Y[b * rows, 0])
        T.copy(places, Places[b * rows])
        T.copy(sums, Sums[b * rows])
    return Y, Places, Sums


@tlc.jit(out_idx=[1])
def squarer(size, block=64):
    @T.prim_func
    def main(X: T.Tensor((size,), T.float32), Y: T.Tensor((size,), T.float32)):
        with T.Kernel(T.ceildiv(size, block)) as b:
            for i in T.Parallel(block):
                Y[b * block + i] = X[b * block + i] ** 2

    return main


@T.prim_func
def scale_in_place(X: T.Tensor((50,), T.float32), Y: T.Tensor((50,), T.float32)):
    with T.Kernel(1):
        for i in T.Parallel(50):
            Y[i] *= X[i]


class Example:
    """Arguments and cotangents for `gated`, and its gradients."""

    def __init__(self, rows=10):
        self.x, self.w, self.dy, self.dsums = floats(rows, 24), floats(24), floats(rows, 24), floats(rows)
        self.all = self.x, self.w, self.dy, self.dsums

    def check(self, got, names="XW", gain=1.0, dy=None):
        total = (self.dy if dy is None else dy) + self.dsums[:, None]
        wanted = {"X": gain * total * self.w, "W": gain * (total * self.x).sum(0), "B": total.sum(0)}
        for gradient, name in zip(got if len(names) > 1 else [got], names, strict=True):
            assert_close(gradient, wanted[name], 1e-5)


@pytest.mark.parametrize(("wrt", "names"), [(None, "XW"), (("W", "X"), "WX"), ("W", "W"), (["X"], "X")])
def test_gradients_come_in_the_order_of_wrt(run, wrt, names):
    example = Example()
    x, w, dy, dsums = example.all
    example.check(run(tlc.vjp(gated, wrt), x, w, 0.5, dy, dsums, sanitize=True), names, gain=0.5)


def test_a_gradient_is_called_as_its_kernel_is():
    gradient, example = tlc.vjp(gated), Example()
    x, w, dy, dsums = example.all
    example.check(gradient(x, w, dy, dsums))
    example.check(gradient(x, w, dy, dsums, gain=2.0, rows=2), gain=2.0)
    example.check(gradient(x, w, None, 3.0, 2, dy, dsums), gain=3.0)
    example.check(gradient(x, dy, W=w, Sums_cotangent=dsums))
    example.check(gradient(x, w, floats(24), dy, None, dsums), "XWB")
    example.check(gradient.with_options(target="sm_80")(x, w, dy, dsums))
    out = np.empty_like(x), np.empty_like(w)
    gradient(x, w, dy, dsums, out=out)
    example.check(out)


def test_dynamic_sizes_share_a_program():
    gradient = tlc.vjp(gated)
    with tlc.record_launches() as programs:
        for example in Example(12), Example(28):
            example.check(gradient(*example.all))
    assert programs[0].source == programs[1].source


@pytest.mark.parametrize("is_compiled", [False, True])
def test_integer_outputs_may_have_places_and_none_means_zeros(is_compiled):
    gradient, example = tlc.vjp(tlc.compile(gated) if is_compiled else gated), Example()
    x, w, dy, dsums = example.all
    arguments = (x, w, 1.0) if is_compiled else (x, w)
    example.check(gradient(*arguments, dy, np.zeros(10, np.int32), dsums))
    example.check(gradient(*arguments, dy, floats(10), dsums))
    example.check(gradient(*arguments, dy, None, dsums))
    example.check(gradient(*arguments, None, dsums), dy=0 * dy)


def test_an_optional_tensor_is_told_from_a_cotangent():
    example = Example()
    example.check(tlc.vjp(gated)(example.x, example.w, floats(24), example.dy, example.dsums), "XWB")


def test_factories_and_prim_funcs():
    x, y, dy = floats(3, 50)
    for gradient in tlc.vjp(squarer)(50, block=32), tlc.vjp(squarer(50)):
        assert_close(gradient(x, dy), 2 * x * dy, 1e-6)
    before = y.copy()
    dx, dy_before = tlc.vjp(scale_in_place)(x, y, dy)
    assert_close(np.stack([dx, dy_before, y]), np.stack([dy * before, dy * x, before]), 0)


def test_a_tuned_kernel_tunes_its_gradient_apart():
    tuned = tlc.autotune([{"rows": 2}, {"rows": 8}], progress=None)(gated)
    example = Example()
    tuned(example.x, example.w)
    for names in "X", "XW":
        gradient = tlc.vjp(tuned, list(names))
        example.check(gradient(*example.all), names)
        assert gradient._chosen.keys().isdisjoint(tuned._chosen)

    x, dy = floats(2, 50)
    factory = tlc.autotune([{"block": 32}, {"block": 64}], progress=None)(squarer)
    assert_close(tlc.vjp(factory)(50)(x, dy), 2 * x * dy, 1e-6)


def test_a_gradient_is_compiled_shown_and_saved(tmp_path):
    kernel, example = tlc.compile(tlc.vjp(gated, "W"), defines={"N": 24}), Example()
    assert [one.name for one in kernel.signature.inputs] == [
        "X",
        "W",
        "gain",
        "Y_cotangent",
        "Sums_cotangent",
    ]
    assert kernel.signature.results == ("W_gradient",)
    kernel.save(tmp_path / "gradient.tlc", binaries=False)
    x, w, dy, dsums = example.all
    example.check(tlc.load(tmp_path / "gradient.tlc")(x, w, 1.0, dy, dsums), "W")


def test_the_deterministic_mode_gives_the_same_bits(run):
    example = Example(64)
    x, w, dy, dsums = example.all
    results = [
        run(tlc.vjp(gated, "W", deterministic=True), x, w, 1.0, dy, dsums, seed=seed) for seed in range(3)
    ]
    example.check(results[0], "W")
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: tlc.vjp(gated, "V")(*e.all), "'V'"),
        (lambda e: tlc.vjp(gated, "gain")(*e.all), "'gain'"),
        (lambda e: tlc.vjp(gated, ()), "'wrt' is a tensor's name, or a tuple of one or more names"),
        (lambda e: tlc.vjp(gated, 0), "'wrt' is a tensor's name"),
        (lambda e: tlc.vjp(gated, ("X", "X")), "'wrt' names 'X' twice"),
        (lambda e: tlc.vjp(tlc.vjp(gated)), "a gradient cannot be differentiated again"),
        (lambda e: tlc.vjp(squarer(50).program), "a Program holds no source"),
        (lambda e: tlc.vjp(gated)(e.x, e.w, e.dy), "and then 2 cotangents, of Y, Sums, but it got 1"),
        (lambda e: tlc.vjp(squarer(24))(e.w), "and then 1 cotangent, of Y, but it got 0"),
        (
            lambda e: tlc.vjp(squarer(24))(e.w, 1.0),
            "'Y_cotangent' must be a tensor, or None for zeros, not float",
        ),
        (lambda e: tlc.vjp(gated)(e.x, e.w, e.dy, Z_cotangent=e.dy), "has no output for 'Z_cotangent'"),
        (lambda e: tlc.vjp(gated)(e.x, e.w, e.dy[1:], e.dsums), r"'Y_cotangent' has shape \(9, 24\)"),
        (lambda e: tlc.vjp(gated)(e.x, e.w, e.dy, np.float16(e.dsums)), "'Sums_cotangent'.*float16"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tlc.Error, match=message):
        call(Example())


GEMM = ROOT / "examples" / "lessons" / "03_gemm.py"
SIZES = "-DM=16", "-DN=24", "-DK=32"


def test_the_command_runs_a_gradient(tmp_path):
    given = {"A": normal(16, 32), "B": normal(32, 24), "C_cotangent": normal(16, 24)}
    for name, array in given.items():
        np.save(tmp_path / f"{name}.npy", array)
    files = [f"--in={name}={name}.npy" for name in given]
    output_of(TLC, "run", "--gradient", GEMM, *files, "--out=B_gradient=out.npy", "--sanitize", cwd=tmp_path)
    assert_close(np.load(tmp_path / "out.npy"), given["A"].astype(np.float64).T @ given["C_cotangent"], 2e-3)


def test_the_command_compiles_checks_and_explains_a_gradient():
    text = output_of(TLC, "compile", GEMM, *SIZES, "--gradient=B,A", "--deterministic", "--emit=manifest")
    parameters = json.loads(text)["signature"]["parameters"]
    assert [one["name"] for one in parameters if one["kind"] == "output"] == ["B_gradient", "A_gradient"]
    assert output_of(TLC, "check", GEMM, *SIZES, "--gradient") == ""
    assert output_of(TLC, "explain", GEMM, *SIZES, "--gradient") != output_of(TLC, "explain", GEMM, *SIZES)
    assert "'D'" in output_of(TLC, "check", GEMM, *SIZES, "--gradient=D", status=1)
    assert "an option of --gradient" in output_of(TLC, "check", GEMM, "--deterministic", status=2)
    assert "names with commas" in output_of(TLC, "check", GEMM, "--gradient=A,,B", status=2)


@pytest.mark.nvrtc
def test_the_command_exports_a_gradient(tmp_path):
    output_of(TLC, "export", GEMM, *SIZES, "--gradient=A", "-o", tmp_path)
    (header,) = tmp_path.glob("*.h")
    assert "A_gradient" in header.read_text()


class GradientOptions(ctypes.Structure):
    _fields_ = (
        ("wrt", ctypes.POINTER(ctypes.c_char_p)),
        ("wrt_count", ctypes.c_size_t),
        ("deterministic", ctypes.c_bool),
        ("part", ctypes.c_int),
    )


def test_c_compiles_a_gradient():
    library = ctypes.CDLL(str(BUILD / "lib" / "libtlc.so"))
    library.tlc_compile_gradient.restype = ctypes.c_void_p
    library.tlc_program_manifest.restype = library.tlc_error_message.restype = ctypes.c_char_p
    source = (ROOT / "examples" / "lessons" / "01_vector_add.py").read_bytes()

    def compiled(options):
        """The names of the outputs, or the error."""
        program, size = ctypes.c_void_p(), ctypes.c_size_t(len(source))
        given = options and ctypes.byref(options)
        if error := library.tlc_compile_gradient(source, size, None, given, ctypes.byref(program)):
            message = library.tlc_error_message(ctypes.c_void_p(error)).decode()
            library.tlc_error_free(ctypes.c_void_p(error))
            return message
        parameters = json.loads(library.tlc_program_manifest(program))["signature"]["parameters"]
        library.tlc_program_free(program)
        return [one["name"] for one in parameters if one["kind"] == "output"]

    assert compiled(None) == ["X_gradient", "Y_gradient"]
    assert compiled(GradientOptions((ctypes.c_char_p * 1)(b"Y"), 1, True, 0)) == ["Y_gradient"]
    assert compiled(GradientOptions(None, 0, False, 1))[0] == "Sum"
    assert "'wrt' is NULL" in compiled(GradientOptions(None, 1, False, 0))
    assert "3 is not a tlc_gradient_part" in compiled(GradientOptions(None, 0, False, 3))

"""One table of scalar meanings, checked against NumPy on constants and on operands from memory."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import programs
import tlc
from harness import assert_close

pytestmark = [
    pytest.mark.parametrize("target", ["sm_90a"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INF, NAN = math.inf, math.nan


def truncdiv(a, b):
    return (a - np.fmod(a, b)) // b


INTEGER_MEANINGS = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "-a": lambda a, b: -a,
    "a // b": np.floor_divide,
    "a % b": np.mod,
    "T.ceildiv(a, b)": lambda a, b: a // b + (a % b != 0),
    "T.truncdiv(a, b)": truncdiv,
    "T.truncmod(a, b)": np.fmod,
    "a << b": np.left_shift,
    "a >> b": np.right_shift,
    "a & b": np.bitwise_and,
    "a | b": np.bitwise_or,
    "a ^ b": np.bitwise_xor,
    "~a": lambda a, b: ~a,
    "T.abs(a)": lambda a, b: np.abs(a),
    "T.min(a, b)": np.minimum,
    "T.max(a, b)": np.maximum,
    "a < b": np.less,
    "a >= b": np.greater_equal,
    "a == b": np.equal,
    "a + b > a": lambda a, b: a + b > a,
    "(a * b) // b": lambda a, b: (a * b) // b,
    "a // a": lambda a, b: a // a,
    "T.truncdiv(a, a)": lambda a, b: truncdiv(a, a),
    "T.ceildiv(a, dtype(4))": lambda a, b: a // 4 + (a % 4 != 0),
    "a // dtype(4)": lambda a, b: a // 4,
    "a % dtype(4)": lambda a, b: a % 4,
    "a // dtype(3)": lambda a, b: a // 3,
    "a % dtype(3)": lambda a, b: a % 3,
    "a >> dtype(2)": lambda a, b: a >> 2,
    "T.if_then_else(a != 0 and b != 0, a, b)": lambda a, b: np.where((a != 0) & (b != 0), a, b),
}

EXACT_FLOAT_MEANINGS = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "a // b": np.floor_divide,
    "a % b": np.mod,
    "-a": lambda a, b: -a,
    "T.abs(a)": lambda a, b: np.abs(a),
    "T.sqrt(a)": lambda a, b: np.sqrt(a),
    "T.floor(a)": lambda a, b: np.floor(a),
    "T.ceil(a)": lambda a, b: np.ceil(a),
    "T.round(a)": lambda a, b: np.rint(a),
    "T.min(a, b)": np.fmin,
    "T.max(a, b)": np.fmax,
    "T.isnan(a)": lambda a, b: np.isnan(a),
    "a < b": np.less,
    "a >= b": np.greater_equal,
    "not a < b": lambda a, b: ~(a < b),
    "a == b": np.equal,
    "a != b": np.not_equal,
    "a + dtype(0)": lambda a, b: a + a.dtype.type(0),
    "a * dtype(0)": lambda a, b: a * a.dtype.type(0),
    "a - a": lambda a, b: a - a,
    "T.max(a, -T.infinity(dtype))": lambda a, b: np.fmax(a, a.dtype.type(-INF)),
    "T.min(a, T.infinity(dtype))": lambda a, b: np.fmin(a, a.dtype.type(INF)),
}

FUNCTIONS = {
    "T.exp(a)": lambda a, b: np.exp(a),
    "T.exp2(a)": lambda a, b: np.exp2(a),
    "T.log(a)": lambda a, b: np.log(a),
    "T.log2(a)": lambda a, b: np.log2(a),
    "T.sqrt(a)": lambda a, b: np.sqrt(a),
    "T.rsqrt(a)": lambda a, b: 1 / np.sqrt(a),
    "T.tanh(a)": lambda a, b: np.tanh(a),
    "T.sigmoid(a)": lambda a, b: 1 / (1 + np.exp(-a)),
    "T.erf(a)": lambda a, b: np.vectorize(math.erf)(a),
    "T.sin(a)": lambda a, b: np.sin(a),
    "T.cos(a)": lambda a, b: np.cos(a),
    "T.pow(a, b)": np.power,
    "a / b": np.divide,
}


def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def operands(pairs, dtypes):
    return [
        np.array(column, numpy_type(dtype))
        for column, dtype in zip(zip(*pairs, strict=True), dtypes, strict=True)
    ]


def constant(value):
    number = int(value) if value.dtype.kind in "iu" else f"float('{float(value)!r}')"
    return f"T.{value.dtype.name}({number})"


def evaluate(run, expressions, a, b, result, **options):
    """Gives [how, expression, operand pair]: `how` is 0 for operands from memory and 1 for constants."""
    stores = "".join(f"    Y[how, {row}, i] = {expression}\n" for row, expression in enumerate(expressions))
    folded = "".join(
        f"        table(Y, 1, {i}, {constant(x)}, {constant(y)})\n"
        for i, (x, y) in enumerate(zip(a, b, strict=True))
    )
    source = f"""
import tlc
import tlc.language as T

dtype = T.{a.dtype.name}

@T.macro
def table(Y, how, i, a, b):
{stores}
@tlc.jit
def scalars(A, B):
    A: T.Tensor(({len(a)},), dtype)
    B: T.Tensor(({len(a)},), T.{b.dtype.name})
    Y = T.empty((2, {len(expressions)}, {len(a)}), T.{result})
    with T.Kernel({len(a)}, threads=1) as i:
        table(Y, 0, i, A[i], B[i])
    with T.Kernel(1, threads=1):
{folded}    return Y
"""
    return run(source, a, b, **options)


def check(run, meanings, a, b, result, tolerance=0, **options):
    """Without a tolerance, the signs of zeros count too."""
    got = evaluate(run, meanings, a, b, result, **options)
    for row, (expression, meaning) in enumerate(meanings.items()):
        want = meaning(a.astype(np.float64), b.astype(np.float64)) if tolerance else meaning(a, b)
        want = np.asarray(want).astype(result)
        for how, values in zip(["at run time", "folded"], got[:, row], strict=True):
            message = f"{expression} {how}, for a = {a} and b = {b}"
            if tolerance:
                np.testing.assert_allclose(values, want, rtol=tolerance, err_msg=message)
            else:
                np.testing.assert_array_equal(values, want, message)
                np.testing.assert_array_equal(
                    np.signbit(values[want == 0]), np.signbit(want[want == 0]), message
                )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(run, dtype):
    limits = np.iinfo(dtype)
    low, high, bits = limits.min, limits.max, limits.bits
    pairs = [
        (7, 2),
        (6, 3),
        (5, 0),
        (0, 5),
        (high, 1),
        (high, high),
        (3, high),
        (high, bits - 1),
        (high, bits),
    ]
    if low < 0:
        pairs += [(3, -2), (-3, 2), (-7, -2), (-6, 3), (-5, 0), (low, -1), (low, 1), (low, high), (-9, bits)]
    check(run, INTEGER_MEANINGS, *operands(pairs, [dtype] * 2), "int64")


@pytest.mark.nvrtc
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_no_negation_is_narrowed_to_16_bits(target, dtype):
    """ptxas 13.0 gives -(-32768) as 32768 when it widens the result of neg.s16."""
    a = np.array([1], dtype)
    ptx = evaluate(lambda source, *_: tlc.compile(source, target=target).ptx, INTEGER_MEANINGS, a, a, "int64")
    assert "neg.s32" in ptx
    assert "neg.s16" not in ptx


def test_a_chain_of_extremes_keeps_its_negations(run):
    """ptxas 13.0 drops one when it joins two maxima into one instruction."""
    x, y = np.random.default_rng(0).integers(-99, 99, (3, 128), np.int32), np.zeros((3, 128), np.int32)
    body = """
        for j in T.Parallel(128):
            Y[0, j] = T.max(T.max(-X[0, j], -X[1, j]), X[2, j])
            Y[1, j] = T.min(X[2, j], T.min(-X[0, j], -X[1, j]))
            most = T.alloc_var(T.int32, init=-X[2, j])
            for i in T.unroll(2):
                most = T.max(most, -X[i, j])
            Y[2, j] = most"""
    programs.launch(run, body, X=x, Y=y)
    signed = x * np.int32([[-1], [-1], [1]])
    np.testing.assert_array_equal(y, [signed.max(0), signed.min(0), -x.min(0)])
    assert run.program.source.count("tlc::unfused(") >= 3


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_operations(run, dtype):
    limits = ml_dtypes.finfo(numpy_type(dtype))
    pairs = [(7.5, 2), (-7.5, 2), (2.5, -2), (-0.5, -3), (6, -3), (1, 0.1), (0.3, 0.7), (5, 0), (-0.0, 4)]
    pairs += [
        (NAN, 1),
        (1, NAN),
        (INF, 2),
        (-3, INF),
        (limits.max, limits.max),
        (limits.smallest_subnormal, 0.5),
    ]
    check(run, EXACT_FLOAT_MEANINGS, *operands(pairs, [dtype] * 2), "float64")


@pytest.mark.parametrize(
    ("dtype", "fast_math", "tolerance"),
    [
        ("float16", False, 2**-9),
        ("bfloat16", False, 2**-6),
        ("float32", False, 2**-21),
        ("float64", False, 2**-50),
        ("float32", True, 2**-10),
        ("float64", True, 2**-50),
    ],
)
def test_functions(run, dtype, fast_math, tolerance):
    pairs = [(0.3, 2.5), (1.25, -3), (7, 0.5), (-2, 3), (0, 2), (INF, 2), (-INF, 3), (NAN, 1)]
    check(run, FUNCTIONS, *operands(pairs, [dtype] * 2), "float64", tolerance, fast_math=fast_math)


def rounded(value, dtype):
    """The nearest float, ties to even, in exact arithmetic. NumPy rounds twice on the way to some types."""
    limits = ml_dtypes.finfo(numpy_type(dtype))
    if value != 0 and math.isfinite(value):
        exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
        step = Fraction(2) ** (max(exponent - 1, limits.minexp) - limits.nmant)
        value = math.copysign(round(Fraction(value) / step) * step, value)
    return math.copysign(INF, value) if abs(value) > float(limits.max) else value


def truncated(value, dtype):
    limits = np.iinfo(dtype)
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


def samples(dtype):
    """Each format's ties, with a neighbour that rounding in two steps would take for the tie."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = [
            0,
            17,
            19,
            257,
            2049,
            2051,
            65519,
            65520,
            2**30 + 2**22 + 1,
            2**62 + 2**54 + 1,
            2**62 + 2**38 + 1,
        ]
        values += [-value for value in values[1::2]]
        return np.array([v for v in values if limits.min < v < limits.max] + [limits.min, limits.max], dtype)
    ties = [1 + 2.0**-bits for bits in (8, 11, 24)] + [2.0**-25, 2.0**-134]
    values = [-0.0, 0.9, -1.9, 200.5, -300, 65519, 65520, 3e9, -3e9, 1e19, 1e39, -INF, NAN]
    return np.array(ties + [tie * (1 + 2.0**-40) for tie in ties] + values).astype(numpy_type(dtype))


def cast_by(convert, dtype, result):
    def meaning(a, b):
        values = a.tolist() if a.dtype.kind in "iu" else a.astype(np.float64).tolist()
        return np.array([convert(value, dtype) for value in values], result)

    return meaning


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "uint64", *FLOATS])
def test_conversions_to_floats_round_once(run, dtype):
    meanings = {f"T.cast(a, T.{to})": cast_by(rounded, to, "float64") for to in FLOATS}
    for first, second in [("float32", "bfloat16"), ("float16", "float64")]:
        meanings[f"T.cast(T.cast(a, T.{first}), T.{second})"] = cast_by(
            lambda value, to, first=first: rounded(rounded(value, first), to), second, "float64"
        )
    check(run, meanings, samples(dtype), samples(dtype), "float64")


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float32", "float64"])
def test_conversions_to_integers(run, dtype):
    """Integers wrap; floats truncate and saturate."""
    meanings = {"T.cast(a, T.bool)": lambda a, b: a != 0}
    for to in INTEGERS:
        meanings[f"T.cast(a, T.{to})"] = (
            cast_by(truncated, to, to) if dtype in FLOATS else lambda a, b, to=to: a.astype(to)
        )
    check(run, meanings, samples(dtype), samples(dtype), "int64")


@pytest.mark.parametrize(
    ("left", "right", "common", "pairs"),
    [
        ("int8", "int32", "int32", [(-128, 3), (127, 2**31 - 1)]),
        ("uint8", "int16", "int16", [(255, -2), (200, 300)]),
        ("int32", "uint32", "uint32", [(-1, 2), (5, 2**32 - 2)]),
        ("int64", "float16", "float16", [(2049, 1), (70000, 0.5)]),
        ("float16", "float32", "float32", [(2048, 1), (0.1, 0.1)]),
    ],
)
def test_mixed_types(run, left, right, common, pairs):
    meanings = {
        expression: lambda a, b, f=INTEGER_MEANINGS[expression]: f(a.astype(common), b.astype(common))
        for expression in ["a + b", "a * b", "a < b", "T.max(a, b)"]
    }
    check(run, meanings, *operands(pairs, [left, right]), "float64")


def test_literals_and_indices(run):
    meanings = {
        "a + 1": lambda a, b: a.astype(np.int32) + 1,
        "a * 2**30": lambda a, b: a.astype(np.int32) * 2**30,
        "a * 2**40": lambda a, b: a.astype(np.int64) * 2**40,
        "a * 0.1": lambda a, b: a.astype(np.float32) * np.float32(0.1),
        "b + 1": lambda a, b: b + 1,
        "b * 0.1": lambda a, b: b.astype(np.float32) * np.float32(0.1),
        "(i - 1) * 2**20 * 2**20 // 3": lambda a, b: (np.arange(3) - 1) * 2**40 // 3,
        "T.ceildiv(i - 2, -2)": lambda a, b: -((np.arange(3) - 2) // 2),
    }
    check(run, meanings, *operands([(127, 2049), (-128, 3), (5, 2**31 - 1)], ["int8", "int32"]), "float64")


@pytest.mark.parametrize(
    "formula",
    [
        "x * x / (1 + {}.exp(-x))",
        "{0}.sqrt(abs(x)) - {0}.tanh(x) + {0}.log(x * x) * {0}.sin(x)",
        "max(x, 0.5) ** 1.5 + {}.floor(x)",
        "3 * x if x > 1 else {}.cos(x) if x > 0 else 2.0",
    ],
)
def test_slopes_are_those_of_finite_differences(run, formula):
    a = np.array([-2.3, -0.4, 0.3, 0.7, 1.6], np.float64)
    function = np.vectorize(eval(f"lambda x: {formula.format('np')}"))
    source = f"""
import tlc
import tlc.language as T

@tlc.jit
def slopes(A: T.Tensor((5,), T.float32)):
    B = T.empty((5,), T.float32)
    with T.Kernel(1, threads=64):
        for i in T.Parallel(5):
            if i < 0 or None or A[i] != 0:
                B[i] = T.slope(lambda x: {formula.format("T")}, A[i])
    return B
"""
    assert_close(run(source, a.astype(np.float32)), (function(a + 1e-6) - function(a - 1e-6)) / 2e-6, 1e-5)

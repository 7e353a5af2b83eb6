"""TileLang's and TVM's words, against NumPy."""

import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import tlc
from harness import assert_close, nans, normal, random
from programs import launch, messages, source, whole


def rows_of(run, expressions, dtype, setup="", **columns):
    """Evaluates each expression along the columns, which it knows by their names in lower case."""
    count = len(next(iter(columns.values())))
    body = f"{setup}\nfor i in T.Parallel({count}):\n"
    body += "".join(f"    {name.lower()} = {name}[i]\n" for name in columns)
    body += "".join(f"    Out[{row}, i] = {text}\n" for row, text in enumerate(expressions))
    out = nans((len(expressions), count), dtype)
    launch(run, body, Out=out, **columns)
    return zip(expressions, out, strict=True)


def test_functions_of_floats(run):
    x = np.r_[normal(56, dtype=np.float32) * 3, 0.5, -0.5, 2.5, -2.5, 0, np.inf, -np.inf, np.nan].astype(
        np.float32
    )
    y, u = normal(64, dtype=np.float32), random().uniform(-0.9, 0.9, 64).astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = {
            **{f"T.{name}(u)": getattr(np, name)(u) for name in ("tan", "sinh", "cosh", "expm1", "log1p")},
            **{f"T.a{name}(u)": getattr(np, f"arc{name}")(u) for name in ("sin", "cos", "tan", "sinh")},
            "T.atanh(u)": np.arctanh(u),
            **{f"T.__{name}(u)": getattr(np, name)(u) for name in ("exp", "sin", "cos", "tan")},
            **{f"T.__{name}(u + 2)": getattr(np, name)(u + 2) for name in ("log", "log2", "log10")},
            **{f"T.{name}(x)": getattr(np, name)(x) for name in ("isinf", "isfinite", "trunc", "fabs")},
            **{f"T.{name}(x, y)": getattr(np, name)(x, y) for name in ("hypot", "fmod", "copysign")},
            "T.acosh(u + 2)": np.arccosh(u + 2),
            "T.log10(u + 2)": np.log10(u + 2),
            "T.exp10(u) + T.__exp10(u)": 2 * 10**u,
            "T.fast_rcp(u + 2)": 1 / (u + 2),
            "T.atan2(u, y)": np.arctan2(u, y),
            "T.hypot(u * 1e30, y * 1e30)": np.hypot(u * 1e30, y * 1e30),
            "T.ldexp(u, i * 4 - 130)": np.ldexp(u, np.arange(64) * 4 - 130),
            "T.nearbyint(x)": np.rint(x),
            "T.round(x, 'ties-away-from-zero')": np.trunc(x + np.copysign(0.5, x)),
            "T.fma(u, y, 1)": u.astype(float) * y + 1,
            "T.fmul(u, y)": u * y,
            "T.clamp_symmetric(x, 2)": np.clip(x, -2, 2),
            "T.pow_of_int(u, 3)": u**3,
            "T.Div(T.__ldg(U[i]), 4)": u / 4,
            "T.ieee_frsqrt(u + 2)": (u + 2) ** -0.5,
            "T.cast(u, T.float16, round='rn')": u.astype(np.float16),
            "T.FloatImm('float16', 0.1)": np.full(64, np.float16(0.1)),
        }
    for text, row in rows_of(run, wanted, np.float32, X=x, Y=y, U=u):
        np.testing.assert_allclose(row, wanted[text], rtol=2e-5, atol=2e-6 * ("__" in text), err_msg=text)


def test_functions_of_integers_and_truths(run):
    a = np.r_[0, 1, -1, -(2**31), random().integers(-(2**31), 2**31, 28)].astype(np.int32)
    b, w = whole(32, dtype=np.int32, low=1, high=9), random().integers(-(2**63), 2**63, 32)
    meanings = {
        "T.popcount(a)": lambda a, b, w: (a % 2**32).bit_count(),
        "T.popcount(w)": lambda a, b, w: (w % 2**64).bit_count(),
        "T.clz(a)": lambda a, b, w: 32 - (a % 2**32).bit_length(),
        "T.clz(T.uint64(b))": lambda a, b, w: 64 - b.bit_length(),
        "T.__ffs(a)": lambda a, b, w: (a & -a).bit_length(),
        "T.mulhi(a, a + b)": lambda a, b, w: a * (a + b) >> 32,
        "T.mulhi(T.uint32(a), 0xD2511F53)": lambda a, b, w: a % 2**32 * 0xD2511F53 >> 32,
        "T.mulhi(w, ~w)": lambda a, b, w: w * ~w >> 64,
        "T.mulhi(T.uint64(w), 2**62 + 5)": lambda a, b, w: w % 2**64 * (2**62 + 5) >> 64,
        "T.bitwise_or(T.bitwise_and(a, 12), b)": lambda a, b, w: a & 12 | b,
        "T.bitwise_xor(a, T.bitwise_not(b))": lambda a, b, w: a ^ ~b,
        "T.Select(a < 0, b, -b)": lambda a, b, w: b if a < 0 else -b,
        "T.And(a > 0, b > 3)": lambda a, b, w: a > 0 and b > 3,
        "T.Or(a > 0, T.Not(b > 3))": lambda a, b, w: a > 0 or b <= 3,
        "tir.all(a > 0, b > 3, w > 0)": lambda a, b, w: min(a, b - 3, w) > 0,
        "tir.any(a > 0, w > 0)": lambda a, b, w: max(a, w) > 0,
        "T.int64(T.Div(a, b)) * 16 + T.Mod(a, b)": lambda a, b, w: int(a / b) * 16 + int(math.fmod(a, b)),
        "T.FloorDiv(a, b) + T.FloorMod(a, b)": lambda a, b, w: a // b + a % b,
        "T.Add(T.Mul(b, 3), T.Sub(b, 7))": lambda a, b, w: b * 4 - 7,
        "T.Min(b, 4) - tirx.Max(b, 6)": lambda a, b, w: min(b, 4) - max(b, 6),
        "T.EQ(b, 3) + T.NE(b, 4) + T.LT(b, 5)": lambda a, b, w: (b == 3) + (b != 4) + (b < 5),
        "T.LE(b, 6) + T.GT(b, 7) + T.GE(b, 8)": lambda a, b, w: (b <= 6) + (b > 7) + (b >= 8),
        "T.cdiv(b, 4) + T.align_up(b, 4)": lambda a, b, w: -(-b // 4) * 5,
        "tir.const(255, 'uint8') + tir.Cast('int8', b) + T.IntImm('int32', 7)": lambda a, b, w: b + 6,
        "tir.reinterpret('uint32', a)": lambda a, b, w: a % 2**32,
        "T.index_to_coordinates(b, (2, 2, 3))[1]": lambda a, b, w: b // 3 % 2,
        "T.likely(b > 2) + T.BufferLoad(B, [i])": lambda a, b, w: (b > 2) + b,
        "T.max_value(T.int16) + T.min_value('int32')": lambda a, b, w: 32767 - 2**31,
        "T.max_value(T.uint8)": lambda a, b, w: 255,
        "T.max_value(T.float16)": lambda a, b, w: 65504,
        "T.min_value(T.float8_e4m3fn)": lambda a, b, w: -448,
    }
    setup = "from tilelang import tvm\nfrom tvm import tir\ntirx = tvm.tirx"
    for text, row in rows_of(run, meanings, np.int64, setup, A=a, B=b, W=w):
        assert row.tolist() == list(map(meanings[text], a.tolist(), b.tolist(), w.tolist())), text


def directed(exact, mode):
    """The float32 that a fraction rounds to."""
    with np.errstate(over="ignore"):
        nearest = np.float32(exact)
    excess = (-1 if nearest > 0 else 1) if np.isinf(nearest) else exact - Fraction(float(nearest))
    direction = {"rn": 0, "ru": 1, "rd": -1, "rz": -np.sign(exact)}[mode]
    return np.nextafter(nearest, np.float32(direction * np.inf)) if excess * direction > 0 else nearest


def test_ieee_arithmetic_rounds_once_in_each_mode(run):
    x, y, z = (normal(48, dtype=np.float32) for _ in range(3))
    x[:4], y[:4] = (1, 3e38, 1e-30, 2), (1e-30, 3e38, -1e-30, 4)
    exact = {
        "T.ieee_add(x, y, {})": lambda x, y, z: x + y,
        "T.ieee_sub(x, y, rounding_mode={})": lambda x, y, z: x - y,
        "T.ieee_mul(x, y, {})": lambda x, y, z: x * y,
        "T.ieee_fdiv(x, y, {})": lambda x, y, z: x / y,
        "T.ieee_fmaf(x, y, z, {})": lambda x, y, z: x * y + z,
        "T.ieee_frcp(z, {})": lambda x, y, z: 1 / z,
        "T.ieee_fsqrt(abs(z), {})": lambda x, y, z: Fraction(math.isqrt(int(abs(z) * 4**90)), 2**90),
    }
    operands = [[Fraction(float(number)) for number in column] for column in (x, y, z)]
    wanted = {
        text.format(repr(mode)): [directed(value, mode) for value in map(meaning, *operands)]
        for text, meaning in exact.items()
        for mode in ("rn", "rz", "ru", "rd")
    }
    wanted["T.ieee_add(T.ieee_mul(z, z), -(z * z))"] = np.zeros(48)
    wanted["T.nextafter(x - x * (i % 2), z)"] = np.nextafter(x - x * (np.arange(48, dtype=np.float32) % 2), z)
    for text, row in rows_of(run, wanted, np.float32, X=x, Y=y, Z=z):
        np.testing.assert_array_equal(row, wanted[text], text)


@pytest.mark.nvrtc
def test_ieee_arithmetic_is_neither_fused_nor_approximate():
    body = """
        i = T.get_thread_binding()
        X[i] = T.ieee_fdiv(T.ieee_add(T.ieee_mul(X[i], X[0]), X[1]), X[2]) + T.popcount(i)
    """
    ptx = tlc.compile(source(body, X=nans(128, np.float32)), target="sm_90a", fast_math=True).program.ptx
    assert all(instruction in ptx for instruction in ("mul.rn.f32", "add.rn.f32", "div.rn.f32", "popc"))


def test_statements_that_are_spelt_as_calls(run):
    body = """
        from tilelang.tools.cuda import iket
        t = T.thread_binding(0, 32, thread="threadIdx.x")
        with T.If(X[t, 0, 0] > 0):
            with T.Then():
                T.buffer_store(Y, 1, [0, t])
            with T.Else():
                Y[0, t] = 2
        with T.If(t % 2 == 0), T.Then(), T.block("even"), iket.range("even"):
            iket.mark("here")
            Y[0, t] += 10
        Y[1, t] = 0
        for i, j in T.grid(3, 4):
            Y[1, t] = Y[1, t] * 2 + X[t, i, j]
        count = T.alloc_var("int32", "local.var")
        with T.serial(4) as j:
            if X[t, 1, j] == 0:
                T.continue_loop()
            if X[t, 1, j] == 2:
                T.evaluate(T.loop_break())
            count += 1
        Y[2, t] = count
        Y[3, t] = T.any_of(X[t, 2, :]) + 2 * T.all_of(X[t, 1:3, 0:2])
        a, b, c = T.alloc_local(8, T.int8), T.alloc_local(4, T.int8), T.alloc_local(1, T.int32)
        for j in T.Unroll(8):
            a[j] = X[t, j // 4, j % 4] * 60 - 70
        for j in T.Vectorized(4):
            b[j] = X[t, 2, j] * 50 - 60
        c[0] = 5
        T.dp4a(a[4], b, c[0])
        Y[4, t] = c[0]
        Y[5, t] = sum(T.get_thread_extents()) + T.get_block_extent() + sum(T.get_thread_bindings())
        Y[6, t] = -1
        for u in T.thread_binding(20, "threadIdx.x"):
            Y[6, u] = u
        for i in T.parallel(32):
            Y[7, i] = i
    """
    x, y, t = whole(32, 3, 4, dtype=np.int32, low=0, high=2), nans((8, 32), np.int32), np.arange(32)
    launch(run, body, threads=32, X=x, Y=y)
    wanted = [
        np.where(x[:, 0, 0] > 0, 1, 2) + 10 * (t % 2 == 0),
        x.reshape(32, 12) @ 2 ** np.arange(11, -1, -1),
        ((x[:, 1] == 1) & ((x[:, 1] == 2).cumsum(1) == 0)).sum(1),
        x[:, 2].any(1) + 2 * x[:, 1:, :2].all((1, 2)),
        5 + ((x[:, 1] * 60 - 70) * (x[:, 2] * 50 - 60)).sum(1),
        35 + t,
        np.where(t < 20, t, -1),
        t,
    ]
    assert_close(y, wanted, 0)


def test_reducers(run):
    body = """
        x = T.alloc_fragment((6, 40), T.int32)
        rows = T.alloc_reducer(6, T.int32, replication="all")
        columns = T.alloc_reducer(40, T.int32, op="max", replication="all")
        groups = T.alloc_reducer((6, 15), T.int32, op="min", replication="all")
        single = T.alloc_reducer(2, T.int32, op="bitxor")
        result = T.alloc_fragment(2, T.int32)
        for turn in T.serial(2):
            T.clear(rows)
            T.fill(columns, T.min_value(T.int32))
            T.fill(groups, 99)
            T.reducer_init(single, 5)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(X[turn, 0, k * 40], x)
                for i, j in T.Parallel(6, 40):
                    rows[i] += x[i, j]
                    columns[j] = T.max(columns[j], x[i, j])
                    if x[i, j] < groups[i, k * 5 + j // 8]:
                        groups[i, k * 5 + j // 8] = x[i, j]
                    T.reducer_update(single[1], x[i, j])
            for reducer in rows, columns, groups:
                T.finalize_reducer(reducer)
            T.finalize_reducer(single, result)
            for i in T.Parallel(6):
                rows[i] = rows[i] * 2
            for i, j in T.Parallel(6, 40):
                Y[turn, i, j] = rows[i] + 1000 * columns[j]
            T.copy(groups, Groups[turn, :, :])
            T.copy(result, Single[turn, :])
    """
    x = whole(2, 6, 120, dtype=np.int32, low=-50, high=50)
    y, groups, single = nans((2, 6, 40), np.int32), nans((2, 6, 15), np.int32), nans((2, 2), np.int32)
    launch(run, body, X=x, Y=y, Groups=groups, Single=single)
    assert_close(y, 2 * x.sum(2)[:, :, None] + 1000 * x.reshape(2, 18, 40).max(1)[:, None], 0)
    assert_close(groups, x.reshape(2, 6, 15, 8).min(3), 0)
    assert_close(single, [[5, 5 ^ np.bitwise_xor.reduce(part, None)] for part in x], 0)
    assert "atomic" not in messages(run)


def test_reducers_with_any_subscripts_and_lengths(run):
    body = """
        bins = T.alloc_reducer(8, T.float32, replication="all")
        total = T.alloc_reducer(2, T.float32, replication="all")
        T.clear(bins)
        T.clear(total)
        for i in T.Parallel(n):
            bins[Keys[i]] += X[i]
            total[0] += X[i]
        total[1] += X[T.get_thread_binding()]
        T.finalize_reducer(bins)
        T.finalize_reducer(total)
        T.copy(bins, Y[0:8])
        T.copy(total, Y[8:10])
    """
    x, keys, y = whole(1500), whole(1500, dtype=np.int32, low=0, high=7), nans(10, np.float32)
    launch(run, body, X=x, Keys=keys, Y=y, n=1300)
    assert_close(y, [*np.bincount(keys[:1300], x[:1300]), x[:1300].sum(), x[:128].sum()], 0)
    assert "an update of the fragment 'bins' is a slow atomic: its subscripts" in messages(run)


def test_a_tensors_layout_holds_in_its_own_kernel(run):
    body = """
        def tiled(t):
            return T.Layout(t.shape, lambda h, i, j: [i // 8, h, j // 8, j % 2, 4 * (i % 8) + j % 8 // 2])

        with T.Kernel(2, threads=64) as head:
            T.annotate_layout({Stored: tiled(Stored)})
            x = T.alloc_fragment((24, 16), T.float32)
            T.copy(X[head, 0, 0], x)
            T.copy(x, Stored[head, 0, 0])
            for i, j in T.Parallel(16, 16):
                T.atomic_add(Stored[head, i, j], x[i, j])
            Stored[head, 3, 19 + int(X[head, 0, 0])] = 99
        with T.Kernel(2, threads=64) as head:
            T.annotate_layout({Stored: tiled(Stored)})
            T.annotate_safe_value({Stored: -7})
            T.copy(Stored[head, 0:16, 0:20], Back[head, :, :])
        with T.Kernel(1, threads=64):
            T.copy(Stored, Raw)
    """
    x = whole(2, 16, 16, high=50)
    stored, back, raw = nans(x.shape, np.float32), nans((2, 16, 20), np.float32), nans(x.shape, np.float32)
    launch(run, body, X=x, Stored=stored, Back=back, Raw=raw)
    assert_close(raw, 2 * x.reshape(2, 2, 8, 2, 4, 2).transpose(1, 0, 3, 5, 2, 4).reshape(x.shape), 0)
    assert_close(back, np.pad(2 * x, ((0, 0), (0, 0), (0, 4)), constant_values=-7), 0)


def test_sync_grid_orders_all_blocks_and_keeps_what_they_hold(run):
    body = """
        t = T.get_thread_binding()
        kept, reused = T.alloc_shared(64, T.int32), T.alloc_fragment(64, T.int32)
        own, row = X[block, t], T.alloc_var(T.int32, 2 - block)
        T.copy(X[block, :], kept)
        T.copy(X[block, :], reused)
        T.copy(reused, Passed[block, :])
        T.sync_grid()
        T.copy(Passed[row, :], reused)
        for i in T.Parallel(64):
            Y[0, block, i] = reused[i] + 100 * kept[63 - i]
        T.sync_grid()
        Y[1, block, t] = Y[0, row, 0] + own
    """
    x, y = whole(3, 64, dtype=np.int32, high=40), nans((2, 3, 64), np.int32)
    launch(run, body, grid=3, threads=64, X=x, Passed=nans(x.shape, np.int32), Y=y)
    first = x[::-1] + 100 * x[:, ::-1]
    assert_close(y, [first, first[::-1, :1] + x], 0)


def test_tensors_at_addresses_from_a_table(run):
    if run.on_gpu:
        pytest.skip("the harness moves only arguments to the GPU")
    body = """
        source = T.make_tensor(Table[block, 0], (Table[block, 2], 24), T.float16)
        result = T.make_tensor(Table[block, 1], (16, 24), T.float32, strides=(1, 16))
        tile = T.alloc_shared((16, 24), T.float16)
        T.copy(source[0, 0], tile)
        T.copy(tile, result)
        Y[block, T.get_thread_binding()] = result[0, 23 - T.get_thread_binding()]
    """
    sources, results, y = (
        [whole(rows, 24, dtype=np.float16) for rows in (16, 5)],
        nans((2, 24, 16), np.float32),
        nans((2, 24)),
    )
    table = np.array(
        [(x.ctypes.data, out.ctypes.data, len(x)) for x, out in zip(sources, results, strict=True)]
    )
    launch(run, body, grid=2, threads=24, Table=table, Y=y)
    assert_close(results, [np.pad(x, ((0, 16 - len(x)), (0, 0))).T for x in sources], 0)
    assert_close(y, [x[0, ::-1] for x in sources], 0)


def test_idioms_of_factories(run):
    text = """
import logging, torch, tilelang
import numpy as np
import tilelang.language as T
from tvm import tir

jit, log, made = tilelang.jit(out_idx=[1]), logging.getLogger(__name__), None

def width():
    global made
    if made is None:
        made = int(np.ceil(np.log2(np.prod([3, 4]))))
    return made

@jit
def factory():
    n = tir.Var("n", "int32")
    log.info("building")

    @tilelang.transform.simplify_prim_func
    @T.prim_func
    def main(X: T.Tensor((n, width()), float), Y: T.Tensor((2, 32), torch.float), scale: float):
        for row in T.serial(2):
            with T.Kernel(1, threads=32, is_cpu=False, name="main"):
                t, flat = T.get_thread_binding(), T.decl_buffer((n * X.strides[0],), X.dtype, data=X.data)
                own, best = T.alloc_local(width(), float), T.alloc_local(1, float)
                T.annotate_layout({own: T.Fragment((4,), forward_fn=lambda i: (0, i)).replicate(2)})
                for i in T.vectorized(t * 4, t * 4 + 4):
                    bias = 3
                    own[i - t * 4] = flat[i]
                if T.max_value(T.int8) > 100:
                    best[0] = T.max(T.float32("-inf"), 1, dtype="float32")
                (T.reduce_abssum if row else T.reduce_max)(buffer=own, out=best, clear=False)
                Y[row, t] = best[0] * scale + bias

    return main.with_attr("global_symbol", "main")
"""
    x = whole(32, 4)
    assert_close(run(text, x, 2.0, sanitize=True), [x.max(1).clip(1) * 2 + 3, abs(x).sum(1) * 2 + 5], 0)


def philox(seed, counter, stream):
    key, words = divmod(seed, 2**32)[::-1], (*divmod(counter, 2**32)[::-1], *divmod(stream, 2**32)[::-1])
    for _ in range(10):
        (high0, low0), (high1, low1) = (
            divmod(0xD2511F53 * words[0], 2**32),
            divmod(0xCD9E8D57 * words[2], 2**32),
        )
        words = high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return words


def test_the_reference_gives_the_known_answers_of_random123():
    assert philox(0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox(*[2**64 - 1] * 3) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


def test_random_numbers_by_element_and_by_thread(run):
    body = """
        t = T.get_thread_binding()
        for i in T.Parallel(32):
            element = block * 32 + i
            Y[0, element] = T.randint(2**40 + 3, element, stream=7)
            Y[1, element] = T.rand(seed, element)
            Y[2, element] = T.randn(seed, element)
            Y[3, element] = T.philox(seed, element + 2**32)[3]
        T.rng_init(seed, off=3)
        for k in T.serial(3):
            Y[4 + k, block * 32 + t] = T.rng_rand()
        Y[7, block * 32 + t] = T.rng_rand_float()
        Y[8, block * 32 + t] = T.rng_rand_float(bit=64)
        for k in T.serial(2):
            Y[9 + k, block * 32 + t] = T.rng_rand_float(dist="normal")
    """
    y = nans((11, 64), np.float64)
    launch(run, body, grid=2, threads=32, Y=y, seed=11)
    own = np.array([philox(11, i, 0) for i in range(64)]).T // 256 / 2**24
    stream = np.array(
        [[word for counter in range(3) for word in philox(11, counter, t)] for t in range(64)]
    ).T
    uniform = (stream + 0.5) / 2**32
    radius, angle = np.sqrt(-2 * np.log(uniform[8])), math.tau * uniform[9]
    assert_close(y[0], [philox(2**40 + 3, i, 7)[0] for i in range(64)], 0)
    assert_close(y[1], own[0], 0)
    assert_close(y[2], np.sqrt(-2 * np.log(1 - own[0])) * np.cos(math.tau * own[1]), 1e-5)
    assert_close(y[3], [philox(11, i + 2**32, 0)[3] for i in range(64)], 0)
    assert_close(y[4:7], stream[3:6], 0)
    assert_close(y[7:], [*uniform[6:8], radius * np.sin(angle), radius * np.cos(angle)], 1e-5)


def test_the_tile_scheduler_visits_each_tile_once(run):
    body = """
        tiles = T.PersistentTileScheduler(3, 5, num_workers=4, swizzle_size=2)
        tiles.init(block)
        while tiles.valid():
            Y[tiles.m_idx, tiles.n_idx] = tiles.current_iter * 4 + block
            tiles.next_tile()
        for i, j in T.Persistent((3, 5), 4, block, num_stages=2):
            visit = T.alloc_buffer(1, T.int32)
            visit[0] = T.inline(lambda: block)()
            T.Assert(visit[0] < 4, "there are four blocks")
            Visitors[i, j] = visit[0]
    """
    y, visitors = nans((3, 5), np.int32), nans((3, 5), np.int32)
    launch(run, body, grid=4, threads=32, Y=y, Visitors=visitors)
    assert_close(visitors, np.arange(15).reshape(3, 5) % 4, 0)
    assert_close(y, [[0, 1, 6, 7, 12], [2, 3, 8, 9, 13], [4, 5, 10, 11, 14]], 0)


def printed(expression, target):
    imports = """
        import torch, tilelang, tvm
        from tilelang.carver.arch import driver
        from tilelang.contrib import nvcc
        from tilelang.language.fp8 import determine_fp8_type
        from tilelang.utils.sparse import get_e_factor
    """
    kernel = tlc.compile(source([imports, f"print({expression})"]), target=target)
    return next(one.message for one in kernel.program.diagnostics if one.location.line > 9)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("sm_90a", "True (9, 0) NVIDIA H100 132 None (9, 0) True float8_e4m3fn"),
        ("sm_80", "True (8, 0) NVIDIA A100 108 None (8, 0) False float8_e4m3fn"),
        ("gfx942", "True (9, 4) AMD MI300 304 6.0 (9, 4) False float8_e4m3fnuz"),
    ],
)
def test_the_target_answers_for_the_device(name, answers):
    questions = (
        "torch.cuda.is_available(), torch.cuda.get_device_capability(0), torch.cuda.get_device_name(), "
        "torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count, "
        "getattr(torch.version, 'hip', 1), nvcc.parse_compute_version(nvcc.get_target_compute_version()), "
        "nvcc.have_tma(None), determine_fp8_type()"
    )
    if tlc.gpu_count():
        pytest.skip("a GPU that is present gives its own count of multiprocessors")
    assert printed(questions, name) == answers


def test_tilelangs_questions_about_the_target():
    holds = {
        "sm_90a": "target_is_cuda check_cuda_availability is_hopper have_pdl have_fp8 have_bf16",
        "sm_80": "target_is_cuda check_cuda_availability target_is_ampere have_bf16",
        "gfx942": "target_is_hip check_hip_availability target_is_cdna",
        "gfx1100": "target_is_hip check_hip_availability target_is_rdna",
    }
    names = sorted(set(" ".join(holds.values()).split()))
    for target, wanted in holds.items():
        question = f"*(name for name in {names} if getattr(nvcc, name)(nvcc.determine_target()))"
        assert printed(question, target).split() == sorted(wanted.split())
    sizes = "get_shared_memory_per_block", "get_max_dynamic_shared_memory", "target_get_warp_size"
    assert printed(f"*(getattr(driver, name)() for name in {sizes})", "sm_90a") == f"49152 {227 * 1024} 32"


def test_annotations_in_the_body_can_ask_for_fast_math():
    for annotation, is_fast in (
        ("T.annotate_pass_configs({'tl.enable_fast_math': True})", True),
        ("T.annotate_compile_flags(['--use_fast_math'])", True),
        ("T.annotate_min_blocks_per_sm(2)", False),
    ):
        text = source(f"{annotation}\nX[block] = T.exp(X[block])", X=nans(1, np.float32))
        assert ("tlc::fast::exp" in tlc.compile(text).program.source) == is_fast


def test_facts_about_dtypes():
    ask = functools.partial(printed, target="sm_90a")
    names = "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"
    facts = [ml_dtypes.finfo(getattr(ml_dtypes, name, name)) for name in names]
    assert ask(f"[(f.max, f.min, f.eps, f.tiny) for f in map(torch.finfo, {names})]") == str(
        [tuple(map(float, (f.max, f.min, f.eps, f.tiny))) for f in facts]
    )
    sizes = (
        "T.dtype('half').bytes, torch.long.itemsize, tvm.DataType('int8').bits, tilelang.DataType(T.double)"
    )
    assert (
        ask(f"{sizes}, torch.iinfo(torch.int8).min, tilelang.math.next_power_of_2(5)")
        == "2 8 8 float64 -128 8"
    )
    assert ask("*map(get_e_factor, (T.float16, 'int8', T.float32), (T.int16, 'int32', T.int16))") == "16 32 8"


def test_tvms_methods_and_helpers(run):
    x, y = whole(4, 8), nans(8, "f4")
    body = """
    import textwrap, numpy as np
    from tilelang.utils.language import get_buffer_elems, is_fragment, is_shared
    from tvm import tirx
    scratch = T.alloc_buffer((1,))
    with T.Kernel(1):
        t, s = T.launch_thread("threadIdx.x", 128), T.alloc_shared((4, 8), T.float32)
        T.copy(X, s)
        T.tvm_storage_sync("shared")
        Y.vstore([0], s.vload([1, 2]))
        Y[1] = s.get_flattened_buffer()[get_buffer_elems(s) - 1]
        Y[2] = T.Tensor((3, 2), T.float32, s.data)[2, 1]
        Y[3] = T.call_intrin("float32", tirx.op.Op.get("tirx.fabs"), T.view(s, (32,), strides=(1,))[7])
        Y[4] = is_shared(s) + 2 * is_fragment(s) + 4 * isinstance(t, T.PrimExpr) + 8 * s.dtype.is_float4()
        Y[5] = len(textwrap.dedent("  a\\n   b")) + np.float32(np.iinfo(np.int32).bits)
        Y[6] = T.bind(T.tvm_thread_invariant(X[0, 0])).equal(X[0, 1])
        scratch[0] = X[3, 0]
    with T.Kernel(1):
        Y[7] = scratch[0]
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, [x[1, 2], x[3, 7], x[0, 5], abs(x[0, 7]), 5, 36, x[0, 0] == x[0, 1], x[3, 0]], 0)


def as_tilelang(run, body, **tensors):
    run(
        source(body, **tensors).replace("tlc.language", "tilelang.language"), *tensors.values(), sanitize=True
    )


@pytest.mark.parametrize("space", ["fragment", "shared"])
def test_iterations_that_share_an_element_read_back_their_own(run, space):
    x, y = whole(16, 64), nans((17, 64), "f4")
    body = f"""
    scale, unused = T.alloc_{space}(16, T.float32), T.alloc_{space}((0, 4), T.float32)
    for i, j in T.Parallel(16, 64):
        scale[i] = X[i, 0] + 1
        Y[i, j] = X[i, j] * scale[i]
    for j in T.Parallel(64):
        Y[16, j] = scale[j % 16] + unused.shape[0]
    """
    as_tilelang(run, body, X=x, Y=y)
    assert_close(y, np.r_[x * (x[:, :1] + 1), [np.tile(x[:, 0] + 1, 4)]], 0)


def test_narrow_integers_are_reinterpreted_at_their_own_width(run):
    codes, y = np.arange(16, dtype="u1"), nans((3, 16), "f4")
    body = """
    for i in T.Parallel(16):
        Y[0, i] = T.reinterpret((T.uint16(Codes[i]) | 112) << 7, T.bfloat16)
        small = T.reinterpret(Codes[i], T.float4_e2m1fn)
        Y[1, i], Y[2, i] = small, T.reinterpret(small, T.uint8)
    """
    as_tilelang(run, body, Codes=codes, Y=y)
    assert_close(y, [2.0 ** (codes - 15.0), codes.view(ml_dtypes.float4_e2m1fn).astype("f4"), codes], 0)


def test_copies_and_orders_of_containers(run):
    y = nans(3, "i4")
    body = """
    import copy, itertools
    rows = [[1], {"a": (2,)}]
    deep, shallow = copy.deepcopy(rows), copy.copy(rows)
    rows[0].append(3)
    Y[0] = len(deep[0]) + 10 * len(shallow[0]) + 100 * deep[1]["a"][0]
    Y[1] = int("".join(itertools.permutations("123")[3]))
    Y[2] = sum(a * b for a, b in itertools.combinations([2, 3, 5], 2)) + T.int32(4).value
    """
    launch(run, body, Y=y)
    assert_close(y, [221, 231, 35], 0)


def test_the_nth_set_bit(run):
    masks, bases = random().integers(0, 2**32, 64, np.uint32), random().integers(0, 32, 64, np.int32)
    offsets = random().integers(-9, 9, 64, np.int32)

    def nth(mask, base, offset):
        places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset < 0 else [base]
        return [*(place for place in places if mask >> place & 1), *[-1] * 9][max(abs(offset), 1) - 1]

    ((_, got),) = rows_of(run, ["T.__fns(m, b, o)"], "i4", M=masks, B=bases, O=offsets)
    assert_close(got, [*map(nth, masks.tolist(), bases.tolist(), offsets.tolist())], 0)


def test_rounding_to_tfloat32(run):
    x = np.r_[normal(60, dtype=np.float32), 1 + 2.0**-11, 1 + 3 * 2.0**-11, np.nan, np.inf].astype("f4")
    ((_, got),) = rows_of(run, ["T.cast(x, T.tfloat32, round='rn', sat=False)"], "f4", X=x)
    mantissa, exponent = np.frexp(x)
    assert_close(got, np.ldexp(np.rint(mantissa * 2048) / 2048, exponent), 0)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("from tilelang.intrinsics import TensorCoreIntrinEmitter as E\nE()", "write the product as T.gemm"),
        (
            "from tilelang import carver\ncarver.MatmulTemplate(M=1)",
            "list the configurations to try in @tlc.autotune",
        ),
        ("import os\nos.environ.get('X')", "make the setting a parameter"),
        ("T.create_barriers(4)", "take mbarriers from T.alloc_barrier"),
        ("T.view(T.alloc_shared(4, 'int'), strides=[2])", "takes no other strides"),
        ("for i in T.serial(2):\n  T.sync_grid()", "must stand directly in 'with T.Kernel"),
        ("T.rng_rand()", "needs a T.rng_init before it"),
        ("T.finalize_reducer(T.alloc_fragment(4, 'int'))", "must come from T.alloc_reducer"),
        ("for i, j in T.grid(2, 2):\n  break", "write them as T.serial loops"),
        ("with T.Then():\n  pass", "must stand inside 'with T.If"),
    ],
)
def test_what_is_refused_says_what_to_write(body, advice):
    with pytest.raises(tlc.Error, match=advice.replace("(", r"\(")):
        tlc.compile(source(body))


def test_all_unknown_words_are_reported_at_once():
    with pytest.raises(tlc.Error) as caught:
        tlc.compile(source("T.frobnicate(1)\nif block:\n  T.copyy(T.frobnicate, T.copy)\nT.vscale()"))
    found = [(one.location.line, one.message.split()[0]) for one in caught.value.diagnostics]
    assert found == [(5, "T.frobnicate"), (7, "T.copyy"), (8, "T.vscale")]

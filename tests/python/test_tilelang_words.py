"""The statements and idioms of TileLang and TVM, against NumPy, and the advice for those that tlc lacks."""

import ml_dtypes
import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import launch, source, whole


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


def test_annotations_in_the_body_can_ask_for_fast_math():
    for annotation, is_fast in (
        ("T.annotate_pass_configs({'tl.enable_fast_math': True})", True),
        ("T.annotate_compile_flags(['--use_fast_math'])", True),
        ("T.annotate_min_blocks_per_sm(2)", False),
    ):
        text = source(f"{annotation}\nX[block] = T.exp(X[block])", X=nans(1, np.float32))
        assert ("tlc::fast::exp" in tlc.compile(text).program.source) == is_fast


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

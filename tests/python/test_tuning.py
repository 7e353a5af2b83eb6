"""`@tlc.autotune`. On the simulator it checks and chooses as on a GPU, but times nothing."""

import multiprocessing
import os
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import ROOT, TLC

TOO_LARGE = {"block": 2**16}
WRONG = {"block": 32, "skipped": 1}
RIGHT = [{"block": 32}, {"block": 64}]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLC_CACHE_DIR", str(tmp_path))


@tlc.jit
def accumulate(X, Total, scale: T.float32 = 1.0, block=32, skipped=0, repeats=1):
    N = T.const("N")
    X: T.Tensor((N,), T.float32)
    Total: T.Tensor((N,), T.float32)
    Y = T.empty((N,), T.bfloat16)
    with T.Kernel(T.ceildiv(N, block) - skipped, threads=32) as x:
        staged = T.alloc_shared((block,), T.float32)
        for _ in T.serial(repeats):
            T.copy(X[x * block], staged)
            T.copy(staged, Y[x * block])
        for i in T.Parallel(block):
            Total[x * block + i] += scale * staged[i]
    return Y


def tuned(*configs, **options):
    return tlc.autotune(configs=configs, **options)(accumulate)


def operands():
    return np.arange(100, dtype=np.float32), np.ones(200, np.float32)[::-2]


def test_it_drops_what_cannot_fit_or_is_wrong_and_changes_the_arguments_once(capsys):
    function, (x, total) = tuned(TOO_LARGE, WRONG, *RIGHT), operands()
    function(x, total, 2.0)
    assert list(total) == list(1 + 2 * x)
    assert function.best == RIGHT[0]
    too_large, wrong, *right = (trial.problem for trial in function.trials)
    assert ("shared memory" in too_large, "differs from most" in wrong, right) == (True, True, ["", ""])
    assert "tuning accumulate [4/4] block=64: runs" in capsys.readouterr().err


def test_it_remembers_each_kind_of_call():
    x, total = operands()
    tuned(WRONG, *RIGHT)(x, total, 2.0)
    again = tuned(WRONG, *RIGHT)
    again(x, total, 3.0)
    assert (again.best, again.trials) == (RIGHT[0], [])
    again(x[:50], total[:50])
    assert len(again.trials) == 3
    assert "tuning of accumulate: block=32" in subprocess.check_output([TLC, "cache"], text=True)


def test_a_key_joins_kinds():
    function, (x, total) = tuned(*RIGHT, key=lambda x, total: x.size // 1000), operands()
    function(x, total)
    function.trials = []
    function(x[:50], total[:50])
    assert function.trials == []


def test_a_reference_settles_a_tie():
    with pytest.raises(tlc.Error, match="gives one result with .* and another with"):
        tuned(WRONG, RIGHT[0])(*operands())
    function = tuned(WRONG, WRONG, RIGHT[1], reference=lambda x, total: (total + x, x))
    function(*operands())
    assert function.best == RIGHT[1]


def test_any_executor_compiles():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        function = tuned(TOO_LARGE, *RIGHT, executor=executor, progress=None)
        function(*operands())
    assert [trial.microseconds for trial in function.trials] == [None, 0, 0]


def test_a_dask_cluster_compiles_though_a_worker_dies():
    distributed = pytest.importorskip("distributed")
    configs = [TOO_LARGE, *({"block": 32 * (n + 1)} for n in range(8))]
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())

        def kill_midway(name, done, count, trial):
            if done == 1:
                os.kill(victim, signal.SIGKILL)

        function = tuned(*configs, executor=client.get_executor(), progress=kill_midway)
        function(*operands())
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert [trial.microseconds for trial in function.trials] == [None] + [0] * 8


def test_a_factory_is_tuned_when_its_kernel_is_called():
    @tlc.autotune(configs=[{"threads": 4096}, {"threads": 64}])
    @tlc.jit(out_idx=[1])
    def negator(size, threads):
        @T.prim_func
        def main(X: T.Tensor((size,), T.int32), Y: T.Tensor((size,), T.int32)):
            with T.Kernel(1, threads=threads):
                for i in T.Parallel(size):
                    Y[i] = -X[i]

        return main

    assert list(negator(3)(np.arange(3, dtype=np.int32))) == [0, -1, -2]
    assert negator.best == {"threads": 64}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, total: tuned(), "one or more dicts"),
        (lambda x, total: tuned({"blcok": 1})(x, total), "(?s)no configuration of 'accumulate' works.*blcok"),
        (lambda x, total: tuned(*RIGHT)(x.astype(np.int8), total), "'X' has dtype int8"),
        (lambda x, total: tuned(*RIGHT)(x), "missing its argument 'Total'"),
        (
            lambda x, total: tlc.compile(accumulate).specialize(x, total, 1.0).measure(x, total, 1.0),
            "needs a GPU",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tlc.Error, match=message):
        call(*operands())


@pytest.mark.gpu
def test_on_a_gpu_it_times_what_it_keeps():
    import torch

    x, total = torch.randn(2**16, device="cuda"), torch.zeros(2**16, device="cuda")
    function = tuned(TOO_LARGE, WRONG, {"block": 64, "repeats": 100}, *RIGHT)
    for _ in range(3):
        y = function(x, total)
    assert torch.equal(y, x.bfloat16())
    assert torch.equal(total, x + x + x)
    fastest = min(
        (trial for trial in function.trials if trial.microseconds), key=lambda trial: trial.microseconds
    )
    assert function.best == fastest.config


@pytest.mark.gpu
def test_bench_prints_a_time():
    words = [TLC, "bench", ROOT / "examples" / "matmul.py", "-DM=1024", "-DN=1024", "-DK=1024"]
    number, unit = subprocess.check_output(words, text=True).split()
    assert (float(number) > 0, unit) == (True, "us")

"""TileLang's reducers, which collect updates from any iteration of a parallel loop."""

import numpy as np

from harness import assert_close, nans
from programs import launch, messages, whole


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

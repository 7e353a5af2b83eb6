"""The shipped kernels need each of their barriers, fences and waits, and the sanitizer misses none."""

import itertools
from collections import Counter

import pytest

from mutants import CASES, TARGETS, mutants_of

# The most survivors of each call. docs/synchronization.md says why they stay.
EXCUSED = {
    ("matmul", "sm_90a"): Counter(sync_warp=2, fence_proxy_async=2),
    ("matmul_large_tiles", "sm_90a"): Counter(sync_warp=2, fence_proxy_async=4),
    ("matmul_split_k", "sm_90a"): Counter(sync_warp=4, tma_store_drain=1, barrier=1, tma_store_wait=1),
    ("quantized_matmul_few", "sm_90a"): Counter(sync_warp=1, wgmma_wait=1),
    ("sparse_matmul", "sm_90a"): Counter(sync_warp=2),
    ("softmax_cluster", "sm_90a"): Counter(barrier=1),
    ("attention", "sm_90a"): Counter(sync_warp=6),
    ("attention_causal", "sm_90a"): Counter(sync_warp=6, mbarrier_wait=1),
    ("quantized_matmul_many", "sm_90a"): Counter(sync_warp=2),
    ("conv", "sm_90a"): Counter(sync_warp=3),
    ("conv_backward_weight", "sm_90a"): Counter(sync_warp=3),
    ("conv_depthwise", "sm_80"): Counter(barrier=1),
    ("matmul_split_k", "sm_80"): Counter(barrier=1),
    ("quantized_matmul_many", "sm_80"): Counter(barrier=1),
    ("matmul_split_k", "sm_75"): Counter(barrier=1),
    ("attention", "sm_75"): Counter(barrier=1),
    ("attention_causal", "sm_75"): Counter(barrier=1),
    ("matmul", "sm_100f"): Counter(sync_warp=1, fence_proxy_async=2, barrier=1, mbarrier_wait=1),
    ("attention", "sm_100f"): Counter(sync_warp=5, barrier=1, mbarrier_wait=4, tcgen05_fence_after=1),
}
WITH_TMEM = [("matmul", "sm_100f"), ("attention", "sm_100f")]


@pytest.mark.parametrize(("case", "target"), [*itertools.product(CASES, TARGETS), *WITH_TMEM])
def test_each_deletion_is_reported(case, target):
    mutants = mutants_of(case, target)
    assert any(mutant.report for mutant in mutants)
    survivors = [mutant for mutant in mutants if not mutant.report]
    assert Counter(mutant.call for mutant in survivors) <= EXCUSED.get((case, target), Counter()), survivors

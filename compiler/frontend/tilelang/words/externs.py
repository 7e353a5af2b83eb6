"""The functions of TileLang's C++ headers that kernels call by name. Template arguments come first."""

from tilelang import run_at

import tlc.language as T


def shuffle(word):
    return lambda mask, value, lane: word(value, lane, mask=mask)


def atomic(word, return_prev=False):
    """The last argument counts the memory orders as libcu++ does, whose `consume` acquires."""
    orders = "relaxed", "acquire", "acquire", "release", "acq_rel", "seq_cst"
    return lambda pointer, value, order=0: word(
        run_at(pointer, 1)[0], value, memory_order=orders[order], return_prev=return_prev
    )


def derived(*arguments):
    """tlc places these by itself."""


FUNCTIONS = {
    "__syncthreads": T.sync_threads,
    "__syncwarp": T.sync_warp,
    "AtomicAdd": atomic(T.atomic_add),
    "AtomicMax": atomic(T.atomic_max),
    "AtomicMin": atomic(T.atomic_min),
    "AtomicAddRet": atomic(T.atomic_add, True),
    "AtomicMaxRet": atomic(T.atomic_max, True),
    "AtomicMinRet": atomic(T.atomic_min, True),
    "AtomicAddx2": T.atomic_addx2,
    "AtomicAddx4": T.atomic_addx4,
    "DP4A": lambda *pointers: T.dp4a(*(run_at(pointer, 1)[0] for pointer in pointers)),
    "tl::shfl_sync": shuffle(T.shfl_sync),
    "tl::shfl_xor_sync": shuffle(T.shfl_xor),
    "tl::shfl_up_sync": shuffle(T.shfl_up),
    "tl::shfl_down_sync": shuffle(T.shfl_down),
    "tl::warp_reduce_sum": T.warp_reduce_sum,
    "tl::warp_reduce_max": T.warp_reduce_max,
    "tl::warp_reduce_min": T.warp_reduce_min,
    "tl::warp_reduce_bitand": T.warp_reduce_bitand,
    "tl::warp_reduce_bitor": T.warp_reduce_bitor,
    "tl::get_lane_idx": T.get_lane_idx,
    "tl::get_warp_idx": T.get_warp_idx,
    "tl::get_warp_idx_sync": T.get_warp_idx,
    "tl::get_warp_group_idx": T.get_warp_group_idx,
    "tl::tl_shuffle_elect": T.shuffle_elect,
    "tl::__sync_thread_partial": T.sync_threads,
    "tl::__named_barrier_arrive": T.named_barrier_arrive,
    "tl::cp_async_commit": T.ptx_commit_group,
    "tl::cp_async_wait": T.ptx_wait_group,
    "tl::wait_wgmma": T.wait_wgmma,
    "tl::warpgroup_wait": T.wait_wgmma,
    "tl::warpgroup_reg_alloc": T.inc_max_nreg,
    "tl::warpgroup_reg_dealloc": T.dec_max_nreg,
    "tl::fence_proxy_async": T.fence_proxy_async,
    "tl::cluster_sync": T.cluster_sync,
    "tl::block_rank_in_cluster": T.block_rank_in_cluster,
    "tl::fast_rcp": T.fast_rcp,
    "tl::fast_max": T.max,
    "tl::fast_min": T.min,
    "tl::pow_of_int": lambda exponent, base: base**exponent,
    "tl::warpgroup_arrive": derived,
    "tl::warpgroup_commit_batch": derived,
    "tl::warpgroup_fence_operand": derived,
    "tl::fence_barrier_init": derived,
    "tl::tma_store_arrive": derived,
    "tl::tma_store_wait": derived,
}


def find(name):
    """A function of the call's arguments, or None."""
    function, _, rest = name.partition("<")
    constants = [word.strip() for word in rest.rstrip(">").split(",")]
    leading = [int(word) for word in constants if word.isdigit()]
    return (lambda *arguments: FUNCTIONS[function](*leading, *arguments)) if function in FUNCTIONS else None

"""`tlc.ops.attention`, and its choice of tiles."""

from typing import Any

from tlc._runtime.tensors import multiprocessors
from tlc.arithmetic import cdiv
from tlc.kernels import attention as attention_kernel
from tlc.ops._operands import HALVES, best_family, common_dtype
from tlc.ops._overrides import check_overrides, flag, real
from tlc.reports import Error

FEW_QUERIES = 128
# What starting and ending a block, and merging parts, cost; as the number of keys that take as long.
BLOCK_KEYS, MERGE_KEYS = 400, 600


def attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool = False,
    scale: float | None = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """softmax(scale * q k^T) v over [batch, heads, length, dim]. With `causal`, query i sees keys 0 to i.

    k and v may have fewer heads: neighbouring heads of q then share one. `scale` defaults to 1 / sqrt(dim).
    """
    check_overrides(attention, parameters, "block_Q", "block_K", "splits", "stages", "threads")
    causal = flag("attention", "causal", causal)
    scale = None if scale is None else real("attention", "scale", scale)
    dtype = common_dtype("attention", HALVES, q=q, k=k, v=v)
    if not q.ndim == k.ndim == v.ndim == 4 or 0 in (k.shape[1], q.shape[3]) or q.shape[1] % k.shape[1]:
        raise Error(
            "attention needs [batch, heads, length, dim], with q's heads a multiple of k's, "
            f"but q is {tuple(q.shape)}, k is {tuple(k.shape)} and v is {tuple(v.shape)}"
        )
    batch, heads, queries, dim = q.shape
    if not causal and queries < FEW_QUERIES:  # Heads that share their keys then share a tile too.
        heads, queries = k.shape[1], heads // k.shape[1] * queries
    family, processors = best_family(q, target), multiprocessors(q)
    block_q, block_k, threads = _tiles(queries, dim, family)
    blocks = batch * heads * cdiv(queries, block_q)
    splits = 1 if causal else _splits(blocks, k.shape[2], processors)
    # Few queries are bound by memory, which is fastest with 64 KiB in flight on nearly every multiprocessor.
    # With wider heads, two such blocks would leave each thread too few registers for one wgmma.
    streams = (
        family == "wgmma" and block_q == 64 and 128 <= dim <= 192 and blocks * splits >= 0.9 * processors > 0
    )
    defines = {
        "dtype": dtype,
        "causal": causal,
        "scale": dim**-0.5 if scale is None else scale,
        "block_Q": block_q,
        "block_K": block_k,
        "threads": threads,
        "splits": splits,
        "stages": 1 if streams else 2,
    }
    kernel = attention_kernel.attention.with_options(target=target, fast_math=True)
    if heads == q.shape[1]:
        return kernel(q, k, v, **defines | parameters)
    return kernel(q.reshape(batch, heads, queries, dim), k, v, **defines | parameters).reshape(q.shape)


def _tiles(queries: int, dim: int, family: str) -> tuple[int, int, int]:
    """Queries, keys and threads. They spill no registers, and without wgmma take at most 64 KiB."""
    if dim > 320:
        return 16 if dim > 384 else 32, 16, 256
    if family == "wgmma" and (queries <= 64 or dim > 256):
        return 64, 128 if dim <= 128 else 64, 128
    if family == "wgmma":
        return (192, 128, 384) if dim <= 64 else (128, 128, 256) if dim <= 128 else (128, 64, 256)
    if family == "wmma":
        return (128, 32, 256) if dim <= 128 else (64, 16, 256)
    return 64, 64 if dim <= 128 else 16, 256 if family == "mfma" else 128  # Four waves.


def _splits(blocks: int, keys: int, processors: int) -> int:
    """A power of two, so that a growing cache of keys compiles few programs."""
    if blocks >= 2 * processors:
        return 1

    def cost(splits: int) -> float:
        return cdiv(blocks * splits, processors) * (keys / splits + BLOCK_KEYS) + MERGE_KEYS * (splits > 1)

    return min((1, 2, 4, 8, 16, 32, 64), key=cost)

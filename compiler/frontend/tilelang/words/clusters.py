"""A block's place in its cluster, whose blocks are numbered with x fastest."""

import math

import tlc.language as T


def get_cluster_size():
    return math.prod(T.get_cluster_dims())


def get_cluster_id(dim=0):
    return T.get_block_binding(dim) // T.get_cluster_dims()[dim]


def get_cluster_ids():
    return [get_cluster_id(dim) for dim in (0, 1, 2)]


def get_cluster_extent(dim=0):
    return T.ceildiv(T.get_block_extent(dim), T.get_cluster_dims()[dim])


def get_cluster_extents():
    return [get_cluster_extent(dim) for dim in (0, 1, 2)]


def block_rank_in_cluster():
    rank = 0
    for index, count in reversed([*zip(T.get_block_bindings(), T.get_cluster_dims(), strict=True)]):
        rank = rank * count + index % count
    return rank


def multicast(src, dst, mask):
    """The first block of the mask loads, and passes the tile on. Those outside the mask load their own."""
    first, *others = [rank for rank in tuple(range(get_cluster_size())) if mask >> rank & 1]
    rank = block_rank_in_cluster()
    T.cluster_sync()
    if rank == first or mask >> rank & 1 == 0:
        T.copy(src, dst)
    if rank == first:
        for other in others:
            T.copy_cluster(dst, dst, dst_block=other)
    T.cluster_sync()

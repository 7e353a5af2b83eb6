"""Cuts a matrix's rows into groups, and those into tiles, from cumulative ends that only the device knows."""

import tlc
import tlc.language as T

CHUNK = 256


@tlc.jit
def list_tiles(Ends, rows: T.int32, height: T.int32, most: T.int32, end_type=T.int32):
    """Gives each group's first row and then the last one's end; each tile's group, first row and end; and
    the number of tiles, which is at `most`. Groups of 5, 0 and 2 rows, with a `height` of 4, have

        Starts  0 5 5 7        Tiles  (0, 0, 4) (0, 4, 5) (2, 5, 7)        Count  3

    An end is raised to the one before it and limited to `rows`, so other kernels can trust these tables.
    """
    groups = T.dynamic("groups")
    Ends: T.Tensor((groups,), end_type)
    Starts = T.empty((groups + 1,), T.int32)
    Tiles = T.empty((most, 3), T.int32)
    Count = T.empty((1,), T.int32)

    with T.Kernel(1, threads=CHUNK):
        # Element 0 of each carries the total of the chunks before.
        ends, counts = T.alloc_shared((CHUNK + 1,), T.int32), T.alloc_shared((CHUNK + 1,), T.int32)
        ends[0], counts[0], Starts[0] = 0, 0, 0
        for chunk in T.serial(0, groups, CHUNK):
            for i in T.Parallel(CHUNK):
                ends[i + 1] = T.clamp(Ends[chunk + i], 0, rows)
            T.cummax(ends)
            for i in T.Parallel(CHUNK):
                counts[i + 1] = T.ceildiv(ends[i + 1] - ends[i], height)
            T.cumsum(counts)
            for i in T.Parallel(CHUNK):
                Starts[chunk + i + 1] = ends[i + 1]
                for tile in T.serial(counts[i], counts[i + 1]):
                    first = ends[i] + (tile - counts[i]) * height
                    Tiles[tile, 0], Tiles[tile, 1] = chunk + i, first
                    Tiles[tile, 2] = T.min(first + height, ends[i + 1])
            ends[0], counts[0] = ends[CHUNK], counts[CHUNK]
        Count[0] = counts[0]
    return Starts, Tiles, Count

"""Reductions and scans with any associative function. Its operands are never swapped.

`sources` and `results` are tuples of tiles. Where they have several, `combine` takes and gives tuples.
"""

import math
import operator

from tlc._words.tiles import in_registers, in_shared, replaced

import tlc
import tlc.language as T


def get(tiles, at):
    return tuple(tile[at] for tile in tiles)


def put(tiles, at, values):
    for tile, value in zip(tiles, values, strict=True):
        tile[at] = value


def apply(combine, earlier, later):
    if len(earlier) == 1:
        return (combine(earlier[0], later[0]),)
    combined = combine(earlier, later)
    if not isinstance(combined, (tuple, list)) or len(combined) != len(earlier):
        raise ValueError(f"'combine' must give a tuple of {len(earlier)} numbers, one for each tile")
    return combined


def reduce(sources, results, combine, dim, clear):
    """Joins neighbours until one is left, so that the first steps stay within a thread."""
    parts = [in_registers(source, result.dtype) for source, result in zip(sources, results, strict=True)]
    shape = parts[0].shape
    while (length := shape[dim]) > 1:
        shape = replaced(shape, dim, tlc.cdiv(length, 2))
        joined = [T.alloc_fragment(shape, part.dtype) for part in parts]
        for (*at,) in T.Parallel(*shape):
            left, right = replaced(at, dim, 2 * at[dim]), replaced(at, dim, 2 * at[dim] + 1)
            if length % 2 == 0 or right[dim] < length:
                put(joined, at, apply(combine, get(parts, left), get(parts, right)))
            else:
                put(joined, at, get(parts, left))
        parts = joined
    if not clear:
        before = [T.alloc_fragment(shape, part.dtype) for part in parts]
        for result, old in zip(results, before, strict=True):
            T.copy(result, old)
        for (*at,) in T.Parallel(*shape):
            put(parts, at, apply(combine, get(before, at), get(parts, at)))
    for part, result in zip(parts, results, strict=True):
        T.copy(part, result)


def scan(sources, results, combine, dim, reverse, threads):
    """Each thread scans a run, a tree scans the runs' ends, and the rest take in the end before them."""
    tiles = [in_shared(source, result.dtype) for source, result in zip(sources, results, strict=True)]
    shape = tiles[0].shape
    length = shape[dim]
    run = min(
        length, max(tlc.cdiv(math.prod(shape), threads), 4) | 1
    )  # An odd length spreads over the banks.

    def take_in(at, earlier, later):
        earlier, later = (replaced(at, dim, length - 1 - k if reverse else k) for k in (earlier, later))
        put(tiles, later, apply(combine, get(tiles, earlier), get(tiles, later)))

    for (*at,) in T.Parallel(*replaced(shape, dim, tlc.cdiv(length, run))):
        for k in T.serial(at[dim] * run + 1, min(at[dim] * run + run, length)):
            take_in(at, k - 1, k)
    for level in T.serial((length // run - 1).bit_length()):
        for (*at,) in T.Parallel(*replaced(shape, dim, length // run)):
            if at[dim] >> level & 1:
                take_in(at, (at[dim] >> level << level) * run - 1, at[dim] * run + run - 1)
    if run < length:
        for (*at,) in T.Parallel(*shape):
            if at[dim] >= run and at[dim] % run != run - 1:
                take_in(at, at[dim] // run * run - 1, at[dim])
    for tile, result in zip(tiles, results, strict=True):
        T.copy(tile, result)


def spread_nan(src, dst, dim, clear, reduce_numbers, in_thread):
    """`reduce_numbers` ignores NaN, so a second reduction finds the lines that have one."""
    allocate, over = (T.alloc_local, T.grid) if in_thread else (T.alloc_fragment, T.Parallel)
    numbers = src if in_thread else in_registers(src)
    marks = allocate(src.shape, T.int32)
    found = allocate(replaced(src.shape, dim, 1), T.int32)
    extreme = allocate(found.shape, dst.dtype)
    for (*at,) in over(*src.shape):
        marks[at] = T.isnan(numbers[at])
    if not clear:
        T.copy(dst, extreme)
        for (*at,) in over(*found.shape):
            found[at] = T.isnan(extreme[at])
    T.reduce_max(marks, found, dim, clear)
    reduce_numbers(numbers, extreme, dim, clear)
    for (*at,) in over(*found.shape):
        if found[at]:
            extreme[at] = float("nan")
    T.copy(extreme, dst)


def reduce_in_thread(src, dst, kind, dim, clear):
    """Each thread reduces its own local buffer."""
    combine = {"sum": operator.add, "max": T.max, "min": T.min}.get(kind.removeprefix("abs"))
    combine = combine or {"bitand": operator.and_, "bitor": operator.or_, "bitxor": operator.xor}[kind]
    kept = replaced(src.shape, dim, 1)
    results = T.alloc_local(kept, dst.dtype)
    if not clear:
        T.copy(dst, results)
    for line in T.unroll(math.prod(kept)):
        at = T.index_to_coordinates(line, kept)
        for step in T.unroll(src.shape[dim]):
            term = T.cast(src[replaced(at, dim, step)], dst.dtype)
            term = abs(term) if kind.startswith("abs") else term
            results[at] = term if clear and step == 0 else combine(results[at], term)
    T.copy(results, dst)

"""Deals tiles of unequal length to blocks that stay resident."""

import tlc.language as T


def take_turns(worker, workers, count, visit):
    """Deals `count` tiles back and forth, so that if they go from long to short, each worker gets as much."""

    def seat(turn):
        return worker if turn % 2 == 0 else workers - 1 - worker

    for turn in T.serial(count // workers + (1 if seat(count // workers) < count % workers else 0)):
        visit(turn * workers + seat(turn))


def draw_tickets(worker, workers, count, Drawn, visit):
    """A worker takes the next tile as soon as it is free."""
    ticket = T.alloc_shared((1,), T.int32)
    tile = T.alloc_var(T.int32, init=worker)
    while tile < count:
        visit(int(tile))
        if T.get_thread_binding() == 0:
            ticket[0] = T.atomic_add(Drawn[0], 1, return_prev=True)
        tile = workers + ticket[0]


def deal(count, workers, tickets, threads, visit):
    """Launches a kernel that calls `visit(tile)` for each. Without `workers`, each tile has a block."""
    if tickets:
        Drawn = T.alloc_global((1,), T.int32)
        with T.Kernel(1, threads=64):
            Drawn[0] = 0
    with T.Kernel(T.min(workers, count) if workers else count, threads=threads) as block:
        if tickets:
            draw_tickets(block, workers, count, Drawn, visit)
        elif workers:
            take_turns(block, workers, count, visit)
        else:
            visit(block)

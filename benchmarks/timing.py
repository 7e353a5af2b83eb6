"""Times two GPU functions side by side. Tuning scripts may import it.

A GPU throttles within seconds under load, so only a ratio of times taken in turn is worth keeping.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Call = Callable[..., Any]
Inputs = Sequence[Any]

ROUNDS = 21
L2_MULTIPLE = 4  # The inputs that a graph cycles through are this many times the size of L2.
FEWEST_CALLS, MOST_SETS = 4, 256


@dataclass(frozen=True)
class Timing:
    """Medians over the rounds. `ratio` is peer time / tlc time, taken within each round."""

    ratio: float
    tlc_us: float
    peer_us: float

    @staticmethod
    def of(pairs: Sequence[tuple[float, float]]) -> "Timing":
        """From a (tlc, peer) pair of microseconds for each round."""
        ours, peers = zip(*pairs, strict=True)
        ratio = statistics.median(peer / our for our, peer in pairs)
        return Timing(ratio, statistics.median(ours), statistics.median(peers))


def input_sets(make: Callable[[], Inputs]) -> list[Inputs]:
    """Enough sets of inputs that none is still in L2 when its turn comes again."""
    import torch

    first = make()
    l2_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    count = L2_MULTIPLE * l2_bytes // sum(tensor.nbytes for tensor in first) + 1
    return [first, *(make() for _ in range(min(count, MOST_SETS) - 1))]


class Graph:
    """Calls that cycle through the input sets. `result` is what the last call returns.

    They are replayed from a CUDA graph, or if not `captured` made again, which suits only long calls.
    """

    def __init__(self, call: Call, sets: Sequence[Inputs], captured: bool = True) -> None:
        import torch

        for _ in range(2):  # Compiling and tuning cannot be captured.
            self.result = call(*sets[0])
        torch.cuda.synchronize()
        self._call, self._sets = call, sets  # The graph holds their addresses.
        self._calls = max(len(sets), FEWEST_CALLS)
        self._replay: Callable[[], None] = self._call_all
        if captured:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self._call_all()
            self._replay = graph.replay

    def _call_all(self) -> None:
        for index in range(self._calls):
            self.last_inputs = self._sets[index % len(self._sets)]
            self.result = self._call(*self.last_inputs)

    def microseconds(self) -> float:
        """The time of one call, measured over one replay."""
        import torch

        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._replay()  # Keeps the GPU busy while the host queues the timed replay.
        start.record()
        self._replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / self._calls


def alternate(ours: Graph, peer: Graph, rounds: int = ROUNDS) -> Timing:
    """The two take turns at going first."""
    pairs = []
    for index in range(rounds):
        order = (ours, peer) if index % 2 else (peer, ours)
        times = {graph: graph.microseconds() for graph in order}
        pairs.append((times[ours], times[peer]))
    return Timing.of(pairs)


def compare(ours: Call, peer: Call, make: Callable[[], Inputs], rounds: int = ROUNDS) -> Timing:
    """Times two functions of the CUDA tensors that `make` returns. It checks no result."""
    sets = input_sets(make)
    return alternate(Graph(ours, sets), Graph(peer, sets), rounds)

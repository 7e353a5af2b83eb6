"""The profiler inside a kernel. The simulator's clock counts stamps, so the tests are of order and number."""

import json
import sys
from collections import Counter

import numpy as np
import pytest

import tlc
from harness import ROOT, TLC, assert_close, normal, output_of
from programs import check, source, whole

EXAMPLE = ROOT / "examples" / "matmul.py"
TILES = {"block_N": 64, "stages": 3}
LARGE = {"M": 4096, "N": 4096, "K": 4096}
ATTENTION = {"kernel": "attention", "defines": {"heads": 16, "key_heads": 16, "dim": 128}}

NESTED = """
    tile = T.alloc_shared(256, T.float32)
    for i in range(3):
        for j in range(i):
            T.copy(X[block, :], tile)
            for n in T.Parallel(256):
                Y[block, n] += tile[255 - n]
                Y[block, n] += j
        if i == 1:
            T.fill(Z[block, :], 1)
"""


def trace_nested(run, grid=1, threads=128, **options):
    arrays = {name: whole(grid, 256) for name in "XYZ"}
    with tlc.record_traces(**options) as traces:
        check(run, NESTED, grid, threads, **arrays)
    (trace,) = traces
    return trace


def story(trace, track):
    """Each span's kind, and the start of its line."""
    sites = (trace.sites[site] for site, _, _ in track.spans)
    return [(site.kind, site.location.text.strip()[:6]) for site in sites]


def assert_nested(spans):
    """Perfetto takes the spans of one track only if each lies wholly inside or outside any other."""
    ends, now = [], 0
    for begin, end in spans:
        assert now <= begin <= end < 2**31
        ends = [other for other in ends if other > begin]
        assert end <= min(ends, default=end)
        ends, now = [*ends, end], begin


def test_spans_follow_the_source(run):
    trace = trace_nested(run)
    (track,) = trace.tracks
    outer, fill = ("loop", "for i "), ("work", "T.fill")
    inner = [("loop", "for j "), ("work", "T.copy"), ("work", "for n ")]
    told = [span for span in story(trace, track) if span in (outer, fill, *inner)]
    assert told == [outer, outer, *inner, fill, outer, *inner, *inner]
    assert story(trace, track).count(("barrier", "Y[bloc")) == 3
    assert ("work", "Y[bloc") not in story(trace, track)
    assert_nested(span[1:] for span in track.spans)
    assert track.complete
    assert not trace.warnings


def test_only_loops(run):
    trace = trace_nested(run, lines=False)
    (track,) = trace.tracks
    assert story(trace, track) == [("loop", f"for {name} ") for name in "iijijj"]
    assert_nested(span[1:] for span in track.spans)
    assert track.complete


@pytest.mark.parametrize(("grid", "threads", "warpgroups"), [(2, 32, 1), (5, 160, 2), (3, 384, 3)])
def test_each_warpgroup_of_the_first_blocks_has_a_track(run, grid, threads, warpgroups):
    trace = trace_nested(run, grid, threads, blocks=3)
    assert [(track.block, track.warpgroup) for track in trace.tracks] == [
        (block, warpgroup) for block in range(min(grid, 3)) for warpgroup in range(warpgroups)
    ]
    assert len({tuple(story(trace, track)) for track in trace.tracks}) == 1


def test_a_track_without_room_ends_early(run):
    trace = trace_nested(run, grid=2, stamps=5)
    assert [track.complete for track in trace.tracks] == [False, False]
    assert sum(kind != "loop" for kind, _ in story(trace, trace.tracks[0])) == 4
    (warning,) = trace.warnings
    assert "2 of 2 tracks end early, after their 5 stamps" in warning


@pytest.mark.parametrize("target", ["sm_90a"])
def test_roles_and_their_waits(run):
    a, b = normal(128, 448), normal(448, 64)
    with tlc.record_traces() as traces:
        assert_close(run(EXAMPLE, a, b, defines=TILES, sanitize=True), a.astype(np.float64) @ b, 1e-3)
    (trace,) = traces
    kinds = {(t.role, t.warpgroup): Counter(kind for kind, _ in story(trace, t)) for t in trace.tracks}
    assert sorted(kinds) == [("consumer", 0), ("consumer", 1), ("producer", 0)]
    assert kinds["producer", 0]["wait for a free slot"] == 7
    assert kinds["consumer", 1]["wait for a full slot"] == 7
    assert kinds["consumer", 1]["wait for products"] >= 7
    assert min(track.spans[0][1] for track in trace.tracks) == 0
    for track in trace.tracks:
        assert_nested(span[1:] for span in track.spans)


def test_each_kernel_of_a_program_is_traced(run):
    text = """import tlc
import tlc.language as T
@tlc.jit
def twice(X, step: T.float32):
    X: T.Tensor((2, 32), T.float32)
    Between = T.alloc_global((2, 32), T.float32)
    with T.Kernel(2, threads=32) as row:
        for j in T.Parallel(32):
            Between[row, j] = X[row, j] + step
    Y = T.empty(32, T.float32)
    with T.Kernel(1, threads=32):
        for j in T.Parallel(32):
            Y[j] = Between[0, j] * Between[1, j]
    return Y
"""
    x = whole(2, 32)
    with tlc.record_traces() as traces:
        assert_close(run(text, x, 1.0, sanitize=True), (x + 1).prod(0), 0)
    (trace,) = traces
    first, second = (launch.entry for launch in run.program.launches)
    lines = [(t.kernel, t.block, trace.sites[t.spans[0][0]].location.line) for t in trace.tracks]
    assert lines == [(first, 0, 8), (first, 1, 8), (second, 0, 12)]


def test_tracing_leaves_the_program_as_it_was(tmp_path):
    x = whole(64)
    kernel = tlc.compile(source("T.fill(X, 1)", X=x))
    kernel.save(tmp_path / "before", binaries=False)
    with tlc.record_traces():
        kernel(x)
    kernel.with_stamps().save(tmp_path / "after", binaries=False)
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert "stamp" not in kernel.source
    assert "tlc::stamp" in kernel.with_stamps().source
    with tlc.record_traces(), pytest.raises(tlc.Error, match="a saved program cannot be traced"):
        tlc.load(tmp_path / "after")(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocks": 0}, "'blocks' must be"),
        ({"stamps": 2**31}, "'stamps' must be"),
        ({"blocks": 2**20}, "product at most"),
    ],
)
def test_bad_limits_are_refused(options, message):
    x = whole(64)
    with pytest.raises(tlc.Error, match=message), tlc.record_traces(**options):
        tlc.compile(source("T.fill(X, 1)", X=x))(x)


def test_the_command_writes_trace_events(tmp_path):
    path = tmp_path / 'a"b\\.py'
    comment = '  # "}, \\ \t\x01 \u00e9'
    arrays = {name: whole(2, 256) for name in "XYZ"}
    path.write_text(source(NESTED.replace("tile)", "tile)" + comment), 2, 256, **arrays), encoding="utf-8")
    output_of(TLC, "run", path, "--device", "sim", "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]

    names = [event["args"]["name"] for event in events if event["ph"] == "M"]
    assert names == [
        name for block in "01" for name in (f"main_kernel, block {block}", "warpgroup 0", "warpgroup 1")
    ]
    spans = [event for event in events if event["ph"] == "X"]
    copies = [span for span in spans if span["name"] == f"8: T.copy(X[block, :], tile){comment}"]
    assert [span["args"] for span in copies] == 12 * [{"file": str(path), "line": 8}]
    for thread in {span["tid"] for span in spans}:
        assert_nested((span["ts"], span["ts"] + span["dur"]) for span in spans if span["tid"] == thread)


def test_the_command_tells_of_limits(tmp_path):
    (tmp_path / "k.py").write_text(source(NESTED, **{name: whole(1, 256) for name in "XYZ"}))
    command = TLC, "run", tmp_path / "k.py", "--device", "sim"
    trace = "--trace", tmp_path / "trace.json"
    assert "warning: 1 of 1 tracks end early" in output_of(*command, *trace, "--trace-stamps", "2")
    assert "both must be positive" in output_of(*command, *trace, "--trace-blocks", "-1", status=1)
    assert "with --trace" in output_of(*command, "--trace-only-loops", status=2)
    assert "the kernel's own file" in output_of(*command, "--trace", tmp_path / "k.py", status=2)


@pytest.mark.gpu
def test_bench_traces_in_cycles(tmp_path):
    sizes = [f"-D{name}={size}" for name, size in LARGE.items()]
    assert " us" in output_of(TLC, "bench", EXAMPLE, *sizes, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    trips = [event["dur"] for event in events if event.get("cat") == "loop" and "Pipelined" in event["name"]]
    # An H100's multiprocessor makes 2048 products of halves in a cycle, and a step has 128 * 256 * 64.
    assert 512 < np.median(trips) < 16384


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("path", "options"),
    [(EXAMPLE, {"defines": LARGE}), (ROOT / "kernels" / "attention.py", ATTENTION)],
    ids=["gemm", "attention"],
)
def test_stamps_neither_serialise_products_nor_spill(path, options):
    resources = tlc.compile(path, target="sm_90a", **options).with_stamps().resources
    assert not resources.warnings
    assert not resources.spilled_bytes


@pytest.mark.hiprtc
@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
def test_stamps_compile_for_amd(target):
    kernel = tlc.compile(source(NESTED, **{name: whole(1, 256) for name in "XYZ"}), target=target)
    assert target.encode() in kernel.with_stamps().binary


def test_the_benchmark_finds_the_lines_of_each_trip(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    import cycles

    arrays = {name: whole(1, 256) for name in "XYZ"}
    with tlc.record_traces() as traces:
        tlc.compile(source(NESTED, **arrays))(*arrays.values())
    outer, inner = cycles.loops_of(traces[0])
    assert (len(outer.trips), len(inner.trips)) == (3, 3)
    assert inner.trips == [trip.total() for trip in inner.lines]
    assert sum(outer.trips) == sum(trip.total() for trip in outer.lines + inner.lines)

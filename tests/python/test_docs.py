"""The manual's examples run, its quotations and links hold, and its generated pages are current."""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tlc
from harness import BUILD, ROOT, assert_close, normal, output_of, random

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# They build, fuzz or benchmark for minutes.
LONG_COMMANDS = ("tools/", "cmake ", ".venv/bin/python -m tools.fuzz", "benchmarks/")


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(text, kind):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for tag, block in found if re.fullmatch(kind, tag)]


def blocks_of_all_pages(kind):
    return [(page, block) for page in PAGES for block in blocks(text_of(page), kind)]


def links(text):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL))


def test_every_block_is_of_a_kind_that_is_checked():
    assert blocks_of_all_pages(".*") == blocks_of_all_pages("python|sh|console|text|cpp|c|cmake")
    assert [page for page, _ in blocks_of_all_pages("text")] == ["cpp-api", "tutorial"]


EXCERPTED = {"tutorial", "language", "threads", "development"}  # Their blocks have tests of their own.


@pytest.mark.parametrize(
    "page",
    sorted({page for page, _ in blocks_of_all_pages("python")} - EXCERPTED),
)
def test_python_runs(page, tmp_path):
    if "torch" in page:
        pytest.importorskip("torch")
    (tmp_path / "page.py").write_text("\n".join(blocks(text_of(page), "python")), encoding="utf-8")
    output_of(sys.executable, tmp_path / "page.py", cwd=ROOT)


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a folder that looks like a checkout, with the files that the examples name."""
    for name in ("examples", "templates", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    example = (ROOT / "examples" / "matmul.py").read_text(encoding="utf-8")
    (tmp_path / "gemm.py").write_text(example.replace("tlc", "tilelang"), encoding="utf-8")
    for name, shape in {"a": (8, 16), "b": (16, 24)}.items():
        np.save(tmp_path / f"{name}.npy", np.ones(shape, np.float16))
        np.ones(shape, np.float16).tofile(tmp_path / f"{name}.bin")
    environment = os.environ | {"PATH": f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    return lambda script: output_of("bash", "-e", input=script, cwd=tmp_path, env=environment)


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("page", "script"),
    [
        pytest.param(*found, id=found[0])
        for found in blocks_of_all_pages("sh")
        if not found[1].startswith(LONG_COMMANDS)
    ],
)
def test_commands_run(page, script, shell, tmp_path):
    if "tlc bench" in script and not tlc.gpu_count():
        pytest.skip("needs a GPU")
    assert "warning" not in shell(script), page
    for name in re.findall(r"(?:-o |--out \w+=)(\S+)", script):
        assert (tmp_path / name).stat().st_size


@pytest.mark.parametrize(
    "transcript", [pytest.param(block, id=page) for page, block in blocks_of_all_pages("console")]
)
def test_commands_print_what_is_shown(transcript, shell):
    command, shown = transcript.removeprefix("$ ").split("\n", 1)
    assert shown in shell(command)


def test_the_tutorial_shows_what_the_sanitizer_says():
    (shown,) = blocks(text_of("tutorial"), "text")
    lessons = ROOT / "examples" / "lessons"
    assert shown in output_of(sys.executable, lessons / "06_by_hand.py").replace(f"{lessons}/", "")


def test_the_api_shows_what_a_launch_says():
    (shown,) = blocks(text_of("cpp-api"), "text")
    source = (ROOT / "examples" / "matmul.py").read_text(encoding="utf-8").replace("T.const", "T.dynamic")
    with pytest.raises(tlc.Error, match=re.escape(shown.strip())):
        tlc.compile(source)(normal(3, 5), normal(4, 7))


@pytest.mark.parametrize("page", ["tutorial", "cpp-api", "extending"])
def test_quotations_stand_in_a_linked_file(page):
    def words(text):
        return " ".join(text.split())

    for section in text_of(page).split("\n## "):
        linked = [PAGES[page].parent / path for path, _ in links(section)]
        sources = [
            words(path.read_text(encoding="utf-8"))
            for path in linked
            if path.is_file() and path.suffix != ".md"
        ]
        for quotation in blocks(section, "python|cpp|c|cmake"):
            assert any(words(quotation) in source for source in sources), quotation


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(text_of(page)):
        linked = PAGES[page].parent / path if path else PAGES[page]
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert {f"docs/{page}.md" for page in PAGES if page != "README"} <= {
        path for path, _ in links(text_of("README"))
    }


@pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs TableGen")
def test_generated_pages_are_current():
    assert subprocess.call([sys.executable, "-m", "tools.document", "--check"], cwd=ROOT) == 0


def test_the_reference_has_the_passes_of_the_pipeline():
    pipeline = re.findall(r'\{"([\w-]+)", ', (ROOT / "passes" / "Pipeline.cpp").read_text(encoding="utf-8"))
    assert re.findall(r"^\| `([\w-]+)`", text_of("passes"), re.MULTILINE) == list(dict.fromkeys(pipeline))


MATMUL, SCALED, VARIABLE, SEQUENCE, CLUSTER, GATHER, BLOCK_SCALED, PACKED, BY_HAND, ROLES = blocks(
    text_of("language"), "python"
)
HEADER = "import tlc\nimport tlc.language as T\n"


def kernel_around(excerpt, parameters, before, after="", grid="1, 1"):
    body = textwrap.indent("\n".join([before, excerpt, after]), 8 * " ")
    return f"{HEADER}@T.prim_func\ndef main({parameters}):\n    with T.Kernel({grid}) as (x, y):\n{body}\n"


def test_language_direct_form(run):
    a, b = normal(70, 40), normal(40, 24)
    assert_close(run(MATMUL, a, b), a.astype(np.float64) @ b, 1e-3)


def test_language_factory_form(run):
    x = normal(100, dtype=np.float32)
    assert_close(run(HEADER + SCALED, x, 2.0, defines={"n": 100}), 2 * x, 0)


def test_language_variable(run):
    x, y = np.arange(5, dtype=np.float32), np.zeros(1, np.float32)
    run(kernel_around(VARIABLE, "X: T.Tensor(5), Y: T.Tensor(1)", "n = 5", "Y[0] = total"), x, y)
    assert y[0] == 10


def test_language_slice_of_run_time_length(run):
    parameters = "Starts: T.Tensor(3, T.int32), Y: T.Tensor((200, 8))"
    before = "b, total = 0, T.alloc_fragment((128, 8), T.float32)\nT.fill(total, 1)"
    y = np.zeros((200, 8), np.float32)
    run(kernel_around(SEQUENCE, parameters, before), np.array([3, 50, 200], np.int32), y)
    assert y.sum(1).tolist() == [0] * 3 + [8] * 47 + [0] * 150


def test_language_reduction_across_a_cluster(run):
    buffers = "x, total = T.alloc_fragment(4096, T.float32), T.alloc_fragment(1, T.float32)"
    header, rest = CLUSTER.split("\n", 1)
    body = textwrap.indent(f"{header}\n    {buffers}\n{rest}    Y[row, part] = total[0]\n", 4 * " ")
    x, y = random().integers(0, 9, (2, 30000)).astype(np.float32), np.zeros((2, 8), np.float32)
    run(f"{HEADER}@tlc.jit\ndef main(X: T.Tensor((2, 30000)), Y: T.Tensor((2, 8)), rows=2):\n{body}", x, y)
    assert_close(y, x.sum(1, keepdims=True).repeat(8, 1), 0)


def test_language_gather(run):
    parameters = "A: T.Tensor((90, 64)), Rows: T.Tensor(64, T.int32), Y: T.Tensor((64, 32))"
    before = "a = T.alloc_shared((64, 32), T.float32)\nfirst, count, k = 8, 60, 1"
    a, rows, y = (
        normal(90, 64, dtype=np.float32),
        random().integers(0, 90, 64, np.int32),
        np.ones((64, 32), np.float32),
    )
    run(kernel_around(GATHER, parameters, before, "T.copy(a, Y)"), a, rows, y)
    assert_close(y, np.pad(a[rows[8:60], 32:], ((0, 12), (0, 0))), 0)


def test_language_block_scaled_product(run):
    *allocations, product = BLOCK_SCALED.splitlines()
    fills = "T.fill(a, 1.5), T.fill(b, 2), T.fill(a_scales, 4), T.fill(b_scales, 0.5), T.clear(total)"
    before = "\n".join([*allocations, "total = T.alloc_fragment(Y.shape, T.float32)", fills])
    y = np.zeros((128, 64), np.float32)
    run(kernel_around(product, "Y: T.Tensor((128, 64))", before, "T.copy(total, Y)"), y)
    assert (y == 6 * 128).all()


def test_language_packed_types(run):
    parameters = (
        "W: T.Tensor((64, 64), T.uint4), Scale: T.Tensor((64, 1), T.half), w: T.Tensor((64, 64), T.half)"
    )
    codes, scale, w = random().integers(0, 16, (64, 64)), normal(64, 1), normal(64, 64)
    run(kernel_around(PACKED, parameters, "k = 0"), tlc.pack(codes, "uint4"), scale, w)
    assert_close(w, (codes - 8).astype(np.float16) * scale, 0)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_language_control_by_hand(run):
    parameters = "A: T.Tensor((128, 384), T.half), B: T.Tensor((384, 128), T.half), C: T.Tensor((128, 128))"
    before = """steps = 6
a, b = T.alloc_shared((128, 64), T.half), T.alloc_shared((64, 128), T.half)
total = T.alloc_fragment((128, 128), T.float32)"""
    a, b, c = normal(128, 384), normal(384, 128), np.zeros((128, 128), np.float32)
    run(kernel_around(BY_HAND, parameters, before), a, b, c, sanitize=True)
    assert_close(c, a.astype(np.float64) @ b, 1e-5)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_language_roles(run):
    parameters = "X: T.Tensor((5, 64, 64)), V: T.Tensor((64, 192), T.half), Y: T.Tensor((64, 192))"
    before = "steps, p = 5, T.alloc_shared((64, 64), T.half)"
    x, v, y = normal(5, 64, 64, dtype=np.float32), normal(64, 192), np.zeros((64, 192), np.float32)
    run(kernel_around(ROLES, parameters, before), x, v, y, sanitize=True)
    assert_close(y, np.exp(x).astype(np.float16).astype(np.float64).sum(0) @ v, 1e-3)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_threads_in_two_groups(run):
    parameters = "A: T.Tensor((64, 384), T.half), B: T.Tensor((384, 64), T.half), C: T.Tensor((64, 64))"
    before = """steps = 6
a, b = T.alloc_shared((2, 64, 64), T.half), T.alloc_shared((2, 64, 64), T.half)
total = T.alloc_fragment((64, 64), T.float32)"""
    a, b, c = normal(64, 384), normal(384, 64), np.zeros((64, 64), np.float32)
    source = kernel_around(
        blocks(text_of("threads"), "python")[0], parameters, before, grid="1, 1, threads=256"
    )
    run(source, a, b, c, sanitize=True)
    assert_close(c, a.astype(np.float64) @ b, 1e-5)


def test_threads_c_in_a_kernel(run):
    before = "thread, own = T.get_thread_binding(), T.alloc_local((1,), T.half)\nown[0] = thread"
    y = np.zeros(64, np.float32)
    run(
        kernel_around(
            blocks(text_of("threads"), "python")[1], "Y: T.Tensor(64)", before, grid="1, 1, threads=64"
        ),
        y,
    )
    assert_close(y, 2 * np.arange(64), 0)


def test_the_example_of_a_test(run):
    (example,) = blocks(text_of("development"), "python")
    names = {"normal": normal, "assert_close": assert_close, "ROOT": ROOT, "np": np}
    exec(example, names)
    names["test_product"](run)

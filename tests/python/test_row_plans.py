"""Softmax and the norms, in every kind of plan and for any strides."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
from harness import assert_close, normal


def check(run, name, x, **options):
    wide = x.astype(np.float64)
    vectors = [
        normal(x.shape[-1], dtype=x.dtype) for _ in range(["softmax", "rms_norm", "layer_norm"].index(name))
    ]
    if name == "softmax":
        want = np.exp(wide - wide.max(-1, keepdims=True))
        want /= want.sum(-1, keepdims=True)
    else:
        options["eps"] = 1e-5
        wide -= wide.mean(-1, keepdims=True) * (name == "layer_norm")
        want = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 1e-5) * vectors[0].astype(np.float64)
        want += sum(bias.astype(np.float64) for bias in vectors[1:])
    got = run.call(getattr(tlc.ops, name), x, *vectors, sanitize=x.size < 100_000, **options)
    assert_close(got, want, 4e-3 if x.dtype == bfloat16 else 1e-5)


@pytest.mark.parametrize(
    ("name", "count", "width"),
    [
        ("softmax", 2801, 197),
        ("layer_norm", 1701, 320),
        ("rms_norm", 501, 1152),
        ("softmax", 190, 3001),
        ("layer_norm", 50, 11008),
        ("rms_norm", 30, 18944),
        ("softmax", 12, 50257),
        ("softmax", 4, 151936),
        ("layer_norm", 1, 270001),
    ],
)
def test_large_tensors(run, name, count, width):
    check(run, name, normal(count, width, dtype=bfloat16))


@pytest.mark.parametrize("name", ["softmax", "rms_norm", "layer_norm"])
@pytest.mark.parametrize(
    "options", [{"parts": 3, "rows": 2}, {"parts": 2, "chunk": 256}, {"parts": 8, "threads": 64}]
)
def test_parts_by_hand(run, name, options):
    check(run, name, normal(3, 1001, dtype=np.float32) + 5, **options)


VIEWS = {
    "heads of a fused projection": lambda x: x[:, :, :3],
    "permuted": lambda x: x.transpose(2, 0, 1, 3),
    "misaligned": lambda x: x[..., 1:-2],
    "every other column": lambda x: x[..., ::2],
    "transposed": lambda x: x.reshape(-1, 72).T,
    "channels first": lambda x: x.transpose(0, 2, 3, 1),
    "empty": lambda x: x[:, :0, :3],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_views(run, name, view):
    x = VIEWS[view](normal(2, 9, 5, 72, dtype=np.float32))
    check(run, name, x)
    with tlc.record_launches() as programs:
        tlc.ops.softmax(x, target=run.target)
    copies = [program.signature.name for program in programs if program.signature.name != "softmax"]
    assert copies == ["transpose"] * (view in ("transposed", "channels first"))


def test_a_part_of_masked_logits_does_not_spoil_the_row(run):
    x = normal(2, 9000, dtype=np.float32)
    x[:, 10:] = -np.inf
    check(run, "softmax", x)


def test_a_new_count_of_rows_compiles_nothing():
    with tlc.record_launches() as programs:
        for count in 1, 2, 3, 7, 16, 33, 100, 133, 160:
            tlc.ops.softmax(normal(count, 4096), target="sm_90a")
    assert len({program.source for program in programs}) == 2

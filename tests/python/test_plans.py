"""The plans of `tlc.ops`, for shapes that are drawn from real models. Nothing here is launched."""

import functools
import random
import sys

import ml_dtypes
import numpy as np
import pytest

import tlc
from harness import ROOT

sys.path.append(str(ROOT / "benchmarks"))
import drawn_attention
import drawn_convolutions
import drawn_products

TARGETS = ("sm_90a", "sm_80", "sm_86", "gfx942", "gfx1100")
ASSEMBLED = 40  # For each target.


def blank(*shape, dtype=ml_dtypes.bfloat16):
    """A contiguous tensor that has no memory behind most of it."""
    strides = np.cumprod((np.dtype(dtype).itemsize, *shape[:0:-1]))[::-1]
    return np.lib.stride_tricks.as_strided(np.zeros(8, dtype), shape, strides)


def products(seed):
    for shape in [shape for group in drawn_products.shapes_of(seed).values() for shape in group]:
        stored, views = drawn_products.FORMS[shape.form]
        first, second = (blank(*sizes) for sizes in stored(*shape[1:]))
        operands = (first.swapaxes(0, 1), second.mT) if shape.form == "batches" else views(first, second)
        yield functools.partial(tlc.ops.matmul.programs, *operands)


def attentions(seed):
    for batch, heads, key_heads, queries, keys, dim, causal in drawn_attention.shapes_of(seed):
        q, k = (
            blank(batch, queries, heads, dim).swapaxes(1, 2),
            blank(batch, keys, key_heads, dim).swapaxes(1, 2),
        )
        yield functools.partial(tlc.ops.attention.programs, q, k, k, causal=causal)


def passes(layer, batch):
    tensors = [blank(*shape, dtype=np.float16) for shape in layer.shapes(batch)]
    for name in drawn_convolutions.PASSES:
        operation, arguments = layer.call(name, *tensors)
        yield functools.partial(operation.programs, *arguments)


def convolutions(seed):
    """Fewer than of the others, since each layer has programs of its own."""
    for shape in drawn_convolutions.shapes_of(seed)[:4]:
        yield from passes(*shape)


@functools.cache
def drawn_calls():
    calls = [
        call
        for seed in range(100, 117)
        for draw in (products, attentions, convolutions)
        for call in draw(seed)
    ]
    assert len(calls) >= 2000
    return calls


@pytest.mark.parametrize("target", TARGETS)
def test_every_plan_fits_its_target_and_a_sample_has_no_spills(target):
    info = next(info for info in tlc.targets() if info.name == target)
    plans = [call(target=target) for call in drawn_calls()]
    for launch in [launch for programs in plans for program in programs for launch in program.launches]:
        assert launch.shared_bytes <= info.shared_bytes_per_block
        assert launch.threads <= 1024
    if tlc.has_nvrtc() if target.startswith("sm") else tlc.has_hiprtc():
        sample = [program for programs in random.Random(0).sample(plans, ASSEMBLED) for program in programs]
        assert [program.resources.spilled_bytes for program in sample] == [0] * len(sample)


@pytest.mark.parametrize(("outputs", "inputs"), [(4096, 4096), (14336, 4096), (768, 3072), (50257, 768)])
def test_every_token_count_on_one_layer_needs_few_programs(outputs, inputs):
    w = blank(outputs, inputs)
    programs = [
        program
        for tokens in range(1, 4097)
        for program in tlc.ops.matmul.programs(blank(tokens, inputs), w.T)
    ]
    assert len({program.source for program in programs}) <= 24


@pytest.mark.parametrize(
    "layer",
    [(0, 3, 64, 7, 2), (0, 128, 128), (0, 256, 64, 1), (0, 192, 192, 3, 1, 192), (0, 96, 96, 3, 2, 4)],
    ids=str,
)
def test_most_image_sizes_and_batches_of_one_layer_share_their_programs(layer):
    sizes = [(side, batch) for side in range(16, 257, 16) for batch in (1, 2, 3, 4, 6, 8, 16, 32, 64)]
    plans = [passes(drawn_convolutions.Layer(side, *layer[1:]), batch) for side, batch in sizes]
    for calls in zip(*plans, strict=True):
        assert len({call()[0].source for call in calls}) <= 8


def packed_layer(outputs, inputs, interleaved):
    codes = (
        blank(outputs, inputs // 8, dtype=np.int32)
        if interleaved
        else blank(outputs, inputs // 2, dtype=np.uint8)
    )
    return tlc.quantization.Quantized(
        "uint4", inputs, codes, blank(inputs // 64, outputs), interleaved=interleaved
    )


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("outputs", "inputs"), [(2560, 9728), (28672, 8192), (1536, 576)])
def test_every_token_count_on_a_quantized_layer_needs_few_programs(outputs, inputs, interleaved):
    weights = packed_layer(outputs, inputs, interleaved)
    programs = [
        program
        for tokens in range(1, 4097)
        for program in tlc.ops.quantized_matmul.programs(blank(tokens, inputs), weights)
    ]
    assert len({program.source for program in programs}) <= 24


@pytest.mark.parametrize("target", TARGETS)
def test_quantized_plans_fit_their_target_without_spills(target):
    info = next(info for info in tlc.targets() if info.name == target)
    draw, programs = random.Random(0), []
    for _ in range(ASSEMBLED // 2):
        outputs, inputs = draw.choice([(4096, 4096), (1024, 4096), (4096, 14336), (28672, 8192), (576, 1536)])
        x = blank(round(2 ** draw.uniform(0, 12)), inputs)
        programs += tlc.ops.quantized_matmul.programs(
            x, packed_layer(outputs, inputs, draw.random() < 0.5), target
        )
    assert all(
        launch.shared_bytes <= info.shared_bytes_per_block for one in programs for launch in one.launches
    )
    if tlc.has_nvrtc() if target.startswith("sm") else tlc.has_hiprtc():
        assert [(one.resources.spilled_bytes, one.resources.warnings) for one in programs] == [(0, ())] * len(
            programs
        )


@pytest.mark.parametrize(("outputs", "inputs"), [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336)])
def test_one_token_through_a_layer_is_one_launch(outputs, inputs):
    layer = packed_layer(outputs, inputs, interleaved=True)
    (program,) = tlc.ops.quantized_matmul.programs(blank(1, inputs), layer, "sm_90a", bias=blank(outputs))
    assert len(program.launches) == 1

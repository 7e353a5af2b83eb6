"""The convolutions of `tlc.ops`: x [N, *space, G * C] and w [G * K, *filter, C] give y [N, *places, G * K].

An image that comes as [N, *space, G, channels] may have its groups anywhere in memory.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tlc import language
from tlc._runtime.tensors import multiprocessors
from tlc.kernels import convolution, stencil
from tlc.ops._conv_geometry import Checker, Geometry, Padding, PerDimension, Sizes, filter_checker
from tlc.ops._conv_tiles import Defines, Machine, bundle_of, image_tiles, stencil_tiles, weight_tiles
from tlc.ops._operands import FLOATS, HALVES, common_dtype, has_wgmma, target_info
from tlc.ops._overrides import PRODUCT, Operation, check_overrides, flag
from tlc.reports import Error

DTYPES = (*FLOATS, "int8")
TILES = (*PRODUCT, "bundle", "splits", "unit", "lanes", "cell", "cells")


def conv(
    x: Any,
    w: Any,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """In 1 to 3 dimensions. `padding` is a number, or for each of them a number or a (left, right) pair."""
    call = _Call(conv, out_dtype, target, parameters, x=x, w=w)
    check = filter_checker("conv", w, groups)
    space, c = check.image("x", x)
    if w.shape[-1] != c:
        raise check.error(f"x has {c} channels in each of {groups} groups, but w is {tuple(w.shape)}")
    k = check.per_group("filters of w", w.shape[0])
    geometry = check.geometry(space, tuple(w.shape[1:-1]), c, k, stride, padding, dilation)

    batch, is_merged = x.shape[0], _are_merged(geometry, x)
    if is_merged and (tiles := stencil_tiles(batch, geometry, False, call.machine)):
        y = call.run(stencil.convolve, x, w.reshape(w.shape[0], geometry.taps, c), geometry, tiles)
    else:
        bundle = bundle_of(geometry, call.machine) if is_merged else 1
        rows = batch * math.prod(geometry.places)
        tiles = image_tiles(rows, geometry.G, c, k, geometry.taps * c, bundle, call.machine)
        y = call.run(convolution.forward, call.bundled(x, geometry, tiles), w, geometry, tiles)
    return y.reshape(batch, *geometry.places, geometry.G * k)


def conv_backward_data(
    dy: Any,
    w: Any,
    input_shape: PerDimension,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradient of `conv`'s x, whose spatial sizes are `input_shape`."""
    call = _Call(conv_backward_data, out_dtype, target, parameters, dy=dy, w=w)
    check = filter_checker("conv_backward_data", w, groups)
    places, k = check.image("dy", dy)
    if w.shape[0] != check.groups * k:
        raise check.error(f"dy has {check.groups * k} channels, but w has {w.shape[0]} filters")
    space, c = check.sizes("input_shape", input_shape), w.shape[-1]
    geometry = check.geometry(space, tuple(w.shape[1:-1]), c, k, stride, padding, dilation)
    _check_places(check, geometry, places)

    batch, is_merged = dy.shape[0], _are_merged(geometry, dy)
    if is_merged and (tiles := stencil_tiles(batch, geometry, True, call.machine)):
        filters = w.reshape(w.shape[0], geometry.taps, c)
        dx = call.run(stencil.convolve, dy, filters, geometry, tiles | {"backward": True})
    else:
        bundle = bundle_of(geometry, call.machine) if is_merged else 1
        tiles = image_tiles(batch * math.prod(space), geometry.G, k, c, k, bundle, call.machine)
        gradients = call.bundled(dy, geometry, tiles)
        filters = w.reshape(*gradients.shape[-2:], geometry.taps, c)
        dx = call.run(convolution.backward_data, gradients, filters, geometry, tiles)
    return dx.reshape(batch, *space, geometry.G * c)


def conv_backward_weight(
    dy: Any,
    x: Any,
    filter_shape: PerDimension,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    deterministic: bool = True,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradient of `conv`'s w, whose spatial sizes are `filter_shape`.

    Several blocks share each sum. Unless it is `deterministic`, they may add their parts by atomics, in any
    order, which takes less scratch.
    """
    call = _Call(conv_backward_weight, out_dtype, target, parameters, dy=dy, x=x)
    deterministic = flag("conv_backward_weight", "deterministic", deterministic)
    rank = len(filter_shape) if isinstance(filter_shape, Sequence) else x.ndim - 2
    if not 1 <= rank <= 3:
        raise Error(
            f"conv_backward_weight takes 1 to 3 dimensions, but filter_shape is {filter_shape!r} "
            f"and x is {tuple(x.shape)}"
        )
    check = Checker("conv_backward_weight", rank, groups)
    (places, k), (space, c) = check.image("dy", dy), check.image("x", x)
    if dy.shape[0] != x.shape[0]:
        raise check.error(f"dy has a batch of {dy.shape[0]}, but x has {x.shape[0]}")
    geometry = check.geometry(
        space, check.sizes("filter_shape", filter_shape), c, k, stride, padding, dilation
    )
    _check_places(check, geometry, places)

    batch, is_merged = x.shape[0], _are_merged(geometry, dy, x)
    if is_merged and (tiles := stencil_tiles(batch, geometry, False, call.machine)):
        dw = call.run(stencil.correlate, dy, x, geometry, tiles)
    else:
        bundle = bundle_of(geometry, call.machine) if is_merged else 1
        tiles = weight_tiles(batch * math.prod(places), geometry, bundle, call.machine)
        tiles["deterministic"] = deterministic
        images = (call.bundled(image, geometry, tiles) for image in (dy, x))
        dw = call.run(convolution.backward_weight, next(images), next(images), geometry, tiles)
    return dw.reshape(geometry.G * k, *geometry.kernel, c)


class _Call:
    """What the three passes do alike with their types, target and overriding parameters."""

    def __init__(
        self,
        operation: Operation,
        out_dtype: object,
        target: str | None,
        parameters: Defines,
        **tensors: object,
    ) -> None:
        check_overrides(operation, parameters, *TILES, "out_type")
        self.operation = operation.__name__
        dtype = common_dtype(self.operation, DTYPES, **tensors)
        like = next(iter(tensors.values()))
        info = target_info(like, target)
        self.machine = Machine(
            element_bytes=language.dtype(dtype).bits // 8,
            processors=multiprocessors(like) or info.multiprocessors,
            shared_bytes=info.shared_bytes_per_block,
            has_wgmma=has_wgmma(like, target) and dtype in HALVES,
        )
        self.target = target
        self.defines: Defines = {
            "dtype": dtype,
            "out_type": out_dtype or ("int32" if dtype == "int8" else dtype),
        }
        self.defines |= parameters

    def bundled(self, image: Any, geometry: Geometry, tiles: Defines) -> Any:
        bundle = (tiles | self.defines).get("bundle", 1)
        bundles, rest = divmod(geometry.G, bundle)
        if rest:
            raise Error(f"{self.operation}'s bundle must divide its {geometry.G} groups, but it is {bundle}")
        rank = len(geometry.space)
        return image.reshape(*image.shape[: rank + 1], bundles, math.prod(image.shape[rank + 1 :]) // bundles)

    def run(self, kernel: Any, first: Any, second: Any, geometry: Geometry, tiles: Defines) -> Any:
        return kernel.with_options(target=self.target)(
            first, second, **asdict(geometry) | tiles | self.defines
        )


def _check_places(check: Checker, geometry: Geometry, places: Sizes) -> None:
    if places != geometry.places:
        raise check.error(
            f"an input of {geometry.space} and a filter of {geometry.kernel} give an output of "
            f"{geometry.places}, but dy has {places}"
        )


def _are_merged(geometry: Geometry, *images: Any) -> bool:
    """Whether groups and channels share a dimension, so that several groups can be read as one."""
    return all(image.ndim == len(geometry.space) + 2 for image in images)

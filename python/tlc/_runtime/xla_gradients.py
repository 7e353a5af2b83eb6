"""Gives JAX the rule for differentiating a call of a differentiable kernel."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero

from tlc._runtime.cotangents import is_float
from tlc._runtime.derivatives import Launcher, Parts, wanted_gradients
from tlc._runtime.program import Program


def launch_with_rule(program: Program, inputs: Sequence[Any], launch: Launcher) -> Any:
    """Launches under `jax.custom_vjp`.

    Only the forward rule learns which arrays JAX differentiates, so the gradient is compiled inside it.
    """
    names = [parameter.name for parameter in program.signature.inputs]
    given = dict(zip(names, inputs, strict=True))
    arrays = {name: value for name, value in given.items() if isinstance(value, jax.Array | np.ndarray)}
    dtypes = {name: jax.dtypes.canonicalize_dtype(value.dtype) for name, value in arrays.items()}
    numbers = {name: value for name, value in given.items() if name not in arrays}

    def in_order(values: dict[str, Any]) -> list[Any]:
        return [(numbers | values)[name] for name in names]

    @jax.custom_vjp
    def call(values: dict[str, Any]) -> Any:
        return launch(program, in_order(values))

    def forward(primals: dict[str, Any]) -> tuple[Any, Any]:
        ordered = in_order({name: primal.value for name, primal in primals.items()})
        wrt = wanted_gradients(program, (name in primals and primals[name].perturbed for name in names))
        if not wrt:
            return launch(program, ordered), None
        parts = Parts(program, wrt, deterministic=False)
        values = parts.run_forward(launch, ordered)
        kept = {one.name: values[one.name] for one in parts.kept if one.name not in numbers}
        # A residual holds only arrays, but as a Partial it may also carry a function.
        return parts.results(values), jax.tree_util.Partial(partial(pull_back, parts), kept)

    def pull_back(parts: Parts, kept: dict[str, Any], results: Any) -> dict[str, Any]:
        floats = {output.name for output in parts.outputs if is_float(output)}
        cotangents: dict[str, Any] = {}
        for name, one in zip(
            parts.signature.results, results if isinstance(results, tuple) else [results], strict=True
        ):
            if name in floats:
                dense = jax.numpy.zeros(one.shape, one.dtype) if isinstance(one, SymbolicZero) else one
                cotangents[name] = cotangents[name] + dense if name in cotangents else dense
        return parts.run_backward(launch, numbers | kept, cotangents)

    def backward(residual: Any, results: Any) -> tuple[dict[str, Any]]:
        gradients = residual(results) if residual else {}
        # The gradient of 8-bit floats is wider, which JAX does not allow.
        return (
            {name: gradients[name].astype(dtypes[name]) if name in gradients else None for name in dtypes},
        )

    call.defvjp(forward, backward, symbolic_zeros=True)
    return call(arrays)

"""What a framework's autograd needs of a differentiable program: its forward and its backward part."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tlc._runtime.cotangents import SUFFIX, is_float, outputs_of
from tlc._runtime.program import Gradient, Program
from tlc._runtime.results import as_result
from tlc.reports import Error

# Launches a part on its inputs, and gives what a call of it returns.
Launcher = Callable[[Program, Sequence[Any]], Any]


def wanted_gradients(program: Program, is_wanted: Iterable[bool]) -> tuple[str, ...]:
    """The names of the inputs that `is_wanted` marks, without those that no output can depend on."""
    signature = program.signature
    marked = [parameter for parameter, wanted in zip(signature.inputs, is_wanted, strict=True) if wanted]
    if scalars := [parameter.name for parameter in marked if parameter.kind == "scalar"]:
        raise Error(
            f"'{scalars[0]}' is a scalar parameter of '{signature.name}', which has no gradient; "
            "declare it as a tensor of one element"
        )
    if not any(map(is_float, outputs_of(signature))):
        return ()
    return tuple(
        one.name
        for one in marked
        if is_float(one) and (one.read or one.written or one.name in signature.results)
    )


class Parts:
    """The two programs that give some gradients of `program`. Values pass between them by name."""

    def __init__(self, program: Program, wrt: tuple[str, ...], deterministic: bool) -> None:
        assert program.differentiate
        self.signature, self.wrt = program.signature, wrt
        self.forward = program.differentiate(Gradient(wrt, deterministic, "forward"))
        self.backward = program.differentiate(Gradient(wrt, deterministic, "backward"))
        self.outputs = outputs_of(self.signature)
        cotangents = {output.name + SUFFIX for output in self.outputs}
        # The arguments, and the results of the forward part, that the backward part takes.
        self.kept = [one for one in self.backward.signature.inputs if one.name not in cotangents]

    def run_forward(self, launch: Launcher, inputs: Sequence[Any]) -> dict[str, Any]:
        """Launches the forward part, and gives its inputs and results by name."""
        signature = self.forward.signature
        values = {one.name: value for one, value in zip(signature.inputs, inputs, strict=True)}
        return _by_name(signature.results, launch(self.forward, inputs)) | values

    def run_backward(
        self, launch: Launcher, kept: Mapping[str, Any], cotangents: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Cotangents go by their outputs' names, and gradients by their inputs'."""
        values = {**kept, **{name + SUFFIX: value for name, value in cotangents.items()}}
        inputs = [values[parameter.name] for parameter in self.backward.signature.inputs]
        return _by_name(self.wrt, launch(self.backward, inputs))

    def results(self, values: Mapping[str, Any]) -> Any:
        """Picks from the named values what a call of the original kernel returns."""
        return as_result([values[name] for name in self.signature.results])


def _by_name(names: Sequence[str], returned: Any) -> dict[str, Any]:
    return dict(zip(names, returned if len(names) > 1 else [returned] * len(names), strict=True))

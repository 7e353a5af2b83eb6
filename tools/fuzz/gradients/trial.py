"""Holds a program's gradient to central differences of the reference interpreter, along one direction."""

import re
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..trial import UNDEFINED_STATUS, Bench, Outcome, from_error, outcome_of_error

Arrays = dict[str, NDArray[Any]]

STEP, TOLERANCE = 1e-6, 1e-6
NARROW_TOLERANCE = 2e-4  # The gradient rounds to float32 where the reference does not.
DRAWS = 3  # How often the arguments are drawn, in search of a point where the program is smooth.
GAIN = 0.625
DIFFERS = "the gradient differs from finite differences"


class NoResultError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Subject:
    """What a program's text says about its arguments, and about the gradient to take."""

    def __init__(self, source: str) -> None:
        self.source = source
        sizes = {name: int(value) for name, value in re.findall(r"^([MN]) = .*?(\d+)$", source, re.MULTILINE)}
        found = re.findall(r"(\w+)(: T.Tensor| = T.empty)\(\(M,( N)?\), T.(\w+)", source)
        self.shapes = {name: (sizes["M"], sizes["N"])[: 1 + bool(wide)] for name, _, wide, _ in found}
        self.arguments = {name: dtype for name, kind, _, dtype in found if "Tensor" in kind}
        self.floats = [name for name, _, _, dtype in found if dtype == "float64"]
        self.scalars = {"gain": GAIN} if "gain:" in source else {}
        self.numbers = {**sizes, **self.scalars}
        heading, body = source.partition("\n")[0], source.partition("\n):")[2]
        self.wrt = [name for name in re.findall(r"[A-Z]\d+", heading) if re.search(rf"\b{name}\b", body)]
        self.options = [f"--gradient={','.join(self.wrt)}", *["--deterministic"] * ("--det" in heading)]
        self.is_narrowed = "NARROW" in body

    def draw(self, names: Iterable[str], purpose: str) -> Arrays:
        """Each name has its own sequence, so that a smaller program gets the same values."""

        def array(name: str) -> NDArray[Any]:
            random, shape = np.random.default_rng(zlib.crc32(f"{name} {purpose}".encode())), self.shapes[name]
            if name in self.floats:
                return random.standard_normal(shape)
            return random.integers(*((0, 4) if name == "Counts" else (-1, shape[0] + 1)), shape, np.int32)

        return {name: array(name) for name in names}


@dataclass(frozen=True)
class GradientBench(Bench):
    """The gradient runs in the interpreter, and then on `device`, unless that is empty."""

    def compare(self, source: str) -> Outcome:
        subject = Subject(source)
        if not subject.wrt:
            return Outcome("invalid", message="no gradient is asked for")
        with tempfile.TemporaryDirectory(prefix="tlc-fuzz-") as name:
            Path(name, "program.py").write_text(source)
            try:
                return Trial(self, subject, Path(name)).judge()
            except NoResultError as stopped:
                return stopped.outcome


@dataclass
class Trial:
    bench: Bench
    subject: Subject
    folder: Path

    def judge(self) -> Outcome:
        subject, target = self.subject, self.bench.targets[0]
        for draw in range(DRAWS):
            arguments = subject.draw(subject.arguments, f"value {draw}")
            results = self.forward(arguments)
            if draw == 0:
                ir = self.differentiate(target)
            changed = [name for name in results if not np.array_equal(results[name], arguments.get(name, []))]
            outputs = [name for name in subject.floats if f'"{name}_cotangent"' in ir]
            if missing := set(changed) - set(outputs):
                return Outcome("fails", target, f"the gradient takes no cotangent of '{min(missing)}'")
            cotangents = subject.draw(outputs, "cotangent")
            inputs = arguments | {f"{name}_cotangent": value for name, value in cotangents.items()}
            gradients = self.interpret_gradient(inputs, target)
            verdict = self.check(arguments, cotangents, gradients)
            if verdict is None:
                continue
            if verdict:
                return Outcome("fails", target, verdict)
            for other in self.bench.targets if self.bench.device else ():
                if problem := self.compare_on_device(inputs, gradients, other):
                    return Outcome("fails", other, problem)
            return Outcome("agrees")
        return Outcome("not smooth")

    def check(self, arguments: Arrays, cotangents: Arrays, gradients: Arrays) -> str | None:
        """What is wrong with the gradients: "" if nothing, and None if the differences are in doubt."""
        direction = self.subject.draw(self.subject.wrt, "direction")
        terms = {name: gradients[name] * direction[name] for name in direction}
        size = sum(float(np.abs(np.nan_to_num(term)).sum()) for term in terms.values()) + 1
        allowed = size * (NARROW_TOLERANCE if self.subject.is_narrowed else TOLERANCE)
        slope = self.slope(arguments, cotangents, direction, STEP)
        if abs(sum(term.sum() for term in terms.values()) - slope) <= allowed:
            return ""
        # Across a kink or a step, or where the program is chaotic, the slope depends on the distance.
        if not abs(self.slope(arguments, cotangents, direction, STEP / 7) - slope) <= allowed / 4:
            return None
        slopes = {
            name: self.slope(arguments, cotangents, {name: direction[name]}, STEP) for name in direction
        }
        lines = (f"along {name}: {terms[name].sum():.9g}, and {slopes[name]:.9g} is right" for name in slopes)
        is_finite = all(np.isfinite(term).all() for term in terms.values())
        return "\n".join([DIFFERS if is_finite else "the gradient is not finite", *lines])

    def slope(self, arguments: Arrays, cotangents: Arrays, direction: Arrays, step: float) -> float:
        ahead, behind = (
            self.forward(arguments | {name: arguments[name] + by * direction[name] for name in direction})
            for by in (step, -step)
        )
        rise = sum(((ahead[name] - behind[name]) * cotangents[name]).sum() for name in cotangents)
        return float(rise) / (2 * step)

    def forward(self, arguments: Arrays) -> Arrays:
        """All floating-point tensors afterwards. An element that is never written counts as 0."""
        wide = ["-D", "NARROW=float64"] * self.subject.is_narrowed
        status, found = self.interpret("program.py", arguments, self.subject.floats, *wide)
        if isinstance(found, str):
            raise NoResultError(
                Outcome("undefined" if status == UNDEFINED_STATUS else "invalid", message=found)
            )
        results = {name: np.where(value.view(np.int64) == -1, 0, value) for name, value in found.items()}
        if not all(np.isfinite(value).all() for value in results.values()):
            raise NoResultError(Outcome("not smooth"))
        return results

    def differentiate(self, target: str) -> str:
        command = ["compile", "program.py", *self.subject.options, "--target", target]
        status, text = self.bench.run(
            "tlc", *command, "--emit=input", "-o", "gradient.mlir", folder=self.folder
        )
        if status != 0:
            raise NoResultError(outcome_of_error(text, target))
        return (self.folder / "gradient.mlir").read_text()

    def interpret_gradient(self, inputs: Arrays, target: str) -> Arrays:
        _, found = self.interpret("gradient.mlir", inputs, [f"{name}_gradient" for name in self.subject.wrt])
        if isinstance(found, str):
            raise NoResultError(Outcome("fails", target, found))
        return dict(zip(self.subject.wrt, found.values(), strict=True))

    def interpret(self, file: str, inputs: Arrays, wanted: list[str], *more: str) -> tuple[int, Arrays | str]:
        options = [file, *more]
        for name, number in self.subject.numbers.items():
            options += ["-D", f"{name}={number}"]
        for name, array in inputs.items():
            array.tofile(self.folder / f"{name}.in")
            options += ["--in", f"{name}={name}.in"]
        options += [word for name in wanted for word in ("--out", f"{name}={name}.out")]
        status, text = self.bench.run("tlc-interpret", *options, folder=self.folder)
        if status != 0:
            return status, from_error(text)
        shapes = {name: self.subject.shapes[name.removesuffix("_gradient")] for name in wanted}
        return 0, {name: np.fromfile(self.folder / f"{name}.out").reshape(shapes[name]) for name in wanted}

    def compare_on_device(self, inputs: Arrays, wanted: Arrays, target: str) -> str:
        options = ["run", "program.py", *self.subject.options, "--target", target]
        options += ["--sanitize"] if self.bench.device == "sim" else ["--device", self.bench.device]
        options += [f"-D{name}={number}" for name, number in self.subject.scalars.items()]
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.npy", array)
            options += ["--in", f"{name}={name}.npy"]
        options += [word for name in wanted for word in ("--out", f"{name}_gradient={name}_gradient.npy")]
        status, text = self.bench.run("tlc", *options, folder=self.folder)
        if status != 0:
            return from_error(text)
        tolerance = NARROW_TOLERANCE if self.subject.is_narrowed else TOLERANCE
        for name, want in wanted.items():
            got = np.load(self.folder / f"{name}_gradient.npy")
            if not np.allclose(got, want, tolerance, tolerance * (1 + np.abs(want).max())):
                return f"the device and the interpreter differ in the gradient of '{name}'"
        return ""

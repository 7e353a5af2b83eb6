"""`@tlc.autotune`: finds the fastest configuration that gives the right result, and remembers it."""

import functools
import inspect
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from tlc import _native
from tlc._frontend.defines import defines_of, with_modules
from tlc._runtime.frameworks import Place
from tlc._runtime.functions import Function, JitFunction, jit
from tlc._runtime.geometry import Geometry
from tlc._runtime.program import Program, inputs_of
from tlc._runtime.shortcuts import Shortcuts
from tlc._runtime.tensors import Home, Input, input_of, is_tensor, place_of
from tlc._runtime.traceable import has_jax_tracer, is_traced, jax_call, key_for, traced_call
from tlc._tuning.search import Config, Inputs, Progress, Search, Trial, print_progress
from tlc._tuning.trials import Job, model_of
from tlc.reports import Error

RECORD_FORMAT = "tlc.tuning 1"


@dataclass(frozen=True)
class Settings:
    configs: tuple[Config, ...]
    executor: Executor | None = None
    reference: Function | None = None
    tolerance: float = 0.02
    key: Callable[..., Hashable] | None = None
    progress: Progress | None = print_progress


class TunedFunction(Shortcuts):
    """Is called like the function that it tunes, without the parameters that the configurations set."""

    def __init__(self, function: JitFunction, settings: Settings) -> None:
        super().__init__()
        self._trace_key = key_for(self)
        functools.update_wrapper(self, function.function)
        self.function, self.definition, self.settings = function, function.definition, settings
        self.bind, self.value = function.bind, function.value
        self.best: Config | None = None  # The choice for the latest call that was of a new kind.
        self.trials: list[Trial] = []  # Of the latest search.
        self._chosen: dict[str, Config] = {}
        self._capture: object = None

    def _call_anew(self, /, *arguments: object, **keywords: object) -> Any:
        if is_traced():
            return traced_call(self._trace_key, arguments, keywords)
        if has_jax_tracer([*arguments, *keywords.values()]):
            return jax_call(self, arguments, keywords)
        function = self.function
        if (capture := function.capture) is not self._capture:
            self._capture = capture
            self._restart(capture.watches)
        call, values = function.bind(arguments, keywords)
        if function.is_factory_call(call, values):
            return functools.partial(self._call_kernel_of_factory, values)

        parameters = inspect.signature(function.function).parameters
        everything = {name: parameter.default for name, parameter in parameters.items()} | values
        inputs = {
            name: input_of(value, f"'{name}'")
            for name, value in everything.items()
            if is_tensor(value) or hasattr(type(value), "__float__")
        }
        constants = {name: value for name, value in values.items() if not is_tensor(value)}
        passed = {name: value for name, value in keywords.items() if name in values}
        config = self._choose(constants, inputs, list(values.values()), arguments, passed)
        program, ordered, result = function.launch({**config, **values}, call.out)
        if self.settings.key is None:
            self._learn(call, program, ordered, function.watches({**config, **values}, program), exact=True)
        return result

    def program_for(self, values: Mapping[str, object]) -> Program:
        """A trace asks only for the shapes of the results, which every configuration must agree on."""
        return self.function.program_for({**self.settings.configs[0], **values})

    def _call_kernel_of_factory(
        self, constants: dict[str, object], *values: object, out: object = None
    ) -> Any:
        """Tunes and launches. A tuned factory returns this, bound to the `constants` that it was given."""
        if self.function.options.gradient:
            values = tuple(self.function.kernel({**self.settings.configs[0], **constants}).inputs_for(values))
        config = self._choose(constants, inputs_of(values), values, values, {})
        return self.function.kernel({**config, **constants})(*values, out=out)

    def _choose(
        self,
        constants: Config,
        inputs: Inputs,
        values: Sequence[object],
        arguments: tuple[object, ...],
        keywords: Config,
    ) -> Config:
        """The configuration for a call: from this process, from the cache on disk, or by a new search."""
        place = place_of(inputs.values() if isinstance(inputs, Mapping) else inputs)
        described = _described(inputs)
        kind = (
            self.settings.key(*arguments, **keywords)
            if self.settings.key
            else self._kind(constants, described)
        )
        key = self._key(place, kind)
        spellings = [
            json.dumps(dict(sorted(defines_of(config)))).encode() for config in self.settings.configs
        ]
        if key not in self._chosen and (record := _native.recall(key)) in spellings:
            self._chosen[key] = self.settings.configs[spellings.index(record)]
        if key not in self._chosen:
            reference, home = self.settings.reference, Home(values, place)
            expected = reference(*arguments, **keywords) if reference else None
            _native.Device.holding(place).synchronize(home.stream())
            index = self._search(constants, inputs, place, expected)
            self._chosen[key] = self.settings.configs[index]
            _native.remember(key, f"tuning of {self.definition.name}: {self.trials[index]}", spellings[index])
        self.best = self._chosen[key]
        return self.best

    def _kind(self, constants: Config, described: Any) -> object:
        """Calls of one kind share a choice. Floats are taken for run-time values, like a scale."""
        geometries = described.values() if isinstance(described, Mapping) else described
        tensors = [
            (g.dtype, g.shape, g.strides, g.misalignment) for g in geometries if isinstance(g, Geometry)
        ]
        defines = defines_of(
            {name: value for name, value in constants.items() if not isinstance(value, float)}
        )
        return tensors, sorted(defines)

    def _key(self, place: Place, kind: object) -> str:
        source, options = self.function.capture.source, self.function.options.for_place(place)
        texts = [source.text, *(module.text for _, module in source.modules)]
        return json.dumps(
            [
                RECORD_FORMAT,
                [line for text in texts for line in text.decode().splitlines() if line],
                [
                    options.target,
                    options.fast_math,
                    options.prefer,
                    *map(repr, filter(None, [options.gradient])),
                ],
                model_of(_native.Device.holding(place)),
                [sorted(defines_of(config)) for config in self.settings.configs],
                repr(kind),
            ]
        )

    def _search(self, constants: Config, inputs: Inputs, place: Place, expected: object) -> int:
        """The index of the best configuration."""
        settings, source = self.settings, self.function.capture.source
        options, described = self.function.options.for_place(place), _described(inputs)
        jobs = [
            Job(with_modules(source, values), options, defines_of(values), described)
            for values in ({**config, **constants} for config in settings.configs)
        ]
        search = Search(
            self.definition.name,
            settings.configs,
            inputs,
            place,
            expected,
            settings.tolerance,
            settings.progress,
            self.function.warn,
        )
        self.trials = search.trials
        return search.run(jobs, settings.executor)


def _described(inputs: Inputs) -> Any:
    def describe(value: Input) -> object:
        return Geometry.of(value) if isinstance(value, _native.Tensor) else value

    if isinstance(inputs, Mapping):
        return {name: describe(value) for name, value in inputs.items()}
    return [describe(value) for value in inputs]


def autotune(
    configs: Iterable[Config],
    *,
    executor: Executor | None = None,
    reference: Function | None = None,
    tolerance: float = Settings.tolerance,
    key: Callable[..., Hashable] | None = None,
    progress: Progress | None = print_progress,
) -> Callable[[Function], TunedFunction]:
    """Tries each dict of compile-time values on the first call of each kind, and keeps the fastest.

    `executor` does the compiling; by default threads do. `reference` takes the call's arguments and returns
    what the kernel should write; without one, the largest group that agrees is right. `key` takes them too,
    and calls with equal keys share a choice; by default those with equal shapes and integers do.
    """
    listed = tuple(configs) if isinstance(configs, Iterable) else ()
    if not listed or not all(isinstance(config, Mapping) for config in listed):
        raise Error(f"autotune's configs are a list of one or more dicts, not {configs!r}")
    settings = Settings(listed, executor, reference, tolerance, key, progress)
    return lambda function: TunedFunction(
        function if isinstance(function, JitFunction) else jit(function), settings
    )

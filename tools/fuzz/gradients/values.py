"""Random expressions that are finite and smooth almost everywhere, and that grow slowly."""

from dataclasses import dataclass

from .draft import Buffer, Draft, Form

# {0} and {1} are any finite numbers. Steps lie off round values, where an exact result could sit on them.
UNARY = [
    "-{0}", "T.sin({0})", "T.cos({0})", "T.tanh({0})", "T.sigmoid({0})", "T.erf({0})", "T.atan({0})",
    "T.asinh({0})", "T.abs({0})", "T.exp(T.sin({0}))", "T.exp2(T.cos({0}))", "T.exp10(T.sin({0}) * 0.25)",
    "T.expm1(T.tanh({0}))", "T.log(2 + T.sin({0}))", "T.log2(2 + T.cos({0}))", "T.log10(1 + T.abs({0}))",
    "T.log1p(T.abs({0}))", "T.sqrt(1 + T.abs({0}))", "T.rsqrt(2 + T.sin({0}))", "T.tan(T.sin({0}))",
    "T.asin(T.sin({0}) * 0.5)", "T.acos(T.cos({0}) * 0.5)", "T.atanh(T.sin({0}) * 0.5)",
    "T.acosh(2 + T.abs({0}))", "T.sinh(T.sin({0}))", "T.cosh(T.cos({0}))", "T.tanh({0}) ** 2",
    "T.sin({0}) ** 3", "T.max({0}, 0)", "T.clamp({0}, -0.5, 0.75)", "T.ldexp({0}, -1)",
]  # fmt: skip
BINARY = [
    *["({0} + {1})", "({0} - {1})", "({0} * T.tanh({1}))", "({0} * {1} * 0.25)"] * 3,
    "({0} / (2 + T.sin({1})))", "T.max({0}, {1})", "T.min({0}, {1})", "T.pow(1.5 + T.sin({0}), T.cos({1}))",
    "T.atan2({0}, 1 + T.abs({1}))", "T.hypot({0}, 2 + T.sin({1}))", "T.copysign({0}, {1} + 0.137)",
    "T.fmod({0} + 0.137, 2 + T.sin({1}))", "(({0} + 0.137) % (2 + T.cos({1})))",
    "({0} + T.floor({1} + 0.137) * 0.25)",
]  # fmt: skip


@dataclass(frozen=True)
class Place:
    """Where an expression stands: in a loop with these indices and extents, which writes `written`."""

    indices: tuple[tuple[str, int], ...] = ()
    written: str = ""
    own: str = ""  # The one element of it that may be read.

    def index(self, draft: Draft, extent: int) -> str:
        """An index that stays below `extent`."""
        equal = [name for name, size in self.indices if size == extent]
        if equal and draft.chance(0.85):
            name = draft.pick(equal)
            return draft.pick(
                [*[name] * 10, f"{extent - 1} - {name}", f"{name} // 2", f"({name} + 1) % {extent}"]
            )
        names = [name for name, _ in self.indices] + draft.scope.steps
        if names and draft.chance(0.15):
            draft.forms.add(Form.GATHER)
            return f"{draft.integers('Places')}[{draft.pick(names)}] % {extent}"
        if names and draft.chance(0.5):
            return f"{draft.pick(names)} % {extent}"
        return str(draft.between(0, extent - 1))


def element(draft: Draft, place: Place, buffer: Buffer) -> str:
    if len(buffer.shape) < len(place.indices):
        draft.forms.add(Form.BROADCAST)
    if buffer.shape == tuple(size for _, size in place.indices) and draft.chance(0.8):
        return f"{buffer.name}[{', '.join(name for name, _ in place.indices)}]"
    return f"{buffer.name}[{', '.join(place.index(draft, extent) for extent in buffer.shape)}]"


def _loaded(draft: Draft, place: Place) -> str:
    tensor = draft.tensor(draft.pick([2, 2, 1]), *draft.readable(), besides=place.written)
    row = f"row + {place.index(draft, draft.rows)}"
    if tensor.use == "read" and draft.chance(0.3):
        draft.forms.add(Form.GATHER)
        row = f"{draft.integers('Places')}[{row}]"
    column = f", {draft.column()} + {place.index(draft, draft.columns)}" * (tensor.rank == 2)
    return f"{tensor.name}[{row}{column}]"


def leaf(draft: Draft, place: Place) -> str:
    buffers = [one for one in draft.scope.buffers if one.name != place.written]
    if place.own and draft.chance(0.3):
        return place.own
    if draft.scope.variables and draft.chance(0.3):
        return draft.pick(draft.scope.variables)
    if buffers and draft.chance(0.75):
        return element(draft, place, draft.pick(buffers[-4:]))
    return _loaded(draft, place)


def condition(draft: Draft, place: Place) -> str:
    if draft.chance(0.4):
        return f"{leaf(draft, place)} {draft.pick('<>')} {draft.pick([0.137, -0.263])}"
    names = [name for name, _ in place.indices] * 2 + draft.scope.steps * 2 + ["b"]
    one, other = draft.pick(names), draft.pick(names)
    return draft.pick(
        [f"{one} % 2 == {draft.between(0, 1)}", f"{one} < {draft.between(1, 2)}", f"{one} + {other} != 2"]
        + [f"{one} <= {other}"] * 2 * (one != other)
    )


def value(draft: Draft, place: Place, depth: int = 2) -> str:
    if depth == 0 or draft.chance(0.15):
        return leaf(draft, place)
    one = value(draft, place, depth - 1)
    kind = draft.random.choices(
        ["unary", "binary", "scale", "choice", "cast", "rule"], [30, 45, 8, 10, 4, 3]
    )[0]
    if kind == "unary":
        draft.forms.add(Form.FUNCTION)
        return draft.pick(UNARY).format(one if one[0] != "-" else f"({one})")
    if kind == "scale":
        return f"({one} * {draft.pick(['gain', draft.number()])})"
    other = value(draft, place, depth - 1)
    if kind == "choice":
        draft.forms.add(Form.CHOICE)
        return f"({one} if {condition(draft, place)} else {draft.pick([other, other, draft.number()])})"
    if kind == "cast":
        draft.forms.add(Form.CAST)
        if draft.is_narrowed:
            return f"T.float64(T.cast({one}, NARROW))"
        return f"({one} + T.float64(T.int32(T.sin({other}) * 2 + 0.137)))"
    if kind == "rule":
        draft.forms.add(Form.RULE)
        return f"wave({one}, {other})"
    return draft.pick(BINARY).format(one, other)

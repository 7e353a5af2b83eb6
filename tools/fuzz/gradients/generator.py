"""From a seed to the text of a differentiable program."""

import re
from collections import Counter
from collections.abc import Iterable

from ..draft import INDENT
from .draft import Draft, Form, Scope, Tensor
from .statements import mix_into, parallel, statements
from .values import Place, element

# Their bodies hide the true gradient, which only their rules give.
HELPERS = {
    "wave": """
@T.custom_gradient(lambda d, p, q: (d * T.cos(p) * T.cos(q), -d * T.sin(p) * T.sin(q)))
def wave(p, q):
    return T.sin(T.stop_gradient(p)) * T.cos(q)
""",
    "scaled": """
def scaled_rule(d, tile, angle):
    terms = T.alloc_fragment(tile.shape, T.float64)
    sums, total = T.alloc_fragment((tile.shape[0],), T.float64), T.alloc_fragment((1,), T.float64)
    for i, j in T.Parallel(*tile.shape): terms[i, j] = d[i, j] * tile[i, j]; d[i, j] *= T.sin(angle)
    T.reduce_sum(terms, sums, dim=1)
    T.reduce_sum(sums, total, dim=0)
    return d, total[0] * T.cos(angle)

@T.custom_gradient(scaled_rule)
def scaled(tile, angle):
    result = T.stop_gradient(tile)
    for i, j in T.Parallel(*tile.shape): result[i, j] *= T.sin(angle)
    return result
""",
}


def generate(seed: int) -> str:
    return _program(Draft(seed))


def count_forms(seeds: Iterable[int]) -> Counter[Form]:
    """How many of the seeds' programs use each form."""
    uses: Counter[Form] = Counter()
    for draft in map(Draft, seeds):
        _program(draft)
        uses.update(draft.forms)
    return uses


def _size(draft: Draft, name: str, value: int) -> str:
    if draft.chance(0.7):
        return f"{name} = {value}"
    draft.forms.add(Form.DYNAMIC_SIZE)
    return f'{name} = T.dynamic("{name}")  # {value}'


def _program(draft: Draft) -> str:
    draft.tensor(2, "read")  # It binds both sizes.
    count = draft.pick([1, 1, 1, 1, 2, 2, 3])
    if count > 1:
        draft.forms.add(Form.KERNELS)
    for index in range(count):
        _kernel(draft, draft.between(1, 5 - count), is_last=index == count - 1)

    body = "\n".join(INDENT + line for line in [*draft.declarations, *draft.lines])
    floats = [line.partition(":")[0] for line in draft.parameters if "float" in line]
    used = [name for name in floats if re.search(rf"\b{name}\b", body)]
    wrt = used if draft.chance(0.7) else draft.random.sample(used, draft.between(1, len(used)))
    options = f"--gradient={','.join(wrt)}" + " --deterministic" * draft.chance(0.25)
    lines = [f"# {options}", "import tlc", "import tlc.language as T", ""]
    lines += [_size(draft, "M", draft.height), _size(draft, "N", draft.width)]
    lines += ["NARROW = T.float32"] * ("NARROW" in body)
    lines += [text for name, text in HELPERS.items() if f"{name}(" in body]
    parameters = [*draft.parameters, *["gain: T.float64"] * ("gain" in body)]
    lines += ["", "@tlc.jit", "def generated(", *(f"{INDENT}{line}," for line in parameters), "):", body]
    return "\n".join([*lines, f"{INDENT}return {', '.join(draft.results)}", ""])


def _kernel(draft: Draft, length: int, is_last: bool) -> None:
    for tensor in draft.tensors:
        if not tensor.name.startswith("X"):
            tensor.use = draft.pick(["read", "read", "own", "add"])
    draft.scope = Scope()
    threads = draft.pick([32, 64, 128])
    with draft.block(f"with T.Kernel(T.ceildiv(M, {draft.rows}), threads={threads}) as b"):
        draft.emit(f"row = b * {draft.rows}")
        state = draft.buffer((draft.rows, draft.columns))
        statements(draft, length)
        if draft.scope.buffers[-1] != state:
            mix_into(draft, state)

        is_returned = is_last or draft.chance(0.3)
        name = draft.name("Y" if is_returned else "S")
        draft.declarations.append(
            f"{name} = T.{'empty' if is_returned else 'alloc_global'}((M, N), T.float64)"
        )
        draft.results += [name] * is_returned
        step = draft.name("k")
        with draft.block(f"for {step} in range(T.ceildiv(N, {draft.columns}))", step):
            if draft.chance(0.15):
                statements(draft, 1)
                mix_into(draft, state)
            if draft.chance(0.5):
                draft.emit(f"T.copy({state.name}, {name}[row, {step} * {draft.columns}])")
            else:
                with parallel(draft, state.shape) as (indices, _):
                    other = element(draft, Place(indices), draft.pick(draft.scope.buffers))
                    term = draft.pick([other, *draft.scope.variables])
                    draft.emit(f"{name}[row + i, {step} * {draft.columns} + j] = {state.name}[i, j] + {term}")
    draft.tensors.append(Tensor(name, 2))

"""Finding where a gradient is cut: numbers that the graph holds as constants, but that move."""

from collections.abc import Sequence
from contextlib import ExitStack
from math import isnan

from micrograd.engine import Value
from micrograd.faults import describe
from micrograd.op import Scalar
from micrograd.testing.subject import Run, data_of, moved


def find_cuts(run: Run, order: int, variables: Sequence[Value]) -> list[str] | None:
    """Describe each constant that changes when the variables are nudged.

    None means that no nudge gave the same graph again, as when f branches right at the point.
    """
    before = _constants(run)
    for size in (1e-4, -1e-4, 1e-10, -1e-10):
        with ExitStack() as stack:
            for i, x in enumerate(variables):  # unequal nudges, so that differences move too
                nudge = size * (1 + i / len(variables)) * max(abs(x._data), 1e-3)
                stack.enter_context(moved(x, x._data + nudge))
            try:
                other = Run(run.subject, order)
            except Exception:  # the nudge has left the domain
                continue
            after = _constants(other)
        if [v._op for v in run.nodes] == [v._op for v in other.nodes] and len(before) == len(after):
            break
    else:
        return None
    return [
        _describe(run, user, i, x)
        for (user, i, x), (_, _, y) in zip(before, after)
        if x != y and not isnan(x)
    ]


def _constants(run: Run) -> list[tuple[Value | None, int, float]]:
    """Each number through which no gradient flows: who uses it, as which operand, and its data."""

    def is_constant(x: Scalar) -> bool:
        if not isinstance(x, Value):
            return True
        return x._op == "detach" or (x._rule is None and x not in run.live)

    users = [*((v, v._operands()) for v in run.nodes), (None, run.outputs)]
    return [(v, i, data_of(x)) for v, xs in users for i, x in enumerate(xs) if is_constant(x)]


def _describe(run: Run, user: Value | None, i: int, data: float) -> str:
    place = f"operand {i} of {describe(user)}" if user is not None else "the result"
    names = run.subject.names
    sources = [name for x, name in names.items() if x._data == data]
    sources += [describe(v) for v in run.made if v._rule and v._data == data and v is not user]
    origin = f", and equals {sources[0]}" if sources else ""
    return f"{place} is the constant {data:.10g} to the graph, but moves with the arguments{origin}"

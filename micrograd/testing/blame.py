"""Checking a graph node by node, each op's rule against that op's own values."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf, isclose, isfinite, nan
from typing import Any

from micrograd.classic import Handmade
from micrograd.engine import Value
from micrograd.faults import describe
from micrograd.op import Op
from micrograd.testing.curve import Curve
from micrograd.testing.jacobian import claims
from micrograd.testing.report import GradientError
from micrograd.testing.subject import Journal, Run, Subject, is_builtin, moved
from micrograd.testing.verdicts import Finding, glance, judge

type Case = tuple[str, float, Curve, Callable[[float], float]]
"""Which derivative of an op, the rule's answer, the curve to test it on, and the rule nearby."""

FEW = 8
"""How many uses of a closure are always checked. Each of its values costs a call of f."""


def check_rules(run: Run, order: int, *, thorough: bool) -> dict[Value, float]:
    """Raise for the first op whose derivative of this order is wrong.

    Return the nodes of users' ops that stay undecided, each with how far off its partials may be.
    Unless `thorough`, leave out built-in ops, and all but a few uses of each closure.
    """
    # A node with no gradient cannot spoil a first derivative, but it can spoil a second.
    reached = {v for found in run.adjoints for v, g in found.items() if g or order > 1}
    undecided, uses = dict[Value, float](), Counter[str]()
    for node in run.nodes:
        op = node._rule
        if op is None or node not in run.live or node not in reached or not isfinite(node._data):
            continue
        if isinstance(op, Handmade):
            _check_closure(node, op)
            uses[op.name] += 1
        if not thorough and (is_builtin(node) or uses[op.name] > FEW):
            continue
        for what, claim, curve, rule in _cases(run, node, op, order):
            found = glance(curve, claim)
            if found.verdict == "open" or (claim == 0 and not is_builtin(node)):
                found = judge(curve, claim, rule)
            if found.verdict == "wrong":
                raise _wrong_rule(node, op, what, claim, found)
            if found.verdict == "open" and not is_builtin(node):
                error = abs(claim - found.numeric) + found.bound
                error = error if order == 1 and isfinite(error) else inf
                undecided[node] = max(undecided.get(node, 0.0), error)
    return undecided


def _cases(run: Run, node: Value, op: Op, order: int) -> Iterator[Case]:
    operands, data, partials = node._operands(), node._recorded(), node._partials()
    # Helper ops, such as `peak`, hold an operand still on purpose, where that does no harm.
    helper = is_builtin(node) and not op.function.__doc__
    live = [i for i, v in enumerate(operands) if v in run.live and isfinite(data[i])]
    live = [i for i in live if not (helper and partials[i] is None)]
    if isinstance(op, Handmade):
        for i in live:
            if partials[i] is not None:
                curve = Curve(partial(_replay, run, node, operands[i]), data[i], node._data)
                rule = partial(_replay, run, node, operands[i], operand=i)
                yield f"operand {i}", partials[i] or 0.0, curve, rule
    elif order == 1:

        def value(i: int, t: float) -> Any:
            return op.value(*data[:i], t, *data[i + 1 :])

        def slope(i: int, t: float) -> float:
            return op.partials(value(i, t), *data[:i], t, *data[i + 1 :])[i] or 0.0

        for i in live:
            curve = Curve(partial(value, i), data[i], value(i, data[i]))
            yield f"operand {i}", partials[i] or 0.0, curve, partial(slope, i)
    elif live:
        leaves = {i: Value(data[i], label=f"(operand {i})") for i in live}
        arguments = [leaves.get(i, x) for i, x in enumerate(data)]
        alone = Subject(lambda: op.function(*arguments), list(leaves.values()))
        for claim in claims(Run(alone, order - 1), order):
            if isfinite(claim.curve.y):
                yield f"order {order}, {claim.name}", claim.value, claim.curve, claim.rule


class _Pinned(Journal):
    """A tape that overrules the data of some nodes as they are made."""

    def __init__(self, pins: dict[int, float]) -> None:
        super().__init__()
        self.pins = pins

    def add(self, node: Any) -> None:
        node._data = self.pins.get(len(self.made), node._data)
        super().add(node)


def _replay(run: Run, node: Value, source: Value, t: float, operand: int | None = None) -> float:
    """A hand-made node's value, or one partial, when its operand `source` is t and no other moves.

    Such a node has no function to call. So f runs again, and the operands are set on the way.
    """
    wanted = {v: t if v is source else x for v, x in zip(node._operands(), node._recorded())}
    pins = {i: wanted[v] for i, v in enumerate(run.made) if v in wanted}
    with moved(source, t), _Pinned(pins) as journal:
        run.subject.call()
    twin = journal.made[run.made.index(node)]
    if twin._op != node._op or twin._recorded() != tuple(wanted[v] for v in node._operands()):
        return nan  # f took another path
    return twin._data if operand is None else twin._partials()[operand] or 0.0


def _check_closure(node: Value, op: Handmade) -> None:
    """A closure must add to each operand's gradient, in proportion to the node's own."""
    partials = op.measure(node)
    size = max([abs(p) for p in partials if p and isfinite(p)], default=1.0)
    if not 1e-300 < size < 1e300:
        return
    after, doubled = op.measure(node, start=0.75 * size), op.measure(node, 2.0)
    for i, added in enumerate(partials):
        if added is None or not isfinite(added):
            continue
        where = f"the _backward closure of {op.name!r}, at {_call(node)},"
        expected = 0.75 * size + added
        if not isclose(after[i] or 0.0, expected, abs_tol=1e-9 * size):
            raise GradientError(
                f"{where} overwrites the gradient of operand {i}: from {0.75 * size:.10g}, "
                f"expected {expected:.10g}, got {after[i]:.10g}. Write `+=`, not `=`, so "
                "that a Value used twice gets both shares",
                op.name,
            )
        if not isclose(doubled[i] or 0.0, 2 * added, abs_tol=1e-9 * size):
            raise GradientError(
                f"{where} breaks the chain rule for operand {i}: with out.grad = 2, expected "
                f"{2 * added:.10g}, got {doubled[i]:.10g}. Multiply the partial by out.grad",
                op.name,
            )


def _wrong_rule(node: Value, op: Op, what: str, got: float, found: Finding) -> GradientError:
    expected = f"{found.numeric:.10g} ± {found.bound:.1e}"
    if found.note == "kink":
        low, high = found.numeric - found.bound, found.numeric + found.bound
        expected = f"between {low:.6g} and {high:.6g}, the slopes on the two sides of a kink"
    kind = "_backward closure" if isinstance(op, Handmade) else "derivative rule"
    return GradientError(
        f"the {kind} of {op.name!r} is wrong for {what} at {_call(node)}: "
        f"expected {expected}, got {got:.10g}",
        op.name,
    )


def _call(node: Value) -> str:
    """The op with its operands in full, if they are few."""
    data: Sequence[float] = node._recorded()
    if node._rule is None or len(data) > 6:
        return describe(node)
    return f"{node._rule.name}({', '.join(map(repr, data))})"

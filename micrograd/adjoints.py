"""The backward sweep without side effects: as numbers, or as a graph to differentiate again."""

from collections.abc import Iterable, Sequence
from math import isfinite, sumprod

from micrograd import ops
from micrograd.classic import Handmade
from micrograd.engine import Value, record
from micrograd.op import OPS, Gated, Op, Scalar, unless


def as_numbers(root: Value, order: Sequence[Value]) -> dict[Value, float]:
    """∂root/∂node for each operand of the nodes in `order` that a gradient reaches."""
    adjoints = {root: 1.0}
    for node in reversed(order):
        adjoint, op = adjoints.get(node), node._rule
        if adjoint is None or op is None:
            continue
        partials: Sequence[Scalar]
        if isinstance(op, Handmade):  # a closure need not be linear in the gradient it is given
            adjoint, partials = 1.0, op.measure(node, adjoint)
        else:
            partials = op.slopes or op.partials(node._data, *node._recorded())
        for operand, partial in zip(node._operands(), partials):
            if partial is not None and type(operand) is not float:
                adjoints[operand] = adjoints.get(operand, 0.0) + adjoint * partial
    return adjoints


type Term = tuple[Scalar, Scalar, Scalar]
"""What one edge sends to an operand: an adjoint, a partial, and the condition that it flows.

Outside a trace the condition is always True, as an edge that carries nothing is just left out.
Where the condition fails, the adjoint is 0.
"""


def as_graph(root: Value, order: Sequence[Value], xs: Sequence[Value]) -> list[Scalar]:
    """∂root/∂x for each x, built from ops over the nodes in `order`."""
    return [_total(terms) for terms in as_terms(root, order, xs)]


def as_terms(root: Value, order: Sequence[Value], xs: Sequence[Value]) -> list[list[Term]]:
    """For each x, the terms that add up to ∂root/∂x, from the last consumer to the first."""
    terms: dict[Value, list[Term]] = {x: [] for x in xs}  # for every node that depends on an x
    path = []
    for node in order:
        if not terms.keys().isdisjoint(node._operands()):
            terms[node] = []
            path.append(node)
    terms[root] = [(1.0, 1.0, True)]

    for node in reversed(path):
        incoming, op = terms[node], node._rule
        if not incoming or op is None:
            continue
        adjoint = _total(incoming)
        flows = _any(condition for _, _, condition in reversed(incoming))
        operands = node._operands()
        partials = op.slopes or op.partials(node, *map(_as_recorded, operands, node._recorded()))
        for operand, partial in zip(operands, partials):
            if partial is None or (outgoing := terms.get(operand)) is None:
                continue
            if type(partial) is Gated:
                through = partial.closed == 0 if flows is True else flows & (partial.closed == 0)
                outgoing.append((ops.where(through, adjoint, 0.0), partial.partial, through))
            else:
                outgoing.append((adjoint, partial, flows))
    return [terms[x] for x in xs]


def alias(node: Value, data: float) -> Value:
    """A new node that stands for `node`, and holds `data`."""
    return record(OPS["identity"], data, node, None, data, None)


def _as_recorded(operand: Scalar, data: float) -> Scalar:
    """The operand as the op saw it, even if its `.data` has been assigned since."""
    if type(operand) is float or operand._data is data or operand._data == data:
        return operand
    return alias(operand, data)


def _total(terms: list[Term]) -> Scalar:
    """Σ adjoint × partial, over the terms that flow."""
    if not terms:
        return 0.0
    adjoints, partials, conditions = zip(*reversed(terms))  # in the order of the forward pass
    if is_gated(terms):
        return gated_dot(*adjoints, *partials, *conditions)
    if all(type(p) is float and p == 1.0 for p in partials):
        return ops.sum(adjoints) if len(terms) > 1 else adjoints[0]
    if len(terms) > 1:
        return ops.dot(adjoints, partials)
    adjoint, partial, _ = terms[0]
    return partial if type(adjoint) is float and adjoint == 1.0 else adjoint * partial


def is_gated(terms: list[Term]) -> bool:
    """Whether the conditions matter: they do not where an adjoint of 0 meets a finite constant."""
    for _, partial, condition in terms:
        if condition is not True and not (type(partial) is float and isfinite(partial)):
            return True
    return False


def _any(conditions: Iterable[Scalar]) -> Scalar:
    distinct = dict.fromkeys(conditions)
    if True in distinct:
        return True
    return ops.sum(distinct) != 0 if len(distinct) > 1 else next(iter(distinct))


def _gated_value(*v: float) -> float:
    n = len(v) // 3
    return float(sumprod(v[:n], [p if flows else 0.0 for p, flows in zip(v[n:], v[2 * n :])]))


def _gated_partials(_: Scalar, *v: Scalar) -> list[Scalar]:
    n = len(v) // 3
    closed = [flows == 0 for flows in v[2 * n :]]
    return [*map(unless, closed * 2, v[n : 2 * n] + v[:n]), *[None] * n]


gated_dot = Op("gated_dot", None, _gated_value, _gated_partials).function
"""The dot of adjoints and partials, without the terms whose condition fails."""

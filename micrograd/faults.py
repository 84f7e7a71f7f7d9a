"""Finding the op that first made a nan."""

from math import isfinite, isnan

from micrograd import adjoints
from micrograd.engine import Value, topological_order
from micrograd.op import Scalar


def describe(node: Value) -> str:
    """An op and its operands, as in `log(-1)`."""
    if node._rule is None:
        return f"the input {node.label or node._data}"
    operands = [f"{x:.6g}" for x in node._recorded()]
    if node._rule.arity == 2 and not node._rule.symbol.isidentifier():
        return f" {node._rule.symbol} ".join(f"({x})" if x[0] == "-" else x for x in operands)
    shown = operands if len(operands) <= 6 else [*operands[:5], "…"]
    return f"{node._rule.name}({', '.join(shown)})"


def first_fault(root: Value, *, finite: bool = False) -> tuple[Value, str] | None:
    """The node where a nan in the root's value or gradient began, and a sentence that says so.

    With `finite`, an infinity is a fault too. A branch that `where` did not take is never blamed.
    """

    def faulty(x: float) -> bool:
        return not isfinite(x) if finite else isnan(x)

    if faulty(root._data):
        node = root
        while source := [v for v, x in _sources(node) if type(v) is not float and faulty(x)]:
            node = source[0]
        return node, f"{describe(node)} is {node._data}"

    order = topological_order([root])
    found = adjoints.as_numbers(root, order)
    for node in reversed(order):
        if node not in found or faulty(found[node]):
            continue
        for operand, partial in zip(node._operands(), node._partials()):
            if type(operand) is not float and partial is not None:
                flow = found[node] * partial
                if faulty(flow):
                    product = f"{found[node]:.6g} × {partial:.6g}"
                    return node, f"the gradient through {describe(node)} is {product} = {flow}"
    for node in reversed(order):
        if faulty(found.get(node, 0.0)):
            meeting = f"the gradients that meet at {describe(node)} add up to {found[node]}"
            cause = None if finite else first_fault(root, finite=True)
            return (cause[0], f"{cause[1]}, and {meeting}") if cause else (node, meeting)
    return None


def _sources(node: Value) -> list[tuple[Scalar, float]]:
    """The operands that the node's value came from, with their recorded data."""
    pairs = list(zip(node._operands(), node._recorded()))
    if node._rule is not None and node._rule.name == "where":
        return [pairs[1] if pairs[0][1] else pairs[2]]
    return pairs

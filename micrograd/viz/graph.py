"""What every picture shows: a graph's values, names, gradients and local derivatives."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import isnan
from typing import Any

from micrograd import adjoints, faults
from micrograd.engine import NOT_COMPUTED, Value, topological_order
from micrograd.op import Scalar
from micrograd.viz.names import Names, find_names
from micrograd.viz.network import find_layers
from micrograd.viz.notation import plain


class Graph:
    """The nodes behind one or several roots, with the gradients now in their `.grad`."""

    def __init__(self, root: Value | Iterable[Value], names: Names = None) -> None:
        roots: list[Any] = (
            list(root) if isinstance(root, Iterable) and not isinstance(root, str) else [root]
        )
        for x in roots or [root]:
            require_value("root", x)
        self.roots: list[Value] = list(dict.fromkeys(roots))
        self.order = topological_order(self.roots)
        self.layers = find_layers(self.order, self.roots)
        self.names, self.parameters = find_names(self.order, self.layers, names)

    def gradient(self, node: Value) -> float | None:
        """The node's gradient, or None if it has not been computed."""
        if node.grad is NOT_COMPUTED:
            return 0.0 if node in self._swept and node not in self.reached else None
        return float(node.grad)

    def partials(self, node: Value) -> Sequence[float | None] | None:
        """The local derivative for each operand; None if the op has no rule to give them."""
        try:
            return node._partials()
        except TypeError:  # such as a hand-made op that has no closure yet
            return None

    def flows(self, node: Value) -> Sequence[float] | None:
        """What the node adds to the gradient of each operand; None if that is not known."""
        gradient = self.gradient(node)
        if gradient is None or (partials := self.partials(node)) is None:
            return None
        if node not in self.reached:
            return [0.0] * len(partials)
        return [0.0 if partial is None else gradient * partial for partial in partials]

    @cached_property
    def reached(self) -> set[Scalar]:
        """The nodes into which something flowed, even a zero: not those behind a dead ReLU."""
        reached: set[Scalar] = set(self.roots)
        for node in reversed(self.order):
            if node._rule and node.grad is not NOT_COMPUTED and (node in reached or node.grad):
                reached.add(node)
                operands, partials = node._operands(), self.partials(node) or ()
                if None in partials:
                    operands = tuple(v for v, p in zip(operands, partials) if p is not None)
                reached.update(operands)
        return reached

    @cached_property
    def _swept(self) -> set[Scalar]:
        """The operands of the nodes that `backward()` has been over."""
        swept: set[Scalar] = set()
        for node in self.order:
            if node.grad is not NOT_COMPUTED:
                swept.update(node._operands())
        return swept

    @cached_property
    def fault(self) -> tuple[Value, str] | None:
        """The op that first made a nan, and a sentence about it; None if there is no nan."""
        first = next((v for v in self.order if isnan(v._data)), None)
        in_gradient = any(g != g for g in self._computed())
        for root in self.roots:
            if (in_gradient or isnan(root._data)) and (found := faults.first_fault(root)):
                return found[0], plain(found[1], 160)
        if first is None:
            return None
        return first, plain(f"{faults.describe(first)} is nan, but the output does not use it", 160)

    def _computed(self) -> Iterable[float]:
        return (node.grad for node in self.order)


class Differentiated(Graph):
    """The nodes behind one root, with its gradients computed afresh and kept out of `.grad`."""

    def __init__(self, root: Value, names: Names = None) -> None:
        require_value("root", root)
        super().__init__(root, names)
        self.adjoints = adjoints.as_numbers(root, self.order)
        self.reached = set(self.adjoints)

    def gradient(self, node: Value) -> float:
        """∂root/∂node."""
        return self.adjoints.get(node, 0.0)

    def _computed(self) -> Iterable[float]:
        return self.adjoints.values()


def require_value(name: str, x: object) -> None:
    """Refuse an argument that is not a Value."""
    if not isinstance(x, Value):
        raise TypeError(f"{name} must be a Value, got {type(x).__name__} {x!r:.60}")

"""The function under test: calling it at a point, and reading the graph that a call makes."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from math import isfinite, ulp
from typing import Any

from micrograd import adjoints, tree
from micrograd.engine import Value, topological_order
from micrograd.ieee import real
from micrograd.module import Module
from micrograd.op import OPS, Scalar
from micrograd.recording import Tape


class Subject:
    """A call of `f`, as a function of `variables`: the leaves whose data the check moves."""

    def __init__(self, f: Callable[..., Any], args: Any) -> None:
        if not callable(f):
            raise TypeError(f"gradcheck() takes a function, got {type(f).__name__} {f!r:.60}")
        self.f = f
        given = tuple(args) if isinstance(args, list | tuple) else (args,)
        if len(given) != 1 and not _accepts(f, len(given)) and _accepts(f, 1):
            given = (args,)
        leaves, self.shape = tree.flatten(given)
        self.captured = not _accepts(f, len(given)) and _accepts(f, 0)
        if self.captured and not all(map(_is_leaf, leaves)):
            raise TypeError("f takes no arguments, so args must be the leaf Values that it uses")
        # A leaf is moved in place, as f may reach it through a model and not as an argument.
        self.leaves = [x if _is_leaf(x) else Value(data_of(x)) for x in leaves]
        titles = parameter_names(f, len(given))
        paths = [p for title, part in zip(titles, self.shape.parts) for p in _paths(title, part)]
        self.names = {x: x.label or path for x, path in zip(self.leaves, paths)}
        for other in self.shape.others():
            if isinstance(other, Module):
                self.names |= {p: name for name, p in other.named_parameters()}
            elif other is not None:
                raise TypeError(
                    f"cannot differentiate by {type(other).__name__} {other!r:.60}: expected "
                    "numbers, Values or a model, or lists, tuples, dicts or arrays of them"
                )
        self.variables = list(self.names)
        if not self.variables:
            raise ValueError("args holds no number to differentiate by")

    def call(self) -> list[Scalar]:
        """The results of f, flattened."""
        result = self.f() if self.captured else self.f(*tree.unflatten(self.shape, self.leaves))
        results, shape = tree.flatten(result)
        if not results or [*shape.others()]:
            raise TypeError(f"f must return a number or numbers, got {result!r:.60}")
        return results

    def derivatives(self, order: int) -> list[Scalar]:
        """Every derivative of this order, as a graph. Those of order 0 are the results."""
        ys = self.call()
        for _ in range(order):
            ys = [g for y in ys for g in _gradient(y, self.variables)]
        return ys

    def point(self) -> str:
        """The variables and their data, in words."""
        pairs = [f"{name} = {x._data!r}" for x, name in self.names.items()]
        return ", ".join(pairs if len(pairs) <= 8 else [*pairs[:6], "…"])


class Journal(Tape):
    """A tape that also keeps the order in which nodes were made."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[Value] = []

    def add(self, node: Any) -> None:
        super().add(node)
        self.made.append(node)


class Run:
    """The graph of one call, whose outputs are the derivatives of one order."""

    def __init__(self, subject: Subject, order: int = 0) -> None:
        with Journal() as journal:
            self.outputs = subject.derivatives(order)
        self.subject, self.made = subject, journal.made
        self.nodes = topological_order([y for y in self.outputs if isinstance(y, Value)])
        self.live = set(subject.variables)  # the nodes that depend on a variable
        for node in self.nodes:
            if not self.live.isdisjoint(node._operands()):
                self.live.add(node)
                if node not in journal.nodes:
                    raise ValueError(
                        "f uses a Value that was computed from its arguments before the call, "
                        "and so cannot follow them. Compute it inside f"
                    )

    @cached_property
    def adjoints(self) -> list[dict[Value, float]]:
        """For each output, its derivative by each node that it depends on."""
        return [
            adjoints.as_numbers(y, [v for v in topological_order([y]) if v in self.live])
            if isinstance(y, Value)
            else {}
            for y in self.outputs
        ]

    def noise(self, output: int) -> float:
        """An output's rounding error: that of each op, times the output's sensitivity to it."""
        found = self.adjoints[output].items()
        terms = [abs(g) * _rounding(v) for v, g in found if v._rule and v in self.live]
        return sum(filter(isfinite, terms))

    def spread(self, sizes: dict[Scalar, float]) -> dict[Value, float]:
        """Pass these sizes back to the variables like gradients, but let no two paths cancel."""
        totals = dict(sizes)
        for node in reversed(self.nodes if sizes else []):
            if node in totals and node in self.live:
                for operand, partial in zip(node._operands(), node._partials()):
                    if partial and operand in self.live:
                        totals[operand] = totals.get(operand, 0.0) + totals[node] * abs(partial)
        return {x: totals.get(x, 0.0) for x in self.subject.variables}


@contextmanager
def moved(node: Value, data: float) -> Iterator[None]:
    """Give a node other data for a while."""
    before, node._data = node._data, data
    try:
        yield
    finally:
        node._data = before


def is_builtin(node: Value) -> bool:
    """Whether the node is a leaf, or its op is in the table."""
    return node._rule is None or OPS.get(node._rule.name) is node._rule


def data_of(x: Scalar) -> float:
    """The float that a Value or a number holds."""
    return x._data if isinstance(x, Value) else real(x)


def parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    """Names for `count` positional arguments: f's own, as far as it has them."""
    parameters = _signature(f).parameters.values()
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"args[{i}]" for i in range(len(names), count))][:count]


def _rounding(node: Value) -> float:
    """An op's own rounding error. An op of many operands rounds at the size of its largest term."""
    if node._rule is None or node._rule.arity or not is_builtin(node):
        return ulp(node._data)
    terms = [p * x for p, x in zip(node._partials(), node._recorded()) if p]
    return ulp(max(map(abs, [node._data, *terms])))


def _signature(f: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(f)
    except ValueError:  # some built-in functions declare none
        return inspect.signature(lambda *args: None)


def _accepts(f: Callable[..., Any], count: int) -> bool:
    try:
        _signature(f).bind(*range(count))
    except TypeError:
        return False
    return True


def _is_leaf(x: object) -> bool:
    return isinstance(x, Value) and x._rule is None


def _gradient(y: Scalar, xs: Sequence[Value]) -> list[Scalar]:
    if not isinstance(y, Value):
        return [0.0] * len(xs)
    return adjoints.as_graph(y, topological_order([y]), xs)


def _paths(name: str, shape: tree.Shape) -> Iterator[str]:
    """The name of each number in a nest, as in `p['w'][0]`."""
    if shape.kind is float:
        yield name
    elif shape.kind == "array":
        yield from (f"{name}{list(index)}" for index in product(*map(range, shape.detail)))
    keys = shape.detail if shape.kind is dict else range(len(shape.parts))
    for key, part in zip(keys, shape.parts):
        yield from _paths(f"{name}[{key!r}]", part)

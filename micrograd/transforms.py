"""Derivatives as functions: `gradients`, `grad`, `value_and_grad`, `jacobian` and `hessian`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from micrograd import adjoints, ops, tree
from micrograd.engine import Value, record, topological_order
from micrograd.ieee import real
from micrograd.op import Scalar
from micrograd.recording import Tape, TraceError, tracing

type Function = Callable[..., Any]
type Argnums = int | Sequence[int]


def gradients(y: Value, xs: Iterable[Value], create_graph: bool = False) -> list[Any]:
    """The list of ∂y/∂x for each x. No `.grad` changes.

    The results are floats, or with `create_graph` Values that can be differentiated again.
    """
    if isinstance(xs, Value):
        raise TypeError("gradients() takes a list of Values to differentiate by: pass [x]")
    xs = list(xs)
    for node in (y, *xs):
        if not isinstance(node, Value):
            raise TypeError(f"gradients() takes Values, got {type(node).__name__} {node!r:.60}")
    order = topological_order([y])
    if not create_graph and not tracing.get():
        found = adjoints.as_numbers(y, order)
        return [found.get(x, 0.0) for x in xs]
    if trace := tracing.get():
        outside = (node for node in order if node not in trace.nodes)
        if not set(xs).isdisjoint(v for node in outside for v in node._operands()):
            raise TraceError("cannot compile a gradient through ops that ran outside the function")
    results = adjoints.as_graph(y, order, xs)
    return [_node(g) for g in results] if create_graph else [ops.detach(g) for g in results]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of `f`, which must return one number.

    The gradient has the structure of argument `argnums`: a number, list, tuple, dict or array.
    With a tuple of positions, it is a tuple of those. It holds Values if it depends on a Value
    from outside the call, and floats otherwise.
    """
    return _Transformed(grad, f, argnums)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the function returns the pair (value, gradient)."""
    return _Transformed(value_and_grad, f, argnums)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, for an `f` with many results: each result is replaced by its gradient.

    An array of results and an array argument give one array, with the results' axes first.
    """
    return _Transformed(jacobian, f, argnums)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives of `f`: the Jacobian of its gradient."""
    return jacobian(jacobian(f, argnums), argnums)


for _public in (grad, value_and_grad, jacobian):
    _public.__module__ = "micrograd"  # the name that pickles store


class _Transformed:
    """What a transform returns. It is a class, unlike a closure, so that it pickles."""

    def __init__(self, transform: Function, f: Function, argnums: Argnums) -> None:
        if not callable(f):
            raise TypeError(
                f"{transform.__name__}() takes a function, got {type(f).__name__}. "
                "For a Value, use .backward() or mg.gradients"
            )
        functools.update_wrapper(self, f, updated=())
        self.transform, self.f, self.argnums = transform, f, argnums

    def __reduce__(self) -> tuple[Any, ...]:
        return self.transform, (self.f, self.argnums)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Tape() as tape:
            xs, x_shape, arguments = _variables(args, self.argnums)
            result = self.f(*arguments, **kwargs)
        ys, y_shape = tree.flatten(result)
        if self.transform is not jacobian and y_shape != tree.NUMBER:
            raise TypeError(
                f"{self.transform.__name__}() needs a function that returns one number, got "
                f"{type(result).__name__} {result!r:.60}. For many results, use mg.jacobian"
            )
        for other in y_shape.others():
            raise TypeError(f"jacobian() needs a function that returns numbers, got {other!r:.60}")

        ys, rows = _differentiate(ys, xs, tape.nodes)
        if self.transform is jacobian:
            return _nest_jacobian(rows, y_shape, x_shape)
        gradient = tree.unflatten(x_shape, rows[0])
        return gradient if self.transform is grad else (ys[0], gradient)


def _variables(args: Sequence[Any], argnums: Argnums) -> tuple[list[Value], tree.Shape, list[Any]]:
    """Give each number to differentiate by a new node, so that nested calls cannot confuse them."""
    single = not isinstance(argnums, Sequence)
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums={argnums}, but there are {len(args)} positional arguments")
    if len({i % len(args) for i in positions}) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    leaves, shape = tree.flatten(tuple(args[i] for i in positions))
    for other in shape.others():
        if other is not None:
            raise TypeError(
                f"cannot differentiate by {type(other).__name__} {other!r:.60}: expected numbers, "
                "or lists, tuples, dicts or arrays of them"
            )
    xs = [adjoints.alias(x, x._data) if isinstance(x, Value) else Value(x) for x in leaves]
    arguments = list(args)
    for i, argument in zip(positions, tree.unflatten(shape, xs)):
        arguments[i] = argument
    return xs, shape.parts[0] if single else shape, arguments


def _differentiate(
    ys: list[Scalar], xs: list[Value], inside: set[object]
) -> tuple[list[Scalar], list[list[Scalar]]]:
    """The results and their gradients: Values if they rest on a node not `inside` the call."""
    orders = [topological_order([y], inside) if isinstance(y, Value) else [] for y in ys]
    if all(x._rule is None for x in xs) and all(map(inside.issuperset, orders)):
        found = (adjoints.as_numbers(y, order) if order else {} for y, order in zip(ys, orders))
        values = [y._data if isinstance(y, Value) else real(y) for y in ys]
        return values, [[row.get(x, 0.0) for x in xs] for row in found]
    ys = [_node(y) for y in ys]
    rows = (
        adjoints.as_graph(y, [node for node in order if node in inside], xs)
        for y, order in zip(ys, orders)
    )
    return ys, [[_node(g) for g in row] for row in rows]


def _node(x: Scalar) -> Value:
    """A result as a Value, marked so that the compiler knows a constant when it sees one."""
    return x if isinstance(x, Value) else record(None, real(x), None, None, None, "constant")


def _nest_jacobian(rows: list[list[Scalar]], y_shape: tree.Shape, x_shape: tree.Shape) -> Any:
    parts, start = [], 0
    for y in tree.slots(y_shape):
        parts.append(tree.stack(x_shape, rows[start : start + y.size], y.detail or ()))
        start += y.size
    return tree.fill(y_shape, iter(parts))

"""Hypothesis strategies for Values, expressions and networks."""

import inspect
import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from math import inf
from typing import Any, NamedTuple

from hypothesis import strategies as st

from micrograd import nn
from micrograd.engine import Value
from micrograd.op import OPS, Op, Scalar
from micrograd.testing.curve import attempt
from micrograd.testing.formulas import Expression, Step
from micrograd.testing.subject import data_of

type Function = Callable[..., Scalar]


def values(low: float = -inf, high: float = inf) -> st.SearchStrategy[Value]:
    """New leaf Values with finite data from `low` to `high`."""
    return numbers(low, high).map(Value)


def numbers(low: float, high: float) -> st.SearchStrategy[float]:
    """Finite floats of an interval: hypothesis's odd ones, and evenly spread ones."""
    low, high = float(low), float(high)
    if not low <= high or low == inf or high == -inf:
        raise ValueError(f"an interval needs low <= high and a finite point, got ({low}, {high})")
    anywhere = st.floats(low, high, allow_nan=False, allow_infinity=False)
    # Left alone, hypothesis favours extremes, where few functions have a slope to see.
    start, end = span(low, high)

    def at(i: int) -> float:
        return min(max(float(f"{start + i / 10_000 * (end - start):.14g}"), low), high)

    return st.one_of(
        anywhere, st.integers(0, 100).map(lambda i: at(100 * i)), st.integers(0, 10_000).map(at)
    )


def span(low: float, high: float) -> tuple[float, float]:
    """The interval, with an endless side cut short at an ordinary size."""
    return low if low > -1e300 else min(high, 0.0) - 10, high if high < 1e300 else max(
        low, 0.0
    ) + 10


def expressions(
    ops: Iterable[Function] = (), *, inputs: int = 2, max_ops: int = 10
) -> st.SearchStrategy[Expression]:
    """Random graphs with shared nodes, as functions of `inputs` numbers.

    Each has up to `max_ops` drawn ops, and the additions that join them. The ops are the public
    built-in ones, the arithmetic operators, and `ops`, your own functions. Each graph comes with a
    `.point` at which it is smooth, so that `gradcheck(e, e.point)` applies.
    """
    if inputs < 1 or max_ops < 1:
        raise ValueError(f"inputs and max_ops must be 1 or more, got {inputs} and {max_ops}")
    theirs = [_own_form(f) for f in ops]
    forms = st.sampled_from([form for op in OPS.values() for form in _forms(op)])
    return _expressions(st.sampled_from(theirs) | forms if theirs else forms, inputs, max_ops)


def networks(
    activations: Sequence[str | Function] = (), *, max_width: int = 4, max_depth: int = 3
) -> st.SearchStrategy[nn.MLP]:
    """Small MLPs with random weights and biases. Each takes `model.nin` inputs.

    The activation is one of `activations`, by default the usual ones.
    """
    if max_width < 1 or max_depth < 1:
        raise ValueError(f"max_width and max_depth must be 1 or more: {max_width}, {max_depth}")
    usual = ("tanh", "relu", "sigmoid", "leaky_relu", "softplus", "gelu")
    sizes = st.lists(st.integers(1, max_width), min_size=2, max_size=max_depth + 1)
    return st.builds(_network, sizes, st.sampled_from(activations or usual), st.integers(0, 2**32))


def _network(sizes: list[int], activation: str | Function, seed: int) -> nn.MLP:
    model, rng = (
        nn.MLP(sizes[0], sizes[1:], activation=activation, rng=seed),
        random.Random(seed + 1),
    )
    for layer in model.layers:
        for neuron in layer.neurons:
            neuron.b.data = rng.uniform(-1, 1)  # type: ignore[union-attr]
    vars(model)["nin"] = sizes[0]
    return model


class _Form(NamedTuple):
    """A way to use an op in an expression."""

    function: Function
    notation: str
    arity: int


def _forms(op: Op) -> list[_Form]:
    """The uses of a built-in op. An op with no public spelling has none."""
    if op.name == "where":
        return [_Form(lambda c, x, y: op.function(c > 0, x, y), "where({0} > 0, {1}, {2})", 3)]
    if op.name == "dot":
        return [_Form(op.function, "dot([{0}, {1}], [{2}, {3}])", 4)]
    if op.name in ("sum", "logsumexp"):
        return [_Form(op.function, op.name + "([{0}, {1}, {2}])", 3)]
    if op.name == "pow_const":
        return [_Form(lambda x, n=n: op.function(x, n), f"{{0}} ** {n:g}", 1) for n in (2.0, 3.0)]
    if op.name in ("add", "sub", "mul", "div", "power"):
        return [_Form(op.function, f"{{0}} {op.symbol} {{1}}", 2)] * 3
    if op.arity and (op.function.__doc__ or op.name in ("neg", "abs")):
        return [_Form(op.function, op.notation or _call(op.name, op.arity), op.arity)]
    return []


def _own_form(f: Any) -> _Form:
    if not callable(f):
        raise TypeError(f"ops must be functions, got {type(f).__name__} {f!r:.60}")
    if (op := OPS.get(name := getattr(f, "__name__", "op"))) and f.__module__.startswith(
        "micrograd"
    ):
        return _forms(op)[0]
    parameters = inspect.signature(f).parameters.values()
    arity = sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters) or 2
    return _Form(f, _call(name, arity), arity)


def _call(name: str, arity: int) -> str:
    return f"{name}({', '.join(f'{{{i}}}' for i in range(arity))})"


_SIZES = [i / 20 for i in (*range(20, 41), *range(3, 20))]
_COORDINATES = st.sampled_from([sign * size for size in _SIZES for sign in (1, -1)])
# An operand counts back from the newest node, so that deleting one op leaves the rest valid. Each
# op takes just three draws, as hypothesis deletes only short runs of them when it shrinks.
_PICKS = st.sampled_from(sorted(product(range(5), repeat=3), key=sum))
_CONSTANTS = st.sampled_from([*[None] * 10, 2.0, 3.0, 0.5, -1.5, 0.3, -0.7])
_TARGETS = (0.5, 1.5, -0.5, 3.0, -3.0, 20.0)
"""Where to shift operands to, when no node lies in an op's domain."""


@st.composite
def _expressions(
    draw: st.DrawFn, forms: st.SearchStrategy[_Form], inputs: int, max_ops: int
) -> Expression:
    """Grow a graph while running it at a point, so that each op gets operands that it can take."""
    point = tuple(draw(_COORDINATES) for _ in range(inputs))
    plan = draw(st.lists(st.tuples(forms, _PICKS, _CONSTANTS), min_size=1, max_size=max_ops))
    data, steps = list(point), list[Step]()

    def read(operands: Iterable[int | float]) -> list[float]:
        return [data[i] if type(i) is int else i for i in operands]

    def add(function: Function, notation: str, operands: Sequence[int | float]) -> int:
        steps.append(Step(function, notation, tuple(operands)))
        data.append(_evaluate(function, read(operands)))
        return len(data) - 1

    plus = partial(add, OPS["add"].function, "{0} + {1}")
    for (function, notation, arity), back, constant in plan:
        choices: list[list[int | float]] = [
            [(-1 - back[i % 3] - i - shift) % len(data) for i in range(arity)]
            for shift in range(len(data))
        ]
        if constant and arity == 2 and not notation.endswith(")"):
            choices[0][back[2] % 2] = constant
        if fitting := next((c for c in choices if _is_smooth(function, read(c))), None):
            add(function, notation, fitting)
            continue
        for target in _TARGETS:
            operands = [(-1 - i) % len(data) for i in range(arity)]
            shifts = [round(target + i / 4 - data[j], 1) for i, j in enumerate(operands)]
            if _is_smooth(function, [data[j] + shift for j, shift in zip(operands, shifts)]):
                add(function, notation, [plus(pair) for pair in zip(operands, shifts)])
                break
        else:
            raise ValueError(f"found no operands at which {notation} is finite and smooth")
    used = {i for step in steps for i in step.operands if type(i) is int}
    for loose in [i for i in range(inputs, len(data) - 1) if i not in used]:
        plus((len(data) - 1, loose))
    return Expression(point, tuple(steps))


def _evaluate(function: Function, xs: Sequence[float]) -> float:
    return data_of(function(*map(Value, xs)))  # on Values, which a hand-made op needs


def _is_smooth(function: Function, xs: Sequence[float]) -> bool:
    """Whether the op is moderate here, and clear of edges, kinks, poles and saturation.

    Only its values count, so a wrong rule cannot keep an op out of the tests.
    """

    def along(i: int, t: float) -> float:
        return _evaluate(function, [*xs[:i], t, *xs[i + 1 :]])

    for i, x in enumerate(xs):
        left, y, right = (attempt(partial(along, i), x + h) for h in (-0.02, 0.0, 0.02))
        change = max(abs(y - left), abs(right - y))
        saturated = change < 1e-6 * abs(y) and (change or len(xs) == 1)
        if saturated or not (abs(y) < 1e3 and abs(left - 2 * y + right) <= change / 5):
            return False
    return True

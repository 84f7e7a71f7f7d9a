"""The derivatives of one order that the rules claim, each with the curve that can test it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from micrograd.engine import Value
from micrograd.testing.curve import Curve
from micrograd.testing.subject import Run, data_of, moved


class Claim(NamedTuple):
    """The rules say that `curve` has slope `value`, and at any other point t, `rule(t)`."""

    name: str
    output: int
    variable: Value
    value: float
    curve: Curve
    rule: Callable[[float], float]


def claims(run: Run, order: int) -> Iterator[Claim]:
    """Each derivative of this order, as the slope of one of the order below, which `run` holds."""
    subject, names = run.subject, run.subject.names
    below = list(product(names.values(), repeat=order - 1))
    results = len(run.outputs) // len(below)
    heads = ["f"] if results == 1 else [f"f[{i}]" for i in range(results)]
    power = str(order).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")) if order > 1 else ""
    noises = [run.noise(i) for i in range(len(run.outputs))]

    def values(x: Value, t: float) -> list[float]:
        with moved(x, t):
            return [data_of(y) for y in subject.derivatives(order - 1)]

    def value(outputs: Callable[[float], list[float]], i: int, t: float) -> float:
        return outputs(t)[i]

    def rule(x: Value, i: int, t: float) -> float:
        with moved(x, t):
            return Run(subject, order - 1).adjoints[i].get(x, 0.0)

    for x in subject.variables:
        outputs = cache(partial(values, x))  # one call of f serves every output
        for i, (head, earlier) in enumerate(product(heads, below)):
            name = f"∂{power}{head}/∂{'∂'.join([*earlier, names[x]])}"
            curve = Curve(partial(value, outputs, i), x._data, data_of(run.outputs[i]), noises[i])
            yield Claim(name, i, x, run.adjoints[i].get(x, 0.0), curve, partial(rule, x, i))

"""Right and wrong derivative rules at awkward scales, drawn at random, with mpmath as the oracle.

A family draws a function and a point. The function takes a module, so that the same formula gives
its float values through `math` and its true derivatives through `mpmath`.
"""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import mpmath

import micrograd as mg
from micrograd.testing import GradientError, Inconclusive, gradcheck

FACTORS = (1.0005, 0.9995, 1.01, 2.0, -1.0, 0.0)


def size(rng, low, high):
    """A number between 10**low and 10**high, as often round as not."""
    return 10.0 ** (rng.randint(low, high) if rng.random() < 0.5 else rng.uniform(low, high))


def signed(rng, low, high):
    return rng.choice((-1, 1)) * size(rng, low, high)


def smooth(rng):
    return rng.choice(
        [
            lambda m, x: m.sin(x),
            lambda m, x: m.exp(x),
            lambda m, x: m.atan(x),
            lambda m, x: x * x * x + x,
            lambda m, x: x / (2 + m.cos(x)),
        ]
    )


def scales(rng):
    return rng.choice(
        [
            (lambda m, x: m.log(x), size(rng, -300, 300)),
            (lambda m, x: m.sqrt(x), size(rng, -300, 300)),
            (lambda m, x: x * x, signed(rng, -140, 140)),
            (lambda m, x: 1 / x, signed(rng, -140, 140)),
            (lambda m, x: m.exp(x), rng.uniform(-700, 700)),
            (lambda m, x: m.exp(x), signed(rng, -300, -1)),
        ]
    )


def rescaled(rng):
    g, a, b = smooth(rng), size(rng, -100, 100), size(rng, -100, 100)
    return lambda m, x: a * g(m, b * x), rng.choice((0.0, rng.uniform(-1, 1) / b))


def offset(rng):
    g, c, d = smooth(rng), size(rng, 3, 10), size(rng, 8, 15)
    x = rng.uniform(-1, 1)
    return rng.choice([(lambda m, x: c + g(m, x), x), (lambda m, x: d + x, x)])


def frequency(rng):
    k = size(rng, 2, 9)
    return rng.choice(
        [
            (lambda m, x: m.sin(k * x), rng.uniform(-2, 2)),
            (lambda m, x: x + m.sin(k * x) / k, rng.uniform(-2, 2)),
            (lambda m, x: m.sin(1 / x), size(rng, -7, -1)),
            (lambda m, x: m.cos(x), k),
        ]
    )


def cancellation(rng):
    g, c = smooth(rng), size(rng, 3, 9)
    return rng.choice(
        [
            (lambda m, x: (g(m, x) + c) - c, rng.uniform(-1, 1)),
            (lambda m, x: m.exp(x) - 1, signed(rng, -20, -2)),
            (lambda m, x: m.exp(x) - 1 - x, signed(rng, -8, -2)),
            (lambda m, x: 1 - m.cos(x), signed(rng, -9, -2)),
            (lambda m, x: x - m.sin(x), signed(rng, -4, -1)),
            (lambda m, x: m.sqrt(x * x + 1) - x, size(rng, 1, 5)),
            (lambda m, x: (m.exp(x) - 1) / x, signed(rng, -5, -1)),
        ]
    )


def kinks(rng):
    c = rng.choice((0.0, 1.0, rng.uniform(-5, 5)))
    near = c + signed(rng, -12 if c else -100, -1)
    return rng.choice(
        [
            (lambda m, x: max(x - c, 0 * x), near),
            (lambda m, x: abs(x - c), near),
            (lambda m, x: m.sin(x - c) if x > c else 0.1 * (x - c), near),
            (lambda m, x: 2 * x + 1 if x > c else x, near),
        ]
    )


def edges(rng):
    gap = size(rng, -13, -2)
    return rng.choice(
        [
            (lambda m, x: m.asin(x), 1 - gap),
            (lambda m, x: m.log(1 - x), 1 - gap),
            (lambda m, x: m.sqrt(x - 2), 2 + gap),
            (lambda m, x: m.tan(x), math.pi / 2 - gap),
            (lambda m, x: x * m.log(x), gap),
        ]
    )


def saturation(rng):
    return rng.choice(
        [
            (lambda m, x: m.tanh(x), rng.uniform(3, 12)),
            (lambda m, x: 1 / (1 + m.exp(-x)), rng.uniform(-100, 24)),
            (lambda m, x: m.erf(x), rng.uniform(2, 4.7)),
            (lambda m, x: m.log(1 + m.exp(x)), rng.uniform(-24, 100)),
            (lambda m, x: m.exp(-x * x), rng.uniform(3, 25)),
        ]
    )


def subnormals(rng):
    return rng.choice(
        [
            (lambda m, x: m.exp(x), rng.uniform(-728, -709)),
            (lambda m, x: m.sin(x), signed(rng, -322, -308)),
            (lambda m, x: m.sqrt(x), size(rng, -318, -308)),
            (lambda m, x: x * x, signed(rng, -170, -155)),
        ]
    )


FAMILIES = (scales, rescaled, offset, frequency, cancellation, kinks, edges, saturation, subnormals)


class Case(NamedTuple):
    """A function whose rule, at one order, is `factor` times the truth."""

    family: str
    formula: Callable
    x: float
    order: int
    factor: float
    form: str

    def true(self, order, x):
        """The derivative of this order at x, correctly rounded."""
        step = mpmath.mpf(abs(x) or 1e-110) * 1e-25
        with mpmath.workdps(30 + max(25, -int(mpmath.log10(step)))):
            return float(mpmath.diff(lambda t: self.formula(mpmath, t), x, order, h=step))

    def value(self, x):
        return self.formula(math, x)

    def rule(self, x):
        return self.factor * self.true(self.order, x)

    def function(self):
        """The case as a function of a Value."""
        if self.form == "closure":
            return self._closure
        op = self._primitive(0)
        return op if self.form == "primitive" else lambda x: 3 * op(x * 1.0) / 7

    def _closure(self, x):
        out = mg.Value(self.value(x.data), (x,), "awkward")

        def backward():
            x.grad += self.rule(x.data) * out.grad

        out._backward = backward
        return out

    def _primitive(self, order):
        """The derivative of this order as an op, whose partial is the next such op."""
        slope = self.rule if order + 1 == self.order else self._primitive(order + 1)

        @mg.primitive(partials=lambda out, x: (slope(x),))
        def awkward(x):
            return self.true(order, x) if order else self.value(x)

        return awkward


def draw(seed, count, families=FAMILIES, orders=(1, 1, 1, 1, 2, 3)):
    """`count` cases, in pairs: a right rule, then a wrong one for the same function and point."""
    rng, cases = random.Random(seed), []
    while len(cases) < count:
        family, order = families[len(cases) // 2 % len(families)], rng.choice(orders)
        form = rng.choice(("primitive", "buried", "closure")[: 3 if order == 1 else 2])
        right = Case(family.__name__, *family(rng), order, 1.0, form)
        wrong = right._replace(factor=rng.choice(FACTORS))
        slopes = [right.true(k, right.x) for k in range(1, order + 1)]
        if all(1e-318 < abs(slope) < 1e300 for slope in slopes):  # else no factor makes it wrong
            cases += [right, wrong]
    return cases


def outcome(case):
    """Whether `gradcheck` is "right" about the case, "wrong" about it, or "undecided"."""
    try:
        gradcheck(case.function(), [case.x], case.order)
    except GradientError:
        return "wrong" if case.factor == 1 else "right"
    except Inconclusive:
        return "undecided"
    return "right" if case.factor == 1 else "wrong"

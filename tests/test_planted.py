"""The checker on the op table: every rule passes, and a fault planted in one is blamed on it."""

import functools
import random

import pytest

import micrograd as mg
from micrograd.op import OPS
from micrograd.testing import GradientError, gradcheck


@functools.cache
def uses(name):
    """Calls of an op: operands at which it has a value, and which of them it differentiates.

    An operand that it never differentiates is tried at whole numbers too, as a class index must be.
    """
    op, rng, found = OPS[name], random.Random(name), []
    count = op.arity or 5
    for _ in range(200):
        xs = [round(rng.choice((-1, 1)) * rng.uniform(0.15, 1.9), 3) for _ in range(count)]
        found.append(xs)
        found.append([float(rng.randrange(2)), *xs[1:]])
        found.append([xs[0], float(rng.randrange(2, 5)), *xs[2:]][:count])
    flowing = [[p is not None for p in op.partials(op.value(*xs), *xs)] for xs in found]
    free = [i for i in range(count) if any(row[i] for row in flowing)]
    found = [
        xs for xs in found if abs(op.value(*xs)) < 1e3 and not any(xs[i].is_integer() for i in free)
    ]
    return list(dict.fromkeys(map(tuple, found)))[:30], free


@mg.primitive(partials=lambda out, x: (1.0,))
def relay(x):
    return x


def calls(name):
    """Functions that use the op between two others, each with a point."""
    points, free = uses(name)

    def buried(xs, *args):
        operands = list(xs)
        for i, x in zip(free, args):
            operands[i] = relay(x)
        return relay(OPS[name].function(*operands))

    return [(functools.partial(buried, xs), [xs[i] for i in free]) for xs in points]


DIFFERENTIABLE = [name for name in OPS if uses(name)[1]]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_every_op_is_right_to_third_order(name):
    for f, point in calls(name)[: 5 if OPS[name].arity else 1]:
        assert len(gradcheck(f, point, order=3)) == sum(len(point) ** k for k in (1, 2, 3))


@pytest.mark.parametrize("name", sorted(OPS.keys() - DIFFERENTIABLE))
def test_every_other_op_lets_no_gradient_through(name):
    for xs in uses(name)[0]:
        leaves = [mg.Value(x) for x in xs]
        assert mg.gradients(OPS[name].function(*leaves), leaves) == [0.0] * len(xs)


def data(x):
    return x.data if isinstance(x, mg.Value) else x


def each(change):
    return lambda partials, xs, free: [p if p is None else change(p, xs, free) for p in partials]


def swapped(partials, xs, free):
    partials = list(partials)
    partials[free[0]], partials[free[1]] = partials[free[1]], partials[free[0]]
    return partials


def on_half(sign):
    def fault(partials, xs, free):
        wrong = sign * data(xs[free[0]]) > sign * 0.7
        return [(p or 0.0) + 0.01 if wrong and i in free else p for i, p in enumerate(partials)]

    return fault


def bent(p, xs, free):
    """The same number, with another slope."""
    x = xs[free[0]]
    return p + 0.01 * (x - data(x)) if isinstance(x, mg.Value) else p


FAULTS = {
    "sign": each(lambda p, *_: -p),
    "factor": each(lambda p, *_: 1.0005 * p),
    "swapped": swapped,
    "upper half": on_half(1),
    "lower half": on_half(-1),
    "second order": each(bent),
}


def can_swap(name):
    op, (points, free) = OPS[name], uses(name)
    rules = [op.partials(op.value(*xs), *xs) for xs in points]
    return len(free) > 1 and any(p[free[0]] != p[free[1]] for p in rules)


PLANTED = [(n, f) for n in DIFFERENTIABLE for f in FAULTS if f != "swapped" or can_swap(n)]


@pytest.mark.parametrize(("name", "fault"), PLANTED)
def test_a_planted_fault_is_caught_and_blamed_on_its_op(name, fault, monkeypatch):
    op, (_, free), cases = OPS[name], uses(name), calls(name)
    rule = op.partials
    monkeypatch.setattr(op, "slopes", None)
    monkeypatch.setattr(op, "partials", lambda out, *xs: FAULTS[fault](rule(out, *xs), xs, free))
    with pytest.raises(GradientError) as caught:
        for f, point in cases:
            gradcheck(f, point, order=2 if fault == "second order" else 1)
    assert caught.value.op == name
    assert ("order 2" in str(caught.value)) == (fault == "second order")

"""Three gradient checkers on right and wrong rules at awkward scales: micrograd, PyTorch and JAX.

    python benchmarks/checkers.py [seed]

Each runs with its default settings, in float64. The functions here are held out: the tests use
those of `tests/awkward.py`, and the checker was developed against those alone.
"""

import math
import sys
import time
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import torch
from jax.test_util import check_grads

import micrograd as mg
from micrograd.testing import gradcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from awkward import draw, outcome, signed, size

jax.config.update("jax_enable_x64", True)


def scales(rng):
    a, b, p = size(rng, -60, 60), size(rng, -40, 40), rng.choice((-2.5, -1 / 3, 0.7, 3.0))
    return rng.choice(
        [
            (lambda m, x: m.exp(p * m.log(x)), size(rng, -50, 50)),
            (lambda m, x: a * m.asinh(b * x), signed(rng, -3, 3) / b),
            (lambda m, x: m.hypot(x, b), signed(rng, -2, 6) * b),
            (lambda m, x: m.cosh(x), signed(rng, -2, 2) * 6),
            (lambda m, x: m.log(m.log(x)), size(rng, 1, 200)),
        ]
    )


def offsets(rng):
    c = signed(rng, 4, 11)
    return rng.choice(
        [
            (lambda m, x: c + m.log(x), rng.uniform(0.3, 5)),
            (lambda m, x: c + m.sinh(x), rng.uniform(-3, 3)),
            (lambda m, x: 1e4 * c - 2.5 * x, rng.uniform(-3, 3)),
            (lambda m, x: m.atan(x - c), c + rng.uniform(-2, 2)),
        ]
    )


def frequencies(rng):
    k = size(rng, 2, 8)
    return rng.choice(
        [
            (lambda m, x: m.cos(k * x * x), rng.uniform(0.2, 2)),
            (lambda m, x: m.exp(m.sin(k * x)), rng.uniform(-1, 1)),
            (lambda m, x: x * x + m.cos(k * x) / k, rng.uniform(-1, 1)),
            (lambda m, x: m.tanh(k * (x - 1)), 1 + rng.uniform(-2, 2) / k),
        ]
    )


def cancellations(rng):
    c = size(rng, 2, 7)
    return rng.choice(
        [
            (lambda m, x: m.log(1 + x), signed(rng, -18, -3)),
            (lambda m, x: m.cosh(x) - 1, signed(rng, -8, -2)),
            (lambda m, x: (x + c) * (x + c) - c * c - 2 * c * x, rng.uniform(1, 3)),
            (lambda m, x: m.sqrt(x + 1) - m.sqrt(x), size(rng, 2, 9)),
            (lambda m, x: (1 - m.cos(x)) / (x * x), signed(rng, -2, 0)),
            (lambda m, x: m.tan(x) - m.sin(x), signed(rng, -4, -1)),
        ]
    )


def kinks(rng):
    gap = signed(rng, -11, -2)
    return rng.choice(
        [
            (lambda m, x: min(x * x, 6 * x), 6 + gap),
            (lambda m, x: abs(m.sin(x)), math.pi + gap),
            (lambda m, x: x if x > 0 else 1.67 * m.expm1(x), gap),
            (lambda m, x: x * x - m.floor(x), 3 + gap),
        ]
    )


def edges(rng):
    gap = size(rng, -12, -2)
    return rng.choice(
        [
            (lambda m, x: m.acosh(x), 1 + gap),
            (lambda m, x: m.atanh(x), gap - 1),
            (lambda m, x: m.sqrt(1 - x * x), 1 - gap),
            (lambda m, x: m.log(x / (1 - x)), rng.choice((gap, 1 - gap))),
            (lambda m, x: m.gamma(x), gap - 2),
        ]
    )


def saturation(rng):
    return rng.choice(
        [
            (lambda m, x: m.atan(x), signed(rng, 1, 10)),
            (lambda m, x: m.erfc(x), rng.uniform(-4.5, 25)),
            (lambda m, x: x / m.sqrt(1 + x * x), signed(rng, 1, 5)),
            (lambda m, x: 1 - m.exp(-x), rng.uniform(5, 26)),
            (lambda m, x: x / (1 + m.exp(-x)), rng.uniform(-300, -5)),
        ]
    )


def subnormals(rng):
    return rng.choice(
        [
            (lambda m, x: 3 * m.expm1(x), signed(rng, -321, -308)),
            (lambda m, x: 1e-310 * m.exp(x), rng.uniform(-3, 3)),
            (lambda m, x: m.erfc(x), rng.uniform(26.5, 26.9)),
            (lambda m, x: m.exp(m.log(x) / 3), size(rng, -316, -308)),
        ]
    )


HELD_OUT = (scales, offsets, frequencies, cancellations, kinks, edges, saturation, subnormals)


def value(case, x):
    """The case's value, with nan outside its domain as the array libraries expect."""
    try:
        return float(case.value(float(x)))
    except ValueError, ArithmeticError:
        return math.nan


def with_torch(case):
    class Op(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.new_tensor(value(case, x))

        @staticmethod
        def backward(context, gradient):
            return gradient * case.rule(case.x)

    x = torch.tensor(case.x, dtype=torch.float64, requires_grad=True)
    passed = torch.autograd.gradcheck(Op.apply, (x,), raise_exception=False)
    return "right" if passed == (case.factor == 1) else "wrong"


def with_jax(case):
    op = jax.custom_vjp(lambda x: np.float64(value(case, x)))
    op.defvjp(lambda x: (op(x), None), lambda _, gradient: (gradient * case.rule(case.x),))
    try:
        check_grads(op, (np.float64(case.x),), order=1, modes=["rev"])
    except AssertionError:
        return "wrong" if case.factor == 1 else "right"
    return "right" if case.factor == 1 else "wrong"


def report(name, check, cases):
    counts = Counter((check(case), case.factor == 1) for case in cases)
    undecided = counts["undecided", True] + counts["undecided", False]
    print(
        f"{name:28} {len(cases)} cases: {counts['wrong', True]} right rules rejected, "
        f"{counts['wrong', False]} wrong rules accepted, {undecided} undecided"
    )


def timed(name, f, args):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        gradcheck(f, args)
        times.append(time.perf_counter() - start)
    print(f"{name:28} {min(times) * 1e3:.1f} ms")


def main(seed):
    cases = draw(seed, 800, HELD_OUT, orders=(1,))
    report("micrograd", outcome, cases)
    report(f"PyTorch {torch.__version__}", with_torch, cases)
    report(f"JAX {jax.__version__}", with_jax, cases)
    report("micrograd, orders 2 and 3", outcome, draw(seed, 160, HELD_OUT, orders=(2, 3)))

    timed("x * tanh(y)", lambda x, y: x * mg.tanh(y), [0.5, 2.0])
    timed("sin(1e6 x)", lambda x: mg.sin(1e6 * x), [0.3])
    model = mg.nn.MLP(4, [14, 14, 1], activation="tanh", rng=0)
    rows = np.random.default_rng(0).normal(size=(8, 4)).tolist()
    timed("295 weights, 8 samples", lambda: mg.sum(model(r) ** 2 for r in rows), model.parameters())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)

"""Programs written for Karpathy's micrograd, run unchanged on each engine."""

import importlib
import random
import sys
import tracemalloc

from timing import Job


def engine(contender):
    if contender == "lean":
        return importlib.import_module("lean").Value
    if contender == "Karpathy":  # the runner has put that package first on the path
        sys.setrecursionlimit(10**6)
    return importlib.import_module("micrograd.engine").Value


def expression(contender):
    Value = engine(contender)

    def run():
        a, b, c = Value(1.5), Value(-2.0), Value(0.25)
        d = a * b + c
        e = (d - a) * (b + 2.5) + d**2
        f = (e * c + a).relu() + (d * 3.0).relu()
        g = (f - b) / (a * a + 1.0) + e * 0.5
        g.backward()
        return [g.data, a.grad, b.grad, c.grad]

    return Job(lambda: run)


def pendulum(contender):
    Value = engine(contender)

    def run():
        start, gravity, drag = Value(0.5), Value(9.8), Value(0.1)
        angle, speed = start, Value(0.0)
        for _ in range(2000):
            sine = angle - angle**3 / 6
            speed = speed - 0.001 * (gravity * sine + drag * speed)
            angle = angle + 0.001 * speed
        angle.backward()
        return [angle.data, start.grad, gravity.grad, drag.grad]

    return Job(lambda: run)


def sums(contender):
    Value, rng = engine(contender), random.Random(0)
    rows = [[Value(rng.random()) for _ in range(16)] for _ in range(32)]
    points = [[Value(rng.random()) for _ in range(16)] for _ in range(32)]

    def run():
        rows[0][0].grad = 0.0
        total = sum(sum(w * x for w, x in zip(ws, xs)) for ws in rows for xs in points)
        total.backward()
        return [total.data, rows[0][0].grad]

    return Job(lambda: run)


def mlp(contender):
    engine(contender)
    random.seed(0)
    model = importlib.import_module("micrograd.nn").MLP(2, [16, 16, 1])
    points = [[random.gauss(0, 1), random.gauss(0, 1)] for _ in range(100)]

    def run():
        loss = sum((model(x) - x[0] * x[1]) ** 2 for x in points) * 0.01
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.001 * p.grad
        return [loss.data, *(p.data for p in model.parameters())]

    return Job(lambda: run)


def memory(contender):
    Value = engine(contender)

    def run():
        x = y = Value(1.0)
        tracemalloc.start()
        for _ in range(50_000):
            y = y * x + x
        size = tracemalloc.get_traced_memory()[0] / 100_000
        tracemalloc.stop()
        return y.data, size

    answer, size = run()
    return Job(lambda: lambda: [answer], bytes=size)


ENGINES = ["Karpathy", "lean"]
CASES = {
    "eager: 20 ops and backward": (expression, ENGINES),
    "eager: 2,000 Euler steps of a pendulum": (pendulum, ENGINES),
    "eager: 1,024 sums of 16 products": (sums, ENGINES),
    "eager: a step of a 2-16-16-1 MLP on 100 points": (mlp, ["Karpathy"]),
    "memory for a node": (memory, ENGINES),
}

"""The value and gradient of a function, at one point or at many, in each library's fastest form."""

from functools import partial

import numpy as np
from timing import Job


def nested(v, m, loop):
    x, a, b, c, d, e, f, h = v
    return m.tanh(a * m.tanh(b * x + c) + d * m.tanh(e * x + f) + h)


def lotka_volterra(v, m, loop):
    x, y, a, b, c, d = v

    def slope(x, y):
        return x * (a - b * y), y * (c * x - d)

    def step(state, h=0.05):
        x, y = state
        k1 = slope(x, y)
        k2 = slope(x + h / 2 * k1[0], y + h / 2 * k1[1])
        k3 = slope(x + h / 2 * k2[0], y + h / 2 * k2[1])
        k4 = slope(x + h * k3[0], y + h * k3[1])
        return tuple(
            s + h / 6 * (p + 2 * (q + r) + t) for s, p, q, r, t in zip(state, k1, k2, k3, k4)
        )

    x, y = loop(step, (x, y), 80)
    return x * x + y * y


def wave(v, m, loop):
    x, t, a, k, w = v
    return a * m.exp(-t * t) * m.sin(k * x - w * t) + m.log(1 + x * x) / m.sqrt(k + w)


def unrolled(step, state, count):
    for _ in range(count):
        state = step(state)
    return state


def ours(f, points):
    import micrograd as mg

    g = mg.value_and_grad(lambda v: f(v, mg, unrolled))
    compiled = (mg.jit if points.ndim == 1 else mg.vmap)(g)
    return partial(compiled, points.tolist() if points.ndim == 1 else points)


def with_jax(f, points):
    import jax

    def scan(step, state, count):
        return jax.lax.scan(lambda s, _: (step(s), None), state, length=count)[0]

    g = jax.value_and_grad(lambda v: f(v, jax.numpy, scan))
    data = jax.numpy.asarray(points if points.ndim == 1 else points.T.copy())
    compiled = jax.jit(g if points.ndim == 1 else jax.vmap(g, 1, (0, 1)))
    return lambda: jax.block_until_ready(compiled(data))


def with_heyoka(f, points):
    import heyoka as hy

    v = hy.make_vars(*(f"v{i}" for i in range(points.shape[-1])))
    y = f(v, hy, unrolled)
    compiled = hy.cfunc([y, *hy.diff_tensors([y], diff_args=v).gradient], vars=v)
    out = np.empty((len(v) + 1, *points.shape[:-1]))
    return partial(compiled, points.T.copy(), outputs=out)


def with_casadi(f, points):
    import casadi as ca

    v = ca.SX.sym("v", points.shape[-1])
    y = f(ca.vertsplit(v), ca, unrolled)
    function = ca.Function("f", [v], [ca.vertcat(y, ca.gradient(y, v))], {"cse": True})
    if points.ndim == 2:
        function = function.map(len(points), "thread", 2)
    buffer, evaluate = function.buffer()
    inputs, out = points.copy(), np.empty((*points.shape[:-1], points.shape[-1] + 1))
    buffer.set_arg(0, memoryview(inputs))
    buffer.set_res(0, memoryview(out))

    def run(alive=buffer):
        inputs[...] = points
        evaluate()
        return out.T

    return run


def with_torch(f, points):
    import torch

    def run():
        v = [column.requires_grad_() for column in torch.tensor(points.T).unbind()]
        y = f(v, torch, unrolled)
        return y.detach(), torch.stack(torch.autograd.grad(y.sum(), v))

    return run


BUILDERS = {
    "micrograd": (ours, "micrograd.compiler.single", "micrograd.compiler.batched"),
    "JAX": (with_jax, "jax"),
    "heyoka": (with_heyoka, "heyoka"),
    "CasADi": (with_casadi, "casadi"),
    "PyTorch": (with_torch, "torch"),
}


def job(f, inputs, count, contender):
    points = np.random.default_rng(0).uniform(0.5, 1.5, (count, inputs) if count else inputs)
    build, *modules = BUILDERS[contender]
    for module in modules:
        __import__(module)

    def answer(result):
        if isinstance(result, tuple):
            gradient = np.asarray(result[1])
            result = [result[0], *(gradient.T if contender == "micrograd" else gradient)]
        return np.asarray(result).reshape(inputs + 1, -1)[:, ::997].ravel()

    return Job(build=lambda: build(f, points), answer=answer)


PEERS = ["heyoka", "JAX", "CasADi", "PyTorch"]
CASES = {
    "jit: nested tanh, 8 inputs": (partial(job, nested, 8, 0), PEERS),
    "jit: Lotka-Volterra, 80 RK4 steps": (partial(job, lotka_volterra, 6, 0), PEERS),
    "jit: a damped wave, 5 inputs": (partial(job, wave, 5, 0), PEERS),
    "vmap: nested tanh, 200,000 points": (partial(job, nested, 8, 200_000), PEERS),
    "vmap: Lotka-Volterra, 2,048 points": (partial(job, lotka_volterra, 6, 2048), PEERS),
    "vmap: the damped wave, 20,000 points": (partial(job, wave, 5, 20_000), PEERS),
}

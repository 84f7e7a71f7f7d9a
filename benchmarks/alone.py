"""The other interfaces, timed with no peer."""

import contextlib
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
from functions import nested
from timing import Job

import micrograd as mg

CASES = {}


def case(name, *args, steps=1, once=False):
    """Enter a function that prepares, untimed, and returns what to time."""

    def enter(prepare):
        def job(_):
            run = prepare(*args)
            return Job(lambda: run, answer=lambda _: [], steps=steps, once=once)

        CASES[f"alone: {name}"] = job, []
        return prepare

    return enter


@case("a process that runs the command line", "-m", "micrograd", "tanh(a*x)", "a=1", "x=2")
@case("a process that imports micrograd", "-c", "import micrograd")
@case("a process that does nothing", "-c", "pass")
def process(*args):
    return partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)


def rosenbrock(x):
    return mg.sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:]))  # noqa: RUF007


@case("jit(hessian), Rosenbrock in 50 variables", lambda f: mg.jit(mg.hessian(f)), 50)
@case("hessian, Rosenbrock in 50 variables", mg.hessian, 50)
@case("jit(grad), Rosenbrock in 1,000 variables", lambda f: mg.jit(mg.grad(f)), 1000)
@case("grad, Rosenbrock in 1,000 variables", mg.grad, 1000)
@case("grad, Rosenbrock in 2 variables", mg.grad, 2)
def derivative(transform, size):
    return partial(transform(rosenbrock), np.linspace(0, 1, size))


@case("a new jit of a function compiled before")
def jit_again():
    return lambda: mg.jit(mg.value_and_grad(lambda v: nested(v, mg, None)))([0.5] * 8)


def digits_like(rows):
    return mg.nn.MLP(64, [32, 10], rng=0), np.random.default_rng(0).random((rows, 64))


@case("a second fit: one step of 64-32-10", False)
@case("a second fit with a new optimizer", True)
def fit_again(new):
    model, X = digits_like(32)
    fit = partial(mg.fit, model, X, np.arange(32) % 10, loss=mg.nn.cross_entropy, epochs=1)
    return lambda: fit(optimizer=mg.optim.Adam(model.parameters()) if new else None)


@case("eager Adam.step() on 2,410 parameters")
def adam():
    return mg.optim.Adam(digits_like(1)[0].parameters()).step


@case("predict 10,000 rows of 64-32-10, vmap", mg.vmap, slice(None))
@case("predict one row of 64-32-10, jit", mg.jit, 0)
@case("predict one row of 64-32-10, eager", lambda model: model, 0)
def predict(transform, rows):
    model, X = digits_like(10_000)
    return partial(transform(model), X[rows])


@case("fit, a step: attention over 8 tokens of 16, batch 32", steps=200)
def attention():
    layers = [mg.nn.Layer(16, 16, nonlin=False, init="xavier", rng=i) for i in range(3)]
    head = mg.nn.Neuron(16, nonlin=False, init="xavier", rng=3)

    def model(tokens):
        queries, keys, values = ([layer(token) for token in tokens] for layer in layers)
        mixes = [mg.softmax([mg.dot(q, k) / 4 for k in keys]) for q in queries]
        return mg.sum(head([mg.dot(mix, v) for v in zip(*values)]) for mix in mixes)

    X = np.random.default_rng(0).normal(size=(320, 8, 16))
    optimizer = mg.optim.Adam([p for part in (*layers, head) for p in part.parameters()])
    return partial(mg.fit, model, X, X[:, 0, 0], optimizer=optimizer, epochs=20, seed=0)


def chain(x, nodes):
    for _ in range(nodes // 4):
        x = mg.tanh(x * 0.5 + 0.1) + x
    return x


@case("trace and compile 1,000,000 nodes", 10**6, once=True)
@case("trace and compile 100,000 nodes", 10**5, once=True)
@case("trace and compile 10,000 nodes", 10**4, once=True)
def compile_chain(nodes):
    mg.jit(mg.exp)(0.0)
    return partial(mg.jit(partial(chain, nodes=nodes)), 0.5)


@case("refuse an endless trace", once=True)
def refuse():
    def run():
        with contextlib.suppress(mg.TraceError):
            mg.jit(partial(chain, nodes=10**12))(0.5)

    return run


@case("eager, 1,000,000 nodes: pickle and load", lambda y: pickle.loads(pickle.dumps(y)), once=True)
@case("eager, 1,000,000 nodes: backward", mg.Value.backward, once=True)
def long_chain(action):
    return partial(action, chain(mg.Value(0.5), 10**6))


@case("draw a 784-64-10 network as SVG", lambda: mg.sum(mg.nn.MLP(784, [64, 10])([0.5] * 784)))
@case("draw the nested expression as SVG", lambda: nested(map(mg.Value, range(8)), mg, None))
def draw(build):
    root = build()
    root.backward()
    return lambda: mg.draw_dot(root).pipe()


@case("gradcheck the nested expression")
def check():
    return partial(mg.testing.gradcheck, lambda v: nested(v, mg, None), [[0.5] * 8])

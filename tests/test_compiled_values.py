"""Compiled code gives the right numbers."""

import math
from collections import defaultdict

import mpmath as mp
import numpy as np
import pytest
from edges import agree, cases
from hypothesis import given, settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd import Value, nn
from micrograd.compiler import native
from micrograd.op import OPS

ROWS = defaultdict(list)
for _name, _f, _args, _expected in cases():
    ROWS[_name].append((_f, _args, _expected))


def flat(f, arity):
    def value_and_partials(*args):
        value, partials = mg.value_and_grad(f, tuple(range(arity)))(*args)
        return [value, *partials]

    return value_and_partials


@pytest.mark.usefixtures("each_target")
def test_edges():
    for name, rows in ROWS.items():
        f = flat(rows[0][0], len(rows[0][1]))
        single, batch = mg.jit(f), mg.vmap(f)(*np.array([args for _, args, _ in rows]).T)
        for (_, args, expected), mapped in zip(rows, batch):
            assert agree(single(*args), expected), (name, args)
            assert agree(mapped, expected), (name, args)


def ulps(got, exact):
    return float(abs(got - exact) / math.ulp(float(exact)))


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize(
    ("name", "spans"),
    [
        ("exp", [(-1, 1), (-745, 709.7), (-1e-9, 1e-9)]),
        ("log", [(0.5, 2), (0, 1e-310), (0, 1e300), (1 - 1e-9, 1 + 1e-9)]),
        ("log1p", [(-1, 1), (-1e-9, 1e-9), (0, 1e20)]),
        ("tanh", [(-0.6, 0.6), (0.15, 0.3), (-20, 20), (-1e-9, 1e-9)]),
        ("sin", [(-4, 4), (-2e6, 2e6), (math.pi - 1e-9, math.pi + 1e-9)]),
        ("cos", [(-4, 4), (-2e6, 2e6), (math.pi / 2 - 1e-9, math.pi / 2 + 1e-9)]),
    ],
)
def test_vector_functions_are_within_two_ulp(name, spans):
    rng = np.random.default_rng(0)
    xs = np.concatenate([rng.uniform(*span, 1000) for span in spans])
    got = mg.vmap(getattr(mg, name))(xs)
    with mp.workdps(40):
        assert max(ulps(y, getattr(mp, name)(x)) for x, y in zip(xs.tolist(), got.tolist())) <= 2


@pytest.mark.parametrize("name", OPS)
def test_every_op_in_the_table_compiles(name):
    op = OPS[name]
    points = np.array([[0.0, 0.5, 2.0], [1.0, -1.5, 0.25], [0.25, 0.25, -1.0]])[:, : op.arity]
    f = (lambda x, _: x**1.5) if name == "pow_const" else op.function
    expected = [
        f(*row) if name != "pow_const" else op.value(row[0], 1.5) for row in points.tolist()
    ]
    np.testing.assert_allclose(mg.vmap(f)(*points.T), expected, rtol=1e-14)


STEPS = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - 0.5 * b,
    lambda a, b, c: mg.tanh(a * b),
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: mg.relu(a - 0.123),
    lambda a, b, c: mg.maximum(a, -b),
    lambda a, b, c: mg.sin(a) ** 2,
    lambda a, b, c: mg.softplus(a),
    lambda a, b, c: mg.where(a > 0.0123, mg.log(a), b),
    lambda a, b, c: mg.logsumexp([a, b, c]),
    lambda a, b, c: mg.tanh(mg.dot([a, b, c, 1.0, a, 2.0], [b, c, 0.5, a, a, b])),
    lambda a, b, c: mg.sum([a, b, c, 1.0, -a]) / 4,
]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), *[st.integers(0, 99)] * 3), min_size=1, max_size=12),
    st.sampled_from([1, 3, 9]),
    st.integers(0, 150),
    st.sampled_from([2, 4, 8]),
)
def test_random_graphs_agree_with_the_engine(steps, copies, length, width):
    def f(x, w):
        results = []
        for copy in range(copies):
            nodes = [x[copy], x[(2 * copy + 1) % copies], w[copy % 2], w[2]]
            for step, *picks in steps:
                nodes.append(step(*(nodes[-1 - i % len(nodes)] for i in picks)))
            results.append(nodes[-1])
        return mg.dot(results, range(1, copies + 1))

    rng, g = np.random.default_rng(length), mg.value_and_grad(f, (0, 1))
    X, w = rng.normal(size=(length, copies)), rng.normal(size=3)
    with pytest.MonkeyPatch.context() as patch:
        target = native.host()._replace(width=width)
        patch.setattr(native, "host", lambda: target)
        values, (dx, dw) = mg.vmap(g, (0, None))(X, w)
        single = mg.jit(g)
        assert dx.shape == X.shape
        for i in range(length)[::-37]:
            expected = np.hstack([(result := g(X[i], w))[0], *result[1]])
            for got in [(values[i], (dx[i], dw[i])), single(X[i], w)]:
                np.testing.assert_allclose(np.hstack([got[0], *got[1]]), expected, 1e-9, 1e-11)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [(1, 40, 1), (1, 7, 13), (5, 9, 3), (11, 5, 17)]
)
def test_matrix_products_and_their_adjoints(rows, inner, columns):
    rng = np.random.default_rng(0)
    A, B, C = (rng.normal(size=s) for s in [(rows, inner), (inner, columns), (rows, columns)])

    def f(A, B):
        return mg.dot([mg.tanh(mg.dot(a, b)) for a in A for b in B.T], C.flat)

    slope = C / np.cosh(A @ B) ** 2
    g = mg.grad(f, (0, 1))
    mapped = [mg.vmap(g, (0, None))(A[None], B), mg.vmap(g)(A[None], B[None])]
    for dA, dB in [mg.jit(g)(A, B), *[(dA[0], dB[0]) for dA, dB in mapped]]:
        np.testing.assert_allclose(dA, slope @ B.T, atol=1e-13)
        np.testing.assert_allclose(dB, A.T @ slope, atol=1e-13)


@pytest.mark.usefixtures("each_target")
def test_a_dropped_branch_adds_no_nan_to_a_dense_layer():
    model = nn.MLP(6, [9, 7, 1], rng=0)

    def f(x):
        return mg.where(x[0] > 0, model([mg.log(v) for v in x]), mg.sum(x))

    X = np.array([[-1.0] * 6, [2.0, 3, 4, 5, 6, 7]])
    expected = [[1.0] * 6, [g.data for g in mg.grad(f)(X[1])]]
    np.testing.assert_allclose(mg.vmap(mg.grad(f))(X), expected)
    np.testing.assert_allclose([mg.jit(mg.grad(f))(x) for x in X], expected)


def test_a_long_chain():
    def f(x):
        for _ in range(5000):
            x = x * 1.0001 + 0.25
        return x

    assert mg.jit(mg.value_and_grad(f))(1.0) == (f(1.0), pytest.approx(1.0001**5000))


def test_no_rewrite_changes_an_answer():
    f = mg.jit(lambda x: [x * 0, x - x, 1 / (x + 0), x / x, (x + 1e16) - 1e16])
    assert agree(f(math.inf), [math.nan, math.nan, 0, math.nan, math.inf])
    assert agree(f(-0.0), [0, 0, math.inf, math.nan, 0])
    assert f(0.5)[-1] == 0


def test_cases_that_trouble_other_engines():
    assert mg.jit(lambda x: x / 49)(49) == 1.0
    assert mg.jit(mg.grad(lambda x: sum(x * i for i in range(2000))))(1.0) == 1999000
    assert mg.jit(mg.grad(lambda x: x * mg.grad(lambda y: x + y)(x)))(1.0) == 1
    assert mg.jit(mg.value_and_grad(nn.cross_entropy))([1000.0, 0.0], 1) == (1000, [1, -1])
    value, gradient = mg.vmap(mg.value_and_grad(nn.cross_entropy))([[1000.0, 0.0]] * 2, [1, 2])
    assert agree([*value, *gradient.flat], [1000, math.nan, 1, -1, math.nan, math.nan])
    assert isinstance(mg.jit(mg.exp)(Value(1.0)), Value)

import math

import mpmath as mp
import numpy as np
import pytest
from edges import agree, cases

import micrograd as mg
from micrograd import Value

CASES = list(cases())


def test_the_table_is_whole():
    assert len(CASES) == 451


@pytest.mark.parametrize(("name", "f", "args", "expected"), CASES, ids=[c[0] for c in CASES])
def test_edges(name, f, args, expected):
    xs = [Value(x) for x in args]
    y = f(*xs)
    y.backward()
    assert agree([y.data, *(x.grad for x in xs)], expected)
    assert agree(mg.gradients(y, xs), expected[1:])
    assert agree([g.data for g in mg.gradients(y, xs, create_graph=True)], expected[1:])
    if getattr(mg, name, None) is f:
        assert agree([f(*args)], expected[:1])


ORACLES = {
    **{n: getattr(mp, n) for n in ["exp", "expm1", "log", "log1p", "sqrt"]},
    **{n: getattr(mp, n) for n in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{n: getattr(mp, n) for n in ("sinh", "cosh", "tanh", "erf", "sigmoid")},
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "gelu": lambda x: x * mp.ncdf(x),
}


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("x", [0.05, 0.7])
def test_derivatives_to_fourth_order(name, x):
    f = getattr(mg, name)
    for order in range(1, 5):
        f = mg.grad(f)
        with mp.workdps(50):
            assert f(x) == pytest.approx(float(mp.diff(ORACLES[name], x, order)), rel=1e-11)


@pytest.mark.parametrize(
    ("f", "oracle"),
    [
        (lambda x, y: x**y, lambda x, y: x**y),
        (lambda x, y: x / y, lambda x, y: x / y),
        (mg.atan2, mp.atan2),
        (lambda x, y: mg.logsumexp([x, y]), lambda x, y: mp.log(mp.exp(x) + mp.exp(y))),
        (lambda x, y: mg.softmax([x, y])[0], lambda x, y: mp.sigmoid(x - y)),
        (lambda x, y: mg.nn.cross_entropy([x, y], 1), lambda x, y: mp.log1p(mp.exp(x - y))),
    ],
)
@pytest.mark.parametrize("point", [(1.5, 0.7), (2.0, 2.0), (1.0, -3.0)])
def test_mixed_second_derivatives(f, oracle, point):
    with mp.workdps(50):
        xx, xy, yy = (float(mp.diff(oracle, point, n)) for n in [(2, 0), (1, 1), (0, 2)])
    got = mg.hessian(f, (0, 1))(*point)
    np.testing.assert_allclose(got, [[xx, xy], [xy, yy]], rtol=1e-12, atol=1e-15)


def test_powers_keep_their_derivatives_at_zero():
    f = lambda x: x**2  # noqa: E731
    for expected in [0, 2, 0, 0]:
        f = mg.grad(f)
        assert f(0.0) == expected
    assert mg.hessian(lambda x, y: x**y, (0, 1))(2.0, 0.0)[0][1] == 0.5


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: mg.sqrt(mg.relu(x)), -1.0, 0.0),
        (lambda x: mg.relu(mg.sqrt(x) - 1), 0.0, 0.0),
        (lambda x: mg.maximum(mg.sqrt(x), 1), 0.0, 0.0),
        (lambda x: mg.where(x > 0, mg.sqrt(x), 0), -1.0, 0.0),
        (lambda x: mg.where(x > 0, mg.log(x) * x, x), -1.0, 1.0),
        (lambda x: mg.sqrt(x) ** 2, 0.0, math.nan),
        (mg.grad(lambda x: (x * x - 1) ** 2), 1.0, 8.0),
        (mg.grad(lambda x: mg.where(x > 0, mg.sqrt(x), x * x)), -1.0, 2.0),
        (mg.grad(mg.log), -1.0, math.nan),
    ],
)
def test_nothing_flows_where_nothing_was_selected_and_only_there(f, x, slope):
    v = Value(x)
    f(v).backward()
    compiled = [mg.jit(mg.grad(f))(x), *mg.vmap(mg.grad(f))(np.array([x]))]
    assert agree([v.grad, mg.grad(f)(x), *compiled], [slope] * 4)


def test_sum_and_dot_are_one_node():
    xs = [Value(i) for i in range(100)]
    total, product = mg.sum(iter(xs)), mg.dot(xs, range(100))
    assert (total.data, product.data) == (4950, 328350)
    assert total._prev == set(xs)
    assert mg.gradients(product, xs) == list(range(100))
    assert (mg.sum([]), mg.dot([], []), mg.softmax([])) == (0, 0, [])
    with pytest.raises(ValueError, match="2 and 1"):
        mg.dot([1, 2], [3])


def test_plain_numbers_give_floats():
    results = [mg.exp(1), mg.relu(np.float32(2)), mg.sum([1, 2]), mg.where(True, 1, 2)]
    assert [type(x) for x in results] == [float] * 4
    with pytest.raises(TypeError, match="str"):
        mg.exp("1")

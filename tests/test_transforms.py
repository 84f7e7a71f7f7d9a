import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import micrograd as mg
from micrograd import Value
from micrograd.engine import NOT_COMPUTED


def test_gradients_touch_no_grad():
    x, unused = Value(3.0), Value(1.0)
    square = x * x
    assert mg.gradients(square * square, [x, square, unused]) == [108, 18, 0]
    graph = mg.gradients(square * square, [x, square, unused], create_graph=True)
    assert [g.data for g in graph] == [108, 18, 0]
    assert mg.grad(lambda y: x * y)(1.0).data == 3
    assert x.grad is square.grad is NOT_COMPUTED


def test_the_gradient_has_the_structure_of_the_argument():
    def f(scale, p):
        return scale * (p["w"][0] * p["w"][1] + np.sum(p["a"] ** 2) + p["t"][0])

    p = {"w": [2, 3.0], "a": np.array([[1, 2]]), "t": (5.0, None)}
    value, (by_scale, by_p) = mg.value_and_grad(f, (0, 1))(1.0, p)
    assert (value, by_scale, by_p["w"], by_p["t"]) == (16, 16, [3, 2], (1, None))
    assert (by_p["a"].tolist(), by_p["a"].dtype) == ([[2, 4]], float)


def test_jacobian_and_hessian():
    A = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(mg.jacobian(lambda x: A @ x)(np.ones(3)), A)
    assert mg.jacobian(lambda v: {"p": v[0] * v[1], "c": 1})([2, 3]) == {"p": [3, 2], "c": [0, 0]}
    by_s = mg.jacobian(lambda s, x: s * x, 0)(2.0, np.array([1.0, 4.0]))
    assert by_s.tolist() == [1, 4]
    hessian = mg.hessian(lambda x: x @ A.T @ A @ x)
    for f in (hessian, mg.jit(hessian)):
        np.testing.assert_array_equal(f(np.ones(3)), 2 * A.T @ A)


def test_nested_calls_do_not_confuse_their_variables():
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(x))(1.0) == 1
    assert mg.grad(lambda x: mg.grad(lambda y: x * y * y)(x))(3.0) == 12
    x = Value(2.0)
    assert mg.grad(lambda a, b: a * b * b)(x, x).data == 4


def test_a_result_is_a_value_only_if_it_depends_on_one():
    w = Value(2.0)
    assert type(mg.grad(lambda x: x * Value(2.0))(1.0)) is float
    assert type(mg.grad(lambda x: 1)(1.0)) is float
    slope = mg.grad(lambda x: (w * x) ** 2)(3.0)
    slope.backward()
    assert (slope.data, w.grad) == (24, 24)


def test_work_in_other_threads_counts():
    with ThreadPoolExecutor(2) as pool:
        assert mg.grad(lambda x: sum(pool.map(lambda n: x**n, (2, 3))))(2.0) == 16
        assert list(pool.map(mg.grad(mg.grad(lambda x: x**3)), range(50))) == list(range(0, 300, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.grad(lambda x: [x, x])(1.0), "jacobian"),
        (lambda: mg.grad(lambda x: None)(1.0), "one number"),
        (lambda: mg.grad(mg.exp)("1"), "str"),
        (lambda: mg.grad(mg.exp, 1)(1.0), "argnums"),
        (lambda: mg.grad(Value(1.0)), "takes a function"),
        (lambda: mg.gradients(Value(1.0), [1.0]), "takes Values"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@mg.primitive(partials=lambda out, x, y: (x / out, y / out))
def norm(x, y):
    return mg.sqrt(x * x + y * y)


@mg.primitive(partials=lambda out, x: (math.cos(x),))
def sine(x):
    return math.sin(x)


def test_a_primitive_written_in_ops_serves_every_order_and_compiles():
    x = Value(3.0)
    y = norm(x, 4)
    assert (y._op, len(y._prev), norm(3, 4)) == ("norm", 2, 5)
    y, x = pickle.loads(pickle.dumps((y, x)))
    y.backward()
    assert x.grad == 0.6
    curvature = mg.grad(mg.grad(norm))
    assert [curvature(3, 4), mg.jit(curvature)(3, 4)] == pytest.approx([16 / 125] * 2)
    assert math.isnan(mg.grad(norm)(0, 0))


def test_a_primitive_follows_its_signature():
    @mg.primitive(partials=lambda out, x, k: (k, x))
    def scale(x, k=2):
        return x * k

    assert [mg.grad(scale)(1.0), mg.grad(lambda x: scale(k=x, x=5))(1.0)] == [2, 5]
    with pytest.raises(TypeError, match=r"function of \(out, x\)"):
        mg.primitive(partials=lambda x: (1,))(lambda x: x)
    with pytest.raises(TypeError, match="partials="):
        mg.primitive(lambda x: x)(1.0)


def test_the_compiler_uses_a_primitives_own_partials():
    @mg.primitive(partials=lambda out, x: (7,))
    def relu(x):
        return 2 * x

    assert mg.jit(mg.value_and_grad(relu))(-1.0) == (-2, 7)


def test_a_primitive_written_with_math_serves_first_derivatives():
    w = Value(2.0)
    assert mg.grad(sine)(0.0) == 1
    assert mg.grad(lambda x: w * sine(x))(0.0).data == 2
    with pytest.raises(TypeError, match="second derivative of sine"):
        mg.grad(mg.grad(sine))(0.0)


def test_a_primitive_that_would_lose_a_gradient_is_refused():
    w = Value(2.0)
    with pytest.raises(TypeError, match="as an argument"):
        mg.primitive(partials=lambda out, x: (2,))(lambda x: w * x)(Value(1.0))
    with pytest.raises(ValueError, match="expected 2, got 1"):
        mg.grad(mg.primitive(partials=lambda out, x, y: (y,))(lambda x, y: x * y))(1, 2)

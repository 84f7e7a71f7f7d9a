"""Laws of differentiation on random expressions, eager and compiled."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd.testing import expressions, gradcheck

MPMATH = vars(mpmath) | {
    "abs": abs,
    "sum": mpmath.fsum,
    "dot": mpmath.fdot,
    "maximum": max,
    "minimum": min,
    "where": lambda c, x, y: x if c else y,
    "relu": lambda x: max(x, mpmath.mpf(0)),
    "leaky_relu": lambda x: max(x, 0.01 * x),
    "softplus": lambda x: mpmath.log(1 + mpmath.exp(x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "logsumexp": lambda xs: mpmath.log(mpmath.fsum(map(mpmath.exp, xs))),
}

both_ways = pytest.mark.parametrize("run", [lambda f: f, mg.jit], ids=["eager", "compiled"])
few = settings(max_examples=25)


def gradient(run, f, point):
    return np.array(run(mg.grad(lambda v: f(*v)))(list(point)))


def close(expected, *terms):
    """Equal but for rounding, which scales with the terms that were added."""
    size = max(1.0, *(np.abs(term).max() for term in (expected, *terms)))
    return pytest.approx(expected, abs=1e-10 * size)


@both_ways
@settings(max_examples=50)
@given(e=expressions())
def test_values_gradients_and_hessians_agree_with_mpmath(run, e):
    exact = eval(repr(e), dict(MPMATH))
    with mpmath.workdps(40):
        value, dx, dy, dxx, dxy, dyy = (
            float(mpmath.diff(exact, tuple(map(mpmath.mpf, e.point)), orders))
            for orders in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
        )

    def everything(v):
        return mg.value_and_grad(lambda v: e(*v))(v), mg.hessian(lambda v: e(*v))(v)

    (y, slopes), hessian = run(everything)(list(e.point))
    assert y == close(value)
    assert np.array(slopes) == close(np.array([dx, dy]))
    assert np.array(hessian) == close(np.array([[dxx, dxy], [dxy, dyy]]))


def through(e, point):
    """The expression, shifted so that its own point falls on this one."""
    return lambda *xs: e(*[x - p + q for x, p, q in zip(xs, point, e.point)])


@both_ways
@few
@given(f=expressions(), other=expressions(), a=st.floats(-3, 3))
def test_linearity_and_the_product_rule(run, f, other, a):
    p, g = f.point, through(other, f.point)
    df, dg = gradient(run, f, p), gradient(run, g, p)
    assert gradient(run, lambda *v: a * f(*v) - g(*v), p) == close(a * df - dg, df, dg)
    terms = df * g(*p), f(*p) * dg
    assert gradient(run, lambda *v: f(*v) * g(*v), p) == close(sum(terms), *terms)


@both_ways
@few
@given(inner=expressions(), outer=expressions(inputs=1))
def test_the_chain_rule(run, inner, outer):
    p, y = inner.point, inner(*inner.point)
    g = through(outer, [y])
    expected = gradient(run, g, [y]) * gradient(run, inner, p)
    assert gradient(run, lambda *v: g(inner(*v)), p) == close(expected)


@both_ways
@few
@given(e=expressions(inputs=3))
def test_the_hessian_is_symmetric(run, e):
    hessian = np.array(run(mg.hessian(lambda v: e(*v)))(list(e.point)))
    assert hessian == close(hessian.T)


@few
@given(expressions())
def test_backward_agrees_with_grad(e):
    leaves = [mg.Value(x) for x in e.point]
    e(*leaves).backward()
    assert np.array([x.grad for x in leaves]) == close(gradient(lambda f: f, e, e.point))


@settings(max_examples=300)
@given(expressions())
def test_right_expressions_raise_no_alarm(e):
    assert len(gradcheck(e, e.point, order=2)) == 6

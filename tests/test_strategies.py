"""The strategies: what they draw, and what they shrink to."""

import math

import pytest
from hypothesis import find, given, settings

import micrograd as mg
from micrograd.op import OPS
from micrograd.testing import GradientError, expressions, gradcheck, networks, values


@given(values(-2, 3), values())
def test_values_are_finite_leaves_within_bounds(bounded, free):
    assert -2 <= bounded.data <= 3
    assert math.isfinite(free.data)
    assert not free._prev


def test_expressions_use_every_public_op_and_print_as_they_compute():
    texts = []

    @settings(max_examples=300)
    @given(expressions(inputs=3))
    def collect(e):
        texts.append(repr(e))
        printed = eval(repr(e), {name: getattr(mg, name) for name in OPS if hasattr(mg, name)})
        assert printed(*e.point) == e(*e.point) == e(*map(mg.Value, e.point)).data

    collect()
    text = " ".join(texts)
    assert ":=" in text
    assert [name for name in OPS if hasattr(mg, name) and f"{name}(" not in text] == []


def test_an_expression_shrinks_to_the_users_wrong_op():
    @mg.primitive(partials=lambda out, x: (1 / math.sqrt(x * x + 1),))
    def acosh(x):
        return math.acosh(x)

    def fails(e):
        try:
            gradcheck(e, e.point)
        except GradientError as error:
            return error.op == "acosh"
        return False

    smallest = find(expressions([acosh], inputs=1), fails, settings=settings(max_examples=200))
    assert repr(smallest) in ("lambda x: acosh(x)", "lambda x: acosh((x + 0.5))")


@settings(max_examples=30)
@given(networks())
def test_networks_have_right_gradients(model):
    report = gradcheck(lambda: model([0.7] * model.nin), model.parameters())
    assert len(report) == len(model.parameters()) * len(model.layers[-1].neurons)


def test_bad_options():
    with pytest.raises(ValueError, match="1 or more"):
        expressions(inputs=0)
    with pytest.raises(TypeError, match="must be functions"):
        expressions(["tanh"])
    with pytest.raises(ValueError, match="1 or more"):
        networks(max_width=0)

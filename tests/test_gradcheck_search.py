"""`assert_gradients`: searching, shrinking, and counting what was not decided."""

import math

import pytest
from hypothesis import settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd.testing import GradientError, Inconclusive, assert_gradients, gradcheck, values


def op(value, slope):
    @mg.primitive(partials=lambda out, x: (slope(x),))
    def custom(x):
        return value(x)

    return custom


def test_right_rules_pass_with_their_edges_and_kinks():
    assert_gradients(mg.tanh, (-5, 5), order=3)
    assert_gradients(op(math.log, lambda x: 1 / x), (0, 10))
    assert_gradients(mg.maximum, (-1, 1), st.floats(-1, 1))
    assert_gradients(mg.logsumexp, st.lists(values(-3, 3), min_size=1, max_size=3))


def test_a_failure_shrinks_and_prints_code_that_repeats_it():
    custom = op(math.sin, lambda x: math.cos(x) * (1 if x < 2.345 else 1.001))
    with pytest.raises(GradientError) as caught:
        assert_gradients(custom, (-5, 3.21))
    code = str(caught.value).split("\n")[-1].strip()
    assert code == "gradcheck(custom, [3.0])"
    with pytest.raises(GradientError):
        eval(code, {"gradcheck": gradcheck, "custom": custom})


@pytest.mark.parametrize(
    ("f", "point"),
    [
        (op(lambda x: x, lambda x: 2 if x == 17.3 else 1), 17.3),
        (op(lambda x: min(x, 6.25), lambda x: 2 if x == 6.25 else float(x < 6.25)), 6.25),
        (lambda x: op(abs, lambda x: math.copysign(1, x) if x else 3)(2 * x - 0.6), 0.3),
    ],
)
def test_a_rule_wrong_only_at_an_edge_or_kink_is_found(f, point):
    with pytest.raises(GradientError, match=rf"\[{point}\]\)$"):
        assert_gradients(f, (-5, 17.3), settings=settings(max_examples=5))


@pytest.mark.parametrize(("f", "domain"), [(mg.tanh, (30, 50)), (mg.log, (-20, 0.5))])
def test_too_many_inconclusive_points_fail(f, domain):
    with pytest.raises(Inconclusive, match="were inconclusive") as caught:
        assert_gradients(f, domain)
    assert isinstance(caught.value, AssertionError)


def test_an_error_inside_the_domain_is_not_hidden():
    with pytest.raises(ValueError, match="positive"):
        assert_gradients(op(math.log, lambda x: 1 / x), (-1, 1))


def test_settings_and_profiles_set_the_number_of_points():
    def points(**options):
        seen = []
        assert_gradients(mg.exp, st.floats(-1, 1).map(lambda x: seen.append(x) or x), **options)
        return len(seen)

    assert points(settings=settings(max_examples=7)) == 7
    before = settings.get_current_profile_name()
    settings.register_profile("eleven", settings(), max_examples=11)
    try:
        settings.load_profile("eleven")
        assert points() == 11
    finally:
        settings.load_profile(before)


def test_bad_domains():
    with pytest.raises(TypeError, match="needs a domain"):
        assert_gradients(mg.exp)
    with pytest.raises(TypeError, match="got 3"):
        assert_gradients(mg.exp, 3)
    with pytest.raises(ValueError, match="low <= high"):
        assert_gradients(mg.exp, (1, 0))

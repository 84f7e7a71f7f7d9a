"""`gradcheck` at one point: its verdicts, its arguments, and whom it blames."""

import math
import pickle
import random
import subprocess
import sys
from collections import Counter

import awkward
import numpy as np
import pytest

import micrograd as mg
from micrograd import Value, nn
from micrograd.testing import GradientError, Inconclusive, gradcheck


def op(value, slope, factor=1.0):
    @mg.primitive(partials=lambda out, x: (factor * slope(x),))
    def custom(x):
        return value(x)

    return custom


def by_hand(x, factor=1.0, slip=None):
    out = Value(math.sin(x.data), (x,), "mysin")

    def backward():
        share = factor * math.cos(x.data) * (1.0 if slip == "chain" else out.grad)
        x.grad = share if slip == "=" else x.grad + share

    out._backward = backward
    return out


AWKWARD = {
    "log near 0": (math.log, lambda x: 1 / x, 1e-7),
    "large square": (lambda x: x * x, lambda x: 2 * x, 1e12),
    "offset line": (lambda x: 1e12 + x, lambda x: 1.0, 1.0),
    "offset wave": (lambda x: 1e12 + math.sin(x), math.cos, 1.0),
    "fast wave": (lambda x: math.sin(1e6 * x), lambda x: 1e6 * math.cos(1e6 * x), 0.3),
    "beside a kink": (lambda x: max(x, 0.0), lambda x: float(x > 0), 1e-9),
    "small exp": (math.exp, math.exp, -20.0),
    "exp near overflow": (math.exp, math.exp, 709.78),
    "saw": (lambda x: math.exp(x) - 1 - x, math.expm1, 1e-5),
    "plateau": (lambda x: 1 - math.cos(x), math.sin, 1e-9),
    "edge": (lambda x: x + x * math.sqrt(x), lambda x: 1 + 1.5 * math.sqrt(x), 0.0),
    "subnormal": (math.sin, math.cos, 5e-324),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_scales(name):
    value, slope, x = AWKWARD[name]
    (entry,) = gradcheck(op(value, slope), [x])
    assert abs(entry.numeric - slope(x)) <= entry.bound < 4e-4 * abs(slope(x))
    for factor in (1.0005, 0.9995, -1.0, 0.0):
        with pytest.raises(GradientError, match="'custom'"):
            gradcheck(op(value, slope, factor), [x])


def test_drawn_cases_get_no_wrong_verdict():
    outcomes = Counter(map(awkward.outcome, awkward.draw(0, 144, orders=(1,))))
    assert outcomes["wrong"] == 0
    assert outcomes["right"] >= 0.97 * 144


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mg.cos, 0.0),
        (mg.sin, math.pi / 2),
        (lambda x: x**3, 0.0),
        (lambda x: x**1.5, 0.0),
        (lambda x: 1 + x + x**1.1, 0.0),
        (mg.sqrt, 0.0),
        (mg.relu, -1e-9),
        (mg.exp, -800.0),
        (lambda x: mg.sin(x) ** 2 + mg.cos(x) ** 2, 0.4),
        (lambda x: mg.where(x > 0, x + 1, x), 0.0),
        (op(math.floor, lambda x: 0.0), 2.5),
        (lambda x: mg.log(mg.exp(x - x.data) + mg.exp(-x.data)) + x.data, 0.7),  # cuts that cancel
    ],
)
def test_zero_and_infinite_slopes_and_harmless_cuts_pass(f, x):
    assert len(gradcheck(f, [x])) == 1


def test_a_kink_takes_any_slope_between_its_sides():
    for slope in (-1.0, 0.3, 1.0):
        assert gradcheck(op(abs, lambda x, slope=slope: slope), [0.0])[0].note == "kink"
    with pytest.raises(GradientError, match="between -1 and 1"):
        gradcheck(op(abs, lambda x: 1.001), [0.0])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mg.tanh, 25.0),
        (op(math.tanh, lambda x: 0.0), 30.0),
        (lambda x: 1e20 + mg.sin(x), 1.0),
        (op(lambda x: 1e15 + math.sin(x), math.cos), 1.0),
        (op(lambda x: 1e20 + math.sin(x) - 1e20, math.cos), 1.0),
        (op(lambda x: 1e17 + x + math.sin(x), lambda x: 1 + math.cos(x)), 1.0),
        (op(math.floor, lambda x: 1.0), 2.5),
        (lambda x: x**1.01, 0.0),
        (lambda x: mg.relu(x) - mg.relu(-x), 0.0),
        (lambda x: x * random.random(), 1.0),
        (mg.exp, math.inf),
        (mg.cos, -2.9340632908726753e244),
        (op(math.asin, lambda x: 1 / math.sqrt((1 - x) * (1 + x))), 0.9999999999999992),
    ],
)
def test_what_floats_cannot_decide_is_inconclusive(f, x):
    assert not issubclass(Inconclusive, GradientError)
    with pytest.raises(Inconclusive):
        gradcheck(f, [x])


def test_a_nan_is_traced_to_its_op():
    with pytest.raises(Inconclusive, match=r"log\(-1\) is nan"):
        gradcheck(lambda x: mg.exp(mg.log(x) + 1), [-1.0])
    with pytest.raises(GradientError, match=r"through sqrt\(0\)"):
        gradcheck(lambda x: mg.sqrt(x) ** 2, [0.0])


def test_the_report_names_every_number():
    def f(p, v, scale):
        return scale * (p["a"] * p["b"][0] + (v * v).sum())

    report = gradcheck(f, [{"a": 2, "b": (3.0,)}, np.array([[1.0, 4.0]]), 0.5])
    assert {entry.name: entry.analytic for entry in report} == {
        "∂f/∂p['a']": 1.5,
        "∂f/∂p['b'][0]": 1.0,
        "∂f/∂v[0, 0]": 1.0,
        "∂f/∂v[0, 1]": 4.0,
        "∂f/∂scale": 23.0,
    }
    assert str(report).split("\n")[0].split() == ["analytic", "numeric", "error", "bound"]


def test_many_results_and_nested_transforms():
    assert [e.analytic for e in gradcheck(lambda x: [x * x, 3.0], 2.0)] == [4.0, 0.0]
    assert gradcheck(mg.grad(lambda x: x**3), [2.0])[0].analytic == 12.0
    assert gradcheck(mg.jit(lambda x: x**3), [2.0])[0].analytic == 12.0


@pytest.mark.parametrize("factor", [1.0, 1.0005])
@pytest.mark.parametrize("style", ["closure", "star", "list", "model"])
def test_a_model_is_checked_and_left_as_it_was(style, factor):
    model = nn.MLP(2, [3, 1], activation=lambda x: by_hand(x, factor), rng=0)
    params, x = model.parameters(), Value(0.3)
    params[0].grad = 7.0
    before = [(v.data, v.grad) for v in (x, *params)]

    def loss():
        return nn.mse_loss(model([x, -1.0]), 1.0)

    f, args = {
        "closure": (loss, params),
        "star": (lambda *_: loss(), params),
        "list": (lambda _: loss(), params),
        "model": (lambda _: loss(), model),
    }[style]
    if factor == 1:
        assert [e.analytic for e in gradcheck(f, args)] == mg.gradients(loss(), params)
    else:
        with pytest.raises(GradientError, match="mysin"):
            gradcheck(f, args)
    assert all(v.data is d and v.grad is g for v, (d, g) in zip((x, *params), before))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_network_takes_a_few_calls_a_weight(activation):
    model, calls = nn.MLP(4, [14, 14, 1], activation=activation, rng=0), Counter()

    def loss():
        calls["f"] += 1
        return nn.mse_loss(model([9.0, -2.0, 0.5, 4.0]), 1.0)

    assert len(gradcheck(loss, model.parameters())) == 295
    assert calls["f"] < 5 * 295


@pytest.mark.parametrize("kind", ["primitive", "closure"])
def test_a_small_error_in_a_large_expression_is_blamed(kind):
    bad = op(math.sin, math.cos, 1.0005) if kind == "primitive" else lambda x: by_hand(x, 1.0005)

    def f(x, y):
        for _ in range(400):
            y = mg.tanh(y) * 1e-4 + y
        return 1e9 * x * y + bad(x * 2)

    with pytest.raises(GradientError) as caught:
        gradcheck(f, [0.25, 1.0])
    name = "custom" if kind == "primitive" else "mysin"
    assert pickle.loads(pickle.dumps(caught.value)).op == name
    assert f"operand 0 at {name}(0.5): expected 0.87758256" in str(caught.value)
    assert "got 0.87802135" in str(caught.value)


def test_an_undecided_rule_matters_only_by_its_share():
    squash = op(math.tanh, lambda x: 1 / math.cosh(x) ** 2)
    report = gradcheck(lambda x, y: y + 1e-14 * (squash(x) + squash(25 * x)), [1.0, 1.0])
    assert [entry.note for entry in report] == ["confirmed op by op", ""]
    with pytest.raises(Inconclusive, match=r"custom\(25\) is undecided"):
        gradcheck(lambda x, y: y + squash(25 * x), [1.0, 1.0])


def test_the_wrong_operand_is_named_and_constants_are_not_checked():
    @mg.primitive(partials=lambda out, x, n: (n * x ** (n - 1), 0.0))
    def power(x, n):
        return x**n

    gradcheck(lambda x: power(x, 3), [2.0])
    with pytest.raises(GradientError, match=r"operand 1 at power\(2.0, 3.0\)"):
        gradcheck(power, [2.0, 3.0])


def test_a_closure_whose_operands_depend_on_each_other():
    def product(a, b, factor):
        out = Value(a.data * b.data, (a, b), "product")

        def backward():
            a.grad += b.data * out.grad
            b.grad += factor * a.data * out.grad

        out._backward = backward
        return out

    gradcheck(lambda x: product(x, x.exp(), 1) + product(x, x, 1), [0.5])
    with pytest.raises(GradientError, match="operand 1"):
        gradcheck(lambda x: product(x, x.exp(), 2), [0.5])


@pytest.mark.parametrize(("slip", "advice"), [("=", r"Write `\+=`"), ("chain", "by out.grad")])
def test_slips_in_a_closure(slip, advice):
    with pytest.raises(GradientError, match=advice):
        gradcheck(lambda x: by_hand(x, slip=slip), [0.5])


@pytest.mark.parametrize(
    ("f", "place"),
    [
        (lambda x: x * x.tanh().data, r"operand 1 of 0.5 \* 0.46.*equals tanh\(0.5\)"),
        (lambda x: x + Value(x.data).exp(), r"operand 0 of exp\(0.5\).*equals x"),
        (lambda x: x * x.detach(), r"\.detach\(\)"),
        (lambda x: math.sin(x.data), "the result"),
        (lambda x: 1e20 + Value(x.data), "operand 1"),
    ],
)
def test_a_cut_gradient_is_located(f, place):
    with pytest.raises(GradientError, match=f"is cut.*{place}"):
        gradcheck(f, [0.5])


def test_a_special_case_with_the_wrong_slope():
    with pytest.raises(GradientError, match="another graph"):
        gradcheck(lambda x: Value(1.0) if x == 0 else mg.expm1(x) / x, [0.0])


def test_a_fault_at_second_order_names_both_ops():
    @mg.primitive(partials=lambda out, x: (mg.sin(x),))
    def bad_cos(x):
        return mg.cos(x)

    @mg.primitive(partials=lambda out, x: (bad_cos(x),))
    def wave(x):
        return mg.sin(x)

    gradcheck(wave, [0.5])
    with pytest.raises(GradientError, match=r"(?s)'wave'.*order 2.*'bad_cos'"):
        gradcheck(wave, [0.5], order=2)


def test_bad_input():
    x = Value(1.0)
    stale = x * 2
    for error, text, arguments in [
        (TypeError, "takes a function", (x, [1.0])),
        (TypeError, "str 'a'", (mg.exp, ["a"])),
        (TypeError, "must return", (lambda x: None, [1.0])),
        (TypeError, "leaf Values", (lambda: x, [1.0])),
        (TypeError, "mg.primitive", (by_hand, [1.0], 2)),
        (ValueError, "no number", (lambda: x, [])),
        (ValueError, "positive integer", (mg.exp, [1.0], 0)),
        (ValueError, "inside f", (lambda: stale, [x])),
    ]:
        with pytest.raises(error, match=text):
            gradcheck(*arguments)


def test_gradcheck_does_not_load_hypothesis():
    code = "import sys, micrograd as mg; mg.testing.gradcheck(mg.exp, [1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "micrograd.testing" in loaded
    assert "hypothesis" not in loaded

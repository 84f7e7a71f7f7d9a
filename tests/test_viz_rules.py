"""Formulas printed from the op table."""

import math

import pytest

import micrograd as mg
from micrograd import Value
from micrograd.op import OPS
from micrograd.viz import rules


def formulas(node):
    names = [c if isinstance(v, Value) else "" for c, v in zip("xyz", node._operands())]
    return rules.derivatives(node, "out", names)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x, y: x * y, ["y", "x"]),
        (lambda x, y: x / y, ["1 / y", "-out / y"]),
        (lambda x, y: x**2, ["2 × x", "0"]),
        (lambda x, y: x**-1, ["-1 × x**(-2)", "0"]),
        (lambda x, y: x.log(), ["1 / x"]),
        (lambda x, y: x.tanh(), ["1 − tanh(x)**2"]),
        (lambda x, y: mg.where(x, y, 0), ["0", "0 if x = 0, else 1", "0 if x ≠ 0, else 1"]),
    ],
)
def test_formulas(f, expected):
    assert formulas(f(Value(2), Value(3))) == expected


SMOOTH = "add sub neg mul div exp expm1 log log1p sqrt sin cos tan asin acos atan atan2 sinh cosh"


@pytest.mark.parametrize("name", [*SMOOTH.split(), "tanh", "erf", "sigmoid", "softplus", "gelu"])
def test_a_formula_evaluates_to_the_partial(name):
    node = OPS[name].function(*[Value(0.3), Value(0.8)][: OPS[name].arity])
    scope = vars(mg) | {"x": 0.3, "y": 0.8, "out": node.data, "Φ": OPS["normal_cdf"].function}
    found = [eval(text.replace("×", "*").replace("−", "-"), scope) for text in formulas(node)]
    assert found == pytest.approx(node._partials(), rel=1e-3)


def test_a_custom_op_has_a_formula_if_it_is_written_in_ops():
    in_ops = mg.primitive(partials=lambda out, x: (3 * x * x,))(lambda x: x**3)
    in_math = mg.primitive(partials=lambda out, x: (math.cos(x),))(math.sin)
    assert formulas(in_ops(Value(2))) == ["3 × x × x"]
    assert formulas(in_math(Value(2))) is None

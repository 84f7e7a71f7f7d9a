"""`explain`: the chain rule, path by path."""

import math
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import micrograd as mg
from micrograd import Value

TEXT = """\
∂y/∂x adds up 2 paths, multiplying along each:

  x → v1 → v2 → y
      (-4) × 1 × 3 = -12
  x → y
      4 = 4

∂y/∂x = (-12) + 4 = -8

where v1 = w × x
      v2 = v1 + 16
      y = v2 × x"""


def test_text_and_latex():
    x, w = Value(3), Value(-4)
    y = (w * x + 16) * x
    explanation = mg.explain(y, x, names=locals())
    assert str(explanation) == repr(explanation) == TEXT
    latex = explanation._repr_latex_()
    assert r"\frac{\partial v_{1}}{\partial x}\,\frac{\partial v_{2}}{\partial v_{1}}" in latex
    assert r"= (-4) \cdot 1 \cdot 3 && = -12" in latex
    assert "= {} & -8" in latex


def all_products(node, x):
    if node is x:
        return [1.0]
    pairs = zip(node._operands(), node._partials())
    return [p * q for v, p in pairs if isinstance(v, Value) for q in all_products(v, x)]


@given(st.integers())
def test_the_largest_paths_and_the_rest_sum_to_the_gradient(seed):
    rng = random.Random(seed)
    nodes = [x := Value(0.7), Value(-0.4)]
    for _ in range(12):
        a, b = rng.choices(nodes[-4:], k=2)
        nodes.append(rng.choice([a + b, a * b, a - 2 * b, a.sin()]))
    explanation = mg.explain(nodes[-1], x)
    products = sorted(all_products(nodes[-1], x), key=abs, reverse=True)
    shown = [path.product for path in explanation.paths]
    assert explanation.count == len(products)
    assert [*map(abs, shown)] == pytest.approx([*map(abs, products[:8])])
    assert shown == pytest.approx([math.prod(path.partials) for path in explanation.paths])
    assert explanation.rest == pytest.approx(sum(products) - sum(shown), abs=1e-9)
    nodes[-1].backward()
    assert explanation.total == pytest.approx(x.grad)


@pytest.mark.parametrize(
    ("doublings", "line"),
    [(40, f"the other {2**40 - 8:,} paths"), (5000, "the other 1e+300 or more paths")],
)
def test_very_many_paths_are_not_listed(doublings, line):
    y = x = Value(1)
    for _ in range(doublings):
        y = (y + y) / 2
    explanation = mg.explain(y, x)
    assert line in str(explanation)
    assert len(str(explanation)) < 3000
    assert sum(path.product for path in explanation.paths) + explanation.rest == 1


def test_the_middle_of_a_long_path_is_one_factor():
    y = x = Value(1)
    for _ in range(20):
        y = y * 2
    text = str(mg.explain(y, x))
    assert "v5 → (9 more) → v6" in text
    assert "2 × 2 × 2 × 2 × 2 × 1024 × 2 × 2 × 2 × 2 × 2 = 1.04858e+06" in text


def test_no_path_and_the_empty_path():
    x = Value(1)
    assert str(mg.explain(Value(2).exp(), x)).startswith("∂y/∂x = 0, as no path")
    assert (mg.explain(x, x).total, mg.explain(x, x).count) == (1, 1)


def test_a_blocked_path_adds_nothing_not_even_nan():
    x = Value(-1)
    explanation = mg.explain(x.relu().sqrt() + x, x)
    assert [path.product for path in explanation.paths] == [1, 0]
    assert "lets nothing through" in str(explanation)


def test_it_names_the_first_nan():
    x = Value(-1)
    explanation = mg.explain(x.log() * 2, x)
    assert "log(-1) is nan" in str(explanation)
    assert "log(-1) is nan" in explanation._repr_latex_()


def test_a_label_is_text_in_latex():
    x = Value(1, label=r"}$$\href{a}{b}%<i>_^")
    body = mg.explain(x.exp(), x)._repr_latex_()[2:-2]
    bare = re.sub(r"\\[\\{}$%_]", "", body)
    assert r"\href" not in body
    assert not set("$%<>^") & set(bare)
    assert bare.count("{") == bare.count("}")


def test_bad_arguments():
    with pytest.raises(TypeError, match="x must be a Value, got str 'x'"):
        mg.explain(Value(1), "x")


def test_swapped_arguments_are_pointed_out():
    x = Value(2.0)
    with pytest.raises(ValueError, match="output first"):
        mg.explain(x, x * x)

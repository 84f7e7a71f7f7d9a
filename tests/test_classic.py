"""Programs written for Karpathy's micrograd."""

import copy
import math
import random

import numpy as np
import pytest

import micrograd as mg
from micrograd.engine import Value
from micrograd.nn import MLP, Layer, Module, Neuron


def cube(x):
    out = Value(x.data**3, (x,), "cube")

    def _backward():
        x.grad += 3 * x.data**2 * out.grad

    out._backward = _backward
    return out


def test_a_seed_gives_the_same_model():
    random.seed(7)
    model = MLP(2, [2, 1])
    random.seed(7)
    expected = [x for _ in range(3) for x in (random.uniform(-1, 1), random.uniform(-1, 1), 0)]
    assert [p.data for p in model.parameters()] == expected
    assert (
        repr(model)
        == "MLP of [Layer of [ReLUNeuron(2), ReLUNeuron(2)], Layer of [LinearNeuron(2)]]"
    )
    assert [n.nonlin for layer in model.layers for n in layer.neurons] == [True, True, False]
    assert isinstance(Layer(2, 1, nonlin=False)([1, 2]), Value)
    assert repr(Value(2)) == "Value(data=2.0, grad=0.0)"


def test_op_and_prev():
    a, b = Value(1.0), Value(2.0)
    nodes = [a, a + b, a * b, a**2, a**0.5, a.relu(), a.tanh()]
    assert [v._op for v in nodes] == ["", "+", "*", "**2", "**0.5", "ReLU", "tanh"]
    assert (a._prev, (a * a)._prev, (a + b)._prev, (a**2)._prev) == (set(), {a}, {a, b}, {a})
    y = b * 3
    (constant,) = y._prev - {b}
    y.backward()
    assert y._prev == {b, constant}
    assert (constant.data, constant.grad) == (3, 2)


def test_backward_by_hand():
    x, w = Value(2.0), Value(-0.5)
    product = x * w
    out = product.tanh()
    out.grad = 1.0
    for node in (out, product, x):
        node._backward()
    assert w.grad == pytest.approx(2 / math.cosh(1) ** 2)


def test_a_closure_makes_an_op():
    x = Value(2.0)
    y = cube(x + 0) * 2 + cube(x)
    x.data = 5.0
    assert mg.gradients(y, [x]) == [36]
    y.backward()
    assert (x.grad, x.data) == (36, 5)
    assert mg.grad(cube)(2.0) == 12
    for needs_a_graph in (mg.grad(mg.grad(cube)), lambda x: copy.deepcopy(cube(Value(x)))):
        with pytest.raises(TypeError, match="primitive"):
            needs_a_graph(2.0)


def test_a_closure_can_wrap_a_built_in_rule():
    x, seen = Value(3.0), []
    y = x * x
    inner = y._backward
    y._backward = lambda: (seen.append(y.grad), inner())
    (y * 2).backward()
    assert (seen, x.grad) == ([2], 12)


def test_an_unfinished_op_is_an_error_and_not_a_zero_gradient():
    x = Value(1.0)
    with pytest.raises(TypeError, match="no _backward"):
        (Value(2.0, (x,), "twice") + x).backward()
    loose = Value(2.0)
    loose._backward = lambda: setattr(x, "grad", 2 * loose.grad)
    with pytest.raises(TypeError, match="no operands"):
        (loose + x).backward()
    assert x.grad == 0


def test_subclassing_patching_and_attributes(monkeypatch):
    class Named(Value):
        def __init__(self, data, name):
            super().__init__(data)
            self.name, self._prev, self._op, self._backward = name, set(), "", lambda: None

    monkeypatch.setattr(Value, "cube", cube, raising=False)
    x = Named(2.0, "x")
    y = (np.float64(0.5) * (Value(1.0) * x)).cube()
    y.label, y.colour = "y", "red"
    y.backward()
    y.backward()
    assert (x.grad, x.name, y.colour) == (3, "x", "red")


def test_a_module_with_its_own_parameters_method():
    class Net(Module):
        def __init__(self):
            self.a, self.frozen = Neuron(1), Value(1.0)

        def parameters(self):
            return self.a.parameters()

    class Outer(Module):
        def __init__(self):
            self.net = Net()

    outer = Outer()
    assert outer.parameters() == [*outer.net.a.w, outer.net.a.b]
    outer.net.a.b.grad = 5.0
    outer.zero_grad()
    assert outer.net.a.b.grad == 0

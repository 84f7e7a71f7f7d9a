import copy
import io
import math
import random

import numpy as np
import pytest

import micrograd as mg
from micrograd import Value, nn, optim


def test_an_mlp_equals_its_matrices():
    model, x = (
        nn.MLP(3, [4, 2], activation="tanh", output=mg.sigmoid, rng=0),
        np.array([1, -2, 0.5]),
    )
    for i, p in enumerate(model.parameters()):
        p.data += i / 100
    s = model.state_dict()
    assert list(s) == ["layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.1.bias"]
    hidden = np.tanh(s["layers.0.weight"] @ x + s["layers.0.bias"])
    expected = 1 / (1 + np.exp(-s["layers.1.weight"] @ hidden - s["layers.1.bias"]))
    np.testing.assert_allclose([v.data for v in model(x)], expected)


def test_layers_of_one_and_single_inputs():
    assert len(nn.MLP(2, [3, 1, 2])([1.0, 2.0])) == 2
    assert isinstance(nn.MLP(1, (3, 1))(0.5), Value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Neuron(2)([1.0, 2.0, 99.0]), "2 inputs, got 3"),
        (lambda: nn.Neuron(2, "tanh"), "activation='tanh'"),
        (lambda: nn.Neuron(2, activation="tan h"), "tanh"),
        (lambda: nn.Neuron(2, init="glorot"), "xavier"),
        (lambda: nn.MLP(2, [0]), "positive"),
        (lambda: nn.MLP(2, 3), "nouts"),
        (lambda: nn.mse_loss([1, 2], [1]), "2 predictions and 1"),
        (lambda: nn.cross_entropy([1, 2], -1), "0 to 1, got -1"),
        (lambda: nn.hinge_loss(1, 0), "or -1, got 0"),
        (lambda: nn.MLP(2, [3], output=mg.softmax), "logits"),
        (lambda: nn.MLP(2, [3])(np.ones((2, 2))), "vmap"),
        (lambda: nn.MLP(2, [3]).load_state_dict("w.npz"), "np.load"),
        (lambda: Value(1, "x"), "label='x'"),
        (lambda: optim.SGD([], 0.1), "no parameters"),
        (lambda: optim.SGD([Value(1) * 2], 0.1), "no op made"),
        (lambda: optim.SGD([Value(1)], -0.1), "lr"),
        (lambda: optim.Adam([Value(1)], betas=(1, 0.9)), "betas"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(
    ("init", "variance"), [("uniform", 1 / 3), ("xavier", 2 / 150), ("he", 2 / 100), ("zeros", 0)]
)
def test_initial_weights(init, variance):
    before = random.getstate()
    weight = nn.Layer(100, 50, init=init, rng=1).state_dict()["weight"]
    assert weight.var() == pytest.approx(variance, rel=0.05)
    assert init == "zeros" or (weight[0] != weight[1]).all()
    assert random.getstate() == before


def test_a_module_finds_each_parameter_once_and_stores_it():
    class Net(nn.Module):
        def __init__(self, seed):
            rng = random.Random(seed)
            self.parts = {"a": nn.Layer(2, 2, bias=False, rng=rng), "b": [nn.Neuron(1, rng=rng)]}
            self.again, self.gain = self.parts["a"], Value(rng.random())
            self.table = np.array([[Value(rng.random())], [Value(rng.random())]])
            self.ragged = [[Value(rng.random())], [Value(rng.random()), Value(rng.random())]]
            self.last_output, self.parent = self.gain * 2, self

    source, target, file = Net(0), Net(1), io.BytesIO()
    assert len(source.parameters()) == 12
    assert dict(source.named_parameters())["parts.b.0.w.0"] is source.parts["b"][0].w[0]
    np.savez(file, **source.state_dict())
    file.seek(0)
    target.load_state_dict(np.load(file))
    assert [p.data for p in target.parameters()] == [p.data for p in source.parameters()]


def test_a_load_that_does_not_fit_changes_nothing():
    model = nn.MLP(2, [3, 1])
    before, good = model.state_dict(), nn.MLP(2, [3, 1]).state_dict()
    for change in [{"layers.1.bias": np.zeros(2)}, {"layers.1.bias": ["x"]}, {"extra": 1}]:
        with pytest.raises((TypeError, ValueError), match=r"layers\.1\.bias|extra"):
            model.load_state_dict(good | change)
        np.testing.assert_equal(model.state_dict(), before)


def test_activations_by_name():
    model = nn.MLP(1, [2, 1], activation="tanh", init=lambda rng, nin, nout: 0.5)
    nodes = copy.deepcopy(model).activations(2.0)
    nodes["output"].backward()
    pre, out = nodes["layers.0.neurons.1.pre"], nodes["layers.0.neurons.1.out"]
    assert (pre.data, out.data, out.grad) == (1, math.tanh(1), 0.5)
    assert nodes["layers.0.pre"][1] is pre
    assert nodes["layers.1.out"] == [nodes["output"]]


def test_gradients_in_the_shape_of_the_state():
    layer = nn.Layer(2, 2, nonlin=False, init="he", rng=np.random.default_rng(0))
    mg.dot(layer([3, 4]), [1, 10]).backward()
    np.testing.assert_equal(
        layer.state_dict(grad=True), {"weight": [[3, 4], [30, 40]], "bias": [1, 10]}
    )


def test_losses():
    logits = [Value(1000.0), Value(0.0)]
    loss = nn.cross_entropy(logits, 1)
    assert (loss.data, mg.gradients(loss, logits)) == (1000, [1, -1])
    tiny = pytest.approx(math.exp(-50), rel=1e-14, abs=0)
    value, gradient = mg.value_and_grad(nn.cross_entropy)([50.0, 0.0], 0)
    assert (value, -gradient[0], gradient[1]) == (tiny, tiny, tiny)
    assert nn.binary_cross_entropy_with_logits(50.0, 1) == tiny
    assert nn.binary_cross_entropy_with_logits(-800.0, 0.25) == 200
    assert mg.grad(nn.binary_cross_entropy_with_logits)(0.0, 1) == -0.5
    assert (nn.mse_loss([1, 2], [2, 5]), nn.mse_loss(1, [3])) == (5, 4)
    assert (nn.hinge_loss(0.25, -1), nn.hinge_loss(2, 1)) == (1.25, 0)


def descend(make, steps):
    x = Value(1.0)
    optimizer = make([x, x])
    for _ in range(steps):
        optimizer.zero_grad()
        (x * x).backward()
        optimizer.step()
    return x.data


def test_sgd():
    # The gradient with decay is 2.5 x: x goes to 0.75, then by 0.1 (0.9 · 2.5 + 2.5 · 0.75).
    assert descend(lambda p: optim.SGD(p, 0.1, 0.9, 0.5), 2) == pytest.approx(0.3375)


def test_adam():
    x1 = 1 - 0.1 * 2.5 / (2.5 + 1e-8)
    mean = (0.9 * 2.5 + 2.5 * x1) / 1.9
    square = (0.999 * 2.5**2 + (2.5 * x1) ** 2) / 1.999
    expected = x1 - 0.1 * mean / (math.sqrt(square) + 1e-8)
    assert descend(lambda p: optim.Adam(p, 0.1, weight_decay=0.5), 2) == pytest.approx(
        expected, 1e-13
    )

"""The equations of notebooks 2 and 3, over random shapes and weights.

The expected side of each is NumPy alone, so it shares no rule with the library.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import micrograd as mg
from micrograd import nn

ACTIVATIONS = {  # each with its derivative
    "sigmoid": (lambda a: 1 / (1 + np.exp(-a)), lambda a: 1 / (2 + 2 * np.cosh(a))),
    "tanh": (np.tanh, lambda a: 1 / np.cosh(a) ** 2),
    "relu": (lambda a: np.maximum(a, 0), lambda a: np.heaviside(a, 0)),
}
WIDTHS = st.integers(1, 5)

each_activation = pytest.mark.parametrize("activation", ACTIVATIONS)
with_and_without_bias = pytest.mark.parametrize("bias", [False, True])


def numbers(*shape):
    """Multiples of 1/64, whose weighted sums are exact: rounding cannot switch a ReLU."""
    return arrays(int, shape, elements=st.integers(-128, 128), fill=st.nothing()).map(
        lambda n: n / 64
    )


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


def network(data, sizes, **options):
    model = nn.MLP(sizes[0], sizes[1:], init="zeros", **options)
    state = {
        name: data.draw(numbers(*w.shape), label=name) for name, w in model.state_dict().items()
    }
    model.load_state_dict(state)
    return model, state


def weight_gradients(layer):
    return np.array([[w.grad for w in neuron.w] for neuron in layer.neurons])


# One hidden layer


def half_squared_error(y_hat, y):
    return 0.5 * (y - y_hat) ** 2


def by_formula(state, activation, x, y):
    """∂ℓ/∂w¹, ∂ℓ/∂w², and the derivatives by the two layers' biases."""
    h, h_prime = ACTIVATIONS[activation]
    w1, (w2,) = state["layers.0.weight"], state["layers.1.weight"]
    a = w1 @ x + state.get("layers.0.bias", 0)
    z = h(a)
    y_hat = w2 @ z + state.get("layers.1.bias", np.zeros(1))
    hidden = -(y - y_hat) * w2 * h_prime(a)
    return np.outer(hidden, x), np.outer(-(y - y_hat), z), hidden, -(y - y_hat)


def assert_gradient(model, bias, expected):
    for layer, by_weights, by_biases in zip(model.layers, expected[:2], expected[2:]):
        assert_close(weight_gradients(layer), by_weights)
        if bias:
            assert_close([neuron.b.grad for neuron in layer.neurons], by_biases)


@each_activation
@with_and_without_bias
@settings(max_examples=50)
@given(st.data(), WIDTHS, WIDTHS)
def test_the_gradient_of_one_sample(activation, bias, data, inputs, hidden):
    model, state = network(data, [inputs, hidden, 1], activation=activation, bias=bias)
    x, (y,) = data.draw(numbers(inputs), label="x"), data.draw(numbers(1), label="y")
    half_squared_error(model(x), y).backward()
    assert_gradient(model, bias, by_formula(state, activation, x, y))


@each_activation
@with_and_without_bias
@settings(max_examples=25)
@given(st.data(), WIDTHS, WIDTHS, st.integers(2, 6))
def test_a_data_sets_gradient_is_the_mean_of_the_samples(activation, bias, data, inputs, hidden, n):
    model, state = network(data, [inputs, hidden, 1], activation=activation, bias=bias)
    samples = list(zip(data.draw(numbers(n, inputs), label="X"), data.draw(numbers(n), label="y")))
    (mg.sum(half_squared_error(model(x), y) for x, y in samples) / n).backward()
    each = [by_formula(state, activation, x, y) for x, y in samples]
    assert_gradient(model, bias, [np.mean(part, axis=0) for part in zip(*each)])


# Error back-propagation


def summed_squares(out, y):
    return mg.sum(error**2 for error in np.atleast_1d(out) - np.atleast_1d(y))


def deep_network(data, sizes, activation):
    """The model, and for each layer the matrix of w_ij, from unit i to unit j."""
    model, state = network(data, sizes, activation=activation, output=activation, bias=False)
    return model, [w.T for w in state.values()]


def propagate(W, activation, x, y):
    """What goes into each layer, and each layer's modified errors Δ."""
    g, g_prime = ACTIVATIONS[activation]
    ins, outs = [], [x]
    for w in W:
        ins.append(outs[-1] @ w)
        outs.append(g(ins[-1]))
    deltas = [(outs[-1] - y) * g_prime(ins[-1])]
    for n in reversed(range(len(W) - 1)):
        deltas.insert(0, (W[n + 1] @ deltas[0]) * g_prime(ins[n]))
    return outs[:-1], deltas


@each_activation
@given(st.data(), st.lists(WIDTHS, min_size=2, max_size=5))
def test_the_gradient_at_each_unit_is_twice_its_modified_error(activation, data, sizes):
    model, W = deep_network(data, sizes, activation)
    x, y = data.draw(numbers(sizes[0]), label="x"), data.draw(numbers(sizes[-1]), label="y")
    nodes = model.activations(x)
    summed_squares(nodes["output"], y).backward()
    for n, (out, delta) in enumerate(zip(*propagate(W, activation, x, y))):
        found = [nodes[f"layers.{n}.neurons.{j}.pre"].grad for j in range(len(delta))]
        assert_close(found, 2 * delta)
        assert_close(weight_gradients(model.layers[n]).T, 2 * np.outer(out, delta))


# Not ReLU: once the weights are inexact, rounding could put the two on different sides of a kink.
@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@settings(max_examples=15)
@given(st.data(), st.lists(WIDTHS, min_size=3, max_size=4), st.floats(0.01, 0.5))
def test_the_update_rule_matches_fit_step_for_step(activation, data, sizes, alpha):
    model, W = deep_network(data, sizes, activation)
    X, Y = data.draw(numbers(4, sizes[0]), label="X"), data.draw(numbers(4, sizes[-1]), label="Y")
    start = model.state_dict()
    optimizer = mg.optim.SGD(model.parameters(), lr=alpha / 2)

    def assert_fit_reaches(W, X, Y):
        options = {"epochs": 1, "batch_size": 1, "shuffle": False}
        mg.fit(model, X, Y, loss=summed_squares, optimizer=optimizer, **options)
        for found, w in zip(model.state_dict().values(), W, strict=True):
            assert_close(found.T, w)

    for x, y in zip(X, Y):
        outs, deltas = propagate(W, activation, x, y)
        W = [w - alpha * np.outer(out, delta) for w, out, delta in zip(W, outs, deltas)]
        assert_fit_reaches(W, [x], [y])
    model.load_state_dict(start)
    assert_fit_reaches(W, X, Y)

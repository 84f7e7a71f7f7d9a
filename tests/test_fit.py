import _thread
import copy
import os
import pickle
import threading

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import micrograd as mg
from micrograd import Value, nn, optim

RNG = np.random.default_rng(0)
X = RNG.normal(size=(23, 5))
Y = np.sin(X.sum(axis=1))
CLASSES = RNG.integers(3, size=23)


def weights(model):
    return [p.data for p in model.parameters()]


def eager_fit(model, X, y, loss, optimizer, epochs, batch_size):
    history = []
    for _ in range(epochs):
        history.append(0.0)
        for start in range(0, len(X), batch_size):
            rows = range(len(X))[start : start + batch_size]
            optimizer.zero_grad()
            total = mg.sum(loss(model(X[i]), y[i]) for i in rows)
            (total / len(rows)).backward()
            optimizer.step()
            history[-1] += total.data / len(X)
    return history


def assert_equals_eager(model, X, y, loss, make_optimizer, batch_size):
    twin = copy.deepcopy(model)
    options = {"epochs": 2, "batch_size": batch_size}
    expected = eager_fit(twin, X, y, loss, make_optimizer(twin.parameters()), **options)
    optimizer = make_optimizer(model.parameters())
    history = mg.fit(model, X, y, loss=loss, optimizer=optimizer, shuffle=False, **options)
    np.testing.assert_allclose(history.loss, expected, rtol=1e-9)
    np.testing.assert_allclose(weights(model), weights(twin), rtol=1e-7, atol=1e-9)


def sgd(params):
    return optim.SGD(params, 0.02, momentum=0.5, weight_decay=0.01)


def adam(params):
    return optim.Adam(params, 0.01, weight_decay=0.1)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("batch_size", [1, 2, 5, 16])
def test_equals_the_eager_loop(batch_size):
    assert_equals_eager(nn.MLP(5, [11, 9, 3], rng=0), X, CLASSES, nn.cross_entropy, sgd, batch_size)


class Attention(nn.Module):
    def __init__(self):
        self.q, self.k, self.v = (nn.Layer(5, 6, activation="tanh", rng=i) for i in range(3))
        self.out, self.unused = nn.Neuron(6, activation="gelu", rng=3), Value(1.0)

    def __call__(self, tokens):
        qs, ks, vs = ([layer(t) for t in tokens] for layer in (self.q, self.k, self.v))
        mixes = [mg.softmax([mg.dot(q, k) / 6 for k in ks]) for q in qs]
        return mg.sum(self.out([mg.dot(mix, v) for v in zip(*vs)]) for mix in mixes)


class Recurrent(nn.Module):
    def __init__(self):
        self.cell = nn.Layer(9, 8, activation="tanh", rng=0)

    def __call__(self, xs):
        state = [0.0] * 8
        for x in xs:
            state = self.cell([*state, x])
        return state[0] + 0.01 * mg.dot(self.parameters(), self.parameters())


class ByHand(nn.Module):
    def __init__(self):
        self.rows = [
            [Value(w) for w in row] for row in np.random.default_rng(1).normal(size=(9, 5))
        ]

    def __call__(self, x):
        features = [mg.where(x[0] > 0, mg.log(x[0]), 0), *x[1:]]
        return sum(sum(w * v for w, v in zip(row, features)).relu() for row in self.rows)


class Guarded(nn.Module):
    def __init__(self):
        self.net = nn.MLP(5, [9, 1], rng=0)

    def __call__(self, x):
        return mg.where(x[0] > 0, self.net([mg.log(x[0]), *x[1:]]), 0)


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("kind", [Attention, Recurrent, ByHand, Guarded])
def test_any_model(kind, batch_size):
    data = np.stack([X, X**2, -X], axis=1) if kind is Attention else X
    assert_equals_eager(kind(), data, Y, nn.mse_loss, adam, batch_size)


@pytest.mark.parametrize(
    ("sizes", "y", "loss"),
    [
        ([2, 1], Y > 0, nn.binary_cross_entropy_with_logits),
        ([1], np.sign(Y), nn.hinge_loss),
        ([1, 2], np.c_[Y, -Y], nn.mse_loss),
        ([3, 1], Y[:, None], nn.mse_loss),
    ],
)
def test_each_loss(sizes, y, loss):
    assert_equals_eager(nn.MLP(5, sizes, activation="tanh", rng=0), X, y, loss, adam, 4)


def test_a_batch_of_several_blocks():
    many = RNG.normal(size=(700, 2))
    assert_equals_eager(nn.MLP(2, [3, 1], rng=0), many, many[:, 0], nn.mse_loss, sgd, 300)


def test_a_large_batch_gives_the_same_bits_on_any_number_of_cores(monkeypatch):
    many, results = RNG.normal(size=(4500, 40)), []
    for count in (1, 3):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=count: count)
        model = nn.Layer(40, 40, nonlin=False, bias=False, init="zeros")
        optimizer = optim.SGD(model.parameters(), 1.0)
        mg.fit(model, many, many, optimizer=optimizer, epochs=1, batch_size=4096, shuffle=False)
        results.append(model.state_dict()["weight"])
    expected = np.zeros((40, 40))
    for rows in (many[:4096], many[4096:]):
        expected -= 2 * (rows @ expected.T - rows).T @ rows / rows.size
    np.testing.assert_allclose(results[0], expected, atol=1e-14)
    assert results[0].tobytes() == results[1].tobytes()


def test_a_function_with_frozen_values():
    a, b = Value(0.0), Value(1.0)
    optimizer, xs = optim.SGD([a], 0.1), np.linspace(-1, 1, 9)

    def line(x):
        return a * x * b

    for b.data in (1.0, 2.0):
        mg.fit(line, xs, 3 * xs, optimizer=optimizer, epochs=500)
        assert a.data == pytest.approx(3 / b.data)


def test_digits():
    images, labels = load_digits(return_X_y=True)
    train, test, y_train, y_test = train_test_split(images / 16, labels, random_state=0)
    model = nn.MLP(64, [32, 10], rng=0)
    mg.fit(model, train, y_train, loss=nn.cross_entropy, seed=0)
    assert (mg.vmap(model)(test).argmax(axis=1) == y_test).mean() >= 0.95


def test_the_seed_decides_the_weights():
    def train(seed):
        model = nn.MLP(5, [4, 1], rng=0)
        mg.fit(model, X, Y, epochs=30, batch_size=4, seed=seed)
        return weights(model)

    assert train(1) == train(1) != train(2)


def test_shuffling_is_uniform_and_uses_each_row_once():
    counts = {}
    for seed in range(600):
        w = Value(0.0)  # each step halves it and adds half the target, which spells out the order
        optimizer = optim.SGD([w], 0.25)
        mg.fit(
            lambda _, w=w: w,
            [0, 0, 0],
            [8, 80, 800],
            optimizer=optimizer,
            epochs=1,
            batch_size=1,
            seed=seed,
        )
        counts[w.data] = counts.get(w.data, 0) + 1
    assert set(counts) == {124, 142, 214, 241, 412, 421}
    assert all(70 < count < 130 for count in counts.values())


@pytest.mark.parametrize("make_optimizer", [lambda _: None, adam])
def test_a_second_fit_carries_on_even_after_pickling(make_optimizer):
    whole, halves = nn.MLP(5, [4, 1], rng=0), nn.MLP(5, [4, 1], rng=0)
    options = {"batch_size": 4, "shuffle": False}
    mg.fit(whole, X, Y, optimizer=make_optimizer(whole.parameters()), epochs=6, **options)
    optimizer = make_optimizer(halves.parameters())
    for _ in range(2):
        mg.fit(halves, X, Y, optimizer=optimizer, epochs=3, **options)
        halves, optimizer = pickle.loads(pickle.dumps((halves, optimizer)))
    assert weights(halves) == weights(whole)


def test_changed_settings_and_models_take_effect():
    w, shift = Value(0.0), 0.0
    optimizer = optim.SGD([w], 0.5)

    def model(_):
        return w + shift

    mg.fit(model, [0], [4], optimizer=optimizer, epochs=1)
    assert w.data == 4
    optimizer.lr, shift = 0.25, 2.0
    mg.fit(model, [0], [4], optimizer=optimizer, epochs=1)
    assert w.data == 3


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "X is empty"),
        ([[1, 2], [3, 4]], [0], "2 rows, but y has 1"),
        ([[1, 2, 3]], [0], "expected 2 inputs, got 3"),
        ([[1, 2], [3]], [0, 1], "row 1 of X has shape"),
        ([[1, 2], [3, np.nan]], [0, 1], "row 1 of X holds nan"),
        ([[1, 2], [3, 4]], [0, np.inf], "row 1 of y holds inf"),
        ([[1, 2], [3, "4"]], [0, 1], "row 1 of X holds '4'"),
        ([[1, 2], [3, None]], [0, 1], "row 1 of X holds None"),
        ([[1, 2], [3, 4]], [0, 3], "row 1 has 3, but a class index"),
        ([[1, 2], [3, 4]], [-1, 0], "row 0 has -1, but a class index"),
        ([[1, 2], [3, 4]], [0, 0.5], "row 1 has 0.5, but a class index"),
    ],
)
def test_bad_data_changes_nothing(X, y, message):
    model = nn.MLP(2, [3])
    before = weights(model)
    with pytest.raises(ValueError, match=message):
        mg.fit(model, X, y, loss=lambda logits, k: 2 * nn.cross_entropy(logits, k))
    assert weights(model) == before


def test_labels_must_suit_the_loss():
    with pytest.raises(ValueError, match=r"row 1 has 0, but a sign must be \+1 or -1"):
        mg.fit(nn.Neuron(1), [1, 2], [1, 0], loss=nn.hinge_loss)
    with pytest.raises(ValueError, match="row 0 has -1, but a target must be from 0 to 1"):
        mg.fit(nn.Neuron(1), [1, 2], [-1, 1], loss=nn.binary_cross_entropy_with_logits)


def test_parameters_that_could_not_be_trained_are_refused():
    w = Value(1.0)
    square = w * w
    with pytest.raises(ValueError, match="before the call"):
        mg.fit(lambda x: w + square * x, [1], [2], optimizer=optim.SGD([w], 0.1))
    with pytest.raises(ValueError, match="does not depend"):
        mg.fit(nn.MLP(1, [1]), [1], [2], optimizer=optim.SGD([w], 0.1))


def test_divergence_leaves_the_last_finite_weights():
    w = Value(100.0)
    optimizer = optim.SGD([w], 1.0)
    with pytest.raises(
        FloatingPointError, match=r"epoch 51, step 2 of 2: on row 1, log\(-1\) is nan"
    ):
        mg.fit(
            lambda _: w + mg.where(w < 0, mg.log(w), 0),
            [0, 0],
            [0, 0],
            loss=lambda p, _: p,
            optimizer=optimizer,
            batch_size=1,
            shuffle=False,
        )
    assert (w.data, optimizer.steps) == (-1, 101)


def test_ctrl_c_leaves_a_whole_step():
    a, b = Value(0.0), Value(0.0)
    optimizer = optim.SGD([a, b], 1.0)
    options = {"loss": lambda p, _: p, "optimizer": optimizer, "batch_size": 1}

    def model(_):
        return b - a

    mg.fit(model, np.zeros(10**4), np.zeros(10**4), epochs=1, **options)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, _thread.interrupt_main).start()
        mg.fit(model, np.zeros(10**4), np.zeros(10**4), epochs=10**6, **options)
    assert a.data == -b.data == optimizer.steps >= 10**4


def test_progress_bar(capsys):
    mg.fit(nn.MLP(5, [1]), X, Y, epochs=7)
    assert capsys.readouterr().err == ""
    mg.fit(nn.MLP(5, [1]), X, Y, epochs=7, progress=True)
    assert "7/7" in capsys.readouterr().err

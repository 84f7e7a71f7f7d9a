"""How `jit` and `vmap` take arguments, give results, and keep from going stale."""

import copy
import functools
import math
import os
import pickle
import random
import sys
import traceback
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import minimize

import micrograd as mg
from micrograd import Value, nn
from micrograd.compiler import native, trace

SCALE = 2.0
Point = namedtuple("Point", "x y")


def scaled(x):
    return SCALE * x


@mg.jit
def decorated(x):
    return x * x


def thrice(f, *args, **kwargs):
    """The first call traces, and later ones take the fast way in."""
    results = [f(*args, **kwargs) for _ in range(3)]
    assert repr(results[0]) == repr(results[1]) == repr(results[2])
    return results[0]


def test_structures_go_in_and_come_out():
    f = mg.jit(lambda p, mode=None: {"sum": mg.sum(p["w"]) + p["b"][0], "same": p, "mode": mode})
    p = {"w": np.array([1.0, 2.0]), "b": (3, [np.float32(4)])}
    result = thrice(f, p, mode="text")
    assert (result["sum"], result["mode"], result["same"]["b"]) == (6, "text", (3, [4]))
    assert thrice(f, {"w": [1.0], "b": [2.0]})["same"] == {"w": [1], "b": [2]}
    assert thrice(f, {"b": [1.0], "w": [2.0]})["same"] == {"w": [2], "b": [1]}
    assert thrice(mg.jit(lambda p: Point(p.y, 1)), Point(1.0, 2.0)) == Point(2, 1)
    assert thrice(mg.jit(lambda x, flag: x if flag else -x), 1.0, False) == -1
    assert thrice(mg.jit(lambda: 3)) == 3


def test_arrays_of_any_layout():
    f, a = mg.jit(lambda a: a * 2), np.arange(6.0).reshape(2, 3)
    for other in [a, a.T, a.T.copy(), a[:, ::2], a.astype(int), a.astype(">f8"), a.ravel(), a[:0]]:
        f(a)
        np.testing.assert_array_equal(thrice(f, other), other * 2)
    assert thrice(mg.jit(lambda x: x), 1.0) == 1
    g = mg.jit(lambda x: x + 1)
    assert [g(x) for x in (1.0, -1.0, 2, 10**400, np.float32(0.5))] == [2, 0, 3, math.inf, 1.5]


def test_calls_leak_no_references():
    f, x = mg.jit(lambda x, v: ([x * SCALE], {"v": v})), np.ones(2)
    f(1.0, x)
    before = sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(5000):
        f(1.0, x)
    assert sys.getrefcount(x) == before[0]
    assert sys.getallocatedblocks() < before[1] + 500


def test_traces_once_for_each_structure():
    calls = []
    f = mg.jit(lambda xs: calls.append(1) or mg.sum(xs))
    assert [f(xs) for xs in ([1, 2], [3, 4], [1, 2, 3], [5, 6], [0, 0, 1])] == [3, 7, 6, 11, 1]
    assert len(calls) == 2


def test_the_same_program_is_compiled_once(monkeypatch):
    def train_and_predict():
        model = nn.MLP(2, [3, 1])
        mg.fit(model, [[0, 1]], [1], epochs=1)
        mg.vmap(model)([[0, 1]]), mg.jit(model)(np.zeros(2))

    train_and_predict()
    monkeypatch.setattr(native, "Library", lambda *_: pytest.fail("compiled again"))
    train_and_predict()


def test_scipy_minimises_with_it():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    found = minimize(mg.jit(mg.value_and_grad(rosenbrock)), np.zeros(12), jac=True)
    np.testing.assert_allclose(found.x, 1, atol=1e-5)


@pytest.fixture(params=["jit", "vmap"])
def compiled(request):
    """Compiles a function of one number, either way."""
    if request.param == "jit":
        return mg.jit
    return lambda f: lambda x, mapped=mg.vmap(f): mapped([x])[0]  # noqa: B008


def test_captured_values_are_read_at_each_call(compiled):
    w = Value(2.0)
    f = compiled(lambda x: mg.where(w > 0, x * w.exp().log(), -x) + w.detach())
    assert thrice(f, 3.0) == 8
    w.data = -1.0
    assert f(3.0) == -4


def test_rebinding_traces_again(compiled, monkeypatch):
    shift = 1.0
    f = compiled(lambda x: scaled(x) + shift)
    g = compiled(mg.grad(lambda x: mg.jit(scaled)(x) * shift))
    assert (thrice(f, 1.0), thrice(g, 1.0)) == (3, 2)
    shift = 5.0
    assert (thrice(f, 1.0), thrice(g, 1.0)) == (7, 10)
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert (f(1.0), g(1.0)) == (15, 50)


def test_attributes_containers_and_arrays_do_not_go_stale(compiled):
    @dataclass(slots=True)
    class Settings:
        rate: float

    class Model(nn.Module):
        gain = 1.0

        def __init__(self):
            self.neuron, self.settings = nn.Neuron(1, False, init="zeros"), Settings(1.0)

        @property
        def rate(self):
            return self.settings.rate

        def __call__(self, x):
            return self.neuron(x) + self.gain * self.rate * table["k"][0] * array[0]

    model, table, array = Model(), {"k": [1.0]}, np.ones(1)
    f = compiled(model)
    changes = [
        lambda: setattr(model.settings, "rate", 2.0),
        lambda: setattr(Model, "gain", 3.0),
        lambda: setattr(model, "gain", 4.0),
        lambda: table["k"].insert(0, 5.0),
        lambda: table.update(k=[6.0]),
        lambda: array.fill(7.0),
        lambda: model.neuron.w.__setitem__(0, Value(8.0)),
        lambda: setattr(model.neuron, "b", Value(9.0)),
    ]
    for change in changes:
        before = thrice(f, 1.0)
        change()
        assert f(1.0) == model(1.0).data != before


def test_state_behind_operators_wrappers_and_counters_does_not_go_stale(compiled, monkeypatch):
    state = {"calls": 0, "shift": 0.0}

    class Scaler:
        def __matmul__(self, x):
            return SCALE * x

    @functools.wraps(mg.tanh)
    def f(x):
        state["calls"] += 1
        return Scaler() @ x + state["shift"]

    g = compiled(f)
    assert (thrice(g, 1.0), state["calls"]) == (2, 1)
    state["shift"] = 1.0
    assert g(1.0) == 3
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert g(1.0) == 11


def test_a_numpy_scalar_compares_with_a_traced_number(compiled):
    f = compiled(lambda x: mg.where((np.float64(0) < x) & (x < 2), x, -1))
    assert [f(x) for x in (-3.0, 1.0, 3.0)] == [-1, 1, -1]


@pytest.mark.parametrize("through_a_helper", [False, True])
def test_a_captured_gradient_does_not_go_stale(compiled, through_a_helper):
    def read(v):
        return v.grad

    ws = [Value(3.0)]
    f = compiled((lambda x: x * read(ws[0])) if through_a_helper else (lambda x: x * ws[0].grad))
    assert thrice(f, 1.0) == 0
    (ws[0] * ws[0]).backward()
    assert f(1.0) == 6


@mg.primitive(partials=lambda out, x: (math.cos(x),))
def opaque(x):
    return math.sin(x)


CAPTURED = Value(1.0)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x > 0 else -x, "mg.where.*mg.maximum"),
        (lambda x: max(x, 0), "mg.where"),
        (lambda x: x if CAPTURED > 0 else -x, "mg.where"),
        (lambda x: mg.where(x == x * x, 1, 0), "a <= b"),
        (lambda x: x.data, "read .data"),
        (lambda x: x * CAPTURED.data, "read .data"),
        (lambda x: x.backward(), "mg.grad"),
        (lambda x: opaque(x), "opaque"),
        (lambda x: x * random.random(), "random"),
        (lambda x: x * np.random.rand(), "random"),
        (lambda x: object(), "must return numbers"),
    ],
)
def test_what_cannot_be_compiled_is_refused(compiled, f, message):
    with pytest.raises(mg.TraceError, match=message) as caught:
        compiled(f)(1.0)
    if "random" not in message and "return" not in message:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(caught.tb)]
        assert (__file__, f.__code__.co_firstlineno) in lines
    assert CAPTURED.data == 1


def test_a_hand_made_op_is_not_taken_for_the_built_in_of_its_name(compiled):
    with pytest.raises(mg.TraceError, match=r"'exp'.*mg\.primitive"):
        compiled(lambda x: Value(7.0, (x,), "exp"))(0.0)


def test_an_endless_trace_is_refused(monkeypatch):
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr(trace, "LIMIT", 1000)
    with pytest.raises(mg.TraceError, match="1,000 nodes"):
        mg.jit(endless)(1.0)
    with pytest.raises(mg.TraceError, match="1,000 nodes"):
        mg.jit(mg.sum)(np.zeros(10**8))


def test_compiled_functions_stay_differentiable():
    assert mg.grad(decorated)(3.0) == 6
    assert mg.grad(lambda w: mg.jit(lambda x: x * w)(2.0))(3.0) == 2
    assert mg.grad(lambda w: mg.vmap(lambda x: x * w)([1.0, 2.0]).sum())(3.0) == 3
    assert mg.jit(mg.grad(lambda w: mg.vmap(mg.dot, (0, None))(np.eye(2), w).sum()))([1, 2]) == [
        1,
        1,
    ]
    w = Value(2.0)
    mg.vmap(lambda x, w: [x * w, w], (0, None))([1.0, 3.0], w).sum().backward()
    assert w.grad == 6


def test_vmap_shapes():
    model = nn.MLP(2, [3, 4], rng=0)
    assert mg.vmap(model)(np.zeros((5, 2))).shape == (5, 4)
    assert mg.vmap(model)(np.zeros((0, 2))).shape == (0, 4)
    assert mg.vmap(mg.hessian(lambda v: v[0] * v[1]))([[1, 2]]).tolist() == [[[0, 1], [1, 0]]]
    result = mg.vmap(lambda p, k=1: {"a": p["x"] * k, "b": (7, k)})({"x": [1, 2]}, k=3)
    assert [x.tolist() for x in (result["a"], *result["b"])] == [[3, 6], [7, 7], [3, 3]]
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        mg.vmap(mg.maximum)([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="None in in_axes"):
        mg.vmap(mg.maximum)([1, 2], 3)
    with pytest.raises(ValueError, match="in_axes"):
        mg.vmap(mg.exp, 1)
    with pytest.raises(TypeError, match="'a'"):
        mg.vmap(mg.exp)(["a"])


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    xs, f = np.linspace(-3, 3, 300_001), mg.vmap(mg.tanh)
    results = []
    for count in (1, 2, 5):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=count: count)
        results.append(f(xs).tobytes())
    assert len(set(results)) == 1
    np.testing.assert_allclose(f(xs), np.tanh(xs), rtol=1e-15)


def test_threads_share_a_function(compiled):
    f = compiled(mg.grad(lambda x: sum(x * x * i for i in range(100))))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(f, range(200))) == [9900 * x for x in range(200)]


def test_pickling():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    stored = pickle.dumps(mg.jit(mg.grad(scaled)))
    assert pickle.loads(stored)(1.0) == 2
    assert b"micrograd." not in stored
    predict = mg.vmap(nn.MLP(1, [2, 1], rng=0))
    expected = predict([1.0])
    assert pickle.loads(pickle.dumps(predict))([1.0]) == copy.deepcopy(predict)([1.0]) == expected

import copy
import gc
import io
import math
import pickle
import pickletools
import subprocess
import sys
import tracemalloc
import weakref
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import micrograd as mg
from micrograd import Value, faults, nn
from micrograd.engine import NOT_COMPUTED


def test_a_long_python_sum():
    x = Value(1.0)
    sum(x * i for i in range(2000)).backward()
    assert x.grad == 1999000


def test_leaves_accumulate_and_interior_nodes_start_afresh():
    x = Value(2.0)
    y = x * x * x
    y.backward()
    assert x.grad == 12
    y.backward()
    assert (x.grad, y.grad) == (24, 1)
    w = Value(2.0)
    h = w * w
    (h * 3).backward()
    (h * 5).backward()
    assert (w.grad, h.grad) == (32, 5)


def test_seed_and_detach():
    x = Value(3.0)
    (x * x.detach()).backward(2)
    assert x.grad == 6
    x.backward()
    assert x.grad == 7


@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (lambda x: x * x, 4, 2),
        (lambda x: mg.dot([x] * 3, [x] * 3), 12, 6),
        (lambda x: mg.exp(x), math.exp(2), math.exp(2)),
        (lambda x: 1 / x, -0.25, 0.25),
        (lambda x: mg.relu(x) ** 3, 12, 12),
    ],
)
def test_gradients_are_those_of_the_recorded_pass(f, first, second):
    x = Value(2.0)
    y = f(x)
    x.data, y.data = -5.0, 7.0
    y, x = pickle.loads(pickle.dumps((y, x)))
    y.backward()
    (slope,) = mg.gradients(y, [x], create_graph=True)
    assert (x.grad, slope.data, *mg.gradients(slope, [x])) == (first, first, second)


def test_arithmetic():
    x, y = Value(3.0), Value(2.0)
    power = x**y
    power.backward()
    assert (power.data, x.grad, y.grad) == (9, 6, pytest.approx(9.8875105980))
    assert [v.data for v in (1 - x, 6 / x, 2**x, -x, +x, abs(-x))] == [-2, 2, 8, -3, 3, 3]
    assert (Value(49) / 49).data == 1.0
    assert (Value(1.0) / np.int64(2)).data == 0.5
    assert type((np.float32(0.5) * x).data) is type((x * np.float32(0.5)).data) is float


@pytest.mark.parametrize("x", [2, Fraction(2), Decimal(2), np.uint8(2), np.float16(2), np.array(2)])
def test_any_real_number_converts(x):
    v = Value(x)
    assert repr(v.data) == repr((Value(1) * x).data) == "2.0"
    v.data = x
    assert type(v.data) is float


@pytest.mark.parametrize("x", [Value(2.0), "3", None, 1j, np.complex128(1), [1.0]])
def test_nothing_else_converts(x):
    with pytest.raises(TypeError, match=type(x).__name__):
        Value(x)
    v = Value(1.0)
    with pytest.raises(TypeError):
        v.data = x
    assert v.data == 1


def test_comparisons_and_conversions():
    a, b = Value(1.0), Value(1.0)
    assert (a == 1, a != 1, a == b, a != b, a <= b, a < b, 2 > a) == (1, 0, 0, 1, 1, 0, 1)  # noqa: SIM300
    assert len({a, b}) == 2
    assert (bool(a), bool(a - 1), f"{a:.2f}") == (True, False, "1.00")
    with pytest.raises(TypeError, match=r"mg\.exp.*\.data"):
        math.exp(a)


def test_numpy_object_arrays():
    xs = np.array([Value(1.0), Value(2.0)])
    y = np.mean(np.exp(np.array([[1.0, 2.0], [0.0, 1.0]]) @ xs)) + np.arctan(xs)[0] + np.std(xs)
    y.backward()
    assert xs[0].grad == pytest.approx(math.exp(5) / 2 + 0.5 - 0.5)


def test_a_million_ops_build_differentiate_pickle_and_free():
    x = y = Value(1.0)
    for _ in range(500_000):
        y = y * 1.0 + 1.0
    y.backward()
    twin, leaf = pickle.loads(pickle.dumps((y, x)))
    twin.backward()
    assert (x.grad, leaf.grad, twin.data) == (1, 2, 500_001)
    alive = weakref.ref(x)
    del x, y
    assert alive() is None


@pytest.mark.parametrize("step", [lambda y, x: y * x, lambda y, x: y + 1, lambda y, x: y.tanh()])
def test_a_node_takes_at_most_175_bytes(step):
    y = x = Value(1.0, label="x")
    tracemalloc.start()
    for _ in range(10_000):
        y = step(y, x)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / 10_000 <= 175


def test_graphs_hold_no_cycles():
    model = nn.MLP(2, [3, 1])
    gc.collect()
    y = model([1.0, 2.0]) * 2
    y.backward()
    assert len(y._prev) == 2
    y._backward()
    del y
    assert gc.collect() == 0


def test_a_deep_copy_has_its_own_gradients():
    x = y = Value(2.0, label="x")
    for _ in range(3000):
        y = y + x
    x.note = ["mine"]
    y2, x2 = copy.deepcopy((y, x))
    y2.backward()
    assert (x2.grad, x2.label, x2.note) == (3001, "x", ["mine"])
    assert x.grad is NOT_COMPUTED


def test_pickling_every_state_of_a_chain_takes_linear_space():
    states = [Value(1.0)]
    for _ in range(5000):
        states.append(states[-1] * 1.0)
    earlier = pickle.Pickler(io.BytesIO())  # one that is still alive must not confuse the next
    earlier.dump(states[-1])
    for order in (1, -1):
        stored = pickle.dumps(states[::order])
        assert len(stored) < 200 * len(states)
        loaded = pickle.loads(stored)[::order]
        assert mg.gradients(loaded[-1], loaded) == [1] * len(states)


def test_pickles_name_only_public_things():
    model = nn.MLP(1, [2, 1], activation="tanh")
    mg.fit(model, [0], [0], epochs=1)
    stored = pickle.dumps((model, model(1.0) ** 2, nn.Module()), protocol=2)
    names = {arg for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {name for name in names if "micrograd" in name} == {
        *("micrograd.engine Value", "micrograd tanh", "micrograd relu", "micrograd.optim Adam"),
        *(f"micrograd.nn {name}" for name in ("MLP", "Layer", "Neuron", "Module")),
    }


def test_format_1_still_loads():
    stored = pickle.loads(Path(__file__).with_name("format1.pickle").read_bytes())
    stored["y"].backward()
    assert (stored["x"].label, stored["x"].grad) == ("x", pytest.approx(3 * math.exp(2) + 1))
    assert stored["model"]([1.0, 2.0]).data == pytest.approx(stored["prediction"])
    stored["optimizer"].step()
    assert stored["optimizer"].steps == 2
    assert stored["optimizer"].params == stored["model"].parameters()


def test_importing_loads_no_dependency():
    code = "import sys, micrograd.nn, micrograd as mg; mg.grad(mg.exp)(1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "llvmlite", "graphviz", "pygraphviz", "hypothesis", "tqdm"} & set(loaded)


@pytest.mark.parametrize(
    ("f", "sentence"),
    [
        (lambda x: mg.exp(mg.log(x - 1)) + 1, "log(-1) is nan"),
        (lambda x: mg.where(x > 0, mg.log(x - 1), x / x), "0 / 0 is nan"),
        (lambda x: mg.sqrt(x) ** 2, "the gradient through sqrt(0) is 0 × inf = nan"),
        (
            lambda x: mg.sqrt(x - x),
            "the gradient through sqrt(0) is 1 × inf = inf, and the gradients that meet at the "
            "input 0.0 add up to nan",
        ),
    ],
)
def test_the_first_nan_is_named(f, sentence):
    assert faults.first_fault(f(Value(0.0)))[1] == sentence

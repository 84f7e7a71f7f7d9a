"""Neurons, layers, multi-layer perceptrons and losses."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from micrograd import ops
from micrograd.engine import Value, record, split, weighted_sum
from micrograd.ieee import is_real, real
from micrograd.module import Module, watching
from micrograd.op import OPS, Scalar
from micrograd.recording import tracing

__all__ = [
    *("MLP", "Layer", "Module", "Neuron"),
    *("Value", "random"),  # which `import *` also gives in Karpathy's micrograd
    *("binary_cross_entropy_with_logits", "cross_entropy", "hinge_loss", "mse_loss"),
]

type Activation = str | Callable[[Any], Any] | None
type Init = str | Callable[[Any, int, int], float]
type Seed = random.Random | int | None

INITS: dict[str, Callable[[Any, int, int], float]] = {
    "uniform": lambda rng, nin, nout: rng.uniform(-1, 1),
    "xavier": lambda rng, nin, nout: rng.uniform(-1, 1) * math.sqrt(6 / (nin + nout)),
    "he": lambda rng, nin, nout: rng.gauss(0, math.sqrt(2 / nin)),
    "zeros": lambda rng, nin, nout: 0.0,
}


class Neuron(Module):
    """activation(w · x + b).

    `activation` is the name of a one-operand op, or any function; with `nonlin=False` there is
    none. `init` is "uniform", "xavier", "he", "zeros", or a function of (rng, nin, nout) that
    returns one weight. `rng` is a `random.Random` or a seed; by default, the global generator.
    """

    activation: Callable[[Any], Any] = staticmethod(ops.relu)

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: Activation = "relu",
        bias: bool = True,
        init: Init = "uniform",
        rng: Seed = None,
        _nout: int = 1,
    ) -> None:
        if nonlin not in (True, False):
            raise TypeError(f"nonlin is True or False; did you mean activation={nonlin!r}?")
        function = _activation(activation)
        if not callable(init) and init not in INITS:
            raise ValueError(
                f"init must be a function of (rng, nin, nout) or one of {list(INITS)}, got {init!r}"
            )
        draw, source = init if callable(init) else INITS[init], _generator(rng)
        self.w = [_parameter(draw(source, nin, _nout)) for _ in range(_count("nin", nin))]
        self.b = _parameter(0.0) if bias else None
        self.nonlin = bool(nonlin) and function is not None
        self.activation = function or ops.relu

    def __call__(self, x: Any) -> Any:
        inputs = x if type(x) is _Inputs else _Inputs(x)
        if len(inputs.data) != len(self.w):
            raise ValueError(f"expected {len(self.w)} inputs, got {len(inputs)}")
        pre = weighted_sum(
            self.w if self.b is None else (*self.w, self.b), inputs.operands, inputs.data
        )
        out = self.activation(pre) if self.nonlin else pre
        if (fired := watching.get()) is not None:
            fired.append((self, pre, out))
        return out

    def _arrays(self) -> dict[str, Any]:
        return {"weight": self.w, "bias": self.b}

    def __repr__(self) -> str:
        name = getattr(self.activation, "__name__", "").strip("<>") if self.nonlin else "linear"
        return f"{name.title().replace('_', '').replace('Relu', 'ReLU')}Neuron({len(self.w)})"


class Layer(Module):
    """`nout` neurons over the same inputs, with `Neuron`'s options. With one, it gives a Value."""

    def __init__(self, nin: int, nout: int, *, rng: Seed = None, **options: Any) -> None:
        rng = _generator(rng)
        count = _count("nout", nout)
        self.neurons = [Neuron(nin, rng=rng, _nout=nout, **options) for _ in range(count)]

    def __call__(self, x: Any) -> Any:
        inputs = _Inputs(x)
        outputs = [neuron(inputs) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def _arrays(self) -> dict[str, Any]:
        return {"weight": [n.w for n in self.neurons], "bias": [n.b for n in self.neurons]}

    def __repr__(self) -> str:
        return f"Layer of [{', '.join(map(str, self.neurons))}]"


class MLP(Module):
    """Layers of the sizes `nouts`, one after another.

    Hidden layers use `activation`, and the last uses `output`, or is linear. The other options are
    `Neuron`'s.
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        *,
        activation: Activation = "relu",
        output: Activation = None,
        bias: bool = True,
        init: Init = "uniform",
        rng: Seed = None,
    ) -> None:
        if not isinstance(nouts, Iterable) or not (sizes := list(nouts)):
            raise ValueError(f"nouts must list the layers' sizes, as in [16, 1]; got {nouts!r}")
        hidden, last, rng = _activation(activation), _activation(output), _generator(rng)
        functions = [hidden] * (len(sizes) - 1) + [last]
        self.layers = [
            Layer(width, size, activation=function, bias=bias, init=init, rng=rng)
            for width, size, function in zip([nin, *sizes], sizes, functions)
        ]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(str, self.layers))}]"


def mse_loss(pred: Any, target: Any) -> Any:
    """The mean of (pred - target)² over the outputs of one sample."""
    preds, targets = _Inputs(pred).operands, _Inputs(target).operands
    if len(preds) != len(targets) or not preds:
        raise ValueError(
            f"mse_loss got {len(preds)} predictions and {len(targets)} targets. "
            "For class labels, use nn.cross_entropy"
        )
    errors = [p - t for p, t in zip(preds, targets)]
    return (
        ops.pow_const(errors[0], 2.0) if len(errors) == 1 else ops.dot(errors, errors) / len(errors)
    )


def cross_entropy(logits: Iterable[Any], class_index: Any) -> Any:
    """-log softmax(logits)[class_index], without overflow."""
    scores = _Inputs(logits).operands
    if (n := len(scores)) < 2:
        raise ValueError(
            f"cross_entropy needs a logit for each of two or more classes, got {n}. "
            "For one logit, use binary_cross_entropy_with_logits"
        )
    demand = f"a class index must be a whole number from 0 to {n - 1}"
    return ops.cross_entropy(_label(class_index, lambda k: k in range(n), demand), *scores)


def binary_cross_entropy_with_logits(logit: Any, target: Any) -> Any:
    """The cross-entropy between sigmoid(logit) and a target from 0 to 1, without overflow."""
    z, t = _one(logit), _label(target, lambda t: 0 <= t <= 1, "a target must be from 0 to 1")
    return ops.times(t, ops.softplus(-z)) + ops.times(1.0 - t, ops.softplus(z))


def hinge_loss(score: Any, sign: Any) -> Any:
    """max(0, 1 - sign · score), for a sign of +1 or -1."""
    sign = _label(sign, lambda s: abs(s) == 1, "a sign must be +1 or -1")
    return ops.relu(1.0 - sign * _one(score))


class _Inputs(Sequence[Scalar]):
    """Values and floats with their data, checked once for all the neurons of a layer."""

    __slots__ = ("data", "operands")

    def __init__(self, x: Any) -> None:
        single = type(x) is not list and (isinstance(x, Value) or is_real(x))
        self.operands, self.data = split([x] if single else x)

    def __len__(self) -> int:
        return len(self.operands)

    def __getitem__(self, index: Any) -> Any:
        return self.operands[index]


def _one(x: Any) -> Scalar:
    items = _Inputs(x).operands
    if len(items) != 1:
        raise ValueError(f"expected one number, got {len(items)}")
    return items[0]


def _label(x: Any, valid: Callable[[float], bool], demand: str) -> Scalar:
    """A target that is checked now or, if it is being traced, by `fit` against all its data."""
    label = _one(x)
    if isinstance(label, Value) and (tape := tracing.get()):
        tape.demands.append((label, valid, demand))
    elif not valid(label.data if isinstance(label, Value) else label):
        raise ValueError(f"{demand}, got {label:g}")
    return label


def _parameter(data: float) -> Value:
    return record(None, real(data), None, None, None, "parameter")


def _count(name: str, n: int) -> int:
    if not hasattr(n, "__index__") or n < 1:
        raise ValueError(f"{name} must be a positive integer, got {n!r}")
    return n


def _generator(rng: Any) -> Any:
    if rng is None:
        return random
    if hasattr(rng, "integers"):  # NumPy's generator
        rng = rng.integers(2**63)
    return random.Random(int(rng)) if hasattr(rng, "__index__") else rng


def _activation(choice: Activation) -> Callable[[Any], Any] | None:
    if choice in ("softmax", ops.softmax):
        raise ValueError(
            "an activation acts on one neuron, so it cannot be softmax. Leave the last layer "
            "linear: nn.cross_entropy takes logits, and mg.softmax(model(x)) gives probabilities"
        )
    if choice is None or callable(choice):
        return choice
    named = {name: op.function for name, op in OPS.items() if op.arity == 1 and op.function.__doc__}
    if choice not in (*named, "linear"):
        raise ValueError(f"activation must be a function or one of {[*named]}, got {choice!r}")
    return named.get(choice)

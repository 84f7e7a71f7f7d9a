"""Optimizers. Each has one update rule, which `step()` runs on floats and `fit` compiles."""

from collections.abc import Callable, Iterable
from math import isfinite

from micrograd import ops
from micrograd.engine import NOT_COMPUTED, Value
from micrograd.ieee import real
from micrograd.op import Scalar

__all__ = ["SGD", "Adam", "Optimizer"]

type Update = Callable[..., tuple[Scalar, ...]]
"""From (parameter, gradient, *memory) to the new (parameter, *memory)."""


class Optimizer:
    """The base of optimizers. A subclass sets `memory` and writes `settings` and `rule`."""

    memory = 0
    """How many numbers the rule keeps for each parameter. They start at 0."""

    def __init__(self, params: Iterable[Value]) -> None:
        if not isinstance(params, Iterable):
            raise TypeError(f"expected Values, such as model.parameters(); got {params!r:.60}")
        params = list(params)
        for p in params:
            if not isinstance(p, Value) or p._rule is not None:
                raise TypeError(f"a parameter must be a Value that no op made, got {p!r:.60}")
        if not params:
            raise ValueError("there are no parameters to optimize")
        self.params = list(dict.fromkeys(params))
        self.state = [[0.0] * self.memory for _ in self.params]
        self.steps = 0
        self.settings()

    def __getstate__(self) -> dict[str, object]:
        return {
            name: x for name, x in vars(self).items() if name != "_objective"
        }  # a cache of fit's

    def settings(self) -> list[float]:
        """The hyperparameters, checked, in the order in which `rule` takes them."""
        raise NotImplementedError

    def rule(self, t: Scalar, *settings: Scalar) -> Update:
        """The update for step number `t`, from 1, written in ops."""
        raise NotImplementedError

    def step(self) -> None:
        """Move each parameter by its `.grad`."""
        update = self.rule(float(self.steps + 1), *self.settings())
        for p, memory in zip(self.params, self.state):
            p.data, *memory[:] = update(p.data, p.grad, *memory)
        self.steps += 1

    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0."""
        for p in self.params:
            p.grad = NOT_COMPUTED


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum and weight decay as in PyTorch."""

    memory = 1

    def __init__(
        self, params: Iterable[Value], lr: float, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        self.lr, self.momentum, self.weight_decay = lr, momentum, weight_decay
        super().__init__(params)

    def settings(self) -> list[float]:
        return _checked(lr=self.lr, momentum=self.momentum, weight_decay=self.weight_decay)

    def rule(self, t: Scalar, *settings: Scalar) -> Update:
        lr, momentum, decay = settings

        def update(p: Scalar, g: Scalar, velocity: Scalar) -> tuple[Scalar, ...]:
            if self.weight_decay:
                g = g + decay * p
            if self.momentum:
                g = velocity = momentum * velocity + g
            return p - lr * g, velocity

        return update


class Adam(Optimizer):
    """Adam, as in PyTorch: weight decay is added to the gradient."""

    memory = 2

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay
        super().__init__(params)

    def settings(self) -> list[float]:
        b1, b2 = self.betas
        if not (b1 < 1 and b2 < 1):
            raise ValueError(f"betas must be below 1, got {self.betas}")
        return _checked(
            lr=self.lr, beta1=b1, beta2=b2, eps=self.eps, weight_decay=self.weight_decay
        )

    def rule(self, t: Scalar, *settings: Scalar) -> Update:
        lr, beta1, beta2, eps, decay = settings
        # Both averages start at 0; these factors undo that bias.
        rate, scale = lr / (1 - beta1**t), 1 / ops.sqrt(1 - beta2**t)

        def update(p: Scalar, g: Scalar, mean: Scalar, square: Scalar) -> tuple[Scalar, ...]:
            if self.weight_decay:
                g = g + decay * p
            mean = beta1 * mean + (1 - beta1) * g
            square = beta2 * square + (1 - beta2) * g * g
            return p - rate * ops.div(mean, ops.sqrt(square) * scale + eps), mean, square

        return update


def _checked(**settings: float) -> list[float]:
    for name, x in settings.items():
        if not (isfinite(real(x)) and x >= 0):
            raise ValueError(f"{name} must be a finite number that is not negative, got {x}")
    return [real(x) for x in settings.values()]

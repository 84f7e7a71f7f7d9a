"""`fit`: training a model in machine code."""

import functools
import operator
import random
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
lazy from tqdm import tqdm

from micrograd import data, nn, optim
from micrograd.compiler import native
from micrograd.compiler.compiled import KEPT
from micrograd.compiler.program import SAMPLE, SHARED, Program
from micrograd.compiler.run import Run
from micrograd.compiler.steps import Steps
from micrograd.compiler.trace import Trace
from micrograd.objective import Objective
from micrograd.recording import refuse_if_tracing

PAUSE = 0.05
"""About how many seconds pass between returns to Python, for the progress bar and for Ctrl-C."""

_compile = functools.lru_cache(KEPT)(Steps)


@dataclass
class History:
    """What `fit` returns. `loss` has the mean loss over the rows for each epoch."""

    loss: list[float]

    def __repr__(self) -> str:
        ends = f", from {self.loss[0]:.4g} to {self.loss[-1]:.4g}" if self.loss else ""
        return f"History(loss for {len(self.loss)} epochs{ends})"


def fit(
    model: Callable[[Any], Any],
    X: Any,
    y: Any,
    *,
    loss: Callable[[Any, Any], Any] = nn.mse_loss,
    optimizer: optim.Optimizer | None = None,
    epochs: int = 100,
    batch_size: int = 32,
    shuffle: bool = True,
    seed: int | None = None,
    progress: bool | None = None,
) -> History:
    """Minimise the batch mean of `loss(model(row), target)`, in machine code.

    `model` is any function of a row that uses the optimizer's parameters. The default optimizer
    is Adam with lr=0.01 over `model.parameters()`; it stays with the model, so that a second call
    carries on. The same `seed` gives the same weights. `progress=None` shows a bar on long runs,
    at a terminal or in a notebook.

    Ctrl-C leaves the weights of a whole step. If training diverges, a FloatingPointError says
    where, and the last finite weights remain.
    """
    refuse_if_tracing("call fit()")
    for name, count, least in [("epochs", epochs, 0), ("batch_size", batch_size, 1)]:
        if not hasattr(count, "__index__") or count < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {count!r}")
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.mse_loss; got {loss!r:.60}")
    X, y = data.read("X", X), data.read("y", y)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows, but y has {len(y)}")
    table = np.ascontiguousarray(np.hstack([X.reshape(len(X), -1), y.reshape(len(y), -1)]))
    chosen = _default_optimizer(model) if optimizer is None else optimizer
    if not isinstance(chosen, optim.Optimizer):
        raise TypeError(f"expected an optimizer such as optim.SGD(params, lr), got {chosen!r:.60}")
    batch = min(int(batch_size), len(X))
    objective = Objective.of(chosen, model, loss, X[0], y[0], batch)
    objective.check_labels(table)

    steps = _compile(objective.program, _update(chosen), table.shape[1], batch, native.host())
    source = random if seed is None else random.Random(operator.index(seed))
    frozen = [value.data for value in objective.captured]
    run = Run(steps, chosen, frozen, table, epochs, source.getrandbits(63) if shuffle else -1)
    if optimizer is None:
        vars(model)["_optimizer"] = chosen
    _train(run, chosen, objective, progress)
    return History((run.losses / len(table)).tolist())


def _default_optimizer(model: Any) -> optim.Optimizer:
    if not hasattr(model, "parameters"):
        raise TypeError("this model has no parameters() method, so pass optimizer=")
    params, kept = list(dict.fromkeys(model.parameters())), vars(model).get("_optimizer")
    return kept if kept and kept.params == params else optim.Adam(params, lr=0.01)


def _train(
    run: Run, optimizer: optim.Optimizer, objective: Objective, progress: bool | None
) -> None:
    """Run every step, in stretches. One that ends badly is run again in halves, to find where."""
    total, stretch = len(run.losses) * run.per_epoch, 1
    done, saved = good = 0, run.save()
    diverged, bar, began = False, None, time.monotonic()
    try:
        while done < total:
            stop, started = min(done + stretch, total), time.monotonic()
            losses = run.losses[done // run.per_epoch : (stop - 1) // run.per_epoch + 1]
            before = losses.copy()
            run.advance(done, stop)
            if np.isfinite(reached := run.save()).all() and np.isfinite(losses).all():
                done, saved = good = stop, reached
                if not diverged:
                    pace = PAUSE / (time.monotonic() - started + 1e-6)
                    stretch = max(1, int(stretch * min(pace, 16)))
            else:
                losses[:] = before
                run.restore(saved, done)
                diverged, stretch = True, (stop - done) // 2
                if stretch == 0:
                    break
            if bar is None and (progress or _wants_bar(progress, time.monotonic() - began)):
                bar = tqdm(total=len(run.losses), unit="epoch")
            if bar is not None and (epoch := done // run.per_epoch) > bar.n:
                bar.set_postfix(loss=run.losses[epoch - 1] / len(run.data), refresh=False)
                bar.update(epoch - bar.n)
    finally:
        _store(optimizer, run.earlier + good[0], good[1])
        if bar is not None:
            bar.close()
    if done < total:
        epoch, step = divmod(done, run.per_epoch)
        raise FloatingPointError(
            f"training diverged in epoch {epoch + 1}, step {step + 1} of {run.per_epoch}: "
            f"{objective.diagnose(run.data, run.rows(done))}. The model keeps its weights from "
            "before that step. Try a lower learning rate, or scale the data"
        )


def _wants_bar(progress: bool | None, seconds: float) -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return progress is None and seconds > 1 and watched


def _store(optimizer: optim.Optimizer, steps: int, saved: Any) -> None:
    """Hand the results back in one call that never enters Python, so Ctrl-C cannot split it."""
    owners = [*optimizer.params, optimizer, optimizer]
    names = [*repeat("_data", len(optimizer.params)), "state", "steps"]
    deque(map(setattr, owners, names, [*saved[0].tolist(), saved[1:].T.tolist(), steps]), 0)


def _update(optimizer: optim.Optimizer) -> Program:
    """The optimizer's rule as a program."""
    trace = Trace()
    shared = trace.inputs([1.0, *optimizer.settings()], SHARED)
    sample = trace.inputs([1.0] * (2 + optimizer.memory), SAMPLE)
    results, _ = trace.results(lambda: optimizer.rule(*shared)(*sample))
    if trace.captured:
        raise TypeError("an optimizer's rule must not use Values other than its arguments")
    return trace.builder.finish([trace.builder.raised(x, SAMPLE) for x in results])

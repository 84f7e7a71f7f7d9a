"""The memory of one training run, and the calls that advance it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from micrograd.compiler import threads
from micrograd.compiler.kernel import address, workspace
from micrograd.compiler.steps import Steps
from micrograd.optim import Optimizer


class Run:
    """Training with `optimizer` on `data`, a row a sample. A negative seed means no shuffling."""

    def __init__(
        self,
        steps: Steps,
        optimizer: Optimizer,
        frozen: Sequence[float],
        data: Any,
        epochs: int,
        seed: int,
    ) -> None:
        self.steps, self.data, self.seed, self.earlier = steps, data, seed, optimizer.steps
        self.per_epoch = -(-len(data) // steps.batch)
        self.order, self.losses = np.arange(len(data), dtype=np.int64), np.zeros(epochs)
        self.settings = np.array(optimizer.settings(), float)
        shared = steps.kernel.shared
        self.spaces = workspace(steps.shards * steps.size).reshape(steps.shards, steps.size)
        self.spaces[:, shared[len(shared) - len(frozen) :]] = frozen
        self.slots = shared[: len(optimizer.params)] - steps.parameters
        self.parameters = self.spaces[0, steps.parameters :]
        self.parameters[self.slots] = [p.data for p in optimizer.params]
        self.state = workspace(optimizer.memory * steps.span).reshape(-1, steps.span)
        self.state[:, self.slots] = np.transpose(optimizer.state)

    def save(self) -> Any:
        """A column for each parameter: its value, then the optimizer's memory of it."""
        return np.vstack([self.parameters[self.slots], self.state[:, self.slots]])

    def restore(self, saved: Any, step: int) -> None:
        """Go back to before this step."""
        self.parameters[self.slots], self.state[:, self.slots] = saved[0], saved[1:]
        if self.seed >= 0:
            epoch = step // self.per_epoch
            self.steps.call["shuffle"](address(self.order), len(self.data), self.seed, epoch)

    def rows(self, step: int) -> list[int]:
        """The rows of a step in the epoch that is under way."""
        first = step % self.per_epoch * self.steps.batch
        return list(self.order[first : first + self.steps.batch].tolist())

    def advance(self, start: int, stop: int) -> None:
        """Take steps `start` to `stop`."""
        call, board = self.steps.call, np.zeros(threads.BOARD + 2, np.int64)
        common, own = (
            (self.spaces, self.data, board),
            (self.state, self.settings, self.order, self.losses),
        )
        try:
            threads.start_helpers(
                self.steps.shards, lambda: self.steps.call["help"](*map(address, common))
            )
            call["train"](
                *map(address, common + own), len(self.data), self.seed, self.earlier, start, stop
            )
        finally:
            board[threads.CLOSED] = 1

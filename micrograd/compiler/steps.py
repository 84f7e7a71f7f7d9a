"""A training loop in machine code: shuffling, gradients, the batch mean and the update."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from micrograd.compiler import native, threads
from micrograd.compiler.kernel import Kernel, workspace
from micrograd.compiler.llvm import Function, Module, Register, join
from micrograd.compiler.lowering import as_number, lower
from micrograd.compiler.program import SAMPLE, Program
from micrograd.compiler.rows import load_rows


def choose_lanes(batch: int, width: int) -> int:
    """How many samples to run at a time. With 1, vectors run across neurons instead."""
    if batch < 3:
        return 1
    blocks = -(-batch // 128)
    unit = width if batch <= width else 2 * width
    return -(-batch // (blocks * unit)) * unit


class Steps:
    """The machine code for training steps over batches of one size.

    `gradient` has the parameters as its first shared inputs, then a spare one, and frozen Values
    last. Its sample inputs (shared ones after the spare, if `lanes` is 1) are a row of data and
    that row's weight in the mean. Its results are the totals of the gradients, and of the loss.

    `update` has the step number and the settings as shared inputs, and a parameter, its gradient
    and its memory as sample inputs. Its results are the new parameter and memory.
    """

    def __init__(
        self,
        gradient: Program,
        update: Program,
        columns: int,
        batch: int,
        lanes: int,
        target: native.Target,
    ) -> None:
        self.kernel = kernel = Kernel(Module(), target, gradient, lanes)
        self.columns, self.batch = columns, batch
        self.count = len(gradient.outputs)
        self.span = -(-self.count // 16) * 16
        self.parameters = int(kernel.shared[: self.count].min())
        self.row = kernel.samples if lanes > 1 else int(kernel.shared[self.count])
        # A batch of several blocks adds their totals up, in a place after the kernel's own.
        self.sums = kernel.size if batch > lanes else kernel.totals
        self.size = kernel.size + self.span
        # The split of a batch depends on its size alone, so that the number of cores cannot
        # change the order of a sum.
        shards = min(batch // 128, batch * kernel.cost // (4 * threads.WORTH_A_THREAD), 8)
        self.shard = -(-batch // (max(shards, 1) * lanes)) * lanes
        self._write_shuffle()
        self._write_gradient()
        self._write_update(update)
        self._write_train()
        exports = {"shuffle": 4, "gradient": 5, "update": 4, "train": 10}
        self.library = native.Library(kernel.module.text(), target, *exports)
        self.call = {name: self.library.function(name, n) for name, n in exports.items()}

    def _write_shuffle(self) -> None:
        """Fisher-Yates, with SplitMix64 for random numbers. The order depends on (seed, epoch)."""
        f = Function(self.kernel.module)
        order, rows, seed, epoch = f.parameter(), *(f.parameter("i64") for _ in range(3))

        def mix(z: Register) -> Register:
            z = (z ^ (z >> 30)) * -0x40A7B892E31B1A47
            z = (z ^ (z >> 27)) * -0x6B2FB644ECCEEE15
            return z ^ (z >> 31)

        key = mix(mix(seed) + epoch)

        def place(i: Register) -> None:
            bits = mix(key + i * -0x61C8864680B583EB).cast("zext", "i128")
            j = ((bits * (i + 1).cast("zext", "i128")) >> 64).cast("trunc", "i64")
            (order + i).store((order + j).load(kind="i64"))
            (order + j).store(i)

        f.loop(rows, place)
        f.finish("shuffle")

    def _write_gradient(self) -> None:
        """The totals over `count` rows, each weighted as one of `batch`."""
        kernel, f = self.kernel, Function(self.kernel.module)
        memory, data, order = f.parameter(), f.parameter(), f.parameter()
        count, batch = f.parameter("i64"), f.parameter("i64")
        lanes, width = kernel.lanes, kernel.target.width
        weight = 1.0 / batch.cast("sitofp", "double")

        def block(first: Register) -> None:
            def load(lane: Register) -> None:
                # Lanes past the batch's end repeat its last row, with a weight of 0.
                picks = [first + lane + k for k in range(width)]
                rows = [
                    data
                    + (order + pick.intrinsic("smin", count - 1)).load(kind="i64") * self.columns
                    for pick in picks
                ]
                to = memory + self.row + lane
                load_rows(rows, self.columns, lambda c: to + c * lanes)
                (to + self.columns * lanes).store(
                    join([(p < count).select(weight, 0.0) for p in picks])
                )

            if lanes > 1:
                f.loop(lanes, load, step=width)
            else:
                row = data + (order + first).load(kind="i64") * self.columns
                size, volatile = f.constant(8 * self.columns), f.constant(0, "i1")
                f.call("llvm.memcpy.p0.p0.i64", "void", memory + self.row, row, size, volatile)
                (memory + (self.row + self.columns)).store(weight)
                f.call("prepare", "void", memory)
            f.call("block", "void", memory)

            def add(i: Register) -> None:
                to, total = memory + self.sums + i, (memory + kernel.totals + i).load(width)
                to.store((first > 0).spread(width).select(to.load(width) + total, total))

            if self.sums != kernel.totals:
                f.loop(self.count, add, step=width)

        if lanes > 1:
            f.call("prepare", "void", memory)
        f.loop(count, block, step=lanes)
        f.finish("gradient")

    def _write_update(self, program: Program) -> None:
        f, width = Function(self.kernel.module), self.kernel.target.width
        memory, state, settings, step = (
            f.parameter(),
            f.parameter(),
            f.parameter(),
            f.parameter("i64"),
        )
        values: dict[int, Register] = {}

        def evaluate(inputs: Sequence[Register], lanes: int) -> None:
            for i, instruction in enumerate(program.code):
                if (program.varies[i] == SAMPLE) != (lanes > 1):
                    continue
                if instruction.op == "constant":
                    values[i] = f.constant(float.fromhex(str(instruction.detail)), "double")
                elif instruction.args:
                    values[i] = lower(
                        instruction.op,
                        instruction.detail,
                        [values[a].spread(lanes) for a in instruction.args],
                    )
                else:
                    values[i] = inputs[int(instruction.detail)]

        t = (step + 1).cast("sitofp", "double")
        evaluate([t, *((settings + i).load() for i in range(program.shared - 1))], 1)

        def one_vector(i: Register) -> None:
            places = [memory + self.parameters + i, memory + self.sums + i]
            places += [state + k * self.span + i for k in range(program.samples - 2)]
            inputs = [place.load(width) for place in places]
            evaluate(inputs, width)
            del places[1], inputs[1]
            for place, old, output in zip(places, inputs, program.outputs, strict=True):
                if values[output] is not old:
                    place.store(as_number(values[output]))

        f.loop(self.count, one_vector, step=width)
        f.finish("update")

    def _write_train(self) -> None:
        """Steps `start` to `stop` of a run. A negative seed means no shuffling."""
        f = Function(self.kernel.module)
        memory, state, settings, data, order, losses = (f.parameter() for _ in range(6))
        rows, seed, start, stop = (f.parameter("i64") for _ in range(4))
        earlier = (settings + -1).load().cast("fptosi", "i64")
        per_epoch = (rows + (self.batch - 1)) / self.batch

        def step(i: Register, epoch: Register, first: Register) -> list[Register]:
            with f.when(first.compare("==", 0) & (seed >= 0)):
                f.call("shuffle", "void", order, rows, seed, epoch)
            count = (rows - first).intrinsic("smin", self.batch)
            f.call("gradient", "void", memory, data, order + first, count, count)
            mean = (memory + self.loss).load()
            (losses + epoch).store((losses + epoch).load() + mean * count.cast("sitofp", "double"))
            f.call("update", "void", memory, state, settings, earlier + start + i)
            more = first + count < rows
            return [more.select(epoch, epoch + 1), more.select(first + count, 0)]

        epoch = start / per_epoch
        f.loop(stop - start, step, [epoch, (start - epoch * per_epoch) * self.batch])
        f.finish("train")

    @property
    def loss(self) -> int:
        """Where a batch's mean loss appears."""
        return self.sums + int(self.kernel.outputs[-1]) - self.kernel.totals


class Run:
    """The memory of one training run. `weights` and `memory` are in the parameters' order."""

    def __init__(
        self,
        steps: Steps,
        data: Any,
        epochs: int,
        seed: int,
        weights: Sequence[float],
        frozen: Sequence[float],
        memory: Any,
        earlier: int,
        settings: Sequence[float],
    ) -> None:
        self.steps, self.data, self.seed, self.earlier = steps, data, seed, earlier
        self.per_epoch = -(-len(data) // steps.batch)
        self.order, self.losses = np.arange(len(data), dtype=np.int64), np.zeros(epochs)
        self.settings = np.array([earlier, *settings], float)
        self.spaces = [workspace(steps.size) for _ in range(0, steps.batch, steps.shard)]
        for space in self.spaces:
            space[steps.kernel.shared[: len(weights)]] = weights
            space[steps.kernel.shared[len(steps.kernel.shared) - len(frozen) :]] = frozen
        self.slots = steps.kernel.shared[: steps.count - 1] - steps.parameters
        self.state = workspace(memory.shape[1] * steps.span).reshape(-1, steps.span)
        self.state[:, self.slots] = memory.T
        self.parameters = self.spaces[0][steps.parameters : steps.parameters + steps.count]

    def save(self) -> Any:
        """A column for each parameter: its value, then its memory."""
        return np.vstack([self.parameters[self.slots], self.state[:, self.slots]])

    def restore(self, saved: Any, step: int) -> None:
        self.parameters[self.slots], self.state[:, self.slots] = saved[0], saved[1:]
        self._shuffle(step // self.per_epoch)

    def rows(self, step: int) -> list[int]:
        """The rows of a step in the epoch that is under way."""
        first = step % self.per_epoch * self.steps.batch
        return list(self.order[first : first + self.steps.batch].tolist())

    def advance(self, start: int, stop: int) -> None:
        """Take steps `start` to `stop`."""
        if len(self.spaces) > 1:
            for step in range(start, stop):
                self._step_in_shards(step)
            return
        arrays = (self.spaces[0], self.state, self.settings[1:], self.data, self.order, self.losses)
        self.steps.call["train"](*map(_address, arrays), len(self.data), self.seed, start, stop)

    def _shuffle(self, epoch: int) -> None:
        if self.seed >= 0:
            self.steps.call["shuffle"](_address(self.order), len(self.data), self.seed, epoch)

    def _step_in_shards(self, step: int) -> None:
        steps, (epoch, position) = self.steps, divmod(step, self.per_epoch)
        if position == 0:
            self._shuffle(epoch)
        rows = self.order[position * steps.batch :][: steps.batch]
        shards = list(zip(self.spaces, range(0, len(rows), steps.shard)))
        count = threads.worthwhile(len(rows) * steps.kernel.cost)

        def work(first: int) -> None:
            for space, start in shards[first::count]:
                space[steps.parameters : steps.parameters + steps.count] = self.parameters
                part = rows[start : start + steps.shard]
                steps.call["gradient"](
                    *map(_address, (space, self.data, part)), len(part), len(rows)
                )

        threads.each(work, range(count))
        total = self.spaces[0][steps.sums : steps.sums + steps.count]
        with np.errstate(all="ignore"):
            for space, _ in shards[1:]:
                total += space[steps.sums : steps.sums + steps.count]
            self.losses[epoch] += self.spaces[0][steps.loss] * len(rows)
        arrays = (self.spaces[0], self.state, self.settings[1:])
        steps.call["update"](*map(_address, arrays), self.earlier + step)


def _address(array: Any) -> int:
    return int(array.ctypes.data)

"""A training loop in machine code: shuffling, gradients, the batch mean and the update."""

from collections.abc import Sequence
from math import ceil, floor, log2

from micrograd.compiler import native, threads
from micrograd.compiler.kernel import ALIGN, Kernel
from micrograd.compiler.llvm import Function, Module, Register, join
from micrograd.compiler.lowering import as_number, cost, lower
from micrograd.compiler.program import SAMPLE, Program
from micrograd.compiler.rows import load_rows

FEW = 2
"""In a batch of at most this many rows, vectors run across neurons instead of samples."""


def _split(program: Program, batch: int, width: int) -> tuple[int, int]:
    """The rows in a shard, which is one thread's task, and in a block, which runs at one time.

    The number of cores plays no part, so it cannot change the order of a sum.
    """
    if batch <= FEW:
        return batch, 1
    deserved = batch * sum(map(cost, program.code)) // threads.WORTH_A_THREAD
    shards = max(1, min(deserved, batch // 32, max(2, batch // 128), 8))
    shard = ceil(batch / 2 ** floor(log2(shards)))
    blocks = ceil(shard / (64 if shards > 1 else 128))  # larger blocks fall out of the cache
    unit = width if shard <= 3 * width else 2 * width
    lanes = ceil(shard / (blocks * unit)) * unit
    return blocks * lanes, lanes


class Steps:
    """The machine code for training steps over batches of one size.

    `gradient` has the parameters as its first shared inputs, then a spare one, and frozen Values
    last. Its sample inputs (shared ones after the spare, in a batch of `FEW`) are a row of data and
    that row's weight in the mean. Its results are the totals of the gradients, and of the loss.

    `update` has the step number and the settings as shared inputs, and a parameter, its gradient
    and its memory as sample inputs. Its results are the new parameter and memory.
    """

    def __init__(
        self, gradient: Program, update: Program, columns: int, batch: int, target: native.Target
    ) -> None:
        self.shard, lanes = _split(gradient, batch, target.width)
        self.kernel = kernel = Kernel(Module(), target, gradient, lanes)
        self.columns, self.batch, self.shards = columns, batch, ceil(batch / self.shard)
        self.count = len(gradient.outputs)
        self.span = ceil(self.count / ALIGN) * ALIGN
        self.parameters = int(kernel.shared[: self.count].min())
        self.row = kernel.samples if lanes > 1 else int(kernel.shared[self.count])
        # A shard of several blocks adds their totals up, in a place after the kernel's own.
        self.sums = kernel.size if self.shard > lanes else kernel.totals
        self.size = kernel.size + self.span
        self._write_shuffle()
        self._write_gradient()
        self._write_update(update)
        if self.shards > 1:
            self._write_shards()
        self._write_train()
        exports = {"shuffle": 4, "train": 12} | ({"help": 3} if self.shards > 1 else {})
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

    def _write_shards(self) -> None:
        """Each shard has a workspace of its own. The board says where the batch's rows are."""
        f = Function(self.kernel.module)
        memory, data, board = f.parameter(), f.parameter(), f.parameter()

        def shard(task: Register) -> None:
            n = task - task / self.shards * self.shards
            order, batch = (
                (board + threads.BOARD).load(kind="ptr"),
                (board + threads.BOARD + 1).load(kind="i64"),
            )
            own, count = (
                memory + n * self.size,
                (batch - n * self.shard).intrinsic("smin", self.shard),
            )
            with f.when(n > 0):
                size = f.constant(8 * self.count)
                f.call("memcpy", "ptr", own + self.parameters, memory + self.parameters, size)
            with f.when(count > 0):
                f.call("gradient", "void", own, data, order + n * self.shard, count, batch)

        threads.take_tasks(board, shard)
        f.finish("take")

        helper = Function(self.kernel.module)
        arguments = [helper.parameter() for _ in range(3)]

        def keep_taking() -> Register:
            helper.call("take", "void", *arguments)
            return threads.read(arguments[2] + threads.CLOSED).compare("==", 0)

        helper.repeat(keep_taking)
        helper.finish("help")

    def _gradient_in_shards(
        self, memory: Register, data: Register, board: Register, order: Register, count: Register
    ) -> None:
        f, width = memory.f, self.kernel.target.width
        (board + threads.BOARD).store(order)
        (board + threads.BOARD + 1).store(count)
        threads.increase(board + threads.POSTED, self.shards)
        f.call("take", "void", memory, data, board)
        threads.wait(board)
        sums = memory + self.sums
        for n in range(1, self.shards):

            def add(i: Register, offset: int = n * self.size) -> None:
                (sums + i).store((sums + i).load(width) + (sums + i + offset).load(width))

            with f.when(count > n * self.shard):
                f.loop(self.count, add, step=width)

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
        memory, data, board, state, settings, order, losses = (f.parameter() for _ in range(7))
        rows, seed, earlier, start, stop = (f.parameter("i64") for _ in range(5))
        per_epoch = (rows + (self.batch - 1)) / self.batch

        def step(i: Register, epoch: Register, first: Register) -> list[Register]:
            with f.when(first.compare("==", 0) & (seed >= 0)):
                f.call("shuffle", "void", order, rows, seed, epoch)
            count = (rows - first).intrinsic("smin", self.batch)
            if self.shards > 1:
                self._gradient_in_shards(memory, data, board, order + first, count)
            else:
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

"""Laying a program out in memory, and writing one function for each of its steps.

All values live in one workspace of doubles. A shared value takes one, and a value that varies
between samples takes `lanes` in a row, one for each sample of a block. Vectors run across the
samples; for shared values, and so for a single sample, they run across alike instructions.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from micrograd.compiler.calls import Call, Finished, write_sequence
from micrograd.compiler.llvm import Module, Register, join
from micrograd.compiler.lowering import as_number, cost, lower
from micrograd.compiler.native import Target
from micrograd.compiler.products import Axes, Matrix, multiply
from micrograd.compiler.program import CONSTANT, SAMPLE, Instruction, Program
from micrograd.compiler.schedule import Loop, Product, schedule

ALIGN = 16
"""Regions start at a multiple of this many doubles, and are padded to one."""


class Kernel:
    """Writes a program into a module as the functions `prepare` and `block`, of a workspace.

    `prepare` computes what samples share, and `block` the rest, for `lanes` samples. Shared input i
    goes at `shared[i]`, sample input i at `samples + i * lanes`, and result i appears at
    `outputs[i]`. Results that are totals lie together from `totals`, in the same order as the
    first shared inputs, so that parameters and their gradients line up.
    """

    def __init__(self, module: Module, target: Target, program: Program, lanes: int = 0) -> None:
        self.module, self.target, self.program = module, target, program
        code, steps = program.code, schedule(program)
        self.stored = _stored(program, steps)
        self.lanes = lanes or self._choose_lanes()
        self.size = 0
        self.cost = sum(map(cost, code))
        self.address = np.zeros(len(code), np.int64)
        self.region = np.zeros(len(code), np.int64)

        entries = (i for step in steps for row in _rows(step) for i in row)
        totals = [i for i in entries if code[i].op == "total"]
        self.totals = self._allocate(len(totals), totals)
        self.shared = np.arange(program.shared) + self._allocate(program.shared)
        if totals:  # the last total is the loss, which has no parameter
            self.shared[: len(totals)] += self.address[list(program.outputs)] - range(len(totals))
        self.samples = self._allocate(program.samples * self.lanes)
        for i, (op, _, position) in enumerate(code):
            if op == "shared":
                self.address[i] = self.shared[int(position)]
            elif op == "sample":
                self.address[i] = self.samples + int(position) * self.lanes

        phases: dict[str, list[Finished]] = {"prepare": [], "block": []}
        for step in steps:
            first = _rows(step)[0][0]
            early = program.varies[first] != SAMPLE and code[first].op != "total"
            self.calls = phases["prepare" if early else "block"]
            self._loop(step) if isinstance(step, Loop) else self._product(step)
        for name, calls in phases.items():
            write_sequence(module, name, calls)
        self.outputs = self.address[list(program.outputs)]
        self.size += ALIGN

    def _choose_lanes(self) -> int:
        """As many samples at a time as keep the workspace in the processor's cache."""
        values = self.program.samples + sum(self.program.varies[i] == SAMPLE for i in self.stored)
        return 64 if values <= 256 else 32 if values <= 4096 else 4 * self.target.width

    def _allocate(self, size: int, members: Sequence[int] = (), stride: int = 1) -> int:
        """Reserve a region, and put these instructions' results in it."""
        start, self.size = self.size, self.size + -(-size * stride // ALIGN) * ALIGN
        self.address[list(members)] = start + stride * np.arange(len(members))
        self.region[list(members)] = start
        return start

    def _stride(self, instruction: int) -> int:
        return self.lanes if self.program.varies[instruction] == SAMPLE else 1

    def _loop(self, step: Loop) -> None:
        code, count = self.program.code, len(step.columns[0])
        stride = self._stride(step.columns[0][0])
        kept = [c for c in step.columns if not self.stored.isdisjoint(c)]
        if count == 1:
            kept_alone = [c[0] for c in kept if code[c[0]].op != "total"]
            self._allocate(len(kept_alone), kept_alone, stride)
        else:
            for column in kept:
                self._allocate(count, column, stride)
        body = [
            (tuple(c), code[c[0]], list(zip(*(code[member].args for member in c))))
            for c in step.columns
        ]
        outputs = {tuple(c): (int(self.address[c[0]]), int(self.region[c[0]])) for c in kept}
        self._write_loop(count, stride, body, outputs)

    def _write_loop(
        self,
        count: int,
        stride: int,
        body: list[tuple[Any, Instruction, list[tuple[int, ...]]]],
        outputs: dict[Any, tuple[int, int]],
    ) -> None:
        """Write a loop over (name, instruction, operand columns), storing the named `outputs`."""
        call, width = Call(self.module), self.target.width
        if stride > 1:
            width *= 2 if stride % (2 * width) == 0 else 1  # two chains hide each other's latency
        elif count == 1:
            width = 1

        def one_pass(i: Register, lane: Register) -> None:
            values: dict[Any, Register] = {}
            for name, instruction, operands in body:
                for column in operands:
                    if column not in values:
                        values[column] = self._read(call, column, i, lane, width, stride > 1)
                values[name] = lower(instruction, [values[column] for column in operands])
                if name in outputs:
                    target = call.workspace(*outputs[name]) + (i * stride + lane)
                    target.store(as_number(values[name]))

        def over_lanes(i: Register) -> None:
            call.f.loop(stride, lambda lane: one_pass(i, lane), step=width)

        call.f.loop(count, over_lanes, step=1 if stride > 1 else width)
        self.calls.append(call.finish())

    def _read(
        self,
        call: Call,
        column: tuple[int, ...],
        i: Register,
        lane: Register,
        width: int,
        across_samples: bool,
    ) -> Register:
        """Load one operand for pass i of a loop."""
        first, same = column[0], column.count(column[0]) == len(column)
        varies = self.program.varies[first]
        if varies == CONSTANT:
            if same:
                return call.number(str(self.program.code[first].detail), width)
            found = [call.data(self._numbers(column)) + i]
        elif steps := [0] if same else _strides(self.address[list(column)]):
            start = call.workspace(int(self.address[first]), int(self.region[first])) + i * steps[0]
            if across_samples or steps[0] in (0, 1):
                found = [start]
            else:  # the last vector may have lanes to spare, which read the last entry again
                last, spare = (len(column) - 1) - i, len(column) % width or width
                picks = [(last < k).select(last, k) if k >= spare else k for k in range(width)]
                found = [start + pick * steps[0] for pick in picks]
        else:
            table = call.data(self.address[[*column, *column[-1:] * width]].tobytes()) + i
            entries = [(table + k).load(kind="i64") for k in range(1 if across_samples else width)]
            found = [call.workspace(0) + entry for entry in entries]

        if varies == SAMPLE:
            return (found[0] + lane).load(width)
        if across_samples or same:
            return found[0].load().spread(width)
        return found[0].load(width) if len(found) == 1 else join([p.load() for p in found])

    def _numbers(self, constants: Iterable[int]) -> bytes:
        code = self.program.code
        return np.array([float.fromhex(str(code[i].detail)) for i in constants]).tobytes()

    def _product(self, step: Product) -> None:
        code, grid, call = self.program.code, step.grid, Call(self.module)
        first = code[grid[0][0]]
        summed, stride = first.op == "total", self._stride(grid[0][0])
        if not summed:
            self._allocate(len(grid) * len(grid[0]), [i for row in grid for i in row], stride)

        # Each factor as instructions [row, column, term], of length 1 on an axis that shares it.
        along_row = np.array([code[i].vectors() for i in grid[0]]).swapaxes(0, 1)
        along_column = np.array([code[row[0]].vectors() for row in grid]).swapaxes(0, 1)
        factors = [
            down[:, None] if step.dense and (across == across[0]).all() else across[None]
            for across, down in zip(along_row, along_column)
        ]
        rows, columns, terms = len(grid), len(grid[0]), along_row.shape[-1]
        in_lanes = [int(self._stride(factor.flat[0]) > 1) for factor in factors]

        if stride > 1:  # vectors across samples; a tile's rows are the side that they share
            views = [self._view(call, factor) for factor in factors]
            flip = any(lanes and s[0] for lanes, (_, s) in zip(in_lanes, views)) or rows < 3
            a, b = (0, 1) if flip else (1, 0)
            size = Axes((rows, columns)[a], (rows, columns)[b], stride, terms, 1)
            steps = (columns * stride, stride)
            out = Axes(steps[a], steps[b], 1, 0, 0)
            strides = [Axes(s[a], s[b], lanes, s[2], 0) for lanes, (_, s) in zip(in_lanes, views)]
        else:
            out = Axes(0, columns, 1, 0, 0)
            if summed and self.lanes > 1:  # vectors across samples, which are then added up
                views = [self._view(call, factor) for factor in factors]
                size = Axes(1, rows, columns, terms, self.lanes)
                strides = [Axes(0, s[0], s[1], s[2], lanes) for lanes, (_, s) in zip(in_lanes, views)]
            elif terms < self.target.width or (columns > 1 and all(map(self._in_rows, factors))):
                views = [self._view(call, factor, contiguous=1) for factor in factors]
                size = Axes(1, rows, columns, terms, 1)
                strides = [Axes(0, s[0], s[1], s[2], 0) for _, s in views]
            else:
                views = [self._view(call, factor, contiguous=2) for factor in factors]
                size = Axes(1, rows, columns, 1, terms)
                strides = [Axes(0, s[0], s[1], 0, s[2]) for _, s in views]

        result = Matrix(call.workspace(int(self.address[grid[0][0]])), out)
        matrices = [Matrix(pointer, s) for (pointer, _), s in zip(views, strides)]
        multiply(call.f, self.target, size, result, matrices)
        self.calls.append(call.finish())

    def _in_rows(self, factor: Any) -> bool:
        """Whether neighbouring columns of the factor are neighbours in memory, or can be."""
        if factor.shape[1] == 1 or self.program.varies[factor.flat[0]] == CONSTANT:
            return True
        return bool((np.diff(self.address[factor], axis=1) == 1).all())

    def _view(
        self, call: Call, factor: Any, contiguous: int | None = None
    ) -> tuple[Register, list[int]]:
        """Where a factor starts, and its strides. If it has none that suit, it is copied first."""
        first = int(factor.flat[0])
        constant = self.program.varies[first] == CONSTANT
        strides = None if constant else _strides(self.address[factor])
        if strides and (contiguous is None or strides[contiguous] in (0, 1)):
            return call.workspace(int(self.address[first])), strides
        order = (0, 2, 1) if contiguous == 1 else (0, 1, 2)
        packed, stride = factor.transpose(order), self._stride(first)
        if constant:
            place = call.data(self._numbers(packed.ravel().tolist()))
        else:
            start = self._allocate(packed.size, stride=stride)
            body = [("copy", Instruction("copy", ()), [tuple(packed.ravel().tolist())])]
            self._write_loop(packed.size, stride, body, {"copy": (start, start)})
            place = call.workspace(start)
        positions = np.arange(packed.size).reshape(packed.shape).transpose(order) * stride
        return place, _strides(positions) or []


def _rows(step: Loop | Product) -> list[list[int]]:
    return step.columns if isinstance(step, Loop) else step.grid


def _stored(program: Program, steps: list[Loop | Product]) -> set[int]:
    """The instructions whose results are needed outside their own step."""
    stored = set(program.outputs)
    for step in steps:
        members = {i for row in _rows(step) for i in row}
        stored |= {a for i in members for a in program.code[i].args} - members
    return stored


def _strides(addresses: Any) -> list[int] | None:
    """The step along each axis, if the addresses are evenly spaced."""
    strides = []
    for axis in range(addresses.ndim):
        steps = np.diff(addresses, axis=axis)
        strides.append(int(steps.flat[0]) if steps.size else 0)
        if (steps != strides[-1]).any():
            return None
    return strides


def workspace(size: int) -> Any:
    """Zeroed memory that starts on a cache line."""
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size]

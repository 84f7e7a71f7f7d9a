"""Laying a program out in memory, and writing one function for each of its steps.

All values live in one workspace of doubles. A shared value takes one, and a value that varies
between samples takes `lanes` in a row, one for each sample of a block. Vectors run across the
samples; for shared values, and so for a single sample, they run across alike instructions.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from micrograd.compiler.calls import Arguments, Call, write_sequence
from micrograd.compiler.llvm import Module
from micrograd.compiler.loops import Access, Line, Operand, write_loop
from micrograd.compiler.lowering import cost
from micrograd.compiler.native import Target
from micrograd.compiler.order import alike
from micrograd.compiler.products import Axes, write_product
from micrograd.compiler.program import CONSTANT, SAMPLE, Program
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
        program, groups = alike(program)
        self.module, self.target, self.program = module, target, program
        code, steps = program.code, schedule(program, groups)
        self.stored = _stored(program, steps)
        # Few lanes keep the workspace in cache; a matrix product needs more to fill its tiles.
        vectors = 6 if any(isinstance(step, Product) for step in steps) else 4
        self.lanes = lanes or vectors * target.width
        self.size = self.now = 0
        self.written: dict[Hashable, str] = {}
        self.idle: dict[int, list[tuple[int, int]]] = defaultdict(list)  # (last use, start) by size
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

        phases: dict[str, list[Call]] = {"prepare": [], "block": []}
        for self.now, step in enumerate(steps):
            first = _rows(step)[0][0]
            early = program.varies[first] != SAMPLE and code[first].op != "total"
            self.calls = phases["prepare" if early else "block"]
            self._loop(step) if isinstance(step, Loop) else self._product(step)
        for name, calls in phases.items():
            write_sequence(module, name, calls)
        self.outputs = self.address[list(program.outputs)]
        self.size += ALIGN

    def _allocate(self, size: int, members: Sequence[int] = (), stride: int = 1) -> int:
        """Reserve a region, and put these instructions' results in it."""
        size = -(-size * stride // ALIGN) * ALIGN
        idle = self.idle[size] if stride > 1 else []
        if idle and idle[0][0] < self.now:  # memory that was in use lately is still in the cache
            start = heappop(idle)[1]
        else:
            start, self.size = self.size, self.size + size
        heappush(idle, (max((self.stored.get(i, 0) for i in members), default=self.now), start))
        self.address[list(members)] = start + stride * np.arange(len(members))
        self.region[list(members)] = start
        return start

    def _stride(self, instruction: int) -> int:
        return self.lanes if self.program.varies[instruction] == SAMPLE else 1

    def _call(self, arguments: Arguments, write: Callable[..., str], *form: Hashable) -> None:
        """Add a call of the function of this form, which is written only the first time."""
        places = arguments.finish()
        key = (write, len(places), *form)
        if (name := self.written.get(key)) is None:
            name = self.written[key] = write(self.module, self.target, len(places), *form)
        self.calls.append((name, places))

    def _loop(self, step: Loop) -> None:
        code, passes = self.program.code, len(step.columns[0])
        lanes = self._stride(step.columns[0][0])
        kept = [c for c in step.columns if not self.stored.keys().isdisjoint(c)]
        if passes == 1:
            alone = [c[0] for c in kept if code[c[0]].op != "total"]
            self._allocate(len(alone), alone, lanes)
        else:
            for column in kept:
                self._allocate(passes, column, lanes)

        arguments, stored = Arguments(self.module), {column[0] for column in kept}
        known: dict[tuple[int, ...], Operand] = {}
        body: list[Line] = []
        for column in step.columns:
            operands = list(zip(*[code[member].args for member in column]))
            for operand in operands:
                if operand not in known:
                    known[operand] = self._access(arguments, operand)
            first, known[tuple(column)] = column[0], len(body)
            store = self._locate(arguments, first) if first in stored else None
            body.append(
                (code[first].op, code[first].detail, tuple(map(known.__getitem__, operands)), store)
            )
        self._call(arguments, write_loop, passes, lanes, tuple(body))

    def _locate(self, arguments: Arguments, instruction: int) -> tuple[int, int]:
        return arguments.workspace(self.address.item(instruction), self.region.item(instruction))

    def _access(self, arguments: Arguments, column: tuple[int, ...]) -> Operand:
        """How a loop reads an operand that is a different instruction in each pass, or the same."""
        first, same = column[0], column.count(column[0]) == len(column)
        varies = self.program.varies[first]
        if varies == CONSTANT and not same:
            return Access(arguments.data(self._numbers(column)), 0, 1, False)
        if varies == CONSTANT:  # only those that LLVM can fold go into the code
            text = str(self.program.code[first].detail)
            simple = float.fromhex(text) in (0, 1, -1)
            return text if simple else Access(0, arguments.number(text), 0, False)
        if steps := [0] if same else _strides(self.address[list(column)]):
            return Access(*self._locate(arguments, first), steps[0], varies == SAMPLE)
        offsets = self.address[[*column, *column[-1:] * ALIGN]] - self.address[first]
        table = arguments.data(offsets.tobytes())
        return Access(*self._locate(arguments, first), 0, varies == SAMPLE, table)

    def _numbers(self, constants: Iterable[int]) -> bytes:
        code = self.program.code
        return np.array([float.fromhex(str(code[i].detail)) for i in constants]).tobytes()

    def _product(self, step: Product) -> None:
        code, grid, arguments = self.program.code, step.grid, Arguments(self.module)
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
            views = [self._view(arguments, factor) for factor in factors]
            flip = any(lanes and s[0] for lanes, (_, s) in zip(in_lanes, views)) or rows < 3
            a, b = (0, 1) if flip else (1, 0)
            size = Axes((rows, columns)[a], (rows, columns)[b], stride, terms, 1)
            steps = (columns * stride, stride)
            out = Axes(steps[a], steps[b], 1, 0, 0)
            strides = [Axes(s[a], s[b], lanes, s[2], 0) for lanes, (_, s) in zip(in_lanes, views)]
        else:
            out = Axes(0, columns, 1, 0, 0)
            if summed and self.lanes > 1:  # vectors across samples, which are then added up
                views = [self._view(arguments, factor) for factor in factors]
                size = Axes(1, rows, columns, terms, self.lanes)
                strides = [
                    Axes(0, s[0], s[1], s[2], lanes) for lanes, (_, s) in zip(in_lanes, views)
                ]
            elif terms < self.target.width or (columns > 1 and all(map(self._in_rows, factors))):
                views = [self._view(arguments, factor, contiguous=1) for factor in factors]
                size = Axes(1, rows, columns, terms, 1)
                strides = [Axes(0, s[0], s[1], s[2], 0) for _, s in views]
            else:
                views = [self._view(arguments, factor, contiguous=2) for factor in factors]
                size = Axes(1, rows, columns, 1, terms)
                strides = [Axes(0, s[0], s[1], 0, s[2]) for _, s in views]

        places = [self._locate(arguments, grid[0][0]), *(place for place, _ in views)]
        self._call(arguments, write_product, size, *zip(places, [out, *strides]))

    def _in_rows(self, factor: Any) -> bool:
        """Whether neighbouring columns of the factor are neighbours in memory, or can be."""
        if factor.shape[1] == 1 or self.program.varies[factor.flat[0]] == CONSTANT:
            return True
        return bool((np.diff(self.address[factor], axis=1) == 1).all())

    def _view(
        self, arguments: Arguments, factor: Any, contiguous: int | None = None
    ) -> tuple[tuple[int, int], list[int]]:
        """Where a factor starts, and its strides. If it has none that suit, it is copied first."""
        first = int(factor.flat[0])
        constant = self.program.varies[first] == CONSTANT
        strides = None if constant else _strides(self.address[factor])
        if strides and (contiguous is None or strides[contiguous] in (0, 1)):
            return self._locate(arguments, first), strides
        order = (0, 2, 1) if contiguous == 1 else (0, 1, 2)
        packed, stride = factor.transpose(order), self._stride(first)
        if constant:
            place = arguments.data(self._numbers(packed.ravel().tolist())), 0
        else:
            start = self._allocate(packed.size, stride=stride)
            copying = Arguments(self.module)
            source = self._access(copying, tuple(packed.ravel().tolist()))
            line = ("copy", 0, (source,), copying.workspace(start, start))
            self._call(copying, write_loop, packed.size, stride, (line,))
            place = arguments.workspace(start, start)
        positions = np.arange(packed.size).reshape(packed.shape).transpose(order) * stride
        return place, _strides(positions) or []


def _rows(step: Loop | Product) -> list[list[int]]:
    return step.columns if isinstance(step, Loop) else step.grid


def _stored(program: Program, steps: list[Loop | Product]) -> dict[int, int]:
    """The instructions whose results are needed outside their own step, with the last such step."""
    stored: dict[int, int] = {}
    for n, step in enumerate(steps):
        members = {i for row in _rows(step) for i in row}
        stored |= dict.fromkeys(set().union(*(program.code[i].args for i in members)) - members, n)
    return stored | dict.fromkeys(program.outputs, len(steps))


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
    start = -address(memory) % 64 // 8
    return memory[start : start + size]


def address(array: Any) -> int:
    return int(array.ctypes.data)

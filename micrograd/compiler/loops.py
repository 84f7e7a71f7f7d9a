"""Loops over alike instructions, and straight-line code as the loop of one pass."""

from typing import NamedTuple

from micrograd.compiler.llvm import Function, Module, Register, join
from micrograd.compiler.lowering import as_number, lower
from micrograd.compiler.native import Target


class Access(NamedTuple):
    """Where pass i of a loop finds an operand: `offset + i * step` from one of its pointers.

    With a `table`, which is another pointer, that table's entry i takes the place of `i * step`.
    `in_lanes` means that the operand has one entry for each sample, from there on.
    """

    pointer: int
    offset: int
    step: int
    in_lanes: bool
    table: int | None = None


type Operand = int | str | Access
"""The number of an earlier line, a constant in hexadecimal, or a place to load from."""

type Line = tuple[str, int | str, tuple[Operand, ...], tuple[int, int] | None]
"""An instruction's op and detail, its operands, and any (pointer, offset) to store it at."""


def write_loop(
    module: Module, target: Target, pointers: int, passes: int, lanes: int, body: tuple[Line, ...]
) -> str:
    """Write a loop. Vectors run across the `lanes` samples or, if there is one, across passes."""
    f = Function(module)
    pointer = [f.parameter() for _ in range(pointers)]
    width = 1 if passes == lanes == 1 else target.width
    if lanes % (2 * width) == 0:
        width *= 2  # two independent chains hide each other's latency

    def load(access: Access, i: Register, lane: Register) -> Register:
        start, step = pointer[access.pointer] + access.offset, access.step
        picks = range(width if lanes == 1 else 1)
        if access.table is not None:
            found = [start + (pointer[access.table] + i + k).load(kind="i64") for k in picks]
        elif step == 0 or lanes > 1:
            found = [start + i * step]
        elif step == 1:
            return (start + i).load(width)
        else:  # the last vector may have lanes to spare, which read the last entry again
            spare = passes % width or width
            rows = [i + k if k < spare else (i + k).intrinsic("smin", passes - 1) for k in picks]
            found = [start + row * step for row in rows]
        if access.in_lanes:
            return (found[0] + lane).load(width)
        return join([place.load() for place in found]).spread(width)

    def one_pass(i: Register, lane: Register) -> None:
        values: list[Register] = []
        loaded: dict[Access, Register] = {}

        def read(operand: Operand) -> Register:
            if isinstance(operand, Access):
                return loaded.get(operand) or loaded.setdefault(operand, load(operand, i, lane))
            if isinstance(operand, str):
                return f.constant(float.fromhex(operand), "double", width)
            return values[operand]

        for op, detail, operands, store in body:
            values.append(lower(op, detail, [*map(read, operands)]))
            if store:
                (pointer[store[0]] + (i * lanes + lane) + store[1]).store(as_number(values[-1]))

    def over_lanes(i: Register) -> None:
        f.loop(lanes, lambda lane: one_pass(i, lane), step=width)

    f.loop(passes, over_lanes, step=1 if lanes > 1 else width)
    return f.finish()

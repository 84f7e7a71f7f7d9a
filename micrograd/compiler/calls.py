"""Calls of small functions that get every address as an argument, so that twins share code."""

import array
from collections import defaultdict

from micrograd.compiler.llvm import Function, Module, Register, data_pointer

NEAR = 1 << 15
"""Addresses in one region share a pointer if they are this close."""


class Call:
    """One function being written, with the arguments for one call of it."""

    def __init__(self, module: Module) -> None:
        self.f = Function(module)
        self.arguments: list[tuple[bool, int]] = []  # whether in constant data, and the position
        self.bases: dict[int, list[tuple[int, Register]]] = defaultdict(list)
        self.numbers: dict[str, int] = {}
        self.pool = self.data(b"")

    def workspace(self, address: int, region: int = -1) -> Register:
        """A pointer into the workspace. Addresses in one region share a parameter."""
        for base, pointer in self.bases[region]:
            if address == base or (region >= 0 and abs(address - base) < NEAR):
                return pointer + (address - base)
        self.arguments.append((False, address))
        self.bases[region].append((address, pointer := self.f.parameter()))
        return pointer

    def data(self, block: bytes) -> Register:
        """A pointer to these constant entries."""
        self.arguments.append((True, self.f.module.data(block)))
        return self.f.parameter()

    def number(self, text: str, width: int) -> Register:
        """A constant, given in hexadecimal. Only those that LLVM can fold go into the code."""
        if (x := float.fromhex(text)) in (0, 1, -1):
            return self.f.constant(x, "double", width)
        return (self.pool + self.numbers.setdefault(text, len(self.numbers))).load().spread(width)

    def finish(self) -> Finished:
        pool = array.array("d", map(float.fromhex, self.numbers)).tobytes()
        return self.f.finish(), [(True, self.f.module.data(pool)), *self.arguments[1:]]


type Finished = tuple[str, list[tuple[bool, int]]]


def write_sequence(module: Module, name: str, calls: list[Finished]) -> None:
    """Write a function of the workspace that makes these calls in order."""
    while len(calls) > 100:
        groups = [calls[i : i + 100] for i in range(0, len(calls), 100)]
        calls = [(_caller(module, group).finish(), [(False, 0)]) for group in groups]
    _caller(module, calls).finish(name)


def _caller(module: Module, calls: list[Finished]) -> Function:
    f = Function(module)
    workspace = f.parameter()
    for name, places in calls:
        f.call(
            name,
            "void",
            *[data_pointer(f, at) if fixed else workspace + at for fixed, at in places],
        )
    return f

"""Calls that pass every address as an argument, so that steps of one form can share their code."""

import array
from collections import defaultdict

from micrograd.compiler.llvm import Function, Module, data_pointer

NEAR = 1 << 15
"""Addresses in one region share a pointer if they are this close."""

type Place = tuple[bool, int]
"""Whether it is in the module's constant data rather than the workspace, and the position."""

type Call = tuple[str, list[Place]]


class Arguments:
    """The pointers for one call. Methods return a pointer's number. Pointer 0 is for constants."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.places: list[Place] = []
        self.bases: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.numbers: dict[str, int] = {}

    def workspace(self, address: int, region: int) -> tuple[int, int]:
        """A pointer into a region of the workspace, and the offset of `address` from it."""
        for base, pointer in self.bases[region]:
            if abs(address - base) < NEAR:
                return pointer, address - base
        self.places.append((False, address))
        self.bases[region].append((address, len(self.places)))
        return len(self.places), 0

    def data(self, block: bytes) -> int:
        """A pointer to these constant entries."""
        self.places.append((True, self.module.data(block)))
        return len(self.places)

    def number(self, text: str) -> int:
        """The offset from pointer 0 of a constant, given in hexadecimal."""
        return self.numbers.setdefault(text, len(self.numbers))

    def finish(self) -> list[Place]:
        numbers = array.array("d", map(float.fromhex, self.numbers)).tobytes()
        return [(True, self.module.data(numbers)), *self.places]


def write_sequence(module: Module, name: str, calls: list[Call]) -> None:
    """Write a function of the workspace that makes these calls in order."""
    while len(calls) > 100:
        groups = [calls[i : i + 100] for i in range(0, len(calls), 100)]
        calls = [(_caller(module, group).finish(), [(False, 0)]) for group in groups]
    _caller(module, calls).finish(name)


def _caller(module: Module, calls: list[Call]) -> Function:
    f = Function(module)
    workspace = f.parameter()
    for name, places in calls:
        pointers = [data_pointer(f, at) if fixed else workspace + at for fixed, at in places]
        f.call(name, "void", *pointers)
    return f

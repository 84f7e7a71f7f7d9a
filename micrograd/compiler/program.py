"""A graph as a flat list of instructions, simplified as it is built.

Identical instructions are shared, constants are folded, and only rewrites that keep IEEE 754's
answers are made: `x * 1` becomes `x`, but `x * 0` and `x + 0` stay.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from micrograd.op import OPS

CONSTANT, SHARED, SAMPLE = range(3)
"""How much a value varies: never, from call to call, or from sample to sample."""

CONDITIONS = {"less", "less_equal", "equal", "not_equal", "both", "either", "not"}

SHORT = 4
"""A dot of up to this many terms counts as ordinary arithmetic."""


class Instruction(NamedTuple):
    """`op` applied to the instructions whose numbers are `args`.

    A "constant" holds its number in `detail`, as text so that nan equals nan and -0.0 is not 0.0.
    A "shared" or "sample" input holds its position there. A "dot" has `detail` vectors in `args`:
    two factors, and perhaps the conditions of `gated_dot`. A "total" is a dot summed over samples.
    """

    op: str
    args: tuple[int, ...]
    detail: int | str = 0

    def vectors(self) -> list[tuple[int, ...]]:
        n = len(self.args) // int(self.detail)
        return [self.args[i : i + n] for i in range(0, len(self.args), n)]


class Program(NamedTuple):
    """Instructions in an order that can run, how much each varies, and which are the results."""

    code: tuple[Instruction, ...]
    varies: tuple[int, ...]
    outputs: tuple[int, ...]
    shared: int
    samples: int


class Builder:
    """Builds a Program. Its methods take and return the numbers of instructions."""

    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.varies: list[int] = []
        self.known: dict[Instruction, int] = {}
        self.numbers: dict[int, float] = {}
        self.constants: dict[float, int] = {}
        self.inputs = {SHARED: 0, SAMPLE: 0}

    def input(self, varies: int) -> int:
        self.inputs[varies] += 1
        op = "shared" if varies == SHARED else "sample"
        self.code.append(Instruction(op, (), self.inputs[varies] - 1))
        self.varies.append(varies)
        return len(self.code) - 1

    def constant(self, x: float) -> int:
        if not x or (index := self.constants.get(x)) is None:  # a dict takes -0.0 for 0.0
            index = self.constants[x] = self._add(Instruction("constant", (), x.hex()), CONSTANT)
            self.numbers[index] = x
        return index

    def apply(self, op: str, *args: int) -> int:
        numbers, code = self.numbers, self.code
        if args[0] in numbers and op in OPS and all(a in numbers for a in args):
            return self.constant(OPS[op].value(*map(numbers.get, args)))
        x, y = args[0], args[-1]
        first, last = numbers.get(x), numbers.get(y)
        match op:
            case "identity" | "detach":
                return x
            case "mul" if first in (1, -1):
                return y if first == 1 else self.apply("neg", y)
            case "mul" | "div" if last in (1, -1):
                return x if last == 1 else self.apply("neg", x)
            case "div" if last and abs(math.frexp(last)[0]) == 0.5 and math.isnormal(last):
                return self.apply("mul", x, self.constant(1 / last))
            case "neg" if code[x].op == "neg":
                return code[x].args[0]
            case "abs" if code[x].op == "neg":
                return self.apply("abs", *code[x].args)
            case "equal" | "not_equal" if last == 0 and code[x].op in CONDITIONS:
                return x if op == "not_equal" else self.apply("not", x)
            case "less_equal" if last == 0:  # so that a ReLU's adjoint needs only its result kept
                return self.apply("equal", self.apply("relu", x), y)
            case "not" if code[x].op == "not":
                return code[x].args[0]
            case "where" if first is not None:
                return args[1] if first else y
            case "nan_with" if x == y or (last is not None and not math.isnan(last)):
                return x
            case "pow_const" if last is not None:
                return self._power(x, last)
            case "peak":
                return self._peak(args)
            case "sum":
                return self._sum(args)
            case "dot":
                n = len(args) // 2
                return self._sum([self.dot(args[:n], args[n : 2 * n]), *args[2 * n :]])
            case "gated_dot":
                n = len(args) // 3
                return self.dot(args[:n], args[n : 2 * n], args[2 * n :])
        return self._add(Instruction(op, args))

    def dot(self, *vectors: Sequence[int]) -> int:
        if len(vectors) == 2 and len(vectors[0]) == 1:
            return self.apply("mul", vectors[0][0], vectors[1][0])
        if len(vectors[0]) > SHORT:
            vectors = tuple(map(self._alike, vectors))
        return self._add(Instruction("dot", sum(map(tuple, vectors), ()), len(vectors)))

    def total(self, *vectors: Sequence[int]) -> int:
        """A dot, summed over the samples. Each total has its own place, so none is shared."""
        args = chain.from_iterable(map(self._alike, vectors) if len(vectors[0]) > 1 else vectors)
        self.code.append(Instruction("total", tuple(args), len(vectors)))
        self.varies.append(SHARED)
        return len(self.code) - 1

    def raised(self, x: int, varies: int) -> int:
        """x, stored as a value that varies at least this much."""
        if self.varies[x] >= varies:
            return x
        return self._add(Instruction("copy", (x,), varies), varies)

    def finish(self, outputs: Sequence[int]) -> Program:
        """The program. An instruction that no output needs becomes a constant, which is free."""
        code, needed, unused = self.code, set(outputs), Instruction("constant", (), "0")
        for i in reversed(range(len(code))):
            if i in needed:
                needed.update(code[i].args)
            else:
                code[i] = unused
        return Program(tuple(code), tuple(self.varies), tuple(outputs), *self.inputs.values())

    def _add(self, instruction: Instruction, varies: int | None = None) -> int:
        index = self.known.setdefault(instruction, len(self.code))
        if index == len(self.code):
            if varies is None:
                varies = max(SHARED, *map(self.varies.__getitem__, instruction.args))
            self.code.append(instruction)
            self.varies.append(varies)
        return index

    def _alike(self, vector: Sequence[int]) -> tuple[int, ...]:
        """The vector with all its entries stored the same way, so that one loop can read them."""
        kinds = set(map(self.varies.__getitem__, vector))
        if len(kinds) == 1:
            return tuple(vector)
        return tuple(self.raised(x, max(kinds)) for x in vector)

    def _sum(self, terms: Sequence[int]) -> int:
        if len(terms) <= 2:
            return terms[0] if len(terms) == 1 else self.apply("add", *terms)
        return self.dot(terms, [self.constant(1.0)] * len(terms))

    def _peak(self, xs: Sequence[int]) -> int:
        while half := len(xs) // 2:
            pairs = [self.apply("maximum", a, b) for a, b in zip(xs[:half], xs[half:])]
            xs = [*pairs, *xs[2 * half :]]
        return xs[0]

    def _power(self, x: int, n: float) -> int:
        """Common exponents become a few ops, which stay within 2 ulp."""
        if n == 0:
            return self.constant(1.0)
        if n in (1, 2, 3, 4):
            halves = (self._power(x, n // 2), self._power(x, n - n // 2)) if n > 1 else ()
            return self.apply("mul", *halves) if halves else x
        if n == 0.5:  # unlike sqrt, a power is 0.0 at -0.0 and inf at -inf
            root = self.apply("sqrt", self.apply("add", x, self.constant(0.0)))
            lowest = self.apply("equal", x, self.constant(-math.inf))
            return self.apply("where", lowest, self.constant(math.inf), root)
        if n in (-0.5, -1):
            return self.apply("div", self.constant(1.0), self._power(x, -n))
        if n == -2:
            return self.apply("div", self._power(x, -1), x)
        return self.apply("power", x, self.constant(n))

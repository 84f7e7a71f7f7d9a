"""Grouping alike instructions, and putting the groups in an order that keeps values close to use.

Two instructions are alike if they apply the same op to operands that are alike. Such instructions
cannot depend on each other, so they can run as one loop.
"""

from collections import defaultdict

from micrograd.compiler.lowering import cost
from micrograd.compiler.program import CONDITIONS, CONSTANT, SHARED, SHORT, Instruction, Program

MANY = 8
"""This many alike instructions make a loop."""

_INPUTS = {"constant": 0, "shared": 1, "sample": 2}


def alike(program: Program) -> tuple[Program, list[list[int]]]:
    """The program, perhaps rewritten, and its groups. Each comes after the groups that it needs."""
    groups = _Groups(program)
    if trickling := groups.trickling():
        program = _chain(program, trickling, [groups.level[g] for g in groups.of])
        groups = _Groups(program)
    return program, groups.in_order()


class _Groups:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.of: list[int] = []
        self.members: dict[int, list[int]] = defaultdict(list)
        self.needs: list[tuple[int, ...]] = [()] * len(_INPUTS)
        self.level = [0] * len(_INPUTS)
        known: dict[tuple[object, ...], int] = {}
        for i, (op, args, detail) in enumerate(program.code):
            if not args:
                self.of.append(_INPUTS[op])
                continue
            needs = tuple(map(self.of.__getitem__, args))
            group = known.setdefault((op, detail, needs), len(self.level))
            if group == len(self.level):
                self.needs.append(needs)
                self.level.append(1 + max(map(self.level.__getitem__, needs)))
            self.of.append(group)
            self.members[group].append(i)

    def trickling(self) -> set[int]:
        """Long dots whose terms come one by one, as does a parameter's gradient through an ODE."""
        return {
            member
            for group, members in self.members.items()
            if (first := self.program.code[members[0]]).op == "dot" and len(members) < MANY
            if len(set(self.needs[group])) > max(4 * SHORT, len(first.args) / 16)
            for member in members
        }

    def in_order(self) -> list[list[int]]:
        """As early as can be, but what is cheap to derive from one value waits until needed."""
        level = self.level
        first_use: dict[int, int] = {}
        for group, members in reversed(self.members.items()):
            first = self.program.code[members[0]]
            derived = len(set(self.needs[group]) - {_INPUTS["constant"]}) == 1 and cost(first) == 1
            if group in first_use and (derived or first.op in CONDITIONS):
                level[group] = first_use[group] - 1
            for need in self.needs[group]:
                first_use[need] = min(level[group], first_use.get(need, level[group]))
        return [self.members[group] for group in sorted(self.members, key=level.__getitem__)]


def _chain(program: Program, dots: set[int], level: list[int]) -> Program:
    """Turn these dots into running sums, which need not keep their terms until the end."""
    code = [Instruction("constant", (), (1.0).hex())]
    varies = [CONSTANT]
    new: list[int] = []
    for i, instruction in enumerate(program.code):
        op, args, detail = instruction
        if i in dots:
            terms = sorted(zip(*instruction.vectors()), key=lambda t: max(level[a] for a in t))
            for n, term in enumerate(terms):
                term = tuple(new[a] for a in term)
                so_far = (len(code) - 1, 0, 0)  # times the constant 1, on the condition 1
                args = tuple(a for pair in zip(so_far, term) for a in pair) if n else term
                code.append(Instruction(op, args, detail))
                varies.append(max(SHARED, *(varies[a] for a in args)))
        else:
            code.append(Instruction(op, tuple(new[a] for a in args), detail))
            varies.append(program.varies[i])
        new.append(len(code) - 1)
    outputs = tuple(new[i] for i in program.outputs)
    return program._replace(code=tuple(code), varies=tuple(varies), outputs=outputs)

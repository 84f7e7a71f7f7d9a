"""Finding the loops in a flat program.

Many alike instructions make a loop, and loops of one length are fused. Among alike dots, those
that share operand vectors make a matrix product: this finds dense layers and their adjoints,
whoever wrote them. What is left is straight-line code, in pieces that LLVM compiles quickly.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from micrograd.compiler.lowering import cost
from micrograd.compiler.order import MANY
from micrograd.compiler.program import SAMPLE, SHORT, Program

UNROLLED = 32
"""Alike dots with up to this many terms in all are written out."""

PIECE = 250
"""The room, in machine instructions, in which to cut a piece. Short pieces spill less."""


@dataclass
class Loop:
    """Each column holds alike instructions; pass i of the loop runs entry i of every column.

    Straight-line code is a loop of one pass.
    """

    columns: list[list[int]] = field(default_factory=list)


@dataclass
class Product:
    """A grid of dots. If `dense`, each row shares one operand vector and each column the other."""

    grid: list[list[int]]
    dense: bool


type Step = Loop | Product


def schedule(program: Program, groups: list[list[int]]) -> list[Step]:
    """Steps that compute the program. Those that samples share come first, and totals last."""
    code, varies = program.code, program.varies
    phases: list[list[Step]] = [[], [], []]
    place: dict[int, tuple[int, int, int]] = {}  # phase, step and position of each instruction
    latest: dict[tuple[int, int], int] = {}  # the last loop with this phase and number of passes

    def add_column(phase: int, column: list[int]) -> None:
        """Join the last loop of this length, unless the column needs what that has yet to make."""
        steps = phases[phase]
        step = latest.get((phase, len(column)))
        if step is None or not all(
            (found := place.get(a)) is None
            or found[:2] < (phase, step)
            or found == (phase, step, i)
            for i, member in enumerate(column)
            for a in code[member].args
        ):
            step = latest[phase, len(column)] = len(steps)
            steps.append(Loop())
        steps[step].columns.append(column)  # type: ignore[union-attr]
        for i, member in enumerate(column):
            place[member] = (phase, step, i)

    for members in groups:
        first = code[members[0]]
        phase = 2 if first.op == "total" else int(varies[members[0]] == SAMPLE)
        terms = len(first.args) // int(first.detail) if first.op in ("dot", "total") else 0
        many = len(members) >= MANY
        if first.op == "total":
            product = many or program.samples > 0 or terms * len(members) > UNROLLED
        else:
            product = terms > SHORT and terms * len(members) > UNROLLED
        if product:
            for step in _products(program, members):
                entries = (member for row in step.grid for member in row)
                place.update((m, (phase, len(phases[phase]), i)) for i, m in enumerate(entries))
                phases[phase].append(step)
        elif many:
            # Follow the order of the operand that was made last, so that loops line up.
            places = [[place.get(a, (-1, 0, a)) for a in code[m].args] for m in members]
            spread = [k for k in range(len(first.args)) if places[0][k] != places[-1][k]]
            lead = max(spread, key=lambda k: places[0][k][:2], default=0)
            add_column(phase, [m for _, m in sorted(zip((p[lead] for p in places), members))])
        else:
            for member in members:
                add_column(phase, [member])
    return [piece for steps in phases for step in steps for piece in _pieces(program, step)]


def _products(program: Program, dots: list[int]) -> Iterator[Product]:
    """Split alike dots into dense grids, and one row for those that fit none."""
    by_left: dict[object, dict[object, int]] = defaultdict(dict)
    rest = []
    for dot in dots:
        left, right, *conditions = program.code[dot].vectors()
        if by_left[left, *conditions].setdefault(right, dot) != dot:
            rest.append(dot)
    by_rights: dict[object, list[dict[object, int]]] = defaultdict(list)
    for row in by_left.values():
        by_rights[frozenset(row)].append(row)
    for rows in by_rights.values():
        grid = [[row[right] for right in rows[0]] for row in rows]
        if len(grid) * len(grid[0]) < min(MANY, len(dots)):
            rest += [dot for row in grid for dot in row]
        else:  # vectors run along rows, so make those the longer side
            yield Product(grid if len(grid) <= len(grid[0]) else [*map(list, zip(*grid))], True)
    if rest:
        yield Product([sorted(rest)], False)


def _pieces(program: Program, step: Step) -> Iterator[Step]:
    """Cut a long loop body into pieces.

    Each cut is chosen by the instructions around it. So an unrolled loop is cut at the same point
    of each round, and its pieces come out as the same function, which is compiled once.
    """
    if isinstance(step, Product):
        yield step
        return
    code = [program.code[column[0]] for column in step.columns]
    sizes = [0, *accumulate(map(cost, code))]
    position = {column[0]: i for i, column in enumerate(step.columns)}
    looks = [
        (op, *[min(i - position.get(a, -99), 32) for a in args[:3]])
        for i, (op, args, _) in enumerate(code)
    ]

    start, shortest = 0, min(40 + sizes[-1] // 1000, 2 * PIECE)  # calls take time to compile too
    while sizes[-1] - sizes[start] > shortest + PIECE:
        low = bisect_left(sizes, sizes[start] + shortest)
        high = bisect_left(sizes, sizes[start] + shortest + PIECE)
        cut = min(range(low, max(high, low + 1)), key=lambda i: looks[i : i + 16])
        yield Loop(step.columns[start:cut])
        start = cut
    if start < len(code):
        yield Loop(step.columns[start:])

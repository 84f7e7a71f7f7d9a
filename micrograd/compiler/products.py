"""Matrix products, as loops over tiles that stay in registers."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from operator import add, or_
from typing import NamedTuple

from micrograd.compiler.llvm import Function, Module, Register
from micrograd.compiler.lowering import add_product
from micrograd.compiler.native import Target


class Axes(NamedTuple):
    """A length or a stride for each axis of out[outer, row, column] = Σ over term and run.

    Vectors lie along `run` if it is longer than 1, and otherwise along `column`. On that axis each
    operand's stride is 1, or 0 for one that is broadcast.
    """

    outer: int
    row: int
    column: int
    term: int
    run: int


class Matrix(NamedTuple):
    pointer: Register
    strides: Axes

    def at(self, axis: str, index: Register) -> Matrix:
        stride = getattr(self.strides, axis)
        return Matrix(self.pointer + index * stride, self.strides) if stride else self


def write_product(
    module: Module, target: Target, pointers: int, size: Axes, *views: tuple[tuple[int, int], Axes]
) -> str:
    """Write out = Σ a × b, given a (pointer, offset) and strides for out, a and b.

    A third factor holds the conditions of a gated dot. A term whose condition fails has a = 0, so
    it matters only if it makes a nan. The conditions are therefore read only in a second pass,
    which runs if the first one made a nan, unless each sum has a single term.
    """
    f, width = Function(module), target.width
    pointer = [f.parameter() for _ in range(pointers)]
    out, *factors = [Matrix(pointer[n] + offset, strides) for (n, offset), strides in views]
    if size.run > 1:
        tile = min(3 if width > 2 else 4, size.row), width * (2 if size.row == 1 else 1)
    else:
        tile = _best_tile(size.row, -(-size.column // width), target.registers)
        tile = tile[0], tile[1] * width
    hopeful = len(factors) == 3 and size.term * size.run > 1
    nan = _tiles(f, width, size, tile, out, factors[: 3 - hopeful], watch=hopeful)
    if hopeful:
        with f.when(nan):
            _tiles(f, width, size, (1, 1 if size.run > 1 else width), out, factors, watch=False)
    return f.finish()


def _best_tile(rows: int, vectors: int, registers: int) -> tuple[int, int]:
    """The rows and vectors of the tile that takes the fewest cycles, by a rough count."""

    def cycles(tile: tuple[int, int]) -> float:
        shapes = list(product(_cuts(rows, tile[0]), _cuts(vectors, tile[1])))
        # A multiply-add takes half a cycle, as does a load, but 5 cycles to give its result.
        work = sum(m * n * (max(r * v, r + v, 10) + 0.2 * (r + v)) for (r, m), (v, n) in shapes)
        return work * (1 + 0.02 * len(shapes))

    tiles = product(range(1, min(rows, 8) + 1), range(1, min(vectors, 12) + 1))
    return min((t for t in tiles if t[0] * t[1] + min(t) + 1 <= registers), key=cycles)


def _cuts(length: int, tile: int) -> list[tuple[int, int]]:
    """(size, how many) for the whole tiles, and for the remainder."""
    return [cut for cut in [(tile, length // tile), (length % tile, 1)] if all(cut)]


def _sweep(
    f: Function,
    length: int,
    tile: int,
    carried: Sequence[Register],
    body: Callable[..., Sequence[Register]],
) -> Sequence[Register]:
    """Run `body(start, size, *carried)` over whole tiles, then over the remainder."""
    whole = length - length % tile
    if whole:
        carried = f.loop(whole, lambda i, *values: body(i, tile, *values), carried, step=tile)
    return body(f.constant(whole), length % tile, *carried) if length % tile else carried


def _tiles(
    f: Function,
    width: int,
    size: Axes,
    tile: tuple[int, int],
    out: Matrix,
    factors: list[Matrix],
    watch: bool,
) -> Register:
    """Compute every tile. With `watch`, return whether a result was nan."""
    compute = _along_runs if size.run > 1 else _along_columns

    def outer(o: Register, nan: Register) -> Sequence[Register]:
        def column(c: Register, columns: int, nan: Register) -> Sequence[Register]:
            def row(r: Register, rows: int, nan: Register) -> Sequence[Register]:
                to, *sources = (
                    m.at("outer", o).at("column", c).at("row", r) for m in (out, *factors)
                )
                results = compute(f, width, size, rows, columns, sources)
                sums: dict[int, Register] = {}
                for (i, j), result in results.items():
                    (to.pointer + (i * to.strides.row + j)).store(result)
                    if watch:
                        seen = sums.get(result.width)
                        sums[result.width] = result.is_nan() | (seen or 0)
                return [reduce(or_, [s.any() for s in sums.values()], nan)]

            return _sweep(f, size.row, tile[0], [nan], row)

        return _sweep(f, size.column, tile[1], [nan], column)

    return f.loop(size.outer, outer, [f.constant(0, "i1")])[0]


def _accumulate(
    factors: list[Matrix], axis: str, cells: list[tuple[int, int, int]], totals: Sequence[Register]
) -> list[Register]:
    """Add one product to each (row, column, width) cell's total, loading each operand once."""
    loaded: dict[tuple[int, int, int], Register] = {}
    results = []
    for (i, j, width), total in zip(cells, totals):
        term = []
        for n, (pointer, strides) in enumerate(factors):
            offset = i * strides.row + j * strides.column
            if (n, offset, width) not in loaded:
                lanes = width if getattr(strides, axis) else 1
                loaded[n, offset, width] = (pointer + offset).load(lanes).spread(width)
            term.append(loaded[n, offset, width])
        if width < total.width:  # the end of a run
            part = add_product(None, term)
            part = part.spread(2) if width == 1 else part
            picks = [*range(width), *[part.width] * (total.width - width)]
            results.append(total + part.shuffle(picks, part.like(0.0)))
        else:
            results.append(add_product(total, term))
    return results


def _along_columns(
    f: Function, width: int, size: Axes, rows: int, columns: int, factors: list[Matrix]
) -> dict[tuple[int, int], Register]:
    """A tile whose vectors hold neighbouring results."""
    cells = [(i, j, min(width, columns - j)) for i in range(rows) for j in range(0, columns, width)]
    if rows < len(cells) // rows:  # go through the longer side once, keeping the shorter loaded
        cells.sort(key=lambda cell: cell[1])

    # With few results, odd and even terms get totals of their own, so as not to wait on each other.
    n, chains = len(cells), 2 if len(cells) <= 4 and size.term % 2 == 0 else 1

    def term(k: Register, *totals: Register) -> list[Register]:
        sources = ([m.at("term", k + c) for m in factors] for c in range(chains))
        parts = (_accumulate(s, "column", cells, totals[c * n :]) for c, s in enumerate(sources))
        return [total for part in parts for total in part]

    zeros = [f.constant(0.0, "double", cell[2]) for cell in cells]
    totals = f.loop(size.term, term, zeros * chains, step=chains)
    return {cell[:2]: reduce(add, totals[i::n]) for i, cell in enumerate(cells)}


def _along_runs(
    f: Function, width: int, size: Axes, rows: int, columns: int, factors: list[Matrix]
) -> dict[tuple[int, int], Register]:
    """A tile in which each result is a vector of partial sums, added up at the end."""
    places = [(i, j) for j in range(columns) for i in range(rows)]

    def term(k: Register, *totals: Register) -> Sequence[Register]:
        def run(start: Register, lanes: int, *totals: Register) -> list[Register]:
            sources = [m.at("term", k).at("run", start) for m in factors]
            return _accumulate(sources, "run", [(i, j, lanes) for i, j in places], totals)

        return _sweep(f, size.run, width, totals, run)

    zeros = [f.constant(0.0, "double", width)] * len(places)
    totals = dict(zip(places, f.loop(size.term, term, zeros)))
    return {
        (i, j): _sums([totals[i, c] for c in range(j, min(j + width, columns))])
        for i in range(rows)
        for j in range(0, columns, width)
    }


def _sums(vectors: list[Register]) -> Register:
    """The vector whose lane i is the sum of vector i, in log₂(width) rounds of shuffles."""
    count, width = len(vectors), vectors[0].width
    vectors = vectors + vectors[-1:] * (width - count)
    while span := len(vectors) // 2:
        stay = [i + width if i & span else i for i in range(width)]
        cross = [i ^ span for i in stay]
        pairs = zip(vectors, vectors[span:])
        vectors = [a.shuffle(stay, b) + a.shuffle(cross, b) for a, b in pairs]
    return vectors[0].shuffle(range(count))

"""Moving data between arrays, which hold a row a sample, and lanes, which hold a column a value."""

from collections.abc import Callable, Sequence

from micrograd.compiler.llvm import Register, join

type Column = Callable[[Register], Register]
"""From the number of a column to the pointer to its lanes."""


def _interleave(a: Register, b: Register, span: int) -> tuple[Register, Register]:
    """Swap every other run of `span` lanes between two vectors: one round of a transposition."""
    lanes = range(a.width)
    low = [i - span + a.width if i & span else i for i in lanes]
    high = [i + a.width if i & span else i + span for i in lanes]
    return a.shuffle(low, b), a.shuffle(high, b)


def _transpose(vectors: list[Register]) -> list[Register]:
    span = 1
    while span < len(vectors):
        for i in range(len(vectors)):
            if not i & span:
                vectors[i], vectors[i + span] = _interleave(vectors[i], vectors[i + span], span)
        span *= 2
    return vectors


def load_rows(rows: Sequence[Register], columns: int, column: Column) -> None:
    """Copy one vector's worth of rows into lanes."""
    f, width = rows[0].f, len(rows)

    def square(c: Register) -> None:
        for k, vector in enumerate(_transpose([(row + c).load(width) for row in rows])):
            column(c + k).store(vector)

    if whole := columns - columns % width:
        f.loop(whole, square, step=width)
    for c in range(whole, columns):
        column(f.constant(c)).store(join([(row + c).load() for row in rows]))


def store_rows(rows: Sequence[Register], columns: int, column: Column) -> None:
    """Copy lanes out to one vector's worth of rows."""
    f, width = rows[0].f, len(rows)

    def square(c: Register) -> None:
        for row, vector in zip(rows, _transpose([column(c + k).load(width) for k in range(width)])):
            (row + c).store(vector)

    if whole := columns - columns % width:
        f.loop(whole, square, step=width)
    for c in range(whole, columns):
        for k, row in enumerate(rows):
            (row + c).store((column(f.constant(c)) + k).load())

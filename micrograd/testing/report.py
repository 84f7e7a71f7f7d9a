"""What a check returns, and what it raises."""

from collections.abc import Iterable
from typing import NamedTuple


class GradientError(AssertionError):
    """A gradient is wrong. `op` is the name of the op whose rule is at fault, if one is."""

    __module__ = "micrograd.testing"

    def __init__(self, message: str, op: str | None = None) -> None:
        super().__init__(message)
        self.op = op


class Inconclusive(Exception):
    """The function's values, in floats, neither confirm nor refute its gradient."""

    __module__ = "micrograd.testing"


class Entry(NamedTuple):
    """One derivative: by the rules, by differences, and the most that the latter can be off.

    At a kink, `numeric ± bound` spans the slopes of the two sides.
    """

    name: str
    analytic: float
    numeric: float
    bound: float
    note: str = ""


class Report(tuple[Entry, ...]):
    """The entries of a check, lowest order first. It prints as a table."""

    __slots__ = ()

    def __repr__(self) -> str:
        return table(self)


def table(entries: Iterable[Entry]) -> str:
    """The entries in aligned columns, under a heading."""
    rows = [("", "analytic", "numeric", "error bound", "")]
    for name, analytic, numeric, bound, note in entries:
        rows.append((name, f"{analytic:.10g}", f"{numeric:.10g}", f"{bound:.1e}", note))
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), note]).rstrip()
        for name, *numbers, note in rows
    )

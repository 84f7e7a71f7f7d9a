"""The points of a domain that random search seldom hits exactly: its edges, and f's kinks."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import isfinite
from typing import Any

from micrograd.engine import Value
from micrograd.testing.curve import Curve, attempt
from micrograd.testing.strategies import span
from micrograd.testing.subject import Run, Subject

type Point = tuple[Any, ...]
type Intervals = dict[int, tuple[float, float]]
"""The ends of each argument's domain, by position, for the domains that are intervals."""


def landmarks(f: Callable[..., Any], base: Point, intervals: Intervals) -> Iterator[Point]:
    """Points like `base`, but with one or all arguments at an edge or 0, or with one at a kink."""

    def slope(i: int, t: float) -> float:
        x = Value(t)
        run = Run(Subject(f, [*base[:i], x, *base[i + 1 :]]))
        return sum(found.get(x, 0.0) for found in run.adjoints)

    moves = []
    for pick in (min, max, lambda ends: 0.0):
        every = {i: pick(ends) for i, ends in intervals.items()}
        moves += [{i: x} for i, x in every.items()] + [every] * (len(every) > 1)
    for i, ends in intervals.items():
        moves += [{i: x} for x in _breaks(partial(slope, i), *span(*ends))]
    for move in moves:
        if all(isfinite(x) and intervals[i][0] <= x <= intervals[i][1] for i, x in move.items()):
            yield tuple(move.get(i, x) for i, x in enumerate(base))


def _breaks(slope: Callable[[float], float], low: float, high: float) -> Iterator[float]:
    """The places where the slope that the rules give jumps, as it does at a kink."""
    curve = Curve(slope, low, attempt(slope, low))
    for a, b in pairwise(low + i / 16 * (high - low) for i in range(17)):
        floor = 1e-9 * abs(curve.at(a))
        if a < b and (jump := curve.find_jump(a, b, floor, finest=1e-15 * (b - a))):
            yield from dict.fromkeys([round(jump.start, 12) + 0.0, float(f"{jump.start:.13g}")])

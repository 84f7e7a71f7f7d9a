"""The points of a domain that random search seldom hits exactly: its edges, and f's kinks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import isfinite
from typing import Any

from micrograd.engine import Value
from micrograd.testing.blame import is_builtin
from micrograd.testing.subject import Run, Subject, data_of
from micrograd.transforms import gradients

type Point = tuple[Any, ...]
type Intervals = dict[int, tuple[float, float]]
"""The ends of each argument's domain, by position, for the domains that are intervals."""

KINKED = ("abs", "leaky_relu", "maximum", "minimum", "relu")


def landmarks(f: Callable[..., Any], base: Point, intervals: Intervals) -> list[Point]:
    """Points like `base`, but with one or all arguments at an edge or 0, or with one at a kink."""
    moves = []
    for pick in (min, max, lambda ends: 0.0):
        every = {i: pick(ends) for i, ends in intervals.items()}
        moves += [every, *({i: x} for i, x in every.items())]
    if intervals:
        moves += islice(_kinks(f, base, list(intervals)), 200)
    inside = [
        tuple(move.items())
        for move in moves
        if move
        and all(isfinite(x) and intervals[i][0] <= x <= intervals[i][1] for i, x in move.items())
    ]
    return [
        tuple(dict(move).get(i, x) for i, x in enumerate(base)) for move in dict.fromkeys(inside)
    ]


def _kinks(f: Callable[..., Any], base: Point, free: Sequence[int]) -> Iterator[dict[int, float]]:
    """One Newton step, for each argument, towards each place where an op may switch branch."""
    leaves = {i: Value(base[i]) for i in free}
    run = Run(Subject(f, [leaves.get(i, x) for i, x in enumerate(base)]))
    for node in run.nodes:
        if node._rule is None or (is_builtin(node) and node._rule.name not in KINKED):
            continue
        operands = node._operands()
        for operand in filter(run.live.__contains__, operands):
            slopes = gradients(operand, leaves.values())
            for target in (0.0, *_written_in(node), *map(data_of, operands)):
                for i, slope in zip(leaves, slopes):
                    if slope and target != operand._data:
                        x = base[i] + (target - operand._data) / slope
                        yield {i: round(x, 12)}


def _written_in(node: Value) -> Iterator[float]:
    """The numbers in the source of a user's op, such as the 6 of `min(x, 6)`."""
    with suppress(AttributeError):
        for x in node._rule.f.__code__.co_consts:  # type: ignore[union-attr]
            if type(x) in (int, float):
                yield from (x, -x)

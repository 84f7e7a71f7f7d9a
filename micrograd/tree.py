"""Taking nested lists, tuples, dicts and NumPy arrays of numbers apart, and putting them back."""

import math
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

lazy import numpy as np

from micrograd.engine import Value
from micrograd.ieee import is_real


class Shape(NamedTuple):
    """The structure of a nest, without its numbers.

    `kind` is float for a number, "array" for an array (`detail` is its shape), a container's type
    (for a dict, `detail` holds the keys), or "other" for anything else, which `detail` holds.
    """

    kind: Any
    detail: Any = None
    parts: tuple[Shape, ...] = ()

    @property
    def size(self) -> int:
        """How many numbers the nest holds."""
        if self.kind == "array":
            return int(math.prod(self.detail))
        return 1 if self.kind is float else sum(part.size for part in self.parts)

    def others(self) -> Iterator[Any]:
        """The things in the nest that are neither numbers nor containers."""
        if self.kind == "other":
            yield self.detail
        for part in self.parts:
            yield from part.others()


NUMBER = Shape(float)


def is_array(x: object) -> bool:
    return "numpy" in sys.modules and isinstance(x, np.ndarray)


def flatten(nest: Any) -> tuple[list[Any], Shape]:
    """The numbers and Values in a nest, in order, and its shape. A bool counts as "other"."""
    leaves: list[Any] = []

    def visit(x: Any) -> Shape:
        if type(x) is float or isinstance(x, Value):
            leaves.append(x)
            return NUMBER
        if isinstance(x, list | tuple):
            return Shape(type(x), None, tuple(map(visit, x)))
        if isinstance(x, dict):
            return Shape(dict, tuple(x), tuple(map(visit, x.values())))
        if is_array(x) and x.ndim == 0:
            return visit(x.item())
        if is_array(x):
            items = x.ravel().tolist()
            if x.dtype.kind not in "biuf" or type(x) is not np.ndarray:
                for item in items:
                    if not isinstance(item, Value) and not is_real(item):
                        raise TypeError(f"expected an array of real numbers, found {item!r:.60}")
            leaves.extend(items)
            return Shape("array", x.shape)
        if is_real(x) and type(x) is not bool:
            leaves.append(x)
            return NUMBER
        return Shape("other", x)

    return leaves, visit(nest)


def unflatten(shape: Shape, leaves: Iterable[Any]) -> Any:
    """The nest of this shape that holds these leaves."""
    supply = iter(leaves)
    return fill(
        shape,
        (
            next(supply)
            if slot.kind is float
            else array(list(islice(supply, slot.size)), slot.detail)
            for slot in slots(shape)
        ),
    )


def stack(shape: Shape, rows: list[list[Any]], axes: tuple[int, ...]) -> Any:
    """One nest from the leaves of many: each number or array gains `axes`, which run over them."""
    parts, start = [], 0
    for slot in slots(shape):
        items = [x for row in rows for x in row[start : start + slot.size]]
        dimensions = axes + (slot.detail or ())
        parts.append(array(items, dimensions) if dimensions else items[0])
        start += slot.size
    return fill(shape, iter(parts))


def array(items: list[Any], shape: tuple[int, ...]) -> Any:
    """An array of float64, or of objects if there are Values among the items."""
    kind = object if any(isinstance(item, Value) for item in items) else float
    return np.fromiter(items, kind, len(items)).reshape(shape)


def slots(shape: Shape) -> Iterator[Shape]:
    """The numbers and arrays of a nest, in order."""
    if shape.kind is float or shape.kind == "array":
        yield shape
    for part in shape.parts:
        yield from slots(part)


def fill(shape: Shape, contents: Iterator[Any]) -> Any:
    """The nest of this shape, with each number and each whole array replaced by the next item."""
    if shape.kind is float or shape.kind == "array":
        return next(contents)
    if shape.kind == "other":
        return shape.detail
    parts = [fill(part, contents) for part in shape.parts]
    if shape.kind is dict:
        return dict(zip(shape.detail, parts))
    return getattr(shape.kind, "_make", shape.kind)(parts)

"""What `jit` and `vmap` share: a trace for each structure of arguments, kept while it is valid."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from micrograd.compiler.guards import Guard, Watch, holds
from micrograd.tree import Shape

KEPT = 64
"""How many traces one function keeps, and how many pieces of machine code are kept for reuse."""


class Compiled:
    """A function that runs as machine code."""

    def __init__(self, f: Callable[..., Any]) -> None:
        if not callable(f):
            raise TypeError(f"expected a function to compile, got {type(f).__name__} {f!r:.60}")
        functools.update_wrapper(self, f, updated=())
        self.f = f
        self._traces: dict[Hashable, tuple[list[Guard], Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _reduce(self, *recipe: Any) -> Any:
        """Pickle by name if this decorates a module's function, and otherwise by `recipe`."""
        name, found = getattr(self, "__qualname__", ""), getattr(self.f, "__globals__", {})
        return name if found.get(name) is self and self.__module__ != "__main__" else recipe

    def _traced[T](
        self, shape: Shape, more: Hashable, trace: Callable[[], T]
    ) -> tuple[list[Guard], T]:
        """What `trace()` gave for arguments of this shape, made anew if it has gone stale."""
        try:
            found = self._traces.get((shape, more))
        except TypeError as error:
            raise TypeError(
                "an argument that is not a number, or a list, tuple, dict or array of numbers, "
                f"selects a trace, and so must be hashable: {error}"
            ) from None
        if found is None or not all(map(holds, found[0])):
            watch = Watch(self.f, *shape.others())
            result = trace()
            found = watch.finish(), result
            self._traces = dict([*self._traces.items()][-KEPT:]) | {(shape, more): found}
        return found

"""Running a function once on Values, and turning the graph that it makes into instructions."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from micrograd import tree
from micrograd.classic import Handmade
from micrograd.compiler.lowering import LOWERED
from micrograd.compiler.program import SHARED, Builder
from micrograd.custom import Custom
from micrograd.engine import Value, topological_order
from micrograd.ieee import real
from micrograd.op import Scalar
from micrograd.recording import Tape, TraceError, tracing

LIMIT = 3_000_000
"""The most nodes that a trace may have. A long `sum` or `dot` adds one for every 8 operands."""

_KNOWN = {*LOWERED, "identity", "detach", "pow_const", "peak", "sum", "dot", "gated_dot"}


def check_size(nodes: int) -> None:
    if nodes > LIMIT:
        raise TraceError(
            f"the trace is too large: the limit is {LIMIT:,} nodes. Loops are unrolled, so compile "
            "one step and loop over it, or map over the data with mg.vmap"
        )


class Trace(Tape):
    """One trace. `captured` lists the Values that it took from outside, as shared inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.builder = Builder()
        self.captured: list[Value] = []
        self.index: dict[Value, int] = {}
        self.expanded: dict[Value, Scalar] = {}
        self.size, self.thread = 0, threading.get_ident()

    def add(self, node: Any) -> None:
        self.nodes.add(node)
        if threading.get_ident() == self.thread:
            self.size += 1 + len(node._left) // 8 if type(node._left) is tuple else 1
            if self.size > LIMIT:
                check_size(self.size)
            if isinstance(node._rule, Custom):  # now, so that an error points at the user's line
                self.expanded[node] = self._expand(node)

    def __contains__(self, node: object) -> bool:
        """Whether the trace made this node, and has yet to lower it."""
        return node in self.nodes and node not in self.index

    def inputs(self, data: Sequence[float], varies: int) -> list[Value]:
        """New Values that stand for the next inputs."""
        check_size(self.size + len(data))
        values = [Value(x) for x in data]
        self.nodes.update(values)
        return self.bind(values, varies)

    def bind(self, values: list[Value], varies: int) -> list[Value]:
        """Let existing Values stand for the next inputs."""
        self.index.update((value, self.builder.input(varies)) for value in values)
        return values

    def run(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self, tracing.set(self):
            return f(*args, **kwargs)

    def results(
        self, f: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> tuple[list[int], tree.Shape]:
        """Run `f`, and return the instructions for its results, and their shape."""
        leaves, shape = tree.flatten(self.run(f, *args, **kwargs))
        for other in shape.others():
            if not isinstance(other, str | bool | None):
                raise TraceError(
                    "a compiled function must return numbers, or lists, tuples, dicts or arrays "
                    f"of them; got {type(other).__name__} {other!r:.60}"
                )
        return self.lower(leaves), shape

    def lower(self, results: Iterable[Scalar]) -> list[int]:
        """Build the instructions for these Values or numbers."""
        results = [x if isinstance(x, Value) else real(x) for x in results]
        index, builder = self.index, self.builder
        for node in topological_order(results, within=self):
            if node in index:
                continue
            op = node._rule
            if node._role == "constant" and node in self.nodes:
                index[node] = builder.constant(node._data)
            elif op is None or node not in self.nodes:
                self.captured += self.bind([node], SHARED)
            elif op.name in _KNOWN and not isinstance(op, Custom | Handmade):
                index[node] = builder.apply(op.name, *self._indices(node._operands()))
            else:
                inner = (
                    self.expanded[node] if node in self.expanded else self.run(self._expand, node)
                )
                index[node] = self.lower([inner])[0]
        return self._indices(results)

    def _indices(self, operands: Iterable[Scalar]) -> list[int]:
        index, constant = self.index, self.builder.constant
        return [constant(x) if type(x) is float else index[x] for x in operands]

    def _expand(self, node: Any) -> Scalar:
        """The node's value again, made of the ops that its own op is written in."""
        op = node._rule
        try:
            return op.value(*node._operands())
        except TraceError:
            raise
        except TypeError as error:
            raise TraceError(
                f"cannot compile the op {op.name!r}: its value and partials must be written in "
                "ops, with mg.exp in place of math.exp and so on, and joined by mg.primitive"
            ) from error

"""What `fit` minimises: one row's loss, traced with its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from micrograd import adjoints, faults, tree
from micrograd.compiler.guards import Watch, holds
from micrograd.compiler.program import SAMPLE, SHARED
from micrograd.compiler.steps import FEW
from micrograd.compiler.trace import Trace
from micrograd.engine import Value, topological_order
from micrograd.optim import Optimizer

type Function = Callable[..., Any]


class Objective:
    """`loss(model(x), y)` for rows shaped like these, as the program that `Steps` needs."""

    @staticmethod
    def of(
        optimizer: Optimizer, model: Function, loss: Function, x: Any, y: Any, batch: int
    ) -> Objective:
        """The objective from the optimizer's last run if that is still valid, or a new one."""
        key = (model, loss, x.shape, y.shape, batch > FEW, list(optimizer.params))
        last = vars(optimizer).get("_objective")
        if last is None or last.key != key or not all(map(holds, last.guards)):
            last = vars(optimizer)["_objective"] = Objective(key, [*x.flat, *y.flat])
        return last

    def __init__(self, key: tuple[Any, ...], row: list[float]) -> None:
        self.key = key
        self.model, self.loss, x_shape, y_shape, in_lanes, params = key
        self.shape = tree.Shape(tuple, None, tuple(map(_row_shape, (x_shape, y_shape))))
        watch, trace = Watch(self.model, self.loss), Trace()
        trace.bind([*params, Value(0.0)], SHARED)  # the spare one lines up with the loss's total
        *inputs, weight = trace.inputs([*row, 1.0], SAMPLE if in_lanes else SHARED)

        def gradient() -> list[Any]:
            total = weight * self._loss(inputs)
            order = topological_order([total], within=trace.nodes)
            self._check(order, params, trace.nodes)
            terms = adjoints.as_terms(total, [n for n in order if n in trace.nodes], params)
            return [*terms, [(total, 1.0, True)]]

        # Each gradient's terms become the vectors of one total: adjoints, partials and, if they
        # matter, conditions. So a large model needs no node for each parameter's gradient.
        sums = [
            list(zip(*reversed(terms or [(0.0, 0.0, True)])))[: 2 + adjoints.is_gated(terms)]
            for terms in trace.run(gradient)
        ]
        parts = list(dict.fromkeys(x for vectors in sums for vector in vectors for x in vector))
        number = dict(zip(parts, trace.lower(parts))).__getitem__
        totals = [trace.builder.total(*[[*map(number, v)] for v in vectors]) for vectors in sums]
        self.program = trace.builder.finish(totals)
        columns: dict[object, int] = {x: i for i, x in enumerate(inputs)}
        self.demands = [(columns[x], test, text) for x, test, text in trace.demands if x in columns]
        self.captured, self.guards = trace.captured, watch.finish()

    def _loss(self, row: list[Any]) -> Any:
        x, target = tree.unflatten(self.shape, row)
        result = self.loss(self.model(x), target)
        leaves, shape = tree.flatten(result)
        if len(leaves) != 1 or [*shape.others()]:
            raise TypeError(f"the loss of a row must be one number, got {result!r:.60}")
        return leaves[0]

    @staticmethod
    def _check(order: list[Value], params: list[Value], inside: set[object]) -> None:
        trained = set(params)
        earlier = [node for node in order if node._rule is not None and node not in inside]
        if not trained.isdisjoint(topological_order(earlier)):
            raise ValueError(
                "the model uses a Value that was computed from its parameters before the call, and "
                "that would not follow them as they change. Compute it inside the model"
            )
        if trained.isdisjoint(order):
            raise ValueError("the loss does not depend on any of the optimizer's parameters")

    def check_labels(self, table: Any) -> None:
        """Refuse data that a loss would not take, such as a class index out of range."""
        for column, valid, demand in self.demands:
            labels, rows = np.unique(table[:, column], return_index=True)
            if bad := [row for label, row in zip(labels.tolist(), rows) if not valid(label)]:
                raise ValueError(f"row {min(bad)} has {table[min(bad), column]:g}, but {demand}")

    def diagnose(self, table: Any, rows: list[int]) -> str:
        """Run these rows in the engine, to name the op that first left the finite numbers."""
        for row in rows:
            try:
                loss = self._loss([Value(x) for x in table[row]])
            except ValueError as error:
                return f"on row {row}, {error}"
            if fault := faults.first_fault(loss, finite=True):
                return f"on row {row}, {fault[1]}"
        return "the batch's loss or the update overflowed"


def _row_shape(shape: tuple[int, ...]) -> tree.Shape:
    return tree.Shape("array", shape) if shape else tree.NUMBER

"""The view model: the nodes and edges of a folded graph, with all that is to be said of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import hypot
from typing import Literal

from micrograd.engine import Value
from micrograd.viz.boxes import Box, Detail
from micrograd.viz.fold import fold, stem
from micrograd.viz.graph import Graph
from micrograd.viz.network import Layer, Neuron, inputs_of
from micrograd.viz.notation import counted, listed, number, op_text, span, symbol

type Sign = Literal["unknown", "zero", "nan", "positive", "negative", "mixed"]
type Role = Literal["input", "parameter", "op", "output"]

DEAD_SLOPE = 1e-6
"""A neuron is dead if its activation is flatter than this, on every sample."""


@dataclass(frozen=True)
class Amount:
    """One gradient or several, as a size (their norm) and a sign."""

    size: float
    sign: Sign

    @staticmethod
    def of(gradients: Sequence[float | None]) -> Amount:
        """Sum up gradients, of which None is one that has not been computed."""
        known = [g for g in gradients if g is not None]
        if len(known) < len(gradients):
            return Amount(0.0, "unknown")
        if any(g != g for g in known):
            return Amount(float("nan"), "nan")
        signs: tuple[Sign, ...] = ("zero", "positive", "negative", "mixed")
        index = any(g > 0 for g in known) + 2 * any(g < 0 for g in known)
        return Amount(hypot(*known), signs[index])


@dataclass(eq=False)
class Node:
    """A box as it is drawn. `results` are the values that it hands on."""

    id: str
    box: Box
    results: list[Value]
    role: Role
    name: str = ""
    op: str = ""
    notes: list[str] = field(default_factory=list)
    value: str = ""
    gradient: str = ""
    amount: Amount = Amount(0.0, "unknown")
    inside: tuple[Layer | Neuron, ...] = ()
    first_nan: bool = False

    @property
    def result(self) -> Value | None:
        """The value that the node stands for, if there is just one."""
        return self.results[0] if len(self.results) == 1 else None


@dataclass(eq=False)
class Edge:
    """One operand of an op, or else all that one box takes from another."""

    source: Node
    target: Node
    operands: list[Value]
    partial: float | None  # the local derivative, if one number describes the edge
    flow: float | None  # the gradient that it carries, likewise
    amount: Amount
    label: str
    position: int | None = None  # among the operands of a single op


class View:
    """A graph, folded to a size that can be drawn. Each node comes after its operands."""

    def __init__(self, graph: Graph, detail: Detail | None = None) -> None:
        self.graph = graph
        boxes, self.detail = fold(graph, detail)
        self.too_large_for = detail if detail and detail != self.detail else None
        inputs = {box: box.inputs() for box in boxes}
        self._roots = set(graph.roots)
        self._handed_on = self._roots.union(*inputs.values())
        self._homes: dict[Value, tuple[Layer | Neuron, ...]] = {}
        for layer in reversed(graph.layers if self.detail != "layers" else []):
            for n in layer.neurons:
                home = (layer, n) if self.detail == "ops" else (layer,)
                self._homes |= dict.fromkeys(chain(n.parameters, *n.calls), home)
        self.nodes = [self._node(f"n{i}", box) for i, box in enumerate(boxes)]
        self._owner = {v: node for node in self.nodes for v in node.box.values}
        self.edges = [edge for node in self.nodes for edge in self._edges(node, inputs[node.box])]
        if graph.fault:
            self._owner[graph.fault[0]].first_nan = True

    def _node(self, id: str, box: Box) -> Node:
        graph = self.graph
        if box.kind in ("neuron", "layer"):
            results = [call[-1] for neuron in box.neurons for call in neuron.calls]
        else:
            results = [v for v in box.values if v in self._handed_on] or box.values[-1:]
        role: Role = "op"
        if not self._roots.isdisjoint(box.values):
            role = "output"
        elif box.kind == "leaf":
            role = "parameter" if graph.parameters.issuperset(box.values) else "input"
        node = Node(id, box, results, role, value=f"value {span([v._data for v in results])}")

        names = {graph.names.get(v, "") for v in results}
        stems = set(map(stem, names)) if len(names) > 1 else names
        node.name = box.name or (stems.pop() if len(stems) == 1 else "")
        if len(homes := {self._homes.get(v, ()) for v in box.values}) == 1:
            node.inside = homes.pop()
        node.op, node.notes = _describe(box, graph)
        if box.name and node.result is not None:  # a neuron may also have a name of the user's
            given = graph.names.get(node.result, "")
            node.notes += [] if given.startswith(box.name) else [f"output: {given}"]

        weights = [v for n in box.neurons for v in n.parameters] if box.kind == "layer" else []
        gradients = [graph.gradient(v) for v in weights or results]
        node.amount = Amount.of(gradients)
        if node.amount.sign == "unknown":
            node.gradient = "grad ?"
        elif weights:
            node.gradient = f"grad norm {number(node.amount.size, 3)}"
        else:
            node.gradient = f"grad {span([g or 0.0 for g in gradients])}"
        return node

    def _edges(self, node: Node, inputs: list[Value]) -> Iterator[Edge]:
        """An edge an operand for a single op; for any other box, an edge a box that it uses."""
        graph, values = self.graph, node.box.values
        bundled = inputs
        if node.box.kind == "op" and len(values) == 1:
            operands = [(i, v) for i, v in enumerate(values[0]._operands()) if isinstance(v, Value)]
            parallel = Counter(self._owner[v] for _, v in operands)
            partials, flows = graph.partials(values[0]), graph.flows(values[0])
            bundled = [v for v in inputs if parallel[self._owner[v]] > 4]
            for i, v in operands:
                if parallel[self._owner[v]] <= 4:
                    partial = None if partials is None else partials[i] or 0.0
                    flow = None if flows is None else flows[i]
                    label = "?" if partial is None else number(partial)
                    amount = Amount.of([flow])
                    yield Edge(self._owner[v], node, [v], partial, flow, amount, label, i)
        if bundled:
            yield from self._bundles(node, bundled)

    def _bundles(self, node: Node, inputs: list[Value]) -> Iterator[Edge]:
        graph, values = self.graph, node.box.values
        flows: dict[Value, float] = dict.fromkeys(inputs, 0.0)
        unknown: set[Value] = set()
        for value in values:
            if value._rule and not flows.keys().isdisjoint(operands := value._operands()):
                if (sent := graph.flows(value)) is None:
                    unknown.update(operands)
                for operand, flow in zip(operands, sent or ()):
                    if operand in flows:
                        flows[operand] += flow
        slopes = {} if node.result is None else _slopes(node.result, values, graph)
        partials: dict[Node, list[float]] = {}  # those of a stack of ops, by their source
        for value in values if node.box.kind == "op" else ():
            for operand, partial in zip(value._operands(), graph.partials(value) or ()):
                if operand in flows:
                    partials.setdefault(self._owner[operand], []).append(partial or 0.0)
        by_source: dict[Node, list[Value]] = {}
        for v in inputs:
            by_source.setdefault(self._owner[v], []).append(v)
        for source, group in by_source.items():
            carried = [None if v in unknown else flows[v] for v in group]
            edge = Edge(source, node, group, None, None, Amount.of(carried), "")
            if len(group) == 1:
                edge.flow = carried[0]
            if source in partials and not slopes:
                edge.label = span(partials[source])
            elif slopes:
                edge.label = span([slopes.get(v, 0.0) for v in group])
                edge.partial = slopes.get(group[0], 0.0) if len(group) == 1 else None
            yield edge


def _slopes(result: Value, values: Sequence[Value], graph: Graph) -> dict[Value, float]:
    """The derivatives of a result through these values alone; empty if a rule is missing."""
    slopes = {result: 1.0}
    for value in reversed(values):
        if value._rule and value in slopes:
            if (partials := graph.partials(value)) is None:
                return {}
            for operand, partial in zip(value._operands(), partials):
                if partial is not None and type(operand) is not float:
                    slopes[operand] = slopes.get(operand, 0.0) + slopes[value] * partial
    return slopes


def _describe(box: Box, graph: Graph) -> tuple[str, list[str]]:
    """What a box does, and notes that count what it holds."""
    if box.kind in ("neuron", "layer"):
        return _describe_neurons(box, graph)
    notes = []
    if box.copies > 1:
        batch = any(len(layer.neurons[0].calls) == box.copies for layer in graph.layers)
        leaves = "parameters" if graph.parameters.issuperset(box.values) else "inputs"
        what = leaves if box.kind == "leaf" else "samples" if batch else "alike"
        notes.append(f"{box.copies:,} {what}")
    if box.kind == "leaf":
        return "", notes
    if box.kind == "sum":
        return "sum", [counted(len(box.values) // box.copies, "addition"), *notes]
    if box.kind == "op":
        return op_text(box.values, graph.names), notes
    ops = {v._rule.name: v for v in box.values if v._rule}
    inputs = sum(v._rule is None for v in box.values)
    notes = [listed([symbol(v) for v in ops.values()])] if ops else []
    notes += [counted(len(box.neurons), "neuron")] if box.neurons else []
    notes += [f"and {inputs:,} of their inputs"] if inputs else []
    return counted(len(box.values) - inputs, "op"), notes


def _describe_neurons(box: Box, graph: Graph) -> tuple[str, list[str]]:
    calls = [call for neuron in box.neurons for call in neuron.calls]
    kinds = set(map(_activation, calls))
    activation = kinds.pop() if len(kinds) == 1 else "mixed"
    dead = sum(all(_is_flat(call, graph) for call in neuron.calls) for neuron in box.neurons)
    parameters = [v for neuron in box.neurons for v in neuron.parameters]
    shared = "" if set(box.values).issuperset(parameters) else "shared "
    notes = [counted(len(parameters), f"{shared}parameter")]
    if constants := [number(v) for v in inputs_of(calls[0][0]) if type(v) is float]:
        few = len(constants) <= 3 and box.copies == 1
        notes.append(f"x = {listed(constants)}" if few else counted(len(constants), "input"))
    if box.copies > 1:
        notes[1:] = [", ".join([*notes[1:], counted(box.copies, "sample")])]
    if box.kind == "neuron":
        return "", [f"{activation}, {notes[0]}", *notes[1:]] + ["dead"] * dead
    share = f"{dead / len(box.neurons):.0%} dead"
    return "", [counted(len(box.neurons), f"{activation} neuron"), *notes, share]


def _activation(call: list[Value]) -> str:
    return "linear" if len(call) == 1 else symbol(call[1]) if len(call) == 2 else "custom"


def _is_flat(call: list[Value], graph: Graph) -> bool:
    slopes = _slopes(call[-1], call[1:], graph)
    return bool(slopes) and abs(slopes.get(call[0], 0.0)) < DEAD_SLOPE

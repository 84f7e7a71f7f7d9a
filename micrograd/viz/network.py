"""Finding neurons and layers in a graph, with no model at hand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from micrograd.engine import Value, topological_order
from micrograd.op import Scalar


@dataclass(eq=False)
class Neuron:
    """One neuron. It has a call a sample, which lists the nodes from weighted sum to output."""

    weights: tuple[Scalar, ...]
    bias: tuple[Scalar, ...]
    calls: list[list[Value]] = field(default_factory=list)
    name: str = ""

    @property
    def parameters(self) -> list[Value]:
        """The weights and bias that are leaves."""
        return [v for v in self.weights + self.bias if type(v) is not float and v._rule is None]


@dataclass(eq=False)
class Layer:
    """Neurons that share their inputs."""

    depth: int
    neurons: list[Neuron] = field(default_factory=list)
    name: str = ""


def inputs_of(weighted_sum: Value) -> tuple[Scalar, ...]:
    """The inputs among the operands of a neuron's weighted sum."""
    operands = weighted_sum._operands()
    return operands[len(operands) // 2 : len(operands) // 2 * 2]


def find_layers(order: Sequence[Value], roots: Sequence[Value]) -> list[Layer]:
    """The graph's layers, first to last. One that runs again on its own results counts again."""
    if not any(node._role == "neuron" for node in order):
        return []
    depth: dict[Scalar, int] = {}  # the number of neurons on the deepest path to a node
    source: dict[Scalar, Value] = {}  # the weighted sum on which alone a node depends
    regions: dict[Value, list[Value]] = {}  # those nodes, for each weighted sum
    uses = Counter[Scalar](roots)
    neuron_at: dict[Scalar, Neuron] = {}
    neurons: dict[tuple[Any, ...], Neuron] = {}
    layers: dict[tuple[Any, ...], Layer] = {}
    layer_fed_by: dict[tuple[Scalar, ...], Layer] = {}

    for node in order:
        operands = node._operands()
        if node._role == "neuron":
            inputs = inputs_of(node)
            if (layer := layer_fed_by.get(inputs)) is None:
                # Inputs from the same neurons make the same layer, whichever the sample.
                key = tuple(neuron_at.get(source.get(v), v) for v in inputs)
                before = max(depth.get(v, 0) for v in inputs)
                layer = layer_fed_by[inputs] = layers.setdefault(key, Layer(before + 1))
            weights, bias = operands[: len(inputs)], operands[2 * len(inputs) :]
            new = Neuron(weights, bias)
            neuron_at[node] = neurons.setdefault((layer.depth, weights, bias), new)
            if neuron_at[node] is new:
                layer.neurons.append(new)
            depth[node], source[node], regions[node] = layer.depth, node, [node]
        elif values := [v for v in operands if type(v) is not float]:
            uses.update(values)
            depth[node] = max(depth.get(v, 0) for v in values)
            if (first := source.get(values[0])) is not None and all(
                source.get(v) is first for v in values
            ):
                source[node] = first
                regions[first].append(node)

    fed = set[Scalar]().union(*layer_fed_by)
    for weighted_sum, region in regions.items():
        neuron_at[weighted_sum].calls.append(_through_activation(region, fed, uses))
    return sorted((layer for layer in layers.values() if layer.neurons), key=lambda x: x.depth)


def _through_activation(
    region: list[Value], fed: set[Scalar], uses: Counter[Scalar]
) -> list[Value]:
    """The part of a region that is the neuron: its weighted sum, and then its activation."""
    for node in reversed(region):
        if node in fed:  # what the next layer takes is the output
            return topological_order([node], within=set(region[1:]))
    # No neuron follows, so stop where all paths first meet, unless that looks like part of a loss.
    open_edges = uses[region[0]]
    for i, node in enumerate(region[1:], 2):
        operands = node._operands()
        constants = sum(type(v) is float for v in operands)
        open_edges -= len(operands) - constants
        if open_edges == 0:
            return region[: 1 if constants or node._op in ("+", "-", "neg") else i]
        open_edges += uses[node]
    return region[:1]

"""Boxes, the things that a picture draws. Every value of a graph is in exactly one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from micrograd.engine import Value
from micrograd.viz.graph import Graph
from micrograd.viz.network import Neuron

type Detail = Literal["ops", "neurons", "layers"]
type Kind = Literal["leaf", "op", "neuron", "layer", "sum", "ops"]


@dataclass(eq=False, slots=True)
class Box:
    """Values drawn as one. With `copies` above 1 it is a stack of look-alikes."""

    kind: Kind
    values: list[Value]
    operands: list[Box] = field(default_factory=list)
    copies: int = 1
    neurons: Sequence[Neuron] = ()
    name: str = ""

    def inputs(self) -> list[Value]:
        """The values outside the box that it uses. A neuron's weights count as its own."""
        inside = set(self.values).union(*(neuron.parameters for neuron in self.neurons))
        used = dict.fromkeys(chain.from_iterable(v._operands() for v in self.values))
        return [v for v in used if type(v) is not float and v not in inside]


def make_boxes(graph: Graph, detail: Detail) -> list[Box]:
    """A box for each neuron or layer, if the detail asks for them, and for each other value."""
    units: list[Box] = []
    for layer in graph.layers:
        if detail == "layers":
            units.append(Box("layer", [], neurons=layer.neurons, name=layer.name))
        elif detail == "neurons":
            units += (Box("neuron", [], neurons=[n], name=n.name) for n in layer.neurons)
    owner: dict[Value, Box] = {}
    for box in reversed(units):  # so that shared weights stay with their first user
        box.copies = max(len(neuron.calls) for neuron in box.neurons)
        for neuron in box.neurons:
            owner |= dict.fromkeys(chain(neuron.parameters, *neuron.calls), box)

    boxes = []
    for value in graph.order:
        if value in owner:
            owner[value].values.append(value)
        else:
            operands = [owner[v] for v in value._operands() if type(v) is not float]
            owner[value] = box = Box("op" if value._rule else "leaf", [value], operands)
            boxes.append(box)
    for box in units:
        box.operands = list(dict.fromkeys(owner[v] for v in box.inputs()))
    return _in_order([*units, *boxes]) if units else boxes


def merge(boxes: list[Box], groups: Iterable[tuple[Kind, int, list[Box]]]) -> list[Box]:
    """Replace each group, given as (kind, copies, members), with one box."""
    new: dict[Box, Box] = {}
    for kind, copies, members in groups:
        operands = [operand for member in members for operand in member.operands]
        box = Box(kind, [v for member in members for v in member.values], operands, copies)
        box.neurons = [neuron for member in members for neuron in member.neurons]
        new |= dict.fromkeys(members, box)
    if not new:
        return boxes
    boxes = list(dict.fromkeys(new.get(box, box) for box in boxes))
    merged = set(new.values())
    for box in boxes:
        box.operands = [new.get(operand, operand) for operand in box.operands]
        if box in merged:
            box.operands = [x for x in dict.fromkeys(box.operands) if x is not box]
    return _in_order(boxes)


def _in_order(boxes: list[Box]) -> list[Box]:
    """The boxes, each after its operands."""
    order: list[Box] = []
    seen: set[Box] = set()
    path: list[Box] = []
    waiting: list[Iterator[Box]] = [iter(boxes)]
    while waiting:
        for box in waiting[-1]:
            if box not in seen:
                seen.add(box)
                path.append(box)
                waiting.append(iter(box.operands))
                break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order

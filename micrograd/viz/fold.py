"""Folding a graph of any size into few enough boxes to lay out and to read."""

import re
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

from micrograd.viz.boxes import Box, Detail, Kind, make_boxes, merge
from micrograd.viz.graph import Graph

DETAILS: tuple[Detail, ...] = ("ops", "neurons", "layers")


class Size(NamedTuple):
    """A limit on a picture: its boxes, its edges, its longest path of ops, its tallest layer."""

    boxes: int
    edges: int
    depth: int
    height: int

    def admits(self, boxes: list[Box]) -> bool:
        """Whether these boxes are within the limit."""
        if len(boxes) > self.boxes or sum(len(set(b.operands)) for b in boxes) > self.edges:
            return False
        depth: dict[Box, int] = {}
        for box in boxes:
            depth[box] = (box.kind == "op") + max([0, *(depth.get(x, 0) for x in box.operands)])
        return max(depth.values()) <= self.depth


LEGIBLE = Size(40, 64, 24, 10)
TOLERABLE = Size(120, 200, 40, 120)  # for a graph in which nothing more folds naturally
ON_REQUEST = Size(500, 800, 250, 500)  # about what Graphviz lays out in a few seconds


def fold(graph: Graph, detail: Detail | None) -> tuple[list[Box], Detail]:
    """The boxes to draw, each after its operands, and the finest detail at which they fit."""
    if detail is not None and detail not in DETAILS:
        raise ValueError(f"detail must be None or one of {list(DETAILS)}, got {detail!r}")
    size = ON_REQUEST if detail else LEGIBLE
    heights = {
        "ops": [sum(len(n.weights + n.bias) for n in layer.neurons) for layer in graph.layers],
        "neurons": [len(layer.neurons) for layer in graph.layers],
        "layers": [],
    }
    levels = DETAILS[DETAILS.index(detail or "ops") :]
    for level in levels if graph.layers else levels[:1]:
        if sum(heights[level]) > size.boxes or max(heights[level], default=0) > size.height:
            continue
        boxes = make_boxes(graph, level)
        wide = any(box.kind == "layer" and len(box.operands) > 4 for box in boxes)
        if wide or any(box.copies > 1 for box in boxes) or not size.admits(boxes):
            boxes = _stack_alike(_fold_sums(boxes, graph), graph)
        if not size.admits(boxes):
            boxes = _fold_chains(boxes, graph)
        if size.admits(boxes):
            return boxes, level
    return boxes if TOLERABLE.admits(boxes) else _fold_middle(boxes, graph), level


def _outputs(boxes: list[Box], graph: Graph) -> list[Box]:
    roots = set(graph.roots)
    return [box for box in boxes if not roots.isdisjoint(box.values)]


def _uses(boxes: list[Box], graph: Graph) -> Counter[Box]:
    """How many boxes use each box. Being an output counts as a use."""
    return Counter([x for box in boxes for x in set(box.operands)] + _outputs(boxes, graph))


def _fold_sums(boxes: list[Box], graph: Graph) -> list[Box]:
    """Make one box of each run of additions, such as Python's `sum` leaves."""
    additions = {
        box: None
        for box in boxes
        if (op := box.values[0]._rule) and box.kind == "op" and op.symbol in ("+", "-")
    }
    uses = _uses(boxes, graph) if additions else Counter()
    runs: dict[Box, list[Box]] = {}
    last: dict[Box, Box] = {}
    for box in reversed(additions):
        runs.setdefault(end := last.get(box, box), []).append(box)
        last |= {x: end for x in box.operands if uses[x] == 1}
    return merge(boxes, (("sum", 1, run[::-1]) for run in runs.values() if len(run) >= 3))


def _stack_alike(boxes: list[Box], graph: Graph) -> list[Box]:
    """Lay operands that were computed alike on top of each other, as the samples of a batch are."""
    top = Box("sum", [], _outputs(boxes, graph))
    if all(len(box.operands) < 3 for box in [top, *boxes]):
        return boxes
    shapes = _shapes(boxes, graph)
    stack_of: dict[Box, list[Box]] = {}
    stacks: list[tuple[Kind, int, list[Box]]] = []
    done: set[Box] = set()
    for box in [top, *reversed(boxes)]:
        members = stack_of.get(box, [box])
        if members[0] in done or (len(members) == 1 and len(box.operands) < 3):
            continue
        done.add(members[0])
        places: dict[Hashable, dict[Box, None]] = {}
        for member in members:
            for i, operand in enumerate(member.operands):
                place = _place(member, i, graph), shapes[operand]
                places.setdefault(place, {})[operand] = None
        for alike in places.values():
            stack = [operand for operand in alike if operand not in stack_of]
            if len(stack) >= (2 if len(members) > 1 else 3):
                stack_of |= dict.fromkeys(stack, stack)
                stacks.append((stack[0].kind, len(stack), stack))
    return merge(boxes, stacks)


def _shapes(boxes: list[Box], graph: Graph) -> dict[Box, int]:
    """Equal numbers for boxes that apply the same ops to the same neurons, or to any other leaves.

    Boxes of one shape are equally far from the leaves, so stacking them makes no cycle.
    """
    weights = graph.parameters if graph.layers else ()
    numbers: dict[Hashable, int] = {}
    shapes: dict[Box, int] = {}
    for box in boxes:
        value = box.values[-1]
        key: Hashable = box
        if not box.neurons and value not in weights:
            op = value._rule and value._rule.name
            constants = tuple([type(v) is float for v in value._operands()])
            key = box.kind, op, constants, tuple([shapes.get(x) for x in box.operands])
        shapes[box] = numbers.setdefault(key, len(numbers))
    return shapes


def _place(box: Box, i: int, graph: Graph) -> Hashable:
    """The part that an operand plays. All the terms of a sum play the same one."""
    if box.kind == "op" and (op := box.values[0]._rule):
        if op.name == "dot" and box.values[0]._role != "neuron":
            operands = box.values[0]._operands()
            return i // (len(operands) // 2 or 1)
        if op.name not in ("sum", "logsumexp", "cross_entropy", "peak"):
            return i
    operand = box.operands[i]
    return stem(graph.names.get(operand.values[0], "")) if operand.kind == "leaf" else ""


def stem(name: str) -> str:
    """A name without its indices, which it shares with its siblings: `x[…]` for `x[3]`."""
    return re.sub(r"\d+", "…", name)


def _fold_chains(boxes: list[Box], graph: Graph) -> list[Box]:
    """Fold all but the ends of each long run in which a box feeds only the next."""
    uses = _uses(boxes, graph)
    runs: dict[Box, list[Box]] = {}  # by their last box
    for box in boxes:
        if box.kind != "leaf":
            before = {x for x in box.operands if x.kind != "leaf"}
            linked = len(before) == 1 and uses[previous := before.pop()] == 1
            runs[box] = runs.pop(previous, []) if linked else []
            runs[box].append(box)
    groups: list[tuple[Kind, int, list[Box]]] = []
    for run in runs.values():
        if len(run) >= (LEGIBLE.boxes if any(box.neurons for box in run) else 10):
            middle = run[2:-2]
            leaves = Counter(x for b in middle for x in dict.fromkeys(b.operands) if not x.operands)
            own = [x for x, n in leaves.items() if n == uses[x] and x.kind == "leaf"]
            groups.append(("ops", 1, (own if len(own) > 3 else []) + middle))
    return merge(boxes, groups)


def _fold_middle(boxes: list[Box], graph: Graph) -> list[Box]:
    """The last resort: keep the first boxes, the last, and some named leaves; fold the rest."""
    uses = Counter(x for box in boxes for x in set(box.operands))
    ready = deque(box for box in boxes if not uses[box])
    last: list[Box] = []
    while ready and len(last) < 5:
        last.append(ready.popleft())
        for operand in dict.fromkeys(last[-1].operands):
            uses[operand] -= 1
            if not uses[operand]:
                ready.append(operand)
    named = [box for box in boxes if box.kind == "leaf" and box.values[0] in graph.names]
    kept = {*boxes[:5], *named[:10], *last}
    return merge(boxes, [("ops", 1, [box for box in boxes if box not in kept])])

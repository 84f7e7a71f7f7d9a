"""`explore`: a page that steps through both passes.

Every number and sentence on the page is made here, from the engine's results. The script in
`page.js` only shows them.
"""

import html
import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from micrograd.engine import Value
from micrograd.viz import rules
from micrograd.viz.boxes import Detail
from micrograd.viz.dot import draw
from micrograd.viz.graph import Differentiated
from micrograd.viz.names import Names, fresh_names
from micrograd.viz.notation import counted, factor, listed, number
from micrograd.viz.view import Edge, Node, View

type Row = tuple[str, str]
"""A line of the page's panel: a caption and its text."""


def explore(root: Value, *, names: Names = None, detail: Detail | None = None) -> Page:
    """An interactive page for a Value's forward and backward pass. It needs no `backward()`.

    `names` and `detail` are as in `draw_dot`.
    """
    view = View(Differentiated(root, names), detail)
    story = _Story(view)
    svg = draw(view).pipe(encoding="utf-8")
    assets = files("micrograd.viz")
    template = Template((assets / "page.html").read_text(encoding="utf-8"))
    return Page(
        template.substitute(
            style=(assets / "page.css").read_text(encoding="utf-8"),
            script=(assets / "page.js").read_text(encoding="utf-8"),
            svg=svg[svg.index("<svg") :],
            story=json.dumps(story.record()).replace("<", "\\u003c"),
        )
    )


class Page:
    """One HTML document, in `.html`, that needs no server or network. It shows in a notebook."""

    def __init__(self, document: str) -> None:
        self.html = document

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return "<a page to show in a notebook, or to .save('page.html')>"

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's ids, styles and keys apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            'title="Backpropagation, step by step" style="width:100%;height:620px;border:0">'
            "</iframe>"
        )


class _Story:
    """What the page says at each step, and about each node. It names the nodes that need it."""

    def __init__(self, view: View) -> None:
        self.view, self.graph = view, view.graph
        taken = {node.name for node in view.nodes}
        fresh = fresh_names(taken)
        self.into: dict[Node, list[Edge]] = {node: [] for node in view.nodes}
        self.out_of: dict[Node, list[Edge]] = {node: [] for node in view.nodes}
        for edge in view.edges:
            self.into[edge.target].append(edge)
            self.out_of[edge.source].append(edge)
        self.output = next(node for node in view.nodes if node.role == "output")
        for node in view.nodes:
            node.name = node.name or (
                "out" if node is self.output and "out" not in taken else next(fresh)
            )
        self.names = {v: node.name for node in view.nodes if (v := node.result) is not None}

    def record(self) -> dict[str, Any]:
        """The steps, nodes and edges, as the script takes them."""
        ids = {edge: f"e{i}" for i, edge in enumerate(self.view.edges)}
        start = {
            "phase": "start",
            "title": "The inputs are set",
            "rows": [
                ("forward", "Each op computes its value from its operands."),
                ("backward", "Each edge passes back upstream gradient × local derivative."),
                ("at any time", "Click a node to see where its gradient comes from."),
            ],
        }
        return {
            "steps": [start, *self._forward(ids), *self._backward(ids)],
            "nodes": {
                node.id: {
                    "name": node.name,
                    "given": node.box.kind == "leaf",
                    "firstNan": node.first_nan and node.box.kind != "leaf",
                    "value": node.value,
                    "gradient": node.gradient,
                    "rows": self._sum_over_consumers(node),
                }
                for node in self.view.nodes
            },
            "edges": {id: [edge.source.id, edge.target.id] for edge, id in ids.items()},
        }

    def _forward(self, ids: dict[Edge, str]) -> Iterator[dict[str, Any]]:
        for node in self.view.nodes:
            if node.box.kind == "leaf":
                continue
            if (value := _single_op(node)) is not None:
                numbers = rules.definition(value, [""] * len(value._operands()))
                rows = [self._definition(node, value)]
                rows.append(("value", f"{numbers} = {number(value._data)}"))
            else:
                rows = [_folded(node), ("value", node.value.removeprefix("value "))]
            yield {
                "phase": "forward",
                "title": f"Compute {node.name}",
                "node": node.id,
                "edges": [ids[edge] for edge in self.into[node]],
                "rows": rows + self._fault(node),
            }

    def _backward(self, ids: dict[Edge, str]) -> Iterator[dict[str, Any]]:
        out = self.names.get(self.graph.roots[0], self.output.name)
        yield {
            "phase": "backward",
            "title": f"Start at {out}",
            "node": self.output.id,
            "gradient": self.output.gradient,
            "rows": [("gradient", f"∂{out}/∂{out} = 1")],
        }
        arrived: dict[Node, list[Edge]] = {node: [] for node in self.view.nodes}
        for target in reversed(self.view.nodes):
            for edge, rule in zip(self.into[target], self._rules(target)):
                source = edge.source
                arrived[source].append(edge)
                flows = [e.flow for e in arrived[source] if _is_scalar(e) and e.flow is not None]
                waiting = len(self.out_of[source]) - len(arrived[source])
                rows = [*rule, *self._arithmetic(edge)]
                if _is_scalar(edge):
                    rows.append(self._running_sum(source, flows, waiting))
                elif not waiting:
                    rows.append(_summary(source))
                so_far = f"grad {number(sum(flows))}" if flows else "grad ?"
                yield {
                    "phase": "backward",
                    "title": f"From {target.name} back to {source.name}",
                    "node": source.id,
                    "edges": [ids[edge]],
                    "gradient": so_far if waiting else source.gradient,
                    "partial": waiting > 0,
                    "rows": rows + self._fault(target),
                }

    def _symbols(self, node: Node, value: Value) -> list[str]:
        """Names for an op's result and then its operands. Within a neuron, short ones do."""
        prefix = f"{node.inside[-1].name}." if node.inside else ""
        operands = value._operands()
        names = [self.names.get(v) or self.graph.names.get(v, "") for v in operands]
        if value._role == "neuron":
            n = len(operands) // 2
            names[n : 2 * n] = [f"x{i}" if "." in x else x for i, x in enumerate(names[n : 2 * n])]
        return [name.removeprefix(prefix) for name in (node.name, *names)]

    def _definition(self, node: Node, value: Value) -> Row:
        out, *names = self._symbols(node, value)
        return "op", f"{out} = {rules.definition(value, names)}"

    def _rules(self, node: Node) -> Iterator[list[Row]]:
        """For each edge into a node, the op and the rule behind its local derivative."""
        if (value := _single_op(node)) is None:
            yield from ([_folded(node)] for _ in self.into[node])
            return
        out, *names = self._symbols(node, value)
        formulas = rules.derivatives(value, out, names)
        for edge in self.into[node]:
            rows = [self._definition(node, value)]
            if formulas is None:
                rows.append(("rule", "the op's own code, which gives only numbers"))
            elif (i := edge.position) is not None:
                repeated = sum(v is edge.operands[0] for v in value._operands()) > 1
                which = f", as operand {i + 1}" if repeated else ""
                by = names[i] or edge.source.name
                rows.append(("rule", f"∂{out}/∂{by} = {formulas[i]}{which}"))
            yield rows

    def _arithmetic(self, edge: Edge) -> list[Row]:
        if (product := self._product(edge)) is not None:
            return [("upstream × local", product)]
        rows = [("local derivatives", edge.label)] if edge.label else []
        return [*rows, ("passed back", _carried(edge))]

    def _product(self, edge: Edge) -> str | None:
        """upstream gradient × local derivative = flow, for an edge that has one of each."""
        result = edge.target.result
        if result is None or edge.partial is None or edge.flow is None:
            return None
        upstream = self.graph.gradient(result) or 0.0
        product = f"{number(upstream)} × {factor(edge.partial)}"
        if edge.flow == 0 and upstream * edge.partial != 0:  # such as inf × 0 at a dead ReLU
            return f"{product}, but nothing flows here: 0"
        return f"{product} = {number(edge.flow)}"

    def _running_sum(self, node: Node, flows: list[float], waiting: int) -> Row:
        total = number(sum(flows))
        if len(flows) > 1:
            total = f"{number(sum(flows[:-1]))} + {factor(flows[-1])} = {total}"
        note = f", with {counted(waiting, 'edge')} to come" if waiting else ""
        caption = "running sum" if len(self.out_of[node]) > 1 else "gradient"
        return caption, f"∂{self.output.name}/∂{node.name} = {total}{note}"

    def _sum_over_consumers(self, node: Node) -> list[Row]:
        edges = self.out_of[node]
        rows = [(f"from {e.target.name}", self._product(e) or _carried(e)) for e in edges]
        if node.result is None or node.box.kind == "layer":
            return [_folded(node), *rows, _summary(node), *self._fault(node)]
        terms = [factor(e.flow) for e in edges if _is_scalar(e) and e.flow is not None]
        total = number(self.graph.gradient(node.result) or 0.0)
        total = f"{' + '.join(terms)} = {total}" if len(terms) > 1 else total
        caption = "sum" if len(terms) > 1 else "gradient"
        return [*rows, (caption, f"∂{self.output.name}/∂{node.name} = {total}"), *self._fault(node)]

    def _fault(self, node: Node) -> list[Row]:
        return [("first nan", self.graph.fault[1])] if self.graph.fault and node.first_nan else []


def _single_op(node: Node) -> Value | None:
    return node.box.values[0] if node.box.kind == "op" and node.box.copies == 1 else None


def _is_scalar(edge: Edge) -> bool:
    """Whether the edge adds one number to the one gradient that its source shows."""
    source = edge.source
    return len(edge.operands) == 1 and edge.operands[0] is source.result


def _folded(node: Node) -> Row:
    return "folded", listed([text for text in (node.op, *node.notes) if text], 8)


def _summary(node: Node) -> Row:
    return f"parameters of {node.name}" if node.box.kind == "layer" else node.name, node.gradient


def _carried(edge: Edge) -> str:
    if edge.flow is not None:
        return number(edge.flow)
    return f"{counted(len(edge.operands), 'gradient')}, of norm {number(edge.amount.size)}"

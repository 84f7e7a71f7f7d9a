"""`draw_dot`: a view as DOT.

All text stands on a fill of its own and all lines are mid-tones, so that a picture with no
background reads on light and dark pages alike.
"""

import html
from collections.abc import Callable, Iterable
from math import inf, log10

import graphviz

from micrograd.engine import Value
from micrograd.viz.boxes import Detail
from micrograd.viz.graph import Graph
from micrograd.viz.names import Names
from micrograd.viz.network import Layer, Neuron
from micrograd.viz.render import Picture
from micrograd.viz.view import Amount, Edge, Node, Role, Sign, View

INK, GREY, PAPER = "#1f2328", "#59636e", "#f6f8fa"

# The line, its style, and the text. Blue against orange survives every common colour blindness.
SIGNS: dict[Sign, tuple[str, str, str]] = {
    "positive": ("#2b83cb", "solid", "#0a5c9e"),
    "negative": ("#dd6b10", "solid", "#a34700"),
    "mixed": ("#7d8590", "solid", GREY),
    "zero": ("#8c959f", "dotted", GREY),
    "unknown": ("#8c959f", "dashed", GREY),
    "nan": ("#d6409f", "dashed", "#b0157a"),
}

ROLES: dict[Role, dict[str, str]] = {
    "input": {"fillcolor": "#d9f2e3", "color": "#3d9464", "style": "filled"},
    "parameter": {"fillcolor": "#e9e1fa", "color": "#8a6fd1", "style": "filled", "shape": "note"},
    "op": {"fillcolor": "#ffffff", "color": "#8c959f"},
    "output": {"fillcolor": "#fff1b8", "color": "#b08800", "penwidth": "2.5"},
}

SYMMETRIC = {"add", "mul", "sum", "dot", "maximum", "minimum", "logsumexp"}
"""Ops whose edges may arrive in any order, if that saves a crossing."""

PORTS = {"LR": ("e", "w"), "RL": ("w", "e"), "TB": ("s", "n"), "BT": ("n", "s")}
"""For each direction, the side at which an edge leaves a node and that at which it arrives."""

type Scale = Callable[[Amount], float]


def draw_dot(
    root: Value | Iterable[Value],
    format: str = "svg",
    rankdir: str = "LR",
    *,
    names: Names = None,
    detail: Detail | None = None,
) -> graphviz.Digraph:
    """Draw the graph behind a Value, or behind several, with the gradients now in `.grad`.

    `names` maps names to Values, lists of them and models; `locals()` will do. `detail` is "ops",
    "neurons" or "layers", and by default the finest that stays legible. `rankdir` is the direction
    of the forward pass: "LR", "TB", "RL" or "BT".
    """
    if rankdir not in PORTS:
        raise ValueError(f"rankdir must be 'LR', 'TB', 'RL' or 'BT', got {rankdir!r}")
    view = View(Graph(root, names), detail)
    picture = draw(view, format, rankdir)
    picture.graph_attr["label"] = _legend(view)
    return picture


def draw(view: View, format: str = "svg", rankdir: str = "LR") -> Picture:
    """The view's nodes and edges. In SVG they have the ids `n0`, `n1`, … and `e0`, `e1`, …"""
    font = {"fontname": "Arial,Helvetica,sans-serif", "fontcolor": INK}
    picture = Picture(
        format=format,
        graph_attr=font
        | {"rankdir": rankdir, "bgcolor": "transparent", "fontsize": "11", "pad": "0.15"}
        | {"nodesep": "0.16", "ranksep": "0.28"},
        node_attr=font
        | {"shape": "box", "style": "rounded,filled", "fontsize": "12", "penwidth": "1.2"}
        | {"margin": "0.09,0.04", "width": "0.6"},
        edge_attr=font | {"fontsize": "11", "arrowsize": "0.6"},
    )
    _add_nodes(picture, view)
    _add_edges(picture, view, rankdir)
    return picture


def _add_nodes(picture: Picture, view: View) -> None:
    bars = _log_scale([node.amount for node in view.nodes if node.box.kind == "layer"])
    clusters: dict[Layer | Neuron, tuple[graphviz.Digraph, graphviz.Digraph]] = {}
    for node in view.nodes:
        parent, prefix = picture, ""
        for group in node.inside:
            if group not in clusters:
                clusters[group] = parent, _cluster(f"cluster{len(clusters)}", group, prefix)
            parent, prefix = clusters[group][1], f"{group.name}."
        if node.box.kind == "leaf":  # inside its neuron, a weight would block the way of the inputs
            parent = picture
        parent.node(node.id, _label(node, prefix, bars), id=node.id, **_style(node))
    for kind in Neuron, Layer:  # a cluster is copied into its parent, so it must be complete
        for group, (parent, cluster) in clusters.items():
            if isinstance(group, kind):
                parent.subgraph(cluster)


def _add_edges(picture: Picture, view: View, rankdir: str) -> None:
    widths = _log_scale([edge.amount for edge in view.edges])
    into_neurons: dict[tuple[Layer | Neuron, ...], list[Edge]] = {}
    for edge in view.edges:
        if edge.target.box.kind == "neuron":
            into_neurons.setdefault(edge.target.inside, []).append(edge)
    if into_neurons:  # between layers, straight lines read better than curves
        picture.graph_attr.update(splines="false", nodesep="0.25", ranksep="0.5")
        picture.graph_attr["remincross"] = "false"  # it would shuffle the neurons
    for i, edge in enumerate(view.edges):
        colour, style, _ = SIGNS[edge.amount.sign]
        width = 1.3 + 3.2 * widths(edge.amount)
        attributes = {"id": f"e{i}", "color": colour, "style": style, "penwidth": f"{width:.2f}"}
        label = _card(_text(edge.label, size=10), colour, 2) if edge.label else None
        if edge.target.box.kind == "neuron":
            tail, head = PORTS[rankdir]
            attributes |= {"tailport": tail, "headport": head, "minlen": "6"}
            end = _roomy_end(into_neurons[edge.target.inside], rankdir)
            if label and end:
                attributes |= {f"{end}label": label, "labelangle": "0", "labeldistance": "6"}
            elif label:
                attributes["tooltip"] = f"local derivative {edge.label}"
            label = None
        picture.edge(edge.source.id, edge.target.id, label, **attributes)


def _roomy_end(edges: list[Edge], rankdir: str) -> str | None:
    """The end at which the straight edges into a layer have room for labels, if either has."""
    if len({edge.source for edge in edges}) == len(edges):
        return "tail"
    if len({edge.target for edge in edges}) == len(edges):
        return "head"
    return "head" if len(edges) <= 6 and rankdir in ("LR", "RL") else None


def _log_scale(amounts: list[Amount]) -> Scale:
    """A function that gives the largest amount 1, and each power of ten below it a step less."""
    logs = [log10(amount.size) for amount in amounts if 0 < amount.size < inf] or [0.0]
    top = max(logs)
    decades = max(top - min(logs), 2.0)

    def scale(amount: Amount) -> float:
        if amount.sign == "nan":
            return 0.4
        return min(1.0, 1 + (log10(amount.size) - top) / decades) if amount.size else 0.0

    return scale


def _style(node: Node) -> dict[str, str]:
    style = dict(ROLES[node.role])
    if node.box.copies > 1 or node.box.kind in ("sum", "ops"):
        style |= {"shape": "box3d", "style": "filled", "margin": "0.12,0.09"}
    if (op := node.box.values[0]._rule) and node.box.kind == "op" and op.name not in SYMMETRIC:
        style["ordering"] = "in"
    if node.first_nan:
        style |= {"fillcolor": "#ffe3f3", "color": SIGNS["nan"][0], "penwidth": "3.5"}
    return style


def _label(node: Node, prefix: str, bars: Scale) -> str:
    """The name and op, any notes, and last the value and the gradient, where pages expect them."""
    nan = SIGNS["nan"][2]
    name = _text(node.name.removeprefix(prefix), size=13, bold=True)
    op = _text(node.op, size=16 if len(node.op) == 1 else 13)
    rows = [_text("first nan", nan, 11, bold=True)] if node.first_nan else []
    rows += [name, op, *(_text(note, GREY, 10) for note in node.notes)]
    rows.append(_text(node.value, nan if node.value.endswith("nan") else INK, 11))
    if node.box.kind == "layer" and node.amount.size > 0:
        rows += [_text(node.gradient, size=11, bold=True), _bar(bars(node.amount))]
    else:
        rows.append(_text(node.gradient, SIGNS[node.amount.sign][2], 11))
    return f"<{_table(rows)}>"


def _bar(share: float) -> str:
    filled = round(3 + 90 * share)
    cells = (
        f'<TD BGCOLOR="{colour}" WIDTH="{width}" HEIGHT="8" FIXEDSIZE="TRUE"></TD>'
        for colour, width in (("#6e56cf", filled), ("#dfe3e8", 96 - filled))
    )
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0"><TR>{"".join(cells)}</TR></TABLE>'


def _cluster(name: str, group: Layer | Neuron, prefix: str) -> graphviz.Digraph:
    style = {"style": "rounded,filled", "color": "#afb8c1", "labeljust": "l", "labelloc": "t"}
    fill = "#e9edf2" if isinstance(group, Layer) else PAPER
    label = f"<{_table([_text(group.name.removeprefix(prefix), GREY, bold=True)])}>"
    return graphviz.Digraph(name, graph_attr=style | {"fillcolor": fill, "label": label})


def _legend(view: View) -> str:
    """A key to just those marks that the picture uses."""
    roles = {node.role for node in view.nodes}
    signs = {edge.amount.sign for edge in view.edges}
    cells = [
        f'<TD BGCOLOR="{style["fillcolor"]}" BORDER="1" COLOR="{style["color"]}">{role}</TD>'
        for role, style in ROLES.items()
        if role in roles - {"op"}
    ]
    keys: dict[Sign, str] = {
        "positive": "━ positive gradient",
        "negative": "━ negative gradient",
        "mixed": "━ both signs",
        "zero": "··· no gradient",
        "nan": "╍ nan",
    }
    words = [_text(key, SIGNS[sign][2], 11) for sign, key in keys.items() if sign in signs]
    if signs & {"positive", "negative", "mixed"}:
        words.append(_text("wider: more (log scale)", GREY, 11))
    if any(edge.label for edge in view.edges):
        words.append(_text("number on an edge: local derivative", GREY, 11))
    cells += (f"<TD>{word}</TD>" for word in words)

    notes = []
    if any(node.amount.sign == "unknown" for node in view.nodes):
        notes.append(_text("grad ? is not computed yet: call backward()", GREY, 11))
    if any(node.box.kind == "layer" and node.amount.size > 0 for node in view.nodes):
        notes.append(
            _text("bar: norm of the gradient of a layer's parameters (log scale)", GREY, 11)
        )
    if view.too_large_for:
        notes.append(_text(f"too many {view.too_large_for}: drawn as {view.detail}", GREY, 11))
    if view.graph.fault:
        notes.append(_text(f"first nan: {view.graph.fault[1]}", SIGNS["nan"][2], 11, bold=True))
    per_row = 9 if len(view.nodes) > 5 else 5
    rows = ["".join(cells[i : i + per_row]) for i in range(0, len(cells), per_row)]
    start = '<TABLE BORDER="0" CELLSPACING="4" CELLPADDING="3"><TR>'
    return _card(_table([*(f"{start}{row}</TR></TABLE>" for row in rows), *notes]), "#afb8c1", 10)


def _card(content: str, border: str, margin: int) -> str:
    """A label on a background of its own, with a clear margin around it."""
    cell = f'<TD BGCOLOR="{PAPER}" BORDER="1" COLOR="{border}">{content}</TD>'
    return f'<<TABLE BORDER="0" CELLSPACING="{margin}" CELLPADDING="2"><TR>{cell}</TR></TABLE>>'


def _table(rows: list[str]) -> str:
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows if row) or "<TR><TD></TD></TR>"
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>'


def _text(text: str, colour: str = INK, size: int = 12, bold: bool = False) -> str:
    """Text for an HTML-like label. Graphviz reads backslashes even there, and trips on `]`."""
    if not text.strip():
        return ""
    text = html.escape(text.replace("\\", "\\\\")).replace("]", "&#93;")
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size}">{f"<B>{text}</B>" if bold else text}</FONT>'

"""`explain`: a derivative written out as the chain rule, path by path."""

import re
from collections.abc import Callable
from heapq import nlargest
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from micrograd.engine import Value, topological_order
from micrograd.viz.graph import Differentiated, require_value
from micrograd.viz.names import Names, fresh_names
from micrograd.viz.notation import counted, factor, number
from micrograd.viz.rules import definition

MOST_PATHS = 8
MOST_STEPS = 12
COUNTLESS = 10**300
DIGITS = 6


class Path(NamedTuple):
    """The nodes from x to y, the local derivative of each step, and their product.

    A derivative of None is a step that lets nothing through, such as a dead ReLU.
    """

    nodes: tuple[Value, ...]
    partials: tuple[float | None, ...]
    product: float


def explain(y: Value, x: Value, *, names: Names = None) -> Explanation:
    """Write ∂y/∂x as a sum over the paths from x to y. `names` is as in `draw_dot`."""
    require_value("y", y)
    require_value("x", x)
    if x is not y and y._rule is None and y in topological_order([x]):
        raise ValueError("explain(y, x) takes the output first: here y is an input of x")
    return Explanation(Differentiated(y, names), x)


class Explanation:
    """A derivative as the chain rule. It prints as text, and shows as LaTeX in a notebook.

    `paths` holds the largest of the `count` paths, `rest` the sum of the others, and `total` the
    derivative.
    """

    def __init__(self, graph: Differentiated, x: Value) -> None:
        self.paths, self.count = _largest_paths(graph, x)
        self.total = graph.gradient(x)
        complete = len(self.paths) == self.count
        self.rest = 0.0 if complete else self.total - sum(path.product for path in self.paths)
        self._fault = f"first nan: {graph.fault[1]}" if graph.fault else ""

        self._x, self._y = x, graph.roots[0]
        self._rows = [_shortened(path) for path in self.paths]
        shown = {x, self._y}.union(*(row.nodes for row, _ in self._rows))
        self._names = {v: graph.names[v] for v in shown if v in graph.names}
        taken = set(graph.names.values())
        self._names.setdefault(self._y, "out" if "y" in taken else "y")
        self._names.setdefault(x, "in" if "x" in taken else "x")
        fresh = fresh_names(taken)
        self._definitions = []
        for v in graph.order:
            if v in shown and v is not x:
                name = self._names[v] = self._names.get(v) or next(fresh)
                operands = [self._names.get(u) or graph.names.get(u, "") for u in v._operands()]
                if v._rule is not None and v._role != "neuron":
                    self._definitions.append((name, definition(v, operands)))

    def __repr__(self) -> str:
        name = self._names
        derivative = f"∂{name[self._y]}/∂{name[self._x]}"
        if not self.paths:
            return f"{derivative} = 0, as no path leads from {name[self._x]} to {name[self._y]}"
        lines = [f"{derivative} adds up {self._paths(self.count)}, multiplying along each:", ""]
        for row, skipped in self._rows:
            stops = [name[v] for v in row.nodes]
            if skipped:
                stops.insert(MOST_STEPS // 2, f"({skipped:,} more)")
            note = ", as a step lets nothing through" if None in row.partials else ""
            product = f"{_factors(row, ' × ', _bracketed)} = {number(row.product, DIGITS)}"
            lines += [f"  {' → '.join(stops)}", f"      {product}{note}"]
        if others := self.count - len(self.paths):
            lines += [f"  the other {self._paths(others)}", f"      {number(self.rest, DIGITS)}"]
        lines += ["", f"{derivative} = {self._sum()}"]
        for i, (left, right) in enumerate(self._definitions):
            lines += ["", f"where {left} = {right}"] if i == 0 else [f"      {left} = {right}"]
        return "\n".join([*lines, "", self._fault] if self._fault else lines)

    def _repr_latex_(self) -> str:
        def derivative(of: Value, by: Value) -> str:
            top, bottom = _latex_name(self._names[of]), _latex_name(self._names[by])
            return rf"\frac{{\partial {top}}}{{\partial {bottom}}}"

        total = derivative(self._y, self._x)
        rows = []
        for row, skipped in self._rows:
            steps = [derivative(after, before) for before, after in pairwise(row.nodes)] or ["1"]
            if skipped:
                steps[MOST_STEPS // 2 - 1] = rf"(\text{{{skipped + 1:,} steps}})"
            factors = _factors(row, r" \cdot ", _latex_factor)
            rows.append(rf"{r'\,'.join(steps)} && = {factors} && = {_latex_number(row.product)}")
        if others := self.count - len(self.paths):
            rest = _latex_number(self.rest)
            rows.append(rf"\text{{the other {self._paths(others)}}} && && = {rest}")
        rows = [f"{'+' if i else f'{total} ='} {{}} & {row}" for i, row in enumerate(rows)]
        rows.append(f"{'' if rows else total} = {{}} & {_latex_number(self.total)}")
        notes = [f"{left} = {right}" for left, right in self._definitions]
        lines = [",  ".join(notes[i : i + 4]) for i in range(0, len(notes), 4)]
        lines = [f"{'' if i else 'where '}{line}" for i, line in enumerate(lines)]
        lines += [self._fault] if self._fault else []
        table = r"\begin{aligned}" + r" \\[1ex] ".join(rows) + r"\end{aligned}"
        body = r" \\ ".join([rf"\displaystyle {table}", *map(_latex_text, lines)])
        return rf"$$\begin{{array}}{{l}} {body} \end{{array}}$$"

    def _paths(self, n: int) -> str:
        if self.count >= COUNTLESS:
            return "1e+300 or more paths"
        return counted(n, "path") if n < 10**21 else f"{n:.3g} paths"

    def _sum(self) -> str:
        terms = [path.product for path in self.paths] + [self.rest] * (self.count > len(self.paths))
        total = number(self.total, DIGITS)
        return f"{' + '.join(map(_bracketed, terms))} = {total}" if len(terms) > 1 else total


def _largest_paths(graph: Differentiated, x: Value) -> tuple[list[Path], int]:
    """The paths with the largest products, and the number of all, in one sweep from the root.

    The end of one of the largest paths is itself among the largest, so each node keeps only those.
    A path in the making is (product, or None once blocked; node; partial; the rest of the path).
    """
    between = {x}
    for node in graph.order:
        if not between.isdisjoint(node._operands()):
            between.add(node)
    root = graph.roots[0]
    best: dict[Value, list[Any]] = {root: [(1.0, root, None, None)]}
    counts = {root: 1}
    for node in reversed(graph.order):
        if node is x or node not in between:
            continue
        ends, count = _largest(best.pop(node)), counts.pop(node)
        for operand, partial in zip(node._operands(), node._partials()):
            if operand in between:
                counts[operand] = min(counts.get(operand, 0) + count, COUNTLESS)
                best.setdefault(operand, []).extend(
                    (
                        None if partial is None or e[0] is None else e[0] * partial,
                        operand,
                        partial,
                        e,
                    )
                    for e in ends
                )
    return [_unrolled(link) for link in _largest(best.get(x, []))], counts.get(x, 0)


def _largest(links: list[Any]) -> list[Any]:
    def size(link: Any) -> float:
        return -1.0 if link[0] is None else inf if link[0] != link[0] else abs(link[0])

    return links if len(links) == 1 else nlargest(MOST_PATHS, links, key=size)


def _unrolled(link: Any) -> Path:
    product, nodes, partials = link[0] or 0.0, [], []
    while link is not None:
        _, node, partial, link = link
        nodes.append(node)
        partials.append(partial)
    return Path(tuple(nodes), tuple(partials[:-1]), product)


def _shortened(path: Path) -> tuple[Path, int]:
    """A long path with its middle as one step, and the number of nodes that this leaves out."""
    if len(path.partials) <= MOST_STEPS:
        return path, 0
    half = MOST_STEPS // 2
    middle: float | None = 1.0
    for partial in path.partials[half - 1 : 1 - half]:
        middle = None if middle is None or partial is None else middle * partial
    nodes = path.nodes[:half] + path.nodes[-half:]
    partials = (*path.partials[: half - 1], middle, *path.partials[1 - half :])
    return Path(nodes, partials, path.product), len(path.nodes) - len(nodes)


def _factors(path: Path, times: str, write: Callable[[float], str]) -> str:
    return times.join(write(partial or 0.0) for partial in path.partials) or "1"


def _bracketed(x: float) -> str:
    return factor(x, DIGITS)


def _latex_number(x: float) -> str:
    digits, _, exponent = number(x, DIGITS).partition("e")
    text = digits.replace("inf", r"\infty").replace("nan", r"\text{nan}")
    return rf"{text} \times 10^{{{int(exponent)}}}" if exponent else text


def _latex_factor(x: float) -> str:
    text = _latex_number(x)
    return f"({text})" if x < 0 or " " in text else text


# These are set as mathematics, since MathJax and KaTeX disagree on escapes within \text.
_LATEX_SPECIALS = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\backslash",
    "^": r"\wedge",
    "~": r"\sim",
    "<": r"\lt",
    ">": r"\gt",
    "×": r"\times",
    "−": "-",
    "…": r"\ldots",
}


def _latex_text(text: str) -> str:
    parts = (rf"}}{{{_LATEX_SPECIALS[c]}}}\text{{" if c in _LATEX_SPECIALS else c for c in text)
    return rf"\text{{{''.join(parts)}}}"


def _latex_name(name: str) -> str:
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else name
    return _latex_text(name)

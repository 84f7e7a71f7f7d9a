"""Numbers, names and ops as short text."""

from collections.abc import Mapping, Sequence

from micrograd.engine import Value
from micrograd.op import Scalar

INFIX = {"+": "+", "-": "−", "*": "×", "/": "/", "**": "**"}
"""How the ops that stand between their operands are written, by their symbol."""


def number(x: float, digits: int = 4) -> str:
    """A number in significant digits, so that a small one never reads as zero."""
    return f"{x + 0.0:.{digits}g}"


def factor(x: float, digits: int = 4) -> str:
    """A number that follows an operator, in brackets if it is negative."""
    return f"({number(x, digits)})" if x < 0 else number(x, digits)


def span(xs: Sequence[float]) -> str:
    """The range of some numbers, or nan if any is."""
    if any(x != x for x in xs):
        return "nan"
    low, high = number(min(xs), 3), number(max(xs), 3)
    return number(xs[0]) if low == high else f"{low} … {high}"


def counted(n: int, noun: str) -> str:
    """Such as `1 op` or `1,200 ops`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def plain(text: object, limit: int = 64) -> str:
    """A user's text on one line, cut to length, with a mark for each unprintable character."""
    line = str(text).strip()
    if len(line) > limit:
        line = f"{line[: limit - 13]}…{line[-12:]}"
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in line)


def listed(items: Sequence[str], limit: int = 4) -> str:
    """Items between commas. A long list gives its first few and its length."""
    if len(items) > limit:
        items = [*items[: limit - 1], f"… {len(items) - limit + 1:,} more"]
    return ", ".join(items)


def symbol(node: Value) -> str:
    """The short name of the node's op."""
    text = node._rule.symbol if node._rule else ""
    return INFIX.get(text) or plain(text, 32) or "op"


def op_text(nodes: Sequence[Value], names: Mapping[Value, str]) -> str:
    """The op of some nodes with its constants inside, such as `tanh`, `× 3` or `maximum(·, 0)`.

    A constant on which the nodes differ is written as dots. The operands of a lone `+` and its kin
    are written out if all have short names.
    """
    node, name = nodes[0], symbol(nodes[0])
    constants = [_constant(column) for column in zip(*(v._operands() for v in nodes))]
    if name in INFIX.values() and len(constants) == 2:
        left, right = (f"({c})" if c.startswith("-") else c for c in constants)
        x, y = (c or names.get(v, "") for c, v in zip((left, right), node._operands()))
        if len(nodes) == 1 and x and y and len(x + y) <= 14:
            left, right = x, y
        return f"{left}**{right}" if name == "**" else f"{left} {name} {right}".strip()
    n = len(constants) // 2
    if node._role == "neuron":
        x = f"({_arguments(constants[n : 2 * n])})" if any(constants) else "x"
        return f"w·{x} + b" if len(constants) % 2 else f"w·{x}"
    if name == "dot" and any(constants[:n]) != any(constants[n:]):
        return f"dot with ({_arguments(constants[:n] if any(constants[:n]) else constants[n:])})"
    if len(constants) > 3 and not any(constants[1:]):
        constants = [constants[0].strip("…"), "…"] if constants[0].strip("…") else []
    return f"{name}({_arguments(constants)})" if any(constants) else name


def _constant(column: Sequence[Scalar]) -> str:
    if type(column[0]) is not float:
        return ""
    return number(column[0], 6) if len(set(column)) == 1 else "…"


def _arguments(constants: Sequence[str]) -> str:
    return listed([constant or "·" for constant in constants])

"""An op and its derivatives as formulas, printed from the rules that the engine runs."""

from collections.abc import Sequence
from typing import NamedTuple

from micrograd.engine import Value, topological_order
from micrograd.op import Gated, Op, Scalar
from micrograd.recording import Tape, tracing
from micrograd.viz.notation import listed, number, plain

# How tightly a formula holds together. It gets brackets inside one that binds more tightly.
CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)

OPERATORS = {
    "+": ("+", SUM),
    "-": ("−", SUM),
    "*": ("×", PRODUCT),
    "times": ("×", PRODUCT),
    "/": ("/", PRODUCT),
    "**": ("**", POWER),
    "less": ("<", COMPARISON),
    "less_equal": ("≤", COMPARISON),
    "equal": ("=", COMPARISON),
    "not_equal": ("≠", COMPARISON),
    "both": ("and", LOGIC),
    "either": ("or", LOGIC),
}


class Formula(NamedTuple):
    """Text, and how tightly it binds."""

    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """The text, as an operand of something that binds so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


def definition(node: Value, names: Sequence[str]) -> str:
    """The node's op applied to operands with these names. An empty name gives the number."""
    assert node._rule is not None
    operands = [Formula(name) if name else _constant(x) for name, x in zip(names, node._recorded())]
    return _apply(node._rule, operands).text


def derivatives(node: Value, out: str, names: Sequence[str]) -> list[str] | None:
    """A formula for the partial by each operand; None if the rule works on numbers alone."""
    assert node._rule is not None
    try:
        with Tape() as tape, tracing.set(tape):  # so that a comparison is recorded, not decided
            result = Value(node._data)
            stand_ins = [v if type(v) is float else Value(v._data) for v in node._operands()]
            partials = node._rule.partials(result, *stand_ins)
    except Exception:  # a user's rule owes nothing to operands that are not floats
        return None

    known = {v: Formula(name) for v, name in zip([result, *stand_ins], [out, *names]) if name}

    def formula(x: Scalar) -> Formula:
        if type(x) is Gated:
            return _choice(formula(x.closed), Formula("0"), formula(x.partial))
        return known[x] if isinstance(x, Value) else _constant(x or 0.0)

    parts = [part for p in partials for part in (p if type(p) is Gated else [p])]
    for v in topological_order(part for part in parts if isinstance(part, Value)):
        if v._rule is None:
            known.setdefault(v, _constant(v._data))
        else:
            made = _apply(v._rule, [formula(operand) for operand in v._operands()])
            known[v] = made if len(made.text) <= 240 else Formula("…")
    return [formula(partial).text for partial in partials]


def _constant(x: float) -> Formula:
    return Formula(number(x), SIGN if x < 0 else ATOM)


def _apply(op: Op, xs: list[Formula]) -> Formula:
    if op.arity == 2 and op.symbol in OPERATORS:
        return _infix(*OPERATORS[op.symbol], *xs)
    if op.notation == "{0}":
        return xs[0]
    if op.notation == "-{0}":
        return Formula(f"-{xs[0].within(PRODUCT if xs[0].binding != SIGN else ATOM)}", SIGN)
    if op.notation:
        text = op.notation.replace(" - ", " − ").replace(" * ", " × ")
        return Formula(text.format(*(x.within(ATOM) for x in xs)), SUM if " " in text else ATOM)
    if op.name == "where" and op.arity == 3:
        return _choice(*xs)
    if op.name == "sum":
        return _sum([x for x in xs if x.text != "0"])
    if op.name == "dot":
        n = len(xs) // 2
        return _sum([_infix("×", PRODUCT, x, y) for x, y in zip(xs[:n], xs[n:])] + xs[2 * n :])
    if op.name == "peak":  # the largest operand of a softmax
        return Formula("max")
    return Formula(f"{plain(op.symbol) or 'op'}({listed([x.text for x in xs])})")


def _infix(sign: str, binding: int, x: Formula, y: Formula) -> Formula:
    if (sign, y.text) in (("+", "0"), ("×", "1"), ("**", "1")):
        return x
    if sign == "**":
        return Formula(f"{x.within(ATOM)}**{y.within(ATOM)}", POWER)
    right = f"({y.text})" if y.binding == SIGN else y.within(binding + 1)
    return Formula(f"{x.within(binding)} {sign} {right}", binding)


def _sum(terms: list[Formula]) -> Formula:
    if len(terms) < 2:
        return terms[0] if terms else Formula("0")
    texts = [term.within(PRODUCT) for term in terms]
    if len(texts) > 4 or (len(texts) > 2 and sum(map(len, texts)) > 90):
        texts = [texts[0], "…", texts[-1]]
    return Formula(" + ".join(texts), SUM)


def _choice(condition: Formula, x: Formula, y: Formula) -> Formula:
    if condition.text in ("0", "1"):
        return x if condition.text == "1" else y
    return Formula(f"{x.within(LOGIC)} if {condition.text}, else {y.text}", CHOICE)

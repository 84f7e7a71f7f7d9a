"""The machine code for each op's value. Derivatives arrive as ops, so there is no calculus here."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from math import nan

from micrograd.compiler import elementary
from micrograd.compiler.llvm import Register
from micrograd.compiler.program import Instruction

_FUNCTIONS: dict[str, Callable[..., Register]] = {
    **{op: getattr(elementary, op) for op in ("exp", "log", "log1p", "tanh", "sech2")},
    **{op: getattr(elementary, op) for op in ("sigmoid", "sigmoid_slope")},
    **{op: partial(elementary.sine, name=op) for op in ("sin", "cos")},
    **{op: partial(elementary.libm, op) for op in ("tan", "asin", "acos", "atan", "atan2")},
    **{
        op: partial(elementary.libm, op) for op in ("expm1", "sinh", "cosh", "erf", "erfc", "hypot")
    },
    "power": partial(elementary.libm, "pow"),
}

LOWERED: dict[str, Callable[..., Register]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": operator.abs,
    "copy": lambda x: x,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "relu": lambda x: (x <= 0.0).select(0.0, x),
    "maximum": lambda x, y: ((x >= y) | x.is_nan()).select(x, y),
    "minimum": lambda x, y: ((x <= y) | x.is_nan()).select(x, y),
    "nan_with": lambda x, result: result.is_nan().select(nan, x),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": lambda x, y: x.compare("==", y),
    "not_equal": lambda x, y: x.compare("!=", y),
    "both": operator.and_,
    "either": operator.or_,
    "not": lambda condition: condition ^ 1,
    "where": Register.select,
    **_FUNCTIONS,
}

_CONDITION_OPERANDS = {"both": 2, "either": 2, "not": 1, "where": 1}


def cost(instruction: Instruction) -> int:
    """About how many machine instructions it takes."""
    return 30 if instruction.op in _FUNCTIONS else (len(instruction.args) + 1) // 2


def as_number(x: Register) -> Register:
    """Conditions stay as masks in registers until they are needed as 1.0 and 0.0."""
    return x.select(1.0, 0.0) if x.kind == "i1" else x


def as_condition(x: Register) -> Register:
    return x if x.kind == "i1" else x.compare("!=", 0.0)


def lower(op: str, detail: int | str, args: Sequence[Register]) -> Register:
    """Write one instruction, given its operands."""
    if op in ("dot", "total"):
        n = len(args) // int(detail)
        return _dot([args[k::n] for k in range(n)])
    conditions = _CONDITION_OPERANDS.get(op, 0)
    operands = [*map(as_condition, args[:conditions]), *map(as_number, args[conditions:])]
    return LOWERED[op](*operands)


def add_product(total: Register | None, term: Sequence[Register]) -> Register:
    """total + a × b, for a term (a, b) or (a, b, the condition that it counts)."""
    a, b = as_number(term[0]), as_number(term[1])
    if len(term) == 3:
        b = as_condition(term[2]).select(b, 0.0)  # where the condition fails, a is 0 already
    return a * b if total is None else a.fma(b, total)


def _dot(terms: Sequence[Sequence[Register]]) -> Register:
    if len(terms) > 4:  # halves can run side by side
        return _dot(terms[: len(terms) // 2]) + _dot(terms[len(terms) // 2 :])
    total = add_product(None, terms[0])
    for term in terms[1:]:
        total = add_product(total, term)
    return total

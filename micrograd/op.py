"""What an op is. The ops themselves are in `ops.py`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from micrograd.ieee import real

type Scalar = Any
"""A float or a Value. Rules are written once, and run on both."""

type Rule = Callable[..., Sequence[Scalar]]


class Operand:
    """What ops know of `Value`: that it can record them."""

    __slots__ = ()

    def _apply(self, op: Op, operands: Sequence[Scalar]) -> Scalar:
        raise NotImplementedError


class Op:
    """A function of numbers, with its partial derivatives.

    `value(*operands)` computes it. `partials(out, *operands)` gives one partial an operand, written
    in ops: on floats it yields numbers and on Values a graph. A partial of None means that nothing
    flows into that operand, which is stronger than a partial of 0, as 0 · inf is nan.

    `arity` is None for an op that takes any number of operands. `slopes` holds the partials of an
    op for which they are constants. `symbol` is its short name, and `notation` a format string that
    writes it in a formula. `function` applies it to numbers or Values.
    """

    __slots__ = ("arity", "function", "name", "notation", "partials", "slopes", "symbol", "value")

    def __init__(
        self,
        name: str,
        arity: int | None,
        value: Callable[..., Scalar],
        partials: Rule | tuple[float | None, ...],
        symbol: str = "",
        notation: str = "",
    ) -> None:
        self.name, self.arity, self.value = name, arity, value
        self.symbol, self.notation = symbol or name, notation
        self.slopes = partials if isinstance(partials, tuple) else None
        self.partials: Rule = (lambda *_: partials) if isinstance(partials, tuple) else partials
        self.function = _function(self)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def overwritten(self) -> Op:
        """This op, for a node whose `.data` has been assigned and so is no longer its result."""
        return Overwritten(self)


class Overwritten(Op):
    """An op whose partials compute its result again, instead of trusting the node's."""

    __slots__ = ("original",)

    def __init__(self, op: Op) -> None:
        def partials(_: Scalar, *operands: Scalar) -> Sequence[Scalar]:
            return op.partials(op.function(*operands), *operands)

        super().__init__(op.name, op.arity, op.value, partials, op.symbol, op.notation)
        self.original = op

    def overwritten(self) -> Op:
        return self


def _function(op: Op) -> Callable[..., Scalar]:
    value, arity = op.value, op.arity

    def general(*operands: Scalar) -> Scalar:
        if arity is not None and len(operands) != arity:
            raise TypeError(f"{op.name}() takes {arity} arguments, got {len(operands)}")
        for operand in operands:
            if type(operand) is not float:
                break
        else:
            return value(*operands)
        for operand in operands:
            if isinstance(operand, Operand):
                return operand._apply(op, operands)
        return value(*map(real, operands))

    def unary(x: Scalar) -> Scalar:
        if type(x) is float:
            return value(x)
        return x._apply(op, (x,)) if isinstance(x, Operand) else value(real(x))

    def binary(x: Scalar, y: Scalar) -> Scalar:
        return value(x, y) if type(x) is float and type(y) is float else general(x, y)

    functions: dict[int | None, Callable[..., Scalar]] = {1: unary, 2: binary}
    function = functions.get(arity, general)
    function.__name__ = function.__qualname__ = op.name
    return function


class Gated(NamedTuple):
    """A partial through which nothing flows wherever `closed`, a traced condition, holds."""

    closed: Scalar
    partial: Scalar


def unless(closed: Scalar, partial: Scalar) -> Scalar:
    """The partial of an operand that the op ignores when `closed` holds."""
    return None if closed is True else partial if closed is False else Gated(closed, partial)


OPS: dict[str, Op] = {}
"""Every built-in op, by name. Pickles store these names, so a name is never reused or dropped."""


def define(
    name: str,
    arity: int | None,
    value: Callable[..., Scalar],
    partials: Rule | tuple[float | None, ...],
    *,
    symbol: str = "",
    notation: str = "",
    doc: str = "",
) -> Callable[..., Scalar]:
    """Enter an op in the table, and return its function. An op with a `doc` is public."""
    OPS[name] = op = Op(name, arity, value, partials, symbol, notation)
    op.function.__doc__ = doc
    op.function.__module__ = "micrograd" if doc else "micrograd.ops"
    return op.function

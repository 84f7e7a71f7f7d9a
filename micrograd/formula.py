"""Reading a typed expression. It is parsed and checked against a list, and never executed."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from micrograd import ops
from micrograd.engine import Value
from micrograd.op import OPS, Op, Scalar

MAX_LENGTH = 5000
MAX_DEPTH = 100

FUNCTIONS: dict[str, Op] = {
    name: op for name, op in OPS.items() if op.function.__doc__ and op.arity in (1, 2)
} | {"abs": OPS["abs"], "ln": OPS["log"], "max": OPS["maximum"], "min": OPS["minimum"]}
CONSTANTS = {"pi": math.pi, "π": math.pi}

_OPERATORS: dict[type[ast.AST], Callable[..., Scalar]] = {
    ast.Add: ops.add,
    ast.Sub: ops.sub,
    ast.Mult: ops.mul,
    ast.Div: ops.div,
    ast.Pow: lambda x, y: ops.pow_const(x, y) if type(y) is float else ops.power(x, y),
    ast.USub: ops.neg,
    ast.UAdd: lambda x: x,
}
_SPELLINGS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/"})
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|\*\*|[-+*/(),]|(?P<other>\S)"
)


class FormulaError(ValueError):
    """An expression or a binding that cannot be read. The message is one line."""


class Bindings(NamedTuple):
    """What the names in an expression stand for."""

    variables: dict[str, float]
    functions: dict[str, Op]


def bind(arguments: Iterable[str]) -> Bindings:
    """Read arguments such as `x=0.5`, `t=pi/2` and `g=tanh`."""
    bound = Bindings({}, {})
    seen = set()
    for argument in arguments:
        name, equals, text = (part.strip() for part in argument.partition("="))
        if not (equals and text and name.isidentifier()):
            raise FormulaError(
                f"expected name=number or name=function, got {argument.strip()!r:.60}. "
                "If it is part of the expression, put that in quotes"
            )
        if normal(name) in seen:
            raise FormulaError(f"{name!r:.60} is bound twice")
        seen.add(normal(name))
        if text in FUNCTIONS:
            bound.functions[name] = FUNCTIONS[text]
        else:
            bound.variables[name] = _number(name, text)
    return bound


def normal(name: str) -> str:
    """One spelling for names that look alike, such as the micro sign and mu."""
    return unicodedata.normalize("NFKC", name)


def _number(name: str, text: str) -> float:
    try:
        return float(text.translate(_SPELLINGS))
    except ValueError:
        if text.isidentifier() and text not in CONSTANTS:
            raise FormulaError(
                f"{name}={text:.60} is neither a number nor a function: {', '.join(FUNCTIONS)}"
            ) from None
    try:
        return Formula(text, Bindings({}, {}))().data
    except FormulaError as error:
        raise FormulaError(f"in the value of {name}: {error}") from None


class Formula:
    """A checked expression. Call it with a number or Value for each variable, in order."""

    def __init__(self, text: str, bindings: Bindings) -> None:
        self._variables = [normal(name) for name in bindings.variables]
        self._functions = FUNCTIONS | {normal(k): op for k, op in bindings.functions.items()}
        self._tokens = _tokens(text)
        # Numbers and names go in as placeholders, so `lambda` and `007` mean nothing to Python.
        source = " ".join(f"_{i}" if t.lastgroup else t[0] for i, t in enumerate(self._tokens))
        try:
            tree = ast.parse(source, mode="eval").body
        except SyntaxError:
            raise FormulaError(_syntax_problem(self._tokens)) from None
        except RecursionError, MemoryError:
            raise FormulaError(_TOO_DEEP) from None
        self._nodes = self._checked(tree)

    def __call__(self, *values: Scalar) -> Value:
        known: Mapping[str, Scalar] = CONSTANTS | dict(zip(self._variables, values))
        results: dict[ast.expr, Scalar] = {}
        for node in reversed(self._nodes):
            match node:
                case ast.BinOp(left, op, right):
                    result = _OPERATORS[type(op)](results[left], results[right])
                case ast.UnaryOp(op, operand):
                    result = _OPERATORS[type(op)](results[operand])
                case ast.Call(function, arguments):
                    apply = self._functions[self._word(function)].function
                    result = apply(*(results[argument] for argument in arguments))
                case _:
                    word = self._word(node)
                    result = known[word] if word in known else float(word)
            results[node] = result
        return result if isinstance(result, Value) else Value(result)

    def _word(self, node: ast.expr) -> str:
        assert isinstance(node, ast.Name)
        return normal(self._tokens[int(node.id[1:])][0])

    def _checked(self, tree: ast.expr) -> list[ast.expr]:
        """Every node, each before its operands. Anything that is not listed here is refused."""
        nodes, stack = [], [(tree, 0)]
        while stack:
            node, depth = stack.pop()
            if depth > MAX_DEPTH:
                raise FormulaError(_TOO_DEEP)
            nodes.append(node)
            match node:
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    stack += [(right, depth + 1), (left, depth)]  # a + b + c is long, not deep
                case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                    stack.append((operand, depth + 1))
                case ast.Call(ast.Name() as function, arguments, []):
                    self._check_call(self._word(function), len(arguments))
                    stack += [(argument, depth + 1) for argument in reversed(arguments)]
                case ast.Name():
                    self._check_name(self._word(node))
                case _:
                    raise FormulaError(_syntax_problem(self._tokens))
        return nodes

    def _check_call(self, name: str, count: int) -> None:
        if name in self._variables or name in CONSTANTS:
            raise FormulaError(f"{name!r:.60} is a number, not a function; to multiply, write *")
        if name not in self._functions:
            hint = self._product(name) or f"bind it, as in {name:.60}=tanh"
            raise FormulaError(f"unknown function {name!r:.60}; {hint}")
        if count != (arity := self._functions[name].arity):
            comma = _decimal_comma(self._tokens) if count > (arity or 0) else ""
            raise FormulaError(comma or f"{name} takes {arity} argument(s), got {count}")

    def _check_name(self, name: str) -> None:
        if name in self._variables or name in CONSTANTS or name[0] in "0123456789.":
            return
        if name in self._functions:
            raise FormulaError(f"{name!r:.60} is a function; call it, as in {name:.60}(x)")
        hint = self._product(name) or f"give it a value, as in {name:.60}=1"
        euler = ", or write exp(1) for Euler's number" if name == "e" else ""
        raise FormulaError(f"unbound name {name!r:.60}; {hint}{euler}")

    def _product(self, name: str) -> str:
        """A hint for a name that may be several run together."""
        if 1 < len(name) <= 8 and name[0] in self._variables:
            rest = name[1:]
            if rest in self._functions or rest in self._variables:
                return f"to multiply, write {name[0]}*{rest}"
            if all(c in self._variables or c in self._functions for c in rest):
                return f"to multiply, write {'*'.join(name)}"
        return ""


_TOO_DEEP = f"the expression is nested too deeply: the limit is {MAX_DEPTH} levels"


def _tokens(text: str) -> list[re.Match[str]]:
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"the expression is too long: {len(text)} characters, and the limit is {MAX_LENGTH}"
        )
    tokens = list(_TOKEN.finditer(text.translate(_SPELLINGS)))
    if not tokens:
        raise FormulaError("the expression is empty")
    depth, before = 0, None
    for token in tokens:
        if token.lastgroup == "other" or (token["name"] and not token[0].isidentifier()):
            raise FormulaError(
                f"{token[0]!r:.60} is not allowed: use numbers, names, brackets and + - * / ^"
            )
        if before and (before.lastgroup or before[0] == ")"):
            left, right = before[0][:30], token[0][:30]
            if token.lastgroup or (right == "(" and not before["name"]):
                if left in FUNCTIONS:
                    raise FormulaError(f"a call needs brackets: write {left}({right})")
                raise FormulaError(f"missing * after {left!r}: to multiply, write {left}*{right}")
        depth += (token[0] == "(") - (token[0] == ")")
        if depth > MAX_DEPTH:
            raise FormulaError(_TOO_DEEP)
        if depth < 0:
            raise FormulaError("unbalanced brackets: a ) has no (")
        before = token
    if depth:
        raise FormulaError("unbalanced brackets: a ( is never closed")
    return tokens


def _decimal_comma(tokens: list[re.Match[str]]) -> str:
    found = re.search(r"(?<![\w.])([0-9]{1,20}),([0-9]{1,20})", tokens[0].string)
    return f"decimal comma in {found[0]}: write {found[1]}.{found[2]}" if found else ""


def _syntax_problem(tokens: list[re.Match[str]]) -> str:
    """Why tokens that are each allowed make no expression."""
    words = ["(", *(token[0] for token in tokens), ""]
    for before, word in pairwise(words):
        if before in ("(", ",", "+", "-", "*", "/", "**") and word in (
            ")",
            ",",
            "*",
            "/",
            "**",
            "",
        ):
            where = f"before {word!r}" if word else "at the end"
            return f"a number or a name is missing {where}"
    return _decimal_comma(tokens) or "a comma belongs only between the arguments of a function"

"""`primitive`: users' own ops, which go the same way as the built-in ones."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NoReturn

from micrograd.engine import Value, record, split
from micrograd.ieee import is_real, real
from micrograd.op import Op, Scalar
from micrograd.recording import TraceError, tracing


def primitive(partials: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that makes a function of numbers into one op, named after the function.

    `partials(out, *args)` returns one partial derivative an argument. If both are written with
    `math`, the op has first derivatives. If they are written in ops, it has every order, and
    compiles.

        @mg.primitive(partials=lambda out, x: (3 * x * x,))
        def cube(x):
            return x * x * x
    """
    if not callable(partials):
        raise TypeError(f"partials must be a function of (out, *args), got {partials!r:.60}")

    def decorate(f: Callable[..., Any], *extra: object) -> Callable[..., Any]:
        if extra or not callable(f):
            raise TypeError(
                "write @mg.primitive(partials=lambda out, *args: (...)) above a function"
            )
        op = Custom(f, partials)
        if isinstance(f, FunctionType):
            op.function = _by_signature(op.function, inspect.signature(f), partials)
        functools.update_wrapper(op.function, f)
        op.function.op = op  # type: ignore[attr-defined]
        return op.function

    return decorate


def _by_signature(
    apply: Callable[..., Any], signature: inspect.Signature, partials: Callable[..., Any]
) -> Callable[..., Any]:
    """Let an op take keywords and defaults as its function does, after checking `partials`."""
    parameters = signature.parameters.values()
    count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if count == len(parameters):
        try:
            inspect.signature(partials).bind("out", *parameters)
        except TypeError:
            names = ", ".join(["out", *signature.parameters])
            raise TypeError(f"partials must be a function of ({names})") from None

    def function(*args: Scalar, **kwargs: Scalar) -> Scalar:
        if kwargs or len(args) < count:
            bound = signature.bind(*args, **kwargs)
            if bound.kwargs.keys() - list(signature.parameters)[:count]:
                raise TypeError("a primitive's arguments cannot be keyword-only")
            bound.apply_defaults()
            args = bound.args
        return apply(*args)

    return function


class Custom(Op):
    """A user's op. Its two functions are called through checks on what they return."""

    __slots__ = ("f", "rule")

    def __init__(self, f: Callable[..., Any], rule: Callable[..., Any]) -> None:
        self.f, self.rule = f, rule
        super().__init__(getattr(f, "__name__", "op"), None, self._value, self._partials)

    def _value(self, *operands: Scalar) -> Scalar:
        if any(isinstance(x, Value) for x in operands):  # the compiler is looking inside
            return self.f(*operands)
        return self._on_floats(lambda *xs: [self.f(*xs)], operands, "value")[0]

    def _call_rule(self, out: Scalar, *operands: Scalar) -> list[Scalar]:
        found = self.rule(out, *operands)
        found = [found] if found is None or isinstance(found, Value) or is_real(found) else [*found]
        if len(found) != len(operands):
            raise ValueError(
                f"the partials of {self.name} must give one result an argument: "
                f"expected {len(operands)}, got {len(found)}"
            )
        return found

    def _partials(self, out: Scalar, *operands: Scalar) -> Sequence[Scalar]:
        if not isinstance(out, Value):
            return self._on_floats(self._call_rule, (out, *operands), "partials")
        try:
            found = self._call_rule(out, *operands)
        except TraceError:
            raise
        except TypeError as error:
            if tracing.get():
                raise TraceError(self._needs_ops("compile")) from error
            return self._opaque_partials(out, operands)
        return split(found)[0]

    def _opaque_partials(self, out: Value, operands: Sequence[Scalar]) -> list[Value]:
        """Partials written with `math`, as nodes that refuse to be differentiated in turn."""

        def refuse(*_: object) -> NoReturn:
            raise TypeError(self._needs_ops("take a second derivative of"))

        op, (nodes, data) = Op(f"{self.name}′", None, refuse, refuse), split(operands)
        slopes = self._partials(out._data, *data)
        return [record(op, slope, nodes, None, data, None) for slope in slopes]

    def _on_floats(
        self, f: Callable[..., list[Any]], xs: Sequence[float], what: str
    ) -> list[float]:
        """Call `f`. Where Python's `/` or `**` fails on floats, let the ops give IEEE's answer."""
        try:
            found = f(*xs)
            if complex in map(type, found):
                raise ArithmeticError(f"the {what} of {self.name} is complex at {xs}")
        except ArithmeticError as error:
            try:
                return [*split(f(*map(Value, xs)))[1]]
            except TypeError:
                raise error from None
        for x in found:
            if not is_real(x):
                raise TypeError(
                    f"the {what} of {self.name} must be real when its arguments are, got "
                    f"{x!r:.60}. Pass every Value that it uses as an argument"
                )
        return [real(x) for x in found]

    def _needs_ops(self, action: str) -> str:
        return (
            f"cannot {action} {self.name}: its partials do not accept Values. Write them in ops, "
            "with mg.exp in place of math.exp and so on, in mg.primitive(partials=...)"
        )

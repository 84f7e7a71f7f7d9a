"""Float functions that follow IEEE 754 where Python's own would raise or go complex."""

import math
import numbers
from collections.abc import Callable
from math import inf, nan

type Function = Callable[[float], float]


_SMALL = {n: float(n) for n in range(-256, 257)}  # so that each `x + 1` stores no float of its own


def is_real(x: object) -> bool:
    """Whether `x` is a real number: an int, a float, a Fraction, a Decimal or a NumPy scalar."""
    if isinstance(x, (float, int)):
        return True
    if hasattr(x, "dtype"):
        return getattr(x, "shape", None) == () and getattr(x.dtype, "kind", "?") in "biuf"
    if isinstance(x, numbers.Complex):
        return isinstance(x, numbers.Real)
    return isinstance(x, numbers.Number)  # Decimal is a Number and nothing narrower


def real(x: object) -> float:
    """Convert any real number to a float, and refuse everything else."""
    if type(x) is int and x in _SMALL:
        return _SMALL[x]
    if not is_real(x):
        many = hasattr(x, "__len__") and not isinstance(x, str)
        hint = ". For many, use a list comprehension, or mg.vmap(f)(rows)" if many else ""
        raise TypeError(f"expected a real number, got {type(x).__name__} {x!r:.60}{hint}")
    try:
        return float(x)  # type: ignore[arg-type]
    except OverflowError:
        return inf if x > 0 else -inf  # type: ignore[operator]


def _quiet(function: Function, otherwise: Function = lambda x: nan) -> Function:
    def quiet(x: float) -> float:
        try:
            return function(x)
        except ValueError, OverflowError:
            return otherwise(x)

    return quiet


exp = _quiet(math.exp, lambda x: inf)
expm1 = _quiet(math.expm1, lambda x: inf)
log = _quiet(math.log, lambda x: -inf if x == 0 else nan)
log1p = _quiet(math.log1p, lambda x: -inf if x == -1 else nan)
sqrt = _quiet(math.sqrt)
sin = _quiet(math.sin)
cos = _quiet(math.cos)
tan = _quiet(math.tan)
asin = _quiet(math.asin)
acos = _quiet(math.acos)
sinh = _quiet(math.sinh, lambda x: math.copysign(inf, x))
cosh = _quiet(math.cosh, lambda x: inf)


def div(x: float, y: float) -> float:
    try:
        return x / y
    except ZeroDivisionError:
        return x * math.copysign(inf, y)


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except ValueError, OverflowError:
        if x < 0 and not y.is_integer():
            return nan
        return math.copysign(inf, x) if y % 2 == 1 else inf


def maximum(x: float, y: float) -> float:
    return x if x >= y or x != x else y


def minimum(x: float, y: float) -> float:
    return x if x <= y or x != x else y


def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 if x > 0 else small) / (1.0 + small)


def sigmoid_slope(x: float) -> float:
    """σ(x) (1 - σ(x)), without the cancellation that makes it 0 beyond x = 37."""
    small = math.exp(-abs(x))
    return small / ((1.0 + small) * (1.0 + small))


def sech2(x: float) -> float:
    """1 - tanh(x)², without the cancellation that makes it 0 beyond |x| = 19."""
    sech = 1.0 / math.cosh(x) if not abs(x) > 700.0 else 0.0
    return sech * sech

"""The op table: every op's value and partial derivatives, declared once.

An entry reads `define(name, arity, value, partials)`. Partials take the op's result, `out`, and
then its operands. They are written in ops, so they can be differentiated again and compiled. They
divide with `div`, because Python's `/` raises on a float zero.
"""

# mypy: disable-error-code="has-type"

import builtins
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf, nan

from micrograd import ieee
from micrograd.op import Scalar, define, unless

# fmt: off

# Arithmetic

add = define("add", 2, operator.add, (1.0, 1.0), symbol="+")
sub = define("sub", 2, operator.sub, (1.0, -1.0), symbol="-")
neg = define("neg", 1, operator.neg, (-1.0,), notation="-{0}")
mul = define("mul", 2, operator.mul, lambda out, x, y: (y, x), symbol="*")
div = define("div", 2, ieee.div,
             lambda out, x, y: (nan_with(div(1.0, y), out), -div(out, y)), symbol="/")
# x ** n for a constant n. The slope of x ** 0 is 0 even where x ** -1 is infinite.
pow_const = define("pow_const", 2, ieee.power,
                   lambda out, x, n: (n and nan_with(n * pow_const(x, n - 1.0), out), None),
                   symbol="**")
# 0 ** y drops from 1 to 0 as y leaves 0; its slope there is taken from the right.
power = define("power", 2, ieee.power,
               lambda out, x, y: (nan_with(times(y, power(x, y - 1.0)), out),
                                  where((x == 0) & (y == 0), 0.0, times(log(x), out))),
               symbol="**")

# Exponentials and roots. Adding 0.0 turns -0.0 into 0.0, so that the slope at the pole is +inf.

exp = define("exp", 1, ieee.exp, lambda out, x: (out,), doc="e to the power x.")
expm1 = define("expm1", 1, ieee.expm1, lambda out, x: (exp(x),),
               doc="exp(x) - 1, accurate near 0.")
log = define("log", 1, ieee.log, lambda out, x: (nan_with(div(1.0, x + 0.0), out),),
             doc="The natural logarithm: -inf at 0 and nan below.")
log1p = define("log1p", 1, ieee.log1p, lambda out, x: (nan_with(div(1.0, 1.0 + x), out),),
               doc="log(1 + x), accurate near 0.")
sqrt = define("sqrt", 1, ieee.sqrt, lambda out, x: (div(0.5, out + 0.0),),
              doc="The square root: nan below 0.")

# Trigonometric and hyperbolic functions

sin = define("sin", 1, ieee.sin, lambda out, x: (cos(x),), doc="The sine of x radians.")
cos = define("cos", 1, ieee.cos, lambda out, x: (-sin(x),), doc="The cosine of x radians.")
tan = define("tan", 1, ieee.tan, lambda out, x: (1.0 + out * out,),
             doc="The tangent of x radians.")
asin = define("asin", 1, ieee.asin, lambda out, x: (div(1.0, sqrt(one_minus_square(x))),),
              doc="The inverse sine: nan outside [-1, 1].")
acos = define("acos", 1, ieee.acos, lambda out, x: (div(-1.0, sqrt(one_minus_square(x))),),
              doc="The inverse cosine: nan outside [-1, 1].")
atan = define("atan", 1, math.atan, lambda out, x: (atan_slope(x),), doc="The inverse tangent.")
atan2 = define("atan2", 2, math.atan2,
               lambda out, y, x: (nan_with(over_norm2(x, y), out),
                                  nan_with(-over_norm2(y, x), out)),
               doc="atan2(y, x) is the angle of the point (x, y), between -π and π.")
sinh = define("sinh", 1, ieee.sinh, lambda out, x: (cosh(x),), doc="The hyperbolic sine.")
cosh = define("cosh", 1, ieee.cosh, lambda out, x: (sinh(x),), doc="The hyperbolic cosine.")
tanh = define("tanh", 1, math.tanh, lambda out, x: (sech2(x),), doc="The hyperbolic tangent.")
erf = define("erf", 1, math.erf, lambda out, x: (2.0 / math.sqrt(math.pi) * exp(-(x * x)),),
             doc="The error function.")

# Activations

sigmoid = define("sigmoid", 1, ieee.sigmoid, lambda out, x: (sigmoid_slope(x),),
                 doc="The logistic function, 1 / (1 + exp(-x)).")
softplus = define("softplus", 1, lambda x: relu(x) + log1p(exp(-abs(x))),
                  lambda out, x: (sigmoid(x),), doc="log(1 + exp(x)), without overflow.")
relu = define("relu", 1, lambda x: 0.0 if x <= 0.0 else x,
              lambda out, x: (unless(x <= 0.0, nan_with(1.0, out)),), symbol="ReLU",
              doc="max(x, 0). Its slope at 0 is 0.")
leaky_relu = define("leaky_relu", 1, lambda x: where(x > 0.0, x, 0.01 * x),
                    lambda out, x: (nan_with(where(x > 0.0, 1.0, 0.01), out),),
                    doc="x above 0, and 0.01 x elsewhere.")
gelu = define("gelu", 1, lambda x: times(x, normal_cdf(x)),
              lambda out, x: (normal_cdf(x) + times(x, _normal_density(x)),),
              doc="x Φ(x), where Φ is the normal distribution function: the exact GELU.")

# Choices. Nothing flows into the side that was not chosen, and a tie splits evenly.

absolute = define("abs", 1, abs,
                  lambda out, x: (nan_with(where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0)), out),))
maximum = define("maximum", 2, ieee.maximum,
                 lambda out, x, y: (_chosen(out, x > y, x < y), _chosen(out, y > x, y < x)),
                 doc="The larger of two numbers, or nan if either is nan.")
minimum = define("minimum", 2, ieee.minimum,
                 lambda out, x, y: (_chosen(out, x < y, x > y), _chosen(out, y < x, y > x)),
                 doc="The smaller of two numbers, or nan if either is nan.")
where = define("where", 3, lambda condition, x, y: x if condition else y,
               lambda out, c, x, y: (None, unless(c == 0, 1.0), unless(c != 0, 1.0)),
               doc="where(condition, x, y) is x if the condition holds, else y. The other branch "
                   "adds nothing to a gradient, not even nan.")

# Ops over any number of operands. Those of dot are xs, then ys, then perhaps a term to add.

_sum = define("sum", None, lambda *xs: builtins.sum(xs, 0.0), lambda out, *xs: (1.0,) * len(xs))
_dot = define("dot", None,
              lambda *v: math.sumprod(v[:(n := len(v) // 2)], v[n:2 * n]) + (len(v) % 2 and v[-1]),
              lambda out, *v: v[(n := len(v) // 2):2 * n] + v[:n] + (1.0,) * (len(v) % 2))
_logsumexp = define("logsumexp", None, lambda *xs: peak(*xs) + _log_sum_over_peak(xs),
                    lambda out, *xs: softmax(xs))
# The first operand is a class index, and the rest are logits.
cross_entropy = define("cross_entropy", None,
                       lambda k, *zs: _log_sum_over_peak(zs) - gap(_pick(k, zs), peak(*zs)),
                       lambda out, k, *zs: (None, *_softmax_less_one_hot(k, zs)))

# Parts of the rules above. Each is an op so that it stays exact at the edges, at every order.

sech2 = define("sech2", 1, ieee.sech2, lambda out, x: (-2.0 * tanh(x) * out,),
               notation="1 - tanh({0})**2")
sigmoid_slope = define("sigmoid_slope", 1, ieee.sigmoid_slope,
                       lambda out, x: (-tanh(0.5 * x) * out,),
                       notation="sigmoid({0}) * (1 - sigmoid({0}))")
one_minus_square = define("one_minus_square", 1, lambda x: (1.0 - x) * (1.0 + x),
                          lambda out, x: (-2.0 * x,), notation="1 - {0}**2")
atan_slope = define("atan_slope", 1,
                    lambda x: where(abs(x) > 1e150, div(div(1.0, x), x), div(1.0, 1.0 + x * x)),
                    lambda out, x: (-2.0 * times(x, out) * out,), notation="1 / (1 + {0}**2)")
hypot = define("hypot", 2, math.hypot, lambda out, x, y: (div(x, out), div(y, out)))
normal_cdf = define("normal_cdf", 1, lambda x: 0.5 * erfc(x * -math.sqrt(0.5)),
                    lambda out, x: (_normal_density(x),), notation="Φ({0})")
erfc = define("erfc", 1, math.erfc, lambda out, x: (-2.0 / math.sqrt(math.pi) * exp(-(x * x)),))
# x / (x² + y²), and 0 at the origin and at infinity.
over_norm2 = define("over_norm2", 2,
                    lambda x, y: where(((r := hypot(x, y)) == 0) | (r == inf), 0.0,
                                       div(div(x, r), r)),
                    lambda out, x, y: (((other := over_norm2(y, x)) - out) * (other + out),
                                       -2.0 * out * other),
                    notation="{0} / ({0}**2 + {1}**2)")
# x * y, for factors whose product tends to 0 where one of them is 0.
times = define("times", 2,
               lambda x, y: where((x == 0) | ((y == 0) & (abs(x) == inf)), 0.0, x * y),
               lambda out, x, y: (y, unless((x == 0) & (abs(y) == inf), x)), notation="{0} * {1}")
# x, or nan where `result` is nan: an op that has no value has no slope.
nan_with = define("nan_with", 2, lambda x, result: x if result == result else nan,
                  lambda out, x, result: (nan_with(1.0, result), None), notation="{0}")
# x - y, but 0 between equal infinities.
gap = define("gap", 2, lambda x, y: where(equal(x, y), 0.0, x - y), (1.0, -1.0), symbol="-")
identity = define("identity", 1, operator.pos, (1.0,), notation="{0}")

# Ops that gradients treat as constants. A condition is 1.0 where it holds, and 0.0 elsewhere.

detach = define("detach", 1, operator.pos, (None,))
peak = define("peak", None, lambda *xs: reduce(ieee.maximum, xs),
              lambda out, *xs: (None,) * len(xs))


def _condition(name: str, test: Callable[[float, float], bool]) -> Callable[..., Scalar]:
    return define(name, 2, lambda x, y: float(test(x, y)), (None, None))


less = _condition("less", operator.lt)
less_equal = _condition("less_equal", operator.le)
equal = _condition("equal", operator.eq)
not_equal = _condition("not_equal", operator.ne)
both = _condition("both", lambda x, y: x != 0 and y != 0)
either = _condition("either", lambda x, y: x != 0 or y != 0)

# fmt: on


def sum(xs: Iterable[Scalar]) -> Scalar:
    """The sum of any number of terms, as one node."""
    return _sum(*xs)


def dot(xs: Iterable[Scalar], ys: Iterable[Scalar]) -> Scalar:
    """The sum of the products of two equally long sequences, as one node."""
    xs, ys = tuple(xs), tuple(ys)
    if len(xs) != len(ys):
        raise ValueError(f"dot() needs equal lengths, got {len(xs)} and {len(ys)}")
    return _dot(*xs, *ys) if xs else 0.0


def logsumexp(xs: Iterable[Scalar]) -> Scalar:
    """log(Σ exp(x)), without overflow."""
    xs = tuple(xs)
    return _logsumexp(*xs) if xs else -inf


def softmax(xs: Iterable[Scalar]) -> list[Scalar]:
    """The list of exp(x) / Σ exp(x), without overflow."""
    xs = tuple(xs)
    top = peak(*xs) if xs else 0.0
    weights = [exp(gap(x, top)) for x in xs]
    total = sum(weights)
    return [div(weight, total) for weight in weights]


def _log_sum_over_peak(xs: Sequence[Scalar]) -> Scalar:
    """log Σ exp(x - peak). The peak's own term, 1, is kept apart so that it hides no small ones."""
    top = peak(*xs)
    gaps = [gap(x, top) for x in xs]
    peaks = [equal(g, 0.0) for g in gaps]
    return log1p(sum([exp(g) - one for g, one in zip(gaps, peaks)]) + (sum(peaks) - 1.0))


def _pick(k: Scalar, xs: Sequence[Scalar]) -> Scalar:
    """xs[k], or nan if k is no index into xs."""
    marks = [k == i for i in range(len(xs))]
    return where(sum(marks), sum([where(mark, x, 0.0) for mark, x in zip(marks, xs)]), nan)


def _softmax_less_one_hot(k: Scalar, xs: Sequence[Scalar]) -> list[Scalar]:
    """For class k, p - 1 is minus the sum of the others, which does not cancel."""
    marks, ps = [k == i for i in range(len(xs))], softmax(xs)
    others = sum([where(mark, 0.0, p) for mark, p in zip(marks, ps)])
    valid = where(sum(marks), 1.0, nan)
    return [where(mark, -others, p) * valid for mark, p in zip(marks, ps)]


def _chosen(out: Scalar, wins: Scalar, loses: Scalar) -> Scalar:
    return unless(loses, nan_with(where(wins, 1.0, 0.5), out))


def _normal_density(x: Scalar) -> Scalar:
    return exp(-0.5 * (x * x)) * (1.0 / math.sqrt(math.tau))

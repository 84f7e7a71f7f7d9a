"""exp, log, tanh, sin and cos in vector registers, each within 2 ulp.

They are polynomials after an exact reduction of the argument, with no tables. A function and its
derivative start with the same instructions, which are written only once.
"""

import math
from collections.abc import Sequence
from math import factorial, inf, nan

from micrograd.compiler.llvm import Register, join

# Adding this rounds a number to an integer, which then sits in the low bits.
_ROUND = 1.5 * 2.0**52
# ln 2 and π/2 in parts. All but the last are short, so their multiples by an integer are exact.
_LN2 = [float.fromhex(h) for h in ("0x1.62e42feep-1", "0x1.a39ef35793c76p-33")]
_HALF_PI = [
    float.fromhex(h)
    for h in ("0x1.921fb544p+0", "0x1.0b4611a6p-34", "0x1.3198a2ep-69", "0x1.b839a252049c1p-104")
]
_TINY = 2.0**-64
# (exp(r) - 1 - r) / r² for |r| ≤ ln 2 / 2, from mpmath.chebyfit.
_EXP = [
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666624136,
    0.008333333333330063,
    0.001388888891720967,
    0.00019841269863050506,
    2.4801521302241082e-05,
    2.7557268464831627e-06,
    2.7620085455018414e-07,
    2.510038319586702e-08,
]


def libm(name: str, *args: Register) -> Register:
    """Call the C library, once for each lane."""
    f, lanes = args[0].f, range(args[0].width)
    return join([f.call(name, "double", *(x.lane(i) for x in args), pure=True) for i in lanes])


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Estrin's scheme: its chain of dependent steps is much shorter than Horner's."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [x.fma(high, low) for low, high in zip(terms[::2], terms[1::2])]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _bits(x: Register) -> Register:
    return x.cast("bitcast", "i64")


def _double(bits: Register) -> Register:
    return bits.cast("bitcast", "double")


def _reduce_exp(x: Register, bias: int) -> tuple[Register, Register, Register]:
    """h, l and k + bias, with exp(x) = (1 + h + l) 2^k. h is exact, and l is small."""
    x = (x < -750.0).select(-750.0, x)
    rounded = x.fma(1 / math.log(2), _ROUND + bias)
    k = rounded - (_ROUND + bias)
    high, low = k.fma(-_LN2[0], x), k * -_LN2[1]
    r = high + low
    return high, (r * r).fma(_polynomial(r, _EXP), low), _bits(rounded)


def exp(x: Register) -> Register:
    high, low, k = _reduce_exp((x > 710.0).select(710.0, x), 2 * 1023)
    half = _double((k >> 1) << 52)  # 2^k in two factors reaches subnormal results, and inf
    return (high + low).fma(half, half) * _double((k - (k >> 1)) << 52)


def _decay(x: Register) -> tuple[Register, Register, Register]:
    """h, l and s with exp(x) = (1 + h + l) s _TINY, for x ≤ 0. So s is never subnormal."""
    high, low, k = _reduce_exp(x, 1023 + 64)
    return high, low, _double(k << 52)


def _sigmoid_parts(x: Register) -> tuple[Register, Register]:
    """e = exp(-|x|), and 1 / (1 + e)."""
    high, low, s = _decay(-abs(x))
    e = (high + low).fma(s, s) * _TINY
    return e, 1.0 / (e + 1.0)


def sigmoid(x: Register) -> Register:
    e, inverse = _sigmoid_parts(x)
    return (x > 0.0).select(inverse, e * inverse)


def sigmoid_slope(x: Register) -> Register:
    e, inverse = _sigmoid_parts(x)
    return e * inverse * inverse


def _tanh_parts(x: Register) -> tuple[Register, Register, Register]:
    """m = exp(-2|x|) - 1, what rounding took from m, and 1 / (2 + m)."""
    high, low, s = _decay(abs(x) * -2.0)
    s *= _TINY
    m = (high + low).fma(s, s - 1.0)
    return m, low.fma(s, high.fma(s, (s - 1.0) - m)), 1.0 / (m + 2.0)


def tanh(x: Register) -> Register:
    m, lost, inverse = _tanh_parts(x)
    t = m * inverse
    residual = (-t).fma(m, m - (t + t)) + lost  # about m - t (2 + m): the roundings so far
    return residual.fma(inverse, t).intrinsic("copysign", x)


def sech2(x: Register) -> Register:
    (high, low, s), inverse = _decay(abs(x) * -2.0), _tanh_parts(x)[2]
    return (high + low).fma(s, s) * (inverse * inverse) * (4 * _TINY)


def log(x: Register, correction: Register | float = 0.0) -> Register:
    """With x = 2^k (1 + f) and s = f / (2 + f), log x is k ln 2 + 2 atanh s."""
    tiny = x < 2.0**-1022
    bits = _bits(tiny.select(x * 2.0**54, x))
    exponent = (bits + _bits(x.like(1.0)) - _bits(x.like(math.sqrt(0.5)))) >> 52
    f = _double(bits - ((exponent - 1023) << 52)) - 1.0
    k = _double(exponent | _bits(x.like(_ROUND))) - tiny.select(_ROUND + 1077, _ROUND + 1023)
    s = f / (f + 2.0)
    z, half_square = s * s, f * f * 0.5
    series = z.fma(_polynomial(z, [2 / n for n in range(3, 23, 2)]), half_square)
    low = s.fma(series, k.fma(_LN2[1], correction))
    result = k.fma(_LN2[0], f - (half_square - low))
    special = x.compare("==", 0.0).select(-inf, (x < 0.0).select(nan, x))
    return ((x > 0.0) & (x < inf)).select(result, special)


def log1p(x: Register) -> Register:
    u = x + 1.0
    return x.compare("==", 0.0).select(x, log(u, (x - (u - 1.0)) / u))


def sine(x: Register, name: str) -> Register:
    """sin or cos, by `name`. An argument beyond a million goes to the C library."""
    rounded = x.fma(2 / math.pi, _ROUND)
    k = rounded - _ROUND
    exact, second = k.fma(-_HALF_PI[0], x), k * _HALF_PI[1]
    high = exact - second
    low = k.fma(-_HALF_PI[3], k.fma(-_HALF_PI[2], (exact - high) - second))
    r = high + low
    z = r * r
    odd = _polynomial(z, [(-1) ** (n // 2) / factorial(n) for n in range(3, 19, 2)])
    even = _polynomial(z, [(-1) ** (n // 2) / factorial(n) for n in range(4, 18, 2)])
    sin, cos = high + (r * z).fma(odd, low), z.fma(z.fma(even, -0.5), 1.0)
    quadrant = _bits(rounded) + int(name == "cos")
    result = (quadrant & 1).compare("==", 0).select(sin, cos)
    result = _double(_bits(result) ^ ((quadrant & 2) << 62))
    if name == "sin":
        result = x.compare("==", 0.0).select(x, result)  # keeps the sign of zero
    large = abs(x) > 1e6
    return x.f.amend(result, large.any(), lambda: large.select(libm(name, x), result))

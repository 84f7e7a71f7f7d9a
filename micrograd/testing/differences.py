"""A slope from a function's values alone, with a bound on its error, by a sweep over the step."""

from collections.abc import Sequence
from itertools import pairwise
from math import exp2, inf, isfinite, log2, nan, prod, sumprod, ulp
from typing import NamedTuple

lazy import numpy as np

from micrograd.testing.curve import WIDEST, Curve

GROWTH = log2((1 + 5**0.5) / 2)
"""Steps grow by the golden ratio, so that neither a period nor binary rounding keeps in step."""

LEFT, RIGHT, CENTRAL = (-1.0,), (1.0,), (-1.0, 1.0)


class Slope(NamedTuple):
    """An estimate, its error bound, and the longest step that it used."""

    value: float
    bound: float
    step: float


UNSETTLED = Slope(0.0, inf, 0.0)
"""The slope of a side whose difference quotients approach no limit."""


def sweep(curve: Curve, sides: Sequence[float]) -> Slope | None:
    """The best estimate from these sides of the point, or None if f has no values there.

    Short steps drown in rounding and long ones bend with the function. The sweep climbs from
    short to long, as a derivative is a limit of short steps: it stops once the bound has passed
    its least, or an estimate contradicts those before it, as one does that steps over a wave.
    """

    def step(rung: int) -> float:
        return exp2(log2(curve.finest) + GROWTH * rung)

    first = min(map(curve.first_change, sides))
    start = max(int((log2(first) - log2(curve.finest)) / GROWTH) - 8, 0)
    stop = min(start + 120, int((log2(WIDEST) - log2(curve.finest)) / GROWTH) - 2)
    best, settled, low, high, previous = None, False, -inf, inf, nan
    for rung in range(start, stop):
        steps = [side * step(rung + i) for i in range(4) for side in sides]
        steps = list(dict.fromkeys((curve.x + h) - curve.x for h in steps))  # as floats take them
        if 0.0 in steps or len(steps) < 3:
            continue
        value, rounding = _extrapolate(curve, steps)
        if not isfinite(value + rounding):
            break
        # Truncation shows in what the longest step adds, and in the change from the last rung.
        truncation = max(abs(value - _extrapolate(curve, steps[:-1])[0]), abs(value - previous))
        previous = value
        found = Slope(value, rounding + 2 * truncation, abs(steps[-1]))
        low, high = max(low, value - 2 * found.bound), min(high, value + 2 * found.bound)
        if best and (low > high or found.bound > 100 * best.bound):
            break
        settled = settled or truncation <= max(rounding, 1e-6 * abs(value))
        if not best or found.bound < best.bound:
            best = found
        if best.bound <= 1e-10 * abs(best.value):
            break
    return best if settled or not best else UNSETTLED


def _extrapolate(curve: Curve, steps: Sequence[float]) -> tuple[float, float]:
    """The polynomial through the difference quotients, at step 0, and the most rounding adds."""
    weights = [prod([other / (other - h) for other in steps if other != h]) for h in steps]
    values = [curve.at(curve.x + h) for h in steps]
    quotients = [(y - curve.y) / h for y, h in zip(values, steps)]
    value = quotients[0] + sumprod(weights, [q - quotients[0] for q in quotients])
    rounding = abs(sumprod(weights, [curve.noise / h for h in steps]))  # that of f(x) itself
    for weight, y, h in zip(weights, values, steps):
        rounding += abs(weight) * (max(curve.noise, ulp(y)) / abs(h) + ulp(value))
    return value, rounding


def sharpen(curve: Curve, slope: Slope) -> Slope:
    """Improve a central estimate that rounding limits, by averaging over many steps.

    This fits an odd polynomial to f(x + h) - f(x - h), and takes the noise from its residuals.
    """
    shares = np.arange(1, 301) * 2**GROWTH % 1
    gaps = np.array([curve.change(h) - curve.change(-h) for h in (shares * slope.step).tolist()])
    gaps /= curve.noise
    fits = []
    for terms in (4, 5, 6):
        powers = shares[:, None] ** np.arange(1, 2 * terms, 2)
        solver = np.linalg.pinv(powers)
        scatter = max(np.std(powers @ (solver @ gaps) - gaps), 0.2)
        fits.append((float(solver[0] @ gaps), float(5 * scatter * np.linalg.norm(solver[0]))))
    unit = curve.noise / (2 * slope.step)
    for (rough, _), (value, bound) in pairwise(fits):
        found = Slope(value * unit, (bound + abs(value - rough)) * unit, slope.step)
        if found.bound < slope.bound and abs(found.value - slope.value) <= slope.bound:
            slope = found
    return slope


def diverges(curve: Curve, sign: float) -> bool:
    """Whether the difference quotients of some side head for the infinity of this sign."""
    for side in CENTRAL:
        step = side * curve.finest
        while abs(step) < curve.scale and abs(curve.change(step)) <= 1e3 * curve.noise:
            step *= 4
        near, far = (sign * curve.change(h) / h for h in (step, 1e3 * step))
        if near == inf or near > 1.5 * far > 0:
            return True
    return False

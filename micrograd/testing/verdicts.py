"""Judging one claimed derivative against a function's values."""

from collections.abc import Callable
from math import copysign, inf, isfinite, isinf, nan, sqrt, ulp
from typing import Literal, NamedTuple

from micrograd.testing.curve import Curve, attempt
from micrograd.testing.differences import CENTRAL, LEFT, RIGHT, Slope, diverges, sweep

RESOLUTION = 4e-4
"""A derivative is right only if an error of this share of it, or more, is ruled out."""

SLACK = 1e-5
"""A derivative is never wrong for an error below this share of it: rules round too."""


class Finding(NamedTuple):
    """A verdict on a derivative, and the estimate that it rests on."""

    verdict: Literal["right", "wrong", "open"]
    numeric: float
    bound: float
    note: str = ""


def glance(curve: Curve, claim: float) -> Finding:
    """Confirm an ordinary derivative with two values of f. This never finds one wrong.

    Unless f turns within the step, its slope lies between the quotients of the two sides.
    """
    if not isfinite(claim):
        return Finding("open", nan, inf)
    step = 1e-4 * curve.scale
    if claim:
        balanced = 8 * sqrt(curve.noise / abs(claim)) * sqrt(curve.scale)
        step = min(step, max(balanced, 1e-6 * (abs(curve.x) or 1.0)))
    left, right = (curve.change(h) / ((curve.x + h) - curve.x) for h in (-step, step))
    rounding, spread = 2 * curve.noise / step, abs(right - left) / 2
    numeric, bound = (left + right) / 2, rounding + spread
    if claim == left == right == 0:
        return Finding("right", 0.0, bound, "flat")
    if bound < RESOLUTION / 4 * abs(claim):
        truncation = 10 * spread * (spread / abs(claim)) + 1e-11 * abs(claim)
        if abs(numeric - claim) <= 2 * rounding + truncation:
            return Finding("right", numeric, max(bound, 2 * rounding + truncation))
    return Finding("open", numeric, bound)


def judge(curve: Curve, claim: float, rule: Callable[[float], float]) -> Finding:
    """The verdict of a full sweep on `claim`, which is `rule(x)`."""
    if isinf(claim) and diverges(curve, copysign(1.0, claim)):
        return Finding("right", claim, 0.0, "vertical")
    sides = [slope for side in (LEFT, RIGHT) if (slope := sweep(curve, side))]
    if not sides:
        return Finding("open", nan, inf, "no finite slope on either side")
    low, high = min(s.value - s.bound for s in sides), max(s.value + s.bound for s in sides)
    slope = Slope(low / 2 + high / 2, high / 2 - low / 2, min(s.step for s in sides))
    gap = abs(sides[0].value - sides[-1].value)
    kink = gap > 2 * (sides[0].bound + sides[-1].bound)
    note = "kink" if kink else "one-sided" if len(sides) == 1 else ""
    if not note and (central := sweep(curve, CENTRAL)) and central.bound < slope.bound:
        slope = central
    if isinf(slope.bound):
        for side in sides:  # f jumps or turns vertical on one side, and may be smooth on the other
            if _confirms(curve, side, claim) and _is_close(curve, claim):
                return Finding("right", side.value, side.bound, "one-sided")
        return Finding("open", nan, inf, "the difference quotients approach no limit")

    found = Finding("open", slope.value, slope.bound, note)
    if not isfinite(claim):
        return found._replace(verdict="wrong")
    margin = sum(s.bound for s in sides) if kink else slope.bound
    excess = abs(claim - slope.value) - slope.bound
    if excess > margin + SLACK * abs(claim):
        if curve.stairs:
            return found._replace(bound=inf, note="a staircase, by design or by rounding")
        if not _is_steady(curve, claim, rule, excess):
            hidden = max(abs(claim - slope.value), curve.noise / curve.scale)
            return found._replace(bound=slope.bound + hidden, note="rounding hides the slope")
        return found._replace(verdict="wrong")
    if kink:
        right = _is_close(curve, gap) and margin < RESOLUTION * gap
    else:
        right = _confirms(curve, slope, claim)
    return found._replace(verdict="right") if right else found


def _confirms(curve: Curve, slope: Slope, claim: float) -> bool:
    """Whether the estimate agrees with the claim, and is sharp enough for that to mean much."""
    error = abs(claim - slope.value)
    if not error <= 2 * slope.bound + SLACK * abs(claim) < inf:
        return False
    if error + slope.bound < RESOLUTION * abs(claim):
        return True
    # No share of 0 can be resolved. It is enough that f is level here, and plainly not nearby.
    changes = [abs(curve.change(side * 2 * slope.step)) for side in CENTRAL]
    change = max([c for c in changes if isfinite(c)], default=0.0)
    if claim == 0 and (curve.noise < 1e-300 or (change == 0 and slope.step > 1e20)):
        return True
    # The float nearest to a stationary point, such as π/2 for sin, counts as that point.
    level = abs(claim) <= 4 * (min(changes) / slope.step) * (ulp(curve.x) / slope.step)
    return (claim == 0 or level) and change > 1e4 * max(curve.noise, slope.bound * slope.step)


def _is_close(curve: Curve, slope: float) -> bool:
    """Whether this slope shows within a short step. From afar, any bend looks like a kink."""
    return slope == 0 or curve.noise < 1e-6 * curve.scale * abs(slope)


def _is_steady(curve: Curve, claim: float, rule: Callable[[float], float], error: float) -> bool:
    """Whether the rule keeps to its claim over the steps that it takes for `error` to show.

    If not, it may be telling of a detail smaller than rounding, as cos(x) does for 1e20 + sin(x).
    """
    reach = 8 * (curve.noise / error)
    if reach < 1e-9 * (abs(curve.x) or 1.0):
        return True
    for step in (reach, 0.61 * reach, 0.23 * reach):
        nearby = [y for side in CENTRAL if isfinite(y := attempt(rule, curve.x + side * step))]
        if not nearby or abs(sum(nearby) / len(nearby) - claim) > error / 4:
            return False
    return True

"""Judging one claimed derivative against a function's values."""

from collections.abc import Callable
from math import copysign, inf, isfinite, isinf, nan, sqrt, ulp
from typing import Literal, NamedTuple

from micrograd.testing.curve import Curve, attempt
from micrograd.testing.differences import (
    CENTRAL,
    LEFT,
    RIGHT,
    UNSETTLED,
    Slope,
    diverges,
    sharpen,
    sweep,
)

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
        step = min(step, max(balanced, 1e-6 * (abs(curve.x) or 1.0), curve.finest))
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
    curve.measure_noise()
    if isinf(claim) and diverges(curve, copysign(1.0, claim)):
        return Finding("right", claim, 0.0, "vertical")
    sides = [slope for side in (LEFT, RIGHT) if (slope := sweep(curve, side))]
    low = min([s.value - s.bound for s in sides], default=-inf)
    high = max([s.value + s.bound for s in sides], default=inf)
    margin = sum(s.bound for s in sides)
    gap = abs(sides[0].value - sides[-1].value) if sides else 0.0
    # From afar any bend looks like a kink, so a real one must show within a short step.
    kink = gap > 2 * margin and curve.noise < 1e-6 * curve.scale * gap
    note = "kink" if kink else "one-sided" if len(sides) == 1 else ""
    slope = Slope(low / 2 + high / 2, high / 2 - low / 2, min([s.step for s in sides], default=0))
    if not kink:
        near = [s for s in sides if s.step < curve.scale and gap <= 2 * margin < inf]
        central = sweep(curve, CENTRAL) or UNSETTLED
        slope = min([central, slope, *near], key=lambda s: s.bound)
        if RESOLUTION / 8 * abs(central.value) < slope.bound < abs(central.value) / 10:
            slope = min(slope, sharpen(curve, central), key=lambda s: s.bound)
        margin = slope.bound
    if isinf(slope.bound):
        for side in sides:  # f jumps or turns vertical on one side, and may be smooth on the other
            if _confirms(curve, side, claim, rule):
                return Finding("right", side.value, side.bound, "one-sided")
        return Finding("open", nan, inf, "the difference quotients approach no limit")

    found, error = Finding("open", slope.value, slope.bound, note), abs(claim - slope.value)
    if not isfinite(claim):
        return found._replace(verdict="wrong")
    if error > slope.bound + margin + SLACK * abs(claim):
        if curve.stairs:
            return found._replace(bound=inf, note="a staircase, by design or by rounding")
        if not kink and _is_undersampled(curve, slope, claim):
            return found._replace(bound=inf, note="floats lie too far apart here")
        excess = error - slope.bound if kink else error
        if not _is_visible(curve, slope, claim, rule, excess) or _creeps(curve, slope, claim, rule):
            hidden = max(error, curve.noise / curve.scale)
            return found._replace(bound=slope.bound + hidden, note="rounding hides the slope")
        return found._replace(verdict="wrong")
    right = (kink and margin < RESOLUTION * gap) or _confirms(curve, slope, claim, rule)
    return found._replace(verdict="right") if right else found


def _confirms(curve: Curve, slope: Slope, claim: float, rule: Callable[[float], float]) -> bool:
    """Whether the estimate agrees with the claim, and is sharp enough for that to mean much."""
    error = abs(claim - slope.value)
    if not error <= 2 * slope.bound + SLACK * abs(claim) < inf:
        return False
    if error + slope.bound < RESOLUTION * abs(claim):
        return True

    # No share of 0 can be resolved. It will do that f is flat, or at a stationary point.
    if claim == 0 and (slope.bound < 1e-320 or curve.is_flat()):
        return True
    steps = [h for side in CENTRAL if isfinite(curve.change(h := side * 2 * slope.step))]
    if not any(attempt(rule, curve.x + h) for h in steps):
        return False  # the rule says 0 even where f moves
    if claim == 0 and curve.noise < 1e-300:
        return True
    changes = [abs(curve.change(h)) for h in steps]
    # The float nearest to a stationary point, such as π/2 for sin, counts as that point.
    level = abs(claim) <= 4 * (min(changes) / slope.step) * (ulp(curve.x) / slope.step)
    return level and max(changes) > 1e4 * max(curve.noise, slope.bound * slope.step)


def _is_undersampled(curve: Curve, slope: Slope, claim: float) -> bool:
    """Whether f may turn between one float and the next, as sin does at 1e20 and asin near 1."""
    if slope.step < 1e4 * curve.finest and slope.bound > abs(slope.value) / 100:
        return True
    return abs(claim) > 10 * abs(slope.value) and 0 < abs(curve.y) < 1e3 * abs(claim) * curve.finest


def _is_visible(
    curve: Curve, slope: Slope, claim: float, rule: Callable[[float], float], error: float
) -> bool:
    """Whether f departs from the claim, and the rule keeps to it, over the step that shows `error`.

    If not, the rule may be telling of a detail below rounding, as cos(x) does for 1e20 + sin(x).
    """

    def departure(slope_at: Callable[[float], float], step: float) -> float:
        slopes = [s for side in CENTRAL if isfinite(s := slope_at(side * step))]
        return sum(slopes) / len(slopes) - claim if slopes else nan

    def drift(step: float) -> float:  # this blend of two steps cancels the rule's curvature
        near, far = (departure(lambda h: attempt(rule, curve.x + h), s) for s in (step / 2, step))
        return abs(4 * near - far) / 3

    reach = max(6 * (curve.noise / error), 100 * curve.scale if curve.is_constant() else 0.0)
    if reach <= max(1e-9 * (abs(curve.x) or 1.0), curve.finest):
        return True
    if reach > slope.step / 20 and slope.bound < abs(slope.value) / 10:
        reach = slope.step / 20  # the error was seen through many short steps, not one long one
    elif not abs(departure(lambda h: curve.change(h) / h, reach)) > error / 2:
        return False
    return all(drift(reach / sqrt(i)) < error / 2 for i in range(1, 9))


def _creeps(curve: Curve, slope: Slope, claim: float, rule: Callable[[float], float]) -> bool:
    """Whether the rule nears its claim too slowly for differences to follow, as x**0.1 nears 0."""
    for side in CENTRAL:
        far, near, nearest = (
            abs(attempt(rule, curve.x + side * slope.step * share) - claim)
            for share in (1, 1e-2, 1e-4)
        )
        if SLACK * abs(claim) < far < 25 * near and 1.001 * nearest < near < 25 * nearest:
            return True
    return False

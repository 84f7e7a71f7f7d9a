"""A function of one number near a point, and how much rounding error its values carry."""

from collections.abc import Callable
from functools import cache
from math import inf, isfinite, nan, sqrt, ulp
from typing import NamedTuple

WIDEST = 1e307
"""The longest step."""

STAIR = 1e-3
"""Steps both wider and taller than this may be meant, as `floor`'s are, and not be rounding."""


class Jump(NamedTuple):
    """A break in a function's values, between two floats that are very close."""

    size: float
    start: float
    end: float


class Curve:
    """The values of `f` around `x`. Where `f` raises or is not finite, they are nan.

    `noise` is the rounding error of a value near `x`, as far as it is known.
    """

    def __init__(self, f: Callable[[float], float], x: float, y: float, noise: float = 0.0) -> None:
        self.at = cache(lambda t: y if t == x else attempt(f, t))
        self.x, self.y, self.noise = x, y, max(noise, ulp(y))
        self.scale = max(abs(x), 1.0)
        self.finest = ulp(x) if x else 1e-290  # subnormal steps from 0 would have too few digits
        self.stairs = False

    def change(self, step: float) -> float:
        """f(x + step) - f(x)."""
        return self.at(self.x + step) - self.y

    def first_change(self, side: float) -> float:
        """The shortest step that changes f by more than noise, or leaves its domain."""

        def is_level(step: float) -> bool:
            return abs(self.change(side * step)) <= self.noise

        near, far = self.finest, 1e-6 * self.scale
        while is_level(far):  # go far only when it is needed: f may be slow out there
            if far == WIDEST:
                return far
            near, far = far, min(far * max(10.0, far / self.scale), WIDEST)
        while far > 1.001 * near and near < (middle := sqrt(near) * sqrt(far)) < far:
            near, far = (middle, far) if is_level(middle) else (near, middle)
        return far

    def is_constant(self) -> bool:
        """Whether no step at all changes f."""
        return self.first_change(-1.0) == self.first_change(1.0) == WIDEST

    def is_flat(self) -> bool:
        """Whether f is constant on each side for good, or up to a corner, a jump or an edge.

        Where tanh has rounded to 1 it is not flat: that stretch fades out a last digit at a time.
        """
        if self.is_constant():
            return self.noise < STAIR  # or a wave of ordinary size could hide in the last digit
        ends = [side * self.first_change(side) for side in (-1.0, 1.0)]
        return not any(
            abs(step) < WIDEST and abs(self.change(1.01 * step)) <= 1e3 * self.noise
            for step in ends
        )

    def measure_noise(self) -> None:
        """Raise `noise` to the size of the jumps that cancellation inside `f` leaves in its values.

        Seen closely, `exp(x) - 1 - x` is a saw whose teeth all have slope -1. Only steps that
        span many teeth show its real slope. One jump alone is a feature of the function.
        """
        (left, left_reach), (right, right_reach) = self._jumps(-1.0), self._jumps(1.0)
        jump = max(left, right)
        if jump > STAIR and max(left_reach, right_reach) > STAIR:
            self.stairs = bool(left and right)
            jump = min(left, right)
        if jump < 1e-9 * max(abs(self.y), 1.0) or (left and right and not self.stairs):
            self.noise = max(self.noise, jump)

    def _jumps(self, side: float) -> tuple[float, float]:
        """The largest jump on one side, and the step within which the first one lies."""
        step, largest, reach, straight = 16 * self.finest, 0.0, 0.0, True
        while step < WIDEST and (straight or step < abs(self.x)):
            end = self.x + side * step
            bend = self._bend(self.x, end)
            floor = 2 * max(largest, self.noise, ulp(self.at(end)))
            if not isfinite(bend):
                break
            if bend > floor:
                straight = False
                jump = self.find_jump(self.x, end, floor, self.finest)
                if jump and not self._is_last_digit(jump):
                    largest, reach = jump.size, reach or step
            step *= 7.3 if 1e-20 < step / (abs(self.x) or 1.0) < 1e20 or not straight else 7.3e5
        return largest, reach

    def _is_last_digit(self, jump: Jump) -> bool:
        """Whether it is just the rounding of a place far from x, where f is larger or steeper."""
        size, a, b = jump
        width = 64 * (b - a)
        last_digit = 4 * ulp(self.at(a)) + abs(self.at(b + 2 * width) - self.at(b + width)) / 16
        return abs(a - self.x) > 1e6 * self.finest and size < last_digit

    def find_jump(self, a: float, b: float, floor: float, finest: float) -> Jump | None:
        """Close in on a jump above `floor`. Halving shrinks any other bend, but not a jump's."""
        bend = first = self._bend(a, b)
        while abs(b - a) >= 4 * max(ulp(a), ulp(b), finest):
            middle = a + (b - a) / 2
            half, a, b = max((self._bend(a, middle), a, middle), (self._bend(middle, b), middle, b))
            if not max(floor, 0.35 * bend) < half < 8 * first:  # smooth, or a pole
                return None
            bend = half
        return Jump(bend, a, b)

    def _bend(self, a: float, b: float) -> float:
        """Twice the distance of f, halfway from a to b, from the chord."""
        middle = a + (b - a) / 2
        chord = (self.at(b) - self.at(a)) * ((middle - a) / (b - a))
        return 2 * abs(self.at(middle) - self.at(a) - chord)


def attempt(f: Callable[[float], float], x: float) -> float:
    """f(x), or nan if it has no finite value there."""
    try:
        y = f(x) if abs(x) < inf else nan
    except Exception:  # a step has left the domain, which a function may say in any way it likes
        return nan
    return y if isfinite(y) else nan

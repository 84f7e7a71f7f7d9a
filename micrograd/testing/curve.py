"""A function of one number near a point, and how much rounding error its values carry."""

from collections.abc import Callable
from functools import cache
from math import inf, isfinite, nan, ulp

STAIR = 1e-3
"""Steps both wider and taller than this may be meant, as `floor`'s are, and not be rounding."""


class Curve:
    """The values of `f` around `x`. Where `f` raises or is not finite, they are nan.

    `noise` is the rounding error of a value near `x`, as far as it is known.
    """

    def __init__(self, f: Callable[[float], float], x: float, y: float, noise: float = 0.0) -> None:
        self.at = cache(lambda t: y if t == x else attempt(f, t))
        self.x, self.y, self.noise = x, y, max(noise, ulp(y))
        self.scale = max(abs(x), 1.0)
        # The range of steps worth trying. Subnormal steps from 0 would have too few digits.
        self.finest = ulp(x) if x else 1e-290
        self.widest = min(1e30 * self.scale, 1e308)
        self.stairs = False

    def change(self, step: float) -> float:
        """f(x + step) - f(x)."""
        return self.at(self.x + step) - self.y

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
        while step < self.widest and (straight or step < abs(self.x)):
            end = self.x + side * step
            bend = self._bend(self.x, end)
            floor = 2 * max(largest, self.noise, ulp(self.at(end)))
            if not isfinite(bend):
                break
            if bend > floor:
                straight = False
                if jump := self._jump(self.x, end, floor):
                    largest, reach = jump, reach or step
            step *= 7.3 if step > 1e-30 * self.scale or step < abs(self.x) else 7.3e3
        return largest, reach

    def _jump(self, a: float, b: float, floor: float) -> float:
        """Close in on a jump between a and b. Halving shrinks any other bend, but not a jump's."""
        bend = first = self._bend(a, b)
        for _ in range(40):
            if abs(b - a) < 4 * ulp(max(abs(a), abs(b))):
                break
            middle = a + (b - a) / 2
            half, a, b = max((self._bend(a, middle), a, middle), (self._bend(middle, b), middle, b))
            if not max(floor, 0.35 * bend) < half < 8 * first:  # smooth, or a pole
                return 0.0
            bend = half
        if abs(a - self.x) > 1e6 * self.finest:  # f may be far larger there, and round more
            slope = abs((self.at(b) - self.at(a)) / (b - a))
            coarse = abs(b - a) < 4 * ulp(max(abs(a), abs(b)))
            if bend < 4 * ulp(self.at(a)) or (coarse and self._steep(a, b, slope)):
                return 0.0
        return bend

    def _steep(self, a: float, b: float, slope: float) -> bool:
        """Whether f keeps up this slope beyond a and b, so that it is no jump between them."""
        width = 64 * (b - a)
        return abs((self.at(b + width) - self.at(a - width)) / (2 * width)) > slope / 8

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

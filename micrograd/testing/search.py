"""`assert_gradients`: `gradcheck` as a property, which hypothesis tries to falsify."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import hypothesis
from hypothesis import HealthCheck
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from micrograd import tree
from micrograd.ieee import is_real
from micrograd.testing.check import check_order, gradcheck
from micrograd.testing.landmarks import Intervals, Point, landmarks
from micrograd.testing.report import GradientError, Inconclusive
from micrograd.testing.strategies import numbers
from micrograd.testing.subject import data_of

type Domain = tuple[float, float] | st.SearchStrategy[Any]


class MostlyInconclusive(Inconclusive, AssertionError):
    """Too few points could be decided, which fails the test."""


def assert_gradients(
    f: Callable[..., Any],
    *domains: Domain,
    order: int = 1,
    settings: hypothesis.settings | None = None,
) -> None:
    """Assert that `gradcheck` passes all over the domains, one for each argument of `f`.

    A domain is an interval `(low, high)` or a hypothesis strategy. A wrong gradient raises
    `GradientError` at a simple point, with the code that repeats it. An inconclusive point is no
    pass, and if those outnumber the passes, this raises `Inconclusive`. The search follows
    `settings`, or else the hypothesis profile in force.
    """
    __tracebackhide__ = True
    check_order(order)
    if not domains:
        raise TypeError("assert_gradients() needs a domain for each argument, such as (-1, 1)")
    strategies = [d if isinstance(d, st.SearchStrategy) else numbers(*_ends(d)) for d in domains]
    intervals = {i: _ends(d) for i, d in enumerate(domains) if not isinstance(d, st.SearchStrategy)}
    trial = _Trial(f, order, intervals)
    try:
        _search(trial, st.tuples(*strategies), settings or hypothesis.settings())
        passes, doubts = len(trial.passed), len(trial.doubts)
        for point in landmarks(f, trial.passed[-1], intervals) if passes and intervals else ():
            trial.passes(point)
    except GradientError:
        point, error = trial.simplest_failure()
        name = getattr(f, "__name__", "")
        code = f"gradcheck({name if name.isidentifier() else 'f'}, {_code(list(point))}"
        code += f", order={order})" if order > 1 else ")"
        raise GradientError(f"{error}\n\nTo see it again:\n\n    {code}", error.op) from None
    if doubts > passes or not passes:
        example = f" For example:\n{trial.doubts[0]}" if doubts else ""
        raise MostlyInconclusive(
            f"{doubts} points were inconclusive and {passes} passed. Narrow the domains to where f "
            f"is finite and not saturated.{example}"
        )


class _Trial:
    """Checks points, and remembers how they went."""

    def __init__(self, f: Callable[..., Any], order: int, intervals: Intervals) -> None:
        self.f, self.order, self.intervals = f, order, intervals
        self.passed: list[Point] = []
        self.doubts: list[str] = []
        self.failure: tuple[Point, GradientError] | None = None

    def passes(self, point: Point) -> bool:
        try:
            gradcheck(self.f, point, self.order)
        except GradientError as error:
            self.failure = point, error
            raise
        except Inconclusive as doubt:
            self.doubts.append(str(doubt))
        except (ArithmeticError, ValueError) as error:
            if not any(point[i] in ends for i, ends in self.intervals.items()):
                raise
            self.doubts.append(f"{error!r} at the edge {point}")  # as math.log raises at 0
        else:
            self.passed.append(point)
            return True
        return False

    def simplest_failure(self) -> tuple[Point, GradientError]:
        """The failure that hypothesis shrank to, with each number rounded while it still fails."""
        assert self.failure is not None
        for i, (low, high) in self.intervals.items():
            point = self.failure[0]
            with suppress(GradientError):
                for x in _roundings(point[i]):
                    if low <= x <= high:
                        self.passes((*point[:i], x, *point[i + 1 :]))
        return self.failure


def _search(trial: _Trial, points: st.SearchStrategy[Point], parent: hypothesis.settings) -> None:
    def search(point: Point) -> None:
        if trial.failure or len(trial.doubts) <= parent.max_examples:  # else the test has failed
            hypothesis.assume(trial.passes(point))

    search.__name__ = getattr(trial.f, "__name__", "f")  # which keeps saved examples apart
    # A point's time depends on how awkward it is, and inconclusive ones are counted by the caller.
    unhelpful = (HealthCheck.too_slow, HealthCheck.filter_too_much, HealthCheck.nested_given)
    configure = hypothesis.settings(
        parent,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=[*parent.suppress_health_check, *unhelpful],
    )
    with suppress(Unsatisfiable):
        configure(hypothesis.given(points)(search))()


def _ends(domain: Any) -> tuple[float, float]:
    if not (isinstance(domain, tuple | list) and len(domain) == 2 and all(map(is_real, domain))):
        raise TypeError(f"a domain is (low, high) or a hypothesis strategy, got {domain!r:.60}")
    return float(domain[0]), float(domain[1])


def _roundings(x: float) -> Iterator[float]:
    """Numbers that could stand in for x, simplest first."""
    yield from (0.0, 1.0, -1.0)
    for digits in range(8):
        yield float(f"{x:.{digits}e}")


def _code(nest: Any) -> str:
    """Source code for a nest of arguments, with every digit."""
    if tree.is_array(nest):
        return f"np.array({_code(nest.tolist())})"
    if isinstance(nest, dict):
        return f"{{{', '.join(f'{key!r}: {_code(x)}' for key, x in nest.items())}}}"
    if isinstance(nest, list | tuple):
        return f"[{', '.join(map(_code, nest))}]"
    return repr(data_of(nest) if tree.flatten(nest)[1] == tree.NUMBER else nest)

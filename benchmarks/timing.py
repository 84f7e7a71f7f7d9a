"""How one contender is timed, in its own process."""

import resource
import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Job:
    """`build()` returns the function to time, one call of which does `steps` units of work.

    `answer` turns its result into the numbers that contenders must agree on, unless `check`
    supplies them. `bytes` replaces the time. With `once`, only the first call is timed.
    """

    build: Callable
    answer: Callable = list
    steps: int = 1
    check: Callable | None = None
    bytes: float | None = None
    once: bool = False


def measure(job, seconds=1.0):
    """Building and the first call, then the median of batches of calls. The collector is on."""
    start = time.perf_counter()
    run = job.build()
    result = run()
    first = time.perf_counter() - start
    if job.once:
        return _figures(job, first, first, result)
    timer = timeit.Timer(run, "import gc; gc.enable()")
    calls = 1
    while (batch := timer.timeit(calls)) < seconds / 10:
        calls *= 4
    batches = timer.repeat(max(3, int(seconds / batch)), calls)
    return _figures(job, statistics.median(batches) / calls, first, result)


def _figures(job, each, first, result):
    return {
        "each": job.bytes or each / job.steps,
        "unit": "B" if job.bytes else "s",
        "first": first,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "answer": [float(x) for x in (job.check() if job.check else job.answer(result))],
    }


def show(x, unit="s"):
    if unit == "B":
        return f"{x:.0f} B"
    scale, name = next(
        s for s in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if x >= s[0] or s[0] < 1e-5
    )
    return f"{x / scale:.3g} {name}"

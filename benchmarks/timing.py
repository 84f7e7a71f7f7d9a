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
    supplies them. `bytes` replaces the time.
    """

    build: Callable
    answer: Callable = list
    steps: int = 1
    check: Callable | None = None
    bytes: float | None = None


def measure(job, seconds=1.0):
    """Building and the first call, then the median of batches of calls. The collector is on."""
    start = time.perf_counter()
    run = job.build()
    result = run()
    first = time.perf_counter() - start
    timer = timeit.Timer(run, "import gc; gc.enable()")
    calls = 1
    while (batch := timer.timeit(calls)) < seconds / 10:
        calls *= 4
    batches = timer.repeat(max(3, int(seconds / batch)), calls)
    return {
        "each": job.bytes or statistics.median(batches) / calls / job.steps,
        "unit": "B" if job.bytes else "s",
        "first": first,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "answer": [float(x) for x in (job.check() if job.check else job.answer(result))],
    }

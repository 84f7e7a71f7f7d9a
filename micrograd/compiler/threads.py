"""Sharing large batches among the processor's cores."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

WORTH_A_THREAD = 1_000_000
"""About how many scalar operations outweigh the cost of waking a thread."""


def worthwhile(operations: int) -> int:
    """How many threads this much work deserves."""
    return max(1, min(operations // WORTH_A_THREAD, os.process_cpu_count() or 1))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(os.process_cpu_count(), "micrograd")


def each[T](work: Callable[[T], None], items: Sequence[T]) -> None:
    """Do the work for all the items side by side, the first in this thread."""
    pending = [_pool(os.getpid()).submit(work, item) for item in items[1:]]
    work(items[0])
    for future in pending:
        future.result()

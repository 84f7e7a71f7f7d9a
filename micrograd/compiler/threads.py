"""Sharing numbered tasks among the processor's cores.

Threads take tasks from a counter in machine code. So the calling thread starts at once, and does
everything itself if the others are slow to wake. A task's result does not depend on who runs it.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from micrograd.compiler.llvm import Register

WORTH_A_THREAD = 200_000
"""About how many scalar operations outweigh the cost of handing work to another thread."""

# The counters on a board, each on a cache line of its own, and the board's size in entries.
TAKEN, DONE, POSTED, CLOSED, BOARD = 0, 8, 16, 24, 32


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(os.process_cpu_count(), "micrograd")


def start_helpers(threads: int, helper: Callable[[], object]) -> None:
    """Run `helper` in other threads, so that up to this many work, counting the caller's."""
    for _ in range(min(threads, os.process_cpu_count() or 1) - 1):
        _pool(os.getpid()).submit(helper)


def read(counter: Register) -> Register:
    return counter.f.emit("i64", 1, f"load atomic i64, {counter} acquire, align 8")


def increase(counter: Register, amount: Register | int) -> None:
    counter.f.emit(
        "i64", 1, f"atomicrmw add {counter}, {counter.f.constant(0).like(amount)} release"
    )


def take_tasks(board: Register, run: Callable[[Register], object]) -> None:
    """Write a loop that runs posted tasks, until none is left to take."""
    f = board.f

    def take() -> Register:
        task = read(board + TAKEN)
        waiting = task < read(board + POSTED)
        with f.when(waiting):
            swap = f"cmpxchg {board + TAKEN}, {task}, {task + 1} acq_rel acquire"
            won = f.emit("i1", 1, f"extractvalue {f.emit('{i64, i1}', 1, swap)}, 1")
            with f.when(won):
                run(task)
                increase(board + DONE, 1)
        return waiting

    f.repeat(take)


def wait(board: Register) -> None:
    """Write a loop that waits for the tasks that other threads have taken."""
    board.f.repeat(lambda: read(board + DONE) < read(board + POSTED))

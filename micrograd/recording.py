"""Tapes, with which transforms and the compiler learn what a call of a user's function made."""

import _thread
from collections.abc import Callable
from contextvars import ContextVar
from typing import Self

active: tuple[Tape, ...] = ()
"""The open tapes of every thread: a function may hand part of its work to another thread."""

differentiating: ContextVar[bool] = ContextVar("differentiating", default=False)
"""Whether this thread is inside `grad`, `jit` or one of their kin."""

tracing: ContextVar[Tape | None] = ContextVar("tracing", default=None)
"""The tape on which this thread is recording a graph that will run again on other numbers."""

_lock = _thread.allocate_lock()


class TraceError(TypeError):
    """A function did something that cannot be compiled, such as branching on a traced number."""

    __module__ = "micrograd"


class Tape:
    """While open, as a context manager, collects every Value that is made."""

    def __init__(self) -> None:
        self.nodes: set[object] = set()
        # What losses ask of traced numbers, for `fit` to check: (node, test, its description).
        self.demands: list[tuple[object, Callable[[float], bool], str]] = []

    def add(self, node: object) -> None:
        self.nodes.add(node)

    def __enter__(self) -> Self:
        global active
        with _lock:
            active = (*active, self)
        self._token = differentiating.set(True)
        return self

    def __exit__(self, *_: object) -> None:
        global active
        differentiating.reset(self._token)
        with _lock:
            active = tuple(tape for tape in active if tape is not self)


def note(node: object) -> None:
    """Add a new Value to every open tape."""
    for tape in active:
        tape.add(node)


def refuse_if_tracing(action: str) -> None:
    """Stop an action that would freeze one call's numbers into code that serves every call."""
    if tracing.get():
        raise TraceError(
            f"cannot {action} inside jit, vmap or fit: the compiled code must hold for every "
            "input. Choose with mg.where(condition, a, b), mg.maximum or mg.minimum; stop a "
            "gradient with .detach(); take one with mg.grad"
        )


def refuse_equality(a: object, b: object) -> None:
    """Stop `a == b` on traced numbers: it compares Values by identity, but floats by size."""
    if (tape := tracing.get()) and a is not b and (a in tape.nodes or b in tape.nodes):
        raise TraceError(
            "cannot compare two traced numbers with == or !=, which ask whether two Values are "
            "the same node. For equal numbers, write (a <= b) & (a >= b)"
        )

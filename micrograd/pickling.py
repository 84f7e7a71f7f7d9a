"""Pickling and copying graphs of any depth.

Pickle recurses into a node's operands, so a deep graph would overflow the stack. Therefore a
node's state begins with the nodes that it depends on, operands first. When pickle then meets an
operand it has it already, and goes no deeper.

Format 1 is the tuple (1, ancestors, data, grad, op, operands, recorded, overwritten, role,
attributes). `grad` is None if not computed. `op` is None for a leaf, the name of a built-in op, or
the user's `primitive`. It names nothing private.
"""

import _thread
import copyreg
import weakref
from typing import Any

from micrograd import recording
from micrograd.classic import Handmade
from micrograd.op import OPS, Overwritten
lazy from micrograd import engine

FORMAT = 1
_current = _thread._local()


class _Session:
    """The nodes that one pickler has been given. That pickler's memo keeps it alive.

    Without it, pickling the n states of a simulation would list the early ones n times.
    """

    def __init__(self) -> None:
        self.listed: set[Any] = set()
        self.pending: set[Any] = set()
        self.claimed = False

    @staticmethod
    def current() -> _Session:
        session = getattr(_current, "session", lambda: None)()
        if session is None:
            session = _Session()
            _current.session = weakref.ref(session)
        return session

    def __reduce__(self) -> tuple[Any, ...]:
        if self.claimed:  # so this is another pickler, which has seen nothing yet
            self.listed, self.pending = set(), set()
        self.claimed = True
        return list, ()

    def __contains__(self, node: object) -> bool:
        return node not in self.listed


class _Ancestors:
    """Pickles as a list of the nodes that `node` depends on and that are new to the session."""

    def __init__(self, session: _Session, node: Any) -> None:
        self.session, self.node = session, node

    def __reduce__(self) -> tuple[Any, ...]:
        session = self.session
        order = engine.topological_order([self.node], within=session)
        new = [node for node in order if node._rule is not None and node in session]
        session.listed.update(new)
        session.pending.update(new[:-1])
        return list, (), None, iter(new[:-1])


class Picklable:
    """The part of `Value` that `pickle` and `copy` use."""

    __slots__ = ()

    def __reduce__(node: Any) -> tuple[Any, ...]:
        op = node._rule
        stored = ancestors = None
        if isinstance(op, Handmade):
            raise TypeError(
                f"cannot pickle or deep-copy the hand-made op {op.name!r}: its _backward closure "
                "would still refer to the original graph. Define it with mg.primitive"
            )
        overwritten = isinstance(op, Overwritten)
        if op is not None:
            plain = getattr(op, "original", op)
            built_in = OPS.get(plain.name) is plain
            stored = plain.name if built_in else plain.function
            session = _Session.current()
            if node in session.pending:
                session.pending.remove(node)
            else:
                ancestors = (session, _Ancestors(session, node))
        grad = None if node.grad is engine.NOT_COMPUTED else node.grad
        graph = (stored, node._operands(), node._recorded(), overwritten, node._role)
        state = (FORMAT, ancestors, node._data, grad, *graph, _attributes(node))
        return copyreg.__newobj__, (type(node),), state  # type: ignore[attr-defined]

    def __setstate__(node: Any, state: tuple[Any, ...]) -> None:
        if state[0] != FORMAT:
            raise ValueError(f"this Value is in format {state[0]}; upgrade micrograd to load it")
        _, _, data, grad, op, operands, recorded, overwritten, role, attributes = state
        if op is not None:
            op = OPS[op] if isinstance(op, str) else op.op
            op = op.overwritten() if overwritten else op
        if op is not None and op.arity in (1, 2):
            left, right = [None if type(v) is float else v for v in (*operands, None)[:2]]
            fields: Any = (left, right, *(*recorded, None)[:2])
        elif role == "neuron":
            n = len(operands) // 2
            weights, weight_data = [(*v[:n], *v[2 * n :]) for v in (operands, recorded)]
            fields = (weights, operands[n : 2 * n], weight_data, recorded[n : 2 * n])
        else:
            fields = (operands or None, None, recorded or None, role)
        _fill(node, data, grad, op, fields, attributes)

    def __copy__(node: Any) -> Any:
        twin = object.__new__(type(node))
        fields = (node._left, node._right, node._left_data, node._right_data)
        _fill(twin, node._data, node.grad, node._rule, fields, _attributes(node))
        if isinstance(node._rule, Handmade):  # the closure reads the original's gradient
            twin._rule, twin._left, twin._left_data = OPS["identity"], node, node._data
        return twin


def _attributes(node: Any) -> dict[str, Any] | None:
    """The label, and whatever else the user has put on a node or in a subclass's slots."""
    found = vars(node).copy()
    if type(node) is not engine.Value:
        state: Any = object.__getstate__(node)
        found |= {name: state[1][name] for name in state[1].keys() - engine.Value.__slots__}
    found.pop("_constants", None)
    return found or None


def _fill(
    node: Any,
    data: float,
    grad: float | None,
    op: Any,
    fields: Any,
    attributes: dict[str, Any] | None,
) -> None:
    node._data, node.grad, node._rule = data, engine.NOT_COMPUTED if grad is None else grad, op
    node._left, node._right, node._left_data, node._right_data = fields
    for name, value in (attributes or {}).items():
        object.__setattr__(node, name, value)
    recording.note(node)

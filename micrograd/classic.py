"""`_prev`, `_op` and `_backward`: the protocol that programs for Karpathy's micrograd rely on."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from micrograd.op import Op
lazy from micrograd import engine


class Handmade(Op):
    """The op of one node, whose derivative is a `_backward` closure that adds to `.grad`s."""

    __slots__ = ("closure",)

    def __init__(self, name: str, closure: Callable[[], object] | None) -> None:
        self.name = self.symbol = name
        self.arity, self.slopes, self.notation, self.closure = None, None, "", closure
        self.value = self.partials = self.function = _no_graph(name)

    def overwritten(self) -> Op:
        return self

    def check(self, node: Any) -> None:
        if not node._left:
            raise TypeError(
                "a Value has a _backward closure but no operands, so the graph ends there. "
                'Name them, as in Value(data, (a, b), "name")'
            )
        if self.closure is None:
            raise TypeError(
                f"the hand-made op {self.name!r} has operands but no _backward closure, so its "
                "gradient is unknown. Assign one, or define the op with mg.primitive"
            )

    def run(self, node: Any) -> None:
        """Call the closure, and let it see the operands' data as it was in the forward pass."""
        pairs = zip(node._operands(), node._recorded())
        changed = [(v, v._data, x) for v, x in pairs if type(v) is not float and v._data is not x]
        try:
            for operand, _, recorded in changed:
                operand._data = recorded
            if self.closure is not None:
                self.closure()
        finally:
            for operand, current, _ in changed:
                operand._data = current

    def measure(self, node: Any, gradient: float = 1.0, start: float = 0.0) -> list[float | None]:
        """What the closure makes of each operand's gradient, from `start`. No `.grad` changes."""
        self.check(node)
        operands = node._operands()
        saved = {v: v.grad for v in (node, *operands) if type(v) is not float}
        try:
            for v in saved:
                v.grad = start
            node.grad = gradient
            self.run(node)
            added = {v: float(v.grad) for v in saved}
        finally:
            for v, grad in saved.items():
                v.grad = grad
        # An operand that is used twice gets its whole share at its first use.
        return [None if type(v) is float else added.pop(v, None) for v in operands]


def _no_graph(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise TypeError(
            f"the hand-made op {name!r} has a _backward closure, which gives only numbers. For "
            "higher derivatives, for a gradient that depends on other Values, and for jit, define "
            "it with mg.primitive"
        )

    return refuse


class Classic:
    """The part of `Value` that shows a node as Karpathy's micrograd does."""

    __slots__ = ()
    _rule: Op | None

    @property
    def _op(node: Any) -> str:
        op = node._rule
        if op is None:
            return str(vars(node).get("_op", ""))
        return f"**{node._right_data!r}".removesuffix(".0") if op.name == "pow_const" else op.symbol

    @_op.setter
    def _op(node: Any, name: str) -> None:
        if node._rule is None:
            vars(node)["_op"] = name
        else:
            node._make_by_hand(node._operands(), name, node._closure())

    @property
    def _prev(node: Any) -> set[Any]:
        """The set of operands. A constant gets its node when first asked for, and keeps it."""
        operands = list(node._operands())
        if operands and node._rule.name == "pow_const":
            del operands[1]  # the exponent is part of `_op`
        for i, operand in enumerate(operands):
            if type(operand) is float:
                constants = vars(node).setdefault("_constants", {})
                operands[i] = constant = constants.setdefault(i, engine.Value(operand))
                if node.grad and not isinstance(node._rule, Handmade):
                    constant.grad = node.grad * (node._partials()[i] or 0.0)
                else:
                    constant.grad = node.grad if node.grad == 0 else 0.0
        return set(operands)

    @_prev.setter
    def _prev(node: Any, children: Iterable[Any]) -> None:
        node._make_by_hand(children, node._op, node._closure())

    @property
    def _backward(node: Any) -> Callable[[], object]:
        """A function that passes this node's gradient on to its operands."""
        op = node._rule
        if op is None or isinstance(op, Handmade):
            return node._closure() or (lambda: None)
        twin = node.__copy__()  # keeps the built-in rule, should `_backward` be reassigned

        def backward() -> None:
            twin.grad = node.grad
            engine.propagate([twin], None)

        return backward

    @_backward.setter
    def _backward(node: Any, closure: Callable[[], object]) -> None:
        node._make_by_hand(node._operands(), node._op, closure)

    def _closure(node: Any) -> Any:
        if node._rule is None:
            return None
        return node._rule.closure if isinstance(node._rule, Handmade) else node._backward

    def _make_by_hand(node: Any, children: Iterable[Any], name: str, closure: Any = None) -> None:
        if isinstance(children, str):
            raise TypeError(f"a Value's second argument is its operands; write label={children!r}")
        operands = tuple(children)
        code = getattr(closure, "__code__", None)
        idle = closure is None or (code and not code.co_names and not code.co_freevars)
        if not operands and idle:  # such as the `lambda: None` that subclasses give to leaves
            node._rule = node._left = node._right = None
            vars(node)["_op"] = name
            return
        unchanged = node._rule is not None and operands == node._operands()
        recorded = node._recorded()
        node._left, current = engine.split(operands)
        node._left_data = recorded if unchanged else current
        node._rule, node._right, node._right_data = Handmade(name, closure), None, None

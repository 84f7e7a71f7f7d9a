"""`Value`, a number that remembers how it was made, and the backward sweep over its graph."""

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from math import sumprod
from typing import Any, NoReturn

from micrograd import ops, recording
from micrograd.classic import Classic, Handmade
from micrograd.ieee import is_real, real
from micrograd.op import OPS, Op, Operand, Scalar
from micrograd.pickling import Picklable
from micrograd.recording import refuse_if_tracing, tracing

NOT_COMPUTED = float("0")
"""The `.grad` of a new Value: a zero that pictures can tell, with `is`, from a computed one."""

_DOT, _new = OPS["dot"], object.__new__


def _unary(name: str) -> Callable[[Value], Value]:
    """The method that applies a one-operand op."""
    op = OPS[name]
    value = op.value

    def method(self: Value) -> Value:
        x = self._data
        return record(op, value(x), self, None, x, None)

    method.__name__, method.__doc__ = name, op.function.__doc__ or f"The op {name}."
    return method


type _Operator = Callable[[Value, Value | float], Value]


def _binary(name: str, by_constant: str = "") -> tuple[_Operator, _Operator]:
    """The methods for `Value ∘ anything` and for `number ∘ Value`."""
    op, constant_op = OPS[name], OPS[by_constant or name]
    value = op.value

    def method(self: Value, other: Any) -> Any:
        x = self._data
        if isinstance(other, Value):
            y = other._data
            return record(op, value(x, y), self, other, x, y)
        if type(other) is not float:
            if type(other) is not int and not is_real(other):
                return NotImplemented
            other = real(other)
        return record(constant_op, value(x, other), self, None, x, other)

    def reflected(self: Value, other: Any) -> Any:
        if type(other) is not float:
            if isinstance(other, Value):
                return method(other, self)
            if type(other) is not int and not is_real(other):
                return NotImplemented
            other = real(other)
        y = self._data
        return record(op, value(other, y), None, self, other, y)

    method.__doc__ = reflected.__doc__ = op.function.__doc__ or f"The op {name}."
    return method, reflected


def _comparison(
    test: Callable[[Any, Any], Any], traced: Callable[..., Scalar]
) -> Callable[[Value, object], Any]:
    """A comparison gives a bool, except in a trace, where it must remain part of the graph."""

    def method(self: Value, other: object) -> Any:
        if not isinstance(other, Value):
            if not is_real(other):
                return NotImplemented
        elif test in (operator.eq, operator.ne):
            recording.refuse_equality(self, other)
            return NotImplemented  # so Python compares the two by identity
        if tracing.get():
            return traced(self, other)
        return bool(test(self._data, other._data if isinstance(other, Value) else other))

    return method


class Value(Operand, Classic, Picklable):
    """A float64 that records the ops applied to it, so that `backward()` can differentiate them.

    `.data` is the number, `.grad` its gradient and `.label` its name in pictures.
    `Value(data, (a, b), "name")` starts a hand-made op, which needs a `_backward` closure.
    """

    # A node holds its op and operands, and their data as it was when the op ran. A constant
    # operand is None, with only its data kept. Ops of one or two operands fill the left and right
    # slots, so that such a node is a single object. Others keep tuples on the left, except a
    # neuron's dot, whose inputs are on the right so that a whole layer can share them.
    # Methods that assign say `node`: Python adds 8 bytes to each instance for every `self.x = `.
    __slots__ = (
        *("_data", "grad", "_rule", "_left", "_right", "_left_data", "_right_data"),
        *("__dict__", "__weakref__"),
    )
    _data: float
    grad: float
    _rule: Op | None
    _left: Any
    _right: Any
    _left_data: Any
    _right_data: Any
    label = ""

    def __init__(
        node, data: float, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        node._data = data if type(data) is float else real(data)
        node.grad = NOT_COMPUTED
        node._rule = node._left = node._right = node._left_data = node._right_data = None
        if recording.active:
            recording.note(node)
        if _children or _op:
            node._make_by_hand(_children, _op)
        if label:
            vars(node)["label"] = label

    @property
    def data(self) -> float:
        """The number. Changing it leaves the gradients of graphs already built as they were."""
        if recording.active:
            refuse_if_tracing("read .data")
        return self._data

    @data.setter
    def data(node, data: float) -> None:
        if recording.active:
            refuse_if_tracing("set .data")
        node._data = data if type(data) is float else real(data)
        if node._rule is not None:
            node._rule = node._rule.overwritten()

    def backward(node, seed: float = 1.0) -> None:
        """Add seed · ∂self/∂leaf to each leaf's `.grad`, and set the other nodes' afresh."""
        refuse_if_tracing("call backward()")
        seed = seed if type(seed) is float else real(seed)
        if node._rule is None:
            node.grad += seed
            return
        nothing = float("0")  # a new zero, which marks the nodes that no gradient has reached
        order = _reset_in_order(node, nothing)
        node.grad = seed + 0.0
        propagate(reversed(order), nothing)

    def detach(self) -> Value:
        """The same number, through which no gradient flows."""
        return self._apply(OPS["detach"], (self,)) if tracing.get() else Value(self._data)

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("div")
    __pow__, __rpow__ = _binary("power", by_constant="pow_const")
    __neg__, __abs__ = _unary("neg"), _unary("abs")

    exp, expm1, sqrt = _unary("exp"), _unary("expm1"), _unary("sqrt")
    log, log1p, erf = _unary("log"), _unary("log1p"), _unary("erf")
    sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")
    asin, acos, atan = _unary("asin"), _unary("acos"), _unary("atan")
    sinh, cosh, tanh = _unary("sinh"), _unary("cosh"), _unary("tanh")
    relu, leaky_relu, gelu = _unary("relu"), _unary("leaky_relu"), _unary("gelu")
    sigmoid, softplus = _unary("sigmoid"), _unary("softplus")

    def __pos__(self) -> Value:
        """The Value itself."""
        return self

    # NumPy's scalars give way to a Value's operators, and its arrays do not.
    __array_priority__ = -1.0

    # The names that NumPy's functions look for in an array of objects.
    arcsin, arccos, arctan, conjugate, fabs = asin, acos, atan, __pos__, __abs__
    arctan2, hypot = _binary("atan2")[0], _binary("hypot")[0]

    __lt__ = _comparison(operator.lt, ops.less)
    __le__ = _comparison(operator.le, ops.less_equal)
    __gt__ = _comparison(operator.gt, lambda x, y: ops.less(y, x))
    __ge__ = _comparison(operator.ge, lambda x, y: ops.less_equal(y, x))
    __eq__ = _comparison(operator.eq, ops.equal)
    __ne__ = _comparison(operator.ne, ops.not_equal)
    __hash__ = object.__hash__

    # These join traced conditions, as & and | join the bools that comparisons give elsewhere.
    __and__, __rand__ = _binary("both")
    __or__, __ror__ = _binary("either")

    def __bool__(self) -> bool:
        refuse_if_tracing("branch on a traced number")
        return self._data != 0

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a Value does not convert to float, as that would drop its gradient. Use mg.exp(v) "
            "and its kin in place of math.exp(v), dtype=object for an array of Values, or v.data "
            "for the bare number"
        )

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else str(self)

    def __repr__(self) -> str:
        return f"Value(data={self._data}, grad={self.grad})"

    def _apply(self, op: Op, operands: Sequence[Scalar]) -> Value:
        if op.arity == 1:
            return record(op, op.value(self._data), self, None, self._data, None)
        nodes, data = split(operands)
        if op.arity == 2:
            left, right = [None if type(node) is float else node for node in nodes]
            return record(op, op.value(*data), left, right, data[0], data[1])
        return record(op, op.value(*data), nodes, None, data, None)

    def _operands(self) -> tuple[Scalar, ...]:
        """The operands in order: Values, and floats for constants."""
        left, right = self._left, self._right
        if self._rule is None:
            return ()
        if type(right) is tuple:
            return _as_dot(left, right)
        if type(left) is tuple:
            return left
        if self._rule.arity == 1:
            return (left,)
        return (
            self._left_data if left is None else left,
            self._right_data if right is None else right,
        )

    def _recorded(self) -> tuple[float, ...]:
        """The operands' data, as it was when the op ran."""
        if self._rule is None:
            return ()
        if type(self._right) is tuple:
            return _as_dot(self._left_data, self._right_data)
        if type(self._left_data) is tuple:
            return self._left_data
        return (self._left_data, self._right_data)[: self._rule.arity]

    def _partials(self) -> Sequence[float | None]:
        """The local derivative for each operand; None where nothing flows."""
        if isinstance(self._rule, Handmade):
            return self._rule.measure(self)
        return self._rule.partials(self._data, *self._recorded()) if self._rule else ()

    @property
    def _role(self) -> str | None:
        """What kind of node it is, if known: "parameter", "neuron" or "constant"."""
        if type(self._right) is tuple:
            return "neuron"
        return self._right_data if type(self._right_data) is str else None


_USUAL = frozenset([float, Value])


def record(op: Op | None, data: float, left: Any, right: Any, x: Any, y: Any) -> Value:
    """Make the node for one application of an op."""
    node = _new(Value)
    node._data = data
    node.grad = NOT_COMPUTED
    node._rule = op
    node._left = left
    node._right = right
    node._left_data = x
    node._right_data = y
    if recording.active:
        recording.note(node)
    return node


def weighted_sum(
    weights: Sequence[Value], inputs: tuple[Scalar, ...], data: tuple[float, ...]
) -> Scalar:
    """The dot of weights and inputs, plus any last weight as a bias. `data` is the inputs' data."""
    w = [v._data for v in weights if type(v) is Value and v._rule is None]
    if len(w) < len(weights):  # they are not all leaves, as backward() assumes of this form
        return _DOT.function(*_as_dot(weights, inputs))
    total = sumprod(w, data) if len(w) == len(data) else sumprod(w[:-1], data) + w[-1]
    return record(_DOT, total, tuple(weights), inputs, w, data)


def _as_dot(weights: Sequence[Scalar], inputs: Sequence[Scalar]) -> tuple[Scalar, ...]:
    return (*weights[: len(inputs)], *inputs, *weights[len(inputs) :])


def split(operands: Iterable[Scalar]) -> tuple[tuple[Scalar, ...], tuple[float, ...]]:
    """The operands as Values and floats, and the data of each."""
    nodes = tuple(operands)
    if not _USUAL.issuperset(map(type, nodes)):
        nodes = tuple([v if isinstance(v, Value) else real(v) for v in nodes])
    return nodes, tuple([v if type(v) is float else v._data for v in nodes])


def propagate(nodes: Iterable[Any], nothing: float | None) -> None:
    """The chain rule: each node in turn adds gradient × partial to each of its operands."""
    for node in nodes:
        gradient = node.grad
        if gradient is nothing:
            continue
        op, left = node._rule, node._left
        if op.arity == 2:
            p, q = op.slopes or op.partials(node._data, node._left_data, node._right_data)
            if left is not None and p is not None:
                left.grad += gradient * p
            right = node._right
            if right is not None and q is not None:
                right.grad += gradient * q
        elif op.arity == 1:
            (p,) = op.slopes or op.partials(node._data, node._left_data)
            if p is not None:
                left.grad += gradient * p
        elif node._right is not None:  # a neuron: the rule for products, along two vectors
            for weight, x in zip(left, (*node._right_data, 1.0)):
                weight.grad += gradient * x
            for x, weight in zip(node._right, node._left_data):
                if type(x) is not float:
                    x.grad += gradient * weight
        elif type(op) is Handmade:
            op.run(node)
        else:
            for operand, p in zip(left, op.partials(node._data, *node._left_data)):
                if type(operand) is not float and p is not None:
                    operand.grad += gradient * p


def topological_order(roots: Iterable[Value], within: Container[Any] | None = None) -> list[Value]:
    """Every node that the roots depend on, each after its operands.

    With `within`, a node outside that set is listed but its own operands are not.
    """
    order: list[Value] = []
    seen: set[Value] = set()
    stack: list[tuple[Any, Iterable[Scalar]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if type(node) is not float and node not in seen:
                seen.add(node)
                if node._rule is not None and (within is None or node in within):
                    stack.append((node, iter(node._operands())))
                    break
                order.append(node)
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def _reset_in_order(node: Any, zero: float) -> list[Value]:
    """Set every interior node's gradient to `zero`, and list those nodes in topological order.

    Having that very zero is what marks a node as seen, which saves `backward()` a set and a pass.
    """
    order: list[Value] = []
    stack, finished = [None], None
    while node is not None:
        left, right = node._left, node._right
        if type(left) is tuple:
            if type(node._rule) is Handmade:
                node._rule.check(node)
            if (operands := right or left) is not finished:  # a layer's inputs need one look
                interior = [v for v in operands if type(v) is not float and v._rule is not None]
                if waiting := [v for v in interior if v.grad is not zero]:
                    stack += [node, *reversed(waiting)]
                    node = stack.pop()
                    continue
                finished = operands
        elif left is not None and left._rule is not None and left.grad is not zero:
            stack.append(node)
            node = left
            continue
        elif right is not None and right._rule is not None and right.grad is not zero:
            stack.append(node)
            node = right
            continue
        if node.grad is not zero:
            node.grad = zero
            order.append(node)
        node = stack.pop()
    return order

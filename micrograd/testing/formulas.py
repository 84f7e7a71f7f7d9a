"""`Expression`: a small graph of ops, which can be called and prints as a formula."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import NamedTuple

from micrograd.op import Scalar


class Step(NamedTuple):
    """One op of an expression, and its notation, such as `{0} * {1}`.

    An int operand is a position among the inputs and earlier steps. A float is a constant.
    """

    function: Callable[..., Scalar]
    notation: str
    operands: tuple[int | float, ...]


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `len(point)` numbers or Values, whose result is that of its last step.

    At `point`, and close to it, every op is smooth and inside its domain. The expression prints as
    a lambda over the names in `micrograd`, in which `:=` marks a shared node.
    """

    point: tuple[float, ...]
    steps: tuple[Step, ...]

    def __call__(self, *args: Scalar) -> Scalar:
        if len(args) != len(self.point):
            raise TypeError(f"the expression takes {len(self.point)} arguments, got {len(args)}")
        results = list(args)
        for function, _, operands in self.steps:
            results.append(function(*[results[i] if type(i) is int else i for i in operands]))
        return results[-1]

    @property
    def __signature__(self) -> Signature:
        count = len(self.point)
        names = "xyz"[:count] if count <= 3 else [f"x{i}" for i in range(count)]
        return Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])

    def __repr__(self) -> str:
        names = list(self.__signature__.parameters)
        uses = Counter(i for step in self.steps for i in step.operands if type(i) is int)
        texts, shared = [*names], list[str]()
        for position, step in enumerate(self.steps, len(names)):
            text = _write(step, texts)
            if uses[position] > 1:
                shared.append(f"{(name := f't{len(shared) + 1}')} := {text}")
                text = name
            elif uses[position] and _is_operator(step):
                text = f"({text})"
            texts.append(text)
        body = f"({', '.join([*shared, texts[-1]])})[-1]" if shared else texts[-1]
        return f"lambda {', '.join(names)}: {body}"

    def _repr_pretty_(self, printer: Scalar, cycle: bool) -> None:
        printer.text(f"{self!r}  # at {self.point}")  # how hypothesis reports a failing example


def _is_operator(step: Step) -> bool:
    return not step.notation.endswith(")")


def _write(step: Step, texts: Sequence[str]) -> str:
    def operand(i: int | float) -> str:
        if type(i) is int:
            return texts[i]
        return f"({i!r})" if i < 0 and _is_operator(step) else repr(i)

    return step.notation.format(*map(operand, step.operands))

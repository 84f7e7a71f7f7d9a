"""Writing LLVM's text form: modules, functions, loops, and values with Python's operators."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_PREDICATES = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Register:
    """A scalar or vector of `kind` "double", "i64", "i32", "i1" or "ptr", within one function."""

    __slots__ = ("f", "kind", "name", "type", "width")

    def __init__(self, f: Function, kind: str, width: int, name: str) -> None:
        self.f, self.kind, self.width, self.name = f, kind, width, name
        self.type = type_name(kind, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Register | float) -> Register:
        """`x` itself, or a constant of this type."""
        return x if isinstance(x, Register) else self.f.constant(x, self.kind, self.width)

    def _binary(self, integer: str, real: str, other: Register | float) -> Register:
        op = real if self.kind == "double" else integer
        return self.f.pure(self.kind, self.width, f"{op} {self}, {self.like(other).name}")

    def __add__(self, other: Register | float) -> Register:
        if self.kind != "double" and (other.name == "0" if type(other) is Register else not other):
            return self
        if self.kind == "ptr":  # pointers count in units of 8 bytes
            offset = other if isinstance(other, Register) else f"i64 {other}"
            return self.f.pure("ptr", 1, f"getelementptr double, {self}, {offset}")
        return self._binary("add", "fadd", other)

    def __sub__(self, other: Register | float) -> Register:
        return self._binary("sub", "fsub", other)

    def __rsub__(self, other: float) -> Register:
        return self.like(other) - self

    def __mul__(self, other: Register | float) -> Register:
        if self.kind == "i64" and (other == 0 or self.name == "0"):
            return self.like(0)
        return self._binary("mul", "fmul", other)

    def __truediv__(self, other: Register | float) -> Register:
        return self._binary("udiv", "fdiv", other)

    def __rtruediv__(self, other: float) -> Register:
        return self.like(other) / self

    def __and__(self, other: Register | int) -> Register:
        return self._binary("and", "", other)

    def __or__(self, other: Register | int) -> Register:
        return self._binary("or", "", other)

    def __xor__(self, other: Register | int) -> Register:
        return self._binary("xor", "", other)

    def __lshift__(self, other: int) -> Register:
        return self._binary("shl", "", other)

    def __rshift__(self, other: int) -> Register:
        return self._binary("lshr", "", other)

    def __neg__(self) -> Register:
        return self.f.pure(self.kind, self.width, f"fneg {self}")

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    __radd__, __rmul__ = __add__, __mul__

    def compare(self, relation: str, other: Register | float) -> Register:
        """Compare as Python does: with a nan, only "!=" holds."""
        if self.kind == "double":
            test = "fcmp " + {"==": "oeq", "!=": "une"}.get(relation, "o")
        else:
            test = "icmp " + {"==": "eq", "!=": "ne"}.get(relation, "s")
        test += _PREDICATES.get(relation, "")
        return self.f.pure("i1", self.width, f"{test} {self}, {self.like(other).name}")

    def __lt__(self, other: Register | float) -> Register:
        return self.compare("<", other)

    def __le__(self, other: Register | float) -> Register:
        return self.compare("<=", other)

    def __gt__(self, other: Register | float) -> Register:
        return self.compare(">", other)

    def __ge__(self, other: Register | float) -> Register:
        return self.compare(">=", other)

    def is_nan(self) -> Register:
        return self.f.pure("i1", self.width, f"fcmp uno {self}, {self.name}")

    def select(self, yes: Register | float, no: Register | float) -> Register:
        registers = [x for x in (yes, no) if isinstance(x, Register)]
        model = registers[0] if registers else self.f.constant(0.0, "double", self.width)
        return self.f.pure(
            model.kind, self.width, f"select {self}, {model.like(yes)}, {model.like(no)}"
        )

    def cast(self, how: str, kind: str) -> Register:
        return self.f.pure(kind, self.width, f"{how} {self} to {type_name(kind, self.width)}")

    def intrinsic(self, name: str, *others: Register | float) -> Register:
        suffix = (f"v{self.width}" if self.width > 1 else "") + self.kind.replace("double", "f64")
        args = [self, *map(self.like, others)]
        return self.f.call(f"llvm.{name}.{suffix}", self.kind, *args, width=self.width, pure=True)

    def fma(self, factor: Register | float, addend: Register | float) -> Register:
        """self × factor + addend, rounded once where the processor can."""
        return self.intrinsic("fmuladd", factor, addend)

    def any(self) -> Register:
        if self.width == 1:
            return self
        return self.f.call(f"llvm.vector.reduce.or.v{self.width}i1", "i1", self, pure=True)

    def lane(self, i: int) -> Register:
        if self.width == 1:
            return self
        return self.f.pure(self.kind, 1, f"extractelement {self}, i32 {i}")

    def shuffle(self, lanes: Sequence[int], other: Register | None = None) -> Register:
        """Pick lanes from this vector followed by `other`."""
        if len(lanes) == 1:
            return self.lane(lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {i}' for i in lanes)}>"
        return self.f.pure(self.kind, len(lanes), f"shufflevector {self}, {other or self}, {mask}")

    def spread(self, width: int) -> Register:
        """This scalar in every lane."""
        if width == self.width:
            return self
        first = f"insertelement {type_name(self.kind, width)} poison, {self}, i32 0"
        return self.f.pure(self.kind, width, first).shuffle([0] * width)

    def load(self, width: int = 1, kind: str = "double") -> Register:
        align = 1 if kind == "i8" else 8
        return self.f.emit(kind, width, f"load {type_name(kind, width)}, {self}, align {align}")

    def store(self, value: Register) -> None:
        self.f.lines.append(f"store {value}, {self}, align 8")


def type_name(kind: str, width: int) -> str:
    return kind if width == 1 else f"<{width} x {kind}>"


def join(scalars: Sequence[Register]) -> Register:
    """A vector of these scalars."""
    f, kind, width = scalars[0].f, scalars[0].kind, len(scalars)
    if width == 1:
        return scalars[0]
    vector = Register(f, kind, width, "poison")
    for i, scalar in enumerate(scalars):
        vector = f.pure(kind, width, f"insertelement {vector}, {scalar}, i32 {i}")
    return vector


class Function:
    """A function being written. Equal pure instructions are written once."""

    def __init__(self, module: Module, returns: str = "void") -> None:
        self.module, self.returns = module, returns
        self.parameters: list[Register] = []
        self.lines = ["start:"]
        self.block, self.count = "start", 0
        self.known: dict[str, Register] = {}

    def parameter(self, kind: str = "ptr") -> Register:
        self.parameters.append(Register(self, kind, 1, f"%p{len(self.parameters)}"))
        return self.parameters[-1]

    def constant(self, x: float, kind: str = "i64", width: int = 1) -> Register:
        text = f"0x{struct.pack('>d', x).hex()}" if kind == "double" else str(int(x))
        if kind == "ptr":
            text = f"inttoptr (i64 {text} to ptr)"
        return Register(self, kind, width, text if width == 1 else f"splat ({kind} {text})")

    def fresh(self) -> str:
        self.count += 1
        return f"r{self.count}"

    def emit(self, kind: str, width: int, text: str) -> Register:
        result = Register(self, kind, width, f"%{self.fresh()}")
        self.lines.append(text if kind == "void" else f"{result.name} = {text}")
        return result

    def pure(self, kind: str, width: int, text: str) -> Register:
        if text not in self.known:
            self.known[text] = self.emit(kind, width, text)
        return self.known[text]

    def call(
        self, name: str, kind: str, *args: Register, width: int = 1, pure: bool = False
    ) -> Register:
        returns = type_name(kind, width)
        if name not in self.module.defined:
            signature = ", ".join(arg.type for arg in args)
            self.module.declared[name] = f"declare {returns} @{name}({signature})"
        text = f"call {returns} @{name}({', '.join(map(str, args))})"
        return (self.pure if pure else self.emit)(kind, width, text)

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name

    def loop(
        self,
        stop: Register | int,
        body: Callable[..., Any],
        carried: Sequence[Register] = (),
        *,
        step: int = 1,
    ) -> list[Register]:
        """Run `body(i, *carried)` for i = 0, step, … below `stop`, and at least once.

        The body returns the next carried values, and the loop returns the last.
        """
        if isinstance(stop, int) and stop <= step:
            results = body(self.constant(0), *carried)
            return list(results) if carried else []
        before, head, end = self.block, self.fresh(), self.fresh()
        self.lines.append(f"br label %{head}")
        self.label(head)
        first, initial = len(self.lines), [self.constant(0), *carried]
        current = [self.emit(x.kind, x.width, "") for x in initial]
        results = body(*current)
        following = [current[0] + step, *(results if carried else ())]
        for line, (start, next_) in enumerate(zip(initial, following, strict=True), first):
            self.lines[line] += (
                f"phi {start.type} [{start.name}, %{before}], [{next_.name}, %{self.block}]"
            )
        self.lines.append(f"br {following[0] < stop}, label %{head}, label %{end}")
        self.label(end)
        return following[1:]

    def repeat(self, body: Callable[[], Register]) -> None:
        """Run the body again for as long as it returns a condition that holds."""
        head, end = self.fresh(), self.fresh()
        self.lines.append(f"br label %{head}")
        self.label(head)
        self.lines.append(f"br {body()}, label %{head}, label %{end}")
        self.label(end)

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        """What is written inside runs only if the condition holds."""
        then, end, known = self.fresh(), self.fresh(), dict(self.known)
        self.lines.append(f"br {condition}, label %{then}, label %{end}")
        self.label(then)
        yield
        self.lines.append(f"br label %{end}")
        self.label(end)
        self.known = known

    def amend(self, value: Register, rare: Register, compute: Callable[[], Register]) -> Register:
        """`compute()` if the condition `rare` holds, and otherwise `value`, without computing."""
        before = self.block
        with self.when(rare):
            other, block = compute(), self.block
        choice = f"phi {value.type} [{value.name}, %{before}], [{other.name}, %{block}]"
        return self.emit(value.kind, value.width, choice)

    def finish(self, name: str = "") -> str:
        """Add the function to its module, and return its name."""
        module = self.module
        body = "\n".join([*self.lines, "ret void" if self.returns == "void" else ""])
        text = f"({', '.join(map(str, self.parameters))}) #0 {{\n{body}\n}}"
        linkage = "" if name else "internal"
        name = name or f"part{len(module.defined)}"
        module.defined[name] = f"define {linkage} {self.returns} @{name}{text}"
        return name


class Module:
    """Functions, and one block of constant data that they can read."""

    def __init__(self) -> None:
        self.declared: dict[str, str] = {}
        self.defined: dict[str, str] = {}
        self.blocks: dict[bytes, int] = {}
        self.size = 0

    def data(self, block: bytes) -> int:
        """Store 8-byte entries, and return the position of the first."""
        if block not in self.blocks:
            self.blocks[block] = self.size
            self.size += len(block) // 8
        return self.blocks[block]

    def text(self) -> str:
        data = b"".join(self.blocks) + bytes(256)  # so that a last vector may read past the end
        escaped = "\\" + data.hex("\\")
        lines = [
            f'@data = private constant [{len(data)} x i8] c"{escaped}", align 64',
            'attributes #0 = { nounwind "min-legal-vector-width"="512" }',
        ]
        return "\n".join([*lines, *self.declared.values(), *self.defined.values()])


def data_pointer(f: Function, position: int) -> Register:
    return Register(f, "ptr", 1, "@data") + position

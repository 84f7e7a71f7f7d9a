"""`jit`: one call at a time, as machine code."""

import functools
from collections.abc import Callable
from typing import Any

from micrograd import tree
from micrograd.compiler import entry, native
from micrograd.compiler.compiled import KEPT, Compiled
from micrograd.compiler.kernel import Kernel, address, workspace
from micrograd.compiler.llvm import Module
from micrograd.compiler.program import SHARED, Program
from micrograd.compiler.trace import Trace, check_size
from micrograd.engine import Value
from micrograd.ieee import real
from micrograd.recording import differentiating


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `f`, a function of numbers, or of lists, tuples, dicts and arrays of them.

    It is traced once for each structure of its arguments, and returns plain numbers. Values that
    it captures are read at each call. Called with Values, it runs `f` itself.
    """
    return _Jitted(f)


jit.__module__ = "micrograd"  # the name that pickles store


class _Jitted(Compiled):
    # As a slot, __call__ can be the latest trace's native entry, with no Python frame before it.
    __slots__ = ("__call__",)

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(f)
        self.__call__ = self._call  # type: ignore[method-assign]

    def __reduce__(self) -> Any:
        return self._reduce(jit, (self.f,))

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        if differentiating.get():  # f may have captured what the caller differentiates by
            return self.f(*args, **kwargs)
        check_size(sum(x.size for x in args if tree.is_array(x)))
        leaves, shape = tree.flatten((args, kwargs))
        if any(isinstance(x, Value) for x in leaves):
            return self.f(*args, **kwargs)
        numbers = [x if type(x) is float else real(x) for x in leaves]
        guards, (code, captured, result) = self._traced(
            shape, None, lambda: self._trace(shape, numbers)
        )
        if code.entry and not kwargs:
            guards = [(differentiating.get, False), *guards]
            self.__call__ = code.entry.bind(guards, captured, self._call)  # type: ignore[method-assign]
        memory = workspace(code.size)
        memory[code.inputs] = numbers + [value._data for value in captured]
        code.run(address(memory))
        return tree.unflatten(result, memory[code.outputs].tolist())

    def _trace(
        self, shape: tree.Shape, numbers: list[float]
    ) -> tuple[_Code, list[Value], tree.Shape]:
        trace = Trace()
        args, kwargs = tree.unflatten(shape, trace.inputs(numbers, SHARED))
        results, result = trace.results(self.f, *args, **kwargs)
        program = trace.builder.finish([trace.builder.raised(x, SHARED) for x in results])
        code = _code(program, shape.parts[0], result, len(trace.captured), native.host())
        return code, trace.captured, result


class _Code:
    """The machine code of a program, for arguments and results of these shapes."""

    def __init__(
        self,
        program: Program,
        args: tree.Shape,
        result: tree.Shape,
        captured: int,
        target: native.Target,
    ) -> None:
        kernel = Kernel(Module(), target, program, lanes=1)
        self.size, self.inputs, self.outputs = kernel.size, kernel.shared, kernel.outputs
        self.entry = (
            entry.Entry(kernel, args, result, captured) if entry.suits(args, result) else None
        )
        exports = ["prepare", "entry"] if self.entry else ["prepare"]
        self.library = native.Library(kernel.module.text(), target, *exports)
        self.run = self.library.function("prepare", 1)
        if self.entry:
            self.entry.link(self.library)


_code = functools.lru_cache(KEPT)(_Code)

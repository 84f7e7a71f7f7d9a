"""`vmap`: many calls at once, with one sample in each SIMD lane."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from micrograd import tree
from micrograd.compiler import native, threads
from micrograd.compiler.compiled import KEPT, Compiled
from micrograd.compiler.kernel import Kernel, address, workspace
from micrograd.compiler.llvm import Function, Module, Register, data_pointer
from micrograd.compiler.program import SAMPLE, SHARED, Program
from micrograd.compiler.rows import load_rows, store_rows
from micrograd.compiler.trace import Trace, check_size
from micrograd.engine import Value
from micrograd.ieee import real
from micrograd.recording import differentiating

type Axes = int | Sequence[int | None]


def vmap(f: Callable[..., Any], in_axes: Axes = 0) -> Callable[..., Any]:
    """Compile `f` to run on every row of its arguments, and return the results as NumPy arrays.

    `in_axes` is 0, or has for each argument 0 to map over its leading axis or None to share it, as
    keyword arguments are shared. A list counts as an array, among arguments and results; tuples
    and dicts hold several. Called with Values, it runs `f` itself on each row.
    """
    return _Mapped(f, in_axes)


vmap.__module__ = "micrograd"  # the name that pickles store


class _Mapped(Compiled):
    def __init__(self, f: Callable[..., Any], in_axes: Axes) -> None:
        super().__init__(f)
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes]
        if (
            not all(axis is None or (type(axis) is int and not axis) for axis in axes)
            or 0 not in axes
        ):
            raise ValueError(f"in_axes takes 0 and None, and at least one 0; got {in_axes!r:.60}")
        self.in_axes = in_axes

    def __reduce__(self) -> Any:
        return self._reduce(vmap, (self.f, self.in_axes))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        axes = self.in_axes if isinstance(self.in_axes, Sequence) else [0] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} entries, for {len(args)} arguments")
        arrays: list[Any] = []
        row = _row_shape(tuple(x for x, axis in zip(args, axes) if axis == 0), arrays)
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) != 1:
            raise ValueError(f"vmap needs arguments of one length to map over, got {lengths}")
        leaves, shared = tree.flatten(([x for x, axis in zip(args, axes) if axis is None], kwargs))

        def call(sample: list[Any], common: list[Any]) -> Any:
            rest, keywords = tree.unflatten(shared, common)
            supply = {0: iter(tree.unflatten(row, sample)), None: iter(rest)}
            return _lists_as_arrays(self.f(*[next(supply[axis]) for axis in axes], **keywords))

        def sample(i: int) -> list[Any]:
            return [x for array in arrays for x in array[i : i + 1].ravel().tolist()]

        has_values = any(a.dtype == object for a in arrays) or any(
            isinstance(x, Value) for x in leaves
        )
        if lengths[0] and (has_values or differentiating.get()):
            return _stack([call(sample(i), leaves) for i in range(lengths[0])])

        def trace() -> tuple[_Code, list[Value], tree.Shape]:
            check_size(row.size)
            trace = Trace()
            inputs = (
                trace.inputs(sample(0) or [1.0] * row.size, SAMPLE),
                trace.inputs(numbers, SHARED),
            )
            results, result = trace.results(call, *inputs)
            program = trace.builder.finish([trace.builder.raised(x, SAMPLE) for x in results])
            widths = (tuple(slot.size for slot in tree.slots(s)) for s in (row, result))
            return _code(program, *widths, native.host()), trace.captured, result

        numbers = [x if type(x) is float else real(x) for x in leaves]
        code, captured, result = self._traced(shared, row, trace)[1]
        shapes = [slot.detail or () for slot in tree.slots(result)]
        outputs = code.run(arrays, numbers + [value._data for value in captured], shapes)
        return tree.fill(result, iter(outputs))


def _row_shape(x: Any, arrays: list[Any]) -> tree.Shape:
    """The shape of one row of a nest of arrays, which are added to `arrays`."""
    if isinstance(x, tuple):
        return tree.Shape(type(x), None, tuple([_row_shape(part, arrays) for part in x]))
    if isinstance(x, dict):
        return tree.Shape(dict, tuple(x), tuple([_row_shape(part, arrays) for part in x.values()]))
    array = np.asarray(x)
    if array.ndim == 0:
        raise ValueError(f"cannot map over {x!r:.60}; to share it, give None in in_axes")
    if array.dtype.kind not in "biuf" or np.ma.is_masked(x):
        leaves, _ = tree.flatten(np.asanyarray(x))  # which refuses all but numbers and Values
        array = tree.array(leaves, array.shape)
    arrays.append(array if array.dtype == object else np.ascontiguousarray(array, float))
    return tree.Shape("array", array.shape[1:]) if array.ndim > 1 else tree.NUMBER


def _lists_as_arrays(x: Any) -> Any:
    if isinstance(x, list) and len({tree.flatten(part)[1] for part in x}) == 1:
        leaves, shape = tree.flatten(x)
        dimensions = []
        while shape.kind is list and len(set(shape.parts)) == 1:
            dimensions.append(len(shape.parts))
            shape = shape.parts[0]
        if shape.kind is float or shape.kind == "array":
            return tree.array(leaves, (*dimensions, *(shape.detail or ())))
    if isinstance(x, dict):
        return {key: _lists_as_arrays(part) for key, part in x.items()}
    if isinstance(x, list | tuple):
        return getattr(type(x), "_make", type(x))(map(_lists_as_arrays, x))
    return x


def _stack(results: list[Any]) -> Any:
    rows = [tree.flatten(result) for result in results]
    shape = rows[0][1]
    if any(other != shape for _, other in rows):
        raise ValueError("vmap needs results of the same structure from every row")
    return tree.stack(shape, [leaves for leaves, _ in rows], (len(rows),))


class _Code:
    """The machine code that maps a program over arrays whose rows have these widths."""

    def __init__(
        self,
        program: Program,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        target: native.Target,
    ) -> None:
        kernel = Kernel(Module(), target, program)
        self.size, self.shared, self.lanes = kernel.size, kernel.shared, kernel.lanes
        self.cost = kernel.cost + sum(inputs) + sum(outputs)
        f = Function(kernel.module)
        memory, board = f.parameter(), f.parameter()
        length, share, waits = (f.parameter("i64") for _ in range(3))
        pointers = board + threads.BOARD
        addresses = np.append(
            kernel.samples + self.lanes * np.arange(program.samples), kernel.outputs
        )
        table = data_pointer(f, kernel.module.data(addresses.tobytes()))
        mover = functools.cache(functools.partial(_write_mover, kernel))

        def block(first: Register) -> None:
            # The last block steps back, so that it is whole, and does some rows again.
            first, columns = first.intrinsic("smin", length - self.lanes), table
            for i, width in enumerate(inputs + outputs):
                if i == len(inputs):
                    f.call("block", "void", memory)
                rows = (pointers + i).load(kind="ptr") + first * width
                f.call(mover(width, i >= len(inputs)), "void", memory, rows, columns)
                columns += width

        def task(n: Register) -> None:
            start = n * share
            f.loop(
                (length - start).intrinsic("smin", share),
                lambda i: block(start + i),
                step=self.lanes,
            )

        f.call("prepare", "void", memory)
        threads.take_tasks(board, task)
        with f.when(waits > 0):
            threads.wait(board)
        f.finish("map")
        self.library = native.Library(kernel.module.text(), target, "map")
        self.map = self.library.function("map", 5)

    def run(
        self, inputs: list[Any], shared: list[float], shapes: list[tuple[int, ...]]
    ) -> list[Any]:
        """The outputs, whose rows have these shapes."""
        rows = len(inputs[0])
        if rows < self.lanes:  # fill one block with the rows, over and over
            filled = [np.resize(array, (self.lanes, *array.shape[1:])) for array in inputs]
            return [output[:rows] for output in self.run(filled, shared, shapes)]
        outputs = [np.empty((rows, *shape)) for shape in shapes]
        share = max(threads.WORTH_A_THREAD // (self.cost + 1), rows // 64)  # the rows in a task
        share += self.lanes - share % self.lanes
        arrays, tasks = inputs + outputs, -(-rows // share)
        board = np.zeros(threads.BOARD + len(arrays), np.int64)
        board[threads.POSTED], board[threads.BOARD :] = tasks, [*map(address, arrays)]

        def work(waits: bool = False, alive: object = arrays) -> None:
            memory = workspace(self.size)
            memory[self.shared] = shared
            self.map(address(memory), address(board), rows, share, waits)

        threads.start_helpers(tasks // 3, work)
        work(waits=True)
        arrays.clear()  # helpers had to keep them alive in case of Ctrl-C, but now find no task
        return outputs


_code = functools.lru_cache(KEPT)(_Code)


def _write_mover(kernel: Kernel, columns: int, outward: bool) -> str:
    """Write a function that copies a block of rows into the lanes that a table names, or back."""
    f, width = Function(kernel.module), kernel.target.width
    memory, first, table = f.parameter(), f.parameter(), f.parameter()

    def some_rows(lane: Register) -> None:
        def column(c: Register) -> Register:
            return memory + (table + c).load(kind="i64") + lane

        rows = [first + lane * columns + k * columns for k in range(width)]
        if columns != 1:
            (store_rows if outward else load_rows)(rows, columns, column)
        elif outward:
            rows[0].store(column(f.constant(0)).load(width))
        else:
            column(f.constant(0)).store(rows[0].load(width))

    f.loop(kernel.lanes, some_rows, step=width)
    return f.finish()

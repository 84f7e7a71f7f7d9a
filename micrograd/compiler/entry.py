"""A compiled function's front door: a Python builtin, itself written in LLVM.

It checks the guards, unpacks the arguments, runs the kernel and builds the result without the
interpreter, through Python's C interface. At any surprise it hands the call on to the
general path.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from micrograd.compiler.guards import Guard
from micrograd.compiler.kernel import Kernel
from micrograd.compiler.llvm import Function, Register, data_pointer
from micrograd.compiler.native import Library
from micrograd.engine import Value
from micrograd.tree import NUMBER, Shape

_LONG = 20_000
"""A kernel of this many instructions lets other threads run meanwhile."""

# The fields of a Py_buffer, in units of 8 bytes.
_BUFFER, _NDIM, _FORMAT, _SHAPE, _BUFFER_SIZE = 0, 4, 5, 6, 10
_CONTIGUOUS_WITH_FORMAT = 0x3C
_ARGS_AND_KEYWORDS = 3


def _data_slot() -> int:
    """Where in a Value its data is, in units of 8 bytes."""
    probe = Value(0.5)
    words = (ctypes.c_int64 * (Value.__basicsize__ // 8)).from_address(id(probe))
    return list(words).index(id(probe._data))


_DATA_SLOT = _data_slot()


def suits(*shapes: Shape) -> bool:
    """Whether these nests are small ones of numbers, arrays, lists, tuples and dicts."""
    parts = [part for shape in shapes for part in _parts(shape)]
    kinds = (float, "array", list, tuple, dict, "other")
    return len(parts) <= 64 and all(part.kind in kinds for part in parts)


def _parts(shape: Shape) -> Iterator[Shape]:
    yield shape
    if not _is_run(shape):
        yield from chain.from_iterable(map(_parts, shape.parts))


def _is_run(shape: Shape) -> bool:
    """Whether it is a sequence of nothing but numbers, which takes one loop however long."""
    return shape.kind in (list, tuple) and set(shape.parts) == {NUMBER}


class Entry:
    """Writes the function `entry(state, args, kwargs)`. `bind` makes a builtin of it."""

    def __init__(self, kernel: Kernel, args: Shape, result: Shape, captured: int) -> None:
        self.f = f = Function(kernel.module, "ptr")
        self.objects: list[object] = []  # what the code refers to by address
        self.kernel = kernel
        state, arguments, keywords = f.parameter(), f.parameter(), f.parameter()
        self.buffer = f.emit("ptr", 1, f"alloca i64, i64 {_BUFFER_SIZE}")
        memory = f.call("PyMem_RawMalloc", "ptr", f.constant(8 * kernel.size + 64))
        self._present(memory)
        self.workspace = ((memory.cast("ptrtoint", "i64") + 63) & -64).cast("inttoptr", "ptr")
        with f.when(keywords.compare("!=", 0)):
            self._require(f.call("PyDict_Size", "i64", keywords).compare("==", 0))
        guards = self._item("Tuple", state, 0)

        def check(i: Register) -> None:
            found = self._present(
                f.call("PyObject_CallNoArgs", "ptr", self._item("Tuple", guards, i))
            )
            f.call("Py_DecRef", "void", found)
            self._require(found.compare("==", self._item("Tuple", guards, i + 1)))

        f.loop(f.call("PyTuple_Size", "i64", guards), check, step=2)
        self.next_input = int(kernel.shared[0]) if kernel.shared.size else 0
        self._unpack(args, arguments)
        if captured:
            start = self._inputs(captured)

            def read(i: Register) -> None:  # a model has many, so this goes straight to the slot
                data = ((values + i).load(kind="ptr") + _DATA_SLOT).load(kind="ptr")
                (start + i).store((data + (float.__basicsize__ // 8 - 1)).load())

            values = f.call("PyBytes_AsString", "ptr", self._item("Tuple", state, 1))
            f.loop(captured, read)

        thread = len(kernel.program.code) > _LONG and f.call("PyEval_SaveThread", "ptr")
        f.call("prepare", "void", self.workspace)
        if thread:
            f.call("PyEval_RestoreThread", "void", thread)
        self.outputs = data_pointer(f, kernel.module.data(kernel.outputs.tobytes()))
        packed = self._pack(result)
        f.call("PyMem_RawFree", "void", memory)
        f.lines.append(f"ret {packed}")

        f.label("surprise")
        f.call("PyMem_RawFree", "void", memory)
        f.call("PyErr_Clear", "void")
        general = self._item("Tuple", state, 2)
        f.lines.append(f"ret {f.call('PyObject_Call', 'ptr', general, arguments, keywords)}")
        f.finish("entry")

    def link(self, library: Library) -> None:
        """Make the PyMethodDef. It is never freed, as builtins read it even while they die."""
        self.library, self.definition = library, _allocate(4 * 8)
        fields = (ctypes.c_int64 * 4).from_address(self.definition)
        name = ctypes.cast(ctypes.c_char_p(_NAME), ctypes.c_void_p).value or 0
        fields[:] = [name, library.addresses["entry"], _ARGS_AND_KEYWORDS, 0]

    def bind(self, guards: Sequence[Guard], captured: Sequence[object], general: object) -> Any:
        addresses = np.fromiter(map(id, captured), np.int64).tobytes()
        state = (tuple(chain(*guards)), addresses, general, tuple(captured), self)
        return _new_builtin(self.definition, state, None)

    def _object(self, x: object) -> Register:
        self.objects.append(x)
        return self.f.constant(id(x), "ptr")

    def _new_reference(self, x: object) -> Register:
        return self.f.call("Py_NewRef", "ptr", self._object(x))

    def _require(self, condition: Register) -> None:
        following = self.f.fresh()
        self.f.lines.append(f"br {condition}, label %{following}, label %surprise")
        self.f.label(following)

    def _present(self, pointer: Register) -> Register:
        self._require(pointer.compare("!=", 0))
        return pointer

    def _item(self, family: str, sequence: Register, i: Register | int) -> Register:
        return self.f.call(f"Py{family}_GetItem", "ptr", sequence, self.f.constant(0).like(i))

    def _require_type(self, x: Register, *kinds: type) -> None:
        kind = (x + (object.__basicsize__ // 8 - 1)).load(kind="ptr")
        matches = self.f.constant(0, "i1")
        for allowed in kinds:
            matches |= kind.compare("==", self._object(allowed))
        self._require(matches)

    def _inputs(self, count: int) -> Register:
        self.next_input += count
        return self.workspace + (self.next_input - count)

    def _number(self, x: Register) -> Register:
        self._require_type(x, float, int, np.float64)
        number = self.f.call("PyFloat_AsDouble", "double", x)
        with self.f.when(number.compare("==", -1.0)):  # which may mean an int too large
            self._require(self.f.call("PyErr_Occurred", "ptr").compare("==", 0))
        return number

    def _open(self, array: Register) -> Register:
        flags = self.f.constant(_CONTIGUOUS_WITH_FORMAT, "i32")
        failed = self.f.call("PyObject_GetBuffer", "i32", array, self.buffer, flags)
        self._require(failed.compare("==", 0))
        return (self.buffer + _BUFFER).load(kind="ptr")

    def _unpack(self, shape: Shape, x: Register) -> None:
        f = self.f
        if shape.kind is float:
            self._inputs(1).store(self._number(x))
        elif shape.kind == "other":
            self._require(x.compare("==", self._object(shape.detail)))
        elif shape.kind == "array":
            self._unpack_array(shape, x)
        elif shape.kind is dict:  # the same keys in the same order
            self._require_type(x, dict)
            self._require(f.call("PyDict_Size", "i64", x).compare("==", len(shape.parts)))
            cursor, key, value = (f.emit("ptr", 1, "alloca i64") for _ in range(3))
            cursor.store(f.constant(0))
            for name, part in zip(shape.detail, shape.parts):
                f.call("PyDict_Next", "i32", x, cursor, key, value)
                self._require(key.load(kind="ptr").compare("==", self._object(name)))
                self._unpack(part, value.load(kind="ptr"))
        else:
            family, count = shape.kind.__name__.title(), len(shape.parts)
            self._require_type(x, shape.kind)
            self._require(f.call(f"Py{family}_Size", "i64", x).compare("==", count))
            if _is_run(shape):
                start = self._inputs(count)
                f.loop(count, lambda i: (start + i).store(self._number(self._item(family, x, i))))
            else:
                for i, part in enumerate(shape.parts):
                    self._unpack(part, self._item(family, x, i))

    def _unpack_array(self, shape: Shape, x: Register) -> None:
        f = self.f
        self._require_type(x, np.ndarray)
        data, start = self._open(x), self._inputs(shape.size)
        code = (self.buffer + _FORMAT).load(kind="ptr").load(kind="i8")
        dimensions = (self.buffer + _NDIM).load(2, "i32").lane(1)
        fits = code.compare("==", ord("d")) & dimensions.compare("==", len(shape.detail))
        lengths = (self.buffer + _SHAPE).load(kind="ptr")
        for axis, length in enumerate(shape.detail):
            fits = f.amend(fits, fits, partial(_has_length, lengths + axis, length))
        with f.when(fits):
            f.call("memcpy", "ptr", start, data, f.constant(8 * shape.size))
        f.call("PyBuffer_Release", "void", self.buffer)
        self._require(fits)

    def _output(self, count: int) -> Callable[[Register], Register]:
        """A way to load each of the next results."""
        table, self.outputs = self.outputs, self.outputs + count
        return lambda i: (self.workspace + (table + i).load(kind="i64")).load()

    def _float(self, number: Register) -> Register:
        return self._present(self.f.call("PyFloat_FromDouble", "ptr", number))

    def _pack(self, shape: Shape) -> Register:
        f = self.f
        if shape.kind is float:
            return self._float(self._output(1)(f.constant(0)))
        if shape.kind == "other":
            return self._new_reference(shape.detail)
        if shape.kind == "array":
            empty = self._object(partial(np.empty, shape.detail))
            x = self._present(f.call("PyObject_CallNoArgs", "ptr", empty))
            data, load = self._open(x), self._output(shape.size)
            if shape.size:
                f.loop(shape.size, lambda i: (data + i).store(load(i)))
            f.call("PyBuffer_Release", "void", self.buffer)
            return x
        if shape.kind is dict:
            x = self._present(f.call("PyDict_New", "ptr"))
            for key, part in zip(shape.detail, shape.parts):
                failed = f.call(
                    "PyDict_SetItem", "i32", x, self._object(key), item := self._pack(part)
                )
                f.call("Py_DecRef", "void", item)
                self._require(failed.compare("==", 0))
            return x
        family, count = shape.kind.__name__.title(), len(shape.parts)
        x = self._present(f.call(f"Py{family}_New", "ptr", f.constant(count)))
        put = partial(f.call, f"Py{family}_SetItem", "i32", x)
        if _is_run(shape):
            load = self._output(count)
            f.loop(count, lambda i: put(i, self._float(load(i))))
        else:
            for i, part in enumerate(shape.parts):
                put(f.constant(i), self._pack(part))
        return x


def _has_length(pointer: Register, length: int) -> Register:
    return pointer.load(kind="i64").compare("==", length)


_NAME = b"compiled"
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawMalloc", ctypes.pythonapi)
)
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))

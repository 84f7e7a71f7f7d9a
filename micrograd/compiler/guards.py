"""Noticing when something that a traced function read has changed.

A trace bakes in every plain number that the function got from a global, a closure, an attribute,
a container or an array. So before tracing we walk from the function to everything that its code
can name, and make a guard for each step. A trace is used only while all its guards hold.
"""

import dis
import functools
import inspect
import operator
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from micrograd.custom import Custom
from micrograd.engine import Value
from micrograd.recording import TraceError

type Guard = tuple[Callable[[], object], object]
"""A function, and the very object that it returns as long as nothing has changed."""

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = {float, int, bool, str, bytes, type(None), Value}
_MISSING = object()
# Methods and attributes that code uses without naming them.
_IMPLICIT = {
    *(f"__{prefix}{name}__" for name in dir(operator) for prefix in ("", "r")),
    *(f"__{name}__" for name in ("init", "post_init", "new", "iter", "len", "getattr", "wrapped")),
    "parameters",
} - {"__eq__"}


def holds(guard: Guard) -> bool:
    try:
        return guard[0]() is guard[1]
    except ValueError:  # such as a list that now has an array where a number was
        return False


class Watch:
    """Everything that the roots can reach. Make it before a trace, and call `finish` after."""

    def __init__(self, *roots: object) -> None:
        self.guards: list[Guard] = []
        self.dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self.generators: list[Callable[[], str]] = []
        self.values: list[Value] = []
        self.names = set(_IMPLICIT)
        self.seen: dict[int, object] = {}
        self.guarded: set[tuple[int, str]] = set()
        self.objects: list[tuple[object, set[str]]] = []
        self.queue = list(roots)
        self.packages = {_package(inspect.unwrap(root)) for root in roots if callable(root)}
        self.packages -= {"numpy", *sys.stdlib_module_names}
        while self.queue:
            while self.queue:
                self._visit(self.queue.pop())
            for owner, done in self.objects:  # new code may have named more of their attributes
                self._attributes(owner, self.names - done)
                done |= self.names
        if "grad" in self.names:  # only now is it known whether any of the code reads one
            for value in self.values:
                self._attribute(value, "grad")
        self.states = [state() for state in self.generators]

    def finish(self) -> list[Guard]:
        """The guards, less those that the function broke itself, as by counting its calls."""
        if self.states != [state() for state in self.generators]:
            raise TraceError(
                "cannot draw random numbers inside jit, vmap or fit: every call would get the same "
                "ones. Draw them outside, and pass them in as arguments or as columns of the data"
            )
        for now, before in self.dicts:
            if holds(whole := (partial(operator.eq, now, before), True)):
                self.guards.append(whole)
            else:  # it wrote to some keys, and may have read others
                self.guards += [(partial(now.get, key), x) for key, x in before.items()]
        return list(filter(holds, self.guards))

    def _follow(self, read: Callable[[], object], guard: bool = True) -> None:
        found = read()
        if guard:
            self.guards.append((read, found))
        self.queue.append(found)

    def _visit(self, x: Any) -> None:
        if type(x) is Value:
            self.values.append(x)
        if type(x) in _PLAIN or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if isinstance(x, FunctionType):
            self._function(x)
        elif isinstance(x, MethodType | BuiltinMethodType):
            owner = None if isinstance(x.__self__, ModuleType) else x.__self__
            self.queue += [owner, getattr(x, "__func__", None)]
        elif isinstance(x, random.Random | np.random.Generator | np.random.RandomState):
            self.generators.append(lambda: repr(_generator_state(x)))
        elif isinstance(x, partial):
            self.queue += [x.func, x.args, x.keywords]
        elif isinstance(x, Custom):
            self.queue += [x.f, x.rule]
        elif isinstance(x, property | staticmethod | classmethod | functools.cached_property):
            self.queue += [getattr(x, name, None) for name in ("fget", "__func__", "func")]
        else:
            self._contents(x)
            if type(x) not in (list, tuple, dict, np.ndarray):
                self.objects.append((x, set()))
                self.queue += filter(
                    self._is_users, (x if isinstance(x, type) else type(x)).__mro__
                )

    def _contents(self, x: Any) -> None:
        if isinstance(x, dict):
            self.dicts.append((x, x.copy()))
            self.queue += x.values()
        elif isinstance(x, list | set | deque):
            self.guards.append((partial(operator.eq, x, x.copy()), True))
            self.queue += x
        elif isinstance(x, tuple):
            self.queue += x
        elif hasattr(type(x), "__array__") and not isinstance(x, np.generic):
            self._array(x)

    def _is_users(self, x: object) -> bool:
        """Whether a function, class or module is the user's own, or a model's from `nn`."""
        name, file = _home(x)
        package = name.partition(".")[0]
        if package == "micrograd":
            return name == "micrograd.nn"
        if file is None:
            return package not in sys.stdlib_module_names
        return not file.startswith(_LIBRARIES) or package in self.packages

    def _function(self, f: FunctionType) -> None:
        own = self._is_users(f)
        for cell in f.__closure__ or ():
            if cell != type(cell)():  # it is not empty
                self._follow(partial(getattr, cell, "cell_contents"), guard=own)
        if not own:
            return
        chains, names = _mentions(f.__code__)
        self.names |= names
        self.queue += [f.__defaults__, f.__kwdefaults__]
        if _package(f) == "micrograd":
            return
        if vars(f):
            self.objects.append((f, set()))
        for name, *path in chains:
            owner = f.__globals__.get(name)
            if (id(f.__globals__), name) not in self.guarded:
                self.guarded.add((id(f.__globals__), name))
                self._follow(partial(f.__globals__.get, name))
            while path and isinstance(owner, ModuleType):  # as in mg.tanh, or config.rate
                self._attribute(owner, path[0], guard=self._is_users(owner))
                owner = getattr(owner, path.pop(0), None)
            self.names.update(path)

    def _attributes(self, owner: Any, names: set[str]) -> None:
        """Follow the stored attributes among these names. No property is run."""
        if isinstance(owner, ModuleType | type) and not self._is_users(owner):
            for name in names & {"random", *random.__all__} & vars(owner).keys():
                self._attribute(owner, name, guard=False)
            return
        if isinstance(owner, type):
            for name in names & vars(owner).keys():
                self._follow(partial(vars(owner).get, name), guard=_package(owner) != "micrograd")
            return
        for name in names & (getattr(owner, "__dict__", {}).keys() | _class_data(owner.__class__)):
            self._attribute(owner, name)

    def _attribute(self, owner: object, name: str, guard: bool = True) -> None:
        if (id(owner), name) not in self.guarded:
            self.guarded.add((id(owner), name))
            self._follow(partial(getattr, owner, name, _MISSING), guard)

    def _array(self, x: Any) -> None:
        array = np.asarray(x)
        if array.dtype == object and array is x:
            self.queue += array.flat
        elif array.dtype.kind not in "biuf" or (array is x and not x.flags.writeable):
            return
        # The bytes of an object array are addresses, so its items must be kept alive.
        before, items = array.tobytes(), list(array.flat) if array.dtype == object else None
        self.guards.append((lambda alive=items: np.asarray(x).tobytes() == before, True))  # type: ignore[misc]


def _home(x: object) -> tuple[str, str | None]:
    """The name and file of the module where `x` was written."""
    module = x if isinstance(x, ModuleType) else sys.modules.get(getattr(x, "__module__", ""))
    names = x.__globals__ if isinstance(x, FunctionType) else getattr(module, "__dict__", {})
    return names.get("__name__") or "", names.get("__file__")


def _package(x: object) -> str:
    return _home(x)[0].partition(".")[0]


def _generator_state(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    bits = getattr(generator, "bit_generator", None)
    return bits.state if bits else generator.get_state()


@functools.lru_cache(256)
def _class_data(kind: Any) -> set[str]:
    """The names of a class's slots, and of its attributes that are no methods or properties."""
    return {
        name
        for base in kind.__mro__
        for name, x in vars(base).items()
        if isinstance(x, MemberDescriptorType) or not hasattr(x, "__get__")
    }


@functools.lru_cache(1024)
def _mentions(code: CodeType) -> tuple[list[list[str]], set[str]]:
    """The globals that code reads, each with the attributes chained to it; and other attributes."""
    chains: list[list[str]] = []
    names = {c for c in code.co_consts if isinstance(c, str) and c.isidentifier()}  # for getattr
    chained = False
    for instruction in _instructions(code):
        if instruction.opname == "LOAD_ATTR" and chained:
            chains[-1].append(instruction.argval)
            continue
        chained = instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        if chained:
            chains.append([instruction.argval])
        elif instruction.opname in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
            names.add(instruction.argval)
    return chains, names


def _instructions(code: CodeType) -> Iterable[dis.Instruction]:
    yield from (i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)

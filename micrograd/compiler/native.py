"""From LLVM's text to machine code in this process."""

import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding as llvm

_lock = threading.Lock()
_serial = itertools.count()


class Target(NamedTuple):
    """A processor: LLVM's names for it, the doubles in a vector, and the vector registers."""

    cpu: str
    features: str
    width: int
    registers: int


@functools.cache
def host() -> Target:
    features = llvm.get_host_cpu_features()
    width = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
    registers = 16 if features.get("sse2") and width < 8 else 32
    return Target(llvm.get_host_cpu_name(), features.flatten(), width, registers)


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


class Library:
    """Compiled functions, which last as long as this object does."""

    def __init__(self, text: str, target: Target, *exports: str) -> None:
        with _lock:
            machine = _machine(target)
            with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
                module.triple, module.data_layout = machine.triple, str(machine.target_data)
                module.verify()
                image = machine.emit_object(module)
            builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
            for name in exports:
                builder.export_symbol(name)
            self.addresses = builder.link(_linker(), f"micrograd{next(_serial)}")

    def function(self, name: str, arity: int) -> Callable[..., None]:
        """A function of addresses and integers. It runs without the interpreter's lock."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arity)(self.addresses[name])

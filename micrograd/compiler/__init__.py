"""Graphs as machine code.

A function is traced into a `program`, in which `schedule` finds loops and matrix products. `kernel`
lays those out in memory and writes them as LLVM, and `native` compiles that. `single`, `batched`
and `steps` wrap a kernel for `jit`, `vmap` and `fit`.
"""

lazy from micrograd.compiler.batched import vmap
lazy from micrograd.compiler.single import jit

__all__ = ["jit", "vmap"]

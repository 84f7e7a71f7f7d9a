"""Running Graphviz: the system's `dot`, or else the one inside the pygraphviz wheel."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import graphviz

_EMBEDDED = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""

_NO_DOT = graphviz.ExecutableNotFound, graphviz.CalledProcessError, BrokenPipeError


class RenderError(RuntimeError):
    """No Graphviz on this machine could render a picture."""


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also renders where there is no `dot`.

    It replaces the three methods through which `pipe`, `render` and notebooks reach Graphviz.
    """

    def __repr__(self) -> str:
        return "<a picture of a graph: use .render(), .pipe() or .source>"

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **options: Any) -> bytes:
        try:
            return bytes(super()._pipe_lines(engine, format, lines, **options))
        except _NO_DOT:
            return _embedded(self.source, engine, format, options)

    def _pipe_lines_string(
        self, engine: str, format: str, lines: Iterable[str], *, encoding: str, **options: Any
    ) -> str:
        raw = self._pipe_lines(engine, format, lines, input_encoding=encoding, **options)
        return raw.decode(encoding)

    def _render(self, engine: str, format: str, filepath: str, **options: Any) -> str:
        try:
            return str(super()._render(engine, format, filepath, **options))
        except _NO_DOT:
            parts = filepath, options["formatter"], options["renderer"], format
            outfile = options["outfile"] or ".".join(filter(None, parts))
            Path(outfile).write_bytes(_embedded(self.source, engine, format, options))
            return os.fspath(outfile)


def _embedded(source: str, engine: str, format: str, options: dict[str, Any]) -> bytes:
    """Render in a process of its own, as Graphviz can crash on valid DOT."""
    format = ":".join(filter(None, (format, options["renderer"], options["formatter"])))
    command = [sys.executable, "-P", "-c", _EMBEDDED, engine, format]
    done = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RenderError(
            f"cannot render {format}: there is no working `dot` on PATH, and pygraphviz failed "
            f"({said or f'exit status {done.returncode}'}). Install Graphviz with `apt install "
            "graphviz`, `brew install graphviz` or `winget install graphviz`, or from "
            "https://graphviz.org/download/"
        )
    return done.stdout

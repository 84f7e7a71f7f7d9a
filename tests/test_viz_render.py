"""Rendering with a `dot` on PATH, without one, and with no Graphviz at all."""

import sys
from pathlib import Path

import pytest

import micrograd as mg
from micrograd.viz.render import RenderError

posix = pytest.mark.skipif(sys.platform == "win32", reason="stands a shell script in for dot")


@pytest.fixture
def picture(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return mg.draw_dot(mg.Value(1, label="θ").exp())


def install_dot(script):
    Path("dot").write_text(f"#!/bin/sh\n{script}\n")
    Path("dot").chmod(0o755)


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_pipe_and_render_need_no_dot(picture, format, start):
    assert picture.pipe(format=format).startswith(start)
    assert picture.render("out/graph", format=format, cleanup=True) == str(
        Path(f"out/graph.{format}")
    )
    assert [path.read_bytes()[:4] for path in Path("out").iterdir()] == [start]
    assert Path(picture.render(outfile=f"named.{format}")).read_bytes().startswith(start)


def test_a_notebook_gets_svg(picture):
    assert ">θ<" in picture._repr_mimebundle_()["image/svg+xml"]


@posix
def test_the_systems_dot_comes_first(picture):
    install_dot('while read line; do :; done; echo "system $*"')
    assert picture.pipe() == b"system -Kdot -Tsvg\n"


@posix
def test_a_dot_that_crashes_is_passed_over(picture):
    install_dot("kill -SEGV $$")
    assert b"<svg" in picture.pipe()


@pytest.mark.parametrize("failure", ["raise ImportError('no wheel')", "import os; os._exit(139)"])
def test_with_neither_the_error_says_how_to_install_graphviz(picture, monkeypatch, failure):
    Path("pygraphviz.py").write_text(failure)
    assert b"<svg" in picture.pipe()  # a file in the working directory is never imported
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with pytest.raises(RenderError, match=r"(no wheel|139).*apt install graphviz"):
        picture.pipe()

"""The command line."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from micrograd.cli import main
from micrograd.formula import Formula, FormulaError, bind
from micrograd.op import OPS


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(expression, rest=""):
        try:
            status = main([expression, *rest.split()])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_network_written_out(run):
    status, out, _ = run(
        "g(a*g(b*x+c) + d*g(e*x+f) + h)",
        "g=tanh x=0.5 a=1 b=2 c=-1 --json d=-0.5 e=1.5 f=0.2 h=0.1",
    )
    hidden = math.tanh(0.95)
    y = math.tanh(0.1 - 0.5 * hidden)
    top, low = 1 - y * y, (1 - y * y) * -0.5 * (1 - hidden**2)
    gradient = {"x": 2 * top + 1.5 * low, "a": 0, "b": top / 2, "c": top, "d": top * hidden}
    gradient |= {"e": low / 2, "f": low, "h": top}
    assert status == 0
    assert strict_json(out) == {"value": pytest.approx(y), "gradient": pytest.approx(gradient)}


def test_as_a_module_it_prints_a_table_and_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "micrograd", "-x^2", "x=3"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout == "value = -9\n∂/∂x  = -6\n"
    assert "micrograd.cli" in done.stderr
    assert not any(name in done.stderr for name in ("numpy", "graphviz", "llvmlite", "hypothesis"))


@pytest.mark.parametrize(
    ("expression", "bindings", "value", "gradient"),
    [
        ("2*x^2+1", "x=3", 19, {"x": 12}),
        ("2^x^2", "x=2", 16, {"x": 64 * math.log(2)}),
        ("x^-1", "x=-2", -0.5, {"x": -0.25}),
        ("−α × β · 2", "α=−3 β=5", 30, {"α": -10, "β": 6}),
        ("\u03bc * lambda", "\u00b5=2 lambda=3", 6, {"\u00b5": 3, "lambda": 2}),
        ("sin(pi*t) + π", "t=1/2", 1 + math.pi, {"t": 0}),
        ("f(x, 1e-3)", "f=max x=2 unused=1", 2, {"x": 1, "unused": 0}),
        ("x", "x=4", 4, {"x": 1}),
        ("(1 +\n 2) / 4", "", 0.75, {}),
        ("+".join("x" * 2500), "x=1", 2500, {"x": 2500}),
    ],
    ids=lambda x: str(x)[:20],
)
def test_notation(run, expression, bindings, value, gradient):
    found = strict_json(run(expression, f"{bindings} --json")[1])
    assert found == {"value": pytest.approx(value), "gradient": pytest.approx(gradient)}


@pytest.mark.parametrize(
    ("expression", "rest", "cause"),
    [
        ("2x", "x=1", "write 2*x"),
        ("2(x+1)", "x=1", "missing *"),
        ("ag(bx+c)", "a=1 g=tanh b=1 x=1 c=1", "write a*g"),
        ("g(bx+c)", "g=tanh b=1 x=1 c=1", "write b*x"),
        ("a(x)", "a=1 x=1", "'a' is a number"),
        ("0,5*x", "x=1", "decimal comma"),
        ("tanh(0,5)", "", "decimal comma"),
        ("x", "x=0,5", "decimal comma"),
        ("x*y", "x=1", "unbound name 'y'"),
        ("e^x", "x=1", "exp(1)"),
        ("tanh", "", "is a function"),
        ("atan2(x)", "x=1", "takes 2"),
        ("(x", "x=1", "never closed"),
        ("x+", "x=1", "missing at the end"),
        (" ", "", "empty"),
        ("x" * 5001, "", "limit is 5000"),
        ("(" * 101 + "1" + ")" * 101, "", "limit is 100"),
        ("+" * 101 + "1", "", "limit is 100"),
        ("+" * 4999 + "1", "", "limit is 100"),
        ("2^" * 2000 + "1", "", "limit is 100"),
        ("x", "x=1 x=2", "bound twice"),
        ("x", "x", "name=number"),
        ("g(1)", "g=tan_h", "neither a number nor a function"),
        ("x", "x=1 --explain y", "one of the variables"),
        ("x", "x=1 -o graph.doc", ".svg"),
        ("x", "x=1 -o missing/graph.svg", "no folder"),
        ("x", "x=1 --jason", "--jason"),
        ("1", "--check", "needs a variable"),
        ("open('made', 'w')", "", "not allowed"),
        ("x.real", "x=1", "not allowed"),
        ("x # + 1", "x=1", "not allowed"),
        ("exit(1)", "", "unknown function"),
    ],
    ids=lambda x: x[:20],
)
def test_bad_input_gets_one_line_and_status_2(run, expression, rest, cause):
    status, out, err = run(expression, rest)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not [*Path().iterdir()]


@given(st.lists(st.sampled_from([*"xg1.,()+-*/^ e", "max", "pi"]) | st.characters(), max_size=12))
def test_any_text_is_evaluated_or_refused_in_one_line(parts):
    try:
        Formula("".join(parts), bind(["x=1", "g=tanh"]))(2.0).backward()
    except FormulaError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("svg", b"<?xml"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<!DOCTYPE html>"),
    ],
)
def test_it_writes_one_file(run, suffix, start):
    assert run("x*x", f"x=3 -o graph.{suffix}")[0] == 0
    (path,) = Path().iterdir()
    assert path.read_bytes().startswith(start)
    assert suffix in ("PNG", "pdf") or b"grad 6" in path.read_bytes()


def test_a_file_that_cannot_be_written(run):
    Path("graph.dot").mkdir()
    status, _, err = run("x", "x=1 -o graph.dot")
    assert (status, err.count("\n")) == (2, 1)


def test_nan_and_infinity_are_valid_json_and_the_first_nan_is_named(run):
    status, out, err = run("log(x) + 1/y", "x=-1 y=0 --json")
    assert strict_json(out) == {"value": "NaN", "gradient": {"x": "NaN", "y": "-Infinity"}}
    assert (status, err) == (0, "first nan: log(-1) is nan\n")


def test_explain_and_check_keep_out_of_the_json(run):
    assert "∂y/∂x = 3 + 3 = 6" in run("x*x", "x=3 --explain x")[1]
    status, out, err = run("x*x", "x=3 --explain x --check --json")
    assert (status, strict_json(out)["value"]) == (0, 9)
    assert "3 + 3 = 6" in err
    assert "numeric" in err


def test_check_fails_on_a_wrong_rule(run, monkeypatch):
    assert run("sin(x)", "x=1 --check")[0] == 0
    monkeypatch.setattr(OPS["sin"], "partials", lambda out, x: (2 * out,))
    status, out, _ = run("sin(x)", "x=1 --check")
    assert status == 1
    assert "sin" in out


def test_check_says_when_it_cannot_tell(run):
    status, out, _ = run("log(x)", "x=-1 --check")
    assert status == 0
    assert "inconclusive" in out

"""The command line: an expression's value and partial derivatives, and its picture."""

import argparse
import math
import sys
from collections.abc import Sequence
from typing import NoReturn, TextIO
lazy import json
lazy from pathlib import Path

from micrograd.engine import Value
from micrograd.formula import FUNCTIONS, Formula, FormulaError, bind, normal
lazy from micrograd import faults, testing, viz
lazy from micrograd.viz.render import RenderError

SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())}\n")


def _parser() -> _Parser:
    parser = _Parser(
        prog="micrograd",
        description="Print an expression's value and partial derivatives, and draw its graph.",
        epilog='Example: micrograd "g(w*x + b)" g=tanh w=2 x=0.5 b=-0.3 -o graph.svg. '
        f"Functions: {', '.join(sorted(FUNCTIONS))}.",
    )
    add = parser.add_argument
    add("expression", help="numbers, names, calls, brackets and + - * / ^")
    add("bindings", nargs="*", metavar="name=value", help="a number or a function for a name")
    add("-o", "--output", metavar="FILE", help=f"draw the graph, as {', '.join(SUFFIXES)}")
    add("--json", action="store_true", help="print the value and the gradient as JSON")
    add("--explain", metavar="NAME", help="write one derivative out as the chain rule")
    add("--check", action="store_true", help="check the gradient against finite differences")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 1 for a wrong gradient, and 2 for any other failure."""
    parser = _parser()
    args = parser.parse_intermixed_args(map(_shielded, sys.argv[1:] if argv is None else argv))
    try:
        bindings = bind(args.bindings)
        formula = Formula(args.expression, bindings)
    except FormulaError as error:
        parser.error(str(error))
    variables = {name: Value(x, label=name) for name, x in bindings.variables.items()}
    explained = [v for name, v in variables.items() if normal(name) == normal(args.explain or "")]
    if args.explain is not None and not explained:
        parser.error(f"--explain takes one of the variables {[*variables]}, got {args.explain!r}")
    if args.check and not variables:
        parser.error("--check needs a variable to differentiate by, such as x=1")
    if args.output is not None and not args.output.lower().endswith(SUFFIXES):
        parser.error(f"-o takes a file that ends in {', '.join(SUFFIXES)}, got {args.output!r}")
    if args.output is not None and not (folder := Path(args.output).parent).is_dir():
        parser.error(f"cannot write {args.output}: there is no folder {folder}")

    y = formula(*variables.values())
    y.label = y.label or ("out" if "y" in variables else "y")
    y.backward()
    _report(y, variables, args.json)
    prose = sys.stderr if args.json else sys.stdout  # so that stdout stays valid JSON
    if explained:
        print(f"\n{viz.explain(y, explained[0])}", file=prose)
    if args.output is not None:
        try:
            _write(y, Path(args.output))
        except (OSError, RenderError) as error:
            parser.error(f"cannot write {args.output}: {error}")
    return _check(formula, [*variables.values()], prose) if args.check else 0


def _shielded(argument: str) -> str:
    """Keep argparse from taking an expression such as `-x^2` for an option."""
    is_option = argument in ("-o", "-h") or (argument[:2] == "--" and argument[2:4].isalpha())
    return f" {argument}" if argument[:1] == "-" and not is_option else argument


def _report(y: Value, variables: dict[str, Value], as_json: bool) -> None:
    if as_json:
        gradient = {name: _json_number(x.grad) for name, x in variables.items()}
        print(json.dumps({"value": _json_number(y.data), "gradient": gradient}))
    else:
        rows = [("value", y.data), *((f"∂/∂{name}", x.grad) for name, x in variables.items())]
        width = max(len(caption) for caption, _ in rows)
        for caption, x in rows:
            print(f"{caption:{width}} = {x + 0.0: .12g}")
    numbers = [y.data, *(x.grad for x in variables.values())]
    if any(map(math.isnan, numbers)) and (fault := faults.first_fault(y)):
        print(f"first nan: {fault[1]}", file=sys.stderr)


def _json_number(x: float) -> float | str:
    """JSON has no nan or infinity, so they go as the text that Python and JavaScript both read."""
    return x if math.isfinite(x) else json.dumps(x)


def _write(y: Value, path: Path) -> None:
    format = path.name.rpartition(".")[2].lower()
    if format == "html":
        viz.explore(y).save(path)
    elif format == "dot":
        path.write_text(viz.draw_dot(y).source, encoding="utf-8")
    else:
        path.write_bytes(viz.draw_dot(y, format).pipe())


def _check(formula: Formula, point: list[Value], file: TextIO) -> int:
    try:
        print(f"\n{testing.gradcheck(formula, point)}", file=file)
    except testing.Inconclusive as error:
        print(f"\nthe check is inconclusive: {error}", file=file)
    except testing.GradientError as error:
        print(f"\n{error}", file=file)
        return 1
    return 0

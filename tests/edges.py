"""The table of right answers at the edges, in `edges.csv`."""

import csv
import math
import operator
from pathlib import Path

import micrograd as mg

FUNCTIONS = {
    "neg": operator.neg,
    "abs": abs,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "min": mg.minimum,
    "max": mg.maximum,
    "logsumexp": lambda x, y: mg.logsumexp([x, y]),
}


def cases():
    """Rows as (name, function, arguments, [value, *partials])."""
    with Path(__file__).with_name("edges.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        name = row["op"]
        args = [float(row[k]) for k in ("x", "y") if row[k]]
        expected = [float(row[k]) for k in ("value", "dx", "dy") if row[k]]
        if name == "pow_const":
            yield f"x**{args[1]}", (lambda x, n=args[1]: x**n), args[:1], expected
        elif name == "rpow":
            yield f"{args[0]}**y", (lambda y, base=args[0]: base**y), args[1:], expected
        else:
            yield name, FUNCTIONS.get(name) or getattr(mg, name), args, expected


def agree(got, expected):
    """Relative 1e-12 and absolute 1e-323, with nan, inf and 0 exact."""
    return all(
        math.isnan(g)
        if math.isnan(e)
        else g == e or (e != 0 and math.isclose(g, e, rel_tol=1e-12, abs_tol=1e-323))
        for g, e in zip(got, expected, strict=True)
    )

"""`gradcheck`: the whole function's differences and the node-by-node check, put together."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from math import isfinite, ulp
from typing import Any, NoReturn

from micrograd.classic import Handmade
from micrograd.engine import Value
from micrograd.faults import describe, first_fault
from micrograd.testing.blame import check_rules
from micrograd.testing.cuts import find_cuts
from micrograd.testing.jacobian import Claim, claims
from micrograd.testing.report import Entry, GradientError, Inconclusive, Report, table
from micrograd.testing.subject import Run, Subject, data_of
from micrograd.testing.verdicts import RESOLUTION, Finding, glance, judge


def gradcheck(f: Callable[..., Any], args: Any, order: int = 1) -> Report:
    """Check the derivatives of `f(*args)`, up to `order`, against f's values.

    `args` holds numbers, or lists, tuples, dicts or arrays of them. For a model, pass its
    parameters and an `f` of no arguments. Every `.data` and `.grad` is left as it was.

    Returns a printable report. Raises `GradientError`, naming the op at fault, if a derivative is
    wrong, and `Inconclusive` if floats can neither show that nor rule out an error of 0.05%.
    """
    check_order(order)
    subject = Subject(f, args)
    saved = [(x, x._data, x.grad) for x in subject.variables]
    try:
        run = Run(subject)
        saved += [(v, v._data, v.grad) for v in run.nodes]
        _require_values(run)
        entries: list[Entry] = []
        doubts = []
        for k in range(1, order + 1):
            try:
                entries += _check(run, k)
            except Inconclusive as doubt:  # a higher order may still be plainly wrong
                doubts.append(doubt)
        if doubts:
            raise doubts[0]
        return Report(entries)
    except (GradientError, Inconclusive) as error:
        error.args = (f"{error}\nwhile checking at {subject.point()}",)
        raise
    finally:
        for node, data, grad in reversed(saved):
            node._data, node.grad = data, grad


def check_order(order: int) -> None:
    """Refuse an order that is not 1, 2, 3 and so on."""
    if not hasattr(order, "__index__") or order < 1:
        raise ValueError(f"order must be a positive integer, got {order!r}")


def _require_values(run: Run) -> None:
    for x, name in run.subject.names.items():
        if not isfinite(x._data):
            raise Inconclusive(f"{name} is {x._data}, from which no step can be taken")
    _require_finite(run, "f")
    if list(map(data_of, run.outputs)) != list(map(data_of, run.subject.call())):
        raise Inconclusive("f gave two results for the same arguments. Fix its random seed")


def _require_finite(run: Run, name: str) -> None:
    for y in run.outputs:
        if not isfinite(data_of(y)):
            raise Inconclusive(f"{name} is {data_of(y)}, and so has no slope{_fault(y)}")


def _check(base: Run, order: int) -> list[Entry]:
    """Check the derivatives of one order against the values of those of the order below."""
    run = base if order == 1 else Run(base.subject, order - 1)
    _require_finite(run, f"a derivative of order {order - 1}")
    pending = list(claims(run, order))
    undecided = _check_nodes(base, run, order, thorough=False)
    uncut = find_cuts(run, order - 1, run.subject.variables) == []

    @cache
    def gross(output: int) -> dict[Value, float]:
        """The size of each of the output's derivatives, before paths cancel."""
        sizes = run.spread({run.outputs[output]: 1.0})
        return {x: size if isfinite(size) else 0.0 for x, size in sizes.items()}

    largest = cache(lambda output: max(gross(output).values()))
    findings: list[tuple[Claim, Finding]] = []
    for claim in pending:
        found = glance(claim.curve, claim.value)
        # Of a model's many derivatives, those too small to matter are not worth a sweep each.
        minor = len(pending) > 50 and _within(claim, found, RESOLUTION * largest(claim.output))
        if not (uncut and minor) and (found.verdict == "open" or not (uncut or claim.value)):
            found = judge(claim.curve, claim.value, claim.rule)
        if found.verdict == "wrong":
            rounding = 1e-14 * gross(claim.output)[claim.variable]  # the backward sweep's own
            if not abs(claim.value - found.numeric) <= rounding:
                _explain(base, run, order, claim, found)
            found = Finding("open", found.numeric, found.bound + rounding)
        findings.append((claim, found))
    if not all(f.verdict == "right" and abs(c.value - f.numeric) <= f.bound for c, f in findings):
        undecided = _check_nodes(base, run, order, thorough=True)

    # Where f's values show a derivative only roughly, the ops can vouch for its last digits.
    doubt = _doubt(base, undecided, order)
    entries, unsettled = [], []
    for claim, found in findings:
        vouched = doubt[claim.variable] <= RESOLUTION * abs(claim.value)
        settled = found.verdict == "right" and (claim.value or vouched)
        if not settled and uncut and vouched and _within(claim, found, largest(claim.output) / 10):
            settled, found = True, found._replace(note="confirmed op by op")
        entries.append(_entry(claim, found))
        if not settled:
            unsettled.append(entries[-1])
    if unsettled:
        culprits = [f"The rule of {describe(v)} is undecided too." for v in undecided][:1]
        headline = (
            "floats can neither refute this derivative nor confirm it to 0.05%. Try a point where "
            "f is smooth, and changes by more than its rounding"
        )
        raise Inconclusive("\n".join([headline, table(unsettled[:10]), *culprits]))
    return entries


def _doubt(base: Run, undecided: dict[Value, float], order: int) -> dict[Value, float]:
    """The most that the undecided rules could change a derivative by each variable."""
    sizes: dict[Value, float] = defaultdict(float)
    for node, error in undecided.items():
        weight = max(abs(found.get(node, 0.0)) for found in base.adjoints) if order == 1 else 1.0
        for operand in base.live.intersection(node._operands()):
            sizes[operand] += max(weight * error, ulp(0.0))
    return base.spread(sizes)


def _within(claim: Claim, found: Finding, limit: float) -> bool:
    """Whether the claim agrees with an estimate whose bound is below the limit."""
    return abs(claim.value - found.numeric) <= 2 * found.bound < 2 * limit


def _check_nodes(base: Run, run: Run, order: int, *, thorough: bool) -> dict[Value, float]:
    """Check f's own ops at this order. If one is wrong, look for the cause inside its rule."""
    try:
        return check_rules(base, order, thorough=thorough)
    except GradientError as error:
        if order > 1:
            try:
                check_rules(run, 1, thorough=True)
            except GradientError as cause:
                error.args = (f"{error}\nIn the graph of the derivative, {cause}",)
        raise error from None


def _explain(base: Run, run: Run, order: int, claim: Claim, found: Finding) -> NoReturn:
    """f's values contradict a derivative. Find out why, and raise that."""
    evidence = table([_entry(claim, found)])
    try:
        _check_nodes(base, run, order, thorough=True)
    except GradientError as error:
        raise GradientError(f"{error}\n{evidence}", error.op) from None
    headline = f"{claim.name} is wrong: expected {found.numeric:.10g}, got {claim.value:.10g}"
    if not isfinite(claim.value):
        raise GradientError(f"{headline}{_fault(run.outputs[claim.output])}")
    cuts = find_cuts(run, order - 1, [claim.variable])
    if cuts:
        raise GradientError(
            f"{headline}. The gradient is cut: {'; '.join(cuts[:3])}. Reading .data does that, as "
            "does .detach(). If the cut is meant, compute that number outside f and check again"
        )
    closures = sorted({v._op for v in run.nodes if isinstance(v._rule, Handmade)})
    if closures:
        raise GradientError(
            f"{headline}. See that each hand-made op ({', '.join(closures)}) lists every Value "
            "whose .data it reads among its operands"
        )
    if cuts is None and order == 1:
        raise GradientError(
            f"{headline}. f builds another graph right beside this point: a branch for a special "
            "case must have the right slope too, and a result made from .data has none"
        )
    raise Inconclusive(
        "no op's rule is wrong, yet their product differs from f's slope. That happens where "
        f"several kinks meet, or where a number inside f underflows or cancels\n{evidence}"
    )


def _entry(claim: Claim, found: Finding) -> Entry:
    return Entry(claim.name, claim.value, found.numeric, found.bound, found.note)


def _fault(y: object) -> str:
    fault = first_fault(y) or first_fault(y, finite=True) if isinstance(y, Value) else None
    return f": {fault[1]}" if fault else ""

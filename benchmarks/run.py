"""Runs micrograd and its peers in turn, checks that they agree, and prints a Markdown table.

    python benchmarks/run.py [word ...]

With words, only the cases whose names contain one of them run.
"""

import importlib
import json
import math
import os
import subprocess
import sys
import tempfile

from timing import measure, show

SUITES = ["eager", "functions", "training", "alone"]


def in_a_process(suite, case, contender, karpathy):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment["JAX_ENABLE_X64"] = "1"
    if contender == "Karpathy":
        environment["PYTHONPATH"] = karpathy
    command = [sys.executable, __file__, "--one", suite, case, contender]
    return json.loads(subprocess.check_output(command, env=environment))


def report(case, ours, peers):
    if not peers:
        cells = [case, show(ours["each"]), "", "", show(ours["first"]), f"{ours['peak'] / 1e6:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        return
    for name, peer in peers.items():
        pairs = zip(ours["answer"], peer["answer"], strict=True)
        if not all(math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-10) for a, b in pairs):
            sys.exit(f"{case}: {name} gives {peer['answer']}, and micrograd {ours['answer']}")
    ranked = sorted(peers, key=lambda name: peers[name]["each"])
    best = peers[ranked[0]]
    ratios = [
        f"{name} {show(each, ours['unit'])} ({each / ours['each']:,.1f}×)"
        for name in ranked
        for each in [peers[name]["each"]]
    ]
    cells = [
        case,
        show(ours["each"], ours["unit"]),
        ratios[0],
        ", ".join(ratios[1:]),
        f"{show(ours['first'])} / {show(best['first'])}",
        f"{ours['peak'] / 1e6:.0f} / {best['peak'] / 1e6:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main(words):
    print("| work | micrograd | best peer | other peers | first call, ours / best | peak MB |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as karpathy:
        install = ["install", "--quiet", "--no-deps", "--target", karpathy, "micrograd==0.1.0"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        for suite in SUITES:
            for case, (_, peers) in importlib.import_module(suite).CASES.items():
                if not words or any(word in case for word in words):
                    found = {
                        c: in_a_process(suite, case, c, karpathy) for c in ["micrograd", *peers]
                    }
                    report(case, found.pop("micrograd"), found)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        suite, case, contender = sys.argv[2:]
        print(json.dumps(measure(importlib.import_module(suite).CASES[case][0](contender))))
    else:
        main(sys.argv[1:])

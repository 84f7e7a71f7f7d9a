"""Gradient checks: at one point with `gradcheck`, and over whole domains with hypothesis."""

from micrograd.testing.check import gradcheck
from micrograd.testing.report import GradientError, Inconclusive, Report
lazy from micrograd.testing.formulas import Expression
lazy from micrograd.testing.search import assert_gradients
lazy from micrograd.testing.strategies import expressions, networks, values

__all__ = [
    "Expression",
    "GradientError",
    "Inconclusive",
    "Report",
    "assert_gradients",
    "expressions",
    "gradcheck",
    "networks",
    "values",
]

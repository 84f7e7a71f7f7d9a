"""Gradient checks: at one point with `gradcheck`, and over whole domains with hypothesis."""

from micrograd.testing.check import gradcheck
from micrograd.testing.report import GradientError, Inconclusive, Report

__all__ = ["GradientError", "Inconclusive", "Report", "gradcheck"]

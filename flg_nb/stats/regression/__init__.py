"""Regressions of a step on its state."""

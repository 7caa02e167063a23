"""Fitting a state-space law through noise."""

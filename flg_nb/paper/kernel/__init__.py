"""Sums over a Gaussian kernel."""

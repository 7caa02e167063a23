"""Sums over a Gaussian kernel. Internal: use `flg_nb`."""

"""Sweeps, audits, comparisons and uncertainty. Internal: use `flg_nb`."""

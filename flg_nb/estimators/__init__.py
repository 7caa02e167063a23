"""Estimators of the conditional moments of motion. Internal: use `flg_nb`."""

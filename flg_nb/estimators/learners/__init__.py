"""Predictors for cross-fitting. Internal: use `flg_nb`."""

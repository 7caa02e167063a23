"""Errors, checks, types, progress and safe writing. Internal: use `flg_nb`."""

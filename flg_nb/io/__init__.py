"""Readers of files. Internal: use `flg_nb`."""

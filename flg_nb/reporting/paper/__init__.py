"""The papers' figures and tables. Internal: use `flg_nb.reporting`."""

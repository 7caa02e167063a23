"""The sections of the report. Internal: use `flg_nb.reporting`."""

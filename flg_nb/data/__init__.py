"""Trajectories, pairs, normalisation, file readers and recording. Internal: use `flg_nb`."""

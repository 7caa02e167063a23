"""Trajectories, labels, pairs and normalisation. Internal: use `flg_nb`."""

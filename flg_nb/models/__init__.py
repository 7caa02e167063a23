"""What touches a user's torch model. Internal: use `flg_nb`."""

"""The kinds of measurement noise."""

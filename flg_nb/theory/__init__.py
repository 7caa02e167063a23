"""Closed forms and toy systems to calibrate against."""

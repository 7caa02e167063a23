"""The papers' quantities and estimators."""

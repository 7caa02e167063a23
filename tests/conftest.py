"""Fixtures shared by all tests."""

import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def public_data():
    """The folder of public recordings; without one the test is skipped."""
    folder = os.environ.get("FLG_DATA")
    if not folder:
        pytest.skip("FLG_DATA does not name a folder of public recordings")
    return Path(folder)

"""A reader is one function and one line in the table of formats."""

import json
import warnings

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.core.errors import warn
from flg_nb.io import formats
from flg_nb.io.contents import flatten, quietly
from flg_nb.io.formats import Format

STATES = np.random.default_rng(0).normal(size=(30, 4))


def open_rig(path, options):
    """Four letters, the number of units as a byte, and then the states."""
    raw = path.read_bytes()
    return dict(flatten({"states": np.frombuffer(raw[5:]).reshape(-1, raw[4]), "dt": 0.5}))


def open_json(path, options):
    saved = json.loads(path.read_text())
    return dict(flatten({name: np.array(values) for name, values in saved.items()}))


def test_a_binary_format(tmp_path, monkeypatch):
    path = tmp_path / "day.rig"
    path.write_bytes(b"RIG1\x04" + STATES.tobytes())
    with pytest.raises(flg.InputError, match="Cannot tell how to read"):
        flg.load(path)

    line = Format("rig", [".rig"], open_rig, start=b"RIG1")
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, line])
    states = flg.load(path, units="0:2").to_xarray()
    assert np.array_equal(states[0], STATES[:, :2]) and states.attrs["dt"] == 0.5
    assert "day.rig (rig) holds" in flg.inspect(path)

    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(flg.InputError, match="truncated or damaged"):
        flg.load(path)


def test_a_text_format_that_is_otherwise_refused(tmp_path, monkeypatch):
    line = Format("json", [".json"], open_json, inside=["text"])
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, line])
    path = tmp_path / "day.json"
    path.write_text(json.dumps({"rates": STATES.tolist()}))
    assert np.array_equal(np.asarray(flg.load(path))[0], STATES)


def test_readers_that_overlap_leave_the_filters_of_warnings_as_they_were():
    with pytest.warns(flg.DataWarning, match="ours"):
        before = list(warnings.filters)
        with quietly, quietly:
            assert len(warnings.filters) == len(before) + 1  # set once, whoever leaves first
            warn("topic", "ours", flg.DataWarning)
        assert warnings.filters == before

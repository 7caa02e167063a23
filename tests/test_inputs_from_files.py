"""Inputs from a table's columns, a file's variables and an NWB file's series."""

import json
from datetime import UTC, datetime

import h5py
import numpy as np
import pandas as pd
import pynwb
import pytest
import scipy.io
import xarray as xr

import flg_nb as flg
from flg_nb.data.recording import recordings
from flg_nb.reporting.cli import main

X = np.random.default_rng(0).normal(size=(3, 10, 2))
SIDES = ["left", "right", "left"]


def loaded(*args, **options):
    (one,) = recordings(flg.load(*args, **options))
    return one


def assert_doubles(one):
    """The first two inputs of these files are twice the states."""
    np.testing.assert_allclose(one.inputs.read()[:, :2], 2 * one.states.read())


@pytest.fixture
def table():
    wide = pd.DataFrame(
        np.c_[X.reshape(-1, 2), 2 * X.reshape(-1, 2)], columns=["a", "b", "u0", "u1"]
    )
    keys = {"trial": np.arange(3).repeat(10), "time": np.tile(np.arange(10), 3)}
    return wide.assign(**keys, side=np.repeat(SIDES, 10))


def test_columns_of_wide_and_long_tables(table, tmp_path, capsys):
    table.loc[4, ["a", "b", "u0"]] = np.nan
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv", index=False)
    one = loaded(tmp_path / "a.csv", inputs="u*,side")
    assert one.inputs.names == ("u0", "u1", "side=left", "side=right") and len(one.step) == 29
    assert_doubles(one)
    long = table.melt(["trial", "time", "u0", "u1"], ["a", "b"], "unit")
    assert_doubles(loaded(long, inputs=["u0", "u1"]))
    trials = [trial.drop(columns="trial") for _, trial in table.groupby("trial")]
    for data in (table, trials):
        assert_doubles(*recordings(flg.trajectories(data, inputs=["u0", "u1"])))
    flags = ["--inputs", "u0,u1", "--estimator", "pairs", "--confidence", "none", "--json"]
    assert not main(["analyze", str(tmp_path / "a.csv"), *flags])
    assert '"inputs": ["u0", "u1"]' in json.dumps(json.loads(capsys.readouterr().out))


def test_faults_of_an_input_column(table):
    holed = table.assign(u0=table.u0.mask(table.index == 12))
    with pytest.raises(flg.InputError, match="'u0' is missing .* trial 1, time 2"):
        flg.load(holed, inputs="u*")
    assert len(loaded(holed, inputs="u*", missing="drop").unobserved) == 1
    with pytest.raises(flg.InputError, match="'u0' looks like numbers"):
        flg.load(table.assign(u0=table.u0.astype(object).mask(table.index == 3, "o")), inputs="u*")
    long = table.melt(["trial", "time"], ["a", "b"], "unit").assign(push=range(60))
    with pytest.raises(flg.InputError, match="differs between the rows of one step"):
        flg.load(long, inputs="push")
    dosed = table.assign(dose=pd.Categorical(table.trial % 2))
    assert loaded(dosed, inputs="dose", exclude="u*").inputs.names == ("dose=0", "dose=1")


def test_variables_have_the_axes_of_the_states(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, u=2 * X, side=SIDES, goal=X[:, 0], short=X[:, 1:])
    one = loaded(tmp_path / "a.npz", inputs="u,side,goal:trial", variable="x", units="0:2")
    assert one.inputs.names == ("u0", "u1", "side=left", "side=right", "goal0", "goal1")
    assert_doubles(one)
    with pytest.raises(flg.InputError, match=r"\(3, 9, 2\).*\(3, 10, 2\)"):
        flg.load(tmp_path / "a.npz", variable="x", inputs="short")
    with pytest.raises(flg.InputError, match="no variable 'v'"):
        flg.load(tmp_path / "a.npz", variable="x", inputs="v")
    scipy.io.savemat(tmp_path / "a.mat", {"x": X.T, "u": 2 * X.T, "ramp": np.arange(10)})
    one = loaded(tmp_path / "a.mat", dims="unit,time,trial", inputs="u,ramp")
    assert_doubles(one)
    np.testing.assert_array_equal(one.inputs.read()[:, 2], one.step)


@pytest.mark.parametrize("lengths", [(10, 4, 7), (10, 10, 10)])
def test_one_group_a_trial(tmp_path, lengths):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for index, n in enumerate(lengths):
            group = file.create_group(f"trial{index}")
            group["x"], group["u"], group["gain"] = X[index, :n].T, 2 * X[index, :n].T, index
    one = loaded(tmp_path / "a.h5", dims="unit,time", inputs="u,gain")
    assert_doubles(one)
    np.testing.assert_array_equal(one.inputs.read()[:, 2], one.trial)


def test_named_axes_and_saved_inputs(tmp_path):
    arrays = {"x": (("run", "t", "cell"), X), "u": (("channel", "t", "run"), 2 * X.T)}
    coords = {"channel": ["push", "pull"], "side": ("run", SIDES)}
    xr.Dataset(arrays, coords).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    one = loaded(tmp_path / "a.nc", dims="trial,time,unit", inputs="u,side")
    assert one.inputs.names == ("push", "pull", "side=left", "side=right")
    assert_doubles(one)
    flg.trajectories(X, inputs=X).to_xarray().to_netcdf(tmp_path / "b.nc", engine="h5netcdf")
    assert loaded(tmp_path / "b.nc", inputs="u1").inputs.names == ("u1",)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Trials of 1 s from 10 s on. A series of numbers holds its own times."""
    file = pynwb.NWBFile("test", "test", datetime(2024, 1, 1, tzinfo=UTC))
    file.add_trial_column("side", "of the cue")
    for n, side in enumerate(SIDES):
        file.add_trial(10.0 + n, 11.0 + n, side=side)
    file.add_unit(spike_times=[10.31, 11.5, 12.9])
    fast, slow = 9 + np.arange(500) / 100, 9 + np.arange(20) / 4
    for name, data, timing in [
        ("rates", X.reshape(-1, 2), {"starting_time": 10.0, "rate": 10.0}),
        ("twice", X.reshape(-1, 2), {"starting_time": 10.0, "rate": 10.0, "conversion": 2.0}),
        ("fast", fast, {"timestamps": fast}),
        ("slow", slow, {"timestamps": slow}),
        ("late", fast[115:], {"timestamps": fast[115:]}),
        ("brief", fast[:200], {"timestamps": fast[:200]}),
        ("shown", ["grey", "face"], {"timestamps": [0.0, 11.55]}),
        ("licks", [1.0, 1.0], {"timestamps": [0.0, 11.0], "continuity": "instantaneous"}),
    ]:
        file.add_acquisition(pynwb.TimeSeries(name=name, data=data, unit="none", **timing))
    path = tmp_path_factory.mktemp("nwb") / "a.nwb"
    with pynwb.NWBHDF5IO(path, "w") as stream:
        stream.write(file)
    return path


def test_nwb_series_on_their_own_clocks(session):
    one = loaded(session, variable="rates", inputs="twice,fast,slow,shown,side")
    assert_doubles(one)
    now, found = 10 + np.arange(30) / 10, pd.DataFrame(one.inputs.read(), columns=one.inputs.names)
    np.testing.assert_allclose(found["fast"], np.where(one.step, now - 0.045, now))
    np.testing.assert_allclose(found["slow"], np.floor(now * 4) / 4)
    np.testing.assert_array_equal(found["shown=face"], now > 11.55)
    np.testing.assert_array_equal(found["side=right"], one.trial == 1)
    for intervals, start in [("trials", 10), ("", 10.2)]:
        one = loaded(session, variable="units", bin_width=0.2, intervals=intervals, inputs="fast")
        centres = start + 0.095 + 0.2 * np.arange(len(one.step))
        np.testing.assert_allclose(one.inputs.read()[:, 0], centres)


def test_nwb_series_that_do_not_cover_the_states(session):
    with pytest.warns(flg.DataWarning, match="2 of 30 steps have no sample"):
        assert len(loaded(session, variable="rates", inputs="late").step) == 28
    with pytest.warns(flg.DataWarning, match="of 30 steps have no sample"):
        assert len(loaded(session, variable="rates", inputs="brief").step) < 20
    for name, message in [("licks", "lists events"), ("fats", "no input named 'fats'")]:
        with pytest.raises(flg.InputError, match=message):
            flg.load(session, variable="rates", inputs=name)

"""Files keep the meaning that the tool which wrote them gave them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

import flg_nb as flg

TRACES = 100 + np.random.default_rng(0).random((5, 60))
ISCELL = np.array([[1, 0.9], [0, 0.1], [1, 0.8], [1, 0.7], [0, 0.2]])
PLANE = {"F": TRACES, "Fneu": TRACES / 2, "spks": TRACES - 100, "iscell": ISCELL}


def plane(folder, **changes):
    for name, values in (PLANE | changes).items():
        np.save(folder / f"{name}.npy", values)
    return folder


@pytest.mark.parametrize("form", ["folder", "file", "mat"])
def test_suite2p_is_read_alike_in_every_form(tmp_path, form):
    savemat(tmp_path / "Fall.mat", PLANE | {"ops": {"fs": 20.0}})
    path = {"folder": plane(tmp_path), "file": tmp_path / "spks.npy", "mat": tmp_path / "Fall.mat"}
    states = flg.load(path[form]).to_xarray()
    np.testing.assert_allclose(states[0], PLANE["spks"][[0, 2, 3]].T)
    assert states.unit.values.tolist() == [0, 2, 3]
    assert form != "mat" or states.attrs["dt"] == 0.05


def test_no_pair_spans_the_sessions_that_suite2p_joined(tmp_path):
    folder = plane(tmp_path, ops={"fs": 5.0, "frames_per_folder": np.array([20, 40])})
    assert flg.geometry(flg.load(folder, allow_pickle=True), estimator="pairs").n_pairs == 19 + 39


def test_suite2ps_padding_and_its_empty_spks_are_not_data(tmp_path):
    padded = TRACES.copy()
    padded[2:, -2:] = 0
    folder = plane(tmp_path, F=padded, spks=0 * TRACES)
    assert np.shape(flg.load(folder, variable="F")) == (1, 58, 3)
    with pytest.raises(flg.InputError, match="nothing was deconvolved"):
        flg.load(folder)


def test_a_point_that_deeplabcut_did_not_find_is_missing(tmp_path):
    levels = {"scorer": ["net"], "bodyparts": ["paw"], "coords": ["x", "y", "likelihood"]}
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    frame = pd.DataFrame(np.column_stack([TRACES[:2].T, np.full(60, 0.9)]), columns=columns)
    frame.iloc[7] = -1.0
    frame.iloc[9, 0] = -1.0  # found, just outside the picture
    frame.to_csv(tmp_path / "pose.csv")
    values = np.asarray(flg.load(tmp_path / "pose.csv", missing="drop"))[0]
    assert np.isnan(values).any(axis=1).nonzero()[0].tolist() == [7] and values[9, 0] == -1


def test_a_phy_note_may_hold_commas(tmp_path):
    np.save(tmp_path / "spike_times.npy", 100 * np.arange(900))
    np.save(tmp_path / "spike_clusters.npy", np.arange(900) % 3)
    (tmp_path / "params.py").write_text("sample_rate = 20000.0\n")
    rows = ["cluster_id\tnote\tgroup", "0\ta, b, c\tnoise", "1\tsplit, maybe\tgood", "2\t\tgood"]
    (tmp_path / "cluster_info.tsv").write_text("\n".join(rows))
    assert flg.load(tmp_path, bin_width=0.1).to_xarray().unit.values.tolist() == [1, 2]


def test_the_variables_of_a_netcdf_file_may_be_its_units(tmp_path):
    series = {"left": ("time", TRACES[0]), "right": ("time", TRACES[1])}
    xr.Dataset(series, {"time": np.arange(60) / 4}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    states = flg.load(tmp_path / "a.nc").to_xarray()
    np.testing.assert_allclose(states.sel(unit=["left", "right"])[0], TRACES[:2].T)
    assert states.attrs["dt"] == 0.25


def test_spikes_in_milliseconds_and_trials_in_seconds_are_refused(rng):
    trains, events = np.sort(rng.uniform(0, 20_000, (4, 5000))), np.arange(19)
    for times, go in [(trains, events), (trains / 1000, events * 1000)]:
        with pytest.raises(flg.InputError, match="one clock"):
            flg.spikes(list(times), events=go, window=(0, 1), bin_width=0.25)
    flg.spikes(list(trains), events=events + 9000, window=(0, 1), bin_width=0.25)  # a short block

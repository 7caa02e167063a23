"""Spike times give the same counts from every source, and a doubtful source is named."""

import shlex
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from test_file_formats import only, save_v5, save_v73

import flg_nb as flg
from flg_nb.reporting.arguments import READING, parse, those_of

pytestmark = pytest.mark.filterwarnings("error::flg_nb.FlgWarning")

RNG = np.random.default_rng(0)
TIMES, UNITS, TRIALS = RNG.uniform(0, 1, 600), RNG.integers(1, 4, 600), RNG.integers(1, 5, 600)
EDGES = [np.arange(0.5, 5), np.arange(11) / 10, np.arange(0.5, 4)]
COUNTS = np.histogramdd((TRIALS, TIMES, UNITS), EDGES)[0]
ROWS = pd.DataFrame({"trial": TRIALS, "neuron": UNITS, "spike_time": TIMES})
TRAINS = [np.sort(TIMES[unit == UNITS]) for unit in (1, 2, 3)]


def as_inspect_suggests(path, **changes):
    command = shlex.split(flg.inspect(path).splitlines()[-1])
    return flg.load(path, **those_of(READING, parse(command[1:])) | changes)


def test_every_form_gives_the_same_counts():
    np.testing.assert_array_equal(flg.spikes(TIMES, UNITS, trial=TRIALS, bin_width=0.1), COUNTS)
    session, starts = TIMES + 1.0 * TRIALS, [1, 2, 3, 4]
    trains = [session[unit == UNITS] for unit in (1, 2, 3)]
    for given in [
        (session, UNITS),
        (session.astype(">f8")[:, None], UNITS.astype(">f8")),
        (list(session), [f"u{unit}" for unit in UNITS]),
        (trains,),
        (pd.Series(trains),),
        (trains[::-1], list("cba")),
        (dict(zip("cba", trains[::-1], strict=True)),),
    ]:
        counts = flg.spikes(*given, events=starts, window=(0, 1), bin_width=0.1)
        np.testing.assert_array_equal(counts, COUNTS)
        assert only(counts).dt == 0.1


@pytest.mark.parametrize(("rate", "origin"), [(1000, 0), (30_000, 0), (25_000, 7200), (100, 1.7e9)])
def test_spikes_on_a_sampling_grid_fall_as_in_exact_arithmetic(rng, rate, origin):
    size, first = rate // 50, int(origin * rate)
    samples, events = (
        first + rng.integers(0, 5 * rate, 20_000),
        first + rng.integers(rate, 4 * rate, 9),
    )
    window, width = (-0.3, 0.7), size / rate
    counts = flg.spikes([samples / rate], events=events / rate, window=window, bin_width=width)
    steps = (samples - events[:, None]) // size + 15
    exact = [np.bincount(row[(row >= 0) & (row < 50)], minlength=50) for row in steps]
    np.testing.assert_array_equal(np.asarray(counts)[..., 0], exact)


def test_single_precision_edges_and_a_spike_just_before_one():
    regular = (np.arange(60_000) / 1000).astype("f4")
    counts = flg.spikes([regular], events=np.float32([10.1, 50.3]), window="0:1", bin_width=0.001)
    assert (np.asarray(counts) == 1).all()
    counts = flg.spikes([[0.3 - 1e-9, 0.3, 0.4]], window=(0, 0.4), bin_width=0.1)
    assert np.ravel(counts).tolist() == [0, 0, 1, 1]


def test_silent_units_named_events_and_missing_ones():
    events = {"late": 2.0, "early": 0.0, "none": np.nan}
    with pytest.warns(flg.DataWarning, match="1 trials have no event"):
        counts = flg.spikes([[], [0.1, 2.6]], events=events, window=(0, 1), bin_width=0.5)
    array = counts.to_xarray()
    assert list(array.trial) == ["early", "late", "none"] and array[2].isnull().all()
    assert array[:2].values.tolist() == [[[0, 1], [0, 0]], [[0, 0], [0, 1]]]
    trial = pd.Categorical(["b", "b"], ["c", "b", "a"])
    counts = flg.spikes(
        [1.1, 1.6], [0, 0], trial=trial, events=[0, 1, 0], window="0:1", bin_width=0.5
    )
    assert np.asarray(counts)[..., 0].tolist() == [[0, 0], [1, 1], [0, 0]]


def test_bins_where_nothing_was_recorded_are_left_out():
    with pytest.warns(flg.DataWarning, match="1 of 2 windows reach well beyond"):
        counts = flg.spikes(TRAINS, events=[0.2, 0.9], window=(0, 0.5), bin_width=0.05)
    assert np.isfinite(counts).all(axis=2).sum(axis=1).tolist() == [10, 2]
    with pytest.warns(flg.DataWarning, match="share one clock"):
        counts = flg.spikes(TIMES + TRIALS, UNITS, trial=TRIALS, bin_width=0.1)
    values = np.asarray(counts)
    np.testing.assert_array_equal(values[np.isfinite(values)], COUNTS.ravel())
    with pytest.warns(flg.DataWarning, match="fillna"):
        counts = flg.spikes(TRAINS, window=(-1, 2), bin_width=0.1)
    silent = flg.trajectories(counts.to_xarray().fillna(0).drop_vars("time"))
    assert only(silent).dt == 0.1
    np.testing.assert_array_equal(silent, np.pad([COUNTS.sum(axis=0)], [(0, 0), (10, 10), (0, 0)]))


def test_a_group_like_pynapples_keeps_to_its_support():
    class Group(dict):
        time_support = SimpleNamespace(start=[0.0, 0.6], end=[0.3, 1.0])

    group = Group({unit: SimpleNamespace(t=train) for unit, train in enumerate(TRAINS)})
    expected = COUNTS.sum(axis=0)
    expected[3:6] = np.nan
    np.testing.assert_array_equal(np.asarray(flg.spikes(group, bin_width=0.1))[0], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"units": None}, "unit of each spike"),
        ({"units": UNITS[1:]}, "600 spike times, but 599"),
        ({"units": np.where(UNITS == 2, np.nan, UNITS)}, "has no unit"),
        ({"times": np.where(UNITS == 2, np.nan, TIMES)}, "has the time nan"),
        ({"times": TIMES.reshape(20, 30)}, "one axis"),
        ({"times": [], "units": []}, "no spikes"),
        ({"events": [0.5]}, "need a window"),
        ({"events": [np.nan], "window": (0, 1)}, "No event"),
        ({"events": [500], "window": (0, 1)}, "No spike lies in any window"),
        ({"events": [0.1], "window": (0, 1), "trial": TRIALS}, "4 trials with spikes, but 1"),
        ({"window": (1, 0)}, "start first"),
        ({"window": (0, None)}, "both a start and a stop"),
        ({"window": (0, 1), "bin_width": 20}, "shorter than bin_width"),
        ({"bin_width": 1e-13}, "GB of memory"),
        ({"bin_width": 0}, "above 0"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(flg.InputError, match=message):
        flg.spikes(**{"times": TIMES, "units": UNITS, "bin_width": 0.1} | change)


def save_cells(save):
    def write(path):
        trials = [
            [np.sort(TIMES[(u == UNITS) & (t == TRIALS)]) for t in range(1, 5)] for u in (1, 2, 3)
        ]
        save(
            path,
            {"cells": tuple({"spk": one} for one in trials)}
            if save is save_v73
            else {"spk": grid(trials)},
        )

    return write


def grid(rows):
    array = np.empty((len(rows), len(rows[0])), dtype=object)
    for row, column in np.ndindex(array.shape):
        array[row, column] = rows[row][column]
    return array


SPIKE_FILES = {
    "rows.csv": lambda path: ROWS.assign(amplitude=RNG.random(600)).to_csv(path),
    "plain.csv": lambda path: ROWS.rename(columns={"spike_time": "Time (s)"}).to_csv(path),
    "rows.parquet": ROWS.set_index(["trial", "neuron"]).to_parquet,
    "rows.xlsx": ROWS.to_excel,
    "records.npy": lambda path: np.save(path, ROWS.to_records(index=False)),
    "rows.npz": lambda path: np.savez(path, spiketimes=TIMES, neuron_ids=UNITS, trials=TRIALS),
    "rows.mat": lambda path: save_v73(
        path, {"spikes": {"times": TIMES, "clusters": 1.0 * UNITS, "trial": TRIALS}}
    ),
    "cells.mat": save_cells(save_v5),
    "structs.mat": save_cells(save_v73),
}


@pytest.mark.parametrize("name", SPIKE_FILES)
def test_files_of_spikes(tmp_path, name):
    path = tmp_path / name
    SPIKE_FILES[name](path)
    assert "These are spike times: 600 of 3 units in 4 trials" in flg.inspect(path)
    counts = as_inspect_suggests(path, bin_width=0.1)
    np.testing.assert_array_equal(counts, COUNTS)
    assert list(only(counts).units) == [1, 2, 3]
    with pytest.raises(flg.InputError, match="bin_width=|dims='unit,trial'"):
        flg.load(path)


def test_a_table_describes_its_units_and_trials():
    rows = ROWS.assign(area=np.where(UNITS == 2, "V1", "CA1"), go=TRIALS // 2 / 10, dose=2 * TRIALS)
    options = {"align": "go", "window": (0, 0.5), "where": "area=CA*", "inputs": "dose"}
    counts = flg.load(rows, bin_width=0.1, **options)
    expected = [trial[n : n + 5, ::2] for trial, n in zip(COUNTS, [0, 1, 1, 2], strict=True)]
    np.testing.assert_array_equal(counts, expected)
    assert set(only(counts).inputs.columns["dose"]) == {2, 4, 6, 8}
    for where, message in [
        ("area=M1", r"area \(CA1, V1\)"),
        ("aera=V1", "Did you mean"),
        ("area>2", "text"),
        ("good", "no condition"),
    ]:
        with pytest.raises(flg.InputError, match=message):
            flg.load(rows, bin_width=0.1, where=where)
    unnamed = ROWS.set_axis(list("abc"), axis=1)
    counts = flg.load(unnamed, trial="a", unit_column="b", spike_times="c", bin_width=0.1)
    np.testing.assert_array_equal(counts, COUNTS)


def test_states_beside_spikes_stay_the_default(tmp_path):
    path = tmp_path / "a.mat"
    save_v5(path, {"rates": COUNTS, "spikes": TRAINS, "go": np.array([0, 0.5]), "side": ["L", "R"]})
    np.testing.assert_array_equal(flg.load(path), COUNTS)
    options = {"bin_width": 0.1, "align": "go", "window": (0, 0.5), "labels": "side"}
    for name in ("variable", "spike_times"):
        counts = flg.load(path, **{name: "spikes"}, **options).to_xarray()
        np.testing.assert_array_equal(counts, COUNTS.sum(axis=0).reshape(2, 5, 3))
        assert list(counts.side) == ["L", "R"]
    with pytest.raises(flg.InputError, match="window does not apply"):
        flg.load(path, window=(0, 1))


def test_a_sorters_folder(tmp_path):
    np.save(tmp_path / "spike_times.npy", (TIMES * 30_000).astype("u8")[:, None])
    np.save(tmp_path / "spike_templates.npy", UNITS.astype("u4"))
    np.save(tmp_path / "ops.npy", {"fs": 30_000})
    np.save(tmp_path / "go.npy", [0.0, 0.5])
    ran, params = tmp_path / "ran", tmp_path / "params.py"
    params.write_text(f"import os; os.mkdir({str(ran)!r})\r\nsample_rate = 3e4\r\n")
    (tmp_path / "cluster_group.tsv").write_text("cluster_id\tgroup\n2\tnoise\n3\tgood\n9\tmua\n")
    (tmp_path / "cluster_KSLabel.tsv").write_text("cluster_id\tKSLabel\n1\tgood\n2\tgood\n3\tmua\n")
    counts = as_inspect_suggests(tmp_path, bin_width=0.1)
    np.testing.assert_array_equal(np.asarray(counts)[0], COUNTS.sum(axis=0)[:, ::2])
    assert only(counts).history[-1]["noise_clusters_left_out"] == 1
    for where, unit in [("group=good", 3), ("kslabel=good", 1)]:
        counts = flg.load(tmp_path, bin_width=0.1, where=where, align="go", window=(0, 0.5))
        np.testing.assert_array_equal(np.ravel(counts), COUNTS.sum(axis=0)[:, unit - 1])
    params.write_text(f"sample_rate = __import__('os').mkdir({str(ran)!r})\n")
    with pytest.raises(flg.InputError, match="plain number"):
        flg.load(tmp_path, bin_width=0.1)
    assert not ran.exists()


STARTS, SESSION = 10.0 + 2 * np.arange(4), [np.sort(RNG.uniform(8, 20, 400)) for _ in range(3)]
TRACES = RNG.normal(size=(300, 3))


def save_session(path, observed=None, turned=False):
    import pynwb

    file = pynwb.NWBFile("test", "test", datetime(2024, 1, 1, tzinfo=UTC))
    columns = {"go": STARTS + [0.2, 0.3, 0.2, 0.4], "reaction_time": [0.2, 0.3, 0.25, 0.4]}
    columns |= {"contrast": [10.0, 50.0, 10.0, 50.0], "reward": STARTS + [0.9, np.nan, 0.8, 0.7]}
    for name in columns:
        file.add_trial_column(name, name)
    for n, start in enumerate(STARTS):
        file.add_trial(start, start + 0.5, **{name: column[n] for name, column in columns.items()})
    shank = file.create_electrode_group("shank", "a shank", "brain", file.create_device("probe"))
    for area in ["V1", "CA1"]:
        file.add_electrode(group=shank, location=area)
    file.add_unit_column("quality", "the sorter's mark")
    for n, train in enumerate(SESSION):
        extra = {"obs_intervals": [observed[n]]} if observed else {}
        file.add_unit(
            spike_times=train, quality=["good", "mua"][n % 2], electrodes=[min(n, 1)], **extra
        )
    data = TRACES.T if turned else TRACES
    file.add_acquisition(pynwb.TimeSeries(name="traces", data=data, unit="V", rate=10.0))
    with pynwb.NWBHDF5IO(path / "a.nwb", "w") as stream:
        stream.write(file)
    return path / "a.nwb"


def test_nwb_windows_reach_outside_their_trials(tmp_path):
    path, go = save_session(tmp_path), STARTS + [0.2, 0.3, 0.2, 0.4]
    options = {"variable": "units", "bin_width": 0.02, "window": "-0.5:1"}
    expected = [[np.histogram(t - at, np.linspace(-0.5, 1, 76))[0] for t in SESSION] for at in go]
    for align in (go, "go"):
        counts = flg.load(path, align=align, **options)
        np.testing.assert_array_equal(counts, np.transpose(expected, (0, 2, 1)))
    epochs = flg.prepare(counts, events="stop_time").to_xarray().epoch
    assert (epochs == "start").sum("time").values.tolist() == [40, 35, 40, 30]
    series = flg.load(path, variable="traces", align="go", window=(-0.5, 1))
    np.testing.assert_array_equal(series, [TRACES[n - 5 : n + 10] for n in (102, 123, 142, 164)])
    with pytest.warns(flg.DataWarning, match="2 trials reach beyond"):
        flg.load(path, variable="traces", window=(-13, 1))


def test_nwb_events_are_known_by_their_values(tmp_path):
    array = flg.load(save_session(tmp_path), variable="traces").to_xarray()
    np.testing.assert_allclose(array.go, [0.2, 0.3, 0.2, 0.4])
    np.testing.assert_allclose(array.reward, [0.9, np.nan, 0.8, 0.7])
    assert array.reaction_time.values.tolist() == [0.2, 0.3, 0.25, 0.4]
    assert array.contrast.values.tolist() == [10, 50, 10, 50]


def test_nwb_units_by_their_metadata_on_the_sessions_clock(tmp_path):
    options = {"variable": "units", "intervals": "", "bin_width": 1}
    counts = flg.load(save_session(tmp_path), where="quality=good,location=CA1", **options)
    assert list(only(counts).units) == [2] and list(counts.to_xarray().time) == list(range(8, 20))
    np.testing.assert_array_equal(np.ravel(counts), np.histogram(SESSION[2], range(8, 21))[0])
    path = save_session(tmp_path, observed=[(8.0, 20.0), (8.0, 15.0), (8.0, 20.0)])
    with pytest.raises(flg.InputError, match="different intervals: unit 1 .* in 5 of 12 bins"):
        flg.load(path, **options)
    assert len(only(flg.load(path, missing="drop", **options)).step) == 7


def test_an_nwb_series_stored_unit_by_time(tmp_path):
    path = save_session(tmp_path, turned=True)
    states = flg.load(path, variable="traces", dims="unit,time", intervals="")
    np.testing.assert_array_equal(np.asarray(states)[0], TRACES)
    assert only(states).dt == 0.1
    with pytest.raises(flg.InputError, match="does not fit the axes"):
        flg.load(path, variable="traces", dims="trial,time")


def test_public_spikes(public_data):
    counts = flg.load(public_data / "affinewarp_pinene_data.npz", bin_width=20)
    assert np.shape(counts) == (45, 25, 30) and np.asarray(counts).sum() == 12551
    result = flg.geometry(counts, estimator="pairs", dt=1)
    assert result.pair_transport.item() == pytest.approx(0.8341786, rel=1e-6)
    counts = flg.load(public_data / "phy_template", bin_width=0.1)
    assert np.shape(counts)[-1] == 62 and np.asarray(counts).sum() == 314
    good = flg.load(public_data / "phy_template", bin_width=0.1, where="group=good")
    assert list(only(good).units) == [4] and np.asarray(good).sum() == 6


def test_a_crop_beyond_every_trial_warns():
    counts = flg.spikes(TIMES, UNITS, trial=TRIALS, bin_width=0.1)
    assert np.shape(flg.prepare(counts, crop=(0, 1))) == COUNTS.shape
    for span in [(-0.1, 1), (0, 1.1)]:
        with pytest.warns(flg.DataWarning, match="only run from 0 to 1"):
            flg.prepare(counts, crop=span)


def test_a_frame_like_pynapples_has_a_trial_for_each_epoch():
    class TsdFrame:
        t, values, columns = np.arange(300) / 10, TRACES, list("abc")
        time_support = SimpleNamespace(start=[0.0, 10.0], end=[9.95, 29.9])

    one = only(flg.trajectories(TsdFrame()))
    assert np.bincount(one.trial).tolist() == [100, 200] and one.dt == 0.1
    assert list(one.units) == list("abc") and np.array_equal(one.states.read(), TRACES)


@pytest.mark.parametrize("cell", ["inf", "#DIV/0!", "about 0.2"])
def test_a_spoilt_spike_time_is_named_with_its_line(tmp_path, cell):
    rows = [f"{cell if i == 4 else 0.13 * i},{i % 3}" for i in range(12)]
    (tmp_path / "a.csv").write_text("\n".join(["spike_time,unit", *rows]))
    with pytest.raises(flg.InputError, match=f"'{cell}' on line 6, which is no time"):
        flg.load(tmp_path / "a.csv", bin_width=0.5)

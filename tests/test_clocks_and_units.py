"""An input lands at its own time and in its own unit. Most inputs here hold their own time."""

import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pynwb
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.data.recording import recordings

RNG = np.random.default_rng(0)
TRAINS, STATES = list(np.sort(RNG.uniform(0, 60, (3, 900)))), RNG.normal(size=(200, 2))
TIME, FINE = np.arange(200) / 10, np.arange(0.005, 60, 0.01)
CLOCK = pd.Series(FINE, FINE, name="u")
EVENTS, CUT = np.array([7.0, 21, 40]), {"window": (-0.5, 1), "bin_width": 0.1}
CENTRES = EVENTS[:, None] + np.arange(-0.45, 1, 0.1)


def read(states, name="u"):
    return states.to_xarray()[f"input_{name}"].values


def timed(times, values, time_unit="", **attrs):
    coords = {"time": ("time", times, {"units": time_unit})}
    return xr.DataArray(values, coords, ("time", "unit")[: values.ndim], attrs=attrs)


def series(values, unit, start=0.0):
    return pynwb.TimeSeries(name="u", data=values, unit=unit, rate=10.0, starting_time=start)


def write_nwb(path, go=(), stimulus=None):
    file = pynwb.NWBFile("a", "a", datetime(2024, 1, 1, tzinfo=UTC))
    for train in TRAINS:
        file.add_unit(spike_times=train)
    if len(go):
        file.add_trial_column("go_time", "the cue")
    for index, time in enumerate(go):
        file.add_trial(5.0 * index, 5.0 * index + 4, go_time=time)
    if stimulus is not None:
        file.add_stimulus(stimulus)
    with pynwb.NWBHDF5IO(path, "w") as stream:
        stream.write(file)
    return path


@pytest.mark.parametrize("states", [STATES, timed(TIME, STATES)], ids=["bare", "stamped"])
@pytest.mark.parametrize("unit", ["degrees", "Deg", "radians", "degrees Celsius", "rad/s", "radii"])
def test_a_stated_unit_counts_in_every_container(states, unit):
    values = np.linspace(0, 9, 200)
    expected = np.radians(values) if unit in ("degrees", "Deg") else values
    nwb, labelled = series(values, unit), timed(TIME, values, units=unit)
    for given in (nwb, [nwb], labelled, [labelled], ("time", labelled), labelled.drop_vars("time")):
        (one,) = recordings(flg.trajectories(states, dt=0.1, inputs=given))
        np.testing.assert_allclose(one.inputs.columns["u"], expected)
        assert bool(one.inputs.angles) == (unit in ("degrees", "Deg", "radians"))


@pytest.mark.parametrize("angles", [np.linspace(170, 180, 200), TIME * 50, TIME * 2 % 40])
def test_angles_whose_range_does_not_decide_are_refused(angles):
    with pytest.raises(flg.InputError, match="in degrees or in radians"):
        flg.trajectories(STATES, inputs=angles, angles="u")


def test_degrees_a_little_beyond_one_turn():
    angles = np.arange(200) * 3.0 % 363
    with pytest.warns(flg.DataWarning, match="read as degrees"):
        found = read(flg.trajectories(STATES, inputs=angles + 1, angles="u"))
    np.testing.assert_allclose(found[0], np.radians(angles + 1))


@pytest.mark.parametrize("factor", [1e-3, 1 / 60, 0.1, 5, 10, 30, 60, 1e3, 1e6])
def test_stamps_in_another_unit_are_refused(factor):
    given = CLOCK.set_axis((FINE - FINE[0]) * factor)
    for options in ({"bin_width": 0.1}, {"bin_width": 1}, {"events": EVENTS, **CUT}):
        with pytest.raises(flg.InputError, match="different units|one clock"):
            flg.spikes(TRAINS, inputs=given, **options)


def test_a_short_part_of_a_session_takes_the_whole_sessions_input():
    counts = flg.spikes(TRAINS, window=(0, 2), bin_width=0.1, inputs=CLOCK)
    np.testing.assert_allclose(read(counts)[0], TIME[:20] + 0.05)
    whole = timed(TIME, STATES)
    for part, given in [(flg.prepare(whole, crop=(0, 2)), TIME[::2]), (whole[:20], TIME)]:
        found = read(flg.trajectories(part, inputs=pd.Series(given, given)))
        np.testing.assert_allclose(found[0, ::2], TIME[:20:2])


def test_stated_units_of_time_are_converted():
    states, late = timed(TIME * 1000, STATES, "ms"), TIME[50:]
    durations = pd.Series(late, pd.to_timedelta(late, "s").rename("trial_clock"))
    for given in (series(late, "m", 5.0), timed(late / 60, late, "min"), durations):
        with pytest.warns(flg.DataWarning, match="50 of 200 steps"):
            np.testing.assert_allclose(read(flg.trajectories(states, inputs=given))[0, 50:], late)


@pytest.mark.parametrize("states", [STATES, timed(TIME, STATES)], ids=["bare", "stamped"])
def test_equal_lengths_do_not_override_stamps(states):
    late = pd.Series(TIME + 5, TIME + 5, name="u")
    for given in (late, [late], [late.to_frame()], [series(TIME + 5, "m", 5.0)]):
        with pytest.warns(flg.DataWarning, match="50 of 200 steps"):
            found = read(flg.trajectories(states, dt=0.1, inputs=given))
        np.testing.assert_allclose(found[0, 50:], TIME[50:])
    slow = read(flg.trajectories(states, dt=0.1, inputs=pd.Series(2 * TIME, 2 * TIME)))
    np.testing.assert_allclose(slow[0], TIME[::2].repeat(2))


@pytest.mark.parametrize("start", [0.05, 0.1, 4000])
def test_states_without_stamps_take_an_input_that_can_only_be_theirs(start):
    found = read(flg.trajectories(STATES, dt=0.1, inputs=pd.Series(TIME, TIME + start)))
    np.testing.assert_array_equal(found[0], TIME)


def test_a_list_of_trials_on_their_own_clocks_or_the_sessions():
    cut = [CLOCK[event - 1 : event + 2] for event in EVENTS]
    own = [part.set_axis(part.index - event) for part, event in zip(cut, EVENTS, strict=True)]
    for given in (cut, own):
        counts = flg.spikes(TRAINS, events=EVENTS, inputs=given, **CUT)
        np.testing.assert_allclose(read(counts), CENTRES)


def test_trials_that_do_not_say_where_they_lie_take_one_row_a_state():
    given = [pd.Series(TIME + start, TIME + start) for start in (0, 30)]
    found = read(flg.trajectories([timed(TIME, STATES)] * 2, inputs=given))
    np.testing.assert_array_equal(found, given)


def test_a_column_with_and_without_time_zones_is_refused():
    times = ["2024-06-01 09:00+02:00", "2024-06-01 09:01+02:00", "2024-06-01 09:02"]
    with pytest.raises(flg.InputError, match="have a time zone; see row 2"):
        flg.load(pd.DataFrame({"time": times, "a": STATES[:3, 0]}))


def test_each_system_takes_its_own_stamped_input():
    states = xr.concat([timed(TIME, STATES)] * 2, "seed")
    given = xr.concat([timed(TIME + 5, TIME + 5), timed(TIME + 5, -TIME - 5)], "seed")
    with pytest.warns(flg.DataWarning, match="50 of 200 steps"):
        found = read(flg.trajectories(states, inputs=given))
    np.testing.assert_allclose(found[:, 0, 50:], [TIME[50:], -TIME[50:]])


def test_time_zones(tmp_path):
    local = pd.date_range("2024-06-01 09:00", periods=200, freq="min", name="time")
    zoned = local.tz_localize("Asia/Tokyo")
    minutes = pd.Series(np.arange(200.0), zoned.tz_convert("America/Lima"))
    frame = pd.DataFrame(STATES, zoned, ["a", "b"])
    frame.to_csv(tmp_path / "a.csv")
    flg.trajectories(frame).to_xarray().to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    array = xr.DataArray(STATES, {"time": zoned}, ("time", "unit"))
    files = [flg.load(tmp_path / name) for name in ("a.csv", "a.nc")]
    for states in (frame, [frame], array, [array], *files):
        np.testing.assert_array_equal(read(flg.trajectories(states, inputs=minutes))[0], minutes)
        with pytest.raises(flg.InputError, match="dates of the states have a time zone"):
            flg.trajectories(states, inputs=minutes.set_axis(local))
    with pytest.raises(flg.InputError, match="dates of an input have a time zone"):
        flg.trajectories(frame.set_axis(local), inputs=minutes)


def test_the_clock_survives_xarray_and_a_file(tmp_path):
    array = flg.spikes(TRAINS, events=EVENTS, **CUT).to_xarray()
    array.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    for states in (array, list(array), flg.load(tmp_path / "a.nc")):
        back = flg.trajectories(states, inputs=CLOCK)
        np.testing.assert_allclose(read(back), CENTRES)
        assert set(recordings(back)[0].labels) == {"trial", "time"}
    np.testing.assert_allclose(read(flg.trajectories(array[1], inputs=CLOCK)), CENTRES[[1]])


def test_systems_keep_their_different_clocks_through_xarray():
    binned = flg.spikes(TRAINS, window=(1, 20), bin_width=1.0)
    sampled = timed(np.arange(1.0, 20), RNG.normal(size=(19, 3)))
    both = flg.trajectories({"binned": binned, "sampled": sampled})
    direct, through = (
        flg.trajectories(one, inputs=CLOCK[:30.0]) for one in (both, both.to_xarray())
    )
    np.testing.assert_allclose(read(through), read(direct))
    np.testing.assert_allclose(read(through)[:, 0, 1], [2.5, 1.5])


@pytest.mark.parametrize("mark", [0.0, -1.0, -999.0])
def test_an_absent_event_cuts_no_trial(tmp_path, mark):
    go = np.where(np.arange(9) % 4, 5.01 * np.arange(9) + 1, mark)
    path = write_nwb(tmp_path / "a.nwb", go)
    for options in ({}, {"window": (0, 1)}):
        with pytest.warns(flg.DataWarning, match="3 trials have no"):
            counts = flg.load(path, bin_width=0.1, align="go_time", **options)
        assert set(recordings(counts)[0].trial) == {1, 2, 3, 5, 6, 7}
    for events in (go, go[1:6]):
        with pytest.raises(flg.InputError, match="marks for no event"):
            flg.spikes(TRAINS, events=events, window=(0, 1), bin_width=0.1)


def test_a_mark_within_the_session_is_refused(tmp_path):
    path = write_nwb(tmp_path / "a.nwb", np.where(np.arange(9) % 4, 5.01 * np.arange(9) + 1, 55))
    with pytest.raises(flg.InputError, match="Several trials have their go_time at 55"):
        flg.load(path, bin_width=0.1, align="go_time", window=(0, 1))


def test_starts_and_stops_are_no_samples(tmp_path):
    light = pynwb.misc.IntervalSeries(name="light", data=[1, -1], timestamps=[10.0, 50.0])
    with pytest.raises(flg.InputError, match="lists events or intervals"):
        flg.load(write_nwb(tmp_path / "a.nwb", stimulus=light), bin_width=0.5, inputs="light")


def test_coordinates_of_netcdf_series_are_labels(tmp_path):
    coords = {"time": TIME, "depth": ("time", RNG.normal(size=200))}
    data = xr.Dataset({"a": ("time", STATES[:, 0]), "b": ("time", STATES[:, 1])}, coords)
    data.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    (one,) = recordings(flg.load(tmp_path / "a.nc"))
    assert one.units.tolist() == ["a", "b"] and "depth" in one.labels
    np.testing.assert_array_equal(
        read(flg.load(tmp_path / "a.nc", inputs="depth"), "depth")[0], data.depth
    )


CAPPED = """
import resource, numpy as np, psutil, torch, flg_nb as flg
states = np.random.default_rng(0).normal(size=(40_000, 2)).cumsum(axis=0)
data = flg.trajectories(states, inputs={"word": np.arange(40_000).astype(str)})
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**31,) * 2)
for call in (flg.dynamics, flg.explain):
    try:
        call(data)
    except flg.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_very_many_categories_are_refused_under_a_cap():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    refusals = run.stdout.splitlines()
    assert len(refusals) == 2 and all("40,000" in line and "GB" in line for line in refusals)

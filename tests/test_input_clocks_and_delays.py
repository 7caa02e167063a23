"""Stimuli and behaviour as they are stored: their clocks, kinds and delays, and the verdict."""

import json
import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pynwb
import pytest
import xarray as xr
from scipy.signal import lfilter

import flg_nb as flg
from flg_nb.reporting.cli import main

RNG = np.random.default_rng(0)
TIME, DRIVE = np.arange(1500) / 10, RNG.normal(size=1500)
STATES = lfilter([1], [1, -0.8], DRIVE[:, None] + 0.3 * RNG.normal(size=(1500, 3)), axis=0)
TRAINS = list(RNG.uniform(0, 20, (3, 300)))
FINE = np.arange(0.005, 20, 0.01)
CLOCK = pd.Series(FINE, FINE, name="clock")  # an input that is its own time


def read(states, name):
    return states.to_xarray()[f"input_{name}"].values


def timed(times, values):
    return xr.DataArray(values, {"time": times}, ("time", "unit")[: values.ndim])


DATES = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(TIME, "s")
LATE = {
    "Series": (timed(TIME, STATES), pd.Series(DRIVE, TIME)),
    "DataArray": (timed(TIME, STATES), timed(TIME, DRIVE)),
    "dates": (pd.DataFrame(STATES, DATES), pd.DataFrame({"u": DRIVE}, DATES)),
    "durations": (timed(TIME, STATES), pd.Series(DRIVE, pd.to_timedelta(TIME, "s"))),
}


@pytest.mark.parametrize("name", LATE)
def test_an_input_that_starts_later_is_aligned_and_the_rest_counted(name):
    states, inputs = LATE[name]
    first, later = (getattr(one, "iloc", one) for one in (states, inputs))
    with pytest.warns(flg.DataWarning, match="100 of 1400 steps"):
        found = read(flg.trajectories(first[:1400], inputs=later[100:]), "u")[0]
    np.testing.assert_allclose(found, np.r_[[np.nan] * 100, DRIVE[100:1400]])


def test_trials_remember_where_they_were_cut():
    events, options = np.array([3.0, 11.0]), {"window": (-0.5, 1), "bin_width": 0.1}
    centres = events[:, None] + np.arange(-0.45, 1, 0.1)
    at_once = flg.spikes(TRAINS, events=events, inputs=CLOCK, **options)
    np.testing.assert_allclose(read(at_once, "clock"), centres)
    counts = flg.spikes(TRAINS, events=events, **options).label(go=("trial", [0.2, 0.4]))
    later = flg.trajectories([flg.prepare(counts, align="go", bin_width=0.3)] * 2, inputs=CLOCK)
    np.testing.assert_allclose(read(later, "clock"), np.tile(centres[:, 1::3], (2, 1)))


def test_inputs_on_each_trials_own_clock():
    states = xr.DataArray(
        STATES[:40].reshape(2, 20, 3), {"time": TIME[:20]}, ("trial", "time", "unit")
    )
    fast = np.arange(-0.075, 2.2, 0.05)
    inputs = xr.DataArray([fast, 10 + fast], {"time": fast}, ("trial", "time"))
    found = read(flg.trajectories(states, inputs=inputs), "u")
    np.testing.assert_allclose(found[:, 1:], TIME[1:20] - 0.05 + [[0], [10]])
    for same in (1000 * TIME[:20], np.arange(20)):  # in milliseconds, or counting steps
        inputs = xr.DataArray(DRIVE[:20], {"time": same}, "time")
        np.testing.assert_array_equal(
            read(flg.trajectories(states, inputs=inputs), "u")[1], DRIVE[:20]
        )


def test_a_log_of_categories_is_held_and_angles_stay_angles(tmp_path):
    inputs = {"shown": pd.Series([4, 7, 4], [0.0, 5.0, 12.0]), "turn": (CLOCK * 3) % (2 * np.pi)}
    kinds = {"categories": "shown", "angles": "turn"}
    counts = flg.spikes(TRAINS, window=(0, 20), bin_width=0.1, inputs=inputs, **kinds)
    assert read(counts, "shown")[0, [49, 50, 119, 199]].tolist() == ["4", "7", "7", "4"]
    counts.to_xarray().to_netcdf(tmp_path / "a.nc")
    wide = flg.prepare(xr.load_dataarray(tmp_path / "a.nc"), bin_width=0.5)
    np.testing.assert_allclose(np.cos(read(wide, "turn")[0] - 3 * np.arange(0.25, 20, 0.5)), 1)


def test_degrees_are_noticed():
    directions = {"aim": ("trial", [0, 90, 270])}
    with pytest.warns(flg.DataWarning, match="read as degrees"):
        states = flg.trajectories(np.ones((3, 2, 1)), inputs=directions, angles="aim")
    np.testing.assert_allclose(read(states, "aim")[:, 0], np.radians([0, 90, 270]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: flg.spikes(TRAINS, bin_width=0.1, inputs=CLOCK.set_axis(FINE + 500)), "one clock"),
        (lambda: flg.spikes(TRAINS, bin_width=0.1, inputs=CLOCK[::-1]), "go back"),
        (lambda: flg.spikes(TRAINS, bin_width=0.1, inputs=CLOCK, angles="clok"), "'clock'"),
        (lambda: flg.spikes(TRAINS, bin_width=0.1, inputs=pd.Series(DRIVE, DATES)), "dates"),
        (lambda: flg.trajectories([timed(TIME[:20], STATES[:20])] * 5, inputs=CLOCK), "session"),
        (lambda: flg.explain(STATES, input_delay=2), "with inputs"),
        (lambda: flg.explain(STATES, inputs=DRIVE, input_delay="best"), "auto"),
        (lambda: flg.explain(STATES[:50], inputs=DRIVE[:50], input_delay=50), "52 steps"),
        (lambda: flg.compare({"a": STATES, "b": STATES}, of="budgets"), "'budget'"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises(flg.InputError, match=cause):
        call()


def budget_of(states, inputs, **options):
    return flg.explain(states, inputs=inputs, learner="ridge", confidence=None, **options)


def test_a_large_offset_changes_nothing():
    plain, offset = (budget_of(STATES, DRIVE + shift).share for shift in (0, 1.7e9))
    np.testing.assert_allclose(offset, plain, atol=1e-4)


def test_codes_warn_and_plain_numbers_do_not():
    with pytest.warns(flg.DataWarning, match="categories="):
        budget_of(STATES, np.arange(1500) % 5)
    with warnings.catch_warnings(action="error"):
        budget_of(STATES, {"on": np.arange(1500) % 2, "pulse": np.sign(DRIVE.round())})


def test_place_fields_are_found_through_spikes(rng):
    position = 0.5 + 0.5 * np.sin(lfilter([1], [1, -0.9], rng.normal(0, 0.03, 8000)).cumsum())
    rates = 0.2 + 4 * np.exp(-(((position[:, None] - np.linspace(0, 1, 30)) / 0.15) ** 2))
    budget = flg.explain(rng.poisson(rates), inputs=position, lag=3)
    assert budget.signal_share.sel(source="unexplained") < 0.1  # in truth it is 0
    assert budget.signal_share.sel(source="inputs") > 0.6 and budget.shifted_share < 0.01


def test_the_verdict_says_when_the_states_lead():
    verdict = budget_of(STATES[4:], DRIVE[:-4]).verdict.item()
    assert "The states lead the inputs, by about 4 steps" in verdict


def test_the_control_shows_a_share_that_is_only_timing(rng):
    cue = np.tile(rng.normal(size=30), (60, 1))
    states = lfilter([1], [1, -0.8], cue[..., None] + rng.normal(size=(60, 30, 2)), axis=1)
    assert "timing or chance" in budget_of(states, cue).verdict.item()


def test_feedback_is_named(rng):
    states, inputs = rng.normal(size=(40, 30, 6)), np.zeros((40, 30, 6))
    for step in range(1, 30):
        inputs[:, step] = np.sign(states[:, step - 1, ::-1])
        states[:, step] += 0.5 * states[:, step - 1] - inputs[:, step]
    assert "feedback" in budget_of(states, inputs).verdict.item()
    assert "feedback" not in budget_of(STATES, DRIVE).verdict.item()


def test_the_past_adds_nothing_to_a_nonlinear_state():
    counts = flg.experiments.example_flow("Van der Pol", 60, 30).counts
    assert flg.explain(counts, history=2, confidence=None).signal_share.sel(source="history") < 0.01


def test_noisy_units_get_their_delay_and_each_inputs_own_share(rng):
    strong, weak, useless, noise = rng.normal(size=(4, 60, 42))
    hidden = lfilter([1], [1, -0.8], 2 * strong + weak + 0.5 * noise, axis=1)[:, :-2, None]
    inputs = {"strong": strong[:, 2:], "weak": weak[:, 2:], "useless": useless[:, 2:]}
    seen = hidden * rng.normal(size=20) + 2 * rng.normal(size=(60, 40, 20))
    budget = flg.explain(seen, inputs=inputs, input_delay="auto")
    signal = 1 - budget.share.sel(source="noise")
    assert (
        budget.input_delay == 2 == budget.share_by_delay.idxmax() and budget.shifted_share < 0.005
    )
    np.testing.assert_allclose(
        budget.own_share / signal, 0.9 * np.array([4, 1, 0]) / 5.25, atol=0.04
    )


def test_a_law_takes_a_delay_and_an_angle(rng, tmp_path):
    angle = rng.uniform(0, 2 * np.pi, (60, 32))
    states = lfilter([1], [1, -0.5], np.cos(angle) + 0.1 * rng.normal(size=angle.shape))
    data = flg.trajectories(states[:, :-2, None], inputs={"aim": angle[:, 2:]}, angles="aim")
    flg.dynamics(data, input_delay="auto", steps=20).save(tmp_path / "law.npz", data=True)
    law = flg.Dynamics.load(tmp_path / "law.npz")
    assert law.score.input_delay == 2 == flg.explain(law).input_delay
    np.testing.assert_allclose(law.step([[0], [0]], {"aim": [0, np.pi]}), [[1], [-1]], atol=0.05)
    np.testing.assert_array_equal(law.infer(data), law.states)
    law.save(tmp_path / "law.npz")
    alone = flg.Dynamics.load(tmp_path / "law.npz")
    np.testing.assert_array_equal(alone.infer(data), law.states)
    np.testing.assert_array_equal(alone.step([0], {"aim": 1}), law.step([0], {"aim": 1}))


def test_a_table_from_the_command_line(rng, tmp_path, capsys):
    shown, aim = rng.choice(["none", "left", "right"], 1001), rng.uniform(0, 6.28, 1001)
    push = 2.0 * (shown == "none") + np.sin(aim)
    states = lfilter([1], [1, -0.7], push[:, None] + 0.2 * rng.normal(size=(1001, 2)), axis=0)
    table = pd.DataFrame(states[:-1], columns=["a", "b"]).assign(shown=shown[1:], aim=aim[1:])
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = "--inputs shown,aim --angles aim --input-delay auto --learner ridge --json --out"
    assert main(["explain", str(tmp_path / "t.csv"), *flags.split(), str(tmp_path / "o")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["results"][0]["input_delay"] == 1 and printed["results"][0]["n_scored"] == 999
    assert all(row["own_share"] > 0.2 for row in printed["own_share"])
    assert "As a control" in (tmp_path / "o" / "report.html").read_text()


def test_an_nwb_angle_in_degrees(tmp_path):
    file = pynwb.NWBFile("a", "a", datetime(2024, 1, 1, tzinfo=UTC))
    for train in np.sort(TRAINS):
        file.add_unit(spike_times=train)
    heading = pynwb.TimeSeries(name="hd", data=FINE * 170 % 360, unit="degrees", timestamps=FINE)
    file.add_acquisition(heading)
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as io:
        io.write(file)
    expected = np.radians(170 * np.arange(0.05, 20, 0.1))
    loaded = flg.load(tmp_path / "a.nwb", bin_width=0.1, inputs="hd")
    for counts in (loaded, flg.spikes(TRAINS, bin_width=0.1, inputs=heading)):
        np.testing.assert_allclose(np.cos(read(counts, "hd")[0] - expected), 1)


@pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
@pytest.mark.parametrize("of", ["budget", "timescales"])
def test_compared_answers_can_be_saved_and_pool_seeds(of, tmp_path):
    population = flg.theory.NoisyPopulation(flg.theory.rotation(2), 20)
    seeds = {seed: population.sample(20, 30, random_state=seed) for seed in (1, 2)}
    result = flg.compare({"one": population.sample(40, 30)[..., :14], "two": seeds}, of=of)
    result.to_netcdf(tmp_path / "a.nc")
    assert result.n_seeds.values.tolist() == [1, 2]
    assert ("cut to one size" in result.verdict.item()) == (of == "timescales")
    assert all("long_name" in result[name].attrs for name in result)

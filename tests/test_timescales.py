"""Timescales and rhythms, against known systems and public recordings."""

import json
import tracemalloc

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.io import loadmat

import flg_nb as flg
from flg_nb.reporting import plot_timescales
from flg_nb.reporting.cli import main
from flg_nb.theory import NoisyPopulation, rotation

SYSTEM = rotation(4, angle=0.5, decay=0.9)
TIMESCALE, FREQUENCY = -1 / np.log(0.9), 0.5 / (2 * np.pi)
COUNTS = NoisyPopulation(SYSTEM, 50, noise="poisson").sample(150, 60)
PRIVATE = np.random.default_rng(0).poisson(np.exp(0.5 * rotation(40, angle=0).sample(150, 60)))


def assert_right(result, dt=1):
    assert result.timescale.item() == pytest.approx(TIMESCALE * dt, rel=0.15)
    assert result.frequency.values == pytest.approx([FREQUENCY / dt], rel=0.05)


def test_ragged_trials_with_gaps(rng):
    trials = [trial[: 30 + index % 30].astype(float) for index, trial in enumerate(COUNTS)]
    for trial in trials:
        trial[rng.integers(1, 29, size=3)] = np.nan
    result = flg.timescales(trials, dt=0.02)
    assert_right(result, dt=0.02)
    assert result.timescale_low < result.timescale < result.timescale_high
    np.testing.assert_allclose(result.tau, 0.02 * result.lag)


def test_one_long_recording_in_two_bin_widths():
    counts = NoisyPopulation(SYSTEM, 30, noise="poisson").sample(1, 20_000)
    assert_right(flg.timescales(counts))
    assert_right(flg.timescales(flg.prepare(counts, bin_width=3)))


def test_the_size_of_a_unit_and_a_dead_unit_do_not_matter():
    changed = np.dstack([COUNTS * np.logspace(-3, 3, 50) + 1e4, np.full((150, 60, 1), 0.1)])
    assert abs(flg.timescales(changed).timescale / flg.timescales(COUNTS).timescale - 1) < 0.01


def test_a_private_rhythm_is_not_the_populations():
    humming = rotation(100, angle=1.5, decay=0.99).sample(150, 60, random_state=3)[..., ::2]
    assert_right(flg.timescales(COUNTS + 0.4 * humming))


def test_clean_states_whose_units_are_uncorrelated():
    assert_right(flg.timescales(SYSTEM.sample(150, 60)))
    drive = torch.randn(100, 120, 6, generator=torch.Generator().manual_seed(0))
    states = flg.record(lambda u, h: 0.8 * h + u, drive, initial=torch.zeros(6))
    result = flg.timescales(states)
    assert result.timescale.item() == pytest.approx(-1 / np.log(0.8), rel=0.1)
    assert result.frequency.isnull().all()


def test_the_shared_signals_transport():
    population = NoisyPopulation(SYSTEM, 50)
    found = flg.timescales(population.sample(150, 60)).shared_transport
    for lag in (1, 4):
        assert abs(found.sel(lag=lag) / population.truth(lag=lag).transport - 1) < 0.08


def test_relaxation_seldom_gets_a_rhythm():
    populations = [NoisyPopulation(rotation(4, angle=0), 20, random_state=s) for s in range(30)]
    draws = {seed: one.sample(30, 40, random_state=seed) for seed, one in enumerate(populations)}
    assert flg.timescales(draws).frequency.notnull().any("rhythm").sum() <= 3


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (PRIVATE, "share nothing"),
        (COUNTS[:, :2], "too few"),
        (COUNTS[:1, :20], "too few"),
        (flg.pairs(COUNTS[:, 0], COUNTS[:, 1]), "too few"),
        (NoisyPopulation(rotation(4, angle=0, decay=0.995), 20).sample(80, 12), "outlasts"),
    ],
)
def test_what_cannot_be_decided_is_nan_with_its_reason(data, reason, tmp_path):
    with pytest.warns(flg.SupportWarning, match=reason):
        result = flg.timescales(data)
    assert result.timescale.isnull() and reason in result.verdict.item()
    assert (result.timescale_low > 5) == (reason == "outlasts")
    plot_timescales(result)
    result.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "a.nc"), result)


def test_clean_states_have_one_answer_in_all_axes(rng):
    states = np.dstack(
        [
            rotation(4, angle=0, decay=d).sample(60, 80, random_state=k) * size
            for k, (d, size) in enumerate([(0.7, 1), (0.95, 2)])
        ]
    )
    turned = states @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    np.testing.assert_allclose(*(flg.timescales(one).timescale for one in (turned, states)), 1e-3)


def test_one_clean_series():
    result = flg.timescales(rotation(2, angle=0, decay=0.9).sample(1, 20_000)[..., :1])
    assert result.timescale.item() == pytest.approx(TIMESCALE, rel=0.15)


@pytest.mark.parametrize("added", ["time course", "cues", "drift"])
def test_the_timescale_is_that_of_the_fluctuations(added, rng):
    cue = rng.integers(0, 2, 150)
    weight = {"time course": np.ones(150), "cues": 2 * cue - 1, "drift": np.linspace(-1, 1, 150)}
    course = np.ones(60) if added == "drift" else np.hanning(60)
    states = COUNTS + np.einsum("n,t,i->nti", weight[added], course, rng.normal(size=50))
    result = flg.timescales(flg.trajectories(states, coords={"cue": ("trial", cue)}))
    assert_right(result)
    assert result.memory.max() < 1.05 and "fluctuations around" in result.verdict.item()


def test_a_rhythm_that_is_locked_to_the_trial_is_found_and_a_swing_is_not(rng):
    time, loadings = np.arange(80)[:, None], 0.5 * rng.normal(size=20)
    swing = (time - 30) / 3 * np.exp(-0.5 * ((time - 30) / 3) ** 2)
    for course, expected in ((np.sin(2 * np.pi * time / 10), 0.1), (2 * swing, np.nan)):
        with pytest.warns(flg.SupportWarning, match="share nothing"):
            result = flg.timescales(rng.poisson(np.exp(course * loadings), (60, 80, 20)))
        np.testing.assert_allclose(result.frequency, [expected], rtol=0.03)


def test_a_slow_turn_has_no_fast_rhythm(rng):
    phase = rng.uniform(0, 7, (60, 1)) + 0.04 * np.arange(100)
    states = np.dstack([np.cos(phase), np.sin(phase)]) * np.minimum(np.arange(100) / 8, 1)[:, None]
    with pytest.warns(flg.SupportWarning, match="outlasts"):
        assert not (flg.timescales(states).frequency > 0.02).any()


def test_a_short_recording_gets_a_lower_limit():
    states = NoisyPopulation(rotation(4, angle=0, decay=0.98), 40).sample(1, 400)
    with pytest.warns(flg.SupportWarning, match="too short"):
        result = flg.timescales(states)
    assert result.timescale.isnull() and 3 < result.timescale_low < -1 / np.log(0.98)


def test_too_many_units_are_refused_at_once(rng):
    with pytest.raises(flg.InputError, match="covariances of 200,000 units"):
        flg.timescales(rng.integers(0, 2, (6, 5, 200_000), dtype=np.uint8))


def test_systems_and_groups_are_as_each_alone(tmp_path):
    slow = NoisyPopulation(rotation(4, angle=0, decay=0.8), 50).sample(150, 60)
    systems = {"$a$": flg.trajectories(COUNTS, dt=0.1), "b": flg.trajectories(slow, dt=0.5)}
    both = flg.timescales(systems)
    for name, system in systems.items():
        assert both.timescale.sel(system=name) == flg.timescales(system).timescale
    assert both.frequency.notnull().values.tolist() == [[True], [False]]
    assert all("long_name" in variable.attrs for variable in both.values())
    both.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    plot_timescales(both).figure.draw_without_rendering()

    kinds = {"kind": ("trial", ["turning"] * 150 + ["relaxing"] * 150)}
    joined = flg.trajectories(np.concatenate([COUNTS, slow]), coords=kinds)
    assert_right(flg.timescales(joined, by="kind").sel(kind="turning"))
    assert "timescale_low" not in flg.timescales(COUNTS, confidence=None)


def test_memory_does_not_follow_the_length(rng):
    def peak(n_steps):
        states = flg.trajectories(
            rng.poisson(np.exp(rng.normal(size=(n_steps, 1))), (n_steps, 100))
        )
        tracemalloc.start()
        with pytest.warns(flg.SupportWarning):
            flg.timescales(states)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(90_000) - peak(30_000) < 60_000 * 100 * 8 / 4


def test_the_automatic_lag_is_each_systems_own():
    slow = NoisyPopulation(rotation(4, angle=0, decay=0.95), 50).sample(150, 60)
    systems = {"fast": COUNTS, "slow": slow}
    result = flg.geometry(systems, estimator="pairs", lag="auto")
    assert result.lag.values.tolist() == pytest.approx([5, 10], abs=1)
    alone = flg.geometry(slow, estimator="pairs", lag=result.lag.values[1])
    np.testing.assert_allclose(result.transport.sel(system="slow"), alone.transport)
    assert json.loads(result.attrs["settings"])["lag"] == "auto"
    with pytest.warns(flg.SupportWarning, match="no timescale"):
        assert (
            flg.geometry(flg.theory.white_noise(5).sample(), estimator="pairs", lag="auto").lag == 1
        )
    with pytest.raises(flg.InputError, match='or "auto"'):
        flg.geometry(COUNTS, estimator="dense", lag="atuo")
    with pytest.raises(flg.InputError, match="same lag"):
        flg.compare(systems, lag="auto")


def test_analyze_leads_with_the_timescale_and_the_signal(tmp_path, capsys):
    np.save(tmp_path / "a.npy", COUNTS)
    assert not main(f"analyze {tmp_path}/a.npy --estimator pairs --out {tmp_path}/out".split())
    printed = capsys.readouterr().out
    places = [printed.index(words) for words in ("rhythm at", "signal's motion", "Transport is")]
    assert places == sorted(places)
    assert_right(xr.load_dataset(tmp_path / "out/timescales.nc"))
    assert xr.load_dataset(tmp_path / "out/signal_budget.nc").lag in (4, 5)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "rhythm at frequency 0.0" in page and "cycles per unit of time" not in page


@pytest.mark.filterwarnings("ignore::flg_nb.DataWarning")
@pytest.mark.parametrize("width", [0.01, 0.02, 0.04])
@pytest.mark.parametrize("seconds", [300, 800])
def test_hippocampal_theta(public_data, width, seconds):
    with np.load(public_data / "nelpy_linear_track.npz") as file:
        kept = file["spike_times"] > file["spike_times"].max() - seconds
        counts = flg.spikes(file["spike_times"][kept], file["units"][kept], bin_width=width)
    assert 7.1 < flg.timescales(counts).frequency[0] < 8.0
    with pytest.warns(flg.DataWarning, match="timescales"):
        flg.planes(counts)


def test_head_direction_awake_and_asleep(public_data):
    file = loadmat(public_data / "peyrache_dataHD.mat")

    def timescale(name, width):
        counts = flg.prepare(flg.trajectories(file[name][:300_000], dt=0.01), bin_width=width)
        return flg.timescales(counts).timescale.item()

    running = timescale("Qrun", 0.02)
    assert timescale("Qrun", 0.1) == pytest.approx(running, rel=0.15)
    assert 5 < running / timescale("Qsws", 0.02) < 20

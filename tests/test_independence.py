"""Parts that are not independent must not make noise look predictable or circulating."""

import datetime
import warnings

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binom

import flg_nb as flg
from flg_nb.data.overlap import instants
from flg_nb.data.recording import recordings
from flg_nb.theory import rotation

pytestmark = pytest.mark.filterwarnings("error::flg_nb.FlgWarning")


def reversible(decay, trials, steps, units, seed=0):
    noise = np.random.default_rng(seed).normal(size=(trials, steps + 500, units))
    return lfilter([1], [1, -decay], noise, axis=1)[:, 500:]


def fraction(data, **options):
    return float(flg.geometry(data, estimator="crossfit", **options).fraction)


def windows(whole, length, stride):
    return whole[np.arange(0, len(whole) - length + 1, stride)[:, None] + np.arange(length)]


def assert_level(draw, runs=20, name="circulation_p", **options):
    """Fails on a count that a level of 5% would give less than once in a thousand times."""
    found = flg.circulation_test({seed: draw(seed) for seed in range(runs)}, **options)[name]
    assert (found < 0.05).sum() <= binom.ppf(0.999, runs, 0.05)


REPEATS = {
    "twice": lambda noise: np.concatenate([noise, noise]),
    "resampled": lambda noise: noise[np.random.default_rng(1).integers(12, size=24)],
    "windows": lambda noise: windows(noise.reshape(-1, 32), 40, 10),
    "windows out of order": lambda noise: windows(noise.reshape(-1, 32), 40, 10)[::-1],
    "ragged": lambda noise: [*noise, *noise[:, 5:20]],
    "binned out of step": lambda noise: flg.prepare(
        windows(noise.reshape(-1, 32), 40, 5), bin_width=2
    ),
    "reduced": lambda noise: flg.prepare(np.concatenate([noise, noise]), components=30),
}


@pytest.mark.parametrize("kind", REPEATS)
def test_shared_states_are_no_finding(kind):
    def draw(seed):
        return flg.trajectories(REPEATS[kind](reversible(0, 12, 30, 32, seed)))

    assert abs(fraction(draw(0)) - 0.5) < 0.04
    assert_level(draw)


def test_copies_in_different_groups_stay_together():
    noise = reversible(0, 12, 30, 32)
    data = flg.trajectories([*noise, *noise], coords={"day": ("trial", np.arange(24) // 2)})
    assert abs(fraction(data, groups="day") - 0.5) < 0.04


def test_overlapping_nwb_trials_whose_bins_do_not_line_up(tmp_path, rng):
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("a", "a", datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC))
    for _ in range(32):
        file.add_unit(spike_times=np.sort(rng.uniform(0, 50, 1500)))
    for start in np.arange(40) * 1.01:
        file.add_trial(start, start + 4)
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as io:
        io.write(file)
    counts = flg.load(tmp_path / "a.nwb", bin_width=0.1)
    assert abs(fraction(counts) - 0.5) < 0.04
    assert flg.circulation_test(counts).circulation_p > 0.01
    assert instants(recordings(flg.prepare(counts, crop=(0, 1)))[0]) is None


def test_states_that_repeat_by_chance_are_left_alone(rng):
    tosses = rng.choice([-1.0, 1.0], size=(100, 20, 1))
    network = np.tanh(lfilter([1], [1, -0.5], tosses, axis=1) * [1, 2, -0.5] + [0, 1, 0.3])
    counter = np.eye(5)[(rng.integers(5, size=(100, 1)) + np.arange(20)) % 5]
    for states in (network, counter):
        assert instants(recordings(flg.trajectories(states))[0]) is None
        x, y = (part.reshape(1900, -1) for part in (states[:, :-1], states[:, 1:]))
        assert abs(fraction(flg.pairs(x, y)) - fraction(states)) < 0.03


@pytest.mark.parametrize(("trials", "each"), [(40, 2), (40, 5), (20, 10), (16, 16), (8, 8)])
@pytest.mark.parametrize("by_hand", [False, True])
def test_noise_around_subtracted_means(trials, each, by_hand):
    coords = {"condition": ("trial", np.arange(trials) // each)}

    def draw(seed):
        noise = reversible(0.5, trials, 40, 100, seed)
        if not by_hand:
            return flg.prepare(flg.trajectories(noise, coords=coords), subtract_mean="condition")
        means = noise.reshape(-1, each, 40, 100).mean(axis=1).repeat(each, axis=0)
        return flg.trajectories(noise - means, coords=coords)

    assert_level(draw, runs=12)


def test_two_trials_a_condition_do_not_predict_each_other():
    data = flg.trajectories(reversible(0, 20, 10, 100), coords={"c": ("trial", np.arange(20) // 2)})
    assert abs(fraction(flg.prepare(data, subtract_mean="c")) - 0.5) < 0.04


@pytest.mark.parametrize("explicit", [False, True])
def test_one_recording_at_a_long_lag(explicit):
    def draw(seed):
        states = reversible(0.9, 1, 1000, 150, seed)[0]
        return flg.pairs(states[:-20], states[20:]) if explicit else states

    assert_level(draw, lag=1 if explicit else 20)


def test_pairs_drawn_with_replacement(rng):
    states, drawn = reversible(0.99, 1, 400, 32)[0], rng.integers(390, size=390)
    x, y = states[:-10][drawn], states[10:][drawn]
    for trial in (None, np.zeros(390)):
        with pytest.raises(flg.InputError, match="look shuffled"):
            flg.pairs(x, y, trial=trial)
    flg.pairs(x, y, trial=drawn // 65)
    x, y = rng.normal(size=(2, 390, 32))
    assert abs(fraction(flg.pairs(x[drawn], y[drawn])) - 0.5) < 0.04


def test_blocks_shorter_than_the_memory_or_the_lag_give_no_interval():
    options = {"estimator": "pairs", "confidence": 0.95}
    with pytest.warns(flg.SupportWarning, match="memory"):
        assert flg.geometry(reversible(0.99, 1, 300, 4), **options).transport_low.isnull()
    with pytest.warns(flg.SupportWarning, match="this lag"):
        assert flg.geometry(reversible(0.5, 1, 300, 4), lag=20, **options).transport_low.isnull()
    assert flg.geometry(reversible(0.9, 1, 1200, 4), **options).transport_low > 0


def test_few_trials_say_which_question_was_answered(rng):
    data = reversible(0.3, 6, 150, 6) + 3 * rng.normal(size=(6, 1, 6))
    with pytest.warns(flg.DataWarning, match="groups='trial'"):
        five = flg.audit(data[:5], estimator="crossfit")
    with warnings.catch_warnings(action="ignore", category=flg.SupportWarning):
        six, whole = flg.audit(data, estimator="crossfit"), fraction(data[:5], groups="trial")
    assert "blocks of time" in five.verdict.item() and "blocks of time" not in six.verdict.item()
    assert abs(whole - six.fraction) < 0.1 < five.fraction - six.fraction


def test_the_verdict_tells_evoked_circulation_from_that_of_single_trials():
    bumps = 3 * np.exp(-0.5 * ((np.arange(40)[:, None] - np.linspace(5, 35, 8)) / 3) ** 2)
    evoked = flg.audit(bumps + reversible(0.5, 40, 40, 8) / 3, estimator="pairs").verdict.item()
    turning = flg.audit(rotation(8).sample(40, 40), estimator="pairs").verdict.item()
    assert "no evidence that single trials" in evoked and "drifting mean" in evoked
    assert "so do single trials" in turning and "delays or filters" in turning


def test_evoked_follows_the_conditions_of_ragged_trials(rng):
    angle = np.outer([1, -0.5] * 20, 0.3 * np.arange(40))
    paths = np.stack([np.cos(angle), np.sin(angle)], axis=-1)

    def draw(seed):
        states = paths + reversible(0.5, 40, 40, 2, seed) / 5
        coords = {"side": ("trial", ["L", "R"] * 20)}
        return flg.trajectories(states, lengths=rng.integers(25, 41, 40), coords=coords)

    assert_level(draw, name="residual_p", evoked="side")
    assert flg.circulation_test(draw(0), evoked="all").residual_p < 0.01


def test_evoked_needs_repeated_trials(rng):
    states = rng.normal(size=(8, 30, 2))
    for data, evoked in [(states[0], "all"), (states, "trial"), (flg.pairs(*states[:2]), "all")]:
        with pytest.raises(flg.InputError, match="several trials"):
            flg.circulation_test(data, evoked=evoked)
    with pytest.raises(flg.InputError, match="sde"):
        flg.circulation_test(states, evoked="sde")

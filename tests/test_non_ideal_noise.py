"""Noise that is not independent, white and Poisson; and motion that is too small to measure."""

import numpy as np
import pytest
from scipy.io import loadmat

import flg_nb as flg
from flg_nb.laws.asking import one_fit_each
from flg_nb.theory import NoisyPopulation, rotation

TURNING = rotation(4, angle=0.35, decay=0.93)


def rates(rng, n_units=50):
    return np.exp(TURNING.sample(80, 40, random_state=7) @ (0.25 * rng.normal(size=(4, n_units))))


def assert_noise_share(seen, signal, *, noise, within):
    truth = 1 - np.mean(np.diff(signal, axis=1) ** 2) / np.mean(np.diff(seen, axis=1) ** 2)
    found = flg.explain(seen, noise=noise).sel(source="noise")
    assert found.share == pytest.approx(truth, abs=within)
    assert found.share_low - 0.002 < truth < found.share_high + 0.002


def test_counts_that_vary_more_or_less_than_poisson(rng):
    rate = rates(rng)
    assert_noise_share(rng.negative_binomial(rate, 0.5), rate, noise="poisson", within=0.01)
    chance = rate / (1 + rate)
    assert_noise_share(rng.binomial(3, chance), 3 * chance, noise="poisson", within=0.01)


def test_a_few_sharply_tuned_cells(rng):
    angle = rng.uniform(0, 7, (30, 1, 1)) + 0.2 * rng.normal(size=(30, 500, 1)).cumsum(axis=1)
    rate = rng.uniform(1, 12, 14) * np.exp(6 * (np.cos(angle - rng.uniform(0, 7, 14)) - 1))
    assert_noise_share(rng.poisson(rate), rate, noise="auto", within=0.04)


def test_a_spike_sorted_twice(rng):
    rate = rates(rng)
    counts = rng.poisson(rate)
    counts[..., :4] += rng.binomial(counts[..., -4:], 0.7)
    rate[..., :4] += 0.7 * rate[..., -4:]
    assert_noise_share(counts, rate, noise="poisson", within=0.015)


def test_a_common_and_an_average_reference(rng):
    signal = rotation(2, angle=0.1, decay=0.95).sample(80, 80) @ rng.normal(size=(2, 20))
    seen = signal + rng.normal(size=signal.shape)
    common = rng.normal(size=(80, 80, 1))
    assert_noise_share(seen + common, signal, noise="independent", within=0.01)
    signal, seen = (values - values.mean(axis=-1, keepdims=True) for values in (signal, seen))
    assert_noise_share(seen, signal, noise="independent", within=0.02)


def test_a_response_to_a_white_stimulus_is_not_noise(rng):
    stimulus, slow = rng.normal(size=(100, 40, 1)), TURNING.sample(100, 40, random_state=1)
    signal = np.dstack([stimulus, slow]) @ rng.normal(size=(5, 40))
    seen = flg.trajectories(signal + rng.normal(size=signal.shape), inputs=stimulus)
    clean = flg.explain(signal, inputs=stimulus, learner="ridge")
    found = flg.explain(seen, noise="independent")
    np.testing.assert_allclose(found.signal_share, clean.share, atol=0.03)


def test_process_noise_that_is_stated_as_measurement_noise(rng):
    private = rotation(30, angle=0, decay=0.8).sample(40, 40)  # its kicks have variance 0.36
    states = private + 5 * TURNING.sample(40, 40, random_state=1) @ rng.normal(size=(4, 30))
    with pytest.raises(flg.InputError, match="Process noise"):
        flg.explain(states, noise=0.36, confidence=None)


def test_very_few_counts_are_taken_to_be_poisson(rng):
    rate = 20 + 4 * rotation(2, angle=0.5).sample(200, 40, random_state=1)
    assert_noise_share(rng.poisson(rate.clip(0)), rate, noise="poisson", within=0.02)


@one_fit_each()
def test_a_motion_too_small_to_measure_gets_no_number():
    population = NoisyPopulation(rotation(2, angle=0.02, decay=0.999), 20, noise="poisson")
    counts = flg.trajectories(population.sample(30, 200))
    with pytest.warns(flg.SupportWarning, match="too small to measure"):
        result, budget = flg.geometry(counts, lag=[1, 40]), flg.explain(counts)
    assert result.transport.isnull().values.tolist() == [True, False]
    assert budget.signal_share.isnull().all()
    assert budget.share_low.sel(source="noise") < budget.share_high.sel(source="noise")


@pytest.mark.filterwarnings("ignore::flg_nb.DataWarning")
def test_head_direction_wanders_at_any_bin_width(public_data):
    """The heading's own steps are all but uncorrelated, so F lies near its floor."""
    counts = flg.trajectories(
        loadmat(public_data / "peyrache_dataHD.mat")["Qrun"][:60_000], dt=0.01
    )
    fine, coarse = (
        flg.explain(flg.prepare(counts, bin_width=width), lag=lag, confidence=None)
        for width, lag in [(0.05, 14), (0.1, 7)]
    )
    np.testing.assert_allclose(fine.signal_share, coarse.signal_share, atol=0.03)
    floor = coarse.state_floor / (1 - coarse.share.sel(source="noise"))
    assert 0 < coarse.signal_share.sel(source="state") - floor < 0.1

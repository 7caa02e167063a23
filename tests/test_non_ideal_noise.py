"""Noise that is not independent, white and Poisson; and motion that is too small to measure."""

import re

import numpy as np
import pytest
from scipy.io import loadmat

import flg_nb as flg
from flg_nb.theory import NoisyPopulation, rotation

TURNING = rotation(4, angle=0.35, decay=0.93)


def rates(rng, n_units=50):
    return np.exp(TURNING.sample(120, 40, random_state=7) @ (0.25 * rng.normal(size=(4, n_units))))


def assert_noise_share(seen, signal, *, noise, within):
    truth = 1 - np.mean(np.diff(signal, axis=1) ** 2) / np.mean(np.diff(seen, axis=1) ** 2)
    found = flg.explain(seen, noise=noise).sel(source="noise")
    assert found.share == pytest.approx(truth, abs=within)
    assert found.share_low - 0.002 < truth < found.share_high + 0.002


def test_counts_that_vary_more_or_less_than_poisson(rng):
    rate = rates(rng)
    with pytest.warns(flg.DataWarning, match="more variable than Poisson"):
        assert_noise_share(rng.negative_binomial(rate, 0.5), rate, noise="poisson", within=0.01)
    chance = rate / (1 + rate)
    with pytest.warns(flg.DataWarning, match="more regular than Poisson"):
        assert_noise_share(rng.binomial(3, chance), 3 * chance, noise="poisson", within=0.01)


def test_a_few_sharply_tuned_cells(rng):
    angle = rng.uniform(0, 7, (30, 1, 1)) + 0.2 * rng.normal(size=(30, 500, 1)).cumsum(axis=1)
    rate = rng.uniform(1, 12, 14) * np.exp(6 * (np.cos(angle - rng.uniform(0, 7, 14)) - 1))
    assert_noise_share(rng.poisson(rate), rate, noise="independent", within=0.04)


def test_a_spike_sorted_twice(rng):
    rate = rates(rng)
    counts = rng.poisson(rate)
    counts[..., :4] += rng.binomial(counts[..., -4:], 0.7)
    rate[..., :4] += 0.7 * rate[..., -4:]
    with pytest.warns(flg.DataWarning, match="duplicate spikes"):
        assert_noise_share(counts, rate, noise="poisson", within=0.015)


def test_a_common_and_an_average_reference(rng):
    signal = rotation(2, angle=0.1, decay=0.95).sample(80, 80) @ rng.normal(size=(2, 20))
    seen = signal + rng.normal(size=signal.shape)
    with pytest.warns(flg.DataWarning, match="common reference"):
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
    with pytest.warns(flg.DataWarning, match="Process noise"):
        flg.explain(states, noise=0.36, confidence=None)


def test_very_few_counts_are_taken_to_be_poisson(rng):
    rate = 20 + 4 * rotation(2, angle=0.5).sample(200, 40, random_state=1)
    with pytest.warns(flg.DataWarning, match="exactly Poisson"):
        assert_noise_share(rng.poisson(rate.clip(0)), rate, noise="poisson", within=0.02)


def test_a_motion_too_small_to_measure_is_not_zero():
    population = NoisyPopulation(rotation(2, angle=0.02, decay=0.999), 20, noise="poisson")
    counts = population.sample(30, 200)
    with pytest.warns(flg.SupportWarning, match="too small to measure") as said:
        result = flg.geometry(counts, estimator="latent", confidence=0.95)
        budget = flg.explain(counts, noise="poisson")
    assert result.transport.isnull() and result.transport_high > population.truth().transport
    assert budget.signal_share.isnull().all()
    assert budget.share_low.sel(source="noise") < budget.share_high.sel(source="noise")
    lag = int(re.search(r"lag=(\d+)", str(said[0].message))[1])
    assert flg.geometry(counts, estimator="latent", lag=lag).transport > 0


def test_the_interval_allows_for_an_axis_too_faint_to_find(rng):
    system = rotation(2, angle=0.6, decay=0.97)
    signal = system.sample(100, 40, random_state=1) * [0.2, 0.02] @ rng.normal(size=(2, 20))
    found = flg.explain(signal + rng.normal(size=signal.shape), noise="independent", lag=2)
    truth = flg.geometry(signal, estimator="crossfit", lag=2).fraction
    state = found.sel(source="state")
    assert state.signal_share < truth - 0.3 and truth < state.signal_share_high


@pytest.mark.filterwarnings("ignore::flg_nb.DataWarning")
def test_the_head_direction_signal_survives_rebinning(public_data):
    counts = flg.trajectories(loadmat(public_data / "peyrache_dataHD.mat")["Qrun"], dt=0.01)
    fine, coarse = (
        flg.explain(
            flg.prepare(counts, bin_width=width), noise="poisson", lag="auto", confidence=None
        )
        for width in (0.02, 0.1)
    )
    np.testing.assert_allclose(fine.tau, coarse.tau, rtol=0.15)
    np.testing.assert_allclose(fine.signal_share, coarse.signal_share, atol=0.03)
    assert fine.share.sel(source="noise") > 2 * coarse.share.sel(source="noise")
    one_step = flg.explain(flg.prepare(counts, bin_width=0.1), noise="poisson")
    assert one_step.share.sel(source="noise") < 0.88  # the ceiling that needs no model

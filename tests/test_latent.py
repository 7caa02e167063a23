"""Motion told from measurement noise, on systems that the estimator was not designed on."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import flg_nb as flg
from flg_nb import theory
from flg_nb.laws.asking import one_fit_each

SYSTEM = theory.rotation(4, angle=[0.5, 0.2], decay=0.92)
POPULATION = theory.NoisyPopulation(SYSTEM, 40)
STATES = POPULATION.sample(120, 40)


def latent(data, **options):
    return flg.geometry(data, estimator="latent", **options)


def assert_near(result, truth):
    np.testing.assert_allclose(result.transport, truth.transport, rtol=0.1)
    np.testing.assert_allclose(result.fraction, truth.fraction, atol=0.05)


@pytest.mark.parametrize("noise", ["independent", POPULATION.variances])
def test_ragged_trials_lags_and_intervals(noise):
    trials = [trial[: 15 + index % 25] for index, trial in enumerate(STATES)]
    result = latent(trials, noise=noise, lag=[1, 4], confidence=0.95, tensors=True)
    assert (result.latent_rank == 4).all()
    for lag in (1, 4):
        one, truth = result.sel(lag=lag), POPULATION.truth(lag=lag)
        assert_near(one, truth)
        for name in ("transport", "fraction", "circulation"):
            assert one[f"{name}_low"] < truth[name] < one[f"{name}_high"] < 1.6 * truth[name]
        np.testing.assert_allclose(one.fraction_floor, truth.fraction_floor, atol=0.02)
        np.testing.assert_allclose([np.trace(one.G), np.trace(one.C)], [one.transport, one.spread])
    observed = flg.geometry(trials, estimator="pairs", lag=[1, 4])
    np.testing.assert_allclose(result.pair_transport, observed.pair_transport)


def test_noise_that_grows_in_one_phase_is_put_down_to_that_phase(rng):
    signal = SYSTEM.sample(100, 40, random_state=1) @ rng.normal(size=(4, 60))
    sizes = np.where(np.arange(40) < 20, 2.0, 4.0)[:, None]
    phase = {"phase": ("time", ["quiet"] * 19 + [None] + ["loud"] * 20)}
    clean, noisy = (
        flg.trajectories(values, coords=phase)
        for values in (signal, signal + sizes * rng.normal(size=signal.shape))
    )
    result = latent(noisy, by="phase", confidence=0.95)
    truth = flg.geometry(clean, estimator="pairs", by="phase").transport
    assert ((result.transport_low < truth) & (truth < result.transport_high)).all()
    assert result.noise_share.sel(phase="loud") > result.noise_share.sel(phase="quiet")


@one_fit_each()
def test_the_normalisation_is_the_signals_own(rng):
    signal = SYSTEM.sample(100, 40, random_state=1) @ rng.normal(size=(4, 40))
    seen = flg.trajectories(signal + rng.normal(size=signal.shape), dt=0.1)
    for normalize in ("zscore", "whiten", None):
        options = {"normalize": normalize, "metric": np.linspace(0.5, 2, 40)}
        assert_near(
            latent(seen, **options), flg.geometry(signal, learner="ridge", dt=0.1, **options)
        )


def test_a_result_carries_its_scale_to_another_signal():
    first = latent(STATES[:40])
    twice = latent(2 * STATES[:40], normalize=first)
    np.testing.assert_allclose(twice.transport, 4 * first.transport, rtol=1e-3)


def test_known_variances_need_no_low_rank(rng):
    system = theory.rotation(3, angle=0.4)
    states = system.sample(200, 40, random_state=1)
    noisy = states + 0.5 * rng.normal(size=states.shape)
    assert_near(latent(noisy, noise=0.25), theory.true_geometry(system))
    with pytest.raises(flg.InputError, match="stated noise"):
        latent(noisy, noise=0.8)


def test_regular_counts_do_not_hide_motion(rng):
    drive = SYSTEM.sample(100, 40, random_state=1) @ (0.3 * rng.normal(size=(4, 60)))
    chance = 1 / (1 + np.exp(-drive))
    result = latent(rng.binomial(4, chance), noise="poisson")
    assert_near(result, flg.geometry(chance, learner="ridge"))


def tanh_network(gain, rng):
    weights, states = gain * rng.normal(size=(64, 64)) / 8, 0.2 * rng.normal(size=(60, 70, 64))
    for step in range(1, 70):
        states[:, step] += np.tanh(states[:, step - 1] @ weights)
    return states[:, 20:]


def test_clean_dynamics_are_not_called_noise(rng):
    networks = flg.experiments.example_networks().values()
    systems = [np.asarray(flg.experiments.recorded_states(network)) for network in networks]
    systems += [theory.rotation(8).sample(), tanh_network(2, rng), tanh_network(0.5, rng)]
    for states in systems:
        result = flg.audit(states, estimator="pairs")
        assert result.noise_share == 0 and "filtered" not in result.verdict.item()


@pytest.mark.parametrize(
    "states, reason",
    [
        (STATES[..., :4], "fewer than six"),
        (STATES[:1, :30], "too few to fit a law"),
        (theory.rotation(12).sample(), "fills every dimension"),
        (theory.white_noise(12).sample(), "No signal"),
    ],
)
def test_what_cannot_be_decided_is_nan_with_its_reason(states, reason, tmp_path):
    with pytest.warns(flg.SupportWarning, match=reason):
        result = latent(states, confidence=0.95, tensors=True)
    for name in ["transport", "fraction", "fraction_floor", "circulation", "transport_low", "G"]:
        assert result[name].isnull().all()
    assert result.pair_transport > 0 and "Numbers to trust" in flg.reporting.to_html(result)
    result.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), result)


@pytest.mark.parametrize(
    "noise, message",
    [
        ("poisson", "needs counts"),
        ("poison", "Did you mean 'poisson'"),
        ([1, 2], "each of 40 units"),
        (-1, "not negative"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises(flg.InputError, match=message):
        latent(STATES, noise=noise)


def test_verdicts_lead_with_the_noise():
    result = flg.audit(STATES, estimator="crossfit", learner="ridge", confidence=0.95)
    lines = result.verdict.item().splitlines()
    assert "measurement noise" in lines[0] and f"{result.signal_transport:.3g}" in lines[1]
    assert result.signal_fraction_low < POPULATION.truth().fraction < result.signal_fraction_high
    assert "Cross-fitted F" not in result.verdict.item()
    assert "signal_transport" in flg.reporting.to_text(result)


def test_compare_orders_the_signals_not_the_noise(rng):
    def seen(angle, size):
        signal = theory.rotation(4, angle=angle).sample(40, 40) @ rng.normal(size=(4, 40))
        return signal + size * rng.normal(size=signal.shape)

    systems = {"slow": seen(0.2, 2.0), "fast": seen(0.6, 0.5)}
    result = flg.compare(systems, estimator="pairs", robustness=False)
    assert result.pair_transport.sel(system="slow") > result.pair_transport.sel(system="fast")
    assert "signal transport: fast is above slow" in result.verdict.item()
    assert "noise_share" in flg.reporting.to_text(result)


def test_smoothing_by_someone_else_is_noticed():
    smoothed = gaussian_filter1d(STATES, 2, axis=1)
    assert "measure the filter" in flg.audit(smoothed, estimator="pairs").verdict.item()
    with pytest.warns(flg.SupportWarning, match="after smoothing"):
        assert flg.geometry(smoothed).fraction.isnull()
        assert flg.explain(smoothed).share.isnull().all()
    assert "Cross-fitted F" not in flg.audit(smoothed, learner="ridge").verdict.item()

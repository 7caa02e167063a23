"""Motion told from measurement noise, on systems that the estimator was not designed on."""

import tracemalloc
import warnings

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import flg_nb as flg
from flg_nb import theory
from flg_nb.reporting.cli import main

SYSTEM = theory.rotation(4, angle=[0.5, 0.2], decay=0.92)
POPULATION = theory.NoisyPopulation(SYSTEM, 40)
STATES = POPULATION.sample(150, 40)


def latent(data, **options):
    return flg.geometry(data, estimator="latent", **options)


def assert_near(result, truth):
    np.testing.assert_allclose(result.transport, truth.transport, rtol=0.1)
    np.testing.assert_allclose(result.fraction, truth.fraction, atol=0.05)


@pytest.mark.parametrize("noise", ["independent", POPULATION.variances])
def test_ragged_trials_lags_and_intervals(noise):
    trials = [trial[: 15 + index % 25] for index, trial in enumerate(STATES)]
    result = latent(trials, noise=noise, lag=[1, 4], confidence=0.999, tensors=True)
    assert (result.latent_rank == 4).all()
    for lag in (1, 4):
        one, truth = result.sel(lag=lag), POPULATION.truth(lag=lag)
        assert_near(one, truth)
        for name in ("transport", "fraction", "circulation", "fraction_floor"):
            assert one[f"{name}_low"] < truth[name] < one[f"{name}_high"] < 1.6 * truth[name]
        np.testing.assert_allclose([np.trace(one.G), np.trace(one.C)], [one.transport, one.spread])
    observed = flg.geometry(trials, estimator="pairs", lag=[1, 4])
    np.testing.assert_allclose(result.pair_transport, observed.pair_transport)


def test_noise_that_grows_in_one_phase_is_not_motion(rng):
    signal = SYSTEM.sample(200, 40, random_state=1) @ rng.normal(size=(4, 60))
    sizes = np.where(np.arange(40) < 20, 2.0, 4.0)[:, None]
    phase = {"phase": ("time", ["quiet"] * 19 + [None] + ["loud"] * 20)}
    clean, noisy = (
        flg.trajectories(values, coords=phase)
        for values in (signal, signal + sizes * rng.normal(size=signal.shape))
    )
    result = latent(noisy, by="phase")
    np.testing.assert_allclose(result.transport, latent(clean, by="phase").transport, rtol=0.12)
    assert result.noise_share.sel(phase="loud") > result.noise_share.sel(phase="quiet")


@pytest.mark.parametrize("normalize", ["zscore", "whiten", None])
def test_the_normalisation_is_the_signals_own(rng, normalize):
    signal = SYSTEM.sample(100, 40, random_state=1) @ rng.normal(size=(4, 40))
    options = {"normalize": normalize, "metric": np.linspace(0.5, 2, 40), "dt": 0.1}
    clean = flg.geometry(signal, estimator="crossfit", **options)
    assert_near(latent(signal + rng.normal(size=signal.shape), **options), clean)


def test_a_result_carries_its_scale_to_another_signal():
    first = latent(STATES)
    np.testing.assert_allclose(latent(2 * STATES, normalize=first).transport, 4 * first.transport)


def test_process_noise_stays_as_motion(rng):
    fresh = rng.normal(size=(100, 40, 3)) @ rng.normal(size=(3, 40))
    result = latent(fresh + rng.normal(size=fresh.shape))
    np.testing.assert_allclose([result.transport, result.fraction], [1, 0.5], atol=0.04)


def test_known_variances_need_no_low_rank(rng):
    system = theory.rotation(3, angle=0.4)
    states = system.sample(400, 40, random_state=1)
    noisy = states + 0.5 * rng.normal(size=states.shape)
    assert_near(latent(noisy, noise=0.25), theory.true_geometry(system))
    with pytest.warns(flg.DataWarning, match="stated noise"):
        latent(noisy, noise=0.8)


def test_regular_counts_do_not_hide_motion(rng):
    drive = SYSTEM.sample(150, 40, random_state=1) @ (0.3 * rng.normal(size=(4, 60)))
    chance = 1 / (1 + np.exp(-drive))
    with pytest.warns(flg.DataWarning, match="more regular than Poisson"):
        result = latent(rng.binomial(4, chance), noise="poisson")
    assert_near(result, flg.geometry(chance, estimator="crossfit"))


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
        assert not result.noise_share > 0.15 and "filtered" not in result.verdict.item()


@pytest.mark.parametrize(
    "states, reason",
    [
        (STATES[..., :4], "4 units are too few"),
        (STATES[:1, :30], "30 states are too few"),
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


def test_memory_does_not_follow_the_data(rng):
    counts = rng.poisson(np.exp(0.3 * rng.normal(size=(4000, 1))), (25, 4000, 200))
    states = flg.trajectories(counts.astype(np.uint8))
    tracemalloc.start()
    assert latent(states, noise="poisson").latent_rank == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.size * 8 / 1.2  # less than one copy in float64


def test_verdicts_lead_with_the_noise(tmp_path, capsys):
    result = flg.audit(STATES, estimator="crossfit", confidence=0.95)
    lines = result.verdict.item().splitlines()
    assert "measurement noise" in lines[0] and f"{result.signal_transport:.3g}" in lines[1]
    assert result.signal_fraction_low < POPULATION.truth().fraction < result.signal_fraction_high
    assert "Cross-fitted F" not in result.verdict.item()

    np.save(tmp_path / "a.npy", theory.NoisyPopulation(SYSTEM, noise="poisson").sample(60))
    assert main(["analyze", str(tmp_path / "a.npy"), "--estimator=pairs", "--noise=poisson"]) == 0
    assert "signal_transport" in capsys.readouterr().out


def test_compare_orders_the_signals_not_the_noise(rng):
    def seen(angle, size):
        signal = theory.rotation(4, angle=angle).sample(80, 40) @ rng.normal(size=(4, 40))
        return signal + size * rng.normal(size=signal.shape)

    systems = {"slow": seen(0.2, 2.0), "fast": seen(0.6, 0.2)}
    result = flg.compare(systems, estimator="pairs", robustness=False)
    assert result.pair_transport.sel(system="slow") > result.pair_transport.sel(system="fast")
    assert "signal transport: fast is above slow" in result.verdict.item()
    assert "noise_share" in flg.reporting.to_text(result)


def test_smoothing_by_someone_else_is_noticed():
    smoothed = gaussian_filter1d(STATES, 2, axis=1)
    assert "measure the filter" in flg.audit(smoothed, estimator="pairs").verdict.item()
    with warnings.catch_warnings(record=True, action="always") as seen:
        assert latent(smoothed).transport.isnull()
    assert any("measure the filter" in str(doubt.message) for doubt in seen)


@pytest.mark.filterwarnings("ignore:These counts are more regular")
@pytest.mark.parametrize("noise", ["poisson", "independent"])
def test_losing_half_the_spikes_barely_moves_the_signal(public_data, rng, noise):
    path = public_data / "datahigh_ex2_rawspiketrains.mat"
    binned = flg.load(path, variable="D/data", dims="unit,time", dt=0.001, bin_width=0.05)
    trials = [trial[np.isfinite(trial[:, 0])].astype(int) for trial in np.asarray(binned)]
    whole = latent(trials, noise=noise)
    half = latent([rng.binomial(trial, 0.5) for trial in trials], noise=noise)
    assert abs(half.transport / whole.transport - 1) < 0.3
    assert half.pair_transport > 1.2 * whole.pair_transport

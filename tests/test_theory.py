"""Bad input, edge cases and the result contract of the toy systems and closed forms."""

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb import theory
from flg_nb.theory import LinearGaussian, Oscillator, smoothed_geometry, true_geometry

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")

SKEWED = LinearGaussian([[0.6, -0.7], [0.2, 0.9]], [[0.3, 0.1], [0.1, 0.2]])
SYSTEMS = [
    SKEWED,
    Oscillator(3),
    theory.rotation(3),
    theory.cyclic_shift(4),
    theory.white_noise(1),
    theory.frozen_cloud(),
    theory.random_walk(noise=[1, 2]),
    theory.ornstein_uhlenbeck([[-1, 2], [0, -3]], [0, 1], dt=1e-6),
]


@pytest.mark.parametrize("system", SYSTEMS)
def test_sampling_is_seeded(system):
    states = system.sample(3, 5, random_state=1)
    assert states.shape == (3, 5, system.n_units) and np.isfinite(states).all()
    assert np.array_equal(states, system.sample(3, 5, random_state=np.random.default_rng(1)))
    assert not np.array_equal(states, system.sample(3, 5, random_state=2))


@pytest.mark.parametrize("closed_form", [true_geometry, smoothed_geometry])
@pytest.mark.parametrize("normalize", [None, "rms", "whiten", "zscore"])
def test_closed_forms_have_the_variables_of_geometry(closed_form, normalize, tmp_path):
    options = {"lag": 2, "dt": 0.3, "normalize": normalize, "metric": [1, 3], "tensors": True}
    exact = closed_form(SKEWED, **options)
    found = flg.geometry(SKEWED.sample(4, 9), estimator="dense", **options)
    of_a_sample = {"n_pairs", "n_left_out", "epsilon", "epsilon_floored", "self_mass", "exact_rows"}
    assert set(exact) - of_a_sample == set(found) - of_a_sample
    for name in exact:
        assert (exact[name].dims, exact[name].attrs) == (found[name].dims, found[name].attrs)
    assert (exact.tau, exact.lag) == (found.tau, found.lag)
    np.testing.assert_allclose(2 * exact.transport, exact.spread + exact.coherent)
    exact.to_netcdf(tmp_path / "exact.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "exact.nc", engine="h5netcdf"), exact)


def test_a_frozen_cloud_has_no_fraction_and_infinite_inflation():
    assert true_geometry(theory.frozen_cloud()).transport == 0
    assert np.isnan(true_geometry(theory.frozen_cloud()).fraction)
    assert np.isinf(smoothed_geometry(theory.frozen_cloud()).inflation)


@pytest.mark.parametrize("normalize", ["rms", "whiten", "zscore"])
def test_a_dead_unit_changes_nothing(normalize):
    padded = LinearGaussian(np.pad(SKEWED.update, (0, 1)), np.pad(SKEWED.noise, (0, 1)))
    plain, dead = (smoothed_geometry(s, normalize=normalize) for s in (SKEWED, padded))
    for name in ["transport", "fraction", "circulation", "pair_transport", "epsilon"]:
        np.testing.assert_allclose(dead[name], plain[name], rtol=1e-9)


def test_a_narrow_kernel_gives_the_truth():
    narrow = smoothed_geometry(SKEWED, lag=3, epsilon=1e-12, tensors=True)
    for name, truth in true_geometry(SKEWED, lag=3, tensors=True).items():
        np.testing.assert_allclose(narrow[name], truth, atol=1e-9)


@pytest.mark.parametrize("decay", [0, 0.9])
@pytest.mark.parametrize("noise", [0.001, 1])
def test_the_oscillator_is_right_at_the_ends_of_its_ranges(decay, noise):
    system = Oscillator(2, shear=-10, decay=decay, noise=noise)
    states = system.sample(20_000, 4)
    halves = ((states[:, 3] - states[:, 0]) ** 2).sum(axis=1) / 6
    truth = true_geometry(system, lag=3, normalize=None).transport
    assert abs(halves.mean() - truth) < 4 * halves.std() / np.sqrt(len(halves))
    np.testing.assert_allclose(true_geometry(system, normalize=None).spread, 2 * noise, rtol=1e-4)


def test_a_system_keeps_its_own_copy_of_the_matrices():
    update, noise = 0.5 * np.eye(2), np.eye(2)
    system = LinearGaussian(update, noise)
    update[0, 0] = noise[0, 0] = 7
    assert (system.update[0, 0], system.noise[0, 0]) == (0.5, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearGaussian(np.ones((2, 3)), 1), "square"),
        (lambda: LinearGaussian([[np.nan]], 1), "finite"),
        (lambda: LinearGaussian([[0.5j]], 1), "complex"),
        (lambda: LinearGaussian([[0.5]], -1), "positive semidefinite"),
        (lambda: LinearGaussian(np.zeros((2, 2)), [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: LinearGaussian(np.zeros((2, 2)), [1, 1, 1]), "2 variances"),
        (lambda: LinearGaussian([[1.0]], 1), "covariance="),
        (lambda: SKEWED.sample(0), "n_trials"),
        (lambda: SKEWED.sample(random_state="one"), "random_state"),
        (lambda: theory.rotation(decay=1.1), "from 0 to 1"),
        (lambda: theory.rotation(4, angle=[1, 2, 3]), "2 planes"),
        (lambda: theory.cyclic_shift(shift=0.5), "shift"),
        (lambda: Oscillator(noise=0), "noise"),
        (lambda: theory.ornstein_uhlenbeck([[0.0]], 1, dt=1), "negative real parts"),
        (lambda: theory.current([[0.5, 0.4], [0, 1]]), "sum to 1"),
        (lambda: theory.current(np.eye(2), weights=[1, np.nan]), "weights"),
        (lambda: true_geometry(SKEWED.sample()), "flg_nb.geometry"),
        (lambda: true_geometry(SKEWED, lag=[1, 2]), "lag"),
        (lambda: true_geometry(SKEWED, dt=0), "dt"),
        (lambda: true_geometry(SKEWED, normalize="rsm"), "Valid choices"),
        (lambda: true_geometry(LinearGaussian([[0.5]], 0)), "origin"),
        (lambda: true_geometry(LinearGaussian([[9]], 1, covariance=1), lag=400), "overflows"),
        (lambda: smoothed_geometry(Oscillator()), "LinearGaussian"),
        (lambda: smoothed_geometry(SKEWED, bandwidth=1, epsilon=1), "not both"),
        (lambda: smoothed_geometry(SKEWED, epsilon=-1), "epsilon"),
        (lambda: smoothed_geometry(LinearGaussian([[1]], 1, covariance=0)), "coincide"),
    ],
)
def test_bad_input_is_named(call, message):
    with np.errstate(all="ignore"), pytest.raises(flg.InputError, match=message):
        call()

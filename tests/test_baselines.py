"""The baselines against deeptime, and on awkward input."""

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg

SCALARS = ["effective_rank", "dmd_r2", "lagged_skew", "numerical_rank"]


@pytest.fixture(scope="module")
def states():
    """Drifting, anisotropic and irreversible, so that means and transposes matter."""
    rng = np.random.default_rng(0)
    update, values = rng.normal(size=(5, 5)) / 3, rng.normal(size=(12, 30, 5)) * [1, 2, 3, 1, 1]
    for step in range(1, 30):
        values[:, step] += values[:, step - 1] @ update + 0.3 * step
    return values


@pytest.mark.parametrize("lag", [1, 3])
def test_agrees_with_deeptime(states, lag):
    from deeptime.basis import Identity
    from deeptime.covariance import Covariance
    from deeptime.decomposition import EDMD, TICA, VAMP

    ours, trials = flg.baselines(states, lag=lag, ridge=0), list(states)
    tica = TICA(lagtime=lag, epsilon=1e-12, scaling=None).fit_fetch(trials)
    vamp = VAMP(lagtime=lag, epsilon=1e-12).fit_fetch(trials)
    np.testing.assert_allclose(ours.tica, tica.singular_values, atol=1e-9)
    np.testing.assert_allclose(ours.vamp, vamp.singular_values, atol=1e-9)

    lagged = Covariance(lag, compute_c0t=True, remove_data_mean=True).fit_fetch(trials)
    skew = np.linalg.norm(lagged.cov_0t - lagged.cov_0t.T) / np.linalg.norm(lagged.cov_0t)
    p = np.linalg.eigvalsh(lagged.cov_00) / np.trace(lagged.cov_00)
    assert ours.lagged_skew == pytest.approx(skew)
    assert ours.effective_rank == pytest.approx(np.prod(p**-p))

    x, y = (part.reshape(-1, 5) for part in (states[:, :-lag], states[:, lag:]))
    x, y = x - x.mean(0), y - y.mean(0)
    residual = y - EDMD(Identity()).fit_fetch((x, y)).forward(x)
    assert ours.dmd_r2 == pytest.approx(1 - np.sum(residual**2) / np.sum(y**2))


def test_the_ridge_acts_on_normalised_covariances(states):
    scaled = states / np.sqrt(states.var(axis=(0, 1)).sum())
    x, y = (part.reshape(-1, 5) - part.mean((0, 1)) for part in (scaled[:, :-1], scaled[:, 1:]))
    update = np.linalg.solve(x.T @ x / len(x) + 0.1 * np.eye(5), x.T @ y / len(x))
    expected = 1 - np.sum((y - x @ update) ** 2) / np.sum(y**2)
    assert flg.baselines(1e6 + 1e3 * states, ridge=0.1).dmd_r2 == pytest.approx(expected)


def test_dead_and_copied_units_add_no_mode(states):
    wider = np.concatenate([states, states[..., :1], np.full_like(states[..., :1], 7)], axis=-1)
    plain, padded = (flg.baselines(values, ridge=0) for values in (states, wider))
    assert padded.numerical_rank == 5 and padded.vamp[5:].isnull().all()
    for name in ("tica", "vamp"):
        np.testing.assert_allclose(padded[name][:5], plain[name], atol=1e-8)


def test_few_pairs_fit_no_map_and_wide_data_equal_their_span(states):
    few = states[:1, :9]
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(300, 5)))[0]
    with pytest.warns(flg.SupportWarning, match="8 pairs in 5 dimensions"):
        narrow, wide = flg.baselines(few), flg.baselines(few @ basis.T)
    assert all(narrow[name].isnull().all() for name in ("dmd_r2", "tica", "vamp"))
    assert narrow.effective_rank > 1 and narrow.lagged_skew > 0
    xr.testing.assert_allclose(wide[SCALARS], narrow[SCALARS])
    names, enough = [*SCALARS, "tica", "vamp"], states[:1, :13]
    narrow, wide = flg.baselines(enough), flg.baselines(enough @ basis.T)
    xr.testing.assert_allclose(wide[names].isel(mode=slice(5)), narrow[names])


def test_groups_weights_and_lists_select_the_same_pairs(states):
    labelled = flg.trajectories(states, coords={"half": ("trial", ["a"] * 6 + ["b"] * 6)})
    alone = flg.baselines(list(states[:6]), normalize=None)
    grouped = flg.baselines(labelled, by="half", lag=[1, 2], normalize=None).sel(half="a", lag=1)
    weighted = flg.baselines(states, weights=("trial", [2.0] * 6 + [0.0] * 6), normalize=None)
    for name in [*SCALARS, "tica", "vamp"]:
        np.testing.assert_allclose(grouped[name], alone[name], atol=1e-9)
        np.testing.assert_allclose(weighted[name], alone[name], atol=1e-9)


def test_a_group_of_identical_sources_is_undefined(states):
    started = states.copy()
    started[:, 0] = 0.1
    labelled = flg.trajectories(started, coords={"part": ("time", ["first"] + ["rest"] * 29)})
    first = flg.baselines(labelled, by="part").sel(part="first")
    assert first.numerical_rank == 0 and np.isnan(first.effective_rank)


@pytest.mark.parametrize("ridge", [-1, np.nan, "small", [0, 1]])
def test_bad_ridge(states, ridge):
    with pytest.raises(flg.InputError, match="ridge"):
        flg.baselines(states, ridge=ridge)

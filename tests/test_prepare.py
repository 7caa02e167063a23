"""Preparation stays within trials, keeps gaps open, and is recorded."""

import json

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg


def result(states, **options):
    return flg.geometry(states, estimator="pairs", **options)


@pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
@pytest.mark.parametrize(
    "options", [{"bin_width": 3}, {"smooth": 2}, {"crop": (1, 9)}, {"components": 1}]
)
def test_nothing_crosses_trials(options):
    trials = [np.zeros((10, 2)), np.full((14, 2), 100.0)]
    assert result(flg.prepare(trials, **options)).pair_transport == 0


def test_bins_match_a_reshape_and_do_not_wrap(rng):
    counts = rng.integers(100, 255, size=(3, 23, 2), dtype=np.uint8)
    binned = flg.prepare(flg.trajectories(counts, dt=0.001), crop="0.002:", bin_width=0.005)
    expected = counts[:, 2:22].reshape(3, 4, 5, 2).sum(axis=2)
    array = binned.to_xarray()
    np.testing.assert_array_equal(array, expected)
    np.testing.assert_allclose(array.time, [0.002, 0.007, 0.012, 0.017])
    assert result(binned).tau == result(array).tau == 0.005


def test_gaps_stay_open(rng):
    states = rng.normal(size=(20, 2))
    states[7] = np.nan
    binned = result(flg.prepare(states, bin_width=2))
    assert (binned.n_pairs, binned.n_left_out) == (7, 2)
    assert result(flg.prepare(states, crop=(4, 12))).n_left_out == 2
    assert result(flg.prepare(states, crop=(10, None))).n_left_out == 0
    stamps = np.r_[0:9, 50:61] / 10
    levels = flg.trajectories(np.repeat([[0.0], [100.0]], [9, 11], 0), coords={"time": stamps})
    with pytest.warns(flg.SmoothingWarning):
        prepared = flg.prepare(levels, bin_width=0.2, smooth=0.2)
    assert np.asarray(prepared).ravel().tolist()[:4] == [0] * 4
    assert np.nansum(prepared) == 5 * 200


def test_components_match_the_singular_value_decomposition(rng):
    states = 1e6 + rng.normal(size=(200, 5)) * [5, 4, 3, 2, 1]
    left, singular, _ = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)
    reduced = np.asarray(flg.prepare(states, components=2))[0]
    np.testing.assert_allclose(abs(reduced), abs(left * singular)[:, :2], atol=1e-7)


def test_means_follow_the_aligned_clock_and_lone_steps_are_left_out():
    bump = np.exp(-((np.arange(20) - np.array([[8], [11]])) ** 2) / 8)[..., None]
    states = flg.trajectories(bump + [[[1]], [[-1]]], coords={"peak": ("trial", [8, 11])})
    with pytest.warns(flg.DataWarning, match="6 steps"):
        residual = flg.prepare(states, align="peak", subtract_mean="all").to_xarray()
    np.testing.assert_allclose(abs(residual).max(), abs(residual).min())


def test_windows_are_groups_and_every_step_is_recorded(rng):
    states = flg.trajectories(rng.normal(size=(6, 40, 4)), dt=0.1)
    prepared = flg.prepare(states, units="0:3", windows={"early": "0:1", "late": (3, None)})
    grouped = result(prepared, by="window")
    assert grouped.n_pairs.values.tolist() == [60, 54]
    assert '"windows"' in json.dumps(json.loads(grouped.attrs["settings"]))


def test_several_systems_are_prepared_alone(rng):
    systems = {"a": rng.normal(size=(4, 20, 5)), "b": rng.normal(size=(4, 20, 3))}
    options = {"bin_width": 2, "subtract_mean": "all", "components": 2}
    together = flg.prepare(systems, **options).sel(system="b").to_xarray().drop_vars("system")
    xr.testing.assert_identical(together, flg.prepare(systems["b"], **options).to_xarray())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin_width": 0.25}, "whole multiple of dt"),
        ({"bin_width": 20}, "No trial fills a bin"),
        ({"smooth": 20}, "same unit as dt"),
        ({"crop": (30, 150)}, "time runs from 0 to 0.9"),
        ({"crop": "1-2"}, "START:STOP"),
        ({"windows": {"a": (0, 0.5), "b": (0.4, 1)}}, "overlap"),
        ({"components": 3}, "only 2 dimensions"),
        ({"units": ["x"]}, "Valid choices: '0', '1'"),
        ({"exclude": "*"}, "no unit"),
        ({"events": "cue"}, "never comes"),
        ({"align": "time"}, "one time for each trial"),
        ({"subtract_mean": "cue"}, "two or more trials"),
        ({"subtract_mean": "cues"}, "Did you mean 'cue'"),
    ],
)
def test_mistakes(rng, options, message):
    labels = {"cue": ("trial", [200, 300])}
    with pytest.raises(flg.InputError, match=message):
        flg.prepare(flg.trajectories(rng.normal(size=(2, 10, 2)), dt=0.1, coords=labels), **options)


def test_components_that_drop_the_motion_say_so(rng):
    slow = 30 * rng.normal(size=(40, 1, 1)) + np.zeros((40, 20, 1))
    states = np.concatenate([slow, rng.normal(size=(40, 20, 4))], axis=2)
    with pytest.warns(flg.DataWarning, match="99% of the variance and 2.% of the motion"):
        reduced = flg.prepare(states, components=2)
    assert "that part alone" in flg.explain(reduced, learner="ridge").verdict.item()

"""`surrogates` and `null_test`: options, awkward data and bad input."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import binom

import flg_nb as flg
from flg_nb.questions.null_test.null_test import NULLS as KNOWN_NULLS
from flg_nb.questions.null_test.surrogates import Null
from flg_nb.theory import rotation

pytestmark = pytest.mark.filterwarnings("error::flg_nb.FlgWarning")
NULLS = ["time", "trial", "unit", "covariance"]
STATES = rotation(4).sample(12, 20)
SIDE = {"side": ("trial", ["L", "R"] * 6), "half": ("time", [0] * 10 + [1] * 10)}


@pytest.mark.parametrize("null", NULLS)
def test_a_draw_is_seeded_and_never_mixes_the_values_of_within(null):
    data = flg.trajectories(STATES + 100 * (np.arange(12) % 2)[:, None, None], coords=SIDE)
    first, again, other = (
        flg.surrogates(data, null, within="side", random_state=seed).to_xarray()
        for seed in (0, 0, 1)
    )
    assert first.equals(again) and not first.equals(other)
    assert (first[::2] < 50).all() and (first[1::2] > 50).all()
    assert first.side.equals(data.to_xarray().side)


def test_time_is_shuffled_within_epochs():
    drawn = np.asarray(flg.surrogates(flg.trajectories(STATES, coords=SIDE), "time", within="half"))
    np.testing.assert_array_equal(np.sort(drawn[:, :10], axis=1), np.sort(STATES[:, :10], axis=1))


def test_ragged_trials_get_the_nulls_that_they_allow():
    ragged = [trial[: 8 + index] for index, trial in enumerate(STATES)]
    assert list(flg.null_test(ragged, n=19).null) == ["time", "trial"]
    assert list(flg.null_test(STATES[0], n=19).null) == ["time", "covariance"]
    drawn, given = np.asarray(flg.surrogates(ragged, "trial")), np.asarray(flg.trajectories(ragged))
    np.testing.assert_array_equal(np.sort(drawn, axis=0), np.sort(given, axis=0))
    for null in ("unit", "covariance"):
        with pytest.raises(flg.InputError, match=r"equal trials.*8 to 19"):
            flg.null_test(ragged, null=null)


def test_systems_lags_and_groups_are_each_tested_alone(tmp_path):
    one = flg.trajectories(STATES, coords=SIDE)
    other = flg.trajectories(rotation(6).sample(12, 20, random_state=1), coords=SIDE)
    options = {"n": 19, "by": "half", "weights": ("time", np.arange(20.0) + 1)}
    whole = flg.null_test({"a": other, "b": one}, null=["trial", "unit"], lag=[1, 2], **options)
    alone = flg.null_test(one, null="unit", lag=2, **options)
    assert whole.p.dims == ("system", "lag", "half", "null", "statistic")
    for name in ("observed", "p", "null_low", "null_high"):
        np.testing.assert_allclose(whole[name].sel(system="b", lag=2, null="unit"), alone[name])
    whole.to_netcdf(tmp_path / "nulls.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "nulls.nc"), whole)
    assert len(flg.reporting.plot_nulls(whole, statistic="fraction").patches) == 16


def test_a_client_changes_no_number():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with distributed.Client(set_as_default=False, **options) as client:
        there = flg.null_test(STATES, n=19, client=client)
    xr.testing.assert_identical(there, flg.null_test(STATES, n=19))


@pytest.mark.parametrize("null", NULLS)
def test_noise_around_subtracted_means_is_no_finding(null, rng):
    noise = dict(enumerate(rng.normal(size=(10, 18, 10, 20))))
    data = flg.trajectories(noise, coords={"condition": ("trial", np.arange(18) // 3)})
    result = flg.null_test(flg.prepare(data, subtract_mean="condition"), null=null, n=19)
    assert ((result.p <= 0.05).sum("seed") <= binom.ppf(0.999, 10, 0.05)).all()


def test_what_the_data_cannot_answer_has_no_p():
    with pytest.warns(flg.DataWarning, match="share states"):
        assert flg.null_test([*STATES, *STATES], null="time", n=19).p.isnull().all()
    with pytest.warns(flg.SupportWarning, match="too few"):
        assert np.isnan(flg.null_test(STATES[0, :6], null="time", n=19).p.sel(statistic="fraction"))
    frozen = flg.null_test(STATES[:, :1].repeat(20, axis=1), n=19)
    assert frozen.p.sel(statistic="fraction").isnull().all()
    assert (frozen.p.sel(statistic="circulation") == 1).all()
    with pytest.warns(flg.SupportWarning, match="n=9"):
        flg.null_test(STATES, null="time", n=9)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (STATES, {"null": "units"}, "Did you mean 'unit'"),
        (STATES, {"n": 0}, "n must be"),
        (STATES, {"within": "sid"}, "Unknown label"),
        (STATES, {"client": "cluster"}, "distributed.Client"),
        (STATES[0], {"null": "trial"}, "several trials"),
        (STATES, {"null": "unit", "within": "trial"}, "several trials with the same trial"),
        (STATES, {"null": "unit", "within": "time"}, "one value for each trial"),
        (flg.pairs(STATES[0], STATES[1]), {}, "Explicit pairs"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(flg.InputError, match=message):
        flg.null_test(data, **options)


def test_drifts_over_a_session_are_not_taken_for_coupling(rng):
    states = rng.normal(size=(30, 10, 6)) + 0.5 * rng.normal(size=(30, 1, 6)).cumsum(axis=0)
    with pytest.warns(flg.DataWarning, match="drift over the session"):
        p = flg.null_test(states, null=["time", "unit"], n=19).p
    assert p.sel(null="unit").isnull().all() and p.sel(null="time").notnull().all()
    with pytest.raises(flg.InputError, match="within="):
        flg.surrogates(states, "unit")
    blocks = flg.trajectories(states, coords={"block": ("trial", np.arange(30) // 3)})
    assert flg.null_test(blocks, null="unit", within="block", n=19).p.notnull().all()


def test_a_covariance_null_that_misses_has_no_p(monkeypatch):
    monkeypatch.setattr(
        "flg_nb.questions.null_test.max_entropy.fit_variances",
        lambda e: (np.ones([*map(len, e)]), 0.2),
    )
    with pytest.warns(flg.DataWarning, match="misses the covariances"):
        assert flg.null_test(STATES, null="covariance", n=19).p.isnull().all()


class Reversal(Null):
    """A whole new null: each trial runs forwards or backwards, at random."""

    name = "reversal"

    def states(self, rng):
        cube, _ = self.as_cube()
        backwards = rng.random((len(cube), 1, 1)) < 0.5
        return np.where(backwards, cube[:, ::-1], cube).reshape(self.values.shape)


def test_a_new_null_needs_one_class_and_one_entry(monkeypatch):
    monkeypatch.setitem(KNOWN_NULLS, Reversal.name, Reversal)
    drawn = np.asarray(flg.surrogates(STATES, "reversal"))
    np.testing.assert_allclose(np.sort(drawn, axis=1), np.sort(STATES, axis=1))
    assert not np.array_equal(drawn, STATES)

    p = flg.null_test(STATES, n=19).p.sel(statistic="circulation")
    assert p["null"].values.tolist() == [*NULLS, "reversal"] and p.sel(null="reversal") == 0.05
    reversible = np.concatenate([STATES, -STATES[:, ::-1]])
    assert flg.null_test(reversible, null="reversal", n=19).p.sel(statistic="circulation") > 0.5

"""Arrays as people really have them, and the mistakes they make."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from torch.nn.utils.rnn import pack_sequence

import flg_nb as flg

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.SmoothingWarning")
SCALARS = ["transport", "spread", "coherent", "circulation", "pair_transport", "epsilon", "n_pairs"]


def assert_same(left, right, rtol=1e-9):
    for name in SCALARS:
        np.testing.assert_allclose(left[name], right[name], rtol=rtol, err_msg=name)


def settings_of(result):
    return json.loads(result.attrs["settings"])


@pytest.fixture
def states(rng):
    return rng.normal(size=(4, 20, 3))


def test_ragged_trials_give_no_pair_across_trials(rng):
    trials = [rng.normal(size=(n, 3)) for n in (5, 9, 20)]
    assert flg.geometry(trials, estimator="dense", lag=2).n_pairs == 28


@pytest.mark.parametrize("normalize", ["rms", "whiten", "zscore", None])
def test_constant_trials_do_not_move(normalize):
    with pytest.warns(flg.SmoothingWarning, match="do not move"):
        result = flg.geometry(
            [np.zeros((9, 3)), np.full((9, 3), 100.0)], estimator="dense", normalize=normalize
        )
    assert result.pair_transport == 0 and result.inflation == np.inf


def test_padding_enters_nothing(states):
    lengths = np.array([20, 7, 12, 3])
    trials = [trial[:n] for trial, n in zip(states, lengths, strict=True)]
    mask = np.arange(20) < lengths[:, None]
    padded = np.where(mask[..., None], states, np.inf)
    forms = [
        flg.trajectories(padded, lengths=lengths),
        flg.trajectories(torch.tensor(padded), mask=torch.tensor(mask).long()),
        flg.trajectories(padded.transpose(1, 2, 0), dims=("time", "unit", "trial"), mask=mask.T),
        flg.trajectories([trial.T for trial in trials], dims=("unit", "time")),
        pack_sequence([torch.tensor(trial) for trial in trials], enforce_sorted=False),
        np.ma.masked_invalid(padded),
        [xr.DataArray(trial.T, dims=("unit", "time")) for trial in trials],
    ]
    for form in forms:
        assert_same(flg.geometry(form, estimator="dense"), flg.geometry(trials, estimator="dense"))


def test_a_short_trial_is_named_once(rng):
    trials = [rng.normal(size=(n, 2)) for n in (3, 50)]
    with pytest.warns(flg.DataWarning, match="Trial 0 is too short") as caught:
        result = flg.geometry(trials, lag=[5, 6], estimator="pairs")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert result.n_pairs.sel(lag=5) == 45


@pytest.mark.parametrize("lag", [20, 0, -1, 1.5, True, "1", [1, 20]])
def test_a_bad_lag_names_the_largest(states, lag):
    with pytest.raises(flg.InputError, match="largest usable lag, which is 19"):
        flg.geometry(states, estimator="dense", lag=lag)


def test_an_unobserved_step_is_counted_and_not_closed():
    clock = np.arange(10.0)[:, None] * [1, 1]
    clock[4] = np.nan
    result = flg.geometry(clock, lag=[1, 2], normalize=None, estimator="pairs")
    assert result.n_pairs.values.tolist() == [7, 6] and result.n_left_out.values.tolist() == [2, 2]
    np.testing.assert_allclose(result.pair_transport, [1, 2])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_bad_value_is_located_or_dropped(states, bad):
    states[2, 5, 1] = bad
    with pytest.raises(flg.InputError, match="trial 2, time 5, unit 1"):
        flg.geometry(states, estimator="dense")
    dropped = flg.geometry(flg.trajectories(states, missing="drop"), estimator="dense")
    states[2, 5] = np.nan
    assert_same(dropped, flg.geometry(states, estimator="dense"))


@pytest.mark.parametrize("dates", [False, True])
def test_no_pair_crosses_a_gap_in_time(states, dates):
    stamps = np.r_[0:10, 11:21] * 0.25
    time = pd.Timestamp("2020-01-01") + pd.to_timedelta(stamps, "s") if dates else stamps
    result = flg.geometry(
        xr.DataArray(states[0], {"time": time}, ("time", "unit")), estimator="dense", lag=[1, 2]
    )
    assert result.n_pairs.values.tolist() == [18, 16] and settings_of(result)["dt"] == 0.25


def test_jitter_warns_only_if_it_matters(states, rng):
    def stamped(jitter):
        time = 0.1 * (np.arange(20) + jitter * rng.uniform(-1, 1, 20))
        return xr.DataArray(states, {"time": time}, ("trial", "time", "unit"))

    with warnings.catch_warnings(action="error"):
        assert flg.geometry(stamped(0.005), estimator="pairs").tau == pytest.approx(0.1, rel=0.01)
    with pytest.warns(flg.DataWarning, match="Time steps vary"):
        flg.geometry(stamped(0.15), estimator="pairs")
    with pytest.raises(flg.InputError, match="Time must increase"):
        flg.geometry(stamped(5), estimator="dense")


def test_dt_scales_rates_only(states):
    slow, fast = (
        flg.geometry(states, estimator="dense", tensors=True),
        flg.geometry(states, estimator="dense", dt=0.02, tensors=True),
    )
    for name in ("transport", "spread", "coherent", "W"):
        np.testing.assert_allclose(fast[name], 50 * slow[name])
    for name in ("fraction", "relative_circulation"):
        np.testing.assert_allclose(fast[name], slow[name])


def test_labels_and_dt_survive_xarray(states):
    coords = {"side": ("trial", list("llrr")), "phase": ("time", [0] * 5 + [1] * 15)}
    original = flg.trajectories(states, dt=0.1, coords=coords, lengths=[20, 9, 20, 12])
    array = original.to_xarray()
    assert_same(
        *(flg.geometry(data, estimator="dense", by=["side", "phase"]) for data in (array, original))
    )
    assert flg.geometry(array.isel(time=slice(None, None, 2)), estimator="dense").tau == 0.2


@pytest.mark.parametrize("normalize", ["rms", "whiten", "zscore"])
def test_equal_states_have_no_scale(normalize):
    with pytest.raises(flg.InputError, match="no scale"):
        flg.geometry(np.full((3, 7, 2), 0.1), estimator="dense", normalize=normalize)


def test_dead_and_copied_units(states):
    dead = np.concatenate([states, np.full((4, 20, 1), 0.1)], axis=2)
    for normalize in ("rms", "zscore"):
        assert_same(
            flg.geometry(dead, estimator="dense", normalize=normalize),
            flg.geometry(states, estimator="dense", normalize=normalize),
        )
    whitened = flg.geometry(
        np.concatenate([dead, states[..., :1]], axis=2), estimator="dense", normalize="whiten"
    )
    assert whitened["rank"] == 3
    assert_same(whitened, flg.geometry(states, estimator="dense", normalize="whiten"))


def test_sparse_counts_fall_back(rng):
    with pytest.warns(flg.DataWarning, match="falls back"):
        result = flg.geometry(rng.poisson(0.01, size=(5, 100, 4)), estimator="dense")
    assert result.epsilon_floored == 1 and result.epsilon > 0
    assert all(np.isfinite(result[name]) for name in [*SCALARS, "fraction"])


@pytest.mark.parametrize("estimator", ["dense", "knn"])
def test_more_units_than_states(rng, estimator):
    with pytest.warns(flg.SupportWarning, match="poorly supported"):
        result = flg.geometry(rng.normal(size=(21, 60)), estimator=estimator)
    assert np.isfinite(result.transport) and np.isfinite(result.fraction)


def test_dominant_units_are_named(rng):
    states = rng.normal(size=(200, 20))
    states[:, 7] *= 30
    with pytest.warns(flg.DataWarning, match=r"1 of 20 units \(7\)"):
        flg.geometry(states, estimator="pairs")


def read_only(values):
    values = values.astype(float)
    values.setflags(write=False)
    return values


FORMS = {
    "uint8": lambda v: v.astype(np.uint8),
    "float16": lambda v: v.astype(np.float16),
    "big-endian": lambda v: v.astype(">f4"),
    "bfloat16": lambda v: torch.tensor(v).bfloat16(),
    "gradients": lambda v: torch.tensor(v, dtype=torch.float32, requires_grad=True) * 1,
    "read-only": read_only,
    "strided": lambda v: np.asfortranarray(np.repeat(v, 2, axis=1).astype(float))[:, ::2],
    "offset": lambda v: v + 1e12,
    "tiny": lambda v: v * 1e-200,
    "huge": lambda v: v * 1e200,
}


@pytest.mark.parametrize("form", FORMS)
def test_number_types_give_the_float64_result(rng, form):
    counts = rng.integers(0, 256, size=(4, 20, 3))
    data = FORMS[form](counts)
    before = data.tolist()
    assert_same(
        flg.geometry(data, estimator="dense"),
        flg.geometry(counts.astype(float), estimator="dense"),
        rtol=1e-5 if form == "offset" else 1e-9,
    )
    assert data.tolist() == before


def test_booleans(states):
    assert_same(
        flg.geometry(states > 0, estimator="dense"),
        flg.geometry((states > 0) * 1.0, estimator="dense"),
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((5, 2), complex), "complex.*real and imaginary"),
        (np.array([["a", "b"]]), "text"),
        ("run.npy", "flg.load"),
        (np.empty((0, 3)), "empty"),
        ([], "empty"),
        ({}, "empty"),
        (None, "neither"),
        (np.ones((2, 3, 4, 5)), "dims="),
        (np.arange(9), "dims="),
        ([np.ones((5, 2)), np.ones((5, 3))], "Trial 1 has 3 units"),
        ([np.ones((2, 5, 2))], "dictionary"),
        (xr.DataArray(np.ones((2, 5, 2)), dims=("trials", "time", "unit")), "'trial'"),
        (xr.DataArray(np.ones((5, 2))), "'time' and 'unit'"),
        (np.full((5, 2), np.nan), "No step is observed"),
    ],
)
def test_unusable_data_name_the_cause(data, message):
    with pytest.raises(flg.InputError, match=message):
        flg.geometry(data, estimator="dense")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "dens"}, "'dense', 'knn'"),
        ({"normalize": "white"}, "'whiten'"),
        ({"by": "phaze"}, "'phase'"),
        ({"groups": "animal"}, "'phase'"),
        ({"bandwidth": 1, "epsilon": 1}, "not both"),
        ({"bandwidth": [1, -1]}, "above 0"),
        ({"bandwidth": [1, 1]}, "different"),
        ({"epsilon": np.nan}, "above 0"),
        ({"dt": 0}, "above 0"),
        ({"k": 0}, "at least 1"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"metric": -np.eye(3)}, "positive"),
        ({"metric": np.eye(2)}, "3 × 3"),
        ({"weights": np.ones(5)}, "76 pairs"),
        ({"weights": ("trial", [1, -1, 1, 1])}, "not negative"),
        ({"estimator": "exact"}, "flg.branch"),
        ({"by": "spread"}, "clashes"),
    ],
)
def test_mistaken_options_list_the_way_out(states, options, message):
    labels = dict.fromkeys(["phase", "spread"], ("time", np.arange(20) // 10))
    with pytest.raises(flg.InputError, match=message):
        flg.geometry(flg.trajectories(states, coords=labels), **options)


def test_explicit_pairs(states):
    x, y = states[:, :-1].reshape(-1, 3), states[:, 1:].reshape(-1, 3)
    explicit = flg.pairs(x, y, trial=np.repeat(list("abcd"), 19), dt=0.5)
    reference = flg.geometry(states, estimator="dense", dt=0.5)
    assert_same(flg.geometry(explicit, estimator="dense", normalize=reference), reference)
    with pytest.raises(flg.InputError, match="lag 1"):
        flg.geometry(explicit, estimator="dense", lag=2)


def test_the_time_column_of_listed_frames_is_no_unit(states):
    frames = [
        pd.DataFrame(trial, columns=list("abc")).assign(time=np.arange(20) / 4) for trial in states
    ]
    assert_same(
        flg.geometry(frames, estimator="dense"), flg.geometry(states, estimator="dense", dt=0.25)
    )


def test_each_trial_may_have_its_own_clock(states):
    stamps = 0.5 * np.arange(20) + 100 * np.arange(4)[:, None]
    original = flg.trajectories(states, coords={"time": (("trial", "time"), stamps)})
    for data in (original, original.to_xarray()):
        assert_same(
            flg.geometry(data, estimator="dense"), flg.geometry(states, estimator="dense", dt=0.5)
        )


def test_labelled_options_are_matched_by_name(states):
    names = {"unit": list("abc"), "trial": list("wxyz")}
    array = xr.DataArray(states * [1, 5, 20], names, ("trial", "time", "unit"))
    backwards = {"unit": slice(None, None, -1)}
    own = flg.geometry(array, estimator="dense", normalize="zscore")
    assert_same(flg.geometry(array.isel(backwards), estimator="dense", normalize=own), own)
    metric = xr.DataArray([1.0, 2.0, 3.0], {"unit": names["unit"]})
    assert_same(
        *(
            flg.geometry(array, estimator="dense", metric=m)
            for m in (metric, metric.isel(backwards))
        )
    )
    side = xr.DataArray([0, 0, 1, 1], {"trial": names["trial"]})
    assert_same(
        *(
            flg.geometry(flg.trajectories(array, coords={"s": s}), estimator="dense", by="s")
            for s in (side, side[::-1])
        )
    )
    frame = pd.DataFrame(states[0], columns=names["unit"])
    assert flg.geometry(flg.pairs(frame, frame[list("cba")]), estimator="dense").pair_transport == 0


def test_the_attribute_dt(states):
    array = xr.DataArray(states, dims=("trial", "time", "unit"), attrs={"dt": 0.01})
    assert (
        flg.geometry(array, estimator="dense").tau
        == flg.geometry(list(array), estimator="dense").tau
        == 0.01
    )
    assert flg.geometry(array.assign_attrs(dt="10 ms"), estimator="dense", dt=0.5).tau == 0.5
    with pytest.warns(flg.DataWarning, match="stamps are 10 apart"):
        assert (
            flg.geometry(array.assign_coords(time=10 * np.arange(20)), estimator="dense").tau == 10
        )


@pytest.mark.filterwarnings("error")
def test_stamps_that_agree_with_the_attribute_dt_raise_no_doubt(states):
    array = flg.trajectories(states, dt=0.05).to_xarray()
    stamped = array.assign_coords(time=0.05 * np.arange(array.sizes["time"]))
    assert flg.geometry(stamped, estimator="pairs").tau == pytest.approx(0.05)


def test_a_mistyped_keyword_lists_the_options(states):
    with pytest.raises(flg.InputError, match="Did you mean 'bandwidth'"):
        flg.geometry(states, estimator="dense", bandwith=1)


def test_errors_and_warnings_name_their_system(states):
    with pytest.raises(flg.InputError, match="In system b: All states are equal"):
        flg.geometry({"a": states, "b": 0 * states}, estimator="dense")
    with pytest.warns(flg.SmoothingWarning, match="In system still: The states do not move"):
        flg.geometry({"moving": states, "still": states[:, [0] * 20]}, estimator="dense")


def test_pointwise_values_keep_the_order_of_explicit_pairs(states):
    x, y = states[0], states[1]
    explicit = flg.pairs(x, y, trial=np.arange(20) % 2)
    result = flg.geometry(explicit, estimator="dense", by="trial", pointwise=True, normalize=None)
    np.testing.assert_allclose(result.source + result.center, x)

"""Inputs stay with their states. Most states here are copies of their inputs, so a slip shows."""

import json

import dask.array
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from torch import nn
from torch.nn.utils.rnn import pack_sequence

import flg_nb as flg
from flg_nb.data.inputs import input_rows
from flg_nb.data.pairs import pair_rows
from flg_nb.data.recording import recordings

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.SmoothingWarning")
LENGTHS = [8, 5, 3, 6]
AXES = ("trial", "time", "unit")


@pytest.fixture
def u(rng):
    return rng.normal(size=(4, 8, 2))


def ragged(values):
    return [trial[:n] for trial, n in zip(values, LENGTHS, strict=True)]


def only(states):
    (one,) = recordings(states)
    return one


def assert_copies(states):
    for one in recordings(states):
        np.testing.assert_array_equal(one.inputs.read(), one.states.read())


def test_every_form_lands_on_its_state(u):
    named = xr.DataArray(u, {"trial": list("abcd")}, AXES)
    mask = np.arange(8) % 3 != np.arange(4)[:, None]
    packed = pack_sequence(ragged(torch.tensor(u)), enforce_sorted=False)
    turned = [trial.T for trial in ragged(u)]
    tables = [pd.DataFrame(trial, columns=["a", "b"]) for trial in ragged(u)]
    for data, inputs, options in [
        (u, torch.tensor(u, requires_grad=True), {}),
        (u[0], u[0], {}),
        (u[0, :, :1], u[0, :, 0], {}),
        (u[0], tables[0], {}),
        (u[..., :1], u[..., 0], {}),
        (u, u, {"lengths": LENGTHS}),
        (u, ragged(u), {"lengths": LENGTHS}),
        (u, np.where(mask[..., None], u, np.nan), {"mask": mask}),
        (ragged(u), ragged(u), {}),
        (ragged(u), tables, {}),
        (ragged(u), u, {}),
        (packed, packed, {}),
        (turned, turned, {"dims": "unit,time"}),
        (u.T, u.T, {"dims": "unit,time,trial"}),
        (u, (("time", "trial"), u.transpose(1, 0, 2)), {}),
        (u, {"a": u[..., 0], "b": (("trial", "time"), list(u[..., 1]))}, {}),
        (named, named[::-1].T, {}),
        (named.T, u.T, {}),
        (dask.array.from_array(u, (3, 5, 2)), dask.array.from_array(u, 2), {}),
        (flg.trajectories(u.T, dims="unit,time,trial"), u, {}),
    ]:
        assert_copies(flg.trajectories(data, inputs=inputs, **options))


def test_categories_and_values_of_a_trial(u):
    inputs = {
        "cue": ("time", list("abababab")),
        "dose": ("trial", pd.Categorical([2, 1, 2, 2])),
        "goal": ("trial", u[:, 0]),
        "rest": "delay",
    }
    one = only(flg.trajectories(ragged(u), coords={"delay": ("trial", LENGTHS)}, inputs=inputs))
    assert one.inputs.names == ("cue=a", "cue=b", "dose=1", "dose=2", "goal0", "goal1", "rest")
    assert one.inputs.read(np.array([9])).tolist() == [[0, 1, 1, 0, *u[1, 0], 5]]


def test_names_choose_among_labels_and_inputs(u):
    states = flg.trajectories(u, coords={"side": ("trial", list("LRRL"))}, inputs=u)
    assert only(flg.trajectories(states)).inputs.names == ("u0", "u1")
    chosen = only(flg.trajectories(states, inputs="u1,side"))
    assert chosen.inputs.names == ("u1", "side=L", "side=R") and "side" in chosen.labels
    assert only(flg.trajectories(states, inputs=[])).inputs is None


def test_each_system_gets_its_own(u):
    both = np.stack([u, -u])
    labelled = xr.DataArray(both, {"seed": [3, 4]}, ("seed", *AXES))
    assert_copies(flg.trajectories(both, dims=("seed", *AXES), inputs=both))
    assert_copies(flg.trajectories(labelled, inputs=labelled[::-1]).sel(seed=4))
    assert_copies(flg.trajectories({"a": u, "b": u}, inputs=u))
    systems = {"a": u, "b": -u[:2, :5, :1]}
    assert_copies(flg.trajectories(systems, inputs=systems))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.ones((4, 7, 3)), r"\(4, 7, 3\).*\(4, 8, 2\)"),
        (np.ones((8, 4)), r"\(8, 4\).*\(4, 8, 2\)"),
        (np.ones(4), r"\(4,\).*\(4, 8, 2\).*'trial', values"),
        (np.ones((4, 8, 2, 2)), r"\(4, 8, 2, 2\).*\(4, 8, 2\)"),
        (("trial", [1, 2, 3]), r"\(3,\).*\(4, 8, 2\)"),
        (("column", range(8)), r"\(8,\) on \(column\)"),
        (xr.DataArray(np.ones((4, 8)), dims=("trial", "t")), "Rename that axis to 'time'"),
        ([np.ones(8), np.full(8, "a")] * 2, "numbers in some trials"),
        ([np.ones(8)] * 3, r"\(8,\) in a list of 3.*\(4, 8, 2\)"),
        ([np.ones((n, 1)) for n in (8, 6, 3, 6)], r"trial 1.*\(6, 1\).*\(5, 2\)"),
        ([np.ones((n, 1)) for n in (8, 5, 2, 6)], r"trial 2.*\(2, 1\).*\(3, 2\)"),
        (("trial", [1, np.nan, 1, 1]), "not finite at trial 1, time 0"),
        (("trial", ["a", "b", None, "a"]), "missing .* at trial 2"),
        (np.ma.masked_equal(np.eye(4, 8), 1), "missing"),
        (np.ones((4, 8), complex), "complex"),
        ("tim", "Did you mean 'time'"),
        ({"u": np.ones((4, 8, 2)), "u0": np.ones((4, 8))}, "Two inputs"),
    ],
)
def test_bad_inputs_name_their_cause(u, inputs, message):
    with pytest.raises(flg.InputError, match=message):
        flg.trajectories(ragged(u), inputs=inputs)


def test_a_step_without_its_input_can_be_dropped(u):
    holed = u.copy()
    holed[1, 2, 0] = np.nan
    states = flg.trajectories(u, inputs=holed, missing="drop")
    assert_copies(states)
    np.testing.assert_array_equal(states, flg.trajectories(holed, missing="drop"))
    assert only(states).history == ({"step": "missing_inputs", "unobserved_steps": 1},)


def test_a_pair_sees_the_steps_after_its_source(u):
    states = u.cumsum(axis=1)
    states[0, 3] = states[1, 4] = u[0, 3] = np.nan
    one = only(flg.trajectories(ragged(states), inputs=ragged(u)))
    source, successor = pair_rows(one, 2)
    rows, complete = input_rows(one, source, 2)
    assert [(one.trial[row], one.step[row]) for row in source[~complete]] == [(0, 2)]
    moved = one.states.read(successor) - one.states.read(source)
    np.testing.assert_allclose(one.inputs.read(rows).sum(axis=1)[complete], moved[complete])


def test_explicit_pairs_shuffled_and_with_one_lost(rng):
    walk, order = rng.normal(size=(41, 2)).cumsum(axis=0), rng.permutation(40)
    x, y = walk[:-1][order], walk[1:][order]
    push = y - x
    x[np.argmin(order)] = np.nan
    for given in flg.pairs(x, y, inputs=push), flg.trajectories(flg.pairs(x, y), inputs=push):
        one = only(given)
        source, successor = pair_rows(one, 1)
        rows, complete = input_rows(one, source, 1)
        assert complete.all() and len(source) == 39
        moved = one.states.read(successor) - one.states.read(source)
        np.testing.assert_array_equal(one.inputs.read(rows[:, 0]), moved)
    with pytest.raises(flg.InputError, match=r"\(39, 2\).*\(40, 2\)"):
        flg.pairs(x, y, inputs=push[1:])


def test_prepare_keeps_each_input_with_its_state(u):
    cue = {"cue": ("trial", [2, 1, np.nan, 3])}
    states = flg.trajectories(ragged(u), inputs=ragged(u), coords=cue)
    with pytest.warns(flg.DataWarning, match="no 'cue'"):
        assert_copies(flg.prepare(states, align="cue", crop=(-1, 3)))
    changed = only(flg.prepare(states, units="0:1", smooth=1, components=1))
    np.testing.assert_array_equal(changed.inputs.read(), np.concatenate(ragged(u)))
    with pytest.warns(flg.DataWarning, match="left out"):
        centred = only(flg.prepare(states, subtract_mean="all"))
    np.testing.assert_array_equal(centred.inputs.read(), u[centred.trial, centred.step])


def test_bins_average_numbers_and_categories(u):
    inputs = {"u": u, "cue": ("time", list("aaabbbbb"))}
    one = only(flg.prepare(flg.trajectories(ragged(u), inputs=inputs), bin_width=2))
    np.testing.assert_allclose(2 * one.inputs.read()[:, :2], one.states.read())
    assert one.inputs.names[2] == "cue=a" and one.inputs.read()[:4, 2].tolist() == [1, 0.5, 0, 0]


def test_through_xarray_and_a_file(u, tmp_path):
    systems = {"a": ragged(u), "b": -u[:2, :5]}
    array = flg.trajectories(systems, inputs=systems).to_xarray()
    assert_copies(flg.trajectories(array.isel(time=slice(1, None), trial=[1, 0])))
    assert_copies(flg.trajectories(list(array[0])))
    sided = flg.trajectories(ragged(u), inputs={"side": ("trial", list("LRRL")), "u": u})
    sided.to_xarray().to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    back = only(flg.load(tmp_path / "run.nc"))
    assert back.inputs.names == only(sided).inputs.names and list(back.labels) == ["trial", "time"]
    np.testing.assert_array_equal(back.inputs.read(), only(sided).inputs.read())
    with pytest.warns(flg.DataWarning, match="missing at some observed steps"):
        assert only(flg.trajectories(sided.to_xarray().fillna(0))).inputs is None
    mixed = flg.trajectories({"bare": u, "driven": sided}).to_xarray()
    bare, driven = recordings(flg.trajectories(mixed))
    assert bare.inputs is None and driven.inputs.names == back.inputs.names


def test_both_directions_keep_what_they_read(u):
    rnn = nn.RNN(2, 2, bias=False, bidirectional=True, nonlinearity="relu", batch_first=True)
    for name, weight in rnn.double().named_parameters():
        weight.data = torch.eye(2).double() * ("ih" in name)
    fed = ragged(abs(u))
    states = flg.record(rnn, fed)
    assert_copies(states)
    np.testing.assert_array_equal(recordings(states)[1].inputs.read()[:8], fed[0][::-1])
    assert_copies(flg.trajectories(states, inputs=fed))
    assert_copies(flg.trajectories(states.to_xarray(inputs=True)))
    assert "input_u0" not in states.to_xarray().coords


def test_tokens_are_categories_and_images_are_not_kept(u):
    tokens = torch.tensor(u[..., 0] > 0).long() * 2
    model = nn.Sequential(nn.Embedding(3, 2), nn.GRU(2, 3, batch_first=True))
    one = only(flg.branch(model, tokens, [0, 2]))
    assert one.inputs.names == ("token=0", "token=2")
    np.testing.assert_array_equal(one.inputs.read()[:, 1], u[..., 0].ravel() > 0)
    model = nn.Sequential(nn.Flatten(2), nn.GRU(2, 3, batch_first=True))
    assert only(flg.record(model, u[..., None])).inputs is None


def test_inputs_leave_geometry_as_it_is(u):
    bare, driven = (
        flg.geometry(u, estimator="dense"),
        flg.geometry(flg.trajectories(u, inputs=u), estimator="dense"),
    )
    xr.testing.assert_identical(bare, driven)
    assert json.loads(driven.attrs["settings"])["history"] == []

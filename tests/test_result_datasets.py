"""Sweeps, groups and extra dimensions equal their parts; results are plain, storable xarray."""

import json

import literal
import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info

import flg_nb as flg

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
SCALARS = ["transport", "spread", "circulation", "pair_transport", "n_pairs"]
PHASE = np.array(["write"] * 6 + ["recall"] * 6)


@pytest.fixture
def states(rng):
    return rng.normal(size=(8, 12, 3)).cumsum(axis=1)


@pytest.fixture
def labelled(states):
    coords = {"phase": ("time", PHASE), "side": ("trial", list("lrlrlrlr")), "unit": list("abc")}
    return flg.trajectories(states, coords=coords)


def test_each_group_has_its_own_operator_under_one_normalisation(states, labelled):
    result = flg.geometry(labelled, estimator="dense", by="phase", tensors=True)
    assert result.phase.values.tolist() == ["write", "recall"]
    x, y = literal.lagged(states)
    for phase in ("write", "recall"):
        rows = np.tile(PHASE[:-1] == phase, 8)
        w = literal.weights(x[rows], literal.median_epsilon(x[rows]))
        literal.assert_agrees(result.sel(phase=phase), literal.observables(x[rows], y[rows], w))


def test_empty_combinations_and_unlabelled_pairs(labelled):
    event = np.full((8, 12), None)
    event[::2, 3:8] = "go"
    event[1::2, 2:5] = "stop"
    result = flg.audit(labelled.label(event=(("trial", "time"), event)), by=["side", "event"])
    assert result.n_pairs.values.tolist() == [[20, 0], [0, 12]] and result.n_left_out == 88 - 32
    empty = result.sel(side="l", event="stop")
    assert empty.transport.isnull().all() and empty.verdict == ""


def test_pointwise_values_know_their_source(states, labelled):
    result = flg.geometry(
        labelled, estimator="dense", lag=[1, 3], by="phase", pointwise=True, normalize=None
    )
    assert result.drift.dims == ("lag", "pair", "unit")
    sources = states[result.trial, result.time] - result.center.values
    np.testing.assert_allclose(result.source.sel(lag=1), sources)
    assert (result.local_spread.sel(lag=3).isnull() == (result.time > 8)).all()
    means = result.local_spread.groupby(result.source_phase).mean().sel(source_phase=result.phase)
    np.testing.assert_allclose(means.transpose(*result.spread.dims), result.spread)


@pytest.mark.parametrize("entry", [flg.geometry, flg.audit])
@pytest.mark.parametrize(
    "options",
    [
        {"lag": [1, 2], "bandwidth": [0.3, 1], "by": "phase"},
        {"normalize": "whiten", "metric": [1, 2, 3], "dt": 0.1, "tensors": True, "pointwise": True},
        {"weights": ("trial", np.arange(8)), "confidence": 0.9, "groups": "side", "epsilon": 0.2},
    ],
)
def test_an_extra_dimension_equals_each_system_alone(labelled, entry, options):
    first = labelled.to_xarray()
    systems = xr.concat([first, 5 * np.tanh(first)], "arch").assign_coords(arch=["b", "a"])
    together = entry(systems.transpose("unit", "time", "arch", "trial"), **options)
    for arch in ("a", "b"):
        alone = entry(systems.sel(arch=arch), **options)
        xr.testing.assert_allclose(together.sel(arch=arch), alone)


def test_a_dictionary_may_mix_widths_and_lengths(rng, labelled):
    wide = rng.normal(size=(3, 30, 5))
    result = flg.geometry(
        {"wide": wide, "named": labelled}, estimator="dense", tensors=True, pointwise=True
    )
    for name, data in {"wide": wide, "named": labelled}.items():
        for variable in SCALARS:
            assert (
                result[variable].sel(system=name) == flg.geometry(data, estimator="dense")[variable]
            )
    assert flg.geometry({0: wide, 1: wide}, estimator="dense").transport.dims == ("seed",)


def test_an_extra_dimension_may_not_clash(states):
    with pytest.raises(flg.InputError, match="clashes"):
        flg.geometry(
            xr.DataArray(states[None], dims=("lag", "trial", "time", "unit")), estimator="dense"
        )


@pytest.mark.parametrize("normalize", ["rms", "whiten"])
def test_one_map_puts_two_systems_on_one_scale(states, normalize):
    first = flg.geometry(states, normalize=normalize, estimator="pairs")
    second = flg.geometry(3 * states, normalize=first, estimator="pairs")
    np.testing.assert_allclose(second.transport, 9 * first.transport)


def test_settings_survive_concat(states):
    parts = [flg.geometry(states, lag=lag, estimator="knn") for lag in (1, 2)]
    joined = xr.concat(parts, "lag", coords="different", compat="equals")
    xr.testing.assert_allclose(
        joined.transport, flg.geometry(states, lag=[1, 2], estimator="knn").transport
    )


def test_every_result_survives_netcdf(labelled, tmp_path):
    options = {"lag": [1, 2], "by": "phase"}
    results = [
        flg.audit(
            labelled,
            tensors=True,
            pointwise=True,
            normalize="whiten",
            confidence=0.9,
            **options,
            learner="ridge",
        ),
        flg.compare({"a": labelled, "b": {0: labelled, 1: labelled}}, estimator="dense", **options),
        flg.planes(labelled, **options),
        flg.contributions(labelled, **options),
        flg.circulation_test(labelled, **options),
        flg.probe(labelled, "time", **options, learner="ridge"),
    ]
    for index, result in enumerate(results):
        assert [name for name in result if "long_name" not in result[name].attrs] == []
        assert json.loads(result.attrs["settings"])["dt"] == 1
        result.to_netcdf(tmp_path / f"{index}.nc", engine="h5netcdf")
        xr.testing.assert_identical(xr.load_dataset(tmp_path / f"{index}.nc"), result)


def test_a_call_leaves_global_state_alone(labelled):
    flg.audit(labelled)  # loads the libraries

    def state():
        return str(np.random.get_state()), np.geterr(), threadpool_info()  # noqa: NPY002

    before = state()
    flg.audit(labelled, confidence=0.95)
    assert state() == before

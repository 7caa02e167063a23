"""The experiments' interface. Their numbers are checked on the pages under nbs/figures."""

import dataclasses
import shutil

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.experiments import (
    RepeatCopy,
    Run,
    beside_published,
    branched_states,
    example_networks,
    protocol,
    recorded_states,
    reproduce,
    tabulate,
    train,
)
from flg_nb.experiments.runs import describe, file_name


def untrained(arch="gru", **settings):
    return train(Run(RepeatCopy(2, delay=1), arch, epochs=0, n_validation=8, **settings))


def test_the_package_holds_each_run_and_nothing_else():
    names = {file_name(describe(run)) for runs in protocol.RUNS.values() for run in runs}
    assert names == {path.name for path in protocol._WEIGHTS.iterdir()} and len(names) == 78


def test_shipped_weights_still_score_what_they_did_in_training():
    for trained in example_networks().values():
        assert trained.scores()["mse"] == pytest.approx(trained.history.mse.min(), rel=1e-3)


def test_training_still_starts_as_it_did_for_the_shipped_weights():
    """The first weights, trials and batch order; later epochs drift apart by rounding."""
    for trained in example_networks().values():
        again = train(dataclasses.replace(trained.run, epochs=1))
        np.testing.assert_allclose(again.history, trained.history[:2], rtol=1e-3)


def test_a_damaged_shipped_checkpoint_is_named(tmp_path, monkeypatch):
    name = file_name(describe(protocol.RUNS["phases"][0]))
    with open(shutil.copy(protocol._WEIGHTS / name, tmp_path), "r+b") as stream:
        stream.truncate(1000)
    monkeypatch.setattr(protocol, "_WEIGHTS", tmp_path)
    with pytest.raises(flg.InputError, match=f"{name}.*--retrain"):
        reproduce("phases")


def test_retraining_reads_no_shipped_weights_and_the_result_can_be_saved(tmp_path, monkeypatch):
    small = {"hidden": 4, "epochs": 1, "n_train": 16, "n_validation": 12}
    runs = [dataclasses.replace(run, **small) for run in protocol.RUNS["phases"] if run.seed < 2]
    monkeypatch.setitem(protocol.RUNS, "phases", runs)
    result = reproduce("phases", retrain=True, cache=tmp_path / "cache", progress=False)
    assert result.weights == "retrained" and len(list((tmp_path / "cache").iterdir())) == 6

    result.to_netcdf(tmp_path / "phases.nc", engine="h5netcdf")
    saved = xr.load_dataset(tmp_path / "phases.nc", engine="h5netcdf")
    row = beside_published(saved).set_index(["quantity", "where"]).loc["coherent"].loc["gru, cue"]
    values = result.coherent.sel(arch="gru", phase="cue").values
    assert (row.ours, row.sd) == pytest.approx((values.mean(), values.std(ddof=1)))
    assert row.difference == pytest.approx(row.ours - row.published)
    flg.reporting.plot_experiment(saved).savefig(tmp_path / "phases.png", dpi=20)
    with pytest.raises(flg.InputError, match="Pass it whole"):
        beside_published(saved.sel(arch=["gru"]))


def test_only_write_transitions_have_an_exact_spread():
    result = flg.geometry(branched_states(untrained("lstm")), estimator="exact", by="phase")
    assert list(result.phase) == ["write", "cue", "delay", "recall"]
    assert list(result.n_pairs) == [8, 8, 8, 16]
    assert list(result.spread > 1e-9) == [True, False, False, False]


def test_tabulate_keeps_the_order_and_pads_different_widths():
    networks = [untrained("lstm", hidden=3), untrained("gru", hidden=5)]
    result = tabulate(
        networks, lambda one: flg.geometry(recorded_states(one), estimator="pairs"), dims="config"
    )
    assert list(result.config) == ["lstm-3", "gru-5"]
    assert list(result.center.count("unit")) == [3, 5]
    assert list(result.mse) == [one.scores()["mse"] for one in networks]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reproduce("match"), "Did you mean 'matched'"),
        (lambda: reproduce("matched", jobs=0), "jobs"),
        (lambda: beside_published(xr.Dataset()), "reproduce"),
        (lambda: flg.reporting.plot_experiment("matched"), "reproduce"),
        (lambda: tabulate([], dict), "trained networks"),
        (lambda: tabulate([untrained()], dict, dims=["sead"]), "Did you mean 'seed'"),
        (lambda: tabulate([untrained()], lambda _: 1.0), "Dataset or a dict"),
        (lambda: tabulate([untrained()], lambda _: {"seed": 1}), "also a name"),
        (lambda: tabulate([untrained(hidden=2), untrained(hidden=3)], dict), "Two networks"),
        (lambda: recorded_states(untrained(), state="c"), "LSTM"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(flg.InputError, match=message):
        call()

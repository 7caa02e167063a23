"""The experiments' interface. Their numbers are checked on the pages under nbs/figures."""

import dataclasses
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.experiments import (
    Batch,
    CompactRepeatCopy,
    ContextDecision,
    FlipFlop,
    RepeatCopy,
    Run,
    agreement,
    beside_published,
    branched_states,
    example_networks,
    protocol,
    recorded_states,
    reproduce,
    shipped_networks,
    sweep,
    tabulate,
    train,
)
from flg_nb.experiments.runs import describe, file_name


def untrained(arch="gru", task=None, **settings):
    task = task or RepeatCopy(2, delay=1)
    return train(Run(task, arch, epochs=0, n_train=8, **{"n_validation": 8} | settings))


@dataclasses.dataclass(frozen=True)
class Analogue:
    """Two positive targets of different means, so that signs say nothing."""

    per_step: bool = False

    def sample(self, n_trials, rng):
        inputs = rng.uniform(size=(n_trials, 3, 2))
        return Batch(inputs, inputs + [1, 5], scored=np.array([False, True, True]))

    def score_outputs(self, outputs, batch):
        return np.abs(outputs - batch.targets).max(axis=(0, 2) if self.per_step else None)


def test_the_package_holds_each_run_and_nothing_else():
    names = {file_name(describe(run)) for runs in protocol.RUNS.values() for run in runs}
    examples = {file_name(describe(one.run)) for one in example_networks().values()}
    assert names | examples == {path.name for path in protocol._WEIGHTS.iterdir()}
    assert (len(names), len(examples - names)) == (78, 3)
    assert {one.run.task for one in example_networks().values()} == {RepeatCopy(8, 4)}


def one_of_each_architecture_and_layout():
    return [*example_networks().values(), *shipped_networks("matched")[::5]]


def test_shipped_weights_still_score_what_they_did_in_training():
    for trained in one_of_each_architecture_and_layout():
        assert trained.scores()["mse"] == pytest.approx(trained.history.mse.min(), rel=1e-3)


def test_training_still_starts_as_it_did_for_the_shipped_weights():
    """The first weights, trials and batch order; later epochs drift apart by rounding."""
    for trained in one_of_each_architecture_and_layout():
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
    table = agreement(saved)
    close = table.difference.abs() <= 0.05 * table.published
    assert list(table.verdict) == ["agrees" if one else "differs" for one in close]
    flg.reporting.plot_experiment(saved).savefig(tmp_path / "phases.png", dpi=20)
    with pytest.raises(flg.InputError, match="Pass it whole"):
        beside_published(saved.sel(arch=["gru"]))


def test_only_write_transitions_have_an_exact_spread():
    result = flg.geometry(branched_states(untrained("lstm")), estimator="exact", by="phase")
    assert list(result.phase) == ["write", "cue", "delay", "recall"]
    assert list(result.n_pairs) == [8, 8, 8, 16]
    assert list(result.spread > 1e-9) == [True, False, False, False]


def test_r2_and_the_score_of_a_task_see_what_sign_accuracy_misses():
    trained = untrained(task=Analogue())
    trained.network.readout.weight.data[:] = 0
    trained.network.readout.bias.data[:] = 1
    targets = trained.run.trials().targets
    scored = targets[:, 1:].reshape(-1, 2)
    r2 = 1 - ((scored - 1) ** 2).sum() / ((scored - scored.mean(axis=0)) ** 2).sum()
    result = tabulate([trained], lambda _: {}).squeeze()
    assert result.accuracy == 1 and result.r2.item() == pytest.approx(r2, rel=1e-5) and r2 < -4
    assert result.score.item() == pytest.approx(targets.max() - 1)
    assert list(untrained().scores()) == ["mse", "accuracy", "r2"]


@pytest.mark.parametrize(("phase_of", "shift"), [("last_input", 0), ("next_input", 1)])
def test_each_trial_keeps_its_own_phases(phase_of, shift):
    trained = untrained(task=ContextDecision(samples=3, delay=1, jitter=3))
    states = recorded_states(trained, phase_of=phase_of)
    result = flg.geometry(states, estimator="pairs", by="phase", normalize=None)
    energy = (np.diff(states.to_xarray(), axis=1) ** 2).sum(axis=2)
    phase = trained.run.trials().phase[:, shift:][:, : energy.shape[1]]
    assert len(np.unique(phase, axis=0)) > 1
    expected = [energy[phase == name].mean() / 2 for name in result.phase.values]
    np.testing.assert_allclose(result.transport, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "task",
    [
        CompactRepeatCopy(3),
        ContextDecision(samples=3),
        FlipFlop(steps=6, rate=0.3),
        FlipFlop(steps=6, noise=0.3),
        FlipFlop(bits=6, steps=6),
    ],
    ids=str,
)
def test_listed_inputs_are_those_that_the_task_draws(task):
    states = branched_states(untrained(task=task, hidden=4, n_validation=1000))
    exact = flg.geometry(states, estimator="exact")
    assert exact.spread > 0  # 5,000 pairs or more give the observed total to about 2%
    assert exact.transport.item() == pytest.approx(exact.pair_transport.item(), rel=0.06)
    assert ("phase" in states.to_xarray().coords) != isinstance(task, FlipFlop)


def test_the_two_layouts_do_not_share_a_checkpoint():
    assert describe(Run(RepeatCopy(8, 4))) != describe(Run(CompactRepeatCopy(8, 4)))
    assert "fingerprint" not in describe(Run(CompactRepeatCopy()))


PARALLEL = """
import sys
from flg_nb.experiments import RepeatCopy, Run, sweep

runs = [Run(RepeatCopy(2), hidden=4, n_train=8, epochs=n, min_epochs=n) for n in (1, 10**7)]
sweep(runs, cache=sys.argv[1], jobs=2, progress=False)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 180  # only so that a broken sweep cannot hang the suite
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("signal", ["terminate", "kill"])
def test_a_killed_sweep_leaves_no_worker_and_keeps_its_finished_run(tmp_path, signal):
    """One worker is idle, and the other in a run that would take hours."""
    command, children = [sys.executable, "-c", PARALLEL, tmp_path], []
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as caller:
        try:
            wait_for(lambda: any(tmp_path.glob("*.safetensors")))
            children = caller.children(recursive=True)
            getattr(caller, signal)()
            wait_for(lambda: not any(map(is_alive, children)))
        finally:
            for process in filter(is_alive, [caller, *children]):
                process.kill()
    (finished,) = tmp_path.glob("*.safetensors")
    written = finished.stat().st_mtime_ns
    sweep([Run(RepeatCopy(2), hidden=4, n_train=8, epochs=1, min_epochs=1)], cache=tmp_path)
    assert len(children) >= 2 and list(tmp_path.glob("*.safetensors")) == [finished]
    assert finished.stat().st_mtime_ns == written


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
        (lambda: recorded_states(untrained(), phase_of="next"), "'next_input'"),
        (lambda: branched_states(untrained(task=Analogue())), "next_inputs"),
        (lambda: branched_states(untrained(task=ContextDecision(jitter=1))), "jitter=0"),
        (lambda: untrained(task=Analogue(per_step=True)).scores(), "one number"),
        (lambda: Batch(*np.zeros((2, 2, 3, 1)), phase=[["a", "b"]] * 3), r"shape \(3, 2\)"),
        (lambda: Batch(*np.zeros((2, 2, 2, 1)), phase=[["a", "b"], ["a"]]), "one name"),
        (lambda: CompactRepeatCopy(delay=-1), "delay"),
        (lambda: ContextDecision(jitter=0.5), "jitter"),
        (lambda: FlipFlop(rate=1.5), "probability"),
        (lambda: FlipFlop(noise=-0.1), "noise"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(flg.InputError, match=message):
        call()

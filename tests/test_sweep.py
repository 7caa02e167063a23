"""Training and sweeps: the cache, interruption, parallel jobs, clusters and bad input."""

import dataclasses
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch

import flg_nb as flg
from flg_nb.experiments import Batch, RepeatCopy, Run, sweep, train

tiny = partial(Run, RepeatCopy(2), hidden=4, epochs=2, n_train=32, n_validation=16)
quiet = partial(sweep, progress=False)


def same(first, second):
    pairs = zip(first.network.parameters(), second.network.parameters(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.safetensors")}


def wait_for(condition):
    deadline = time.monotonic() + 180  # only so that a broken sweep cannot hang the suite
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def echo_task(gain=1.0):
    """A task class that cannot be imported, like one defined in a notebook."""

    @dataclass
    class Echo:
        steps: int = 3

        def sample(self, n_trials, rng):
            inputs = rng.normal(size=(n_trials, self.steps, 1))
            return Batch(inputs, gain * inputs)

    return Echo()


def leaky_cell(rate=0.5):
    class Leaky(torch.nn.RNNCell):
        def forward(self, inputs, state):
            return torch.lerp(state, super().forward(inputs, state), rate)

    return Leaky


def test_training_neither_reads_nor_changes_global_state():
    expected = train(tiny("lstm"))
    threads = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        try:
            torch.set_default_dtype(torch.float64)
            torch.set_num_threads(2)
            before = torch.manual_seed(99).get_state()
            with torch.no_grad():
                trained = train(tiny("lstm"))
                assert not torch.is_grad_enabled()
            assert torch.equal(before, torch.get_rng_state())
            assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float64, 2)
        finally:
            torch.set_default_dtype(torch.float32)
            torch.set_num_threads(threads)
    assert same(trained, expected)


def test_loss_is_the_weighted_mean_square():
    run = tiny("gru", epochs=1, batch_size=32)
    batch = run.trials("train")
    error = run.network()(torch.tensor(batch.inputs)).detach().numpy() - batch.targets
    expected = np.mean(np.array([1, 1, 1, 5, 5])[:, None] * error**2)
    assert train(run).history.loss[1] == pytest.approx(expected, rel=1e-5)


def test_patience_stops_and_the_best_epoch_comes_back():
    seen = {}
    run = tiny("elman", learning_rate=1.0, epochs=200, min_epochs=6, patience=3)
    trained = train(run, on_epoch=seen.__setitem__)
    best, last = trained.provenance["best_epoch"], trained.history.index[-1]
    assert best == trained.history.mse.idxmin() and last == max(6, best + 3) < 200
    assert list(seen) == list(range(last + 1))
    assert torch.equal(seen[best].readout.weight, trained.network.readout.weight)
    assert torch.equal(seen[0].readout.weight, run.network().readout.weight)


def test_a_callback_cannot_disturb_training():
    spoiled = train(tiny(), on_epoch=lambda _, network: network.readout.reset_parameters())
    assert same(spoiled, train(tiny()))


def test_divergence_warns_also_from_the_cache(tmp_path):
    run = tiny("elman", learning_rate=1e30, epochs=20)
    for _ in range(2):
        with pytest.warns(flg.FlgWarning, match="diverged") as caught:
            (trained,) = quiet([run], cache=tmp_path)
        assert len(caught) == 1 and np.isfinite(trained.scores()["mse"])


def test_every_setting_and_edited_code_get_their_own_checkpoint(tmp_path):
    base = tiny(epochs=0)
    changes = {"task": RepeatCopy(2, delay=1), "arch": "lstm", "clip": 1.0}
    runs = [base] + [
        dataclasses.replace(base, **{name: changes.get(name) or value + 1})
        for name, value in vars(base).items()
    ]
    runs += [dataclasses.replace(base, task=echo_task(gain)) for gain in (1, 2)]
    runs += [dataclasses.replace(base, arch=leaky_cell(rate)) for rate in (0.5, 0.6)]
    quiet(runs, cache=tmp_path)
    before = stamps(tmp_path)
    assert len(before) == len(runs)
    again = [tiny(epochs=0, seed=np.int64(0), scored_weight=5), tiny(leaky_cell(), epochs=0)]
    quiet(again, cache=tmp_path)
    assert stamps(tmp_path) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-10],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"best_epoch", b"best_epocH"),
        lambda data: data.replace(b'"format_version":"1"', b'"format_version":"!"'),
        lambda data: safetensors.torch.save({"other": torch.zeros(1)}),
    ],
)
def test_a_damaged_checkpoint_is_named_and_retrained(tmp_path, damage):
    (first,) = quiet([tiny()], cache=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(flg.FlgWarning, match=path.name):
        (second,) = quiet([tiny()], cache=tmp_path)
    repaired = stamps(tmp_path)
    assert same(first, second) and same(first, quiet([tiny()], cache=tmp_path)[0])
    assert stamps(tmp_path) == repaired


def test_a_checkpoint_of_a_later_format_is_refused_and_kept(tmp_path):
    quiet([tiny()], cache=tmp_path)
    (path,) = tmp_path.iterdir()
    later = path.read_bytes().replace(b'"format_version":"1"', b'"format_version":"2"')
    path.write_bytes(later)
    with pytest.raises(flg.InputError, match="format 2.*Upgrade"):
        quiet([tiny()], cache=tmp_path)
    assert path.read_bytes() == later


def test_a_renamed_checkpoint_is_not_believed(tmp_path):
    runs = [tiny(seed=0), tiny(seed=1)]
    expected = quiet(runs, cache=tmp_path)
    first, second = sorted(tmp_path.iterdir())
    second.write_bytes(first.read_bytes())
    with pytest.warns(flg.FlgWarning, match="different run"):
        assert same(quiet(runs, cache=tmp_path)[1], expected[1])


KILLED = """
import pathlib, sys, time
import torch
from flg_nb.experiments import RepeatCopy, Run, sweep

def stall(optimizer, *_):
    if len(list(pathlib.Path(sys.argv[1]).glob("*.safetensors"))) == 2:
        print("in the third run", flush=True)
        time.sleep(600)

from torch.optim.optimizer import register_optimizer_step_post_hook
register_optimizer_step_post_hook(stall)
settings = dict(hidden=4, epochs=2, n_train=32, n_validation=16)
sweep([Run(RepeatCopy(2), seed=seed, **settings) for seed in range(4)], cache=sys.argv[1])
"""


def test_a_killed_sweep_resumes(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], **pipes) as process:
        try:
            assert process.stdout.readline() == "in the third run\n"
        finally:
            process.kill()
        assert process.stderr.read() == "Trained 1 of 4\nTrained 2 of 4\n"  # and no bar
    before, runs = stamps(tmp_path), [tiny(seed=seed) for seed in range(4)]
    resumed = quiet(runs, cache=tmp_path)
    assert len(before) == 2 and len(stamps(tmp_path)) == 4
    assert before.items() <= stamps(tmp_path).items()
    assert all(map(same, resumed, quiet(runs)))


def test_parallel_jobs_take_local_classes_and_give_the_same_weights():
    runs = [tiny(seed=1), Run(echo_task(), leaky_cell(), hidden=3, epochs=2, n_train=32), tiny()]
    parallel = quiet(runs, jobs=2)
    assert [trained.run for trained in parallel] == runs
    assert all(map(same, parallel, quiet(runs)))


def test_a_cluster_finishes_although_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    import psutil

    marker = tmp_path / "stalled"

    class Stalling(torch.nn.RNNCell):
        """Holds the first worker that trains it, which is then killed in mid-run."""

        def forward(self, inputs, state):
            worker = distributed.worker.thread_state.__dict__.get("execution_state")
            if worker and not marker.exists():
                marker.with_suffix(".new").write_text(str(psutil.Process().pid))
                marker.with_suffix(".new").replace(marker)
                time.sleep(600)
            return super().forward(inputs, state)

    def kill_stalled():
        wait_for(marker.exists)
        own[int(marker.read_text())].kill()

    runs = [tiny(seed=0), tiny(Stalling), tiny(seed=1), tiny("lstm")]
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, local_directory=tmp_path, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        own = {nanny.pid: psutil.Process(nanny.pid) for nanny in cluster.workers.values()}
        killer = threading.Thread(target=kill_stalled, daemon=True)
        killer.start()
        networks = quiet(runs, client=client, cache=tmp_path / "cache")
        killer.join()
        assert not own[int(marker.read_text())].is_running()
        with pytest.raises(flg.InputError, match="not both"):
            quiet(runs, client=client, jobs=2)
    assert len(stamps(tmp_path / "cache")) == 4 and all(map(same, networks, quiet(runs)))


@pytest.mark.parametrize("layer", [partial(torch.nn.GRU, num_layers=2, bidirectional=True)])
def test_any_torch_layer_is_an_architecture(layer):
    trained = train(tiny(layer))
    assert trained.run.arch_name == "GRU" and trained.history.mse[2] < trained.history.mse[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tiny("GRU"), "'elman', 'gru', 'lstm'"),
        (lambda: tiny(torch.nn.GRU(5, 4)), "pass the class"),
        (lambda: tiny(hidden=0), "hidden"),
        (lambda: tiny(seed=1.5), "seed"),
        (lambda: tiny(learning_rate=np.nan), "learning_rate"),
        (lambda: Run(RepeatCopy), "instance of a dataclass"),
        (lambda: RepeatCopy(delay=-1), "delay"),
        (lambda: train("gru"), "must be a Run"),
        (lambda: train(tiny(torch.nn.LSTMCell)), "one tensor"),
        (lambda: train(tiny(lambda n_inputs, hidden: None)), "torch module"),
        (lambda: quiet([Run(type(echo_task())(steps=3), "gru"), "gru"]), "list of Run"),
        (lambda: quiet(tiny()), "list of Run"),
        (lambda: quiet([tiny()], jobs=0), "jobs"),
        (lambda: quiet([tiny()], client="cluster"), "distributed.Client"),
        (lambda: quiet([tiny()], cache=__file__), "cannot be a folder"),
        (lambda: Batch(np.zeros((2, 3)), np.zeros((2, 3))), "trial, time, input"),
        (lambda: Batch(np.zeros((2, 3, 1)), np.full((2, 3, 1), np.nan)), "finite"),
        (lambda: Batch(np.zeros((2, 3, 1)), np.zeros((2, 3, 1)), scored=[0, 1, 2]), "booleans"),
        (lambda: Batch(np.zeros((2, 3, 1)), np.zeros((2, 3, 1)), phase=["a"]), "names 1 steps"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(flg.InputError, match=message):
        call()

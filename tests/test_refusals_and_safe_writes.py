"""Requests that are too large are refused at once, and a failed write loses nothing."""

import subprocess
import sys

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.core import memory
from flg_nb.reporting.cli import main

WIDE = np.random.default_rng(0).normal(size=(4, 6, 30_000))
LONG = np.random.default_rng(1).normal(size=(1, 40_000, 2))
TOO_LARGE = {
    "units": (lambda: flg.prepare(WIDE, components=2), "30,000 units.*GB.*fewer units"),
    "distances": (lambda: flg.distances({"a": WIDE, "b": -WIDE}), "30,000 units.*GB"),
    "lag": (lambda: flg.explain(LONG, inputs=LONG[..., :1], lag=15_000), "shorter lag"),
    "draws": (lambda: flg.null_test(LONG, n=10**8), "100,000,000 draws.*hours"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_refusal_names_the_size_and_the_way_out(name, monkeypatch):
    monkeypatch.setattr(memory, "_free_memory", lambda: 2 * 10**9)
    call, message = TOO_LARGE[name]
    with pytest.raises(flg.InputError, match=message):
        call()


def test_the_limit_on_time_can_be_set(monkeypatch):
    monkeypatch.setenv("FLG_MAX_HOURS", "0.0001")
    with pytest.raises(flg.InputError, match="39,999 pairs.*approximate=True"):
        flg.geometry(LONG, estimator="dense", approximate=False)
    monkeypatch.setenv("FLG_MAX_HOURS", "soon")
    with pytest.raises(flg.InputError, match="FLG_MAX_HOURS"):
        flg.null_test(LONG[:, :100])


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path):
    np.save(tmp_path / "x.npy", LONG[:, :300])
    arguments = ["explain", str(tmp_path / "x.npy"), "--learner", "ridge", "--out", str(tmp_path)]
    assert not main(arguments)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.nc")}
    script = "import resource, sys; from flg_nb.reporting.cli import main\n"
    script += (
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); sys.exit(main(sys.argv[1:]))"
    )
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 2
    assert before and all(path.read_bytes() == content for path, content in before.items())


def test_an_earlier_runs_files_do_not_pass_for_this_ones(tmp_path):
    np.save(tmp_path / "x.npy", LONG[:, :300])
    (out := tmp_path / "out").mkdir()
    (out / "law.npz").write_text("of other data")
    (out / "notes.txt").write_text("mine")
    assert not main(["analyze", str(tmp_path / "x.npy"), "--out", str(out)])
    assert (out / "earlier/law.npz").read_text() == "of other data"
    assert not (out / "law.npz").exists() and (out / "notes.txt").exists()


def test_an_adaptive_cluster_may_start_without_workers():
    from distributed import Client, LocalCluster

    states = LONG[0, :400].reshape(20, 20, 2)
    with LocalCluster(n_workers=0, processes=False, dashboard_address=None) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with Client(cluster) as client:
            sent = flg.null_test(states, null="time", n=19, client=client)
    np.testing.assert_allclose(sent.null_high, flg.null_test(states, null="time", n=19).null_high)

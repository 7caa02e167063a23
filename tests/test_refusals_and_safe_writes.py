"""Requests that are too large are refused at once, and a failed write loses nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.core import memory
from flg_nb.core.writing import atomic
from flg_nb.reporting.cli import main

WIDE = np.random.default_rng(0).normal(size=(4, 6, 30_000))
LONG = np.random.default_rng(1).normal(size=(1, 40_000, 2))
BROAD = WIDE.reshape(4, 30, 6000)


def leak():
    return flg.dynamics(lambda u, h: 0.8 * h + u, np.ones((3, 10, 1)), initial=[0.0])


TOO_LARGE = {
    "units": (lambda: flg.prepare(WIDE, components=2), "30,000 units.*GB.*fewer units"),
    "distances": (lambda: flg.distances({"a": WIDE, "b": -WIDE}), "30,000 units.*GB"),
    "clean law": (lambda: flg.dynamics(BROAD, noise=None), "6,000 units.*GB.*fewer"),
    "noisy law": (lambda: flg.dynamics(BROAD, noise="calcium"), "6,000 units.*GB.*fewer"),
    "many trials": (lambda: leak().simulate(10**7, 2), "simulation.*GB"),
    "many points": (lambda: leak().step(np.broadcast_to(0.0, (10**10, 1))), "points.*GB"),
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
    with pytest.raises(flg.InputError, match="simulation.*hours"):
        leak().simulate(1, 10**5)
    monkeypatch.setenv("FLG_MAX_HOURS", "soon")
    with pytest.raises(flg.InputError, match="FLG_MAX_HOURS"):
        flg.null_test(LONG[:, :100])


@pytest.mark.parametrize(
    ("line", "top", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
        ("4:memory:/hidden/from/the/container", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_a_group_above_counts(line, top, limit, used, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"5:cpu:/\n{line}\n")
    for folder, most in {tmp_path / top: "9000", tmp_path / top / "step": "max"}.items():
        folder.mkdir(parents=True)
        (folder / limit).write_text(most)
        (folder / "memory.stat").write_text(f"file 5000\n{used} 2000\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory._free_memory() == 7000


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the memory of a process")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_many_states_move_within_a_cap_on_the_process(limit, used):
    script = f"""
import resource, numpy as np, psutil, pytest, flg_nb as flg
law = flg.dynamics(flg.theory.rotation(2).sample(20, 20), steps=2)
law.step(np.ones((5000, 2)))
resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().{used} + 200_000_000,) * 2)
after = law.step(np.ones((150_000, 2)))  # one layer of all these at once would take 230 MB
np.testing.assert_allclose(after[-1], law.step([1, 1]))
assert np.shape(law.simulate(150_000, 2)) == (150_000, 2, 2)
with pytest.raises(flg.InputError, match="GB"):
    law.simulate(10**6, 2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs links, modes and pipes")
def test_writing_follows_a_link_keeps_the_mode_and_spares_a_pipe(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link.png").symlink_to(real)
    with atomic(link) as temporary:
        assert temporary.suffix == ".png"
        temporary.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(flg.InputError, match="pipe"), atomic(pipe):
        pass
    assert pipe.is_fifo()


@pytest.mark.parametrize("name", ["result.nc", "report.html", "summary.png"])
def test_a_report_replaces_no_file_of_another_kind(name, tmp_path, capsys):
    np.save(tmp_path / "x.npy", LONG[:, :300])
    (tmp_path / name).write_text("mine")
    assert main(["analyze", str(tmp_path / "x.npy"), "--out", str(tmp_path)]) == 2
    assert "another kind" in capsys.readouterr().err and (tmp_path / name).read_text() == "mine"


@pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
def test_a_result_of_a_later_format_is_refused():
    later = flg.geometry(LONG[:, :300], estimator="dense").assign_attrs(format_version=np.int64(2))
    report = flg.reporting
    readers = [report.to_text, report.to_html, report.to_frame, report.plot_summary]
    for read in [*readers, lambda result: flg.geometry(LONG[:, :300], normalize=result)]:
        with pytest.raises(flg.InputError, match="format 2.*Upgrade"):
            read(later)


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
    assert not main(["analyze", str(tmp_path / "x.npy"), "--estimator=pairs", "--out", str(out)])
    assert (out / "earlier/law.npz").read_text() == "of other data"
    assert not (out / "law.npz").exists() and (out / "notes.txt").exists()
    (out / "law.npz").write_text("of yet other data")
    assert not main(["analyze", str(tmp_path / "x.npy"), "--estimator=pairs", "--out", str(out)])
    assert (out / "earlier/law.npz").read_text() == "of other data"
    assert (out / "earlier-2/law.npz").read_text() == "of yet other data"


def test_an_adaptive_cluster_may_start_without_workers():
    from distributed import Client, LocalCluster

    states = LONG[0, :400].reshape(20, 20, 2)
    with LocalCluster(n_workers=0, processes=False, dashboard_address=None) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with Client(cluster) as client:
            sent = flg.null_test(states, null="time", n=19, client=client)
    np.testing.assert_allclose(sent.null_high, flg.null_test(states, null="time", n=19).null_high)

"""As a process: logs, Ctrl-C at start-up, what a killed run leaves, and what workers are sent."""

import io
import os
import shutil
import subprocess
import sys
from configparser import ConfigParser
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import cloudpickle
import h5py
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import flg_nb as flg
from flg_nb.core import memory
from flg_nb.core.writing import atomic

ROOT = Path(__file__).parents[1]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and locks")


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


LONG_WORK = """
import sys, time
from flg_nb.core.progress import progress
if sys.argv[1] == "terminal":
    sys.stderr.isatty = lambda: True
with progress(2, "call") as call:
    call.update()
    with progress(2, "work") as work:
        work.update()
        time.sleep(3)
"""


@pytest.mark.parametrize(
    ("stream", "switch", "shown"),
    [("terminal", {}, True), ("terminal", {"TQDM_DISABLE": "1"}, False), ("log", {}, False)],
)
def test_a_bar_is_only_for_whoever_watches(stream, switch, shown):
    others = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}
    done = python(LONG_WORK, stream, env=others | switch, check=True)
    assert "work:  75%" in done.stderr if shown else done.stderr == ""


def test_a_notebook_is_watched():
    from flg_nb.core.progress import is_watched

    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})
    with redirect_stderr(stream()):
        assert is_watched()


# What pip writes as the script `flg`, with Ctrl-C pressed as one module begins to load.
SCRIPT = """
import signal, sys
signal.signal(signal.SIGINT, getattr(signal, sys.argv.pop(1)))
pressed_at = sys.argv.pop(1)
def press(event, details):
    if event == "import" and details[0] == pressed_at:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(press)
from {} import {} as main
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("handler", "module", "expected"),
    [
        ("default_int_handler", "numpy", (130, "flg: interrupted\n")),
        ("default_int_handler", "h5py", (130, "flg: interrupted\n")),  # once it has started
        ("SIG_IGN", "numpy", (0, "")),
    ],
)
def test_ctrl_c_during_start_up(tmp_path, handler, module, expected):
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    entry = settings["DEFAULT"]["console_scripts"].removeprefix("flg=").split(":")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["states"] = np.eye(9)
    done = python(SCRIPT.format(*entry), handler, module, "inspect", tmp_path / "a.h5")
    assert (done.returncode, done.stderr) == expected


@pytest.mark.parametrize(
    "first_use",
    [
        "from flg_nb import *; geometry, InputError",
        "import flg_nb; assert {*dir(flg_nb)} >= {'geometry', 'theory', *flg_nb.__all__}",
        "import flg_nb; flg_nb.paper.geometry.geometry; assert not hasattr(flg_nb, 'absent')",
    ],
)
def test_the_package_has_its_names_however_it_is_first_used(first_use):
    done = python(first_use)
    assert done.returncode == 0, done.stderr


WRITER = """
import sys
from flg_nb.core.writing import atomic
with atomic(sys.argv[1]) as temporary:
    temporary.write_text("theirs")
    print(temporary.parent, flush=True)
    input()
"""


@contextmanager
def writing(path):
    """A process in the middle of writing `path`, and its temporary folder."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as process:
        try:
            yield process, Path(process.stdout.readline().strip())
        finally:
            process.kill()


def write(path):
    with atomic(path) as temporary:
        temporary.write_text("ours")


@posix
def test_a_rerun_clears_what_a_killed_run_left_and_spares_a_live_one(tmp_path):
    with writing(tmp_path / "live.txt") as (live, _):
        with writing(tmp_path / "killed.txt") as (_, left):
            pass
        assert (left / "killed.txt").exists()
        with atomic(tmp_path / "outer.txt") as temporary:
            temporary.write_text("ours")
            write(tmp_path / "inner.txt")
        assert not left.exists()
        live.communicate("\n")
        assert live.returncode == 0
    assert sorted(os.listdir(tmp_path)) == ["inner.txt", "live.txt", "outer.txt"]


@posix
def test_a_rerun_clears_nothing_else(tmp_path, monkeypatch):
    with writing(tmp_path / "elsewhere" / "a.txt") as (_, left):
        pass
    out = tmp_path / "out"
    shutil.copytree(left, out / "renamed" / ".flg-backup")
    shutil.copytree(left, out / "added_to" / left.name)
    (out / "added_to" / left.name / "notes.txt").write_text("mine")
    (out / "unsigned" / left.name).mkdir(parents=True)
    (out / "unsigned" / ".flg-notes").write_text("mine")
    (out / "linked").mkdir()
    (out / "linked" / left.name).symlink_to(left)
    before = set(tmp_path.rglob("*"))
    for folder in out.iterdir():
        write(folder / "a.txt")
    with monkeypatch.context() as patch:
        patch.setattr("platform.node", lambda: "another machine")
        write(left.parent / "a.txt")
    assert before <= set(tmp_path.rglob("*"))
    write(left.parent / "a.txt")
    assert not left.exists()


@pytest.fixture(scope="module")
def cluster():
    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with Client(set_as_default=False, **options) as client:
        yield client


@pytest.fixture
def largest_job(cluster, monkeypatch):
    """Check that an analysis on the cluster gives the local result; return the most bytes sent."""
    sizes, submit = [], cluster.submit

    def measuring(*job, **options):
        sizes.append(len(cloudpickle.dumps(job)))
        return submit(*job, **options)

    def analyse(data, function=flg.geometry):
        options = {"estimator": "pairs", "lag": [1, 2]}
        there = function(data, client=cluster, **options)
        xr.testing.assert_allclose(there, function(data, **options))
        return max(sizes)

    monkeypatch.setattr(cluster, "submit", measuring)
    return analyse


@pytest.fixture
def states(rng, tmp_path):
    values = rng.normal(size=(6, 50, 400))
    np.save(tmp_path / "a.npy", values)
    return values


@pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
@pytest.mark.parametrize("form", ["whole", "view", "written", "npy", "hdf5", "audit"])
def test_a_job_does_not_copy_a_mapped_file(largest_job, states, tmp_path, monkeypatch, form):
    monkeypatch.setattr(memory, "STREAM_BYTES", 1000)
    data = np.load(tmp_path / "a.npy", mmap_mode="r+" if form == "written" else "r")
    if form == "view":
        data = flg.trajectories(data[1:, ::-1, 7:].T, dims="unit,time,trial")
    elif form == "written":
        data[2] *= 3
    elif form == "npy":
        data = flg.load(tmp_path / "a.npy")
    elif form == "hdf5":
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["states"] = states
        data = flg.load(tmp_path / "a.h5")
    assert largest_job(data, flg.audit if form == "audit" else flg.geometry) < states.nbytes / 4


@posix
@pytest.mark.parametrize("case", ["edited", "deleted", "replaced", "shortened", "not shared"])
def test_values_are_sent_if_the_file_would_not_give_them(
    largest_job, cluster, states, tmp_path, monkeypatch, case
):
    data = np.load(tmp_path / "a.npy", mmap_mode="c")
    if case == "edited":
        data[3, 20, 5] = 50
    elif case == "not shared":
        monkeypatch.setattr(cluster, "run", lambda *_: {"worker": None})
    else:
        (tmp_path / "a.npy").unlink()
    if case in ("replaced", "shortened"):
        np.save(tmp_path / "a.npy", states**2 if case == "replaced" else states[:2])
    assert largest_job(data) > states.nbytes

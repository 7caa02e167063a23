"""Every notebook runs, none is skipped unseen, and flg_nb/ is what they export."""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbdev.test
import nbformat
import pytest
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
NOTEBOOKS = sorted(
    path.relative_to(ROOT).as_posix()
    for path in (ROOT / "nbs").rglob("*.ipynb")
    if ".ipynb_checkpoints" not in path.parts
)
MAY_BE_SLOW = {
    "nbs/figures/seeds.ipynb",
    "nbs/figures/published_values.ipynb",
    "nbs/guide/behaviour.ipynb",
    "nbs/guide/benchmark.ipynb",
    "nbs/guide/benchmark_costs.ipynb",
    "nbs/guide/benchmark_laws.ipynb",
    "nbs/guide/benchmark_peers.ipynb",
    "nbs/laws/mechanism/benchmark.ipynb",
    "nbs/guide/coverage.ipynb",
    "nbs/guide/coverage_laws.ipynb",
    "nbs/guide/coverage_noise.ipynb",
    "nbs/guide/coverage_sessions.ipynb",
    "nbs/guide/how_fast.ipynb",
    "nbs/guide/how_it_computes.ipynb",
    "nbs/guide/language_model.ipynb",
    "nbs/guide/law_of_motion.ipynb",
    "nbs/guide/learners.ipynb",
    "nbs/guide/neural_recordings.ipynb",
}
# Imported once, by the process that each notebook's is forked from. Never flg_nb itself.
SLOW_TO_IMPORT = [
    "dask.array",
    "matplotlib.pyplot",
    "nbdev.showdoc",
    "nbdev.test",
    "scipy.signal",
    "scipy.stats",
    "torch._dynamo",
    "xarray",
]


def read(name):
    return json.loads((ROOT / name).read_text(encoding="utf-8"))


def sources(name, kind):
    return ["".join(cell["source"]) for cell in read(name)["cells"] if cell["cell_type"] == kind]


def run_and_end_workers(path):
    """Idle joblib workers would keep the notebook's process alive for five minutes."""
    try:
        passed, seconds = nbdev.test.test_nb(path, skip_flags=["slow"])
        left = [one for one in warnings.filters if one[2].__module__.startswith("flg_nb")]
        assert not left, "a bare nbdev_test would keep these filters for the next notebook"
        return passed, seconds
    finally:
        for worker in multiprocessing.active_children():
            worker.terminate()


def runs(path):
    """Run a notebook as nbdev_test does, in a process of its own so that no state leaks."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_TO_IMPORT)
    with ProcessPoolExecutor(1, mp_context=context) as process:
        passed, seconds = process.submit(run_and_end_workers, path).result()
    return passed and seconds > 0  # a notebook that nbdev skips passes in no time


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_runs(name):
    assert runs(ROOT / name), "the failing cell is in the captured stderr"


def test_a_notebook_can_fail_and_leaves_no_state_to_the_next(tmp_path):
    def notebook(*cells):
        path = tmp_path / "page.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=list(map(new_code_cell, cells))), path)
        return path

    assert runs(notebook("import numpy", "numpy.left_behind = True", "#| slow\nassert False"))
    assert not runs(notebook("import numpy", "numpy.left_behind"))


def test_no_cell_is_skipped_unseen():
    for name in NOTEBOOKS:
        assert not Path(name).name.startswith("_")
        assert read(name)["metadata"]["kernelspec"]["language"] == "python", name
        assert "skip_exec" not in json.dumps(read(name)), name
        for source in sources(name, "code"):
            assert not re.search(r"#\s*\|\s*eval:|nbdev_export\(", source), name
            assert not re.fullmatch(r"#\|\s*exports?\s*", source), f"{name} has an empty cell"
            assert name in MAY_BE_SLOW or not re.search(r"#\s*\|\s*slow", source), name
            directive = re.search(r"^#\s*\|", source, re.MULTILINE)
            assert not directive or directive.start() == 0, f"{name}: a directive must come first"


def test_stored_outputs_are_clean():
    for name in NOTEBOOKS:
        for cell in read(name)["cells"]:
            for output in cell.get("outputs", []):
                assert output["output_type"] != "error" and output.get("name") != "stderr", name
                text = "".join(output.get("text", output.get("data", {}).get("text/plain", "")))
                assert not re.search(r"(?<![\w.])/(home|Users|tmp|root|var|work)/", text), name


def test_links_between_notebooks_resolve():
    for name in NOTEBOOKS:
        for target in re.findall(r"\]\(([^)#:]+\.ipynb)", "\n".join(sources(name, "markdown"))):
            assert (ROOT / name).parent.joinpath(target).exists(), f"{name} links to {target}"


def test_the_site_lists_every_page_for_readers():
    """Plumbing is left out of the sidebar; so are the pages that the two studies link to."""
    names = re.findall(r"[\w/]+\.ipynb", (ROOT / "nbs" / "sidebar.yml").read_text())
    listed = {f"nbs/{name}" for name in names}
    assert len(listed) == len(names) and listed <= set(NOTEBOOKS)
    pages = {name for name in NOTEBOOKS if name.split("/")[1] in ("guide", "figures", "theory")}
    linked = {
        f"nbs/guide/{name}"
        for study in ("benchmark", "coverage")
        for name in re.findall(rf"\(({study}_\w+\.ipynb)", str(read(f"nbs/guide/{study}.ipynb")))
    }
    assert pages - listed - linked == {"nbs/theory/population.ipynb"}
    assert len(listed) <= 70, "merge pages, or link the new one from a listed page"


def test_the_library_matches_the_notebooks(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "settings.ini", tmp_path)
    for init in (ROOT / "flg_nb").rglob("__init__.py"):
        (tmp_path / init.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(init, tmp_path / init.relative_to(ROOT))
    environment = {name: value for name, value in os.environ.items() if name != "IN_TEST"}
    subprocess.run([BIN / "nbdev_export"], cwd=tmp_path, env=environment, check=True)

    def modules(root):
        return {p.relative_to(root): p.read_text("utf-8") for p in (root / "flg_nb").rglob("*.py")}

    ours, exported = modules(ROOT), modules(tmp_path)
    stale = [
        str(path) for path in ours.keys() | exported.keys() if ours.get(path) != exported.get(path)
    ]
    assert not stale, "run `make export`"


def test_the_reference_lists_every_public_name():
    pinned = json.loads((ROOT / "tests" / "fixtures" / "signatures.json").read_text())
    public = re.findall(
        r"^flg_nb\.(?:theory\.|experiments\.|reporting\.)?(\w+)$", "\n".join(pinned), re.M
    )
    (output,) = read("nbs/reference.ipynb")["cells"][-1]["outputs"]
    listed = re.findall(r"^\| \[?`(\w+)`", "".join(output["data"]["text/markdown"]), re.M)
    assert sorted(listed) == sorted(public), "run `make execute NOTEBOOKS=nbs/reference.ipynb`"

"""The command line: what it prints and writes, and how it fails."""

import html
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.reporting import arguments
from flg_nb.reporting.cli import main
from flg_nb.reporting.console import LAW_FILES, REPORT_FILES
from flg_nb.theory import rotation

QUICK = "--estimator pairs --confidence none"


@pytest.fixture
def flg_says(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds slow.npy and fast.npy: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    np.save("slow.npy", rotation(4, angle=0.2).sample(10, 15))
    np.save("fast.npy", rotation(2, angle=0.9).sample(10, 15))
    return lambda line, *more: (main([*line.split(), *map(str, more)]), *capsys.readouterr())


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_every_option_is_a_flag():
    def options(function):
        parameters = inspect.signature(function).parameters.values()
        return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}

    assert options(flg.load) == set(arguments.READING)
    assert options(flg.prepare) - set(arguments.READING) == set(arguments.PREPARING)
    assert options(flg.audit) == {"dt", "client", *arguments.ANALYSING, *arguments.KEEPING}
    only_in_python = {"of", "inputs", "input_delay", "history"}  # `flg explain` gives budgets
    assert options(flg.compare) - only_in_python == {
        "dt",
        "client",
        "robustness",
        *arguments.ANALYSING,
    }


def test_analyze_prints_and_writes_the_audit(flg_says):
    status, out, err = flg_says("analyze slow.npy --dt 0.5 --out deep/out")
    assert status == 0 and err.count("warning: Smoothing inflates") == 1
    assert {*os.listdir("deep/out")} == {*REPORT_FILES, *LAW_FILES, "timescales.nc"}
    with pytest.warns(flg.SmoothingWarning):
        expected = flg.audit(np.load("slow.npy"), dt=0.5)
    saved = xr.load_dataset("deep/out/result.nc")
    xr.testing.assert_allclose(saved.transport, expected.transport)
    asked = ["How fast", "What moves them?", "By what mech", "Is it more", "How do the estim"]
    assert sorted(asked, key=out.index) == asked and "In full" not in out
    in_full = flg.reporting.to_text(saved)
    for name in ("epsilon", "transport", "spread", "coherent", "circulation", "omega_max"):
        assert f"{expected[name].sel(estimator='dense').item():.7g}" in in_full
    assert f"[{saved.pair_transport_low[0].item():.4g}, " in in_full
    assert not re.search(r"\d\.\d{5}", out)


def test_the_terminal_and_the_page_give_the_same_answers(flg_says):
    out = flg_says("compare slow.npy fast.npy --estimator pairs --budget --out out")[1]
    page = html.unescape(Path("out/report.html").read_text("utf-8"))
    sections = re.findall(r"<section><h2>(.*?)</h2>\s*<p>(.*?)</p>", page)
    printed = " ".join(out.split())
    left_out = [question for question, answer in sections if answer not in printed]
    assert len(sections) == 8
    assert left_out == ["By what mechanism?", "How do the estimators compare?"]  # neither was run


def test_flags_reach_the_library(flg_says):
    np.save("metric.npy", np.diag([1.0, 2.0]))
    status, out, _ = flg_says(
        f"analyze slow.npy {QUICK} --json --lag 1,2 --normalize none --components 2 --crop -0.5:12 "
        "--windows a=0:5 --windows b=5: --by window --metric metric.npy"
    )
    windows = {"a": "0:5", "b": "5:"}
    data = flg.prepare(np.load("slow.npy"), components=2, crop="-0.5:12", windows=windows)
    options = {"lag": [1, 2], "normalize": None, "by": "window", "metric": [1, 2]}
    expected = flg.geometry(data, estimator="pairs", **options).transport
    rows = strict(out)["results"]
    assert status == 0 and len(rows) == 4 and rows[0]["fraction"] is None
    for row in rows:
        assert row["transport"] == pytest.approx(expected.sel(lag=row["lag"], window=row["window"]))


def test_a_frozen_system_in_every_output(flg_says, rng):
    np.save("frozen.npy", rng.normal(size=(8, 1, 3)).repeat(6, axis=1))
    status, out, _ = flg_says("analyze frozen.npy --json --out out")
    found = strict(out)
    assert status == 0 and found["results"][0]["inflation"] is None
    assert any("do not move" in message for message in found["warnings"])
    assert "do not move" in Path("out/report.html").read_text(encoding="utf-8")


def test_compare(flg_says):
    status, out, _ = flg_says(
        "compare slow.npy fast.npy --no-robustness --learner ridge --json --out out"
    )
    gap = {(row["system"], row["system_"]): row for row in strict(out)["differences"]}
    assert status == 0 and gap["fast", "slow"]["pair_transport_difference_low"] > 0
    assert "fast is above slow" in Path("out/report.html").read_text(encoding="utf-8")


def test_the_slow_parts_are_flags(flg_says):
    status, out, _ = flg_says(f"analyze fast.npy {QUICK} --budget --nulls --json --out out")
    found, page = strict(out), Path("out/report.html").read_text("utf-8")
    assert status == 0 and sum(row["share"] for row in found["budget"]) == pytest.approx(1)
    assert len(found["nulls"]) == xr.load_dataset("out/nulls.nc").p.size == 8
    assert "more than under the null" in page and "--nulls" not in page and "--budget" not in page


def test_inspect_ends_with_a_command_that_works(flg_says):
    table = pd.DataFrame(np.load("slow.npy")[0], columns=list("abcd")).assign(
        time=np.arange(15) / 4
    )
    table.to_csv("table.csv", index=False)
    command = flg_says("inspect table.csv")[1].splitlines()[-1].strip()
    status, out, _ = flg_says(f"{command.removeprefix('flg')} {QUICK} --json")
    assert status == 0 and strict(out)["settings"]["dt"] == 0.25


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyse slow.npy", "invalid choice"),
        ("analyze", "FILE"),
        ("analyze absent.npy", "absent.npy"),
        ("analyze slow.npy --bandwith 2", "Did you mean --bandwidth"),
        ("analyze slow.npy --lag 1.5", "expected 1, or 1,2,4"),
        ("analyze slow.npy --lag -1", "largest usable lag"),
        ("analyze slow.npy --dt nan", "above 0"),
        ("analyze slow.npy --by phase --json", "Valid choices"),
        ("analyze slow.npy --normalize whitten", "whiten"),
        ("analyze slow.npy --bandwidth 1 --epsilon 1", "not both"),
        ("analyze slow.npy --confidence 95", "between 0 and 1"),
        ("analyze slow.npy --metric absent.npy", "absent.npy"),
        ("analyze slow.npy --metric a,b", "list of numbers"),
        ("analyze slow.npy --windows 0:3", "NAME=START:STOP"),
        ("analyze slow.npy --windows a=0:3 --windows a=3:", "one name"),
        ("analyze absent.npy --out slow.npy/sub", "not a folder"),
        ("analyze slow.npy --out=", "--out is empty"),
        ("demo --out slow.npy", "not a folder"),
        ("compare slow.npy ./slow.npy", "different files"),
        ("compare slow.npy absent.npy", "absent.npy"),
        ("reproduce phases", "--out"),
        ("reproduce phase --out out", "Did you mean 'phases'"),
        ("reproduce phases --jobs 0 --out out", "--jobs"),
    ],
)
def test_a_mistake_gives_one_message(flg_says, line, message):
    status, out, err = flg_says(line)
    assert (status, out) == (2, "") and err.startswith("flg: error: ") and message in err
    assert err.count("\n") == 1 and sorted(os.listdir()) == ["fast.npy", "slow.npy"]


def test_an_input_is_never_overwritten(flg_says):
    flg.trajectories(np.load("slow.npy")).to_xarray().to_netcdf("result.nc", engine="h5netcdf")
    before = Path("result.nc").read_bytes()
    status, _, err = flg_says("analyze result.nc --out .")
    assert status == 2 and "would change the input" in err
    assert Path("result.nc").read_bytes() == before


def test_an_interrupted_write_keeps_the_earlier_files(flg_says, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    xr.Dataset(attrs={"flg_nb_version": "earlier"}).to_netcdf("result.nc")
    before = Path("result.nc").read_bytes()
    monkeypatch.setattr("flg_nb.reporting.console.as_html", lambda *args, **kwargs: "")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", interrupt)
    assert flg_says(f"analyze slow.npy {QUICK} --out .") == (130, "", "flg: interrupted\n")
    assert Path("result.nc").read_bytes() == before and len(os.listdir()) == 3


def test_help_and_analysis_load_nothing_heavy(flg_says):
    script = """
import contextlib, sys
from flg_nb.reporting.cli import main
for command in ["", "demo", "inspect", "analyze", "compare", "reproduce"]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
assert not {"torch", "matplotlib", "scipy", "jinja2"} & set(sys.modules)
assert main("analyze slow.npy --confidence none --learner ridge".split()) == 0
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()


def test_demo(flg_says, monkeypatch):
    one = {"gru": flg.experiments.example_networks()["gru"]}
    monkeypatch.setattr(flg.experiments, "example_networks", lambda: one)
    status, out, _ = flg_says("demo --out out")
    fraction = xr.load_dataset("out/result.nc").fraction.sel(system="gru")
    assert status == 0 and f"{fraction.sel(estimator='exact').item():.3g}" in out
    assert fraction.sel(estimator="exact") > 2 * fraction.sel(estimator="dense")
    for folder in (Path("out"), Path("out/spikes")):
        share = xr.load_dataset(folder / "budget.nc").share.sel(source="state").item()
        assert f"{share:.0%}" in out
        assert f"predicts {share:.0%}" in (folder / "report.html").read_text("utf-8")
    assert "8 attractors" in out and "8 attractors" in Path("out/flip_flop/report.html").read_text(
        "utf-8"
    )
    assert "only where phase is write" in Path("out/report.html").read_text("utf-8")


def test_reproduce(flg_says):
    status, out, _ = flg_says("reproduce affine --out out")
    assert status == 0 and sorted(os.listdir("out")) == ["affine.nc", "affine.png"]
    table = flg.experiments.beside_published(xr.load_dataset("out/affine.nc"))
    assert "published" in out and f"{table.ours.iloc[-1]:.4g}" in out
    assert "inputs chosen" in out and "None of these 28 published numbers is counted" in out


def test_motor_cortex(flg_says, public_data):
    file = public_data / "churchland2012_tme_exampleData.mat"
    line = "analyze --variable dataTensor --dims time,unit,trial --dt 0.01 --confidence none"
    status, out, _ = flg_says(line, "--json", file)
    printed = next(row for row in strict(out)["results"] if row["estimator"] == "dense")
    assert status == 0 and "166-fold" in printed["verdict"]
    expected = {"epsilon": 0.4755181, "transport": 84.28196, "pair_transport": 0.5072012}
    assert {name: printed[name] for name in expected} == pytest.approx(expected, rel=1e-6)

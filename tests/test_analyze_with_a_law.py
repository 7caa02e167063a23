"""`flg analyze` fits one law unasked, leads with it, and takes several files as sessions."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from test_sessions import session

import flg_nb as flg
from flg_nb.laws.noisy import fitting
from flg_nb.reporting.cli import main


@pytest.fixture
def analyze(tmp_path, monkeypatch, capsys):
    """Run the command beside a.npz, b.npz and c.npz; c has other cues than a."""
    monkeypatch.chdir(tmp_path)
    for seed, (name, cues) in enumerate({"a": "ab", "b": "ab", "c": "cd"}.items()):
        counts = np.asarray(session(24, 14 + seed, seed, cues=cues)[1])
        np.savez(name, counts=counts, cue=np.resize(list(cues), 24), block=np.arange(24) // 12)

    def run(line, status=0):
        reading = "--variable counts --dims trial,time,unit --confidence none"
        assert main(["analyze", *line.split(), *reading.split()]) == status
        out, err = capsys.readouterr()
        return " ".join((err if status else out).split())

    return run


@pytest.fixture
def fits(monkeypatch):
    """The recordings that were fitted by themselves."""
    found, fit = [], fitting.fit_law
    monkeypatch.setattr(fitting, "fit_law", lambda one, how: found.append(one) or fit(one, how))
    return found


@pytest.fixture
def saved(monkeypatch):
    """The figures that were written, without their pixels."""
    found, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure,
        "savefig",
        lambda one, to, **_: found.append(one) or save(Figure((1, 1)), to, format="png"),
    )
    return found


def test_one_law_answers_and_its_trials_come_first(analyze, fits, saved):
    out = analyze("a.npz --labels block,cue --out out")
    assert len(fits) == 1 and flg.Dynamics.load("out/law.npz").score["rank"] == 2
    assert out.index("come to rest at one point") < out.index("On held-out data")
    assert "Verdict" not in out
    for figure in (saved[0], saved[-1]):  # the page's first, and summary.png
        (key,) = [ax.get_legend() for ax in figure.axes if "denoised" in ax.get_title()]
        assert [text.get_text() for text in key.get_texts()] == ["a", "b"]


def test_files_are_sessions_that_share_a_law_by_their_condition(analyze, fits, saved):
    found = json.loads(analyze("a.npz b.npz --labels block,cue --json --out out"))
    assert not fits and all(row["shares_the_law"] for row in found["law_score"])
    assert "matched by cue, share one law" in Path("out/report.html").read_text("utf-8")
    assert flg.Dynamics.load("out/law.npz").score.system.values.tolist() == ["a", "b"]


def test_sessions_that_cannot_share_are_fitted_apart(analyze, fits):
    out = analyze("a.npz c.npz --labels cue")
    assert len(fits) == 2 and "has its own law" in out and "no condition in common" in out


def test_a_law_that_is_refused_costs_only_its_section(analyze):
    np.savez("short", counts=flg.theory.rotation(2).sample(6, 8))
    out = analyze("short.npz --estimator dense")
    assert "too few to fit a law" in out and "Transport is" in out
    assert "too few to fit a law" in analyze("short.npz --estimator dense --dynamics", status=2)
    np.savez("wide", counts=flg.theory.rotation(514).sample(6, 20))
    assert "Add --dynamics" in analyze("wide.npz --estimator dense --noise none")


def test_mistakes_with_sessions(analyze):
    assert "two or more files" in analyze("a.npz --shared cue", status=2)
    assert "--labels" in analyze("a.npz b.npz --shared cue", status=2)
    assert "different files" in analyze("a.npz ./a.npz", status=2)

"""A call with no options is right, and every function chooses alike."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import flg_nb as flg
from flg_nb import theory
from flg_nb.laws.noisy import fitting
from flg_nb.reporting.cli import main

FLOW = flg.experiments.example_flow("Van der Pol", 50, 30)


def state_share(budget):
    return budget.signal_share.sel(source="state")


def noise_in(result):
    return json.loads(result.attrs["settings"])["noise"]


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], fitting.fit_law
    monkeypatch.setattr(fitting, "fit_law", lambda *given: calls.append(1) or fit(*given))
    return calls


def test_every_way_to_f_gives_the_same_number_from_one_fit_a_call(fits):
    halves = flg.trajectories(FLOW.counts, coords={"half": ("time", np.arange(50) // 25)})
    budget = flg.explain(halves, lag=[1, 2], by="half", confidence=None)
    assert len(fits) == 1 and noise_in(budget) == "poisson"
    np.testing.assert_allclose(state_share(budget).sel(lag=1), FLOW.state_share, atol=0.08)
    by_law = flg.explain(flg.dynamics(halves), lag=[1, 2], by="half", confidence=None)
    np.testing.assert_allclose(by_law.share, budget.share)
    motion = flg.geometry(halves, lag=[1, 2], by="half")
    assert motion.estimator == "latent"
    np.testing.assert_allclose(motion.fraction, state_share(budget))


def test_the_command_line_fits_one_law_for_the_whole_report(fits, tmp_path, capsys):
    np.save(tmp_path / "a.npy", FLOW.counts)
    line = f"analyze {tmp_path}/a.npy --estimator pairs --budget --dynamics --out {tmp_path}/out"
    assert main([*line.split(), "--confidence", "none"]) == 0
    assert len(fits) == 1 and "signal's motion" in capsys.readouterr().out


def test_each_system_of_a_comparison_gets_what_it_would_get_alone(fits):
    systems = {"counts": FLOW.counts, "hidden": FLOW.hidden}
    table = flg.compare(systems, learner="ridge")
    assert len(fits) == 1 and noise_in(table) == ["poisson", None]
    assert table.estimator.values.tolist() == ["latent", "crossfit"]
    assert table.noise_share[0] > 0.8 and table.noise_share[1] == 0
    assert "signal_fraction" in flg.reporting.to_text(table)
    budgets = flg.compare(systems, of="budget", learner="ridge")
    np.testing.assert_allclose(state_share(budgets), table.fraction)


def test_the_estimator_follows_the_data_and_the_options():
    frozen = theory.frozen_cloud(12).sample(30, 20)
    assert flg.geometry(frozen).transport == 0
    with pytest.warns(flg.SmoothingWarning):
        assert flg.geometry(frozen, bandwidth=1).estimator == "dense"
    branched = flg.experiments.branched_states(flg.experiments.example_networks()["elman"])
    assert flg.geometry(branched).estimator == "exact"


def test_geometry_and_explain_give_f_one_interval():
    states = theory.rotation(4).sample(30, 30)
    motion = flg.geometry(states, learner="ridge", confidence=0.95)
    state = flg.explain(states, learner="ridge").sel(source="state")
    for end in ("", "_low", "_high"):
        np.testing.assert_allclose(motion[f"fraction{end}"], state[f"share{end}"], atol=1e-6)


def test_clean_chaos_that_forgets_at_once_is_not_noise(rng):
    maps = rng.uniform(-1, 1, (40, 30, 6))
    for time in range(1, 30):
        maps[:, time] = 1 - 2 * maps[:, time - 1] ** 2
    budget = flg.explain(maps, learner="ridge")
    assert noise_in(budget) is None and state_share(budget) > 0.9


def test_counts_in_windows_that_overlap_get_no_budget(rng):
    windows = lfilter(np.ones(4), 1, rng.poisson(0.5, (60, 43, 12)), axis=1)[:, 3:]
    with pytest.warns(flg.SupportWarning, match="overlap"):
        assert flg.explain(windows).share.isnull().all()


def test_workers_fit_the_same_laws():
    distributed = pytest.importorskip("distributed")
    systems = {"a": FLOW.counts[:25], "b": FLOW.counts[25:]}
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        law = flg.dynamics(systems, client=client, steps=4)
        there = flg.explain(law, client=client, confidence=None)
    here = flg.explain(flg.dynamics(systems, steps=4), confidence=None)
    np.testing.assert_allclose(there.share, here.share, atol=1e-6)

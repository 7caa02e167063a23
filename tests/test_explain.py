"""The budget of motion against closed forms, and at its edges."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.linalg import solve_discrete_lyapunov

import flg_nb as flg
from flg_nb.reporting.cli import main
from flg_nb.theory.budget import linear_budget

A = flg.theory.rotation(3, angle=0.6, decay=0.85).update
B = np.array([[0.6, 0.0], [0.2, 0.4], [0.0, -0.5]])
Q = 0.15 * np.eye(3)


def driven(memory, n_trials=150):
    """States, the inputs read on the way to them, and the system of (state, next input)."""
    update = np.block([[A, B], [np.zeros((2, 3)), memory * np.eye(2)]])
    noise = np.diag([*Q.diagonal(), *[1 - memory**2] * 2])
    system = flg.theory.LinearGaussian(update, noise)
    both = system.sample(n_trials, 41, random_state=5)
    return both[:, 1:, :3], both[:, :-1, 3:], system


def truth(system, lag):
    """At lag 2 the two inputs act as one of twice the width."""
    if lag == 1:
        return linear_budget(A, B, Q, system.covariance)
    ahead = np.vstack([np.eye(5), system.update[3:]])
    joint = ahead @ system.covariance @ ahead.T
    joint[5:, 5:] += system.noise[3:, 3:]
    return linear_budget(A @ A, np.hstack([A @ B, B]), A @ Q @ A.T + Q, joint)


def shares(result):
    return result.share.to_series().to_dict() | {"inputs_alone": float(result.inputs_alone)}


def explain(data, **options):
    return flg.explain(data, learner="ridge", **options)


@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_linear_systems_at_two_lags(memory):
    states, inputs, system = driven(memory)
    result = explain(states, inputs=inputs, lag=[1, 2], history=1)
    np.testing.assert_allclose(result.share.sum("source"), 1)
    assert ((result.share_low <= result.share) & (result.share <= result.share_high)).all()
    for lag in (1, 2):
        expected = truth(system, lag) | {"noise": 0, "history": 0}
        assert shares(result.sel(lag=lag)) == pytest.approx(expected, abs=0.03)


def test_useless_inputs_get_nothing(rng):
    states = driven(0.0)[0]
    inputs = {"hum": rng.normal(size=(150, 40, 5)), "day": ("trial", rng.choice(list("abc"), 150))}
    found = shares(explain(states, inputs=inputs))
    assert found["inputs"] < 0.005 and found["inputs_alone"] < 0.005


def test_inputs_stored_one_step_early_are_pointed_out():
    states, inputs, _ = driven(0.0)
    early = explain(states[:, :-1], inputs=inputs[:, 1:])
    assert shares(early)["inputs"] < 0.005
    assert "Check the inputs' timing" in early.verdict.item()
    assert "Check the inputs' timing" not in explain(states, inputs=inputs).verdict.item()
    assert "Check the inputs' timing" not in explain(states).verdict.item()
    per_trial = {"day": ("trial", ["first", "second"] * 75)}
    assert "Check the inputs' timing" not in explain(states, inputs=per_trial).verdict.item()


def test_the_report_points_out_early_inputs_beside_the_budget():
    states, inputs, _ = driven(0.0)
    audit = flg.audit(states, estimator="pairs")
    early = explain(states[:, :-1], inputs=inputs[:, 1:])
    in_time = explain(states, inputs=inputs)
    with_a_gap = explain(states, inputs=inputs, lag=[1]).reindex(lag=[1, 2])
    for budget, hinted in [(early, True), (in_time, False), (with_a_gap, False)]:
        unfolded = flg.reporting.to_html(audit, budget=budget).partition("<details>")[0]
        assert ("Pass input_delay=1" in unfolded) == hinted


def second_order():
    """x' = 1.5 x − 0.8 x_before + ξ in two units, and its shares."""
    update = np.array([[1.5, -0.8], [1, 0]])
    covariance = solve_discrete_lyapunov(update, np.diag([1.0, 0]))
    system = flg.theory.LinearGaussian(np.kron(update, np.eye(2)), [1, 1, 0, 0])
    energy = 2 * (covariance[0, 0] - covariance[0, 1])
    state = energy / (4 * covariance[0, 0])
    expected = {"state": state, "history": 1 - state - 1 / energy, "unexplained": 1 / energy}
    return system.sample(150, 40, random_state=5)[..., :2], expected


def test_a_second_order_system_gains_from_its_past():
    states, expected = second_order()
    result = explain(states, history=1)
    assert {name: shares(result)[name] for name in expected} == pytest.approx(expected, abs=0.03)
    assert "not a whole state" in result.verdict.item() and result.n_scored == 150 * 38


@pytest.mark.parametrize("case, size", [("driven at lag 2", 1.0), ("second order", 1.0)])
def test_through_measurement_noise(rng, case, size):
    lag, inputs = 2 if "lag" in case else 1, None
    if case == "second order":
        latent, expected = second_order()
    else:
        latent, inputs, system = driven(0.8)
        expected = truth(system, lag) | {"history": 0}
    signal = latent @ (3 * np.linalg.qr(rng.normal(size=(40, latent.shape[-1])))[0].T)
    energy = ((signal[:, lag:] - signal[:, :-lag]) ** 2).sum(axis=-1).mean()
    noise = 80 * size**2 / (energy + 80 * size**2)
    seen = signal + size * rng.normal(size=signal.shape)
    result = flg.explain(seen, inputs=inputs, history=1, lag=lag)
    expected = {name: (1 - noise) * value for name, value in expected.items()} | {"noise": noise}
    assert {name: shares(result)[name] for name in expected} == pytest.approx(expected, abs=0.03)
    assert (result.share_high - result.share_low > 0).sel(source=["noise", "state"]).all()
    assert "fitted law" in result.verdict.item()


@pytest.mark.parametrize("arch", ["elman", "gru"])
def test_trained_networks_in_the_write_phase(arch):
    states = flg.experiments.branched_states(flg.experiments.example_networks()[arch])
    phase = states.to_xarray()["phase"]
    states = states.label(phase=phase.where(phase == "write", ""))
    exact = flg.geometry(states, estimator="exact", by="phase").fraction.item()
    found = shares(explain(states, by="phase").squeeze("phase"))
    assert abs(found["state"] - exact) < 0.03 and found["unexplained"] < 0.03


def test_known_inputs_are_not_credited_to_the_state():
    inputs = torch.randn(40, 20, 4, generator=torch.Generator().manual_seed(0))
    branched = flg.branch(lambda u, h: u + 0 * h, inputs, {}, initial=torch.zeros(4))
    verdict = flg.audit(branched, estimator="exact").verdict.item()
    assert "taken as known in 100%" in verdict and "follows from the state" not in verdict
    found = shares(explain(branched))
    assert found["inputs"] == pytest.approx(0.5, abs=0.03) and found["unexplained"] < 1e-3


def test_pairs_with_a_gap_in_their_context_are_not_scored():
    states, inputs, _ = driven(0.0, 20)
    states[:, 10] = np.nan
    result = explain(states, inputs=inputs, lag=2, history=1)
    assert result.n_pairs == 20 * 36 and result.n_scored == 20 * 33


def test_what_cannot_be_answered():
    states = driven(0.0, 20)[0]
    with pytest.warns(flg.SupportWarning, match="fewer than six"):
        result = flg.explain(states, noise="independent")
    assert result.share.isnull().all() and "cannot be told" in flg.reporting.to_html(result)
    assert explain(np.repeat(states[:, :1], 9, axis=1)).verdict == "The states do not move."
    with pytest.warns(flg.SupportWarning, match="no pair with all"):
        by_time = explain(states[:, :4], by="time", history=1)
    assert by_time.share.notnull().all("source").values.tolist() == [False, True, True]
    with pytest.raises(flg.InputError, match="history=50 needs trials"):
        explain(states, history=50)
    with pytest.raises(flg.InputError, match=r"\(20, 39\).*\(20, 40, 3\)"):
        explain(states, inputs=np.zeros((20, 39)))


def test_from_the_shell(tmp_path, capsys):
    states, inputs, system = driven(0.0, 60)
    values = np.concatenate([states, inputs], axis=-1).reshape(-1, 5)
    table = pd.DataFrame(values, columns=["a", "b", "c", "push", "pull"])
    table.assign(trial=np.arange(len(table)) // 40).to_csv(tmp_path / "a.csv", index=False)
    line = (
        f"explain {tmp_path}/a.csv --inputs push,pull --learner ridge --json --out {tmp_path}/out"
    )
    assert main(line.split()) == 0
    found = {row["source"]: row["share"] for row in json.loads(capsys.readouterr().out)["results"]}
    assert found["inputs"] == pytest.approx(truth(system, 1)["inputs"], abs=0.03)
    stored = xr.load_dataset(tmp_path / "out" / "result.nc")
    assert "The inputs add" in flg.reporting.to_text(stored)
    assert "ridge regression" in (tmp_path / "out" / "report.html").read_text("utf-8")

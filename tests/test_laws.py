"""`dynamics`: what a law gets right, what it refuses, and that it opens again."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import flg_nb as flg
from flg_nb import reporting, theory
from flg_nb.reporting.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.SmoothingWarning")


def turning(n_trials=60, n_steps=40, n_units=20, seed=0):
    """A rotation by 0.5 that keeps 0.9, and the drives of some units."""
    hidden = theory.rotation(2, angle=0.5, decay=0.9).sample(n_trials, n_steps, random_state=seed)
    return hidden @ (0.5 * np.random.default_rng(0).normal(size=(2, n_units)))


def with_noise(drives, seed=1):
    return drives + 0.6 * np.random.default_rng(seed).normal(size=drives.shape)


def assert_turns(law, atol=0.04):
    """The slope at the centre, without the refits that `fixed_points` would make."""
    slope = (law.step(0.3 * np.eye(2)) - law.step(-0.3 * np.eye(2))) / 0.6
    value = np.linalg.eigvals(slope)[0]
    np.testing.assert_allclose([abs(value), abs(np.angle(value))], [0.9, 0.5], atol=atol)


@pytest.fixture(scope="module")
def gaussian():
    coords = {"unit": [f"u{i}" for i in range(20)], "side": ("trial", ["left", "right"] * 30)}
    data = flg.trajectories(100 + 7 * with_noise(turning()), dt=0.1, coords=coords)
    return flg.dynamics(data, noise="independent")


@pytest.fixture(scope="module")
def driven():
    """Clean states, pushed by a number and by a category."""
    rng = np.random.default_rng(0)
    push, cue = rng.normal(size=(80, 30)), np.array(["up", "down"] * 40)
    states = rng.normal(size=(80, 30, 2))
    for step in range(1, 30):
        pushes = np.column_stack([push[:, step], np.where(cue == "up", 0.5, -0.5)])
        states[:, step] = 0.5 * states[:, step - 1] + pushes + 0.2 * states[:, step]
    inputs = {"push": push, "cue": ("trial", cue)}
    return flg.dynamics(flg.trajectories(states, inputs=inputs), steps=100)


def test_gaussian_units_give_the_rotation_and_one_attractor(gaussian):
    points = gaussian.fixed_points()
    assert points.fixed.values.tolist() == [True] and points.n_unstable == 0
    np.testing.assert_allclose(points.frequency, 0.5 / (2 * np.pi * 0.1), rtol=0.08)
    np.testing.assert_allclose(points.modulus, 0.9, atol=0.04)
    np.testing.assert_allclose(gaussian.step(points.position), points.position, atol=1e-6)
    assert "no clear sign that the dynamics are nonlinear" in gaussian.score.verdict.item()


def test_the_signal_is_in_the_recorded_units_and_keeps_the_labels(gaussian):
    assert np.std(np.asarray(gaussian.signal) - (100 + 7 * turning())) < 7 * 0.6 / 2.5
    signal, states = gaussian.signal.to_xarray(), gaussian.states.to_xarray()
    assert signal.unit[3] == "u3" and states.side[1] == "right" and states.attrs["dt"] == 0.1


def test_the_budget_of_a_linear_law_is_the_closed_form(gaussian):
    budget = flg.explain(gaussian, lag=[1, 3])
    for lag in (1, 3):
        kept = 0.9**lag * np.exp(0.5j * lag)
        truth = abs(1 - kept) ** 2 / (2 - 2 * kept.real)
        found = budget.sel(source="state", lag=lag)
        assert abs(found.signal_share - truth) < 0.04
        assert found.signal_share_low < truth < found.signal_share_high
    moved = np.mean(np.diff(turning(), axis=1) ** 2)
    assert abs(budget.share.sel(source="noise", lag=1) - 0.72 / (0.72 + moved)) < 0.02
    assert "with a Gaussian posterior" in reporting.methods_paragraph(budget)
    assert "fitted law of motion" in reporting.to_html(budget)


def test_results_survive_netcdf(gaussian, tmp_path):
    for result in (gaussian.score, gaussian.fixed_points(), flg.explain(gaussian, by="side")):
        result.to_netcdf(tmp_path / "result.nc", engine="h5netcdf")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), result)


def test_posterior_means_have_their_own_transport_and_no_budget(gaussian):
    with pytest.warns(flg.SmoothingWarning, match="smoother"):
        flg.geometry(gaussian.states, estimator="pairs")
    with pytest.warns(flg.FlgWarning, match="explain.law"):
        assert flg.explain(gaussian.states).share.isnull().all()


def test_new_trials_are_inferred_whatever_the_order_of_units(gaussian):
    drives, names = turning(5, 25, seed=7), [f"u{i}" for i in range(20)]
    seen = 100 + 7 * with_noise(drives)
    states = np.asarray(gaussian.infer(seen))
    assert np.linalg.lstsq(states.reshape(-1, 2), drives.reshape(-1, 20))[1].sum() < 0.15 * np.sum(
        drives**2
    )
    reordered = flg.trajectories(seen[..., ::-1], coords={"unit": names[::-1]})
    np.testing.assert_allclose(np.asarray(gaussian.infer(reordered)), states)
    with pytest.raises(flg.InputError, match="20 units"):
        gaussian.infer(seen[..., :5])
    with pytest.raises(flg.InputError, match="steps of 0.1"):
        gaussian.infer(flg.trajectories(seen, dt=0.2))


def test_new_trials_may_lack_units_and_still_get_the_signal_of_all(gaussian):
    drives, names = turning(20, 25, seed=7), [f"u{i}" for i in range(20)]
    seen = 100 + 7 * with_noise(drives)
    half = flg.trajectories(seen[..., ::2], coords={"unit": names[::2]})
    signal = gaussian.infer(half, signal=True)
    assert signal.to_xarray().unit.values.tolist() == names
    missed = (np.asarray(signal) - 100)[..., 1::2] / 7 - drives[..., 1::2]
    assert missed.var() < 0.15 * drives[..., 1::2].var()
    seen[..., 1::2] = np.nan
    np.testing.assert_allclose(np.asarray(gaussian.infer(seen, signal=True)), np.asarray(signal))
    with pytest.raises(flg.InputError, match="does not know the units"):
        gaussian.infer(flg.trajectories(seen[..., :1], coords={"unit": ["other"]}))


def test_counts_are_scored_in_bits_per_spike_beside_their_rivals():
    """Half of the variance is each side's own time course. No prediction beats the true rates."""
    side = np.array([1, -1] * 40)
    course = np.sin(np.arange(40) / 6)[:, None] * np.linspace(-0.8, 0.8, 20)
    rates = np.exp(turning(80) + side[:, None, None] * course)
    counts = np.random.default_rng(0).poisson(rates)
    score = flg.dynamics(counts, noise="poisson", coords={"side": ("trial", side)}).score
    hidden, true = counts[..., 1::4], rates[..., 1::4]
    most = np.sum(hidden * np.log2(true / true.mean(axis=(0, 1)))) / hidden.sum()
    bits = score.bits_per_spike.to_series()
    assert 0 < bits["mean time course"] < bits["smoothing"] < bits["law"]
    assert 0.7 * most < bits["law"] < 1.2 * most  # they are of other trials than `most` is
    assert "bits per spike" in score.verdict.item() and "of each side" in score.verdict.item()


def test_simulation_has_the_size_of_the_states_and_follows_its_seed(gaussian):
    new = np.asarray(gaussian.simulate(200))
    assert new.shape == (200, 40, 2) and abs(new[..., 0].std() - 1) < 0.15
    np.testing.assert_array_equal(np.asarray(gaussian.simulate(200)), new)
    assert not np.allclose(np.asarray(gaussian.simulate(200, random_state=1)), new)
    quiet = np.asarray(gaussian.simulate(n_steps=3, start=[1, 0], noise=False))
    np.testing.assert_allclose(quiet[0, 2], gaussian.step(gaussian.step([1, 0])))


def test_ragged_trials_with_missing_steps_and_a_silent_unit():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(turning(80))).astype(float)
    counts[..., 4] = 0
    counts[rng.random((80, 40)) < 0.1] = np.nan
    trials = [trial[: rng.integers(10, 41)] for trial in counts]
    with warnings.catch_warnings(action="ignore", category=flg.DataWarning):
        law = flg.dynamics(flg.trajectories(trials, missing="drop"), noise="poisson")
    assert_turns(law, atol=0.06)
    assert np.nanmax(np.asarray(law.signal)[..., 4]) < 0.01


def test_one_long_recording_of_overdispersed_counts_and_its_rank():
    rates = np.exp(turning(1, 4000)[0])
    counts = np.random.default_rng(0).negative_binomial(2, 2 / (2 + rates))
    law = flg.dynamics(counts, noise="poisson")
    assert law.score["rank"] == 2
    assert_turns(law, atol=0.06)


def test_calcium_with_unequal_decays():
    rng = np.random.default_rng(0)
    spikes = rng.poisson(np.exp(turning(1, 5000, 30)[0]))
    decays = np.linspace(0.7, 0.95, 30)
    traces = np.transpose([lfilter([1], [1, -a], s) for a, s in zip(decays, spikes.T, strict=True)])
    traces += 0.5 * rng.normal(size=traces.shape)
    law = flg.dynamics(traces, noise="calcium", rank=2)  # the rates' curvature is a third dimension
    assert_turns(law, atol=0.06)


@pytest.mark.parametrize("noise", ["poisson", "independent", "calcium", None])
def test_pure_noise_gets_no_law(noise):
    values = np.random.default_rng(0).poisson(1.0, (40, 30, 12)).astype(float)
    if noise == "calcium":
        values = lfilter([1], [1, -0.8], values - 1, axis=1)
    with pytest.warns(flg.SupportWarning, match="No law"):
        law = flg.dynamics(values, noise=noise, steps=20)
        assert flg.explain(law).signal_share.isnull().all()
    assert law.score["rank"] == 0
    with pytest.raises(flg.InputError, match="No law"):
        law.fixed_points()


def test_the_seed_decides_the_law_and_global_state_is_untouched():
    data, options = with_noise(turning(20)), {"noise": "independent", "rank": 2, "steps": 6}
    before = torch.random.get_rng_state(), torch.get_num_threads()
    first = np.asarray(flg.dynamics(data, **options).states)
    assert torch.equal(before[0], torch.random.get_rng_state())
    assert before[1] == torch.get_num_threads()
    with torch.inference_mode():
        again = flg.dynamics(data, **options, device="cpu")
        assert again.fixed_points().sizes["point"] == 1
    np.testing.assert_array_equal(np.asarray(again.states), first)
    assert not np.allclose(np.asarray(flg.dynamics(data, **options, random_state=1).states), first)


def test_the_law_depends_neither_on_the_threads_nor_on_the_default_precision():
    counts, found = np.random.default_rng(0).poisson(np.exp(turning(200))), []
    for threads, dtype in [(1, torch.float32), (2, torch.float64)]:
        torch.set_default_dtype(dtype)
        try:
            with threadpool_limits(threads):
                found.append(np.asarray(flg.dynamics(counts, noise="poisson", steps=8).states))
        finally:
            torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(*found)


def test_held_inputs_move_the_fixed_point(driven):
    points = driven.fixed_points({"push": 0.5, "cue": "up"})
    np.testing.assert_allclose(points.position, [[1, 1]], atol=0.08)
    run = driven.simulate(start=[0, 0], inputs={"push": np.ones(20), "cue": "down"}, noise=False)
    np.testing.assert_allclose(np.asarray(run)[0, -1], [2, -1], atol=0.1)
    far = driven.fixed_points({"push": 20, "cue": "up"})
    assert far.far_from_data.all() and "Far from the data" in far.verdict.item()


def test_the_budget_of_a_clean_law_agrees_with_held_out_prediction(driven):
    direct = flg.explain(driven.states, learner="ridge")
    np.testing.assert_allclose(flg.explain(driven).share, direct.share, atol=0.05)


def test_each_system_gets_its_own_law():
    systems = {
        name: theory.rotation(2, angle=a).sample(30, 30) for name, a in [("a", 0.2), ("b", 1)]
    }
    law = flg.dynamics(systems, steps=20)
    found = 2 * np.pi * law.fixed_points().frequency.isel(point=0, mode=0)
    np.testing.assert_allclose(found.sel(system=["a", "b"]), [0.2, 1], atol=0.05)
    assert flg.explain(law).share.dims == ("system", "source")
    assert law.sel(system="b").step([0, 0]).shape == (2,)
    with pytest.raises(flg.InputError, match="choose one along system"):
        law.step([0, 0])
    page = reporting.to_html(flg.geometry(systems, estimator="pairs"), dynamics=law)
    assert "b: Point 0: attractor" in page


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda law: flg.dynamics(turning(), noise="poisson"), "needs counts"),
        (lambda law: flg.dynamics(turning(), noise="gauss"), "independent"),
        (lambda law: flg.dynamics(turning(3, 10), noise="independent"), "too few"),
        (lambda law: flg.dynamics(turning(), noise="independent", rank=50), "at most 20"),
        (lambda law: flg.dynamics(turning(), noise="independent", rank=0), "rank"),
        (lambda law: flg.dynamics(turning(200, 1), noise="independent"), "step"),
        (lambda law: flg.dynamics(np.ones((20, 20, 3)), noise="independent"), "not move"),
        (lambda law: flg.dynamics(with_noise(turning()), noise=25), "larger than their steps"),
        (lambda law: flg.dynamics(turning(), noise=[1, 2]), "20"),
        (lambda law: law.step(np.zeros(3)), "2 coordinates"),
        (lambda law: law.step([np.nan, 0]), "finite"),
        (lambda law: law.step([0, 0], {"psuh": 1}), "push"),
        (lambda law: law.step([0, 0], np.zeros(7)), "last axis"),
        (lambda law: law.simulate(10**7, 10**6), "memory"),
        (lambda law: flg.explain(law, input_delay=1), "its own inputs"),
        (lambda law: flg.geometry(law, estimator="dense"), "law.states"),
        (lambda law: flg.Dynamics.load(__file__), "not a whole file"),
        (lambda law: flg.Dynamics.load("absent.npz"), "Cannot read"),
        (lambda law: reporting.plot_dynamics(law.states), "flg.dynamics"),
    ],
)
def test_bad_input_names_its_cause(driven, call, message):
    with pytest.raises(flg.InputError, match=message):
        call(driven)


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda x: flg.geometry(x, estimator="pairs", noise="poisson"), "noise"),
        (lambda x: flg.explain(x, noise="independent", learner="ridge"), "learner"),
        (lambda x: flg.dynamics(x, noise=None, rank=2, steps=5), "rank"),
    ],
)
def test_an_option_that_is_not_read_warns(call, option):
    with pytest.warns(flg.DataWarning, match=f"{option}= has no effect"):
        call(with_noise(turning()))


def test_a_saved_law_opens_in_a_fresh_process(gaussian, driven, tmp_path):
    script = """
import sys, json, numpy as np, flg_nb as flg
flg.Dynamics
assert "torch" not in sys.modules
laws = [flg.Dynamics.load(name) for name in sys.argv[1:]]
each = zip(laws, [None, {"cue": "up"}])
print(json.dumps([np.asarray(law.simulate(2, 3, inputs=given)).tolist() for law, given in each]))
"""
    paths = [tmp_path / "noisy.npz", tmp_path / "clean law"]
    for law, path in zip((gaussian, driven), paths, strict=True):
        law.save(path, data=True)
        again = flg.Dynamics.load(path)
        xr.testing.assert_identical(again.score, law.score)
        xr.testing.assert_identical(again.signal.to_xarray(), law.signal.to_xarray())
    found = json.loads(subprocess.check_output([sys.executable, "-c", script, *paths]))
    expected = [gaussian.simulate(2, 3), driven.simulate(2, 3, inputs={"cue": "up"})]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_analyze_writes_the_law_and_its_picture(tmp_path, capsys):
    np.save(tmp_path / "counts.npy", np.random.default_rng(0).poisson(np.exp(turning())))
    command = ["analyze", str(tmp_path / "counts.npy"), "--estimator", "pairs", "--dynamics"]
    assert main([*command, "--json", "--out", str(tmp_path)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["fixed_points"][0]["modulus"] == pytest.approx(0.9, abs=0.05)
    assert "The law has rank" in (tmp_path / "report.html").read_text("utf-8")
    assert "poisson" in repr(law := flg.Dynamics.load(tmp_path / "law.npz"))
    with pytest.raises(flg.InputError, match="saved without it"):
        flg.explain(law)

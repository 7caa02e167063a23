"""A fitted law does not turn on one frame, one unit, the units of measure or the kind of noise."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

import flg_nb as flg
from flg_nb import theory

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.SmoothingWarning")
HIDDEN = theory.rotation(2, angle=0.5, decay=0.9).sample(50, 40, random_state=1)  # not rng's seed
DRIVES = HIDDEN @ (0.5 * np.random.default_rng(0).normal(size=(2, 20)))
KEPT = 0.9 * np.exp(0.5j)
TRUE_SHARE = abs(1 - KEPT) ** 2 / (2 - 2 * KEPT.real)


def explained(found, truth):
    """The R² of a linear read-out."""
    x, y = (np.reshape(one, (-1, np.shape(one)[-1])) for one in (np.asarray(found), truth))
    x = np.column_stack([x, np.ones(len(x))])
    return 1 - np.var(y - x @ np.linalg.lstsq(x, y)[0]) / y.var(axis=0).mean()


def assert_is_the_rotation(law):
    """2,000 steps give the modulus to about 0.01, and F to about 0.02."""
    assert law.score["rank"] == 2
    slope = (law.step(0.3 * np.eye(2)) - law.step(-0.3 * np.eye(2))) / 0.6
    assert np.abs(np.linalg.eigvals(slope) - KEPT).min() < 0.04
    found = flg.explain(law, confidence=None).signal_share.sel(source="state")
    assert abs(found - TRUE_SHARE) < 0.06


@pytest.mark.parametrize("noise", ["independent", "poisson"])
def test_artefacts_cost_only_their_own_frames(noise, rng):
    truth = np.exp(DRIVES) if noise == "poisson" else DRIVES
    seen = rng.poisson(truth) if noise == "poisson" else rng.normal(truth, 0.6)
    clean = flg.dynamics(seen, noise=noise)
    seen[3, 11] += 80
    seen[30, 20:22, :5] += 500
    law = flg.dynamics(seen, noise=noise)
    assert_is_the_rotation(law)
    assert explained(law.signal, truth) > explained(clean.signal, truth) - 0.01
    before, after = (flg.explain(one, confidence=None) for one in (clean, law))
    np.testing.assert_allclose(after.share, before.share, atol=0.02)
    assert "artefacts are left out: 3" in after.verdict.item()


@pytest.mark.parametrize("kind", ["a common reference", "a unit twice", "a silent unit"])
def test_noise_that_units_share_is_no_part_of_the_law(kind, rng):
    seen = rng.normal(DRIVES, 0.6)
    if kind == "a common reference":
        seen += 2 * rng.normal(size=(50, 40, 1))
    else:
        seen = np.dstack([seen, seen[..., 0] * (kind == "a unit twice")])
    assert_is_the_rotation(flg.dynamics(seen, noise="independent"))


def test_known_variances_take_the_noise_out_of_as_few_units_as_dimensions(rng):
    sizes = np.array([0.5, 30])
    law = flg.dynamics(rng.normal(HIDDEN * [1, 100], sizes), noise=sizes**2)
    assert_is_the_rotation(law)


def test_rates_that_add_get_no_extra_dimensions(rng):
    assert_is_the_rotation(flg.dynamics(rng.poisson(5 * (1 + DRIVES).clip(0)), noise="poisson"))


def test_rates_in_hertz_give_the_law_of_their_counts(rng):
    counts = rng.poisson(np.exp(DRIVES))
    laws = [flg.dynamics(one, noise="poisson", steps=8) for one in (counts, 25.0 * counts)]
    np.testing.assert_allclose(np.asarray(laws[1].signal), 25 * np.asarray(laws[0].signal))


@pytest.mark.parametrize("weights", [[0, 0], [1, 0], [2, -1]], ids=["silent", "copy", "mixture"])
def test_a_redundant_clean_unit_adds_no_slow_mode(weights):
    points = flg.dynamics(np.dstack([HIDDEN, HIDDEN @ weights]), steps=20).fixed_points()
    np.testing.assert_allclose(points.time_constant.max(), -1 / np.log(0.9), rtol=0.2)


def test_fixed_points_do_not_depend_on_the_units_of_measure():
    hidden = flg.experiments.example_flow("two wells", 100, 1).hidden
    points = flg.dynamics(hidden * [1000, 1], steps=300).fixed_points()
    assert points.n_unstable.values.tolist() == [0, 0, 1]
    np.testing.assert_allclose(np.sort(points.position[:, 0]), [-1118, 0, 1118], atol=100)


def test_slow_activity_is_not_taken_for_the_indicator(rng):
    shared = theory.rotation(2, angle=0, decay=0.96).sample(1, 2000)[0]
    own = theory.rotation(36, angle=0, decay=0.88).sample(1, 2000, random_state=1)[0]
    traces = lfilter([0.5], [1, -0.5], shared @ rng.normal(size=(2, 36)) + own, axis=0)
    law = flg.dynamics(rng.normal(traces, 0.2), noise="calcium")
    assert explained(law.states, shared) > 0.8


def test_the_leading_states_of_a_worm_are_slow(public_data):
    law = flg.dynamics(np.load(public_data / "flavell_worm.npz")["traces"], noise="calcium")
    for state in np.asarray(law.states)[0].T[:3]:
        assert np.corrcoef(state[1:], state[:-1])[0, 1] > 0.8


def test_a_longer_recording_needs_only_a_few_more_numbers_a_step(rng):
    """Arrays that are as large as the data would need 40 numbers a step, or more."""
    peaks, lengths = [], (50_000, 150_000)
    for length in lengths:
        hidden = theory.rotation(2).sample(1, length)[0]
        counts = flg.trajectories(rng.poisson(np.exp(hidden @ (0.5 * rng.normal(size=(2, 40))))))
        tracemalloc.start()
        states = np.asarray(flg.dynamics(counts, noise="poisson", rank=2, steps=2).states)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert explained(states, hidden) > 0.8
    assert np.diff(peaks) / np.diff(lengths) < 20 * 8


def test_one_far_state_does_not_decide_the_share_of_the_inputs():
    flow = flg.experiments.example_flow("driven wells", random_state=1)
    law = flg.dynamics(flow.counts, flow.inputs)
    for seed in range(2):
        shares = flg.explain(law, confidence=None, random_state=seed).signal_share
        assert abs(shares.sel(source="inputs") - flow.input_share) < 0.05

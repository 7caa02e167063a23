"""Cross-fitting, the verdict, intervals and comparisons, on systems whose answers are known."""

from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import flg_nb as flg
from flg_nb import theory

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")


def crossfit(data, **options):
    return flg.geometry(data, estimator="crossfit", learner="ridge", **options)


def test_a_frozen_system_has_no_transport_and_no_fraction():
    result = flg.audit(theory.frozen_cloud(5).sample(30, 10), confidence=0.95)
    trusted, dense = result.sel(estimator="crossfit"), result.sel(estimator="dense")
    assert trusted.transport == 0 and np.isnan(trusted.fraction)
    assert dense.transport == dense.frozen_transport > 0.5
    assert "do not move" in result.verdict.item()


def test_pure_noise_with_more_units_than_pairs(rng):
    result = crossfit(rng.normal(size=(101, 200)), confidence=0.95)
    assert 0.45 <= result.fraction <= 0.52 and result.fraction_high == 1


@pytest.mark.parametrize("form", ["recording", "pairs", "shuffled pairs", "groups"])
def test_smooth_noise_does_not_read_as_coherent(rng, form):
    smooth = gaussian_filter1d(rng.normal(size=(2001, 10)), 15, axis=0)
    order = rng.permutation(2000) if form == "shuffled pairs" else np.arange(2000)
    if form == "groups":  # ten recordings, each chopped into trials
        days = {"day": ("trial", np.arange(500) // 50)}
        result = crossfit(
            flg.trajectories(smooth[1:].reshape(500, 4, 10), coords=days), groups="day"
        )
    else:
        result = crossfit(
            smooth if form == "recording" else flg.pairs(smooth[order], smooth[order + 1])
        )
    assert result.fraction < 0.05


def test_crossfit_gives_consistent_tensors_and_drift():
    system = theory.LinearGaussian([[0.7, 0.4], [-0.1, 0.5]], [1.0, 0.3])
    options = {"dt": 0.5, "normalize": None, "metric": [[2, 0.5], [0.5, 1]], "tensors": True}
    result = crossfit(system.sample(100, 60), pointwise=True, **options)
    truth = theory.true_geometry(system, **options)
    for name in ("G", "C", "W", "spread", "coherent"):
        np.testing.assert_allclose(result[name], truth[name], atol=0.05 * float(truth.transport))
    np.testing.assert_allclose(np.trace(options["metric"] @ result.C.values), result.spread)
    np.testing.assert_allclose(result.local_coherent.mean(), result.coherent)
    expected = result.source.values @ (system.update - np.eye(2)).T / 0.5
    assert np.sqrt(((result.drift - expected) ** 2).mean()) < 0.1 * expected.std()


def test_the_held_out_fold_has_no_say_in_its_predictor(rng):
    x = rng.normal(size=(600, 2))
    y = np.sin(2 * x[:, ::-1]) + 0.1 * rng.normal(size=x.shape)
    trial = np.arange(600) // 60
    tampered = np.where(trial[:, None] == 0, rng.normal(size=x.shape), y)
    before = crossfit(flg.pairs(x, y, trial=trial), pointwise=True)
    after = crossfit(flg.pairs(x, tampered, trial=trial), pointwise=True, normalize=before)
    np.testing.assert_allclose(after.drift[:60], before.drift[:60], atol=1e-9)
    assert abs(after.drift[60:] - before.drift[60:]).max() > 0.01


def test_two_groups_are_two_folds():
    states = theory.rotation(2).sample(20, 60)
    labelled = flg.trajectories(states, coords={"animal": ("trial", ["a", "b"] * 10)})
    result = crossfit(labelled, groups="animal")
    assert result.n_folds == 2 and abs(result.fraction - crossfit(states).fraction) < 0.03


def test_too_few_pairs_give_totals_only(rng):
    with pytest.warns(flg.SupportWarning, match="too few"):
        result = flg.audit(rng.normal(size=(6, 2)), confidence=0.95)
    assert np.isfinite(result.transport).all() and result.fraction.isnull().sum() == 1
    assert "too few" in result.verdict.item()


def test_the_verdict_follows_the_numbers(rng):
    turning = theory.rotation(4, decay=0.95).sample(20, 60)
    sides = {"side": ("trial", [0] * 20 + [1] * 20)}
    opposed = flg.trajectories(np.concatenate([turning, turning[:, ::-1]]), coords=sides)
    phrases = ["not clearly above its floor", "at least", "do not carry over", "states circulate"]
    audit = partial(flg.audit, learner="ridge")
    cases = [
        (audit(rng.normal(size=(20, 60, 4))), [True, False, False, False]),
        (audit(turning), [False, False, False, True]),
        (audit(turning[:1]), [False, True, False, True]),
        (audit(opposed, groups="side"), [True, True, True, False]),
    ]
    for result, expected in cases:
        assert [phrase in result.verdict.item() for phrase in phrases] == expected
    with pytest.warns(flg.SupportWarning, match="did not carry over"):
        assert crossfit(opposed, groups="side").coherent < 0


@pytest.mark.parametrize("estimator", ["dense", "knn"])
def test_the_bias_terms_sum_to_the_smoothed_total(rng, estimator):
    states = rng.normal(size=(5, 30, 3)).cumsum(axis=1)
    result = flg.audit(
        states, estimator=estimator, bandwidth=[0.001, 0.1, 1, 100], metric=[1, 2, 3]
    )
    total = result.bias_own + result.bias_offset + result.bias_cross
    np.testing.assert_allclose(total, result.transport, rtol=1e-12)


@pytest.mark.parametrize("estimator", ["dense", "knn", "pairs"])
def test_intervals_match_the_scatter_between_repeats(estimator):
    system = theory.rotation(4)
    runs = {seed: system.sample(20, 15, random_state=seed) for seed in range(20)}
    result = flg.geometry(runs, estimator=estimator, epsilon=0.3, confidence=0.95)
    for name in ("transport", "circulation"):
        width = (result[f"{name}_high"] - result[f"{name}_low"]).mean()
        assert 2.5 < width / result[name].std(ddof=1) < 8  # 2 × 2.26 if both were exact


def test_the_interval_of_a_norm_reaches_zero_under_the_null():
    runs = {seed: theory.white_noise(30).sample(20, 15, random_state=seed) for seed in range(10)}
    result = flg.geometry(runs, estimator="pairs", confidence=0.95)
    assert (result.circulation > 0.05).all() and (result.circulation_low == 0).sum() >= 8


def test_compare_equals_each_system_alone():
    phase = {"phase": ("time", np.arange(20) // 10)}
    systems = {n: flg.trajectories(theory.rotation(n).sample(10, 20), coords=phase) for n in (2, 6)}
    options = {
        "lag": 2,
        "dt": 0.1,
        "by": "phase",
        "normalize": "zscore",
        "estimator": "knn",
        "k": 5,
    }
    table = flg.compare(systems, bandwidth=[0.5, 1], **options)
    for name, states in systems.items():
        alone = flg.geometry(states, confidence=0.95, bandwidth=[0.5, 1], **options)
        for variable in ("transport", "fraction_low", "circulation_high"):
            np.testing.assert_allclose(table[variable].sel(system=str(name)), alone[variable])


def test_compare_says_when_an_order_depends_on_the_settings():
    flip, noise = theory.LinearGaussian(-0.9 * np.eye(2), 0.19), theory.white_noise(2)
    table = flg.compare(
        {"flip": flip.sample(20, 30), "noise": noise.sample(20, 30)}, learner="ridge"
    )
    holds = table.ordering_holds.sel(quantity="transport")
    assert (
        holds.sel(variant="twice the lag") == 0 and holds.sel(variant="whiten normalisation") == 1
    )
    assert "flip is above noise" in table.verdict.item()
    assert "but not with twice the lag" in table.verdict.item()


def test_compare_refuses_unequal_steps_and_names_a_bad_system():
    states = theory.rotation(2).sample(8, 20)
    fine, coarse = (flg.trajectories(states, dt=dt) for dt in (0.1, 0.2))
    for of in (None, "budget", "timescales"):
        with pytest.raises(flg.InputError, match="Give each its dt"):
            flg.compare({"a": states, "b": fine}, of=of)
    for of in (None, "budget"):
        with pytest.raises(flg.InputError, match="Bin the systems alike"):
            flg.compare({"a": coarse, "b": fine}, of=of)
    with pytest.raises(flg.InputError, match="System 'b'"):
        flg.compare({"a": states, "b": states * 1j})
    with pytest.raises(flg.InputError, match="dictionary"):
        flg.compare([states, states])


@pytest.mark.parametrize("cut", ["trials", "groups"])
def test_a_walk_cut_into_pieces_shows_no_circulation(cut):
    walks = theory.random_walk(10).sample(60, 400)
    if cut == "trials":
        result = flg.circulation_test(dict(enumerate(walks.reshape(60, 10, 40, 10))))
    else:
        pieces = flg.trajectories(
            dict(enumerate(walks)), coords={"piece": ("time", np.arange(400) // 40)}
        )
        result = flg.circulation_test(pieces, groups="piece")
    assert (
        result.circulation_p < 0.05
    ).sum() <= 8  # 3 are expected; uncentred pieces give 12 to 22


def test_the_verdict_admits_when_circulation_cannot_be_tested():
    animals = {"animal": ("trial", np.arange(12) % 3)}
    states = flg.trajectories(theory.rotation(2).sample(12, 20), coords=animals)
    assert (
        "too few independent"
        in flg.audit(states, groups="animal", estimator="pairs").verdict.item()
    )


def test_variants_of_a_zscored_comparison_keep_its_scale():
    systems = {"wide": theory.rotation(12, angle=0.3), "narrow": theory.rotation(2, angle=0.7)}
    runs = {name: system.sample(8, 20) for name, system in systems.items()}
    table = flg.compare(runs, normalize="zscore", estimator="pairs")
    assert table.ordering_holds.sel(quantity="transport", variant="twice the lag") == 1


def test_limits_across_seeds_stay_possible():
    systems = [theory.white_noise(2), theory.rotation(2, angle=0.3, decay=0.999)]
    table = flg.compare(
        {"mixed": {seed: one.sample(8, 20) for seed, one in enumerate(systems)}}, learner="ridge"
    )
    assert table.transport_low >= 0 and table.fraction_high <= 1


def test_contributions_follow_an_alignment(rng):
    onset = rng.integers(3, 12, size=10)
    states = (np.arange(16) > onset[:, None])[..., None] * 1.0
    aligned = flg.prepare(
        flg.trajectories(states, dt=0.1, coords={"go": ("trial", onset / 10)}), align="go"
    )
    profile = flg.contributions(aligned).transport_by_time
    assert (profile > 0).sum() == 1 and abs(profile.idxmax()) < 1e-9

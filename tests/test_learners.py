"""Learners for cross-fitting: ours, scikit-learn's, and broken ones."""

import numpy as np
import pytest
import torch
import xarray as xr
from sklearn.linear_model import BayesianRidge, LinearRegression

import flg_nb as flg
from flg_nb import theory

STATES = theory.rotation(3).sample(20, 20)


def crossfit(data, **options):
    return flg.geometry(data, estimator="crossfit", **{"learner": "ridge"} | options)


def test_the_neural_learner_is_reproducible_and_leaves_globals_alone(monkeypatch):
    distributed = pytest.importorskip("distributed")
    sides = {"side": ("trial", np.arange(20) % 2)}  # two folds, to be quick
    states = flg.trajectories(theory.Oscillator(2).sample(20, 20), coords=sides)
    monkeypatch.setattr("flg_nb.stats.regression.network._WORTH", -1)  # so all folds are trained
    options = {"learner": "neural", "groups": "side"}
    seed, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        here = crossfit(states, **options)
    assert torch.equal(seed, torch.get_rng_state()) and threads == torch.get_num_threads()
    assert here.fraction != crossfit(states, groups="side").fraction
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        there = crossfit(states, client=client, device="cpu", **options)
    np.testing.assert_allclose(there.fraction, here.fraction, rtol=1e-6)
    assert "gated neural network" in flg.reporting.methods_paragraph(here)


def test_networks_are_trained_only_while_they_can_gain(monkeypatch):
    from flg_nb.stats.regression import network as neural

    calls, fit = [], neural.fit_regression
    monkeypatch.setattr(neural, "fit_regression", lambda *a, **k: calls.append(1) or fit(*a, **k))
    turning = np.exp(1j * (np.arange(20)[:, None, None] + 0.5 * np.arange(20)[:, None])).view(float)
    assert crossfit(turning, learner="neural").fraction > 0.999 and not calls
    assert crossfit(STATES, learner="neural").fraction == crossfit(STATES).fraction
    assert len(calls) == 1


def test_no_network_is_trained_on_motion_that_no_function_predicts(monkeypatch):
    from flg_nb.stats.regression import network as neural

    monkeypatch.setattr(neural, "fit_regression", lambda *a, **k: pytest.fail("trained"))
    coin_tosses = np.random.default_rng(0).integers(2, size=(40, 30, 2)).astype(float)
    assert abs(crossfit(coin_tosses, learner="neural").fraction - 0.5) < 0.03


@pytest.mark.parametrize("regressor", [LinearRegression(), BayesianRidge()])  # one is single-output
def test_scikit_learn_regressors_are_copied(regressor):
    result = crossfit(STATES, learner=regressor, confidence=0.95, tensors=True, pointwise=True)
    assert abs(result.fraction - crossfit(STATES).fraction) < 0.01
    assert not hasattr(regressor, "coef_") and type(regressor).__name__ in result.settings
    assert flg.remainder(STATES[..., :1], learner=regressor).notnull().all()


class Broken:
    def __init__(self, predict):
        self.predict = predict

    def fit(self, x, y):
        pass


@pytest.mark.parametrize(
    "learner, message",
    [
        (Broken(lambda x: 1 / 0), "Broken failed: ZeroDivisionError"),
        (Broken(lambda x: x * np.nan), "predicted NaN"),
        (Broken(lambda x: x[:, 0]), r"shape \(380,\), not \(380, 3\)"),
        (LinearRegression, "an instance"),
        ("nueral", "Did you mean 'neural'"),
    ],
)
def test_a_bad_learner_is_named(learner, message):
    with pytest.raises(flg.InputError, match=message):
        crossfit(STATES, learner=learner)


def test_a_learner_that_memorises_gains_nothing(rng):
    class Table:
        def fit(self, x, y):
            self.seen = {row.tobytes(): step for row, step in zip(x, y, strict=True)}

        def predict(self, x):
            return np.array([self.seen.get(row.tobytes(), -row) for row in x])

    result = crossfit(rng.normal(size=(20, 30, 8)), learner=Table())
    assert result.training_fraction > 0.999 and abs(result.fraction - 0.5) < 0.03


@pytest.mark.parametrize("learner", ["ridge", LinearRegression()])
def test_pairs_of_weight_zero_train_nothing(rng, learner):
    weights = ("trial", (np.arange(20) % 4 > 0) * 1.0)
    spoilt = STATES.copy()
    spoilt[::4] = 10 * rng.normal(size=spoilt[::4].shape)
    options = {"weights": weights, "normalize": None, "learner": learner}
    np.testing.assert_allclose(
        crossfit(spoilt, **options).fraction, crossfit(STATES, **options).fraction, rtol=1e-6
    )


@pytest.mark.parametrize("n_units", [2, 32, 100])
def test_the_estimate_lies_inside_its_interval(n_units):
    system = theory.rotation(n_units)
    result = crossfit(system.sample(20, 30), confidence=0.95)
    for name in ("fraction", "spread", "coherent"):
        assert result[f"{name}_low"] < result[name] < result[f"{name}_high"]
    assert result.fraction_low < theory.true_geometry(system).fraction < result.fraction_high


@pytest.mark.parametrize("decay", [0.3, 0.99])
def test_a_linear_system_is_not_called_loose(decay):
    states = theory.rotation(16, decay=decay).sample(40, 30)
    assert not crossfit(states).at_least


def test_learning_curves_keep_their_labels(tmp_path):
    curve = flg.learning_curve(
        {"a": STATES, "b": STATES[:10]}, shares=[1, 0.25], lag=[1, 2], learner="ridge"
    )
    assert curve.fraction.dims == ("system", "lag", "training_share")
    assert (curve.n_training[..., 1] > 3 * curve.n_training[..., 0]).all()
    curve.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), curve)
    with pytest.raises(flg.InputError, match="at most 1"):
        flg.learning_curve(STATES, shares=[50, 100])

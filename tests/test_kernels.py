"""The dense and k-NN estimators against the literal formulas, and their invariances."""

import dataclasses

import literal
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import flg_nb as flg
from flg_nb.paper import dense
from flg_nb.stats.kernel_sums import Engine, engine_for

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
BANDWIDTHS = [0.001, 0.01, 0.1, 1, 10, 100]
SCALARS = ["transport", "spread", "coherent", "fraction", "circulation", "omega_max"]


def walks(rng, shape=(6, 30, 5)):
    return rng.normal(size=shape).cumsum(axis=1) @ rng.normal(size=(shape[-1], shape[-1]))


@pytest.mark.parametrize("k", [None, 1, 16])
@pytest.mark.parametrize("general", [False, True])
def test_agrees_with_the_literal_formula(rng, k, general):
    states = walks(rng)
    x, y = literal.lagged(states, lag=2)
    factor = rng.normal(size=(5, 5))
    rho, metric = (rng.random(len(x)), factor @ factor.T) if general else (None, None)
    options = {"estimator": "knn", "k": k} if k else {}
    options |= {"weights": rho, "metric": metric, "tensors": True, "pointwise": True}
    result = flg.geometry(states, lag=2, dt=0.3, bandwidth=BANDWIDTHS, **options)
    for bandwidth in BANDWIDTHS:
        w = literal.weights(x, bandwidth * literal.median_epsilon(x), k)
        expected = literal.observables(x, y, w, 0.6, rho, metric)
        literal.assert_agrees(result.sel(bandwidth=bandwidth), expected, 1e-9)


@pytest.mark.parametrize("outlier", [1e3, 1e7])
def test_an_outlier_costs_no_precision(rng, outlier):
    states = walks(rng)
    states[0, 3] *= outlier
    x, y = literal.lagged(states)
    for bandwidth in (0.01, 1):
        expected = literal.observables(
            x, y, literal.weights(x, bandwidth * literal.median_epsilon(x))
        )
        result = flg.geometry(states, bandwidth=bandwidth, tensors=True, pointwise=True)
        literal.assert_agrees(result, expected)


@pytest.mark.parametrize("kind", ["gaussian", "clusters", "repeats", "slow"])
def test_float32_keeps_the_agreement(rng, monkeypatch, kind):
    states = rng.normal(size=(210, 21, 8))
    if kind == "clusters":
        states = 0.01 * states + rng.normal(size=(3, 1, 8))[rng.integers(3, size=210)]
    elif kind == "repeats":
        states = states[0][rng.integers(5, size=(210, 21))]
    elif kind == "slow":
        states = states[:, :1] + 0.01 * states.cumsum(axis=1)
    chosen, choose = [], dense._precision
    monkeypatch.setattr(dense, "_precision", lambda *a: chosen.append(choose(*a)) or chosen[-1])
    fast = flg.geometry(states, bandwidth=[0.01, 0.2, 1, 100], tensors=True)
    assert chosen[0] is np.float64
    # Repeated states share their rounding errors, so some processors rightly refuse float32.
    assert np.float32 in chosen or kind == "repeats"
    monkeypatch.setattr(dense, "_precision", lambda *a: np.float64)
    exact = flg.geometry(states, bandwidth=[0.01, 0.2, 1, 100], tensors=True)
    for name in SCALARS[:4]:
        np.testing.assert_allclose(fast[name], exact[name], rtol=1e-6)
    for name in ["circulation", "omega_max", "G", "C", "W"]:
        assert (abs(fast[name] - exact[name]) <= 1e-6 * exact.transport).all()


def test_knn_breaks_ties_by_index(rng):
    states = rng.normal(size=(4, 3))[rng.integers(4, size=(10, 20))]
    states[:, 10:] += rng.normal(size=(10, 10, 3))
    x, y = literal.lagged(states)
    expected = literal.observables(x, y, literal.weights(x, 0.3, k=6))
    result = flg.geometry(states, estimator="knn", k=6, epsilon=0.3, pointwise=True)
    literal.assert_agrees(result, expected, 1e-10)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.tuples(st.integers(2, 5), st.integers(4, 12), st.integers(1, 6)),
    estimator=st.sampled_from(["dense", "knn"]),
    normalize=st.sampled_from(["rms", "whiten", "zscore"]),
    epsilon=st.floats(0.02, 20),
    tile=st.integers(3, 40),
)
def test_identities_and_invariances(seed, shape, estimator, normalize, epsilon, tile):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=shape).cumsum(axis=1)
    options = {
        "estimator": estimator,
        "normalize": normalize,
        "epsilon": epsilon,
        "k": 4,
        "dt": 0.5,
    }
    base = flg.geometry(states, tensors=True, pointwise=True, **options)
    G, C, W, m = (base[name].values for name in ("G", "C", "W", "drift"))
    np.testing.assert_allclose(2 * G, C + 0.5 * m.T @ m / len(m), atol=1e-11)
    np.testing.assert_allclose(np.trace(G), base.transport)
    assert min(np.linalg.eigvalsh(G)[0], np.linalg.eigvalsh(C)[0]) > -1e-11
    assert np.array_equal(W, -W.T)

    turn = np.linalg.qr(rng.normal(size=(shape[2], shape[2])))[0]
    moved = states[rng.permutation(shape[0])] @ (
        np.eye(shape[2]) if normalize == "zscore" else turn
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "tile", tile)
        other = flg.geometry(37.0 * moved + 100 * rng.normal(size=shape[2]), **options)
    for name in SCALARS:
        np.testing.assert_allclose(other[name], base[name], rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("approximate", [False, True])
def test_torch_device_gives_the_same_numbers(rng, approximate):
    states = walks(rng, (30, 40, 5))
    options = {"bandwidth": [0.1, 1], "tensors": True, "approximate": approximate}
    before = torch.backends.cuda.matmul.fp32_precision
    on_torch, on_numpy = (
        flg.geometry(states, device="cpu", **options),
        flg.geometry(states, **options),
    )
    assert torch.backends.cuda.matmul.fp32_precision == before
    for name in [*SCALARS, "G", "C", "W"]:
        np.testing.assert_allclose(
            on_torch[name], on_numpy[name], atol=1e-4 if approximate else 1e-12
        )


def test_tf32_is_off_while_torch_works():
    matmul, seen = torch.backends.cuda.matmul, []
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        engine_for("cpu").run(lambda _: matmul.fp32_precision, [0], seen.append, 1, "")
        assert seen == ["ieee"] and matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


def test_an_unusable_device_is_named(rng):
    with pytest.raises(flg.InputError, match="cuda:99"):
        flg.geometry(walks(rng), estimator="dense", device="cuda:99")


@pytest.mark.parametrize("k", [None, 5])
def test_the_law_is_the_estimator(rng, k):
    states = walks(rng, (4, 12, 3))
    x, y = literal.lagged(states)
    w = literal.weights(x, 0.2, k)
    law = flg.transport_law(
        states, epsilon=0.2, dt=2, **({"estimator": "knn", "k": k} if k else {})
    )
    expected = literal.observables(x, y, w, 2)
    np.testing.assert_allclose(law.weights(), w, atol=1e-13)
    np.testing.assert_allclose(law.drift(), expected["drift"], atol=1e-13)
    np.testing.assert_allclose(law.transport_tensor().mean(axis=0), expected["G"])
    np.testing.assert_allclose(law.spread_tensor().mean(axis=0), expected["C"])
    np.testing.assert_allclose(law.weights(law.normalize(states[0, :3])), w[:3], atol=1e-13)
    with pytest.raises(dataclasses.FrozenInstanceError):
        law.epsilon = 1
    with pytest.raises(ValueError, match="read-only"):
        law.sources[0] = 0

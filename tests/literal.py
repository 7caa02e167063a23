"""The paper's formulas, written as plainly as possible in float64, to test against."""

import numpy as np
from scipy.spatial.distance import cdist, pdist


def lagged(states, lag=1):
    """Centre-RMS sources and successors of a (trial, time, unit) array."""
    flat = states.reshape(-1, states.shape[-1])
    states = (states - flat.mean(axis=0)) / np.sqrt(flat.var(axis=0).sum())
    return tuple(part.reshape(-1, flat.shape[1]) for part in (states[:, :-lag], states[:, lag:]))


def median_epsilon(x):
    return np.median(pdist(x, "sqeuclidean")) / 4


def weights(x, epsilon, k=None):
    squared = cdist(x, x, "sqeuclidean")
    kernel = np.exp(-squared / (4 * epsilon))
    if k is not None:
        np.fill_diagonal(squared, -1)
        np.put_along_axis(kernel, np.argsort(squared, axis=1, kind="stable")[:, k:], 0, axis=1)
    return kernel / kernel.sum(axis=1, keepdims=True)


def observables(x, y, w, tau=1.0, rho=None, metric=None):
    rho = np.full(len(x), 1 / len(x)) if rho is None else rho / rho.sum()
    metric = np.eye(x.shape[1]) if metric is None else metric
    values, vectors = np.linalg.eigh(metric)
    root = vectors * np.sqrt(values) @ vectors.T
    G, C, local_spread = 0, 0, []
    for q, row in enumerate(w):
        step, scatter = y - x[q], y - row @ y
        local = (scatter.T * row) @ scatter / tau
        G, C = G + rho[q] * (step.T * row) @ step / (2 * tau), C + rho[q] * local
        local_spread.append(np.trace(metric @ local))
    drift = (w @ y - x) / tau
    W, W_pair = (((x.T * rho) @ v - (v.T * rho) @ x) / tau for v in (w @ y, y))
    local_coherent = tau * ((drift @ metric) * drift).sum(axis=1)
    entropy = -(w * np.log(np.where(w > 0, w, 1))).sum(axis=1)
    return {
        "transport": np.trace(metric @ G),
        "spread": np.trace(metric @ C),
        "coherent": rho @ local_coherent,
        "fraction": rho @ local_coherent / (2 * np.trace(metric @ G)),
        "circulation": np.linalg.norm(root @ W @ root),
        "omega_max": np.abs(np.linalg.eigvals(root @ W @ root).imag).max(),
        "relative_circulation": np.linalg.norm(root @ W @ root) / np.trace(metric @ G),
        "pair_transport": rho @ (((y - x) @ metric) * (y - x)).sum(axis=1) / (2 * tau),
        "pair_circulation": np.linalg.norm(root @ W_pair @ root),
        "self_mass": rho @ np.diag(w),
        "G": G,
        "C": C,
        "W": W,
        "W_pair": W_pair,
        "drift": drift,
        "local_spread": np.array(local_spread),
        "local_coherent": local_coherent,
        "effective_neighbors": np.exp(entropy),
    }


def assert_agrees(result, expected, tolerance=1e-6):
    """Each variable that the result has lies within `tolerance` of its own largest entry."""
    shared = [name for name in expected if name in result]
    assert len(shared) >= 4
    for name in shared:
        scale = np.abs(expected[name]).max()
        np.testing.assert_allclose(
            result[name], expected[name], rtol=0, atol=tolerance * scale + 1e-15, err_msg=name
        )

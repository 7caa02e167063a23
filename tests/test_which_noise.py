"""With no options, `dynamics` finds each system's kind of noise, and refuses noise that lasts."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import flg_nb as flg
from flg_nb import theory
from flg_nb.data.recording import recordings
from flg_nb.stats.which_noise import noise_of

SLOW = theory.rotation(2, angle=0, decay=0.95).sample(60, 50, random_state=1)
DRIVES = SLOW @ (0.45 * np.random.default_rng(2).normal(size=(2, 24)))
RATES = 2 * np.exp(DRIVES)


def kind_of(values):
    return noise_of(recordings(flg.trajectories(values))[0], "auto")


def iterated(step, start):
    states = [start]
    for _ in range(60):
        states.append(step(states[-1]))
    return np.stack(states[10:], axis=1).astype(float)


def lattice(rng):
    def step(x):
        y = np.sin(np.pi * x)
        return rng.normal(0.8 * y + 0.1 * (np.roll(y, 1, axis=1) + np.roll(y, -1, axis=1)), 0.1)

    return iterated(step, rng.normal(size=(60, 16)))


def network(rng, gain, leak=1.0, kicks=0.0):
    weights = gain * rng.normal(size=(100, 100)) / 10
    return iterated(
        lambda h: rng.normal(h + leak * (np.tanh(h @ weights) - h), kicks),
        rng.normal(size=(60, 100)),
    )


def automaton(rng):
    return iterated(
        lambda x: np.roll(x, 1, axis=1) ^ (x | np.roll(x, -1, axis=1)), rng.random((40, 30)) < 0.5
    )


def through_indicator(rng, camera):
    return rng.normal(lfilter([1], [1, -0.85], rng.poisson(RATES / 5), axis=1), camera)


SYSTEMS = {
    "poisson": {
        "counts": lambda rng: rng.poisson(RATES),
        "two units": lambda rng: rng.poisson(20 + 4 * SLOW),
        "bursts": lambda rng: rng.negative_binomial(RATES, 0.3),
        "high rates": lambda rng: rng.poisson(50 * RATES),
        "single spikes": lambda rng: rng.random(RATES.shape) < RATES / 50,
        "hertz": lambda rng: 50 * rng.poisson(RATES),
        "no signal": lambda rng: rng.poisson(1, RATES.shape),
    },
    "independent": {
        "Gaussian": lambda rng: rng.normal(DRIVES, 1),
        "little noise": lambda rng: rng.normal(DRIVES, 0.07),
        "common reference": lambda rng: rng.normal(DRIVES + rng.normal(size=(60, 50, 1)), 0.5),
        "roots of counts": lambda rng: np.sqrt(rng.poisson(RATES)),
        "regular counts": lambda rng: rng.binomial(5, 0.6 + 0.3 * np.tanh(DRIVES)),
        "a network with noise added": lambda rng: rng.normal(network(rng, 1.5, 0.2), 0.3),
    },
    "calcium": {
        "no camera noise": lambda rng: through_indicator(rng, 0),
        "much camera noise": lambda rng: through_indicator(rng, 1),
    },
    None: {
        "rates": lambda rng: RATES,
        "a lattice of maps": lattice,
        "that lattice, mixed": lambda rng: lattice(rng) @ rng.normal(size=(16, 16)),
        "a chaotic network": lambda rng: network(rng, 3),
        "a smooth network": lambda rng: network(rng, 1.5, 0.2),
        "process noise": lambda rng: network(rng, 1.2, 0.2, 0.1),
        "a wide rotation": lambda rng: theory.rotation(64).sample(20, 30),
        "a rotation with few steps a unit": lambda rng: theory.rotation(64).sample(10, 20),
        "a slow one with few steps": lambda rng: theory.rotation(24, angle=0.1).sample(5, 20),
        "one series of a wide rotation": lambda rng: theory.rotation(200).sample(1, 1000),
        "a delay line": lambda rng: theory.cyclic_shift(20, decay=0.9).sample(60, 40),
        "binary units": automaton,
        "counters": lambda rng: 100 + rng.integers(-1, 2, (50, 50, 8)).cumsum(axis=1),
    },
}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in SYSTEMS for name in SYSTEMS[k]])
def test_the_kind_is_found(kind, name, rng):
    assert kind_of(SYSTEMS[kind][name](rng)) == kind


@pytest.mark.parametrize("every", [1, 2], ids=["all units", "half of them"])
def test_public_recordings(public_data, every):
    assert kind_of(np.load(public_data / "flavell_worm.npz")["traces"][:, ::every]) == "calcium"
    reaches = np.load(public_data / "centre_out_reaches.npz")["counts"]
    assert kind_of(reaches[..., ::every]) == "poisson"
    for width in (0.01, 0.5):
        file = public_data / "peyrache_dataHD.mat"
        counts = np.asarray(flg.load(file, variable="Qrun", dt=0.01, bin_width=width))
        assert kind_of(counts[..., ::every]) == "poisson"


@pytest.mark.parametrize("noise", ["auto", "poisson", "independent"])
@pytest.mark.parametrize("width", [2, 5, 10, 20])
def test_windows_that_overlap_are_refused(noise, width, rng):
    counts = lfilter(np.ones(width), 1, rng.poisson(RATES), axis=1)[:, width:]
    with pytest.raises(flg.InputError, match="windows that overlap"):
        flg.dynamics(counts, noise=noise)


def test_smoothed_counts_are_refused_unless_they_are_called_clean(rng):
    smooth = gaussian_filter1d(rng.poisson(RATES).astype(float), 2, axis=1)
    with pytest.raises(flg.InputError, match="smoothing.*noise=None"):
        flg.dynamics(smooth)
    assert flg.dynamics(smooth, noise=None, steps=2).score["noise"] == "none"


def test_each_system_gets_its_own_kind_and_the_same_time_constant(rng):
    systems = {"spikes": rng.poisson(RATES), "voltage": rng.normal(DRIVES, 0.5), "state": SLOW}
    law = flg.dynamics(systems, steps=20)
    assert law.score["noise"].values.tolist() == ["poisson", "independent", "none"]
    slowest = law.sel(system=["spikes", "voltage"]).fixed_points().time_constant[:, 0, 0]
    np.testing.assert_allclose(slowest, -1 / np.log(0.95), rtol=0.3)
    budget = flg.explain(law, confidence=None)
    assert (budget.signal_share.sel(source="state") < 0.06).all()  # the truth is 0.025
    assert "found in each system" in flg.reporting.methods_paragraph(budget)
    assert "noise: poisson" in repr(law.sel(system="spikes"))

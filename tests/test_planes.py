"""A plane's frequency is right, or it is NaN."""

from itertools import product

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.theory import rotation

pytestmark = pytest.mark.filterwarnings("ignore:.*clean rotation")


def angle_of(states, **options):
    return 2 * np.pi * flg.planes(states, n_planes=1, **options).frequency.isel(plane=0)


@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
def test_a_frequency_seen_through_noise_is_right_or_missing(rng, noise):
    given = []
    for angle, flatness, size in product([0.1, 0.4], [1, 0.3], [0.2, 1]):
        latent = rotation(angle=angle, decay=0.95).sample(40, 60) * [1, flatness]
        signal = latent / latent.std() @ rng.normal(size=(2, 10)) / 2
        if noise == "gaussian":
            states = signal + size * rng.normal(size=signal.shape)
        else:
            states = rng.poisson(np.exp(signal / 2) / size**2)
        found = angle_of(states, lag=[1, 3]).dropna("lag").values
        np.testing.assert_allclose(found, angle, rtol=0.1)
        given += list(found)
    assert len(given) >= 3


def test_an_aliased_turn_has_no_frequency():
    found = angle_of(rotation(angle=1.3, decay=0.99).sample(20, 40), lag=[1, 2, 3])
    np.testing.assert_allclose(found, [1.3, 1.3, np.nan], rtol=0.02)


def test_explicit_pairs_have_a_frequency_only_without_noise(rng):
    x, y = np.moveaxis(rotation(angle=0.5, decay=0.999).sample(2000, 2) * [1, 0.3], 1, 0)
    assert angle_of(flg.pairs(x, y)) == pytest.approx(0.5, rel=0.02)
    noisy = [end + 0.3 * x.std() * rng.normal(size=x.shape) for end in (x, y)]
    assert angle_of(flg.pairs(*noisy)).isnull()


@pytest.mark.parametrize("seed", range(5))
def test_short_arcs_of_a_rotation_without_noise_give_its_frequency(seed):
    states = flg.theory.rotation(angle=0.05, decay=1).sample(6, 14, random_state=seed)
    np.testing.assert_allclose(flg.planes(states).frequency, 0.05 / (2 * np.pi))

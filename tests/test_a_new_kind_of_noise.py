"""A kind of noise is one class and one line in the list, and then every function takes it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.laws.noise.gaussian import Gaussian
from flg_nb.laws.noise.kinds import KINDS, Kind
from flg_nb.theory import NoisyPopulation, rotation


@dataclass(frozen=True, kw_only=True)
class Pooled(Gaussian):
    """Every standardised unit has the same variance."""

    def with_noise(self, sums):
        return replace(self, noise=(sums[0].sum() / sums[1].sum()).expand_as(self.noise).clone())


def test_a_listed_kind_is_fitted_explained_and_saved(monkeypatch, tmp_path):
    population = NoisyPopulation(rotation(2), 20)
    values = population.sample(40, 30)
    with pytest.raises(flg.InputError, match="pooled"):
        flg.dynamics(values, noise="pooled")
    monkeypatch.setitem(KINDS, "pooled", Kind(f"{__name__}:Pooled", "units with one variance"))

    law = flg.dynamics(values, noise="pooled", rank=2)
    assert law.score["noise"] == "pooled"
    budget = flg.explain(values, noise="pooled", confidence=None)
    found = budget.signal_share.sel(source="state")
    assert abs(found - population.truth().fraction) < 0.1
    assert "units with one variance" in flg.reporting.methods_paragraph(budget)
    law.save(tmp_path / "law.npz", data=True)
    np.testing.assert_allclose(flg.Dynamics.load(tmp_path / "law.npz").states, law.states)

"""Files of every stored format keep opening. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.experiments import RepeatCopy, Run, sweep

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
def test_a_result_of_format_1_opens_and_means_the_same():
    stored = xr.load_dataset(FIXTURES / "result_format_1.nc")
    assert stored.attrs["format_version"] == 1
    states = np.random.default_rng(1).normal(size=(12, 20, 3)).cumsum(axis=1)
    fresh = flg.audit(states, normalize=stored, tensors=True, confidence=0.95)
    assert set(stored.variables) <= set(fresh.variables)
    for name in ("transport", "spread", "circulation", "pair_transport", "n_pairs", "G", "W_pair"):
        xr.testing.assert_allclose(*(one.sel(estimator="dense")[name] for one in (fresh, stored)))
    assert "transport" in flg.reporting.to_text(stored)


@pytest.mark.filterwarnings("error::flg_nb.FlgWarning")
def test_a_checkpoint_of_format_1_is_found_and_not_retrained(tmp_path):
    cache = shutil.copytree(FIXTURES / "cache_format_1", tmp_path / "cache")
    before = {path: path.read_bytes() for path in cache.iterdir()}
    run = Run(
        RepeatCopy(2, 1), "lstm", hidden=4, epochs=3, min_epochs=0, n_train=64, n_validation=16
    )
    (trained,) = sweep([run], cache=cache, progress=False)
    assert {path: path.read_bytes() for path in cache.iterdir()} == before
    assert trained.scores()["mse"] == pytest.approx(trained.history["mse"].min(), rel=1e-5)


STORED_LAWS = [(1, "clean"), (1, "poisson"), (1, "calcium"), (2, "poisson"), (2, "calcium")]
STORED_LAWS += [(3, "poisson")]


@pytest.mark.filterwarnings("ignore::flg_nb.DataWarning")
@pytest.mark.parametrize(("version", "kind"), STORED_LAWS)
def test_a_stored_law_opens_whole_and_can_be_saved_again(version, kind, tmp_path):
    folder = FIXTURES / f"law_format_{version}"
    then = json.loads((folder / "expected.json").read_text())[kind]
    stored = flg.Dynamics.load(folder / f"{kind}.npz")
    stored.save(tmp_path / "again.npz", data=True)
    stored.save(tmp_path / "alone.npz")
    alone = flg.Dynamics.load(tmp_path / "alone.npz")
    np.testing.assert_allclose(alone.step([0.5, -0.5], [1.0]), then["step"], atol=1e-6)
    for law in (stored, flg.Dynamics.load(tmp_path / "again.npz")):
        np.testing.assert_allclose(law.step([0.5, -0.5], [1.0]), then["step"], atol=1e-6)
        np.testing.assert_allclose(np.asarray(law.signal)[1, 5], then["signal"], atol=1e-3)
        np.testing.assert_allclose(law.score.next_step[:3], then["next_step"])
        assert law.states.to_xarray().side[1] == "right"
    budget = flg.explain(stored).sel(source="state")  # its interval needs the refits
    assert budget.signal_share_low < budget.signal_share < budget.signal_share_high


@pytest.mark.parametrize("kind", ["clean", "poisson"])
def test_a_stored_law_without_its_data_opens(kind):
    folder = FIXTURES / "law_format_3"
    then = json.loads((folder / "expected.json").read_text())[kind]
    law = flg.Dynamics.load(folder / f"{kind}_alone.npz")
    np.testing.assert_allclose(law.step([0.5, -0.5], [1.0]), then["step"], atol=1e-6)
    np.testing.assert_allclose(law.score.next_step[:3], then["next_step"])
    np.testing.assert_allclose(law.fixed_points().position, then["fixed_points"], atol=1e-5)
    assert np.shape(law.simulate()) == (24, 25, 2)

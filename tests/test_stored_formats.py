"""Files stored in format 1 keep opening. The fixtures are never regenerated."""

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

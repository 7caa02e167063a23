"""Large and out-of-core data: memory, the approximation's stated error, and interruption."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import flg_nb as flg
from flg_nb.stats.kernel_sums import Engine

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")


def peak_bytes(work):
    tracemalloc.start()
    try:
        result = work()
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", ["dense", "knn", "crossfit", "latent"])
def test_working_memory_is_freed_without_the_garbage_collector(estimator):
    states = flg.theory.rotation(8).sample(30, 40)
    flg.geometry(states, estimator=estimator)  # imports what it needs
    gc.disable()
    tracemalloc.start()
    try:
        flg.geometry(states, estimator=estimator)
        assert tracemalloc.get_traced_memory()[0] < 1e6
    finally:
        tracemalloc.stop()
        gc.enable()


def test_50000_pairs_from_a_file_need_under_1_gb_and_no_torch(rng, tmp_path):
    np.save(tmp_path / "run.npy", rng.normal(size=(500, 101, 64)))
    script = (
        "import sys, tracemalloc, flg_nb as flg; tracemalloc.start();"
        "result = flg.geometry(flg.load(sys.argv[1]), estimator='dense');"
        "print(int(result.exact_rows), 'torch' in sys.modules, tracemalloc.get_traced_memory()[1])"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "run.npy"], text=True
    )
    rows, torch_loaded, peak = output.split()
    assert (rows, torch_loaded) == ("50000", "False") and int(peak) < 0.7e9


@pytest.mark.parametrize("estimator", ["dense", "knn", "pairs"])
def test_wide_data_build_no_square_tensor(rng, estimator):
    states = rng.normal(size=(4, 26, 4096))
    peak, result = peak_bytes(lambda: flg.geometry(states, estimator=estimator))
    assert peak < 0.6 * 8 * 4096**2
    span = np.linalg.qr(states.reshape(-1, 4096).T)[0]
    narrow = flg.geometry(states @ span, estimator=estimator)
    for name in ("transport", "circulation", "omega_max"):
        np.testing.assert_allclose(result[name], narrow[name], rtol=1e-9)


def test_the_approximation_states_its_error(rng):
    states = np.tanh(0.3 * rng.normal(size=(150, 21, 12)).cumsum(axis=1))
    options = {
        "epsilon": 0.04,
        "tensors": True,
        "weights": rng.random(3000),
        "metric": rng.random(12),
    }
    exact = flg.geometry(states, approximate=False, **options)
    assert "transport_se" not in exact and exact.exact_rows == 3000
    scores = []
    for seed in range(6):
        rough = flg.geometry(states, approximate=True, random_state=seed, **options)
        for name in ("transport", "spread", "coherent", "fraction"):
            scores.append(float((rough[name] - exact[name]) / rough[f"{name}_se"]))
        assert abs(rough.circulation - exact.circulation) < 3 * rough.circulation_se
        np.testing.assert_allclose(options["metric"] @ np.diag(rough.C), rough.spread, rtol=1e-3)
        assert abs(rough.C - exact.C).max() < 0.02 * exact.C.max()
    assert np.abs(scores).max() < 4 and 0.4 < np.std(scores) < 1.8


def test_approximation_begins_by_itself_beyond_its_cost(rng):
    result = flg.geometry(rng.normal(size=(1500, 101, 4)), estimator="dense")
    assert result.exact_rows < result.n_pairs and abs(result.fraction - 0.5) < 0.01


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    values = np.random.default_rng(0).normal(size=(40, 60, 6)).cumsum(axis=1)
    values[3, 10] = np.nan
    array = xr.DataArray(values, dims=("trial", "time", "unit"), name="states")
    array.chunk(trial=7, time=25, unit=4).to_zarr(folder / "run.zarr", consolidated=False)
    np.save(folder / "run.npy", values.transpose(1, 2, 0))
    return values, folder


@pytest.mark.parametrize(
    "options", [{"estimator": "pairs"}, {"learner": "ridge"}, {"approximate": True}]
)
def test_states_on_disk_give_the_in_memory_result(stored, options):
    values, folder = stored
    mapped = flg.trajectories(np.load(folder / "run.npy", mmap_mode="r"), dims="time,unit,trial")
    for data in (mapped, xr.open_zarr(folder / "run.zarr", consolidated=False).states):
        xr.testing.assert_allclose(flg.geometry(data, **options), flg.geometry(values, **options))


def test_states_and_sweeps_on_a_cluster(stored):
    values, folder = stored
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        held = xr.open_zarr(folder / "run.zarr", consolidated=False).states.persist()
        result = flg.geometry(held, estimator="pairs")
        systems = {"a": values, "b": np.tanh(values)}
        with pytest.warns(flg.SmoothingWarning, match="In system a"):
            swept = flg.geometry(systems, estimator="dense", lag=[1, 2], client=client)
    xr.testing.assert_allclose(swept, flg.geometry(systems, estimator="dense", lag=[1, 2]))
    xr.testing.assert_allclose(result, flg.geometry(values, estimator="pairs"))


@pytest.mark.parametrize("form", ["zarr", "memmap"])
def test_a_store_is_never_loaded_whole(rng, tmp_path, form):
    values = rng.standard_normal((200_000, 256), dtype=np.float32)
    if form == "zarr":
        array = xr.DataArray(values, dims=("time", "unit"), name="states").chunk(time=5000)
        array.to_zarr(
            tmp_path / "run.zarr", consolidated=False, encoding={"states": {"compressors": None}}
        )
        data = xr.open_zarr(tmp_path / "run.zarr", consolidated=False).states
    else:
        np.save(tmp_path / "run.npy", values)
        data = np.load(tmp_path / "run.npy", mmap_mode="r")
    peak, result = peak_bytes(lambda: flg.geometry(data, estimator="pairs"))
    assert peak < values.nbytes / 2 and result.transport == pytest.approx(1, abs=0.01)


def test_threads_change_nothing_and_stop_at_an_interrupt(rng):
    states = rng.normal(size=(30, 60, 8))
    with threadpool_limits(1):
        serial = flg.geometry(states, estimator="dense")
    with threadpool_limits(2):
        xr.testing.assert_allclose(
            flg.geometry(states, estimator="dense"), serial, rtol=1e-13, atol=0
        )
        started, before = [], threadpool_info()

        def interrupt(_):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            Engine().run(started.append, range(1000), interrupt, 1000, "")
        assert len(started) < 10 and threadpool_info() == before

"""What a format's own conventions say is followed, and a refusal names its real cause."""

from itertools import permutations
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from test_file_formats import BATCH, LABELLED, assert_trials, only
from test_spikes import as_inspect_suggests

import flg_nb as flg
from flg_nb.core import memory
from flg_nb.data.arrays import on_disk

pytestmark = pytest.mark.filterwarnings("error::flg_nb.FlgWarning")
TRACES = BATCH.reshape(-1, 3)


def test_suite2p(tmp_path):
    plane = tmp_path / "plane0"
    plane.mkdir()
    for name, values in [("spks", TRACES.T), ("F", 2 * TRACES.T), ("ops", {"fs": 30})]:
        np.save(plane / name, values)
    np.save(plane / "iscell", [[1, 0.2], [0, 0.9], [1, 0.8]])
    states = as_inspect_suggests(tmp_path)
    assert_trials(states, [TRACES[:, ::2]])
    assert list(only(states).units) == [0, 2]
    assert only(states).history[-1]["rejected_cells_left_out"] == 1
    assert_trials(flg.load(plane, variable="F", units=[2]), [2 * TRACES[:, 2:]])
    with pytest.raises(flg.InputError, match="Valid choices: 'spks', 'F'"):
        flg.load(plane, variable="ops")
    (tmp_path / "plane1").mkdir()
    np.save(tmp_path / "plane1/iscell", [[1, 0.2]])
    with pytest.raises(flg.InputError, match="2 planes"):
        flg.load(tmp_path)


def test_inscopix(tmp_path):
    rows = [", ".join(map(str, [n / 20, *row])) for n, row in enumerate(TRACES)]
    header = ["Mouse 3", " , C0, C1, C2", "Time(s)/Cell Status, accepted, rejected, undecided"]
    (tmp_path / "a.csv").write_text("\n".join(header + rows))
    states = flg.load(tmp_path / "a.csv")
    assert_trials(states, [TRACES[:, ::2]])
    assert only(states).dt == 0.05 and only(states).history[-1]["left_out"] == ["C1"]


@pytest.mark.parametrize("animals", [[], [["m1", "m2"]]])
def test_deeplabcut(tmp_path, rng, animals):
    levels = [["net"], *animals, ["nose", "tail"], ["x", "y", "likelihood"]]
    names = ["scorer", *["individuals"] * len(animals), "bodyparts", "coords"]
    columns = pd.MultiIndex.from_product(levels, names=names)
    frame = pd.DataFrame(rng.random((30, len(columns))), columns=columns)
    frame.to_csv(tmp_path / "a.csv")
    for source in (frame, tmp_path / "a.csv"):
        states = flg.load(source)
        assert_trials(states, [frame.drop(columns="likelihood", level="coords").values])
        assert "likelihood" in str(only(states).history)
    assert only(states).units[0].endswith("nose_x") and only(states).dt is None


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    frame = pd.DataFrame(TRACES.round(6), columns=list("abc"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        pd.DataFrame(columns=["Exported today"]).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="first", startrow=2, index=False)
        book.sheets["first"]["A1"] = "Reaching, day 3"
        frame.astype(object).mask(frame == frame.b[4], "1.2x").to_excel(book, sheet_name="typo")
    with pytest.warns(flg.DataWarning, match="sheet 'first', and not typo"):
        assert_trials(flg.load(tmp_path / "a.xlsx"), [frame.values])
    for sheet, message in [("typo", "line 6 has the text"), ("empty", "empty"), ("no", "'first'")]:
        with pytest.raises(flg.InputError, match=message):
            flg.load(tmp_path / "a.xlsx", sheet=sheet)


def test_a_file_that_octave_wrote():
    path, matrix = Path(__file__).parent / "fixtures/octave.h5", np.arange(1, 25).reshape(2, 3, 4).T
    states = flg.load(path, variable="X", dims="time,unit,trial", time="t")
    assert_trials(states, matrix.transpose(2, 0, 1))
    assert only(states).dt == 0.5
    states = flg.load(path, variable="D/data", dims="unit,time")
    assert_trials(states, [[[1, 4], [2, 5], [3, 6]], [[1, 3], [2, 4]]])
    assert list(states.to_xarray().side) == ["left", "right"]
    assert_trials(flg.load(path, variable="C/2/1"), [[[5, 6], [7, 8]]])
    assert_trials(flg.load(path, variable="X/value"), matrix.T)
    with pytest.raises(flg.InputError, match="sparse matrix"):
        flg.load(path, variable="S")


def test_big_endian_tables(tmp_path):
    records = np.zeros(36, [("trial", ">i4"), ("time", ">f8"), ("a", ">f8"), ("b", ">f8")])
    records["trial"], records["time"] = np.divmod(np.arange(36), 9)
    records["a"], records["b"] = TRACES.T[:2]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["table"] = records
    for source in (tmp_path / "a.h5", pd.DataFrame(records)):
        assert_trials(flg.load(source), BATCH[..., :2])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
@pytest.mark.parametrize(
    ("dtype", "attrs", "bad"),
    [
        ("f4", {}, 9.969209968386869e36),
        ("i2", {}, -32767),
        ("i4", {"scale_factor": 0.5}, -2147483647),
        ("f8", {"valid_range": [0.0, 100.0]}, -1),
        ("i2", {"valid_max": np.int16(100), "scale_factor": -0.1, "add_offset": 3.0}, 101),
    ],
)
def test_netcdf_values_that_stand_for_none(
    tmp_path, monkeypatch, streamed, engine, dtype, attrs, bad
):
    monkeypatch.setattr(memory, "STREAM_BYTES", 10 if streamed else 2**27)
    stored = (np.arange(108).reshape(4, 9, 3) % 101).astype(dtype)
    expected = stored * attrs.get("scale_factor", 1.0) + attrs.get("add_offset", 0)
    stored[1, 4], expected[1, 4] = bad, np.nan
    dataset = xr.Dataset({"rates": (LABELLED.dims, stored, attrs)})
    dataset.to_netcdf(tmp_path / "a.nc", engine=engine, encoding={"rates": {"_FillValue": None}})
    states = flg.load(tmp_path / "a.nc")
    np.testing.assert_allclose(states, expected)
    assert on_disk(only(states).states._array) == streamed


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_is_decoded_wherever_it_is_opened(tmp_path, version):
    path, array = tmp_path / "a.zarr", LABELLED.assign_coords(time=np.arange(9) / 4).copy()
    array[1, 4] = np.nan
    packing = {"rates": {"dtype": "i2", "scale_factor": 0.001, "_FillValue": -32768}}
    array.to_dataset().to_zarr(path, consolidated=False, encoding=packing, zarr_format=version)
    zarr.open_group(path).create_array("extra", shape=(4,), dtype="i4")
    for states in (flg.load(path), flg.load(path / "rates")):
        np.testing.assert_allclose(states, array, atol=1e-3)
        assert only(states).dt == 0.25
    alone = (path / "rates").rename(tmp_path / "alone.zarr")
    np.testing.assert_allclose(flg.load(alone), array, atol=1e-3)


def test_zero_counts_in_zarr_are_no_gaps(tmp_path, rng):
    counts = rng.poisson(0.5, (4, 9, 3))
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    array = group.create_array("counts", shape=counts.shape, dtype="i4", fill_value=0)
    array[:], array.attrs["_ARRAY_DIMENSIONS"] = counts, list(LABELLED.dims)
    assert_trials(flg.load(tmp_path / "a.zarr"), counts)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
@pytest.mark.parametrize(
    "parent",
    [
        xr.Dataset({"dt": 0.02}),
        xr.Dataset(attrs={"dt": 0.02}),
        xr.Dataset(coords={"time": np.arange(9) / 50}),
        xr.Dataset(coords={"time": ("time", np.arange(9) * 20, {"units": "milliseconds"})}),
        xr.Dataset(coords={"time": pd.to_timedelta(np.arange(9) * 20, unit="ms")}),
        xr.Dataset(coords={"time": pd.date_range("2024-01-01", periods=9, freq="20ms")}),
        xr.Dataset(
            coords={
                "time": (
                    "time",
                    np.arange(9) / 50,
                    {"units": "seconds since 0001-01-01", "calendar": "360_day"},
                )
            }
        ),
    ],
)
@pytest.mark.parametrize("groups", [["day/run"], ["trial0", "trial1"]])
def test_the_time_step_is_found_in_the_groups_above(tmp_path, suffix, parent, groups):
    path = tmp_path / f"a.{suffix}"
    child = (LABELLED if len(groups) == 1 else LABELLED[0]).to_dataset()
    for group, dataset in [(None, parent), *((group, child) for group in groups)]:
        if suffix == "nc":
            dataset.to_netcdf(path, mode="a" if group else "w", group=group, engine="h5netcdf")
        else:
            dataset.to_zarr(path, mode="a", group=group, consolidated=False)
    assert only(flg.load(path)).dt == pytest.approx(0.02)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_refusals_name_their_cause(tmp_path, monkeypatch):
    import torch

    (tmp_path / "a.nc").write_bytes(b"CDF\x05" + bytes(60))
    (tmp_path / "a.csv").write_text("1.5," * 600_000)
    torch.jit.save(torch.jit.trace(torch.nn.Tanh(), torch.ones(2)), tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", BATCH)
    monkeypatch.setattr(np, "load", lambda *_, **__: np.empty(2**60, "u1"))
    causes = {"nc": "CDF-5", "csv": "500,000 columns", "pt": "TorchScript", "npy": "Out of memory"}
    for suffix, cause in causes.items():
        with pytest.raises(flg.InputError, match=cause) as refusal:
            flg.load(tmp_path / f"a.{suffix}")
        assert "damaged" not in str(refusal.value)


def test_signals_under_the_names_of_labels_stay_units(rng):
    counts = pd.DataFrame(rng.poisson(1.0, (400, 2)), columns=["a", "b"])
    smooth, steps = rng.normal(size=400).cumsum(), np.arange(400)
    for others, name, values in [
        (counts, "choice", rng.poisson(1.0, 400)),
        (counts, "target", rng.poisson(0.2, 400)),
        (counts + rng.random((400, 2)), "target", (10 * smooth).round()),
        (counts + rng.random((400, 2)), "target", np.sin(steps % 50 / 4)),
        (counts + rng.random((400, 2)), "phase", (0.3 * steps + 0.01 * smooth) % (2 * np.pi)),
    ]:
        with pytest.warns(flg.DataWarning, match=f"Taken for units.*{name}"):
            assert list(only(flg.load(others.assign(**{name: values}))).units) == ["a", "b", name]
    for others, values in [
        (counts, np.repeat(rng.integers(0, 8, 20) * 45, 20)),
        (counts, steps % 20 // 5),
        (counts, steps % 20),
        (counts + rng.random((400, 2)), rng.integers(0, 8, 400)),
    ]:
        assert "target" in only(flg.load(others.assign(target=values))).labels
    with pytest.warns(flg.DataWarning, match="'choice' is taken for a label"):
        flg.load(counts.assign(choice=rng.integers(0, 2, 400)))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_inspect_finds_the_order_of_the_axes(tmp_path, rng, order):
    states = flg.theory.rotation(8, angle=0.2).sample(12, 40) + 5 * rng.normal(size=8)
    np.save(tmp_path / "a.npy", states.transpose(order))
    assert_trials(as_inspect_suggests(tmp_path / "a.npy"), states)


def test_inspect_turns_a_table_and_says_when_it_cannot_tell(tmp_path, rng):
    walk = rng.normal(size=(80, 6)).cumsum(axis=0)
    for stored in (walk, walk.T):
        np.savetxt(tmp_path / "a.csv", stored, delimiter=",")
        assert ("--dims unit,time" in flg.inspect(tmp_path / "a.csv")) == (stored is not walk)
    np.save(tmp_path / "a.npy", rng.normal(size=(10, 30, 8)))
    assert "cannot tell which axis is time" in flg.inspect(tmp_path / "a.npy")

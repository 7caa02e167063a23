"""Each format gives back what was written; a bad file gets a clear refusal."""

import contextlib
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr

import flg_nb as flg
from flg_nb.core import memory
from flg_nb.core.names import LoadOptions
from flg_nb.core.writing import atomic
from flg_nb.data.arrays import on_disk
from flg_nb.data.recording import recordings
from flg_nb.io.stores import open_zarr
from flg_nb.io.variables import _read_array

BATCH = np.random.default_rng(0).normal(size=(4, 9, 3))
RAGGED = [np.random.default_rng(n).normal(size=(5 + n, 3)) for n in range(12)]
SIDES = ["left", "größer"] * 6
LABELLED = xr.DataArray(BATCH, dims=("trial", "time", "unit"), name="rates")


def only(states):
    (recording,) = recordings(states)
    return recording


def assert_trials(states, trials):
    recording = only(states)
    for found, expected in zip(recording.split(recording.states.read()), trials, strict=True):
        np.testing.assert_array_equal(found, expected)


def cells(items):
    array = np.empty((1, len(items)), dtype=object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def save_v73(path, variables):
    """Write as MATLAB's `save -v7.3` does: lists are cell arrays, tuples are struct arrays."""

    def references(group, name, items):
        store = group.file.require_group("#refs#")
        links = [put(store, f"{name}{next(serial)}", item).ref for item in items]
        return group.create_dataset(name, data=np.array(links)[:, None], dtype=h5py.ref_dtype)

    def put(group, name, value):
        if isinstance(value, list):
            node, kind = references(group, name, value), "cell"
        elif isinstance(value, tuple | dict):
            node, kind = group.create_group(name), "struct"
            for key in value[0] if isinstance(value, tuple) else ():
                references(node, key, [item[key] for item in value])
            for key in value if isinstance(value, dict) else ():
                put(node, key, value[key])
        elif isinstance(value, str):
            units = np.frombuffer(value.encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=units[:, None]), "char"
        elif scipy.sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.update(
                data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8")
            )
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif np.size(value):
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        else:
            node, kind = group.create_dataset(name, data=np.zeros(2, "u8")), "double"
            node.attrs["MATLAB_empty"] = np.uint8(1)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    serial = iter(range(10**6))
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v5(path, variables):
    def convert(value):
        if isinstance(value, tuple):
            rows = [tuple(item.values()) for item in value]
            return np.array(rows, dtype=[(key, object) for key in value[0]])
        return cells(value) if isinstance(value, list) else value

    scipy.io.savemat(path, {name: convert(v) for name, v in variables.items()}, do_compression=True)


def save_hdf5(path, array=BATCH):
    with h5py.File(path, "w") as file:
        file["run/rates"] = array


def save_torch(path):
    import torch

    torch.save({"rates": torch.tensor(BATCH, requires_grad=True), "epoch": 3, "none": None}, path)


def save_safetensors(path):
    from safetensors.numpy import save_file

    save_file({"rates": BATCH}, path)


def save_plain_zarr(path):
    import zarr

    zarr.save_array(path, BATCH)


def save_nwb(path, series=True, **unit):
    import pynwb

    file = pynwb.NWBFile("test", "test", datetime(2024, 1, 1, tzinfo=UTC))
    file.add_trial_column("cue_time", "when the cue came")
    file.add_trial_column("licks", "several a trial", index=True)
    for n in range(4):
        file.add_trial(10 + 0.9 * n, 10.9 + 0.9 * n, cue_time=10.3 + 0.9 * n, licks=[1.0] * (n + 1))
    if series:
        data = BATCH.reshape(-1, 3) * 4
        timing = {"starting_time": 10.0, "rate": 10.0, "conversion": 0.25}
        file.add_acquisition(pynwb.TimeSeries(name="rates", data=data, unit="Hz", **timing))
    if unit:
        file.add_unit(**unit)
        file.add_invalid_time_interval(start_time=13.35, stop_time=13.4)
    with pynwb.NWBHDF5IO(path, "w") as stream:
        stream.write(file)


TABLE = LABELLED.to_series().unstack("unit").add_prefix("u")
WRITERS = {
    "a.npy": lambda path: np.save(path, BATCH),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(BATCH).astype(">f8")),
    "a.npz": lambda path: np.savez_compressed(path, rates=BATCH, seed=3),
    "a.pt": save_torch,
    "a.safetensors": save_safetensors,
    "v5.mat": lambda path: save_v5(path, {"rates": BATCH, "note": "text"}),
    "v73.mat": lambda path: save_v73(path, {"run": {"rates": BATCH, "note": "text"}}),
    "a.h5": save_hdf5,
    "a.nc": lambda path: LABELLED.T.to_netcdf(path, engine="h5netcdf", group="run"),
    "classic.nc": lambda path: LABELLED.to_netcdf(path, engine="scipy"),
    "a.zarr": lambda path: LABELLED.T.to_zarr(path, consolidated=False),
    "v2.zarr": lambda path: LABELLED.to_dataset().to_zarr(path, zarr_format=2),
    "plain.zarr": save_plain_zarr,
    "a.csv": TABLE.to_csv,
    "a.csv.gz": TABLE.to_csv,
    "a.TSV": lambda path: TABLE.to_csv(path, sep="\t"),
    "a.parquet": TABLE.to_parquet,
    "a.nwb": save_nwb,
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip_and_damage(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    states = flg.load(path)
    assert_trials(states, BATCH)
    history = json.dumps(only(states).history)
    assert name in history and str(tmp_path) not in history
    assert flg.inspect(path).splitlines()[-1].startswith(f"flg analyze {path}")
    if path.is_dir():
        path = max((p for p in path.rglob("*") if p.is_file() and p.name[0] == "0"), key=str)
    whole = path.read_bytes()
    for damaged in [whole[:12], whole[: len(whole) // 2 - 25], b"<!DOCTYPE html><html>"]:
        path.write_bytes(damaged)
        with pytest.raises(flg.InputError):
            flg.load(tmp_path / name)


def test_empty_mislabelled_and_absent_files(tmp_path):
    for name, content, message in [
        ("a.npy", b"", "empty"),
        ("a.csv", b"\n\n", "empty"),
        ("a.mat", b"a,b\n1,2\n", "content is text"),
        ("a.csv", b"\x93NUMPY\x01\x00", "content is npy"),
        ("a.h5", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.xlsx", b"PK\x03\x04", "Save the sheet as CSV"),
        ("a.bin", bytes(range(256)), "These are read"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(flg.InputError, match=message):
            flg.load(tmp_path / name)
    for path, message in [(tmp_path / "no.npy", "no file"), (tmp_path, "folder"), (BATCH, "path")]:
        with pytest.raises(flg.InputError, match=message):
            flg.load(path)


def test_declared_sizes_are_refused_before_reading(tmp_path):
    import torch
    import zarr

    shape = (10**7, 10**6)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": shape, "descr": "<f8", "fortran_order": False}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("rates.npy", header.getvalue())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("rates", shape, "f8", chunks=(10, 10))
    with h5py.File(tmp_path / "contiguous.h5", "w") as file:
        file.create_dataset("rates", shape, "f8")
    torch.save(torch.zeros(1, 1).expand(shape), tmp_path / "a.pt")
    zarr.create_array(tmp_path / "a.zarr", shape=(10**13, 8), chunks=(100, 8), dtype="f4")
    for path in tmp_path.iterdir():
        with pytest.raises(flg.InputError, match="truncated: its shape|GB of memory"):
            flg.load(path)


class Trap:
    """Unpickling this makes a folder."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("suffix", ["npy", "npz", "pt", "pkl"])
def test_nothing_is_unpickled_without_the_flag(tmp_path, suffix):
    import torch

    path, sprung = tmp_path / f"a.{suffix}", tmp_path / "sprung"
    saved = {"rates": BATCH, "trap": Trap(sprung)}
    {
        "npy": lambda: np.save(path, saved),
        "npz": lambda: np.savez(path, run=saved),
        "pt": lambda: torch.save(saved, path),
        "pkl": lambda: path.write_bytes(pickle.dumps(saved)),
    }[suffix]()
    with pytest.raises(flg.InputError, match="Save it again with .*allow_pickle=True"):
        flg.load(path)
    with contextlib.suppress(flg.InputError):
        flg.inspect(path)
    assert not sprung.exists()
    assert_trials(flg.load(path, allow_pickle=True), BATCH)
    assert sprung.exists()


def test_a_pickle_codec_in_zarr_is_refused(tmp_path):
    path = tmp_path / "a.zarr"
    LABELLED.to_dataset().to_zarr(path, zarr_format=2)
    metadata = json.loads((path / "rates/.zarray").read_text())
    metadata |= {"compressor": {"id": "pickle"}}
    (path / "rates/.zarray").write_text(json.dumps(metadata))
    (path / "rates/0.0.0").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(flg.InputError, match="pickle"):
        flg.load(path)
    assert not (tmp_path / "sprung").exists()


def test_hdf5_does_not_read_other_files(tmp_path):
    BATCH.tofile(tmp_path / "other.bin")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        where = [(str(tmp_path / "other.bin"), 0, BATCH.nbytes)]
        file.create_dataset("rates", BATCH.shape, "f8", external=where)
    with pytest.raises(flg.InputError, match="no values in this file"):
        flg.load(tmp_path / "a.h5")


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_matlab_structs_and_cells(tmp_path, save):
    path = tmp_path / "a.mat"
    reaches = tuple(
        {"data": trial.T, "side": side, "go": float(n) if n else np.empty((0, 0))}
        for n, (trial, side) in enumerate(zip(RAGGED, SIDES, strict=True))
    )
    sparse = scipy.sparse.csc_matrix(RAGGED[0].round())
    save(path, {"D": reaches, "C": [*RAGGED, np.empty((0, 0))], "y": [*SIDES, "x"], "S": sparse})
    states = flg.load(path, variable="D/data", dims=("unit", "time"))
    assert_trials(states, RAGGED)
    array = states.to_xarray()
    assert list(array.trial) == list(range(1, 13)) and list(array.side) == SIDES
    np.testing.assert_array_equal(array.go, [np.nan, *range(1, 12)])
    states = flg.load(path, variable="C", labels="y")
    assert_trials(states, [*RAGGED, np.empty((0, 3))])
    assert list(states.to_xarray().y[:12]) == SIDES
    assert_trials(flg.load(path, variable="S"), [RAGGED[0].round()])
    with pytest.raises(flg.InputError, match="dims='unit,time'"):
        flg.load(path, variable="D/data")


def test_one_group_or_array_per_trial_in_natural_order(tmp_path):
    import torch

    with h5py.File(tmp_path / "a.h5", "w") as file:
        for n, trial in enumerate(RAGGED):
            file[f"{n}/tseries"], file[f"{n}/t"] = trial, 5 + np.arange(len(trial)) / 4
            file[str(n)].attrs["side"] = SIDES[n]
    states = flg.load(tmp_path / "a.h5", variable="*/tseries", time="t")
    assert_trials(states, RAGGED)
    assert only(states).dt == 0.25 and list(states.to_xarray().side) == SIDES
    np.savez(tmp_path / "a.npz", *RAGGED)
    np.savez(tmp_path / "b.npz", **{f"trial_{n}": RAGGED[n] for n in reversed(range(12))})
    torch.save([torch.tensor(trial) for trial in RAGGED], tmp_path / "a.pt")
    for name in ["a.h5", "a.npz", "b.npz", "a.pt"]:
        assert_trials(flg.load(tmp_path / name), RAGGED)


def test_bfloat16(tmp_path):
    import torch
    from safetensors.torch import save_file

    tensor = torch.tensor(BATCH).bfloat16()
    save_file({"rates": tensor}, tmp_path / "a.safetensors")
    torch.save(tensor, tmp_path / "a.pt")
    for path in tmp_path.iterdir():
        assert_trials(flg.load(path), tensor.double().numpy())


def test_several_candidates_or_none_of_that_name_are_listed(tmp_path):
    np.savez(tmp_path / "a.npz", hidden=BATCH, inputs=BATCH[..., :2])
    for variable in (None, "states"):
        with pytest.raises(flg.InputError, match=r"hidden +\(4, 9, 3\).*\n.*inputs +\(4, 9, 2\)"):
            flg.load(tmp_path / "a.npz", variable=variable)
    for name, arrays in [("layers", ["layer1", "layer2"]), ("xy", ["arr_0", "arr_1"])]:
        np.savez(tmp_path / name, **dict(zip(arrays, BATCH, strict=False)))
        with pytest.raises(flg.InputError, match="several arrays"):
            flg.load(tmp_path / f"{name}.npz")


def test_variables_beside_the_states(tmp_path):
    path, broken = tmp_path / "a.npz", BATCH.copy()
    broken[..., 1] = np.nan
    stored = broken.transpose(1, 2, 0)
    np.savez(path, x=stored, t=np.arange(9) / 10, lengths=[9, 3, 5, 7], cue=list("abab"))
    options = {"dims": "time,unit,trial", "lengths": "lengths", "exclude": [1]}
    states = flg.load(path, time="t", labels="cue", **options)
    assert_trials(states, [BATCH[i, :n, ::2] for i, n in enumerate([9, 3, 5, 7])])
    assert only(states).dt == 0.1 and list(only(states).units) == [0, 2]
    with pytest.raises(flg.InputError, match="axis 0 is time"):
        flg.load(path, missing="drop", units="0:2")
    with pytest.raises(flg.InputError, match="intervals does not apply"):
        flg.load(path, intervals="trials")
    assert flg.inspect(path).splitlines()[-1].count("--lengths lengths") == 1


@pytest.mark.parametrize("name", ["lengths", "mask"])
@pytest.mark.parametrize("layout", ["trial,time,unit", "time,unit,trial", "one array a trial"])
def test_a_files_own_padding_is_left_out_or_asked_about(tmp_path, name, layout):
    lengths = np.array([9, 3, 5, 7])
    real = np.arange(9) < lengths[:, None]
    marks = {"lengths": lengths, "mask": real}[name]

    def load(states, marks, **options):
        if layout == "one array a trial":
            parts = {"x": states, name: marks}
            arrays = {f"{i}/{key}": parts[key][i] for i in range(4) for key in parts}
            options["variable"] = "*/x"
        else:
            turned = layout.startswith("time")
            arrays = {"x": states.transpose(1, 2, 0), name: marks.T} if turned else {}
            arrays = arrays or {"x": states, name: marks}
            options |= {"variable": "x", "dims": layout}
        np.savez(tmp_path / "a.npz", **arrays)
        return flg.load(tmp_path / "a.npz", **options)

    trials = [BATCH[i, :n] for i, n in enumerate(lengths)]
    for filler in (0, np.nan):
        assert_trials(load(np.where(real[..., None], BATCH, filler), marks), trials)
    with pytest.raises(flg.InputError, match=f"{name}='{name}'; if they are real, {name}=''"):
        load(BATCH, marks)
    assert_trials(load(BATCH, marks, **{name: name}), trials)
    assert_trials(load(BATCH, marks, **{name: ""}), list(BATCH))
    assert_trials(load(BATCH, marks + 0.5), list(BATCH))  # these describe something else


def test_netcdf_keeps_labels_and_extra_dimensions(tmp_path):
    array = xr.concat([LABELLED, 2 * LABELLED], "seed").assign_coords(
        seed=[3, 4], unit=list("abc"), side=("trial", list("LRLR"))
    )
    array.to_dataset().assign_attrs(dt=0.02).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    found = flg.load(tmp_path / "a.nc", units="c,a").to_xarray()
    xr.testing.assert_equal(found.drop_vars(["trial", "time"]), array.sel(unit=["c", "a"]))
    assert found.attrs["dt"] == 0.02


@pytest.mark.parametrize("name", ["a.npy", "fortran.npy", "a.h5", "v73.mat", "a.nc", "a.zarr"])
def test_large_arrays_stay_on_disk(tmp_path, monkeypatch, name):
    monkeypatch.setattr(memory, "STREAM_BYTES", 100)
    WRITERS[name](tmp_path / name)
    states = flg.load(tmp_path / name)
    assert on_disk(only(states).states._array)
    assert_trials(states, BATCH)


def test_chunks_hold_whole_trials_so_that_each_is_read_once(tmp_path):
    import zarr

    zarr.create_array(tmp_path / "a.zarr", shape=(300, 500, 40), chunks=(100, 500, 40), dtype="f4")
    contents = open_zarr(tmp_path / "a.zarr", LoadOptions())
    array = _read_array(contents, "", ["unit", "time", "trial"])
    assert array.chunksizes == {"unit": (300,), "time": (500,), "trial": (27, 13)}


def test_numpy_and_matlab_files_do_not_import_torch(tmp_path):
    names = ["a.npy", "a.npz", "v5.mat", "v73.mat", "a.safetensors", "a.csv"]
    for name in names:
        WRITERS[name](tmp_path / name)
    code = (
        f"import sys, flg_nb; [flg_nb.load(n) for n in {names}]; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_nwb_spikes_and_their_missing_bins(tmp_path):
    path = tmp_path / "a.nwb"
    save_nwb(
        path,
        spike_times=[10.0, 10.29, 10.3, 11.3, 13.55],
        obs_intervals=[[10.0, 11.5], [12.7, 14.0]],
    )
    with pytest.raises(flg.InputError, match=r"several sources(.|\n)*acquisition/rates"):
        flg.load(path)
    with pytest.raises(flg.InputError, match="need a bin width"):
        flg.load(path, variable="units")
    with pytest.raises(flg.InputError, match="Valid choices: 'trials'"):
        flg.load(path, variable="units", bin_width=0.3, intervals="trails")
    array = flg.load(path, variable="units", bin_width=0.3).to_xarray()
    nan = np.nan
    np.testing.assert_array_equal(array[..., 0], [[2, 1, 0], [0, 1, nan], [nan] * 3, [0, 0, nan]])
    np.testing.assert_allclose(array.cue_time[0], 0.3)
    whole = flg.load(path, variable="rates", intervals="", bin_width=0.2)
    np.testing.assert_allclose(np.asarray(whole)[0, 0], BATCH[0, :2].sum(axis=0))


def test_outputs_never_replace_an_input(tmp_path):
    source, store = tmp_path / "result.nc", tmp_path / "a.zarr"
    source.write_text("input")
    store.mkdir()
    (tmp_path / "link").symlink_to(source)
    os.link(source, tmp_path / "hard")
    for name in ["result.nc", "link", "hard", "a.zarr/../result.nc", "a.zarr/new/result.nc"]:
        with pytest.raises(flg.InputError, match="change the input"):
            atomic(tmp_path / name, inputs=[source, store]).__enter__()
    with pytest.raises(flg.InputError, match="not a folder"):
        atomic(source / "result.nc").__enter__()
    with atomic(tmp_path / "new" / "result.nc", inputs=[source]) as temporary:
        temporary.write_text("output")
    assert source.read_text() == "input" and os.listdir(tmp_path / "new") == ["result.nc"]


def test_a_structured_array_is_a_table(tmp_path):
    records = pd.DataFrame(TABLE).reset_index().to_records(index=False)
    np.save(tmp_path / "a.npy", records)
    save_hdf5(tmp_path / "a.h5", records)
    for path in tmp_path.iterdir():
        assert_trials(flg.load(path), BATCH)

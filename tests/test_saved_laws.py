"""A saved law holds its recording only when asked, and works without it."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.data.arrays import Store
from flg_nb.laws import clean
from flg_nb.laws.noisy import filtered
from flg_nb.questions.dynamics.answers import laws_of

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
FIXTURES = Path(__file__).parent / "fixtures"


def reopened(law, folder, **how):
    law.save(folder / "law.npz", **how)
    return flg.Dynamics.load(folder / "law.npz")


@pytest.fixture(scope="module")
def values():
    """Two wells, in which the trials start by turns."""
    states = 0.15 * np.random.default_rng(0).normal(size=(300, 10, 2))
    states[:, 0] = 4 * states[:, 0] + np.resize([-0.5, 0.5], (300, 1))
    for time in range(1, 10):
        x, y = states[:, time - 1].T
        states[:, time] += np.c_[np.tanh(1.6 * x), 0.6 * y]
    return states


@pytest.fixture(scope="module")
def wells(values, tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("data") / "secret_file.npy", values)
    labels = {
        "secret_side": ("trial", ["secret left", "secret right"] * 150),
        "secret_animal": ("trial", np.arange(300) // 3),
    }
    return flg.dynamics(flg.load(path).label(**labels), groups="secret_animal", steps=300)


@pytest.fixture
def noisy():
    return flg.Dynamics.load(FIXTURES / "law_format_3/poisson.npz")


@pytest.mark.parametrize("data", [False, True])
def test_values_labels_and_the_source_go_in_only_when_asked(wells, values, tmp_path, data):
    assert "secret_side" in wells.score.verdict.item()
    wells.save(tmp_path / "law.npz", data=data)
    with np.load(tmp_path / "law.npz") as file:
        text = " ".join(str(one.tolist()) for one in file.values() if one.dtype.kind == "U")
        numbers = np.concatenate([one.ravel() for one in file.values() if one.dtype.kind == "f"])
    for secret in ("secret_file", "secret_side", "secret left", "secret_animal"):
        assert (secret in text) == data
    assert np.isin(values, numbers).mean() == data


def test_without_its_data_a_law_has_the_same_points_and_motion(wells, values, tmp_path):
    alone = reopened(reopened(wells, tmp_path), tmp_path)
    points, expected = alone.fixed_points(), wells.fixed_points()
    assert points.kind.values.tolist() == ["attractor", "attractor", "saddle"]
    xr.testing.assert_allclose(
        points.drop_vars("distance"), expected.drop_vars("distance"), atol=1e-5
    )
    xr.testing.assert_equal(alone.score.drop_vars("verdict"), wells.score.drop_vars("verdict"))
    np.testing.assert_array_equal(*(law.simulate(3, 9, start=[0, 1]) for law in (alone, wells)))
    starts = np.asarray(alone.simulate())[:, 0]
    np.testing.assert_allclose(starts.std(axis=0), values[:, 0].std(axis=0), rtol=0.25)
    assert flg.reporting.plot_dynamics(alone).lines


def test_without_its_data_a_law_infers_and_refuses_the_rest(noisy, tmp_path):
    alone = reopened(noisy, tmp_path)
    counts = np.random.default_rng(0).poisson(5, (2, 10, 8))
    inputs = {"push": np.ones((2, 10))}
    for signal in (False, True):
        found = [law.infer(counts, inputs, signal=signal).to_xarray() for law in (alone, noisy)]
        xr.testing.assert_identical(*found)
    needing = [lambda law: law.states, lambda law: law.signal, flg.Dynamics.causes, flg.explain]
    for call in [*needing, lambda law: law.save(tmp_path / "whole.npz", data=True)]:
        with pytest.raises(flg.InputError, match="saved without it.*data=True"):
            call(alone)


def contents(value):
    if isinstance(value, Store):
        return value.read()
    if is_dataclass(value):
        return {field.name: contents(getattr(value, field.name)) for field in fields(value)}
    return value


def test_with_its_data_a_law_keeps_every_field_and_so_its_clock(rng, tmp_path):
    trains = [np.sort(rng.uniform(0, 30, 900)) for _ in range(3)]
    events = np.arange(1, 29, 2.0)
    counts = flg.spikes(trains, bin_width=0.05, events=events, window=(-0.5, 1.5))
    speed = pd.Series(rng.normal(size=3000), np.arange(3000) / 100, name="speed")
    data = flg.trajectories(counts, inputs={"aim": ("trial", events / 5)}, angles="aim")
    law = flg.dynamics(flg.prepare(data, smooth=0.1), noise=None, steps=2)
    again = reopened(law, tmp_path, data=True)
    np.testing.assert_equal(*(contents(laws_of(one)[0].recording) for one in (again, law)))
    aligned = [flg.trajectories(one.states, inputs=speed).to_xarray() for one in (again, law)]
    xr.testing.assert_identical(*aligned)


def test_a_damaged_file_is_refused_or_gives_the_same_law(tmp_path):
    source, path = FIXTURES / "law_format_3/clean_alone.npz", tmp_path / "law.npz"
    whole, refused = source.read_bytes(), 0
    expected = flg.Dynamics.load(source).simulate(2, 3)
    for place in np.linspace(0, len(whole) - 1, 60).astype(int):
        flipped = whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            try:  # a flip in a date, for one, does no harm
                np.testing.assert_array_equal(flg.Dynamics.load(path).simulate(2, 3), expected)
            except flg.InputError as error:
                refused += "damaged" in str(error)
    assert refused > 100


def test_a_law_of_a_later_format_is_refused(tmp_path):
    np.savez(tmp_path / "law.npz", description=json.dumps({"format_version": 4}))
    with pytest.raises(flg.InputError, match="format 4.*Upgrade"):
        flg.Dynamics.load(tmp_path / "law.npz")


def test_a_law_does_not_replace_an_archive_of_data(wells, values, tmp_path):
    np.savez(tmp_path / "law.npz", description="my recording", values=values)
    before = (tmp_path / "law.npz").read_bytes()
    with pytest.raises(flg.InputError, match="another kind"):
        wells.save(tmp_path / "law.npz")
    assert (tmp_path / "law.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("stored", "module", "name"),
    [("3/poisson", filtered, "_refit"), ("1/clean", clean, "_regression")],
)
def test_an_interrupt_during_the_refits_loses_none_of_them(stored, module, name, monkeypatch):
    law, calls = flg.Dynamics.load(FIXTURES / f"law_format_{stored}.npz"), []
    refit = getattr(module, name)

    def interrupted(*arguments, **options):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return refit(*arguments, **options)

    monkeypatch.setattr(module, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        law.fixed_points()
    law.fixed_points()
    assert len(calls) == 6 and len(laws_of(law)[0].refits) == 4

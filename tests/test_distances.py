"""`distances` on other systems than it was designed on, its labels, and `flg compare`."""

import json
from itertools import product

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg
from flg_nb.reporting.cli import main
from flg_nb.theory import NoisyPopulation, planar_populations, rotation


def turning(angle, seed=0, n_units=2):
    return rotation(n_units, angle=angle).sample(20, 40, random_state=seed)


def right_kind(result):
    kinds = np.array([name.split("/")[0] for name in result.system.values])
    nearest = np.where(np.eye(len(kinds)), np.inf, result.distance).argmin(axis=1)
    return np.mean(kinds[nearest] == kinds)


@pytest.mark.parametrize(("noise", "least"), [(0.1, 0.93), (0.7, 0.8)])
def test_the_nearest_neighbour_is_of_the_same_kind(noise, least):
    systems = planar_populations(noise=noise, random_state=100)
    assert right_kind(flg.distances(systems, noise=None)) >= least


def test_counts_lie_nearest_to_the_signal_behind_them():
    systems = {}
    for seed, angles in enumerate([(0, 0), (0.1, 0.3), (0.3, 0.3)]):
        signal = rotation(4, angle=angles)
        systems[f"{angles}/clean"] = signal.sample(100, 50, random_state=seed)
        counts = NoisyPopulation(signal, 60, noise="poisson")
        systems[f"{angles}/counts"] = counts.sample(100, 50, random_state=10 + seed)
    assert right_kind(flg.distances(systems)) == 1


def test_mixing_noisy_units_changes_nothing_and_others_do_not_matter():
    rng = np.random.default_rng(0)
    noisy = NoisyPopulation(rotation(4), 20).sample(40, 40)
    mixed = noisy @ rng.normal(size=(20, 20)) * np.logspace(-6, 6, 20)
    systems = {"a": noisy, "b": turning(0.2)}
    dead = np.pad(mixed, [(0, 0), (0, 0), (0, 1)], constant_values=0.1)
    with pytest.warns(flg.DataWarning, match="'wide' moves in 12 dimensions"):
        more = flg.distances(systems | {"mixed": dead, "wide": turning(1, n_units=12)}, noise=None)
    assert more.distance[0, 2] < 1e-7
    np.testing.assert_allclose(more.distance[:2, :2], flg.distances(systems, noise=None).distance)


def test_networks_of_different_widths_are_doubted_until_they_are_reduced():
    rng, systems = np.random.default_rng(0), {}
    for angle, width in product((0.2, 0.6), (8, 24)):
        weights, drive = rng.normal(size=(2, width)), turning(angle, width)
        echo = 0.3 * rng.normal(size=(width, width)) / np.sqrt(width)
        states = 0.3 * drive @ weights
        for step in range(1, 40):
            states[:, step] = np.tanh(states[:, step] + states[:, step - 1] @ echo)
        systems[f"{angle}/{width}"] = states
    with pytest.warns(flg.DataWarning, match="reflect width"):
        flg.distances(systems)
    reduced = {name: flg.prepare(states, components=2) for name, states in systems.items()}
    assert right_kind(flg.distances(reduced)) == 1


def test_three_systems_fit_the_map_exactly_and_the_result_is_stored(tmp_path):
    result = flg.distances({"a": {0: turning(0.1), 1: turning(0.1, 1)}, "b": turning(0.9)[:, :9]})
    assert list(result.system) == ["a/0", "a/1", "b"]
    assert json.loads(result.settings)["lag"] == [1, 2, 4]
    places = result.embedding.values
    np.testing.assert_allclose(np.linalg.norm(places[:, None] - places, axis=2), result.distance)
    result.to_netcdf(tmp_path / "result.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_labels_and_extra_dimensions_are_compared_apart():
    def phased(late, names):
        states = np.concatenate([turning(0.2), turning(late, 1)], axis=1)
        layers = xr.DataArray([states, 2 * states], dims=("layer", "trial", "time", "unit"))
        return layers.assign_coords(phase=("time", np.repeat(names, 40)))

    both = ["early", "late"]
    systems = {"a": phased(0.2, both), "b": phased(0.9, both), "c": phased(0.2, ["early", "odd"])}
    with pytest.warns(flg.SupportWarning, match="NaN for some labels"):
        result = flg.distances(systems, by="phase")
    assert result.distance.dims == ("layer", "phase", "system", "system_")
    gap = result.distance.sel(layer=1, system="a")
    alone = flg.distances({"a": turning(0.2, 1), "b": turning(0.9, 1)}).distance[0]
    np.testing.assert_allclose(gap.sel(phase="late"), [*alone, np.nan], atol=1e-9)
    np.testing.assert_allclose(gap.sel(phase="early"), 0, atol=1e-9)
    with pytest.raises(flg.InputError, match="sel"):
        flg.reporting.plot_distances(result)


def test_halves_keep_groups_together():
    days = ("trial", np.repeat([1, 2], 20))
    drifting = flg.trajectories(np.concatenate([turning(0.1), turning(0.9)]), coords={"day": days})
    systems = {"a": drifting, "b": drifting}
    by_day = flg.distances(systems, groups="day").self_distance
    assert (by_day > 2 * flg.distances(systems).self_distance).all()


def test_doubts_are_said():
    white = np.random.default_rng(0).normal(size=(2000, 10))
    with pytest.warns(flg.SupportWarning, match="within chance"):
        assert flg.distances({"a": white, "b": turning(0.2)}).n_dimensions[0] == 0
    with pytest.raises(flg.InputError, match="Bin the systems alike"):
        flg.distances({dt: flg.trajectories(turning(0.2), dt=dt) for dt in (1, 2)})


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        ({}, {}, "two or more"),
        ({"b": np.ones((99, 3))}, {}, "'b': All states are equal"),
        ({"b": turning(0.2, n_units=200)}, {}, "'b': 780 pairs are too few"),
        ({"b": turning(0.2)}, {"lag": 40}, "largest usable lag"),
        ({"b": turning(0.2)}, {"by": "phase"}, "Unknown label"),
    ],
)
def test_bad_input_names_its_cause(other, options, cause):
    with pytest.raises(flg.InputError, match=cause):
        flg.distances({"a": turning(0.2)} | other, **options)


def test_the_command_prints_distances_or_says_why_not(tmp_path, capsys):
    def run(systems, *flags):
        for name, states in systems.items():
            np.save(tmp_path / name, states)
        files = [str(tmp_path / f"{name}.npy") for name in systems]
        assert main(["compare", *files, "--estimator", "pairs", "--no-robustness", *flags]) == 0
        return capsys.readouterr()

    two = {"a": turning(0.1), "b": turning(0.9)}
    last_row = run(two).out.partition("between own halves\n")[2].splitlines()[1]
    assert last_row.split()[:2] == ["b", f"{float(flg.distances(two).distance[0, 1]):.2g}"]
    keys = {"version", "settings", "warnings", "results", "differences", "distances"}
    assert json.loads(run(two, "--json").out).keys() == keys
    assert "No distances" in run(two | {"b": turning(0.9)[:1]}).err
    many = {f"s{i}": turning(0.3 * (i // 2), i) for i in range(8)}
    last_row = run(many).out.partition("between own halves\n")[2].splitlines()[7]
    assert last_row.split()[:2] == ["s7", "s6"]


def test_white_noise_of_uneven_size_does_not_move_a_system(rng):
    clean = flg.theory.rotation(2, angle=0.8, decay=0.95).sample(1500, 100, random_state=1)
    noisy = clean + clean.std() * np.array([1.2, 0.05]) * rng.normal(size=clean.shape)
    assert flg.distances({"clean": clean, "noisy": noisy}).distance.max() < 0.03

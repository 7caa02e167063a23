"""Where trials end, Jacobians and sweeps; and models that are hard to step."""

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import flg_nb as flg
from flg_nb import reporting

PUSHES = np.random.default_rng(0).normal(size=(32, 60, 1))


def unit(gain, pushes=PUSHES):
    return flg.dynamics(
        lambda u, h: h + 0.1 * (gain * torch.tanh(h) - h + u), pushes, initial=[0.0]
    )


def places(points, kind):
    return np.sort(points.position.values[points.kind.values == kind, 0])


def oscillator(u, h):
    z = torch.view_as_complex(h.contiguous())
    return torch.view_as_real(z * torch.exp(0.2 * (u[:, 0] - z.abs() ** 2) + 0.3j))


def survives_netcdf(result, folder):
    result.to_netcdf(folder / "a.nc", engine="h5netcdf")
    xr.testing.assert_equal(xr.load_dataset(folder / "a.nc"), result)
    assert all("long_name" in variable.attrs for variable in result.values())


def test_henons_exponents(tmp_path):
    def henon(s):
        return torch.stack([1 - 1.4 * s[:, 0] ** 2 + s[:, 1], 0.3 * s[:, 0]], dim=1)

    law = flg.dynamics(henon, initial=torch.zeros(2), n_steps=300)
    ends = law.attractors()
    assert ends.kind.values.tolist() == ["chaos"] and ends.basin == 1 and ends.period.isnull()
    np.testing.assert_allclose(ends.lyapunov[0], [0.419, -1.623], atol=0.01)
    assert "do not end at a fixed point" in law.fixed_points().verdict.item()
    survives_netcdf(ends, tmp_path)


@pytest.mark.parametrize(("rate", "period"), [(3.2, 2), (3.5, 4), (3.83, 3)])
def test_a_map_that_hops_has_a_whole_period(rate, period):
    starts = torch.linspace(0.1, 0.9, 20)[:, None]
    ends = flg.dynamics(
        lambda x: rate * x * (1 - x), initial=starts, n_steps=30, dt=0.5
    ).attractors()
    assert ends.kind.values.tolist() == ["cycle"] and ends.period == pytest.approx(period / 2, 1e-3)


def test_states_that_escape_or_never_settle_are_counted():
    starts = torch.linspace(-2, 2, 40)[:, None].double()
    ends = flg.dynamics(
        lambda x: x + 0.001 * x * (x**2 - 1), initial=starts, n_steps=2
    ).attractors()
    assert ends.escaped == pytest.approx(
        0.5
    ) and ends.basin.sum() + ends.unsettled == pytest.approx(0.5)
    creeping = flg.dynamics(lambda x: x + 0.001, initial=starts, n_steps=20).attractors()
    assert creeping.unsettled == 1 and "not settled" in creeping.verdict.item()


def test_a_repeating_input_gives_cycles_of_its_period():
    ends = unit(2.0).attractors(cycle=0.3 * np.sin(2 * np.pi * np.arange(40) / 20))
    assert ends.kind.values.tolist() == ["cycle"] * 2 and (ends.lyapunov < 0).all()
    np.testing.assert_allclose(ends.period, 20, rtol=1e-3)


def test_sweeps_keep_their_dimension(tmp_path):
    law, drives = flg.dynamics(oscillator, PUSHES, initial=[1.0, 1.0]), [-0.5, 0.5]
    sweep = xr.DataArray([[one] for one in drives], {"drive": drives}, ("drive", "input"))
    ends, points = law.attractors(sweep), law.fixed_points(sweep)
    assert ends.kind.values.tolist() == [["point"], ["cycle"]]
    assert ends.period.sel(drive=0.5) == pytest.approx(2 * np.pi / 0.3, rel=1e-4)
    near = law.linearize(points, sweep)
    np.testing.assert_allclose(near.modulus.isel(point=0, mode=0), np.exp(0.2 * sweep[:, 0]), 1e-4)
    for result in (ends, points, near):
        survives_netcdf(result, tmp_path)
    for result in (ends, points):
        reporting.plot_bifurcation(result)
    assert "cycle" in reporting.plot_dynamics(law, [0.5]).get_legend_handles_labels()[1]


def test_a_cycle_is_far_from_a_decay_to_the_same_point():
    def system(gain):
        def step(h):
            z = torch.view_as_complex(h.contiguous())
            square = z.abs() ** 2
            return torch.view_as_real(z * torch.exp(0.1 * (gain * square - square**2 - 0.3) + 0.3j))

        return step

    starts = torch.tensor([[1.2, 0], [0, 1.2]])
    laws = flg.dynamics(
        {gain: system(gain) for gain in (1.5, 1.6, 0.0)}, initial=starts, n_steps=60
    )
    _, twin, decay = flg.distances(laws).distance.values[0]
    assert decay > 0.1 > twin


def test_eigenvectors_rebuild_the_jacobian():
    torch.manual_seed(0)
    cell, fed = nn.GRUCell(2, 5).double(), torch.randn(4, 9, 2).double()
    point, push = torch.randn(5).double(), fed[0, 0]
    near = flg.dynamics(cell, fed).linearize(point, push)
    by_input, by_state = torch.autograd.functional.jacobian(cell, (push, point))
    np.testing.assert_allclose(near.input_jacobian, by_input)
    values, right, left = (near[name].values @ [1, 1j] for name in ("eigenvalue", "right", "left"))
    np.testing.assert_allclose(right.T * values @ left, by_state, atol=1e-10)


def test_a_chain_has_no_left_eigenvectors():
    law = flg.dynamics(lambda u, h: torch.cat([u, h[:, :2]], dim=1), PUSHES, initial=torch.zeros(3))
    near = law.linearize(np.zeros(3))
    assert near.left.isnull().any() and "chain" in near.verdict.item()


def test_exact_points_stand_beside_a_slow_manifold():
    points = unit(1.1).fixed_points()
    assert places(points, "attractor") == pytest.approx([-0.553, 0.553], abs=1e-3)
    assert points.kind[0] == "slow manifold" and len(places(points, "repeller")) == 1


def test_a_close_pair_near_a_fold_is_two_points():
    assert unit(2.0, 2 * PUSHES).fixed_points([0.531]).fixed.sum() == 3


def test_points_do_not_depend_on_a_coordinates_unit():
    sizes = torch.tensor([1e-3, 1e3]).double()

    def step(u, h):
        return sizes * torch.tanh(h / sizes * torch.tensor([2, 0.5]) + u)

    points = flg.dynamics(step, 2 * PUSHES, initial=0 * sizes).fixed_points()
    assert places(points, "attractor") == pytest.approx([-0.9575e-3, 0.9575e-3], rel=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda h: torch.empty_like(h).exponential_() - 1,
        lambda h: torch.distributions.Gamma(2 + 0 * h.detach(), 1.0).sample() - 2,
    ],
)
def test_noise_of_other_kinds_is_switched_off(draw):
    law = flg.dynamics(lambda u, h: 0.5 * h + u + draw(h), PUSHES, initial=[0.0])
    assert abs(law.fixed_points().position) < 1e-4


def test_inputs_rest_where_the_data_had_them():
    states = flg.theory.rotation(2).sample(32, 60)[..., :1]
    inputs = {"heat": 37 + PUSHES[..., 0], "cue": ("trial", ["a", "b"] * 16)}
    law = flg.dynamics(states, inputs, noise=None, steps=2)
    with pytest.raises(flg.InputError, match="'cue' is a category"):
        law.simulate()
    usual = {"cue": "a", "heat": inputs["heat"].mean()}
    np.testing.assert_allclose(law.step([1.0], {"cue": "a"}), law.step([1.0], usual))


class Buffered(nn.Module):
    hidden_size = 2

    def __init__(self, weighted):
        super().__init__()
        self.register_buffer("kept", 0.5 * torch.eye(2).double())
        self.mix = nn.Linear(2, 2) if weighted else None

    def forward(self, u, h):
        return self.kept.diag() * torch.tanh(self.mix(h)) + u if self.mix else h @ self.kept + u


@pytest.mark.parametrize("weighted", [False, True])
def test_buffers_in_double_precision(weighted):
    points = flg.dynamics(Buffered(weighted), torch.tensor(PUSHES).float()).fixed_points()
    assert points.kind.values.tolist() == ["attractor"]


def test_stored_outputs_and_autocast_change_nothing():
    cell, fed = nn.GRUCell(1, 4), torch.tensor(PUSHES).float()
    plain = flg.dynamics(cell, fed).fixed_points()
    cell.heard = {"last": [(cell(fed[0]), 1)]}
    with torch.autocast("cpu"):
        np.testing.assert_allclose(flg.dynamics(cell, fed).fixed_points().position, plain.position)


def points_of(step, initial=(0.0,)):
    return flg.dynamics(step, PUSHES, initial=initial).fixed_points()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: points_of(lambda u, h: h, {"h": torch.zeros(2)}), "dictionary"),
        (lambda: points_of(lambda u, h: h, torch.zeros(2, dtype=torch.cfloat)), "complex"),
        (lambda: points_of(lambda u, h: 0.5j * h + u), "complex"),
        (lambda: points_of(lambda u, h: h @ torch.ones(3, 3)), "failed when it was run"),
        (lambda: points_of(lambda u, h: h / 2 + torch.randint_like(h, 3)), "random number"),
        (lambda: points_of(lambda u, h: 0.9 * h + 0.1 * torch.tanh(3 * h.detach() + u)), "slope"),
        (lambda: flg.dynamics(lambda h: h, initial=[1.0]), "n_steps"),
        (lambda: flg.dynamics(lambda u, h: h, PUSHES, initial=[1.0], n_steps=5), "no inputs"),
        (lambda: unit(2).attractors([0], cycle=[0, 1]), "not both"),
        (lambda: unit(2).attractors(cycle=np.zeros((4, 2, 1))), "one period"),
        (lambda: unit(2).fixed_points(xr.DataArray([0, 1], dims="point")), "clashes"),
        (lambda: unit(2).linearize([[1.0, 2.0]]), "coordinates"),
        (lambda: reporting.plot_bifurcation(unit(2).fixed_points()), "one swept dimension"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises(flg.InputError, match=cause):
        call()


@pytest.mark.parametrize("n_cues", [3, 8, 50])
def test_a_ring_with_wells_is_one_manifold_however_it_is_cued(n_cues):
    def step(h):
        z = torch.view_as_complex(h.contiguous())
        return torch.view_as_real(
            z * torch.exp(0.2 * (1 - z.abs() ** 2) - 0.002j * torch.sin(8 * z.angle()))
        )

    angles = 0.3 + 2 * np.pi * (torch.arange(60) % n_cues) / n_cues
    starts = torch.stack([angles.cos(), angles.sin()], dim=1)
    points = flg.dynamics(step, initial=starts, n_steps=100).fixed_points()
    assert points.dimension.values.tolist().count(1) == 1 and "ring" in points.verdict.item()
    assert (points.kind == "attractor").sum() == (points.kind == "saddle").sum() == 8


def test_a_system_without_inputs_has_a_budget():
    law = flg.dynamics(lambda h: 3.9 * h * (1 - h), initial=torch.rand(20, 1), n_steps=30)
    assert flg.explain(law).share.sel(source="state") == pytest.approx(1)

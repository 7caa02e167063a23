"""A network's own law: every kind of model, its fixed points, its causes and its budget."""

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn
from torch.utils.data import DataLoader

import flg_nb as flg
from flg_nb import reporting

X = torch.randn(12, 9, 3, generator=torch.Generator().manual_seed(0))


class Wrapped(nn.Module):
    def __init__(self, before, batch_first=True):
        super().__init__()
        self.before, self.gru = before, nn.GRU(3, 4, batch_first=batch_first)

    def forward(self, x):
        return self.gru(self.before(x))[0]


class NoisyCell(nn.Module):
    hidden_size = 3

    def forward(self, u, h):
        return 0.5 * h + u + (0.3 * torch.randn_like(h) if self.training else 0)


def matrix_step(u, h):
    return 0.9 * h + u[:, :, None] * u[:, None, :2]


def leaky(u, h):
    return 0.8 * h + u


NETWORKS = {
    "time first": lambda: (nn.GRU(3, 4), X.transpose(0, 1), {}),
    "projected LSTM": lambda: (nn.LSTM(3, 5, 2, proj_size=2, batch_first=True), X, {}),
    "cell": lambda: (nn.LSTMCell(3, 4).double(), X, {}),
    "bfloat16": lambda: (nn.RNNCell(3, 4).bfloat16(), X, {}),
    "encoder": lambda: (Wrapped(nn.Linear(3, 3)), X, {}),
    "tokens": lambda: (Wrapped(nn.Embedding(7, 3)), (X[..., 0].abs() * 2).long(), {}),
    "matrix state": lambda: (matrix_step, X, {"initial": torch.zeros(3, 2)}),
    "ragged": lambda: (nn.GRUCell(3, 4), [x[: 4 + i % 5] for i, x in enumerate(X)], {}),
    "loader": lambda: (nn.GRU(3, 4, batch_first=True), DataLoader(X, batch_size=5), {}),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_kind_of_network_has_its_own_law(name, tmp_path):
    torch.manual_seed(0)
    module, inputs, options = NETWORKS[name]()
    law = flg.dynamics(module, inputs, **options)
    states, points = np.asarray(law.states), law.fixed_points()
    fed = (inputs[..., None] if name == "tokens" else X).numpy()
    error = 0.02 if name == "bfloat16" else 1e-5
    np.testing.assert_allclose(law.step(states[:, 1], fed[:, 2]), states[:, 2], atol=error)
    assert points.kind.values.tolist() == ["attractor"]
    rested = np.asarray(law.simulate(1, 300))[:, -1]
    np.testing.assert_allclose(points.position, rested, atol=1e-3)
    causes, budget = law.causes(), flg.explain(law)
    assert abs(causes.share.sel(cause="noise")) < error and np.isclose(causes.share.sum(), 1)
    assert budget.share.sel(source="unexplained") == 0 and "other trials" in budget.verdict.item()
    for result in (points, causes, budget, law.score):
        result.to_netcdf(tmp_path / "a.nc")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), result)
        assert all("long_name" in result[variable].attrs for variable in result)


def test_state_chooses_what_is_measured_and_the_law_moves_it_all():
    lstm = nn.LSTM(3, 4, batch_first=True)
    law = flg.dynamics(lstm, X, state="c")
    np.testing.assert_allclose(law.states, flg.record(lstm, X, state="hc"))
    np.testing.assert_allclose(law.signal, flg.record(lstm, X, state="c"))
    squares = np.sum(np.diff(np.asarray(law.signal), axis=1) ** 2, axis=2)
    np.testing.assert_allclose(law.causes().mean_square_step, squares.mean(), rtol=1e-5)


def test_noise_is_switched_off_for_points_and_stays_in_the_shares():
    inputs, before = torch.randn(100, 30, 3), torch.get_rng_state()
    law = flg.dynamics(NoisyCell(), inputs, training=True)
    points = law.fixed_points(inputs=[1, 0, 0])
    np.testing.assert_allclose(points.position, [[2, 0, 0]], atol=1e-4)
    assert "switched off" in points.verdict.item()
    true = 0.09 / (1.09 + 0.25 * 1.09 / 0.75)
    assert law.causes().share.sel(cause="noise") == pytest.approx(true, abs=0.01)
    assert flg.explain(law).share.sel(source="unexplained") == pytest.approx(true, abs=0.01)
    assert not np.allclose(law.simulate(random_state=1), law.simulate(random_state=2))
    assert torch.get_rng_state().equal(before)
    assert "switched off" not in flg.dynamics(NoisyCell(), X).fixed_points().verdict.item()


def test_a_law_keeps_the_weights_that_it_was_made_with():
    cell = nn.GRUCell(3, 4)
    cell.last_loss = cell(X[0]).sum()
    law, closed = flg.dynamics(cell, X), flg.dynamics(lambda u, h: cell(u, h), X, initial=[0] * 4)
    before = law.step(np.ones(4))
    cell.bias_hh.data += 1
    np.testing.assert_array_equal(law.step(np.ones(4)), before)
    assert cell.training and cell.bias_hh.requires_grad and cell.bias_hh.grad is None
    with pytest.raises(flg.InputError, match="weights have changed"):
        closed.fixed_points()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_search_works_with_gradients_turned_off(mode):
    gru = nn.GRU(3, 4, batch_first=True)
    with mode():
        assert flg.dynamics(gru, X).fixed_points().sizes["point"] == 1


def ring(u, h):
    h = h + 0.3 * u[:, :2]
    return (h + h / h.norm(dim=1, keepdim=True)) / 2


@pytest.mark.parametrize(
    ("step", "width", "kind", "dimension"),
    [
        (lambda u, h: h * torch.tensor([1, 0.5, 0.2]) + u, 3, "line attractor", 1),
        (ring, 2, "ring attractor", 1),
        (lambda u, h: h * torch.tensor([1, 1, 0.2]) + u, 3, "plane attractor", 2),
        (lambda u, h: h + u, 3, "continuous attractor", 3),
    ],
)
def test_a_continuum_is_one_entry(step, width, kind, dimension):
    inputs = torch.randn(60, 25, 3, generator=torch.Generator().manual_seed(1))
    law = flg.dynamics(step, inputs, initial=torch.ones(width))
    points = law.fixed_points()
    assert points.kind.values.tolist() == [kind] and points.dimension == dimension
    assert points.fixed.all() and points.n_unstable == 0
    np.testing.assert_allclose(points.modulus[0, :dimension], 1, atol=1e-4)
    assert kind in reporting.plot_dynamics(law).get_legend_handles_labels()[1]


def test_a_steady_drift_has_no_points():
    points = flg.dynamics(lambda u, h: h + 1 + u, X, initial=[0.0] * 3).fixed_points()
    assert not points.sizes["point"] and "No fixed or slow point" in points.verdict.item()


def test_causes_by_label_and_at_another_rest():
    phase = {"phase": ("time", ["early"] * 4 + ["late"] * 5)}
    inputs = 2 + X * (torch.arange(9) < 5)[:, None]
    law = flg.dynamics(leaky, inputs, initial=[10.0] * 3, coords=phase)
    pushed = law.causes(by="phase", rest=[2, 2, 2]).share.sel(cause="inputs")
    assert pushed.sel(phase="early") > 0.8 and abs(pushed.sel(phase="late")) < 1e-6
    assert law.causes(by=["phase", "time"]).share.dims == ("phase", "time", "cause")


def test_inputs_that_stay_on_in_a_trial_get_no_budget_from_stepping():
    law = flg.dynamics(leaky, torch.randn(80, 1, 3).expand(80, 30, 3), initial=[0.0] * 3)
    with pytest.warns(flg.SupportWarning, match="other trials"):
        budget = flg.explain(law)
    assert budget.share.isnull().all() and "explain(law.signal)" in budget.verdict.item()
    assert flg.explain(law.signal).share.sel(source="unexplained") < 0.01


def test_checkpoints_keep_their_name_and_are_not_pooled():
    networks = {0: nn.GRUCell(3, 4), 50: nn.GRUCell(3, 6)}
    law = flg.dynamics(networks, X, along="epoch")
    assert law.causes().share.dims == ("epoch", "cause") and law.fixed_points().epoch.size == 2
    assert flg.distances(law).system.values.tolist() == ["0", "50"]
    options = {"estimator": "pairs", "robustness": False}
    assert flg.compare(law.states, **options).system.values.tolist() == ["0", "50"]
    runs = {epoch: law.states.sel(epoch=epoch) for epoch in networks}
    assert "pooled as seeds" in flg.compare({"a": runs, "b": runs[0]}, **options).verdict.item()


def test_a_report_shows_a_networks_law():
    law = flg.dynamics(nn.GRUCell(3, 4), X)
    result = flg.geometry(law.states, estimator="pairs")
    text = reporting.to_html(result, data=law.states, dynamics=law)
    assert "stepping the network itself" in text and "network was fitted" not in text


def test_a_fitted_law_sees_through_many_noisy_units():
    direction = torch.randn(120, 1, generator=torch.Generator().manual_seed(0)) / 120**0.5

    def step(u, h):
        feedback = 1.5 * torch.tanh(h @ direction) + u
        return 0.8 * h + 0.2 * feedback @ direction.T + 0.03 * torch.randn_like(h)

    inputs = np.random.default_rng(0).normal(size=(80, 8, 1)).repeat(5, axis=1)
    law = flg.dynamics(step, inputs, initial=torch.zeros(120))
    fitted, line = (
        flg.dynamics(law.states, steps=300),
        np.linspace(-2, 2, 9)[:, None] * direction.T.numpy(),
    )
    np.testing.assert_allclose(
        *(one.step(line) @ direction.numpy() for one in (fitted, law)), atol=0.02
    )


def attending(x):
    return x.cumsum(dim=1)


def numpy_noise(u, h, rng=np.random.default_rng(0)):  # noqa: B008
    return 0.5 * h + torch.from_numpy(rng.normal(size=h.shape)).float()


def points_of(step):
    return flg.dynamics(step, X, initial=torch.zeros(3)).fixed_points()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: flg.dynamics(nn.GRUCell(3, 4)), "needs the inputs"),
        (lambda: flg.dynamics(nn.GRU(3, 4, bidirectional=True), X), "bidirectional"),
        (lambda: flg.dynamics(Wrapped(attending), X), "memory besides that state"),
        (lambda: flg.dynamics(nn.Sequential(nn.Linear(3, 2)), X, layers="0"), "one step at a time"),
        (lambda: flg.dynamics(nn.GRUCell(3, 4), X, state="c"), "cell state"),
        (lambda: flg.dynamics(nn.GRUCell(3, 4), X).save("law.npz"), "with torch"),
        (lambda: flg.dynamics(nn.GRUCell(3, 4), X).causes(by="fase"), "label"),
        (lambda: flg.dynamics(nn.GRUCell(3, 4), X).causes(rest=[1, 2]), "shape"),
        (lambda: points_of(numpy_noise), "noise that is not torch's"),
        (lambda: points_of(lambda u, h: 0.5 * h.detach() + u), "true slope"),
        (lambda: points_of(lambda u, h: torch.tensor(0.5 * h.numpy()) + u), "differentiated"),
        (lambda: flg.distances({"a": flg.dynamics(nn.GRUCell(3, 4), X), "b": X}), "one kind"),
        (lambda: flg.trajectories(X, along="epoch"), "dictionary"),
        (lambda: flg.trajectories({0: X}, along="time"), "new dimension"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises(flg.InputError, match=cause):
        call()


def test_an_option_that_is_not_read_warns():
    with pytest.warns(flg.DataWarning, match="noise= has no effect with a network"):
        flg.dynamics(nn.GRUCell(3, 4), X, noise="poisson")

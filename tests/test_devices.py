"""A model's arguments follow it to its device. The CUDA tests are skipped without a GPU."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import DataLoader

import flg_nb as flg

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
assert_close = partial(np.testing.assert_allclose, equal_nan=False)
X = torch.randn(24, 9, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
LENGTHS = 4 + torch.arange(24) % 6


class Packing(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4, batch_first=True)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0]


class Noisy(nn.Module):
    hidden_size = 3

    def __init__(self):
        super().__init__()
        self.leak = nn.Parameter(torch.tensor(0.5))

    def forward(self, u, h):
        return self.leak * h + u + 0.5 * torch.randn_like(h)


class Reached(Exception):
    """Raised by a model that has seen its arguments; the meta device has no values to go on."""


class Witness(nn.Module):
    hidden_size = 4

    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(3, 4, device="meta")

    def forward(self, u, h):
        assert self.cell(u, h).is_meta and u.dtype == h.dtype == torch.float32
        raise Reached


MODELS = {
    "layer": lambda: (nn.LSTM(3, 4, 2, batch_first=True), X),
    "cell": lambda: (nn.GRUCell(3, 4), X.numpy()),
    "ragged": lambda: (nn.GRUCell(3, 4), [x[:n] for x, n in zip(X, LENGTHS, strict=True)]),
    "loader": lambda: (nn.GRU(3, 4), DataLoader(X, batch_size=5)),
}


def twins(model):
    model = model.double()
    return model, copy.deepcopy(model).cuda()


@pytest.mark.parametrize("call", [flg.record, flg.dynamics, flg.branch])
def test_arguments_reach_a_model_on_the_meta_device(call):
    options = {"next_inputs": np.eye(3)} if call is flg.branch else {}
    with pytest.raises((Reached, flg.InputError)) as raised:
        call(Witness(), X.numpy(), **options)
    assert Reached in (raised.type, type(raised.value.__cause__))


def test_lengths_stay_where_packing_needs_them():
    class Model(Packing):
        def forward(self, x, lengths):
            assert x.is_meta and lengths.device.type == "cpu"
            raise Reached

    with pytest.raises(Reached):
        flg.record(Model().to("meta"), {"x": X, "lengths": LENGTHS})


@cuda
@pytest.mark.parametrize("name", [*MODELS, "packing"])
def test_record_on_a_gpu(name):
    model, inputs = MODELS[name]() if name in MODELS else (Packing(), (X, LENGTHS))
    here, there = (np.asarray(flg.record(one, inputs)) for one in twins(model))
    assert_close(there, here, atol=1e-10, equal_nan=True)  # NaN pads the shorter trials


@cuda
@pytest.mark.parametrize("name", ["layer", "cell"])
def test_branch_on_a_gpu(name):
    model, inputs = MODELS[name]()
    here, there = (flg.branch(one, inputs, np.eye(3)) for one in twins(model))
    exact = [flg.geometry(one, estimator="exact").fraction for one in (here, there)]
    assert_close(*exact, rtol=1e-8)


@cuda
@pytest.mark.parametrize("name", MODELS)
def test_a_networks_law_on_a_gpu(name):
    model, inputs = MODELS[name]()
    here, there = (flg.dynamics(one, inputs) for one in twins(model))
    points = [law.fixed_points() for law in (here, there)]
    assert_close(*(one.position for one in points), atol=1e-5)
    assert_close(here.causes().share, there.causes().share, atol=1e-6)
    assert_close(flg.explain(here).share, flg.explain(there).share, atol=1e-6)
    assert flg.distances({"here": here, "there": there}).distance.max() < 1e-4


@cuda
def test_noise_on_a_gpu_is_seeded_and_found():
    model, before = Noisy().cuda(), torch.cuda.get_rng_state()
    first, again, other = (np.asarray(flg.record(model, X, random_state=s)) for s in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    shares = [flg.dynamics(one, X).causes().share for one in (model, Noisy())]
    assert_close(*shares, atol=0.05)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@cuda
@pytest.mark.parametrize("estimator", ["pairs", "dense"])
def test_a_loss_and_its_gradient_on_a_gpu(estimator):
    gradients = []
    for states in (X.clone().requires_grad_(), X.cuda().requires_grad_()):
        loss = flg.differentiable(states, estimator=estimator, lengths=LENGTHS)["transport"]
        assert loss.device == states.device
        gradients.append(torch.autograd.grad(loss, states)[0].cpu())
    torch.testing.assert_close(*gradients)


@cuda
@pytest.mark.parametrize("approximate", [False, True])
def test_the_dense_estimator_on_a_gpu(approximate):
    states = flg.theory.rotation(16).sample(300, 31)
    here, there = (
        flg.geometry(states, estimator="dense", approximate=approximate, device=d)
        for d in (None, "cuda")
    )
    for name in ("transport", "spread", "circulation"):
        assert_close(there[name], here[name], rtol=1e-5)


@cuda
def test_the_neural_learner_on_a_gpu():
    system = flg.theory.Oscillator(2)
    found = flg.geometry(
        system.sample(40, 31), estimator="crossfit", learner="neural", device="cuda"
    )
    assert abs(found.fraction - flg.theory.true_geometry(system).fraction) < 0.03


def seen_through(kind):
    """A rotation as 30 units show it, and the options that describe their noise."""
    rng = np.random.default_rng(0)
    hidden = flg.theory.rotation(2).sample(60, 40)
    drives = hidden @ (0.5 * rng.normal(size=(2, 30)))
    counts, gaussian = rng.poisson(np.exp(drives)), rng.normal(drives, 0.6)
    traces = rng.normal(lfilter([1], [1, -0.8], counts, axis=1), 0.5)
    return {
        "clean": (hidden, {"noise": None, "steps": 60}),
        "counts": (counts, {"noise": "poisson"}),
        "ragged": ([trial[: rng.integers(10, 41)] for trial in counts], {"noise": "poisson"}),
        "gaussian": (gaussian, {"noise": "independent"}),
        "known": (gaussian, {"noise": 0.6**2}),
        "shared": (gaussian + rng.normal(size=(60, 40, 1)), {"noise": "independent"}),
        "calcium": (traces, {"noise": "calcium"}),
    }[kind]


@cuda
@pytest.mark.parametrize(
    "kind", ["clean", "counts", "ragged", "gaussian", "known", "shared", "calcium"]
)
def test_a_law_is_fitted_on_a_gpu(kind):
    states, options = seen_through(kind)
    laws = [flg.dynamics(states, **options, device=d) for d in (None, "cuda")]
    fractions = [flg.explain(law).signal_share.sel(source="state") for law in laws]
    assert_close(*fractions, atol=0.03)
    assert laws[0].score["rank"] == laws[1].score["rank"]


@cuda
def test_driven_wells_are_found_on_a_gpu_and_the_seed_decides_the_law():
    flow = flg.experiments.example_flow("driven wells")
    law, again = (flg.dynamics(flow.counts, flow.inputs, device="cuda") for _ in range(2))
    shares = flg.explain(law).signal_share.sel(source=["state", "inputs"])
    assert_close(shares, [flow.state_share, flow.input_share], atol=0.05)
    assert law.fixed_points().n_unstable.values.tolist() == [0, 0, 1]
    assert np.array_equal(np.asarray(law.states), np.asarray(again.states))

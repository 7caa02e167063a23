"""Recording models as people write them: their axes, modes and outputs, in batches and joined."""

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset

import flg_nb as flg
from flg_nb.data.recording import recordings

LENGTHS = torch.tensor([3, 9, 3, 5, 9])
REAL = torch.arange(9) < LENGTHS[:, None]


@pytest.fixture
def x():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield torch.randn(5, 9, 4)


def same(one, other):
    """The same states, labels and kept inputs."""
    one, other = one.to_xarray(inputs=True), other.to_xarray(inputs=True)
    assert any(name.startswith("input_u") or name == "input_token" for name in one.coords)
    xr.testing.assert_allclose(one, other, atol=1e-5)


def close(states, expected):
    np.testing.assert_allclose(states, expected.detach(), atol=1e-5)


class Around(nn.Module):
    """`inner` between a change of axes and its undoing."""

    def __init__(self, inner, *swap):
        super().__init__()
        self.inner, self.swap = inner, swap

    def forward(self, x):
        return self.inner(x.transpose(*self.swap)).transpose(*self.swap)


class Sorting(nn.Module):
    def __init__(self, sort=True):
        super().__init__()
        self.gru, self.sort = nn.GRU(4, 3, batch_first=True), sort

    def forward(self, x, n):
        order = n.argsort(stable=True).flip(0) if self.sort else torch.arange(len(n))
        return self.gru(pack_padded_sequence(x[order], n[order], batch_first=True))[1]


class Noisy(nn.Module):
    """A hand-written loop, whose noise follows `train()`."""

    def __init__(self):
        super().__init__()
        self.mix, self.noise = nn.Linear(4, 4), 1.0

    def train(self, mode=True):
        self.noise = float(mode)
        return super().train(mode)

    def step(self, now, h):
        h = torch.tanh(self.mix(h) + now) + self.noise * torch.randn_like(h)
        return h.sum(dim=1), h

    def forward(self, x):
        steps = [torch.zeros_like(x[:, 0])]
        for now in x.unbind(1):
            steps.append(self.step(now, steps[-1])[1])
        return {"last": steps[-1], "states": torch.stack(steps[1:], 1), "steps": steps[1:]}


def encoder(**options):
    layer = nn.TransformerEncoderLayer(4, 2, 8, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=bool(options)).eval()


@pytest.mark.parametrize("n_steps", [5, 9])  # with 5, sizes cannot tell trials from time
def test_torchs_own_axes(x, n_steps):
    x, model = x[:, :n_steps], Around(encoder(), 0, 1)
    close(flg.record(model, x, layers="inner.layers.1"), model(x))
    close(flg.record(model, x, layers="inner.layers.1.norm2"), model(x))
    close(flg.record(model.inner, x.transpose(0, 1), layers="layers.1"), model(x))
    model = Around(nn.Conv1d(4, 5, 3, padding=1), 1, 2)
    close(flg.record(model, x, layers="inner"), model(x))


def test_unknown_axes_are_asked_for(x):
    model = Around(nn.Sequential(nn.Conv1d(4, 6, 1), nn.ReLU()), 1, 2)
    with pytest.raises(flg.InputError, match=r"dims=\('trial', 'unit', 'time'\)"):
        flg.record(model, x, layers="inner.1")
    with pytest.raises(flg.InputError, match="Name its axes"):
        flg.record(model, x[:, :6], layers="inner.1")
    close(flg.record(model, x, layers="inner.1", dims="trial,unit,time"), model(x))


def test_a_padding_mask(x):
    model = encoder(batch_first=True)
    states = flg.record(model, {"src_key_padding_mask": ~REAL, "src": x}, layers="layers.1")
    np.testing.assert_array_equal(np.isfinite(states)[..., 0], REAL)
    close(np.asarray(states)[3, :5], model(x[3:4, :5])[0])
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("sort", [True, False])
def test_a_model_that_sorts_keeps_its_trials(x, sort):
    model = Sorting(sort)
    for n in [LENGTHS.sort(descending=True).values, LENGTHS][: 1 + sort]:
        same(flg.record(model, (x, n)), flg.record(model.gru, x, lengths=n))


def test_a_model_that_sorts_can_be_branched(x):
    model, x, n = Sorting(), x[:2, :3], torch.tensor([2, 3])
    ours = recordings(flg.branch(model, (x, n), {}))[0].branches[1]
    direct = recordings(flg.branch(model.gru, x, {}, lengths=n))[0].branches[1]
    np.testing.assert_allclose(ours.successors, direct.successors, atol=1e-5)


def test_modes_outputs_and_methods(x):
    model, first = Noisy(), {"initial": torch.zeros(4), "output": 1}
    quiet = flg.record(model, x, output="states")
    assert model.training and model.noise == 1
    same(quiet, flg.record(model.forward, x, output=-1))
    same(quiet, flg.record(model.step, x, **first))
    close(quiet, model.eval()(x)["states"])
    noisy = flg.record(model, x, output="states", training=True)
    same(noisy, flg.record(model.step, x, training=True, **first))
    assert np.std(np.asarray(noisy) - np.asarray(quiet)) > 0.8 and model.noise == 0
    with pytest.raises(flg.InputError, match="Did you mean 'states'"):
        flg.record(model, x, output="state")


def test_training_keeps_dropout_and_spares_the_statistics(x):
    gru = nn.GRU(4, 3, 2, dropout=0.5, batch_first=True)
    change = np.abs(np.asarray(flg.record(gru, x, training=True)) - np.asarray(flg.record(gru, x)))
    assert change[0].max() == 0 and change[1].max() > 0.01
    with pytest.raises(flg.InputError, match="dropout between"):
        flg.record(nn.Sequential(gru), x, training=True)
    model = nn.Sequential(nn.BatchNorm1d(9), nn.GRU(4, 3, batch_first=True))
    same(flg.record(model, x, training=True), flg.record(model, x))
    assert model[0].num_batches_tracked == 0 and model[0].training


def test_compiled_modules(x):
    cell = nn.GRUCell(4, 3)
    same(flg.record(torch.compile(cell, backend="eager"), x), flg.record(cell, x))
    block = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    model = nn.Sequential(torch.compile(block, backend="eager"))
    close(flg.record(model, x, layers="0.1"), block(x))


def test_a_probe_of_the_backward_direction(x):
    gru, u = nn.GRU(3, 8, bidirectional=True, batch_first=True), torch.randn(20, 12, 3)
    scores = flg.probe(flg.record(gru, u), u).r_squared.sel(signal="remainder")
    assert scores.mean("feature").min() > 0.8


@pytest.mark.parametrize("batch_first", [True, False])
def test_batches_equal_recording_at_once(x, batch_first):
    lstm = nn.LSTM(4, 3, 2, bidirectional=True, batch_first=batch_first)
    options = {"state": "hc", "dt": 0.1, "coords": {"side": ("trial", list("abcab"))}}
    given, mask = (x, REAL) if batch_first else (x.transpose(0, 1), REAL.T)
    whole = flg.record(lstm, given, lengths=LENGTHS, **options)
    batches = given.split(2, dim=0 if batch_first else 1)
    same(whole, flg.record(lstm, list(batches), lengths=LENGTHS, **options))
    same(whole, flg.record(lstm, iter(batches), mask=mask, **options))
    trials = [one[:n] for one, n in zip(x, LENGTHS, strict=True)]
    same(whole, flg.record(lstm, DataLoader(trials, 2, collate_fn=list), **options))


def test_loaders_of_arguments_targets_and_tokens(x):
    model, loader = Sorting(), DataLoader(TensorDataset(x, LENGTHS, torch.randn(5)), 2)
    same(flg.record(model, loader), flg.record(model, (x, LENGTHS)))
    same(flg.record(model.gru, loader), flg.record(model.gru, x))  # no padding, so they are targets
    loader = DataLoader(TensorDataset(padded := x * REAL[..., None], LENGTHS), 2)
    with pytest.raises(flg.InputError, match="look like lengths"):
        flg.record(model.gru, loader)
    same(flg.record(model.gru, loader, lengths=LENGTHS), flg.record(model.gru, x, lengths=LENGTHS))
    same(flg.record(model.gru, (one for one, *_ in loader)), flg.record(model.gru, padded))
    model, tokens = nn.Sequential(nn.Embedding(20, 4), model.gru), torch.randint(20, (5, 9))
    same(flg.record(model, DataLoader(tokens, 2)), flg.record(model, tokens))


def test_batches_refuse(x):
    gru, pairs = nn.GRU(4, 3, batch_first=True), TensorDataset(x, LENGTHS)
    for module, inputs, options, message in [
        (gru, iter([]), {}, "no batches"),
        (gru, pairs, {}, "Wrap it"),
        (gru, DataLoader(x, 2, shuffle=True), {"lengths": LENGTHS}, "shuffles"),
        (gru, DataLoader(x, 2, shuffle=True), {"coords": {"a": ("trial", LENGTHS)}}, "shuffles"),
        (gru, DataLoader(x[:4], 2), {"lengths": LENGTHS}, "describes 5 trials"),
        (gru, iter([x, x[..., :2]]), {}, "Batch 1: This GRU reads 4"),
        (encoder(), DataLoader(pairs, 2), {"layers": ""}, "'mask' or a target"),
    ]:
        with pytest.raises(flg.InputError, match=message):
            flg.record(module, inputs, **options)


def test_joining_equals_recording_at_once(x):
    gru, late = nn.GRU(4, 3, bidirectional=True, batch_first=True), ("time", np.arange(9))
    parts = [flg.record(gru, x[:1, :3]), flg.record(gru, x[1:], lengths=LENGTHS[1:])]
    whole, joined = flg.record(gru, x, lengths=LENGTHS), flg.trajectories(parts)
    same(joined.label(late=late), whole.label(late=late))
    for one, other in zip(recordings(joined), recordings(whole), strict=True):
        np.testing.assert_array_equal(one.position, other.position)


def test_joining_keeps_branches_and_names(x):
    cell, coins = nn.GRUCell(1, 3), x[..., :1].sign()
    parts = [flg.branch(cell, part, [-1, 1]) for part in coins.split(3)]
    joined, whole = (
        flg.geometry(s, estimator="exact") for s in (parts, flg.branch(cell, coins, [-1, 1]))
    )
    xr.testing.assert_allclose(joined, whole, atol=1e-5)
    named = flg.trajectories(x[:2], coords={"trial": ["a", "b"]})
    assert flg.trajectories([named, named]).to_xarray().own_trial.values.tolist() == list("abab")


def test_joining_refuses(x):
    for other, message in [
        (flg.trajectories(x[..., :2]), "same units"),
        (flg.trajectories(x, dt=2), "same dt"),
        (flg.trajectories(x, inputs=x), "same inputs"),
        (flg.trajectories({"a": x}), "extra dimensions"),
        (flg.pairs(x[0], x[1]), "Explicit pairs"),
        (x[0], "mixes"),
    ]:
        with pytest.raises(flg.InputError, match=message):
            flg.trajectories([flg.trajectories(x), other])

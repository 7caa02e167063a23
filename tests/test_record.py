"""Recording and branching: every kind of network, padding, and what is refused."""

import itertools

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence

import flg_nb as flg
from flg_nb.data.pairs import pair_rows
from flg_nb.data.recording import recordings

LENGTHS = [3, 6, 2, 5]
COINS = np.array(list(itertools.product([0, 1], repeat=4)))


@pytest.fixture
def inputs():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield torch.randn(4, 7, 3)


def same(one, other):
    xr.testing.assert_allclose(one.to_xarray(), other.to_xarray(), atol=1e-6)


def branches(states, lag=1):
    return recordings(states)[0].branches[lag]


class Tagger(nn.Module):
    """Tokens, an embedding, packing, and a time-first layer."""

    def __init__(self, **options):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(2, 3), nn.LSTM(3, 4, **options)

    def forward(self, tokens, lengths=None):
        steps = self.embed(tokens).transpose(0, 1)
        if lengths is not None:
            steps = pack_padded_sequence(steps, lengths, enforce_sorted=False)
        return self.rnn(steps)[0]


class Loop(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(3, 4)

    def forward(self, inputs):
        state = None
        for now in inputs.unbind(1):
            state = self.cell(now, state)
        return state[0]


class Summer(nn.Module):
    """A causal stand-in for a transformer, whose blocks work in place."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(2, 3)
        self.blocks = nn.ModuleList([nn.Linear(3, 4), nn.ReLU(inplace=True)])

    def forward(self, input_ids, attention_mask):
        summed = (self.embed(input_ids) * attention_mask[..., None]).cumsum(dim=1)
        return self.blocks[1](self.blocks[0](summed))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.RNN, {"nonlinearity": "relu"}),
        (nn.RNN, {"bias": False}),
        (nn.GRU, {}),
        (nn.LSTM, {}),
        (nn.LSTM, {"proj_size": 2}),
    ],
)
def test_layers_match_torch(inputs, kind, options, batch_first):
    rnn = kind(
        3, 5, 2, bidirectional=True, dropout=0.5, batch_first=batch_first, **options
    ).double()
    given = inputs if batch_first else inputs.transpose(0, 1)
    first = torch.randn(4, 4, rnn.proj_size or 5).double()
    first = (first, torch.randn(4, 4, 5).double()) if kind is nn.LSTM else first
    states = flg.record(rnn, given.numpy(), initial=first).to_xarray()
    output = rnn.eval()(given.double(), first)[0].detach()
    forward, backward = (output if batch_first else output.transpose(0, 1)).chunk(2, dim=2)
    assert states.dims == ("layer", "direction", "trial", "time", "unit")
    np.testing.assert_allclose(states[1], torch.stack([forward, backward.flip(1)]), atol=1e-12)


def test_every_form_of_padding_is_the_list_of_trials(inputs):
    gru = nn.GRU(3, 4, bidirectional=True)
    trials = [one[:n] for one, n in zip(inputs, LENGTHS, strict=True)]
    mask = torch.arange(6) < torch.tensor(LENGTHS)[:, None]
    padded = inputs[:, :6].masked_fill(~mask[..., None], torch.nan).transpose(0, 1)
    listed = flg.record(gru, trials)
    same(listed, flg.record(gru, padded, lengths=LENGTHS))
    same(listed, flg.record(gru, padded, mask=mask.T))
    same(listed, flg.record(gru, pack_sequence(trials, enforce_sorted=False)))
    left = torch.stack([padded[:, i].roll(6 - n, 0) for i, n in enumerate(LENGTHS)], dim=1)
    shifted = flg.record(gru, left, mask=mask.flip(1).T)
    for one, other in zip(recordings(listed), recordings(shifted), strict=True):
        np.testing.assert_allclose(one.states.read(), other.states.read(), atol=1e-6)


def test_backward_labels_gaps_and_later_labels(inputs):
    gru, tag = nn.GRU(3, 4, bidirectional=True, batch_first=True), ("time", np.arange(7) * 10)
    coords = {"time": [0, 1, 5, 6, 7, 8, 9], "early": tag}
    states = flg.record(gru, inputs, lengths=LENGTHS, coords=coords).label(late=tag)
    back = recordings(states.sel(direction="backward"))[0]
    assert back.labels["early"][:3].tolist() == [20, 10, 0]
    np.testing.assert_array_equal(back.labels["late"], back.labels["early"])
    source, successor = (back.labels["input_step"][rows] for rows in pair_rows(back, 1))
    assert (source - successor == 1).all() and 2 not in source and len(source) == 9


def test_wrapper_with_embedding_and_packing(inputs):
    model, tokens = Tagger(num_layers=2, bidirectional=True), (inputs[..., 0] > 0).long()
    direct = flg.record(model.rnn, model.embed(tokens).transpose(0, 1), lengths=LENGTHS, state="c")
    same(direct, flg.record(model, (tokens, LENGTHS), state="c"))
    same(
        direct,
        flg.record(model, {"tokens": tokens, "lengths": LENGTHS}, lengths=LENGTHS, state="c"),
    )
    with pytest.raises(flg.InputError, match="feeds its padding"):
        flg.record(model, tokens, lengths=LENGTHS)
    unpadded = (trial[None, :n] for trial, n in zip(tokens, LENGTHS, strict=True))
    alone = flg.record(model, unpadded, state="c").to_xarray()
    np.testing.assert_allclose(alone, direct.to_xarray().sel(time=alone.time), atol=1e-5)
    flg.record(model, tokens, mask=torch.arange(tokens.shape[1]).expand_as(tokens) > 1)  # read last


def test_loop_cell_and_function_agree(inputs):
    model = Loop()
    looped = flg.record(model, inputs, state="hc")
    same(looped, flg.record(model.cell, inputs, state="hc"))
    first = (np.zeros(4), np.zeros((4, 4)))
    same(looped, flg.record(lambda x, s: model.cell(x, s), inputs, state="hc", initial=first))
    np.testing.assert_allclose(np.asarray(looped)[:, -1, :4], model(inputs).detach(), atol=1e-6)


def test_named_layers_and_attention_mask(inputs):
    model, tokens = Summer(), (inputs[..., 0] > 0).long()
    mask = (torch.arange(7) < torch.tensor(LENGTHS)[:, None]).long()
    states = flg.record(model, {"attention_mask": mask, "input_ids": tokens}, layers="blocks.*")
    values = states.to_xarray()
    assert values.layer.values.tolist() == ["blocks.0", "blocks.1"] and values[0].min() < 0
    np.testing.assert_array_equal(values.notnull()[0, ..., 0], mask)
    np.testing.assert_allclose(values[1, 1, :6], model(tokens, mask)[1, :6].detach(), atol=1e-6)


def test_nothing_is_left_changed_even_after_an_error(inputs):
    model = nn.Sequential(nn.BatchNorm1d(7), nn.Dropout().eval(), nn.GRU(3, 4, batch_first=True))
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    generator, given = torch.get_rng_state(), inputs.clone()
    flg.record(model, inputs)
    flg.record(lambda x, h: h.add_(x.mul_(2)) + torch.randn_like(h), inputs, initial=[0.0] * 3)
    with pytest.raises(RuntimeError):
        flg.record(model, inputs[:, :5])
    assert [part.training for part in model.modules()] == [True, True, False, True]
    assert not model[2]._forward_hooks and torch.is_grad_enabled()
    assert torch.equal(generator, torch.get_rng_state()) and torch.equal(given, inputs)
    torch.testing.assert_close(model.state_dict(), weights)


class Doubled(nn.GRU):
    def forward(self, inputs):
        return 2 * super().forward(inputs)[0], None


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: nn.GRU(3, 4), {"state": "c"}, "needs a cell state"),
        (lambda: nn.GRU(3, 4), {"state": "hidden"}, "Valid choices"),
        (lambda: nn.GRU(2, 4), {}, "reads 2 inputs"),
        (lambda: nn.GRU(3, 4), {"batch_first": True}, "batch_first=False"),
        (lambda: nn.LSTM(3, 4), {"initial": torch.zeros(4)}, "takes as hx"),
        (lambda: Doubled(3, 4), {}, "its own forward"),
        (lambda: nn.Sequential(nn.Linear(3, 2)), {}, "layers="),
        (Loop, {"layers": "cel"}, "Did you mean 'cell'"),
        (lambda: nn.Sequential(nn.Flatten(0)), {"layers": "0"}, "returned"),
        (lambda: lambda x, h: h, {}, "initial="),
        (lambda: lambda x, h: (x, h), {"initial": torch.zeros(3)}, "just the next state"),
        (lambda: lambda x, h: h / 0, {"initial": torch.zeros(3)}, "not finite at trial 0"),
        (lambda: "model.pt", {}, "torch module"),
    ],
)
def test_record_refuses(inputs, make, options, message):
    with pytest.raises(flg.InputError, match=message):
        flg.record(make(), inputs, **options)


@pytest.mark.parametrize("lag", [1, 2])
@pytest.mark.parametrize("kind", ["function", "wrapper", "dictionary"])
def test_branches_are_the_whole_sequences_with_that_prefix(inputs, kind, lag):
    def step(token, state):
        return torch.tanh(state.roll(1, 1) + token[:, None] * torch.tensor([1.0, -0.5]))

    module, given, options = {
        "function": (step, COINS, {"initial": [0.1, 0.2]}),
        "wrapper": (Tagger(), (COINS, [4] * 16), {"state": "hc"}),
        "dictionary": (
            Summer(),
            {"input_ids": COINS, "attention_mask": COINS * 0 + 1},
            {"layers": ""},
        ),
    }[kind]
    states = flg.branch(module, given, [0, 1], probabilities=[0.25, 0.75], lag=lag, **options)
    same(states, flg.record(module, given, **options))
    one, found, whole = recordings(states)[0], branches(states, lag), np.asarray(states)
    np.testing.assert_array_equal(np.unique(found.source), pair_rows(one, lag)[0])
    chance = np.where(COINS, 0.75, 0.25).prod(axis=1)
    for row, power in itertools.product(np.unique(found.source), (1, 2)):
        now, own = one.step[row] + 1, found.source == row
        alike = (COINS[:, :now] == COINS[one.trial[row], :now]).all(axis=1)
        expected = np.average(whole[alike, now - 1 + lag] ** power, 0, chance[alike])
        ours = found.probability[own] @ found.successors[own] ** power
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_laws_by_step_batches_and_padding(inputs, monkeypatch):
    gru, given = nn.GRU(1, 3, batch_first=True), COINS[[3, 9, 14], :, None]
    options = {"probabilities": {2: [0.5, 0.5, 0]}, "lag": 2, "lengths": [4, 3, 4]}
    found = branches(flg.branch(gru, given, {1: [0, 1], 2: [0, 1, 7]}, **options), 2)
    assert np.bincount(found.source).tolist() == [4, 2, 0, 0, 4, 0, 0, 4, 2]
    monkeypatch.setattr("flg_nb.models.branch._BATCH_VALUES", 24)
    small = branches(flg.branch(gru, given, {1: [0, 1], 2: [0, 1, 7]}, **options), 2)
    np.testing.assert_allclose(small.successors, found.successors, atol=1e-6)
    with pytest.warns(flg.DataWarning, match="not among next_inputs"):
        flg.branch(gru, given, [-1, 1])


def test_sampling_is_seeded_and_follows_the_probabilities():
    def sampled(**options):
        options |= {"probabilities": [0.2, 0.8], "max_branches": 3, "draws": 200, "initial": [0.0]}
        return flg.branch(lambda x, h: x, COINS[..., None] * 1.0, [0, 1], **options)

    both = sampled(lag=[1, 2])
    found = branches(both, 2)
    assert found.sampled.all() and not branches(both, 1).sampled.any()
    assert found.successors.mean() == pytest.approx(0.8, abs=0.02)  # four standard errors
    np.testing.assert_allclose(np.bincount(found.source, found.probability)[found.source], 1)
    assert np.array_equal(found.successors, branches(sampled(lag=2), 2).successors)
    assert (found.successors != branches(sampled(lag=2, random_state=1), 2).successors).any()


def test_a_noisy_network_is_sampled(inputs):
    states = flg.branch(lambda x, h: x + torch.randn_like(h), inputs, {}, initial=torch.zeros(3))
    found = branches(states)
    assert found.sampled.all() and 0.5 < found.successors[:16].std(axis=0).mean() < 1.5


class Peeking(nn.Module):
    def forward(self, inputs):
        return inputs.flip(1).cumsum(dim=1).flip(1)


def gaussian(n, step, rng):
    return rng.normal(size=(n, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": nn.GRU(3, 4, bidirectional=True)}, "bidirectional"),
        ({"module": Peeking(), "layers": ""}, "looks ahead"),
        ({"next_inputs": np.zeros((2, 5))}, "for each choice"),
        ({"next_inputs": {7: gaussian}}, "steps are 0 to 6"),
        ({"next_inputs": lambda n, step, rng: np.zeros(3)}, "must return n inputs"),
        ({"next_inputs": np.eye(3), "probabilities": [1, 1, 1]}, "summing to 1"),
        ({"probabilities": [1.0]}, "not a sampler"),
        ({"draws": 1}, "at least 2"),
        ({"draws": 10**12}, "branches would need .* GB"),
        ({"lag": 7}, "largest usable lag"),
        ({"lag": []}, "whole number"),
    ],
)
def test_branch_refuses(inputs, options, message):
    defaults = {"module": nn.GRUCell(3, 4), "inputs": inputs, "next_inputs": gaussian}
    with pytest.raises(flg.InputError, match=message):
        flg.branch(**defaults | options)

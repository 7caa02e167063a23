"""Trials, steps, units and noise stay apart, however a model is called."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader, WeightedRandomSampler

import flg_nb as flg

X = torch.randn(6, 5, 2, generator=torch.Generator().manual_seed(0))
OUTER_SUMS = torch.einsum("nti,ntj->ntij", X, X).cumsum(dim=1).flatten(2)


class OuterSum(nn.Module):
    def __init__(self):
        super().__init__()
        self.state = nn.Identity()

    def step(self, u, h):
        return h + u[:, :, None] * u[:, None]

    def forward(self, x):
        h = torch.zeros(len(x), 2, 2)
        for step in range(x.shape[1]):
            h = self.state(self.step(x[:, step], h))
        return h


class Masked(nn.Module):
    def forward(self, input_ids, attention_mask=None, labels=None):
        return input_ids * 2.0


def test_a_matrix_state_is_flattened_into_units():
    hooked = flg.record(OuterSum(), X, layers="state")
    stepped = flg.record(OuterSum().step, X, initial=torch.zeros(2, 2))
    np.testing.assert_allclose([hooked, stepped], [OUTER_SUMS] * 2, atol=1e-5)


def test_a_loader_feeds_a_time_first_layer_by_trial():
    layer = nn.RNN(2, 3)
    loaded = flg.record(layer, DataLoader(X, batch_size=4))
    np.testing.assert_allclose(loaded, flg.record(layer, X.transpose(0, 1)), atol=1e-6)


@pytest.mark.parametrize("sampler", [[1, 0, 2, 3, 4, 5], WeightedRandomSampler([1] * 6, 40)])
def test_labels_are_refused_for_trials_in_another_order(sampler):
    loader = DataLoader(X, batch_size=3, sampler=sampler)
    with pytest.raises(flg.InputError, match="shuffle"):
        flg.record(nn.GRU(2, 3, batch_first=True), loader, coords={"k": ("trial", range(6))})


def test_other_inputs_get_other_noise_and_the_same_get_the_same():
    def noise(level):
        inputs = torch.full((3, 9, 1), level)
        return np.asarray(flg.record(lambda u, h: torch.randn_like(h), inputs, initial=X[0, 0]))

    assert np.array_equal(noise(1.0), noise(1.0))
    assert abs(np.corrcoef(noise(1.0).ravel(), noise(2.0).ravel())[0, 1]) < 0.5


def test_the_sequence_and_its_mask_are_found_by_their_names():
    mask = torch.arange(5) < torch.tensor([5, 5, 4, 3, 5, 2])[:, None]
    expected = np.where(mask[..., None], 2 * X, np.nan)
    for given in [(X, mask), {"labels": torch.zeros(6), "attention_mask": mask, "input_ids": X}]:
        np.testing.assert_allclose(flg.record(Masked(), given, layers=""), expected)


def test_a_packed_batch_takes_the_models_precision():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.GRU(2, 3, batch_first=True).double()

        def forward(self, packed):
            return self.layer(packed)

    model = Model()
    np.testing.assert_allclose(flg.record(model, pack_sequence(X)), flg.record(model.layer, X))


def test_torch_func_gives_the_gradient_of_autograd():
    def loss(states):
        return flg.differentiable(states, estimator="dense")["spread"]

    states = X.double().requires_grad_()
    torch.testing.assert_close(
        torch.func.grad(loss)(states), *torch.autograd.grad(loss(states), states)
    )

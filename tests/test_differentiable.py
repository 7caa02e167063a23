"""`differentiable` against `geometry`, its gradients, its memory and its refusals."""

import numpy as np
import pytest
import torch

import flg_nb as flg

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")


def walk(*shape):
    return torch.tensor(np.random.default_rng(0).normal(size=shape).cumsum(axis=-2))


def assert_agrees(found, expected):
    for name, value in found.items():
        np.testing.assert_allclose(value.item(), expected[name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "pairs", "lag": 3, "dt": 0.02},
        {"estimator": "dense", "bandwidth": 0.05, "normalize": "zscore"},
        {"estimator": "dense", "epsilon": 2.0, "normalize": None, "lag": 2, "dt": 5},
    ],
)
def test_it_agrees_with_geometry_and_padding_gets_no_gradient(options):
    states, lengths = walk(5, 90, 4), [90, 1, 70, 88, 60]
    mask = torch.arange(90) < torch.tensor(lengths)[:, None]
    mask[0, 10:13] = False
    states[..., 3], states[~mask] = 0.1, np.nan
    expected = flg.geometry(flg.trajectories(states, mask=mask), **options)
    found = flg.differentiable(states.requires_grad_(), lengths=lengths, mask=mask, **options)
    assert_agrees(found, expected)
    sum(found.values()).backward()
    assert states.grad.isfinite().all() and states.grad[mask].any() and not states.grad[~mask].any()


def test_the_median_uses_the_same_subsample_as_geometry():
    states = walk(2300, 3)
    found = flg.differentiable(states, estimator="dense", random_state=3)
    assert_agrees(found, flg.geometry(states, estimator="dense", random_state=3))


@pytest.mark.parametrize("estimator", ["pairs", "dense"])
@pytest.mark.parametrize("states", [walk(3, 8, 1), walk(4, 1, 3).repeat(1, 5, 1)])
def test_gradients_are_finite_without_circulation(estimator, states):
    states = states.clone().requires_grad_()
    found = flg.differentiable(states, estimator=estimator)
    assert found["pair_circulation"] == 0
    for name in ("transport", "circulation", "omega_max", "pair_circulation"):
        assert torch.autograd.grad(found[name], states, retain_graph=True)[0].isfinite().all()


def test_what_is_kept_for_the_backward_pass_is_linear_in_the_pairs():
    def kept(n_trials):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, id):
            flg.differentiable(walk(n_trials, 21, 4).requires_grad_(), estimator="dense")
        stores = [tensor.untyped_storage() for tensor in saved]
        return sum({store.data_ptr(): store.nbytes() for store in stores}.values())

    assert kept(60) < 5 * kept(15)  # keeping the weights would give nearly 16


def test_the_gradient_over_several_blocks_is_that_of_the_plain_formula():
    states = walk(2001, 3).requires_grad_()
    found = flg.differentiable(states, estimator="dense", epsilon=2.0, normalize=None)
    x, y = states[:-1], states[1:]
    weights = (-(x[:, None] - x).square().sum(dim=2) / 8).softmax(dim=1)
    plain = (weights * (x[:, None] - y).square().sum(dim=2)).sum(dim=1).mean() / 2
    torch.testing.assert_close(
        torch.autograd.grad(found["transport"], states), torch.autograd.grad(plain, states)
    )


def test_the_dense_gradient_has_a_gradient():
    def fraction(states):
        return flg.differentiable(states, estimator="dense")["fraction"]

    assert torch.autograd.gradgradcheck(fraction, walk(2, 5, 2).requires_grad_())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_dtype_is_kept_also_under_autocast(dtype):
    states = walk(4, 20, 3).to(dtype).requires_grad_()
    exact = flg.differentiable(states.double(), estimator="dense")
    with torch.autocast("cpu"):
        found = flg.differentiable(states, estimator="dense")
    for name, value in found.items():
        torch.testing.assert_close(value, exact[name].to(dtype))
    found["fraction"].backward()
    assert states.grad.isfinite().all()


@pytest.mark.parametrize(
    ("states", "options", "cause"),
    [
        (np.ones((3, 4)), {}, "torch tensor"),
        (torch.ones(3, 4, dtype=torch.int64), {}, "floating-point"),
        (torch.ones(3, 4), {}, "All states are equal"),
        (walk(3, 4) * np.nan, {}, "NaN"),
        (walk(2, 4, 3), {"lag": 4}, "no pairs"),
        (walk(2, 4, 3), {"lengths": [4, 5]}, "lengths"),
        (walk(2, 4, 3), {"lengths": [4, 2.5]}, "lengths"),
        (walk(2, 4, 3), {"mask": torch.ones(4, 2)}, "mask"),
        (walk(2, 4, 3), {"bandwidth": 1}, "no kernel"),
        (walk(2, 4, 3), {"estimator": "dense", "bandwidth": 1, "epsilon": 1}, "not both"),
        (torch.eye(20)[:, :1], {"estimator": "dense"}, "coincide"),
    ],
)
def test_bad_input_names_its_cause(states, options, cause):
    with pytest.raises(flg.InputError, match=cause):
        flg.differentiable(states, **options)

"""Calls that overlap in threads give what they give alone, and leave the process as it was."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch import nn

import flg_nb as flg
from flg_nb.core.threads import one_blas_thread, one_torch_thread
from flg_nb.stats.kernel_sums import engine_for


def in_new_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def precision():
    return torch.backends.mkldnn.matmul.fp32_precision


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    with one_blas_thread:  # which loads SciPy's BLAS too
        pass
    with threadpool_limits(3, "blas"):
        torch.set_num_threads(3)
        yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("setting", "read", "changed"),
    [
        (one_torch_thread, torch.get_num_threads, 1),
        (lambda: engine_for("cpu")._threads(), precision, "ieee"),
    ],
)
def test_a_setting_lasts_until_the_last_caller_leaves(three_threads, setting, read, changed):
    before, entered, first_left = read(), threading.Event(), threading.Event()

    def second():
        with setting():
            entered.set()
            first_left.wait()
            inside = [read(), in_new_thread(read)]
        return inside, read()

    with ThreadPoolExecutor(1) as pool:
        with setting():
            later = pool.submit(second)
            entered.wait()
        first_left.set()
        assert later.result() == ([changed, changed], before)
    assert read() == in_new_thread(read) == before != changed


def test_blas_gets_its_threads_back_whichever_caller_leaves_last(three_threads):
    with ThreadPoolExecutor(1) as other:
        with one_blas_thread:
            assert other.submit(one_blas_thread.__enter__).result() == 3 and blas_threads() == {1}
        other.submit(one_blas_thread.__exit__).result()
        assert blas_threads() == {3}


class Slow(nn.Module):
    """It lets other threads run in the middle of each call."""

    def __init__(self, noise):
        super().__init__()
        self.noise, self.gru = noise, nn.GRU(1, 3, batch_first=True)

    def forward(self, inputs):
        time.sleep(0.01)
        return self.gru(inputs + self.noise * torch.randn(inputs.shape) if self.noise else inputs)[
            0
        ]


def test_overlapping_recordings_keep_their_noise_and_restore_the_model():
    model, inputs = Slow(noise=1), torch.ones(4, 6, 1)

    def record(seed):
        return np.asarray(flg.record(model, inputs, random_state=seed))

    alone, generator = [record(seed) for seed in range(6)], torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(record, range(6))), alone)
    assert model.training and torch.backends.mha.get_fastpath_enabled()
    assert torch.equal(torch.get_rng_state(), generator)


def test_overlapping_steps_of_a_model_do_not_mix(rng):
    law = flg.dynamics(Slow(noise=0), rng.normal(size=(4, 6, 1)))
    points = rng.normal(size=(6, 3))
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_allclose(list(pool.map(law.step, points)), law.step(points), atol=1e-6)

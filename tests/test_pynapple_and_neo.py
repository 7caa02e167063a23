"""Objects of pynapple and neo keep their axes, clock and physical units.

These need the packages themselves, which are not dependencies. `data/objects` checks a stand-in.
"""

import numpy as np
import pytest

import flg_nb as flg

VALUES = np.random.default_rng(0).normal(size=(40, 3))
TIMES = np.arange(0.05, 8, 0.1)


@pytest.fixture
def nap():
    return pytest.importorskip("pynapple")


@pytest.fixture
def neo():
    return pytest.importorskip("neo")


def test_frames_keep_their_step_and_names(nap):
    frame = nap.TsdFrame(np.arange(40) / 8, VALUES, columns=list("abc"))
    states = flg.trajectories([frame.get(0, 2), frame.get(2.5, 4.5)]).to_xarray()
    assert states.attrs["dt"] == 0.125 and states.unit.values.tolist() == list("abc")


def test_traces_are_not_counted_as_spikes_nor_spikes_read_as_states(nap):
    with pytest.raises(flg.InputError, match="values would be lost"):
        flg.spikes(nap.TsGroup({0: nap.Tsd(TIMES[:40], VALUES[:, 0])}), bin_width=0.5)
    with pytest.raises(flg.InputError, match="flg.spikes"):
        flg.trajectories(nap.TsGroup({0: nap.Ts(TIMES)}))


def test_intervals_are_events_at_their_starts(nap):
    events = nap.IntervalSet([1, 4], [2, 7])
    group = nap.TsGroup({0: nap.Ts(TIMES)})
    counts = flg.spikes(group, events=events, window=(0, 1), bin_width=0.5)
    assert np.array_equal(counts, np.full((2, 2, 1), 5))


def test_signals_are_put_in_seconds_and_in_one_unit(neo):
    import quantities as pq

    first = neo.AnalogSignal(VALUES, units="mV", sampling_period=2 * pq.ms)
    states = flg.trajectories([first, first.rescale("V")]).to_xarray()
    np.testing.assert_allclose(states, [VALUES, VALUES])
    assert states.attrs["dt"] == pytest.approx(0.002)


def test_events_follow_the_unit_of_the_spikes(neo):
    train = neo.SpikeTrain(TIMES, units="s", t_stop=8)
    events = neo.Event([1000.0, 3000.0], units="ms")
    counts = flg.spikes([train, train], events=events, window=(0, 1), bin_width=0.5)
    assert np.array_equal(counts, np.full((2, 2, 2), 5))
    with pytest.raises(flg.InputError, match="Rescale"):
        flg.spikes([train, train.rescale("ms")], bin_width=0.5)

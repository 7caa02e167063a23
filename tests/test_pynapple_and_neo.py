"""Objects of pynapple and neo keep their axes, clock and physical units."""

import neo
import numpy as np
import pynapple as nap
import pytest
import quantities as pq

import flg_nb as flg

VALUES = np.random.default_rng(0).normal(size=(40, 3))
TIMES = np.arange(0.05, 8, 0.1)


def test_frames_keep_their_step_and_names():
    frame = nap.TsdFrame(np.arange(40) / 8, VALUES, columns=list("abc"))
    states = flg.trajectories([frame.get(0, 2), frame.get(2.5, 4.5)]).to_xarray()
    assert states.attrs["dt"] == 0.125 and states.unit.values.tolist() == list("abc")


def test_traces_are_not_counted_as_spikes_nor_spikes_read_as_states():
    with pytest.raises(flg.InputError, match="values would be lost"):
        flg.spikes(nap.TsGroup({0: nap.Tsd(TIMES[:40], VALUES[:, 0])}), bin_width=0.5)
    with pytest.raises(flg.InputError, match="flg.spikes"):
        flg.trajectories(nap.TsGroup({0: nap.Ts(TIMES)}))


def test_intervals_are_events_at_their_starts():
    events = nap.IntervalSet([1, 4], [2, 7])
    group = nap.TsGroup({0: nap.Ts(TIMES)})
    counts = flg.spikes(group, events=events, window=(0, 1), bin_width=0.5)
    assert np.array_equal(counts, np.full((2, 2, 1), 5))


def test_signals_are_put_in_seconds_and_in_one_unit():
    first = neo.AnalogSignal(VALUES, units="mV", sampling_period=2 * pq.ms)
    states = flg.trajectories([first, first.rescale("V")]).to_xarray()
    np.testing.assert_allclose(states, [VALUES, VALUES])
    assert states.attrs["dt"] == pytest.approx(0.002)


def test_events_follow_the_unit_of_the_spikes():
    train = neo.SpikeTrain(TIMES, units="s", t_stop=8)
    events = neo.Event([1000.0, 3000.0], units="ms")
    counts = flg.spikes([train, train], events=events, window=(0, 1), bin_width=0.5)
    assert np.array_equal(counts, np.full((2, 2, 2), 5))
    with pytest.raises(flg.InputError, match="Rescale"):
        flg.spikes([train, train.rescale("ms")], bin_width=0.5)


def test_an_input_follows_the_unit_of_the_spikes():
    train = neo.SpikeTrain(1000 * TIMES, units="ms", t_stop=8000)
    fine = np.arange(0.005, 8, 0.01)
    signal = neo.AnalogSignal(fine, units="cm", sampling_period=10 * pq.ms, t_start=5 * pq.ms)
    counts = flg.spikes([train], bin_width=0.5 * pq.s)
    for states in (counts, counts.to_xarray(), flg.prepare(counts, crop=(0, 8000))):
        for given in (signal, nap.Tsd(fine, fine)):
            found = flg.trajectories(states, inputs=given).to_xarray().input_u[0]
            np.testing.assert_allclose(found, np.arange(0.25, 8, 0.5))


def test_a_signal_in_degrees_is_an_angle():
    heading = neo.AnalogSignal(np.arange(40.0), units="deg", sampling_rate=10 * pq.Hz)
    found = flg.trajectories(VALUES, inputs=heading).to_xarray().input_u[0]
    np.testing.assert_allclose(found, np.radians(np.arange(40)))


def test_trains_in_any_container():
    trains = [nap.Ts(TIMES), nap.Ts(TIMES[::5])]
    for given in (trains, tuple(trains), dict(enumerate(trains))):
        assert np.array_equal(flg.spikes(given, bin_width=0.5), [[[5, 1]] * 16])


def test_stated_seconds_are_believed_however_long_the_input():
    long = np.arange(0.005, 80, 0.01)
    counts = flg.spikes([nap.Ts(TIMES)], bin_width=0.5, inputs=nap.Tsd(long, long))
    np.testing.assert_allclose(counts.to_xarray().input_u[0], np.arange(0.25, 8, 0.5))


@pytest.mark.parametrize(
    "events", [nap.Ts(TIMES), nap.IntervalSet(1, 2), neo.Event(TIMES, units="s")]
)
def test_events_are_no_inputs(events):
    with pytest.raises(flg.InputError, match="lists events or intervals"):
        flg.spikes([TIMES], bin_width=0.1, inputs={"light": events})

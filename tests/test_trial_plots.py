"""Pictures of the denoised trials, and the report that leads with them."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from test_sessions import session

import flg_nb as flg
from flg_nb.reporting import plot_dynamics, plot_trials

DATA = session(24, 14, 0)[1]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def law():
    lengths = np.resize([25, 20, 22], 24)
    ragged = [trial[:n] for trial, n in zip(np.asarray(DATA), lengths, strict=True)]
    cue = np.resize(["$\\bad{$", "_b", "c", "d"], 24)
    return flg.dynamics(ragged, dt=0.05, coords={"cue": ("trial", cue)}, rank=2, steps=4)


def test_each_line_is_a_denoised_trial_in_the_colour_of_its_label(law):
    ax = plot_trials(law, "cue", units=[3])
    ax.figure.draw_without_rendering()  # a label that is read as mathematics would fail here
    lines, key = ax.collections[0], ax.get_legend().legend_handles
    for index, (line, trial) in enumerate(
        zip(lines.get_segments(), np.asarray(law.states), strict=True)
    ):
        np.testing.assert_allclose(line, trial[~np.isnan(trial[:, 0])])
        np.testing.assert_allclose(lines.get_colors()[index, :3], key[index % 4].get_color()[:3])
    dots, rate = next(one for one in ax.figure.axes if one.get_ylabel() == "unit 3").lines[:2]
    np.testing.assert_allclose(dots.get_xdata(), 0.05 * np.arange(25))
    for line, values in [(dots, DATA), (rate, law.signal)]:
        np.testing.assert_allclose(line.get_ydata()[:20], np.asarray(values)[::4, :20, 3].mean(0))


def test_labels_of_time_and_continuous_ones(law):
    named = law.label(
        epoch={"early": (None, 0.3), "late": (0.5, None)}, size=("trial", np.arange(24.0))
    )
    by_epoch = plot_trials(named, "epoch", n_trials=1).collections[0]
    assert len(np.unique(by_epoch.get_colors(), axis=0)) == 3  # the gap between them is grey
    ax = plot_trials(named, "size", ax=Figure().subplots())
    assert ax.get_legend() is None and ax.child_axes[0].get_ylabel() == "size"


def test_the_flow_field_takes_a_label(law):
    ax = plot_dynamics(law, by="cue", n_trials=2)
    _, counts = np.unique(ax.collections[1].get_colors(), axis=0, return_counts=True)
    assert counts.tolist() == [2] * 4 and {"c", "d"} < {*ax.get_legend_handles_labels()[1]}


def test_what_cannot_be_drawn_is_refused(law, tmp_path):
    law.save(tmp_path / "law.npz")
    for plot in (plot_trials, plot_dynamics):
        with pytest.raises(flg.InputError, match="saved without"):
            plot(flg.Dynamics.load(tmp_path / "law.npz"), by="cue")
        with pytest.raises(flg.InputError, match="Did you mean 'cue'"):
            plot(law, by="cues")
    with pytest.raises(flg.InputError, match="unit"):
        plot_trials(law, units=[99])
    with pytest.raises(flg.InputError, match="flg.dynamics"):
        plot_trials(DATA)

"""The report answers each question, or says why it cannot."""

import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

import flg_nb as flg
from flg_nb import reporting
from flg_nb.theory import NoisyPopulation, rotation

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
STATES = rotation(4).sample(10, 16)


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    """Lay each panel out, but spare the pixels."""
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: self.draw_without_rendering())


def answers(result, **more):
    """The text of each section."""
    page = reporting.to_html(result, **more)
    return [" ".join(part.split()) for part in re.findall("<section>(.*?)</section>", page, re.S)]


def test_a_stored_result_of_the_first_release():
    stored = xr.load_dataset(Path(__file__).parent / "fixtures" / "result_format_1.nc")
    analysed, fast, moved, mechanism, turning, far, paper = answers(stored)
    assert "--dynamics" in mechanism
    assert "12 trials of 3 units" in analysed and "<figure>" not in analysed
    assert all("data=" in text for text in (analysed, fast, far, turning))
    assert "noise was not estimated" in far and "--budget" in moved and "--nulls" in turning
    assert f"predicts {stored.fraction.sel(estimator='crossfit').item():.0%}" in moved
    assert paper.count("<img") == 2


def test_no_value_in_a_table_has_more_digits_than_its_interval_supports():
    page = reporting.to_html(flg.audit(STATES, confidence=0.95))
    cells = re.findall(r"<td>([-\d.]+) \[([-\d.]+), ([-\d.]+)\]</td>", page)
    assert len(cells) > 15
    for value, low, high in cells:
        last_digit = 10.0 ** -len(value.partition(".")[2])
        assert float(high) - float(low) < 22 * last_digit
    assert "mean weight of a source on its own pair" in page


def test_under_much_noise_no_claim_rests_on_the_raw_fraction():
    still = NoisyPopulation(rotation(4, angle=0, decay=0.95), 30).sample(30, 30)
    audit = flg.audit(still)
    moved = answers(audit, data=still)[2]
    lag, state = map(int, re.search(r"\(lag (\d+)\), the state predicts (\d+)%", moved).groups())
    assert abs(state - 50 * (1 - 0.95**lag)) < 6 and "at its floor" in moved
    without_states = answers(audit)[2]
    assert f"noise is {audit.noise_share.item():.0%}" in without_states
    assert (
        float(re.search(r"predicts ([\d.]+)%", without_states)[1]) < 5 < 100 * audit.fraction.min()
    )


def test_what_was_left_out_is_named():
    gappy = STATES.copy()
    gappy[2, 5] = np.nan
    states = flg.prepare(flg.trajectories(gappy, missing="drop"), units=[0, 1], crop=(0, 12))
    text = answers(flg.geometry(states, estimator="pairs"), data=states)[0]
    for omission in ("1 step with missing", "the units 2 and 3", "40 steps", "2 pairs"):
        assert omission in text


def test_smoothing_means_the_kernel_only():
    filtered = flg.prepare(gaussian_filter1d(STATES, 1, axis=1), smooth=1)
    page = reporting.to_html(flg.audit(filtered, estimator="pairs"), data=filtered)
    prose = page.partition("<summary>Settings")[0]
    assert "filtered in time" in prose and "smooth" not in prose.lower()


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (STATES[..., :1], {}, "One unit has no plane"),
        (flg.pairs(STATES[:, 0], STATES[:, 1]), {}, "one lag only"),
        (STATES, {"weights": np.arange(150.0)}, "hold at one lag only"),
        (STATES, {"normalize": flg.geometry(STATES, estimator="pairs")}, "normalize in full"),
        (STATES[:1, :4], {}, "too few independent"),
        (STATES[:, :1].repeat(5, axis=1), {}, "The states do not move"),
    ],
)
def test_a_section_says_why_it_is_short(data, options, reason):
    assert reason in " ".join(answers(flg.geometry(data, estimator="pairs", **options), data=data))


def test_many_cells_and_unequal_systems():
    half = {"half": ("time", ["a"] * 8 + ["b"] * 8)}
    systems = {
        f"<{n}>": flg.trajectories(rotation(n).sample(8, 16), coords=half) for n in (2, 4, 6, 8)
    }
    result = flg.compare(systems, estimator="pairs", by="half", lag=[1, 2], robustness=False)
    found = answers(result, data=systems)
    assert "first 6 of 8" in found[0] and "2 to 8 units" in found[0]
    assert found[5].count("<img") == 2 and "&lt;8&gt;" in found[6]
    asked = ["How fast", "What moves", "By what mechanism", "Is it more", "Do the systems differ"]
    for question, section in zip(asked, found[1:6], strict=True):
        assert section.startswith(f"<h2>{question}")


def test_a_noisy_system_beside_a_clean_one():
    noisy = NoisyPopulation(rotation(4), 30).sample(30, 30)
    systems = {"noisy": noisy, "clean": rotation(4).sample(30, 30)}
    result = flg.compare(systems, learner="ridge", robustness=False, confidence=0.95)
    assert result.estimator.values.tolist() == ["latent", "crossfit"]
    assert f"{result.fraction.sel(system='clean').item():.0%} for clean" in answers(result)[2]


def test_a_part_of_a_result_still_has_its_text():
    result = flg.geometry(STATES, estimator="dense", lag=[1, 2])
    expected = f"{result.transport.sel(lag=2).item():.7g}"
    for part in (result.drop_attrs(), result.sel(lag=2, drop=True), result.drop_vars("n_pairs")):
        assert expected in reporting.to_text(part)


def test_other_data_and_other_results_are_refused():
    result = flg.geometry(STATES, estimator="pairs")
    with pytest.raises(flg.InputError, match="data has 2 units, but the result is for 4"):
        reporting.to_html(result, data=STATES[..., :2])
    with pytest.raises(flg.InputError, match="what null_test returns"):
        reporting.to_html(result, nulls=result)


def test_every_plot_of_f_draws_its_floor():
    result = flg.geometry(STATES, estimator="crossfit", lag=[1, 2])
    nulls = flg.null_test(STATES, null="time", n=19)
    budget = flg.explain(STATES, learner="ridge", confidence=None)
    for plot in (
        lambda ax: reporting.plot_audit(result, ax=ax),
        lambda ax: reporting.plot_comparison(result, "fraction", ax=ax),
        lambda ax: reporting.plot_profile(result, "fraction", ax=ax),
        lambda ax: reporting.plot_nulls(nulls, statistic="fraction", ax=ax),
        lambda ax: reporting.plot_budget(budget, ax=ax),
    ):
        dotted = next(n for n in plot(Figure().subplots()).lines if n.get_linestyle() == ":")
        assert np.isclose(dotted.get_xydata(), result.fraction_floor[0].item()).any()

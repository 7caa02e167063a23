"""Plots, tables and the report take results as they come, and labels stay text."""

import csv
import io
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import flg_nb as flg
from flg_nb import reporting
from flg_nb.theory import rotation

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")
LABELS = ['<i title="x">a</i></td>', r"=1+1 $\no$ {{ 7 }}", "_50% & ~^\x1b\n"]


def states(angle=0.4, units=3):
    coords = {"kind": ("trial", LABELS * 3), "half": ("time", ["a"] * 6 + ["b"] * 6)}
    return flg.trajectories(rotation(4, angle=angle).sample(9, 12)[..., :units], coords=coords)


@pytest.fixture(scope="module")
def audit():
    return flg.audit(states(), by="kind", lag=[1, 2], pointwise=True)


@pytest.fixture(scope="module")
def seeds():
    systems = {"gru": {0: states(), 1: states(0.5)}, "lstm": {0: states(0.2, 2), 1: states(0.3, 2)}}
    return flg.geometry(systems, by="half", bandwidth=[0.1, 1], pointwise=True, tensors=True)


def drawn(plot, *args, **options):
    ax = Figure().subplots()
    assert plot(*args, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize("name", ["decomposition", "audit", "comparison"])
def test_a_row_for_each_cell(name, audit, seeds):
    before = dict(matplotlib.rcParams)
    plot = getattr(reporting, f"plot_{name}")
    assert len(drawn(plot, seeds).get_yticks()) == 16
    assert len(drawn(plot, audit).get_yticks()) == (6 if name == "audit" else 12)
    assert len(drawn(plot, audit.isel(lag=0, kind=1, estimator=0)).get_yticks()) == 1
    assert dict(matplotlib.rcParams) == before


def test_profiles(audit, seeds):
    ax = drawn(reporting.plot_profile, seeds, "fraction")
    assert ax.get_xscale() == "log" and len(ax.get_legend().get_texts()) == 4 + 1
    estimates = [line for line in ax.lines if line.get_linestyle() != ":"]
    assert [line.get_color() for line in estimates[::4]] == list(reporting.ARCH_COLORS.values())[1:]
    assert len(drawn(reporting.plot_profile, audit, along="kind").get_xticks()) == 3
    parts = flg.contributions(states())
    for name in ("transport_by_time", "transport_by_unit"):
        (line,) = drawn(reporting.plot_profile, parts, name).lines
        np.testing.assert_array_equal(line.get_ydata(), parts[name])


def test_state_space_panels_hold_their_own_pairs(audit, seeds):
    ax = drawn(reporting.plot_drift, audit.sel(estimator="crossfit"))
    assert [len(panel.lines[0].get_xdata()) for panel in ax.child_axes] == [33] * 3 + [30] * 3
    ax = drawn(reporting.plot_drift, seeds.sel(seed=0, bandwidth=1, half="b"))
    assert [len(panel.lines[0].get_xdata()) for panel in ax.child_axes] == [45, 45]
    assert len(drawn(reporting.plot_planes, flg.planes(states(), by="kind")).child_axes) == 3


def test_a_negative_coherent_part_points_left(audit):
    cell = audit.isel(lag=0, kind=0, estimator=1).assign(coherent=-1.0, spread=3.0, transport=1.0)
    bars = drawn(reporting.plot_decomposition, cell).patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars] == [(0, -0.5), (0, 1.5)]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_the_report_is_text_and_refers_to_nothing(audit):
    page = Page(reporting.to_html(audit, title=LABELS[0], notes=[LABELS[0]]))
    assert not page.tags & {"i", "script", "link", "a", "iframe"}
    assert LABELS[0] in page.text and LABELS[1] in page.text and "url(" not in page.text
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(sources) == 5 and all(value.startswith("data:image/png") for value in sources)
    assert audit.verdict.values.flat[0].splitlines()[0] in page.text


def test_labels_stay_text_in_tables(audit):
    assert "\x1b" not in reporting.to_text(audit)
    rows = list(csv.DictReader(io.StringIO(reporting.to_csv(audit))))
    assert {row["kind"] for row in rows} == {LABELS[0], "'" + LABELS[1], LABELS[2]}
    assert [float(row["bias_cross"]) for row in rows[::2]] == list(
        audit.bias_cross[..., 0].values.flat
    )
    body = reporting.to_latex(audit).splitlines()[4:-2]
    assert len(body) == 12 and {line.replace(r"\&", "").count("&") for line in body} == {6}
    assert r"\$\textbackslash{}no\$ \{\{ 7 \}\}" in body[2]


def test_an_empty_cell_is_named():
    late = states().label(late=("time", [0] * 6 + [1] * 6))
    result = flg.audit(late, estimator="pairs", by=["half", "late"])
    assert reporting.to_text(result).count("No pair has") == 2
    assert len(reporting.plot_summary(result).axes) == 2


def test_refusals(audit, seeds):
    for call, message in [
        (lambda: reporting.plot_audit(audit.fraction), "not a DataArray"),
        (lambda: reporting.plot_audit(audit, "fractoin"), "Did you mean 'fraction'"),
        (lambda: reporting.plot_audit(audit, ax=np.array([1, 2])), "one matplotlib Axes"),
        (lambda: reporting.plot_comparison(seeds, "W"), "not one number"),
        (lambda: reporting.plot_profile(audit, along="phase"), "Valid choices"),
        (lambda: reporting.plot_profile(audit.isel(lag=0, kind=0, estimator=0)), "single number"),
        (lambda: reporting.plot_drift(audit.drop_dims("pair")), "pointwise=True"),
        (lambda: reporting.plot_planes(audit), "what planes returns"),
        (lambda: reporting.to_html(audit.drop_attrs()), "lost its attrs"),
    ]:
        with pytest.raises(flg.InputError, match=message):
            call()

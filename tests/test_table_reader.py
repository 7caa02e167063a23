"""However a table is saved, it gives the clean table's states, or says what is ambiguous."""

import csv
import io
import os
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import flg_nb as flg
from flg_nb.data.pairs import pair_rows
from flg_nb.data.recording import recordings

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("FLG_EXAMPLES", 80)),
)
DIALECTS = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (",", ",")]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


def read(source, **options):
    (recording,) = recordings(flg.load(source, **options))
    return recording


def example(seed=0, lengths=(8, 11, 9), n_units=3, counts=False):
    rng = np.random.default_rng(seed)
    shape = (sum(lengths), n_units)
    values = (
        rng.poisson(9, shape) if counts else rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6)
    )
    keys = {
        "trial": np.repeat(np.arange(len(lengths)) + 1, lengths),
        "time": np.concatenate([np.arange(n) / 8 for n in lengths]),
        "condition": np.repeat(["früh", "a, b; c", "x"][: len(lengths)], lengths),
    }
    return pd.DataFrame(keys | {f"u{i}": values[:, i] for i in range(n_units)}), values


@st.composite
def saved_tables(draw):
    """The bytes of a table, with the values and trial lengths that they stand for."""
    lengths = draw(st.lists(st.integers(8, 14), min_size=1, max_size=3))
    frame, values = example(
        draw(st.integers(0, 999)), lengths, draw(st.integers(1, 4)), draw(st.booleans())
    )
    dropped = draw(
        st.sets(st.sampled_from(["time", "condition", "trial"][: 2 + (len(lengths) == 1)]))
    )
    frame = frame.drop(columns=list(dropped))
    keys = [name for name in frame if not name.startswith("u")]
    if values.shape[1] > 1 and draw(st.booleans()):
        frame = frame.melt(keys, var_name="neuron", value_name="rate")
    if draw(st.booleans()):
        frame = frame[[name for name in frame if name not in keys] + keys]
    frame = frame.rename(columns=draw(st.sampled_from([str, str.upper, str.title, " {} ".format])))
    separator, decimal = draw(st.sampled_from(DIALECTS))
    text = frame.to_csv(
        sep=separator,
        decimal=decimal,
        index=draw(st.booleans()),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    lines = text.splitlines()
    padding = draw(st.sampled_from(["", separator * (frame.shape[1] - 1)]))
    for at in draw(st.lists(st.integers(0, len(lines)), max_size=2)):
        lines.insert(at, padding)
    titles = [[], ["Session 12" + padding, padding], ["# exported, by hand"], ["A title"]]
    lines = draw(st.sampled_from(titles)) + lines
    ending = draw(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", separator + "\n"]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    return "".join(line + ending for line in lines).encode(encoding), values, lengths


@SEEDED
@given(saved_tables())
def test_any_dialect_gives_the_clean_result(path, table):
    content, values, lengths = table
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            recording = read(path)
    except flg.InputError as error:
        # The only true ambiguities here: a title over one column, and 1,234 or 1.234 throughout.
        assert "thousands" in str(error) or (values.shape[1] == 1 and "header" in str(error))
        return
    np.testing.assert_array_equal(recording.states.read(), values)
    if not any("blank lines" in str(one.message) for one in caught):
        assert list(np.bincount(recording.trial)) == lengths


@SEEDED
@given(
    st.integers(0, 999), st.integers(1, 4), st.sampled_from([",", ";", "\t", " ", "  "]), st.data()
)
def test_a_table_without_a_header_loses_no_row(path, seed, n_units, separator, data):
    _, values = example(seed, (12,), n_units, counts=data.draw(st.booleans()))
    top = data.draw(st.sampled_from(["", "# rates\n", "\n", "\ufeff"]))
    path.write_text(top + "".join(separator.join(map(repr, row)) + "\n" for row in values.tolist()))
    np.testing.assert_array_equal(read(path, units="*").states.read(), values)


@SEEDED
@given(st.data())
def test_one_spoilt_cell_is_refused_or_unobserved(path, data):
    frame, values = example()
    row, unit = data.draw(st.integers(0, len(frame) - 1)), data.draw(st.integers(0, 2))
    spoilt = data.draw(
        st.sampled_from(["", "NA", "oops", "#DIV/0!", "1.5 mV", "1_0", "1.2.3", "inf"])
    )
    frame = frame.astype(object)
    frame.iloc[row, 3 + unit] = spoilt
    kept = data.draw(st.sampled_from([slice(None), slice(3, None)]))
    frame.iloc[:, kept].to_csv(path, index=False)
    with pytest.raises(flg.InputError):
        read(path)
    if spoilt in ("", "NA", "inf"):
        recording = read(path, missing="drop")
        np.testing.assert_array_equal(recording.states.read(), np.delete(values, row, axis=0))
        assert len(recording.unobserved) == 1


@SEEDED
@given(st.data())
def test_nothing_but_input_errors(path, data):
    pieces = [
        "1",
        "2.5",
        "3,5",
        ",",
        ",",
        ";",
        "\n",
        "\n",
        '"',
        " ",
        "#",
        "time",
        "trial",
        "unit",
        "a",
    ]
    pieces += ["NA", "inf", "-", "\t", "\0", "²", "2024-01-01", "9" * 25, "True"]
    noise = "".join(data.draw(st.lists(st.sampled_from(pieces), max_size=30)))
    clean = example(lengths=(3, 3), counts=True)[0].to_csv(index=data.draw(st.booleans()))
    start = data.draw(st.integers(0, len(clean)))
    spliced = clean[:start] + noise[:6] + clean[start + data.draw(st.integers(0, 12)) :]
    path.write_text(data.draw(st.sampled_from([noise, spliced])))
    options = data.draw(st.sampled_from([{}, {"missing": "drop"}, {"header": 0}, {"units": "*"}]))
    with warnings.catch_warnings(action="ignore", category=flg.FlgWarning):
        try:
            assert np.isfinite(read(path, **options).states.read()).all()
        except flg.InputError as error:
            assert len(str(error)) > 20


def r_table(frame):
    """As R's write.table: quoted names, and no name for the column of row names."""
    frame = frame.set_axis([str(n + 1) for n in range(len(frame))])
    return frame.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def savetxt(frame, **options):
    stream = io.StringIO()
    np.savetxt(stream, frame.drop(columns="condition"), header="trial time u0 u1 u2", **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        r_table,
        savetxt,
        lambda frame: savetxt(frame, fmt="%26.18e"),
        lambda frame: "sep=;\n" + frame.to_csv(sep=";", decimal=",", index=False),
        lambda frame: "Subject,12\nRate (Hz),8\n\n" + frame.to_csv(index=False),
        lambda frame: frame.reset_index().to_csv().replace("index", "Unnamed: 0"),
        lambda frame: frame.drop(columns="trial").to_csv(index=False),  # the clock restarts
        lambda frame: frame.sort_values(["time", "trial"]).to_csv(),
        lambda frame: frame.rename(columns={"time": "Time [s]", "trial": "trialID"}).to_csv(),
        lambda frame: frame.assign(frame=np.arange(len(frame)), cue=frame.trial % 2).to_csv(),
        lambda frame: frame.rename(columns={"u0": 0, "u1": 1, "u2": 2}).to_csv(index=False),
        lambda frame: frame.assign(time=pd.to_datetime(frame.time, unit="s", utc=True)).to_csv(),
    ],
)
def test_as_other_programs_save_it(path, write):
    frame, values = example()
    path.write_text(write(frame))
    with warnings.catch_warnings(action="error"):
        recording = read(path)
    np.testing.assert_array_equal(recording.states.read(), values)
    assert recording.dt == 0.125 and len(recording.trial_names) == 3


@pytest.mark.parametrize("index", [True, False])
def test_the_header_that_pandas_gives_an_array(path, index):
    _, values = example()
    pd.DataFrame(values).to_csv(path, index=index)
    np.testing.assert_array_equal(read(path).states.read(), values)


@pytest.mark.parametrize(
    ("change", "message", "way_out"),
    [
        (lambda f: f.rename(columns={"time": "Uhr"}), "like a clock", {"time": "uhr"}),
        (lambda f: f.rename(columns={"trial": "k"}), "like a label|trial number", {"trial": "k"}),
        (lambda f: f.assign(dose=f.trial * 0.3), "like a label", {"labels": "dose"}),
        (
            lambda f: f.assign(dose=f.u0.map("{:.2f} mg".format)),
            "like numbers",
            {"exclude": "dose"},
        ),
        (lambda f: f.assign(trial=1, day=f.trial), "tells trials apart", {"trial": "day,trial"}),
        (lambda f: f.assign(x=f.index), "row number", {"units": "u*"}),
    ],
)
def test_a_doubtful_column_is_named_and_can_be_settled(path, change, message, way_out):
    frame, values = example()
    change(frame).to_csv(path, index=False)
    for source in (path, change(frame)):
        with pytest.raises(flg.InputError, match=message):
            read(source)
        recording = read(source, **way_out)
        np.testing.assert_array_equal(recording.states.read(), values)
        assert len(recording.trial_names) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1.5,2.5\n0.5,7.5\n3.5", "Line 4 has 1 cells"),
        ("a,b\ns,mV\n1.5,2.5\n0.5,7.5\n", "could both be the header"),
        ("x\n1,5\n2,25\n0,75\n", "decimal comma"),
        ("a;b\n1,5;2.5\n2,5;0.5\n", "decimal mark is ambiguous"),
        ("101,205\n1.5,2.5\n0.5,7.5\n", "numbers of the units"),
        ("name,a\nx,1.5\ny,2.5\nTotal,4.0\n", "summary"),
        ("a,a\n1.5,2.5\n0.5,7.5\n", "Two columns are named"),
        ("date,a\n01/02/2024,1.5\n02/02/2024,2.5\n", "ISO dates"),
        ("trial,a\n1,1.5\n,2.5\n2,0.5\n", "empty on line 3"),
        ("trial,a\n1,1.5\n2,2.5\n1,0.5\n", "comes back on line 4"),
        ("time,a\n0,1.5\ninf,2.5\n2,0.5\n", "infinite on line 3"),
        ("a,b\n(1.5),2.5\n0.5,7.5\n1.5,0.5\n", r"line 2 has the text '\(1.5\)'"),
        ("time,unit,x\n0,a,1\n0,b,5\n1,a,7\n1,B,2\n2,a,4\n2,b,4\n", "'B' has rows for 1 of 3"),
        ("unit,spike_time\n0,0.31\n0,0.72\n1,0.11\n1,0.95\n", "counted in bins"),
        ("t,a\n0.31,1.5\n-1.7,2.5\n0.9,0.5\n", "neither in order nor evenly"),
    ],
)
def test_ambiguities_are_named(path, text, message):
    path.write_text(text)
    with pytest.raises(flg.InputError, match=message):
        read(path)


@pytest.mark.parametrize("header", ["x,y,z", "# x,y,z"])
def test_a_first_state_of_whole_numbers_is_not_a_header(path, header):
    values = np.vstack([[0, 1, 2], example()[1]])
    np.savetxt(path, values, fmt="%.17g", delimiter=",", header=header, comments="")
    np.testing.assert_array_equal(read(path).states.read(), values)


def test_a_column_of_vectors_and_an_index_of_dates(path):
    _, values = example()
    frame = pd.DataFrame({"h": list(values)}, pd.date_range("2024-01-01", periods=len(values)))
    frame.to_parquet(path.with_suffix(".parquet"))
    pd.DataFrame(values, frame.index, list("abc")).to_csv(path)
    for source in (frame, path.with_suffix(".parquet"), path):
        recording = read(source)
        np.testing.assert_array_equal(recording.states.read(), values)
        assert recording.dt == 86400
    with pytest.raises(flg.InputError, match="vectors of one length"):
        read(pd.DataFrame({"h": [[1.0], [1.0, 2.0]]}))


def n_pairs(source, **options):
    return len(pair_rows(read(source, **options), 1)[0])


@pytest.mark.filterwarnings("error::flg_nb.FlgWarning")
def test_no_pair_crosses_a_jump_in_the_row_numbers():
    frame = example()[0].drop(columns=["time", "condition"])
    units = frame.drop(columns="trial")
    stacked = pd.concat([units[:10], units[10:].reset_index(drop=True)])
    assert list(np.bincount(read(stacked).trial)) == [10, 18]
    assert n_pairs(stacked, exclude="index") == 27
    assert n_pairs(units.drop(5)) == 25 and n_pairs(frame.drop(12)) == 23
    assert n_pairs(units[::2]) == 13 and n_pairs(frame[frame.trial != 2]) == 15
    shuffled = units.sample(frac=1, random_state=0)
    with pytest.raises(flg.InputError, match="out of order"):
        read(shuffled)
    np.testing.assert_array_equal(read(shuffled, time="index").states.read(), units)


@pytest.mark.filterwarnings("error::flg_nb.FlgWarning")
def test_no_pair_joins_two_subjects():
    frame, _ = example()
    units = frame[["u0", "u1", "u2"]]
    for name, others in [("mouse", {}), ("worm_id", {"time": np.arange(28)}), ("rat", {"run": 1})]:
        table = units.assign(**{name: frame.trial}, **others)
        with pytest.warns(flg.DataWarning, match=f"'{name}' has trials of its own"):
            assert list(np.bincount(read(table).trial)) == [8, 11, 9]
        assert n_pairs(table, labels=name) == 27
    assert n_pairs(units.assign(odour_id=frame.trial % 2, mouse_state=frame.condition)) == 27


def test_blank_lines_end_trials(path):
    units = example()[0][["u0", "u1", "u2"]].copy()
    units.iloc[5] = np.nan
    units.to_csv(path, index=False)
    with pytest.warns(flg.DataWarning, match="blank lines"):
        assert list(np.bincount(read(path).trial)) == [5, 22]
    assert list(read(path, missing="drop").unobserved) == list(read(units).unobserved) == [5]


def test_a_code_or_an_uneven_clock_is_not_taken_for_a_unit(rng):
    units = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    for values in (rng.integers(0, 3, 60), rng.exponential(size=60).cumsum()):
        with pytest.raises(flg.InputError, match="Column 'k'"):
            read(units.assign(k=values))
        assert list(read(units.assign(k=values), units="*").units) == list("abck")


def test_frames_and_their_options(path):
    frame, values = example()
    before = frame.copy()
    long = frame.melt(["trial", "time", "condition"], var_name="site").assign(other=1.5)
    with pytest.raises(flg.InputError, match="unit_column='site'"):
        read(long)
    chosen = read(long, unit_column="site", variable="value", exclude="u1")
    np.testing.assert_array_equal(chosen.states.read(), values[:, ::2])
    for same in (frame.set_index(["trial", "time"]), frame.convert_dtypes()):
        np.testing.assert_array_equal(recordings(flg.trajectories(same))[0].states.read(), values)
    frame[["u0", "u1", "u2"]].T.to_csv(path)
    by_row = read(path, dims="unit,time")
    np.testing.assert_array_equal(by_row.states.read(), values)
    assert list(by_row.units) == ["u0", "u1", "u2"] and frame.equals(before)
    with pytest.raises(flg.InputError, match="Did you mean 'u1'"):
        read(frame, exclude="u1x")


@pytest.fixture(scope="module")
def long_table():
    """Lines that reach far beyond the rows from which the layout is found, and their values."""
    frame, values = example(lengths=(900, 1000, 800))
    return frame.to_csv(index=False).splitlines(), values


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_regular_body_is_not_read_row_by_row(path, long_table, monkeypatch, ending):
    lines, values = long_table
    monkeypatch.delattr("flg_nb.io.table_files._read_tidied")
    path.write_bytes(ending.join(["A title", *lines, "", ""]).encode())
    np.testing.assert_array_equal(read(path).states.read(), values)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3,99,x,1.5,2.5", "Line 2501 has 5 cells"),
        ("3,99,x,1.5,2.5,3.5,4.5", "Line 2501 has 7 cells"),
        ("3,99,x,1.5,oops,3.5", "line 2501 has the text 'oops'"),
        ("3,99,x,1.5,2.\0\0\0\0005,3.5", "line 2501 has the text '2.␀␀␀␀5'"),
        ("\n3,,x,1.5,2.5,3.5", "empty on line 2502"),
        ('3,999,"x\ny",1.5,2.5,3.5\n3,,x,1.5,2.5,3.5', "empty on line 2503"),
    ],
)
def test_a_fault_far_down_is_found_with_its_line(path, long_table, line, message):
    lines, _ = long_table
    path.write_bytes("\n".join([*lines[:2500], line, *lines[2500:]]).encode())
    with pytest.raises(flg.InputError, match=message):
        read(path)


def test_a_thousands_mark_far_down_is_not_taken_for_a_decimal_point(path):
    counts = pd.DataFrame(example(lengths=(3000,), counts=True)[1], columns=list("abc"))
    path.write_text(counts.to_csv(sep=";", index=False) + "1.234;5;6\n")
    with pytest.raises(flg.InputError, match="'1.234' on line 3002"):
        read(path)
    assert read(path, decimal=",").states.read()[-1, 0] == 1234


@pytest.mark.parametrize(("name", "encoding"), [("côté", "cp1252"), ("левый", "cp1251")])
def test_a_legacy_encoding_warns_and_can_be_named(path, name, encoding):
    frame, values = example()
    text = frame.drop(columns="condition").rename(columns={"u0": name}).to_csv(index=False)
    path.write_bytes(text.encode(encoding))
    with pytest.warns(flg.DataWarning, match="read as cp1252"):
        guessed = read(path)
    np.testing.assert_array_equal(guessed.states.read(), values)
    assert (guessed.units[0] == name) == (encoding == "cp1252")
    assert read(path, encoding=encoding).units[0] == name
    with pytest.raises(flg.InputError, match="Cannot read the file as utf-8"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_without_a_mark_keeps_its_names(path, encoding):
    frame, values = example()
    path.write_bytes(frame.rename(columns={"u0": "ΔF/F"}).to_csv(index=False).encode(encoding))
    recording = read(path)
    assert recording.units[0] == "ΔF/F"
    np.testing.assert_array_equal(recording.states.read(), values)


def test_one_long_line_is_refused_before_its_columns_are_sorted(path, monkeypatch):
    monkeypatch.setattr("flg_nb.io.table_files._LONG_LINE", 50)
    values = np.random.default_rng(0).normal(size=(60, 2))
    path.write_text(",".join(map(str, values[:, 0])) + "\n")
    with pytest.raises(flg.InputError, match="one line of 60 cells"):
        flg.load(path)
    assert np.array_equal(np.ravel(flg.load(path, dims="unit,time")), values[:, 0])
    path.write_bytes("\r".join(f"{a},{b}" for a, b in values).encode())
    assert np.array_equal(np.asarray(flg.load(path))[0], values)


@pytest.mark.parametrize("ending", ["\r\r\n", "\r"])
@pytest.mark.parametrize("title", [[], ["A title"], ["A title", "", "# a note"]])
def test_no_row_is_lost_to_unusual_line_ends(path, ending, title):
    values = np.random.default_rng(0).normal(size=(30, 3))
    values[0] = [1, 2, 3]  # it would pass for a header of numbers, were there none above it
    lines = [*title, "a,b,c", *(",".join(f"{v:.17g}" for v in row) for row in values), ""]
    path.write_bytes(ending.join(lines).encode())
    recording = read(path)
    np.testing.assert_array_equal(recording.states.read(), values)
    assert list(recording.units) == ["a", "b", "c"]


CHUNK = 2**18  # rows of two columns that pandas parses at a time


@pytest.mark.parametrize("note", ["", "# the end\n"])
def test_a_grouped_number_far_down_leaves_the_others_exact(path, note):
    values = np.random.default_rng(0).normal(size=(CHUNK + 100, 2)) * [1e-7, 1]
    text = pd.DataFrame(values, columns=["a", "b"]).to_csv(sep=";", decimal=",", index=False)
    path.write_text(text + "1.234,5;2\n" + note)
    np.testing.assert_array_equal(read(path).states.read(), [*values, [1234.5, 2]])


def test_a_row_with_a_cell_too_many_is_refused_at_the_start_of_a_chunk(path):
    lines = [f"{a},{b}" for a, b in np.random.default_rng(0).normal(size=(CHUNK + 100, 2))]
    lines[CHUNK] += ",0.5"
    path.write_text("\n".join(["a,b", *lines]))
    with pytest.raises(flg.InputError, match=f"Line {CHUNK + 2} has 3 cells"):
        read(path)

"""Five public recordings give the values of an independent float64 computation."""

import json
import shlex

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.reporting.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::flg_nb.FlgWarning")

CORTEX, WORMS = "churchland2012_tme_exampleData.mat", "costa_worm_tseries.h5"
FMRI, SPIKES = "nitime_fmri_timeseries.csv", "datahigh_ex2_rawspiketrains.mat"
HUMAN = "zheng2022_sub-4_ses-4.nwb"
# The file, the options of `load`, those of the analysis, and the expected values.
CASES = {
    "cortex": (
        CORTEX,
        {"variable": "dataTensor", "dims": "time,unit,trial", "dt": 0.01},
        {"estimator": "dense"},
        {"n_pairs": 600, "epsilon": 0.4755181, "transport": 84.28196, "spread": 89.71665}
        | {"coherent": 78.84726, "circulation": 0.3759587, "omega_max": 0.2070134}
        | {"pair_transport": 0.5072012, "pair_circulation": 2.931412},
    ),
    "worms": (
        WORMS,
        {"variable": "*/tseries", "dt": 0.1},
        {"estimator": "dense", "epsilon": 0.4},
        {"n_pairs": 2388, "pair_transport": 0.2903729, "pair_circulation": 0.7353725}
        | {"transport": 5.758073, "coherent": 4.521593},
    ),
    "fmri": (
        FMRI,
        {"dt": 1.89},
        {"estimator": "dense"},
        {
            "n_pairs": 249,
            "transport": 0.2749532,
            "fraction": 0.4286882,
            "pair_transport": 0.0549011,
        },
    ),
    "fmri without nuisance": (
        FMRI,
        {"dt": 1.89, "exclude": "WM,Vent,Brain"},
        {"estimator": "dense"},
        {"transport": 0.4515171, "pair_transport": 0.1919104},
    ),
    "spikes": (
        SPIKES,
        {"variable": "D/data", "dims": "unit,time", "dt": 0.001},
        {"estimator": "pairs"},
        {"n_pairs": 142233, "pair_transport": 1016.751, "pair_circulation": 4.015923},
    ),
    "human": (
        HUMAN,
        {"intervals": "recognition_table", "bin_width": 0.1},
        {"estimator": "pairs"},
        {"n_pairs": 2520},
    ),
}


def analyze(capsys, *words):
    """These tests are of the observed pairs, so no law is fitted and no network is trained."""
    quick = "--json --confidence none --noise none --learner ridge"
    assert not main(["analyze", *map(str, words), *quick.split()])
    return json.loads(capsys.readouterr().out)["results"]


@pytest.mark.parametrize("case", CASES)
def test_from_python_and_the_command_line(public_data, capsys, case):
    name, reading, analysing, expected = CASES[case]
    result = flg.geometry(flg.load(public_data / name, **reading), **analysing)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in (reading | analysing).items()]
    (record,) = analyze(capsys, public_data / name, *flags)
    for found in (result, record):
        assert {key: float(found[key]) for key in expected} == pytest.approx(expected, rel=1e-6)


def test_spikes_in_whole_bins(public_data):
    counts = np.asarray(flg.load(public_data / HUMAN, **CASES["human"][1]))
    assert counts.shape == (180, 15, 35) and counts.sum() == 21047


def test_the_worms_windows(public_data, capsys, tmp_path):
    worms = flg.load(public_data / WORMS, dt=0.1)
    assert list(worms.to_xarray().trial) == list(range(12))
    pooled = flg.geometry(worms, estimator="pairs", tensors=True)
    assert pooled.W_pair[0, 1].item() == pytest.approx(-0.178663, abs=1e-6)
    labelled = flg.prepare(worms, windows={"early": (0, 3), "late": (15, None)})
    result = flg.geometry(labelled, estimator="pairs", by="window", tensors=True)
    assert result.W_pair[:, 0, 1].values == pytest.approx([1.702132, -1.005735], abs=1e-6)
    flags = "--dt 0.1 --windows early=0:3 --windows late=15: --by window --estimator pairs"
    records = analyze(capsys, public_data / WORMS, *flags.split())
    assert [r["pair_circulation"] for r in records] == pytest.approx(result.pair_circulation.values)


def test_dominant_columns_are_named(public_data):
    with pytest.warns(flg.DataWarning, match="WM"):
        flg.geometry(flg.load(public_data / FMRI), estimator="pairs")


@pytest.mark.parametrize(
    ("name", "n_pairs"),
    [(CORTEX, 600), (WORMS, 2388), (FMRI, 249), (SPIKES, 142233), (HUMAN, 2520)],
)
def test_the_command_that_inspect_prints_runs(public_data, capsys, name, n_pairs):
    assert not main(["inspect", str(public_data / name)])
    words = shlex.split(capsys.readouterr().out.strip().splitlines()[-1])
    assert words[:2] == ["flg", "analyze"]
    assert analyze(capsys, *words[2:], "--estimator", "pairs")[0]["n_pairs"] == n_pairs

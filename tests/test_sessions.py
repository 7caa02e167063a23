"""One law for several sessions: what it gives, what it refuses, and its file."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import flg_nb as flg

FIXTURES = Path(__file__).parent / "fixtures" / "law_format_3"


def session(n_trials, n_units, seed, cues="abcd", angle=0.3, gaussian=False, dt=0.05):
    """States that start at a cued place and turn; and the recording of them."""
    rng = np.random.default_rng(seed)
    cue = np.resize(list(cues), n_trials)
    kicks = 0.15 * rng.normal(size=(25, n_trials, 2)) @ [1, 1j]
    path = [1.5 * 1j ** np.array(["abcd".index(one) for one in cue]) + kicks[0]]
    for kick in kicks[1:]:
        path.append(0.97 * np.exp(1j * angle) * path[-1] + kick)
    hidden = np.stack([np.real(path).T, np.imag(path).T], axis=-1)
    drive = hidden @ (0.5 * rng.normal(size=(2, n_units)))
    values = rng.normal(drive, 0.5) if gaussian else rng.poisson(np.exp(drive))
    return hidden, flg.trajectories(values, dt=dt, coords={"cue": ("trial", cue)})


SESSIONS = {
    "short": session(20, 14, 0, cues="ab"),
    "long": session(60, 24, 1, cues="bcd"),
    "voltage": session(24, 18, 2, cues="ac", gaussian=True),
}


@pytest.fixture(scope="module")
def law():
    return flg.dynamics({name: data for name, (_, data) in SESSIONS.items()}, shared="cue")


def test_sessions_that_differ_in_size_conditions_and_noise_share_their_coordinates(law):
    assert law.score.shares_the_law.all()
    assert law.score.noise.values.tolist() == ["poisson", "poisson", "independent"]
    states = {name: np.asarray(law.sel(system=name).states).reshape(-1, 2) for name in SESSIONS}
    design = {name: np.c_[one, np.ones(len(one))] for name, one in states.items()}
    decoder = np.linalg.lstsq(design["long"], SESSIONS["long"][0].reshape(-1, 2))[0]
    for name, (hidden, _) in SESSIONS.items():
        assert np.mean((design[name] @ decoder - hidden.reshape(-1, 2)) ** 2) < 0.15 * hidden.var()
    steps = [law.sel(system=name).step(states["long"][:5]) for name in SESSIONS]
    np.testing.assert_allclose(steps, [steps[0]] * 3, atol=1e-4)


def test_every_question_takes_it(law):
    assert (law.attractors().kind == "point").all()
    points = law.fixed_points()
    xr.testing.assert_equal(law.sel(system="short").fixed_points(), points.sel(system="short"))
    assert (points.verdict == points.verdict.sel(system="long")).all()
    compared = flg.compare(law)
    xr.testing.assert_allclose(
        compared.signal_share.reset_coords(drop=True),
        flg.explain(law).signal_share.reset_coords(drop=True),
    )


def test_labels_and_spans_are_named_after_the_fit(law):
    one = law.sel(system="long")
    named = one.label(
        epoch={"early": (None, 0.5), "late": (0.5, None)}, half=("trial", [0, 1] * 30)
    )
    assert flg.explain(named, by="epoch", confidence=None).epoch.values.tolist() == [
        "early",
        "late",
    ]
    assert named.causes(by="half").share.dims == ("half", "cause")
    with pytest.raises(flg.InputError, match="label"):
        one.causes(by="half")


@pytest.mark.parametrize("data", [False, True])
def test_it_saves_and_loads(law, data, tmp_path):
    law.save(tmp_path / "law.npz", data=data)
    again, counts = flg.Dynamics.load(tmp_path / "law.npz"), SESSIONS["short"][1]
    xr.testing.assert_equal(again.score.drop_vars("verdict"), law.score.drop_vars("verdict"))
    np.testing.assert_allclose(*(one.sel(system="short").infer(counts) for one in (again, law)))
    with np.load(tmp_path / "law.npz") as file:
        assert ("cue" in file["description"].item()) == data


def test_a_stored_law_of_sessions_opens():
    law = flg.Dynamics.load(FIXTURES / "sessions.npz")
    for name, then in json.loads((FIXTURES / "sessions.json").read_text()).items():
        counts = np.arange(then["n_units"] * 6).reshape(6, -1) % 3
        np.testing.assert_allclose(law.sel(system=name).infer(counts), then["states"], atol=1e-4)


def test_the_longest_session_can_be_the_odd_one():
    sessions = {seed: session(32, 20, seed)[1] for seed in range(3)}
    sessions[3] = session(48, 20, 3, angle=0.45)[1]
    score = flg.dynamics(sessions, shared="cue", along="animal").score
    assert score.shares_the_law.values.tolist() == [True, True, True, False]
    assert "does not share" in score.verdict.sel(animal=3).item()


LONG = SESSIONS["long"][1]


@pytest.mark.parametrize(
    ("other", "shared", "cause"),
    [
        (session(20, 12, 0, dt=0.1)[1], "cue", "dt runs from"),
        (session(20, 12, 0, cues="a")[1], "cue", "no condition in common"),
        (LONG, "target", "label"),
        (LONG, 3, "name of a label"),
        (flg.trajectories(LONG, inputs=np.ones((60, 25, 1))), "cue", "same inputs"),
        (session(80, 12, 0)[1], True, "no mean time course"),
    ],
)
def test_what_cannot_be_shared_is_refused(other, shared, cause):
    with pytest.raises(flg.InputError, match=cause):
        flg.dynamics({"a": LONG, "b": other}, shared=shared, steps=8)

"""An estimator that is defined in one place works everywhere."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import flg_nb as flg
from flg_nb.paper.estimators import ESTIMATORS
from flg_nb.paper.protocol import Estimator, against_floor


class LeastSquares(Estimator):
    name, trust, how = "toy", 1, "by least squares"

    def moments(self, pairs, raw, wanted):
        x, dx = pairs.read()
        design = np.column_stack([x, np.ones(len(x))])
        spread = pairs.rho @ pairs.inner(dx - design @ np.linalg.lstsq(design, dx)[0])
        return replace(raw, spread=spread, coherent=raw.energy - spread)

    def findings(self, row, pairs):
        return against_floor(row, subject="The toy's F", claim="a matrix predicts that much")

    @staticmethod
    def methods(result, settings):
        return ["A matrix was fitted by least squares."]


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "toy", LeastSquares)


def test_a_new_estimator_gets_geometry_intervals_and_a_report(toy):
    system = flg.theory.rotation(4, angle=0.5)
    states = system.sample(40, 40)
    result = flg.geometry(states, estimator="toy", lag=[1, 2], confidence=0.99)
    first = result.sel(lag=1)
    assert first.fraction_low < flg.theory.true_geometry(system).fraction < first.fraction_high
    assert first.fraction_high - first.fraction_low < 0.15

    page = flg.reporting.to_html(flg.audit(states, estimator=["pairs", "toy"], confidence=0.95))
    assert "A matrix was fitted by least squares." in page
    assert "fraction (toy)" in page and "a matrix predicts that much" in page

    other = flg.theory.rotation(4, angle=1.0).sample(40, 40)
    compared = flg.compare({"a": states, "b": other}, estimator="toy", robustness=False)
    assert "fraction: b is above a" in compared.verdict.item()


def test_a_result_outlives_its_estimator(toy, monkeypatch):
    result = flg.geometry(flg.theory.rotation().sample(), estimator="toy")
    monkeypatch.delitem(ESTIMATORS, "toy")
    assert f"{result.fraction.item():.7g}" in flg.reporting.to_text(result)


@pytest.mark.parametrize("part", ["questions", "reporting"])
def test_no_later_code_asks_which_estimator_it_holds(part):
    for path in (Path(flg.__file__).parent / part).rglob("*.py"):
        if path.parent.name == "paper":  # its figures are of named estimators
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare):
                texts = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                assert not texts & ESTIMATORS.keys(), f"{path.name}, line {node.lineno}"

"""Plots, tables and the HTML report."""

from importlib import import_module as _import_module
from typing import Any as _Any

# Each public name and its module. They load on first use, so that the command line starts quickly.
_HOME = {
    "ARCH_COLORS": "canvas",
    "ESTIMATOR_COLORS": "canvas",
    "claims_table": "paper.case_tables",
    "methods_paragraph": "tables",
    "mismatch_table": "paper.case_tables",
    "paper_table": "paper.case_tables",
    "plot_audit": "plots",
    "plot_bifurcation": "bifurcation",
    "plot_budget": "budget_plots",
    "plot_comparison": "plots",
    "plot_decomposition": "plots",
    "plot_distance_map": "question_plots",
    "plot_distances": "question_plots",
    "plot_drift": "state_space",
    "plot_dynamics": "flow_plot",
    "plot_eigenvalues": "flow_plot",
    "plot_experiment": "paper.case_figures",
    "plot_input_delay": "budget_plots",
    "plot_learning_curve": "budget_plots",
    "plot_nulls": "question_plots",
    "plot_planes": "state_space",
    "plot_profile": "plots",
    "plot_shares": "budget_plots",
    "plot_summary": "plots",
    "plot_timescales": "question_plots",
    "plot_trials": "trial_plot",
    "to_csv": "tables",
    "to_frame": "tables",
    "to_html": "report",
    "to_latex": "tables",
    "to_text": "report",
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> _Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOME})

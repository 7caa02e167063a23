"""How the states of a recurrent network, or a recorded neural population, move."""

__version__ = "0.1.0"

import sys as _sys
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from .analysis.audit import audit
from .analysis.baselines import baselines
from .analysis.circulation import circulation_test
from .analysis.compare import compare
from .analysis.contributions import contributions
from .analysis.distances import distances
from .analysis.explain import explain
from .analysis.geometry import geometry
from .analysis.learning_curve import learning_curve
from .analysis.null_test import null_test
from .analysis.planes import planes
from .analysis.remainder import probe, remainder
from .analysis.surrogates import surrogates
from .models.branch import branch
from .models.differentiable import differentiable
from .core.errors import DataWarning, FlgWarning, InputError, SmoothingWarning, SupportWarning
from .io.inspect import inspect
from .io.load import load
from .data.prepare import prepare
from .models.record import record
from .data.recording import Trajectories
from .data.spikes import spikes
from .data.trajectories import pairs, trajectories
from .estimators.law import TransportLaw, transport_law

__all__ = [
    "DataWarning",
    "FlgWarning",
    "InputError",
    "SmoothingWarning",
    "SupportWarning",
    "Trajectories",
    "TransportLaw",
    "audit",
    "baselines",
    "branch",
    "circulation_test",
    "compare",
    "contributions",
    "differentiable",
    "distances",
    "explain",
    "geometry",
    "inspect",
    "learning_curve",
    "load",
    "null_test",
    "pairs",
    "prepare",
    "planes",
    "probe",
    "record",
    "remainder",
    "spikes",
    "surrogates",
    "trajectories",
    "transport_law",
]


def __getattr__(name: str) -> _ModuleType:
    """Import the heavier sub-packages when they are first used."""
    if name in ("theory", "experiments", "reporting"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# A released module that has since moved, and where its names are now.
_MOVED = {
    "data.branch": "models.branch",
    "data.errors": "core.errors",
    "data.inspect": "io.inspect",
    "data.load": "io.load",
    "data.record": "models.record",
    "reporting.case_tables": "reporting.paper.case_tables",
    "reporting.experiment_figures": "reporting.paper.experiment_figures",
}


class _MovedModule(_ModuleType):
    """Stands under a module's old name, and imports the new one when a name is asked for."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        home = _MOVED[self.__name__.removeprefix("flg_nb.")]
        return getattr(_import_module(f"flg_nb.{home}"), name)


for _old in _MOVED:
    _package, _module = f"flg_nb.{_old}".rsplit(".", 1)
    _sys.modules[f"flg_nb.{_old}"] = _MovedModule(f"flg_nb.{_old}")
    setattr(_import_module(_package), _module, _sys.modules[f"flg_nb.{_old}"])

"""How the states of a recurrent network, or a recorded neural population, move."""

__version__ = "0.1.0"

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from .analysis.audit import audit
from .analysis.baselines import baselines
from .analysis.circulation import circulation_test
from .analysis.compare import compare
from .analysis.contributions import contributions
from .analysis.geometry import geometry
from .analysis.planes import planes
from .analysis.remainder import probe, remainder
from .data.branch import branch
from .data.errors import DataWarning, FlgWarning, InputError, SmoothingWarning, SupportWarning
from .data.inspect import inspect
from .data.load import load
from .data.prepare import prepare
from .data.record import record
from .data.recording import Trajectories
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
    "geometry",
    "inspect",
    "load",
    "pairs",
    "prepare",
    "planes",
    "probe",
    "record",
    "remainder",
    "trajectories",
    "transport_law",
]


def __getattr__(name: str) -> _ModuleType:
    """Import the heavier sub-packages when they are first used."""
    if name in ("theory", "experiments", "reporting"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

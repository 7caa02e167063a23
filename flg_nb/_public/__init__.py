"""The public names of `flg_nb`, which imports them from here when the first is used."""

from ..analysis.audit import audit
from ..analysis.baselines import baselines
from ..analysis.circulation import circulation_test
from ..analysis.compare import compare
from ..analysis.contributions import contributions
from ..analysis.distances import distances
from ..analysis.explain import explain
from ..analysis.geometry import geometry
from ..analysis.learning_curve import learning_curve
from ..analysis.null_test import null_test
from ..analysis.planes import planes
from ..analysis.remainder import probe, remainder
from ..analysis.surrogates import surrogates
from ..analysis.timescales import timescales
from ..models.branch import branch
from ..models.differentiable import differentiable
from ..core.errors import DataWarning, FlgWarning, InputError, SmoothingWarning, SupportWarning
from ..laws.dynamics import Dynamics
from ..laws.making import dynamics
from ..io.inspect import inspect
from ..io.load import load
from ..data.prepare import prepare
from ..models.record import record
from ..data.recording import Trajectories
from ..data.spikes import spikes
from ..data.trajectories import pairs, trajectories
from ..estimators.law import TransportLaw, transport_law

__all__ = [
    "DataWarning",
    "Dynamics",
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
    "dynamics",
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
    "timescales",
    "trajectories",
    "transport_law",
]

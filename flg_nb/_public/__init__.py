"""The public names of `flg_nb`, which imports them from here when the first is used."""

from ..paper.audit import audit
from ..paper.baselines import baselines
from ..paper.circulation import circulation_test
from ..questions.compare.compare import compare
from ..paper.geometry import contributions
from ..questions.compare.distances import distances
from ..questions.explain.explain import explain
from ..paper.geometry import geometry
from ..paper.crossfit import learning_curve
from ..questions.null_test.null_test import null_test
from ..paper.planes import planes
from ..paper.remainder import probe, remainder
from ..questions.null_test.null_test import surrogates
from ..questions.timescales.timescales import timescales
from ..models.branch import branch
from ..models.differentiable import differentiable
from ..core.errors import DataWarning, FlgWarning, InputError, SmoothingWarning, SupportWarning
from ..questions.dynamics.answers import Dynamics
from ..questions.dynamics.dynamics import dynamics
from ..io.inspect import inspect
from ..io.load import load
from ..data.prepare import prepare
from ..models.record import record
from ..data.recording import Trajectories
from ..data.spikes import spikes
from ..data.trajectories import pairs, trajectories
from ..paper.transport_law import TransportLaw, transport_law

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

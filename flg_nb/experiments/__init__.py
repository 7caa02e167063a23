"""Tasks, networks, training, and the experiments of the two papers."""

from .tasks import ContextDecision
from .controlled import affine, calibration, stability
from .registry import agreement
from .flows import example_spikes
from .tasks import FlipFlop
from .flows import example_flow
from .measure import branched_states, recorded_states, tabulate
from .protocol import example_networks, shipped_networks
from .published import EXPERIMENTS, published_values
from .registry import beside_published, reproduce
from .runs import Run
from .sweeps import sweep
from .tasks import Batch, CompactRepeatCopy, RepeatCopy
from .training import Trained, train

__all__ = [
    "EXPERIMENTS",
    "Batch",
    "CompactRepeatCopy",
    "ContextDecision",
    "FlipFlop",
    "RepeatCopy",
    "Run",
    "Trained",
    "affine",
    "agreement",
    "beside_published",
    "branched_states",
    "calibration",
    "example_flow",
    "example_networks",
    "example_spikes",
    "published_values",
    "recorded_states",
    "reproduce",
    "stability",
    "shipped_networks",
    "sweep",
    "tabulate",
    "train",
]

"""Tasks, networks, training, and the experiments of the two papers."""

from .controlled import affine, calibration, stability
from .measure import branched_states, recorded_states, tabulate
from .protocol import example_networks
from .published import EXPERIMENTS
from .registry import beside_published, reproduce
from .runs import Run
from .sweeps import sweep
from .tasks import Batch, RepeatCopy
from .training import Trained, train

__all__ = [
    "EXPERIMENTS",
    "Batch",
    "RepeatCopy",
    "Run",
    "Trained",
    "affine",
    "beside_published",
    "branched_states",
    "calibration",
    "example_networks",
    "recorded_states",
    "reproduce",
    "stability",
    "sweep",
    "tabulate",
    "train",
]

"""Closed forms and toy systems to calibrate against."""

from .currents import current
from .distances import planar_populations
from .finite_bandwidth import smoothed_geometry
from .linear_gaussian import true_geometry
from .measurement_noise import NoisyPopulation
from .oscillator import Oscillator
from .small_lag import ornstein_uhlenbeck
from .systems import LinearGaussian, cyclic_shift, frozen_cloud, random_walk, rotation, white_noise

__all__ = [
    "LinearGaussian",
    "NoisyPopulation",
    "Oscillator",
    "current",
    "cyclic_shift",
    "frozen_cloud",
    "ornstein_uhlenbeck",
    "planar_populations",
    "random_walk",
    "rotation",
    "smoothed_geometry",
    "true_geometry",
    "white_noise",
]

"""Closed forms and toy systems to calibrate against."""

from .oscillator import Oscillator
from .systems import LinearGaussian, cyclic_shift, frozen_cloud, random_walk, rotation, white_noise

__all__ = [
    "LinearGaussian",
    "Oscillator",
    "cyclic_shift",
    "frozen_cloud",
    "random_walk",
    "rotation",
    "white_noise",
]

"""How the states of a recurrent network, or a recorded neural population, move."""

__version__ = "0.1.0"

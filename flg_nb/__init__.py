"""How the states of a recurrent network, or a recorded neural population, move."""

__version__ = "0.1.0"

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

if _TYPE_CHECKING:
    from ._public import *  # noqa: F403

_ON_THEIR_OWN = ("theory", "experiments", "reporting")


def _import_public() -> None:
    public = _import_module(f"{__name__}._public")
    for name in ["__all__", *public.__all__]:
        globals().setdefault(name, getattr(public, name))


def __getattr__(name: str) -> _Any:
    """Import on first use, so that `flg` can take over Ctrl-C before NumPy and xarray load."""
    if name in _ON_THEIR_OWN:
        return _import_module(f"{__name__}.{name}")
    if name == "__all__" or not name.startswith("_"):
        _import_public()
    if name not in globals():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    _import_public()
    return sorted({*globals(), *_ON_THEIR_OWN})

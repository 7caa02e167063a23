"""How the states of a recurrent network, or a recorded neural population, move."""

__version__ = "0.1.0"

import sys as _sys
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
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

"""Which part may import which, and the public signatures that later releases must keep."""

import ast
import graphlib
import importlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PUBLIC = ["flg_nb", "flg_nb.theory", "flg_nb.experiments", "flg_nb.reporting"]
PINNED = ROOT / "tests" / "fixtures" / "signatures.json"
BASE = {"core", "data"}
MAY_IMPORT = {
    "core": set(),
    "data": {"core"},
    "io": BASE,
    "models": BASE,
    "stats": BASE,
    "laws": BASE | {"models", "stats"},
    "paper": BASE | {"models", "stats", "laws"},
    "questions": BASE | {"models", "stats", "laws", "paper"},
    "theory": BASE | {"stats"},
    "experiments": BASE | {"io", "models", "stats", "laws", "paper", "questions", "theory"},
}
MAY_IMPORT["reporting"] = set(MAY_IMPORT)


def imports(source, package=""):
    """The (module, name) of each import from flg_nb."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((module, alias.name) for alias in node.names if module.startswith("flg_nb"))
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name.startswith("flg_nb"))


def library():
    """The source of each exported module, by name."""
    paths = (path for path in (ROOT / "flg_nb").rglob("*.py") if not path.name.startswith("_"))
    return {
        ".".join(p.relative_to(ROOT).with_suffix("").parts): p.read_text("utf-8") for p in paths
    }


def circle(sources):
    """Modules that import each other in a circle, at any depth of their code; None if none do."""
    uses = {}
    for name, source in sources.items():
        found = list(imports(source, name.rpartition(".")[0]))
        uses[name] = {*(module for module, _ in found), *map(".".join, found)} & sources.keys()
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return error.args[1]


def test_imports_flow_one_way():
    for importer, source in library().items():
        part = importer.split(".")[1]
        for module, name in imports(source, importer.rpartition(".")[0]):
            if module == "flg_nb" and (name == "__version__" or part == "reporting"):
                continue
            used = f"{module}.{name}".split(".")[1]
            assert used in MAY_IMPORT[part] | {part}, f"{importer} imports {module}.{name}"
            assert not name.startswith("_"), f"{importer} imports the private {name}"


def test_every_folder_has_its_rule():
    assert {name.split(".")[1] for name in library()} == set(MAY_IMPORT)


def test_no_modules_import_each_other():
    assert circle(library()) is None
    planted = {"flg_nb.x.a": "from . import b", "flg_nb.x.b": "def f():\n    from .a import g"}
    assert set(circle(planted)) == set(planted)


@pytest.mark.parametrize("folder", ["figures", "guide"])
def test_figures_and_guides_use_the_public_interface(folder):
    for path in (ROOT / "nbs" / folder).glob("*.ipynb"):
        cells = json.loads(path.read_text("utf-8"))["cells"]
        source = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
        assert "#| export" not in source
        for module, name in imports(re.sub(r"^%.*", "", source, flags=re.MULTILINE)):
            assert module in PUBLIC, f"{path.name} imports {module}"
            public = name in ["", *importlib.import_module(module).__all__]
            assert public or f"{module}.{name}" in PUBLIC, f"{path.name} imports {name}"


def test_importing_the_package_is_light():
    heavy = {"torch", "matplotlib", "scipy", "h5py", "nbdev", "fastcore"}
    script = "import sys, flg_nb.reporting.cli, flg_nb as flg; flg.geometry; print(*sys.modules)"
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


def parameters(value):
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return []
    return [
        ("*, " if p.kind is p.KEYWORD_ONLY else "") + str(p.replace(annotation=p.empty))
        for p in signature.parameters.values()
        if not p.name.startswith("_")
    ]


def signatures():
    """The parameters of every public function, class and method."""
    found = {}
    for module in map(importlib.import_module, PUBLIC):
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = (
                [] if name in NOT_BUILT_BY_USERS else parameters(value)
            )
            for member, inner in vars(value).items() if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    found[f"{module.__name__}.{name}.{member}"] = parameters(inner)
    return found


NOT_BUILT_BY_USERS = {"Dynamics", "Trajectories", "TransportLaw", "Trained"}


def test_public_signatures_only_grow():
    now, pinned = signatures(), json.loads(PINNED.read_text())
    assert now.keys() == pinned.keys(), "a public name was removed, or added without being pinned"
    for name, before in pinned.items():
        positional = [p for p in before if not p.startswith("*")]
        assert now[name][: len(positional)] == positional and set(before) <= set(now[name]), name
        assert all("=" in p for p in set(now[name]) - set(before)), f"{name} needs a new argument"


if __name__ == "__main__":  # pins new names: python tests/test_imports_and_signatures.py
    lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in signatures().items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")

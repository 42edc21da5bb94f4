"""Packages import only from lower layers, no imports form a cycle, and start-up stays light."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import priorid

PACKAGE = Path(priorid.__file__).parent
LAYERS = [
    {"blas", "errors", "progress", "summary"},
    {"arrays", "checks", "products"},
    {"compiled", "storage", "symbolic", "signals"},
    {"data"},
    {"model", "systems"},
    {"validation"},
    {"pem"},
    {"families"},
    {"selection"},
    {"dwo"},
    {"control", "search", "planning", "monitoring"},
    {"report"},
    {"app"},
    {"cli"},
    {"__init__", "__main__"},
]
LAYER = {package: height for height, packages in enumerate(LAYERS) for package in packages}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_names(path):
    """All that a file imports from priorid, also inside functions and for annotations alone."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name.startswith("priorid."))


def test_imports_point_down():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {other}"
        for path in MODULES.values()
        for package in [path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for other in (name.split(".")[1] for name in imported_names(path))
        if other != package and LAYER[other] >= LAYER[package]
    ]
    assert not upward


def test_no_imports_form_a_cycle():
    imports = {
        module: {n if n in MODULES else n.rpartition(".")[0] for n in imported_names(path)}
        for module, path in MODULES.items()
    }
    TopologicalSorter(imports).prepare()  # Its CycleError lists the modules.


@pytest.mark.parametrize("module", ["priorid", "priorid.cli"])
def test_importing_loads_nothing_heavy(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pandas", "scipy", "sklearn", "matplotlib"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(priorid, name) is not None for name in priorid.__all__)

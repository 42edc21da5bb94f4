"""Rooms import only from the rooms below them, and start-up stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import priorid

PACKAGE = Path(priorid.__file__).parent
FLOORS = [
    {"errors", "progress", "summary"},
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
    {"cli"},
    {"__init__", "__main__"},
]
FLOOR = {room: height for height, rooms in enumerate(FLOORS) for room in rooms}


def imported_rooms(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (module.split(".")[1] for module in modules if module.startswith("priorid."))


def test_imports_point_down():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {other}"
        for path in PACKAGE.rglob("*.py")
        for room in [path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for other in imported_rooms(path)
        if other != room and FLOOR[other] >= FLOOR[room]
    ]
    assert not upward


@pytest.mark.parametrize("module", ["priorid", "priorid.cli"])
def test_importing_loads_nothing_heavy(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pandas", "scipy", "sklearn", "matplotlib"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(priorid, name) is not None for name in priorid.__all__)

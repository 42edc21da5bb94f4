"""The worked grey boxes, on the public data."""

import runpy
from pathlib import Path

import pytest
from support import SHARED, needs_shared

pytestmark = pytest.mark.slow

pytest.importorskip("casadi")
EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name))["main"](SHARED / "data")


@needs_shared
def test_the_tanks_reach_the_best_published_grey_boxes():
    assert run("tanks_grey_box.py") < 0.19


@needs_shared
def test_the_drive_has_friction_terms_with_standard_errors():
    model = run("emps_grey_box.py")
    for name in "mass", "viscous", "coulomb":
        assert 0 < model.standard_errors[name] < 0.01 * model.parameters[name]

"""The reference is complete: public docstrings follow numpydoc, and their examples hold."""

import doctest
import inspect
import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpydoc.validate import validate

import priorid as pid

# An extended summary, See Also and the types that the signature gives are optional. So are the
# place and mood of the summary, and the order of sections and parameters.
OPTIONAL = {"ES01", "SA01", "PR04", "GL01", "SS05", "GL07", "PR03"}
# Users get these from a call, so their fields are not parameters.
RESULTS = {"Average", "Criteria", "Model", "Run"}
# Every other public method of these classes is for users.
FOR_IMPLEMENTERS = {
    "Data": {"matched", "noted"},
    "MPC": set(),
    "Model": {
        *("bare", "calibrations", "check_loaded", "components", "dynamics", "migrate"),
        *("plant_state", "refitted", "stored_fields", "symbolic_correction", "symbolic_step"),
        "without_delays",
    },
    "Run": {"require_made", "require_made_by"},
}


def documented():
    """Each public name, the functions of public modules, and the methods that are for users."""
    found = {}
    for name in pid.__all__:
        value = getattr(pid, name)
        if not inspect.ismodule(value):
            found[value] = name
        for member, routine in inspect.getmembers(value, inspect.isroutine):
            if member[0] == "_" or not str(getattr(routine, "__module__", "")).startswith(
                "priorid."
            ):
                continue
            if inspect.ismodule(value):
                is_for_users = member in value.__all__
            elif name in FOR_IMPLEMENTERS:
                is_for_users = member not in FOR_IMPLEMENTERS[name]
            else:
                is_for_users = "---\n" in (routine.__doc__ or "")
            if is_for_users:
                found.setdefault(routine, f"{name}.{member}")
    return {name: value for value, name in found.items()}


DOCUMENTED = documented()


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_is_complete(name):
    value, ignored = DOCUMENTED[name], set(OPTIONAL)
    if name in RESULTS:
        ignored.add("PR01")
    if inspect.isclass(value) and issubclass(value, Exception):
        ignored |= {"EX01", "PR01"}
    errors = validate(f"{value.__module__}.{value.__qualname__}")["errors"]
    assert [f"{code}: {message}" for code, message in errors if code not in ignored] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTED)
def test_its_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, report = inspect.getdoc(DOCUMENTED[name]), io.StringIO()
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "pid": pid}, name, None, None)
    failed = doctest.DocTestRunner(verbose=False).run(example, out=report.write).failed
    plt.close("all")
    assert not failed, report.getvalue()

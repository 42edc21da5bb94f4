"""Every kind of model survives a file, today and in later releases."""

import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from storage import keep
from storage.archives import members

import priorid as pid
from priorid.storage.records import _KINDS

HERE = Path(__file__).parent
SAVED = sorted(keep.SAVED.glob("*.priorid"))
RUN_ALL = """
import sys, pathlib, numpy, keep
for file in pathlib.Path(sys.argv[1]).glob("*.priorid"):
    model = keep.load(file)
    numpy.save(file.with_suffix(".npy"), keep.outputs(model, keep.plant(40, seed=1)))
    model.save(file.with_suffix(".again"))
print(*sys.modules)
"""


def kept_kinds():
    text = b"".join(members(file)["model.json"] for file in SAVED).decode()
    return set(re.findall(r'"kind": "([\w.]+)",\s*"version": (\d+)', text))


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_an_old_file_runs_as_it_did(file):
    with np.load(file.with_suffix(".npz")) as kept:
        found = keep.outputs(keep.load(file), pid.Data(kept["u"], kept["y"]))
        expected = kept["expected"]  # A model that had no bands may have gained them.
    np.testing.assert_allclose(found[:, : expected.shape[1]], expected, rtol=1e-6, atol=1e-6)


def test_every_kind_and_version_has_a_saved_file():
    for module in pkgutil.walk_packages(pid.__path__, "priorid."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    ours = {(k, str(c.version)) for k, c in _KINDS.items() if c.__module__.startswith("priorid.")}
    assert ours - kept_kinds() == set(), "Add a maker to tests/storage/keep.py, and run it."


def test_a_new_process_knows_every_kind():
    """Loading imports only a kind's package, which must therefore import its class."""
    kinds = sorted({kind for kind, _ in kept_kinds()})
    code = f"from priorid.storage.records import _class_of\nfor k in {kinds}: _class_of(k, 1)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_every_kind_gives_identical_output_in_a_new_process(tmp_path):
    expected = {}
    for name in keep.MAKERS:
        model = keep.fitted(name)
        expected[name] = keep.outputs(model, keep.plant(40, seed=1))
        model.save(tmp_path / f"{name}.priorid")
    command = [sys.executable, "-c", RUN_ALL, tmp_path]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    for name, outputs in expected.items():
        file = tmp_path / name
        np.testing.assert_array_equal(np.load(file.with_suffix(".npy")), outputs, err_msg=name)
        assert file.with_suffix(".again").read_bytes() == file.with_suffix(".priorid").read_bytes()
    heavy = {"pandas", "sklearn", "matplotlib", "casadi", "piqp", "scipy.signal", "scipy.optimize"}
    assert not heavy & set(done.stdout.split())


def test_a_function_is_asked_for_by_name():
    with pytest.raises(pid.ModelFileError, match="your function 'square'"):
        pid.load(keep.SAVED / "basis.priorid")

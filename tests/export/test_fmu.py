"""FMUs, as FMPy validates and runs them, and MATLAB files, as SciPy reads them."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import io, signal

import priorid as pid
from priorid.cli.export import export

pytestmark = pytest.mark.slow

fmpy = pytest.importorskip("fmpy")
validation = pytest.importorskip("fmpy.validation")
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
INIT = 30
# The wrapper is the same for every family, whose C is tested elsewhere. These differ in what it
# sees: no state, no inputs, several channels with a disturbance model, and nested models.
FAMILIES = ["static", "time series", "load", "robust average"]


@needs_compiler
@pytest.mark.parametrize("family", FAMILIES)
def test_an_fmu_is_valid_and_runs_as_the_model_does(named, family, tmp_path):
    (model, data), path = named(family), tmp_path / "plant.fmu"
    pid.to_fmu(model, path, state=model.initial_state(data[:INIT]))
    assert validation.validate_fmu(str(path)) == []
    folder, dt = fmpy.extract(path, tmp_path / "unzipped"), model.dt or 1.0
    slave = fmpy.instantiate_fmu(folder, fmpy.read_model_description(path))
    slave.setupExperiment(startTime=5.0)
    slave.enterInitializationMode()
    slave.exitInitializationMode()
    inputs, outputs = np.split(np.arange(len(model.inputs + model.outputs)), [len(model.inputs)])
    found = []
    for t, u in enumerate(data.u[INIT:]):
        slave.setReal(inputs.tolist(), u.tolist())
        slave.doStep(5 + t * dt, 0.3 * dt)
        found.append(slave.getReal(outputs.tolist()))
        slave.doStep(5 + (t + 0.3) * dt, 0.7 * dt)
    slave.freeInstance()
    assert_allclose(found, model.simulate(data, INIT).y[INIT:], rtol=0, atol=1e-9)


@needs_compiler
def test_the_command_writes_an_fmu_with_names_and_units(named, tmp_path):
    model, path = named("grey box")[0], tmp_path / "2 tanks.fmu"
    names = {"inputs": ('<valve> & "pump"',), "outputs": ("Füllstand",)}
    model = replace(model, channels=replace(model.channels, **names, units={"Füllstand": "m³"}))
    model.save(tmp_path / "model")
    export(tmp_path / "model", out=path)
    description = fmpy.read_model_description(path)
    variables = [(each.name, each.unit) for each in description.modelVariables]
    assert variables == [(model.inputs[0], None), ("Füllstand", "m³")]
    assert "sources/tanks.c" in zipfile.ZipFile(path).namelist()

    start = {model.inputs[0]: 3.0}
    run = fmpy.simulate_fmu(path, stop_time=20, output_interval=2, start_values=start)
    stepper = model.stepper()
    assert_allclose(run["Füllstand"], [stepper.step(3.0)[0] for _ in range(41)][::4], atol=1e-9)


def test_without_a_compiler_the_fmu_holds_its_source(named, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    with pytest.warns(UserWarning, match="holds only its source"):
        pid.to_fmu(named("fir")[0], path := tmp_path / "plant.fmu")
    assert zipfile.ZipFile(path).namelist() == ["modelDescription.xml", "sources/plant.c"]


def test_a_matlab_file_holds_the_linearisation_in_both_kinds_of_time(named, tmp_path):
    model = named("process")[0]
    model.save(tmp_path / "model")
    export(tmp_path / "model", out=tmp_path / "plant.mat", at=[0.5, 0.1])
    found = io.loadmat(tmp_path / "plant.mat")
    assert [name.item() for name in found["InputName"].flat] == list(model.inputs)
    assert_allclose(found["y0"][:, 0], model.steady_state([0.5, 0.1])[0])
    steps = signal.dstep((*(found[name] for name in "ABCD"), 1), n=20)[1]
    for j, k in np.ndindex(2, 2):
        system = signal.lti(found["num"][j, k][0], found["den"][j, k][0])
        time = 19 * (model.dt or 1) - found["delay"][j, k]
        assert system.step(T=[0, time])[1][1] == pytest.approx(steps[k][-1, j], rel=1e-6, abs=1e-9)

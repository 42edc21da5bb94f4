"""The exported CasADi functions and compiled C, against the models themselves."""

import ctypes
import importlib
import math
import pkgutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.c import STRICT, Compiled, needs_compiler

import priorid as pid
import priorid.families
from priorid.cli.export import export
from priorid.control.export import to_c, to_casadi
from priorid.pem import ParametricModel

casadi = pytest.importorskip("casadi")
INIT = 30


def harder(data):
    """The inputs go far beyond their training range, and some measurements are missing."""
    u, y = data.u.copy(), data.y.copy()
    u[60:70] += 4 * u.std(axis=0)
    y[80:83, 0] = np.nan
    return pid.Data(u, y, data.dt, inputs=data.inputs, outputs=data.outputs)


@needs_compiler
@pytest.mark.parametrize(("precision", "error"), [("double", 1e-8), ("single", 1e-3)])
@pytest.mark.slow
def test_compiled_c_simulates_and_predicts_as_the_model_does(case, tmp_path, precision, error):
    model, data = case[0], harder(case[1])
    plant = Compiled(tmp_path, model, state=model.initial_state(data[:INIT]), precision=precision)
    scaled = model.channels.y.scaled
    free = model.simulate(data, INIT).y[INIT:]
    assert_allclose(scaled(plant.run(data.u[INIT:])), scaled(free), atol=error)
    plant.call("reset")
    if (form := model.innovation_form()) is not model:
        (tmp_path / "form").mkdir()
        state = form.initial_state(data[:INIT])
        plant = Compiled(tmp_path / "form", model, state=state, precision=precision)
    ahead = model.predict(data, 1, INIT).y[INIT:]
    assert_allclose(scaled(plant.run(data.u[INIT:], data.y[INIT:])), scaled(ahead), atol=error)


def test_casadi_gives_the_step_and_its_jacobian(case):
    model, data = case
    x, u = casadi.SX.sym("x", model.state_size), casadi.SX.sym("u", len(model.inputs))
    step = to_casadi(model)(x=x, u=u)
    results = casadi.vertcat(step["x_next"], step["y"])
    function = casadi.Function(
        "f", [x, u], [results, casadi.jacobian(results, casadi.vertcat(x, u))]
    )
    state = model.initial_state(data[:INIT])
    values, slopes = (result.full() for result in function(state, data.u[INIT]))
    y, following, jacobian = model.step_with_jacobian(state, data.u[INIT])
    assert_allclose(values[:, 0], np.append(following, y), rtol=1e-9, atol=1e-10)
    assert_allclose(slopes, jacobian, rtol=1e-6, atol=1e-8)


def test_every_parametric_model_class_is_exported_by_these_tests(every_model):
    for module in pkgutil.walk_packages(priorid.families.__path__, "priorid.families."):
        importlib.import_module(module.name)

    def descendants(cls):
        return {cls}.union(*map(descendants, cls.__subclasses__()))

    stored = {c for c in descendants(ParametricModel) if vars(c).get("kind", "").startswith("pem.")}
    assert len(stored) >= 9
    assert stored <= set(map(type, every_model))


@needs_compiler
def test_reset_starts_at_rest_and_a_bad_input_changes_nothing(named, tmp_path):
    model, data = named("tanh")
    plant = Compiled(tmp_path, model)
    u = np.tile(data.u.mean(), (5, 1))
    assert_allclose(plant.run(u), model.simulate(u=u, start="steady").y)
    before = plant.state.copy()
    assert plant.call("step", np.array([np.nan]), plant.y) == 1
    assert_array_equal(plant.state, before)


@needs_compiler
def test_an_integrator_starts_at_its_mean_level(named, tmp_path):
    model, data = named("integrator")
    y = Compiled(tmp_path, model).run(model.channels.u.mean[None])
    assert abs(y[0, 0] - data.y.mean()) < data.y.std()


def test_a_failed_member_counts_as_the_median(named):
    model, data = named("robust average")
    state = model.initial_state(data[:INIT])
    state[0] = np.nan
    assert_allclose(to_casadi(model)(state, 2.0)[1].full()[0], model.step(state, 2.0)[0])


@needs_compiler
def test_channel_names_stay_text_in_c(named, tmp_path):
    inputs, outputs = ('*/ #error "x" /*', "a\\\n??/1"), ("Füllstand °C 液位", "$name %s\\")
    model = named("arx")[0]
    model = replace(model, channels=replace(model.channels, inputs=inputs, outputs=outputs))
    library = Compiled(tmp_path, model, "int").library
    for label, names in ("input", inputs), ("output", outputs):
        found = (ctypes.c_char_p * 3).in_dll(library, f"int_{label}_names")
        assert list(found) == [*(name.encode() for name in names), None]


@needs_compiler
@pytest.mark.slow
def test_the_command_writes_two_models_that_link_into_one_program(named, tmp_path):
    for name, family in ("first", "grey box"), ("second", "hammerstein-wiener"):
        named(family)[0].save(tmp_path / name)
        for ending in ".c", ".h":
            export(tmp_path / name, out=tmp_path / (name + ending), name=name)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "first.h"
        #include "second.h"
        int main(void) {
          double state[FIRST_STATE_LENGTH], u[FIRST_INPUTS] = {2.5}, y[FIRST_OUTPUTS];
          first_reset(state);
          for (int t = 0; t < 400; t++) first_step(state, u, y);
          printf("%.17g %g %s", y[0], FIRST_SAMPLE_TIME, second_output_names[1]);
        }
    """)
    subprocess.run([*STRICT, "main.c", "first.c", "second.c", "-lm"], cwd=tmp_path, check=True)
    level, *rest = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    assert float(level) == pytest.approx(named("grey box")[0].steady_state(2.5)[0][0])
    assert rest == ["0.5", "y2"]


def test_the_command_writes_a_function_that_casadi_loads(named, tmp_path):
    model, data = named("neural")
    model.save(tmp_path / "model")
    export(tmp_path / "model", out=tmp_path / "step.casadi")
    state, step = model.initial_state(data), casadi.Function.load(str(tmp_path / "step.casadi"))
    assert_allclose(step(state, data.u[0])[1].full()[:, 0], model.step(state, data.u[0])[0])
    with pytest.raises(pid.SettingError, match="ends in .c, .h, .casadi"):
        export(tmp_path / "model", out=tmp_path / "step.txt")


@pytest.mark.parametrize("name", ["", "1a", "a b", "a;int x", "a\n", "_a", "a__b", "é", None])
def test_a_name_that_c_cannot_take_is_refused(named, name):
    with pytest.raises(pid.SettingError, match="expected letters"):
        to_c(named("fir")[0], name)


def test_what_cannot_be_exported_is_refused_with_the_remedy(named):
    model, data = named("fir")
    local = pid.DWO(na=1, nb=1, nk=1, Q=0.1, sigma=0.1, anchor=None).fit(data)
    for refused in local, pid.Average.of([model, local]):
        with pytest.raises(pid.SettingError, match="A DWO model cannot be exported.*MPC"):
            to_c(refused)
    with pytest.raises(pid.SettingError, match="Fit it first"):
        to_casadi(pid.ARX(1, 1))
    with pytest.raises(pid.SettingError, match="expected 4 numbers"):
        to_c(model, state=[1.0])
    basis = {"root": lambda r: np.vectorize(math.sqrt)(r["y(t-1)"])}
    with pytest.raises(pid.SettingError, match=r"basis functions \['root'\] cannot be exported"):
        to_casadi(pid.BasisNARX(1, 1, basis=basis).fit(data))

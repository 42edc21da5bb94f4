"""The controller in C, against the one in Python."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.control import linear_model, linear_plant

import priorid as pid
from priorid.systems import MIXER

pytest.importorskip("casadi")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler"),
]
BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "c_controller.py")
SETPOINTS = np.repeat([1.0, -0.6, 0.3], 40)


def compiled(mpc, folder):
    return BENCHMARK["Compiled"](mpc, folder, ["-O0"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("inverse response", {"horizon": 3}),
        ("static", {"u_max": 0.4, "input_target": 0.1}),
        ("feed-through", {"du_max": 0.1, "control_horizon": 1}),
        ("unstable", {"horizon": 12, "u_min": -0.5, "u_max": 0.5, "du_max": 0.3}),
        ("oscillating", {"horizon": 15, "y_max": 0.8, "u_min": -0.7, "input_price": 0.1}),
    ],
)
def test_it_gives_the_inputs_that_python_gives(name, settings, tmp_path):
    mpc = pid.MPC(linear_model(name), **settings)
    mpc.reset(u=0)
    expected = mpc.run(linear_plant(name, 1.2, 0.1), SETPOINTS, 0.0).u
    controller, plant, y = compiled(mpc, tmp_path), linear_plant(name, 1.2, 0.1), 0.0
    assert controller.reset(0, 0) == 0
    for setpoint, u in zip(SETPOINTS, expected, strict=True):
        y = plant(found := controller.step(y, setpoint))
        assert (controller.status, found) == (
            0,
            pytest.approx(u, abs=5e-3 if "y_max" in settings else 1e-4),
        )


def test_a_nonlinear_loop_with_preview_manual_mode_and_bad_readings(tmp_path):
    model = pid.PolynomialNARX(1, 1, degree=2).fit(MIXER.experiment(600))
    settings = {"u_min": 0.5, "u_max": 4, "output_weight": {"level": 0}, "y_max": {"level": 2}}
    mpc = pid.MPC(model, 12, disturbances="cold", **settings)
    controller, plant = compiled(mpc, tmp_path), MIXER.simulator()
    plant.record(np.full((60, 2), 2.0))
    y, cold, u = plant.y, np.repeat([2.0, 2.6, 1.5], 30), [2.0]
    mpc.reset(u=u)
    controller.reset(u, y, 2.0)
    with pytest.warns(pid.ControlWarning):
        for t in range(80):
            wanted = np.tile([np.nan, 45.0], (3, 1))
            y, ahead = (np.array([y[0], 1e30]) if t == 20 else y), cold[t : t + 3].copy()
            ahead[0] = np.nan if t == 40 else ahead[0]
            expected = mpc.step(y, {"temperature": 45}, ahead, applied=u)
            found = controller.step(y, wanted, ahead, 3, applied=u)
            assert (controller.status, found) == (t in (20, 40), pytest.approx(expected, abs=0.02))
            y = plant([*(u := [1.8] if 50 < t < 60 else found), cold[t]])
    controller.memory[1] = 0.7  # u_max
    assert controller.step(y, [0, 60], 2.0) == 0.7


@pytest.mark.parametrize("family", ["process load", "disturbed average"])
def test_it_carries_the_disturbance_model(named, family, tmp_path):
    model = named(family)[0]
    mpc, plant = pid.MPC(model, 10), model.stepper(u=2.0)
    controller, y = compiled(mpc, tmp_path), plant.step(2.0)
    mpc.reset(u=2.0)
    controller.reset(2.0, y)
    for setpoint in y + SETPOINTS[::2]:
        u = mpc.step(y, setpoint)
        assert controller.step(y, setpoint, applied=None) == pytest.approx(u, abs=0.01)
        plant.step(u + 0.2)
        y = model.step(plant.state, u + 0.2)[0]


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="there is no cross-compiler")
def test_it_links_for_a_cortex_m4_with_no_heap(tmp_path):
    mpc = pid.MPC(linear_model("oscillating"), 20, u_min=-1, u_max=1)
    flash, ram, symbols = BENCHMARK["cortex_m4"](mpc, tmp_path)
    assert flash < 64_000 and ram < 64_000
    assert "loop_step" in symbols and not {"malloc", "_malloc_r", "_sbrk"} & set(symbols)


def test_what_has_no_c_is_refused():
    model = linear_model("first order")
    with pytest.raises(pid.SettingError, match="on or off"):
        pid.to_c(pid.MPC(model, u_min=0, u_max=1, on_off="u"))
    with pytest.raises(pid.SettingError, match="needs double precision"):
        pid.to_c(pid.MPC(model), precision="single")

"""The terminal cost and the default horizon keep the loop stable, or the status says so."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.control import linear_log, linear_model, linear_plant, started
from support.models import formula

import priorid as pid

pytestmark = pytest.mark.slow

control = pytest.importorskip("control")
s = control.tf("s")
HARD = {
    "inverse response": ((1 - 20 * s) / ((1 + 20 * s) * (1 + 10 * s)), 0),
    "small zero": ((1 - 10 * s) / ((1 + 20 * s) * (1 + 10 * s)), 0),
    "resonant": (1 / (1 + 0.2 * s + 9 * s**2), 0),
    "double integrator": (0.01 / s**2, 0),
    "unstable, late": (1 / (8 * s - 1), 2.5),
    "lead": ((1 - 5 * s) / (1 + 10 * s), 0),
}


def exact(name):
    return pid.from_control(HARD[name][0], 1.0, delay=HARD[name][1])


def loop_of(model, setpoint, *horizon, **settings):
    mpc = pid.MPC(model, *horizon, **settings)
    mpc.reset(u=np.zeros(len(model.inputs)))
    return mpc.run(model, setpoint, samples=400)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("bound", [2, np.inf])
def test_the_default_settles(name, bound):
    loop = loop_of(exact(name), 0.5, u_min=-bound, u_max=bound)
    assert loop.y[-20:] == pytest.approx(0.5, abs=1e-3)
    assert all(status.ok for status in loop.statuses)


@pytest.mark.parametrize("name", HARD)
def test_without_bounds_every_horizon_gives_the_loop_of_a_very_long_one(name):
    model = exact(name)
    longest = loop_of(model, 0.5, 60)
    for horizon in model.history, model.history + 2, 20:
        assert loop_of(model, 0.5, horizon).u == pytest.approx(longest.u, abs=0.02)


def test_the_loop_is_that_of_the_linear_quadratic_regulator():
    model = exact("resonant")
    point, (u_std, y_std) = model.linearize(0), (model.channels.u.std, model.channels.y.std)
    # The state is (x, the last input), and the regulator moves the input.
    a, b = np.block([[point.A, point.B], [np.eye(1, 3, 2)]]), np.vstack([point.B, 1])
    c = np.append(point.C, 0) / y_std
    gain = control.dlqr(a, b, np.outer(c, c), 0.1 / u_std[0] ** 2)[0]
    rest = model.linearize(y=0.5)
    state, inputs = -np.append(rest.state, rest.u), []
    for _ in range(400):
        state = (a - b @ gain) @ state
        inputs.append(state[-1] + rest.u)
    assert loop_of(model, 0.5, 3).u == pytest.approx(np.array(inputs), abs=1e-3)


@pytest.mark.parametrize("name", HARD)
def test_few_moves_are_stable_or_are_raised_until_they_are(name):
    for horizon, moves in (4, 1), (10, 1), (20, 2), (20, 7):
        with warnings.catch_warnings(record=True, action="always") as caught:
            mpc = pid.MPC(model := exact(name), horizon, control_horizon=moves)
        assert (mpc.control_horizon > moves) == bool(caught)
        mpc.reset(u=0)
        assert mpc.run(model, 0.5, samples=1500).y[-20:] == pytest.approx(0.5, abs=0.01)


def test_a_horizon_over_which_the_model_overflows_is_cut():
    model = pid.from_control(1 / (2 * s - 1), 1.0)
    with pytest.warns(pid.ControlWarning, match="It is cut to 25"):
        assert loop_of(model, 0.5, 200).y[-1] == pytest.approx(0.5)


def test_the_terminal_cost_follows_a_gain_that_changes_sign():
    def respond(phi):  # An inverse response, through a gain of 1 - 2u.
        return 1.7 * phi[0] - 0.72 * phi[1] + np.dot([-0.1, 0.12], phi[2:] - phi[2:] ** 2)

    model = formula(respond, linear_log("first order"), 2, 2, 1)
    for horizon, setpoint in (2, -0.76), (None, -0.9):  # It starts from -0.75.
        mpc = pid.MPC(model, horizon, u_min=0.6)
        mpc.reset(u=1.5)
        assert mpc.run(model, setpoint, samples=200).y[-20:] == pytest.approx(setpoint, abs=1e-3)


def test_more_outputs_than_inputs_end_on_the_least_squares_compromise():
    model = pid.from_control(
        control.tf([[[-8, 1]], [[2]]], [[[40, 14, 1]], [[5, 1]]]), 1.0, y_scale=1
    )
    assert loop_of(model, [1, 0], 3).u[-1] == pytest.approx(1 / 5, abs=5e-3)


def test_an_average_of_unstable_models_is_held():
    members = [pid.from_control(1 / (lag * s - 1), 1.0) for lag in (20, 21)]
    mpc = pid.MPC(average := pid.Average.of(members, [2, 3]))
    mpc.reset(u=0)
    assert mpc.run(members[0], 0.5, samples=1000).y[-500:] == pytest.approx(0.5, abs=1e-3)
    assert pid.tune_pid(average).margins.peak_sensitivity <= 1.6


def test_the_default_horizon_covers_the_dead_time_and_the_rise():
    assert pid.MPC(pid.from_control(1 / (1 + s), 1.0)).horizon == 20
    assert pid.MPC(pid.from_control(1 / (1 + 20 * s), 1.0, delay=50)).horizon in range(94, 99)


@pytest.mark.parametrize("number", range(10))
def test_random_plants_settle(number):
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "settling.py")
    assert benchmark["settles"](number, seed=7)[1]


def test_a_runaway_is_named_and_the_sensor_is_not_blamed():
    with pytest.warns(pid.ControlWarning, match="running away") as caught:
        loop = started(linear_model("first order")).run(
            linear_plant("first order", -1), np.ones(200), 0.0
        )
    assert len(caught) == 1 and abs(loop.y[-1]) > 1e3
    assert loop.statuses[-1].runs_away and not any(status.missing for status in loop.statuses)


def test_a_lasting_error_is_reported_only_if_the_set_point_is_within_reach():
    mpc = started(linear_model("first order"), u_min=-2, u_max=2)
    with pytest.warns(pid.ControlWarning, match="stay far from a set point"):
        mpc.run(linear_plant("first order", -1), np.full(200, 0.5), 0.0)
    assert mpc.status.off_target and not mpc.status.ok

    mpc = started(linear_model("first order"), u_min=-2, u_max=2)
    loop = mpc.run(linear_plant("first order"), np.full(400, 3.0), 0.0)
    assert all(status.ok for status in loop.statuses)

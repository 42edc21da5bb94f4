"""Closed loops: no offset, on every kind of plant and model."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support.control import LINEAR, linear_log, linear_model, linear_plant, started, steps
from support.models import formula

import priorid as pid
from priorid.systems import CELL, MIXER, REACTOR

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("gain", [0.6, 1.5])
def test_a_wrong_gain_and_a_load_leave_no_offset(name, gain):
    mpc = started(linear_model(name), u_min=-4, u_max=4, du_max=0.7)
    loop = mpc.run(linear_plant(name, gain, load=0.4), np.ones(250), y=0.0)
    assert loop.y[-10:] == pytest.approx(1, abs=1e-4)
    assert np.abs(loop.u).max() <= 4
    assert np.abs(np.diff(loop.u[:, 0], prepend=0)).max() <= 0.7


@pytest.mark.parametrize("name", LINEAR)
def test_noise_leaves_no_offset_and_is_not_amplified(name):
    plant, rng, true = linear_plant(name, load=0.4), np.random.default_rng(0), []

    def noisy(u):
        true.append(plant(u))
        return true[-1] + 0.05 * rng.normal()

    started(linear_model(name)).run(noisy, np.ones(500), y=0.0)
    assert np.mean(true[100:]) == pytest.approx(1, abs=0.01)
    assert np.std(true[100:]) < 0.03


def tank(x, u, p):
    return p.a * x.level + p.b * u[0], x.level


def fitted_kinds(data):
    arx, space = pid.ARX(1, 1, 1).fit(data), pid.StateSpace(1).fit(data)
    dwo = pid.DWO(1, 1, 1, Q=0.1, sigma=0.02, anchor=arx, delta=1, Delta=1).fit(data)
    yield from (space, dwo, pid.Average.of([arx, space, dwo], tolerance=1.0))
    yield pid.FIR(nb=40).fit(data)
    yield pid.DWO(1, 1, 1, Q=0.1, sigma=0.02, anchor=None).fit(data)
    yield pid.NeuralNARX(1, 1, units=2).fit(data)
    yield pid.LocalLinear(1, 1).fit(data)
    yield pid.BasisNARX(1, 1, basis={"bend": lambda r: np.tanh(r["u(t-1)"])}).fit(data)
    yield pid.GreyBox(tank, {"level": 1.0}, {"a": 0.8, "b": 0.2}, continuous=False).fit(data)


def test_every_kind_of_model_tracks():
    pytest.importorskip("casadi")
    log = linear_log("first order")
    data = pid.Data(log.u, log.y + 0.01 * np.random.default_rng(0).normal(size=log.y.shape))
    for model in fitted_kinds(data):
        mpc = started(model, 10, u_min=-2, u_max=2)
        loop = mpc.run(linear_plant("first order", 1.2, load=-0.3), np.full(100, 0.5), y=0.0)
        assert loop.y[-10:] == pytest.approx(0.5, abs=1e-3), model


def test_a_dead_zone_does_not_trap_the_loop():
    def valve(phi):
        return 0.7 * phi[0] + 0.3 * max(phi[1] - 0.5, 0)

    model, y = formula(valve, linear_log("first order"), 1, 1, 1), [0.0]

    def plant(u):
        y.append(valve([y[-1], u[0]]))
        return y[-1]

    loop = started(model, 8).run(plant, np.full(60, 0.6), y=0.0)
    assert loop.u[-1] == pytest.approx(1.1, abs=1e-3)


def test_a_soft_bound_holds_against_the_set_point():
    loop = started(linear_model("oscillating"), y_max=0.8).run(
        linear_plant("oscillating"), np.ones(100), y=0.0
    )
    assert loop.y.max() < 0.802
    assert loop.y[-1] == pytest.approx(0.8, abs=1e-3)


def test_a_long_time_at_a_bound_winds_nothing_up():
    mpc = started(linear_model("first order"), u_max=1)
    loop = mpc.run(linear_plant("first order"), np.repeat([5.0, 0.5], [200, 25]), y=0.0)
    assert (loop.u[5:200] == 1).all()
    assert loop.u[200] < 0.5
    assert loop.y[-1] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("nk", [[0, 0], [1, 1], [1, 0]])
def test_a_measured_disturbance_is_met_at_once_and_preview_helps(nk):
    def respond(y, u):
        return 0.8 * y + 0.2 * u[0] + 0.3 * u[1]

    def plant_under(feed):
        y, valve = [0.0], []

        def plant(u):
            valve.append(u[0])
            y.append(respond(y[-1], [u[0], feed[len(valve) - 1 + nk[0] - nk[1]]]))
            return y[-1]

        return plant

    u, y = steps(300, 2), np.zeros(300)
    for t in range(1, 300):
        y[t] = respond(y[t - 1], [u[t - nk[0], 0], u[t - nk[1], 1]])
    model = pid.ARX(1, 1, nk).fit(pid.Data(u, y, inputs=["valve", "feed"]))
    feed, costs = np.repeat([0.0, 1.0], [25, 60]), []
    for told, preview in [(0 * feed, False), (feed, False), (feed, True)]:
        mpc = started(model, disturbances="feed")
        assert (mpc.inputs, mpc.has_feedthrough) == (("valve",), nk[0] == 0)
        loop = mpc.run(plant_under(feed), np.zeros(80), 0.0, told, preview=preview)
        assert loop.u[-1, 0] == pytest.approx(-1.5, abs=1e-4)
        costs.append(loop.cost)
    assert costs[0] > 1.5 * costs[1] > 2 * costs[2]
    # With the whole future known, the model's prediction is exact.
    mpc, plant = started(model, disturbances="feed"), plant_under(feed[23:])
    y = 0.0
    for t in range(23, 30):
        y = plant(mpc.step(y, 0.0, feed[t:]))
        assert y == pytest.approx(mpc.plan.y[0, 0], abs=1e-3)


@pytest.mark.parametrize("scale", [1e-9, 1e7])
def test_units_and_offsets_do_not_matter(scale):
    def inputs(u_scale, y_scale, shift):
        log, plant = linear_log("oscillating"), linear_plant("oscillating", 1.3, 0.2)
        model = pid.ARX(2, 2, 1).fit(pid.Data(u_scale * (log.u + shift), y_scale * (log.y + shift)))
        limits = {"u_max": u_scale * (1.2 + shift), "y_max": y_scale * (1.05 + shift)}
        mpc = pid.MPC(model, du_max=0.3 * u_scale, **limits)
        mpc.reset(u=u_scale * shift)
        loop = mpc.run(
            lambda u: y_scale * (plant(u / u_scale - shift) + shift),
            np.full(60, y_scale * (1 + shift)),
            y_scale * shift,
        )
        return loop.u / u_scale - shift

    assert inputs(scale, 1 / scale, 1000) == pytest.approx(inputs(1, 1, 0), abs=1e-5)


@pytest.mark.parametrize("plant", [REACTOR, CELL, MIXER], ids=["reactor", "cell", "mixer"])
def test_identified_plants_cost_little_more_than_their_true_equations(plant):
    pytest.importorskip("casadi")
    trial = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "mpc.py")["Trial"](plant)
    model = pid.NeuralNARX(2, 2, 1).fit(trial.data, horizon="simulation", max_iterations=40)
    cost = trial.ours(model)[0]
    assert cost < 1.1 * trial.ideal()[0]
    assert cost < trial.ours(pid.ARX(3, 3, 1).fit(trial.data))[0]

    running, recent = trial.start()
    mpc = pid.MPC(model, u_min=plant.u_min, u_max=plant.u_max)
    mpc.reset(recent)
    running.load = 0.1 * (plant.u_max - plant.u_min)
    loop = mpc.run(running, np.tile(trial.setpoints[0], (300, 1)), running.y)
    offset = (loop.y - loop.setpoint)[100:].mean(axis=0)
    assert (np.abs(offset) < 0.3 * np.array(plant.noise)).all()

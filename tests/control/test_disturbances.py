"""The controller's observer, on models that have a fitted disturbance model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter
from support.control import linear_plant, started, steps

import priorid as pid

pytestmark = pytest.mark.slow

B, A = [0, 0.1], [1, -0.9]
DRIFT, COLOURED = ([1, -0.5], [1, -1]), ([1], [1, -0.9])
LOAD, EQUATION = (B, np.convolve(A, [1, -1])), ([1, 0.6], A)
CASES = {
    "process, drift": (pid.ProcessModel(1, max_delay=2), (1, 0, True, "output"), DRIFT),
    "process, load": (pid.ProcessModel(1, max_delay=2), (0, 0, True, "input"), LOAD),
    "state space, coloured": (pid.StateSpace(1), (0, 1, False, "output"), COLOURED),
    "state space, load": (pid.StateSpace(1), (0, 0, True, "input"), LOAD),
    "arx, equation": (pid.ARX(1, 1, 1), (1, 0, False, "equation"), EQUATION),
}


def disturbance(name, samples, seed):
    white, sensor = np.random.default_rng(seed).normal(size=(2, samples))
    return 0.02 * lfilter(*CASES[name][2], white) + 0.002 * sensor


@cache
def fitted(name):
    (structure, noise, _), u = CASES[name], steps(1500)[:, 0]
    data = pid.Data(u, lfilter(B, A, u) + disturbance(name, 1500, 1))
    return structure.fit(data, noise=pid.Noise(*noise))


def disturbed_loop(model, name, samples=1500, **settings):
    plant, added = linear_plant("first order"), iter(disturbance(name, samples, 2))
    return started(model, **settings).run(lambda u: plant(u) + next(added), np.zeros(samples), 0.0)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("gain", [0.6, 1.5])
def test_a_wrong_gain_and_a_load_leave_no_offset(name, gain):
    mpc = started(fitted(name), u_min=-4, u_max=4)
    loop = mpc.run(linear_plant("first order", gain, load=0.4), np.ones(300), y=0.0)
    assert np.abs(loop.y[100:] - 1).max() < 0.05
    assert loop.y[-10:] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_the_loop_is_near_minimum_variance_and_better_than_without_the_disturbance_model(name):
    model = fitted(name)
    loops = [
        disturbed_loop(m, name, move_weight=1e-4) for m in (model, replace(model, disturbance=None))
    ]
    with_it, without = (loop.y[100:].std() for loop in loops)
    assert with_it < 1.1 * model.disturbance.std[0] * model.channels.y.std[0]
    assert with_it < without


@pytest.mark.parametrize("name", ["process, drift", "arx, equation"])
def test_a_lower_observer_speed_calms_the_input(name):
    loops = [disturbed_loop(fitted(name), name, 400, observer_speed=speed) for speed in (0.5, 1, 2)]
    calm, usual, quick = (np.diff(loop.u[:, 0]).std() for loop in loops)
    assert calm < 0.9 * min(usual, quick)


@pytest.mark.parametrize("place", ["output", "input"])
def test_an_integrating_plant_is_held_against_a_load(place):
    u, walk = steps(600)[:, 0], np.random.default_rng(1).normal(size=600).cumsum()
    data = pid.Data(u, lfilter(B, [1, -1], u) + 0.01 * walk)
    noise = pid.Noise(integrated=True, at=place)
    model = pid.ProcessModel(1, integrator=True, max_delay=1).fit(data, noise=noise)
    loop = started(model).run(linear_plant("integrating", 1.2, 0.3), np.ones(2500), y=0.0)
    assert np.abs(loop.y[100:] - 1).max() < 0.02
    assert loop.y[-10:] == pytest.approx(1, abs=1e-3)


def test_an_average_and_a_stepper_carry_their_disturbances():
    members = [fitted("process, drift"), fitted("state space, load")]
    model = pid.Average.of([*members, replace(fitted("arx, equation"), disturbance=None)])
    plant = members[0].stepper(pid.Data(np.zeros(60), np.full(60, 0.5)))
    loop = pid.MPC(model).run(plant, np.ones(300))
    assert loop.y[-10:] == pytest.approx(1, abs=1e-3)
    assert plant.step(loop.u[-1]) == pytest.approx(1, abs=1e-3)

"""Settings that change, prices and targets, on/off inputs, and models as plants."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog
from support.control import LINEAR, linear_model, linear_plant, started, steps

import priorid as pid

MODEL = linear_model("first order")


def two_heaters(scale=1.0):
    u, y = steps(400, 2), np.zeros(400)
    for t in range(1, 400):
        y[t] = 0.8 * y[t - 1] + 0.2 * u[t - 1].sum()
    return pid.ARX(1, 1, 1).fit(pid.Data(u * [1, scale], y, inputs=["gas", "electric"]))


@pytest.mark.parametrize(
    "change",
    [{"u_max": 0.3}, {"du_max": 0.01}, {"y_max": 0.4}, {"move_weight": 9}, {"input_price": 1}],
)
def test_an_assigned_setting_acts_as_a_given_one(change):
    assigned, given = started(MODEL), started(MODEL, **change)
    for mpc in assigned, given:
        mpc.step(0.0, 0.0, applied=0.0)
    [(name, value)] = change.items()
    setattr(assigned, name, value)
    assert getattr(assigned, name) == value
    u, expected = (mpc.step(0.0, 1.0, applied=0.0) for mpc in (assigned, given))
    assert u == pytest.approx(expected, abs=1e-6)
    assert u != pytest.approx(started(MODEL).step(0.0, 1.0), abs=0.01)


def test_what_cannot_take_effect_is_refused():
    mpc = started(MODEL, u_min=0, u_max={"u": 1})
    for name in "horizon", "model", "observer_speed", "umax", "status":
        with pytest.raises(AttributeError, match="cannot be set"):
            setattr(mpc, name, 1)
    with pytest.raises(TypeError):
        mpc.u_max["u"] = 0.5
    with pytest.raises(pid.SettingError, match="no value lies between"):
        mpc.u_max = -1
    with pytest.raises(pid.DataError, match="in row 1; no value lies between"):
        mpc.step(0.0, 9.0, u_max=[1, -1])
    with pytest.raises(pid.DataError, match="y_min is nan"):
        mpc.step(0.0, 9.0, y_min=np.nan)
    with pytest.raises(pid.SettingError, match="input_target"):
        mpc.input_weight = 1
    assert mpc.step(0.0, 9.0) == 1


def test_a_step_s_bounds_hold_for_that_step_only():
    mpc = started(MODEL)
    assert mpc.step(0.0, 9.0, u_max=0.2) == 0.2
    assert mpc.step(0.02, 9.0) > 1


@pytest.mark.parametrize("moves", [3, 20])
def test_an_input_ramps_down_in_time_for_a_bound_to_come(moves):
    ceiling = np.repeat([1.0, 0.2], [40, 20])
    mpc = started(MODEL, du_max=0.1, control_horizon=moves)
    u = mpc.run(MODEL, np.full(60, 5.0), u_max=ceiling, preview=True).u[:, 0]
    assert (u <= ceiling).all() and u[15] == 1 and u[-1] == 0.2
    assert np.abs(np.diff(u)).max() <= 0.1 + 1e-12


def test_heating_within_a_comfort_band_costs_what_a_linear_programme_finds():
    floor = np.repeat([0.0, 1.0, 0.3], 40)
    mpc = started(MODEL, 40, output_weight=0, input_price=1, move_weight=1e-4, u_min=0, u_max=2)
    loop = mpc.run(MODEL, y_min=floor, preview=True)
    lags = np.subtract.outer(np.arange(120), np.arange(120))
    best = linprog(np.ones(120), -np.tril(0.1 * 0.9**lags), -floor, bounds=(0, 2))
    assert loop.u.sum() == pytest.approx(best.fun, rel=0.01)
    assert (loop.y[:, 0] > floor - 0.01).all()


@pytest.mark.parametrize(("price", "used"), [(0.011, [1, 0]), (0.009, [0, 100])])
def test_prices_are_compared_in_the_user_s_units(price, used):
    prices = {"gas": 1, "electric": price}
    mpc = started(model := two_heaters(100), output_weight=0, y_min=1, u_min=0, input_price=prices)
    assert mpc.run(model, samples=300).u[-1] == pytest.approx(used, rel=0.01, abs=1e-6)


def test_a_spare_input_returns_to_its_target_and_leaves_no_offset():
    mpc = started(model := two_heaters(), input_target={"electric": 0.25})
    loop = mpc.run(model, 2.0, samples=150)
    assert loop.u[:5, 1].max() > 0.8
    assert [*loop.u[-1], *loop.y[-1]] == pytest.approx([1.75, 0.25, 2], abs=1e-4)


@pytest.mark.slow
def test_an_on_off_plan_is_nearly_the_best_of_all():
    rng, ratios = np.random.default_rng(0), []
    plans = np.array(list(product([0.0, 1.0], repeat=8)))
    for name in 10 * ["first order", "oscillating"]:
        model, u, floor = linear_model(name), rng.integers(2), rng.uniform(0.1, 1.1)
        settings = {"output_weight": 0, "input_price": 1, "y_min": floor, "violation_weight": 30}
        mpc = pid.MPC(model, 8, u_min=0, u_max=1, on_off="u", **settings)
        mpc.reset(u=u)
        mpc.step(u)
        point, scale = model.linearize(u), model.channels
        lags = np.subtract.outer(np.arange(8), np.arange(8))
        effect = np.tril(np.diff(point.step_response(9)[:, 0, 0])[lags])
        misses = np.maximum(floor - u - (plans - u) @ effect.T, 0) / scale.y.std
        moves = np.diff(plans, prepend=u) / scale.u.std
        costs = (30 * misses**2 + 0.1 * moves**2 + plans / scale.u.std).sum(axis=1)
        [chosen] = np.flatnonzero((plans == mpc.plan.u[:, 0]).all(axis=1))
        ratios.append((costs[chosen] + 1e-9) / (costs.min() + 1e-9))
    assert np.median(ratios) == 1 and max(ratios) < 1.1


@pytest.mark.slow
def test_an_on_off_input_holds_the_mean_and_switches_less_under_a_move_weight():
    switches = []
    for weight in 0.001, 0.3:
        mpc = started(MODEL, u_min=0, u_max=1, on_off=["u"], move_weight=weight)
        loop = mpc.run(linear_plant("first order", 1.2), np.full(300, 0.4), 0.0)
        assert set(loop.u.flat) == {0, 1}
        assert loop.y[100:].mean() == pytest.approx(0.4, abs=0.05)
        switches.append(np.abs(np.diff(loop.u[:, 0])).sum())
    assert switches[0] > 2 * switches[1]


@pytest.mark.slow
def test_a_continuous_input_trims_an_on_off_one():
    mpc = started(model := two_heaters(), u_min=0, u_max=[1, 0.6], on_off="gas")
    loop = mpc.run(model, np.repeat([1.3, 0.4], 80))
    assert loop.u[[79, -1]] == pytest.approx(np.array([[1, 0.3], [0, 0.4]]), abs=1e-3)
    assert mpc.step(0.4, 1.3, u_max={"gas": 0})[0] == 0
    for settings, message in ({}, "needs u_min"), ({"u_max": 1, "du_max": 0.5}, "cannot keep"):
        with pytest.raises(pid.SettingError, match=message):
            pid.MPC(model, on_off="gas", u_min=0, **settings)


@pytest.mark.parametrize("name", LINEAR)
def test_a_model_or_a_stepper_is_the_plant_that_its_equation_is(name):
    model, setpoint = linear_model(name), np.repeat([1.0, -0.5], 20)
    expected = started(model).run(linear_plant(name), setpoint, 0.0).y
    stepper = model.stepper(pid.Data(np.zeros(20), np.zeros(20)))
    assert started(model).run(model, setpoint, 0.0).y == pytest.approx(expected, abs=1e-6)
    assert started(model).run(stepper, setpoint).y == pytest.approx(expected, abs=1e-6)
    assert stepper.steps == 40
    with pytest.raises(pid.SettingError, match="expected the controller's channels"):
        started(model).run(two_heaters(), setpoint)

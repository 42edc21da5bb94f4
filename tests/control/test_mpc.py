"""Using the controller: starting it, bad measurements, failures and bad settings."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support.control import linear_log, linear_model, linear_plant, started
from support.models import formula

import priorid as pid
from priorid.control import ControlWarning
from priorid.systems import MIXER

MODEL = linear_model("first order")
TWO_BY_TWO = pid.ARX(1, 1, 1).fit(MIXER.experiment(300))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30, None])
def test_an_outage_is_bridged_by_the_model_and_reported_once(bad):
    mpc, plant = started(MODEL, u_min=-2, u_max=2), linear_plant("first order", 1.3, 0.2)
    before = mpc.run(plant, np.ones(120), y=0.0)
    with pytest.warns(ControlWarning, match=r"No usable measurement of \['y'\]") as caught:
        inputs = [mpc.step(bad, 1.0) for _ in range(30)]
    assert len(caught) == 1
    assert (mpc.status.ok, mpc.status.missing) == (False, ("y",))
    assert np.array(inputs) == pytest.approx(before.u[-1, 0], abs=1e-6)
    mpc.step(1.0, 1.0)
    assert mpc.status.ok


def test_a_slow_sensor_leaves_no_offset():
    plant, calls = linear_plant("first order", 1.3, 0.2), iter(range(1, 999))

    def sampled(u):
        y = plant(u)
        return np.nan if next(calls) % 4 else y

    with pytest.warns(ControlWarning):
        loop = started(MODEL).run(sampled, np.ones(400), y=0.0)
    assert loop.y[-1] == pytest.approx(1, abs=1e-4)


def test_a_missing_disturbance_is_held():
    mpc = pid.MPC(TWO_BY_TWO, disturbances="cold", output_weight={"level": 0})
    twin = pid.MPC(TWO_BY_TWO, disturbances="cold", output_weight={"level": 0})
    for each in (mpc, twin):
        each.step([1, 40], {"temperature": 45}, 1.5)
    with pytest.warns(ControlWarning, match="cold"):
        u = mpc.step([1, 40], {"temperature": 45}, np.nan)
    assert u == twin.step([1, 40], {"temperature": 45}, 1.5)


@pytest.mark.parametrize("fault", [np.nan, np.inf, ZeroDivisionError("the user's own")])
def test_a_failing_model_leaves_the_last_plan_in_force_and_is_recovered_from(fault):
    faults = []

    def fragile(phi):
        if faults and isinstance(fault, Exception):
            raise fault
        return fault if faults else 0.9 * phi[0] + 0.1 * phi[1]

    model = formula(fragile, linear_log("first order"), 1, 1, 1)
    mpc, plant = started(model, 6, u_min=-1, u_max=1.5, du_max=0.2), linear_plant("first order")
    y, plan = plant(mpc.step(0.0, 1.0)), mpc.plan
    faults.append(True)
    with np.errstate(invalid="ignore"), pytest.warns(ControlWarning, match="The solve failed"):
        loop = mpc.run(plant, np.ones(4), y)
    assert loop.u == pytest.approx(plan.u[1:5])
    assert all(status.failure for status in loop.statuses)
    faults.clear()
    loop = mpc.run(plant, np.ones(80), loop.y[-1])
    assert all(status.ok for status in loop.statuses)
    assert loop.y[-1] == pytest.approx(1, abs=1e-3)


def test_wild_measurements_and_set_points_never_break_a_bound():
    model = pid.PolynomialNARX(2, 2, degree=3, saturate=None).fit(MIXER.experiment(400))
    mpc, rng = (
        pid.MPC(model, u_min=0.5, u_max=4, du_max=0.3, y_max=[3, 60]),
        np.random.default_rng(0),
    )
    mpc.reset(u=[1, 1])
    inputs = [[1, 1]]
    with warnings.catch_warnings(action="ignore", category=ControlWarning):
        for _ in range(400):
            y, setpoint = rng.normal(size=(2, 2)) * 10.0 ** rng.choice([0, 1, 2, 3, 200], (2, 2))
            inputs.append(mpc.step(y, setpoint))
            assert mpc.status.iterations <= 10
        running = MIXER.simulator()
        loop = mpc.run(running, np.tile([1.5, 45], (300, 1)), running.y)
    assert np.min(inputs) >= 0.5
    assert np.max(inputs) <= 4
    assert np.abs(np.diff(inputs, axis=0)).max() <= 0.3
    assert loop.y[-50:].mean(axis=0) == pytest.approx([1.5, 45], rel=0.01)


def test_input_bounds_come_before_rate_bounds():
    mpc = pid.MPC(MODEL, u_min=0, u_max=1, du_max=0.1)
    mpc.reset(u=3.0)
    assert mpc.step(3.0, 0.0) == 1
    assert mpc.step(3.0, 0.0) == pytest.approx(0.9)


def test_taking_over_a_resting_plant_does_not_upset_it():
    mpc = pid.MPC(MODEL)
    assert mpc.step(0.7, 0.7) == pytest.approx(0.7)
    mpc.reset(u=0.2)  # The model would need 0.7.
    assert mpc.step(0.7, 0.7) == pytest.approx(0.2, abs=1e-4)
    mpc.reset(pid.Data(np.full(60, 0.2), np.full(60, 0.7)))
    assert mpc.step(0.7, 0.7) == pytest.approx(0.2, abs=1e-4)


@pytest.mark.parametrize("name", ["first order", "dead time", "feed-through", "integrating"])
def test_in_manual_mode_the_controller_follows_the_applied_input(name):
    model, plant = linear_model(name), linear_plant(name)
    told, untold = started(model, du_max=0.5), started(model, du_max=0.5)
    u, y = np.sin(np.arange(30.0)), [0.0]
    for before, now in zip([0.0, *u], u, strict=False):
        told.step(y[-1], 1.0, applied=before)
        untold.step(y[-1], 1.0)
        y.append(plant([now]))
    fresh = pid.MPC(model, 20, du_max=0.5)
    fresh.reset(pid.Data(u, y[1:] if fresh.has_feedthrough else y[:-1]))
    expected = fresh.step(y[-1], 1.0)
    assert told.step(y[-1], 1.0, applied=u[-1]) == pytest.approx(expected, abs=1e-6)
    assert told.move == pytest.approx(expected - u[-1], abs=1e-6)
    assert told.plan.y == pytest.approx(fresh.plan.y, abs=1e-5)
    untold.step(y[-1], 1.0)
    assert untold.plan.y != pytest.approx(fresh.plan.y, abs=0.01)


def test_an_applied_input_that_is_left_out_or_unusable_is_the_last_answer():
    def second_input(applied):
        mpc = pid.MPC(TWO_BY_TWO)
        hot, _ = mpc.step([1, 40], [2, 45], applied=[2, 1])
        return mpc.step([1.1, 41], [2, 45], applied=applied(hot))

    expected = second_input(lambda hot: [hot, 1.5])
    assert (second_input(lambda _: {"cold": 1.5}) == expected).all()
    for bad in (np.nan, np.inf, 1e30):
        with pytest.warns(ControlWarning, match=r"\['hot'\]"):
            assert (second_input(lambda _, bad=bad: [bad, 1.5]) == expected).all()
    for wrong in (1.5, {"warm": 1.5}, ["open", "shut"]):
        with pytest.raises(pid.PrioridError, match="applied"):
            second_input(lambda _, wrong=wrong: wrong)


def test_an_applied_input_at_the_first_step_is_the_one_that_the_plant_rests_under():
    mpc, twin = pid.MPC(MODEL), pid.MPC(MODEL)
    twin.reset(u=0.2)
    assert mpc.step(0.7, 1.0, applied=0.2) == twin.step(0.7, 1.0)


def test_channels_go_by_name_in_any_order():
    def first_input(y, setpoint, **settings):
        return pid.MPC(TWO_BY_TWO, **settings).step(y, setpoint)

    plain = first_input([1, 40], [[1, 50], [2, 50]], u_max=[np.inf, 2.5])
    y, frame = {"temperature": 40, "level": 1}, pd.DataFrame({"temperature": 50, "level": [1, 2]})
    assert (
        first_input(y, {"temperature": 50, "level": [1, 2]}, u_max={"cold": 2.5}) == plain
    ).all()
    assert (first_input(pd.Series(y), frame, u_max=[None, 2.5]) == plain).all()
    assert (first_input(y, frame, u_max=pd.Series({"cold": 2.5, "hot": np.inf})) == plain).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 10**9}, "the limit is"),
        ({"horizon": 501}, "shorter control_horizon"),
        ({"horizon": 20, "control_horizon": 21}, "at most the horizon, 20"),
        ({"u_min": 2, "u_max": 1}, "no value lies between"),
        ({"u_max": [1, 2]}, "one for each of"),
        ({"u_max": np.nan}, "expected a number"),
        ({"y_max": {"level": 1}}, "no y_max channel 'level'"),
        ({"du_max": -1}, "du_min <= 0 <= du_max"),
        ({"move_weight": -1}, ">= 0"),
        ({"disturbances": "u"}, "no input that the controller could move"),
        ({"learn": True}, "needs a DWO model"),
        ({"error_bound_weight": 1}, "needs a DWO model"),
        ({"learn_window": 100}, "learn=True"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(pid.PrioridError, match=message):
        pid.MPC(MODEL, **settings)


def test_a_rate_bound_is_mirrored_for_each_input_that_du_min_leaves_out():
    mpc = pid.MPC(TWO_BY_TWO, du_min={"hot": -0.5}, du_max=0.01)
    mpc.reset(u=[2, 2])
    mpc.step([1, 40], [-50, 40])
    assert mpc.move == pytest.approx([-0.5, -0.01])


def test_noise_in_the_lags_of_a_dead_time_does_not_pass_for_a_response():
    u, noise = np.random.default_rng(0).normal(size=(2, 400))
    y = np.column_stack([lfilter([0] * delay + [0.1], [1, -0.9], u) for delay in (1, 9)])
    y += 0.002 * np.column_stack([noise, noise[::-1]])
    with pytest.raises(pid.SettingError, match="take 9 samples to reach 'y'"):
        pid.MPC(pid.ARX(1, 12).fit(pid.Data(u, y[:, 1])), horizon=8)

    both = pid.FIR(nb=30).fit(pid.Data(u, y))
    with pytest.raises(pid.SettingError, match="take 9 samples to reach 'y2'"):
        pid.MPC(both, horizon=8)
    assert pid.MPC(both, horizon=8, output_weight={"y2": 0}).step([0, 0], {"y1": 1}) > 0


def test_an_unstable_response_does_not_pass_for_a_dead_time():
    u = np.random.default_rng(0).normal(size=60)
    y = np.zeros(60)
    for t in range(59):
        u[t] -= 1.5 * y[t]
        y[t + 1] = 2 * y[t] + u[t]
    mpc = pid.MPC(pid.ARX(1, 8).fit(pid.Data(u, y)), horizon=2)
    mpc.reset(u=0)
    assert mpc.step(0, 1) > 0


def test_a_horizon_within_the_dead_time_is_refused():
    with pytest.raises(pid.SettingError, match="dead time"):
        pid.MPC(linear_model("dead time"), 7)


def test_a_plant_may_take_and_give_its_signals_by_name():
    plain, named = MIXER.simulator(), MIXER.simulator()

    def plant(u):
        level, temperature = named({"cold": u[1], "hot": u[0]})
        return pd.Series({"temperature": temperature, "level": level})

    expected = pid.MPC(TWO_BY_TWO, u_min=0.5, u_max=4).run(plain, [[1, 50]] * 5, [1, 40])
    first = {"temperature": 40, "level": 1}
    loop = pid.MPC(TWO_BY_TWO, u_min=0.5, u_max=4).run(plant, [[1, 50]] * 5, first)
    np.testing.assert_array_equal(loop.y, expected.y)
    with pytest.raises(pid.DataError, match="one number for each of"):
        plain(1.0)


def test_a_refused_call_changes_nothing():
    mpc, twin = started(MODEL), started(MODEL)
    for arguments in [(0.0, np.nan), ([0, 1], 1.0), (0.0, "high"), (0.0, []), (0.0, 1.0, 2.0)]:
        with pytest.raises(pid.DataError):
            mpc.step(*arguments)
    for recent in (pid.Data([0.0, np.nan], [0.0, 0.0]), pid.Data([3.0, 3.0], [np.nan, np.nan])):
        with pytest.raises(pid.DataError):
            mpc.reset(recent)
    assert mpc.step(0.1, 1.0) == twin.step(0.1, 1.0)


def test_the_plot_takes_and_returns_axes():
    from matplotlib.figure import Figure

    running, axes = MIXER.simulator(), Figure().subplots(4)
    loop = pid.MPC(TWO_BY_TWO, u_min=0.5, u_max=4).run(running, [[1, 50]] * 9, running.y)
    assert loop.plot(axes) is axes
    assert [each.get_ylabel() for each in axes] == ["level", "temperature", "hot", "cold"]
    assert axes[1].lines[0].get_ydata() == pytest.approx(loop.y[:, 1])

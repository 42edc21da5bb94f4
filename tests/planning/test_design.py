import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import priorid as pid
from priorid.systems import MIXER
from priorid.systems.logs import plant_log

pytestmark = pytest.mark.slow

NOISE = 0.05


def lag(u):
    """A gain of 2, from rest."""
    return 2 * u[0] + lfilter([0, 0.4], [1, -0.8], u - u[0], axis=0)


def played(u, seed):
    return pid.Data(u, lag(u) + NOISE * np.random.default_rng(seed).normal(size=u.shape), dt=0.5)


@pytest.fixture(scope="module")
def so_far():
    return played(pid.signals.steps(120, 0.3, 0.7, 15), 0)


@pytest.fixture(scope="module")
def model(so_far):
    return pid.OutputError(1, 1).fit(so_far)


@pytest.fixture(scope="module")
def plan(model, so_far):
    return pid.design(150, u_min=0, u_max=1, model=model, data=so_far)


def variance(u, typical):
    """tr M (J'J)^-1 of the true plant's three parameters, in closed form."""

    def slopes(u):
        x = lfilter([0, 1], [1, -0.8], u[:, 0] - 0.5)
        return np.column_stack([x, lfilter([0, 0.4], [1, -0.8], x), np.ones(len(u))])

    return np.trace(np.linalg.solve(slopes(u).T @ slopes(u), np.cov(slopes(typical).T, bias=True)))


def test_a_plan_tells_more_than_random_steps(plan):
    typical = pid.signals.steps(3000, 0, 1, 15)
    random = [variance(pid.signals.steps(150, 0, 1, 15, seed=s), typical) for s in range(20)]
    assert variance(plan.u, typical) < np.median(random)


def test_the_expected_run_is_the_models_and_its_band_holds_the_plant(plan, model):
    u = np.vstack([plan.start, plan.u])
    np.testing.assert_allclose(plan.y, model.simulate(u=u, start="steady").y[1:], atol=1e-3)
    y = played(u, 1).y[1:]
    assert ((plan.lower <= y) & (y <= plan.upper)).mean() > 0.99


@pytest.mark.parametrize("seed", range(2))
def test_every_limit_is_kept(model, so_far, seed):
    limits = {"u_min": -1, "u_max": 2, "du_max": 0.3, "y_min": 0.2, "y_max": {"y": 1.7}}
    plan = pid.design(100, model=model, data=so_far, seed=seed, **limits)
    u = np.vstack([plan.start, plan.u])
    assert u.min() >= -1 and u.max() <= 2 and np.abs(np.diff(u, axis=0)).max() <= 0.3 + 1e-12
    for y in played(u, seed).y, *(each.simulate(u=u, start="steady").y for each in model.draws(9)):
        assert y.min() > 0.2 and y.max() < 1.7
    assert np.ptp(plan.y) > 0.6


def test_the_test_goes_where_the_plant_will_work(model, so_far):
    def mean(low, high):
        typical = pid.signals.steps(200, low, high, 15)
        return pid.design(80, u_min=-2, u_max=3, model=model, data=so_far, typical=typical).u.mean()

    assert mean(-2, -1) < 0 and mean(2, 3) > 1


def test_the_length_for_an_accuracy(plan):
    assert plan.error_after < plan.error_before
    assert plan.samples_for(1.0001 * plan.error_after) in (149, 150)
    assert plan.samples_for(1.1 * plan.error_before) == 0
    assert 400 < plan.samples_for({"y": plan.error_after[0] / 2}) < 3000
    assert plan.samples_for(1e-12) is None


def test_a_seed_fixes_the_plan(model, so_far):
    plans = [pid.design(20, u_min=0, u_max=1, model=model, data=so_far, seed=s) for s in (1, 1, 2)]
    assert np.array_equal(plans[0].u, plans[1].u) and not np.array_equal(plans[0].u, plans[2].u)


def test_a_loaded_model_needs_no_data(model, plan, tmp_path):
    model.save(tmp_path / "m.priorid")
    alone = pid.design(150, u_min=0, u_max=1, model=pid.load(tmp_path / "m.priorid"))
    assert alone.error_after == pytest.approx(plan.error_after, rel=0.6)


def test_dwo_and_averages_with_several_channels_and_gaps():
    log = MIXER.experiment(150)
    u, y = log.u.copy(), log.y.copy()
    u[70, 0], y[[0, 30, 31], 1] = np.nan, np.nan
    data = pid.Data(u, y, log.dt, inputs=log.inputs, outputs=log.outputs)
    linear = pid.ARX(1, 1).fit(data)
    dwo = pid.DWO(1, 1, 1, Q=0.05, sigma={"level": 0.01, "temperature": 0.15}, anchor=None)
    for model in (local := dwo.fit(data)), pid.Average.of([linear, local]):
        plan = pid.design(30, u_min={"hot": 1, "cold": 2}, u_max=[4, 2], model=model)
        assert np.ptp(plan.u, axis=0) == pytest.approx([3, 0], abs=0.5)
        assert (plan.error_after < plan.error_before).all()


def test_dwos_bound_is_foretold_and_falls():
    def curved(u):
        return pid.Data(u, np.sin(2 * u) + 0.01 * np.random.default_rng(0).normal(size=u.shape))

    dwo = pid.DWO(0, 1, 0, Q=4.0, sigma=0.01, anchor=None)
    so_far, typical = curved(np.linspace(0, 0.3, 50)), np.linspace(0, 1, 100)[:, None]
    plan = pid.design(40, u_min=0, u_max=1, model=dwo.fit(so_far), typical=typical)
    after = dwo.fit(pid.Data.concat([so_far, curved(plan.u)])).estimates(typical)
    now, expected = plan.expectation.bounds[:, 0]
    assert expected == pytest.approx(np.sqrt(np.mean(after.bias**2 + after.variance)), rel=0.01)
    assert expected < now / 10 and "worst-case" in str(plan)


def test_an_integrating_plant_stays_in_the_range_of_its_log():
    u = pid.signals.multisine(300, -1, 1, 20)
    y = np.cumsum(u - u.mean(), axis=0) / 10 + 0.01 * np.random.default_rng(0).normal(size=u.shape)
    data = pid.Data(u, y)
    model = pid.ProcessModel(0, integrator=True).fit(data)
    plan = pid.design(100, u_min=-1, u_max=1, model=model, data=data)
    assert y.min() <= plan.y.min() < plan.y.max() <= y.max() and np.ptp(plan.u) > 1
    assert "does not settle" in str(plan)


def test_an_unstable_plant_is_sent_to_its_set_point():
    log = plant_log("unstable-loop", 0, 400)
    model = pid.StateSpace(*log.state_space).fit(log.data)
    with pytest.raises(pid.SettingError, match="unstable.*set point"):
        pid.design(100, u_min=0, u_max=1, model=model)


def test_a_first_test_needs_no_model():
    plan = pid.design(300, u_min={"a": 0, "b": 5}, u_max={"b": 9, "a": 1}, du_max=[1, 2], dt=2)
    assert plan.inputs == ("a", "b") and plan.y is None and plan.error_after is None
    assert np.ptp(plan.u, axis=0).tolist() == [1, 4] and abs(np.corrcoef(plan.u.T)[0, 1]) < 0.15
    assert np.abs(np.diff(plan.u[:, 1], prepend=7)).max() == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"u_min": 2}, "u_min < u_max"),
        ({"u_min": 1}, "cannot move any"),
        ({"u_max": None}, "finite"),
        ({"u_max": [1, 2]}, "one for each of"),
        ({"du_max": 0}, "du_max"),
        ({"y_min": 2, "y_max": 1}, "y_min < y_max"),
        ({"y_min": 5}, "No test keeps 'y' from 5"),
        ({"y_min": 0.95, "y_max": 1.05}, "noise and disturbances alone"),
        ({"start": 3}, "start of 'u'"),
        ({"settling_time": 3}, "first test"),
        ({"model": None, "y_max": 1}, "needs a model"),
        ({"model": "plant.priorid"}, "is a str"),
    ],
)
def test_impossible_limits_are_named(model, so_far, settings, message):
    with pytest.raises(pid.SettingError, match=message):
        pid.design(50, **{"u_min": 0, "u_max": 1, "model": model, "data": so_far, **settings})


def test_data_with_no_excitation_is_named(model):
    with pytest.raises(pid.DataError, match="'u' never moves"):
        pid.design(50, u_min=0, u_max=1, model=model, data=played(np.ones((100, 1)), 0))


def test_a_plan_is_written_and_drawn(plan, tmp_path):
    for _ in range(2):
        plan.to_csv(path := tmp_path / "plan.csv")
    table = pd.read_csv(path)
    np.testing.assert_allclose(table[["u", "y_upper"]], np.hstack([plan.u, plan.upper]), 1e-12)
    assert table["time"][3] == 1.5
    table.assign(y=0.0).to_csv(path, index=False)
    with pytest.raises(pid.SettingError, match="not a planned test"):
        plan.to_csv(path)
    output, input = pid.plot.plan(plan, ax=Figure())
    assert np.array_equal(input.lines[0].get_ydata(), plan.u[:, 0]) and output.get_ylabel() == "y"

"""Monotone and Convex, beyond the levels at which they were enforced."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support.pem import tank

import priorid as pid

pytestmark = pytest.mark.slow

BEYOND = np.geomspace(1e-3, 1e3, 25)


def hump(samples=240, seed=0):
    """A plant whose steady output, 2 u - u^2 / 2, peaks at 2: just above its data."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(0, 1.8, samples // 6), 6)
    y = lfilter([0, 0, 0.4], [1, -0.6], 2 * u - u**2 / 2)
    return pid.Data(u, y + 0.01 * rng.normal(size=samples), dt=1.0)


def parabola(x, u, p):
    return [(p.a * u[0] - p.b * u[0] ** 2 - x[0]) / p.lag], x[0]


STRUCTURES = {
    "polynomial": pid.PolynomialNARX(1, 2, 2, terms="all"),
    "unbounded": pid.PolynomialNARX(1, 1, 2, degree=3, saturate=None),
    "neural": pid.NeuralNARX(1, 1, 2, units=3),
    "local linear": pid.LocalLinear(1, 1, 2),
    "basis": pid.BasisNARX(1, 1, 2, basis={"wave": lambda r: np.sin(r["u(t-2)"])}),
    "hammerstein": pid.HammersteinWiener(1, 2, input_bends=2, output_bends=1),
    "wiener-hammerstein": pid.WienerHammerstein(2, bends=1),
    "state space": pid.NonlinearStateSpace(1, 2, units=2, output_units=1),
    "grey box": pid.GreyBox(parabola, {"x": 1.0}, {"a": 1.0, "b": 0.1, "lag": 2.0}),
}
SHAPES = {"rising": pid.Monotone(points=7), "concave": pid.Convex(concave=True, points=7)}


@cache
def fitted(name, shape):
    return STRUCTURES[name].fit(hump(), [SHAPES[shape]], max_iterations=8)


def levels(low, high, points=7):
    span = high - low
    return np.r_[low - span * BEYOND[::-1], np.linspace(low, high, points), high + span * BEYOND]


def slopes(model, **others):
    u = levels(model.channels.u.low[0], model.channels.u.high[0])
    curve = model.static_curve({model.inputs[0]: u, **others})
    assert curve.is_stable.all()
    return np.diff(curve.y[:, 0]) / np.diff(u)


@pytest.mark.parametrize("name", STRUCTURES)
def test_every_family_keeps_its_shape_near_and_far(name):
    assert slopes(fitted(name, "rising")).min() > -1e-7
    assert np.diff(slopes(fitted(name, "concave"))).max() < 1e-5


@pytest.mark.parametrize("name", STRUCTURES)
def test_runs_settle_on_the_static_curve_and_come_back(name):
    model, stairs = fitted(name, "rising"), [1.0, 2.5, 5.0, 50.0, 1.0, -20.0, 1.0]
    y = model.simulate(u=np.repeat(stairs, 120)).y.reshape(-1, 120)
    assert_allclose(y[:, -1], model.static_curve(stairs).y[:, 0], atol=1e-5)
    assert (y[1:4].min(axis=1) > y[:3, -1] - 0.02 * np.diff(y[:4, -1])).all()


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_jacobian_outside_matches_finite_differences(name):
    model, rng = fitted(name, "rising"), np.random.default_rng(0)
    for level in -3.0, 1.0, 2.5, 6.0:
        state = model.steady_state(level)[1]
        point = np.append(state, level) + 0.3 * rng.normal(size=state.size + 1)
        moved = [
            [np.concatenate(model.step(z[:-1], z[-1])[::-1]) for z in (point + h, point - h)]
            for h in 1e-6 * np.eye(point.size)
        ]
        expected = np.array([ahead - behind for ahead, behind in moved]).T / 2e-6
        assert_allclose(model.step_with_jacobian(point[:-1], point[-1])[2], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["polynomial", "hammerstein", "state space"])
def test_a_run_can_start_outside_and_is_unchanged_inside(name):
    model, data = fitted(name, "rising"), hump(seed=0)
    plain = replace(model, continuations=())
    assert_array_equal(model.simulate(data).y, plain.simulate(data).y)
    far = pid.Data(data.u + 4, model.simulate(u=data.u + 4).y, dt=1.0)
    assert_allclose(model.simulate(far, 40).y, far.y, atol=0.02)


def test_a_polynomial_goes_on_with_its_slope_at_the_edge():
    data = hump()
    model, edge = pid.PolynomialNARX(1, 1, 2).fit(data, [pid.Monotone()]), data.u.max()
    free = pid.PolynomialNARX(1, 1, 2).fit(data)
    assert free.steady_state(2.6)[0] < free.steady_state(2.0)[0] - 0.1
    expected = 2 * edge - edge**2 / 2 + (2 - edge) * (2.6 - edge)
    assert model.steady_state(2.6)[0] == pytest.approx(expected, abs=0.03)
    y = model.simulate(u=np.repeat([1.0, 9.0], 5)).y[:, 0]
    assert y[6] == pytest.approx(y[0]) and y[7] > y[0] + 0.5  # The delay is kept.


def test_a_curve_that_turns_after_its_last_sample_point_goes_on_level():
    u = 1.5 * hump().u[:, 0]
    data = pid.Data(u, lfilter([0, 1], [1], 2 * u - u**2 / 2))
    for priors in [pid.Monotone(points=5)], [pid.Monotone(points=5), pid.Convex(concave=True)]:
        model = pid.PolynomialNARX(1, 1, terms="all").fit(data, priors)
        assert model.linearize(data.u.max() - 1e-3).gain < -0.05
        assert_allclose(model.static_curve([3.0, 30.0]).gain, 0, atol=1e-9)


def test_a_refit_to_a_wider_range_moves_the_edge():
    narrow = hump()
    model = pid.PolynomialNARX(1, 1, 2, terms="all").fit(
        pid.Data(narrow.u / 2, narrow.y / 2, dt=1.0), [pid.Monotone(points=5)]
    )
    wide = model.refit(narrow)
    assert max(line.reach for line in wide.continuations) == narrow.u.max()


def test_the_users_equations_hold_for_as_long_as_they_keep_the_shape():
    def drains(x, u, p):
        return [p.a * u[0] - p.b * np.sqrt(x[0])], x[0]

    log = tank(noise=0.001)
    structure = pid.GreyBox(drains, {"level": 4.0}, {"a": 1.0, "b": 1.0})
    model = structure.fit(pid.Data(log.u, log.y, dt=1.0), [pid.Monotone(points=5)])
    assert model.static_curve([0.6, 6.0]).y[:, 0] == pytest.approx([0.36, 36], rel=0.05)


def test_a_range_that_ends_inside_the_data_claims_nothing_beyond_it():
    model = pid.PolynomialNARX(1, 1, 2).fit(hump(), [pid.Monotone(over=(-1, 1))])
    assert model.steady_state(2.6)[0] < model.steady_state(2.0)[0]
    assert "Below them a straight line" in str(model)


def test_two_inputs_rise_at_any_level_of_each_other():
    first, second = hump(), hump(seed=1)
    data = pid.Data(np.hstack([first.u, second.u]), first.y + second.y, inputs=["a", "b"])
    priors = [pid.Monotone(name, points=7) for name in data.inputs]
    model = pid.PolynomialNARX(1, 1, 2).fit(data, priors)
    for b in -5.0, 0.2, 1.7, 40.0:
        assert slopes(model, b=b).min() > 0


@pytest.mark.parametrize("name", ["polynomial", "neural", "basis"])
def test_a_prediction_keeps_its_shape_in_a_regressor(name):
    data = hump()
    priors = [pid.Monotone("u(t-2)", points=7), pid.Convex("u(t-2)", concave=True, points=7)]
    model = STRUCTURES[name].fit(data, priors, max_iterations=8)
    u = levels(data.u.min(), data.u.max())
    for through in model.sample_regressors(data, 20):
        phi = np.tile(through, (u.size, 1))
        phi[:, 1] = u
        rises = np.diff(model.evaluate(phi)[:, 0]) / np.diff(u)
        assert rises.min() > -1e-7 and np.diff(rises).max() < 1e-5

"""DWO with settings left open."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import finite_differences

import priorid as pid
from priorid.dwo import Blend
from priorid.dwo.left_out import ClassSlopes
from priorid.dwo.settings import Stated
from priorid.dwo.tuning.family import Family

pytestmark = pytest.mark.slow


def valve(seed, samples=400, delay=2, noise=0.02):
    rng = np.random.default_rng(seed)
    u, y = np.repeat(rng.uniform(-2, 2, samples // 2), 2), np.zeros(samples)
    for t in range(delay, samples):
        y[t] = 0.6 * y[t - 1] + abs(u[t - delay]) + np.sin(2 * u[t - delay]) + noise * rng.normal()
    return pid.Data(u, y)


@pytest.fixture(scope="module")
def tuned():
    return pid.DWO().fit(valve(0))


def test_it_fits_a_nonlinear_plant_and_reports_its_choices(tuned):
    assert pid.ARX(2, 2, 2).fit(valve(0)).score(valve(1)).fit < 50 < 94 < tuned.score(valve(1)).fit
    assert tuned.history <= 10
    assert "the anchor alone" in str(tuned)
    assert "anchor" in tuned.choices.estimated
    assert tuned.compact().theta.size


def test_it_stays_bounded_however_far_the_input_strays(tuned):
    for size in (1e1, 1e4, 1e12):
        y = tuned.forecast(valve(0), size * valve(1).u).y
        assert np.abs(y).max() < 100 * size


def test_the_result_does_not_depend_on_units_or_offsets(tuned):
    def converted(data):
        return pid.Data(1e-4 * data.u + 0.02, 3e5 * data.y - 1e7)

    run = pid.DWO().fit(converted(valve(0))).simulate(converted(valve(1)), 10)
    # Training a network amplifies rounding, so only the errors agree.
    assert run.rmse / 3e5 == pytest.approx(tuned.simulate(valve(1), 10).rmse, rel=0.05)


def test_on_a_linear_anchor_it_finds_a_long_dead_time_and_the_noise():
    model = pid.DWO(anchor="linear").fit(valve(0, 1_000, delay=15, noise=0.1))
    assert model.weight_lags.nk == (15,)
    assert model.classes[0].sigma == pytest.approx(0.1, rel=0.25)
    assert model.score(valve(1, delay=15, noise=0.0)).fit > 90


def test_stated_lags_are_the_regressors():
    model = pid.DWO(2, 2, 1).fit(valve(0, 200))
    assert model.regressors == ("y(t-1)", "y(t-2)", "u(t-1)", "u(t-2)")
    assert model.predict_interval([[0.2, 0.1, 1.0, -0.5]]).kind == "calibrated"


def test_a_constrained_anchor_is_kept_as_it_is():
    anchor = pid.ARX(1, 1, 2).fit(valve(0), [pid.StaticGain(0.5)])
    model = pid.DWO(1, 1, 2, anchor=anchor).fit(valve(0))
    assert model.anchor.parameters == anchor.parameters
    assert model.choices.estimated == ("Q", "sigma", "delta", "Delta", "R")
    assert model.score(valve(1)).fit > 90


@pytest.mark.parametrize(
    "make",
    [
        lambda u, y: pid.Data(np.column_stack([u, 2 * u, np.ones_like(u)]), y),
        lambda u, y: pid.Data(u, np.column_stack([y, np.full_like(y, 5.0)])),
        lambda u, y: pid.Data(u, np.where(np.arange(len(y))[:, None] % 37, y, np.nan)),
        lambda u, y: pid.Data(np.split(u, 10), np.split(y, 10)),
    ],
    ids=["idle inputs", "constant output", "gaps", "short experiments"],
)
def test_awkward_logs_are_fitted(make):
    data = valve(0, 240)
    model = pid.DWO(max_history=3).fit(make(data.u, data.y))
    whole = make(data.u, data.y).experiments[0][1:]
    assert model.score(whole).fit[0] > 80


def test_a_time_series_and_a_handful_of_samples():
    y = [0.3]
    for _ in range(200):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    assert pid.DWO(na=1).fit(pid.Data(y=y)).predict(pid.Data(y=y)).fit > 90
    assert np.isfinite(pid.DWO().fit(valve(0, 8)).simulate(valve(1)).y).all()
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.DWO().fit(valve(0, 2))


@pytest.mark.parametrize("given", [{}, {"Q": 0.3}, {"R": [1, 2, 3]}, {"delta": 2.0, "Delta": 1.0}])
def test_the_chain_rule_through_the_family(given):
    rng = np.random.default_rng(0)
    family = Family(
        rng.normal(size=(50, 3)) * [1, 3, 0.5], Stated.of(pid.DWO(**given), ("y",), 0, "abc")
    )
    point = replace(family.start(0.5, 0.7), mixing=0.2 * rng.normal(size=(3, 3)) * (1 - np.eye(3)))
    by_Q, by_cone = (m + m.T for m in rng.normal(size=(2, 3, 3)))

    def loss(logs, mixing):
        prior = family.member(replace(point, logs=logs, mixing=mixing.reshape(3, 3)))
        cone = np.linalg.inv(prior.R) / prior.Delta**2
        return np.sum(by_Q * prior.Q) + np.sum(by_cone * cone) + 0.4 / prior.delta

    by_logs, by_mixing = family.gradient(point, ClassSlopes(by_Q, by_cone, 0.4))
    expected = finite_differences(lambda logs: loss(logs, point.mixing), point.logs)[0]
    assert_allclose(by_logs, expected, rtol=1e-5, atol=1e-6)
    expected = finite_differences(lambda mixing: loss(point.logs, mixing), point.mixing.ravel())
    assert_allclose(by_mixing, expected.reshape(3, 3) * (1 - np.eye(3)), rtol=1e-5, atol=1e-6)


def test_a_blend_is_the_mean_of_its_members():
    data = valve(0)
    members = [pid.ARX(3, 1, 4).fit(data), pid.PolynomialNARX(1, 2, 1, degree=2).fit(data)]
    blend = Blend.of(members)
    assert_allclose(blend.predict(data).y, np.mean([m.predict(data, init=4).y for m in members], 0))
    phi = blend.lags.build(data).phi[50]
    assert_allclose(blend.slopes(phi)[0], finite_differences(blend.evaluate, phi), atol=1e-7)

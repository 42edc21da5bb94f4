from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support.plants import COLOURED, WANDERING, gain_of, lag

import priorid as pid
from priorid.families.physical.curved import CurvedModel
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.estimator import Estimator
from priorid.pem.disturbance.noise import Disturbance


def two_by_two():
    a, b = lag(0, COLOURED, 200, hold=10), lag(1, WANDERING, 200, 3, hold=8)
    y = np.c_[a.y + b.y, a.y - 2 * b.y]
    y[50:53, 0] = np.nan
    return pid.Data(np.c_[a.u, b.u], y)


@cache
def plants():
    data = two_by_two()
    plain = {"noise": None, "loss": "squared", "max_iterations": 3}
    process = pid.ProcessModel(max_delay=5).fit(data, **plain)
    process = process.with_theta(process.theta + 0.03)  # Dead times off their whole samples.
    curved = CurvedModel.about(process, 2, 1)
    return {
        "process": process,
        "integrating": pid.ProcessModel(delay=False, integrator=True).fit(data, **plain),
        "curved": curved.with_theta(curved.theta + 0.02),
        "state space": pid.StateSpace(2, (1, 3)).fit(data, **plain),
        "polynomial": pid.PolynomialNARX(1, 1).fit(data),
    }


@pytest.mark.parametrize(
    ("family", "at", "start"),
    [
        ("process", "output", "steady"),
        ("process", "input", "free"),
        ("integrating", "input", "steady"),
        ("curved", "input", "steady"),
        ("state space", "output", "free"),
        ("state space", "input", "steady"),
        ("polynomial", "equation", "free"),
    ],
)
@pytest.mark.parametrize("knee", [None, np.array([0.05, 0.2])])
def test_the_jacobian_is_that_of_finite_differences(family, at, start, knee):
    data = two_by_two()
    plant = plants()[family]
    estimator = Estimator(data, ())
    model = estimator.first_model(plant, pid.Noise(2, 1, True, at), start)
    loss = estimator.loss(model, start, knee)
    states, rng = loss.initial_states(model), np.random.default_rng(0)
    rows = loss.expand(model, states).jacobian.rows.copy()
    move, shift = (1e-6 * rng.normal(size=shape) for shape in (model.theta.size, states.shape))
    ahead, behind = (
        loss.errors(model.with_theta(model.theta + sign * move), states + sign * shift).residuals
        for sign in (1, -1)
    )
    expected = rows @ np.concatenate([move, [0], shift[0]])
    assert_allclose((ahead - behind) / 2, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("integrated", [False, True])
def test_one_step_errors_are_the_free_runs_errors_through_the_inverse_filter(integrated):
    data = lag(0, COLOURED)
    plant = pid.ProcessModel().fit(data, noise=None)
    c, d = np.array([[-0.3, 0.1]]), np.array([[-0.6]])
    disturbance = Disturbance.of(pid.Noise(2, 1, integrated, "output"), c, d)
    model = replace(plant, disturbance=replace(disturbance, std=np.array([0.1])))
    free = np.nan_to_num(model.simulate(data, 30).residuals[:, 0])
    expected = lfilter(np.convolve([1, -0.6], [1, -1] if integrated else [1]), [1, -0.3, 0.1], free)
    assert_allclose(model.predict(data, init=30).residuals[300:, 0], expected[300:], atol=1e-9)


def test_forecasts_and_steppers_carry_the_disturbance_and_runs_do_not(tmp_path):
    data = lag(0, WANDERING)
    model = pid.ProcessModel().fit(data, noise=pid.Noise(1, 0, integrated=True, at="output"))
    model.save(tmp_path / "plant.priorid")
    rest = model.steady_state(0.5)[0][0]
    history = pid.Data(np.full(100, 0.5), np.full(100, rest + 3.0))
    for each in model, pid.load(tmp_path / "plant.priorid"), pid.Average.of([model, model]):
        assert each.forecast(history, np.full(200, 0.5)).y[-1] == pytest.approx(rest + 3, abs=0.02)
        assert each.simulate(u=np.full(200, 0.5), start=history).y[-1] == pytest.approx(rest)
        stepper = each.stepper(data[:100])
        steps = [
            (stepper.step(u), stepper.correct(y))[0]
            for u, y in zip(data.u[100:], data.y[100:], strict=True)
        ]
        assert_allclose(steps, each.predict(data, init=100).y[100:], atol=1e-9)
        assert stepper.state.size == each.state_size


def test_a_load_at_the_input_is_forecast_to_ramp_an_integrator():
    rng = np.random.default_rng(0)
    u, load = np.repeat(rng.normal(size=40), 15), 0.1 * rng.normal(size=600).cumsum()
    data = pid.Data(u, lfilter([0, 0.1], [1, -1], u + load) + rng.normal(0, 0.02, 600))
    model = pid.ProcessModel(0, integrator=True).fit(data)
    assert model.disturbance.noise == pid.Noise(1, 0, True, "input")
    assert model.parameters["Kp"] == pytest.approx(0.1, rel=0.05)
    history = pid.Data(np.zeros(80), 0.5 * np.arange(80))
    assert np.diff(model.forecast(history, np.zeros(30)).y[:, 0]) == pytest.approx(0.5, rel=0.05)


def test_noise_in_the_equation_of_a_narx_model_removes_its_bias():
    data = lag(0, ([0.2], [1]), rows=2000, hold=20)
    assert abs(pid.ARX(1, 1).fit(data).parameters["y(t-1)"] - 0.9) > 0.05
    model = pid.ARX(1, 1).fit(data, noise=pid.Noise(1))
    assert model.parameters["y(t-1)"] == pytest.approx(0.9, abs=0.01)
    assert model.disturbance.C[0] == pytest.approx([1, -0.9], abs=0.04)
    assert isinstance(model.innovation_form(), Disturbed)


def test_priors_and_refits_keep_the_disturbance_model():
    priors = [pid.StaticGain(1.9), pid.Ridge()]
    model = pid.StateSpace(1).fit(lag(0, WANDERING), priors)
    again = model.refit(lag(1, WANDERING))
    assert [gain_of(model), gain_of(again)] == pytest.approx([1.9, 1.9], abs=1e-7)
    assert again.disturbance.noise == model.disturbance.noise
    assert again.criteria.fpecr == pytest.approx(0.06**2, rel=0.2)
    assert model.refit(lag(1), horizon="simulation").disturbance is None


def test_what_was_asked_for_is_what_is_fitted():
    data = lag(0, WANDERING)
    for settings in ({"horizon": "simulation"}, {"noise": None, "loss": "squared"}):
        assert pid.ProcessModel().fit(data, **settings).disturbance is None
    model = pid.StateSpace(1).fit(data, noise=pid.Noise(2, 1), loss="robust", start="free")
    method = model.report.method
    assert (method.noise.nc, method.loss, method.start, method.chosen) == (2, "robust", "free", ())
    assert "chosen by the data" in str(pid.StateSpace(1).fit(data))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": 2}, "noise is 2"),
        ({"loss": "huber"}, "loss is 'huber'"),
        ({"start": 0}, "start is 0"),
        ({"noise": pid.Noise(1), "horizon": 5}, "Leave horizon out"),
        ({"loss": "robust", "horizon": 5}, "Leave it out"),
        ({"noise": pid.Noise(1, at="equation")}, "no disturbance at the equation"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(pid.SettingError, match=message):
        pid.ProcessModel().fit(lag(0), **settings)

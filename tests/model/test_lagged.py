import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import finite_differences
from support.models import formula

import priorid as pid


def coupled(phi):
    a1, a2, b1, p0, q2, q3 = phi
    return np.array([0.4 * a1 - 0.2 * a2 * b1 + p0, 0.5 * np.tanh(a1) + q2 - 0.3 * q3])


@pytest.fixture
def plant():
    u, y = np.random.default_rng(0).uniform(-1, 1, (300, 2)), np.zeros((300, 2))
    for t in range(3, 300):
        y[t] = coupled([y[t - 1, 0], y[t - 2, 0], y[t - 1, 1], u[t, 0], u[t - 2, 1], u[t - 3, 1]])
    data = pid.Data(u, y, inputs=["p", "q"], outputs=["a", "b"])
    return formula(coupled, data, na=[2, 1], nb={"q": 2, "p": 1}, nk=[0, 2]), data


def test_coupled_outputs_with_delays_and_feedthrough(plant):
    model, data = plant
    assert model.regressors == ("a(t-1)", "a(t-2)", "b(t-1)", "p(t)", "q(t-2)", "q(t-3)")
    assert_allclose(model.simulate(data).y, data.y, atol=1e-12)
    assert_allclose(model.evaluate(model.lags.build(data).phi), data.y[3:], atol=1e-12)


def test_channels_are_matched_by_name(plant):
    model, data = plant
    swapped = pid.Data(data.u[:, ::-1], data.y[:, ::-1], inputs=["q", "p"], outputs=["b", "a"])
    assert_array_equal(model.simulate(swapped).y, model.simulate(data).y)
    with pytest.raises(pid.DataError, match=r"no input 'q'.*'p', 'r'"):
        model.simulate(pid.Data(data.u, data.y, inputs=["p", "r"], outputs=["a", "b"]))


def test_row_t_uses_measurements_up_to_t_minus_horizon(plant):
    model, data = plant
    y = data.y.copy()
    y[100] += 1
    changed = pid.Data(data.u, y)
    differs = (model.predict(changed, 5).y != model.predict(data, 5).y).any(axis=1)
    assert np.flatnonzero(differs).tolist() == [105, 106]


def test_prediction_bridges_a_missing_output(plant):
    model, data = plant
    y = data.y.copy()
    y[50:53] = np.nan
    assert_allclose(model.predict(pid.Data(data.u, y)).y, data.y, atol=1e-12)


def test_each_experiment_starts_afresh(plant):
    model, data = plant
    run = model.simulate(pid.Data.concat([data[200:], data[:80]]), init=4)
    assert_allclose(run.experiments[1].y, data.y[:80], atol=1e-12)
    assert_allclose(run.rmse, 0, atol=1e-12)


def test_step_jacobian_matches_finite_differences(plant):
    model, data = plant
    point = np.append(model.initial_state(data[:20]), data.u[20])
    expected = finite_differences(lambda x: np.concatenate(model.step(x[:-2], x[-2:])[::-1]), point)
    assert_allclose(model.step_with_jacobian(point[:-2], point[-2:])[2], expected, atol=1e-8)


def test_a_static_map_needs_no_history():
    data = pid.Data([1.0, 2.0, 3.0], [0.0, 1.0, 0.0])
    model = formula(lambda phi: phi**2, data, na=0, nb=1, nk=0)
    assert model.simulate(data).y[:, 0].tolist() == [1, 4, 9]
    assert model.simulate(u=[4.0]).y.tolist() == [[16]]


def test_a_time_series_is_forecast_by_steps():
    data = pid.Data(y=[16.0, 8.0])
    model = formula(lambda phi: phi / 2, data, na=1, nb=0, nk=0)
    assert model.forecast(data, 3).y[:, 0].tolist() == [4, 2, 1]


def test_an_exception_in_a_python_function_reaches_the_caller(plant):
    model = formula(lambda phi: 1 / 0, plant[1], 1, 1, 1)
    with pytest.raises(ZeroDivisionError):
        model.simulate(plant[1])


def test_a_run_with_nothing_to_score_can_be_shown():
    u = np.random.default_rng(0).normal(size=50)
    model = pid.ARX(1, 1).fit(pid.Data(u, np.roll(u, 1)))
    future = pid.Data(u, np.where(np.arange(50) < 5, u, np.nan))
    assert repr(model.simulate(future, init=5)) == "Free run of 50 samples"


def test_planned_inputs_in_an_array_go_by_position():
    u = np.random.default_rng(0).normal(size=(50, 2))
    data = pid.Data(u, u @ [1.0, 3.0], inputs=["u0", "u1"])
    run = pid.ARX(0, 1, 0).fit(data).simulate(u=np.array([[1.0, 10.0]]))
    assert run.y[0, 0] == pytest.approx(31)

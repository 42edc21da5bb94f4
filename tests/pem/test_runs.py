"""Training on the errors of runs, with measured and with hidden states."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter
from support import finite_differences
from support.pem import Hidden, coupled_plant, hidden_plant, linear_plant, tank

import priorid as pid
from priorid.data import Channels

TRUE = [0.9, 0.5, 1.0]


def test_sensitivities_of_a_free_run_match_finite_differences():
    data = pid.Data.concat([coupled_plant(40), coupled_plant(25, seed=1)])
    model = pid.NeuralNARX(2, 2, [0, 2], units=2).fit(data, max_iterations=3)

    def errors(theta):
        runs = model.with_theta(theta).simulate(data).experiments
        return np.concatenate([-run.residuals[3:] for run in runs]) / model.channels.y.std

    loss = model.loss(data, "simulation")
    found = loss.expand(model, loss.initial_states(model)).total
    residuals, jacobian = errors(model.theta).ravel(), finite_differences(errors, model.theta)
    assert loss.rows == 59
    assert found.value == pytest.approx(residuals @ residuals / 59)
    assert found.gradient == pytest.approx(residuals @ jacobian / 59, abs=1e-7)
    assert found.hessian == pytest.approx(jacobian.T @ jacobian / 59, abs=1e-6)


def test_a_horizon_scores_every_run_of_up_to_that_many_steps():
    data = tank(40)
    model = pid.PolynomialNARX(2, 1).fit(data, horizon=3)
    errors = [model.predict(data, k).residuals[1 + k :] for k in (1, 2, 3)]
    assert model.criteria.mse == pytest.approx(np.mean(np.concatenate(errors) ** 2))
    assert model.criteria.rows == 38


def test_simulation_error_removes_the_bias_of_output_noise():
    rng = np.random.default_rng(0)
    u = rng.normal(size=3_000)
    y = lfilter([0, 1], [1, -0.9], u) + rng.normal(size=3_000)
    y[500:510] = u[2_000] = np.nan
    data = pid.Data(u, y)
    poles = [pid.ARX(1, 1).fit(data, horizon=h).parameters["y(t-1)"] for h in (1, 20, "simulation")]
    assert poles[0] < 0.8
    assert poles[1:] == pytest.approx([0.9, 0.9], abs=0.015)


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    thetas = []
    for threads in ("1", "3"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        thetas.append(pid.ARX(2, 2).fit(linear_plant(3_000), horizon=10).theta)
    assert np.array_equal(*thetas)


def test_a_start_that_diverges_is_rescued_by_shorter_runs():
    data = linear_plant(1_000, noise=0.01)
    good = pid.ARX(2, 2).fit(data, horizon="simulation")
    wild = good.with_theta(good.theta * 1.7)
    with pytest.raises(pid.DivergenceError):
        wild.simulate(data)
    rescued = pid.pem.fitting.fit(wild, data, [], "simulation", None, warm=True)
    assert rescued.theta == pytest.approx(good.theta, abs=1e-5)


@pytest.mark.parametrize("horizon", ["simulation", 12])
def test_hidden_initial_states_are_estimated(horizon):
    data = pid.Data.concat(hidden_plant(60, seed) for seed in range(3))
    model = Hidden().fit(data, horizon=horizon)
    assert model.theta[:3] == pytest.approx(TRUE, abs=1e-8)
    assert model.report.unidentified == ("k",)


def test_eliminating_the_states_gives_the_joint_least_squares_fit():
    data = hidden_plant(60, noise=0.3)
    model = Hidden().fit(data, horizon=20)

    def errors(x):
        trial, outputs = model.with_theta(np.append(x[:3], 0)), []
        for t, u in enumerate(data.u):
            if t % 20 == 0:
                state = x[3 + t // 10 :][:2]
            y, state = trial.step(state, u)
            outputs.append(y[0])
        return outputs - data.y[:, 0]

    joint = least_squares(errors, [*TRUE, *np.zeros(6)], xtol=1e-12, ftol=1e-12)
    covariance = np.linalg.inv(joint.jac.T @ joint.jac) * 2 * joint.cost / (60 - 9)
    assert model.theta[:3] == pytest.approx(joint.x[:3], abs=1e-5)
    assert model.criteria.d1 == pytest.approx(9, abs=1e-4)
    assert model.report.standard_errors[:3] == pytest.approx(
        np.diag(covariance)[:3] ** 0.5, rel=1e-3
    )


def test_the_innovation_gain_is_fitted_to_one_step_errors():
    model = Hidden().fit(hidden_plant(4_000, noise=0.5, gain=0.6), horizon=1)
    assert model.theta == pytest.approx([*TRUE, 0.6], abs=0.03)
    assert model.criteria.fpecr == pytest.approx(0.25, rel=0.05)


@pytest.mark.slow
def test_priors_on_behaviour_work_on_hidden_states():
    data = hidden_plant(noise=0.3)
    a, b, c, _ = Hidden().fit(data, [pid.Stable(0.85), pid.StaticGain(15.0)]).theta
    assert a == pytest.approx(0.85, abs=1e-5)
    assert c / (1 - a) / (1 - b) == pytest.approx(15, abs=1e-8)

    a, b, c, _ = Hidden().fit(data, [pid.FrequencyResponse(0.3, -2 - 4j)]).theta
    assert c / (np.exp(0.3j) - a) / (np.exp(0.3j) - b) == pytest.approx(-2 - 4j, abs=1e-8)

    bent = hidden_plant(noise=0.3, bend=0.1)
    priors = [pid.SteadyState(1.0, 20.0), pid.Stable(), pid.Monotone(points=5)]
    assert Hidden(0.1).fit(bent, priors).steady_state(1.0)[0] == pytest.approx(20, abs=1e-7)


@pytest.mark.slow
def test_a_hidden_state_model_is_pulled_to_a_known_one():
    data = hidden_plant(noise=0.3)
    known = Hidden().start(data, Channels.of(data)).with_theta(np.array([0.8, 0.4, 1.5, 0.0]))
    model = Hidden().fit(data, [pid.NearModel(known, weight=1e6)])
    assert model.theta[:3] == pytest.approx(known.theta[:3], abs=1e-3)

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from support import finite_differences

import priorid as pid
from priorid.data import Channels
from priorid.model.machine import step_with_jacobian

POLES = [0.75 + 0.5j, 0.75 - 0.5j]
DENOMINATOR = np.poly(POLES).real


def linear(rows=300, numerator=(0, 1, 0.5), noise=0.0, seed=0):
    """A resonant plant that is not at rest when the record starts."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=rows + 50)
    y = lfilter(numerator, DENOMINATOR, u) + noise * rng.normal(size=len(u))
    return pid.Data(3 + u[50:], 100 + y[50:])


def under_feedback(rows, seed, pole=0.9, gain=0.5):
    """x+ = pole x + u + 0.7 e and y = x + e, under u = r - gain y."""
    rng = np.random.default_rng(seed)
    u, y, x = rng.normal(size=rows), rng.normal(size=rows), 0.0
    for t, e in enumerate(y.copy()):
        y[t] += x
        u[t] -= gain * y[t]
        x = pole * x + u[t] + 0.7 * e
    return pid.Data(u, y)


def saturating(rows, seed):
    rng = np.random.default_rng(seed)
    u, x, y = np.repeat(rng.uniform(-2, 2, rows // 5), 5), np.zeros(2), []
    for value in u:
        y.append(abs(x[1]) + x[1] / 2)
        x = np.array([0.7 * x[0] + np.tanh(value - 0.3 * x[1]), 0.6 * x[1] + 0.3 * x[0]])
    return pid.Data(u, y + 0.005 * rng.normal(size=rows))


@pytest.mark.parametrize(
    ("numerator", "nk"), [((0, 1, 0.5), 1), ((2, 1, 0.5), 0), ((0,) * 7 + (1, 0.5), 7)]
)
def test_a_linear_plant_is_recovered(numerator, nk):
    model = pid.StateSpace(2, nk).fit(linear(numerator=numerator))
    assert np.sort_complex(model.poles) == pytest.approx(np.sort_complex(POLES), abs=1e-7)
    a, b, c, d, _ = model.matrices()
    gain = c @ np.linalg.solve(np.eye(2) - a, b) + d
    assert gain.item() == pytest.approx(sum(numerator) / DENOMINATOR.sum())
    assert model.score(linear(numerator=numerator, seed=1)).nrmse < 1e-5


@pytest.mark.parametrize("activation", ["tanh", "softabs"])
@pytest.mark.parametrize("corrected", [False, True])
def test_the_step_matches_its_formula_and_finite_differences(activation, corrected):
    rng = np.random.default_rng(0)
    data = pid.Data(5 + 3 * rng.normal(size=(200, 3)), 7 * rng.normal(size=(200, 2)))
    structure = pid.NonlinearStateSpace(3, (0, 3, 2), units=4, activation=activation)
    model = structure.search_start(data, Channels.of(data), 1 if corrected else "simulation", None)
    model = model.with_theta(rng.normal(size=model.theta.size))
    size, known = model.state_size, model.state_size + 3 + 2 * corrected
    point = np.concatenate([rng.normal(size=known), model.theta])

    def step(point, columns=0):
        trial, state, y = model.with_theta(point[known:]), point[:size].copy(), np.empty(2)
        routine = trial.corrected_step() if corrected else trial.dynamics().step
        jacobian = np.full((size + 2 if columns else 0, columns), np.nan)
        step_with_jacobian(routine.address, state, point[size:known].copy(), y, jacobian)
        return jacobian if columns else np.concatenate([state, y])

    assert step(point, point.size) == pytest.approx(finite_differences(step, point), abs=2e-6)

    # The named parameters are the same function, in the user's units.
    def total(result):
        terms = {
            n.split(": ")[1]: v for n, v in model.parameters.items() if n.startswith(f"{result}:")
        }
        return sum(value * signals[term] for term, value in terms.items())

    names = ["x1(t)", "x2(t)", "x3(t)", "_", "u2(t-2)", "u3(t-1)", "u1(t)"]
    signals = dict(zip(names, point, strict=False)) | {
        "constant": 1.0,
        "y1 error": 0,
        "y2 error": 0,
    }
    curve = np.tanh if activation == "tanh" else lambda a: np.hypot(1, a) - 1
    for unit in ["unit 1", "unit 2", "unit 3", "unit 4", "output unit 1", "output unit 2"]:
        signals[unit] = curve(total(unit))
    y, state = model.step(point[:size], point[size : size + 3])
    assert [total("x2(t+1)"), total("y2(t)")] == pytest.approx([state[1], y[1]], abs=1e-9)


@pytest.mark.parametrize("horizon", [1, 25, "simulation"])
def test_the_gradient_of_the_loss_matches_finite_differences(horizon):
    data = pid.Data.concat([saturating(60, 0), saturating(45, 1)])
    model = pid.NonlinearStateSpace(2, 2, units=3).search_start(
        data, Channels.of(data), horizon, None
    )
    model = model.with_theta(model.theta + 0.02 * np.cos(np.arange(model.theta.size)))
    loss = model.loss(data, horizon)
    states = loss.initial_states(model)
    expansion = loss.expand(model, states)
    # The states are eliminated, so they move with theta, and are at their best to first order.
    for _ in range(30):
        states = states + expansion.states.own_move / 2
        expansion = loss.expand(model, states)
    slopes = finite_differences(lambda t: loss.value(model.with_theta(t), states), model.theta)
    assert 2 * expansion.total.gradient == pytest.approx(slopes[0], abs=1e-4)


@pytest.mark.slow
def test_the_innovation_form_is_unbiased_under_feedback_and_coloured_noise():
    found = {1: [], "simulation": []}
    for seed in range(16):
        data = under_feedback(1000, seed)
        for horizon in (1, "simulation"):
            a, b, c, _, k = pid.StateSpace(1).fit(data, horizon=horizon).matrices()
            found[horizon].append([a.item(), (c @ b).item(), (c @ k).item()])
    mean, error = np.mean(found[1], axis=0), np.std(found[1], axis=0) / 4
    assert (np.abs(mean - [0.9, 1.0, 0.7]) < 3 * error).all()
    assert error.max() < 0.015
    assert abs(np.mean(found["simulation"], axis=0)[0] - 0.9) > 10 * error[0]


def test_k_step_errors_are_those_of_the_optimal_predictor():
    model = pid.StateSpace(1).fit(under_feedback(4000, 0, gain=0))
    fresh = under_feedback(20_000, 1, gain=0)
    for horizon in (1, 2, 5):
        optimal = np.sqrt(1 + sum((0.7 * 0.9**k) ** 2 for k in range(horizon - 1)))
        assert model.predict(fresh, horizon).rmse == pytest.approx(optimal, rel=0.03)


@pytest.mark.parametrize("horizon", [None, 30])
def test_an_unstable_plant_under_feedback(horizon):
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=600), np.zeros(601)
    for t in range(600):
        u[t] -= 0.6 * y[t]
        y[t + 1] = 1.1 * y[t] + u[t]
    model = pid.StateSpace(1).fit(
        pid.Data(u, y[:-1] + 0.02 * rng.normal(size=600)), horizon=horizon
    )
    assert model.poles[0] == pytest.approx(1.1, abs=0.005)


def test_an_integrator():
    rng = np.random.default_rng(0)
    u = rng.normal(size=4000)
    y = np.cumsum(lfilter([0, 0.1], [1, -0.9], u))
    train, test = pid.Data(u, y + 0.05 * rng.normal(size=4000)).split(0.6)
    assert pid.StateSpace(2).fit(train).score(test).nrmse < 0.03


def test_a_free_run_fit_does_not_lean_on_a_cancelled_unstable_mode():
    rng = np.random.default_rng(3)
    u = rng.normal(size=400)
    drift = np.cumsum(rng.normal(size=(400, 3)), axis=0)
    data = pid.Data(u, lfilter([0, 1], [1, -0.8], u)[:, None] + 0.3 * drift)
    model = pid.StateSpace(5).fit(data, horizon="simulation", max_iterations=60)
    assert model.score(data).nrmse.max() < 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_spare_states_do_not_make_the_model_of_a_stable_plant_unstable(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, (40, 2)), 5, axis=0)
    y = lfilter([0, 0.3], [1, -0.7], np.tanh(2 * u) @ rng.uniform(0.5, 1, (2, 3)), axis=0)
    data = pid.Data(u, y + 0.02 * rng.normal(size=y.shape))
    assert abs(pid.StateSpace(5).fit(data, max_iterations=30).poles[0]) < 1


def test_a_plant_that_clearly_grows_gets_an_unstable_model():
    u = np.random.default_rng(0).normal(size=200)
    model = pid.StateSpace(1).fit(pid.Data(u, lfilter([0, 1], [1, -1.01], u)))
    assert model.poles[0] == pytest.approx(1.01)


@pytest.mark.slow
def test_a_nonlinear_plant_is_learnt():
    train, test = saturating(600, 0), saturating(600, 1)
    structure = pid.NonlinearStateSpace(2, units=4, output_units=3, activation="tanh")
    assert structure.fit(train, max_iterations=40).score(test).nrmse < 0.05
    assert pid.StateSpace(2).fit(train).score(test).nrmse > 0.5


def test_a_spare_state_is_not_guessed_wildly_from_a_short_noisy_window():
    model = pid.StateSpace(5).fit(linear(600, noise=0.3), max_iterations=40)
    errors = [model.score(linear(60, noise=0.3, seed=seed), init=5).rmse for seed in range(1, 21)]
    assert np.max(errors) < 0.6


def test_gaps_several_experiments_and_a_constant_input():
    parts = []
    for seed in range(3):
        data = linear(150, seed=seed)
        u, y = np.column_stack([data.u, np.full(150, 4.0)]), data.y.copy()
        y[3::7], u[70, 0] = np.nan, np.nan
        parts.append(pid.Data(u, y))
    model = pid.StateSpace(2).fit(pid.Data.concat(parts))
    assert model.score(parts[0][:70]).nrmse < 1e-4


def test_a_time_series():
    y = lfilter([1, 0.5], DENOMINATOR, np.random.default_rng(0).normal(size=3000))
    model = pid.StateSpace(2).fit(pid.Data(y=y))
    assert np.sort_complex(model.poles) == pytest.approx(np.sort_complex(POLES), abs=0.02)
    assert model.predict(pid.Data(y=y)).rmse == pytest.approx(1, rel=0.03)


@pytest.mark.slow
def test_units_do_not_matter():
    data = saturating(200, 0)
    scaled = pid.Data(1e6 * data.u + 1e7, 1e-5 * data.y - 1e-3)
    structure, priors = pid.NonlinearStateSpace(2, units=2), [pid.Ridge(1e-3)]
    a, b = (structure.fit(d, priors, max_iterations=20).score(d).nrmse for d in (data, scaled))
    assert a == pytest.approx(b, rel=0.05)  # A network that has not converged magnifies rounding.


@pytest.mark.slow
def test_priors():
    data = linear(numerator=(0, 0, 1, 0.5), noise=0.5)
    model = pid.StateSpace(2, 2).fit(data, [pid.Stable(0.8), pid.StaticGain(4.0)])
    assert np.abs(model.poles).max() == pytest.approx(0.8, abs=1e-5)
    assert model.steady_state(1.0)[0] - model.steady_state(0.0)[0] == pytest.approx(4, abs=1e-7)
    priors = [pid.Stable(), pid.SteadyState(1.0, 2.0)]
    model = pid.NonlinearStateSpace(2, units=2).fit(saturating(200, 0), priors, max_iterations=5)
    assert model.steady_state(1.0)[0] == pytest.approx(2.0, abs=1e-7)


def test_refit_summary_and_file(tmp_path):
    data = linear(numerator=(0, 0, 1), noise=0.1)
    model = pid.StateSpace(2, 2).fit(data)
    assert model.refit(data, horizon=1).theta.size == model.theta.size + 2
    assert "Poles" in str(model)
    model.save(tmp_path / "model.priorid")
    loaded = pid.load(tmp_path / "model.priorid")
    assert np.array_equal(loaded.predict(data, 3).y, model.predict(data, 3).y)
    for fields in ({"theta": model.theta[1:]}, {"rates": np.full(2, np.nan)}, {"gain": None}):
        with pytest.raises(pid.SettingError):
            replace(model, **fields)


def test_bad_settings():
    for make, message in [
        (lambda: pid.StateSpace(0), "order is 0"),
        (lambda: pid.StateSpace(500), "limit"),
        (lambda: pid.NonlinearStateSpace(2, activation="relu"), "softabs"),
        (lambda: pid.NonlinearStateSpace(20, units=500), "weights"),
        (lambda: pid.StateSpace(2, nk=(1, 2)).fit(linear()), "one for each input"),
        (lambda: pid.StateSpace(6).fit(linear(9)), "Too few rows"),
        (lambda: pid.StateSpace(2, nk=50).fit(linear(40)), "Too few rows"),
    ]:
        with pytest.raises(pid.PrioridError, match=message):
            make()


@pytest.mark.parametrize("horizon", [1, "simulation"])
def test_a_model_of_rare_measurements_runs_on_complete_ones(horizon):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        u = np.repeat(rng.normal(size=100), 3)
        y = lfilter([0, 0.4, 0.2], [1, -1, 0.3], u + 0.2 * np.tanh(2 * u))
        y += 0.05 * rng.normal(size=300)
        rare = pid.Data(u, np.where(np.arange(300) % 5, np.nan, y))
        model = pid.StateSpace(2, nk=0).fit(rare, horizon=horizon, max_iterations=30)
        a, _, c, _, k = model.matrices()
        assert np.abs(np.linalg.eigvals(a - k @ c)).max() < 1
        assert model.score(pid.Data(u, y)).fit > 85

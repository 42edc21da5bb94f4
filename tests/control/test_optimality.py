"""The controller's plans beside those of general solvers."""

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import least_squares
from support.control import linear_log, linear_model, steps

import priorid as pid
from priorid.systems import MIXER

TAIL = 50


def conic_plan(model, recent, setpoints, moves, settings):
    """The problem as the manual states it, built from forecasts, and solved by Clarabel.

    In place of a terminal cost it plans ``TAIL`` more samples, with no bounds.
    """
    (horizon, outputs), inputs, channels = setpoints.shape, len(model.inputs), model.channels
    later = np.clip(setpoints[-1], settings["y_min"], settings["y_max"])
    setpoints = np.vstack([setpoints, np.tile(later, (TAIL, 1))])
    first = int(not model.linearize(state=np.zeros(model.state_size)).D.round(9).any())

    def forecast(plan):
        rows = [*np.minimum(np.arange(horizon), moves - 1), *range(moves, moves + TAIL)]
        u = plan.reshape(-1, inputs)[rows + rows[-1:] * first]
        return model.forecast(recent, u).y[first:].ravel()

    size, y_std = (moves + TAIL) * inputs, np.tile(channels.y.std, horizon + TAIL)
    bounded, seen = moves * inputs, horizon * outputs
    free = forecast(np.zeros(size))
    effect = np.array([forecast(unit) - free for unit in np.eye(size)]).T
    change = np.eye(size) - np.eye(size, k=-inputs)
    before = np.append(recent.u[-1], np.zeros(size - inputs))
    weights = np.sqrt(settings["move_weight"]) / np.tile(channels.u.std, moves + TAIL)
    rows = np.vstack([effect / y_std[:, None], weights[:, None] * change])
    targets = np.append((setpoints.ravel() - free) / y_std, weights * before)

    slack, none = -np.eye(seen), np.zeros((bounded, seen))
    limits = [
        ([np.eye(bounded, size), none], np.full(bounded, settings["u_max"])),
        ([-np.eye(bounded, size), none], np.full(bounded, -settings["u_min"])),
        ([change[:bounded], none], settings["du_max"] + before[:bounded]),
        ([-change[:bounded], none], -settings["du_min"] - before[:bounded]),
        ([effect[:seen], slack], settings["y_max"] - free[:seen]),
        ([-effect[:seen], slack], free[:seen] - settings["y_min"]),
    ]
    hessian = sparse.block_diag([rows.T @ rows, np.diag(1e3 / y_std[:seen] ** 2)])
    options = clarabel.DefaultSettings()
    options.verbose, options.tol_gap_abs, options.tol_gap_rel = False, 1e-12, 1e-12
    matrix = sparse.csc_matrix(np.block([blocks for blocks, _ in limits]))
    answer = clarabel.DefaultSolver(
        sparse.triu(hessian, format="csc"),
        np.append(-rows.T @ targets, np.zeros(len(slack))),
        matrix,
        np.concatenate([bound for _, bound in limits]),
        [clarabel.NonnegativeConeT(matrix.shape[0])],
        options,
    ).solve()
    return np.reshape(answer.x[:bounded], (moves, inputs)), forecast(np.array(answer.x[:size]))[
        :seen
    ]


def coupled():
    u, y = steps(400, 2), np.zeros((400, 2))
    for t in range(1, 400):
        y[t] = [[0.8, 0.1], [-0.2, 0.7]] @ y[t - 1] + [[0.3, -0.1], [0.2, 0.4]] @ u[t - 1]
    return pid.ARX(1, 1, 1).fit(pid.Data(u, y)), pid.Data(u, y)


@pytest.mark.parametrize(
    "name", ["oscillating", "inverse response", "dead time", "feed-through", "unstable", "coupled"]
)
def test_plans_on_linear_models_are_those_of_a_conic_solver(name):
    model, data = coupled() if name == "coupled" else (linear_model(name), linear_log(name))
    rng, horizon = np.random.default_rng(1), 14
    for _ in range(6):
        end, moves = rng.integers(50, 390), int(rng.choice([1, 4, horizon]))
        recent = data[end - rng.choice([model.history, 30]) : end]
        settings = {
            "u_min": recent.u[-1].min() - rng.choice([0, 0.4, 3]),
            "u_max": recent.u[-1].max() + rng.choice([0, 0.4, 3]),
            "du_min": -rng.choice([0.1, 0.2, 5]),
            "du_max": rng.choice([0, 0.2, 5]),
            "y_min": -rng.choice([0.3, 9]),
            "y_max": rng.choice([0.3, 9]),
            "move_weight": rng.choice([1e-3, 0.1, 3]),
        }
        setpoints = rng.normal(size=(horizon, len(model.outputs))) + rng.normal()
        mpc = pid.MPC(model, horizon, control_horizon=moves, **settings)
        mpc.reset(recent)
        u = mpc.step(data.y[end - mpc.has_feedthrough], setpoints)
        moves = mpc.control_horizon
        plan, expected = conic_plan(model, recent, setpoints, moves, settings)
        assert mpc.status.converged
        assert u == pytest.approx(plan[0], abs=1e-3)
        assert mpc.plan.u[:moves] == pytest.approx(plan, abs=5e-3)  # Clarabel is vague late on.
        assert mpc.plan.y.ravel() == pytest.approx(expected, abs=1e-2)


def test_the_plan_on_a_nonlinear_model_is_that_of_bounded_least_squares():
    data = MIXER.experiment(600)
    model, recent = pid.PolynomialNARX(1, 1, degree=2).fit(data), data[99:100]
    channels, setpoint = model.channels, [0.6, 58.0]

    def residuals(plan):
        u = plan.reshape(-1, 2)
        errors = (model.forecast(recent, np.vstack([u, u[-1]])).y[1:] - setpoint) / channels.y.std
        return np.append(errors, 0.1**0.5 * np.diff(u, axis=0, prepend=recent.u) / channels.u.std)

    best = least_squares(residuals, np.full(60, 2.0), bounds=(0.5, 4))
    mpc = pid.MPC(model, 30, u_min=0.5, u_max=4)
    mpc.reset(recent)
    mpc.step(model.forecast(recent, recent.u).y[0], setpoint)
    assert mpc.status.cost == pytest.approx(2 * best.cost, rel=1e-3)
    assert mpc.plan.u.ravel()[:16] == pytest.approx(best.x[:16], abs=0.02)

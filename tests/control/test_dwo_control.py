"""What the controller does with DWO alone: reuse, error bounds and learning."""

import numpy as np
import pytest
from support.control import started, steps

import priorid as pid
from priorid.control import reuse

pytestmark = pytest.mark.slow


def respond(y, u):
    return 0.7 * y + 0.3 * (u + 0.4 * u**2 + 0.2 * u**3)


def plant():
    y = [0.0]

    def advance(u):
        y.append(respond(y[-1], u.mean()))
        return y[-1]

    return advance


def fitted(u, delta=10):
    advance, noise = plant(), 0.005 * np.random.default_rng(0).normal(size=len(u))
    data = pid.Data(u, np.array([0.0, *map(advance, u)][:-1]) + noise)
    anchor = pid.ARX(1, 1, 1).fit(data)
    return pid.DWO(1, 1, 1, Q=0.3, sigma=0.005, anchor=anchor, delta=delta, Delta=10).fit(data)


SETPOINTS = np.tile(np.repeat([3.0, 0.5, 2.0, -0.5], 15), 4)


def test_reused_linearisations_change_the_cost_little_and_a_reset_forgets_them(monkeypatch):
    model = fitted(steps(1000))
    mpc, loops = pid.MPC(model), []
    for _ in range(2):
        mpc.reset(u=0)
        loops.append(mpc.run(plant(), SETPOINTS / 2, y=0.0))
    assert (loops[0].u == loops[1].u).all()
    for name in ("_REACH", "_LATER_REACH"):
        monkeypatch.setattr(reuse, name, 0.0)
    assert loops[0].cost == pytest.approx(
        started(model).run(plant(), SETPOINTS / 2, 0.0).cost, rel=0.01
    )


def test_a_new_set_point_takes_few_evaluations_and_nearly_the_exact_move(monkeypatch):
    model = fitted(steps(1000))

    def first_step():
        mpc = started(model)
        counter = mpc._observer.steps.evaluations
        before = counter[0]
        return mpc.step(0.0, 1.5)[0], counter[0] - before

    u, evaluations = first_step()
    monkeypatch.setattr(reuse, "_SHARE_OF_STEP", 0.0)
    finer_u, more = first_step()
    assert evaluations < 0.7 * more
    assert u == pytest.approx(finer_u, rel=0.02)


def test_the_error_bound_keeps_the_loop_where_the_data_is():
    # Two valves that were always moved nearly together. The loop starts with them far apart.
    model, gaps = fitted(steps(1000) + 0.1 * steps(1000, 2, seed=1)), []
    for weight in (0, 1):
        mpc = pid.MPC(model, error_bound_weight=weight)
        mpc.reset(u=[0.8, -0.8])
        loop = mpc.run(plant(), np.full(80, 0.5), y=0.0)
        assert loop.y[-1] == pytest.approx(0.5, abs=0.005)
        gaps.append(abs(np.diff(loop.u[-1])))
    assert gaps[0] > 1
    assert gaps[1] < 0.4


def test_learning_improves_the_loop_and_the_model_beyond_the_data():
    model = fitted(0.3 * steps(300))
    fixed, learning = (started(model, u_min=-2, u_max=2, learn=learn) for learn in (False, True))
    errors = [(m.run(plant(), SETPOINTS, 0.0).y[:, 0] - SETPOINTS)[-60:] for m in (fixed, learning)]
    before, after = (np.sum(e.reshape(4, 15)[:, 3:] ** 2) for e in errors)  # Past each leap.
    assert after < 0.2 * before
    point, truth = [3.0, 1.45], respond(3.0, 1.45)
    assert learning.learned_model().evaluate(point) == pytest.approx(truth, abs=0.01)
    assert model.evaluate(point) != pytest.approx(truth, abs=0.1)


def test_a_long_rest_is_not_learned_and_leaves_no_false_rows():
    model = fitted(steps(300))
    mpc = started(model, learn=True)
    mpc.run(plant(), np.repeat([1.0, -0.5], 400), y=0.0)
    rows = model.lags.build(mpc.learned_model().training_data)
    assert 60 <= len(rows.y) - len(model.rows.y) < 90
    assert rows.y[300:, 0] == pytest.approx(respond(*rows.phi[300:].T))


def test_learning_takes_the_input_that_was_applied():
    model, advance = fitted(steps(300)), plant()
    mpc, u, y = started(model, learn=True), np.zeros(1), 0.0
    for setpoint in SETPOINTS[:60]:
        u = np.clip(mpc.step(y, setpoint, applied=u), -0.3, 0.8)
        y = advance(u)
    rows = model.lags.build(mpc.learned_model().training_data)
    assert len(rows.y) > 340
    assert rows.y[300:, 0] == pytest.approx(respond(*rows.phi[300:].T))

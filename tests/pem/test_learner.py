import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid


def log(seed, gain=2.0, delay=0, rows=600, noise=0.03, u=None):
    u = pid.signals.steps(rows, -1, 1, 25, seed=seed)[:, 0] if u is None else u
    y = lfilter([0] * (1 + delay) + [0.2 * gain], [1, -0.8], u)
    return pid.Data(u, y + noise * np.random.default_rng(seed).normal(size=len(u)))


def gain_of(model):
    return model.linearize().gain.item()


def fed(model, *logs, **settings):
    learner = model.learner(**settings)
    for data in logs:
        learner.add(data.u, data.y)
    return learner


def test_without_forgetting_it_is_least_squares_on_both_logs():
    rng = np.random.default_rng(0)
    u, e = rng.normal(size=(2, 2, 401))
    old, new = (
        pid.Data(u[k], lfilter([1], [1, -0.7], b * np.append(0, u[k, :-1]) + 0.1 * e[k]))
        for k, b in enumerate([1.0, 1.2])
    )
    learner = fed(pid.ARX(1, 1).fit(old), new, forgetting=1)
    both = pid.ARX(1, 1).fit(pid.Data.concat([old, new]))
    assert dict(learner.parameters) == pytest.approx(dict(both.parameters), abs=2e-3)


@pytest.mark.parametrize(
    "structure",
    [pid.ARX(3, 3), pid.OutputError(1, 1), pid.StateSpace(1), pid.ProcessModel(1)],
    ids=str,
)
def test_it_follows_a_change_of_gain_and_then_keeps_it_through_a_rest(structure):
    learner = fed(structure.fit(log(0)), log(1, gain=3.0), forgetting=0.99)
    assert learner.is_learning and gain_of(learner.snapshot()) == pytest.approx(3, rel=0.03)
    learner.restart()
    rest = log(2, gain=3.0, u=np.full(1000, 0.5))[100:]
    learner.add(rest.u[:100], rest.y[:100])
    before = learner.snapshot()
    learner.add(rest.u[100:], rest.y[100:] + np.linspace(0, 1, 800)[:, None])
    assert not learner.is_learning
    assert np.array_equal(learner.snapshot().theta, before.theta)
    assert np.allclose(learner.snapshot().covariance, before.covariance, rtol=0.05)


def test_an_input_that_rests_while_another_moves_keeps_a_bounded_variance():
    u = pid.signals.prbs(400, -1, [1, 1], 20)
    noise = 0.03 * np.random.default_rng(0).normal(size=3000)
    model = pid.FIR(nb=1).fit(pid.Data(u, np.roll(u @ [1, 2], 1) + noise[:400]))
    u = np.column_stack([pid.signals.prbs(3000, -1, 1, 20), np.zeros(3000)])
    now = fed(model, pid.Data(u, np.roll(u[:, 0], 1) + noise), forgetting=0.98).snapshot()
    assert now.linearize().gain[0] == pytest.approx([1, 2], abs=0.05)
    assert max(now.standard_errors.values()) < 0.03


def test_a_dead_time_is_followed_across_samples():
    model = pid.ProcessModel(1).fit(log(0, delay=3))
    assert fed(model, log(1, delay=6, rows=1200), forgetting=0.99).parameters[
        "Td"
    ] == pytest.approx(6, abs=0.3)


def test_constraints_hold_throughout_and_in_the_draws():
    model = pid.ARX(2, 2).fit(log(0), [pid.StaticGain((1.5, 2.4)), pid.Stable(), pid.Ridge()])
    learner, data = model.learner(0.98), log(1, gain=3.0)
    for first in range(0, 600, 100):
        learner.add(data.u[first : first + 100], data.y[first : first + 100])
        assert gain_of(learner.snapshot()) <= 2.4 + 1e-8
    gains = [gain_of(each) for each in learner.snapshot().draws(10)]
    assert 2.3 < max(gains) <= 2.4 + 1e-8


def test_a_penalty_keeps_its_pull():
    model = pid.FIR(nb=1).fit(
        pid.Data(u := np.resize([1.0, -1, -1, 1, 1], 500), 2 * np.roll(u, 1)), [pid.Ridge(0.5)]
    )
    learner = fed(model, *[pid.Data(u, 2 * np.roll(u, 1))] * 5, forgetting=1 - 1 / 500)
    assert gain_of(model) < 1.5 and gain_of(learner.snapshot()) == pytest.approx(
        gain_of(model), rel=0.05
    )


def test_samples_one_at_a_time_with_gaps_and_predictions():
    model, data = pid.OutputError(1, 1).fit(log(0)), log(1, gain=3.0)
    u, y = data.u.copy(), data.y.copy()
    u[200], y[300:310] = np.nan, np.nan
    learner = model.learner(0.98)
    with pytest.raises(pid.DataError, match="Too little history"):
        learner.predict(0.0)
    errors = []
    for t in range(600):
        errors += [learner.predict(u[t]) - y[t]] if t >= 500 else []
        learner.add(u[t], y[t])
    assert np.sqrt(np.mean(np.square(errors))) < 0.04
    assert dict(learner.parameters) == dict(fed(model, pid.Data(u, y), forgetting=0.98).parameters)


def test_a_robust_fit_learns_past_outliers_and_a_frozen_reading():
    model, data = pid.OutputError(1, 1).fit(log(0), loss="robust"), log(1)
    y = data.y.copy()
    y[50::40], y[400:520] = 30, y[399]
    assert gain_of(fed(model, data.with_outputs(y)).snapshot()) == pytest.approx(2, rel=0.02)


def test_loaded_models_and_averages(tmp_path):
    pid.ARX(3, 3).fit(log(0), [pid.Monotone()]).save(path := tmp_path / "m.priorid")
    with pytest.raises(pid.SettingError, match="priors="):
        pid.load(path).learner()
    pid.ARX(3, 3).fit(log(0), [pid.Stable(), pid.Ridge()]).save(path)
    average = pid.Average.of([pid.load(path), pid.OutputError(1, 1).fit(log(0))])
    learner = fed(average, log(1, gain=3.0), forgetting=0.98)
    learner.snapshot().save(path)
    assert gain_of(pid.load(path)) == pytest.approx(3, rel=0.03)
    with pytest.raises(pid.SettingError, match="forgetting is 200"):
        average.learner(200, priors=[])

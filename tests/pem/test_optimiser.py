"""Steps that bend along valleys, and long records that are first fitted in excerpt."""

from collections import Counter

import numpy as np
import pytest
from scipy.signal import lfilter
from support.pem import coupled_plant

import priorid as pid
from priorid.data import Channels
from priorid.pem import descent, optimiser


def curved(rows, noise, seed=0, amplitude=1.0):
    rng = np.random.default_rng(seed)
    u = amplitude * np.repeat(rng.uniform(-2, 2, rows), 3)[:rows]
    y = lfilter([0, 0.3], [1, -0.7], np.tanh(u))
    return pid.Data(u, y + noise * rng.normal(size=rows))


@pytest.mark.parametrize(
    ("structure", "horizon"),
    [
        (pid.NeuralNARX(2, 2, units=2), 1),
        (pid.NeuralNARX(2, 2, units=2), 4),
        (pid.StateSpace(2), 15),
        (pid.StateSpace(2), "simulation"),
    ],
)
def test_other_errors_give_the_gradient_of_data_with_those_errors(structure, horizon):
    data = pid.Data.concat([coupled_plant(40), coupled_plant(25, seed=1)])
    model = structure.start(data, Channels.of(data))
    loss = model.loss(data, horizon)
    states = loss.initial_states(model) + 0.01
    expansion = loss.expand(model, states)
    gradient, own_move = expansion.regressed(loss.errors(model, states).residuals)
    assert gradient == pytest.approx(expansion.total.gradient, abs=1e-8)
    if expansion.states:
        assert own_move == pytest.approx(expansion.states.own_move, abs=1e-8)

    step = 1e-7 * np.random.default_rng(0).normal(size=model.theta.size)
    moved = expansion.regressed(loss.errors(model.with_theta(model.theta + step), states).residuals)
    assert (moved[0] - gradient) / 1e-7 == pytest.approx(
        expansion.total.hessian @ step / 1e-7, rel=1e-3, abs=1e-3
    )


@pytest.mark.parametrize(
    "structure", [pid.NeuralNARX(1, 1, units=4), pid.NonlinearStateSpace(1, units=4)], ids=str
)
def test_corrected_steps_beat_straight_ones(structure, monkeypatch):
    def error():
        return structure.fit(curved(300, 0.0), [pid.Ridge(0)], max_iterations=20).criteria.mse

    corrected = error()
    monkeypatch.setattr(optimiser, "_MOST_CORRECTIONS", 0)
    assert corrected < error() / 2


def steps_by_rows(monkeypatch):
    counts, advance = Counter(), optimiser._Descent.advance

    def counted(descent):
        counts[descent._problem.loss.rows] += 1
        return advance(descent)

    monkeypatch.setattr(optimiser._Descent, "advance", counted)
    return counts


def test_a_long_record_reaches_the_same_fit_in_fewer_passes(monkeypatch):
    data, structure = curved(9_000, 0.02), pid.NeuralNARX(1, 1, units=2)
    counts = steps_by_rows(monkeypatch)
    direct, passes = structure.fit(data), counts.pop(8_999)
    monkeypatch.setattr(descent, "_EXCERPT_VALUES", 2_000)
    assert structure.fit(data).criteria.mse == pytest.approx(direct.criteria.mse, rel=2e-3)
    assert 0 < counts[8_999] < passes


def test_an_excerpt_that_misses_all_the_action_does_no_harm(monkeypatch):
    amplitude = np.where(np.arange(9_000) < 900, 1.0, 1e-3)
    monkeypatch.setattr(descent, "_EXCERPT_VALUES", 2_000)
    model = pid.NeuralNARX(1, 1, units=2).fit(curved(9_000, 0.002, amplitude=amplitude))
    assert model.score(curved(300, 0.0, seed=1)).nrmse < 0.02

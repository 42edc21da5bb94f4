import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.plants import COLOURED, WANDERING, gain_of, lag

import priorid as pid


def test_the_covariance_of_an_arx_model_is_that_of_least_squares():
    data = lag(0, ([0.05], [1, -0.9]), hold=5)
    model = pid.ARX(1, 1).fit(data)
    x = np.c_[np.ones(599), data.y[:-1], data.u[:-1]]
    squares = np.linalg.lstsq(x, data.y[1:, 0])[1][0]
    expected = squares / (599 - 3) * np.linalg.inv(x.T @ x)
    assert list(model.parameters) == ["constant", "y(t-1)", "u(t-1)"]
    assert_allclose(model.covariance, expected, rtol=0.01, atol=1e-9)
    assert model.covariance["y(t-1)", "u(t-1)"] == pytest.approx(expected[1, 2], rel=0.01)
    drawn = np.array([list(draw.parameters.values()) for draw in model.draws(2000)])
    assert_allclose(drawn.std(axis=0), np.sqrt(np.diag(expected)), rtol=0.06)


@pytest.mark.parametrize("disturbance", [COLOURED, WANDERING])
@pytest.mark.parametrize("settings", [{}, {"horizon": "simulation"}])
@pytest.mark.slow
def test_the_standard_error_of_the_gain_is_honest(disturbance, settings):
    models = [pid.ProcessModel(delay=False).fit(lag(s, disturbance), **settings) for s in range(10)]
    z = np.array([(m.parameters["Kp"] - 2) / m.standard_errors["Kp"] for m in models])
    assert 0.5 < np.sqrt(np.mean(z**2)) < (2.0 if settings else 1.5)


def test_the_basis_of_the_states_does_not_spread_the_draws():
    data = lag(0)
    process, space = pid.ProcessModel(delay=False).fit(data), pid.StateSpace(1).fit(data)
    spreads = [np.std([gain_of(draw) for draw in model.draws(200)]) for model in (process, space)]
    assert spreads == pytest.approx([process.standard_errors["Kp"]] * 2, rel=0.25)


def test_draws_honour_the_constraints():
    data = lag(0, ([0.3], [1]))
    priors = [pid.Bounds({"Kp": (None, 1.99)}), pid.Fixed({"Tp1": 9.0})]
    drawn = [draw.parameters for draw in pid.ProcessModel().fit(data, priors).draws(50)]
    assert all(each["Kp"] <= 1.99 + 1e-8 and each["Td"] >= -1e-8 for each in drawn)
    assert [each["Tp1"] for each in drawn] == pytest.approx([9.0] * 50)
    assert np.ptp([each["Kp"] for each in drawn]) > 0.01


def test_an_input_that_never_moved_has_a_wide_gain():
    data = lag(0)
    model = pid.ARX(1, 1).fit(pid.Data(np.c_[data.u, np.ones(600)], data.y))
    assert np.std([draw.linearize().gain[0, 1] for draw in model.draws(50)]) > 0.5
    assert "never moved" in model.findings[0]


def test_draws_repeat_survive_a_file_and_span_an_average(tmp_path):
    data = lag(0)
    members = [pid.ProcessModel().fit(data), pid.ARX(2, 2).fit(data)]
    both = pid.Average.of(members, [3, 1])
    both.save(tmp_path / "both.priorid")
    gains = [
        [gain_of(d) for d in m.draws(20, seed=1)]
        for m in (both, pid.load(tmp_path / "both.priorid"))
    ]
    assert gains[0] == gains[1] != [gain_of(draw) for draw in both.draws(20, seed=2)]
    assert [draw.title for draw in both.draws(20)].count("ARX") == 5
    with pytest.raises(pid.SettingError, match="no record of its uncertainty"):
        members[1].with_theta(members[1].theta).draws()


def test_an_offset_that_drift_leaves_open_is_not_blamed_on_the_input():
    noise = pid.Noise(integrated=True, at="output")
    model = pid.ProcessModel(delay=False).fit(lag(0, WANDERING), noise=noise)
    assert model.summary().notes[0].startswith("A wandering disturbance leaves 'constant' open")

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import foldnorm
from sklearn.utils.estimator_checks import check_estimator

import priorid as pid
from priorid.dwo.query import half_width

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("settings", [{}, {"Q": 0.1, "sigma": 0.1, "anchor": None}])
def test_it_is_a_scikit_learn_estimator(settings):
    check_estimator(pid.DWORegressor(**settings), on_skip=None)


def test_the_half_width_is_the_folded_normal_quantile():
    bias, se = np.array([[0.0, 0.3, 5.0, 2.0, 0.0]]), np.array([[2.0, 1.0, 0.5, 0.0, 0.0]])
    expected = [*foldnorm.ppf(0.9, [0, 0.3, 10], scale=se[0, :3]), 2.0, 0.0]
    assert_allclose(half_width(bias, se, 0.9)[0], expected)


def test_with_a_true_Q_intervals_cover_95_percent_at_the_worst_function():
    rng, draws = np.random.default_rng(0), 1_500
    X = rng.uniform(-1, 1, (200, 2))
    # With no negative weights the bound (32) is met by the paraboloid itself.
    noisy = np.sum(X**2, axis=1, keepdims=True) + 0.3 * rng.normal(size=(200, draws))
    model = pid.DWORegressor(Q=2.0, sigma=0.3, anchor=None).fit(X, noisy)
    assert model.weights([0, 0], "y1").min() == 0
    lower, upper = interval = model.predict_interval([[0, 0]], 0.95)
    assert interval.kind == "worst-case"
    error = 3 * np.sqrt(0.95 * 0.05 / draws)
    assert np.mean((lower <= 0) & (upper >= 0)) == pytest.approx(0.95, abs=error)


def test_with_no_settings_it_finds_the_directions_that_matter_and_covers_f():
    def f(X):
        return np.sin(2 * (X[:, 0] + X[:, 1])) + 0.5 * X[:, 2]

    rng = np.random.default_rng(0)
    X, new = rng.uniform(-1.5, 1.5, (600, 5)), rng.uniform(-1.5, 1.5, (500, 5))
    X = X[np.argsort(X[:, 0])]
    model = pid.DWORegressor(anchor="linear").fit(X, f(X) + 0.1 * rng.normal(size=600))
    assert np.sqrt(np.mean((model.predict(new) - f(new)) ** 2)) < 0.09
    prior = model.model_.classes[0]
    assert prior.sigma == pytest.approx(0.1, rel=0.2)
    assert abs(np.linalg.eigh(prior.Q)[1][:, -1] @ [1, 1, 0, 0, 0]) > 0.98 * np.sqrt(2)
    lower, upper = interval = model.predict_interval(new)
    assert interval.kind == "calibrated"
    assert np.mean((lower <= f(new)) & (f(new) <= upper)) > 0.93


def test_an_estimated_interval_keeps_widening_where_the_weights_are_zero():
    X = np.random.default_rng(0).normal(size=(150, 1))
    model = pid.DWORegressor().fit(X, np.sin(3 * X[:, 0]))
    assert not model.estimates([[1e3]]).variance.any()
    lower, upper = model.predict_interval([[0], [10], [1e3], [1e4]])
    assert (np.diff(upper - lower) > 0).all()


def test_a_labelled_point_is_checked_against_the_training_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["p", "q"])
    model = pid.DWORegressor(Q=1, sigma=0.1, anchor=None).fit(X, X["p"])
    assert_allclose(model.weights(X.iloc[3]), model.weights(X.to_numpy()[3]))
    with pytest.raises(ValueError, match="same order"):
        model.weights(X.iloc[3, ::-1])


@pytest.mark.parametrize("Q", [1.0, "local"])
def test_a_local_sigma_follows_the_noise(Q, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (1_000, 1))
    y = np.sin(X[:, 0]) + np.where(X[:, 0] < 0, 0.01, 0.3) * rng.normal(size=1_000)
    local = pid.DWORegressor(Q=Q, sigma="local", anchor=None).fit(X, y)
    quiet, noisy = local.query([-1.5]), local.query([1.5])
    assert noisy.bandwidth > 1.5 * quiet.bandwidth
    for query, noise in (quiet, 0.01), (noisy, 0.3):
        sigma = np.sqrt(query.variance / np.sum(query.weights**2))
        assert sigma == pytest.approx(noise, rel=0.25)
        if Q == 1.0:
            fixed = pid.DWORegressor(Q=Q, sigma=sigma, anchor=None).fit(X, y)
            assert_allclose(query.weights, fixed.weights(query.target), atol=1e-8)
    local.model_.save(tmp_path / "m")
    assert pid.load(tmp_path / "m").query([1.5]).variance == noisy.variance

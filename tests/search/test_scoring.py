import numpy as np
import pytest

from priorid import Data
from priorid.data.lag_space import LagSpace
from priorid.pem.search_space import Hints
from priorid.selection import portfolio
from priorid.selection.scoring import Policy, typical
from priorid.validation.errors import nrmse


def weights(residuals, linear=None):
    return Policy().weights(np.array([nrmse(each) for each in residuals]), residuals, linear)


def test_weights_fall_with_the_fourth_power_of_the_error():
    residuals = np.random.default_rng(0).normal(size=(3, 1200, 2))
    residuals *= np.array([[1.0, 1.2], [1.2, 1.2], [9.0, 9.0]])[:, None] / residuals.std(1)[:, None]
    share = 1 / (1 + 1.2**-4)
    expected = [[share, 0.5], [1 - share, 0.5], [0, 0]]
    assert weights(residuals) == pytest.approx(np.array(expected), abs=0.005)


def test_a_clear_winner_stands_alone_where_the_others_share_its_errors():
    common, own = np.random.default_rng(0).normal(size=(2, 1200, 1))
    assert weights(np.array([common, 1.3 * common + 0.1 * own]))[:, 0].tolist() == [1, 0]


def test_an_equal_model_beats_another_as_often_as_one_standard_error_implies():
    pairs = np.random.default_rng(0).normal(size=(400, 2, 240, 1))
    assert np.mean([Policy().beats(*pair) for pair in pairs]) == pytest.approx(0.17, abs=0.05)
    assert np.mean([Policy().beats(a, 1.3 * b) for a, b in pairs]) > 0.99


def test_the_linear_model_stays_unless_it_is_beaten():
    noise, bend = np.random.default_rng(0).normal(size=(2, 600, 1))
    lucky = noise * np.where(np.arange(600) < 50, 0.5, 1.02)[:, None]
    assert nrmse(lucky) < nrmse(noise)
    assert weights(np.array([lucky, noise]), linear=1)[:, 0].tolist() == [0, 1]
    assert weights(np.array([noise, noise + bend]), linear=1)[0, 0] > 0.8


def test_errors_skip_missing_rows_and_are_pooled_geometrically():
    assert nrmse(np.array([[3.0], [np.nan], [4.0]])) == pytest.approx(np.sqrt(12.5))
    assert typical([[1.0], [4.0]]) == pytest.approx(2)


def test_the_list_names_only_declared_candidates():
    lags = LagSpace.of(Data(*np.random.default_rng(0).normal(size=(2, 200))), None, None, None, 9)
    spaces = {family.__name__: family.search_space(Hints(lags)) for family in portfolio.FAMILIES}
    assert set(portfolio.ORDER) <= {f"{key}: {name}" for key in spaces for name in spaces[key]}

from itertools import product

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.signal import lfilter
from support.pem import coupled_plant, linear_plant, tank

import priorid as pid
from priorid.validation.bootstrap import bootstrap_folds


@pytest.mark.slow
def test_fpecr_is_the_error_on_fresh_data_where_the_printed_formula_is_not():
    """30 weak inputs, 60 rows, a penalty, two equalities and bounds that are often active."""
    rng, truth = np.random.default_rng(0), np.full(30, 0.1)
    priors = [
        pid.Ridge(0.5),
        pid.StaticGain(0.1, input="u1"),
        pid.LinearConstraint({"u...": 1}, 3.0),
        pid.Sign({"u2...": "+"}),
    ]
    fresh, fpecr, printed, active = [], [], [], []
    for _ in range(400):
        u, noise = rng.normal(size=(60, 30)), rng.normal(size=60)
        model = pid.FIR(nb=1, nk=0).fit(pid.Data(u, u @ truth + noise), priors)
        constant, *gains = model.parameters.values()
        fresh.append(1 + constant**2 + np.sum((gains - truth) ** 2))
        c = model.criteria
        # The realised noise power is known here, and dividing by it halves the runs needed.
        fpecr.append(c.fpecr / np.mean(noise**2))
        printed.append(c.mse * (60 + c.d2) / (60 - 2 * c.d2 + c.d1) / np.mean(noise**2))
        active.append(c.active_constraints)
    assert np.mean(active) > 3
    assert np.mean(fpecr) == pytest.approx(np.mean(fresh), rel=0.03)
    assert np.mean(printed) < 0.85 * np.mean(fresh)


def test_fpecr_follows_the_formula_of_the_paper():
    data = linear_plant(50)
    model = pid.ARX(2, 2).fit(data, [pid.Ridge(0.1), pid.Fixed({"y(t-2)": -0.4})])
    features = model.features(model.lags.build(data).phi)
    hessian, penalty = features.T @ features / 48, 0.1 * np.diag([0, 1, 1, 1, 1])
    mse = np.nanmean(model.predict(data).residuals ** 2)

    def final_error(free, penalty):
        s = np.linalg.solve(free.T @ (hessian + penalty) @ free, free.T @ hessian @ free)
        d1, d2 = np.trace(s), np.trace(s @ s)
        return (1 + d2 / 48) / (1 - 2 * d1 / 48 + d2 / 48) * mse, d1, d2

    c, free = model.criteria, null_space(np.eye(5)[[2]])
    assert (c.fpecr, c.d1, c.d2) == pytest.approx(final_error(free, penalty))
    assert c.fper == pytest.approx(final_error(np.eye(5), penalty)[0])
    assert (c.fpec, c.fpe) == pytest.approx((mse * 52 / 44, mse * 53 / 43))
    assert c.aic == pytest.approx(48 * np.log(mse) + 2 * c.d1)
    assert c.mdl == pytest.approx(48 * np.log(mse) + np.log(48) * c.d1)
    assert c.gcv == pytest.approx(mse / (1 - c.d1 / 48) ** 2)


def test_fpecr_reduces_to_its_relatives():
    def criteria(*priors):
        return pid.ARX(2, 2).fit(linear_plant(50), priors).criteria

    plain, penalised = criteria(pid.Sign({"u(t-1)": "+"})), criteria(pid.Ridge(0.1))
    constrained = criteria(pid.StaticGain(2.0), pid.Ridge(0))
    assert plain.fpecr == pytest.approx(plain.fpe)
    assert penalised.fpecr == pytest.approx(penalised.fper) != penalised.fpe
    assert constrained.fpecr == pytest.approx(constrained.fpec) != constrained.fpe


def test_redundant_constraints_count_once():
    gain = [pid.StaticGain(2.0), pid.FrequencyResponse(0, 2.0), pid.StaticGain((2.0, 3.0))]
    gain.append(pid.LinearConstraint({"y(...)": 2, "u(...)": 1}, 2))
    once, often = (pid.ARX(2, 2).fit(linear_plant(), p).criteria for p in (gain[:1], gain))
    assert often.active_constraints == once.active_constraints == 1
    assert (often.fpecr, often.d1) == pytest.approx((once.fpecr, 4))


def test_each_output_gets_its_own_fpecr():
    model = pid.ARX(1, 1).fit(coupled_plant(), [pid.Fixed({"y2: u1(t-1)": 0})])
    mse = np.nanmean(model.predict(coupled_plant()).residuals ** 2, axis=0)
    expected = mse * [304 / 294, 303 / 295]
    assert model.criteria.fpecr_by_output == pytest.approx(expected)
    assert model.criteria.fpecr == pytest.approx(np.sqrt(expected.prod()))


def test_a_model_that_passes_through_every_sample_has_no_estimate():
    criteria = pid.ARX(4, 4).fit(linear_plant(10)).criteria
    assert criteria.fpecr == criteria.aic == criteria.gcv == np.inf
    assert np.isfinite(pid.ARX(4, 4).fit(linear_plant(10), [pid.Ridge()]).criteria.fpecr)


def test_open_weights_are_chosen_jointly():
    data = linear_plant(70, noise=0.4)

    def fpecr(ridge, smooth):
        priors = [pid.Ridge(ridge), pid.SmoothImpulse(smooth), pid.StaticGain(4 / 3)]
        return pid.FIR(nb=20).fit(data, priors).criteria.fpecr

    grid = 10.0 ** np.arange(-6, 1, 0.5)
    assert fpecr(None, None) <= 1.001 * min(fpecr(*pair) for pair in product(grid, grid))
    assert fpecr(0.1, None) <= 1.001 * min(fpecr(0.1, weight) for weight in grid)


def test_an_open_weight_keeps_a_network_from_fitting_the_noise():
    train, test = tank(80, noise=0.2), tank(seed=1, noise=0)
    chosen, none = (
        pid.NeuralNARX(2, 2).fit(train, [ridge], max_iterations=60).predict(test).rmse
        for ridge in (pid.Ridge(), pid.Ridge(0))
    )
    assert chosen < 0.5 * none


@pytest.mark.parametrize("criterion", ["fpecr", "aic", "mdl", "gcv", "hold-out", "cv", "bootstrap"])
def test_rank_finds_the_order(criterion):
    candidates = [pid.ARX(n, n) for n in (1, 2, 25)] + [pid.FIR(nb=3)]
    ranking = pid.rank(candidates, linear_plant(300), criterion=criterion, score_horizon=1)
    assert ranking.candidates[0].structure == pid.ARX(2, 2)
    assert ranking.best.lags.na == (2,)
    assert "ARX(25, 25)" in str(ranking)


def test_rank_compares_on_the_same_rows_and_survives_a_failure():
    priors = [pid.Sign({"y(t-2)": "-"})]
    ranking = pid.rank([pid.ARX(n, n) for n in (1, 2, 5)], linear_plant(), priors)
    assert [c.model.criteria.rows for c in ranking.candidates[:2]] == [195, 195]
    assert "no parameter 'y(t-2)'" in ranking.candidates[2].failure
    with pytest.raises(pid.SettingError, match="expected one of"):
        pid.rank([pid.ARX(1, 1)], linear_plant(), criterion="best")


@pytest.mark.parametrize("criterion", ["fpecr", "cv"])
def test_a_candidate_that_cannot_be_fitted_does_not_stop_the_others(criterion):
    candidates = [pid.ARX(300, 1), pid.ARX(3_000, 1), pid.ARX(2, 2)]
    ranking = pid.rank(candidates, linear_plant(), criterion=criterion)
    assert [bool(c.failure) for c in ranking.candidates] == [False, True, True]
    assert ranking.best.criteria.rows == 198


def seldom_measured():
    u, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = lfilter([0, 1], [1, -0.7], u) + 0.05 * noise
    return pid.Data(u, np.where(np.arange(600) % 3, np.nan, y))


@pytest.mark.parametrize("criterion", ["hold-out", "cv", "bootstrap"])
@pytest.mark.slow
def test_rank_validates_on_an_output_that_is_seldom_measured(criterion):
    candidates, data = [pid.ARX(1, 1), pid.FIR(nb=2), pid.StateSpace(1)], seldom_measured()
    best, second, last = pid.rank(candidates, data, criterion=criterion, folds=3).candidates
    assert (best.structure, second.structure) == (pid.StateSpace(1), pid.FIR(nb=2))
    assert best.score == pytest.approx(0.05 / np.nanstd(data.y), rel=0.25)
    assert "Too few rows" in last.failure


def test_rank_keeps_the_rows_of_an_output_that_is_seldom_measured():
    ranking = pid.rank([pid.FIR(nb=2), pid.FIR(nb=12)], seldom_measured())
    assert [c.model.criteria.rows for c in ranking.candidates] == [196, 196]


@pytest.mark.parametrize("gaps", [slice(0), slice(50, None, 20)])
def test_rank_by_aic_does_not_depend_on_the_unit(gaps):
    data, candidates = linear_plant(), [pid.ARX(2, 2), pid.ARX(6, 6), pid.StateSpace(2)]
    y = data.y.copy()
    y[gaps] = np.nan

    def behind_the_best(unit):
        ranking = pid.rank(candidates, pid.Data(data.u, unit * y), criterion="aic", horizon=1)
        return {c.structure: c.score - ranking.candidates[0].score for c in ranking.candidates}

    assert behind_the_best(1e6) == pytest.approx(behind_the_best(1e-6), abs=0.1)


def test_the_bootstrap_of_rank_fits_no_candidate_to_rows_that_only_another_needs():
    rows = []

    class Watched(pid.ARX):
        def fit(self, *arguments, **keywords):
            model = super().fit(*arguments, **keywords)
            rows.append(model.criteria.rows)
            return model

    pid.rank([Watched(1, 1), Watched(10, 1)], linear_plant(210), criterion="bootstrap", folds=2)
    assert rows == [209, 200, 200, 200, 200, 200]


def test_the_bootstrap_never_scores_a_row_that_it_fitted():
    data = pid.Data(np.arange(103.0), np.arange(103.0))
    for fold in bootstrap_folds(data, 10, init=3):
        fitted, scored = (
            np.concatenate([e.y[3:, 0] for e in part.experiments]) for part in fold[:2]
        )
        assert len(fitted) == 100
        assert sorted([*set(fitted), *scored]) == list(range(3, 103))


def test_dwo_is_ranked_by_cross_validation():
    rng = np.random.default_rng(0)
    u = rng.uniform(-2, 2, 300)
    data = pid.Data(u, np.append(0, np.cos(2 * u[:-1])) + 0.01 * rng.normal(size=300))
    candidates = [pid.ARX(1, 1), pid.DWO(na=0, nb=1, nk=1, Q=1.0, sigma=0.01)]
    ranking = pid.rank(candidates, data)
    assert ranking.criterion == "cv"
    assert ranking.candidates[0].structure is candidates[1]
    assert ranking.candidates[0].score < 0.1 < ranking.candidates[1].score
    with pytest.raises(pid.SettingError, match='criterion="cv"'):
        pid.rank(candidates, data, criterion="fpecr")

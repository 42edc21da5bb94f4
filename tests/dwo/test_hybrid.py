"""DWO about models with a state of their own."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support import finite_differences

import priorid as pid
from priorid.dwo.settings import Settings
from priorid.dwo.tuning.classes import learned_classes
from priorid.dwo.tuning.correction import correct
from priorid.dwo.tuning.regressors import LinearPart, on_own_signals
from priorid.model.plausible import Plausible
from priorid.systems.logs import plant_log
from priorid.validation import blocked_folds

pytestmark = pytest.mark.slow

STATED = {"Q": 0.5, "sigma": 0.05, "delta": 2.0, "Delta": 2.0}
PLAIN = {"noise": None, "loss": "squared"}


def sensor(x):
    return x + 0.6 * x**2


def plant(seed, samples=500, noise=0.03, delay=3):
    """A lag with a dead time, seen through a curved sensor."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 10), 10)
    x = lfilter([0] * delay + [0.25], [1, -0.75], u)
    return pid.Data(u, sensor(x) + noise * rng.normal(size=samples), dt=1.0)


def lag(x, u, p):
    return {"x": p.gain * u.u - p.loss * x.x}, {"y": x.x}


ANCHORS = {
    "process": lambda data: pid.ProcessModel().fit(data, **PLAIN),
    "drifting": lambda data: pid.StateSpace(1, nk=3).fit(data, noise=pid.Noise(1, 0, True)),
    "grey box": lambda data: pid.GreyBox(lag, {"x": 0.0}, {"gain": 0.2, "loss": 0.2}).fit(data),
    "average": lambda data: pid.Average.of(
        [pid.ARX(1, 1, 3).fit(data), pid.StateSpace(1, nk=3).fit(data, **PLAIN)]
    ),
}


@pytest.fixture(scope="module")
def anchors():
    return {name: fit(plant(0)) for name, fit in ANCHORS.items()}


@pytest.fixture(scope="module", params=["run", "predictor"])
def tuned(request, anchors):
    return pid.DWO(anchor=anchors["process"], corrects=request.param).fit(plant(0))


@pytest.fixture(
    scope="module", params=[(a, c) for a in ANCHORS for c in ("run", "predictor")], ids=str
)
def stated(request, anchors):
    name, corrects = request.param
    return pid.DWO(2, 2, anchor=anchors[name], corrects=corrects, **STATED).fit(plant(0))


@pytest.fixture(scope="module")
def by_states():
    data, settings = plant(0), Settings(anchor="zero")
    anchor = pid.StateSpace(2, nk=3).fit(data, **PLAIN)
    options = on_own_signals(settings, anchor, data, LinearPart.of(anchor, data), False)
    model = options["its predictor, by its states"]
    model = model.with_classes(next(learned_classes(settings, model, 5, ("round",))), model.choices)
    return model.about(pid.StateSpace(3, nk=3).fit(data, **PLAIN), data)


def test_it_learns_what_the_anchor_misses_and_leaves_the_anchor_be(tuned, anchors):
    anchor, test = anchors["process"], plant(1, noise=0.0)
    assert tuned.score(test).rmse < 0.4 * anchor.score(test).rmse
    assert tuned.anchor.parameters == anchor.parameters
    assert tuned.steady_state(0.5)[0] == pytest.approx(sensor(0.5), abs=0.06)
    lower, upper = interval = tuned.simulate(plant(2)).interval(0.95)
    assert interval.kind == "calibrated"
    assert np.mean((lower <= plant(2).y) & (plant(2).y <= upper)) > 0.9
    assert "Kp" in str(tuned)


def test_the_gain_of_the_curve_is_within_the_draws(tuned):
    _, lower, upper = tuned.step_info().gain
    assert lower < 1 + 1.2 * plant(0).u.mean() < upper


def test_noise_in_the_outputs_does_not_bias_it():
    data = plant(0, 3_000, noise=0.4)
    model = pid.DWO(anchor=pid.ProcessModel().fit(data, **PLAIN)).fit(data)
    levels = np.array([-0.7, 0.0, 0.7])
    assert_allclose(model.static_curve(levels).y[:, 0], sensor(levels), atol=0.08)


def test_a_corrected_run_is_the_anchors_plus_weighted_errors(anchors):
    anchor, data = anchors["process"], plant(0)
    model = pid.DWO(1, 1, anchor=anchor, **STATED).fit(data)
    errors = anchor.simulate(data).residuals[:, 0]
    run, own = model.simulate(plant(1)), anchor.simulate(plant(1))
    query = model.explain(run, 300)
    assert run.y[300, 0] == pytest.approx(own.y[300, 0] + query.weights @ errors[query.sample])


def test_far_from_the_data_the_anchor_runs_alone(tuned):
    u = 1e3 * plant(1).u
    assert_allclose(tuned.simulate(u=u).y[100:], tuned.anchor.simulate(u=u).y[100:], atol=1e-2)


def test_explain_gives_the_value_of_any_run(stated):
    data = plant(1, 80)
    runs = [stated.simulate(data), stated.simulate(u=data.u), stated.simulate(data, start=data)]
    if stated.predictor:
        runs += [stated.predict(data), stated.predict(data, 3), stated.forecast(data, data.u)]
    for run in runs:
        for row in (run.init, 70):
            query = stated.explain(run, row)
            assert query.value == pytest.approx(run.y[row, 0], abs=1e-9)
            assert query.gap < 1e-7


def test_the_jacobians_match_finite_differences(stated, by_states):
    for model in (stated, stated.innovation_form(), by_states):
        state = model.initial_state(plant(1)[:45])
        state += np.random.default_rng(0).normal(0, 0.03, state.size)  # Held inputs are a kink.

        def step(point, model=model):
            y, state = model.step(point[:-1], point[-1:])
            return np.append(state, y)

        expected = finite_differences(step, np.append(state, 0.3))
        assert_allclose(model.step_with_jacobian(state, 0.3)[2], expected, atol=1e-4)


def test_the_delays_can_be_kept_apart(tuned):
    point = Plausible(tuned, np.array([0.3]), drawn=False)
    assert len(point.system.A) < tuned.state_size
    assert point.system.step_response(200)[-1] == pytest.approx(tuned.linearize(0.3).gain)


def test_with_no_weights_it_runs_and_predicts_as_its_anchor(anchors):
    for anchor in anchors.values():
        model = pid.DWO(2, 2, anchor=anchor, **STATED | {"delta": 0.0}).fit(plant(0))
        for each in (model, model.uncorrected()):
            assert_allclose(each.simulate(plant(1)).y, anchor.simulate(plant(1)).y, atol=1e-9)
            assert_allclose(each.predict(plant(1), 2).y, anchor.predict(plant(1), 2).y, atol=1e-9)


def test_a_learner_predicts_as_a_model_of_its_rows(stated):
    new, learner = plant(3, 200), stated.learner()
    with pytest.raises(pid.DataError, match="Too little history"):
        learner.predict(0.0)
    learner.add(new.u[:150], new.y[:150])
    for u, y in zip(new.u[150:-1], new.y[150:-1], strict=True):
        learner.add(u, y)
    both = pid.Data.concat([plant(0), new[:-1]])
    fresh = stated.on(both)
    assert len(learner) == len(fresh.rows.y)
    assert learner.predict(new.u[-1]) == pytest.approx(fresh.predict(new).y[-1], abs=0.02)
    assert_allclose(learner.snapshot().simulate(new).y, fresh.simulate(new).y, atol=0.02)


@pytest.mark.parametrize("settings", [{}, {"learn": True, "error_bound_weight": 0.1}], ids=str)
def test_mpc_reaches_its_set_point(tuned, settings):
    for model in (tuned, tuned.uncorrected()):
        past, x = [0.0] * 2, [0.0]

        def true_plant(u, past=past, x=x):
            past.append(u[0])
            x[0] = 0.75 * x[0] + 0.25 * past.pop(0)
            return sensor(x[0])

        mpc = pid.MPC(model, u_min=-0.8, u_max=1, **settings)
        assert mpc.run(true_plant, 0.9, y=0.0, samples=90).y[-1] == pytest.approx(0.9, abs=0.01)
        if settings:
            assert len(mpc.learned_model().rows.y) > len(model.rows.y)


def test_a_file_gives_the_same_runs(tuned, tmp_path):
    tuned.save(tmp_path / "m")
    again = pid.load(tmp_path / "m")
    assert_array_equal(again.predict(plant(1), 2).interval(), tuned.predict(plant(1), 2).interval())
    with pytest.raises(pid.SettingError, match="mixing"):
        replace(tuned, mixing=np.eye(5))


def test_an_integrator_has_its_predictor_corrected():
    def tank(seed):
        rng = np.random.default_rng(seed)
        u = np.repeat(rng.uniform(-1, 1, 120), 5)
        level = lfilter([0, 1], [1, -1], np.sign(u) * np.maximum(np.abs(u) - 0.4, 0))
        return pid.Data(u, level + 0.005 * rng.normal(size=600))

    anchor = pid.ProcessModel(0, integrator=True).fit(tank(0), **PLAIN)
    model = pid.DWO(anchor=anchor).fit(tank(0))
    assert model.predictor is not None
    assert model.predict(tank(1), 10).rmse < 0.4 * anchor.predict(tank(1), 10).rmse


@pytest.mark.parametrize("kind", ["stable-loop", "unstable-loop", "drift"])
def test_it_does_not_learn_a_controller_or_a_load(kind):
    log = next(each for seed in range(9) if (each := plant_log(kind, seed)).is_linear)
    anchor = pid.StateSpace(log.state_space[0], nk=log.state_space[1]).fit(log.data)
    assert pid.DWO(anchor=anchor).fit(log.data).is_anchor_alone


def test_fits_without_each_fold_may_have_their_states_in_any_basis():
    data, structure = plant(0, delay=1), pid.StateSpace(2)
    anchor, folds = structure.fit(data, **PLAIN), blocked_folds(data, 3, 20)
    found = correct(anchor, data, [(structure.fit(f.train, **PLAIN), f) for f in folds])
    assert found.helps
    errors = dict(found.model.choices.trials)
    assert errors["its predictor, by its states"] < 0.6 * errors["the anchor alone"]
    assert np.std(found.residuals) < 0.6 * np.std(found.uncorrected)


def test_gaps_and_short_experiments_leave_the_other_rows(anchors):
    data = plant(0)
    u, y = data.u.copy(), data.y.copy()
    u[200], y[::7] = np.nan, np.nan
    holed = pid.Data([u, u[:2]], [y, y[:2]], dt=1.0)
    model = pid.DWO(anchor=anchors["process"]).fit(holed)
    assert model.score(plant(1)).rmse < 0.5 * anchors["process"].score(plant(1)).rmse
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.DWO(anchor=anchors["process"]).fit(data[:1])


def test_the_picture_names_the_signal_behind_the_correction(anchors):
    model = pid.DWO(anchor=anchors["process"], corrects="run").fit(plant(0))
    axes = pid.plot.correction(model)
    assert axes[0, 0].get_xlabel().startswith(("anchor y", "state x1"))
    assert axes[0, -1].get_xlabel().startswith("u(")

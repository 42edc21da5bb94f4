"""Default fits to awkward logs of known plants."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support import SHARED, needs_shared
from support.plants import WANDERING, gain_of, lag, step_test, under_p_control

import priorid as pid
from priorid.data.evidence import controlled_inputs
from priorid.systems.logs import KINDS, plant_log

pytestmark = pytest.mark.slow


def finds(model, word):
    return any(finding.startswith(word) for finding in model.findings)


def largest_pole(model):
    return np.abs(model.linearize(state=np.zeros(model.state_size)).poles).max()


@pytest.mark.parametrize(("before", "noise"), [(1, 0.0), (1, 0.009), (3, 0.009), (60, 0.0)])
def test_one_step_gives_the_gain_even_to_a_model_that_is_too_simple(before, noise):
    model = pid.ProcessModel().fit(step_test(0.7, (140, 20), before, 800, noise))
    assert model.parameters["Kp"] == pytest.approx(0.7, rel=0.05)
    assert model.report.method.start == "steady"


@pytest.mark.parametrize(("before", "seed"), [(1, 0), (10, 1), (10, 2)])
def test_a_cooling_curve_gives_state_space_its_gain(before, seed):
    data = step_test(1.0, (60, 15, 4), before, 400, 0.005, seed, levels=(1.0, 0.0))
    assert gain_of(pid.StateSpace(3).fit(data)) == pytest.approx(1, rel=0.05)


def test_a_few_steps_from_rest_give_two_paths_their_gains():
    u = np.zeros((600, 2))
    u[10:, 0], u[280:, 0], u[120:, 1], u[400:, 1] = 1.0, 0.4, 1.0, 0.2
    y = lfilter([0, 0.0002], np.poly([0.99, 0.98]), u @ [1.0, 0.3])
    model = pid.ProcessModel().fit(pid.Data(u, y + np.random.default_rng(0).normal(0, 0.005, 600)))
    assert model.report.method.start == "steady"
    # One lag cannot give the true 1 and 0.3. These are SciPy's least squares for it, from rest.
    assert model.linearize().gain[0] == pytest.approx([0.92, 0.397], abs=0.02)


@pytest.mark.parametrize("seed", [0, 2])
def test_the_offset_under_drift_is_that_of_the_log(seed):
    data = plant_log("stable-loop", seed).data
    residuals = pid.TransferFunction(2).fit(data).simulate(data).residuals
    assert abs(np.nanmean(residuals)) < 0.3 * np.nanstd(residuals)


@pytest.mark.parametrize("structure", [pid.ProcessModel(), pid.StateSpace(1)])
def test_units_do_not_change_the_choice(structure):
    data = lag(0, WANDERING)
    a, b = (structure.fit(d) for d in (data, pid.Data(1e6 * data.u + 1e7, 1e-5 * data.y - 1e-3)))
    assert a.report.method == b.report.method
    assert gain_of(a) == pytest.approx(1e11 * gain_of(b), rel=1e-3)


def test_a_log_that_starts_in_a_transient_is_not_taken_to_be_at_rest():
    data = lag(0)[45:]
    model = pid.ProcessModel().fit(pid.Data(data.u, data.y[:, 0] + 3 * 0.9 ** np.arange(len(data))))
    assert model.report.method.start == "free"
    assert model.parameters["Kp"] == pytest.approx(2, rel=0.02)


@needs_shared
def test_the_heaters_of_a_real_step_test_heat():
    data = pid.read(SHARED / "data/tclab/train.csv")
    model = pid.ProcessModel().fit(data)
    assert (model.score(data).fit > 70).all()
    assert np.diag(model.linearize().gain) == pytest.approx([0.9, 0.45], abs=0.15)


FITS = {
    "identify": lambda data: pid.identify(data, workers=1),
    "DWO": pid.DWO().fit,
    "state space": pid.StateSpace(1).fit,
}


@pytest.mark.parametrize("method", FITS)
def test_feedback_does_not_turn_the_gain_round(method):
    model = FITS[method](under_p_control(0.8, seed=0))
    assert gain_of(model) == pytest.approx(2, rel=0.35)
    assert finds(model, "Feedback")
    low, high = np.quantile([gain_of(draw) for draw in model.draws(60)], [0.025, 0.975])
    assert 0 < low < 2 < high


def test_mpc_on_a_closed_loop_log_reaches_its_set_point():
    model = pid.ProcessModel().fit(under_p_control(0.8, seed=1))
    mpc, y = pid.MPC(model, u_min=-2, u_max=2), 0.0
    for _ in range(80):
        y = 0.8 * y + 0.4 * mpc.step(y, 1.0)[0]
    assert y == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("method", FITS)
def test_an_unstable_plant_comes_back_unstable(method):
    model = FITS[method](under_p_control(1.05, seed=1, rows=3000))
    assert largest_pole(model) == pytest.approx(1.05, abs=0.03)
    step = model.linearize(state=np.zeros(model.state_size)).step_response(2)
    assert step[1, 0, 0] == pytest.approx(0.4, rel=0.15)


def test_three_wild_readings_cost_nothing():
    train, test = lag(0, hold=10), lag(1, hold=10)
    y = train.y.copy()
    y[200:203] = 60
    model = pid.identify(pid.Data(train.u, y), effort=0.02, workers=1)
    assert model.score(test).rmse < 0.055
    assert any("3 outliers" in finding for finding in model.findings)


def test_a_frozen_reading_is_missing():
    data = lag(0)
    y = data.y.copy()
    y[230:330] = y[229]
    model = pid.ProcessModel().fit(pid.Data(data.u, y))
    assert model.parameters["Kp"] == pytest.approx(2, rel=0.01)
    assert any("frozen" in finding for finding in model.findings)


@pytest.mark.parametrize("hold", [4, 60])
def test_a_dead_time_of_110_samples_is_found(hold):
    train, test = (lag(seed, rows=1200, delay=111, hold=hold) for seed in (0, 1))
    assert pid.identify(train, workers=1).score(test, init=150).rmse < 0.055


def test_drift_is_not_explained_by_the_input():
    model = pid.identify(lag(3, WANDERING, rows=1200), workers=1)
    assert gain_of(model) == pytest.approx(2, rel=0.15)
    assert finds(model, "Drift")


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_grey_box_without_an_offset_bears_drift(seed):
    box = pid.GreyBox(
        lambda x, u, p: ([(p.gain * u[0] - x.x) / p.lag], [x.x]), {"x": 0.5}, {"gain": 1, "lag": 5}
    )
    data = lag(seed, WANDERING, rows=1200)
    model = box.fit(pid.Data(data.u, data.y, dt=1.0))
    assert dict(model.parameters) == pytest.approx({"gain": 2, "lag": 9.49}, rel=0.15)


def test_a_chain_bears_feedback():
    structure = pid.HammersteinWiener(1, input_bends=1, output_bends=0)
    assert gain_of(structure.fit(under_p_control(0.8, seed=0))) == pytest.approx(2, rel=0.35)


def test_a_curved_valve_is_found_under_drift():
    data = lag(0, ([0.02], [1, -1]), rows=1200)
    u = data.u[:, 0]
    y = data.y[:, 0] + lfilter([0, 0.2], [1, -0.9], 0.3 * u**2)
    model = pid.identify(pid.Data(u, y), workers=1)
    gains = [model.linearize(level).gain[0, 0] for level in (-0.6, 0.6)]
    assert gains == pytest.approx([2 * (1 - 0.36), 2 * (1 + 0.36)], rel=0.12)


@pytest.mark.parametrize("fit", [FITS["identify"], pid.ProcessModel().fit, pid.StateSpace(1).fit])
def test_pure_noise_is_called_so(fit):
    model = fit(pid.Data(lag(0).u, np.random.default_rng(5).normal(size=600)))
    assert finds(model, "Nothing was found")
    _, low, high = model.step_info().gain
    assert not (low > 0).any() and not (high < 0).any()


def test_a_real_response_is_not():
    assert not pid.ProcessModel().fit(lag(0, ([1.0], [1]))).findings


@pytest.mark.parametrize("fit", [FITS["identify"], pid.ARX(1, 1).fit, pid.StateSpace(1).fit])
def test_inputs_that_moved_together_get_no_confident_split(fit):
    data = lag(0)
    model = fit(pid.Data(np.c_[data.u, 2 * data.u], data.y))
    assert any("cannot be told apart" in finding for finding in model.findings)
    gains = np.array([draw.linearize().gain[0] for draw in model.draws(60)])
    assert np.ptp(gains[:, 0]) > 2
    assert np.median(gains @ [1, 2]) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("structure", [pid.ProcessModel(), pid.TransferFunction(1)])
def test_separate_paths_for_such_inputs_are_refused(structure):
    data = lag(0)
    with pytest.raises(pid.DataError, match="always moved together"):
        structure.fit(pid.Data(np.c_[data.u, 2 * data.u], data.y))


@pytest.mark.parametrize("seed", [22, 24])
def test_correlated_inputs_do_not_swap_their_paths(seed):
    log = plant_log("correlated", seed)
    assert log.step_error(pid.ProcessModel(**log.process_model).fit(log.data)) < 0.03


def test_a_dead_time_that_only_a_larger_model_finds_is_passed_down():
    log = plant_log("stable-loop", 2000)
    assert log.step_error(pid.identify(log.data, workers=1)) < 0.05


def test_a_spare_pole_does_not_make_an_open_loop_plant_unstable():
    assert pid.identify(plant_log("clean", 101).data, workers=1).linearize().is_stable


def test_the_predictor_of_a_needless_load_is_stable():
    for seed in range(4):
        model = pid.StateSpace(1).fit(lag(seed), noise=pid.Noise(1, 0, True, "input"))
        assert model.predict(lag(9, rows=40_000)).rmse < 0.08


@pytest.mark.parametrize("kind", KINDS)
def test_feedback_is_seen_where_there_is_some(kind):
    for seed in range(4):
        assert bool(controlled_inputs(plant_log(kind, seed).data)) == kind.endswith("loop")


@pytest.mark.parametrize("kind", ["integrating-loop", "unstable-loop", "load-steps"])
def test_step_responses_under_a_wandering_load(kind):
    log = plant_log(kind, 3)
    assert log.step_error(pid.identify(log.data, workers=1)) < 0.06

"""ARMAX, Box-Jenkins, NARMAX and continuous models under coloured noise and feedback."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.signal import lfilter

import priorid as pid

pytestmark = pytest.mark.slow

B, C, D, F = [0, 0, 1, 0.5], [1, 0.5], [1, -0.9], [1, -1.5, 0.7]
SEEDS = range(3)


def signals(seed, samples=1_500, hold=4):
    """A binary signal and white noise."""
    rng = np.random.default_rng(seed)
    return np.repeat(rng.choice([-1.0, 1.0], samples), hold)[:samples], rng.normal(size=samples)


def loop(seed, b, f, c, d, gain, noise, hold=4):
    """y = b/f u + c/d e under u = r - gain y. With a gain of 0 the loop is open."""
    (r, e), poly = signals(seed, hold=hold), np.polynomial.polynomial
    closed = poly.polyadd(f, gain * np.array(b))
    disturbance = poly.polymul(c, f) if d is not f else c
    below = poly.polymul(closed, d) if d is not f else closed
    y = lfilter(b, closed, r) + lfilter(disturbance, below, noise * e)
    return pid.Data(r - gain * y + 3, y - 20)


def assert_near(model, truth):
    """Within four standard errors, which are themselves small."""
    for name, value in truth.items():
        assert abs(model.parameters[name] - value) < 4 * model.standard_errors[name] < 0.2, name


@pytest.mark.parametrize("gain", [0.0, 0.08], ids=["open", "closed"])
@pytest.mark.parametrize("seed", SEEDS)
def test_box_jenkins_finds_the_plant_and_the_noise(seed, gain):
    model = pid.BoxJenkins(2, 1, 1, 2, 2).fit(loop(seed, B, F, C, D, gain, 0.5))
    assert_near(model, {"b1": 1, "b2": 0.5, "f1": -1.5, "f2": 0.7})
    assert_allclose([*model.disturbance.C, *model.disturbance.D], [C, D], atol=0.08)


def test_box_jenkins_has_the_least_prediction_errors():
    data = loop(0, B, F, C, D, 0.0, 0.5)
    u, y = data.u[:, 0] - 3, data.y[:, 0] + 20

    def errors(p):
        plant = lfilter([0, 0, *p[:2]], [1, *p[2:4]], u)
        return lfilter([1, p[5]], [1, p[4]], y - plant - p[6])

    best = least_squares(errors, [1, 0.5, -1.5, 0.7, 0.5, -0.9, 0])
    spread = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)) * np.mean(best.fun**2))
    model = pid.BoxJenkins(2, 1, 1, 2, 2).fit(data)
    noise = model.disturbance
    found = np.append([*model.parameters.values()][:4], [noise.C[0, 1], noise.D[0, 1]])
    assert (np.abs(found - best.x[:6]) < 0.3 * spread[:6]).all()
    assert_allclose([*model.standard_errors.values()][:4], spread[:4], rtol=0.25)


def test_an_output_error_model_has_no_disturbance_model_unless_it_is_given_one():
    data = loop(0, B, F, C, D, 0.08, 1.0)
    assert pid.OutputError(2, 2, 2).fit(data).disturbance is None
    model = pid.OutputError(2, 2, 2).fit(data, noise=pid.Noise(1, 1, at="output"))
    assert model.title == "OutputError"
    assert_allclose(model.disturbance.D, [D], atol=0.05)


UNSTABLE = [1, -1.55, 0.525]  # Its poles are 1.05 and 0.5.


@pytest.mark.parametrize(("a", "gain"), [(F, 0.0), (F, 0.08), (UNSTABLE, 0.08)])
@pytest.mark.parametrize("seed", SEEDS)
def test_armax_finds_the_plant_and_the_noise(seed, a, gain):
    model = pid.ARMAX(2, 2, 2, 2).fit(loop(seed, B, a, [1, -1, 0.2], a, gain, 0.7))
    assert_near(model, {"y(t-1)": -a[1], "y(t-2)": -a[2], "u(t-2)": 1, "u(t-3)": 0.5})
    assert_allclose(model.disturbance.C, [[1, -1, 0.2]], atol=0.1)


def test_armax_finds_light_resonances_behind_sensor_noise():
    """C is then A. From the ARX estimate alone, the fit ends with nearly thrice the errors."""
    poles = np.exp([-0.015 + 0.3j, -0.015 - 0.3j, -0.025 + 0.9j, -0.025 - 0.9j])
    (u, e), a = signals(0, hold=6), np.poly(poles)
    y = lfilter(np.array([0, 1, 9, 9, 1]) * a.sum() / 20, a, u) + 0.05 * e
    model = pid.ARMAX(4, 4, 4).fit(data := pid.Data(u, y))
    assert_near(model, {f"y(t-{k})": -a[k] for k in range(1, 5)})
    assert model.predict(data, init=200).rmse < 0.055


def test_armax_fits_a_time_series():
    model = pid.ARMAX(1, nc=1).fit(pid.Data(y=lfilter(C, D, signals(0)[1])))
    assert_near(model, {"y(t-1)": 0.9})
    assert_allclose(model.disturbance.C, [C], atol=0.08)


def test_box_jenkins_refuses_an_unstable_plant():
    with pytest.raises(pid.DataError, match=r"modulus 1\.0[45].*Use TransferFunction or ARMAX"):
        pid.BoxJenkins(2, 2, 2, 2, 2).fit(loop(0, B, UNSTABLE, [1], UNSTABLE, 0.08, 0.3))


@pytest.mark.parametrize("seed", SEEDS)
def test_noise_terms_take_the_bias_out_of_a_polynomial_model(seed):
    u, e = np.random.default_rng(seed).uniform(-1, 1, 2_000), signals(seed, 2_000)[1]
    y, noise = np.zeros(2_000), lfilter([1, 0.8, 0.3], [1], 0.25 * e)
    for t in range(1, 2_000):
        y[t] = 0.5 * y[t - 1] + 0.8 * u[t - 1] + 0.3 * y[t - 1] * u[t - 1] + noise[t]
    structure, data = pid.PolynomialNARX(1, 1), pid.Data(u, y)
    assert structure.fit(data).parameters["y(t-1)"] > 0.6
    model = structure.fit(data, noise=pid.Noise(2))
    assert_near(model, {"y(t-1)": 0.5, "u(t-1)": 0.8, "y(t-1)*u(t-1)": 0.3})
    assert_allclose(model.disturbance.C, [[1, 0.8, 0.3]], atol=0.08)


@pytest.mark.parametrize(
    ("f0", "delay", "gain"), [(0.1, 3, 1.0), (0.05, 110, 0.0), (0.0, 3, 1.5), (-0.05, 1, 2.0)]
)
def test_a_transfer_function_is_found_under_a_wandering_load(f0, delay, gain):
    """0.1 exp(-delay s) / (s + f0), with a random walk at its input and noise on its sensor."""
    (setpoint, walk), noise = signals(0, 1_200, hold=40), signals(9, 1_200)[1]
    pole, b = np.exp(-f0), 0.1 * (-np.expm1(-f0) / f0 if f0 else 1.0)
    u, y, level, load = np.zeros(1_200), 0.03 * noise, 0.0, 0.02 * np.cumsum(walk)
    for t in range(1_200):
        y[t] += level
        u[t] = setpoint[t] - gain * y[t]
        level = pole * level + b * (u[t - delay] * (t >= delay) + load[t])
    found = pid.TransferFunction(1).fit(pid.Data(u, y)).parameters
    assert found["b0"] == pytest.approx(0.1, rel=0.05)
    assert found["f0"] == pytest.approx(f0, abs=0.006)
    assert found["Td"] == pytest.approx(delay, abs=0.3)


STRUCTURES = [
    pid.ARMAX(2, 2, 2, 2),
    pid.OutputError(2, 2, 2),
    pid.BoxJenkins(2, 1, 1, 2, 2),
    pid.TransferFunction(2, max_delay=5),
]
each_structure = pytest.mark.parametrize("structure", STRUCTURES, ids=lambda s: type(s).__name__)
DATA = loop(0, B, F, C, D, 0.0, 0.1)[:500]


@cache
def fitted(structure):
    return structure.fit(DATA)


@each_structure
def test_a_model_keeps_its_name_and_its_predictions_in_a_file(structure, tmp_path):
    (model := fitted(structure)).save(tmp_path / "model.priorid")
    loaded = pid.load(tmp_path / "model.priorid")
    assert str(loaded).splitlines()[0] == type(structure).__name__
    assert_array_equal(loaded.predict(DATA, 3).y, model.predict(DATA, 3).y)


@each_structure
def test_priors_hold_with_a_disturbance_model(structure):
    model = structure.fit(DATA, [pid.StaticGain(7.0), pid.Stable(0.8), pid.Ridge()])
    linear = model.linearize([3.0])
    assert linear.gain == pytest.approx(7.0) and abs(linear.poles[0]) <= 0.8


@each_structure
def test_the_casadi_function_runs_as_the_model_does(structure):
    pytest.importorskip("casadi")
    model = fitted(structure)
    step, state, y = pid.to_casadi(model), model.initial_state(DATA[:50]), []
    for u in DATA.u[50:100]:
        state, output = step(state, u)
        y.append(float(output))
    assert_allclose(y, model.simulate(DATA[:100], 50).y[50:, 0], atol=1e-8)


@each_structure
def test_mpc_brings_the_true_plant_to_its_set_point(structure):
    mpc, u, y = pid.MPC(fitted(structure)), [3.0] * 3, [-20.0] * 2
    for _ in range(150):
        u.append(float(mpc.step([y[-1]], [-15.0])[0]))
        moved = u[-2] - 3 + 0.5 * (u[-3] - 3)
        y.append(1.5 * (y[-1] + 20) - 0.7 * (y[-2] + 20) + moved + 0.1 - 20)
    assert y[-1] == pytest.approx(-15, abs=0.02)

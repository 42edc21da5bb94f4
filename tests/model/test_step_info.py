"""Gains, settling times and dead times with their intervals, against closed forms."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support.pem import coupled_plant, tank

import priorid as pid
from priorid.families.narx.arx import ArxModel
from priorid.model import bands
from priorid.model.plausible import Plausible, ends

NORMAL = np.sort(np.random.default_rng(0).normal(size=199))
LOW, HIGH = NORMAL[4], NORMAL[-5]


@dataclass(frozen=True, eq=False, repr=False)
class Known(ArxModel):
    """A model whose draws are given."""

    given: tuple = ()

    def draws(self, n=200, seed=0):
        return list(self.given) or super(ArxModel, self).draws(n, seed)


def arx(a, b, nk=1, dt=0.5):
    """y(t) = a y(t-1) + .. + b u(t-nk) + .., exactly, and without draws."""
    a, b = np.atleast_1d(a), np.atleast_1d(b)
    signal = np.tile([-1.0, 1.0], 4)
    channels = pid.data.Channels.of(pid.Data(signal, signal, dt))
    lags = pid.data.Lags((a.size,), (b.size,), (nk,))
    theta = np.concatenate([[0.0], a, b])
    return Known(channels, lags, np.ones((1, theta.size), bool), True, theta=theta)


def uncertain(a, b, draws):
    return replace(arx(a, b), given=tuple(arx(*draw) for draw in draws))


def numbers(band):
    return [float(end[0, 0]) for end in band]


@pytest.mark.parametrize(("pole", "nk"), [(0.8, 1), (0.8, 2_001), (0.99995, 4), (0.3, 7)])
def test_a_first_order_lag_has_its_closed_forms(pole, nk):
    info = arx(pole, -3 * (1 - pole), nk).step_info()
    assert info.gain.value == pytest.approx(-3)
    assert info.dead_time.value == 0.5 * (nk - 1)
    expected = 0.5 * (nk - 1 + np.log(0.02) / np.log(pole))
    assert info.settling_time.value == pytest.approx(expected, rel=1e-4, abs=0.08)
    assert not info.has_intervals


def test_random_systems_match_a_plain_simulation():
    rng = np.random.default_rng(1)
    for _ in range(30):
        pair = rng.uniform(0.3, 0.97) * np.exp(1j * rng.uniform(0, 1.5))
        f, b = np.poly([pair, pair.conj(), rng.uniform(-0.5, 0.95)]).real, rng.uniform(0.2, 1, 3)
        nk = int(rng.integers(0, 9))
        model, y = arx(-f[1:], b, nk, None), lfilter([0] * nk + [*b], f, np.ones(2_000))
        info = model.step_info()
        assert info.gain.value == pytest.approx(y[-1])
        last = np.flatnonzero(np.abs(y - y[-1]) > 0.02 * y[-1])[-1]
        assert last <= info.settling_time.value <= last + 1
        assert_allclose(bands.step(Plausible(model), np.ones(1), 300).value[:, 0, 0], y[:300])


def test_small_terms_before_the_true_delay_are_no_part_of_the_response():
    b = [0.002, -0.003, 0.001, 0.002, -0.001, 0.2]
    assert arx(0.9, b, dt=None).step_info().dead_time.value == 5


def test_the_interval_is_that_of_the_draws():
    model = uncertain(0.8, 0.4, [(0.8, 0.4 + 0.01 * z) for z in NORMAL])
    info = model.step_info()
    assert numbers(info.gain) == pytest.approx([2, 2 + 0.05 * LOW, 2 + 0.05 * HIGH])
    assert numbers(info.dead_time) == [0, 0, 0.5]  # It is known to a sample.
    assert model.step_info() is info
    lines = str(model).splitlines()
    assert "95% intervals" in lines[2] and f"2 ({2 + 0.05 * LOW:.3g} to" in lines[4]
    assert "Finding" not in str(model)


def test_the_ends_of_an_interval_enclose_a_further_draw_in_95_percent():
    for count in 39, 79, 199:
        values = np.random.default_rng(0).normal(size=(count + 1, 20_000))
        lower, upper = ends(values[1:])
        assert np.mean((lower < values[0]) & (values[0] < upper)) == pytest.approx(0.95, abs=0.006)


def test_draws_that_do_not_settle_widen_the_intervals():
    draws = [(0.7 + 0.2 * z, 0.4) for z in NORMAL]
    model = uncertain(0.7, 0.4, draws)
    info = model.step_info()
    assert info.behaviour == "may not settle"
    assert numbers(info.gain) == pytest.approx([0.4 / 0.3, 0.4 / (0.3 - 0.2 * LOW), np.inf])
    assert np.isnan(info.settling_time.value) and info.settling_time.upper == np.inf
    assert "does not show that 'y' settles" in str(model) and "or more" in str(model)

    swinging = uncertain(0.7, 0.4, [(0.7, 0.4)] * 190 + [(-1.1, 0.4)] * 9)
    assert numbers(swinging.step_info().gain)[1:] == [-np.inf, np.inf]


@pytest.mark.parametrize("pole", [0.9995, 1.0005])
def test_an_integrator_shows_its_slope_whichever_side_its_pole_fell(pole):
    def plant(p, b):
        return [p + 0.5, -0.5 * p], 0.5 * b

    model = uncertain(*plant(pole, -0.1), [plant(pole + 1e-3 * z, -0.1 + 1e-3 * z) for z in NORMAL])
    info = model.step_info()
    assert info.behaviour == "integrates"
    assert numbers(info.slope) == pytest.approx([-0.2, -0.204, -0.196], abs=1e-3)
    assert np.isnan([info.gain.value, info.settling_time.value]).all()
    assert "integrates: -0.2" in str(model) and "never" in str(model)
    assert "Finding" not in str(model)


def test_exact_integrators_need_no_draws():
    assert arx(1.0, 0.1, 5).step_info().slope.value == pytest.approx(0.2)
    double = arx([2.0, -1.0], 0.1)
    assert np.isnan(double.step_info().slope.value) and "never" in str(double)


def test_an_unstable_plant_says_so():
    model = uncertain(1.05, 0.4, [(1.05 + 0.005 * z, 0.4) for z in NORMAL])
    info = model.step_info()
    poles = 1.05 + 0.005 * np.array([0, HIGH, LOW])
    assert numbers(info.doubling_time) == pytest.approx(0.5 * np.log(2) / np.log(poles), rel=0.01)
    assert info.gain.value == np.inf and np.isnan(info.settling_time.value)
    assert info.dead_time.value == 0
    assert "unstable: runs up" in str(model) and "of 'y' doubles in 7." in str(model)


def test_growing_swings_have_no_sign_to_doubt():
    model = uncertain([1.9, -1.1], 0.4, [([1.9, -1.1 + 0.01 * z], 0.4) for z in NORMAL])
    assert model.step_info().behaviour == "unstable" and "sign" not in str(model)


def test_a_nonlinear_draw_without_a_rest_widens_the_intervals(monkeypatch):
    model = pid.PolynomialNARX(1, 1, terms="all", saturate=None).fit(tank())
    lost = model.with_theta(np.array([1.0, 0.5, 0.5, 1.0, 0.0, 0.0]))  # z = 1 + z / 2 + z^2
    for count, end in (4, model.linearize().gain.item()), (5, np.inf):
        draws = [lost] * count + [model.with_theta(model.theta)] * (199 - count)
        monkeypatch.setattr(type(model), "draws", lambda *_, draws=draws: draws)
        assert replace(model).step_info().gain.upper == pytest.approx(end)


def test_an_uncertain_sign_is_a_finding_beside_those_of_the_fit():
    model = uncertain(0.8, 0.01, [(0.8, 0.01 + 0.01 * z) for z in NORMAL])
    model = replace(model, findings=("There is <feedback>.",))
    shown = json.loads(json.dumps(model.summary().as_json(), allow_nan=False))
    assert "whether 'y' rises or falls with 'u'" in shown["findings"][0]
    assert shown["responses"][0]["dead_time"] == {"value": None, "interval": [0, None]}
    assert shown["findings"][1] == "There is <feedback>."
    assert shown["responses"][0]["gain"]["interval"][0] == pytest.approx(0.05 + 0.05 * LOW)
    assert str(model).index("Finding: There is") < str(model).index("sample time")
    assert "There is &lt;feedback&gt;." in model._repr_html_()


def test_each_output_is_judged_by_the_poles_that_reach_it():
    def motor(x, u, p):
        return [x.speed, (p.gain * u[0] - x.speed) / 2], [x.angle, x.speed]

    u = np.repeat(np.random.default_rng(0).normal(size=12), 5)
    speed = lfilter([0, 3 * (1 - np.exp(-0.5))], [1, -np.exp(-0.5)], u)
    angle = 3 * (np.cumsum(u) - u) - 2 * speed
    structure = pid.GreyBox(motor, {"angle": 0.0, "speed": 0.0}, {"gain": 1.0})
    info = structure.fit(pid.Data(u, np.column_stack([angle, speed]), dt=1.0)).step_info()
    assert info.behaviour.ravel().tolist() == ["integrates", "settles"]
    assert [info.slope.value[0, 0], info.gain.value[1, 0]] == pytest.approx([3, 3], rel=1e-3)


@pytest.mark.parametrize(
    "structure",
    [
        pid.ARX([2, 0], [1, 2], [0, 3]),
        pid.PolynomialNARX(1, 1, [1, 2]),
        pid.StateSpace(2, nk=[0, 3]),
        pid.HammersteinWiener(1, [1, 2], input_bends=1, output_bends=0),
        pid.ProcessModel(max_delay=4),
    ],
    ids=str,
)
def test_every_family_agrees_with_its_linearisation(structure):
    model = structure.fit(coupled_plant(150), horizon=20, max_iterations=3).bare()
    point, own = model.linearize(), Plausible(model, drawn=False).system
    assert_allclose(model.step_info().gain.value, point.gain, rtol=1e-6)
    assert_allclose(own.step_response(40), point.step_response(40), rtol=1e-6, atol=1e-12)
    angles = np.array([0.1, 2.0])
    assert_allclose(own.frequency_response(angles), point.frequency_response(angles), rtol=1e-6)


def test_an_average_has_the_mean_of_its_members_gains():
    data = tank()
    members = [pid.PolynomialNARX(1, 1).fit(data), pid.DWO(1, 1, 1, Q=0.3, sigma=0.05).fit(data)]
    model = pid.Average.of(members, [3, 1])
    assert_allclose(model.step_info().gain.value, model.linearize().gain, rtol=1e-6)
    assert not pid.Average.of([arx(0.8, 0.4), arx(0.7, 0.4)]).step_info().has_intervals


@pytest.mark.slow
def test_intervals_of_fits_cover_the_plant():
    truth, covered = [2, np.log(0.02) / np.log(0.8) + 2, 2], []
    for seed in range(20):
        u, e = np.random.default_rng(seed).normal(size=(2, 150))
        y = lfilter([0, 0, 0, 0.4], [1, -0.8], u) + lfilter([0.1], [1, -0.8], e)
        info = pid.ARX(1, 4).fit(pid.Data(u, y)).step_info()
        _, lower, upper = np.squeeze([info.gain, info.settling_time, info.dead_time]).T
        covered.append((lower <= truth) & (truth <= upper))
    assert (np.mean(covered, axis=0) >= 0.85).all()


def test_a_process_model_gives_its_own_dead_time():
    u = np.repeat(np.random.default_rng(0).normal(size=10), 30)
    a, late = np.exp(-1 / 8), np.exp(-0.6 / 8)
    y = lfilter([0, 0, 0, 0, 1 - late, late - a], [1, -a], u)
    for structure in pid.ProcessModel(), pid.TransferFunction(1, 0):
        info = structure.fit(pid.Data(u, y, dt=2.0), noise=None).bare().step_info()
        assert info.dead_time.value == pytest.approx(6.8, abs=1e-3)


def test_printing_never_fails_and_a_title_costs_nothing():
    calls = []

    def fragile(r):
        if calls:
            calls.append(1)
            raise RuntimeError("The licence has expired.")
        return r["u(t-1)"] ** 2

    model = pid.BasisNARX(1, 1, basis={"square": fragile}).fit(tank())
    calls.append(1)
    assert (model.title, model.summary().title, calls) == ("BasisNARX", "BasisNARX", [1])
    assert "could not be found. The licence has expired." in str(model)
    assert "gain" not in str(pid.ARX(2).fit(pid.Data(y=tank().y)))


def test_bands_match_the_closed_forms_of_their_draws():
    model = uncertain(0.8, 0.4, [(0.8, 0.4 + 0.01 * z) for z in NORMAL])
    plausible, shares = Plausible(model), 1 + np.array([[0], [LOW], [HIGH]]) / 40
    step = bands.step(plausible, np.ones(1), 20)
    assert_allclose(np.squeeze(step), shares * 2 * (1 - 0.8 ** np.arange(20)))
    angles = np.array([0.01, 0.3, 3.0])
    gain, phase = bands.frequency(plausible, angles)
    response = 0.4 / (np.exp(1j * angles) - 0.8)
    assert_allclose(np.squeeze(gain), shares * np.abs(response))
    assert_allclose(np.squeeze(phase), [np.degrees(np.angle(response))] * 3)
    curve = bands.static(plausible, model.static_curve())
    assert_allclose(np.squeeze(curve)[:, -1], 2 * shares[:, 0])
    assert_allclose(bands.poles(plausible)[1], [0.8] * 199)


def test_the_phase_of_a_long_delay_is_not_wrapped():
    angles = np.geomspace(1e-3, 3, 50)
    phase = bands.frequency(Plausible(arx(0.0, 1.0, 500)), angles)[1].value
    assert_allclose(phase.ravel(), -np.degrees(500 * angles))


def test_unstable_draws_open_the_band_of_a_static_curve():
    model = uncertain(0.7, 0.4, [(0.7 + 0.2 * z, 0.4) for z in NORMAL])
    curve = bands.static(Plausible(model), model.static_curve())
    assert (curve.lower == -np.inf).all() and (curve.upper == np.inf).all()

"""Process models, against continuous plants that SciPy simulates on a finer grid."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import cont2discrete, lfilter

import priorid as pid

pytestmark = pytest.mark.slow

DT, FINE = 0.5, 4


def response(u, Kp, Td=0.0, Tz=0.0, Tw=0.0, Zeta=0.0, integrator=False, **lags):
    """From rest at zero. The dead time is a whole number of fine steps."""
    below = np.polymul([Tw**2, 2 * Zeta * Tw, 1], [1, 0] if integrator else [1])
    for lag in lags.values():
        below = np.polymul(below, [lag, 1])
    b, a = [Kp], [1]
    if len(below) > 1:
        (b,), a, _ = cont2discrete((np.trim_zeros([Kp * Tz, Kp], "f"), below), DT / FINE)
    fine = np.pad(np.repeat(u, FINE), (round(Td / DT * FINE), 0))
    return lfilter(b, a, fine)[: FINE * len(u) : FINE]


def steps(seed, samples=700):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, samples), 7)[:samples]


def noisy(y, noise, seed=0):
    return y + noise * np.random.default_rng(seed).normal(size=np.shape(y))


FORMS = [
    ({}, {"Kp": -2, "Tp1": 6, "Td": 11.375}),
    ({}, {"Kp": 2, "Tp1": 0.4, "Td": 0.125}),
    ({"delay": False}, {"Kp": 300, "Tp1": 40}),
    ({"poles": 2}, {"Kp": 1, "Tp1": 8, "Tp2": 2, "Td": 3.25}),
    ({"poles": 2, "zero": True}, {"Kp": 1, "Tp1": 8, "Tp2": 2, "Tz": -4, "Td": 1.625}),
    ({"poles": 3}, {"Kp": 1, "Tp1": 9, "Tp2": 4, "Tp3": 1.5, "Td": 2.125}),
    ({"poles": 2, "resonant": True}, {"Kp": 3, "Tw": 2, "Zeta": 0.15, "Td": 4.75}),
    ({"poles": 3, "resonant": True}, {"Kp": 3, "Tw": 2, "Zeta": 0.3, "Tp3": 5, "Td": 0.75}),
    ({"integrator": True}, {"Kp": 0.2, "Tp1": 3, "Td": 2.375}),
    ({"poles": 2, "integrator": True}, {"Kp": 9, "Tp1": 1.5, "Tp2": 0.7, "Td": 16.125}),
    ({"poles": 0, "integrator": True}, {"Kp": 0.2, "Td": 5.125}),
    ({"poles": 0, "integrator": True, "zero": True, "delay": False}, {"Kp": 0.2, "Tz": 3}),
    ({"zero": True, "delay": False}, {"Kp": 2, "Tp1": 5, "Tz": 9}),
    ({"poles": 0, "delay": False}, {"Kp": 2}),
]


@pytest.mark.parametrize(("settings", "truth"), FORMS)
def test_exact_data_gives_the_true_parameters(settings, truth, check_jacobian):
    u, integrator = steps(0), settings.get("integrator", False)
    y = response(u, integrator=integrator, **truth)
    data = pid.Data(u + 10, y + 50, DT)[100:]
    # One form shows that exact data does not mislead the choice of a disturbance model.
    model = pid.ProcessModel(**settings).fit(data, noise=None if settings else "auto")
    rest = {"drift": -10 * truth["Kp"]} if integrator else {"constant": 50 - 10 * truth["Kp"]}
    assert dict(model.parameters) == pytest.approx(truth | rest, rel=1e-4)
    assert_allclose(model.simulate(data).y, data.y, atol=1e-5 * y.std())
    check_jacobian(model, model.initial_state(data[:60]), data.u[60])


def test_a_zero_that_nearly_cancels_a_pole_is_found():
    u, truth = steps(3), {"Kp": 1, "Tp1": 13, "Tp2": 1.3, "Tz": 15, "Td": 9.375}
    model = pid.ProcessModel(2, zero=True).fit(pid.Data(u, response(u, **truth), DT)[100:])
    assert dict(model.parameters) == pytest.approx(truth | {"constant": 0}, abs=1e-3)


def test_a_pure_delay_is_found_to_the_sample():
    u = steps(0)
    data = pid.Data(u, noisy(response(u, Kp=2, Td=4.0), 0.01), DT)
    model = pid.ProcessModel(0).fit(data)
    assert 3.5 < model.parameters["Td"] <= 4.0
    assert model.score(data).rmse[0] < 0.011


@pytest.mark.parametrize("at", [3, 40])
def test_one_step_test_is_enough(at):
    u = 1.0 * (np.arange(300) >= at)
    y = noisy(response(u, Kp=2, Tp1=15, Td=20.25), 0.02)
    model = pid.ProcessModel().fit(pid.Data(u + 4, y + 7, DT))
    assert_allclose(
        [model.parameters[name] for name in ("Kp", "Tp1", "Td")], [2, 15, 20.25], rtol=0.03
    )


def test_standard_errors_match_the_scatter():
    u = steps(1, 300)
    y = response(u, Kp=2, Tp1=6, Td=3.25)
    first = pid.ProcessModel().fit(pid.Data(u, noisy(y, 0.05), DT))
    fits = [first.refit(pid.Data(u, noisy(y, 0.05, seed), DT)) for seed in range(1, 31)]
    scatter = np.std([list(fit.parameters.values()) for fit in fits], axis=0)
    assert_allclose(scatter, list(first.standard_errors.values()), rtol=0.35)


@cache
def column():
    """Wood and Berry's distillation column."""
    reflux, steam = steps(1, 1200), steps(2, 1200)
    top = response(reflux, Kp=12.8, Tp1=16.7, Td=1) + response(steam, Kp=-18.9, Tp1=21, Td=3)
    bottom = response(reflux, Kp=6.6, Tp1=10.9, Td=7) + response(steam, Kp=-19.4, Tp1=14.4, Td=3)
    u, y = np.column_stack([reflux, steam]), noisy(np.column_stack([top, bottom]), 0.05)
    data = pid.Data(u, y, DT, inputs=["reflux", "steam"], outputs=["top", "bottom"])
    return pid.ProcessModel().fit(data), data


def test_each_path_of_a_column_is_found(tmp_path):
    model, data = column()
    found = [value for name, value in model.parameters.items() if "constant" not in name]
    assert_allclose(found, [12.8, 16.7, 1, -18.9, 21, 3, 6.6, 10.9, 7, -19.4, 14.4, 3], rtol=0.03)
    assert model.parameters["bottom: reflux: Td"] == pytest.approx(7, abs=0.05)
    assert model.equation(2).startswith("top = 13 exp(-1 s) / (1 + 17 s) reflux - 19 exp(-3 s)")
    model.save(tmp_path / "model")
    loaded = pid.load(tmp_path / "model")
    assert_array_equal(loaded.simulate(data).y, model.simulate(data).y)
    assert_allclose(loaded.refit(data).theta, model.theta, atol=1e-3)


def test_inputs_share_one_integrator():
    inflow, outflow = steps(1), steps(2)
    y = response(inflow, Kp=0.3, Tp1=2, Td=1.25, integrator=True)
    y += response(outflow, Kp=-0.1, Tp1=5, Td=4.125, integrator=True)
    model = pid.ProcessModel(integrator=True).fit(
        pid.Data(np.column_stack([inflow, outflow]), y, DT)[50:]
    )
    assert_allclose(list(model.parameters.values()), [0.3, 2, 1.25, -0.1, 5, 4.125, 0], atol=1e-4)


def test_an_input_that_never_moves_is_reported_and_does_no_harm():
    u = steps(1)
    y = noisy(response(u, Kp=0.3, Tp1=2, Td=1.25, integrator=True), 0.01)
    model = pid.ProcessModel(integrator=True).fit(pid.Data(np.column_stack([u, 0 * u + 3]), y, DT))
    assert model.parameters["u1: Kp"] == pytest.approx(0.3, rel=0.01)
    assert "u2: Kp" in model.report.unidentified


def test_a_what_if_run_starts_at_rest_behind_the_dead_time():
    model = column()[0]
    p, y = model.parameters, model.simulate(u=np.tile([1.0, 2.0], (30, 1)), start="steady").y
    assert_allclose(y[:, 0], p["top: reflux: Kp"] + 2 * p["top: steam: Kp"] + p["top: constant"])


def test_measurements_correct_a_load_that_the_free_run_misses():
    u, load = steps(1), 0.3 * np.cumsum(steps(2)) / 30
    y = response(u, Kp=2, Tp1=6, Td=3.25) + response(load, Kp=1, Tp1=6)
    data = pid.Data(u, noisy(y, 0.005), DT)
    model = pid.ProcessModel().fit(data)
    assert model.predict(data).rmse[0] < 0.3 * model.simulate(data).rmse[0]


def test_limits_and_priors_hold():
    u = steps(0)
    data = pid.Data(u, noisy(response(u, Kp=2, Tp1=6, Td=3.25), 0.05), DT)
    assert pid.ProcessModel(max_delay=2).fit(data).parameters["Td"] == pytest.approx(2)
    model = pid.ProcessModel().fit(data, [pid.StaticGain(2.2), pid.Fixed({"Td": 4.1})])
    assert (model.parameters["Kp"], model.parameters["Td"]) == pytest.approx((2.2, 4.1))


def test_bad_requests_name_their_cause():
    for settings, message in (
        ({"poles": 4}, "limit is 3"),
        ({"resonant": True}, "needs 2 or 3"),
        ({"poles": 0, "zero": True}, "needs a pole"),
        ({"delay": 2.5}, "True or False"),
    ):
        with pytest.raises(pid.SettingError, match=message):
            pid.ProcessModel(**settings)
    model, data = column()
    with pytest.raises(pid.SettingError, match="Decimate"):
        pid.ProcessModel(max_delay=1e6).fit(data)
    for fields in {"longest_delay": 1e12}, {"theta": model.theta * np.nan}, {"scale": np.ones(2)}:
        with pytest.raises(pid.SettingError):
            replace(model, **fields)


def test_a_dead_time_that_rounding_took_below_zero_is_written_as_zero():
    u = np.random.default_rng(0).normal(size=60)
    model = pid.ProcessModel(0).fit(pid.Data(u, 2 * u))
    assert "2 exp(-0 s) u" in model.with_theta(model.theta * [1, 0, 1] - [0, 1e-17, 0]).equation()

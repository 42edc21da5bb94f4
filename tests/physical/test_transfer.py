"""Transfer functions in free runs, against plants that SciPy simulates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import cont2discrete, lfilter, sosfilt, zpk2sos

import priorid as pid

DT, FINE = 0.5, 4
FREE_RUN = {"horizon": "simulation"}


def moves(seed, samples=600, hold=7):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, samples), hold)[:samples]


def noisy(y, noise, seed=0):
    return y + noise * np.random.default_rng(seed).normal(size=np.shape(y))


def held_response(u, b, f, dead_time=0.0):
    """From rest at zero, on a finer grid. The dead time is a whole number of its steps."""
    (above,), below, _ = cont2discrete((b, f), DT / FINE)
    fine = np.pad(np.repeat(u, FINE), (round(dead_time / DT * FINE), 0))
    return lfilter(above, below, fine)[: FINE * len(u) : FINE]


def anywhere(model):
    return np.linspace(-1, 1, model.state_size), model.channels.u.high


def coefficients(model):
    return [value for name, value in model.parameters.items() if not name.endswith("offset")]


@pytest.mark.parametrize(
    ("b", "f", "nk"),
    [
        ([0.4], [1, -0.8], 1),
        ([1, 0.5], [1, -1.5, 0.7], 3),
        ([2, -1, 0.3], [1, -0.5, 0.3], 0),
        ([0.2, 0.1, -0.4, 0.3, 0.5], [1, -0.9], 2),
        ([1, 2, -1], [1], 1),
        ([0.1], [1, 0.6, -0.1, 0.05], 40),
        ([0.05, 0.02], [1, -1.6, 0.6], 1),
    ],
)
def test_exact_data_gives_matlabs_polynomials(b, f, nk, check_jacobian):
    u = moves(0, hold=3)
    data = pid.Data(30 * u + 10, 300 * lfilter([0] * nk + b, f, u) - 50, DT)[100:]
    model = pid.OutputError(len(b), len(f) - 1, nk).fit(data)
    assert_allclose(coefficients(model), [*10 * np.array(b), *f[1:]], atol=1e-6)
    assert_allclose(np.sort(model.poles["y", "u"]), np.sort(np.roots(f) + 0j), atol=1e-6)
    assert model.simulate(data).rmse < 1e-4
    check_jacobian(model, *anywhere(model))


@pytest.mark.parametrize(
    ("b", "f", "dead_time"),
    [
        ([-0.3], [1, 0.2], 11.375),
        ([3.0], [1, 2.0], 0.125),
        ([0.1], [1, 0.1], 55.25),
        ([-0.5, 0.1], [1, 0.6, 0.06], 1.625),
        ([0.7], [1, 0.05, 0.6], 4.75),
        ([0.3, 0.0, 0.2], [1, 0.15, 1.3, 0.08, 0.2], 2.125),
        ([0.06], [1, 0.3, 0.0], 2.375),
        ([0.02], [1, -0.015], 0.875),
        ([2.0, 0.1], [1, 0.2], None),
    ],
)
def test_exact_data_gives_the_continuous_plant(b, f, dead_time, check_jacobian):
    u = moves(0, 700)
    data = pid.Data(u + 10, held_response(u, b, f, dead_time or 0) + 50, DT)[100:]
    structure = pid.TransferFunction(len(f) - 1, len(b) - 1, dead_time is not None)
    model = structure.fit(data, **FREE_RUN)
    truth = [*b, *f[1:], *[dead_time] * structure.delay]
    assert_allclose(coefficients(model), truth, rtol=1e-4, atol=1e-6)
    assert_allclose(np.sort(model.poles["y", "u"]), np.sort(np.roots(f) + 0j), atol=1e-5)
    check_jacobian(model, *anywhere(model))


@pytest.mark.parametrize("speed", [1.0, 0.01])
def test_a_plant_of_order_eight_is_found_however_fast_it_is_sampled(speed):
    pairs = speed * np.array([0.1, 0.35, 0.9, 2.0]) * np.exp(1j * np.arccos(-0.05))
    poles = np.append(pairs, pairs.conj())
    zeros = np.exp(0.6 * poles[[1, 2, 3, 5, 6, 7]])
    u = moves(1, 1_000 if speed == 1 else 8_000, hold=round(speed**-0.8))
    y = sosfilt(zpk2sos(zeros, np.exp(poles), 1.0), np.append(0.0, u[:-1]))
    model = pid.OutputError(7, 8).fit(pid.Data(u, noisy(y / y.std(), 0.01)))
    assert_allclose(np.sort(np.log(model.poles["y", "u"]).imag), np.sort(poles.imag), rtol=0.01)
    assert np.abs(model.theta).max() < 30
    assert np.isfinite(list(model.standard_errors.values())).all()


def test_each_input_has_its_own_polynomials_for_each_output(check_jacobian):
    u = np.column_stack([moves(0), moves(1) + 0.6 * moves(0), moves(2)])
    plants = [
        [([0, 0.4], [1, -0.8]), ([0, 0, 0, 1, 0.5], [1, -1.5, 0.7])],
        [([0, -1], [1, -0.3]), ([0, 0, 0, 0.1, 0.05], [1, -1.6, 0.6])],
    ]
    y = [sum(lfilter(*path, u[:, i]) for i, path in enumerate(row)) for row in plants]
    data = pid.Data(u, np.transpose(y), inputs=["a", "b", "idle"], outputs=["p", "q"])
    model = pid.OutputError({"a": 1, "b": 2, "idle": 0}, [1, 2, 0], [1, 3, 0]).fit(data[50:])
    truth = [0.4, -0.8, 1, 0.5, -1.5, 0.7, -1, -0.3, 0.1, 0.05, -1.6, 0.6]
    assert_allclose(coefficients(model), truth, atol=1e-6)
    assert model.parameters["q: b: f2"] == pytest.approx(0.6)
    check_jacobian(model, *anywhere(model))


def test_each_input_has_its_own_dead_time():
    u = np.column_stack([moves(0), moves(1, hold=11)])
    y = held_response(u[:, 0], [0.3], [1, 0.3], 20.25)
    y += held_response(u[:, 1], [-0.5], [1, 0.2, 0.4], 1.875)
    model = pid.TransferFunction([1, 2]).fit(pid.Data(u, noisy(y, 0.01), DT), **FREE_RUN)
    assert_allclose(coefficients(model), [0.3, 0.3, 20.25, -0.5, 0.2, 0.4, 1.875], rtol=0.01)


def test_experiments_and_missing_values_are_used():
    parts = []
    for seed in range(3):
        y = noisy(held_response(u := moves(seed, 400), [0.1], [1, 0.7, 0.1], 3.125), 0.003, seed)
        y[np.arange(400) % 5 > 0] = np.nan
        parts.append(pid.Data(u, y, DT)[50:])
    model = pid.TransferFunction(2).fit(pid.Data.concat(parts), **FREE_RUN)
    assert_allclose(coefficients(model), [0.1, 0.7, 0.1, 3.125], rtol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_poles_that_are_not_needed_do_not_grow(seed):
    u = moves(seed, 500, hold=30)
    y = lfilter([0, 0.1], [1, -0.9], u) + lfilter([1], [1, -0.9], noisy(0 * u, 0.02, seed))
    model = pid.OutputError(3, 3).fit(pid.Data(u, y))
    assert np.abs(model.poles["y", "u"]).max() ** 500 < 2


def test_a_slow_mode_that_only_follows_drift_is_dropped():
    u = moves(2, 500, hold=30)
    y = lfilter([0, 0.1], [1, -0.9], u) + noisy(np.cumsum(noisy(0 * u, 0.02, 2)), 0.02, 2)
    assert pid.OutputError(2, 2).fit(pid.Data(u, y)).linearize().gain == pytest.approx(1, abs=0.3)


def test_the_equation_holds_in_the_users_units():
    u = moves(0)
    data = pid.Data(u + 3, lfilter([0, 0, 2, -1], [1, -0.5], u) + 7)
    model = pid.OutputError(2, 1, 2).fit(data)
    mean_u, mean_y, offset = data.u.mean(), data.y.mean(), model.parameters["offset"]
    assert mean_y + ((2 - 1) * (3 - mean_u) + offset) / (1 - 0.5) == pytest.approx(7)
    assert model.equation(3) == (
        f"y = {mean_y:.3g} + ((2 q^-2 - q^-3) (u - {mean_u:.3g}) {'+-'[offset < 0]} "
        f"{abs(offset):.3g}) / (1 - 0.5 q^-1)"
    )
    assert str(model).startswith("OutputError")

    data = pid.Data(u + 3, held_response(u, [0.06], [1, 0.3, 0], 1.25), DT)
    model = pid.TransferFunction(2).fit(data, [pid.Fixed({"f0": 0})], **FREE_RUN)
    assert 0.06 * (3 - mean_u) + model.parameters["offset"] == pytest.approx(0, abs=1e-8)
    assert "(0.06 exp(-1.25 s) (u - " in model.equation()
    assert "/ (s^2 + 0.3 s " in model.equation()


@pytest.mark.parametrize("structure", [pid.OutputError(2, 2, 3), pid.TransferFunction(2)], ids=str)
def test_priors_hold(structure):
    u = moves(0)
    data = pid.Data(u, noisy(held_response(u, [0.04], [1, 0.5, 0.02], 1.25), 0.05), DT)
    model = structure.fit(data, [pid.StaticGain(2.2), pid.Ridge()], **FREE_RUN)
    assert model.linearize([0]).gain == pytest.approx(2.2)
    model = structure.fit(data, [pid.Stable(0.95)], **FREE_RUN)
    assert np.abs(model.linearize([0]).poles[0]) == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (pid.OutputError(0, 1), "nb is 0; expected at least 1"),
        (pid.OutputError(1, 21), "nf is 21; the limit is 20"),
        (pid.OutputError(1, 1, -1), "nk is -1"),
        (pid.OutputError([1, 2], 1), "one for each input"),
        (pid.TransferFunction(1, 2), "no more zeros than poles"),
        (pid.TransferFunction(1.5), "poles is 1.5"),
    ],
)
def test_bad_orders_are_refused(structure, message):
    with pytest.raises(pid.SettingError, match=message):
        structure.fit(pid.Data(moves(0), moves(1)))

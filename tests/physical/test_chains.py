"""Chains of filters and curves, against plants made with SciPy's filters."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import priorid as pid
from priorid.families.chains.divisions import Roots
from priorid.families.chains.linear import Transfer

pytestmark = pytest.mark.slow

NOISE = 0.01
RESONANT, LAG = ([0, 0.2, 0.1], [1, -1.2, 0.5]), ([0.3], [1, -0.7])


def logged(plant, inputs=1, seed=0, samples=900):
    """Training and test data, both cut from the middle of a run."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=(samples, inputs)), 3, axis=0)[: samples + 50]
    y = np.transpose(plant(*u.T))
    return pid.Data(u[50:], (y + NOISE * rng.normal(size=y.shape))[50:]).split(0.7)


@cache
def saturated():
    train, test = logged(lambda u: np.exp(0.5 * lfilter(*RESONANT, np.clip(u, -1, 0.7))))
    return pid.HammersteinWiener(2).fit(train), train, test


@cache
def sandwich():
    train, test = logged(lambda u: lfilter(*LAG, np.minimum(lfilter(*RESONANT, u), 0.3)))
    return pid.WienerHammerstein(3, bends=2).fit(train), train, test


@cache
def two_by_two():
    def plant(a, b):
        a, b = np.tanh(a), np.roll(b, 3)
        return lfilter(*LAG, a + b), np.tanh(lfilter([0.5], [1, -0.5], a - 0.3 * b))

    train, test = logged(plant, inputs=2)
    return pid.HammersteinWiener(1, [0, 3], input_bends=2, output_bends=2).fit(train), train, test


def test_a_saturation_and_the_poles_behind_it_are_found():
    model, _, test = saturated()
    assert model.score(test).rmse[0] < 1.2 * NOISE
    assert_allclose([model.parameters["a1"], model.parameters["a2"]], [1.2, -0.5], atol=0.02)
    assert 0 < model.standard_errors["a1"] < 0.02
    u = np.linspace(-2, 2, 41)
    assert abs(np.corrcoef(model.curves["u"](u), np.clip(u, -1, 0.7))[0, 1]) > 0.9995


def test_the_poles_are_divided_between_the_right_filters():
    model, _, test = sandwich()
    assert model.score(test).rmse[0] < 1.2 * NOISE
    assert_allclose(np.sort(model.poles["first"]), np.sort(np.roots(RESONANT[1])), atol=0.01)
    assert_allclose(model.poles["second"], [0.7], atol=0.01)


def test_every_proper_division_is_tried_and_multiplies_back():
    poles, zeros = [0.9, 0.2, 0.5 + 0.5j, 0.5 - 0.5j], [-0.5, 2.0]
    whole = Transfer(np.pad(np.poly(zeros), (0, 2))[None, None], np.poly(poles)[None])
    # One pole takes at most one zero: 2 x 3 ways. Two poles, real or the pair, take any: 2 x 4.
    for first, count in (1, 6), (2, 8):
        pairs = Roots.of(whole).divisions(first, np.random.default_rng(0))
        assert len(pairs) == count
        for a, b in pairs:
            for left, right, product in zip(a, b, whole, strict=True):
                assert_allclose(np.convolve(left.flat, right.flat), product.flat, atol=1e-12)


def test_several_channels_with_delays_of_their_own():
    model, _, test = two_by_two()
    assert (model.score(test).rmse < 1.5 * NOISE).all()
    assert_allclose([model.parameters["y1: a1"], model.parameters["y2: a1"]], [0.7, 0.5], atol=0.02)


@pytest.mark.parametrize(
    ("structure", "plant"),
    [
        (pid.HammersteinWiener(2, input_bends=0), lambda u: np.abs(lfilter(*RESONANT, u))),
        (pid.HammersteinWiener(2, output_bends=0), lambda u: lfilter(*RESONANT, np.abs(u))),
        (
            pid.WienerHammerstein((2, 1), bends=1),
            lambda u: lfilter(*LAG, abs(lfilter(*RESONANT, u))),
        ),
    ],
)
def test_an_even_curve_needs_no_help(structure, plant):
    train, test = logged(plant)
    assert structure.fit(train).score(test).rmse[0] < 1.3 * NOISE


def test_parameters_and_curves_are_the_whole_model():
    def through(signal, p, order, prefix=""):
        b = [p[f"{prefix}b{k}"] for k in range(order + 1)]
        return lfilter(b, [1, *(-p[f"{prefix}a{k + 1}"] for k in range(order))], signal)

    model, train, _ = saturated()
    u, curves = np.roll(train.u[:, 0], 1), model.curves
    y = curves["y"](through(curves["u"](u), model.parameters, 2))
    assert_allclose(y[150:], model.simulate(train).y[150:, 0], atol=1e-8)

    model, train, _ = sandwich()
    x = through(np.roll(train.u[:, 0], 1) - train.u.mean(), model.parameters, 2, "first: ")
    y = through(model.curves["middle"](x), model.parameters, 1, "second: ") + train.y.mean()
    assert_allclose(y[150:], model.simulate(train).y[150:, 0], atol=1e-8)


@pytest.mark.parametrize("case", [saturated, sandwich, two_by_two])
def test_jacobian_and_saved_copy(case, check_jacobian, tmp_path):
    model, _, test = case()
    check_jacobian(model, model.initial_state(test[:30]), test.u[30])
    model.bare().save(tmp_path / "model")
    assert_array_equal(pid.load(tmp_path / "model").predict(test, 2).y, model.predict(test, 2).y)


def test_units_and_offsets_do_not_matter():
    model, *parts = sandwich()
    train, test = (pid.Data(1e4 * part.u + 3e5, 1e-6 * part.y - 1e-3) for part in parts)
    y = pid.WienerHammerstein(3, bends=2).fit(train).simulate(test).y
    assert_allclose((y + 1e-3) * 1e6, model.simulate(parts[1]).y, atol=0.1 * NOISE)


def test_gaps_experiments_and_priors():
    _, train, test = saturated()
    u, y = train.u.copy(), train.y.copy()
    u[200], y[50:60] = np.nan, np.nan
    data = pid.Data([u[:400], u[400:]], [y[:400], y[400:]])
    model = pid.HammersteinWiener(2).fit(data, [pid.Fixed({"b2": 0}), pid.Ridge(1e-8)])
    assert abs(model.parameters["b2"]) < 1e-9
    assert model.score(test).rmse[0] < 1.3 * NOISE


def test_the_filters_stay_stable():
    train, _ = logged(lambda u: lfilter([0, 0.01], [1, -1.003], np.tanh(u)), samples=400)
    model = pid.HammersteinWiener(1, input_bends=1, output_bends=0).fit(train, max_iterations=30)
    assert 0.999 < abs(model.poles["y"][0]) < 1


def test_bad_requests_name_their_cause():
    model, train, _ = two_by_two()
    with pytest.raises(pid.DataError, match="2 inputs and 2 outputs"):
        pid.WienerHammerstein().fit(train)
    with pytest.raises(pid.DataError, match="no inputs"):
        pid.HammersteinWiener().fit(pid.Data(y=train.y))
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.HammersteinWiener().fit(train[:4])
    with pytest.raises(pid.SettingError, match='horizon="simulation"'):
        model.refit(train, horizon=1)
    for order in 1, (0, 2), (1, 2, 3), 2.5, 500:
        with pytest.raises(pid.SettingError, match="order is"):
            pid.WienerHammerstein(order)


def test_damaged_fields_are_refused():
    model = two_by_two()[0]
    first, middle, last = model.blocks
    for fields in (
        {"nk": (1,)},
        {"nk": (1, -1)},
        {"nk": (1, 10**9)},
        {"theta": model.theta[1:]},
        {"blocks": (first, middle)},
        {"blocks": (first, replace(middle, inputs=3), last)},
        {"observer_gain": np.zeros((9, 2))},
    ):
        with pytest.raises(pid.SettingError):
            replace(model, **fields)

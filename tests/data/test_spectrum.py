import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import freqz, lfilter

import priorid as pid
from priorid.systems.logs import plant_log

A = [1, -1.5, 0.7]


def response(b, found, a=A):
    return freqz(b, a, found.frequencies * (found.dt or 1))[1]


def test_the_band_holds_the_response_of_two_correlated_inputs():
    rng, held = np.random.default_rng(0), []
    paths = [0, 1, 0.5], [0] * 12 + [-200]
    for _ in range(8):
        u = rng.normal(size=(1000, 2)) @ [[1, 0.006], [0, 0.008]]
        noise = lfilter([1], [1, -0.9], rng.normal(size=1000))
        y = sum(lfilter(b, A, x) for b, x in zip(paths, u.T, strict=True)) + 0.2 * noise
        found = pid.spectrum(pid.Data(u, y + 50, dt=0.1), 0.9)
        true = np.column_stack([response(b, found) for b in paths])
        held.append(np.abs(found.response[:, 0] - true) <= found.radius[:, 0])
    assert 0.83 < np.mean(held) < 0.96 and found.is_clear.mean() > 0.8


def test_the_coherence_is_the_share_of_the_signal():
    u, e = np.random.default_rng(0).normal(size=(2, 20_000))
    found = pid.spectrum(pid.Data(u, np.column_stack([u + e, 3 * u + e, e])))
    assert found.coherence[-15:].mean(axis=0) == pytest.approx([0.5, 0.9, 0], abs=0.02)


def test_a_set_point_takes_the_bias_out_of_a_loop():
    r, v = np.random.default_rng(0).normal(size=(2, 6000))
    closed = [1, -0.8 + 0.6 * 0.5]  # The plant is 0.5 / (z - 0.8), and the controller 0.6.
    y = lfilter([0, 0.3], closed, r) + lfilter([1, -0.8], closed, v)
    u = 0.6 * (r - y)
    with_r, without = pid.spectrum(pid.Data(u, y, r=r)), pid.spectrum(pid.Data(u, y))
    true = response([0, 0.5], with_r, [1, -0.8])
    held = [np.abs(s.response[:, 0, 0] - true) <= s.radius[:, 0, 0] for s in (with_r, without)]
    assert held[0].mean() > 0.88 and with_r.is_clear.any() and not with_r.is_biased
    assert held[1].mean() < 0.5 and without.is_biased and "set point" in str(without)


def test_a_few_steps_with_gaps_and_several_experiments():
    log = plant_log("clean", 3, 2000)
    y = log.data.y.copy()
    y[[100, 101, 1500]], y[900:950] = np.nan, np.nan
    found = pid.spectrum(pid.Data.concat(log.data.with_outputs(y).split(0.7)))
    true, clear = (
        response(log.plant.paths[0].sampled[0], found, log.plant.paths[0].sampled[1]),
        found.is_clear[:, 0, 0],
    )
    assert (
        clear.sum() > 10 and np.median(np.abs(found.response[clear, 0, 0] / true[clear] - 1)) < 0.15
    )


def test_inputs_that_tell_nothing_are_named():
    u = np.random.default_rng(0).normal(size=300)
    found = pid.spectrum(pid.Data(np.column_stack([0 * u, u]), u))
    assert np.isinf(found.radius[..., 0]).all() and "'u1' never moves" in str(found)
    assert np.allclose(found.response[..., 1], 1)
    with pytest.raises(pid.DataError, match="'u' never moves"):
        pid.spectrum(pid.Data(0 * u, u))
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.spectrum(pid.Data(u[:20], u[:20]))


def test_the_plots_lay_it_under_the_model():
    u = np.random.default_rng(0).normal(size=600)
    data = pid.Data(u, lfilter([0] * 8 + [1], A, u), dt=2.0)
    for axes in pid.plot.frequency(pid.ARX(2, 1, 8).fit(data), data=data, ax=Figure())[:, 0]:
        curve, dots = (line.get_data() for line in axes.lines)
        assert dots[1][3:-1] == pytest.approx(np.interp(dots[0][3:-1], *curve), rel=0.1)
    assert pid.plot.spectrum(data, ax=Figure())[2, 0].lines[0].get_ydata().min() > 0.95

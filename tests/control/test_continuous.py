"""From a known system to a model, and from a linearisation back to continuous time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from support.control import linear_log

import priorid as pid

control = pytest.importorskip("control")
SYSTEMS = {
    "lag": ([2], [5, 1]),
    "two lags": ([3], [40, 14, 1]),
    "inverse response": ([-8, 1], [40, 14, 1]),
    "resonant": ([1], [9, 0.6, 1]),
    "integrating": ([0.1], [4, 1, 0]),
    "unstable": ([-1e-4], [8, -1]),
    "three lags": ([1e5], [27, 27, 9, 1]),
}


@pytest.mark.parametrize("name", [*SYSTEMS, "lead"])
@pytest.mark.parametrize("delay", [0, 0.2, 1.5, 7.3])
def test_a_step_is_that_of_the_continuous_system(name, delay):
    system = control.tf(*SYSTEMS.get(name, ([3, 1], [5, 1])))
    model = pid.from_control(system, 0.5, delay=delay)
    fine = control.step_response(system, np.arange(301) / 10).outputs
    expected = np.append(np.zeros(round(10 * delay)), fine)[:300:5]
    run = model.forecast(pid.Data(np.zeros(40), np.zeros(40), 0.5), np.ones(60))
    assert_allclose(run.y[:, 0], expected, atol=1e-8 * np.abs(fine).max())


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("delay", [0, 0.2, 1.5, 37.3])
def test_the_continuous_system_and_its_dead_time_are_found_again(name, delay):
    top, bottom = map(np.array, SYSTEMS[name])
    model = pid.from_control(signal.lti(top, bottom), 0.5, delay=delay)
    found = model.linearize(state=np.zeros(model.state_size)).to_continuous()
    assert found.is_exact.all() and found.delay[0, 0] == pytest.approx(delay, abs=1e-4)
    assert_allclose(found.to_control().num[0][0], top / bottom[0], rtol=1e-4)
    assert_allclose(found.denominators[0][0], bottom / bottom[0], rtol=1e-6, atol=1e-9)


def test_several_channels_keep_their_names_and_dead_times_through_a_file(tmp_path):
    tops, bottoms = [[[1], [2]], [[0], [3, 1]]], [[[5, -1], [5, -1]], [[1], [8, 6, 1]]]
    system = control.tf(tops, bottoms, inputs=["a", "b"], outputs=["p", "q"])
    pid.from_control(system, 1.0, delay={"b": 2.5}).save(tmp_path / "model")
    point = pid.load(tmp_path / "model").linearize()
    assert (np.abs(point.poles) > 1).sum() == 1
    found, w = point.to_continuous(), np.array([0.01, 0.3, 2])
    expected = np.moveaxis(system(1j * w), -1, 0) * np.exp(-1j * w[:, None, None] * [0, 2.5])
    assert_allclose(found.frequency_response(w), expected, atol=1e-7)
    assert found.to_control().output_labels == ["p", "q"] and "exact" in str(found)


def test_an_arx_model_converts_exactly_and_an_fir_model_nearly():
    data, w = linear_log("dead time"), np.array([0.01, 0.1, 0.3])
    exact = pid.ARX(1, 1, 8).fit(data).linearize().to_continuous()
    assert exact.delay[0, 0] == pytest.approx(7)
    assert_allclose(exact.denominators[0][0], [1, -np.log(0.8)])
    near = pid.FIR(nb=35, nk=8).fit(data).linearize().to_continuous()
    assert not near.is_exact.any()
    assert_allclose(near.frequency_response(w), exact.frequency_response(w), rtol=0.02)


def test_a_discrete_system_and_a_static_gain():
    model = pid.from_control(control.tf([0.3, 0.1], [1, -0.6], 2.0), delay=4)
    expected = signal.lfilter([0, 0, 0.3, 0.1], [1, -0.6], np.ones(9))
    assert_allclose(model.linearize().step_response(9)[:, 0, 0], expected, atol=1e-12)
    static = pid.from_control(control.tf(2, 1), 1.0, delay=3).linearize()
    assert_allclose(static.step_response(5)[:, 0, 0], [0, 0, 0, 2, 2])
    assert static.to_continuous().delay[0, 0] == 3


@pytest.mark.parametrize(
    ("system", "settings", "message"),
    [
        (control.tf(1, [1, 1]), {}, "needs dt="),
        (control.tf(1, [1, 0.5], 2.0), {"dt": 1}, "Leave dt out"),
        (control.tf(1, [1, 0.5], 2.0), {"delay": 1}, "whole samples"),
        (control.tf([1, 0, 0], [1, 1]), {"dt": 1}, "no state-space form"),
        (control.tf(1, [1, 1]), {"dt": 1, "u_scale": 0}, "expected numbers > 0"),
        (control.tf(1, [1, 1]), {"dt": 1, "delay": -1}, "delay is -1"),
        ("1/s", {"dt": 1}, "expected a transfer function"),
    ],
)
def test_what_is_no_model_is_refused(system, settings, message):
    with pytest.raises(pid.SettingError, match=message):
        pid.from_control(system, **settings)

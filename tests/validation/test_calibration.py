import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid
from priorid.model.calibration import with_previous_row
from priorid.validation import calibrated


def plant(seed, samples, pole=0.9, amplitude=1.0, noise=0.2):
    rng = np.random.default_rng(seed)
    u = amplitude * rng.uniform(-1, 1, samples)
    drive = np.r_[0, u[:-1]] + noise * rng.normal(size=samples)
    return pid.Data(u, lfilter([1], [1, -pole], drive))


@pytest.mark.parametrize("horizon", [1, 3, None])
@pytest.mark.parametrize("level", [0.6, 0.95])
def test_bands_have_the_width_of_the_true_error(horizon, level):
    model, test = pid.ARX(1, 1, 1).fit(plant(0, 8_000)), plant(1, 8_000, amplitude=0.5)
    run = model.simulate(test) if horizon is None else model.predict(test, horizon)
    lower, upper = interval = run.interval(level)
    spread = 0.2 * np.sqrt((1 - 0.81 ** (horizon or np.inf)) / (1 - 0.81))
    assert interval.kind == "calibrated"
    assert np.median(upper - run.y) == pytest.approx({0.6: 0.842, 0.95: 1.96}[level] * spread, 0.1)
    assert np.mean((lower <= test.y) & (test.y <= upper)) == pytest.approx(level, abs=0.04)


def test_a_forecast_starts_narrow():
    data = plant(0, 4_000)
    lower, upper = pid.ARX(1, 1, 1).fit(data).forecast(data, np.zeros(100)).interval()
    assert (upper - lower)[0] < 0.5 * (upper - lower)[-1]


def test_steps_outside_the_data_are_flagged_and_widen_even_a_band_of_zero():
    data = plant(0, 1_000, pole=0.3, noise=0.0)
    u = np.zeros(60)
    u[20], u[40] = 3.0, 30.0
    run = pid.ARX(1, 1, 1).fit(data).simulate(u=u)
    assert not run.outside[:20].any()
    assert run.outside[20] == pytest.approx((3 - data.u.max()) / data.u.std(), rel=0.01)
    width = np.diff(run.interval(), axis=0).ravel()
    assert width[10] < 1e-9 < 0.1 < width[20] < width[40]


def test_a_level_between_those_of_a_binary_input_is_outside(tmp_path):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([0.0, 10.0], 300), 4)
    data = pid.Data(u, lfilter([0, 0.3], [1, -0.7], u) + 0.1 * rng.normal(size=u.size))
    pid.ARX(1, 1, 1).fit(data).save(tmp_path / "m")
    model = pid.load(tmp_path / "m")
    seen, between = model.simulate(u=u[::-1]), model.simulate(u=np.full(u.size, 5.0))
    assert np.mean(seen.outside > 0) < 0.02
    assert between.outside == pytest.approx(5 / u.std(), abs=0.3)
    widths = [np.median(np.diff(run.interval(), axis=0)) for run in (seen, between)]
    assert widths[1] > 1.7 * widths[0]


def test_data_too_short_to_calibrate_on_still_gives_a_model_that_saves(tmp_path):
    data = plant(0, 8)
    pid.ARX(1, 5, 1).fit(data).save(tmp_path / "m")
    run = pid.load(tmp_path / "m").simulate(data)
    assert list(run.columns()) == ["y_sim"]
    with pytest.raises(pid.DataError, match="too short"):
        run.interval()


@pytest.mark.parametrize("every", [2, 7])
@pytest.mark.slow
def test_an_output_that_is_seldom_measured_gets_the_same_bands(every):
    full, test = plant(0, 4_000, pole=0.7), plant(1, 2_000, pole=0.7, amplitude=0.5)
    sparse = pid.Data(full.u, np.where(np.arange(4_000) % every, np.nan, full.y[:, 0]))
    run = pid.StateSpace(1).fit(sparse).simulate(test)
    spread = 0.2 / np.sqrt(1 - 0.7**2)
    assert np.median(run.interval()[1] - run.y) == pytest.approx(1.96 * spread, rel=0.15)
    assert np.mean(run.outside > 0) < 0.02


def test_a_model_of_inputs_alone_needs_no_measured_history():
    full = plant(0, 2_000, pole=0.0)
    sparse = pid.Data(full.u, np.where(np.arange(2_000) % 3, np.nan, full.y[:, 0]))
    run = pid.ARX(0, 4).fit(sparse).simulate(full)
    assert np.median(run.interval()[1] - run.y) == pytest.approx(1.96 * 0.2, rel=0.15)


def test_a_long_record_is_refitted_in_excerpt_and_enveloped_whole():
    data, sizes = plant(0, 1_000_000), []
    model = pid.ARX(1, 1, 1).fit(data)
    model = calibrated(model, lambda part: sizes.append(len(part)) or model.refitted(part), data)
    run = model.predict(data)
    assert np.median(run.interval()[1] - run.y) == pytest.approx(1.96 * 0.2, rel=0.03)
    assert max(sizes) < 200_000
    assert not model.calibration.value.envelope.distance(with_previous_row(data.u, data.y)).any()

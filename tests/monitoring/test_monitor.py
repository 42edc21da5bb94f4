import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import priorid as pid
from priorid.systems import MIXER
from priorid.systems.logs import Change, plant_log

pytestmark = pytest.mark.slow

ONSET = 300


def log(seed, *, gain=1.0, delay=0, pole=0.8, load=0.0, reach=1.0, rows=700):
    """A lag behind a dead time of 3, which saturates beyond 1.1. All changes come at the onset."""
    u = pid.signals.steps(rows, -reach, reach, 30, seed=seed)[:, 0]

    def response(gain, delay, pole):
        return lfilter([0] * (4 + delay) + [gain * (1 - pole)], [1, -pole], np.clip(u, -1.1, 1.1))

    y = np.where(np.arange(rows) < ONSET, response(1, 0, 0.8), response(gain, delay, pole) + load)
    return pid.Data(u, 5 + y + 0.03 * np.random.default_rng(seed).normal(size=rows), dt=2.0)


@pytest.fixture(scope="module")
def model():
    return pid.OutputError(1, 1, 4).fit(log(0))


@pytest.mark.parametrize("seed", range(1, 4))
def test_an_unchanged_plant_raises_no_alarm(model, seed):
    verdict = pid.monitor(model, log(seed))
    assert (verdict.status, verdict.row, verdict.changes) == ("unchanged", None, ())
    assert 0.9 < verdict.gain.lower[0, 0] < 1 < verdict.gain.upper[0, 0] < 1.1


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"gain": 0.7}, ("gain",)),
        ({"gain": 1.3}, ("gain",)),
        ({"delay": 4}, ("dead time",)),
        ({"delay": -3}, ("dead time",)),
        ({"gain": 1.5, "delay": 7}, ("gain", "dead time")),
        ({"pole": 0.95}, ("dynamics",)),
    ],
)
def test_a_change_is_named_dated_and_measured(model, change, kinds):
    verdict = pid.monitor(model, log(1, **change))
    (found,) = verdict.changes
    assert verdict.changed and found.kinds == kinds and abs(verdict.time - 2 * ONSET) < 60
    if "pole" not in change:
        assert found.gain == pytest.approx(change.get("gain", 1), abs=0.05)
        assert found.dead_time == 2 * change.get("delay", 0)


def test_a_change_within_the_tolerance_is_no_alarm(model):
    assert not pid.monitor(model, log(1, gain=1.05)).changed
    assert pid.monitor(model, log(1, gain=1.05), tolerance=0.02).changed


def test_a_load_is_only_a_disturbance(model):
    verdict = pid.monitor(model, log(1, load=0.6))
    assert verdict.status == "disturbance" and abs(verdict.row - ONSET) < 10


def test_leaving_the_training_data_is_no_change(model):
    verdict = pid.monitor(model, log(1, reach=2.0))
    assert verdict.status == "outside" and verdict.outside.mean() > 0.3


def test_gaps_bad_readings_and_several_experiments(model):
    def spoiled(data):
        u, y = data.u.copy(), data.y.copy()
        u[150:170], y[:3], y[400:440], y[[50, 500]] = np.nan, np.nan, np.nan, 50
        return pid.Data.concat([log(5, rows=200), pid.Data(u, y, 2.0)])

    assert pid.monitor(model, spoiled(log(1))).status == "unchanged"
    verdict = pid.monitor(model, spoiled(log(1, gain=0.7)))
    assert verdict.changed and abs(verdict.row - 200 - ONSET) < 30


def test_a_long_log_is_judged_in_pieces(model):
    data = pid.Data.concat([log(1, rows=8000), log(2, gain=1.3, rows=2000)])
    verdict = pid.monitor(model, data)
    assert abs(verdict.row - 8000 - ONSET) < 100 and np.isnan(verdict.errors).mean() < 0.02


def test_loaded_models_averages_and_dwo(model, tmp_path):
    model.save(tmp_path / "m.priorid")
    dwo = pid.DWO(2, 2, 4, Q=0.01, sigma=0.04, anchor=None).fit(log(0))
    for each in pid.load(tmp_path / "m.priorid"), dwo, pid.Average.of([model, dwo]):
        assert not pid.monitor(each, log(1)).changed
        assert pid.monitor(each, log(1, gain=0.6)).changes[0].kinds == ("gain",)


def test_the_path_that_changed_is_named():
    model = pid.PolynomialNARX(1, 1).fit(MIXER.experiment(400), horizon="simulation")
    new = MIXER.experiment(500, seed=1)
    level = new.y[:, :1]
    sensed = np.where(np.arange(500)[:, None] < 200, level, 1.3 + 1.4 * (level - 1.3))
    assert not pid.monitor(model, new).changed
    verdict = pid.monitor(model, new.with_outputs(np.hstack([sensed, new.y[:, 1:]])))
    assert verdict.changes[0].output == "level"


def test_an_unstable_plant_under_control():
    same, changed = (plant_log("unstable-loop", 1, 1600, Change(1000, g)) for g in (1, 1.3))
    assert np.array_equal(same.data.y[:1000], changed.data.y[:1000])
    model = pid.StateSpace(*same.state_space).fit(same.data[:800])
    assert not pid.monitor(model, same.data[800:]).changed
    assert pid.monitor(model, changed.data[800:]).changes[0].gain == pytest.approx(1.3, abs=0.1)


def test_sample_by_sample_an_alarm_comes_soon_and_stays(model):
    data, watch = log(1, gain=0.7), pid.monitor(model, window=300)
    statuses = [watch.update(u, y).status for u, y in zip(data.u, data.y, strict=True)]
    assert statuses[0] == "unknown" and statuses[ONSET] == "unchanged"
    assert ONSET < statuses.index("changed") < ONSET + 120
    for _ in range(400):
        verdict = watch.update({"u": 0.0}, {"y": 5.0})
    assert verdict.changed and abs(verdict.row - ONSET) < 30
    watch.reset()
    assert watch.update(0.0, np.nan).status == "unknown"


def test_bad_requests_are_named(model):
    with pytest.raises(pid.DataError, match="No input moves"):
        pid.monitor(model, pid.Data(np.zeros(200), np.ones(200)))
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.monitor(model, log(1)[:45])
    with pytest.raises(pid.SettingError, match="tolerance"):
        pid.monitor(model, log(1), tolerance=10)
    with pytest.raises(pid.SettingError, match="is a Data"):
        pid.monitor(log(1))
    with pytest.raises(pid.DataError, match="infinite"):
        pid.monitor(model).update(np.inf, 0)


def test_the_plot_marks_the_change(model):
    verdict = pid.monitor(model, log(1, gain=0.7, reach=1.1))
    (axes,) = pid.plot.verdict(verdict, ax=Figure())
    assert axes.lines[-1].get_xdata()[0] == verdict.time and "0.7" in str(verdict)

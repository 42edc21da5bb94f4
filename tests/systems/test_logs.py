import numpy as np
import pytest
from scipy import signal

import priorid as pid
from priorid.systems.logs import KINDS, plant_log
from priorid.systems.paths import Path


@pytest.mark.parametrize("delay", [0.0, 3.0, 2.25])
@pytest.mark.parametrize(
    ("factors", "below"),
    [
        ({"lags": (5.0,)}, [5, 1]),
        ({"lags": (-20.0, 2.0)}, [-40, -18, 1]),
        ({"lags": (4.0,), "integrator": True, "zero": -2.0}, [4, 1, 0]),
        ({"lags": (2.0,), "pair": (3.0, 0.5), "zero": 4.0}, [18, 15, 5, 1]),
    ],
)
def test_a_path_samples_its_continuous_step_response(factors, below, delay):
    path = Path(-1.5, delay=delay, **factors)
    above = np.trim_zeros([-1.5 * path.zero, -1.5], "f")
    fine = signal.step((above, below), T=np.arange(160) / 4)[1]
    expected = np.append(np.zeros(int(4 * delay)), fine)[:160:4]
    np.testing.assert_allclose(path.response(np.ones(40)), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["clean", "faults", "correlated"])
def test_the_true_plant_leaves_only_the_noise(kind):
    logs = [log for seed in range(40) if (log := plant_log(kind, seed)).starts_at_rest]
    assert {log.is_linear for log in logs} == {True, False}
    for log in logs:
        errors = (log.data.y[:, 0] - log.plant.response(log.data.u)) / log.disturbance.noise
        assert errors[~(log.outliers | log.frozen)].std() == pytest.approx(1, abs=0.1)
        assert (log.outliers.sum() >= 36 and log.frozen.sum() >= 36) == (kind == "faults")
        slopes = [log.plant.step(log.level, i, 1e-6, 3_000)[-1] for i in range(len(log.gains))]
        np.testing.assert_allclose(np.array(slopes) / 1e-6, log.gains, rtol=1e-4)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.endswith("loop")])
def test_loops_stay_near_their_set_points(kind):
    assert not plant_log(kind, 1).data.setpoints
    for seed in range(0, 16, 2):
        data = plant_log(kind, seed).data
        assert np.abs(data.y - data.r).max() < 3 * np.ptp(data.r)


def test_a_model_that_expresses_the_plant_has_its_step():
    log = next(
        log
        for seed in range(50)
        if (log := plant_log("clean", seed)).is_linear and log.order == 1 and log.delay < 10
    )
    assert log.step_error(log.plant) == 0
    assert log.step_error(pid.ProcessModel(**log.process_model).fit(log.data)) < 0.03
    assert log.step_error(pid.StateSpace(*log.state_space).fit(log.data)) < 0.03


@pytest.mark.parametrize("kind", ["integrating-loop", "unstable-loop"])
def test_a_plant_that_never_settles_is_scored_too(kind):
    log = next(log for seed in range(50) if (log := plant_log(kind, seed)).is_linear)
    b, a = log.plant.paths[0].sampled
    u = log.plant.u0 + np.random.default_rng(0).normal(size=(80, 1))
    nk = np.flatnonzero(b)[0].item()
    exact = pid.ARX(len(a) - 1, len(b) - nk, nk).fit(pid.Data(u, log.plant.response(u)))
    assert log.step_error(exact) < 1e-3


def test_an_unknown_kind_is_refused():
    with pytest.raises(pid.SettingError, match="expected one of clean"):
        plant_log("dirty", 0)

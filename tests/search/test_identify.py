import os
import signal
import time

import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid
from priorid import progress
from priorid.search import peaks, run_batch, training
from priorid.search.arena import Arena
from priorid.search.peaks import is_rich, peak_folds
from priorid.search.ranking import weights
from priorid.search.training import Trained, Trainer

pytestmark = pytest.mark.slow

QUICK = {"effort": 0.02, "workers": 1}


def plant(rows, seed=0, curve=np.tanh, delay=1, noise=0.02):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-2, 2, rows), 3)[:rows]
    y = lfilter([0] * delay + [0.3, 0.2], [1, -1.1, 0.45], curve(u))
    return pid.Data(u, y + noise * rng.normal(size=rows))


def straight(u):
    return u


@pytest.fixture(scope="module")
def model():
    return pid.identify(plant(200), effort=0.4, workers=1)


def test_a_nonlinear_plant_is_found_and_explained(model):
    test = plant(1000, seed=1)
    assert model.score(test, init=10).rmse < 0.035
    assert model.simplest.is_linear
    assert model.simplest.score(test).rmse > 0.1
    rows = model.leaderboard.records()
    assert sum(row["weight"] or 0 for row in rows) == pytest.approx(1, abs=0.02)
    assert "best linear model" in str(model)
    lower, upper = model.simulate(test, init=10).interval(0.9)
    assert np.mean(((lower <= test.y) & (test.y <= upper))[10:]) > 0.85
    assert np.median(upper - lower) < 0.3


def test_saving(model, tmp_path):
    model.save(tmp_path / "plant.priorid")
    loaded, test = pid.load(tmp_path / "plant.priorid"), plant(100, seed=1)
    assert np.array_equal(loaded.simulate(test).y, model.simulate(test).y)
    assert str(loaded) == str(model)


@pytest.mark.parametrize("delay", [0, 1, 15])
def test_delay_and_feed_through_are_found(delay):
    train, test = (plant(300, seed, straight, delay, noise=0) for seed in (0, 1))
    assert pid.identify(train, **QUICK).score(test).nrmse < 1e-5


def test_max_history_holds():
    assert pid.identify(plant(300, delay=6), max_history=3, **QUICK).history <= 3


def test_priors_are_honoured_or_named():
    data = plant(200, curve=straight)
    model = pid.identify(data, [pid.StaticGain(2.0)], effort=0.1, workers=1)
    assert model.steady_state(1.0)[0] - model.steady_state(0.0)[0] == pytest.approx(2, abs=1e-6)
    with pytest.raises(pid.PrioridError, match="no input .valve"):
        pid.identify(data, [pid.StaticGain(2.0, input="valve")], **QUICK)


def awkward_logs():
    data, rng = plant(240, curve=straight), np.random.default_rng(0)
    u, y = data.u.copy(), data.y.copy()
    u[100], y[5::31], y[150:160] = np.nan, np.nan, np.nan
    yield "gaps", pid.Data(u, y), data, 0.1
    yield (
        "laboratory",
        pid.Data(data.u, np.where(np.arange(240) % 5, np.nan, data.y[:, 0])),
        data,
        0.1,
    )
    yield "experiments", pid.Data.concat(data[a : a + 24] for a in range(0, 240, 24)), data, 0.1
    yield "short", data[:20], data, 0.3
    wide = pid.Data(np.c_[data.u, np.ones(240)], np.c_[data.y, np.full(240, 7.0), -data.y])
    yield "constant channels", wide, wide, 0.1
    total = pid.Data(data.u, np.cumsum(plant(240, curve=straight, noise=0).y))
    yield "integrator", total, total, 0.05
    huge = pid.Data(1e-9 * data.u, 1e12 + 1e9 * data.y)
    yield "units", huge, huge, 0.1
    noise = pid.Data(data.u, rng.normal(size=240))
    yield "no relation", noise, noise, 1.05


@pytest.mark.parametrize("case", list(awkward_logs()), ids=lambda case: case[0])
def test_awkward_logs(case):
    _, train, test, limit = case
    assert np.nanmax(pid.identify(train, **QUICK).score(test).nrmse) < limit


def test_a_time_series():
    y = lfilter([1], [1, -1.6, 0.9], np.random.default_rng(0).normal(size=900))
    train, test = pid.Data(y=y).split(400)
    assert pid.identify(train, **QUICK).predict(test).rmse < 1.1


def test_bad_arguments():
    for settings in ({"effort": 0}, {"time_limit": -1}, {"seed": 0.5}, {"workers": 0}):
        with pytest.raises(pid.SettingError, match=next(iter(settings))):
            pid.identify(plant(100), **settings)
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.identify(plant(2), **QUICK)


def test_a_failing_family_does_not_stop_the_search(monkeypatch):
    def fail(*_):
        raise ZeroDivisionError("out of luck")

    monkeypatch.setattr(pid.StateSpace, "search_start", fail)
    model = pid.identify(plant(100), effort=0.1, workers=1)
    assert "failed: out of luck" in str(model.leaderboard)


def test_a_refit_that_does_harm_is_not_used(monkeypatch):
    def harmful(self, model, data):
        return Trained(model.with_theta(3 * model.theta))

    data = plant(200, curve=straight)
    monkeypatch.setattr(Trainer, "refitted", harmful)
    assert pid.identify(data, **QUICK).score(data).nrmse < 0.1


def test_ctrl_c_and_the_time_limit_give_the_best_so_far():
    data, reports = plant(200, curve=straight), []

    def interrupt(task, *_):
        reports.append(task)
        if len(reports) == 6:
            raise KeyboardInterrupt

    with progress.listening(interrupt):
        model = pid.identify(data, workers=1)
    assert len(model.entries) == 6
    assert "interrupted" in str(model)
    assert model.score(data).nrmse < 0.2
    model = pid.identify(data, time_limit=1e-3, workers=1)
    assert "time limit" in str(model)
    assert len(model.entries) == 1


def test_weights_fall_with_the_fourth_power_of_the_error():
    shares = weights(np.log([[1.0, 2.0], [2.0, 2.0]]), sharpness=4)
    assert shares == pytest.approx(np.array([[16 / 17, 0.5], [1 / 17, 0.5]]))


def test_a_model_that_chatters_under_a_held_input_is_marked_down():
    def plant(u, chatter):
        y = lfilter([0, 0.3], [1, -0.7], u) + lfilter([0, chatter, -chatter], [1, 0.99], u)
        return pid.Data(u, y)

    noise = np.random.default_rng(0).normal(size=400)
    arena = Arena.of(plant(np.sin(np.arange(400) / 20), 0.0), (), 3, 0)
    calm, nervous = (pid.ARX(2, 3).fit(plant(noise, chatter)) for chatter in (0.0, 0.05))
    assert arena.errors(nervous, arena.whole) < 0.01
    assert arena.overall_errors(nervous) > 0.05
    assert arena.overall_errors(calm) < 1e-4


def test_a_record_is_rich_if_it_is_long_and_soon_forgets():
    data = plant(24_000)
    slow = lfilter([1], [1, -0.99], data.y, axis=0)
    assert is_rich(data)
    assert not is_rich(data[:20_000])
    assert not is_rich(pid.Data(data.u, np.hstack([data.y, slow])))


def test_the_largest_swings_are_held_out():
    rng = np.random.default_rng(0)
    y, y[300::700] = rng.normal(size=24_000), np.nan
    folds = peak_folds(pid.Data(np.arange(24_000), y), 8_000, 10, 10)
    (first, calm), (second, _) = (fold.train.stacked() for fold in folds)
    scored, wild = folds[0].test.stacked()
    rows = np.vstack([first, second, scored])
    assert len(np.unique(rows)) == len(rows)
    assert len(scored) == pytest.approx(6_000, abs=100)
    assert np.nanmax(np.abs(calm)) < np.nanmax(np.abs(wild)) == np.nanmax(np.abs(y))


def test_a_few_events_in_a_quiet_record_are_not_all_held_out():
    u = np.zeros(24_000)
    u[500::5_000] = 100.0
    y = lfilter([0, 1], [1, -0.5], u) + np.random.default_rng(0).normal(size=u.size)
    assert is_rich(data := pid.Data(u, y))
    assert not peak_folds(data, 8_000, 10, 10)


def test_a_rich_record_is_fitted_down_to_its_noise(monkeypatch):
    monkeypatch.setattr(training, "_DWO_ROWS", 200)
    monkeypatch.setattr(peaks, "_RICH_ROWS", 2_000)
    monkeypatch.setattr(peaks, "_PIECE_ROWS", 200)
    model, test = pid.identify(plant(2_400), effort=0.1, workers=1), plant(2_000, seed=1)
    assert model.score(test).rmse < 0.0215
    lower, upper = model.simulate(test, init=10).interval(0.9)
    assert 0.87 < np.mean(((lower <= test.y) & (test.y <= upper))[10:]) < 0.99


@pytest.mark.parametrize("horizon", [None, 1, 3])
def test_a_batch_is_the_same_as_one_call(horizon):
    data = pid.Data.concat([plant(4500), plant(30, seed=1)])
    model = pid.ARX(2, 2).fit(data)
    expected = model.predict(data, horizon) if horizon else model.simulate(data)
    batch = run_batch(model, data, horizon, workers=1)
    for ours, theirs in zip(batch.experiments, expected.experiments, strict=True):
        assert np.array_equal(ours.y, theirs.y)
    assert batch.rmse == expected.rmse


def test_processes_and_a_cluster_that_loses_a_worker_give_the_local_result():
    distributed = pytest.importorskip("distributed")
    data, effort = plant(120), 0.3
    local = pid.identify(data, effort=effort, workers=1)
    assert not all(getattr(member, "is_linear", False) for member in local.members)

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        alive = list(client.run(os.getpid).values())

        def kill_one(task, done, total):
            # Once the cheap candidates, which run here, are through.
            if len(alive) == 2 and any(client.processing().values()):
                os.kill(alive.pop(), signal.SIGTERM)
                time.sleep(0.1)

        with progress.listening(kill_one):
            remote = pid.identify(data, effort=effort, scheduler=cluster.scheduler_address)
        assert len(alive) == 1
        batch = run_batch(local, data, scheduler=cluster.scheduler_address)

    assert np.array_equal(batch.y, local.simulate(data).y)
    for model in remote, pid.identify(data, effort=effort, workers=2):
        assert model.entries == local.entries
        assert np.array_equal(model.simulate(data).y, batch.y)

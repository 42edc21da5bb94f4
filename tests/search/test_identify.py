import os
import signal
import time

import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid
from priorid import progress
from priorid.cli import main
from priorid.search import run_batch
from priorid.selection.survey import Survey
from priorid.selection.training import Trained, Trainer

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
    weights = [row["weight"] or 0 for row in rows]
    assert weights == sorted(weights, reverse=True)
    lower, upper = model.simulate(test, init=10).interval(0.9)
    assert np.mean(((lower <= test.y) & (test.y <= upper))[10:]) > 0.85
    assert np.median(upper - lower) < 0.3


def test_saving(model, tmp_path):
    model.save(tmp_path / "plant.priorid")
    loaded, test = pid.load(tmp_path / "plant.priorid"), plant(100, seed=1)
    assert np.array_equal(loaded.simulate(test).y, model.simulate(test).y)
    assert str(loaded) == str(model)
    assert np.array_equal(loaded.compact().simulate(test).y, model.compact().simulate(test).y)


def test_one_small_model_stands_in_for_the_average(model, tmp_path, capsys):
    small, test = model.compact(), plant(1000, seed=1)
    assert len(model.members) > 1
    assert small.theta.size < 200
    assert small.score(test, init=10).rmse < 1.3 * model.score(test, init=10).rmse
    lower, upper = small.simulate(test, init=10).interval(0.9)
    assert np.mean(((lower <= test.y) & (test.y <= upper))[10:]) > 0.8
    model.save(path := tmp_path / "plant.priorid")
    main(["export", str(path), "-o", str(tmp_path / "plant.c"), "--compact"])
    assert f"held-out NRMSE {model.single_error:.4g}" in capsys.readouterr().out


def test_a_correction_is_kept_if_it_helps_and_left_out_of_an_export(tmp_path, capsys):
    model = pid.identify(plant(400), families=[pid.ARX, pid.DWO], effort=0.5)
    test = plant(500, seed=1)
    assert model.score(test).rmse < 0.6 * model.compact().score(test).rmse
    assert model.held_out_error < 0.6 * model.single_error
    model.save(path := tmp_path / "plant.priorid")
    main(["export", str(path), "-o", str(tmp_path / "plant.c")])
    assert "compacted" in capsys.readouterr().out


def test_a_linear_plant_mostly_gets_one_linear_model():
    """Chance alone gives an average a lead of one standard error in one log of six."""
    models = [pid.identify(plant(300, seed, straight, noise=0.1), effort=0.3) for seed in range(4)]
    assert sum(model.is_linear for model in models) >= 2
    for model in models:
        assert model.steady_state(1.0)[0] == pytest.approx(0.5 / 0.35, rel=0.05)


@pytest.mark.parametrize(
    "family", [pid.ProcessModel, pid.FIR, pid.OutputError, pid.LocalLinear, pid.ARX(3, 3)], ids=str
)
def test_families_narrow_the_search(family):
    model = pid.identify(plant(200, curve=straight), families=[family], effort=0.05)
    name = getattr(family, "__name__", "ARX")
    assert all(entry.description.startswith(name) for entry in model.entries)
    assert model.compact().title == name


@pytest.mark.parametrize("family", [pid.StateSpace, pid.ProcessModel])
def test_narrowed_families_are_right_under_feedback(family):
    rng, (u, y) = np.random.default_rng(0), np.zeros((2, 600))
    for t in range(599):
        u[t] = -y[t] + 0.5 * rng.normal()
        y[t + 1] = 0.8 * y[t] + 0.4 * u[t] + 0.3 * rng.normal()
    model = pid.identify(pid.Data(u, y), families=[family], effort=0.05)
    assert model.compact().title == family.__name__
    gain = model.steady_state(1.0)[0] - model.steady_state(0.0)[0]
    assert gain == pytest.approx(2, abs=0.9)  # Two of least squares' standard errors.


def test_the_callback_sees_better_models_and_can_stop_the_search():
    data, seen = plant(200), []

    def watch(model):
        seen.append(model.score(data).nrmse)
        if not model.is_linear:
            raise KeyboardInterrupt

    assert "interrupted" in str(pid.identify(data, callback=watch))
    assert seen[-1] < 0.8 * seen[0]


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
    families = [{"families": each} for each in ([], ["ARX"], "ARX", [pid.BasisNARX])]
    for settings in ({"effort": 0}, {"time_limit": -1}, {"seed": 0.5}, {"workers": 0}, *families):
        with pytest.raises(pid.SettingError, match=next(iter(settings))):
            pid.identify(plant(100), **settings)
    with pytest.raises(pid.DataError, match="Too few rows"):
        pid.identify(plant(2), **QUICK)


def test_a_fit_that_fails_is_listed_and_a_fault_in_the_code_is_raised(monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(pid.PolynomialNARX, "search_start", fail)
    families, error = [pid.ARX, pid.PolynomialNARX], pid.DataError("out of luck")
    model = pid.identify(plant(100), families=families, effort=0.3)
    assert "failed: out of luck" in str(model.leaderboard)
    error = EOFError()
    with pytest.raises(EOFError):
        pid.identify(plant(100), families=families, effort=0.3)


def test_a_refit_that_does_harm_is_not_used(monkeypatch):
    def harmful(self, candidate, model, data):
        return Trained(model.with_theta(3 * model.theta), 0.0)

    data = plant(200, curve=straight)
    monkeypatch.setattr(Trainer, "further", harmful)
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
    assert len(model.entries) <= 3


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


def test_the_survey_does_not_take_a_curve_for_a_load():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-2, 2, 150), 4)
    y = lfilter([0, 0, 0, 0.3, 0.2], [1, -1.1, 0.45], u + 0.3 * u**2) + rng.normal(0, 0.02, u.size)
    train, test = pid.Data(u, y).split(0.6)
    survey = Survey(train, (), None)
    survey.begin()
    survey.complete()
    assert survey.model.score(test).nrmse < 0.05

"""A larger candidate starts as the same function as the fit that it grows from."""

import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid
from priorid.data import Channels
from priorid.pem.search_space import FREE_RUN, Candidate
from priorid.selection.folds import CrossValidation
from priorid.selection.training import Trainer

pytestmark = pytest.mark.slow


def plant(rows, curve=np.tanh, delay=2):
    u = np.repeat(np.random.default_rng(0).uniform(-2, 2, rows // 3), 3)
    return pid.Data(
        5 + 3 * u, 40 + 9 * lfilter([0] * delay + [0.3, 0.2], [1, -1.1, 0.28], curve(u))
    )


@pytest.mark.parametrize(
    "structure",
    [
        pid.NeuralNARX(2, 2, 2, units=2),
        pid.NonlinearStateSpace(2, 2, units=2),
        pid.HammersteinWiener(2, 2),
        pid.WienerHammerstein(2, 2),
    ],
    ids=str,
)
def test_growing_changes_no_run(structure):
    data = plant(300)
    channels, small = Channels.of(data), Candidate(structure, FREE_RUN)
    trainer = Trainer(channels, limit=0.03)
    linear = trainer.fresh(Candidate(pid.StateSpace(2, 2), FREE_RUN), data, None).model
    base = None if isinstance(structure, pid.NeuralNARX) else linear
    fit = trainer.fresh(small, data, base).model
    start = structure.larger(small).structure.search_start(data, channels, "simulation", fit)
    assert start.theta.size > fit.theta.size
    assert start.simulate(data).y[100:] == pytest.approx(fit.simulate(data).y[100:], abs=1e-6)


@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize("family", [pid.HammersteinWiener, pid.WienerHammerstein])
def test_a_chain_starts_from_a_linear_fit(family, delay):
    data = plant(300, lambda u: u, delay)
    linear = pid.StateSpace(2, delay).fit(data, noise=None)
    start = family(2, delay).search_start(data, linear.channels, "simulation", linear)
    assert start.simulate(data, init=50).scores.nrmse < 0.05


def test_a_long_record_of_a_fast_plant_holds_out_its_largest_swings():
    rng = np.random.default_rng(0)
    y, y[300::700] = rng.normal(size=24_000), np.nan
    fold = CrossValidation.of(pid.Data(np.arange(24_000), y), 10).folds[1]
    (trained, calm), (scored, wild) = fold.train.stacked(), fold.test.stacked()
    assert not np.isin(scored, trained).any()
    assert np.nanmax(np.abs(calm)) < np.nanmax(np.abs(wild)) == np.nanmax(np.abs(y))


def test_a_slow_plant_or_a_few_events_keep_whole_blocks():
    noise, events = np.random.default_rng(0).normal(size=24_000), np.zeros(24_000)
    events[500::5_000] = 100.0
    for y in lfilter([1], [1, -0.999], noise), events + noise:
        folds = CrossValidation.of(pid.Data(noise, y), 10).folds
        assert [len(fold.test.experiments) for fold in folds] == [1, 1]

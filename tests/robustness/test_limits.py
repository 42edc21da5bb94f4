"""Each limit of docs/limits.md is refused by name, before the memory for it is taken."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from storage import keep

import priorid as pid

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
DATA, HUGE = keep.plant(200, seed=0), 10**9


def fitting(structure, *settings, **named):
    return lambda: structure(*settings, **named).fit(DATA)


def arx():
    return pid.ARX(1, 1).fit(DATA)


def read_text(text):
    Path("log.csv").write_text(text)
    return pid.read("log.csv", 1, 2)


def grey_box(**settings):
    return pid.GreyBox(lambda x, u, p: (u[0] - p.a * x.x, x.x), {"x": 1}, {"a": 1}, **settings)


REFUSALS = {
    "Columns or tags of a log": (5_000, lambda: read_text(("1," * 6_000 + "1\n") * 3)),
    "Values after resampling": (200_000_000, lambda: DATA.resample(1e-9)),
    "Degree of a trend": (10, lambda: DATA.detrend(HUGE)),
    "Regressors": (2_000, fitting(pid.ARX, HUGE, HUGE)),
    "Delay of a model with lags": (100_000, fitting(pid.ARX, 1, 1, HUGE)),
    "Degree of a polynomial": (10, fitting(pid.PolynomialNARX, 1, 1, degree=HUGE)),
    "Candidate terms": (5_000, fitting(pid.PolynomialNARX, 30, 30, degree=10)),
    "Coefficients": (5_000, fitting(pid.LocalLinear, 1, 1, regimes=HUGE)),
    "Weights of a network": (5_000, fitting(pid.NeuralNARX, 1, 1, units=HUGE)),
    "Weights of a state-space model": (5_000, fitting(pid.NonlinearStateSpace, 2, units=HUGE)),
    "Order of a state-space model": (60, fitting(pid.StateSpace, HUGE)),
    "Delays of a state-space model": (2_000, fitting(pid.StateSpace, 2, 50_000)),
    "Poles": (3, fitting(pid.ProcessModel, poles=HUGE)),
    "Dead time": (5_000, fitting(pid.ProcessModel, max_delay=HUGE)),
    "Poles of a transfer function": (20, fitting(pid.TransferFunction, HUGE)),
    "Coefficients of a numerator": (200, fitting(pid.OutputError, HUGE, 1)),
    "Order of a linear block": (20, fitting(pid.HammersteinWiener, HUGE)),
    "Delay of a block-oriented model": (5_000, fitting(pid.HammersteinWiener, 2, 50_000)),
    "Bends": (100, fitting(pid.WienerHammerstein, bends=HUGE)),
    "Substeps": (1_024, fitting(grey_box, substeps=HUGE)),
    "Points": (1_000, lambda: pid.Monotone(points=HUGE)),
    "Regressors of a local Q": (12, fitting(pid.DWO, 9, 9, 1, Q="local", sigma=1, anchor=None)),
    "Planned moves": (500, lambda: pid.MPC(arx(), horizon=1_000)),
    "Predicted outputs": (2_000, lambda: pid.MPC(arx(), horizon=HUGE, control_horizon=1)),
    "Panels": (120, lambda: pid.plot.data(pid.Data(y=np.ones((200, 200))))),
}


@pytest.mark.parametrize("what", REFUSALS)
def test_a_size_past_its_limit_is_refused_at_once(what, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit, call = REFUSALS[what]
    assert f"| {what} | {limit:,} |" in PAGE
    stated = rf"(limit is|at most|1 to) ({limit:,}|{limit})\b"
    with pytest.raises(pid.PrioridError, match=stated):
        call()

    tracemalloc.start()  # Only now, because the first call imports and compiles.
    try:
        with pytest.raises(pid.PrioridError):
            call()
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()

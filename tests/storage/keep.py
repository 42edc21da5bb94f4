"""Keep a saved model of each kind, which every later release must open and run alike.

    python tests/storage/keep.py

adds the files that are missing from saved/, and never rewrites one. When the fields of a kind
change, raise its version, write its ``migrate``, and add a maker under a new name.
"""

from pathlib import Path

import numpy as np

import priorid as pid
from priorid.dwo.blend import Blend
from priorid.families.physical.curved import CurvedModel
from priorid.pem import fitting

SAVED = Path(__file__).parent / "saved"
FUNCTIONS = {
    "square": lambda regressors: regressors["y(t-1)"] ** 2,
    "basis": lambda phi: np.column_stack([np.ones(len(phi)), phi]),
}
_QUICK = {"max_iterations": 3}
_PLAIN = _QUICK | {"noise": None, "loss": "squared", "start": "free"}
_GIVEN = {"Q": 0.3, "sigma": 0.05}


def plant(samples, seed):
    rng = np.random.default_rng(seed)
    u, y = np.repeat(rng.uniform(0, 2, samples // 2), 2), np.ones(samples)
    for t in range(1, samples):
        y[t] = 0.7 * y[t - 1] - 0.05 * y[t - 1] ** 2 + 0.4 * u[t - 1]
    return pid.Data(u, y + rng.normal(0, 0.01, samples), dt=0.5)


def _tank(x, u, p):
    return {"level": p.gain * u.u - p.loss * x.level**2}, {"y": x.level}


def _curved(data):
    linear = pid.TransferFunction(1).fit(data, **_PLAIN)
    return fitting.fit(CurvedModel.about(linear, 1, 1), data, (), "simulation", 3)


def _narx(data):
    return [pid.ARX(1, 2).fit(data), pid.PolynomialNARX(2, 1).fit(data)]


MAKERS = {
    "arx": lambda data: pid.ARX(2, 2).fit(data, [pid.StaticGain(1.0), pid.Ridge()]),
    "polynomial": lambda data: pid.PolynomialNARX(1, 1).fit(data),
    "monotone": lambda data: pid.PolynomialNARX(1, 1).fit(data, [pid.Monotone(points=5)]),
    "basis": lambda data: pid.BasisNARX(1, 1, basis={"square": FUNCTIONS["square"]}).fit(data),
    "local-linear": lambda data: pid.LocalLinear(1, 1, regimes=2).fit(data),
    "neural": lambda data: pid.NeuralNARX(1, 1, units=2).fit(data, **_QUICK),
    "state-space": lambda data: pid.StateSpace(2).fit(data, **_PLAIN),
    "nonlinear-state-space": lambda data: pid.NonlinearStateSpace(1, units=2).fit(data, **_PLAIN),
    "chain": lambda data: pid.HammersteinWiener(1, input_bends=1, output_bends=1).fit(
        data, **_PLAIN
    ),
    "process": lambda data: pid.ProcessModel().fit(data, **_QUICK),
    "armax": lambda data: pid.ARMAX(1, 2, 1).fit(data, **_QUICK),
    "box-jenkins": lambda data: pid.BoxJenkins(2, 1, 1, 1).fit(data, **_QUICK),
    "output-error": lambda data: pid.OutputError(2, 1).fit(data, **_QUICK),
    "transfer-function": lambda data: pid.TransferFunction(2, 1).fit(data, **_PLAIN),
    "grey-box": lambda data: pid.GreyBox(_tank, {"level": 1.0}, {"gain": 1.0, "loss": 0.5}).fit(
        data, **_QUICK
    ),
    "dwo": lambda data: pid.DWO(1, 1, 1, anchor=None, **_GIVEN).fit(data),
    "dwo-anchored": lambda data: pid.DWO(
        1, 1, 1, anchor=Blend.of(_narx(data)), delta=0.5, Delta=1.0, **_GIVEN
    ).fit(data),
    "dwo-hybrid": lambda data: pid.DWO(
        1, 1, anchor=pid.StateSpace(1).fit(data, **_QUICK), delta=0.5, Delta=1.0, **_GIVEN
    ).fit(data),
    "dwo-basis": lambda data: pid.DWO(1, 1, 1, basis=FUNCTIONS["basis"], **_GIVEN).fit(data),
    "average": lambda data: pid.Average.of(_narx(data), [1, 3], tolerance=1.0),
    "identified": lambda data: pid.identify(data, effort=0.02, workers=1),
    "curved": _curved,
    "load": lambda data: pid.StateSpace(1).fit(data, noise=pid.Noise(1, 0, True, "input")),
    "units": lambda data: pid.ARX(1, 1).fit(pid.Data(data.u, data.y, data.dt, units={"y": "m"})),
}


def fitted(name):
    return MAKERS[name](plant(80, seed=0))


def load(path):
    return pid.load(path, FUNCTIONS)


def outputs(model, data):
    """A free run with its bands, and then a prediction: (rows, columns)."""
    runs = model.simulate(data, 20), model.predict(data, 2, 20)
    return np.vstack([np.column_stack(list(run.columns().values())) for run in runs])


if __name__ == "__main__":
    SAVED.mkdir(exist_ok=True)
    for name in MAKERS:
        if not (file := SAVED / f"{name}.priorid").exists():
            model, data = fitted(name), plant(40, seed=1)
            np.savez(file.with_suffix(".npz"), u=data.u, y=data.y, expected=outputs(model, data))
            model.save(file)
            print("added", file.name)

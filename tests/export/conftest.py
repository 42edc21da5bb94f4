"""One small fitted model of every parametric family."""

from functools import cache

import numpy as np
import pytest
from support.pem import coupled_plant, tank

import priorid as pid
from priorid.families.physical.curved import CurvedModel


def drains(x, u, p):
    return [p.a * u[0] - p.b * np.sqrt(x.level), (x.level - x.sensor) / 0.3], x.sensor


def fitted(structure, data, *priors):
    return structure.fit(data, priors, max_iterations=5), data


def disturbed(structure, data, *noise):
    return structure.fit(data, noise=pid.Noise(*noise), max_iterations=5), data


def curved(name):
    model = CurvedModel.about(family(name)[0], 2, 1)
    return model.with_theta(model.theta + 0.1 * model.penalised), family(name)[1]


def averaged(names, weights, tolerance):
    members = [family(name)[0] for name in names]
    return pid.Average.of(members, weights, tolerance), ONE


ONE, TWO = pid.Data(tank().u, tank().y, dt=0.5), coupled_plant(150)
SERIES = pid.Data(y=TWO.y)
TANK = {"states": {"level": 4, "sensor": 4}, "parameters": {"a": 1, "b": 1}}
RISING = pid.Monotone(points=5)
BASIS = {
    "root": lambda r: np.sqrt(np.abs(r["y(t-1)"])),
    "gate": lambda r: np.where(r["u(t-1)"] > 2, r["y(t-1)"], 0.0),
}
FAMILIES = {
    "arx": lambda: fitted(pid.ARX([2, 0], [1, 2], [0, 3]), TWO),
    "fir": lambda: fitted(pid.FIR(nb=4), ONE),
    "static": lambda: fitted(pid.ARX(0, 1, 0), ONE),
    "time series": lambda: fitted(pid.ARX(2, 0), SERIES),
    "polynomial": lambda: fitted(pid.PolynomialNARX(1, 1, degree=3, terms=12), TWO),
    "uncentred": lambda: fitted(
        pid.PolynomialNARX(0, 2, centred=False, saturate=None, terms="all"), ONE
    ),
    "basis": lambda: fitted(pid.BasisNARX(1, 1, basis=BASIS), ONE),
    "local linear": lambda: fitted(
        pid.LocalLinear(1, 2, schedule=["u(t-1)", "y(t-1)"], regimes=2), ONE
    ),
    "neural": lambda: fitted(pid.NeuralNARX(1, 1, units=3), TWO),
    "state space": lambda: fitted(pid.StateSpace(2, nk=[0, 3]), TWO),
    "tanh": lambda: fitted(pid.NonlinearStateSpace(2, units=2), ONE),
    "softabs": lambda: fitted(pid.NonlinearStateSpace(2, units=2, activation="softabs"), TWO),
    "hammerstein-wiener": lambda: fitted(
        pid.HammersteinWiener(1, [1, 2], input_bends=1, output_bends=1), TWO
    ),
    "wiener-hammerstein": lambda: fitted(pid.WienerHammerstein(2, bends=1), ONE),
    "process": lambda: fitted(pid.ProcessModel(max_delay=4), TWO),
    "integrator": lambda: fitted(pid.ProcessModel(integrator=True, zero=True, max_delay=2), ONE),
    "output error": lambda: fitted(pid.OutputError([3, 1], [1, 2], [0, 2]), TWO),
    "transfer function": lambda: fitted(pid.TransferFunction(2, 1, max_delay=2), ONE),
    "grey box": lambda: fitted(pid.GreyBox(drains, **TANK, substeps=5, stiff=False), ONE),
    "stiff": lambda: fitted(pid.GreyBox(drains, **TANK, substeps=6, stiff=True), ONE),
    "rising neural": lambda: fitted(pid.NeuralNARX(1, 2, units=2), ONE, RISING),
    "rising tanh": lambda: fitted(pid.NonlinearStateSpace(1, 3, units=2), ONE, RISING),
    "rising chain": lambda: fitted(pid.HammersteinWiener(1, 2, output_bends=1), ONE, RISING),
    "rising grey box": lambda: fitted(pid.GreyBox(drains, **TANK, substeps=5), ONE, RISING),
    "curved": lambda: curved("process"),
    "drift": lambda: disturbed(pid.ProcessModel(max_delay=4), TWO, 1, 1, True, "output"),
    "load": lambda: disturbed(pid.StateSpace(2, nk=[1, 3]), TWO, 0, 1, True, "input"),
    "armax": lambda: fitted(pid.ARMAX(2, 1, 1), ONE),
    "equation": lambda: disturbed(pid.ARX([2, 0], 1, 1), TWO, 2, 0, False, "equation"),
    "process load": lambda: disturbed(pid.ProcessModel(max_delay=4), ONE, 0, 0, True, "input"),
    "disturbed average": lambda: averaged(["process load", "fir"], [2, 1], np.inf),
    "average": lambda: averaged(["fir", "tanh", "grey box"], [1, 2, 0], np.inf),
    "robust average": lambda: averaged(["fir", "static", "basis", "tanh"], [2, 1, 3, 1], 0.1),
}


@cache
def family(name):
    return FAMILIES[name]()


@pytest.fixture(params=FAMILIES)
def case(request):
    """A model, and its training data."""
    return family(request.param)


@pytest.fixture
def named():
    """The function from a family's name to its case."""
    return family


@pytest.fixture
def every_model():
    return [family(name)[0] for name in FAMILIES]

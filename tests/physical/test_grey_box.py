"""Grey boxes, against SciPy's integrators and NumPy's functions."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint
from scipy.special import erf

import priorid as pid
from priorid.data import Channels
from priorid.families.grey.graph import Op
from priorid.families.grey.structure import IntegrationWarning

pytestmark = pytest.mark.slow

casadi = pytest.importorskip("casadi")


def logged(equations, state, parameters, u, dt, noise=0.0):
    """A log of a plant whose equations take their arguments by position."""
    y = []
    for value in u:
        y.append(equations(state, [value], parameters)[1])
        rates = lambda x, _: equations(x, [value], parameters)[0]  # noqa: B023, E731
        state = odeint(rates, state, [0, dt], rtol=1e-10, atol=1e-12, mxstep=5000)[1]
    return pid.Data(u, np.array(y) + noise * np.random.default_rng(1).normal(size=np.shape(y)), dt)


def steps(low, high, samples=300):
    return np.repeat(np.random.default_rng(0).uniform(low, high, samples // 10), 10)


def pendulum(x, u, p):
    (angle, rate), (stiffness, damping, gain) = x, p
    return [rate, gain * u[0] - stiffness * np.sin(angle) - damping * rate], angle


PENDULUM = pid.GreyBox(pendulum, {"angle": 0, "rate": 0}, {"stiffness": 6, "damping": 2, "gain": 1})


@cache
def swinging():
    data = logged(pendulum, [0.8, -1.0], [9.0, 0.7, 2.0], steps(-2, 2), 0.2, noise=1e-3)
    return PENDULUM.fit(data), data


def test_parameters_come_within_their_standard_errors():
    model, data = swinging()
    errors = np.array(list(model.standard_errors.values()))
    assert (np.abs(np.subtract(list(model.parameters.values()), [9, 0.7, 2])) < 4 * errors).all()
    assert (errors < 3e-3).all()
    assert model.method == "runge-kutta"
    assert model.substeps > 1
    assert model.score(data[100:]).rmse[0] < 1.2e-3
    assert model.estimate_state(data[:50])["angle"] == pytest.approx(data.y[50, 0], abs=4e-3)


def test_stiff_equations_get_the_implicit_method(check_jacobian):
    def reactor(x, u, p):
        fast = 1e4 * (x[0] - x[1] - 0.3 * x[1] ** 2)
        return [u[0] - p[0] * x[0] - fast, fast - p[1] * x[1]], x[1]

    data = logged(reactor, [1.3, 1.0], [0.2, 0.9], steps(0.5, 3), 0.5, noise=1e-3)
    model = pid.GreyBox(reactor, {"a": 1, "b": 1}, {"loss": 0.5, "use": 0.5}).fit(data)
    assert model.method == "rosenbrock"
    assert_allclose(list(model.parameters.values()), [0.2, 0.9], atol=3e-3)
    check_jacobian(model, [1.5, 1.1], [2.0])


@pytest.mark.parametrize(("stiff", "order"), [(False, 4), (True, 3)])
def test_each_integrator_has_its_order(stiff, order, check_jacobian):
    data = swinging()[1]
    exact = odeint(
        lambda x, _: pendulum(x, [1.0], [6, 2, 1])[0], [1, 2], [0, 0.2], rtol=1e-13, atol=1e-13
    )[1]
    model = replace(PENDULUM, stiff=stiff, substeps=8).start(data, Channels.of(data))
    coarse, fine = (
        np.linalg.norm(replace(model, substeps=n).step([1, 2], 1.0)[1] - exact) for n in (8, 16)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.2)
    for substeps in 1, 2, 3:
        check_jacobian(replace(model, substeps=substeps), [1.0, 2.0], [1.0])


def test_difference_equations_by_name_with_a_tank_that_empties_and_overflows():
    def tank(x, u, p):
        level = x.level + p["gain"] * u["pump speed"] - p.outlet * np.sqrt(x.level)
        return {"level": level}, {"height": 2 * x.level, "flow": p.outlet * x.level**p.power}

    u, level = np.maximum(steps(-2, 4), 0), [1.0]
    for value in u[:-1]:
        level.append(np.clip(level[-1] + 0.5 * value - 0.6 * np.sqrt(level[-1]), 0, 5))
    assert (min(level), max(level)) == (0, 5)
    y = np.column_stack([0.6 * np.sqrt(level), 2 * np.array(level)])
    data = pid.Data(u, y, inputs=["pump speed"], outputs=["flow", "height"])
    guesses = {"gain": 0.3, "outlet": 0.3, "power": 0.7}
    box = pid.GreyBox(tank, {"level": 2}, guesses, bounds={"level": (0, 5)}, continuous=False)
    assert_allclose(list(box.fit(data).parameters.values()), [0.5, 0.6, 0.5], rtol=1e-6)


def test_an_unstable_plant_is_fitted_on_short_runs():
    rng, x, u = np.random.default_rng(0), [0.1], []
    for _ in range(400):
        u.append(-2 * x[-1] + rng.normal())
        x.append(np.exp(0.2) * x[-1] + np.expm1(0.2) * 1.5 * u[-1])
    data = pid.Data(u, x[:-1] + 1e-3 * rng.normal(size=400), 0.2)
    box = pid.GreyBox(lambda x, u, p: (p.a * x[0] + p.b * u[0], x[0]), {"x": 0}, {"a": 0.5, "b": 1})
    model = box.fit(data, horizon=10)
    assert_allclose(list(model.parameters.values()), [1.0, 1.5], rtol=2e-3)
    assert model.predict(data).rmse[0] < 3e-3


def test_bounds_hold_in_a_fit_and_in_a_refit_of_the_loaded_model(tmp_path):
    data = swinging()[1]
    replace(PENDULUM, bounds={"damping": (1, None)}).fit(data).save(tmp_path / "model")
    model = pid.load(tmp_path / "model").refit(data, [pid.Fixed({"gain": 2.5})])
    assert (model.parameters["damping"], model.parameters["gain"]) == pytest.approx((1, 2.5))


def test_priors_from_a_generator_hold_through_every_round_of_finer_steps():
    priors = (prior for prior in [pid.Fixed({"gain": 2.0})])
    assert PENDULUM.fit(swinging()[1], priors).report.active == ("Fixed(gain = 2)",)


def test_numpy_can_sum_the_states():
    def summed(x, u, p):
        return pendulum(x, u, p)[0], np.sum(x) - x.rate

    model, data = swinging()
    assert replace(PENDULUM, equations=summed).fit(data).parameters == pytest.approx(
        dict(model.parameters)
    )


def test_too_coarse_a_step_is_reported():
    with pytest.warns(IntegrationWarning, match="halving the step"):
        replace(PENDULUM, substeps=1, stiff=False).fit(swinging()[1])


def test_every_operation_runs_as_numpy_does():
    trigonometric = ["sin", "cos", "tan", "sinh", "tanh"]
    names = ["sqrt", "fabs", "sign", "floor", "ceil", "exp", "expm1", "log", "log1p", "cosh"]
    pairs = [(getattr(casadi, name), getattr(np, name)) for name in names + trigonometric]
    pairs += [(getattr(casadi, f"a{name}"), getattr(np, f"arc{name}")) for name in trigonometric]
    pairs += [(casadi.erf, erf), (casadi.logic_not, np.logical_not)]
    pairs += [(lambda a: casadi.acosh(a + 1), lambda a: np.arccosh(a + 1))]
    pairs = [(lambda a, b, f=f: f(a), lambda a, b, g=g: g(a)) for f, g in pairs]
    names = ["fmod", "fmin", "fmax", "hypot", "copysign", "power"]
    pairs += [(getattr(casadi, name), getattr(np, name)) for name in names]
    pairs += [
        (casadi.atan2, np.arctan2),
        (casadi.logic_and, np.logical_and),
        (casadi.logic_or, np.logical_or),
    ]
    plain = [
        lambda a, b: -a,
        lambda a, b: 1 / a + 2 * b,
        lambda a, b: a / b - a * b + a**2 + a**0.3,
    ]
    plain += [lambda a, b: a < b, lambda a, b: a <= b, lambda a, b: a == b, lambda a, b: a != b]
    pairs += [(f, f) for f in plain]

    def everything(x, u, p):
        return x[0], [f(*u) for f, _ in pairs]

    u = np.array([[0.3, -0.7], [0.9, 0.4], [0.5, 0.5]] * 10)
    expected = np.transpose([g(*u.T) for _, g in pairs]).astype(float)
    data = pid.Data(u, expected)
    model = pid.GreyBox(everything, {"x": 1}, {"p": 1}, continuous=False).start(
        data, Channels.of(data)
    )
    assert set(model.advance.operations[:, 0]) >= set(Op) - {Op.TWICE, Op.INV}
    assert_allclose([model.step([1.0], row)[0] for row in u[:3]], expected[:3], rtol=1e-13)


def sometimes(x, u, p):
    return (0.0 if isinstance(x.a, casadi.SX) else 0.1) - x.a, x.a


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        (lambda x, u, p: (math.exp(-x.a), x.a), "turn a symbol into a plain number.*NumPy"),
        (lambda x, u, p: (1 if x.a > 0 else -1, x.a), "cannot be traced.*if_else"),
        (lambda x, u, p: (max(x.a, 0), x.a), "cannot be traced.*fmax"),
        (lambda x, u, p: (casadi.erfinv(x.a / 9), x.a), "erfinv"),
        (sometimes, "where a call with numbers gives"),
        (lambda x, u, p: -x.a, "expected a pair"),
        (lambda x, u, p: ([x.a, x.a], x.a), "2 values for the 1 states"),
        (lambda x, u, p: ({"b": 1}, x.a), "no state 'b'"),
        (lambda x, u, p: ({}, x.a), "nothing for the state 'a'"),
        (lambda x, u, p: (p.gian, x.a), "no parameter 'gian'.*'gain'"),
        (lambda x, u, p: (np.log(-x.a), x.a), "no finite value for 'a'"),
        (lambda x, u, p: (None, x.a), "no finite value|one number for each"),
    ],
)
def test_equations_that_cannot_be_used_get_a_clear_error(equations, message):
    with pytest.raises(pid.SettingError, match=message):
        pid.GreyBox(equations, {"a": 1}, {"gain": 1}).fit(swinging()[1])


def test_bad_settings_name_their_cause():
    data = swinging()[1]
    for fields, message in (
        ({"bounds": {"mass": (0, 1)}}, "no name 'mass'"),
        ({"bounds": {"gain": (2, 3)}}, "outside its bounds"),
        ({"states": ["angle", "rate"]}, "dict of names and guesses"),
        ({"states": {"gain": 0}}, "both a state and a parameter"),
        ({"parameters": {"gain": np.nan}}, "finite number"),
        ({"continuous": False, "stiff": True}, "for differential equations"),
    ):
        with pytest.raises(pid.SettingError, match=message):
            replace(PENDULUM, **fields)
    with pytest.raises(pid.DataError, match="no sample time"):
        PENDULUM.fit(pid.Data(data.u, data.y))
    with pytest.raises(pid.DivergenceError, match="guessed parameters"):
        pid.GreyBox(lambda x, u, p: (p.k + x.a**2, x.a), {"a": 1}, {"k": 1e3}, stiff=False).fit(
            data
        )


def test_a_saved_model_runs_without_casadi_or_the_function(tmp_path):
    model = swinging()[0]
    model.save(tmp_path / "model")
    script = (
        "import sys; sys.modules['casadi'] = None; import priorid as pid\n"
        "print(pid.load(sys.argv[1]).simulate(u=[0.0] + [1.0] * 9).y[-1, 0])\n"
        "assert not {'pandas', 'scipy.signal', 'scipy.optimize'} & set(sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "model"], env=environment
    )
    assert float(printed) == model.simulate(u=[0.0] + [1.0] * 9).y[-1, 0]


def test_a_damaged_graph_cannot_reach_outside_its_registers():
    model = swinging()[0]
    graph = model.advance
    own = graph.arguments + graph.constants.size + 3
    for column, value in (0, 99), (0, -1), (1, -1), (1, own), (2, 2**62):
        operations = graph.operations.copy()
        operations[3, column] = value
        with pytest.raises(pid.SettingError, match="graph"):
            replace(graph, operations=operations)
    for fields in (
        {"results": graph.results + 10**6},
        {"results": graph.results * 1.0},
        {"constants": graph.constants[:0]},
        {"operations": graph.operations[:, :2]},
    ):
        with pytest.raises(pid.SettingError):
            replace(graph, **fields)
    for fields in (
        {"advance": model.advance_with_slopes},
        {"advance": replace(graph, arguments=graph.arguments + 1)},
        {"state_names": ("one",)},
        {"substeps": 10**9},
        {"substeps": 0},
    ):
        with pytest.raises(pid.SettingError):
            replace(model, **fields)

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter
from support import finite_differences
from support.pem import clarabel_qp, coupled_plant, linear_plant, spectral_radius, tank

import priorid as pid
from priorid.pem.qp import Rows, constrained_step
from priorid.pem.quadratic import Metric

NONLINEAR = [
    pid.PolynomialNARX(1, 1, degree=3, terms="all"),
    pid.BasisNARX(1, 1, basis={"root": lambda r: np.sqrt(np.abs(r["y(t-1)"]))}),
    pid.LocalLinear(1, 1),
    pid.NeuralNARX(1, 1, units=2),
]
each_nonlinear = pytest.mark.parametrize("structure", NONLINEAR, ids=lambda s: type(s).__name__)


def normal_equations(data):
    """Of ARX(2, 2, 1), for (constant, a1, a2, b1, b2) in the user's units."""
    u, y = data.u[:, 0], data.y[:, 0]
    phi = np.column_stack([np.ones(len(y) - 2), y[1:-1], y[:-2], u[1:-1], u[:-2]])
    return phi.T @ phi / len(phi), -phi.T @ y[2:] / len(phi)


def values(model):
    return np.array(list(model.parameters.values()))


def static_curve(model, levels):
    return np.array([model.steady_state(level)[0][0] for level in levels])


@pytest.mark.parametrize("seed", range(25))
def test_quadratic_programs_match_clarabel(seed):
    rng = np.random.default_rng(seed)
    size, count = rng.integers(3, 12), rng.integers(4, 40)
    root = rng.normal(size=(size + 3, size)) * 10.0 ** rng.uniform(-1, 1, size)
    gradient, jacobian = 10 * rng.normal(size=size), rng.normal(size=(count, size))
    jacobian[-1], equal = 2 * jacobian[-2], np.arange(count) < seed % 3
    limits = jacobian @ rng.normal(size=size) + ~equal * rng.exponential(size=count) * (seed % 5)
    rows = Rows(-limits, jacobian, equal, ("",) * count)
    step = constrained_step(Metric(root.T @ root), gradient, rows).move
    table = np.column_stack([jacobian, limits])
    expected = clarabel_qp(root.T @ root, gradient, table[equal], table[~equal])
    assert step == pytest.approx(expected, abs=1e-6)
    assert rows.shifted(step).violations.max() < 1e-10


def test_linear_priors_together_match_clarabel():
    data = linear_plant()
    priors = [
        pid.Ridge(0.05),
        pid.Bounds({"y(t-1)": (0, 0.5)}),
        pid.Sign({"u(...)": "+", "y(t-2)": "+"}),
        pid.LinearConstraint({"u(t-1)": 1, "u(t-2)": -2}, (0, None)),
        pid.StaticGain(2.0),
        pid.SteadyState(1.0, -4.0),
    ]
    model = pid.ARX(2, 2).fit(data, priors)
    hessian, gradient = normal_equations(data)
    hessian += 0.05 * np.diag([0, *[data.y.var()] * 2, *[data.u.var()] * 2])
    equalities = [[0, 2, 2, 1, 1, 2], [1, -4, -4, 1, 1, -4]]
    inequalities = [*-np.eye(5, 6)[1:], [0, 1, 0, 0, 0, 0.5], [0, 0, 0, -1, 2, 0]]
    expected = clarabel_qp(hessian, gradient, equalities, inequalities)
    assert values(model) == pytest.approx(expected, abs=1e-8)
    assert "Bounds(0 <= y(t-1) <= 0.5)" in model.report.active
    assert "Sign(u(t-1) >= 0)" not in model.report.active


@pytest.mark.parametrize(
    "poles", [(1.02, 0.5), (1.01, 1.02), (-1.03, 0.2), (0.8 + 0.63j, 0.8 - 0.63j)]
)
def test_a_stable_second_order_model_is_the_best_in_the_stability_triangle(poles):
    data = linear_plant(100, a=-np.poly(poles)[1:].real)
    model, r = pid.ARX(2, 2).fit(data, [pid.Stable()]), 1 - 1e-6
    triangle = [[0, r, 1, 0, 0, r * r], [0, -r, 1, 0, 0, r * r], [0, 0, -1, 0, 0, r * r]]
    hessian, gradient = normal_equations(data)
    expected = clarabel_qp(hessian / data.y.var(), gradient / data.y.var(), [], triangle)
    assert values(model)[1:3] == pytest.approx(expected[1:3], abs=1e-5)
    assert spectral_radius(model) < 1
    assert model.report.active == ("Stable()",)


@pytest.mark.parametrize("pole", [0.5, 0.9999, 1 - 1e-7])
def test_a_stable_model_is_unchanged(pole):
    data = linear_plant(noise=0, a=(pole,), b=(1,))
    model = pid.ARX(1, 1).fit(data, [pid.Stable()])
    assert model.theta == pytest.approx(pid.ARX(1, 1).fit(data).theta, abs=1e-12)
    assert model.report.active == ()


@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_stable_copes_with_integrators_copies_and_coupling(order):
    rng = np.random.default_rng(order)
    u = rng.normal(size=200)
    once, growing = np.cumsum(u), lfilter([0, 1], [1, -1.03], u)
    outputs = [once, np.cumsum(once), growing, np.arange(200.0), np.c_[once, once, 0 * u + 3]]
    sets = [pid.Data(np.c_[u, u, 0 * u], y) for y in outputs]
    for data in [*sets, coupled_plant(100, transition=((1.0, 0.2), (-0.2, 1.0)))]:
        model = pid.ARX(order, order, 0).fit(data, [pid.Stable()], max_iterations=10)
        assert np.abs(np.linalg.eigvals(model.linear_part().matrix)).max() < 1
        assert np.all(model.predict(data).rmse < 0.3 * model.channels.y.std)


def test_a_radius_holds_under_simulation_error():
    model = pid.ARX(2, 2).fit(
        coupled_plant(), [pid.Stable(0.5)], horizon="simulation", max_iterations=30
    )
    assert 0.499 < spectral_radius(model) <= 0.5


def test_limits_on_the_gain_do_not_turn_round_when_the_plant_nearly_integrates():
    data = linear_plant(noise=0.01, a=(1.002,), b=(1,))
    free = pid.ARX(1, 1).fit(data)
    assert pid.ARX(1, 1).fit(data, [pid.Monotone()]).theta == pytest.approx(free.theta)
    _, a, b = values(pid.ARX(1, 1).fit(data, [pid.StaticGain((10, 500))]))
    assert b / (1 - a) == pytest.approx(500, abs=1e-8)
    assert b == pytest.approx(2 / 3, rel=0.05)


def test_gains_of_a_coupled_model_hold():
    data = coupled_plant()
    data = pid.Data(data.u, data.y, dt=0.5)
    priors = [
        pid.StaticGain(20.0, input="u2", output="y1"),
        pid.StaticGain((-0.012, 1.0), input="u1", output="y2"),
        pid.FrequencyResponse([1.0, 2 * np.pi], [900 - 1500j, -600], input="u1", output="y1"),
    ]
    model = pid.ARX(2, 2).fit(data, priors)
    jacobian = model.step_with_jacobian(np.zeros(8), [0, 0])[2]

    def response(z):
        return jacobian[8:, :8] @ np.linalg.solve(
            z * np.eye(8) - jacobian[:8, :8], jacobian[:8, 8:]
        )

    assert response(1)[0, 1] == pytest.approx(20, abs=1e-8)
    assert response(1)[1, 0] == pytest.approx(-0.012, abs=1e-8)
    assert response(np.exp(0.5j))[0, 0] == pytest.approx(900 - 1500j, abs=1e-8)
    assert response(-1)[0, 0] == pytest.approx(-600, abs=1e-8)
    assert model.criteria.active_constraints == 5


@each_nonlinear
@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.slow
def test_gain_and_steady_state_hold_on_nonlinear_models(structure, horizon):
    priors = [pid.StaticGain(3.7, at=2.0), pid.SteadyState([1.5, 2.5], [2.3, 6.2]), pid.Stable()]
    model = structure.fit(tank(80), priors, horizon=horizon, max_iterations=8)
    assert static_curve(model, [1.5, 2.5]) == pytest.approx([2.3, 6.2], abs=1e-7)
    a, b = model.step_with_jacobian(model.steady_state(2.0)[1], 2.0)[2][0, :2]
    assert b / (1 - a) == pytest.approx(3.7, abs=1e-7)


@pytest.mark.parametrize(
    "prior",
    [
        pid.StaticGain(3.0, at=2.0, soft=True),
        pid.FrequencyResponse(0.4, 1 - 1j, at=1.5, soft=True),
        pid.Stable(at=2.0),
        pid.Convex(points=4),
    ],
    ids=str,
)
def test_gradients_of_priors_match_finite_differences(prior):
    data = tank()
    model = pid.NeuralNARX(2, 1, units=2).fit(data, max_iterations=10)
    term = prior.bind(model, data)

    def evaluate(theta):
        if isinstance(prior, pid.Stable | pid.Convex):
            return term.rows(model.with_theta(theta))[:2]
        omega = term.quadratic(model.with_theta(theta))
        return np.array([omega.value]), 2 * omega.gradient[None]

    expected = finite_differences(lambda theta: evaluate(theta)[0], model.theta)
    assert evaluate(model.theta)[1] == pytest.approx(expected, abs=1e-5, rel=1e-5)


def wavy_plant():
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 4, 150)
    return pid.Data(
        u, lfilter([0, 0.5], [1, -0.5], u + np.sin(2.5 * u)) + 0.02 * rng.normal(size=150)
    )


@pytest.mark.parametrize(
    "structure",
    [
        pid.PolynomialNARX(1, 1, degree=5),
        pid.LocalLinear(1, 1, regimes=5),
        pid.NeuralNARX(1, 1, units=3),
    ],
    ids=str,
)
@pytest.mark.parametrize(("prior", "order"), [(pid.Monotone, 1), (pid.Convex, 2)])
def test_the_static_curve_takes_the_shape_that_is_asked_for(structure, prior, order):
    data, levels = wavy_plant(), np.linspace(0.5, 3.5, 13)
    free = structure.fit(data, max_iterations=30)
    assert np.diff(static_curve(free, levels), order).min() < -0.05
    model = structure.fit(data, [prior(over=(0.5, 3.5), points=13)], max_iterations=10)
    assert np.diff(static_curve(model, levels), order).min() > -1e-8
    assert "sample points only" in " ".join(model.summary().notes)


def test_monotone_in_a_regressor_and_on_a_linear_model():
    data = wavy_plant()
    model = pid.PolynomialNARX(1, 1, degree=5).fit(data, [pid.Monotone("u(t-1)")])
    line = np.column_stack([np.full(41, data.y[0, 0]), np.linspace(data.u.min(), data.u.max(), 41)])
    assert -1e-10 < np.diff(model.evaluate(line)[:, 0]).min() < 1e-3
    falling = pid.ARX(1, 2).fit(data, [pid.Monotone(decreasing=True)])
    assert falling.parameters["u(t-1)"] + falling.parameters["u(t-2)"] == pytest.approx(
        0, abs=1e-10
    )


def test_the_users_own_constraints_match_slsqp():
    data = linear_plant()
    priors = [
        pid.Equality(lambda p: p["y(t-1)"] * p["u(t-1)"] - 0.25),
        pid.Inequality(
            lambda p: [p["y(t-1)"] ** 2 + p["y(t-2)"] ** 2 - 1, -p["u(t-2)"]], name="disc"
        ),
    ]
    model = pid.ARX(2, 2).fit(data, priors)
    hessian, gradient = normal_equations(data)
    constraints = [
        {"type": "eq", "fun": lambda x: x[1] * x[3] - 0.25},
        {"type": "ineq", "fun": lambda x: [1 - x[1] ** 2 - x[2] ** 2, x[4]]},
    ]
    expected = minimize(
        lambda x: x @ hessian @ x + 2 * gradient @ x,
        [0, 0.5, 0, 0.5, 0],
        constraints=constraints,
        tol=1e-13,
    ).x
    assert values(model) == pytest.approx(expected, abs=1e-3)
    assert values(model)[1] * values(model)[3] == pytest.approx(0.25, abs=1e-10)
    assert "disc" in model.report.active


@pytest.mark.parametrize(
    ("conflict", "names"),
    [
        (
            [pid.Fixed({"u(t-1)": -1.0, "constant": 0}), pid.Sign({"u(...)": "+"})],
            "contradict each other: Fixed(u(t-1) = -1); Sign(u(t-1) >= 0). ",
        ),
        (
            [pid.SteadyState(1, 2), pid.SteadyState(1, 3), pid.Fixed({"y(t-1)": 0.5})],
            ": SteadyState(1, 2); SteadyState(1, 3); Fixed(y(t-1) = 0.5). ",
        ),
        ([pid.Fixed({"y(t-1)": 1.5}), pid.Stable()], ": Fixed(y(t-1) = 1.5); Stable(). "),
        ([pid.StaticGain(2), pid.StaticGain((3, 4))], ": StaticGain(2); StaticGain((3, 4)). "),
        (
            [pid.StaticGain(2), pid.Stable(), pid.Sign({"u(t-1)": "-"})],
            ": StaticGain(2); Sign(u(t-1) <= 0). ",
        ),
        ([pid.Equality(lambda p: p["y(t-1)"] ** 2 + 1, name="never")], "that meets never. "),
    ],
)
def test_contradictions_name_the_constraints_in_conflict_and_no_others(conflict, names):
    with pytest.raises(pid.SettingError) as error:
        pid.ARX(1, 1).fit(linear_plant(), [pid.Bounds({"constant": (-1e3, 1e3)}), *conflict])
    assert names in str(error.value)


@pytest.mark.parametrize(
    ("structure", "prior", "message"),
    [
        (
            pid.ARX(2, 2),
            lambda: pid.Fixed({"y(t-3)": 1}),
            "no parameter 'y.t-3.'. The nearest are 'y",
        ),
        (pid.ARX(2, 2), lambda: pid.Equality(lambda p: p["y1"]), "no parameter 'y1'"),
        (pid.ARX(2, 2), lambda: pid.Inequality(lambda p: p["constant"] < 1), "expected numbers"),
        (pid.ARX(2, 2), pid.Smooth, "Smooth has no meaning for this ARX"),
        (pid.ARX(2, 2), pid.Convex, "Convex has no meaning for this ARX"),
        (pid.FIR(nb=3), pid.SmoothRegimes, "SmoothRegimes has no meaning for this FIR"),
        (pid.LocalLinear(1, 1), pid.SmoothImpulse, "SmoothImpulse has no meaning"),
        (pid.LocalLinear(1, 1), lambda: pid.StaticGain(2), "needs at="),
        (pid.ARX(2, 0), lambda: pid.StaticGain(2), "needs an input"),
        (pid.ARX(2, 2), lambda: pid.StaticGain(2, input="pump"), "no input 'pump'"),
        (pid.ARX(2, 2), lambda: pid.StaticGain((2, 1)), "low <= high"),
        (pid.ARX(2, 2), lambda: pid.StaticGain(np.nan), "finite number"),
        (pid.ARX(2, 2), lambda: pid.FrequencyResponse(4.0, 1j), "Nyquist"),
        (pid.ARX(2, 2), lambda: pid.SteadyState([1, 2], [1]), "2 points of u and 1 of y"),
        (pid.ARX(2, 2), lambda: pid.Sign({"u(t-1)": "up"}), 'expected "."'),
        (pid.ARX(2, 2), lambda: pid.Ridge(-1), "weight is -1"),
        (pid.ARX(2, 2), lambda: pid.Stable, "expected priors such as Stable()"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused_by_name(structure, prior, message):
    with pytest.raises(pid.PrioridError, match=message):
        structure.fit(tank(), [prior()])


def test_priors_on_curvature_cost_nothing_where_a_polynomial_has_none():
    structure, data = pid.PolynomialNARX(2, 2), linear_plant()
    free = structure.fit(data)
    assert free.nonlinear_size == 0
    assert structure.fit(data, [pid.Convex(), pid.Smooth()]).theta == pytest.approx(free.theta)


def test_a_time_series_takes_priors_too():
    data = pid.Data(y=linear_plant().y)
    model = pid.ARX(2, 0).fit(data, [pid.Stable(), pid.SteadyState({}, -4.0)], horizon=3)
    assert model.forecast(data, 500).y[-1] == pytest.approx(-4)


def test_a_constraint_without_a_value_and_arrays_in_place_of_data_are_named():
    with pytest.raises(pid.SettingError, match="Equality.* has no finite value"):
        pid.ARX(1, 1).fit(linear_plant(), [pid.Equality(lambda p: np.nan)])
    with pytest.raises(pid.DataError, match="Expected a Data"):
        pid.ARX(1, 1).fit(np.ones(9), np.ones(9))


def test_a_fit_keeps_the_priors_as_they_were_given():
    values, data = {"y(t-1)": 0.5}, linear_plant()
    model = pid.ARX(1, 1).fit(data, [pid.Fixed(values)])
    values["y(t-1)"] = 5.0
    assert model.refit(data).parameters["y(t-1)"] == pytest.approx(0.5)

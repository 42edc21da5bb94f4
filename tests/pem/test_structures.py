import pickle

import numpy as np
import pytest
from support import finite_differences
from support.pem import coupled_plant, linear_plant, tank

import priorid as pid
from priorid.compiled import evaluate_rows
from priorid.pem import StoppedShortWarning, descent


def outflow(regressors):
    return np.sqrt(np.abs(regressors["y1(t-1)"]) + 1e4)


STRUCTURES = [
    pid.ARX(2, 2, 0),
    pid.FIR(nb=4, nk=2),
    pid.PolynomialNARX(2, 1, 1, degree=3, terms=9),
    pid.BasisNARX(1, 1, 1, basis={"outflow": outflow}),
    pid.LocalLinear(1, 1, 1, schedule=["y1(t-1)", "u2(t-1)"], regimes=2),
    pid.NeuralNARX(1, 1, 1, units=2),
]
each_structure = pytest.mark.parametrize("structure", STRUCTURES, ids=lambda s: type(s).__name__)


def test_noise_free_coefficients_come_back_under_their_names():
    u, y = np.random.default_rng(0).normal(size=60), np.zeros(60)
    for t in range(1, 60):
        y[t] = 0.5 * y[t - 1] + 2 * u[t] - u[t - 1]
    model = pid.ARX(1, 2, 0).fit(pid.Data(u, y))
    expected = {"y(t-1)": 0.5, "u(t)": 2, "u(t-1)": -1, "constant": 0}
    assert dict(model.parameters) == pytest.approx(expected, abs=1e-10)
    assert model.equation().startswith("y(t) = 0.5 y(t-1) + 2 u(t) - 1 u(t-1)")


def test_rows_stay_within_experiments_and_skip_missing_values():
    both = pid.Data.concat([linear_plant(30), linear_plant(47, seed=1)])
    assert pid.ARX(1, 1, 1).fit(both).criteria.rows == 75
    data = linear_plant(100)
    y = data.y.copy()
    y[50] = np.nan
    assert pid.ARX(3, 3, 1).fit(pid.Data(data.u, y)).criteria.rows == 97 - 4


@pytest.mark.parametrize("constant", [True, False])
def test_arx_is_least_squares_with_the_textbook_standard_errors(constant):
    data = coupled_plant()
    model = pid.ARX(1, 1, 1, constant=constant).fit(data)
    phi = np.column_stack([np.ones((299, int(constant))), data.y[:-1], data.u[:-1]])
    solution, squares, *_ = np.linalg.lstsq(phi, data.y[1:])
    variances = np.outer(squares / (299 - phi.shape[1]), np.diag(np.linalg.inv(phi.T @ phi)))
    assert list(model.parameters.values()) == pytest.approx(solution.T.ravel(), rel=1e-7)
    assert list(model.standard_errors.values()) == pytest.approx(np.sqrt(variances).ravel())
    assert "y2: u1(t-1)" in model.parameters


@each_structure
def test_jacobians_match_finite_differences(structure):
    data = coupled_plant(120)
    model = structure.fit(data, max_iterations=3)
    size, scale = model.lags.size, model.lags.scaling(model.channels).std
    for phi in (model.lags.build(data).phi[7], 30 * scale):  # The second is past saturation.
        exact = evaluate_rows(model.predictor, phi[None], 2, size + model.theta.size)[1][0]
        exact /= model.channels.y.std[:, None]

        def scaled(x, phi=phi):
            moved = model.with_theta(model.theta + x[size:])
            return moved.evaluate(phi + scale * x[:size]) / model.channels.y.std

        exact[:, :size] *= scale
        assert exact == pytest.approx(
            finite_differences(scaled, np.zeros(exact.shape[1])), abs=1e-6
        )


@each_structure
def test_a_saved_model_is_the_same_model_and_holds_no_data(structure, tmp_path):
    sizes = []
    for samples in (100, 2_000):
        data = coupled_plant(samples)
        model = structure.fit(data, [pid.Ridge(1e-3)], max_iterations=2)
        model.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]
    loaded = pid.load(tmp_path / "model", functions={"outflow": outflow})
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.simulate(data[:50]).y, model.simulate(data[:50]).y)
        assert str(copy) == str(model)
    with pytest.raises(pid.SettingError, match="pass them again"):
        loaded.refit(data)


@pytest.mark.parametrize(
    "structure",
    [
        pid.ARX(2, 2),
        pid.PolynomialNARX(2, 2, degree=3),
        pid.LocalLinear(1, 1),
        pid.NeuralNARX(1, 1, units=2),
    ],
    ids=str,
)
def test_results_do_not_depend_on_units_or_offsets(structure):
    data = tank()
    other = pid.Data(1e-6 * data.u - 1e-3, 1e5 * data.y + 1e8)
    first, second = (
        structure.fit(d, [pid.Ridge(1e-5), pid.Stable()], max_iterations=10).simulate(d).y
        for d in (data, other)
    )
    assert (second - 1e8) / 1e5 == pytest.approx(first, abs=1e-6)


@pytest.mark.parametrize(
    "structure",
    [pid.PolynomialNARX(2, 2, degree=3), pid.LocalLinear(1, 1), pid.NeuralNARX(1, 1, units=2)],
    ids=str,
)
def test_the_printed_equation_is_the_model(structure):
    model = structure.fit(tank(), max_iterations=5)
    phi = model.lags.build(tank()).phi[20]
    text = model.equation(17).split(" = ")[1].replace("^", "**")
    for name, value in zip(model.regressors, phi, strict=True):
        text = text.replace(name, f"({value})")
    names = {"tanh": np.tanh}
    if isinstance(structure, pid.LocalLinear):
        weights = np.exp(-0.5 * ((phi[model.schedule] - model.centres) / model.widths) ** 2)
        names |= {f"w{r + 1}": w for r, w in enumerate(weights.ravel() / weights.sum())}
    value = eval(text.replace(" (", "*(").replace(" tanh", "*tanh"), names)
    assert value == pytest.approx(model.evaluate(phi)[0, 0], rel=1e-9)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_a_polynomial_finds_the_true_terms(noise, centred):
    rng = np.random.default_rng(1)
    u, y = rng.uniform(-1, 1.5, 600), np.zeros(600)
    for t in range(2, 600):
        y[t] = 0.2 * y[t - 1] + 0.1 * y[t - 1] * u[t - 1] + 0.9 * u[t - 2] + noise * rng.normal()
    model = pid.PolynomialNARX(3, 3, degree=3, centred=centred).fit(pid.Data(u, y))
    large = {name: value for name, value in model.parameters.items() if abs(value) > 0.003}
    expected = {"y(t-1)": 0.2, "u(t-2)": 0.9, "y(t-1)*u(t-1)": 0.1}
    assert large == pytest.approx(expected, abs=noise / 3 + 1e-10)
    assert len(model.parameters) == 4 + centred


def test_a_polynomial_has_the_terms_that_were_asked_for():
    assert pid.PolynomialNARX(2, 2, terms=6).fit(tank()).theta.size == 1 + 6
    assert pid.PolynomialNARX(2, 2, terms="all").fit(tank()).theta.size == 15
    with pytest.raises(pid.SettingError, match="53,129 candidate terms; the limit is 5,000"):
        pid.PolynomialNARX(10, 10, degree=5).fit(tank())


def test_a_basis_gives_the_physical_coefficients():
    basis = {"outflow": lambda r: np.sqrt(r["y(t-1)"])}
    for horizon in (1, "simulation"):
        model = pid.BasisNARX(1, 1, basis=basis).fit(tank(100, noise=0), horizon=horizon)
        expected = {"constant": 0, "y(t-1)": 1, "u(t-1)": 0.8, "outflow": -0.8}
        assert dict(model.parameters) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: r["y(t-2)"], "no regressor 'y.t-2.'. The nearest are 'y.t-1.'"),
        (lambda r: np.log(r["u(t-1)"] - 2), "'f' is nan at y.t-1. = "),
        (lambda r: max(r["u(t-1)"], 0), "'f' failed: .* Use NumPy's"),
    ],
)
def test_a_faulty_basis_function_is_named(function, message):
    with pytest.raises(pid.PrioridError, match=message):
        pid.BasisNARX(1, 1, basis={"f": function}).fit(tank())


@pytest.mark.parametrize(
    "structure",
    [pid.PolynomialNARX(1, 1, degree=3), pid.LocalLinear(1, 1), pid.NeuralNARX(1, 1, units=3)],
    ids=str,
)
def test_nonlinear_models_beat_arx_and_cannot_diverge_when_stable(structure):
    model = structure.fit(tank(), [pid.Stable()], max_iterations=40)
    test = tank(seed=1, noise=0)
    assert model.simulate(test).rmse < 0.3 * pid.ARX(1, 1).fit(tank()).simulate(test).rmse
    wild = 1e4 * np.random.default_rng(0).normal(size=2_000)
    assert np.abs(model.forecast(test, wild).y).max() < 1e7
    assert "bounded inputs give bounded outputs" in str(model)


def test_rank_deficient_data_gives_a_model_and_says_what_is_unknown():
    data = linear_plant()
    u = np.column_stack([data.u, 2 * data.u, np.full(200, 7.0)])
    model = pid.ARX(2, 1).fit(pid.Data(u, data.y))
    assert model.report.unidentified == ("constant", "u1(t-1)", "u2(t-1)", "u3(t-1)")
    assert model.standard_errors["u1(t-1)"] == np.inf > model.standard_errors["y(t-1)"]
    assert "does not identify" in str(model)
    plain = pid.ARX(2, 1).fit(data)
    assert model.simulate(pid.Data(u, data.y)).y == pytest.approx(plain.simulate(data).y)
    assert model.criteria.fpecr == pytest.approx(plain.criteria.fpecr)

    known = [pid.Fixed({"u2(t-1)": 1.0}), pid.StaticGain(2.0, input="u3")]
    settled = pid.ARX(2, 1).fit(pid.Data(u, data.y), known)
    assert settled.report.unidentified == ()
    assert settled.criteria.mse == pytest.approx(plain.criteria.mse)


def test_a_fit_that_stops_short_says_so(monkeypatch):
    model = pid.NeuralNARX(1, 1).fit(tank(), [pid.Ridge(0)], max_iterations=2)
    assert not model.report.converged
    assert "stopped after 2 iterations" in str(model)
    monkeypatch.setattr(descent, "MAX_ITERATIONS", 2)
    with pytest.warns(StoppedShortWarning):
        pid.NeuralNARX(1, 1).fit(tank())


def test_a_refit_keeps_the_terms_and_the_weights():
    model = pid.PolynomialNARX(2, 2, degree=3).fit(tank(), [pid.Ridge(), pid.Stable()])
    again = model.refit(tank(seed=5))
    assert list(again.parameters) == list(model.parameters)
    assert again.report.weights == model.report.weights
    assert not np.allclose(again.theta, model.theta)
    assert model.refit(tank()).theta == pytest.approx(model.theta)

    network = pid.NeuralNARX(1, 1, units=2).fit(tank(), [pid.Ridge(1e-4)])
    assert np.array_equal(network.refit(tank()).theta, network.theta)
    assert network.refit(tank(), warm=True).report.iterations < network.report.iterations / 2


@pytest.mark.parametrize("kind", [pid.ARX, pid.PolynomialNARX, pid.LocalLinear, pid.NeuralNARX])
def test_a_time_series_needs_no_nb_and_inputs_do(kind):
    series = pid.Data(y=linear_plant().y)
    assert kind(2).fit(series).parameters == kind(2, 0).fit(series).parameters
    assert (str(kind(2)), str(kind(2, 3))) == (f"{kind.__name__}(2)", f"{kind.__name__}(2, 3)")
    with pytest.raises(pid.SettingError, match=r"needs nb, the number of lags of the inputs \['u'"):
        kind(2).fit(linear_plant())


@pytest.mark.parametrize(
    "make",
    [
        lambda value: pid.ARX(1, 1, constant=value),
        lambda value: pid.FIR(constant=value),
        lambda value: pid.PolynomialNARX(1, 1, centred=value),
        lambda value: pid.BasisNARX(1, 1, basis={"a": abs}, linear=value),
        lambda value: pid.ProcessModel(zero=value),
        lambda value: pid.GreyBox(lambda x, u, p: 0, {"x": 1}, {"a": 1}, continuous=value),
        lambda value: pid.Monotone(decreasing=value),
        lambda value: pid.Convex(concave=value),
        lambda value: pid.StaticGain(2, soft=value),
    ],
)
def test_a_switch_is_true_or_false(make):
    for value in (True, np.False_, 0):
        make(value)
    for value in ("no", None, 2):
        with pytest.raises(pid.SettingError, match="expected True or False"):
            make(value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: pid.PolynomialNARX(1, 1, terms=np.int64(50)).fit(d), "only 5 candidates"),
        (lambda d: pid.PolynomialNARX(1, 1, terms="auto"), '"all" or None'),
        (lambda d: pid.BasisNARX(1, 1, basis={"a": lambda r: r.y}).fit(d), "by name"),
        (lambda d: pid.ARX(1, 1).fit(d).equation(-1), "digits is -1"),
        (lambda d: pid.ARX(1, 1).fit(d, [pid.Monotone("u(t-1)", at=3)]), "at= does not go"),
        (lambda d: pid.Monotone(over=(3, 1)), "low <= high"),
        (lambda d: pid.Sign({"u(t-1)": np.ones(2)}), "The sign of"),
        (
            lambda d: pid.ARX(1, 1).fit(d, [pid.Fixed({"y(t-1)": 1}), pid.StaticGain(2)]),
            r"together: Fixed\(y\(t-1\) = 1\); StaticGain",
        ),
    ],
)
def test_a_mistaken_setting_is_named(call, cause):
    with pytest.raises(pid.SettingError, match=cause):
        call(linear_plant())

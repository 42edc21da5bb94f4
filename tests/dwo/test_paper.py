"""The paper's propositions, theorems, remarks and examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import priorid as pid
from priorid.report.demo import PAPER_EXAMPLES


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) * [1, 30] + [0, 500]
    return X, np.sin(X[:, 0]) + 0.1 * rng.normal(size=200), np.array([0.3, 510.0])


def plain(X, y, **settings):
    return pid.DWORegressor(**{"sigma": 0.1, "anchor": None} | settings).fit(X, y)


def test_proposition_1_a_basis_gives_the_least_squares_weights(cloud):
    X, y, x = cloud

    def basis(rows):
        return np.column_stack([np.tanh(rows[:, 0]), rows[:, 0] * rows[:, 1], rows[:, 1]])

    F = basis(X)
    equation_17 = basis(x[None])[0] @ np.linalg.solve(F.T @ F, F.T)
    assert_allclose(plain(X, y, basis=basis).weights(x), equation_17, atol=1e-12)


def test_theorem_1_weights_lie_on_two_paraboloids(cloud):
    X, y, _ = cloud
    Q, x = np.array([[2.0, 0.01], [0.01, 0.001]]), np.array([3.2, 560.0])
    w, d = plain(X, y, Q=Q).weights(x), X - x
    assert (w > 0).any() and (w < 0).any() and (w == 0).any()
    squares = np.einsum("ti,ij,tj->t", d, Q, d)
    mu3 = np.abs(w) @ squares / (4 * 0.1**2)  # (48)
    affine, used = np.column_stack([np.ones(len(d)), d]), w != 0
    P = affine @ np.linalg.lstsq(affine[used], (w + np.sign(w) * mu3 * squares)[used])[0]
    assert_allclose(w, np.sign(P) * np.maximum(np.abs(P) - mu3 * squares, 0), atol=1e-6)


def test_theorem_2_weights_tend_to_the_epanechnikov_kernel():
    errors = []
    for count in (1_000, 100_000):
        phi = np.linspace(-0.5, 0.5, count)
        query = plain(phi[:, None], phi, Q=20.0).query([0.1234])
        h = (15 * 0.1**2 / (20.0**2 * count)) ** 0.2
        kernel = 0.75 / (count * h) * np.maximum(1 - ((phi - 0.1234) / h) ** 2, 0)
        errors.append(np.abs(query.weights - kernel).sum())
    assert errors[1] < errors[0] / 10 < 1e-3
    assert query.bandwidth == pytest.approx(h, rel=1e-3)


def test_remark_6_symmetric_data_gives_exactly_that_kernel():
    half = np.random.default_rng(1).normal(size=(150, 3))
    d = np.vstack([half, -half])
    w, squares = plain(d + 7, d[:, 0], Q=0.1).weights([7, 7, 7]), np.sum(d**2, axis=1)
    slope, top = np.polyfit(squares[w > 0], w[w > 0], 1)
    assert_allclose(w, np.maximum(top + slope * squares, 0), atol=1e-12)


def test_remark_4_no_curvature_gives_least_squares(cloud):
    X, y, x = cloud
    theta = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0]
    assert plain(X, y, Q=0).predict([x])[0] == pytest.approx(theta @ [1, *x])


def test_remark_4_no_noise_gives_linear_interpolation():
    rng = np.random.default_rng(2)
    phi, y = np.linspace(0, 1, 40), rng.normal(size=40)
    targets = np.concatenate([phi, rng.uniform(phi[0], phi[-1], 50)])
    estimates = plain(phi[:, None], y, Q=1, sigma=0).predict(targets[:, None])
    assert_allclose(estimates, np.interp(targets, phi, y), atol=1e-6)


def test_equation_37_centres_the_estimate_on_a_and_b(cloud):
    X, y, x = cloud
    a, b = 0.4, np.array([1.0, -0.02])
    query = plain(X, y, Q=1e-3, anchor="zero", a=a, b=b, delta=0.01, Delta=1e-3).query(x)
    w = query.weights
    assert 0 < w.sum() < 0.99
    assert query.value == pytest.approx(w @ y - a * (w.sum() - 1) - b @ (w @ (X - x)))


def test_wide_bounds_give_the_plain_solution_and_tight_ones_cost_less(cloud):
    X, y, x = cloud
    unbounded, wide, tight = (
        plain(X, y, Q=[1, 1e-3], **bounds).query(x)
        for bounds in ({}, *({"anchor": "zero", "delta": k, "Delta": k} for k in (1e3, 1e-2)))
    )
    assert_allclose(wide.weights, unbounded.weights, atol=1e-10)
    assert tight.bias**2 + tight.variance < unbounded.bias**2 + unbounded.variance


@pytest.mark.parametrize(("number", "seeds"), [(0, 15), (1, 3), (2, 9)])
@pytest.mark.slow
def test_the_median_fit_reaches_the_papers(number, seeds):
    example, fits = PAPER_EXAMPLES[number], []
    for seed in range(seeds):
        train, test = example.data(seed)
        fits.append(example.dwo.fit(train).simulate(test).fit[0])
    assert np.median(fits) >= example.paper_dwo

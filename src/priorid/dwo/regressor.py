"""DWO for static regression, as a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.dwo.query import Estimates, Query
from priorid.dwo.settings import Anchor, PerOutput, Settings, by_labels
from priorid.dwo.tuning.search import fit_static
from priorid.model import Interval


class DWORegressor(RegressorMixin, BaseEstimator):
    """Static regression, y = f(x) + e, by Direct Weight Optimization, as a scikit-learn estimator.

    It takes the rows to be independent, so use :class:`DWO` for time series. The settings are those
    of :class:`DWO`, with the columns of X as the regressors. Whatever is left at None is chosen by
    cross-validation.

    Beside ``fit``, ``predict`` and ``score`` it has ``predict_interval(X, level)`` for f itself,
    ``estimates(X)`` for the bias and variance, and ``weights(x)`` and ``query(x)`` for one point.

    Parameters
    ----------
    Q : float, array_like or "local", optional
        The bound on the curvature of f: a number, a diagonal or a matrix.
    sigma : float or "local", optional
        The standard deviation of the noise.
    Ce : float, default 0
        The bound on a disturbance.
    anchor : {"auto", "linear", "zero"}, Model or None, default "auto"
        The model that is corrected. None gives the plain class.
    delta, Delta : float, optional
        The bounds on how far the value and the gradient are from the anchor's.
    R : array_like, optional
        The norm in which the gradient is bounded.
    a, b : float and array_like, optional
        The value and the gradient to centre on, in place of an anchor.
    basis : callable, optional
        A function from rows, (N, n), to rows of features, (N, d).

    Attributes
    ----------
    model_ : Model
        The fitted model, with inputs ``x1``, ``x2``, ... Its summary tells what was chosen.

    References
    ----------
    J. Roll, A. Nazin and L. Ljung, Non-linear system identification via direct weight optimization,
    report LiTH-ISY-R-2696, 2005.

    Examples
    --------
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> pid.DWORegressor(Q=1, sigma=0.05, anchor=None).fit(X, y).predict([[1.0]]).round(1)
    array([0.8])
    """

    def __init__(
        self,
        *,
        Q: PerOutput = None,
        sigma: PerOutput = None,
        Ce: PerOutput = 0.0,
        anchor: Anchor = "auto",
        delta: PerOutput = None,
        Delta: PerOutput = None,
        R: PerOutput = None,
        a: PerOutput = None,
        b: PerOutput = None,
        basis: Callable[[Matrix], Matrix] | None = None,
    ) -> None:
        self.Q = Q
        self.sigma = sigma
        self.Ce = Ce
        self.anchor = anchor
        self.delta = delta
        self.Delta = Delta
        self.R = R
        self.a = a
        self.b = b
        self.basis = basis

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the rows X, (N, n), and y, (N,) or (N, outputs), and choose what is open."""
        rows, values = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        given = self.get_params(deep=False)
        if hasattr(self, "feature_names_in_"):
            given |= {k: by_labels(given[k], list(self.feature_names_in_)) for k in ("Q", "R", "b")}
        settings = Settings(na=0, nb=1, nk=0, **given)
        names = [f"x{column + 1}" for column in range(rows.shape[1])]
        if not isinstance(self.anchor, str | None):
            names = list(self.anchor.inputs)
        self.model_ = fit_static(settings, Data(rows, values, inputs=names))
        self._is_flat = values.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """The estimate of f at each row of X, on all cores."""
        rows = self._rows(X)
        return self._shaped(self.model_.evaluate(rows))

    def predict_interval(self, X: ArrayLike, level: float = 0.95) -> Interval:
        """Lower and upper bounds for f itself, which count the bias as well as the variance."""
        rows = self._rows(X)
        interval = self.model_.predict_interval(rows, level)
        return Interval(self._shaped(interval[0]), self._shaped(interval[1]), interval.kind)

    def estimates(self, X: ArrayLike) -> Estimates:
        """The value, worst-case bias, variance and duality gap at each row of X."""
        rows = self._rows(X)
        return Estimates(*map(self._shaped, self.model_.estimates(rows)))

    def query(self, x: ArrayLike, output: str | None = None) -> Query:
        """The estimate at one point, with its weights, bandwidth, bias, variance and gap."""
        check_is_fitted(self)
        point: Any = x.to_frame().T if hasattr(x, "to_frame") else x
        return self.model_.query(
            self._rows(point) if hasattr(point, "columns") else np.ravel(point), output
        )

    def weights(self, x: ArrayLike, output: str | None = None) -> Vector:
        """The weight of each training row in the estimate at one point: (N,)."""
        return self.query(x, output).weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _shaped(self, values: Matrix) -> NDArray[np.float64]:
        return values[:, 0] if self._is_flat else values

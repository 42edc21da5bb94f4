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
    """y = f(x) + e by Direct Weight Optimization, for independent rows.

    The settings are those of :class:`DWO`, with the columns of X as the regressors. Whatever is
    left at None is chosen by cross-validation.

    Attributes
    ----------
    model_
        The fitted model, with inputs ``x1``, ``x2``, ... Its summary tells what was chosen.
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

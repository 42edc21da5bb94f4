"""Penalties on roughness: of the model's surface, between regimes, and of an impulse response."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from priorid.arrays import Matrix
from priorid.checks import probability
from priorid.data import Data
from priorid.pem.losses.one_step import predictions
from priorid.pem.narx.base import NarxModel
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Penalty, WeightedPrior
from priorid.pem.quadratic import Quadratic

_POINTS = 1_000
_ROUNDING = 1e-10
_DIFFERENCE_STEP = 0.02  # Standard deviations.
# By default the prior variance of an impulse response falls to this share at its last lag.
_FINAL_VARIANCE = 1e-3


@dataclass(frozen=True)
class Smooth(WeightedPrior):
    """A penalty on the curvature of a nonlinear NARX model.

    It is the mean squared Frobenius norm of the Hessian H of the predictor, with scaled channels,
    over the training samples and the box around them. For random normal directions v and w,
    (v'Hw)^2 has that norm as its expectation, so four evaluations a point suffice, however many
    regressors there are.

    Parameters
    ----------
    weight : float, optional
        By default, the one that minimises FPECR.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> structure = pid.PolynomialNARX(2, 2, terms="all")
    >>> structure.fit(train, [pid.Smooth(0.01)]).criteria.d1 < structure.fit(train).criteria.d1
    True
    """

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        if not isinstance(model, NarxModel) or model.is_linear:
            self.refuse(model, "a nonlinear NARX structure")
        rng, scaling = np.random.default_rng(0), model.lags.scaling(model.channels)
        shape = (_POINTS // 2, model.lags.size)
        visited = np.resize(model.sample_regressors(data, shape[0]), shape)
        points = np.vstack([visited, rng.uniform(scaling.low, scaling.high, shape)])
        v, w = _DIFFERENCE_STEP * scaling.std * rng.normal(size=(2, *points.shape))
        # Keep to the data's range, outside which the user's own functions may have no value.
        reach = np.minimum(np.abs(v) + np.abs(w), (scaling.high - scaling.low) / 2)
        points = np.clip(points, scaling.low + reach, scaling.high - reach)
        corners = np.concatenate([points + v + w, points - v - w, points + v - w, points - v + w])
        weights = np.array([1, 1, -1, -1]) / (4 * _DIFFERENCE_STEP**2 * np.sqrt(_POINTS))
        y_std = model.channels.y.std

        def quadratic(model: NarxModel) -> Quadratic:
            values, slopes = predictions(model, corners)
            residuals = weights @ (values / y_std).reshape(4, -1)
            jacobian = weights @ (slopes / y_std[:, None]).reshape(4, -1)
            # Or an open weight would grow until it penalised the linear terms' rounding errors.
            jacobian[np.abs(jacobian) < _ROUNDING] = 0.0
            return Quadratic.of_squares(residuals, jacobian.reshape(residuals.size, -1))

        note = f"The curvature is measured at {_POINTS:,} sample points."
        penalty = Penalty(str(self), self.weight, quadratic, note=note)
        return penalty.expanded_once(model) if model.is_linear_in_theta else penalty


@dataclass(frozen=True)
class SmoothRegimes(WeightedPrior):
    """A penalty on the differences between neighbouring models of a :class:`LocalLinear`.

    Parameters
    ----------
    weight : float, optional
        By default, the one that minimises FPECR.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> structure = pid.LocalLinear(2, 2, schedule="coolant(t-1)", regimes=6)
    >>> structure.fit(train, [pid.SmoothRegimes()]).criteria.d1 < structure.fit(train).criteria.d1
    True
    """

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        if not isinstance(model, NarxModel) or (differences := model.regime_differences()) is None:
            self.refuse(model, "the operating regimes of LocalLinear")
        per_output = np.kron(differences, np.eye(1 + model.lags.size))
        matrix = np.kron(np.eye(len(model.outputs)), per_output)
        return Penalty.on_theta(str(self), self.weight, matrix)


@dataclass(frozen=True)
class SmoothImpulse(WeightedPrior):
    """A penalty on an impulse response that is rough or does not die out.

    For each channel's coefficients g, it is g' K^-1 g with K_ij = decay^max(i, j), the
    tuned/correlated kernel. In an FIR model the coefficients are the impulse response; in an ARX
    model, those of its predictor.

    Parameters
    ----------
    weight : float, optional
        By default, the one that minimises FPECR.
    decay : float, optional
        Between 0 and 1. By default the variance falls a thousandfold over the lags.

    References
    ----------
    T. Chen, H. Ohlsson and L. Ljung, "On the estimation of transfer functions, regularizations and
    Gaussian processes - Revisited", Automatica 48(8), 2012.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> model = pid.FIR(nb=40).fit(data[:70], [pid.SmoothImpulse()])  # 30 rows for 41 parameters
    >>> model.linearize().gain.round(1)
    array([[1.9]])
    """

    _: KW_ONLY
    decay: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decay is not None:
            probability("decay", self.decay)

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        if not (isinstance(model, NarxModel) and model.is_linear):
            self.refuse(model, "a linear ARX or FIR model")
        roughness, first = np.zeros((model.lags.size, model.selected.shape[1])), 0
        for count in filter(None, model.lags.na + model.lags.nb):
            roughness[first : first + count, 1 + first : 1 + first + count] = self._root(count)
            first += count
        matrix = np.kron(np.eye(len(model.outputs)), roughness)[:, model.selected.ravel()]
        return Penalty.on_theta(str(self), self.weight, matrix)

    def _root(self, count: int) -> Matrix:
        """L with L'L = K^-1. Under K, the steps g_i - g_(i+1) are independent."""
        decay = self.decay or _FINAL_VARIANCE ** (1 / count)
        variances = np.maximum(decay ** np.arange(count), 1e-12)
        variances[:-1] *= 1 - decay
        return (np.eye(count) - np.eye(count, k=1)) / np.sqrt(variances)[:, None]

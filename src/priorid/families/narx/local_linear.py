"""Operating-regime (Takagi-Sugeno) models: local ARX models, blended by where the plant is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np

from priorid import symbolic
from priorid.arrays import Indices, Matrix, Vector, require_shape
from priorid.checks import nonnegative, whole_number
from priorid.compiled import OK, Frame, inlined, map_routine, unpack
from priorid.data import Channels, Data, Lags
from priorid.data.signals import as_names
from priorid.errors import SettingError
from priorid.families.narx.saturating import SATURATE, SaturatingModel, check_saturate
from priorid.pem.criteria import pooled
from priorid.pem.losses.one_step import LeastSquares
from priorid.pem.narx.base import NarxStructure, Terms, every_feature
from priorid.pem.narx.equations import sum_text, under
from priorid.pem.narx.predictor import Box, clip_and_scale
from priorid.pem.parameters import position
from priorid.pem.priors.smooth import SmoothRegimes
from priorid.pem.search_space import BOTH, ONE_STEP, Candidate, Hints, above
from priorid.pem.structure import Flag
from priorid.summary import Summary, Table
from priorid.symbolic import Expression, joined, picked, times

MAX_COEFFICIENTS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class LocalLinearModel(SaturatingModel, kind="pem.local_linear"):
    """y = sum_r w_r(phi) (local ARX model r), with Gaussian weights that sum to one.

    The weights depend on the regressors at the positions ``schedule``. ``centres``, (regimes,
    schedule), and ``widths`` are in the user's units.

    The linear part is the mean of the local models, and the nonlinear features carry orthonormal
    contrasts between them. So where the nonlinear part saturates, the mean model takes over.
    """

    schedule: Indices
    centres: Matrix
    widths: Vector

    def __post_init__(self) -> None:
        require_shape("centres", self.centres, max(len(self.centres), 2), self.schedule.size)
        require_shape("widths", self.widths, self.schedule.size)
        if self.schedule.ndim != 1 or not np.isin(self.schedule, range(self.lags.size)).all():
            raise SettingError("schedule must hold positions of regressors.")
        super().__post_init__()

    @property
    def nonlinear_size(self) -> int:
        return (len(self.centres) - 1) * (1 + self.lags.size)

    def local_models(self) -> Matrix:
        """The matrix from the mean model and the contrasts to each regime's model."""
        count = len(self.centres)
        # Helmert's: each regime against all those before it.
        contrasts = np.triu(np.ones((count, count - 1)))
        contrasts -= np.eye(count, count - 1, k=-1) * np.arange(1, count)
        return np.column_stack([np.ones(count), contrasts / np.linalg.norm(contrasts, axis=0)])

    def regime_differences(self) -> Matrix:
        local = self.local_models()
        return np.array([local[a] - local[b] for a, b in self.neighbours()])

    def neighbours(self) -> list[tuple[int, int]]:
        """The pairs of regimes that are next to each other on the grid."""
        ranks = np.array([np.unique(column, return_inverse=True)[1] for column in self.centres.T]).T
        steps = np.abs(ranks[:, None] - ranks).sum(axis=2)
        return [(a, b) for a, b in np.argwhere(steps == 1).tolist() if a < b]

    def nonlinear_map(self) -> Frame:
        box, count, size = self.box(self.saturate), len(self.centres), self.lags.size
        centre, gain = box.centre[self.schedule], box.gain[self.schedule]
        regimes = _Regimes(
            box,
            self.schedule,
            (self.centres - centre) * gain,
            (self.widths * gain) ** -2.0,
            self.local_models()[:, 1:],
            np.ones(1 + size),
            np.empty(size),
            np.empty(count),
        )
        return _blend.bind(regimes)

    def symbolic_features(self, phi: Expression) -> Expression:
        z, regimes = self.symbolic_scaled(phi, self.saturate), self.nonlinear_map().fields
        where, root = picked(z, self.schedule), np.sqrt(regimes.sharpness)
        logs = joined(*(-symbolic.sumsqr((where - c) * root) / 2 for c in regimes.centres))
        weights = symbolic.exp(logs - symbolic.mmax(logs))
        shares = times(regimes.contrasts.T, weights / symbolic.sum1(weights))
        return symbolic.kron(shares, joined(1, z))

    def terms(self) -> Terms:
        names, matrix = super().terms()
        labels = [f"regime {r + 1}: {name}" for r in range(len(self.centres)) for name in names]
        return Terms(tuple(labels), np.kron(self.local_models(), matrix).astype(float))

    def right_side(self, parameters: Mapping[str, float], digits: int) -> str:
        return " + ".join(
            f"w{r} ({sum_text(under(parameters, f'regime {r}: '), digits)})"
            for r in range(1, len(self.centres) + 1)
        )

    def summary(self) -> Summary:
        names = [self.regressors[index] for index in self.schedule]
        rows = [(f"w{r + 1}", *centre) for r, centre in enumerate(self.centres.tolist())]
        title = "Centres of the Gaussian weights, which are scaled to sum to one"
        table = Table(title, ("weight", *names), (*rows, ("width", *self.widths.tolist())))
        return super().summary().extended(tables=(table,))


class _Regimes(NamedTuple):
    box: Box
    schedule: Indices
    centres: Matrix
    sharpness: Vector  # 1 / width^2
    contrasts: Matrix  # (regimes, regimes - 1)
    z: Vector  # 1, then the scaled regressors
    slope: Vector
    weights: Vector


@inlined
def _weigh(model: _Regimes) -> None:
    weights, largest, total = model.weights, -np.inf, 0.0
    for r in range(weights.size):
        weights[r] = 0.0
        for s in range(model.schedule.size):
            distance = model.z[1 + model.schedule[s]] - model.centres[r, s]
            weights[r] -= 0.5 * model.sharpness[s] * distance * distance
        largest = max(largest, weights[r])
    for r in range(weights.size):
        weights[r] = math.exp(weights[r] - largest)
        total += weights[r]
    for r in range(weights.size):
        weights[r] /= total


@map_routine
def _blend(frame: int, phi: Vector, features: Vector, jacobian: Matrix) -> int:
    model = unpack(frame, _Regimes)
    z, weights = model.z, model.weights
    clip_and_scale(model.box, phi, z[1:], model.slope)
    _weigh(model)
    jacobian.fill(0.0)
    for c in range(weights.size - 1):
        first, share = c * z.size, 0.0
        for r in range(weights.size):
            share += weights[r] * model.contrasts[r, c]
        for i in range(z.size):
            features[first + i] = share * z[i]
        if not jacobian.size:
            continue
        for i in range(phi.size):
            jacobian[first + 1 + i, i] = share * model.slope[i]
        for s in range(model.schedule.size):
            # The slope of a normalised Gaussian blend is a covariance with the centres.
            column, change = model.schedule[s], 0.0
            for r in range(weights.size):
                change += weights[r] * (model.contrasts[r, c] - share) * model.centres[r, s]
            for i in range(z.size):
                jacobian[first + i, column] += (
                    change * model.sharpness[s] * model.slope[column] * z[i]
                )
    return OK


@dataclass(frozen=True)
class LocalLinear(NarxStructure[LocalLinearModel], name="local-linear"):
    """Local ARX models on a grid of operating regimes, blended by normalised Gaussians.

    For the regressors phi and the scheduling variables z, the model is::

        y(t) = sum_i w_i(z) (theta_i' phi + constant_i),    sum_i w_i(z) = 1

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output: one for all, one for each, or by name.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    schedule : str or list of str, optional
        The regressors z that tell the regime, such as ``"y(t-1)"``. By default the newest sample of
        whichever channel gives the best fit.
    regimes : int, default 3
        How many regimes to spread evenly over the training range of each of them.
    overlap : float, default 0.5
        The standard deviation of a Gaussian, as a share of the distance between centres.
    saturate : float or None, default 0.5
        At this share of the training range beyond that range, the mean of the local models takes
        over, so that the nonlinear part is bounded. ``None`` extrapolates the nearest one.

    References
    ----------
    T. A. Johansen and B. A. Foss, "Constructing NARMAX models using ARMAX models", International
    Journal of Control 58(5), 1993.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> model = pid.LocalLinear(2, 2, schedule="concentration(t-1)").fit(train)
    >>> model.score(test).fit > pid.ARX(2, 2).fit(train).score(test).fit
    array([ True])
    """

    _: KW_ONLY
    schedule: str | Sequence[str] | None = None
    regimes: int = 3
    overlap: float = 0.5
    saturate: float | None = SATURATE

    flags: ClassVar[tuple[Flag, ...]] = (
        *NarxStructure.flags,
        Flag("regimes", "the number of regimes along each scheduling variable"),
        Flag("schedule", 'a regressor that tells the regime, such as "y(t-1)"', tuple[str, ...]),
    )
    smoothness = SmoothRegimes

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        return {
            "short, one-step": Candidate(cls(*hints.orders(2)), ONE_STEP),
            "three lags": Candidate(cls(*hints.orders(3)), BOTH, 3.0),
        }

    def larger(self, candidate: Candidate) -> Candidate:
        return candidate.resized(regimes=above(self.regimes + 1))

    def __post_init__(self) -> None:
        whole_number("regimes", self.regimes, 2)
        nonnegative("overlap", self.overlap, zero=False)
        check_saturate(self.saturate)

    def start(self, data: Data, channels: Channels) -> LocalLinearModel:
        lags = self.lags(channels)
        if self.schedule is not None:
            names = dict.fromkeys(as_names(self.schedule))
            schedule = [position(name, lags.names(channels), "regressor") for name in names]
            return self._model(channels, lags, schedule)

        newest = np.unique([channel for channel, _ in lags.terms], return_index=True)[1]
        models, rows = [self._model(channels, lags, [index]) for index in newest], lags.build(data)
        return min(models, key=lambda model: pooled(LeastSquares(model, rows).least_errors))

    def _model(self, channels: Channels, lags: Lags, schedule: list[int]) -> LocalLinearModel:
        count = self.regimes ** len(schedule)
        size = count * (1 + lags.size) * len(channels.outputs)
        if not schedule or size > MAX_COEFFICIENTS:
            raise SettingError(
                f"{self.regimes} regimes along each of {len(schedule)} regressors give {size:,} "
                f"coefficients; expected at least one regressor, and at most {MAX_COEFFICIENTS:,}."
            )
        scaling = lags.scaling(channels)
        low, span = scaling.low[schedule], (scaling.high - scaling.low)[schedule]
        spacing = np.where(span > 0, span, scaling.std[schedule]) / self.regimes
        grid = np.array(list(product(np.arange(self.regimes) + 0.5, repeat=len(schedule))))
        selected = every_feature(channels, lags, (count - 1) * (1 + lags.size))
        return LocalLinearModel(
            channels,
            lags,
            selected,
            centred=True,
            saturate=self.saturate,
            schedule=np.array(schedule),
            centres=low + grid * spacing,
            widths=self.overlap * spacing,
            theta=np.zeros(size),
        )

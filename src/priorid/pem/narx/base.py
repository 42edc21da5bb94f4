"""What the NARX structures share: a linear part, plus nonlinear features of the regressors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from priorid import progress, symbolic
from priorid.arrays import Indices, Mask, Matrix, Vector, require_shape
from priorid.checks import whole_number
from priorid.compiled import Frame, evaluate_rows
from priorid.data import Channels, Data, Lags, Orders
from priorid.errors import SettingError
from priorid.model import Dynamics, LaggedModel, lag_dynamics
from priorid.pem.continuation import continued_map, continued_symbolic_map
from priorid.pem.estimable import Transition
from priorid.pem.losses.base import Horizon, Loss
from priorid.pem.losses.one_step import LeastSquares, OneStep
from priorid.pem.narx.equations import CONSTANT, sum_text, under
from priorid.pem.narx.predictor import Box, Predictor, predict
from priorid.pem.parameters import ParameterMap
from priorid.pem.parametric import ParametricModel
from priorid.pem.search_space import BOTH, Candidate, Hints
from priorid.pem.structure import Flag, Structure
from priorid.summary import Summary
from priorid.symbolic import Expression, is_finite, joined, picked, times

_MOST_TERMS_IN_SUMMARY = 40


class Terms(NamedTuple):
    """The features in the user's terms: feature k is the sum over i of matrix[i, k] names[i]."""

    names: tuple[str, ...]
    matrix: Matrix

    def extended(self, names: Sequence[str], gains: Vector, offsets: Vector) -> "Terms":
        """These terms, and further features that each are gain * name + offset."""
        size = len(self.matrix)
        matrix = np.diag(np.concatenate([np.zeros(size), gains]))
        matrix[:size, :size], matrix[0, size:] = self.matrix, offsets
        return Terms((*self.names, *names), matrix)


@dataclass(frozen=True, eq=False, repr=False)
class NarxModel(ParametricModel, LaggedModel):
    """Scaled y(t) = coefficients @ [1, z, g(phi)], where z is the scaled phi(t).

    A subclass supplies the nonlinear features g. ``selected``, (outputs, features), marks the
    coefficients that are estimated; theta holds them output by output, and then any parameters
    of g itself. Signals are scaled about their means if ``centred``, and else about zero.
    """

    selected: Mask
    centred: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        width = 1 + self.lags.size + self.nonlinear_size
        require_shape("selected", self.selected, len(self.outputs), width)
        if self.selected.dtype != bool:
            raise SettingError(f"selected holds {self.selected.dtype}; expected booleans.")
        require_shape("theta", self.theta, int(self.selected.sum()) + self.inner_size)

    @property
    def nonlinear_size(self) -> int:
        """The number of nonlinear features."""
        return 0

    @property
    def inner_size(self) -> int:
        """The number of parameters inside the nonlinear features."""
        return 0

    @property
    def is_bounded(self) -> bool:
        """Whether the nonlinear features are bounded."""
        return True

    def nonlinear_map(self) -> Frame | None:
        """The map from phi, in the user's units, to the nonlinear features."""
        return None

    def regime_differences(self) -> Matrix | None:
        """In a blend of local models, how those of each two neighbouring regimes differ."""
        return None

    def terms(self) -> Terms:
        """The constant and the linear features. A subclass adds its own."""
        box = self.box()
        matrix = np.diag(np.concatenate([[1.0], box.gain]))
        matrix[0, 1:] = -box.centre * box.gain
        return Terms((CONSTANT, *self.regressors), matrix)

    @property
    def is_linear_in_theta(self) -> bool:
        """Whether the one-step prediction is."""
        return not self.inner_size

    @property
    def coefficients(self) -> Matrix:
        """The coefficient of each feature in each scaled output: (outputs, features)."""
        coefficients = np.zeros(self.selected.shape)
        coefficients[self.selected] = self.theta[: self.theta.size - self.inner_size]
        return coefficients

    @property
    def y_centre(self) -> Vector:
        """The outputs at which the scaled outputs are zero."""
        return self.channels.y.mean * self.centred

    @property
    def state_scale(self) -> Vector:
        stds = np.concatenate([self.channels.y.std, self.channels.u.std])
        return np.repeat(stds, self.lags.depths)

    @property
    def penalised(self) -> Mask:
        return np.concatenate([np.nonzero(self.selected)[1] > 0, np.ones(self.inner_size, bool)])

    def box(self, margin: float | None = None) -> Box:
        """The regressors' scaling, with limits ``margin`` times their range beyond that range."""
        y, u, spread = self.channels.y, self.channels.u, self.lags.spread
        low, high = spread(y.low, u.low), spread(y.high, u.high)
        reach = np.inf if margin is None else margin * (high - low)
        centre = spread(y.mean, u.mean) * self.centred
        return Box(centre, 1 / spread(y.std, u.std), low - reach, high + reach)

    def scaled_outputs(self, y: Matrix) -> Matrix:
        """``y`` as the coefficients predict it."""
        return (y - self.y_centre) / self.channels.y.std

    def features(self, phi: Matrix) -> Matrix:
        """[1, z, g(phi)] for each row of ``phi``."""
        box, size = self.box(), self.lags.size
        features = np.empty((len(phi), self.selected.shape[1]))
        features[:, 0] = 1.0
        np.multiply(phi - box.centre, box.gain, out=features[:, 1 : 1 + size])
        if self.nonlinear_size:
            features[:, 1 + size :] = self.nonlinear_features(phi)
        return features

    def nonlinear_features(self, phi: Matrix) -> Matrix:
        """g(phi) for each row of ``phi``."""
        with progress.listening(None):
            return evaluate_rows(self.nonlinear_map, phi, self.nonlinear_size)[0]  # type: ignore[arg-type]

    def predictor(self) -> Frame:
        return continued_map(self.equation_map(), self.continuations)

    def continued_part(self) -> tuple[Indices, Indices]:
        window = lag_dynamics(self.lags, self.equation_map()).step.fields
        return sum(self.lags.depths) + np.arange(len(self.outputs)), window.source

    def equation_map(self) -> Frame:
        """The map from phi to y that :meth:`equation` states."""
        return predict.bind(self.predictor_fields())

    def predictor_fields(self) -> Predictor:
        """What the shared predictor works on, with fresh scratch memory."""
        return Predictor(
            self.box(),
            self.y_centre,
            self.channels.y.std,
            self.coefficients,
            np.argwhere(self.selected),
            self.nonlinear_map() if self.nonlinear_size else None,
            np.ones(self.selected.shape[1]),
            np.empty((self.nonlinear_size, self.lags.size)),
        )

    def dynamics(self) -> Dynamics:
        return lag_dynamics(self.lags, self.predictor(), self.theta.size)

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        window = self.dynamics().step.fields
        phi = picked(joined(x, u), window.source)
        y = continued_symbolic_map(self._symbolic_equation, self.continuations, phi)
        return picked(joined(x, u, y), window.feed), y

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        states, window = x.elements(), self.dynamics().step.fields
        for newest, value in zip(window.newest, measured.elements(), strict=True):
            if newest >= 0:
                states[newest] = symbolic.if_else(is_finite(value), value, states[newest])
        return joined(*states)

    def symbolic_features(self, phi: Expression) -> Expression:
        """g(phi) as CasADi's expressions, for export."""
        raise SettingError(f"A {self.title} model cannot be exported: it has no symbolic_features.")

    def symbolic_scaled(self, phi: Expression, margin: float | None = None) -> Expression:
        """z, of regressors that are clipped to ``box(margin)``."""
        box = self.box(margin)
        if margin is not None:
            phi = symbolic.fmin(symbolic.fmax(phi, box.low), box.high)
        return (phi - box.centre) * box.gain

    def _symbolic_equation(self, phi: Expression) -> Expression:
        nonlinear = self.symbolic_features(phi) if self.nonlinear_size else joined()
        scaled = times(self.coefficients, joined(1, self.symbolic_scaled(phi), nonlinear))
        return scaled * self.channels.y.std + self.y_centre

    def loss(self, data: Data, horizon: Horizon) -> Loss:
        if horizon != 1:
            return super().loss(data, horizon)
        rows = self.lags.build(data)
        return LeastSquares(self, rows) if self.is_linear_in_theta else OneStep(self, rows)

    def restarted(self, data: Data) -> Self:
        return self.with_theta(np.zeros_like(self.theta))

    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix:
        signals = zip([*y.T, *u.T], self.lags.depths, strict=True)
        return np.hstack([past[starts[:, None] - 1 - np.arange(depth)] for past, depth in signals])

    def linear_part(self) -> Transition | None:
        if not self.is_bounded:
            return None
        na = np.array(self.lags.na)
        size, newest = na.sum(), np.cumsum(na) - na
        matrix = np.eye(size, k=-1)
        matrix[newest[na > 0]] = self.coefficients[na > 0, 1 : 1 + size]
        output, feature = np.nonzero(self.selected)
        feedback = np.flatnonzero((na[output] > 0) & (feature > 0) & (feature <= size))
        rows, columns = newest[output[feedback]], feature[feedback] - 1

        def gradient(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros(self.theta.size, dtype=complex)
            result[feedback] = left[rows] * right[columns]
            return result

        return Transition(matrix, gradient)

    def parameter_map(self) -> ParameterMap:
        terms, names, blocks, offsets, first = self.terms(), list[str](), [], [], 0
        for j, used in enumerate(self.selected):
            block = np.zeros((len(terms.names), self.theta.size))
            block[:, first : first + used.sum()] = self.channels.y.std[j] * terms.matrix[:, used]
            shown = np.flatnonzero(block.any(axis=1))
            names += [self._prefix(self.outputs[j]) + terms.names[i] for i in shown]
            blocks.append(block[shown])
            # The centre of the output goes wherever the constant feature goes.
            offsets.append(self.y_centre[j] * terms.matrix[shown, 0])
            first += used.sum()
        return ParameterMap(tuple(names), np.vstack(blocks), np.concatenate(offsets))

    def sample_regressors(self, data: Data, count: int) -> Matrix:
        """Up to ``count`` rows of phi, evenly spread over ``data``."""
        phi = self.lags.build(data).phi
        return phi[np.unique(np.linspace(0, len(phi) - 1, count).round().astype(int))]

    def right_side(self, parameters: Mapping[str, float], digits: int) -> str:
        """One output's formula, from its own parameters."""
        return sum_text(parameters, digits)

    def equation(self, digits: int = 5) -> str:
        """The model as a line of text for each output, in the user's units."""
        return "\n".join(self._equations(digits))

    def summary(self) -> Summary:
        summary = super().summary()
        if len(self.parameters) > _MOST_TERMS_IN_SUMMARY * len(self.outputs):
            return summary.extended(facts={"equation": "too long to show: see model.equation()"})
        labels = [f"{self._prefix(output)}equation" for output in self.outputs]
        return summary.extended(facts=dict(zip(labels, self._equations(5), strict=True)))

    def _equations(self, digits: int) -> list[str]:
        parameters, digits = self.parameters, whole_number("digits", digits, 1)
        return [
            f"{output}(t) = {self.right_side(under(parameters, self._prefix(output)), digits)}"
            for output in self.outputs
        ]

    def _prefix(self, output: str) -> str:
        return f"{output}: " if len(self.outputs) > 1 else ""


N = TypeVar("N", bound=NarxModel)


@dataclass(frozen=True)
class NarxStructure(Structure[N]):
    """A structure on the regressors y(t-1)..y(t-na) and u(t-nk)..u(t-nk-nb+1).

    Each order is one number, one for each channel in turn, or one for each by name. A time series,
    which has no inputs, needs only ``na``.
    """

    na: Orders
    nb: Orders | None = field(default=None, metadata={"positional": True})
    nk: Orders = 1

    flags: ClassVar[tuple[Flag, ...]] = (Flag("na", default=2), Flag("nb", default=2))

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        depths = 2, hints.depth, 1, 4
        return {f"{n} lags": Candidate(cls._searched(*hints.orders(n)), BOTH) for n in depths}

    def lags(self, channels: Channels | Data) -> Lags:
        """The orders, spread over the channels."""
        if self.nb is None and channels.inputs:
            raise SettingError(
                f"{self} needs nb, the number of lags of the inputs {list(channels.inputs)}. "
                "Give nb=0 to leave them out."
            )
        return Lags.of(channels, self.na, 0 if self.nb is None else self.nb, self.nk)


def every_feature(
    channels: Channels, lags: Lags, nonlinear: int = 0, constant: bool = True
) -> Mask:
    """A ``selected`` in which every output uses every feature."""
    selected = np.ones((len(channels.outputs), 1 + lags.size + nonlinear), dtype=bool)
    selected[:, 0] = constant
    return selected

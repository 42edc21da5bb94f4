"""Models of the form y(t) = f(phi(t)), equation (9), whose state is a window of lags."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import IndexMatrix, Indices, Matrix, Tensor, Vector
from priorid.compiled import (
    OK,
    Frame,
    Handle,
    call_map,
    correct_routine,
    evaluate_rows,
    step_routine,
    unpack,
)
from priorid.data import Data, Lags
from priorid.data.signals import in_order
from priorid.errors import DataError, SettingError
from priorid.model.base import Model
from priorid.model.machine import Dynamics
from priorid.model.run import Run
from priorid.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class LaggedModel(Model):
    """A NARX or NFIR model. A subclass supplies :meth:`predictor`."""

    lags: Lags

    def __post_init__(self) -> None:
        super().__post_init__()
        if (len(self.lags.na), len(self.lags.nb)) != (len(self.outputs), len(self.inputs)):
            raise SettingError(f"The lags {self.lags} do not suit the model's channels.")

    @abstractmethod
    def predictor(self) -> Frame:
        """The map from phi to y, both in the user's units, with fresh scratch memory."""

    @property
    def history(self) -> int:
        return self.lags.history

    @property
    def output_history(self) -> int:
        return max(self.lags.na)

    @property
    def state_size(self) -> int:
        return sum(self.lags.depths)

    @property
    def has_finite_memory(self) -> bool:
        return True

    @property
    def regressors(self) -> tuple[str, ...]:
        """The name of each entry of phi."""
        return self.lags.names(self.channels)

    def initial_state(self, history: Data) -> Vector:
        state = lag_window(self.lags, history.u, history.y)
        if len(state) < self.state_size or np.isnan(state).any():
            raise DataError(
                f"Too little history: the model needs the last {self.history} samples before "
                "the start, and some of them are missing. Start at another row."
            )
        return state

    def dynamics(self) -> Dynamics:
        return lag_dynamics(self.lags, self.predictor())

    def without_delays(self) -> tuple[Model, IndexMatrix]:
        terms = np.array(self.lags.terms[sum(self.lags.na) :], dtype=np.int64).reshape(-1, 2)
        taps: IndexMatrix = np.subtract(terms, [len(self.outputs), 0], dtype=np.int64)
        lags = Lags(self.lags.na, (1,) * len(taps), (0,) * len(taps))
        return _Tapped(self.channels.tapped(taps[:, 0]), lags, self), taps

    def evaluate(self, phi: ArrayLike) -> Matrix:
        """f(phi) for each row of ``phi``, on all cores: (rows, outputs)."""
        return evaluate_rows(self.predictor, self.checked(phi), len(self.outputs))[0]

    def slopes(self, phi: ArrayLike) -> Tensor:
        """df/dphi for each row of ``phi``: (rows, outputs, regressors)."""
        phi = self.checked(phi)
        return evaluate_rows(self.predictor, phi, len(self.outputs), self.lags.size)[1]

    def regressors_at(self, run: Run, row: int) -> Vector:
        """The phi from which this model made one row of a simulation or prediction."""
        u, y = run.data.u, run.y
        run.require_made(row)
        if run.past:
            past = run.past[0]
            u, y, row = np.vstack([past.u, u]), np.vstack([past.y, y]), row + len(past)
        elif run.horizon is not None:
            # It knew the measurements, its own guess where one is missing, and then its outputs.
            seen, ahead = run.data[: row + 1], run.horizon - 1
            y = seen.y
            if np.isnan(y).any():
                y = np.where(np.isnan(y), self.predict(seen, 1, run.init - ahead).y, y)
            known = Data(seen.u, y, inputs=self.inputs, outputs=self.outputs)
            y = self.simulate(known, row - ahead).y
        window = slice(row - self.history, row + 1)
        return self.lags.regressors(u[window], y[window])[0]

    def summary(self) -> Summary:
        return super().summary().extended(facts={"lags": str(self.lags)})

    def checked(self, phi: ArrayLike) -> Matrix:
        """``phi`` as finite rows of this model's regressors."""
        try:
            if hasattr(phi, "keys"):
                phi = in_order(phi, self.regressors, "phi", "label")
            phi = np.atleast_2d(np.asarray(phi, dtype=float))
        except (TypeError, ValueError) as error:
            raise DataError(f"phi does not give a number for each regressor. {error}") from error
        if phi.shape[1:] != (self.lags.size,) or not np.isfinite(phi).all():
            raise DataError(
                f"phi has shape {phi.shape}; expected rows of finite values of {self.regressors}."
            )
        return phi


@dataclass(frozen=True, eq=False, repr=False)
class _Tapped(LaggedModel):
    """The predictor of ``whole``, with each lag of an input as an input of its own."""

    whole: LaggedModel

    def predictor(self) -> Frame:
        return self.whole.predictor()


def lag_window(lags: Lags, u: Matrix, y: Matrix) -> Vector:
    """The state after the last row: each channel's recent past, newest first, outputs first."""
    signals = zip([*y.T, *u.T], lags.depths, strict=True)
    return np.concatenate([signal[::-1][:depth] for signal, depth in signals])


class _Window(NamedTuple):
    predictor: Handle
    source: Indices  # (regressors,): where each is in (state, u)
    feed: Indices  # (state,): where each next value is in (state, u, y)
    newest: Indices  # (outputs,): where y(t) goes in the state, or -1
    phi: Vector
    no_slope: Matrix
    slope: Matrix  # (outputs, regressors)
    wide_slope: Matrix  # (outputs, regressors + parameters)


def lag_dynamics(lags: Lags, predictor: Frame, parameters: int = 0, extras: int = 0) -> Dynamics:
    """The state machine of y(t) = predictor(phi(t)).

    If the predictor can differentiate by ``parameters`` parameters, so can the step. If it writes
    ``extras`` more values after the outputs, the step passes them on in the same way.
    """
    outputs, inputs, depths = len(lags.na), len(lags.nb), np.array(lags.depths)
    starts, size = np.cumsum(depths) - depths, depths.sum()
    current = size + np.concatenate([inputs + np.arange(outputs), np.arange(inputs)])
    feed = np.arange(size) - 1
    feed[starts[depths > 0]] = current[depths > 0]
    window = _Window(
        predictor,
        np.array([starts[c] + lag - 1 if lag else current[c] for c, lag in lags.terms]),
        feed,
        np.where(depths > 0, starts, -1)[:outputs],
        np.empty(lags.size),
        np.empty((0, 0)),
        np.empty((outputs + extras, lags.size)),
        np.empty((outputs + extras, lags.size + parameters)),
    )
    return Dynamics(_step.bind(window), _correct.bind(window))


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    window = unpack(frame, _Window)
    size, known, phi = state.size, state.size + u.size, window.phi
    for i in range(phi.size):
        source = window.source[i]
        phi[i] = state[source] if source < size else u[source - size]

    slope = window.no_slope
    if jacobian.size:
        slope = window.wide_slope if jacobian.shape[1] > known else window.slope
    status = call_map(window.predictor, phi, y, slope)
    if status != OK:
        return status

    for s in range(size - 1, -1, -1):
        feed = window.feed[s]
        if feed < size:
            state[s] = state[feed]
        else:
            state[s] = u[feed - size] if feed < known else y[feed - known]

    if jacobian.size:
        jacobian.fill(0.0)
        for j in range(y.size):
            for i in range(phi.size):
                jacobian[size + j, window.source[i]] = slope[j, i]
            for p in range(jacobian.shape[1] - known):
                jacobian[size + j, known + p] = slope[j, phi.size + p]
        for s in range(size):
            feed = window.feed[s]
            if feed < known:
                jacobian[s, feed] = 1.0
            else:
                for column in range(jacobian.shape[1]):
                    jacobian[s, column] = jacobian[size + feed - known, column]
    return OK


@correct_routine
def _correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    newest = unpack(frame, _Window).newest
    for j in range(measured.size):
        if newest[j] >= 0 and not np.isnan(measured[j]):
            state[newest[j]] = measured[j]
    return OK

"""What the physical models share: a guess of the state, an observer, and limits of their own."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector, require_shape
from priorid.compiled import OK, Frame, correct_routine, unpack
from priorid.data import Data
from priorid.errors import DataError, DivergenceError
from priorid.model import Dynamics
from priorid.pem.hidden.base import HiddenStateModel
from priorid.pem.hidden.estimation import trace
from priorid.pem.kalman import scaled_matrices, steady_gain
from priorid.pem.priors.base import Constraint
from priorid.pem.priors.named import Bounds
from priorid.pem.starts import most_active_part
from priorid.symbolic import Expression, innovations, times

_SETTLING_ROWS = 20
_FAR_FROM_DATA = 10.0  # Standard deviations of an output.
# Ratios of the disturbances' variance to that of the measurement noise.
_NOISE_RATIOS = np.logspace(-8, 4, 9)
_STATE_NOISE_SHARE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class PhysicalModel(HiddenStateModel):
    """A model that is fitted to the errors of runs. A subclass supplies :meth:`free_step`.

    ``state_guess`` and ``state_spread`` are a likely value of the hidden states, and how far they
    stray from it. A measurement adds ``observer_gain`` times its error to those states.
    """

    state_guess: Vector = field(kw_only=True)
    state_spread: Vector = field(kw_only=True)
    observer_gain: Matrix = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("state_guess", self.state_guess, self.hidden_size)
        require_shape("state_spread", self.state_spread, self.hidden_size)
        require_shape("observer_gain", self.observer_gain, self.hidden_size, len(self.outputs))

    @property
    @abstractmethod
    def hidden_size(self) -> int:
        """How many states are hidden. They come last, after any that are merely past inputs."""

    @abstractmethod
    def free_step(self) -> Frame:
        """The step routine, with fresh scratch memory."""

    @property
    def state_size(self) -> int:
        return self.hidden_size

    @property
    def history(self) -> int:
        return max(-(-self.hidden_size // len(self.outputs)), 1)

    @property
    def default_init(self) -> int:
        return max(_SETTLING_ROWS, 2 * self.history)

    @property
    def state_scale(self) -> Vector:
        return self.state_spread

    def guessed_state(self, u: Vector, y: Vector) -> Vector:
        return self.state_guess

    def dynamics(self) -> Dynamics:
        return Dynamics(self.free_step(), _correct.bind(_Observer(self.observer_gain)))

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        gain = np.pad(self.observer_gain, [(x.numel() - self.hidden_size, 0), (0, 0)])
        return x + times(gain, innovations(y, measured))

    def within(self, limits: Matrix) -> Constraint:
        """The constraint that keeps each parameter between the ends in its row of ``limits``."""
        ranges = zip(self.parameter_map().names, map(tuple, limits.tolist()), strict=True)
        return Bounds(dict(ranges)).bind(self, None)  # type: ignore[arg-type]

    def finished(self, data: Data) -> Self:
        """Measure the states' spread, and take the observer that predicts ``data`` best."""
        if not self.hidden_size:
            return self
        data = most_active_part(data)
        path = self._path(data.experiments[0])
        model = self._with_spread(path)
        gains = [np.zeros_like(self.observer_gain), *model._kalman_gains(path[len(path) // 2])]
        observers = [replace(model, observer_gain=gain) for gain in gains]
        return min(observers, key=lambda observer: observer._one_step_error(data))

    def without_observer(self, data: Data) -> Self:
        return self.with_spread_in(data)

    def with_spread_in(self, data: Data) -> Self:
        """This model, knowing how far from their guess the states go in a run on ``data``."""
        return self._with_spread(self._path(most_active_part(data).experiments[0]))

    def _with_spread(self, path: Matrix) -> Self:
        spread = np.abs(path - self.state_guess).max(axis=0) / 2
        return replace(self, state_spread=np.where(spread > 0, spread, self.state_spread))

    def _path(self, stretch: Data) -> Matrix:
        """The states of a free run, for as long as it stays near the data."""
        first = np.zeros(1, dtype=np.int64)
        state = self.starting_states(stretch.u, stretch.y, first, first)[0]
        y, path = trace(self.free_step(), state, stretch.u, len(self.outputs))
        near = (np.abs(y - self.channels.y.mean) < _FAR_FROM_DATA * self.channels.y.std).all(axis=1)
        return path[: max(np.logical_and.accumulate(near).sum(), 1)]

    def _kalman_gains(self, state: Vector) -> Iterator[Matrix]:
        """Steady Kalman gains near ``state``, for ever larger disturbances at the inputs."""
        size, scale, channels = state.size, self.state_spread, self.channels
        try:
            a, b, c = scaled_matrices(self, state)
        except DivergenceError:
            return
        disturbance = b @ b.T / (np.vdot(b, b) or 1.0) + _STATE_NOISE_SHARE * np.eye(size)
        for ratio in _NOISE_RATIOS:
            with suppress(np.linalg.LinAlgError, ValueError):
                yield steady_gain(a, c, ratio * disturbance) * scale[:, None] / channels.y.std

    def _one_step_error(self, data: Data) -> float:
        try:
            with progress.listening(None):
                return float(np.nansum(self.predict(data).rmse / self.channels.y.std))
        except (DataError, DivergenceError):
            return np.inf


class _Observer(NamedTuple):
    gain: Matrix


@correct_routine
def _correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    gain = unpack(frame, _Observer).gain
    hidden = state[state.size - gain.shape[0] :]
    for j in range(measured.size):
        if not np.isnan(measured[j]):
            for i in range(hidden.size):
                hidden[i] += gain[i, j] * (measured[j] - predicted[j])
    return OK

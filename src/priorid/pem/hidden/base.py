"""What all models with a hidden state share: how that state is read from measurements."""

from dataclasses import dataclass

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import DIVERGED, raise_on_failure
from priorid.data import Data
from priorid.errors import DataError
from priorid.pem.hidden.estimation import LEAST_NOISE, StatePrior, Window
from priorid.pem.parametric import ParametricModel

_LONGEST_WINDOW = 200
_TRAINING_WINDOW = 50
_VAGUE = 3.0  # The prior's width, in units of state_scale.
_UNFITTED_NOISE = 0.1  # A share of an output's standard deviation.


@dataclass(frozen=True, eq=False, repr=False)
class HiddenStateModel(ParametricModel):
    """A parametric model whose state is estimated from a window of measurements.

    ``dynamics()`` and ``state_scale`` are enough for that. A subclass that knows more overrides
    :meth:`guessed_state`, or the whole :meth:`window`.
    """

    def guessed_state(self, u: Vector, y: Vector) -> Vector:
        """A likely state just before a row with these inputs and outputs. ``y`` may hold NaN."""
        return np.zeros(self.state_size)

    def window(self, u: Matrix, y: Matrix) -> Window:
        """The problem of finding the state that fits these rows."""
        spread, std = _VAGUE * np.diag(self.state_scale), self.channels.y.std
        prior = StatePrior(self.guessed_state(u[0], y[0]), spread, np.zeros((1, len(spread))))
        noise = _UNFITTED_NOISE * std
        if self.report:
            noise = np.clip(np.sqrt(self.report.criteria.fpecr_by_output), LEAST_NOISE * std, std)
        return Window(self.dynamics().step, u, y, noise, prior)

    def initial_state(self, history: Data) -> Vector:
        gaps = np.flatnonzero(np.isnan(history.u).any(axis=1))
        first = max(
            len(history) - max(_LONGEST_WINDOW, self.default_init), gaps.max(initial=-1) + 1
        )
        u, y = history.u[first:], history.y[first:]
        if len(u) < self.history or np.isnan(y).all():
            raise DataError(
                f"Too little history: the model needs the inputs of the last {self.history} "
                "samples before the start, and measured outputs among them. Start at another row."
            )
        state = self.window(u, y).estimate()[1]
        if not np.isfinite(state).all():
            raise_on_failure(DIVERGED)
        return state

    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix:
        """Each segment's own first rows tell its state."""
        stops = np.minimum(np.append(starts[1:], len(u)), starts + _TRAINING_WINDOW)
        windows = (self.window(u[a:b], y[a:b]) for a, b in zip(starts, stops, strict=True))
        return np.array([window.estimate()[0] for window in windows])

"""Whether the loop as a whole is doing its job: it neither runs away, nor stays off target."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Vector
from priorid.compiled import inner
from priorid.data import Scaling

_AWAY = 3.0  # Widths of the range of the training data and the set points, beyond its ends.
_NEW_HIGHS, _CALM_SAMPLES = 3, 20  # A broken sensor jumps and stays. A runaway goes on growing.
_FAR = 0.25  # Standard deviations.
_SMOOTHING = 0.25  # The newest error's share, so that noise does not pass for an offset.
_PROGRESS = 0.8

RUNS_AWAY, IS_STUCK, FARTHEST, HIGHS, CALM, COUNT, SUM, LAST_SUM, HAS_BEGUN = range(9)
"""The entries of ``Supervisor.record``."""


class Supervisor(NamedTuple):
    """The errors are summed over periods of ``patience`` samples, and each period is judged."""

    patience: int
    std: Vector
    low: Vector
    high: Vector
    goal: Vector  # The set points when the errors began to be summed.
    errors: Vector
    record: Vector

    @classmethod
    def of(cls, y: Scaling, patience: int) -> "Supervisor":
        """Call :meth:`restart` before use."""
        low, high, goal, errors = np.zeros((4, y.std.size))
        return cls(patience, y.std, low, high, goal, errors, np.zeros(HAS_BEGUN + 1))

    def restart(self, y: Scaling) -> None:
        """Forget all that was seen."""
        self.low[:], self.high[:], self.goal[:] = y.low, y.high, np.inf
        self.errors[:] = self.record[:] = 0.0


@inner
def check_range(supervisor: Supervisor, measured: Vector, wanted: Vector) -> None:
    """Set ``RUNS_AWAY`` while the outputs go ever further from all that was asked of them."""
    record, outside = supervisor.record, -np.inf
    for j in range(measured.size):
        first = wanted[j] if record[HAS_BEGUN] else measured[j]
        for value in (wanted[j], first):
            if np.isfinite(value):
                supervisor.low[j], supervisor.high[j] = (
                    min(supervisor.low[j], value),
                    max(supervisor.high[j], value),
                )
        if np.isfinite(measured[j]):
            beyond = max(supervisor.low[j] - measured[j], measured[j] - supervisor.high[j])
            outside = max(
                outside, beyond / (supervisor.high[j] - supervisor.low[j] + supervisor.std[j])
            )
    record[HAS_BEGUN] = 1.0
    if outside > _AWAY:
        record[HIGHS] += outside > record[FARTHEST]
        record[FARTHEST], record[CALM] = max(record[FARTHEST], outside), 0.0
    elif outside > -np.inf:
        record[CALM] += 1
        if record[CALM] >= _CALM_SAMPLES:
            record[HIGHS] = record[FARTHEST] = 0.0
    record[RUNS_AWAY] = record[HIGHS] >= _NEW_HIGHS


@inner
def check_errors(supervisor: Supervisor, measured: Vector, wanted: Vector) -> None:
    """Set ``IS_STUCK`` after a period of large errors that were no smaller than those before.

    ``wanted`` is NaN for an output that need not reach a set point.
    """
    record, worst = supervisor.record, 0.0
    for j in range(measured.size):
        if abs(wanted[j] - supervisor.goal[j]) > _FAR * supervisor.std[j]:
            supervisor.goal[j], record[LAST_SUM] = wanted[j], np.inf
            record[COUNT] = record[SUM] = record[IS_STUCK] = 0.0
        error = (measured[j] - wanted[j]) / supervisor.std[j]
        if np.isfinite(error):
            supervisor.errors[j] += _SMOOTHING * (error - supervisor.errors[j])
        if np.isfinite(wanted[j]):
            worst = max(worst, abs(supervisor.errors[j]))
    record[COUNT], record[SUM] = record[COUNT] + 1, record[SUM] + worst
    if record[COUNT] == supervisor.patience:
        is_far = record[SUM] > _FAR * supervisor.patience
        record[IS_STUCK] = is_far and record[SUM] > _PROGRESS * record[LAST_SUM]
        record[LAST_SUM] = record[SUM] if is_far else np.inf
        record[COUNT] = record[SUM] = 0.0

"""Whether the loop as a whole is doing its job: it neither runs away, nor stays off target."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Vector
from priorid.compiled import inner
from priorid.data import Scaling

_AWAY = 3.0  # Widths of the range of the training data and the set points, beyond its ends.
_NEW_HIGHS, _CALM_SAMPLES = 3, 20  # A broken sensor leaps and stays. A runaway goes on growing.
_FAR = 0.25  # Standard deviations.
_SMOOTHING = 0.25  # The newest error's share, so that noise does not pass for an offset.
_PROGRESS = 0.8

RUNS_AWAY, IS_STUCK, FARTHEST, HIGHS, CALM, COUNT, SUM, LAST_SUM, HAS_BEGUN = range(9)
"""The entries of ``Watch.record``."""


class Watch(NamedTuple):
    """The errors are summed over spells of ``patience`` samples, and each spell is judged."""

    patience: int
    std: Vector
    low: Vector
    high: Vector
    goal: Vector  # The set points when the errors began to be summed.
    errors: Vector
    record: Vector

    @classmethod
    def of(cls, y: Scaling, patience: int) -> "Watch":
        """Call :meth:`restart` before use."""
        low, high, goal, errors = np.zeros((4, y.std.size))
        return cls(patience, y.std, low, high, goal, errors, np.zeros(HAS_BEGUN + 1))

    def restart(self, y: Scaling) -> None:
        """Forget all that was seen."""
        self.low[:], self.high[:], self.goal[:] = y.low, y.high, np.inf
        self.errors[:] = self.record[:] = 0.0


@inner
def watch_range(watch: Watch, measured: Vector, wanted: Vector) -> None:
    """Set ``RUNS_AWAY`` while the outputs go ever further from all that was asked of them."""
    record, outside = watch.record, -np.inf
    for j in range(measured.size):
        first = wanted[j] if record[HAS_BEGUN] else measured[j]
        for value in (wanted[j], first):
            if np.isfinite(value):
                watch.low[j], watch.high[j] = min(watch.low[j], value), max(watch.high[j], value)
        if np.isfinite(measured[j]):
            beyond = max(watch.low[j] - measured[j], measured[j] - watch.high[j])
            outside = max(outside, beyond / (watch.high[j] - watch.low[j] + watch.std[j]))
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
def watch_errors(watch: Watch, measured: Vector, wanted: Vector) -> None:
    """Set ``IS_STUCK`` after a spell of large errors that were no smaller than those before.

    ``wanted`` is NaN for an output that need not reach a set point.
    """
    record, worst = watch.record, 0.0
    for j in range(measured.size):
        if abs(wanted[j] - watch.goal[j]) > _FAR * watch.std[j]:
            watch.goal[j], record[LAST_SUM] = wanted[j], np.inf
            record[COUNT] = record[SUM] = record[IS_STUCK] = 0.0
        error = (measured[j] - wanted[j]) / watch.std[j]
        if np.isfinite(error):
            watch.errors[j] += _SMOOTHING * (error - watch.errors[j])
        if np.isfinite(wanted[j]):
            worst = max(worst, abs(watch.errors[j]))
    record[COUNT], record[SUM] = record[COUNT] + 1, record[SUM] + worst
    if record[COUNT] == watch.patience:
        is_far = record[SUM] > _FAR * watch.patience
        record[IS_STUCK] = is_far and record[SUM] > _PROGRESS * record[LAST_SUM]
        record[LAST_SUM] = record[SUM] if is_far else np.inf
        record[COUNT] = record[SUM] = 0.0

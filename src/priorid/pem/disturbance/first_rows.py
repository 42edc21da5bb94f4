"""The first dead time of a log, whose outputs answer to inputs that were not logged.

A fit takes those inputs to have held their first value. Its errors tell whether they did.
"""

import numpy as np

from priorid.data import Data
from priorid.pem.disturbance.estimator import EXACT, Estimate

_FEW_MOVES = 0.1  # The share of the rows in which an input moves.
_MOST_LOST = 0.2  # Of a log with few moves, whose first rows may hold the very response.


def unknown_rows(found: Estimate, data: Data) -> int:
    """How many rows open each stretch with errors of over twice the later mean square, or 0."""
    rows = found.model.plant.dead_time + 1
    first = np.concatenate([run[:rows] for run in found.runs]) ** 2
    later = np.concatenate([run[rows:] for run in found.runs]) ** 2
    if rows < 2 or np.isnan(later).all(axis=0).any():
        return 0
    is_busy = np.mean(np.diff(data.stacked()[0], axis=0) != 0) > _FEW_MOVES
    if len(first) > len(later) * (1.0 if is_busy else _MOST_LOST):
        return 0
    ratios = first / (np.nanmean(later, axis=0) + EXACT)
    return rows * bool(np.nansum(ratios) > 2 * np.sum(~np.isnan(ratios)) + 20)


def without_first_outputs(data: Data, rows: int) -> Data:
    """``data`` with those outputs of each experiment missing, or itself if they already are."""
    is_first = np.concatenate([np.arange(len(part)) < rows for part in data.experiments])
    y = data.stacked()[1]
    if np.isnan(y[is_first]).all():
        return data
    return data.with_outputs(np.where(is_first[:, None], np.nan, y))

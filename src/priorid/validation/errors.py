"""A model's errors on data that it was not fitted to."""

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.model import Model
from priorid.model.machine import RUN_FAILURES
from priorid.validation.splits import Fold

EXACT = 1e-9  # Smaller errors are rounding, and must not decide anything.


def held_out_residuals(model: Model, fold: Fold, horizon: int | None = None) -> Matrix:
    """Measured minus model output on the scored rows of ``fold.test``: (rows, outputs).

    ``horizon`` None is a free run. A run that fails has infinite errors, and a row that was not
    measured or that ``horizon`` leaves unscored has NaN.
    """
    parts = []
    for experiment in fold.test.experiments:
        residuals = np.full_like(experiment.y, np.nan)
        try:
            with progress.listening(None):
                if horizon is None:
                    residuals = model.simulate(experiment, fold.init).residuals
                elif len(experiment) >= fold.init + horizon:
                    residuals = model.predict(experiment, horizon, fold.init).residuals
        except RUN_FAILURES:
            residuals.fill(np.inf)
        parts.append(residuals[fold.init :])
    return np.concatenate(parts)


def held_out_error(model: Model, fold: Fold, scale: Vector, horizon: int | None = None) -> float:
    """The RMSE on ``fold.test`` over ``scale``, averaged over the outputs; inf if the run fails.

    Give every fold the same ``scale``: a quiet block has too small a spread of its own.
    """
    return float(nrmse(held_out_residuals(model, fold, horizon) / scale, floor=0.0).mean())


def nrmse(residuals: Matrix, floor: float = EXACT) -> Vector:
    """Each output's RMS over its measured rows, of residuals that are scaled already."""
    counts = np.maximum(np.sum(~np.isnan(residuals), axis=0), 1)
    with np.errstate(over="ignore"):
        return np.maximum(np.sqrt(np.nansum(np.square(residuals), axis=0) / counts), floor)

"""What a model remembers of its training data, for when that data is not at hand."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model.base import Model
from priorid.model.calibration import two_sided

_LEVEL = 0.7  # Near one deviation, and below any outliers.


class UsualErrors(NamedTuple):
    """The standard deviation of each output's errors on held-out data."""

    one_step: Vector
    free_run: Vector


def usual_errors(model: Model) -> UsualErrors | None:
    """None for a model with no intervals."""
    calibrations = model.calibrations()
    if not calibrations or not all(len(each.horizons) for _, each in calibrations):
        return None
    total = np.zeros((2, len(model.outputs)))
    for weights, each in calibrations:
        level = int(np.abs(each.levels - _LEVEL).argmin())
        total += weights * each.quantiles[[0, -1], level] / two_sided(each.levels[level])
    return UsualErrors(*total)


def kept_data(model: Model) -> Data | None:
    """The training data, if the model or one of its members holds it, as a DWO model does."""
    found = (kept_data(member) for member in getattr(model, "members", ()))
    return getattr(model, "training_data", None) or next(filter(None, found), None)


def draws_if_any(model: Model, count: int, seed: int = 0) -> list[Model]:
    """So many draws, or none for a model that has none."""
    try:
        return model.draws(count, seed)
    except SettingError:
        return []

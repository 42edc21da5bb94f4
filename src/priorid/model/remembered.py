"""What a model tells of its plant and its training data, for when that data is not at hand."""

from typing import Any, NamedTuple

import numpy as np

from priorid import signals
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.errors import DivergenceError, SettingError
from priorid.model.base import Model
from priorid.model.calibration import two_sided
from priorid.model.steady import held

_LEVEL = 0.7  # Near one deviation, and below any outliers.
_USUAL_SETTLING = 60  # Samples, for a plant that does not settle.
_WEAK = 0.2  # Of the strongest path to an output.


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


def fitted_errors(model: Any) -> Vector | None:
    """The RMS of the errors that a parametric fit minimised, which needs no cross-validation.

    Without a disturbance model, several outputs are taken to have been fitted equally well.
    """
    std = model.channels.y.std
    if getattr(model, "disturbance", None):
        return model.disturbance.std * std
    if report := getattr(model, "report", None):
        return np.sqrt(report.criteria.mse) * std / np.exp(np.mean(np.log(std)))
    return None


class TimeScales(NamedTuple):
    """In samples. A path's lag is a quarter of the time that it takes to settle."""

    dead_times: Matrix  # (outputs, inputs)
    lags: Matrix
    settling: int  # That of the slowest path that matters, with its dead time.

    @classmethod
    def of(cls, model: Model) -> "TimeScales":
        info, dt = model.step_info(), model.dt or 1.0
        dead_times = np.nan_to_num(info.dead_time.value / dt)
        spans = info.settling_time.value / dt - dead_times
        spans = np.where(np.isfinite(spans), np.maximum(spans, 4), _USUAL_SETTLING)
        sizes = np.abs(np.where(np.isnan(info.gain.value), np.inf, info.gain.value))
        sizes = sizes * model.channels.u.std
        matters = sizes >= _WEAK * sizes.max(axis=1, keepdims=True)
        return cls(dead_times, spans / 4, int(np.max((dead_times + spans) * matters)))


def kept_data(model: Model) -> Data | None:
    """The training data, if the model or one of its members holds it, as a DWO model does."""
    found = (kept_data(member) for member in getattr(model, "members", ()))
    return getattr(model, "training_data", None) or next(filter(None, found), None)


def stand_in(model: Model, rows: int, settling: int) -> Data:
    """For the training data: steps over the range of its inputs, and the model's answer."""
    scaling, y = model.channels.u, model.channels.y
    # The range alone would count one brief excursion as a region that is known.
    low, high = np.clip(scaling.mean + np.outer([-2, 2], scaling.std), scaling.low, scaling.high)
    u = low + (high - low) * signals.steps(rows, np.zeros(max(len(low), 1)), 1, settling)
    try:
        run = model.simulate(
            u=u if model.inputs else rows, start=held(model, scaling.mean, y.mean)
        ).y
    except DivergenceError:
        run = np.tile(y.mean, (rows, 1))
    run = np.clip(run, y.low, y.high)
    return Data(u, run, model.dt, inputs=model.inputs, outputs=model.outputs)


def draws_if_any(model: Model, count: int, seed: int = 0) -> list[Model]:
    """So many draws, or none for a model that has none."""
    try:
        return model.draws(count, seed)
    except SettingError:
        return []

"""The data so far, as the design needs it: where the model has been, and how noisy that was."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.data.faults import faults
from priorid.errors import DataError, DivergenceError
from priorid.model import Model
from priorid.model.remembered import stand_in, usual_errors
from priorid.validation.excerpts import excerpt
from priorid.validation.splits import runnable_stretches

_MOST_ROWS = 20_000
_FEWEST_ROWS = 10
_HELD_OUT_RUNS = 4  # A calibration's runs are each about this share of the training data.


class Stretch(NamedTuple):
    """Inputs, the model's free run under them, and its errors, which are NaN where unmeasured."""

    u: Matrix
    y: Matrix
    errors: Matrix


def spread_of_errors(record: list[Stretch]) -> Vector:
    """The RMS error of each output."""
    return np.sqrt(np.nanmean(np.vstack([each.errors for each in record]) ** 2, axis=0))


def logged(model: Model, data: Data) -> list[Stretch]:
    """The free runs on ``data``, or on an excerpt of a long log, without its bad readings."""
    data, stretches = excerpt(data, _MOST_ROWS), []
    for part in runnable_stretches(faults(data).removed(data), model.output_history):
        with suppress(DataError, DivergenceError):
            run = model.simulate(part, max(min(model.default_init, len(part) // 2), model.history))
            stretches.append(Stretch(*(x[run.init :] for x in (part.u, run.y, run.residuals))))
    counts = sum((np.sum(~np.isnan(each.errors), axis=0) for each in stretches), np.zeros(1))
    if counts.min() < _FEWEST_ROWS:
        raise DataError(
            f"The model's free run covers {counts.min():.0f} measurements of an output in the "
            f"data; expected {_FEWEST_ROWS} or more. Give the data that it was fitted to, or none."
        )
    return stretches


def imagined(model: Model, settling: int, rng: np.random.Generator) -> list[Stretch]:
    """A stand-in for the training data: steps over its range, with its held-out errors."""
    from scipy.signal import lfilter

    if (usual := usual_errors(model)) is None:
        raise DataError(
            "This model has no record of its errors, so the noise of a test is unknown. Give a log "
            "of the plant as data= (--data)."
        )
    rows = _HELD_OUT_RUNS * max(each.run_length for _, each in model.calibrations())
    rows = min(max(rows, 10 * _FEWEST_ROWS), _MOST_ROWS)
    u, run = stand_in(model, rows, settling).stacked()
    share = np.clip(usual.one_step / np.maximum(usual.free_run, 1e-300), 1e-3, 1.0)
    white = usual.one_step * rng.normal(size=run.shape)
    poles = np.sqrt(1 - share**2)
    errors = np.transpose([lfilter([1], [1, -a], e) for a, e in zip(poles, white.T, strict=True)])
    errors *= usual.free_run / np.maximum(errors.std(axis=0), 1e-300)
    return [Stretch(u, run, errors)]

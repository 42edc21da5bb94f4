"""Calibration of intervals on held-out blocks of the training data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Channels, Data, Envelope
from priorid.data.preparing import interpolated
from priorid.errors import DataError, PrioridError
from priorid.model import Calibration, Model
from priorid.model.calibration import with_previous_row
from priorid.storage import Deferred
from priorid.validation.errors import held_out_residuals, nrmse
from priorid.validation.excerpts import excerpt
from priorid.validation.splits import Fold, blocked_folds

_FOLDS = 4
_FEWEST_ERRORS = 20
_WORST_FOLD = 2.0  # Times the RMSE of the median fold.
_LEVELS = (0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_HORIZONS = (1, 4, 16)
_FREE_RUN = 64  # The horizon from which on a prediction counts as a free run.
_MOST_STEPS = 40_000  # For each horizon.
_MOST_ROWS, _PIECES = 200_000, 16  # Of a longer record, which is cross-validated in excerpt.

M = TypeVar("M", bound=Model)


def calibrated(model: M, refit: Callable[[Data], Model], data: Data) -> M:
    """``model`` with intervals. ``refit`` is not called until they are needed, or it is saved."""
    compute = partial(_cross_validate, refit, data, model.default_init, model.output_history)
    return replace(model, calibration=Deferred(compute))


def _cross_validate(
    refit: Callable[[Data], Model], data: Data, init: int, complete: int
) -> Calibration:
    folds, trials = [], []
    with suppress(PrioridError):
        sample = excerpt(data, max(_MOST_ROWS, 10 * _PIECES * init), _PIECES)
        folds = blocked_folds(sample, _FOLDS, init, complete)
    for fold in progress.track("Calibrating intervals", folds):
        # Three quarters of the data may be too little to fit; the model is still worth saving.
        with suppress(PrioridError), progress.listening(None):
            trials.append((refit(fold.train), fold))
    return calibrate(data, trials)


def calibrate(data: Data, trials: Sequence[tuple[Model, Fold]]) -> Calibration:
    """The calibration given by models that were each fitted without their fold's test data."""
    envelope, scaling, levels = _envelope(data, trials), Channels.of(data).y, np.array(_LEVELS)
    scored = (part.y[fold.init :] for _, fold in trials for part in fold.test.experiments)
    if sum(np.sum(~np.isnan(y).all(axis=1)) for y in scored) < _FEWEST_ERRORS:
        nothing = np.empty((0, len(levels), len(data.outputs)))
        return Calibration(envelope, scaling.std, np.empty(0, int), levels, nothing, 1, 0.0, 1.0)

    def errors(horizon: int | None) -> list[Matrix]:
        limit = _MOST_STEPS // (len(trials) * (horizon or 1))
        blocks = []
        for model, fold in trials:
            parts = []
            for part in fold.thinned(limit).test.experiments:
                # A run that fails knows no more than the mean does.
                naive = residuals = part.y[fold.init :] - scaling.mean
                with suppress(DataError):
                    residuals = held_out_residuals(model, fold._replace(test=part), horizon)
                parts.append(np.where(np.isinf(residuals), naive, residuals))
            blocks.append(parts)
        # A fold that held out an input's only move says nothing of a model that has seen it.
        sizes = np.array([nrmse(np.concatenate(parts) / scaling.std) for parts in blocks])
        shares = np.minimum(_WORST_FOLD * np.median(sizes, axis=0) / sizes, 1)
        return [part * share for parts, share in zip(blocks, shares, strict=True) for part in parts]

    runs = errors(None)
    free = _quantiles(runs, scaling.std)
    quantiles = np.maximum.accumulate([*(_quantiles(errors(k), free) for k in _HORIZONS), free])
    longest = max(map(len, runs))
    long_runs = [run / scaling.std for run in runs if 2 * len(run) > longest]
    long_runs = [np.nan_to_num(interpolated(run, len(run))) for run in long_runs]
    horizons = np.array([*_HORIZONS, _FREE_RUN])
    growth, fading = min(map(_growth, long_runs)), float(np.median(list(map(memory, long_runs))))
    return Calibration(envelope, scaling.std, horizons, levels, quantiles, longest, growth, fading)


def _envelope(data: Data, trials: Sequence[tuple[Model, Fold]]) -> Envelope:
    """Outputs that are seldom measured leave few rows complete, so predictions stand in."""
    rows = np.vstack([with_previous_row(part.u, part.y) for part in data.experiments])
    complete = np.sum(~np.isnan(rows).any(axis=1))
    if 2 * complete < np.sum(~np.isnan(data.stacked()[1]).all(axis=1)):
        filled = []
        for model, fold in trials:
            for part in fold.test.experiments:
                with suppress(PrioridError), progress.listening(None):
                    y = np.where(np.isnan(part.y), model.predict(part, 1, fold.init).y, part.y)
                    filled.append(with_previous_row(part.u, y))
        rows = np.vstack([rows, *filled])
    return Envelope.of(rows, gridded=len(data.inputs + data.outputs))


def _quantiles(runs: list[Matrix], fallback: Vector | Matrix) -> Matrix:
    """(levels, outputs). With n errors, level p takes the p (n + 1)-th, as conformal bands do."""
    errors = np.abs(np.concatenate(runs))
    table = np.array(np.broadcast_to(fallback, (len(_LEVELS), errors.shape[1])))
    for j, column in enumerate(errors.T):
        if (known := column[~np.isnan(column)]).size:
            table[:, j] = np.quantile(known, _LEVELS, method="weibull")
    return table


def _growth(run: Matrix) -> float:
    """p in error ~ steps^p, from the two halves of a run. An integrating plant has p > 0."""
    early, late = (np.sum(np.square(half)) + 1e-24 for half in np.array_split(run, 2))
    return float(np.clip((np.log2(1 + late / early) - 1) / 2, 0.0, 2.0))


def memory(run: Matrix) -> float:
    """The lag at which the autocorrelation of the signals first falls below 1 / e."""
    power = np.sum(np.abs(np.fft.rfft(run, 2 * len(run), axis=0)) ** 2, axis=1)
    covariance = np.fft.irfft(power)[: len(run) + 1]
    return max(float(np.argmax(covariance <= covariance[0] / np.e)), 1.0)

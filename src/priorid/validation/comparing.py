"""Two models of one log, where free runs alone cannot be trusted to tell which is right."""

from contextlib import suppress

import numpy as np

from priorid.arrays import Tensor
from priorid.data import Data
from priorid.data.autoregression import Autoregression
from priorid.errors import PrioridError
from priorid.model import Model
from priorid.validation.errors import held_out_error
from priorid.validation.excerpts import excerpt
from priorid.validation.splits import blocked_folds

_FOLDS, _ROWS = 4, 8_000
_SAME_RESPONSE, _RESPONSE_ROWS = 0.8, 30


def cross_validated_error(model: Model, data: Data) -> float:
    """The NRMSE of free runs on blocks that a refit left out. NaN if there are none."""
    errors, scale = [], model.channels.y.std
    with suppress(PrioridError):
        for fold in blocked_folds(excerpt(data, _ROWS), _FOLDS, model.default_init, 0):
            with suppress(PrioridError):
                errors.append(held_out_error(model.refitted(fold.train), fold, scale))
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan


def answer_alike(one: Model, other: Model) -> bool:
    """Whether their step responses begin with the same shape and sign."""
    with suppress(PrioridError), np.errstate(all="ignore"):
        rows = _RESPONSE_ROWS + other.default_init
        a, b = (_responses(model, rows).ravel() for model in (one, other))
        return bool(a @ b > _SAME_RESPONSE * np.linalg.norm(a) * np.linalg.norm(b))
    return False


def leaves_less(runner: Model, predictor: Model, data: Data) -> bool:
    """Whether one's free-run errors, once whitened, are below the other's one-step errors."""
    with suppress(PrioridError), np.errstate(all="ignore"):
        part = max(excerpt(data, _ROWS).split_at_gaps(outputs=False).experiments, key=len)
        runs = runner.simulate(part), predictor.predict(part)
        ours, theirs = ([Autoregression.of(e).variance for e in run.residuals.T] for run in runs)
        return bool(np.prod(np.divide(ours, theirs)) < 1)
    return False


def _responses(model: Model, rows: int) -> Tensor:
    """What half a standard deviation more of each input changes, from the signals' means."""
    u, y, before = model.channels.u, model.channels.y, (max(model.default_init, 1), 1)
    past = Data(
        np.tile(u.mean, before), np.tile(y.mean, before), inputs=model.inputs, outputs=model.outputs
    )
    levels = u.mean + np.vstack([0 * u.std, np.diag(u.std) / 2])
    runs = np.array([model.simulate(u=np.tile(level, (rows, 1)), start=past).y for level in levels])
    return (runs[1:] - runs[0]) / y.std

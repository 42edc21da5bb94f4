"""The folds on which all candidates are fitted and scored."""

from dataclasses import dataclass

import numpy as np

from priorid.arrays import Matrix
from priorid.data import Channels, Data
from priorid.data.dataset import true_runs
from priorid.model import Model
from priorid.validation import Fold, blocked_folds, held_out_residuals
from priorid.validation.calibrating import memory
from priorid.validation.errors import nrmse
from priorid.validation.excerpts import excerpt, in_pieces
from priorid.validation.splits import runnable_stretches

FOLDS = 4
_FEWEST_ROWS = 6_000  # Of an excerpt. With more, two folds are enough to tell candidates apart.
_MEMORIES, _PIECE_ROWS, _MOST_PIECES = 300, 1_000, 100
_TRAINING_ROWS, _SCORED_ROWS = 48_000, 12_000
_FORECAST_STEPS, _MOST_FORECASTS = 10, 100
_FEWEST_COMPLETE = 4
_TAME = 3.0  # Ranges of the training outputs, beyond that range.


@dataclass(frozen=True)
class CrossValidation:
    """Blocked folds, and runs over the ``whole`` record. Long records are there in excerpt."""

    channels: Channels
    folds: tuple[Fold, ...]
    whole: Fold
    history: int
    """The most samples that a model may need to start from."""
    telling_rows: float
    """How many rows show the plant well. A slow one needs many times its outputs' memory."""

    @classmethod
    def of(cls, data: Data, history: int, settling: int = 0) -> "CrossValidation":
        """Runs start from ``history`` measured rows, and ``settling`` more if there are enough."""
        init = max(min(history + settling, max(map(len, data.experiments)) // 8), history)
        complete = 0  # A hidden state needs no complete rows, and other models then drop out.
        if not is_sparse(data):
            complete = init = min(init, max(_longest_complete(data) // 2, history))
        folds, channels = blocked_folds(data, FOLDS, init, complete), Channels.of(data)
        runs = excerpt(Data.concat(runnable_stretches(data, init, complete)), 4 * _SCORED_ROWS)
        runs = Data.concat(runnable_stretches(runs, init, complete))
        y = channels.y.scaled(max(runs.experiments, key=len).interpolate().y)
        rows = max(_FEWEST_ROWS, _MEMORIES * memory(np.nan_to_num(y)))
        # Those at the end come first, since a model is used after its data.
        folds = folds[::-2] + folds[-2::-2] * (len(data) <= _FEWEST_ROWS)
        if len(data) >= FOLDS * rows:  # Each block is like every other.
            folds[1:] = _largest_swings(data, channels, init, complete) or folds[1:]
        folds = [_scored(f._replace(train=excerpt(f.train, _TRAINING_ROWS))) for f in folds]
        return cls(channels, tuple(folds), _scored(Fold(runs, runs, init)), history, rows)

    def residuals(self, model: Model, fold: Fold) -> Matrix:
        """Those of free runs, over the outputs' standard deviations: (rows, outputs)."""
        return held_out_residuals(model, fold) / self.channels.y.std

    def whole_error(self, model: Model) -> float:
        """The NRMSE on the whole record. Infinite if the inputs, played backwards, upset it."""
        runs, init, y = self.whole.test, self.whole.init, self.channels.y
        if runs.inputs:
            run = max(runs.experiments, key=len)
            middle = np.tile((y.low + y.high) / 2, (len(run) - init, 1))
            u, outputs = np.vstack([run.u[:init], run.u[: init - 1 : -1]]), [run.y[:init], middle]
            probe = Data(u, np.vstack(outputs), run.dt, inputs=run.inputs, outputs=run.outputs)
            distances = np.abs(held_out_residuals(model, Fold(run, probe, init)))
            if not (distances <= (_TAME + 0.5) * np.maximum(y.high - y.low, y.std)).all():
                return np.inf
        return float(nrmse(self.residuals(model, self.whole)).mean())


def is_sparse(data: Data) -> bool:
    """Whether outputs are missing so often, as laboratory values are, that no lags are complete."""
    return _longest_complete(data) < min(_FEWEST_COMPLETE, max(map(len, data.experiments)))


def _longest_complete(data: Data) -> int:
    known = (~np.isnan(np.hstack(part.stacked())).any(axis=1) for part in data.experiments)
    return max((stop - start for rows in known for start, stop in true_runs(rows)), default=0)


def _largest_swings(data: Data, channels: Channels, init: int, complete: int) -> list[Fold]:
    """A fold that tests extrapolation, unless it would hold out a quiet record's only events."""
    length = max(_PIECE_ROWS, 10 * init)

    def swing(piece: Data) -> float:
        return float(np.nanmax(np.abs(channels.y.scaled(piece.y))))

    pieces = sorted(in_pieces(excerpt(data, _MOST_PIECES * length), length), key=swing)
    calm, wild = pieces[: len(pieces) // 2], pieces[-len(pieces) // 8 :]
    test = [run for piece in wild for run in runnable_stretches(piece, init, complete)]
    if not (test and calm) or 2 * swing(calm[-1]) < swing(wild[-1]):
        return []
    return [Fold(Data.concat(calm), Data.concat(test), init)]


def _scored(fold: Fold) -> Fold:
    """A time series has no free run to speak of, so it is judged by short forecasts."""
    if fold.test.inputs:
        return fold.thinned(4 * _SCORED_ROWS if fold.train is fold.test else _SCORED_ROWS)
    stride = max(_FORECAST_STEPS // 2, len(fold.test) // _MOST_FORECASTS)
    forecasts = [
        part[first : first + fold.init + _FORECAST_STEPS]
        for part in fold.test.experiments
        for first in range(0, len(part) - fold.init, stride)
    ]
    return fold._replace(test=Data.concat(runnable_stretches(Data.concat(forecasts), fold.init)))

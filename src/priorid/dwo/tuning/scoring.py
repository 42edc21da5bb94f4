"""The errors of a correction on held-out folds, and whether they justify it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.data.autoregression import Autoregression
from priorid.errors import PrioridError
from priorid.model import Model
from priorid.selection.scoring import Policy
from priorid.validation import Fold, held_out_residuals
from priorid.validation.comparing import answer_alike
from priorid.validation.errors import nrmse
from priorid.validation.excerpts import excerpt

_TRAINING_ROWS, _SCORED_ROWS = 16_000, 4_000
# A correction is the best of several, so one standard error would let luck through.
_CLEAR, _VERY_CLEAR = Policy(margin=1.5), Policy(margin=3.0)
_LESS = 0.99
# Ratios of held-out errors that need no second witness, and an error that shows a good free run.
_MUCH_LESS, _MUCH_LESS_UNDER_FEEDBACK, _RUNS_WELL = 0.85, 0.7, 0.4


class Trial(NamedTuple):
    """A model, the same as made without each fold, and their scaled residuals on those folds."""

    label: str
    model: Any
    fold_models: Sequence[Model]
    residuals: Matrix

    @property
    def error(self) -> float:
        return float(nrmse(self.residuals).mean())


class Scorer:
    """Free runs, or one-step predictions, on folds that are cut to a bounded size."""

    def __init__(
        self, folds: Sequence[Fold], scale: Vector, by_predictions: bool, has_feedback: bool
    ) -> None:
        self.folds = [
            fold.thinned(_SCORED_ROWS // len(folds))._replace(
                train=excerpt(fold.train, _TRAINING_ROWS)
            )
            for fold in folds
        ]
        self._scale, self._by_predictions, self._has_feedback = scale, by_predictions, has_feedback

    def trial(self, label: str, model: Any, fold_models: Sequence[Model]) -> Trial:
        """Its residuals are infinite if a fold has no model, or one that fails."""
        horizon = 1 if self._by_predictions else None
        return Trial(label, model, fold_models, self._residuals(fold_models, horizon))

    def is_better(self, trial: Trial, alone: Trial) -> bool:
        """Whether the correction has learned the plant, and not a load or a controller.

        Free runs favour a model that explains a load by the input. One-step errors do not, once an
        autoregression has whitened them. So both must gain, unless the runs gain very much.
        """
        if not np.isfinite(trial.error + alone.error):
            return trial.error < alone.error
        is_less = trial.error < _LESS * alone.error
        if not (is_less and _CLEAR.beats(trial.residuals, alone.residuals)):
            return False
        ratio = _MUCH_LESS_UNDER_FEEDBACK if self._has_feedback else _MUCH_LESS
        is_striking = (
            not self._by_predictions
            and trial.error < ratio * alone.error
            and _VERY_CLEAR.beats(trial.residuals, alone.residuals)
        )
        if is_striking and self._has_feedback:
            is_striking = trial.error < _RUNS_WELL and answer_alike(trial.model, alone.model)
        if is_striking:
            return True
        ours, theirs = (self._residuals(each.fold_models, 1) for each in (trial, alone))
        if np.isinf(ours).any() or np.isinf(theirs).any():
            return False
        return _CLEAR.beats(_whitened(ours), _whitened(theirs))

    def _residuals(self, models: Sequence[Model], horizon: int | None) -> Matrix:
        with suppress(PrioridError):
            if models:
                pairs = zip(models, self.folds, strict=True)
                return (
                    np.vstack([held_out_residuals(m, f, horizon) for m, f in pairs]) / self._scale
                )
        return np.full((1, len(self._scale)), np.inf)


def _whitened(residuals: Matrix) -> Matrix:
    columns = [
        np.convolve(errors - np.mean(np.nan_to_num(errors)), Autoregression.of(errors).polynomial)
        for errors in residuals.T
    ]
    return np.column_stack([column[: len(residuals)] for column in columns])

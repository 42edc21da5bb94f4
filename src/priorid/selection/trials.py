"""A candidate's fits to the folds, and the jobs that workers do to make them."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.pem import ParametricModel
from priorid.pem.disturbance.choice import FAILURES
from priorid.pem.search_space import Candidate
from priorid.selection.folds import CrossValidation
from priorid.selection.training import Trainer
from priorid.validation.errors import nrmse

_LEAST_WORK = 0.004  # Of scoring a fit, or of a failure, so that every search ends.
_HARMED = 2.0  # Times the error on the whole record before a refit.


class Fit(NamedTuple):
    """A model that was fitted without one fold's block, and its scaled ``residuals`` there.

    ``whole`` is its NRMSE on the whole record, which is infinite if it runs away.
    """

    model: ParametricModel
    residuals: Matrix
    whole: float

    @property
    def errors(self) -> Vector:
        """Each output's NRMSE on the block."""
        return nrmse(self.residuals) + (0.0 if np.isfinite(self.whole) else np.inf)


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, a fit or None for each fold that it reached, and the first failure."""

    candidate: Candidate
    trainer: Trainer
    fits: tuple[Fit | None, ...] = ()
    work: float = 0.0
    failure: Exception | None = None

    @property
    def size(self) -> int | None:
        """The most parameters of any of its fits."""
        return max((fit.model.theta.size for fit in self.fits if fit), default=None)

    @property
    def best_fit(self) -> Fit:
        """The one that runs best over the whole record. A network's differ by luck."""
        return min(filter(None, self.fits), key=lambda fit: fit.whole)


class OutOfTime(BaseException):
    """The user's time limit has passed. No handler of failed fits is to catch this."""


def advanced(
    cv: CrossValidation, trial: Trial, bases: Sequence[ParametricModel | None], deadline: float
) -> Trial | None:
    """``trial`` with a fit to each further fold that has an entry in ``bases``.

    Only what the data or the priors can cause counts as a failure. Any other error is raised.
    """
    try:
        with quietly(deadline):
            for number in range(len(trial.fits), len(bases)):
                fit, work, failure = None, 0.0, trial.failure
                try:
                    fit, work = _fit(cv, trial, number, bases[number])
                except FAILURES as error:
                    failure = failure or error
                    if not isinstance(error, SettingError):  # That comes before any training.
                        work = trial.trainer.usual_work(cv.folds[number].train)
                work += trial.work + _LEAST_WORK
                trial = replace(trial, fits=(*trial.fits, fit), work=work, failure=failure)
    except OutOfTime:
        return None
    return trial


def refitted(
    cv: CrossValidation, trial: Trial, trainer: Trainer, data: Data, deadline: float
) -> ParametricModel:
    """The best fit, trained on with all the ``data``; or as it was, if that does harm or fails."""
    fit = trial.best_fit
    try:
        with quietly(deadline):
            model = trainer.further(trial.candidate, fit.model, data).model
            return model if cv.whole_error(model) <= _HARMED * fit.whole else fit.model
    except (*FAILURES, OutOfTime):
        return fit.model


def _fit(
    cv: CrossValidation, trial: Trial, number: int, base: ParametricModel | None
) -> tuple[Fit, float]:
    fold = cv.folds[number]
    model, work = trial.trainer.fresh(trial.candidate, fold.train, base)
    if model.history > cv.history:
        raise SettingError(f"It needs {model.history} samples of history.")
    return Fit(model, cv.residuals(model, fold), cv.whole_error(model)), work


@contextmanager
def quietly(deadline: float, *, reporting: str | None = None) -> Iterator[None]:
    """Without warnings, or progress but for the ``reporting`` task, and watching the clock."""
    listener = progress.listener()

    def watch(task: str = "", done: float = 0.0, total: float = 0.0) -> None:
        if listener and task == reporting:
            listener(task, done, total)
        if time.time() > deadline:
            raise OutOfTime

    with warnings.catch_warnings(), np.errstate(all="ignore"), progress.listening(watch):
        warnings.simplefilter("ignore")
        watch()
        yield

"""The jobs that workers do: try a candidate on every fold, or refit one fit to all the data."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import Model
from priorid.pem import ParametricModel
from priorid.search.arena import Arena
from priorid.search.candidates import Candidate
from priorid.search.training import Trainer

_LEAST_WORK = 0.002  # Even of a failure, so that every search ends.
_HOPELESS = 2.0  # Times the best error on a fold.
_HARMED = 1.1  # Times the error on the whole record before a refit.


class Fit(NamedTuple):
    """A model that was fitted without one fold's block, and each output's errors."""

    model: Model
    held_out: Vector
    overall: Vector
    last_gain: float


@dataclass(frozen=True)
class Job:
    """A candidate to try. Given ``starts``, one for each fold, it trains on from them."""

    candidate: Candidate
    lineage: int
    seed: int
    starts: tuple[Model, ...] = ()


@dataclass(frozen=True)
class Trial:
    """What came of a job: a fit or None for each fold that was reached, and the first error."""

    candidate: Candidate
    lineage: int
    fits: tuple[Fit | None, ...]
    work: float
    failure: Exception | None


class OutOfTime(BaseException):
    """The user's time limit has passed. No handler of failed fits is to catch this."""


def try_candidate(arena: Arena, job: Job, best: Vector, deadline: float) -> Trial | None:
    """Fit and judge on each fold, until half of them show that ``best`` is out of reach."""
    fits: list[Fit | None] = []
    trainer, failure = Trainer(arena, job.candidate), None
    may_drop = not (job.candidate.is_linear or arena.is_rich)  # A slow learner may win in the end.
    try:
        with quietly(deadline):
            for number in range(len(arena.folds)):
                try:
                    fits.append(_fit(arena, job, trainer, number))
                except Exception as error:  # Whatever it is, the other candidates go on.
                    fits.append(None)
                    failure = failure or error
                errors = np.array([fit.held_out.mean() if fit else np.inf for fit in fits])
                is_hopeless = (errors >= _HOPELESS * best[: len(fits)]).all()
                if may_drop and is_hopeless and 2 * len(fits) >= len(best):
                    break
    except OutOfTime:
        return None
    return Trial(job.candidate, job.lineage, tuple(fits), trainer.work + _LEAST_WORK, failure)


def refit(arena: Arena, data: Data, candidate: Candidate, fit: Fit, deadline: float) -> Fit:
    """``fit`` trained on with all the ``data``; or as it was, if that does it harm or fails."""
    try:
        with quietly(deadline):
            model = Trainer(arena, candidate).refitted(fit.model, data).model
            overall = arena.overall_errors(model)
    except (Exception, OutOfTime):
        return fit
    is_harmed = not overall.mean() <= _HARMED * fit.overall.mean()
    if is_harmed:
        return fit
    if not (arena.is_rich and isinstance(model, ParametricModel)):
        return fit._replace(model=model)
    # Few parameters cannot learn so many rows by heart, so the gain holds for other rows too.
    return Fit(model, fit.held_out * overall / fit.overall, overall, 0.0)


def _fit(arena: Arena, job: Job, trainer: Trainer, number: int) -> Fit:
    fold, seed = arena.folds[number], job.seed + number
    if job.starts:
        model, gain = trainer.further(job.starts[number], fold.train, seed)
    else:
        model, gain = trainer.fresh(fold.train, seed)
    if model.history > arena.history:
        raise SettingError(f"It needs {model.history} samples of history.")
    held_out, overall = arena.errors(model, fold), arena.overall_errors(model)
    if not isinstance(model, ParametricModel):  # It holds its training data, and recalls it.
        overall = np.maximum(overall, held_out)
    return Fit(model, held_out, overall, gain)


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

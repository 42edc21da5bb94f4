"""The search: successive halving over the folds, and then larger versions of the leaders.

Each batch of jobs is planned from the work counted so far, so the result does not depend on the
number of workers. See Jamieson and Talwalkar, Non-stochastic best arm identification and
hyperparameter optimization, 2016.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from priorid import progress
from priorid.arrays import Vector
from priorid.data import Data
from priorid.data.lag_space import LagSpace
from priorid.pem import Prior
from priorid.pem.search_space import Candidate, Hints
from priorid.selection import portfolio, workers
from priorid.selection.folds import CrossValidation
from priorid.selection.portfolio import FAMILIES, Family
from priorid.selection.scoring import Policy, typical
from priorid.selection.training import Trainer
from priorid.selection.trials import Trial, advanced
from priorid.validation.errors import EXACT

TASK = "Trying models"
_WORK, _FEWEST_VALUES, _MOST_VALUES = 7.0, 700, 300_000  # The first is that for 1,000 values.
# Shares of a round's work: for the linear models, for what follows the screening, and for one fit.
_LINEAR, _RESERVE, _ONE_FIT = 0.3, 0.4, 0.04
_LEAST_LIMIT = 0.4
_BATCH = 3
_LEADERS, _WITHIN_REACH = 2, 2.0  # The latter is times the least error.
_GROWTH, _GAIN = 2.0, 0.97
_WORTH_WORKERS = 12.0  # Less work is done before other processes have started.


class Search:
    """The trials of one set of data. Call :meth:`run`, and then ask for :attr:`trials`.

    An ``effort`` of one is one round of work.
    """

    def __init__(
        self,
        data: Data,
        lags: LagSpace,
        families: Sequence[Family] = FAMILIES,
        priors: tuple[Prior, ...] = (),
        effort: float = 1.0,
        seed: int = 0,
        settling: int = 10,
    ) -> None:
        self.data, self.priors, self.families, self.policy = data, priors, families, Policy()
        self.cv = cv = CrossValidation.of(data, lags.history, settling)
        values = np.clip(len(data) * len(data.outputs), _FEWEST_VALUES, _MOST_VALUES)
        self.allowance = effort * _WORK * math.sqrt(values / 1_000)
        self._rounds, self._hints, self._seed = math.ceil(effort), Hints(lags), seed
        self._round = self.allowance / self._rounds
        limit = max(_ONE_FIT * self._round, _LEAST_LIMIT)
        self._trainer = Trainer(cv.channels, priors, cv.telling_rows, limit)
        self.folds = self._screening = -(-len(cv.folds) // 2)
        """The number of folds that the trials are compared on."""
        self.tried: dict[Candidate, Trial] = {}
        self._parents: dict[Candidate, Trial] = {}
        self._deadline, self._on_batch = math.inf, lambda: None

    @property
    def trials(self) -> list[Trial]:
        """Those of the families whose fits to all the compared folds ran well, the best first."""
        return self._ranked(self.folds, self.families)

    @property
    def is_worth_workers(self) -> bool:
        return self.allowance > _WORTH_WORKERS

    @property
    def is_exact(self) -> bool:
        """Whether the best leaves nothing but rounding."""
        ranked = self._ranked(self._screening, self.families)
        return any(self.errors(trial).mean() < 100 * EXACT for trial in ranked[:1])

    def allows(self, trial: Trial) -> bool:
        """Whether it is of the families, and not only a step towards them."""
        return portfolio.allows(self.families, trial.candidate.structure)

    def errors(self, trial: Trial, folds: int | None = None) -> Vector:
        """Each output's held-out NRMSE over the first so many folds. Infinite if a fit failed."""
        failed = np.full(len(self.data.outputs), np.inf)
        errors = np.array([fit.errors if fit else failed for fit in trial.fits[:folds]])
        return typical(errors) if np.isfinite(errors).all() else failed

    def run(self, deadline: float = math.inf, on_batch: Callable[[], None] = lambda: None) -> None:
        """Search until the work is done, or the clock passes ``deadline``."""
        self._deadline, self._on_batch = deadline, on_batch
        linear = [c for f in portfolio.LINEAR for c in portfolio.candidates([f], self._hints, 0)]
        self._screen(linear, portfolio.LINEAR, _LINEAR * self._round)
        self._grow(portfolio.LINEAR, self._screening, _LINEAR * self._round)
        ranked = self._ranked(self._screening, portfolio.LINEAR)
        errors = [(t.candidate.structure, self.errors(t).mean()) for t in ranked]
        hints = portfolio.informed(self._hints, errors)
        listed, seeds = (
            portfolio.candidates(self.families, hints, self._seed),
            count(self._seed + 1),
        )
        self._screen(listed[:_BATCH], self.families, math.inf)  # At any effort.
        for done in range(1, self._rounds + 1):
            before, until, reserve = -1, done * self._round, _RESERVE * self._round
            # What a pass leaves of the round goes to the rest of the list, and then to other seeds.
            while before < 0 or (len(self.tried) > before and self.trials):
                before = len(self.tried)
                if all(candidate in self.tried for candidate in listed):
                    listed = portfolio.candidates(self.families, hints, next(seeds))
                self._screen(listed, self.families, until - reserve)
                self._promote()
                self._grow(self.families, self.folds, until)
                reserve = _RESERVE * self._round / 2
        progress.report(TASK, self.allowance, self.allowance)

    def _ranked(self, folds: int, families: Sequence[Family]) -> list[Trial]:
        errors = {
            candidate: error
            for candidate, trial in self.tried.items()
            if len(trial.fits) >= folds and portfolio.allows(families, candidate.structure)
            if np.isfinite(error := self.errors(trial, folds).mean())
        }
        return [self.tried[candidate] for candidate in sorted(errors, key=errors.__getitem__)]

    @property
    def _work(self) -> float:
        return sum(trial.work for trial in self.tried.values())

    def _goes_on(self, families: Sequence[Family], until: float) -> bool:
        """Until there is a result, neither the work nor the time counts."""
        if not self._ranked(self._screening, families):
            return True
        return self._work < until and time.time() < self._deadline and not self.is_exact

    def _screen(
        self, listed: Sequence[Candidate], families: Sequence[Family], until: float
    ) -> None:
        """Fit to the first half of the folds."""
        waiting = [candidate for candidate in listed if candidate not in self.tried]
        while waiting and self._goes_on(families, until):
            self._try(waiting[: _BATCH * self._rounds], self._screening)
            del waiting[: _BATCH * self._rounds]

    def _promote(self) -> None:
        """Fit the best, and the best two that are linear, to the other folds."""
        ranked, every = self._ranked(self._screening, self.families), len(self.cv.folds)
        linear = [trial for trial in ranked if trial.candidate.structure.is_linear]
        self._try([t.candidate for t in ranked[: self.policy.survivors] + linear[:2]], every)
        for trial in ranked:
            if not self._ranked(every, self.families):
                self._try([trial.candidate], every)
        if self._ranked(every, self.families) and time.time() < self._deadline:
            self.folds = every
            self._on_batch()

    def _grow(self, families: Sequence[Family], folds: int, until: float) -> None:
        """Try the next size of each leader, with more data and steps, while that pays."""
        while self._goes_on(families, until):
            larger, ranked = dict[Candidate, Trial](), self._ranked(folds, families)[: 2 * _LEADERS]
            reach = _WITHIN_REACH * min((self.errors(t, folds).mean() for t in ranked), default=0)
            for trial in (each for each in ranked if self.errors(each, folds).mean() <= reach):
                parent = self._parents.get(trial.candidate)
                gain = self.errors(trial).mean() / self.errors(parent).mean() if parent else 0.0
                child = trial.candidate.structure.larger(trial.candidate)
                if child and child not in self.tried and gain < _GAIN and len(larger) < _LEADERS:
                    larger[child] = trial
            if not larger:
                return
            self._parents |= larger
            self._try(list(larger), folds)

    def _try(self, candidates: Sequence[Candidate], folds: int) -> None:
        """Fit each to the first so many folds. Trials keep the order of their jobs."""
        trials = [self.tried.get(c) or self._new(c) for c in dict.fromkeys(candidates)]
        if not (trials := [trial for trial in trials if len(trial.fits) < folds]):
            return
        self._try([trial.candidate.base for trial in trials if trial.candidate.base], folds)
        jobs, deadline = [], self._deadline if self.trials else math.inf
        for trial in trials:
            trial = self.tried.get(trial.candidate, trial)  # It may be another's base.
            base = trial.candidate.base and self.tried.get(trial.candidate.base)
            fits = [*(base.fits if base else ()), *[None] * folds][:folds]
            bases = [fit.model if fit else None for fit in fits]
            jobs.append(partial(advanced, self.cv, trial, bases, deadline))
        before, done = self.tried, dict[int, Trial]()
        for number, result in workers.results(jobs):
            if result:
                done[number] = result
                self.tried = before | {done[k].candidate: done[k] for k in sorted(done)}
            progress.report(TASK, min(self._work, 0.99 * self.allowance), self.allowance)
        self._on_batch()

    def _new(self, candidate: Candidate) -> Trial:
        if not (parent := self._parents.get(candidate)):
            return Trial(candidate, self._trainer)
        trainer = parent.trainer
        if candidate.base:  # It goes on from the parent's fits, which have learnt their rows.
            trainer = replace(trainer, rows=_GROWTH * trainer.rows, limit=2 * self._trainer.limit)
        return Trial(candidate, trainer)

"""The course of a search: rounds of trials, each planned on the results of all before it."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from priorid import progress
from priorid.families import ARX, StateSpace
from priorid.search import candidates
from priorid.search.arena import EXACT, Arena
from priorid.search.candidates import Candidate, Space
from priorid.search.ranking import Standings, held_out_error
from priorid.search.trials import Job, Trial, try_candidate
from priorid.selection import workers

TASK = "Trying models"
_ROUND = 6  # Jobs, at an effort of one or less.
_PARENTS, _OF_A_FAMILY, _OF_A_FAMILY_IF_RICH = 6, 3, 2
_STILL_LEARNING = 0.08  # The share of the training error that the last stage removed.
_WARM_SHARE = 0.35
_AS_GOOD = 1.1
_ATTEMPTS = 200


class Search:
    """The trials so far, and the work that is left."""

    def __init__(
        self,
        arena: Arena,
        space: Space,
        allowance: float,
        effort: float,
        seed: int,
        deadline: float,
    ) -> None:
        self.arena, self._space, self._allowance, self._deadline = arena, space, allowance, deadline
        self._round = _ROUND * math.ceil(effort)
        self._rng = np.random.default_rng(seed)
        self._lineages = 0
        self._asked: set[object] = set()
        self.trials: list[Trial] = []
        self.ran_out_of_time = False

    @property
    def standings(self) -> Standings:
        return Standings(self.arena, self.trials)

    def run(self) -> None:
        """Linear models, then a spread of nonlinear ones, then variations of the best."""
        regressions = [self._fresh(candidate) for candidate in self._space.regressions()]
        self._try(regressions[:1], deadline=math.inf, here=True)  # There is always some result.
        self._try(regressions[1:], self._deadline, here=True)
        self._try_in_rounds(self._space.state_spaces())
        self._try_in_rounds(self._space.nonlinear(*self._linear_orders(), self.arena.is_rich))
        while self._goes_on() and (jobs := self._variations()):
            self._try(jobs, self._deadline)

    def _goes_on(self) -> bool:
        ranked = self.standings.trials
        is_exact = bool(ranked) and held_out_error(ranked[0]) < 100 * EXACT
        return not (is_exact or self.ran_out_of_time or self._work() >= self._allowance)

    def _work(self) -> float:
        return sum(trial.work for trial in self.trials)

    def _try_in_rounds(self, listed: Sequence[Candidate]) -> None:
        """The rounds shrink if the last jobs show that the work left will not pay for more."""
        waiting = list(dict.fromkeys(listed))
        while waiting and self._goes_on():
            usual = np.mean([trial.work for trial in self.trials[-self._round :]])
            size = int(np.clip((self._allowance - self._work()) / usual, 2, 3 * self._round // 2))
            self._try([self._fresh(candidate) for candidate in waiting[:size]], self._deadline)
            del waiting[:size]

    def _try(self, jobs: Sequence[Job], deadline: float, *, here: bool = False) -> None:
        """Trials are kept in the order of their jobs, whichever worker finishes first."""
        best, before = self.standings.best_errors, self.trials
        calls = [partial(try_candidate, self.arena, job, best, deadline) for job in jobs]
        done: dict[int, Trial] = {}
        for number, trial in workers.results(calls, here=here):
            if trial:
                done[number] = trial
                self.trials = before + [done[n] for n in sorted(done)]
            progress.report(TASK, min(self._work(), 0.99 * self._allowance), self._allowance)
        self.ran_out_of_time = time.time() > self._deadline

    def _fresh(self, candidate: Candidate) -> Job:
        self._asked.add(candidate)
        self._lineages += 1
        return Job(candidate, self._lineages, int(self._rng.integers(2**31)))

    def _linear_orders(self) -> tuple[int, ARX]:
        """The lowest state-space order that is about as good as any, and the best ARX."""
        ranked = self.standings.trials
        errors = [
            (trial.candidate.structure.order, held_out_error(trial))
            for trial in ranked
            if isinstance(trial.candidate.structure, StateSpace)
        ]
        least = min((error for _, error in errors), default=0.0)
        order = min((order for order, error in errors if error <= _AS_GOOD * least), default=2)
        structures = (trial.candidate.structure for trial in ranked)
        return order, next((s for s in structures if isinstance(s, ARX)), ARX(2, 2))

    def _variations(self) -> list[Job]:
        """The leaders train on while they still learn. The other jobs vary a good candidate."""
        parents, families = list[Trial](), Counter[type]()
        is_rich = self.arena.is_rich
        of_a_family = _OF_A_FAMILY_IF_RICH if is_rich else _OF_A_FAMILY
        for trial in self.standings.trials:
            families[trial.candidate.family] += 1
            if families[trial.candidate.family] <= of_a_family and len(parents) < _PARENTS:
                parents.append(trial)
        if not parents:
            return []
        jobs = list[Job]()
        for trial in parents if is_rich else parents[:3]:
            if any(fit and fit.last_gain > _STILL_LEARNING for fit in trial.fits):
                wider = candidates.with_more_units(trial.candidate) if is_rich else trial.candidate
                jobs += filter(None, [self._further(trial, wider)])
        odds = 1 / np.arange(1, len(parents) + 1)
        for _ in range(_ATTEMPTS):
            if len(jobs) >= self._round:
                break
            if job := self._variation(parents[self._rng.choice(len(odds), p=odds / odds.sum())]):
                jobs.append(job)
        return jobs

    def _variation(self, parent: Trial) -> Job | None:
        candidate, rng = parent.candidate, self._rng
        ridge_matters = not self.arena.is_rich
        if candidate.is_random and rng.random() < _WARM_SHARE:
            changes = [candidates.with_more_units(candidate)]
            if ridge_matters:
                changes.append(candidates.with_other_shrinkage(candidate, rng))
            changed = changes[rng.integers(len(changes))]
            return self._further(parent, changed) if changed != candidate else None
        varied = self._space.varied(candidate, rng, ridge=ridge_matters)
        return (
            self._fresh(varied)
            if varied and (varied.is_random or varied not in self._asked)
            else None
        )

    def _further(self, parent: Trial, candidate: Candidate) -> Job | None:
        """A job that trains on from the parent's fits, unless it has been done."""
        if (key := (id(parent), candidate)) in self._asked or not all(parent.fits):
            return None
        self._asked.add(key)
        starts = tuple(fit.model for fit in parent.fits if fit)
        return Job(candidate, parent.lineage, int(self._rng.integers(2**31)), starts)

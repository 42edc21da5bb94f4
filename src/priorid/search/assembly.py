"""From the standings to one model: refit the best fits, average them, and calibrate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.errors import ConvergenceError, PrioridError
from priorid.model import Model
from priorid.model.average import Average
from priorid.pem import Convex, ParametricModel, fitting
from priorid.search import ranking, work
from priorid.search.arena import Arena
from priorid.search.ranking import Ranked, Standings
from priorid.search.result import SIMPLEST, Entry, IdentifiedModel
from priorid.search.training import refit_stages
from priorid.search.trials import Trial, refit
from priorid.selection import workers
from priorid.storage import Deferred
from priorid.validation import Fold, calibrate, held_out_residuals

_FEWEST_MEMBERS, _MOST_MEMBERS = 3, 16
_TOLERANCE = 2.0  # Held-out RMSEs from the members' median.
_ALIKE = 0.05  # Two runs that differ by this share of their error are one.
_CALIBRATING_CANDIDATES = 3
_DRAWS_OF_A_MEMBER = 32
_DROPPED = "dropped halfway"


class Assembly:
    """The fits that make up the result, and the best linear one. It can be finished at any time."""

    def __init__(self, arena: Arena, trials: Sequence[Trial], data: Data, allowance: float) -> None:
        self._arena, self._trials, self._data = arena, trials, arena.for_refit(data)
        self._standings = standings = Standings(arena, trials)
        if not standings.fits:
            raise _why_nothing(trials)
        self._members = standings.chosen(_MOST_MEMBERS)
        spent = np.cumsum([self._work_of_refit(member) for member in self._members])
        del self._members[max(int(np.sum(spent <= allowance)), _FEWEST_MEMBERS) :]
        linear = (ranked for ranked in standings.fits if ranked.trial.candidate.is_linear)
        self._simplest = next(linear, None)

    def refit(self, deadline: float) -> None:
        """Train each fit on with all the data."""
        every = [*self._members, *filter(None, [self._simplest])]
        calls = [
            partial(refit, self._arena, self._data, r.trial.candidate, r.fit, deadline)
            for r in every
        ]
        for done, (number, fit) in enumerate(workers.results(calls), 1):
            if number < len(self._members):
                self._members[number] = every[number]._replace(fit=fit)
            else:
                self._simplest = every[number]._replace(fit=fit)
            progress.report("Refitting the best", done, len(calls))

    def model(self, data: Data, notes: tuple[str, ...]) -> IdentifiedModel:
        """The average. Its intervals are worked out when they are first needed."""
        merit = self._standings.shares(self._members).mean(axis=1)
        self._members = list(compress(self._members, merit >= ranking.LEAST_SHARE * merit.max()))
        arena, shares = self._arena, self._standings.shares(self._members)
        errors = np.sum(shares * [member.fit.held_out for member in self._members], axis=0)
        models, merged = self._merged(shares, errors)
        lineages = {member.trial.lineage for member in self._members}
        leaders = [trial for trial in self._standings.trials if trial.lineage in lineages]
        stand_ins = self._stand_ins(leaders[:_CALIBRATING_CANDIDATES], errors)
        squares = [arena.errors(model, fold) ** 2 for model, fold in stand_ins]
        simplest = None
        if self._simplest:
            own = self._stand_ins([self._simplest.trial], errors)
            simplest = replace(
                _with_draws(self._simplest.fit.model, self._data),
                calibration=Deferred(partial(calibrate, data, own)),
            )
        return IdentifiedModel(
            arena.channels,
            tuple(_with_draws(model, self._data) for model in models),
            merged,
            self._tolerance(models, errors),
            self._entries(shares.mean(axis=1)),
            simplest,
            float(np.sqrt(np.mean(squares, axis=0)).mean()),
            notes,
            calibration=Deferred(partial(calibrate, data, stand_ins)),
        )

    def _work_of_refit(self, member: Ranked) -> float:
        model = member.fit.model
        if not isinstance(model, ParametricModel):
            return 0.0
        return sum(refit_stages(self._arena)) * work.iteration(model, len(self._data))

    def _merged(self, shares: Matrix, errors: Vector) -> tuple[list[Model], Matrix]:
        """Fits of one candidate that ended at the same place need to run only once."""
        kept: list[tuple[Ranked, Matrix, Vector]] = []
        limit = _ALIKE * errors * self._arena.channels.y.std
        for member, share in zip(self._members, shares, strict=True):
            model = member.fit.model
            run = np.nan_to_num(held_out_residuals(model, self._arena.runs_for(model)))
            for other, its_run, total in kept:
                is_sibling = other.trial.candidate == member.trial.candidate
                if is_sibling and (np.sqrt(np.mean((run - its_run) ** 2, axis=0)) <= limit).all():
                    total += share
                    break
            else:
                kept.append((member, run, share.copy()))
        return [member.fit.model for member, *_ in kept], np.array([total for *_, total in kept])

    def _tolerance(self, models: Sequence[Model], errors: Vector) -> Vector:
        """Infinite where holding members back would cost the average its linearity or convexity."""
        is_linear = all(isinstance(model, ParametricModel) and model.is_linear for model in models)
        if is_linear or any(isinstance(prior, Convex) for prior in self._arena.priors):
            return np.full_like(errors, np.inf)
        return _TOLERANCE * errors * self._arena.channels.y.std

    def _stand_ins(self, trials: Sequence[Trial], errors: Vector) -> list[tuple[Model, Fold]]:
        """For each fold, the average of these candidates as they were fitted without it."""
        found: list[tuple[Model, Fold]] = []
        for number, fold in enumerate(self._arena.folds):
            if models := [fit.model for trial in trials if (fit := trial.fits[number])]:
                found.append((Average.of(models, tolerance=self._tolerance(models, errors)), fold))
        return found

    def _entries(self, shares: Vector) -> tuple[Entry, ...]:
        weights = Counter[int]()
        for member, share in zip(self._members, shares.tolist(), strict=True):
            weights[member.trial.lineage] += share
        shown = {trial.lineage: trial for trial in [*self._trials, *self._standings.trials]}
        entries = [
            Entry(
                str(trial.candidate),
                ranking.held_out_error(trial),
                next(map(ranking.size_of, filter(None, trial.fits)), None),
                float(weights[lineage]),
                self._remark(trial),
            )
            for lineage, trial in shown.items()
        ]
        return tuple(sorted(entries, key=lambda entry: (entry.remark == _DROPPED, entry.error)))

    def _remark(self, trial: Trial) -> str:
        if self._simplest and trial.lineage == self._simplest.trial.lineage:
            return SIMPLEST
        if not any(trial.fits):
            return f"failed: {trial.failure}"
        if len(trial.fits) < len(self._arena.folds):
            return _DROPPED
        wild = sum(
            not fit or not np.isfinite([fit.held_out, fit.overall]).all() for fit in trial.fits
        )
        return f"{wild} of {len(trial.fits)} fits failed or ran wild" if wild else ""


def _with_draws(model: Model, data: Data) -> Model:
    if isinstance(model, ParametricModel):
        return fitting.with_draws(model, data, _DRAWS_OF_A_MEMBER)
    return model


def _why_nothing(trials: Sequence[Trial]) -> Exception:
    """The commonest complaint, which is mostly one about the priors or the data."""
    failures = [trial.failure for trial in trials if isinstance(trial.failure, PrioridError)]
    if not failures:
        error = ConvergenceError("No candidate gave a model that runs on held-out data.")
        error.__cause__ = next((trial.failure for trial in trials if trial.failure), None)
        return error
    commonest = Counter(map(str, failures)).most_common(1)[0][0]
    return next(failure for failure in failures if str(failure) == commonest)

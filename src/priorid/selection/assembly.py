"""From a search's trials to a model: weigh the best, refit them, and average them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.errors import ConvergenceError, PrioridError
from priorid.model import Model
from priorid.model.average import Average
from priorid.pem import Convex, ParametricModel, fitting
from priorid.selection import workers
from priorid.selection.scoring import typical
from priorid.selection.search import Search
from priorid.selection.training import Trainer
from priorid.selection.trials import Trial, refitted
from priorid.storage import Deferred
from priorid.validation import Fold, calibrate
from priorid.validation.errors import nrmse
from priorid.validation.excerpts import excerpt

_REFIT_ROWS, _REFIT_WORK = 200_000, 0.5  # The latter is beside that of the search.
_REFIT_STAGES = 4
_DRAWS = 32


class Assembly:
    """The weights of a search's trials. Without :meth:`refit`, the members are fits to folds."""

    def __init__(self, search: Search) -> None:
        self._search, self._cv, trials = search, search.cv, search.trials
        if not trials:
            raise _why_nothing(list(search.tried.values()))
        self.data = excerpt(search.data, _REFIT_ROWS)
        errors = np.array([search.errors(trial, search.folds) for trial in trials])
        residuals = [np.vstack([f.residuals for f in t.fits[: search.folds] if f]) for t in trials]
        is_linear = [trial.candidate.structure.is_linear for trial in trials]
        linear = is_linear.index(True) if any(is_linear) else None
        weights = search.policy.weights(errors, np.array(residuals), linear)
        used = np.flatnonzero(weights.any(axis=1))
        self.members: list[Trial] = [trials[k] for k in used]
        """The best first."""
        self.weights: Matrix = weights[used]
        self.linear = None if linear is None else trials[linear]
        """The best linear trial."""
        self._errors = np.sum(weights * errors, axis=0)
        kept = [*self.members, *filter(None, [self.linear])]
        self._trials = {trial.candidate: trial for trial in kept}
        self._models = {trial.candidate: trial.best_fit.model for trial in kept}

    def refit(self, deadline: float = math.inf) -> None:
        """Train each member on with all the data. The heavier it is, the more work it may take."""
        search, shares = self._search, self.weights.mean(axis=1)
        merits = dict(zip((trial.candidate for trial in self.members), shares, strict=True))
        jobs = []
        for candidate, trial in self._trials.items():
            limit = max(
                _REFIT_WORK * search.allowance * merits.get(candidate, 0), trial.trainer.limit
            )
            trainer = Trainer(self._cv.channels, search.priors, math.inf, limit, _REFIT_STAGES)
            jobs.append(partial(refitted, self._cv, trial, trainer, self.data, deadline))
        for done, (number, model) in enumerate(workers.results(jobs), 1):
            self._models[list(self._trials)[number]] = model
            progress.report("Refitting the best", done, len(jobs))

    @property
    def model(self) -> Average:
        """The average, with intervals and draws that are worked out when first needed."""
        average = self._average([self._with_draws(trial) for trial in self.members])
        return replace(average, calibration=Deferred(partial(calibrate, self.data, self.held_out)))

    @property
    def held_out(self) -> list[tuple[Model, Fold]]:
        """Each fold, and the average of the members as they were fitted without it."""
        each = [[model for model, _ in self.held_out_of(trial)] for trial in self.members]
        return list(zip(map(self._average, zip(*each, strict=True)), self._cv.folds, strict=False))

    def held_out_of(self, trial: Trial) -> list[tuple[Model, Fold]]:
        """The same for one trial."""
        pairs = zip(trial.fits[: self._search.folds], self._cv.folds, strict=False)
        return [(fit.model, fold) for fit, fold in pairs if fit]

    def alone(self, trial: Trial) -> ParametricModel:
        """A member or the best linear trial, with intervals of its own."""
        compute = partial(calibrate, self.data, self.held_out_of(trial))
        return replace(self._with_draws(trial), calibration=Deferred(compute))

    def error_of(self, held_out: Sequence[tuple[Model, Fold]]) -> float:
        """The held-out NRMSE of these models, as a trial's is measured."""
        return float(typical([nrmse(self._cv.residuals(*pair)) for pair in held_out]).mean())

    def _with_draws(self, trial: Trial) -> ParametricModel:
        return fitting.with_draws(self._models[trial.candidate], self.data, _DRAWS)

    def _average(self, models: Sequence[Model]) -> Average:
        """No tolerance, where holding members back would cost it its linearity or convexity."""
        search, channels = self._search, self._cv.channels
        tolerance = search.policy.tolerance * self._errors * channels.y.std
        if all(m.is_linear for m in models) or any(isinstance(p, Convex) for p in search.priors):
            tolerance = np.full_like(tolerance, np.inf)
        return Average(channels, tuple(models), self.weights, tolerance)


def _why_nothing(trials: Sequence[Trial]) -> Exception:
    """The commonest complaint, which is mostly one about the priors or the data."""
    failures = [trial.failure for trial in trials if isinstance(trial.failure, PrioridError)]
    if not failures:
        return ConvergenceError("No candidate gave a model that runs on held-out data.")
    commonest = Counter(map(str, failures)).most_common(1)[0][0]
    return next(failure for failure in failures if str(failure) == commonest)

"""The survey and the search as results of ``identify``, with their leaderboards."""

from dataclasses import replace
from typing import Any

import numpy as np

from priorid.dwo.tuning.correction import Correction
from priorid.model.average import Average
from priorid.search.result import SIMPLEST, Entry, IdentifiedModel
from priorid.selection.assembly import Assembly
from priorid.selection.search import Search
from priorid.selection.survey import Survey
from priorid.selection.trials import Trial

_SURVEYED = (
    "The log has feedback, drift, a long dead time or few moves, so candidates were ranked by the "
    "likelihood of their one-step errors on all of it, and not by held-out runs."
)
_LINEAR = "No average beat the best linear model by more than one standard error."


def surveyed_model(survey: Survey, notes: tuple[str, ...]) -> IdentifiedModel:
    """The survey's best candidate alone. Its rivals serve only for the draws."""
    best, error, first = survey.model, survey.held_out_error, survey.ranked[0]
    linear = next((each for each in survey.ranked if each.estimate.model.is_linear), None)
    entries = []
    for each in survey.ranked:
        remarks = [SIMPLEST] * (each is linear)
        if each is not first:
            remarks.append(f"score {each.score() - first.score():.1f} above the best")
        own = (error, 1.0) if each is first else (np.nan, 0.0)
        size = each.estimate.model.plant.theta.size
        entries.append(Entry(each.description, own[0], size, own[1], ", ".join(remarks)))
    rivals = survey.rivals()
    return _result(
        Average.of([best]),
        entries=tuple(entries),
        simplest=survey.linear_model,
        held_out_error=error,
        notes=(_SURVEYED, *notes) if survey.applies else notes,
        rivals=tuple(model for model, _ in rivals),
        rival_weights=tuple(weight for _, weight in rivals),
        findings=best.findings,
    )


def searched_model(
    search: Search, assembly: Assembly, correction: Correction | None, notes: tuple[str, ...]
) -> IdentifiedModel:
    """The average of the best trials, or DWO's correction of it."""
    average, best, entries = assembly.model, assembly.members[0], _entries(search, assembly)
    error = assembly.error_of(assembly.held_out)
    if correction:
        average = replace(Average.of([correction.model]), calibration=correction.model.calibration)
        error *= np.exp(-search.policy.gains(correction.residuals, correction.uncorrected).mean())
        entries = (
            Entry("DWO's correction of the models below", error, None, 0.0, "kept"),
            *entries,
        )
    elif assembly.members == [assembly.linear] and assembly.linear is not search.trials[0]:
        notes = (_LINEAR, *notes)
    is_single = len(assembly.members) == 1 and not correction
    return _result(
        average,
        entries=entries,
        simplest=assembly.linear and assembly.alone(assembly.linear),
        held_out_error=float(error),
        notes=notes,
        single=None if is_single else assembly.alone(best),
        single_error=float(search.errors(best, search.folds).mean()),
    )


def _result(average: Average, **fields: Any) -> IdentifiedModel:
    return IdentifiedModel(**(average.stored_fields() | fields))


def _entries(search: Search, assembly: Assembly) -> tuple[Entry, ...]:
    """Those that were compared on all the folds come first."""
    shares = assembly.weights.mean(axis=1).tolist()
    weights = dict(zip((trial.candidate for trial in assembly.members), shares, strict=True))

    def remark(trial: Trial) -> str:
        if trial is assembly.linear:
            return SIMPLEST
        if not all(trial.fits):
            return f"failed: {trial.failure}"
        if not np.isfinite(search.errors(trial)).all():
            return "ran away"
        return f"dropped after {len(trial.fits)} of {search.folds} folds" * is_dropped(trial)

    def is_dropped(trial: Trial) -> bool:
        return len(trial.fits) < search.folds

    def error(trial: Trial) -> float:
        return float(search.errors(trial, search.folds).mean())

    trials = [trial for trial in search.tried.values() if search.allows(trial)]
    trials.sort(key=lambda trial: (error(trial) == np.inf, is_dropped(trial), error(trial)))
    return tuple(
        Entry(str(t.candidate), error(t), t.size, weights.get(t.candidate, 0.0), remark(t))
        for t in trials
    )

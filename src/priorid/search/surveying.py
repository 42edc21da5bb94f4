"""The survey of a plant's log as a result of ``identify``, and its comparison with the search."""

from contextlib import suppress

import numpy as np

from priorid.arrays import Tensor
from priorid.data import Data
from priorid.data.autoregression import Autoregression
from priorid.errors import PrioridError
from priorid.model import Model
from priorid.pem import ParametricModel
from priorid.pem.survey import Survey
from priorid.search.result import SIMPLEST, Entry, IdentifiedModel
from priorid.validation import blocked_folds, held_out_error
from priorid.validation.excerpts import excerpt

_FOLDS, _VALIDATED_ROWS = 4, 8_000
_RUNS_WELL, _SAME_RESPONSE, _RESPONSE_ROWS = 0.4, 0.8, 30
_NOTE = (
    "The log has feedback, drift, a long dead time or few moves, so candidates were ranked by the "
    "likelihood of their one-step errors on all of it, and not by held-out runs."
)


def surveyed_model(survey: Survey, data: Data, bad_readings: tuple[str, ...]) -> IdentifiedModel:
    """The survey's best candidate alone. Its rivals serve only for the draws."""
    best = survey.model(bad_readings)
    simplest = best if best.is_linear else survey.linear_model()
    error, first = _held_out(best, data), survey.ranked[0]
    linear = next((each for each in survey.ranked if each.estimate.model.is_linear), None)
    entries = []
    for each in survey.ranked:
        remarks = [SIMPLEST] * (each is linear)
        remarks += [f"score {each.score() - first.score():.1f} above the best"] * (
            each is not first
        )
        own = (error, 1.0) if each is first else (np.nan, 0.0)
        size = each.estimate.model.plant.theta.size
        entries.append(Entry(each.description, own[0], size, own[1], ", ".join(remarks)))
    rivals = survey.rivals(best)
    outputs = len(best.outputs)
    return IdentifiedModel(
        best.channels,
        (best,),
        np.ones((1, outputs)),
        np.full(outputs, np.inf),
        tuple(entries),
        simplest,
        error,
        (_NOTE,),
        tuple(model for model, _ in rivals),
        tuple(weight for _, weight in rivals),
        findings=best.findings,
    )


def better_of(
    searched: IdentifiedModel, surveyed: IdentifiedModel, data: Data, is_controlled: bool
) -> IdentifiedModel:
    """The one that runs better on held-out data.

    Under feedback a free run rewards the controller's inverse. So there the search's model must
    also answer a step as the survey's does, or leave no more that cannot be foreseen.
    """
    if searched.held_out_error >= surveyed.held_out_error:
        return surveyed
    if not is_controlled:
        return searched
    with suppress(PrioridError), np.errstate(all="ignore"):
        rows = _RESPONSE_ROWS + surveyed.default_init
        a, b = (_responses(model, rows).ravel() for model in (searched, surveyed))
        agrees = a @ b > _SAME_RESPONSE * np.linalg.norm(a) * np.linalg.norm(b)
        if agrees and searched.held_out_error < _RUNS_WELL:
            return searched
        part = max(excerpt(data, _VALIDATED_ROWS).split_at_gaps(outputs=False).experiments, key=len)
        runs = searched.simulate(part), surveyed.predict(part)
        ours, theirs = ([Autoregression.of(e).variance for e in run.residuals.T] for run in runs)
        if np.prod(np.divide(ours, theirs)) < 1:
            return searched
    return surveyed


def _responses(model: Model, rows: int) -> Tensor:
    """What half a standard deviation more of each input changes, from the signals' means."""
    u, y, before = model.channels.u, model.channels.y, (max(model.default_init, 1), 1)
    past = Data(
        np.tile(u.mean, before), np.tile(y.mean, before), inputs=model.inputs, outputs=model.outputs
    )
    levels = u.mean + np.vstack([0 * u.std, np.diag(u.std) / 2])
    runs = np.array([model.simulate(u=np.tile(level, (rows, 1)), start=past).y for level in levels])
    return (runs[1:] - runs[0]) / y.std


def _held_out(model: ParametricModel, data: Data) -> float:
    """The NRMSE of free runs on blocks that a refit left out. NaN if there are none."""
    errors = []
    with suppress(PrioridError):
        for fold in blocked_folds(excerpt(data, _VALIDATED_ROWS), _FOLDS, model.default_init, 0):
            with suppress(PrioridError):
                errors.append(
                    held_out_error(model.refitted(fold.train), fold, model.channels.y.std)
                )
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan

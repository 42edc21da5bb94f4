"""The survey of a plant's log as a result of ``identify``."""

import numpy as np

from priorid.search.result import SIMPLEST, Entry, IdentifiedModel
from priorid.selection.survey import Survey

_NOTE = (
    "The log has feedback, drift, a long dead time or few moves, so candidates were ranked by the "
    "likelihood of their one-step errors on all of it, and not by held-out runs."
)


def surveyed_model(survey: Survey, notes: tuple[str, ...]) -> IdentifiedModel:
    """The survey's best candidate alone. Its rivals serve only for the draws."""
    best = survey.model
    simplest = survey.linear_model
    error, first = survey.held_out_error, survey.ranked[0]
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
    rivals = survey.rivals()
    outputs = len(best.outputs)
    return IdentifiedModel(
        best.channels,
        (best,),
        np.ones((1, outputs)),
        np.full(outputs, np.inf),
        tuple(entries),
        simplest,
        error,
        (_NOTE, *notes),
        tuple(model for model, _ in rivals),
        tuple(weight for _, weight in rivals),
        findings=best.findings,
    )

"""The one call."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from priorid import progress
from priorid.checks import nonnegative, whole_number
from priorid.data import Channels, Data
from priorid.errors import PrioridError
from priorid.pem.disturbance.choice import FAILURES
from priorid.pem.priors.base import Prior, as_priors
from priorid.search import work
from priorid.search.arena import Arena, is_sparse
from priorid.search.assembly import Assembly
from priorid.search.candidates import Space
from priorid.search.result import IdentifiedModel
from priorid.search.rounds import TASK, Search
from priorid.search.surveying import surveyed_model
from priorid.search.trials import OutOfTime, quietly
from priorid.selection.survey import TASK as SURVEYING
from priorid.selection.survey import Survey
from priorid.selection.workers import working
from priorid.validation.excerpts import excerpt

_REFIT_ROWS = 200_000  # At an effort of one.
_REFIT_WORK = 0.6  # Beside that of the search.
_SEARCH_TIME = 0.75  # Of the time limit. The rest is for refitting.
_SURVEY_TIME = 0.5
_SETTLING_ROWS = 10
_INTERRUPTED = "The search was interrupted. This is the best that it had found."
_OUT_OF_TIME = "The time limit of {:g} s cut the search short."


def identify(
    data: Data,
    priors: Sequence[Prior] = (),
    *,
    max_history: int | None = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> IdentifiedModel:
    """Find a good model of ``data``: its delays, its orders, its family and its parameters.

    A log with feedback, drift, a long dead time or few moves is first surveyed with small models
    that have a disturbance model. If the errors of the best show nothing more to explain, that is
    the result. Otherwise candidates are ranked by free runs on blocks of the data that they were
    not fitted to, and the best are refitted and averaged. Ctrl-C returns the best so far.

    Parameters
    ----------
    priors
        What is known of the plant. Only families that can honour all of it take part.
    max_history
        The most measured samples that the model may need to start a run. By default 10, or more
        if the data shows a longer dead time.
    effort
        Scales how much is tried. The work is counted, not timed, so the same ``seed`` gives the
        same model for any number of workers.
    time_limit
        Seconds after which to stop early. The result then depends on the machine's speed.
    workers
        The number of processes. By default one for each core.
    scheduler
        The address of a Dask scheduler, whose workers then do the fits.
    """
    began = time.time()
    Channels.of(data)
    priors = as_priors(priors)
    effort, seed = nonnegative("effort", effort, zero=False), whole_number("seed", seed)
    seconds = math.inf
    if time_limit is not None:
        seconds = nonnegative("time_limit", time_limit, zero=False, infinite=True)
    if max_history is not None:
        whole_number("max_history", max_history, 1)

    with working(workers, scheduler):  # This checks them, even if no search follows.
        survey, notes = Survey(data, priors, max_history), []
    data = survey.data
    try:
        with quietly(began + _SURVEY_TIME * seconds, reporting=SURVEYING):
            if survey.begin():
                survey.complete()
    except OutOfTime:
        notes.append(_OUT_OF_TIME.format(seconds))
    except KeyboardInterrupt:
        if not survey.ranked:
            raise
        notes.append(_INTERRUPTED)
    is_over = bool(notes and survey.ranked)
    if (is_over or (survey.applies and survey.is_enough)) and (model := _surveyed(survey, notes)):
        return model

    space = Space(data.interpolate() if is_sparse(data) else data, max_history, survey.dead_time)
    try:
        searched = _searched(
            data, priors, space, not max_history, effort, seed, began, seconds, workers, scheduler
        )
    except PrioridError:
        if survey.applies and (model := _surveyed(survey, notes)):
            return model
        raise
    error = searched.held_out_error
    with quietly(math.inf):
        is_beaten = survey.applies and not survey.yields_to(searched, error)
    if is_beaten and (model := _surveyed(survey, notes)):
        return model
    return replace(searched, findings=survey.findings_beside(error))


def _surveyed(survey: Survey, notes: list[str]) -> IdentifiedModel | None:
    with suppress(*FAILURES), quietly(math.inf):
        return surveyed_model(survey, tuple(notes))
    return None


def _searched(
    data: Data,
    priors: tuple[Prior, ...],
    space: Space,
    settles: bool,
    effort: float,
    seed: int,
    began: float,
    seconds: float,
    workers: int | None,
    scheduler: str | None,
) -> IdentifiedModel:
    """The search by free runs on held-out blocks."""
    arena = Arena.of(data, priors, space.history, settles * _SETTLING_ROWS)
    allowance = work.allowance(data, effort)
    search = Search(arena, space, allowance, effort, seed, began + _SEARCH_TIME * seconds)
    rows = excerpt(data, int(_REFIT_ROWS * max(effort, 1)))
    assembly, notes = None, []
    try:
        with working(workers, scheduler):
            search.run()
            progress.report(TASK, allowance, allowance)
            assembly = Assembly(arena, search.trials, rows, _REFIT_WORK * allowance)
            assembly.refit(began + seconds)
    except KeyboardInterrupt:
        if not search.standings.fits:
            raise
        notes.append(_INTERRUPTED)
    if search.ran_out_of_time or time.time() > began + seconds:
        notes.append(_OUT_OF_TIME.format(seconds))
    if not data.inputs:
        notes.append("There are no inputs, so candidates were ranked by short forecasts.")
    assembly = assembly or Assembly(arena, search.trials, rows, math.inf)
    return assembly.model(rows, tuple(notes))

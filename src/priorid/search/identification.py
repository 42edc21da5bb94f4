"""The one call."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from priorid.checks import nonnegative, whole_number
from priorid.data import Channels, Data
from priorid.data.lag_space import LagSpace
from priorid.dwo import DWO
from priorid.dwo.tuning.correction import Correction, correct
from priorid.errors import PrioridError
from priorid.pem import Stable
from priorid.pem.disturbance.choice import FAILURES
from priorid.pem.priors.base import Prior, as_priors
from priorid.search.outcomes import searched_model, surveyed_model
from priorid.search.result import IdentifiedModel
from priorid.selection import portfolio
from priorid.selection.assembly import Assembly
from priorid.selection.folds import is_sparse
from priorid.selection.search import Search
from priorid.selection.survey import TASK as SURVEYING
from priorid.selection.survey import Survey
from priorid.selection.trials import OutOfTime, quietly
from priorid.selection.workers import working

_SURVEY_TIME, _SEARCH_TIME = 0.5, 0.75  # Of the time limit. The rest is for refitting.
_LEAST_EFFORT_TO_CORRECT = 0.5
# In log(NRMSE). The rows that show the gain also tuned the correction, which holds its data.
_WORTH_CORRECTING = 0.15
_INTERRUPTED = "The search was interrupted. This is the best that it had found."
_OUT_OF_TIME = "The time limit of {:g} s cut the search short."


def identify(
    data: Data,
    priors: Sequence[Prior] = (),
    *,
    families: Sequence[Any] | None = None,
    max_history: int | None = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    callback: Callable[[IdentifiedModel], object] | None = None,
) -> IdentifiedModel:
    """Find a good model of a log: its delays, its orders, its family and its parameters.

    A log with feedback, drift, a long dead time or few moves is first surveyed with small models
    that have a disturbance model. If the errors of the best show nothing more to explain, that is
    the result. Otherwise candidates are ranked by free runs on blocks of the data that they were
    not fitted to. The best are refitted and averaged with weights proportional to NRMSE^-4, unless
    that fails to beat the best linear model by one standard error. Ctrl-C returns the best so far.

    Parameters
    ----------
    data : Data
        The log, with one experiment or several.
    priors : sequence of Prior, optional
        What is known of the plant. Only families that can honour all of it take part.
    families : sequence, optional
        The classes of structure to search, such as ``[StateSpace, ProcessModel]``, or single
        structures. ``DWO`` among them allows its correction as a last stage, as the default does.
    max_history : int, optional
        The most measured samples that the model may need to start a run. By default 10, or more
        if the data shows a longer dead time.
    effort : float, default 1
        Scales how much is tried. The work is counted, not timed, so the same ``seed`` gives the
        same model for any number of workers.
    time_limit : float, optional
        Seconds after which to stop early. The result then depends on the machine's speed.
    seed : int, default 0
        Fixes the first weights of networks and chains.
    workers : int, optional
        The number of processes. By default one for each core, if the search is long enough.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the fits.
    callback : callable, optional
        Is given the best model so far, whenever that changes.

    Returns
    -------
    IdentifiedModel
        A model with intervals, a ``leaderboard``, the best linear model as ``simplest``, and one
        small model that stands in for it as ``compact()``.

    References
    ----------
    D. Salinas and N. Erickson, TabRepo: a large scale repository of tabular model evaluations and
    its AutoML applications, 2024.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import MIXER
    >>> model = pid.identify(MIXER.experiment(200), families=[pid.ARX], effort=0.1)
    >>> model.compact().title
    'ARX'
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
    given, corrects = _parted(families)
    with working(workers, scheduler):  # This checks them, even if no search follows.
        survey, notes = Survey(data, priors, max_history, given), list[str]()
    data = survey.data

    def surveyed() -> IdentifiedModel | None:
        with suppress(*FAILURES), quietly(math.inf):
            return surveyed_model(survey, tuple(notes)) if survey.has_result else None
        return None

    try:
        with quietly(began + _SURVEY_TIME * seconds, reporting=SURVEYING):
            applies = survey.begin()
        if callback and (first := surveyed()):
            callback(first)
        if applies:
            with quietly(began + _SURVEY_TIME * seconds, reporting=SURVEYING):
                survey.complete()
    except OutOfTime:
        notes.append(_OUT_OF_TIME.format(seconds))
    except KeyboardInterrupt:
        if not survey.has_result:
            raise
        notes.append(_INTERRUPTED)
    if (notes or (survey.applies and survey.is_enough)) and (model := surveyed()):
        return model

    filled = data.interpolate() if is_sparse(data) else data
    lags = LagSpace.of(filled, None, None, survey.dead_time, max_history)
    corrects &= effort >= _LEAST_EFFORT_TO_CORRECT and all(prior == Stable() for prior in priors)
    try:
        settling = 0 if max_history else 10
        search = Search(data, lags, given or portfolio.FAMILIES, priors, effort, seed, settling)
        is_spread = workers or scheduler or search.is_worth_workers
        with working(workers, scheduler) if is_spread else nullcontext():
            # Under feedback, the best by free runs is not to be shown before it is checked.
            shown = None if survey.applies else callback
            searched = _searched(search, corrects, began, seconds, shown)
    except PrioridError:
        if survey.applies and (model := surveyed()):
            return model
        raise
    error = searched.held_out_error
    with quietly(math.inf):
        is_beaten = survey.applies and survey.has_result and not survey.yields_to(searched, error)
    if is_beaten and (model := surveyed()):
        return model
    return replace(searched, findings=survey.findings_beside(error))


def _parted(families: Any) -> tuple[tuple[portfolio.Family, ...], bool]:
    """The parametric families, of which none means the usual ones, and whether DWO may correct."""
    if families is None or families is DWO:
        return (), True
    if isinstance(families, Sequence) and any(each is DWO for each in families):
        others = [each for each in families if each is not DWO]
        return (portfolio.checked(others) if others else ()), True
    return portfolio.checked(families), False


def _searched(
    search: Search,
    corrects: bool,
    began: float,
    seconds: float,
    callback: Callable[[IdentifiedModel], object] | None,
) -> IdentifiedModel:
    """The search by free runs on held-out blocks."""
    leaders: list[object] = [None]

    def show() -> None:
        if callback and (trials := search.trials) and trials[0].candidate != leaders[-1]:
            leaders.append(trials[0].candidate)
            callback(searched_model(search, Assembly(search), None, ()))

    assembly, correction, notes = None, None, []
    try:
        search.run(began + _SEARCH_TIME * seconds, show)
        is_late = time.time() > began + _SEARCH_TIME * seconds
        assembly = Assembly(search)
        assembly.refit(began + seconds)
        if corrects and search.data.inputs and not search.is_exact:
            correction = _correction(search, assembly, began + seconds)
        if is_late or time.time() > began + seconds:
            notes.append(_OUT_OF_TIME.format(seconds))
    except KeyboardInterrupt:
        if not search.trials:
            raise
        notes.append(_INTERRUPTED)
    if not search.data.inputs:
        notes.append("There are no inputs, so candidates were ranked by short forecasts.")
    return searched_model(search, assembly or Assembly(search), correction, tuple(notes))


def _correction(search: Search, assembly: Assembly, deadline: float) -> Correction | None:
    """DWO's correction of the average, if it clearly helps."""
    with suppress(PrioridError, OutOfTime), quietly(deadline):
        found = correct(assembly.model, assembly.data, assembly.held_out)
        if found.helps and found.model.history <= search.cv.history:
            gain = search.policy.gains(found.residuals, found.uncorrected).mean()
            return found if gain > _WORTH_CORRECTING else None
    return None

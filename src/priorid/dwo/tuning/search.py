"""``DWO.fit``: from settings with gaps to a model.

Anchors are compared first, and then DWO's corrections of the best of them, all by free runs on
the same held-out blocks. One-step error is a weak guide to free-run error, so it only proposes.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from priorid.data import Channels, Data
from priorid.data.lag_space import LagSpace
from priorid.dwo.choices import Choices
from priorid.dwo.model import DwoModel
from priorid.dwo.tuning.anchors import best_anchors, given_anchor, linear_anchor
from priorid.dwo.tuning.corrections import Corrector
from priorid.dwo.tuning.surveyed import about_surveyed
from priorid.dwo.tuning.trials import Judge, Trial
from priorid.errors import DataError, SettingError
from priorid.model import LaggedModel
from priorid.selection.survey import Survey
from priorid.storage import Deferred
from priorid.validation import calibrate, calibrated

if TYPE_CHECKING:
    from priorid.dwo.estimator import DWO


def fit(settings: "DWO", data: Data, independent: bool = False) -> DwoModel:
    """The model of ``settings`` on ``data``. ``independent`` rows have no neighbours in time."""
    if independent or not settings.searches_anchor:
        return tuned(settings, data, independent)
    Channels.of(data)
    survey = Survey(data, (), settings.max_history)
    if settings.is_self_tuning and survey.begin():
        survey.complete()
        if survey.is_enough and (surveyed := about_surveyed(survey)):
            return surveyed
        settings = replace(settings, nk=survey.dead_time)
    model = tuned(settings, survey.data)
    error = model.choices.trials[0][1] if model.choices.trials else np.nan
    if (
        survey.applies
        and not survey.yields_to(model, error)
        and (surveyed := about_surveyed(survey))
    ):
        return surveyed
    return replace(model, findings=survey.findings_beside(error)).prepared()


def tuned(settings: "DWO", data: Data, independent: bool = False) -> DwoModel:
    """The choice by free runs alone."""
    channels = Channels.of(data)
    given = settings.anchor if isinstance(settings.anchor, LaggedModel) else None
    if given is not None:
        _check_anchor(given, data)
    space = LagSpace.of(data, settings.na, settings.nb, settings.nk, settings.max_history)
    if settings.needs_lags and len({lags.size for lags in space.all()}) > 1:
        raise SettingError("Give na and nb: a basis, and an array for Q, R or b, depend on them.")
    corrector = Corrector(settings, data, channels, 0 if independent else min(len(data) // 20, 500))

    judge = None
    if not space.is_fixed or (settings.Q is None and settings.basis is None):
        with suppress(DataError):  # Too short to hold any out: the simplest choices will do.
            init = max(space.longest, given.history if given else 0)
            judge = Judge(_shuffled(data) if independent else data, init)

    if judge is None:
        lags = space.all()[0]
        anchor = linear_anchor(data, lags) if settings.searches_anchor else given
        model = corrector.direct(lags, anchor)
        model, trials = calibrated(model, model.refitted, data), list[Trial[Any]]()
    else:
        if settings.searches_anchor:
            nonlinear = settings.anchor == "auto" and settings.Q is None
            anchors = best_anchors(data, space, judge, nonlinear)
        else:
            anchors = [given_anchor(given, space, judge)]
        model, trials = corrector.best(anchors, judge)
        held_out = list(zip(trials[0].models, judge.folds, strict=False))
        model = replace(model, calibration=Deferred(partial(calibrate, data, held_out)))

    chosen = ("lags",) * (not space.is_fixed) + ("anchor",) * settings.searches_anchor
    scores = tuple((trial.label, trial.error) for trial in trials)
    choices = Choices(chosen + corrector.open(model.weight_lags), scores, corrector.reach)
    return replace(model, choices=choices).prepared()


def _check_anchor(anchor: LaggedModel, data: Data) -> None:
    """Matching by name would drop or reorder channels, and so change what Q means."""
    theirs, ours = anchor.inputs + anchor.outputs, data.inputs + data.outputs
    anchor.channels.match(data)
    if len(theirs) != len(ours) or any(
        a != b and a in ours for a, b in zip(theirs, ours, strict=True)
    ):
        raise SettingError(
            f"The anchor has the channels {list(theirs)} and the data {list(ours)}; they must be "
            "the same, in the same order."
        )


def _shuffled(data: Data) -> Data:
    """Rows may come sorted, and then a block of them would test extrapolation alone."""
    order = np.random.default_rng(0).permutation(len(data))
    return Data(data.u[order], data.y[order], inputs=data.inputs)

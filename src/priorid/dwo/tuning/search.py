"""``DWO.fit``: from settings with gaps to a model. An anchor is found first, and then corrected."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from priorid.data import Channels, Data
from priorid.data.lag_space import LagSpace
from priorid.dwo.hybrid.model import Corrected
from priorid.dwo.model import DwoModel
from priorid.dwo.settings import Settings
from priorid.dwo.tuning.anchors import best_anchors, linear_anchor
from priorid.dwo.tuning.correction import _shuffled, correct
from priorid.dwo.tuning.surveyed import about_surveyed
from priorid.dwo.tuning.trials import Judge
from priorid.errors import DataError, SettingError
from priorid.model import LaggedModel, Model
from priorid.selection.survey import Survey


def fit(settings: Settings, data: Data) -> Corrected:
    """The model of ``settings`` on ``data``."""
    if not settings.searches_anchor:
        return tuned(settings, data)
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


def fit_static(settings: Settings, data: Data) -> DwoModel:
    """The same for rows that have no neighbours in time."""
    if isinstance(anchor := settings.anchor, Model) and not isinstance(anchor, LaggedModel):
        raise SettingError(
            f"The anchor is a {anchor.title} model, which has a state; expected a function of the "
            "columns of X, such as a NARX model with na=0, nb=1 and nk=0. For time series use DWO."
        )
    model = tuned(settings, data, independent=True)
    assert isinstance(model, DwoModel)
    return model


def tuned(settings: Settings, data: Data, independent: bool = False) -> Corrected:
    """The choice by held-out errors alone."""
    if not settings.searches_anchor:
        anchor = settings.anchor if isinstance(settings.anchor, Model) else None
        data = data if anchor is None else _matched(anchor, data)
        return correct(anchor, data, (), settings, independent=independent).model
    space = LagSpace.of(data, settings.na, settings.nb, settings.nk, settings.max_history)
    judge = None
    if not space.is_fixed or settings.Q is None:
        with suppress(DataError):  # Too short to hold any out: the simplest choices will do.
            judge = Judge(_shuffled(data) if independent else data, space.longest)
    if judge is None:
        anchor = linear_anchor(data, space.all()[0])
        return correct(anchor, data, (), settings, independent=independent).model
    anchors = best_anchors(data, space, judge, settings.anchor == "auto" and settings.Q is None)
    found = [
        correct(
            a.model,
            data,
            list(zip(a.trial.models, judge.folds, strict=False)),
            replace(
                settings, na=a.weight_lags[-1].na, nb=a.weight_lags[-1].nb, nk=a.weight_lags[-1].nk
            ),
            independent=independent,
        ).model
        for a in anchors
    ]
    model = min(
        found, key=lambda each: each.choices.trials[0][1] if each.choices.trials else np.inf
    )
    estimated = ("lags",) * (not space.is_fixed) + model.choices.estimated
    return replace(model, choices=replace(model.choices, estimated=estimated)).prepared()


def _matched(anchor: Model, data: Data) -> Data:
    """``data`` under the anchor's names, which must not drop or reorder what Q speaks of."""
    theirs, ours = anchor.inputs + anchor.outputs, data.inputs + data.outputs
    matched = anchor.channels.match(data)
    if not isinstance(anchor, LaggedModel):
        return matched
    if len(theirs) != len(ours) or any(
        a != b and a in ours for a, b in zip(theirs, ours, strict=True)
    ):
        raise SettingError(
            f"The anchor has the channels {list(theirs)} and the data {list(ours)}; they must be "
            "the same, in the same order."
        )
    return data

"""``DWO.fit``: from settings with gaps to a model. An anchor is found first, and then corrected."""

import math
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from priorid.data import Channels, Data, Lags
from priorid.data.lag_space import LagSpace
from priorid.dwo.choices import Choices
from priorid.dwo.hybrid.model import Corrected, HybridModel
from priorid.dwo.model import DwoModel
from priorid.dwo.settings import Settings
from priorid.dwo.tuning.correction import correct, shuffled
from priorid.errors import ConvergenceError, DataError, SettingError
from priorid.families import ARX, NeuralNARX, PolynomialNARX
from priorid.model import LaggedModel, Model
from priorid.pem import Stable
from priorid.pem.disturbance.choice import FAILURES
from priorid.selection.assembly import Assembly
from priorid.selection.folds import FOLDS
from priorid.selection.ranking import rank
from priorid.selection.scoring import Policy
from priorid.selection.search import Search
from priorid.selection.survey import Survey
from priorid.validation import Fold, held_out_error
from priorid.validation.excerpts import excerpt

_EFFORT, _STATIC_EFFORT, _SURVIVORS = 0.5, 0.15, 4
_ROWS_FOR_HIDDEN_STATES = 100  # A run spends twenty or more on finding them.
_NARX = ARX, PolynomialNARX, NeuralNARX
_RANKED_ROWS, _LINEAR_ITERATIONS = 16_000, 20


def fit(settings: Settings, data: Data) -> Corrected:
    """The model of ``settings`` on ``data``."""
    if not settings.searches_anchor:
        return _about_given(settings, data)
    Channels.of(data)
    survey, nk = Survey(data, (), settings.max_history), settings.nk
    if settings.is_self_tuning and survey.begin():
        survey.complete()
        if survey.is_enough and (surveyed := _surveyed(settings, survey)):
            return surveyed
        nk = survey.dead_time
    space = LagSpace.of(survey.data, settings.na, settings.nb, nk, settings.max_history)
    anchor, held_out = _anchor(settings, survey.data, space)
    found = correct(anchor, survey.data, held_out, settings)
    model, error = found.model, math.nan
    if found.held_out:
        scale = model.channels.y.std
        error = model.choices.trials[0][1]
        if model.choices.is_by_predictions:
            error = fmean(held_out_error(*pair, scale) for pair in found.held_out)
    is_beaten = survey.applies and not survey.yields_to(model, error)
    if is_beaten and (surveyed := _surveyed(settings, survey)):
        return surveyed
    return replace(model, findings=survey.findings_beside(error)).prepared()


def fit_static(settings: Settings, data: Data) -> DwoModel:
    """The same for rows that have no neighbours in time."""
    if isinstance(anchor := settings.anchor, Model) and not isinstance(anchor, LaggedModel):
        raise SettingError(
            f"The anchor is a {anchor.title} model, which has a state; expected a function of the "
            "columns of X, such as a NARX model with na=0, nb=1 and nk=0. For time series use DWO."
        )
    if settings.searches_anchor:
        space = LagSpace.of(rows := shuffled(data), 0, 1, 0, None)
        anchor, held_out = _anchor(settings, rows, space)
        model = correct(anchor, data, held_out, settings, independent=True).model
    else:
        model = _about_given(settings, data, independent=True)
    assert isinstance(model, DwoModel)
    return model


def _about_given(settings: Settings, data: Data, independent: bool = False) -> Corrected:
    anchor = settings.anchor if isinstance(settings.anchor, Model) else None
    if anchor is not None:
        matched = anchor.channels.match(data)
        if isinstance(anchor, LaggedModel) and settings.corrects != "run":
            _require_same_order(anchor, data)
        else:
            data = matched
    return correct(anchor, data, (), settings, independent=independent).model


def _anchor(
    settings: Settings, data: Data, space: LagSpace
) -> tuple[Model, list[tuple[Model, Fold]]]:
    """The anchor, and the same as fitted without each fold, if a search has made those.

    Whatever the user states is in terms of measured lags, so the anchor is then one NARX model.
    """
    if settings.anchor == "auto" and settings.Q is None:
        with suppress(DataError, ConvergenceError):  # Too few rows to hold any out.
            is_long = max(map(len, data.experiments)) >= _ROWS_FOR_HIDDEN_STATES
            if settings.is_self_tuning and settings.max_history is None and is_long:
                search = Search(data, space, effort=_EFFORT)
                search.policy = Policy(survivors=_SURVIVORS)
            else:
                search = Search(
                    data, space, _NARX, effort=_EFFORT if space.longest else _STATIC_EFFORT
                )
                search.policy = Policy(survivors=_SURVIVORS, members=1)
            search.run()
            (assembly := Assembly(search)).refit()
            best, *others = assembly.members
            if others:
                return assembly.model, assembly.held_out
            return assembly.alone(best), assembly.held_out_of(best)

    # Lags that the weights lack would add to the errors a part that they cannot remove.
    delays = (Lags.of(data, 1, 1, nk).nk for nk in space.delays)
    options = dict.fromkeys(lags for nk in delays for lags in space.for_weights(nk, 3))
    linear: list[Any] = [ARX(lags.na, lags.nb, lags.nk) for lags in options]
    if len(linear) > 1:
        with suppress(DataError):
            ranking = rank(linear, excerpt(data, _RANKED_ROWS), criterion="cv", folds=FOLDS)
            linear = [each.structure for each in ranking.candidates]
    return linear[0].fit(data, [Stable()], max_iterations=_LINEAR_ITERATIONS), []


def _surveyed(settings: Settings, survey: Survey) -> HybridModel | None:
    """The survey's model alone: its errors are disturbances, which weights would only learn."""
    try:
        if settings.anchor == "auto":
            anchor = survey.model
        elif (survey.model.is_linear or survey.is_disturbed) and survey.linear_model:
            anchor = survey.linear_model
        else:  # There is a curve, and nothing keeps DWO from learning it.
            return None
        model = HybridModel.of(anchor, survey.data, predicts=False).uncorrected()
    except FAILURES:
        return None
    model = model.with_classes(model.classes, Choices(("anchor", "sigma", "delta")))
    return replace(model, calibration=anchor.calibration, findings=anchor.findings).prepared()


def _require_same_order(anchor: LaggedModel, data: Data) -> None:
    """Matching by name would drop or reorder channels, and so change what Q means."""
    theirs, ours = anchor.inputs + anchor.outputs, data.inputs + data.outputs
    if len(theirs) != len(ours) or any(
        a != b and a in ours for a, b in zip(theirs, ours, strict=True)
    ):
        raise SettingError(
            f"The anchor has the channels {list(theirs)} and the data {list(ours)}; they must be "
            "the same, in the same order."
        )

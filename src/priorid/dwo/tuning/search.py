"""``DWO.fit``: from settings with gaps to a model.

Anchors are compared first, and then DWO's corrections of the best of them, all by free runs on
the same held-out blocks. One-step error is a weak guide to free-run error, so it only proposes.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from priorid.data import Channels, Data, Lags
from priorid.data.faults import faults
from priorid.dwo.choices import Choices
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.model import DwoModel, residual_rows
from priorid.dwo.tuning.anchors import best_anchors, given_anchor, linear_anchor
from priorid.dwo.tuning.corrections import Corrector
from priorid.dwo.tuning.lags import LagSpace
from priorid.dwo.tuning.learning import LEAST_SIGMA
from priorid.dwo.tuning.trials import Judge, Trial
from priorid.errors import DataError, SettingError
from priorid.model import LaggedModel
from priorid.pem.disturbance import findings
from priorid.pem.disturbance.choice import FAILURES
from priorid.pem.structures.equivalent import equivalent_arx
from priorid.pem.survey import Survey
from priorid.storage import Deferred
from priorid.validation import calibrate, calibrated

if TYPE_CHECKING:
    from priorid.dwo.estimator import DWO


def fit(
    settings: "DWO", data: Data, independent: bool = False, is_surveyed: bool = False
) -> DwoModel:
    """The model of ``settings`` on ``data``. ``independent`` rows have no neighbours in time."""
    channels, said, nk = Channels.of(data), tuple[str, ...](), settings.nk
    if settings.searches_anchor and not (independent or is_surveyed):
        bad_readings = faults(data)
        data, said = bad_readings.removed(data), bad_readings.findings
        channels, survey = Channels.of(data), Survey(data, (), settings.max_history)
        if settings.is_self_tuning and survey.begin():
            survey.complete()
            if model := _about_surveyed(survey, data, said):
                return model
            nk = survey.dead_times
        said = (*findings.of_inputs(data, survey.controlled, False), *said)
    given = settings.anchor if isinstance(settings.anchor, LaggedModel) else None
    if given is not None:
        _check_anchor(given, data)
    space = LagSpace.of(data, settings.na, settings.nb, nk, settings.max_history)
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
    if (
        data.inputs
        and scores
        and not independent
        and scores[0][1] > findings.NO_BETTER_THAN_THE_MEAN
    ):
        said = (findings.nothing_found(data.outputs), *said)
    return replace(model, choices=choices, findings=said).prepared()


def _about_surveyed(survey: Survey, data: Data, bad_readings: tuple[str, ...]) -> DwoModel | None:
    """The survey's linear model as an anchor, if that is enough, and the weights all but zero.

    Measured regressors hold the disturbance and the controller, which weights on them would learn.
    """
    with suppress(*FAILURES):
        is_linear = survey.ranked[0].estimate.model.is_linear
        if (
            survey.is_enough
            and (is_linear or survey.is_disturbed)
            and (source := survey.linear_model())
        ):
            anchor = equivalent_arx(source, data)
            lags = Lags.of(data, 1, 1, anchor.lags.nk)
            errors = residual_rows(data, lags, anchor).y.std(axis=0)
            sigmas = np.maximum(errors, LEAST_SIGMA * anchor.channels.y.std).tolist()
            flat, unit = np.zeros((lags.size,) * 2), np.eye(lags.size)
            classes = [
                FunctionClass(flat, sigma, 0.0, 0.0, 0.0, unit, 0.0, flat[0]) for sigma in sigmas
            ]
            model = replace(
                DwoModel.of(data, lags, classes, anchor),
                choices=Choices(("lags", "anchor", "Q", "sigma", "delta", "Delta")),
                source=source,
                calibration=source.calibration,
                findings=(*source.findings, *bad_readings),
            )
            return model.prepared()
    return None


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

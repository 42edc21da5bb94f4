"""The correction of one anchor: its regressors and classes, chosen by errors on held-out folds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.data import Data
from priorid.data.evidence import controlled_inputs
from priorid.data.lag_space import LagSpace
from priorid.dwo.choices import Choices
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.hybrid.model import Corrected, HybridModel
from priorid.dwo.model import DwoModel
from priorid.dwo.settings import Settings
from priorid.dwo.tuning.classes import learned_classes, stated_classes
from priorid.dwo.tuning.learning import Shape
from priorid.dwo.tuning.regressors import LinearPart, on_measured_lags, on_own_signals
from priorid.dwo.tuning.scoring import Scorer, Trial
from priorid.errors import DataError, PrioridError
from priorid.model import LaggedModel, Model
from priorid.selection.folds import CrossValidation
from priorid.storage import Deferred
from priorid.validation import Fold, calibrate, calibrated
from priorid.validation.errors import nrmse

_SHAPES: tuple[Shape, ...] = ("diagonal", "full")
_HOPELESS = 1.1  # Times the anchor's error, after a diagonal Q.
# What is best one step ahead may correct too much, or too little, in a free run. These factors on
# Q and Delta, and limits on delta in units of sigma, are tried in turn.
_VARIATIONS = (("Q", 0.5), ("Q", 2.5), ("Delta", 0.3), ("delta", 1.0), ("delta", 0.2))


class Correction(NamedTuple):
    """A corrected model, and how it did beside its anchor on the same held-out rows."""

    model: Corrected
    """If no correction clearly ``helps``, it predicts as the anchor does."""
    held_out: Sequence[tuple[Model, Fold]]
    """The same model, made without each fold."""
    residuals: Matrix
    """(rows, outputs), over the outputs' standard deviations."""
    uncorrected: Matrix
    helps: bool


def correct(
    anchor: Model | None,
    data: Data,
    held_out: Sequence[tuple[Model, Fold]] = (),
    settings: Settings | None = None,
    *,
    independent: bool = False,
) -> Correction:
    """Complete ``settings`` from ``data``, about a fitted ``anchor`` or about none.

    ``held_out`` pairs each fold with the anchor as fitted without it. Otherwise folds are made
    here. ``independent`` rows have no neighbours in time.
    """
    settings = settings or Settings(anchor=anchor)
    reach = 0 if independent else min(len(data) // 20, 500)
    linear, has_feedback = None, False
    if anchor is not None and not independent:
        linear, has_feedback = LinearPart.of(anchor, data), bool(controlled_inputs(data))
    if anchor is None or (isinstance(anchor, LaggedModel) and settings.corrects != "run"):
        limits = [settings.max_history, *(fold.init for _, fold in held_out)]
        longest = min(filter(None, limits), default=None)
        space = LagSpace.of(data, settings.na, settings.nb, settings.nk, longest)
        options = on_measured_lags(settings, anchor, data, space)
    else:
        assert linear is not None
        options = on_own_signals(settings, anchor, data, linear, has_feedback)

    first = next(iter(options.values()))
    stated = stated_classes(settings, first)
    estimated = ["lags"] * (len(options) > 1) + ["anchor"] * settings.searches_anchor
    estimated += dict.fromkeys(name for each in stated for name in each.open)
    if not held_out and (len(options) > 1 or (settings.Q is None and settings.basis is None)):
        held_out = _own_folds(anchor, shuffled(data) if independent else data, [*options.values()])
    if not held_out:  # There is nothing to choose, or there are too few rows to hold any out.
        classes = next(learned_classes(settings, first, reach, ("round",)))
        model = first.with_classes(classes, Choices(tuple(estimated), (), reach))
        model = replace(model, findings=anchor.findings if anchor else ())
        nothing = np.empty((0, len(data.outputs)))
        return Correction(
            calibrated(model, model.refitted, data).prepared(), (), nothing, nothing, False
        )

    # Such an anchor's free run shows nothing but the drift from its start, or from a load.
    by_predictions = bool(linear and (linear.growth > 1 or (has_feedback and not linear.settles)))
    anchors, folds = zip(*held_out, strict=True)
    scorer = Scorer(folds, first.channels.y.std, by_predictions, has_feedback)
    alone = scorer.trial("the anchor alone", anchor, anchors) if anchor else None
    rival = alone if all("delta" in each.open for each in stated) else None
    trials = _trials(settings, options, anchor, anchors, scorer, reach, rival)
    best = trials[0]
    if rival and not scorer.is_better(best, rival):
        best = rival._replace(model=_uncorrected(best.model))

    listed = {each.label: each.error for each in filter(None, [best, *trials, alone])}
    choices = Choices(tuple(estimated), tuple(listed.items()), reach, by_predictions)
    model = best.model.with_classes(best.model.classes, choices)
    model = replace(model, findings=anchor.findings if anchor else ())
    tested = list(zip(best.fold_models, folds, strict=False))
    if anchor is not None and anchors[0] is anchor:  # It has seen the folds.
        model = calibrated(model, model.refitted, data)
    else:
        model = replace(model, calibration=Deferred(partial(calibrate, data, tested)))
    uncorrected = (alone or best).residuals
    helps = best.residuals is not uncorrected
    return Correction(model.prepared(), tested, best.residuals, uncorrected, helps)


def shuffled(data: Data) -> Data:
    """Independent rows may come sorted, and then a block of them would test extrapolation alone."""
    order = np.random.default_rng(0).permutation(len(data))
    return Data(data.u[order], data.y[order], inputs=data.inputs, outputs=data.outputs)


def _own_folds(
    anchor: Model | None, data: Data, options: list[Corrected]
) -> list[tuple[Any, Fold]]:
    """A NARX anchor is quick to refit. Another stays as it is, which favours it alone."""
    with suppress(DataError):
        folds = CrossValidation.of(data, max(each.default_init for each in options)).folds
        with suppress(PrioridError), progress.listening(None):
            if anchor is not None and isinstance(options[0], DwoModel):
                return [(anchor.refitted(fold.train), fold) for fold in folds]
        return [(anchor, fold) for fold in folds]
    return []


def _trials(
    settings: Settings,
    options: dict[str, Corrected],
    anchor: Model | None,
    anchors: Sequence[Any],
    scorer: Scorer,
    reach: int,
    rival: Trial | None,
) -> list[Trial]:
    """One for each option, the best first. Only the best goes on to a full Q and variations."""

    def without(fold: Fold, model: Any, own: Model | None) -> Any:
        is_same = own is anchor and isinstance(model, HybridModel)
        return model.on(fold.train) if is_same else model.about(own, fold.train)

    def tried(label: str, models: Sequence[Any], classes: Sequence[FunctionClass]) -> Trial:
        model, *others = (each.with_classes(classes, Choices()) for each in models)
        return scorer.trial(label, model, others)

    found = []
    for label, model in progress.track("Learning Q", list(options.items())):
        classes, models = learned_classes(settings, model, reach, _SHAPES), [model]
        with suppress(PrioridError), progress.listening(None):
            models += [without(f, model, own) for f, own in zip(scorer.folds, anchors, strict=True)]
        found.append((tried(label, models, next(classes)), models, classes))
    (best, models, later), *others = sorted(found, key=lambda each: _cost(each[0]))
    if rival is None or best.error < _HOPELESS * rival.error:
        best = min([best, *(tried(best.label, models, classes) for classes in later)], key=_cost)
        stated = stated_classes(settings, best.model)
        for name, factor in _VARIATIONS:
            pairs = zip(best.model.classes, stated, strict=True)
            varied = tuple(_varied(c, name, factor) if name in own.open else c for c, own in pairs)
            if varied != best.model.classes:
                best = min(best, tried(best.label, models, varied), key=_cost)
        if rival and 0 < (gains := nrmse(best.residuals) < nrmse(rival.residuals)).mean() < 1:
            pairs = zip(best.model.classes, gains, strict=True)
            varied = tuple(c if gain else _varied(c, "delta", 0.0) for c, gain in pairs)
            best = min(tried(best.label, models, varied), best, key=_cost)
    return [best, *(trial for trial, _, _ in others)]


def _uncorrected(model: Corrected) -> Corrected:
    if isinstance(model, HybridModel):
        return model.uncorrected()
    return model.with_classes([_varied(each, "delta", 0.0) for each in model.classes], Choices())


def _varied(prior: FunctionClass, name: str, factor: float) -> FunctionClass:
    """The class with Q or Delta times ``factor``, or with delta at most ``factor`` sigma."""
    if name == "delta":
        cap = factor * prior.sigma
        return prior if prior.delta <= cap else replace(prior, delta=cap)
    return replace(prior, **{name: getattr(prior, name) * factor})


def _cost(trial: Trial) -> float:
    """The error, with a small price on each regressor, which slows every query."""
    return trial.error * (1 + 0.002 * len(trial.model.weight_regressors))

"""The correction of one anchor: its regressors and classes, chosen by errors on held-out folds.

One-step error is a weak guide to free-run error, so it only proposes classes.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.data import Channels, Data
from priorid.data.autoregression import Autoregression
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
from priorid.errors import DataError, PrioridError
from priorid.model import LaggedModel, Model
from priorid.storage import Deferred
from priorid.validation import Fold, blocked_folds, calibrate, calibrated, held_out_residuals
from priorid.validation.excerpts import excerpt

_FOLDS = 4
_TRAINING_ROWS, _SCORED_ROWS = 16_000, 4_000
_SHAPES: tuple[Shape, ...] = ("diagonal", "full")
# Factors on Q and Delta, and limits on delta in units of sigma. They are tried in turn.
_VARIATIONS = (("Q", 0.5), ("Q", 2.5), ("Delta", 0.3), ("delta", 1.0), ("delta", 0.2))


def nrmse(residuals: Matrix) -> float:
    counts = np.maximum(np.sum(~np.isnan(residuals), axis=0), 1)
    return float(np.mean(np.sqrt(np.nansum(np.square(residuals), axis=0) / counts)))


def beats(residuals: Matrix, others: Matrix) -> bool:
    if not np.isfinite(nrmse(others)):
        return bool(np.isfinite(nrmse(residuals)))
    gains = [
        nrmse(b) - nrmse(a)
        for a, b in zip(np.array_split(residuals, 8), np.array_split(others, 8), strict=False)
    ]
    return bool(
        np.mean(gains) > np.std(gains, ddof=1) / 8**0.5 and nrmse(residuals) < 0.98 * nrmse(others)
    )


class Correction(NamedTuple):
    """A corrected model, and how it did beside its anchor on the same held-out rows."""

    model: Corrected
    """If no correction clearly helps, it predicts as the anchor does."""
    held_out: Sequence[tuple[Model, Fold]]
    """The same model, made without each fold."""
    residuals: Matrix
    """(rows, outputs), over the outputs' standard deviations."""
    uncorrected: Matrix
    helps: bool


class _Trial(NamedTuple):
    label: str
    model: Any
    fold_models: Sequence[Any]
    residuals: Matrix

    @property
    def error(self) -> float:
        return nrmse(self.residuals)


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
    return _Search(anchor, data, settings or Settings(anchor=anchor), independent).run(held_out)


class _Search:
    def __init__(
        self, anchor: Model | None, data: Data, settings: Settings, independent: bool
    ) -> None:
        self._anchor, self._data, self._settings = anchor, data, settings
        self._scale, self._independent = Channels.of(data).y.std, independent
        self._reach = 0 if independent else min(len(data) // 20, 500)
        self._has_feedback = False
        self._horizon: int | None = None
        self._folds: Sequence[Fold] = ()

    def run(self, held_out: Sequence[tuple[Model, Fold]]) -> Correction:
        settings, data, anchor = self._settings, self._data, self._anchor
        options = self._options(min((fold.init for _, fold in held_out), default=None))
        first = next(iter(options.values()))
        is_open = len(options) > 1 or (settings.Q is None and settings.basis is None)
        pairs = held_out or (self._own_folds(list(options.values())) if is_open else ())
        estimated = ("lags",) * (len(options) > 1) + ("anchor",) * settings.searches_anchor
        estimated += tuple(
            dict.fromkeys(n for each in stated_classes(settings, first) for n in each.open)
        )
        choices = Choices(estimated, (), self._reach, self._horizon == 1)
        if not pairs:  # Nothing to choose, or too few rows to hold any out.
            model = first.with_classes(
                next(learned_classes(settings, first, self._reach, ("round",))), choices
            )
            nothing = np.empty((0, len(data.outputs)))
            return Correction(
                calibrated(model, model.refitted, data).prepared(), (), nothing, nothing, True
            )

        rows = _SCORED_ROWS // len(pairs)
        self._folds = [
            f.thinned(rows)._replace(train=excerpt(f.train, _TRAINING_ROWS)) for _, f in pairs
        ]
        anchors = [each for each, _ in pairs]
        trials = self._trials(options, anchors)
        best = alone = trials[0]
        if anchor is not None:
            alone = _Trial(
                "the anchor alone", anchor, anchors, self._residuals(anchors, self._horizon)
            )
            is_optional = all("delta" in each.open for each in stated_classes(settings, first))
            if is_optional and not self._is_better(best, alone):
                best = alone._replace(
                    model=first.uncorrected() if isinstance(first, HybridModel) else first
                )
            trials = [best, *(each for each in [*trials, alone] if each.label != best.label)]

        choices = replace(choices, trials=tuple((each.label, each.error) for each in trials))
        model = best.model.with_classes(best.model.classes, choices)
        model = replace(model, findings=anchor.findings if anchor else ())
        tested = [(each, fold) for each, (_, fold) in zip(best.fold_models, pairs, strict=False)]
        if anchor is not None and anchors[0] is anchor:  # It has seen the folds.
            model = calibrated(model, model.refitted, data)
        else:
            model = replace(model, calibration=Deferred(partial(calibrate, data, tested)))
        return Correction(
            model.prepared(),
            tested,
            best.residuals,
            alone.residuals,
            best.residuals is not alone.residuals,
        )

    def _options(self, init: int | None) -> dict[str, Corrected]:
        settings, data, anchor = self._settings, self._data, self._anchor
        if anchor is not None and not self._independent:
            linear, self._has_feedback = LinearPart.of(anchor, data), bool(controlled_inputs(data))
            # Such a free run shows nothing but the drift from its start, or from a load.
            if linear.growth > 1 or (self._has_feedback and not linear.settles):
                self._horizon = 1
            if settings.corrects == "run" or not isinstance(anchor, LaggedModel):
                return on_own_signals(settings, anchor, data, linear, self._has_feedback)
        assert anchor is None or isinstance(anchor, LaggedModel)
        longest = min(filter(None, [settings.max_history, init]), default=None)
        space = LagSpace.of(data, settings.na, settings.nb, settings.nk, longest)
        return on_measured_lags(settings, anchor, data, space)

    def _own_folds(self, options: Sequence[Corrected]) -> list[tuple[Any, Fold]]:
        """A NARX anchor is quick to refit. Another stays as it is, which favours it alone."""
        anchor, data = self._anchor, _shuffled(self._data) if self._independent else self._data
        init, complete = (
            max(getattr(m, n) for m in options) for n in ("default_init", "output_history")
        )
        with suppress(DataError):
            folds = blocked_folds(data, _FOLDS, init, complete)
            with suppress(PrioridError), progress.listening(None):
                if anchor is not None and isinstance(options[0], DwoModel):
                    return [(anchor.refitted(excerpt(f.train, _TRAINING_ROWS)), f) for f in folds]
            return [(anchor, fold) for fold in folds]
        return []

    def _trials(self, options: dict[str, Corrected], anchors: Sequence[Any]) -> list[_Trial]:
        """One for each option, the best first. Only the best goes on to a full Q and variations."""
        found: list[tuple[_Trial, Iterator[Sequence[FunctionClass]]]] = []
        for label, model in progress.track("Learning Q", list(options.items())):
            classes, fold_models = learned_classes(self._settings, model, self._reach, _SHAPES), []
            with suppress(PrioridError), progress.listening(None):
                fold_models = [
                    _without(f, model, a, self._anchor)
                    for a, f in zip(anchors, self._folds, strict=True)
                ]
            empty = _Trial(label, model, fold_models, np.empty((0, 0)))
            found.append((self._with_classes(empty, next(classes)), classes))
        found.sort(key=lambda pair: _cost(pair[0]))
        best, later = found[0]
        best = min([best, *(self._with_classes(best, classes) for classes in later)], key=_cost)
        stated = stated_classes(self._settings, best.model)
        for name, factor in _VARIATIONS:
            pairs = zip(best.model.classes, stated, strict=True)
            varied = tuple(_varied(c, name, factor) if name in own.open else c for c, own in pairs)
            if varied != best.model.classes:
                best = min(best, self._with_classes(best, varied), key=_cost)
        return [best, *(trial for trial, _ in found[1:])]

    def _with_classes(self, trial: _Trial, classes: Sequence[FunctionClass]) -> _Trial:
        model, *others = (
            m.with_classes(classes, Choices()) for m in (trial.model, *trial.fold_models)
        )
        return _Trial(trial.label, model, others, self._residuals(others, self._horizon))

    def _residuals(self, models: Sequence[Model], horizon: int | None) -> Matrix:
        with suppress(PrioridError):
            if models:
                pairs = zip(models, self._folds, strict=True)
                return (
                    np.vstack([held_out_residuals(m, f, horizon) for m, f in pairs]) / self._scale
                )
        return np.full((1, len(self._scale)), np.inf)

    def _is_better(self, trial: _Trial, alone: _Trial) -> bool:
        """Under feedback, runs favour a model that explains the load by the input.

        Prediction errors do not, once both models have a disturbance model that whitens them.
        """
        if not beats(trial.residuals, alone.residuals):
            return False
        if not self._has_feedback:
            return True
        return beats(*(_whitened(self._residuals(each.fold_models, 1)) for each in (trial, alone)))


def _without(fold: Fold, model: Any, anchor: Model | None, whole: Model | None) -> Corrected:
    if anchor is whole and isinstance(model, HybridModel):
        return model.on(fold.train)
    return model.about(anchor, fold.train)


def _whitened(residuals: Matrix) -> Matrix:
    if np.isinf(residuals).any():
        return residuals
    columns = []
    for errors in residuals.T:
        polynomial = Autoregression.of(errors).polynomial
        columns.append(
            np.convolve(errors - np.mean(np.nan_to_num(errors)), polynomial)[: len(errors)]
        )
    return np.column_stack(columns)


def _varied(prior: FunctionClass, name: str, factor: float) -> FunctionClass:
    """The class with Q or Delta times ``factor``, or with delta at most ``factor`` sigma."""
    if name == "delta":
        cap = factor * prior.sigma
        return prior if prior.delta <= cap else replace(prior, delta=cap)
    return replace(prior, **{name: getattr(prior, name) * factor})


def _cost(trial: _Trial) -> float:
    """The error, with a small price on each regressor, which slows every query."""
    return trial.error * (1 + 0.002 * len(trial.model.weight_regressors))


def _shuffled(data: Data) -> Data:
    """Rows may come sorted, and then a block of them would test extrapolation alone."""
    order = np.random.default_rng(0).permutation(len(data))
    return Data(data.u[order], data.y[order], inputs=data.inputs)

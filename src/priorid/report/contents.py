"""Which plots the page has for a model, and what it says of each."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from priorid.data import Data
from priorid.dwo import Corrected
from priorid.errors import DataError
from priorid.families import ARX
from priorid.families.narx.arx import ArxModel
from priorid.model import Average, Run
from priorid.pem import ParametricModel
from priorid.report import plot
from priorid.report.plot.selection import draw_scores
from priorid.report.plot.signals import draw_replays
from priorid.report.replay import TRAINING, Assessment, Replay
from priorid.search.result import IdentifiedModel
from priorid.selection.ranking import rank
from priorid.validation.excerpts import excerpt

T = TypeVar("T")
_LEVEL = 0.95
_ORDERS_BEYOND = 4
_MOST_CANDIDATES = 15
_TOO_DENSE, _CLOSE_UP = 3_000, 400  # Samples
_ROWS_TO_RANK = 100_000


class Plot(NamedTuple):
    """A picture that is yet to be drawn, by ``draw(ax=figure)``."""

    section: str
    title: str
    caption: str
    draw: Callable[..., object]


def plots_of(assessment: Assessment) -> list[Plot]:
    """Every plot that has a meaning for this model and these logs."""
    topics = _validation, _weights, _search, _criteria, _responses, _data
    return [each for topic in topics for each in topic(assessment)]


def _validation(assessment: Assessment) -> Iterator[Plot]:
    for name, replay in _unseen_first(assessment.replays):
        yield Plot(
            "Validation",
            f"{name}: {replay.run.title.lower()}",
            f"It starts from {replay.start}. A band is calibrated on held-out training data, and "
            "widens where the run leaves that data.",
            partial(draw_replays, replay.data, {"model": replay}, _LEVEL),
        )
        if len(replay.data) > _TOO_DENSE and replay.is_scored:
            yield Plot(
                "Validation",
                f"{name}: close-up",
                f"The {_CLOSE_UP} samples around the largest error.",
                partial(_close_up, replay),
            )
    for name, data in _most_telling(assessment):
        yield Plot(
            "Residuals",
            f"{name}: one-step errors",
            "A perfect model leaves 99% of the lags in the grey band. Correlation with an input "
            "is dynamics that the model misses, or at lags below 0 a sign of feedback. "
            "Correlation of the errors with themselves is noise that it does not describe.",
            partial(plot.residuals, assessment.model, data),
        )


def _close_up(replay: Replay, ax: Figure) -> None:
    run, dt = replay.run, replay.data.dt or 1.0
    errors = np.vstack([part.residuals for part in run.experiments]) / run.model.channels.y.std
    worst = replay.rows[np.nanargmax(np.abs(errors)) // errors.shape[1]]
    first = np.clip(worst - _CLOSE_UP // 2, 0, len(replay.data) - _CLOSE_UP)
    for axes in draw_replays(replay.data, {"model": replay}, _LEVEL, ax):
        axes.set_xlim(first * dt, (first + _CLOSE_UP) * dt)


def _unseen_first(by_log: Mapping[str, T]) -> list[tuple[str, T]]:
    return sorted(by_log.items(), key=lambda pair: pair[0] == TRAINING)


def _most_telling(assessment: Assessment) -> list[tuple[str, Data]]:
    """One log with measured outputs, if there is any: if possible, one that was not fitted to."""
    logs = _unseen_first(assessment.logs)
    return [(name, data) for name, data in logs if not np.isnan(data.stacked()[1]).all()][:1]


def _search(assessment: Assessment) -> Iterator[Plot]:
    if not isinstance(model := assessment.model, IdentifiedModel):
        return
    best = model.entries[:_MOST_CANDIDATES]
    names, errors = [entry.description for entry in best], [entry.error for entry in best]
    yield Plot(
        "Choices",
        "The best candidates",
        "Each ran free on blocks of the training data that it was not fitted to.",
        partial(draw_scores, names, errors, "RMSE over the output's standard deviation"),
    )
    if model.simplest is not None:
        both = {"this model": model, "best linear model": model.simplest}
        for name, data in _most_telling(assessment):
            yield Plot(
                "Choices",
                f"{name}: beside the best linear model",
                "If the two are alike, the linear one is easier to design with.",
                partial(plot.compare, both, data, level=None),
            )


def _weights(assessment: Assessment) -> Iterator[Plot]:
    model = assessment.model
    members = model.members if isinstance(model, Average) else (model,)
    local = next((member for member in members if isinstance(member, Corrected)), None)
    if local and local.is_anchor_alone:
        return
    if local and local.anchor:
        yield Plot(
            "Model",
            "Where the correction acts",
            "A correction that follows one signal is an effect of it that the anchor misses.",
            partial(plot.correction, local),
        )
    if local and assessment.replays:
        name, replay = _unseen_first(assessment.replays)[0]
        yield Plot(
            "Model",
            f"{name}: the weights behind one estimate of {model.outputs[0]}",
            "DWO makes each estimate a weighted sum of logged samples around its target. This one "
            "is from the middle of the run.",
            partial(_middle_weights, local, replay.run.experiments[0]),
        )


def _criteria(assessment: Assessment) -> Iterator[Plot]:
    model, training = assessment.model, assessment.logs.get(TRAINING)
    if training is None or not isinstance(model, ParametricModel) or model.report is None:
        return
    for which in range(len(model.report.weights)):
        yield Plot(
            "Choices",
            "The weight of a penalty",
            "Too light a penalty fits the noise, and too heavy a one misses the plant.",
            partial(plot.penalty, model, training, which=which),
        )
    if isinstance(model, ArxModel) and all(model.lags.na) and not model.report.priors:
        yield Plot(
            "Choices",
            "Other orders",
            "FPECR estimates the one-step error on fresh data. Little is gained past the bend.",
            partial(_orders, model, training),
        )


def _middle_weights(model: Corrected, run: Run, ax: Figure) -> None:
    query = model.explain(run, (run.init + len(run.data)) // 2, model.outputs[0])
    plot.weights(model, query, ax=ax)


def _orders(model: ArxModel, training: Data, ax: Figure) -> None:
    own = max(model.lags.na)
    orders = range(max(own - _ORDERS_BEYOND, 1), own + _ORDERS_BEYOND + 1)
    nk = model.lags.nk[0] if len(set(model.lags.nk)) == 1 else model.lags.nk
    plot.ranking(rank([ARX(n, n, nk) for n in orders], excerpt(training, _ROWS_TO_RANK)), ax=ax)


def _responses(assessment: Assessment) -> Iterator[Plot]:
    if not (model := assessment.model).inputs:
        return
    at = "at rest under the mean inputs of the training data"
    yield Plot(
        "Responses",
        "Step response",
        f"The change in each output over the size of the step. The model starts {at}.",
        partial(plot.step, model),
    )
    yield Plot(
        "Responses",
        "Frequency response",
        f"For small signals, {at}. Dots are what the longest log shows with no model.",
        partial(_frequency, assessment),
    )
    yield Plot(
        "Responses",
        "Poles",
        f"For small signals, {at}. Those outside the circle are unstable.",
        partial(plot.poles, model),
    )
    yield Plot(
        "Responses",
        "Static response",
        "Where the outputs come to rest, over each input's range in the training data.",
        partial(plot.static, model),
    )


def _frequency(assessment: Assessment, ax: Figure) -> None:
    log = max(assessment.logs.values(), key=len, default=None)
    try:
        plot.frequency(assessment.model, data=log and excerpt(log, _ROWS_TO_RANK, 1), ax=ax)
    except DataError:  # The log is too short, or has no moves or no outputs.
        plot.frequency(assessment.model, ax=ax)


def _data(assessment: Assessment) -> Iterator[Plot]:
    for name, data in assessment.logs.items():
        yield Plot("Data", name, f"{len(data):,} samples.", partial(plot.data, data))

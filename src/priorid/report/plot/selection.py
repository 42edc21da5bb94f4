"""The criterion against what was chosen by it: a penalty's weight, or an order or structure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from priorid import progress
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model.machine import RUN_FAILURES
from priorid.report.plot.canvas import GUIDE, MEASURED, Target, legend, panels, plain

if TYPE_CHECKING:
    from priorid.pem import ParametricModel
    from priorid.selection.ranking import Ranking

_DECADES = 3
_REFIT_ITERATIONS = 10


def penalty(
    model: "ParametricModel",
    data: Data,
    *,
    which: int = 0,
    weights: ArrayLike | None = None,
    ax: Target = None,
) -> Axes:
    """Plot FPECR and the training error against the weight of a penalty.

    Parameters
    ----------
    model : Model
        A parametric model that was fitted with penalties.
    data : Data
        Its training data, to which a few steps refit it for each weight.
    which : int, default 0
        The penalty, counted from 0.
    weights : array_like, optional
        By default three decades on either side of the model's own.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    Axes
        The plot.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> axes = pid.plot.penalty(pid.ARX(4, 4).fit(data, [pid.Ridge()]), data)
    """
    report = getattr(model, "report", None)
    records = report.priors if report else ()
    places = [place for place, record in enumerate(records) if record.weight is not None]
    if report is None or which not in range(len(places)):
        raise SettingError(f"which is {which!r}, and the model has {len(places)} penalties.")
    priors: list[Any] = list(report.live_priors())
    for place in places:
        priors[place] = replace(priors[place], weight=records[place].weight)
    place, own = places[which], report.weights[which]
    if weights is None:
        weights = (own or 1e-3) * np.logspace(-_DECADES, _DECADES, 25 if model.is_linear else 7)
    weights = np.sort(np.ravel(weights)).astype(float)

    criteria = np.full((len(weights), 2), np.nan)
    for row, weight in enumerate(progress.track("Varying the penalty", weights.tolist())):
        priors[place] = replace(priors[place], weight=weight)
        with suppress(*RUN_FAILURES), progress.listening(None):
            found = model.refit(data, priors, warm=True, max_iterations=_REFIT_ITERATIONS).criteria
            criteria[row] = found.fpecr, found.mse

    axes = panels(ax, 1)[0, 0]
    entries = {
        "FPECR, expected on fresh data": axes.plot(weights, criteria[:, 0], ".-", color="C0")[0],
        "on the training data": axes.plot(weights, criteria[:, 1], "--", color=MEASURED)[0],
        "this model": axes.plot(own, model.criteria.fpecr, "o", color="C3")[0],
    }
    axes.set(xscale="log", yscale=_scale(criteria.ravel()), ylabel="mean squared error")
    axes.set_xlabel(plain(f"weight of {records[place].description}", 80))
    legend(axes, entries)
    return axes


def ranking(ranking: "Ranking", *, ax: Target = None) -> Axes:
    """Plot the score of each candidate, from the simplest down.

    Parameters
    ----------
    ranking : Ranking
        What :func:`priorid.rank` returns.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    Axes
        The plot.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> axes = pid.plot.ranking(pid.rank([pid.ARX(n, n) for n in (1, 2, 3)], data))
    """
    candidates = sorted(ranking.candidates, key=lambda c: c.freedom or np.inf)
    names, scores = [str(c.structure) for c in candidates], [c.score for c in candidates]
    return draw_scores(names, scores, ranking.criterion, ax)


def draw_scores(names: Sequence[str], scores: Sequence[float], measure: str, ax: Target) -> Axes:
    """A row for each name, with a dot at its score. The lowest stands out."""
    values = np.where(np.isfinite(scores), scores, np.nan)
    axes, rows = panels(ax, 1, height=max(0.17 * len(names), 1.0))[0, 0], np.arange(len(names))
    axes.plot(values, rows, color=GUIDE, linewidth=1)
    axes.scatter(values, rows, c=np.where(values == np.fmin.reduce(values), "C3", "C0"), zorder=3)
    failed = np.where(np.isnan(values), " (failed)", "")
    axes.set_yticks(
        rows, [plain(name, 55, 1) + end for name, end in zip(names, failed, strict=True)]
    )
    axes.set(xscale=_scale(values), xlabel=plain(f"{measure}; lower is better", 80))
    axes.set_ylim(len(names) - 0.5, -0.5)
    return axes


def _scale(values: ArrayLike) -> str:
    known = np.asarray(values)[np.isfinite(values)]
    return "log" if known.size and 0 < 10 * known.min() < known.max() else "linear"

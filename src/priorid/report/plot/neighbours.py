"""The logged samples that a DWO estimate is made of."""

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from priorid.data.signals import positions
from priorid.errors import SettingError
from priorid.report.plot.canvas import GUIDE, Panels, Target, legend, panels, plain

if TYPE_CHECKING:
    from priorid.dwo import Corrected
    from priorid.dwo.query import Query

_MOST_POINTS = 2_000
_LARGEST_DOT = 120


def weights(
    model: "Corrected",
    query: "Query",
    *,
    regressors: Sequence[str] | None = None,
    ax: Target = None,
) -> Panels:
    """Plot the training rows that DWO weighs for one estimate.

    Parameters
    ----------
    model : Model
        A DWO model.
    query : Query
        What its ``query`` or ``explain`` returns.
    regressors : (str, str), optional
        The plane to draw in. By default the newest input and the newest output.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes
        The first has the rows around the target, with areas that grow with the weights. The second
        says where in the log those rows are.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> model = pid.DWO(1, 1, 1, Q=0.1, sigma=0.02, anchor=None).fit(data)
    >>> axes = pid.plot.weights(model, model.query([0.5, 0.5]))
    """
    names, rows, w = model.weight_regressors, model.rows, query.weights
    if len(w) != len(rows.phi):
        raise SettingError("The query was not made by this model.")
    if regressors is None:  # The newest output against the newest input, if there are both.
        of_input = (name.startswith(tuple(f"{u}(t" for u in model.inputs)) for name in names)
        plane = [next(compress(range(len(names)), of_input), 0) or len(names) - 1, 0]
    elif len(plane := positions(regressors, names, "regressor")) != 2:
        raise SettingError(f"regressors is {regressors!r}; expected two of {list(names)}.")

    space, log = panels(ax, 1, 2, height=2.4)[0]
    others = rows.phi[:: -(-len(w) // _MOST_POINTS), plane]
    space.scatter(*others.T, s=4, color=GUIDE, linewidths=0, rasterized=True)
    starts = np.cumsum([0, *map(len, model.training_data.experiments)])
    samples, largest = (
        starts[query.experiment] + query.sample,
        np.argsort(-np.abs(w))[:_MOST_POINTS],
    )
    for sign, color in (1, "C0"), (-1, "C1"):
        shown = largest[sign * w[largest] > 0]
        areas = 3 + _LARGEST_DOT * np.abs(w[shown]) / np.abs(w).max()
        space.scatter(*rows.phi[shown][:, plane].T, areas, color, alpha=0.6, linewidths=0)
        log.vlines(samples[shown], 0, w[shown], color=color, linewidth=1)

    dots = {"no weight": GUIDE, "positive": "C0", "negative": "C1"}
    entries: dict[str, Artist] = {
        name: Line2D([], [], color=color, marker="o", linestyle="none")
        for name, color in dots.items()
    }
    entries["target"] = space.plot(*query.target[plane], "k+", markersize=14, mew=1.5)[0]
    legend(space, entries)
    space.set(xlabel=plain(names[plane[0]], 40), ylabel=plain(names[plane[1]]))
    log.axhline(0, color=GUIDE, linewidth=0.8)
    log.set(xlabel="sample of the training data", ylabel="weight", xlim=(0, starts[-1]))
    log.set_title(f"{np.count_nonzero(w):,} of {len(w):,} rows have a weight", fontsize="small")
    return np.array([space, log])

"""Where DWO's correction of a model acts."""

from typing import TYPE_CHECKING

import numpy as np

from priorid.arrays import Vector
from priorid.errors import SettingError
from priorid.report.plot.canvas import GUIDE, MEASURED, Panels, Target, legend, panels, plain

if TYPE_CHECKING:
    from priorid.dwo import Corrected

_MOST_POINTS, _MOST_SIGNALS, _BINS = 2_000, 4, 16


def correction(model: "Corrected", *, ax: Target = None) -> Panels:
    """The anchor's errors on the training data, and DWO's correction of them, against each signal.

    A correction that follows one signal is an effect of it that the anchor's equations miss.

    Parameters
    ----------
    model
        From ``DWO(anchor=...)``.
    ax
        A figure, or axes of the shape that is returned.

    Returns
    -------
    numpy.ndarray
        The axes, (outputs, signals). Each output has the four signals at most, among the inputs
        and the anchor's outputs and states, that explain most of its correction, the best first.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(400)
    >>> pid.plot.correction(pid.DWO(anchor=pid.ARX(2, 2, 1).fit(data)).fit(data)).shape
    (1, 2)
    """
    own = getattr(model, "correction", model)
    if not hasattr(own, "corrections"):
        raise SettingError(f"model is a {type(model).__name__}; expected one from DWO(anchor=...).")
    signals, errors, corrections = own.corrections(_MOST_POINTS)
    grid = panels(ax, len(model.outputs), min(len(signals), _MOST_SIGNALS), 2.4, sharey="row")
    for row, output, error, c in zip(grid, model.outputs, errors.T, corrections.T, strict=True):
        trends = {name: _trend(x, c) for name, x in signals.items()}
        for axes, name in zip(row, sorted(trends, key=lambda n: -trends[n][2]), strict=False):
            x, (centres, means, share) = signals[name], trends[name]
            dots = {"s": 5, "linewidths": 0, "rasterized": True}
            entries = {
                "error of the anchor": axes.scatter(x, error, color=GUIDE, **dots),
                "correction": axes.scatter(x, c, color="C0", alpha=0.6, **dots),
                "its mean": axes.plot(centres, means, color=MEASURED)[0],
            }
            axes.set_xlabel(f"{plain(name)}\nexplains {share:.0%}")
            if axes is grid[0, 0]:
                legend(axes, entries)
                axes.get_legend().set_in_layout(False)
                axes.set_title(" ")  # Keeps room for the legend, which spans the panels.
        row[0].set_ylabel(plain(output))
    return grid


def _trend(x: Vector, c: Vector) -> tuple[Vector, Vector, float]:
    """The means of x and c in bins of x, and the share of the variance of c that those explain."""
    edges = np.quantile(x, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    centres, means = (np.bincount(bins, values) / np.bincount(bins) for values in (x, c))
    return centres, means, float(np.var(means[bins]) / (np.var(c) or 1.0))

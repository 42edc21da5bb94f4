"""The classic tests of residuals: are they white, and independent of the inputs?"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from priorid.arrays import Indices, Vector
from priorid.data import Data
from priorid.model import Model
from priorid.report.curves import correlations
from priorid.report.plot.canvas import GUIDE, Panels, Target, label_grid, panels


def residuals(
    model: Model, data: Data, *, lags: int = 25, level: float = 0.99, ax: Target = None
) -> Panels:
    """Correlations of the one-step errors e, on (outputs, 1 + inputs) axes.

    The first column has e(t) against e(t - lag), and the others e(t) against u(t - lag). Each lag
    of a perfect model stays in the grey band with probability ``level``. Its half width is
    z / sqrt(N), and for an input z sqrt(sum_k r_e(k) r_u(k) / N), which is Bartlett's formula.
    """
    found = correlations(model, data, lags, level)
    grid = panels(ax, len(found), len(found[0]), height=1.8, sharex="col", sharey="row")
    for (j, i), axes in np.ndenumerate(grid):
        _draw(axes, *found[j][i])
    columns = ["with itself", *(f"with {name}" for name in model.inputs)]
    label_grid(grid, [f"error in {name}" for name in model.outputs], columns, "lag of correlation")
    return grid


def _draw(axes: Axes, shifts: Indices, values: Vector, limit: float) -> None:
    axes.axhspan(-limit, limit, color=GUIDE, alpha=0.45, linewidth=0)
    colors = np.where(np.abs(values) > limit, "C3", "C0")
    axes.vlines(shifts, 0, values, colors=list(colors), linewidth=1)
    axes.scatter(shifts, values, s=7, c=colors, zorder=3)
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

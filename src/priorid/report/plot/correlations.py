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
    """Plot the correlation of the one-step errors e with themselves and with each input.

    The grey band has the half width z / sqrt(N), and for an input z sqrt(sum_k r_e(k) r_u(k) / N),
    which is Bartlett's formula.

    Parameters
    ----------
    model : Model
        A model of any kind.
    data : Data
        The log to predict.
    lags : int, default 25
        The largest lag.
    level : float, default 0.99
        The probability with which each lag of a perfect model stays in the band.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes, (outputs, 1 + inputs)
        The first column has e(t) against e(t - lag), and the others e(t) against u(t - lag).

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 16.6.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> axes = pid.plot.residuals(model, data)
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

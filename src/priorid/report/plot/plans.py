"""A planned test, and the run that is expected under it."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from priorid.data.signals import with_units
from priorid.errors import SettingError
from priorid.planning import Plan
from priorid.report.plot.canvas import (
    MEASURED,
    Panels,
    Target,
    label_grid,
    legend,
    panels,
    time_label,
)
from priorid.report.plot.traces import Band, Trace


def plan(result: Plan, ax: Target = None) -> Panels:
    """The outputs that a planned test should give, with their band, above its inputs.

    Parameters
    ----------
    result : Plan
        What ``design`` returns. A first test has inputs only.
    ax : Axes, array of Axes or Figure, optional
        Axes or a figure to draw into.

    Returns
    -------
    ndarray of Axes
        One for each output, and then one for each input.

    Examples
    --------
    >>> import priorid as pid
    >>> pid.plot.plan(pid.design(200, u_min=0, u_max=1)).shape
    (1,)
    """
    if not isinstance(result, Plan):
        raise SettingError(f"Expected what design returns, got a {type(result).__name__}.")
    names, limits = result.outputs + result.inputs, result.limits
    grid = panels(ax, len(names), height=1.7, sharex=True)
    times = np.arange(len(result.u), dtype=np.float64) * (result.dt or 1.0)
    entries: dict[str, Artist] = {}
    if expected := result.expectation:
        for j, axes in enumerate(grid[: len(result.outputs), 0]):
            lower, upper = expected.lower[:, j], expected.upper[:, j]
            entries["expected"] = Trace(axes, times, expected.y[:, j], color="C0")
            Band(axes, times, lower, upper, "C0")
            low, high = axes.get_ylim()
            ends = np.clip([lower.min(), upper.max()], 2 * low - high, 2 * high - low)
            axes.update_datalim([(0.0, end) for end in ends])
            axes.autoscale_view()
        entries["band"] = Patch(color="C0", alpha=0.22, linewidth=0)
    for axes, u in zip(grid[len(result.outputs) :, 0], result.u.T, strict=True):
        Trace(axes, times, u, color=MEASURED, drawstyle="steps-post")
    lows, highs = np.append(limits.y_min, limits.u_min), np.append(limits.y_max, limits.u_max)
    for axes, *pair in zip(grid[:, 0], lows, highs, strict=True):
        axes.margins(x=0)
        for limit in filter(np.isfinite, pair):
            entries["limit"] = axes.axhline(limit, color="C3", linestyle=":", zorder=1)
    label_grid(grid, with_units(names, result.units), [time_label(result.dt)])
    legend(grid[0, 0], entries)
    return grid[:, 0]

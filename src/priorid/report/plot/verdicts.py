"""What ``monitor`` found in a log."""

import numpy as np
from matplotlib.artist import Artist

from priorid.data.dataset import true_runs
from priorid.errors import SettingError
from priorid.monitoring import Verdict
from priorid.report.plot.canvas import (
    MEASURED,
    Panels,
    Target,
    label_grid,
    legend,
    panels,
    time_label,
)
from priorid.report.plot.traces import Trace


def verdict(result: Verdict, ax: Target = None) -> Panels:
    """The model's one-step errors, with each change and the stretches outside its training data.

    Parameters
    ----------
    result : Verdict
        What ``monitor`` returns.
    ax : Axes, array of Axes or Figure, optional
        Axes or a figure to draw into.

    Returns
    -------
    ndarray of Axes
        One for each output.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import REACTOR
    >>> old, new = REACTOR.experiment(600).split(0.5)
    >>> pid.plot.verdict(pid.monitor(pid.ARX(2, 2).fit(old), new)).shape
    (1,)
    """
    if not isinstance(result, Verdict):
        raise SettingError(f"Expected what monitor returns, got a {type(result).__name__}.")
    grid, dt = panels(ax, len(result.outputs), sharex=True), result.dt or 1.0
    times = (result.first_row + np.arange(len(result.errors), dtype=np.float64)) * dt
    spans = [(times[a], (b - a) * dt) for a, b in true_runs(result.outside)]
    entries: dict[str, Artist] = {}
    for axes, name, errors in zip(grid[:, 0], result.outputs, result.errors.T, strict=True):
        Trace(axes, times, errors, color=MEASURED, linewidth=0.7)
        axes.margins(x=0)
        if spans:
            entries["outside the training data"] = axes.broken_barh(
                spans, (0, 1), transform=axes.get_xaxis_transform(), color="C1", alpha=0.2, lw=0
            )
        for change in (each for each in result.changes if each.output == name):
            label = f"{change.input}: {' and '.join(change.kinds)}"
            entries[label] = axes.axvline(change.row * dt, color="C3")
    if result.time is not None and result.status == "disturbance":
        for axes in grid[:, 0]:
            entries["disturbance"] = axes.axvline(result.time, color="C0", linestyle="--")
    label_grid(grid, [f"error in {name}" for name in result.outputs], [time_label(result.dt)])
    if entries:
        legend(grid[0, 0], entries)
    return grid[:, 0]

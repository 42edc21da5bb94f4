"""The closed loops of a PID tuning."""

import numpy as np
from matplotlib.artist import Artist

from priorid.control.tuning import Tuning
from priorid.errors import SettingError
from priorid.report.curves import loop_samples
from priorid.report.plot.canvas import Panels, Target, legend, panels, plain, time_label

_COLOURS = {"tuned": "C0", "current": "C1"}


def tuning(result: Tuning, ax: Target = None) -> Panels:
    """Plot each loop after a unit step in its set point and in a load, as tuned and as it is now.

    Thin lines are the other operating points of a nonlinear model.

    Parameters
    ----------
    result : Tuning
        What :func:`priorid.tune_pid` returns.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes, (2 loops, 2)
        A row for each loop's output, and one for its input.

    Examples
    --------
    >>> from scipy.signal import lti
    >>> plant = pid.from_control(lti([2], [30, 1]), dt=1, delay=5)
    >>> axes = pid.plot.tuning(pid.tune_pid(plant, current=(0.3, 40), derivative=False))
    """
    if not isinstance(result, Tuning):
        raise SettingError(f"Expected what tune_pid returns, got a {type(result).__name__}.")
    grid = panels(ax, 2 * len(result.loops), 2)
    for loop, pair in zip(result.loops, np.split(grid, len(result.loops)), strict=True):
        dt, shown = loop.points[0].channels.dt, [n for n in _COLOURS if n in loop.candidates]
        samples = loop_samples(loop)
        times, lines = np.arange(samples) * (dt or 1.0), dict[str, Artist]()
        for column, load in zip(pair.T, (False, True), strict=True):
            for name in shown:
                is_stable = np.isfinite(loop.candidates[name].margins.peak_sensitivity)
                if not is_stable:  # Keep the scale of the tuned loop.
                    for axes in column:
                        axes.set_ylim(axes.get_ylim())
                for point in range(len(loop.points)):
                    style = {"color": _COLOURS[name], "linewidth": 0.5 if point else 1.8}
                    y, u = np.clip(
                        loop.response(name, load=load, samples=samples, point=point), -1e30, 1e30
                    )
                    line = column[0].plot(times, y, **style)[0]
                    column[1].plot(times, u, drawstyle="steps-post", **style)
                    lines.setdefault(name if is_stable else f"{name} (unstable)", line)
            step = "a unit load" if load else "a unit step in the set point"
            column[1].set_xlabel(f"{time_label(dt)} after {step}")
        for axes, name in zip(pair[:, 0], (loop.output, loop.input), strict=True):
            axes.set_ylabel(plain(name, 18, 3))
        legend(pair[0, 0], lines)
    return grid

"""Lines and bands of any length, which draw only what a screen can show.

Each is thinned anew for the present view, so no spike is lost and zooming shows every sample.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from priorid.arrays import Vector
from priorid.data.dataset import true_runs
from priorid.report.thinning import extremes, thinned


class Trace(Line2D):
    """``values`` against the rising ``times``, broken at NaN."""

    def __init__(self, axes: Axes, times: Vector, values: Vector, **style: Any) -> None:
        self._times, self._values = times, values
        super().__init__(*thinned(times, values), **style)
        axes.add_line(self)
        axes.autoscale_view()

    def draw(self, renderer: RendererBase) -> None:
        view = self.axes.get_xlim()  # type: ignore[union-attr]
        self.set_data(*thinned(self._times, self._values, view))
        super().draw(renderer)


class Band(PolyCollection):
    """The area from ``lower`` to ``upper``. It leaves the limits of the axes as they are."""

    def __init__(self, axes: Axes, times: Vector, lower: Vector, upper: Vector, color: str) -> None:
        self._edges = times, lower, upper
        super().__init__([], facecolors=color, alpha=0.22, linewidths=0)
        axes.add_collection(self, autolim=False)

    def draw(self, renderer: RendererBase) -> None:
        times, low, high = extremes(*self._edges, self.axes.get_xlim())  # type: ignore[union-attr]
        bottom, top = self.axes.get_ybound()  # type: ignore[union-attr]
        # Far outside the data a band can be too wide for a renderer's coordinates.
        low, high = np.clip([low, high], 2 * bottom - top, 2 * top - bottom)
        lower, upper = np.column_stack([times, low]), np.column_stack([times, high])
        stretches = true_runs(~np.isnan(low))
        self.set_verts([np.vstack([lower[a:b], upper[a:b][::-1]]) for a, b in stretches])
        super().draw(renderer)

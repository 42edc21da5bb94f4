"""Matplotlib plots of data, runs and models.

Each function draws into ``ax``: axes of the shape that it states, or a figure to fill. Without
it, pyplot makes a new figure. Each returns its axes. Where a plot takes ``models``, give one, a
list, or a dict by the names for the legend.
"""

from priorid.report.plot.corrections import correction
from priorid.report.plot.correlations import residuals
from priorid.report.plot.loops import tuning
from priorid.report.plot.neighbours import weights
from priorid.report.plot.plans import plan
from priorid.report.plot.responses import frequency, poles, static, step
from priorid.report.plot.selection import penalty, ranking
from priorid.report.plot.signals import compare, data, runs
from priorid.report.plot.spectra import spectrum
from priorid.report.plot.verdicts import verdict

__all__ = [
    "compare",
    "correction",
    "data",
    "frequency",
    "penalty",
    "plan",
    "poles",
    "ranking",
    "residuals",
    "runs",
    "spectrum",
    "static",
    "step",
    "tuning",
    "verdict",
    "weights",
]

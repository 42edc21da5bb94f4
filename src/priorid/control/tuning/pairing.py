"""Which input should control which output, by the relative gain array (Bristol, 1966)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from priorid.arrays import Indices, Matrix
from priorid.model import Linearization

_SLOW = 1e-7  # Radians a sample: at rest, but for a plant that integrates too.
_NEGATIVE = 1e6  # Such a pair changes the sign of its gain when the other loops close.


def relative_gains(point: Linearization, outputs: Indices, inputs: Indices) -> Matrix:
    """G times the transpose of its inverse, entry by entry: (outputs, inputs).

    With unequal numbers it uses the pseudo-inverse, of signals in standard deviations.
    """
    channels = point.channels
    gain = point.frequency_response(_SLOW / (channels.dt or 1.0))[0]
    gain = (gain * channels.u.std / channels.y.std[:, None])[np.ix_(outputs, inputs)]
    return (gain * np.linalg.pinv(gain).T).real


def paired(gains: Matrix) -> tuple[Indices, Indices]:
    """The rows and columns whose relative gains are nearest to 1, and positive if they can be."""
    return linear_sum_assignment(np.abs(gains - 1) + _NEGATIVE * (gains <= 0))

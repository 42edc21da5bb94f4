"""The PI settings of two textbook rules, to set beside the optimised ones.

Both need a first-order model with a dead time. It is given the plant's static gain, and its
response where its phase is -120 degrees, which is near the crossover of such a loop. The dead time
includes the half sample of the hold.
"""

from typing import Any

import numpy as np

from priorid.arrays import Vector
from priorid.control.tuning.forms import PID

_LAG = np.radians(120)
_INTEGRATING = 100.0  # Dead times: a plant with a longer lag counts as an integrator.


def rule_settings(frequencies: Vector, response: Any) -> dict[str, PID]:
    """SIMC with tau_c = dead time (Skogestad, 2003), and lambda with the lag or three dead times.

    There are none for a plant that such a model cannot describe, as a resonant one.
    """
    sign = np.sign(response[0].real - response[0].imag)
    lags, sizes = -np.unwrap(np.angle(sign * response)), np.log(np.abs(response))
    if not (row := int(np.argmax(lags >= _LAG))):
        return {}
    around = slice(row - 1, row + 1)
    frequency = np.interp(_LAG, lags[around], frequencies[around])
    fall = np.exp(sizes[0] - np.interp(_LAG, lags[around], sizes[around]))
    if fall <= 1:
        return {}
    gain, lag = float(sign * np.exp(sizes[0])), float(np.sqrt(fall**2 - 1) / frequency)
    delay = float((_LAG - np.arctan(lag * frequency)) / frequency)
    simc = PID(lag / (2 * gain * delay), min(lag, 8 * delay))
    if lag > _INTEGRATING * delay:
        return {"SIMC": simc, "lambda": PID(7 * lag / (16 * gain * delay), 7 * delay)}
    return {"SIMC": simc, "lambda": PID(lag / (gain * (max(lag, 3 * delay) + delay)), lag)}

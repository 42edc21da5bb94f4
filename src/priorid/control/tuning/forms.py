"""The settings of a PID controller, in the forms that control systems ask for."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from priorid.errors import SettingError

FILTER = 10.0
"""Td over the time constant of the derivative's filter."""


class PID(NamedTuple):
    """The standard (ISA) form: u = Kc (e + integral of e / Ti + Td de/dt), for e = set point - y.

    ``Kc`` is in units of the input per unit of the output. It is negative for a plant whose output
    falls when its input rises, which calls for a direct-acting controller.
    """

    Kc: float
    Ti: float = math.inf
    Td: float = 0.0

    @classmethod
    def of(cls, given: Any) -> "PID":
        """From (Kc, Ti), (Kc, Ti, Td), or a dict with these names."""
        try:
            settings = cls(**given) if isinstance(given, Mapping) else cls(*given)
            settings = cls(*map(float, settings))
            if 0 < abs(settings.Kc) < math.inf and settings.Ti > 0 and 0 <= settings.Td < math.inf:
                return settings
        except (TypeError, ValueError):
            pass
        raise SettingError(
            f"current is {given!r}; expected (Kc, Ti) or (Kc, Ti, Td) in the standard form, with "
            "Kc not 0, Ti > 0 and Td >= 0. With no integral action, Ti is inf."
        )

    @property
    def parallel(self) -> tuple[float, float, float]:
        """Kp, Ki and Kd of u = Kp e + Ki integral of e + Kd de/dt."""
        return self.Kc, self.Kc / self.Ti, self.Kc * self.Td + 0.0

    @property
    def series(self) -> tuple[float, float, float]:
        """Kc, Ti and Td of Kc (1 + 1 / (Ti s)) (1 + Td s). NaN if Td > Ti / 4: there are none."""
        discriminant = round(1 - 4 * self.Td / self.Ti, 12)
        share = (1 + math.sqrt(discriminant)) / 2 if discriminant >= 0 else math.nan
        return self.Kc * share, self.Ti * share, self.Td / share

    def response(self, z: Any, dt: float) -> Any:
        """(1 - 1/z) C(z): a trapezoidal integral, and a backward difference for the derivative."""
        change = 1 - 1 / z
        derivative = self.Td * change / (dt + self.Td / FILTER * change)
        return self.Kc * (change * (1 + derivative) + dt / self.Ti * (1 - change / 2))

    def detuned(self, factor: float) -> "PID":
        """With less gain, and an integral that is slower by as much (Luyben, 1986)."""
        return PID(self.Kc / factor, self.Ti * factor, self.Td)


def stacked(candidates: list[PID]) -> Any:
    """Kc, Ti and Td, each with an entry for each candidate."""
    return np.array(candidates, dtype=float).T

"""The transfer function from one input to one output, and its exact sampled form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Vector
from priorid.checks import whole_number
from priorid.errors import SettingError
from priorid.families.physical.hold import zero_order_hold
from priorid.pem.priors.base import check_switches
from priorid.storage import Storable


@dataclass(frozen=True)
class Form(Storable, kind="pem.physical.process_form"):
    """Kp (1 + Tz s) exp(-Td s) / (s (1 + Tp1 s) (1 + Tp2 s) (1 + Tp3 s)), or some of its factors.

    If ``resonant``, 1 + 2 Zeta Tw s + (Tw s)^2 takes the place of the first two lags.
    """

    poles: int
    zero: bool
    delay: bool
    integrator: bool
    resonant: bool

    def __post_init__(self) -> None:
        if whole_number("poles", self.poles) > 3:
            raise SettingError(f"poles is {self.poles}; the limit is 3. For more, use StateSpace.")
        check_switches(self, "zero", "delay", "integrator", "resonant")
        if self.resonant and self.poles < 2:
            raise SettingError(f"poles is {self.poles}, and a resonant pair needs 2 or 3.")
        if self.zero and not self.order:
            raise SettingError("A zero needs a pole or an integrator beside it.")

    @property
    def order(self) -> int:
        return self.poles + self.integrator

    @cached_property
    def lags(self) -> tuple[str, ...]:
        """The names of the real poles' time constants."""
        return tuple(f"Tp{k + 1}" for k in range(2 * self.resonant, self.poles))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of all parameters."""
        pair = ("Tw", "Zeta") * self.resonant
        return ("Kp", *pair, *self.lags, *("Tz",) * self.zero, *("Td",) * self.delay)

    def text(self, values: Vector, digits: int) -> str:
        """The transfer function with these parameters."""
        p = {name: f"{value:.{digits}g}" for name, value in zip(self.names, values, strict=True)}
        above = [p["Kp"], *["(1 + {Tz} s)"] * self.zero, *["exp(-{Td} s)"] * self.delay]
        below = ["s"] * self.integrator + ["(1 + 2*{Zeta}*{Tw} s + ({Tw} s)^2)"] * self.resonant
        below += [f"(1 + {p[name]} s)" for name in self.lags]
        divisor = f"({' '.join(below)})" if len(below) > 1 else "".join(below)
        return " / ".join(filter(None, [" ".join(above), divisor])).format_map(p)

    def sampled(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each row of parameters, with times in samples: the matrix from (x, taps) to (x+, y).

        The input is held between samples. The taps are u(t - d) and, if there is a dead time,
        u(t - d - 1), where d is its whole part.
        """
        p, n = dict(zip(self.names, values.T, strict=True)), self.order
        system = self._continuous(p)
        output = np.eye(1, n + 1, n - 1) if n else p["Kp"][:, None]
        system[:, n] = output + (p["Tz"][:, None] * system[:, n - 1] if self.zero else 0.0)
        return zero_order_hold(system, p.get("Td"))

    def _continuous(self, p: dict[str, NDArray[Any]]) -> NDArray[Any]:
        """[[A, B], [0, 0]] of the factors in series. The last state is their output."""
        n, gain = self.order, p["Kp"]
        system, source, state = np.zeros((len(gain), n + 1, n + 1), dtype=gain.dtype), n, 0
        if self.resonant:  # Tw times the rate, and then the value.
            system[:, 0, source], system[:, 0, 0] = 1 / p["Tw"], -2 * p["Zeta"] / p["Tw"]
            system[:, 0, 1], system[:, 1, 0] = -1 / p["Tw"], 1 / p["Tw"]
            source, state = 1, 2
        for name in self.lags:
            system[:, state, source], system[:, state, state] = 1 / p[name], -1 / p[name]
            source, state = state, state + 1
        if self.integrator:
            system[:, state, source] = 1.0
        system[:, :, n] *= gain[:, None]
        return system

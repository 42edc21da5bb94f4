"""The transfer function B / F from one input to one output, in discrete or continuous time.

Both are written in an operator d: the difference q - 1, or s with time in samples. With
R_k = r_1 .. r_k, where the ``rates`` r are about the sizes of the roots in d, largest first,

    F = d^n + f_1 R_1 d^(n-1) + .. + f_n R_n

and B likewise. So the coefficients are of order one, however slow the plant is and however far
apart its poles are. A path holds this form. Its values (f, b and any dead time) are part of theta.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Indices, Matrix, Tensor, Vector, require_shape
from priorid.checks import at_most, whole_number
from priorid.errors import SettingError
from priorid.families.physical.delayed import LONGEST_DELAY
from priorid.families.physical.hold import ROUNDING, zero_order_hold
from priorid.storage import Storable

HIGHEST_ORDER, MOST_COEFFICIENTS = 20, 200
_FASTEST = 5.0  # Per sample. A mode this fast has died out by the next sample.

Roots: TypeAlias = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class Rational(Storable, ABC):
    """A path with a pole for each of its ``rates``, and ``nb`` coefficients in B."""

    output: int
    input: int
    nb: int
    rates: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("The output's number", self.output)
        whole_number("The input's number", self.input)
        at_most("nb", self.nb, MOST_COEFFICIENTS, 1)
        require_shape("rates", self.rates, at_most("The order", self.order, HIGHEST_ORDER))
        if not (np.isfinite(self.rates) & (self.rates > 0)).all():
            raise SettingError(f"rates is {self.rates.tolist()}; expected positive numbers.")

    @property
    def order(self) -> int:
        return int(np.size(self.rates))

    @property
    def size(self) -> int:
        """The number of its values."""
        return self.order + self.nb

    @cached_property
    def products(self) -> Vector:
        """R_0 .. R_n."""
        return np.cumprod(np.append(1.0, self.rates))

    def roots(self, values: Vector) -> Roots:
        """The roots of F in d."""
        return np.roots(np.append(1.0, values[: self.order]) * self.products).astype(complex)

    def denominator(self, roots: Roots) -> Vector:
        """The values f that give these roots in d."""
        return (np.atleast_1d(np.poly(roots)).real / self.products)[1:]

    def offset_for(self, values: Vector, slope: float) -> float:
        """The mean of F w, in units of R_n, for an output w of mean 0 and this mean slope."""
        f = np.append(1.0, values[: self.order])
        return float(f[-2] * slope / self.rates[-1]) if self.order else 0.0

    @property
    @abstractmethod
    def delay_range(self) -> tuple[int, int]:
        """The shortest and the longest whole delay that the path may have."""

    @abstractmethod
    def roots_for(self, differences: Roots) -> Roots:
        """The roots in d of a path that has the poles q = 1 + ``differences`` when sampled."""

    @abstractmethod
    def delays(self, values: Vector) -> Indices:
        """The lags of the input that the path takes: its taps."""

    @abstractmethod
    def sampled(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each row of values, the matrix from (x, offset, taps) to (next x, output).

        The offset is added to B u, in units of R_n. The values may be complex.
        """

    @abstractmethod
    def parameters(self, gain: float, dt: float) -> tuple[list[str], Matrix, Vector]:
        """The user's parameters: their names, and M and c in ``M @ values + c``.

        ``gain`` is the output's scale over the input's.
        """

    @abstractmethod
    def offset_unit(self, dt: float) -> float:
        """R_n in the user's unit of time."""

    @abstractmethod
    def texts(self, parameters: Vector, digits: int) -> tuple[str, str]:
        """B with its delay, and F, given the user's parameters."""

    def _observer_form(self, f: NDArray[Any], numerators: NDArray[Any]) -> NDArray[Any]:
        """w = x_1 + b_0 v and d x_k = r_k (x_(k+1) + b_k v - f_k w), from (x, offset, v).

        ``numerators`` is (rows of values, order + 1, taps).
        """
        n, (count, _, taps) = self.order, numerators.shape
        rows = np.zeros((count, n + 1, n + 1 + taps), dtype=numerators.dtype)
        rows[:, :, : n + 1], rows[:, :, n + 1 :] = np.eye(n + 1), numerators
        changes = self.rates[:, None] * (rows[:, 1:] - f[:, :, None] * rows[:, :1])
        return np.concatenate([changes, rows[:, :1]], axis=1)


@dataclass(frozen=True, eq=False)
class Discrete(Rational, kind="pem.physical.discrete_path"):
    """(b1 q^-nk + .. + b_nb q^(-nk-nb+1)) / (1 + f1 q^-1 + .. + f_n q^-n).

    The values b multiply R_(n-k) (1 - 1/q)^k, from the highest k down to 0. Where k would be
    above n, they multiply (1 - 1/q)^n after k - n more samples.
    """

    nk: int

    def __post_init__(self) -> None:
        super().__post_init__()
        at_most("nk", self.nk, LONGEST_DELAY)

    @property
    def delay_range(self) -> tuple[int, int]:
        return self.nk, self.nk

    def roots_for(self, differences: Roots) -> Roots:
        return differences

    def delays(self, values: Vector) -> Indices:
        return self.nk + np.arange(max(self.nb - self.order, 1))

    def sampled(self, values: NDArray[Any]) -> NDArray[Any]:
        n = self.order
        numerators = np.einsum("rb,bkt->rkt", values[:, n:], self._numerators)
        matrices = self._observer_form(values[:, :n], numerators)
        matrices[:, :n, :n] += np.eye(n)
        return matrices

    def parameters(self, gain: float, dt: float) -> tuple[list[str], Matrix, Vector]:
        n, nb = self.order, self.nb
        matrix = np.zeros((nb + n, n + nb))
        for column, (power, tap) in enumerate(self._terms, n):
            matrix[tap : tap + power + 1, column] = self.products[n - power] * _binomials(power, -1)
        matrix *= gain
        for k in range(1, n + 1):
            matrix[nb + k - 1 :, k - 1] = self.products[k] * _binomials(n - k, -1)
        names = [f"b{k + 1}" for k in range(nb)] + [f"f{k + 1}" for k in range(n)]
        return names, matrix, np.append(np.zeros(nb), _binomials(n, -1)[1:])

    def offset_unit(self, dt: float) -> float:
        return float(self.products[-1])

    def texts(self, parameters: Vector, digits: int) -> tuple[str, str]:
        b, f = parameters[: self.nb], np.append(1.0, parameters[self.nb :])
        return _polynomial(b, "q", -self.nk, digits), _polynomial(f, "q", 0, digits)

    @property
    def _terms(self) -> list[tuple[int, int]]:
        """For each value b: the power of the difference, and the tap."""
        return [(min(k, self.order), max(k - self.order, 0)) for k in range(self.nb)][::-1]

    @cached_property
    def _numerators(self) -> Tensor:
        """(nb, order + 1, taps). Over F in d, (1 - 1/q)^k becomes d^k (1 + d)^(n - k)."""
        numerators = np.zeros((self.nb, self.order + 1, max(self.nb - self.order, 1)))
        for numerator, (power, tap) in zip(numerators, self._terms, strict=True):
            rest = self.order - power
            numerator[: rest + 1, tap] = self.products[rest] * _binomials(rest, 1)
        return numerators / self.products[:, None]


@dataclass(frozen=True, eq=False)
class Continuous(Rational, kind="pem.physical.continuous_path"):
    """(.. + b1 s + b0) exp(-Td s) / (s^n + .. + f1 s + f0), with the input held between samples.

    The last value is the dead time, if ``longest_delay``, which is in samples, is not None.
    """

    longest_delay: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        at_most("The number of zeros", self.nb - 1, self.order)
        if not 0 <= (self.longest_delay or 0) <= LONGEST_DELAY:
            raise SettingError(f"Expected dead times of 0 to {LONGEST_DELAY} samples.")

    @property
    def has_delay(self) -> bool:
        return self.longest_delay is not None

    @property
    def size(self) -> int:
        return super().size + self.has_delay

    @property
    def delay_unit(self) -> float:
        """In samples. A dead time matters beside the lags, however long it is itself."""
        return float(1 / self.rates.min(initial=1.0))

    @property
    def delay_range(self) -> tuple[int, int]:
        return 0, int(self.longest_delay or 0)

    def roots_for(self, differences: Roots) -> Roots:
        # No continuous pole gives a negative one. Noise does, where the true one is near zero.
        poles, least = 1 + differences, np.exp(-_FASTEST)
        is_fast = (np.abs(poles) < least) | ((poles.imag == 0) & (poles.real < 0))
        return np.log(np.where(is_fast, least, poles))

    def dead_time(self, values: Vector) -> float:
        """In samples."""
        return float(self._dead_times(values[None])[0]) if self.has_delay else 0.0

    def delays(self, values: Vector) -> Indices:
        return int(self.dead_time(values) + ROUNDING) + np.arange(1 + self.has_delay)

    def sampled(self, values: NDArray[Any]) -> NDArray[Any]:
        n = self.order
        numerators = np.zeros((len(values), n + 1, 1), dtype=values.dtype)
        numerators[:, -self.nb :, 0] = values[:, n : n + self.nb]
        dead_times = self._dead_times(values) if self.has_delay else None
        with np.errstate(over="ignore", invalid="ignore"):  # The run of such a trial diverges.
            return zero_order_hold(self._observer_form(values[:, :n], numerators), dead_times)

    def parameters(self, gain: float, dt: float) -> tuple[list[str], Matrix, Vector]:
        n, nb = self.order, self.nb
        units = self.products / dt ** np.arange(n + 1)
        scales = [*units[1:], *gain * units[-nb:], *[self.delay_unit * dt] * self.has_delay]
        order = [*range(n, n + nb), *range(n), *range(n + nb, self.size)]
        names = [f"b{k}" for k in range(nb)][::-1] + [f"f{k}" for k in range(n)][::-1]
        return names + ["Td"] * self.has_delay, np.diag(scales)[order], np.zeros(self.size)

    def offset_unit(self, dt: float) -> float:
        return float(self.products[-1] / dt**self.order)

    def texts(self, parameters: Vector, digits: int) -> tuple[str, str]:
        b, f = parameters[: self.nb], np.append(1.0, parameters[self.nb :][: self.order])
        delay = f" exp(-{max(parameters[-1], 0):.{digits}g} s)" * self.has_delay
        above = _polynomial(b, "s", self.nb - 1, digits) + delay
        return above, _polynomial(f, "s", self.order, digits)

    def _dead_times(self, values: NDArray[Any]) -> NDArray[Any]:
        """In samples, and within the limits, which a trial may have crossed."""
        times = values[:, -1] * self.delay_unit
        return times - times.real + np.clip(times.real, 0, self.longest_delay)


Path: TypeAlias = Discrete | Continuous


def _binomials(power: int, sign: int) -> Vector:
    """The coefficients of (1 + sign x)^power."""
    return np.array([comb(power, k) * sign**k for k in range(power + 1)], dtype=float)


def _polynomial(coefficients: Vector, variable: str, highest: int, digits: int) -> str:
    """As text, in brackets if it is a sum. The powers fall from ``highest``."""
    terms = []
    for k, value in enumerate(coefficients):
        factor = {0: "", 1: f" {variable}"}.get(highest - k, f" {variable}^{highest - k}")
        terms.append(re.sub("^(-?)1 ", r"\1", f"{value:.{digits}g}{factor}"))
    text = " + ".join(terms).replace("+ -", "- ")
    return f"({text})" if len(terms) > 1 else text

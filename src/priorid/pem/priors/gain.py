"""Known gains: at rest, and at given frequencies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorid.arrays import Matrix
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import LaggedModel
from priorid.model.levels import Levels, as_frequencies, as_levels, channel
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Constraint, Measurement, Penalty, Prior, Range, as_range
from priorid.pem.priors.operating_point import OperatingPoint
from priorid.pem.qp import Rows


class Path:
    """One input and one output of a model, at the operating points that a prior names."""

    def __init__(
        self,
        prior: Prior,
        model: ParametricModel,
        input: str | None,
        output: str | None,
        at: Levels | None,
    ) -> None:
        if not any(model.lags.nb if isinstance(model, LaggedModel) else model.inputs):
            prior.refuse(model, "an input")
        self._input = channel(input, model.inputs, "input", prior)
        self._output = channel(output, model.outputs, "output", prior)
        self.unit = model.channels.y.std[self._output] / model.channels.u.std[self._input]
        self._levels: Matrix | None = None
        if at is not None:
            self._levels = as_levels("at", at, model.inputs, model.channels.u.mean)
        elif not model.is_linear:
            raise SettingError(
                f"{prior} needs at=, the input level at which it holds: the gain of this "
                f"{model.title} model depends on its operating point."
            )

    def points(self, model: ParametricModel) -> list[OperatingPoint]:
        if model.is_linear or self._levels is None:
            return [OperatingPoint.anywhere(model)]
        return OperatingPoint.at_rest(model, self._levels)

    def response(
        self, point: OperatingPoint, z: complex, aim: complex | None
    ) -> tuple[Any, NDArray[Any]]:
        """The gain and its gradient in scaled signals. ``aim`` is in the user's units."""
        value, gradient = point.response(z, self._input, self._output, aim)
        return value / self.unit, gradient / self.unit

    def gain_rows(
        self, label: str, model: ParametricModel, low: float, high: float, *, soft: bool = False
    ) -> Rows:
        """low <= static gain <= high, at each operating point.

        The gain B(1) / A(1) changes sign when a pole passes 1. Limits are taken as on the stable
        side, B(1) >= low A(1), or they would turn round for a plant that nearly integrates.
        """
        sides = {low: (low, high)} if low == high else {low: (low, np.inf), high: (-np.inf, high)}
        parts = []
        for point, (aim, ends) in product(self.points(model), sides.items()):
            if np.isfinite(aim):
                value, gradient = self.response(point, 1.0, None if soft else aim)
                rows = Rows.between(label, value, gradient, *np.divide(ends, self.unit))
                if low != high and point.drifts_away:
                    rows = rows._replace(values=-rows.values, jacobian=-rows.jacobian)
                parts.append(rows)
        return Rows.joined(parts, model.theta.size)


@dataclass(frozen=True, kw_only=True)
class _Gain(Measurement):
    input: str | None = None
    output: str | None = None
    at: Levels | None = None


@dataclass(frozen=True)
class StaticGain(_Gain):
    """A known steady change of an output per unit change of an input.

    It says nothing about stability, so add :class:`Stable` if you know that too.

    Parameters
    ----------
    gain : float or (low, high)
        A value, or a range with None for an open end.
    soft : bool, default False
        Make a value a penalty instead of a constraint, as for a measurement with errors.
    weight : float, optional
        The weight of that penalty, which implies ``soft``. By default FPECR chooses it.
    input, output : str, optional
        The channels, if there are several.
    at : float, array_like or dict, optional
        For a nonlinear model, the input levels at which it holds.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> pid.ARX(1, 1).fit(data, [pid.StaticGain((2.1, 3))]).linearize().gain.round(3)
    array([[2.1]])
    """

    gain: float | Range

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = as_range("StaticGain's gain", self.gain)
        if self.is_soft and low != high:
            raise SettingError(f"A soft StaticGain takes one value, not the range {self.gain}.")

    def bind(self, model: ParametricModel, data: Data) -> Constraint | Penalty:
        label, path = str(self), Path(self, model, self.input, self.output, self.at)
        low, high = as_range("StaticGain's gain", self.gain)
        return self.term(lambda model: path.gain_rows(label, model, low, high, soft=self.is_soft))


@dataclass(frozen=True)
class FrequencyResponse(_Gain):
    """A known complex gain from an input to an output, at some frequencies.

    Parameters
    ----------
    frequencies : array_like, (n,)
        In radians per unit of time, or per sample if the data has no ``dt``.
    responses : array_like of complex, (n,)
        For a gain m and a phase p in radians, the response is ``m * np.exp(1j * p)``.
    soft : bool, default False
        Make a value a penalty instead of a constraint, as for a measurement with errors.
    weight : float, optional
        The weight of that penalty, which implies ``soft``. By default FPECR chooses it.
    input, output : str, optional
        The channels, if there are several.
    at : float, array_like or dict, optional
        For a nonlinear model, the input levels at which it holds.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> model = pid.ARX(2, 2).fit(data, [pid.FrequencyResponse([0.5], [0.3 - 0.8j])])
    >>> model.linearize().frequency_response([0.5]).round(3).item()
    (0.3-0.8j)
    """

    frequencies: ArrayLike
    responses: ArrayLike

    def __post_init__(self) -> None:
        super().__post_init__()
        self._points()

    def bind(self, model: ParametricModel, data: Data) -> Constraint | Penalty:
        label, path = str(self), Path(self, model, self.input, self.output, self.at)
        (frequencies, responses), dt = self._points(), model.dt or 1.0
        if frequencies.max() * dt > np.pi * (1 + 1e-12):
            raise SettingError(
                f"The frequency {frequencies.max():g} is above the Nyquist frequency, pi / dt = "
                f"{np.pi / dt:g} radians per unit of time."
            )

        def parts(model: ParametricModel) -> Iterator[Rows]:
            known = zip(np.exp(1j * frequencies * dt), responses, strict=True)
            for point, (z, aim) in product(path.points(model), known):
                value, gradient = path.response(point, z, None if self.is_soft else aim)
                if abs(z.imag) < 1e-12:  # The response is real here, but for rounding.
                    value, gradient = value.real, gradient.real
                error = value - aim / path.unit
                slopes = np.array([gradient.real, gradient.imag])
                yield Rows.of(label, np.array([error.real, error.imag]), slopes, equal=True)

        return self.term(lambda model: Rows.joined([*parts(model)], model.theta.size))

    def _points(self) -> tuple[NDArray[Any], NDArray[Any]]:
        frequencies, responses = as_frequencies(self.frequencies), np.ravel(self.responses)
        if not (
            responses.dtype.kind in "fiuc"
            and len(frequencies) == len(responses) > 0
            and np.isfinite(responses).all()
            and frequencies.min() >= 0
        ):
            raise SettingError(
                f"{self} needs frequencies of at least zero, and a finite response for each."
            )
        return frequencies, responses.astype(complex)

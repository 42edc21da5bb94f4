"""Priors on parameters by name, in the user's units.

In a name, ``...`` stands for any text: ``"u(...)"`` is every coefficient of the input u.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from priorid.arrays import Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import (
    Constraint,
    Penalty,
    Prior,
    Range,
    as_range,
    check_weight,
    finite_number,
)
from priorid.pem.qp import Rows

_SIGNS: dict[object, tuple[float, float]] = {
    **dict.fromkeys(("+", 1), (0.0, np.inf)),
    **dict.fromkeys(("-", -1), (-np.inf, 0.0)),
}


@dataclass(frozen=True)
class Fixed(Prior):
    """The constraint that some parameters have exactly these values.

    Parameters
    ----------
    values : dict of str to float
        By name, in the data's units. In a name, ``...`` stands for any text.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> round(pid.ARX(1, 1).fit(data, [pid.Fixed({"y(t-1)": 0.9})]).parameters["y(t-1)"], 6)
    0.9
    """

    values: Mapping[str, float]

    def __post_init__(self) -> None:
        _check_numbers(self, self.values)

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        return _limits(self, model, {name: (v, v) for name, v in self.values.items()})


@dataclass(frozen=True)
class Bounds(Prior):
    """The constraint that some parameters lie in these ranges.

    Parameters
    ----------
    ranges : dict of str to (low, high)
        None is an open end. By name, in the data's units. In a name, ``...`` stands for any text.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> model = pid.ARX(1, 1).fit(data, [pid.Bounds({"u(t-1)": (None, 0.3)})])
    >>> round(model.parameters["u(t-1)"], 6)
    0.3
    """

    ranges: Mapping[str, Range]

    def __post_init__(self) -> None:
        self._ranges()

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        return _limits(self, model, self._ranges())

    def _ranges(self) -> dict[str, tuple[float, float]]:
        return {n: as_range(f"The range of {n!r}", r) for n, r in _by_name(self, self.ranges)}


@dataclass(frozen=True)
class Sign(Prior):
    """The constraint that some parameters have these signs, or are zero.

    Parameters
    ----------
    signs : dict of str to {"+", "-"}
        By name, in the data's units. In a name, ``...`` stands for any text.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> model = pid.FIR(nb=40).fit(data, [pid.Sign({"u(...)": "+"})])
    >>> all(model.parameters[f"u(t-{lag})"] > -1e-8 for lag in range(1, 41))
    True
    """

    signs: Mapping[str, str | int]

    def __post_init__(self) -> None:
        for name, sign in _by_name(self, self.signs):
            if not (isinstance(sign, Hashable) and sign in _SIGNS):
                raise SettingError(f'The sign of {name!r} is {sign!r}; expected "+" or "-".')

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        return _limits(self, model, {name: _SIGNS[sign] for name, sign in self.signs.items()})


@dataclass(frozen=True)
class LinearConstraint(Prior):
    """The constraint that a weighted sum of parameters has a value, as in a balance equation.

    Parameters
    ----------
    coefficients : dict of str to float
        The weight of each parameter in the sum, by name.
    value : float or (low, high)
        The sum's value, or its range with None for an open end.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> balance = pid.LinearConstraint({"y(t-1)": 1, "u(t-1)": 1}, 1)
    >>> found = pid.ARX(1, 1).fit(data, [balance]).parameters
    >>> round(found["y(t-1)"] + found["u(t-1)"], 6)
    1.0
    """

    coefficients: Mapping[str, float]
    value: float | Range

    def __post_init__(self) -> None:
        _check_numbers(self, self.coefficients)
        as_range("LinearConstraint's value", self.value)

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        mapping = model.parameter_map()
        weights = np.zeros(len(mapping.names))
        for pattern, coefficient in self.coefficients.items():
            weights[mapping.matching(pattern)] += coefficient
        ends = as_range("LinearConstraint's value", self.value)
        rows = _between(str(self), float(weights @ mapping.offset), weights @ mapping.matrix, *ends)
        return Constraint.on_theta(str(self), rows)


@dataclass(frozen=True)
class NearValues(Prior):
    """A penalty on the distance of some parameters from the values that you believe.

    It is ``weight`` times the sum of the squared distances, scaled as in :class:`Ridge`.

    Parameters
    ----------
    values : dict of str to float
        By name, in the data's units. In a name, ``...`` stands for any text.
    weight : float, optional
        By default, the one that minimises FPECR.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> model = pid.ARX(1, 1).fit(data, [pid.NearValues({"y(t-1)": 0.9}, weight=1)])
    >>> round(model.parameters["y(t-1)"], 2)  # Between the data's 0.8 and the belief.
    0.85
    """

    values: Mapping[str, float]
    _: KW_ONLY
    weight: float | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, self.values)
        check_weight(self.weight)

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        rows = Fixed(self.values).bind(model, data).rows(model.with_theta(0 * model.theta))
        return Penalty.on_theta(str(self), self.weight, rows.jacobian, -rows.values)


def _limits(
    prior: Prior, model: ParametricModel, ranges: Mapping[str, tuple[float, float]]
) -> Constraint:
    mapping, parts = model.parameter_map(), []
    for pattern, (low, high) in ranges.items():
        for index in mapping.matching(pattern):
            label = f"{type(prior).__name__}({_statement(mapping.names[index], low, high)})"
            parts.append(_between(label, mapping.offset[index], mapping.matrix[index], low, high))
    return Constraint.on_theta(str(prior), Rows.joined(parts, model.theta.size))


def _between(label: str, offset: float, gradient: Vector, low: float, high: float) -> Rows:
    """The rows of low <= offset + gradient' theta <= high at theta = 0, in theta's own scale."""
    size = float(np.linalg.norm(gradient)) or 1.0
    return Rows.between(label, offset / size, gradient / size, low / size, high / size)


def _statement(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} = {low:g}"
    if np.isinf(high):
        return f"{name} >= {low:g}"
    return f"{name} <= {high:g}" if np.isinf(low) else f"{low:g} <= {name} <= {high:g}"


def _by_name(prior: Prior, entries: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    if not (isinstance(entries, Mapping) and entries and all(isinstance(n, str) for n in entries)):
        raise SettingError(
            f"{type(prior).__name__} got {entries!r}; expected a dict whose keys are the names "
            'of parameters, such as "y(t-1)".'
        )
    return iter(entries.items())


def _check_numbers(prior: Prior, entries: Mapping[str, float]) -> None:
    for name, value in _by_name(prior, entries):
        finite_number(f"{type(prior).__name__}'s number for {name!r}", value)

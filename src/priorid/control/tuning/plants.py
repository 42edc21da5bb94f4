"""The linear plants that a tuning must suit: the model and its draws, at each operating point."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Indices, Matrix, Vector
from priorid.errors import PrioridError, SettingError
from priorid.model import Average, Linearization, Model
from priorid.model.continuous import System
from priorid.model.steady import held

_PLACES = (0.0, -1.0, -0.5, 0.5, 1.0)  # From the middle of the operating range to its ends.
_SPREAD, _MARGIN = 1.5, 0.05  # That range: standard deviations, within all but the data's edges.
_FAR = 10.0  # Standard deviations: a rest this far out is that of a model that nearly integrates.
_NEAR_CIRCLE = 1e-3
# In radians a sample. The lowest only tell a loop's sign; a crossover is above SLOWEST.
SLOWEST = 1e-5
_FREQUENCIES = np.append(
    np.geomspace(1e-7, SLOWEST, 12, endpoint=False), np.geomspace(SLOWEST, np.pi, 450)
)


class Plants(NamedTuple):
    """Frequency responses. The first row is the model's own, and its first point the middle one.

    A measurement is made just before the input changes, so a direct effect shows a sample late.
    """

    points: list[Linearization]  # The model's own.
    dt: float
    frequencies: Vector  # Radians a sample.
    responses: Any  # (1 + draws, points, frequencies, outputs, inputs). NaN where a draw failed.
    factors: Any  # (1 + draws, points, frequencies): the product of 1 - p/z over the unstable poles

    @classmethod
    def of(
        cls, points: list[Linearization], draws: list[Model], outputs: Indices, inputs: Indices
    ) -> "Plants":
        """Linearise, and keep the responses from ``inputs`` to ``outputs``."""
        frequencies, dt = _frequencies(points), points[0].channels.dt or 1.0
        z, shape = np.exp(1j * frequencies), (1 + len(draws), len(points), frequencies.size)
        responses = np.full((*shape, outputs.size, inputs.size), np.nan, dtype=complex)
        factors = np.full(shape, np.nan, dtype=complex)
        for row, each in enumerate(progress.track("Linearising the draws", [None, *draws])):
            for column, point in enumerate(points):
                with suppress(PrioridError, np.linalg.LinAlgError, ValueError):
                    point = _like(each, point) if each else point
                    response = point.frequency_response(frequencies / dt)
                    response += point.D * (1 / z - 1)[:, None, None]
                    poles = _marginal_poles(point, outputs, inputs)
                    factors[row, column] = np.prod(1 - poles / z[:, None], axis=1)
                    responses[row, column] = response[:, outputs][:, :, inputs]
        return cls(points, dt, frequencies, responses, factors)

    @property
    def z(self) -> Any:
        """The frequencies, on the unit circle."""
        return np.exp(1j * self.frequencies)

    def only(self, rows: slice, points: slice = slice(None)) -> "Plants":
        """Some of the draws and operating points."""
        responses, factors = self.responses[rows, points].copy(), self.factors[rows, points].copy()
        return self._replace(points=self.points[points], responses=responses, factors=factors)


def operating_points(model: Model, at: Matrix | None) -> list[Linearization]:
    """The rests under the rows of ``at``, or across the range of the training data."""
    u, y = (_levels(scaling) for scaling in (model.channels.u, model.channels.y))
    if at is not None:
        middle = len(at) // 2
        return [model.linearize(row) for row in (at[middle], *at[:middle], *at[middle + 1 :])]
    if _is_linear(model):
        u, y = u[:1], y[:1]
    points: list[Linearization] = []
    for levels in zip(u, y, strict=True):
        with suppress(PrioridError):
            point = _linearised(model, *levels)
            if not points or _is_in_data(point):
                points.append(point)
    if not points:
        raise SettingError("The model fails all over its training range, so it cannot be tuned.")
    return points


def _is_in_data(point: Linearization) -> bool:
    """An input that was applied only briefly may lead to a rest that the model knows nothing of."""
    pairs = (point.u, point.channels.u), (point.y, point.channels.y)
    return all(((own.low <= values) & (values <= own.high)).all() for values, own in pairs)


def _levels(scaling: Any) -> Matrix:
    margin = _MARGIN * (scaling.high - scaling.low)
    levels = scaling.mean + _SPREAD * np.outer(_PLACES, scaling.std)
    return np.clip(levels, scaling.low + margin, scaling.high - margin)


def _is_linear(model: Model) -> bool:
    if isinstance(model, Average):
        return all(map(_is_linear, model.members))
    return bool(getattr(model, "is_linear", False))


def _linearised(model: Model, u: Vector, y: Vector) -> Linearization:
    """At rest under ``u``. A model that has no such rest integrates, and is taken at ``y``."""
    if getattr(model, "is_linear", False):
        with suppress(PrioridError):
            return model.linearize(u, state=model.initial_state(held(model, u, y)))
    with suppress(PrioridError):
        rest = model.linearize(u)
        if (np.abs(model.channels.y.scaled(rest.y)) < _FAR).all():
            return rest
    with suppress(PrioridError):
        return model.linearize(y=y)
    return model.linearize(u, state=model.initial_state(held(model, u, y)))


def _like(draw: Model, point: Linearization) -> Linearization:
    if getattr(draw, "is_linear", False):
        return draw.linearize(point.u, state=np.zeros(draw.state_size))
    return _linearised(draw, point.u, point.y)


def _marginal_poles(point: Linearization, outputs: Indices, inputs: Indices) -> Any:
    """The poles near or outside the unit circle that these channels move and show."""
    poles: Any = point.poles
    if (np.abs(poles) > 1 - _NEAR_CIRCLE).any():
        system = System(point.A, point.B[:, inputs], point.C[outputs], point.D)
        poles = np.linalg.eigvals(system.minimal().A)
    return poles[np.abs(poles) > 1 - _NEAR_CIRCLE]


def _frequencies(points: list[Linearization]) -> Vector:
    """A grid that is also fine enough for the dead time, and for each resonance."""
    parts = [_FREQUENCIES, np.linspace(0, np.pi, 4 * points[0].state.size + 2)[1:]]
    for pole in np.concatenate([point.poles for point in points]):
        width, place = max(abs(1 - abs(pole)), 1e-6), np.angle(pole)
        if width < 0.1 * place and abs(pole) > 0.9:
            parts.append(place + width * np.sinh(np.linspace(-3, 3, 16)))
    frequencies = np.unique(np.concatenate(parts))
    return frequencies[(frequencies > 0) & (frequencies <= np.pi)]

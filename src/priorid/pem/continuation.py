"""How a model goes on in a straight line beyond the levels at which its shape was enforced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from priorid import symbolic
from priorid.arrays import Indices, Matrix, Vector, require_shape
from priorid.compiled import (
    Frame,
    Handle,
    Routine,
    call_map,
    call_step,
    inner,
    map_routine,
    step_routine,
    unpack,
)
from priorid.errors import SettingError
from priorid.model import Linearization
from priorid.storage import Storable
from priorid.symbolic import Expression, joined, picked, times


@dataclass(frozen=True, eq=False)
class Continuation(Storable, kind="pem.continuation"):
    """The tangent of a function f(z) at ``point``, which takes over beyond that point::

        F(z) = f(z - d) + jacobian d,    d = z - point, held between 0 and e direction

    f is a step, with z = (state, u), or a predictor, with z = phi. The entries ``drivers`` of z
    hold values of one signal, and e is the furthest that any of them lies beyond ``point``.
    ``direction`` is how z moves at rest when that signal moves outward by one.

    So F = f until the signal passes the edge, and beyond it the steady states lie on a straight
    line and have the poles of the edge. d is bounded if the signal is, so a model whose outputs
    were bounded stays so.
    """

    point: Vector
    direction: Vector
    jacobian: Matrix
    drivers: Indices

    def __post_init__(self) -> None:
        super().__post_init__()
        size = np.size(self.point)
        require_shape("point", self.point, size)
        require_shape("direction", self.direction, size)
        require_shape("jacobian", self.jacobian, len(self.jacobian), size)
        if self.drivers.ndim != 1 or not np.isin(self.drivers, range(size)).all():
            raise SettingError("drivers must hold positions in a continuation's point.")

    @classmethod
    def at_rest(cls, rest: Linearization, input: int, side: int) -> Self:
        """The tangent of a step at a steady state, upward in an input if ``side`` is 1."""
        size, jacobian = rest.state.size, np.block([[rest.A, rest.B], [rest.C, rest.D]])
        states = np.linalg.solve(np.eye(size) - rest.A, rest.B[:, input])
        direction = np.append(states, np.eye(rest.u.size)[input])

        # The states of a delay line are each a copy of the one before.
        rows, drivers = jacobian[:size], [size + input]
        copies = (np.count_nonzero(rows, axis=1) == 1) & (rows.sum(axis=1) == 1)
        for driver in drivers:
            drivers += np.flatnonzero(copies & (rows[:, driver] == 1)).tolist()
        point = np.append(rest.state, rest.u)
        point[drivers], direction[drivers] = rest.u[input], 1.0
        return cls(point, side * direction, jacobian, np.array(drivers))

    def part(self, rows: Indices, columns: Indices) -> Self:
        """The tangent of these results of f, which depend on these entries of z alone."""
        drivers = np.flatnonzero(np.isin(columns, self.drivers))
        jacobian = self.jacobian[np.ix_(rows, columns)]
        return type(self)(self.point[columns], self.direction[columns], jacobian, drivers)

    @property
    def reach(self) -> float:
        """The signal's level at the edge, with the sign that makes it larger further out."""
        return float((self.point * self.direction)[self.drivers[0]])

    def has_same_direction(self, other: "Continuation") -> bool:
        """Whether both go on in the same signal, and to the same side."""
        own, others = (line.direction[line.drivers].sum() for line in (self, other))
        return np.array_equal(self.drivers, other.drivers) and bool(own == others)

    def slope(self, row: int) -> float:
        """How one result of F moves along ``direction``."""
        return float(self.jacobian[row] @ self.direction)

    def with_slope(self, row: int, slope: float, holders: Indices) -> Self:
        """This line with another slope of one result, which the entries ``holders`` of z hold."""
        direction, jacobian, driver = self.direction.copy(), self.jacobian.copy(), self.drivers[-1]
        slopes = jacobian @ direction
        direction[holders] = slopes[row] = slope
        jacobian[:, driver] += (slopes - jacobian @ direction) * direction[driver]
        return replace(self, direction=direction, jacobian=jacobian)


def continued_map(function: Frame, lines: Sequence[Continuation]) -> Frame:
    """A map that goes on along each of ``lines``."""
    return _continued(_map, function, lines)


def continued_step(function: Frame, lines: Sequence[Continuation]) -> Frame:
    """A step that goes on along each of ``lines``."""
    return _continued(_step, function, lines)


def continued_symbolic_map(
    function: Callable[[Expression], Expression], lines: Sequence[Continuation], z: Expression
) -> Expression:
    """``function`` at ``z``, going on along each of ``lines``."""
    if not lines:
        return function(z)
    line, distance = lines[-1], z - lines[-1].point
    excess = symbolic.fmax(symbolic.mmax(picked(distance * line.direction, line.drivers)), 0)
    low, high = (excess * limit(line.direction, 0.0) for limit in (np.minimum, np.maximum))
    d = symbolic.fmin(symbolic.fmax(distance, low), high)
    return continued_symbolic_map(function, lines[:-1], z - d) + times(line.jacobian, d)


def continued_symbolic_step(
    step: Callable[[Expression, Expression], tuple[Expression, Expression]],
    lines: Sequence[Continuation],
    x: Expression,
    u: Expression,
) -> tuple[Expression, Expression]:
    """The next state and the outputs of ``step``, going on along each of ``lines``."""

    def parted(column: Expression) -> tuple[Expression, Expression]:
        entries = column.elements()
        return joined(*entries[: x.numel()]), joined(*entries[x.numel() :])

    return parted(continued_symbolic_map(lambda z: joined(*step(*parted(z))), lines, joined(x, u)))


def _continued(routine: Routine, function: Frame, lines: Sequence[Continuation]) -> Frame:
    for line in lines:
        scratch = np.empty((3, line.point.size))
        fields = _Line(function, line.point, line.direction, line.jacobian, line.drivers, *scratch)
        function = routine.bind(fields)
    return function


class _Line(NamedTuple):
    function: Handle
    point: Vector
    direction: Vector
    jacobian: Matrix
    drivers: Indices
    z: Vector
    d: Vector
    by_driver: Vector  # Where d is held at e direction, its slope in the driver that gives e.


@inner
def _project(frame: int) -> int:
    """Take d from z. Returns the driver that gives e, or -1 if none is beyond the edge."""
    line = unpack(frame, _Line)
    excess, driver = 0.0, -1
    for i in line.drivers:
        beyond = (line.z[i] - line.point[i]) * line.direction[i]
        if beyond > excess:
            excess, driver = beyond, i
    for i in range(line.z.size if driver >= 0 else 0):
        limit, distance = excess * line.direction[i], line.z[i] - line.point[i]
        line.d[i] = min(max(distance, min(limit, 0.0)), max(limit, 0.0))
        is_held = line.d[i] != distance
        line.by_driver[i] = line.direction[i] * line.direction[driver] * is_held
        line.z[i] = line.z[i] - line.d[i] if is_held else line.point[i]
    return driver


@inner
def _extrapolate(frame: int, driver: int, results: Vector, first: int, jacobian: Matrix) -> None:
    """Add the tangent's part to ``results``, which are those of f from row ``first`` on."""
    line = unpack(frame, _Line)
    for row in range(first, first + results.size):
        tangent, through_excess = line.jacobian[row], 0.0
        for i in range(line.d.size):
            results[row - first] += tangent[i] * line.d[i]
            if jacobian.size and line.d[i] != 0.0:
                if line.by_driver[i] == 0.0:
                    jacobian[row, i] = tangent[i]
                else:
                    through_excess += (tangent[i] - jacobian[row, i]) * line.by_driver[i]
        if jacobian.size:
            jacobian[row, driver] += through_excess


@map_routine
def _map(frame: int, phi: Vector, y: Vector, jacobian: Matrix) -> int:
    line = unpack(frame, _Line)
    for i in range(phi.size):
        line.z[i] = phi[i]
    driver = _project(frame)
    status = call_map(line.function, line.z, y, jacobian)
    if driver >= 0:
        _extrapolate(frame, driver, y, 0, jacobian)
    return status


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    line, size = unpack(frame, _Line), state.size
    for i in range(line.z.size):
        line.z[i] = state[i] if i < size else u[i - size]
    driver = _project(frame)
    status = call_step(line.function, line.z[:size], line.z[size:], y, jacobian)
    for i in range(size):
        state[i] = line.z[i]
    if driver >= 0:
        _extrapolate(frame, driver, state, 0, jacobian)
        _extrapolate(frame, driver, y, size, jacobian)
    return status

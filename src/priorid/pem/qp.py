"""Linearised constraints, and the quadratic program of one step under them.

It is solved as a least-distance problem (Lawson and Hanson, Solving Least Squares Problems, 1974).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorid.arrays import Mask, Matrix, Vector
from priorid.pem.quadratic import Metric

_DEPENDENT = 1e-9
_SLACK = 1e-9
_ROUNDING = 1e-14


class Rows(NamedTuple):
    """values + jacobian step = 0 where ``equal``, and <= 0 elsewhere. Values are of order one."""

    values: Vector
    jacobian: Matrix
    equal: Mask
    labels: tuple[str, ...]  # What the user calls each row. Rows may share a label.

    @classmethod
    def of(cls, label: str, values: Vector, jacobian: Matrix, *, equal: bool = False) -> "Rows":
        """Rows of one kind under one label."""
        return cls(values, jacobian, np.full(len(values), equal), (label,) * len(values))

    @classmethod
    def between(cls, label: str, value: float, gradient: Vector, low: float, high: float) -> "Rows":
        """low <= value <= high, where either end may be infinite and both may be the same."""
        if low == high:
            return cls.of(label, np.array([value - low]), gradient[None], equal=True)
        finite = np.isfinite([low, high])
        values, jacobian = np.array([low - value, value - high]), np.array([-gradient, gradient])
        return cls.of(label, values[finite], jacobian[finite])

    @classmethod
    def joined(cls, parts: Sequence["Rows"], size: int) -> "Rows":
        """All the rows of ``parts``, which have ``size`` columns."""
        if len(parts) == 1:
            return parts[0]
        if not parts:
            return cls(np.empty(0), np.empty((0, size)), np.empty(0, dtype=bool), ())
        values, jacobians, equal, labels = zip(*parts, strict=True)
        names = tuple(label for part in labels for label in part)
        return cls(np.concatenate(values), np.vstack(jacobians), np.concatenate(equal), names)

    @property
    def violations(self) -> Vector:
        """How far each row is from holding."""
        return np.where(self.equal, np.abs(self.values), np.maximum(self.values, 0.0))

    def where(self, kept: Mask) -> "Rows":
        """Some of the rows."""
        labels = tuple(self.labels[row] for row in np.flatnonzero(kept))
        return Rows(self.values[kept], self.jacobian[kept], self.equal[kept], labels)

    def shifted(self, step: Vector) -> "Rows":
        """The rows after ``step``."""
        return self._replace(values=self.values + self.jacobian @ step)


class Step(NamedTuple):
    """The solution of a quadratic program, and the rows that hold it where it is."""

    move: Vector
    active: Mask


def constrained_step(metric: Metric, gradient: Vector, rows: Rows) -> Step | None:
    """Minimise 2 gradient' step + step' H step subject to ``rows``; None if no step meets them.

    In the metric's basis this is the nearest point of a polyhedron to the Newton step. The
    equalities are eliminated, and what is left is solved by an active-set method, so the rows
    hold to rounding error and we know exactly which are active.
    """
    free = metric.newton_step(gradient)
    if not rows.labels:
        return Step(free, rows.equal)
    values, equal = rows.shifted(free).values, rows.equal
    active = equal.copy()
    if not equal.any() and (values <= _ROUNDING).all():
        return Step(free, active)

    normals = rows.jacobian @ metric.basis
    lengths = np.linalg.norm(normals, axis=1)
    lengths[lengths == 0] = 1.0
    normals, distances = normals / lengths[:, None], values / lengths

    point = np.zeros(len(free))
    if equal.any():
        left, sizes, right = np.linalg.svd(normals[equal], full_matrices=False)
        rank = np.count_nonzero(sizes > _DEPENDENT)
        pinned = right[:rank]
        point = -(distances[equal] @ left[:, :rank] / sizes[:rank]) @ pinned
        distances = distances + normals @ point
        normals = normals - normals @ pinned.T @ pinned
    movable = ~equal & (np.linalg.norm(normals, axis=1) > _DEPENDENT)
    if (distances[movable] * lengths[movable] > _ROUNDING).any():
        active[movable] = _touching(normals[movable], distances[movable])
        point += _onto_planes(normals[active & movable], distances[active & movable])

    move = free + metric.basis @ point
    slack = _SLACK * (1 + np.abs(values[active]).max(initial=0.0))
    return Step(move, active) if rows.shifted(move).violations.max() <= slack else None


def row_space(rows: Matrix) -> Matrix:
    """Orthonormal rows that span ``rows``, in which a redundant one counts for nothing."""
    lengths = np.linalg.norm(rows, axis=1)
    if not lengths.any():
        return rows[:0]
    unit = rows[lengths > 0] / lengths[lengths > 0, None]
    _, sizes, directions = np.linalg.svd(unit, full_matrices=False)
    return directions[sizes > _DEPENDENT]


def _onto_planes(normals: Matrix, distances: Vector) -> Vector:
    """The shortest x with distances + normals x = 0."""
    return np.asarray(np.linalg.lstsq(normals, -distances, rcond=1e-13)[0], dtype=float)


def _touching(normals: Matrix, distances: Vector) -> Mask:
    """Which rows are active at the shortest x with distances + normals x <= 0.

    The dual of this least-distance problem is non-negative least squares (Lawson and Hanson).
    """
    from scipy.optimize import nnls

    lengths = np.linalg.norm(normals, axis=1)
    distances = distances / lengths
    system = np.vstack([normals.T / lengths, distances / distances.max()])
    target = np.zeros(len(system))
    target[-1] = 1.0
    try:
        return (
            nnls(system / np.linalg.norm(system, axis=0), target, maxiter=30 * len(lengths))[0] > 0
        )
    except RuntimeError:  # It cycled. The caller finds that the rows do not hold.
        return np.zeros(len(lengths), dtype=bool)

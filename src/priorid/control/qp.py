"""A small dense quadratic programme, by a dual active-set method with a warm start.

    min_x  x'Hx / 2 + g'x + sum_i dist(a_i'x, [low_i, high_i])^2 / (2 softness_i)

A row with no softness is a hard constraint. With H = LL', the dual is a least-squares problem in
multipliers of fixed sign, on the whitened rows L^-1 a_i (Arnstrom, Bemporad and Axehill, 2022).
Each iteration adds or drops one row, and updates the Cholesky factor of their Gram matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import inner
from priorid.control.vectors import add_multiple, dot

# Hard rows give way by this share of their multiplier, so that dependent ones need no special case.
_GIVE = 1e-11
_FEASIBLE = 1e-9
_ITERATIONS_PER_ROW = 4


class Qp(NamedTuple):
    """The problem, its answer ``x``, and the working set: the rows that are held at a bound."""

    hessian: Matrix  # The lower triangle is read, and then overwritten with L.
    gradient: Vector
    rows: Matrix
    low: Vector
    high: Vector
    softness: Vector
    x: Vector
    sides: Vector  # (rows,): 1 for a row held at high, -1 at low, and else 0
    working: Indices
    whitened: Matrix  # (rows, variables): side L^-1 a, for each working row
    gram: Matrix  # The Cholesky factor.
    violations: Vector  # How far the free minimum is beyond each working row's bound.
    multipliers: Vector
    targets: Vector  # The multipliers that hold every working row exactly.

    @classmethod
    def of(cls, rows: Matrix, softness: Vector) -> "Qp":
        """Memory for problems with these constraint rows, which may change."""
        count, size = rows.shape
        low, high, sides, violations, multipliers, targets = np.zeros((6, count))
        gradient, x = np.zeros((2, size))
        working = np.zeros(count, dtype=np.int64), np.zeros_like(rows), np.zeros((count, count))
        problem = np.zeros((size, size)), gradient, rows, low, high, softness
        return cls(*problem, x, sides, *working, violations, multipliers, targets)


@inner
def _solve_lower(lower: Matrix, values: Vector, size: int) -> None:
    for i in range(size):
        values[i] = (values[i] - dot(lower[i], values, i)) / lower[i, i]


@inner
def _solve_upper(lower: Matrix, values: Vector, size: int) -> None:
    for i in range(size - 1, -1, -1):
        values[i] /= lower[i, i]
        add_multiple(values, -values[i], lower[i], i)


@inner
def _extend_factor(lower: Matrix, row: int, least: float) -> None:
    """Turn one more row of a symmetric matrix into that row of its Cholesky factor."""
    own = lower[row]
    _solve_lower(lower, own, row)
    own[row] = np.sqrt(max(own[row] - dot(own, own, row), least))


@inner
def _hold(qp: Qp, count: int, row: int, side: float) -> None:
    """Make ``row`` the working row after the first ``count``."""
    size, own = qp.x.size, qp.whitened[count]
    for i in range(size):
        own[i] = side * qp.rows[row, i]
    _solve_lower(qp.hessian, own, size)
    for other in range(count + 1):
        qp.gram[count, other] = dot(own, qp.whitened[other], size)
    softness = qp.softness[row] + _GIVE * qp.gram[count, count]
    qp.gram[count, count] += softness
    _extend_factor(qp.gram, count, softness)
    bound = qp.high[row] if side > 0 else -qp.low[row]
    qp.violations[count] = -dot(own, qp.gradient, size) - bound
    qp.working[count], qp.sides[row], qp.multipliers[count] = row, side, 0.0


@inner
def _release(qp: Qp, count: int, place: int) -> None:
    """Drop a working row. Givens rotations make the factor triangular again."""
    gram = qp.gram
    qp.sides[qp.working[place]] = 0.0
    for k in range(place, count - 1):
        qp.working[k], qp.violations[k] = qp.working[k + 1], qp.violations[k + 1]
        qp.multipliers[k] = qp.multipliers[k + 1]
        for i in range(qp.x.size):
            qp.whitened[k, i] = qp.whitened[k + 1, i]
        for i in range(k + 2):
            gram[k, i] = gram[k + 1, i]
    for k in range(place, count - 1):
        length = np.sqrt(gram[k, k] ** 2 + gram[k, k + 1] ** 2)
        cos, sin = gram[k, k] / length, gram[k, k + 1] / length
        for i in range(k, count - 1):
            left, right = gram[i, k], gram[i, k + 1]
            gram[i, k], gram[i, k + 1] = cos * left + sin * right, cos * right - sin * left


@inner
def _move_multipliers(qp: Qp, count: int) -> int:
    """Go toward the targets until a multiplier reaches zero. Returns its place, or -1."""
    for k in range(count):
        qp.targets[k] = qp.violations[k]
    _solve_lower(qp.gram, qp.targets, count)
    _solve_upper(qp.gram, qp.targets, count)
    share, blocking = 1.0, -1
    for k in range(count):
        if qp.targets[k] < 0.0:
            reach = qp.multipliers[k] / (qp.multipliers[k] - qp.targets[k])
            if reach <= share:
                share, blocking = reach, k
    for k in range(count):
        qp.multipliers[k] += share * (qp.targets[k] - qp.multipliers[k])
    return blocking


@inner
def _worst_row(qp: Qp, count: int) -> tuple[int, float]:
    """Set x from the multipliers. Returns the row that it breaks most, or -1, and the side."""
    x, size = qp.x, qp.x.size
    for i in range(size):
        x[i] = -qp.gradient[i]
    for k in range(count):
        add_multiple(x, -qp.multipliers[k], qp.whitened[k], size)
    _solve_upper(qp.hessian, x, size)
    worst, side, most = -1, 0.0, _FEASIBLE
    for row in range(qp.sides.size):
        if qp.sides[row] == 0.0:
            value = dot(qp.rows[row], x, size)
            excess = max(value - qp.high[row], qp.low[row] - value)
            if excess > most:
                worst, side, most = row, 1.0 if value > qp.high[row] else -1.0, excess
    return worst, side


@inner
def solve_qp(qp: Qp) -> bool:
    """Write the minimiser to ``qp.x``. False if the iterations ran out first.

    The search starts from the rows that x = 0 touches or breaks, which is a warm start when x is
    a change to the last answer.
    """
    for i in range(qp.x.size):
        _extend_factor(qp.hessian, i, 1e-14 * qp.hessian[i, i])
    _solve_lower(qp.hessian, qp.gradient, qp.x.size)
    count: Any = np.int64(0)  # For a literal 0, Numba would compile each callee twice.
    for row in range(qp.sides.size):
        qp.sides[row] = 0.0
        if min(qp.high[row], -qp.low[row]) <= _FEASIBLE:
            _hold(qp, count, row, 1.0 if qp.high[row] <= _FEASIBLE else -1.0)
            count += 1

    for _ in range(_ITERATIONS_PER_ROW * qp.sides.size + 1):
        blocking = _move_multipliers(qp, count)
        if blocking >= 0:
            _release(qp, count, blocking)
            count -= 1
            continue
        row, side = _worst_row(qp, count)
        if row < 0:
            return True
        _hold(qp, count, row, side)
        count += 1
    _worst_row(qp, count)
    return False

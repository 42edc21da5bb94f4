"""Columns of CasADi's expressions, which stay columns when they are empty or hold one entry."""

from collections.abc import Iterable

from priorid.arrays import Matrix
from priorid.families.grey.expressions import Expression as Expression
from priorid.families.grey.expressions import casadi as casadi


def joined(*parts: Expression) -> Expression:
    """Expressions, numbers and arrays, one below the other."""
    return casadi.vertcat(casadi.SX(0, 1), *parts)


def picked(column: Expression, rows: Iterable[int]) -> Expression:
    """Some entries of a column."""
    entries = column.elements()
    return joined(*(entries[row] for row in rows))


def times(matrix: Matrix, column: Expression) -> Expression:
    """matrix @ column."""
    return casadi.DM(matrix).reshape(matrix.shape) @ column

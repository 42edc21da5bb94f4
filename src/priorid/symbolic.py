"""Columns of CasADi's scalar expressions, in which a model writes its step for export.

Any other name here is CasADi's own, such as ``symbolic.tanh`` or ``symbolic.SX``. CasADi is
optional, and is imported when the first of them is used.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from priorid.arrays import Matrix
from priorid.errors import SettingError

Expression: TypeAlias = Any
"""A ``casadi.SX``."""


@cache
def _casadi() -> Any:
    try:
        import casadi
    except ModuleNotFoundError as error:
        raise SettingError(
            "Fitting a grey box and exporting a model need CasADi, which is not installed. Install "
            'it with: pip install "priorid[export]"'
        ) from error
    return casadi


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(_casadi(), name)


def operation_codes() -> dict[str, int]:
    """CasADi's number for each operation, by a name such as ``OP_ADD``."""
    return {name: code for name, code in vars(_casadi()).items() if name.startswith("OP_")}


def joined(*parts: Expression) -> Expression:
    """Expressions, numbers and arrays, one below the other. A column even if it is empty."""
    return _casadi().vertcat(_casadi().SX(0, 1), *parts)


def picked(column: Expression, rows: Iterable[int]) -> Expression:
    """Some entries of a column."""
    entries = column.elements()
    return joined(*(entries[row] for row in rows))


def times(matrix: Matrix, column: Expression) -> Expression:
    """matrix @ column."""
    return _casadi().DM(matrix).reshape(matrix.shape) @ column


def is_finite(value: Expression) -> Expression:
    """CasADi takes value == value for true, so that test would miss a NaN."""
    return _casadi().fabs(value) <= np.finfo(float).max


def innovations(predicted: Expression, measured: Expression) -> Expression:
    """measured - predicted, or zero where nothing was measured."""
    return _casadi().if_else(is_finite(measured), measured - predicted, 0)

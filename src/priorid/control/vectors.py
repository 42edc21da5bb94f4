"""The loops over vectors that the controller's kernels share."""

from priorid.arrays import Matrix, Vector
from priorid.compiled import inlined, inner, vectorised


@vectorised
def dot(a: Vector, b: Vector, size: int) -> float:
    """The inner product of the first ``size`` entries."""
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@inlined
def add_multiple(target: Vector, factor: float, source: Vector, size: int) -> None:
    """target += factor source, in the first ``size`` entries."""
    for i in range(size):
        target[i] += factor * source[i]


@inlined
def counts(slope: float) -> bool:
    """Most slopes of lags and delays are zero, and those of an average's failed member are NaN."""
    return abs(slope) > 0.0


@inner
def add_outer(matrix: Matrix, factor: float, column: Vector) -> None:
    """matrix += factor column column'."""
    for i in range(column.size):
        if counts(column[i]):
            add_multiple(matrix[i], factor * column[i], column, column.size)


@inner
def transform(symmetric: Matrix, by: Matrix, product: Matrix, column: Vector) -> None:
    """Replace S with J S J'. ``product`` has the shape of J', which is a corner of ``by``."""
    size, joint = product.shape
    for i in range(joint):
        column.fill(0.0)
        for k in range(size):
            if counts(by[i, k]):
                add_multiple(column, by[i, k], symmetric[k], size)
        for k in range(size):
            product[k, i] = column[k]
    symmetric.fill(0.0)
    for i in range(joint):
        for k in range(size):
            if counts(by[i, k]):
                add_multiple(symmetric[i], by[i, k], product[k], i + 1)
        for k in range(i):
            symmetric[k, i] = symmetric[i, k]

"""Autoregressions of one signal, which tell its spectrum and what of it is unforeseeable."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorid.arrays import Vector

_MOST_LAGS, _ROWS_PER_LAG, _MOST_ROWS = 24, 12, 20_000


class Autoregression(NamedTuple):
    """A(q) (x - mean) = e, with the coefficients of 1, 1/q, ... in ``polynomial``."""

    polynomial: Vector
    variance: float
    """That of e."""
    plain_variance: float
    """That of x, over the same rows."""

    @property
    def order(self) -> int:
        return len(self.polynomial) - 1

    @classmethod
    def of(cls, x: Vector, price: float | None = None) -> "Autoregression":
        """By least squares, at the order that minimises N log V + ``price`` for each lag (BIC).

        Rows with a NaN are left out. If few are complete, x counts as white.
        """
        known, lags = x[~np.isnan(x)], min(_MOST_LAGS, len(x) // _ROWS_PER_LAG)
        while lags:
            rows = sliding_window_view(x, lags + 1)[:: 1 + len(x) // _MOST_ROWS, ::-1]
            rows = rows[~np.isnan(rows).any(axis=1)]
            if 2 * len(rows) >= min(known.size, _MOST_ROWS // 2) and len(rows) > 4 * lags:
                break
            lags //= 2
        else:
            variance = float(known.var()) if known.size else 0.0
            return cls(np.ones(1), variance, variance)
        rows = np.roll(rows - rows.mean(axis=0), -1, axis=1) / np.sqrt(len(rows))
        factor: Any = np.linalg.qr(rows, mode="r")
        variances = np.cumsum(factor[::-1, -1] ** 2)[::-1]
        variances += 1e-24 * variances[0] + 1e-300
        price = np.log(len(rows)) if price is None else price
        order = int(np.argmin(len(rows) * np.log(variances) + price * np.arange(lags + 1)))
        weights = np.linalg.lstsq(factor[:order, :order], factor[:order, -1])[0]
        return cls(np.append(1.0, -weights), float(variances[order]), float(variances[0]))


def within(polynomial: Vector, radius: float) -> Vector:
    """A monic polynomial with its roots reflected into the unit circle, and held to ``radius``."""
    roots = np.roots(polynomial)
    sizes = np.maximum(np.abs(roots), 1e-300)
    if sizes.max(initial=0.0) <= radius:
        return polynomial
    return np.poly(roots / sizes * np.minimum(np.minimum(sizes, 1 / sizes), radius)).real.astype(
        float
    )

"""The exact sampled form of a continuous system whose inputs are held, after any dead time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.blas import one_blas_thread

ROUNDING = 1e-9
"""A dead time this close to a whole number of samples is that number."""


def zero_order_hold(systems: NDArray[Any], dead_times: NDArray[Any] | None = None) -> NDArray[Any]:
    """From a stack of [[A, B], [C, D]], with one output and time in samples, to the sampled ones.

    With a dead time for each system, its last input becomes two: u(t - d) and u(t - d - 1),
    where d is the whole part. All may be complex, for derivatives by a complex step.
    """
    n, width = systems.shape[1] - 1, systems.shape[2]
    flow = np.zeros((len(systems), width, width), dtype=systems.dtype)
    flow[:, :n] = systems[:, :n]
    sampled = np.concatenate([_expm(flow)[:, :n], systems[:, n:]], axis=1)
    if dead_times is None:
        return sampled
    # The older input still acts for the first part of each sample.
    fraction = dead_times - np.floor(dead_times.real + ROUNDING)
    newer = sampled[..., -1].copy()
    newer[:, :n] = _expm(flow * (1 - fraction)[:, None, None])[:, :n, -1]
    if fraction[0].real > ROUNDING:
        newer[:, n] = 0.0
    return np.dstack([sampled[..., :-1], newer, sampled[..., -1] - newer])


def _expm(matrices: NDArray[Any]) -> NDArray[Any]:
    from scipy.linalg import expm

    # OpenBLAS solves even a 3 x 3 system on all cores, which takes milliseconds if one is busy.
    with one_blas_thread():
        return expm(matrices)

"""The exact sampled form of a continuous system whose inputs are held, after any dead time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDING = 1e-9
"""A dead time this close to a whole number of samples is that number."""

_SMALL_NORM, _TERMS = 0.125, 10  # The first term left out is below the rounding error.


def zero_order_hold(systems: NDArray[Any], dead_times: NDArray[Any] | None = None) -> NDArray[Any]:
    """From a stack of [[A, B], [C, D]], with one output and time in samples, to the sampled ones.

    With a dead time for each system, its last input becomes two: u(t - d) and u(t - d - 1),
    where d is the whole part. All may be complex, for derivatives by a complex step.
    """
    n, width = systems.shape[1] - 1, systems.shape[2]
    flow = np.zeros((len(systems), width, width), dtype=systems.dtype)
    flow[:, :n] = systems[:, :n]
    if dead_times is None:
        return np.concatenate([_expm(flow)[:, :n], systems[:, n:]], axis=1)
    # The older input still acts for the first part of each sample.
    fraction = dead_times - np.floor(dead_times.real + ROUNDING)
    whole, last_part = _expm(np.array([flow, flow * (1 - fraction)[:, None, None]]))
    sampled = np.concatenate([whole[:, :n], systems[:, n:]], axis=1)
    newer = sampled[..., -1].copy()
    newer[:, :n] = last_part[:, :n, -1]
    if fraction[0].real > ROUNDING:
        newer[:, n] = 0.0
    return np.dstack([sampled[..., :-1], newer, sampled[..., -1] - newer])


@np.errstate(over="ignore", invalid="ignore")
def _expm(matrices: NDArray[Any]) -> NDArray[Any]:
    """Scaling and squaring of Taylor's series (Moler and Van Loan, 2003), for a stack at once.

    It works on exp(M) - I, which keeps the digits of a slow mode beside a fast one.
    """
    norm = float(np.abs(matrices.real).sum(axis=-1).max())
    squarings = max(math.frexp(norm / _SMALL_NORM)[1], 0)
    small, identity = matrices * 0.5**squarings, np.eye(matrices.shape[-1])
    result = small / _TERMS
    for k in range(_TERMS - 1, 0, -1):
        result = (small + small @ result) / k
    for _ in range(squarings):
        result = 2 * result + result @ result
    return result + identity

"""sigma for a Q that is estimated as the paper does, by Mallows's Cp (section 7.3)."""

from dataclasses import replace

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.left_out import spread_rows
from priorid.dwo.local_cubic import LocalCubic
from priorid.dwo.scan import Scan

_TARGETS = 120
_SIGMAS = np.logspace(-4, 0, 9)  # In standard deviations of the values.


def typical_Q(phi: Matrix, values: Vector) -> Matrix:
    """The mean of the local Q over the data."""
    local = LocalCubic(phi, values).Q
    return np.mean([local(target) for target in phi[:: 1 + len(phi) // 30]], axis=0)


def sigma_by_cp(phi: Matrix, values: Vector, prior: FunctionClass) -> float:
    """The sigma whose weights minimise Cp = RSS / s^2 - N + 2 tr H.

    H is the smoother matrix, whose row t holds the weights for the target phi(t). As in Cleveland
    and Devlin (1988), the noise variance is s^2 = RSS / tr (I - H)(I - H)', from the least
    smoothed fit that leaves a fifth of the degrees of freedom. Sums run over a sample of rows.
    """
    rows = spread_rows(len(phi), _TARGETS)
    local, sigmas = LocalCubic(phi, values).Q, _SIGMAS * (np.std(values) or 1.0)
    known = {phi[row].tobytes(): local(phi[row]) for row in rows}
    rss, trace, freedom = np.zeros((3, len(sigmas)))
    for k, sigma in enumerate(progress.track("Choosing sigma by Cp", sigmas.tolist())):
        scan = Scan(phi, values, replace(prior, sigma=sigma), local_Q=lambda x: known[x.tobytes()])
        for row in rows:
            answer, weights = scan.weigh(phi[row])
            rss[k] += (answer.value - values[row]) ** 2
            trace[k] += weights[row]
            freedom[k] += 1 - 2 * weights[row] + answer.squared_weights
    first = min(np.argmax(freedom >= len(rows) / 5), np.argmax(freedom))
    variance = rss[first] / max(freedom[first], 1e-9)
    return float(sigmas[np.argmin(rss + 2 * variance * trace)])

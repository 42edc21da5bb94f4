"""First disturbance models, from which the optimiser descends."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorid.arrays import Matrix, Vector
from priorid.data.autoregression import Autoregression, within
from priorid.data.preparing import interpolated
from priorid.model.machine import RUN_FAILURES
from priorid.pem.disturbance.noise import Disturbance, Noise
from priorid.pem.estimable import Estimable
from priorid.pem.kalman import scaled_matrices, steady_gain

_RADIUS, _MOST_ROWS = 0.98, 20_000
_LOAD_VARIANCES = np.logspace(-8, 2, 6)  # Beside measurement errors of one.
_RESPONSE_STEPS, _STATE_NOISE_SHARE = 20, 1e-6


def from_residuals(noise: Noise, residuals: Matrix) -> Disturbance:
    """An ARMA model of each column, by the two regressions of Hannan and Rissanen (1982)."""
    residuals = interpolated(residuals[:_MOST_ROWS], len(residuals))
    if noise.integrated:
        residuals = np.diff(residuals, axis=0)
    c, d = zip(*(_arma(x[~np.isnan(x)], noise.nc, noise.nd) for x in residuals.T), strict=True)
    return Disturbance.of(noise, np.array(c), np.array(d))


def _arma(x: Vector, nc: int, nd: int) -> tuple[Vector, Vector]:
    depth = max(nc, nd)
    if not depth or len(x) <= 4 * depth:
        return np.zeros(nc), np.zeros(nd)
    x = x - x.mean()
    e = np.convolve(x, Autoregression.of(x, price=0.0).polynomial)[: len(x)]
    past_x, past_e = (sliding_window_view(v[:-1], depth)[:, ::-1] for v in (x, e))
    weights = np.linalg.lstsq(np.hstack([past_e[:, :nc], -past_x[:, :nd]]), x[depth:], 1e-8)[0]
    c, d = (within(np.append(1.0, part), _RADIUS)[1:] for part in np.split(weights, [nc]))
    return c, d


def loads(noise: Noise, core: Estimable, state: Vector) -> Iterator[Disturbance]:
    """Loads of several sizes at an undelayed plant's input, with Kalman gains near ``state``."""
    size, scale = state.size, core.state_scale
    outputs, order = len(core.outputs), noise.order
    try:
        a, b, c = scaled_matrices(core, state)
    except RUN_FAILURES:
        return

    # Each output's load acts through the inputs that move that output most.
    moved = b
    for _ in range(_RESPONSE_STEPS):
        moved = a @ moved + b
    load = b @ (c @ moved).T
    load /= np.linalg.norm(load, axis=0) + 1e-300

    theta = np.zeros(outputs * (noise.nd + size + outputs * order))
    theta[: outputs * noise.nd : noise.nd or 1] = -0.5
    ones = np.ones(size + outputs * order)
    update = Disturbance(noise, theta, np.ones(outputs), load, ones).update.matrix[:, :-outputs]
    joint = np.hstack([np.pad(a, [(0, outputs * order), (0, 0)]), update])
    driven = np.zeros((len(joint), outputs))
    driven[size + order * np.arange(outputs * bool(order)), np.arange(outputs * bool(order))] = 1.0
    if not order:
        driven = load
    seen = np.pad(c, [(0, 0), (0, outputs * order)])
    for variance in _LOAD_VARIANCES:
        with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
            process = variance * (driven @ driven.T + _STATE_NOISE_SHARE * np.diag(ones))
            gain = steady_gain(joint, seen, process)
            sizes = np.linalg.norm(gain, axis=1)
            sizes[:size] = sizes[:size].max()
            sizes[size:] = sizes[size:].max(initial=0.0)
            if np.isfinite(gain).all() and (sizes > 0).all():
                values = np.append(theta[: outputs * noise.nd], gain / sizes[:, None])
                units = np.append(scale, ones[size:])
                yield Disturbance(
                    noise, values, np.ones(outputs), load * scale[:, None], sizes * units
                )

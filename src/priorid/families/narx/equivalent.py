"""The ARX model that runs free as a given linear model does, for uses that need measured lags."""

from dataclasses import replace

import numpy as np

from priorid.arrays import Vector
from priorid.data import Data, Lags
from priorid.data.autoregression import Autoregression, within
from priorid.families.narx.arx import ArxModel
from priorid.pem.narx.base import every_feature
from priorid.pem.parametric import ParametricModel

_RADIUS = 0.97


def equivalent_arx(model: ParametricModel, data: Data) -> ArxModel:
    """L A y = L B u + constant, where B / A is the transfer function of ``model``.

    The stable factor L cancels. It whitens the equation's errors on ``data``, so that noise in the
    measured lags throws neither a prediction nor the start of a run.
    """
    channels, outputs = model.channels, len(model.outputs)
    equations = [_whitened(*_polynomials(model, j), data, model, j) for j in range(outputs)]
    used = [
        np.concatenate([np.flatnonzero(b[i]) for _, b, _ in equations])
        for i in range(len(model.inputs))
    ]
    nk = tuple(int(lags.min()) if lags.size else 1 for lags in used)
    nb = tuple(
        int(lags.max()) + 1 - k if lags.size else 1 for lags, k in zip(used, nk, strict=True)
    )
    lags = Lags(tuple(max(len(a) - 1, 1) for a, *_ in equations), nb, nk)
    coefficients = np.zeros((outputs, 1 + lags.size))
    for j, (a, b, constant) in enumerate(equations):
        coefficients[j, 0] = constant
        for column, (channel, lag) in enumerate(lags.terms, 1):
            own = -a * (channel == j) if channel < outputs else b[channel - outputs]
            coefficients[j, column] = own[lag] if lag < len(own) else 0.0
    return ArxModel(channels, lags, every_feature(channels, lags), True, theta=coefficients.ravel())


def _polynomials(model: ParametricModel, output: int) -> tuple[Vector, list[Vector]]:
    """A, and B of each input, for scaled signals."""
    core, channels = replace(model, continuations=()).undelayed, model.channels
    linear = core.linearize(state=np.zeros(core.state_size))
    seen = linear.C[output] != 0
    for _ in range(core.state_size):  # The states that reach this output.
        seen |= (linear.A[seen] != 0).any(axis=0)
    a, c = linear.A[np.ix_(seen, seen)], linear.C[output, seen]
    denominator = np.atleast_1d(np.poly(a) if a.size else 1.0).real
    numerators = [np.zeros(model.dead_time + len(denominator)) for _ in model.inputs]
    for (i, delay), b, d in zip(model.taps(), linear.B[seen].T, linear.D[output], strict=True):
        # The Markov parameters keep the digits that a difference of two polynomials would lose.
        impulse = [d, *(c @ np.linalg.matrix_power(a, k) @ b for k in range(len(a)))]
        own = np.convolve(denominator, impulse)[: len(denominator)]
        numerators[i][delay : delay + len(own)] += own * channels.u.std[i] / channels.y.std[output]
    return denominator, numerators


def _whitened(
    a: Vector, b: list[Vector], data: Data, model: ParametricModel, output: int
) -> tuple[Vector, list[Vector], float]:
    parts = []
    for part in data.experiments:
        y, u = model.channels.y.scaled(part.y)[:, output], model.channels.u.scaled(part.u)
        errors = np.convolve(y, a)[: len(y)]
        for column, own in zip(u.T, b, strict=True):
            errors -= np.convolve(column, own)[: len(y)]
        errors[: max(map(len, b)) - 1] = np.nan
        parts.append(errors)
    errors = np.concatenate(parts)
    white = within(Autoregression.of(errors).polynomial, _RADIUS)
    level = 0.0 if np.isnan(errors).all() else float(np.nanmean(errors))
    return np.convolve(a, white), [np.convolve(own, white) for own in b], level * white.sum()

"""What is not known about the plant, and how much of it a test would reveal.

Each output of the plant is taken to be the model's free run, plus f(t)' w, plus a disturbance. The
weights w are standard normal, given the data so far. The features f are of two kinds:

- How far each draw's run is from the model's. They span the covariance of the parameters.
- Smooth random functions of the inputs and of the model's own outputs, through a lag. They stand
  for what the structure cannot express, and are large where the data is thin.

A test whose whitened features are the rows of F leaves w with the covariance (I + F'F)^-1. The mean
squared error under typical inputs is then tr M (I + F'F)^-1, where M is the mean of f f' there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Tensor, Vector
from priorid.data.autoregression import Autoregression
from priorid.planning.record import Stretch, spread_of_errors
from priorid.planning.time_scales import TimeScales

_FUNCTIONS = 64
_STRUCTURAL = 0.3  # Their size before any data, in spreads of the output under typical inputs.
_WAVENUMBERS = 0.5, 4.0  # Radians over half the range of a signal.
_LEAST_NOISE = 2e-3  # In spreads of the output.
_FARTHEST = 2.0  # Spreads, beyond which a draw is merely far off.


class Scales(NamedTuple):
    """The middle and half the range of the inputs, and of the outputs under typical inputs."""

    u_middle: Vector
    u_reach: Vector
    y_middle: Vector
    y_reach: Vector

    @property
    def spread(self) -> Vector:
        """The standard deviation of outputs that cover their range evenly."""
        return self.y_reach / np.sqrt(3)


class Past(NamedTuple):
    """The last ticks before some rows: the inputs and the model's outputs, and the lags' state."""

    signals: Matrix
    lagged: Vector


class ModelUncertainty:
    """The features of any run, in spreads of each output, given the ``record`` so far."""

    def __init__(
        self, timing: TimeScales, scales: Scales, record: list[Stretch], rng: np.random.Generator
    ) -> None:
        self._pace, self._scales = timing, scales
        inputs, outputs = len(scales.u_middle), len(scales.y_middle)
        # Each function is of a few of: the delayed inputs, the outputs, and the outputs earlier.
        self._sources = np.r_[: inputs + outputs, inputs : inputs + outputs]
        earlier = np.full(outputs, round(timing.rise / 2) + 1)
        self._lags = np.concatenate([timing.delays, np.zeros(outputs, int), earlier])
        picks = rng.random((len(self._lags), _FUNCTIONS)).argsort(axis=0)
        directions = rng.normal(size=picks.shape) * (picks <= rng.integers(3, size=_FUNCTIONS))
        wavenumbers = np.geomspace(*_WAVENUMBERS, _FUNCTIONS)
        self._waves = directions / np.linalg.norm(directions, axis=0) * wavenumbers
        self._phases = rng.uniform(0, 2 * np.pi, _FUNCTIONS)
        self._sizes = _STRUCTURAL * np.sqrt(2) / wavenumbers / np.linalg.norm(1 / wavenumbers)
        self._is_lagged = (self._waves[:inputs] != 0).any(axis=0) | (rng.random(_FUNCTIONS) < 0.5)
        self._pole = float(np.exp(-1 / timing.rise))

        errors = [timing.by_tick(each.errors, 0) for each in record]
        joined = np.vstack([np.vstack([each, np.full(outputs, np.nan)]) for each in errors])
        self.noise = spread_of_errors(record)
        u, y = np.vstack([each.u for each in record]), np.vstack([each.y for each in record])
        self.seen_u, self.seen_y = (u.min(axis=0), u.max(axis=0)), (y.min(axis=0), y.max(axis=0))
        self._filters = [
            _whitener(column / spread, noise / spread / np.sqrt(timing.tick))
            for column, spread, noise in zip(joined.T, scales.spread, self.noise, strict=True)
        ]
        self.memory = max(map(len, self._filters)) - 1
        """How many earlier ticks the whitening of a row needs."""

        known = np.tile(np.eye(_FUNCTIONS), (outputs, 1, 1))
        for each in record:
            if len(each.u) >= timing.tick:
                past = self.at_rest(each.u[0], each.y[0])
                values = self._functions(each.u[None], each.y[None], past)[0][:, None]
                is_measured = timing.by_tick(1.0 * ~np.isnan(each.errors), 0).T[..., None]
                rows = self.whitened(np.repeat(values, outputs, axis=1))[0] * np.sqrt(is_measured)
                known += rows.mT @ rows
        self._unknown = np.linalg.inv(np.linalg.cholesky(known)).mT

    def at_rest(self, u: Vector, y: Vector) -> Past:
        """The past of a plant that rests."""
        signals = np.tile(self._scaled(u, y), (self._lags.max(), 1))
        return Past(signals, self._waves_at(signals[0, self._sources])[self._is_lagged])

    def features(self, u: Tensor, y: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Of an ensemble's runs: (trials, outputs, ticks, features), and the first trial's end."""
        scales = self._scales
        far = (1 + _FARTHEST) * scales.y_reach
        own = np.clip(y[..., 0], scales.y_middle - far, scales.y_middle + far)
        own = np.where(np.isnan(own), scales.y_middle, own)
        functions, past = self._functions(u, own, past)
        gaps = (y[..., 1:] - own[..., None]) / scales.spread[:, None]
        gaps = np.clip(np.where(np.isnan(gaps), _FARTHEST, gaps), -_FARTHEST, _FARTHEST)
        gaps = self._pace.by_tick(gaps).swapaxes(1, 2) / np.sqrt(max(gaps.shape[-1], 1))
        return np.concatenate([functions[:, None] @ self._unknown, gaps], axis=-1), past

    def structural(self, features: Tensor) -> Tensor:
        """The deviation of what the draws do not span, in the user's units, by tick and output."""
        own = features[..., :_FUNCTIONS]
        return np.sqrt(np.einsum("cjtf,cjtf->ctj", own, own)) * self._scales.spread

    def whitened(self, features: Tensor, before: Tensor | None = None) -> Tensor:
        """``features`` over the disturbance. ``before`` has those of the last ``memory`` ticks."""
        from scipy.signal import oaconvolve

        shape = (*features.shape[:2], self.memory, features.shape[-1])
        padded = np.concatenate(
            [np.broadcast_to(features[:, :, :1] if before is None else before, shape), features], 2
        )
        ticks, rows = features.shape[2], np.empty_like(features)
        for j, taps in enumerate(self._filters):
            own = padded[:, j, self.memory + 1 - len(taps) :]
            if len(taps) > 3 and ticks <= 256:  # As a product of matrices it is quickest.
                band = sum(c * np.eye(ticks, own.shape[1], k) for k, c in enumerate(taps[::-1]))
                rows[:, j] = band @ own
            elif len(taps) > 3:
                rows[:, j] = oaconvolve(own, taps[None, :, None], "valid", axes=1)
            else:
                rows[:, j] = sum(c * own[:, k : k + ticks] for k, c in enumerate(taps[::-1]))
        return rows

    def _scaled(self, u: Vector, y: Vector) -> Vector:
        s = self._scales
        return np.concatenate([(u - s.u_middle) / s.u_reach, (y - s.y_middle) / s.y_reach], -1)

    def _waves_at(self, points: Vector) -> Vector:
        angles: NDArray[np.float32] = (points @ self._waves + self._phases).astype(np.float32)
        return self._sizes * np.cos(angles)  # Single precision is many times as fast.

    def _functions(self, u: Tensor, y: Tensor, past: Past) -> tuple[Tensor, Past]:
        from scipy.signal import lfilter

        now, depth, pole = self._pace.by_tick(self._scaled(u, y)), len(past.signals), self._pole
        signals = np.concatenate([np.tile(past.signals, (len(u), 1, 1)), now], axis=1)
        rows = depth + np.arange(now.shape[1])[:, None] - self._lags
        values = self._waves_at(signals[:, rows, self._sources])
        state = np.tile(pole * past.lagged, (len(u), 1, 1))
        lagged = lfilter([1 - pole], [1, -pole], values[..., self._is_lagged], 1, state)[0]
        values[..., self._is_lagged] = lagged
        return values, Past(signals[0, -depth:], lagged[0, -1])


class Accuracy(NamedTuple):
    """The error under typical inputs, for any information F'F. M is ``root @ root.T``."""

    root: Tensor  # (outputs, features, features)

    @classmethod
    def of(cls, features: Tensor, weights: Matrix) -> "Accuracy":
        """From the features of typical runs, with a weight for each trial and tick."""
        weighted = features * np.sqrt(weights / weights.sum())[:, None, :, None]
        rows = weighted.swapaxes(0, 1).reshape(features.shape[1], -1, features.shape[-1])
        sizes, directions = np.linalg.eigh(rows.mT @ rows)
        return cls(directions * np.sqrt(np.maximum(sizes, 0.0))[:, None])

    def errors(self, information: Tensor) -> Vector:
        """The RMS error of each output, in its spreads."""
        solved = np.linalg.solve(np.eye(self.root.shape[1]) + information, self.root)
        return np.sqrt(np.maximum(np.sum(self.root * solved, axis=(1, 2)), 0.0))

    def with_each(self, information: Tensor, rows: Tensor) -> Vector:
        """The sum of :meth:`errors` once each trial's whitened ``rows`` are added."""
        factor = np.linalg.inv(np.linalg.cholesky(np.eye(self.root.shape[1]) + information))
        root, rows = factor @ self.root, rows @ factor.mT
        seen = rows @ root
        gram = np.eye(rows.shape[2]) + rows @ rows.mT
        gained = np.sum(np.linalg.inv(gram) * (seen @ seen.mT), axis=(2, 3))
        return np.sqrt(np.maximum(np.sum(root**2, axis=(1, 2)) - gained, 0.0)).sum(axis=1)


def _whitener(errors: Vector, if_white: float) -> Vector:
    """The filter that leaves these errors white with variance one."""
    found = Autoregression.of(errors)
    deviation = np.sqrt(found.variance) or if_white
    return found.polynomial / max(deviation, _LEAST_NOISE * np.abs(found.polynomial.sum()), 1e-5)

"""Q, sigma, delta and Delta for one output, by gradient descent on blocked cross-validation.

The loss is the log of the mean squared error at rows that are each left out together with their
neighbours in time. A Gaussian prior pulls Q toward a round one, and weighs less the more data
there is.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.dwo.function_class import LEAST_SIGMA, FunctionClass
from priorid.dwo.index import Index
from priorid.dwo.left_out import LeftOut
from priorid.dwo.settings import Stated
from priorid.dwo.solver.certificate import Answer
from priorid.dwo.tuning.family import SIZES, Family, Point

Shape = Literal["round", "diagonal", "full"]

# A query costs in proportion to its support times the regressors, and more rows gain little.
_MOST_SUPPORT, _MOST_WORK, _LEAST_SUPPORT = 150, 600, 40
_MOST_ROWS = 12_000
_BATCH = 200
_STEPS: dict[Shape, int] = {"round": 18, "diagonal": 9, "full": 18}
_RATE = 0.3
_WHITENINGS = (0.0, 0.5, 1.0)
# Precisions of the prior. Errors near in time are alike, so four rows count as one.
_PRIOR_ON_LENGTHS, _PRIOR_ON_MIXING, _ROWS_PER_ERROR = 1.0, 8.0, 4


class ClassLearner:
    """Learns the open parts of ``stated`` from the rows ``phi`` and their ``values``.

    ``reach`` is how many rows on either side of a target to leave out.
    """

    def __init__(
        self, phi: Matrix, values: Vector, stated: Stated, reach: int, output_std: float
    ) -> None:
        self._stride = -(-len(phi) // _MOST_ROWS)
        self._phi, self._values = (
            np.ascontiguousarray(phi[:: self._stride]),
            values[:: self._stride],
        )
        self._stated, self._reach = stated, -(-reach // self._stride)
        self._family, self._least_sigma = Family(self._phi, stated), LEAST_SIGMA * output_std
        self._rng = np.random.default_rng(0)
        self._batch_size = int(np.clip(len(self._phi) // 16, _BATCH, 2 * _BATCH))
        self._support = float(np.clip(_MOST_WORK / phi.shape[1], _LEAST_SUPPORT, _MOST_SUPPORT))
        sigma = stated.sigma or max(float(np.sqrt(np.mean(self._values**2))), self._least_sigma)
        if stated.Q is None:
            rows = self._batch(self._batch_size * 3 // 4)
            starts = (self._scaled_start(self._family.start(p, sigma), rows) for p in _WHITENINGS)
            self._point = min(starts, key=lambda start: start[0])[1]
            return
        self._point = self._family.start(0.0, sigma)
        for _ in range(3):
            self._point = self._with_sigma(self._point, *self._left_out(self._point)[1:])

    def learn(self, shape: Shape) -> FunctionClass:
        """Go on from the last result, with Q free to take this shape."""
        point, size = self._point, len(self._point.basis)
        first, second = np.zeros((2, len(point.logs) + size * size))
        for step in range(1, _STEPS[shape] + 1):
            left_out, answers, errors = self._left_out(point, with_slopes=True)
            errors = np.nan_to_num(errors)
            slopes = left_out.slopes(2 * errors / (errors @ errors + 1e-300))
            gradient = self._with_prior(point, *self._family.gradient(point, slopes), shape)

            # Adam, since the loss has kinks and each batch is a sample.
            first, second = 0.7 * first + 0.3 * gradient, 0.9 * second + 0.1 * gradient**2
            direction = first / (1 - 0.7**step) / (np.sqrt(second / (1 - 0.9**step)) + 1e-4)
            point = self._moved(point, -direction * _RATE * (1 - step / (_STEPS[shape] + 4)))
            if self._stated.Q is not None:
                point = self._with_sigma(point, answers, errors)
            point = self._thinned(point, _mean(answers.support))
        self._point = point
        return self.result()

    def result(self) -> FunctionClass:
        """The class so far, with sigma and the support measured on more rows."""
        _, answers, errors = self._left_out(self._point, self._batch(2 * _BATCH))
        point = self._with_sigma(self._point, answers, errors)
        # All the rows lie denser than those that we learned from.
        return self._family.member(self._thinned(point, _mean(answers.support) * self._stride**0.6))

    def _scaled_start(self, point: Point, rows: Indices) -> tuple[float, Point]:
        """The best of a few scales of Q, from a handful of weights up, and its loss."""
        best, point = (np.inf, point), point.scaled(8.0)
        for _ in range(7):
            _, answers, errors = self._left_out(point, rows)
            support = _mean(answers.support)
            # With hardly a weight there would be no gradient to follow.
            if support >= min(4, len(self._phi) / 8):
                loss = _mean(errors**2) / (1e-9 + np.mean(~np.isnan(errors)) ** 4)
                best = min(best, (loss, self._thinned(point, support)), key=lambda pair: pair[0])
            if support > min(self._support, len(self._phi) / 3) / 1.5:
                break
            point = point.scaled(-2.0)
        return best

    def _batch(self, count: int) -> Indices:
        """Rows from all over the record."""
        count = min(count, len(self._phi))
        return ((np.arange(count) + self._rng.random()) * len(self._phi) / count).astype(np.int64)

    def _left_out(
        self, point: Point, rows: Indices | None = None, with_slopes: bool = False
    ) -> tuple[LeftOut, Answer, Vector]:
        rows = self._batch(self._batch_size) if rows is None else rows
        index = Index.of(self._phi, self._values, self._family.member(point))
        left_out = LeftOut(index, self._phi, rows, self._reach, with_slopes=with_slopes)
        return left_out, left_out.answers, left_out.answers.value - self._values[rows]

    def _with_prior(self, point: Point, by_logs: Vector, by_mixing: Matrix, shape: Shape) -> Vector:
        weight, lengths = 2 / max(len(self._phi) / _ROWS_PER_ERROR, 1.0), point.logs[SIZES:]
        by_lengths = by_logs[SIZES:] + weight * _PRIOR_ON_LENGTHS * (lengths - lengths.mean())
        by_mixing = (by_mixing + weight * _PRIOR_ON_MIXING * point.mixing) * (shape == "full")
        return np.r_[by_logs[:SIZES], by_lengths * (shape != "round"), by_mixing.ravel()]

    def _moved(self, point: Point, move: Vector) -> Point:
        count, lengths = len(point.logs), np.exp(point.logs[SIZES:])
        logs = np.clip(point.logs + np.r_[2 * move[:SIZES], move[SIZES:count]], -20, 20)
        typical = np.sqrt(np.mean(lengths**2) / len(lengths))
        mixing = point.mixing + 0.5 * typical * move[count:].reshape(point.mixing.shape)
        return replace(point, logs=logs, mixing=mixing)

    def _thinned(self, point: Point, support: float) -> Point:
        """Raise Q, if it is ours to choose, where the support is too large."""
        if self._stated.Q is None and support > self._support:
            return point.scaled(np.log(support / self._support))
        return point

    def _with_sigma(self, point: Point, answers: Answer, errors: Vector) -> Point:
        sigma = self._stated.sigma or left_out_sigma(answers, errors, self._least_sigma)
        return replace(point, sigma=sigma)


def left_out_sigma(answers: Answer, errors: Vector, least: float) -> float:
    """A left-out error has variance sigma^2 (1 + |w|^2), plus a bias that would count as noise.

    So only the half of the targets with the smaller bound on the bias are used.
    """
    known = ~np.isnan(answers.value)
    if not known.any():
        return least
    calm = answers.bias <= np.median(answers.bias[known]) * (1 + 1e-9)
    return max(float(np.sqrt(np.mean((errors**2 / (1 + answers.squared_weights))[calm]))), least)


def _mean(values: Vector) -> float:
    """Without the targets that could not be reached; 0 if none could."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else 0.0

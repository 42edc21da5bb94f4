"""What linear regressions on past samples say about an experiment, before any model is fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from priorid.arrays import Indices, Matrix, Vector
from priorid.data.channels import Scaling
from priorid.data.dataset import Data, true_runs
from priorid.data.lags import Lags

_MOST_LAGS = 100
_OUTPUT_LAGS = 10  # Enough to whiten noise on the output, which would bias the input's lags.
_BLOCKS, _BLOCK_ROWS = 10, 3_000


@dataclass(frozen=True)
class Moments:
    """The covariance of y(t - i) and u(t - j), in standard deviations, over ``rows`` samples."""

    covariance: Matrix
    rows: int
    y: list[Indices]  # For each output, the places of its lags 0, 1, ...
    u: list[Indices]

    @classmethod
    def of(cls, data: Data) -> "Moments | None":
        """As many lags as ``data`` supports, or None if it is too short for any."""
        ny, nu = len(data.outputs), len(data.inputs)
        data, depth = _excerpt(data), min(_MOST_LAGS, 600 // (nu + ny))
        while depth >= 2:
            na = min(_OUTPUT_LAGS, depth // 2 + 1)
            lags = Lags((na,) * ny, (depth + 1,) * nu, (0,) * nu)
            if _complete(data, depth) >= 4 * lags.size:
                break
            depth = depth * 4 // 5
        else:
            return None
        phi, now, *_ = lags.build(data)
        table = np.hstack([now, phi])
        table = Scaling.of(table).scaled(table)
        table -= table.mean(axis=0)
        covariance = table.T @ table / len(table) + 1e-10 * np.eye(table.shape[1])
        y = [np.r_[i, ny + i * na + np.arange(na)] for i in range(ny)]
        u = [ny * (na + 1) + j * (depth + 1) + np.arange(depth + 1) for j in range(nu)]
        return cls(covariance, len(table), y, u)

    @property
    def depth(self) -> int:
        """The longest lag of an input."""
        return len(self.u[0]) - 1

    def excitation_order(self, input: int) -> int:
        """The rank of the input's covariance over its lags: 2 for each sinusoid in it."""
        spectrum = np.linalg.eigvalsh(self._given(self.u[input], []))
        return int(np.count_nonzero(spectrum > max(1e-5 * spectrum[-1], 1e-8)))

    def shared_variance(self, input: int) -> float:
        """The share of an input's variance that the other inputs explain."""
        others = [lags[:1] for j, lags in enumerate(self.u) if j != input]
        left, whole = (self._given(self.u[input][:1], known).item() for known in (others, []))
        return 1 - left / whole

    def granger_causes(self, output: int, input: int) -> bool:
        """Whether the output's past predicts the input beyond the inputs' own past (Granger)."""
        return self._helps(self.y[output][1:], self.u[input][0], [u[1:] for u in self.u], 0.03)

    def opposes(self, output: int, input: int) -> bool:
        """Whether input and output move together within a sample, against the plant's response.

        A controller that acts at once does this. A plant without delay moves its output the same
        way as it does later.
        """
        y, u = self.y[output], self.u[input]
        known = [y[1:], u[1:], *(lags for lags in self.u if lags is not u)]
        if not self._helps(u[:1], y[0], known, 0.0):
            return False
        later = 1.0
        if delay := self.delay(output, input, least=1):
            if not self._helps(u[delay : delay + 1], y[0], [y[1:], u[:1]], 0.0):
                return False
            later = self._given(np.r_[y[0], u[delay]], [y[1:]])[0, 1]
        return bool(self._given(np.r_[y[0], u[0]], known)[0, 1] * later < 0)

    def least_delay(self, input: int) -> int:
        """1 if a loop moves the input at once with an output, which would pass for no delay."""
        return int(any(self.opposes(output, input) for output in range(len(self.y))))

    def delay(self, output: int, input: int, least: int = 0) -> int | None:
        """The first lag of the run of input lags that predicts the output best, by BIC.

        The output's own past and the other inputs are in every candidate. None if no run helps.
        """
        others = [lags for j, lags in enumerate(self.u) if j != input]
        places = np.r_[self.u[input][least:], self.y[output][0]]
        covariance = self._given(places, [self.y[output][1:], *others])
        spare = self.rows - len(self.y[output]) - sum(map(len, others))
        price = np.log(self.rows)
        best, delay = spare * np.log(covariance[-1, -1] + 1e-8) - price, None
        for first in range(len(places) - 1):
            # One factorisation gives the residual variance of every run from this lag on.
            factor = np.linalg.cholesky(covariance[first:, first:])
            left = np.cumsum(factor[-1, ::-1] ** 2)[-2::-1]
            score = np.min(spare * np.log(left + 1e-8) + price * np.arange(1, len(left) + 1))
            if score < best:
                best, delay = score, least + first
        return delay

    def _helps(self, added: Indices, target: int, known: list[Indices], share: float) -> bool:
        """Whether ``added`` explains more than ``share`` of what ``known`` leaves (F-test)."""
        alone, helped = (self._given(np.r_[target], k).item() for k in (known, [*known, added]))
        spare = self.rows - len(added) - sum(map(len, known)) - 1
        chance = fdtrc(len(added), spare, max(alone / helped - 1, 0) * spare / len(added))
        return bool(alone > 1e-6 and helped < (1 - share) * alone and chance < 1e-3)

    def _given(self, places: Indices, known: list[Indices]) -> Matrix:
        """The covariance of ``places`` that is left after regressing on ``known``."""
        order = np.concatenate([*known, places])
        factor = np.linalg.cholesky(self.covariance[np.ix_(order, order)])
        corner = factor[-len(places) :, -len(places) :]
        return corner @ corner.T


def repeats(signal: Vector) -> bool:
    """Whether a signal is periodic, as one that was planned is and one from a loop is not."""
    signal = signal[~np.isnan(signal)][: 1 << 18]
    signal = (signal - signal.mean()) / (np.ptp(signal) or 1.0)
    size = len(signal)
    lagged = np.fft.irfft(np.abs(np.fft.rfft(signal, 2 * size)) ** 2)[: size * 3 // 4]
    shift = int(
        (lagged * np.maximum.accumulate(lagged < 0) / (size - np.arange(len(lagged)))).argmax()
    )
    return shift > 0 and np.std(signal[shift:] - signal[:-shift]) < 0.05 * signal.std()


def _excerpt(data: Data) -> Data:
    """Blocks from all over a long log, which tell as much as the whole of it."""
    if len(data) <= _BLOCKS * _BLOCK_ROWS:
        return data
    blocks = [
        part[start : start + _BLOCK_ROWS]
        for part in data.experiments
        for start in range(0, len(part), _BLOCK_ROWS)
    ]
    return Data.concat(blocks[:: max(len(data) // (_BLOCKS * _BLOCK_ROWS), 1)])


def _complete(data: Data, depth: int) -> int:
    """How many samples have no missing value among them and the ``depth`` before."""
    count = 0
    for part in data.experiments:
        known = ~np.isnan(np.hstack([part.u, part.y])).any(axis=1)
        count += sum(max(stop - start - depth, 0) for start, stop in true_runs(known))
    return count

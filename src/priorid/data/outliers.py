"""Additive outliers in an output, alone or in short runs.

With A(q) y = B(q) u + e, an error d in the readings adds A(q) d to the residuals. Suspect readings
are treated as unknown, and estimated by least squares. A run of them is kept as outliers if that
removes most of the residuals around it, and far more than noise would. The regression is then
fitted to the mended readings, which shows smaller outliers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import maximum_filter1d, median_filter

from priorid.arrays import Indices, Mask, Matrix, Vector

_LONGEST_RUN, _LONGEST_AT_AN_END = 10, 3
_WINDOW = 25  # Of running medians, which then ignore such a run.
_FEWEST_ROWS, _BLOCK_ROWS = 15, 20_000
_OUTPUT_LAGS, _INPUT_LAGS, _LONGEST_DELAY = 8, 5, 200
_ROUNDS = 8
_SUSPECT, _SURE = 3.0, 4.5  # In noise deviations.
_LEAST_NOISE = 5e-3  # Of the signal's spread. Smaller errors in clean data are the regression's.
_LARGE = 5.0  # Spreads: more than the signal's whole range, which is about four.
_FARTHEST = 1e8  # Spreads. Beyond this, rounding would hide the other readings.
_NORMAL = 1.4826  # A normal deviation over its median absolute value.


def outlying_rows(u: Matrix, y: Vector) -> Mask:
    """The rows of one experiment's output that are outliers. Missing readings are skipped."""
    outliers, known = np.zeros(len(y), dtype=bool), np.flatnonzero(~np.isnan(y))
    if len(known) < _FEWEST_ROWS:
        return outliers
    # A repeated value says nothing of the noise: it is rest, a hold, a limit or one quantum.
    firsts, least = np.flatnonzero(np.diff(y[known], prepend=np.nan) != 0), 0.0
    if len(firsts) < _FEWEST_ROWS:  # The noise is unknown, so only a gross error can be told.
        firsts, least = np.arange(len(known)), _LARGE
    found = []
    for rows in np.array_split(known[firsts], -(-len(firsts) // _BLOCK_ROWS)):
        start, errors = max(rows[0] - _LONGEST_DELAY, 0), np.zeros(len(rows))
        if (y[rows] != y[rows[0]]).any():
            errors = _Block(u[start : rows[-1] + 1], y[rows], rows - start).errors()
        found.append(np.abs(errors) > least)
    holds = np.diff(firsts, append=len(known))
    is_short = holds <= max(_LONGEST_RUN, _median(holds))
    is_short[[0, -1]] = holds[[0, -1]] <= _LONGEST_AT_AN_END
    outliers[known] = np.repeat(np.concatenate(found) & is_short, holds)
    return outliers


class _Fit(NamedTuple):
    """The regression on the readings less their ``errors``, which are zero but in outliers."""

    errors: Vector
    a: Vector
    residuals: Vector
    noise: float
    trend: Vector  # The running median, and the usual distance from it.
    scatter: float


class _Runs:
    """The unbroken runs of True in a mask."""

    def __init__(self, mask: Mask) -> None:
        self.rows = np.flatnonzero(mask)
        self._firsts = np.flatnonzero(np.diff(self.rows, prepend=-2) > 1)
        self.starts = self.rows[self._firsts]
        self.lengths = np.diff(self._firsts, append=len(self.rows))
        self.numbers = np.repeat(np.arange(len(self.starts)), self.lengths)

    def max(self, values: Vector) -> Vector:
        """For each run, of ``values`` that are given for each of ``rows``."""
        return np.maximum.reduceat(values, self._firsts)

    def sum(self, values: Vector) -> Vector:
        return np.add.reduceat(values, self._firsts)

    def around(self, values: Vector) -> Vector:
        """For each run, the sum of ``values`` from two rows before it to three rows after."""
        edges = np.column_stack([self.starts - 2, self.starts + self.lengths + 3])
        return np.add.reduceat(np.append(values, 0.0), edges.clip(0, len(values)).ravel())[::2]


class _Block:
    """The readings ``y``, taken in these ``rows`` of the inputs ``u``."""

    def __init__(self, u: Matrix, y: Vector, rows: Indices) -> None:
        y = y - _median(y)
        spread = max(np.ptp(_trend(y)) / 4, _median(np.abs(y[y != 0])))
        self.y = np.clip(y, -_FARTHEST * spread, _FARTHEST * spread) / spread
        self.order = min(_OUTPUT_LAGS, len(y) // _FEWEST_ROWS)
        self.past = _continued(self.y[::-1])[: self.order][::-1]

        slopes = np.diff(self.y)
        jumps = np.pad(slopes - _running_median(slopes, 9), 1)
        self.jumps, self.hidden_below = (jumps, -jumps), 2 * _deviation(jumps)

        signals, changes = _standardised(u), np.zeros(len(u))
        changes[rows[1:]] = np.clip(slopes / (2 * _SURE * _roughness(self.y)), -1, 1)
        width = min(_INPUT_LAGS, len(y) // (10 * max(len(signals), 1)))
        columns, depth = [np.ones(len(y))], 0
        for signal in signals:
            first = max(_delay(signal, changes) - width // 2, 0)
            lags = {*range(width), *range(first, first + width + 1)}
            columns += [signal[np.maximum(rows - lag, 0)] for lag in lags]
            depth = max(depth, *lags)
        self.regressors = np.vstack([np.empty((self.order, len(y))), *columns])
        # After a gap or the start, the regression lacks some of what made the reading.
        spans = rows - np.append(np.full(self.order, -len(u)), rows[: -self.order])
        self.is_whole = (spans == self.order) & (rows >= depth)
        self.first_step = _first_step(signals[:, rows[: _LONGEST_RUN + _WINDOW]])

    def errors(self) -> Vector:
        """How far off each outlier is, in spreads of the signal. Zero for other readings."""
        fit = self._settled(self._fitted(np.zeros(len(self.y))), self._off_the_trend)
        # On slopes and in fast signals, only the regression shows small outliers. In a fast signal
        # its own errors look the same, so there it must explain the rest down to the noise.
        deeper = self._settled(fit, self._off_the_regression)
        if _roughness(self.y - fit.errors) > 1.5 * fit.noise:
            left = deeper.residuals[self.is_whole & (deeper.errors == 0)]
            left, removed = (
                np.minimum(np.abs(x) / deeper.noise, 10) for x in (left, deeper.errors)
            )
            if np.sum(left**2 - 1.1) > np.sum(removed**2) / 2:
                return fit.errors
        return deeper.errors

    def _fitted(self, errors: Vector) -> _Fit:
        y = self.y - errors
        padded, trend = np.append(self.past, y), _trend(y)
        for lag in range(1, self.order + 1):
            self.regressors[lag - 1] = padded[self.order - lag : -lag]
        residuals = y - trend
        noise = scatter = max(_deviation(residuals[errors == 0]), _roughness(y))
        for _ in range(3):  # Cauchy weights, or one outlier would bend the response to every step.
            weighted = self.regressors / (1 + (residuals / (_SURE * noise)) ** 2)
            gram = weighted @ self.regressors.T
            gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-10) + 1e-10
            theta = np.linalg.solve(gram, weighted @ y)
            residuals = y - theta @ self.regressors
            noise = _deviation(residuals[errors == 0])
        return _Fit(errors, np.append(1.0, -theta[: self.order]), residuals, noise, trend, scatter)

    def _settled(self, fit: _Fit, find: Callable[[_Fit], Mask]) -> _Fit:
        """Find outliers and refit, until they stay the same."""
        for _ in range(_ROUNDS):
            found = find(fit)
            if (found == (fit.errors != 0)).all():
                break
            fit = self._fitted(_mended(fit, found).errors)
        return fit

    def _off_the_trend(self, fit: _Fit) -> Mask:
        apart = self.y - fit.trend
        errors = _mended(fit, np.abs(apart) > _SUSPECT * fit.scatter).errors
        agrees = np.abs(errors - apart) < 0.6 * np.maximum(np.abs(errors), np.abs(apart))
        # A large run drags the median away from its neighbours, which wait until it is mended.
        largest = maximum_filter1d(np.abs(errors) * (fit.errors == 0), _WINDOW)
        agrees &= (fit.errors != 0) | (np.abs(errors) > largest / 10)
        trial = _mended(fit, agrees & _is_large(errors, fit))
        return self._confirmed(fit, trial, apart, abruptness=0.25)

    def _off_the_regression(self, fit: _Fit) -> Mask:
        found, suspects = fit.errors != 0, self.is_whole & _offset_runs(fit)
        if not suspects.any():
            return found
        trial = _mended(fit, found | _is_large(_mended(fit, found | suspects).errors, fit))
        return found | self._confirmed(fit, trial, trial.errors, abruptness=0.6)

    def _confirmed(self, fit: _Fit, trial: _Fit, shape: Vector, abruptness: float) -> Mask:
        """The runs that ``trial`` mends and that are outliers, with ``shape`` as their outline."""
        found, rows = trial.errors != 0, len(self.y)
        if not found.any():
            return found
        runs = _Runs(found)
        saved, stops = _saved(trial, runs), runs.starts + runs.lengths
        remains = runs.around(trial.residuals**2)
        peaks, least = runs.max(np.abs(trial.errors[found])), _SURE**2 + 4 * (runs.lengths - 1)

        keep = saved > least * runs.max(self._local_noise(trial)[found]) ** 2
        keep &= saved > np.maximum(2 * remains, 20 * (remains - 15 * fit.noise**2))
        keep &= (_abruptness(shape, runs, fit.noise) > abruptness) & (
            runs.lengths <= _LONGEST_RUN + 2
        )
        # A corner or an inverse response leaves the trend too, but without a jump up and down.
        is_inside = (runs.starts > 0) & (stops < rows)
        up, down = (runs.max(np.maximum(x[runs.rows], x[runs.rows + 1])) for x in self.jumps)
        jump = np.where(is_inside, np.minimum(up, down), np.maximum(up, down))
        keep &= (jump > np.maximum(0.4 * peaks, 2.5 * fit.noise)) | (peaks < self.hidden_below)
        # At an end of the record, a run cannot be seen to both come and go. It may be a step.
        keep &= is_inside | (runs.lengths <= _LONGEST_AT_AN_END) | (peaks > _LARGE)
        keep &= (runs.starts > 0) | (runs.lengths < self.first_step)
        # Where many events of one size fail, those that pass are the same thing by chance.
        failed = saved[~keep & (saved > 2 * least * fit.noise**2)]
        unexplained, peers = (
            len(x) - np.sort(x).searchsorted(saved / 4) for x in (failed, saved[keep])
        )
        keep &= (unexplained <= 1 + peers / 3) | (peaks > _LARGE)
        # Far smaller ones wait for a regression that the largest no longer spoil.
        is_new = runs.max(np.abs(fit.errors[found])) == 0
        keep &= ~is_new | (peaks > peaks[keep & is_new].max(initial=0) / 20)
        found[runs.rows] = keep[runs.numbers]
        return found

    def _local_noise(self, fit: _Fit) -> Vector:
        """The size of the regression's own errors: more in rough stretches and in large moves."""
        misses = fit.residuals + fit.errors
        moves, misses = np.abs(self.y - misses - fit.trend), np.abs(misses)
        largest = np.argpartition(-moves, 8)[:8]
        share = _NORMAL * _median(misses[largest]) / max(_median(moves[largest]), fit.noise)
        nearby = _running_median(misses, 2 * _WINDOW + 1)
        return np.maximum(np.maximum(fit.noise, min(share, 1.0) * moves), nearby)


def _median(values: Vector | Indices) -> float:
    """The upper median. NumPy's own spends most of its time on checks."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _deviation(values: Vector) -> float:
    return max(_NORMAL * _median(np.abs(values)), _LEAST_NOISE)


def _roughness(y: Vector) -> float:
    """The deviation of white noise that would change as much from reading to reading."""
    return _deviation(np.diff(y) / np.sqrt(2))


def _running_median(values: Vector, window: int) -> Vector:
    return median_filter(np.pad(values, window, "reflect"), window)[window:-window]


def _trend(y: Vector) -> Vector:
    """The running median, true to a slope at either end."""
    padded = np.concatenate([_continued(y[::-1])[::-1], y, _continued(y)])
    return median_filter(padded, _WINDOW)[_WINDOW:-_WINDOW]


def _continued(y: Vector) -> Vector:
    """A straight line on from the last readings, which outliers among them do not move."""
    last, lag = y[-_WINDOW:], _WINDOW // 4
    slope = _median(last[lag:] - last[:-lag]) / lag
    return _median(last - slope * np.arange(-len(last), 0)) + slope * np.arange(_WINDOW)


def _standardised(u: Matrix) -> Matrix:
    """The inputs that move, a row each, within 1 of zero and with lines through their gaps."""
    signals = []
    for signal in u.T:
        known = np.flatnonzero(~np.isnan(signal))
        if len(known) and (span := np.ptp(values := signal[known])):
            signals.append(np.interp(np.arange(len(u)), known, (values - values[0]) / span))
    return np.reshape(signals, (len(signals), len(u)))


def _delay(u: Vector, changes: Vector) -> int:
    """The lag at which the output's ``changes``, clipped to 1, best follow those of the input.

    One step could be matched with any outlier, so it takes two steps or a pulse.
    """
    moves = np.diff(u, prepend=u[0])
    moves = np.clip(moves / _median(np.abs(moves[moves != 0])), -1, 1)
    size = 1 << (len(u) + _LONGEST_DELAY).bit_length()
    spectrum = np.fft.rfft(changes, size) * np.fft.rfft(moves, size).conj()
    matches = np.abs(np.fft.irfft(spectrum)[:_LONGEST_DELAY])
    return int(matches.argmax()) if matches.max() > 1.01 else 0


def _first_step(u: Matrix) -> float:
    """The row of an input's step, if it is so early that what came before looks like outliers."""
    early, later = u[:, : _LONGEST_RUN + 1], u[:, _LONGEST_RUN:]
    is_before = np.abs(early - later[:, :1]) > 2 * np.ptp(later, axis=1, keepdims=True)
    return int(is_before.any(axis=0).argmin()) or np.inf


def _abruptness(shape: Vector, runs: _Runs, noise: float) -> Vector:
    """The lesser of each run's sudden rise and fall, over its peak. Transients go by degrees."""
    heights, padded = np.abs(shape[runs.rows]), np.abs(np.concatenate([[0.0], shape, [0.0]]))
    rise, fall = (
        runs.max(heights * (padded[runs.rows + side] < heights / 4 + 1.5 * noise))
        for side in (0, 2)
    )
    return np.minimum(rise, fall) / runs.max(heights)


def _is_large(errors: Vector, fit: _Fit) -> Mask:
    """Against the deviation of a reading from what all the others say of it."""
    return np.abs(errors) > _SUSPECT * max(fit.noise / float(np.linalg.norm(fit.a)), _LEAST_NOISE)


def _filtered(a: Vector, x: Vector) -> Vector:
    return np.convolve(a, x)[: len(x)]


def _offset_runs(fit: _Fit) -> Mask:
    """The runs whose shift by a constant cuts the squared residuals more than any nearby."""
    rows = len(fit.residuals)
    total = np.cumsum(np.append(0.0, _filtered(fit.a, fit.residuals[::-1])[::-1]))
    saved = np.zeros((_LONGEST_RUN + 1, rows))
    for length in range(1, _LONGEST_RUN + 1):
        effect = np.convolve(fit.a, np.ones(length))
        saved[length, : rows + 1 - length] = (total[length:] - total[:-length]) ** 2 / (
            effect @ effect
        )
    best = saved.max(axis=0)
    is_peak = (best > (_SURE * fit.noise) ** 2) & (best == maximum_filter1d(best, _LONGEST_RUN + 1))
    stops = np.zeros(rows, dtype=int)
    stops[is_peak] = np.flatnonzero(is_peak) + saved[:, is_peak].argmax(axis=0)
    return np.arange(rows) < np.maximum.accumulate(stops)


def _normal_bands(a: Vector, at: Indices, rows: int) -> Matrix:
    """The lower bands of X'X, where X's columns are A(q) applied to a pulse in each row ``at``."""
    n = len(a)
    shifted = np.append(a, np.zeros(n))[np.add.outer(np.arange(n + 1), np.arange(n))]
    sums = np.cumsum(shifted * a, axis=1)  # By the pulses' distance, and the rows left after them.
    later = np.append(at, np.full(n, rows + n))[np.add.outer(np.arange(n), np.arange(len(at)))]
    return sums[np.minimum(later - at, n), (rows - 1 - later).clip(0, n - 1)][: len(at)]


def _mended(fit: _Fit, suspects: Mask) -> _Fit:
    """The same regression, with the errors in these readings that leave the least residuals."""
    errors, at = np.zeros(len(suspects)), np.flatnonzero(suspects)
    raw = fit.residuals + _filtered(fit.a, fit.errors)
    if len(at):
        bands = _normal_bands(fit.a, at, len(errors))
        bands[0] *= 1 + 1e-13
        right = _filtered(fit.a, raw[::-1])[::-1][at]
        errors[at] = solveh_banded(bands, right, lower=True, check_finite=False)
    return fit._replace(errors=errors, residuals=raw - _filtered(fit.a, errors))


def _saved(fit: _Fit, runs: _Runs) -> Vector:
    """For each run, the sum of the squares of A(q) applied to its errors."""
    bands, errors = _normal_bands(fit.a, runs.rows, len(fit.errors)), fit.errors[runs.rows]
    terms = bands[0] * errors**2
    for k in range(1, len(bands)):
        is_own = runs.numbers[:-k] == runs.numbers[k:]
        terms[:-k] += 2 * bands[k, :-k] * errors[:-k] * errors[k:] * is_own
    return runs.sum(terms)

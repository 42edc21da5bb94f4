"""The search of one output's errors for a change: a generalised likelihood ratio test.

The errors are regressed on what an unchanged plant may leave in them, each with its prior: the
model's uncertainty, its start, slight curvature, and any gain outside the training range. What is
left is tested, for each onset, against the shape of another gain, dead time or time constant.
The noise is not taken from the model: it is whitened anew, and bursts such as a load step leaves
count for less. A change must also outlive the loss of its best stretch, since one move of an input
and a load at the same moment look alike.

A. S. Willsky and H. L. Jones, IEEE Trans. Automatic Control 21(1), 1976.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from priorid.arrays import Indices, Matrix, Vector
from priorid.data.autoregression import Autoregression, within
from priorid.monitoring.signatures import Signatures

GAIN, DEAD_TIME, DYNAMICS = "gain", "dead time", "dynamics"
FEWEST_ROWS = 30
_ONSETS = 24
_DRIFTS = 0.0, 0.4, 0.65, 0.8, 0.9, 0.95, 0.98  # The zeros of a random walk in white noise.
_LAGS = np.array([0.3, 1.0, 3.0])  # Of the path's own: added lags that span other dynamics.
_DELAYS = 1 + len(_LAGS)  # The first column that is a dead time.
_BURST_ROWS, _BURST = 9, 3.0
_WIDER, _BEND, _BEYOND, _FREE = 1.2, 0.1, 0.4, 10.0  # Prior deviations, in each shape's own size.
_PRICE = 6.0  # There is one gain to try, and dozens of dead times.
_CONFIRMED = 0.5  # Of the threshold, without the best stretch.
_SIMPLER = 0.85  # The share of the evidence with which a simpler cause is preferred.


class Path(NamedTuple):
    """The model's time scales from one input, in samples."""

    dead_time: float
    lag: float


class Finding(NamedTuple):
    """A change from ``row`` on. ``gain`` is relative, and ``delay`` in samples."""

    input: int
    kinds: tuple[str, ...]
    row: int
    gain: float
    delay: float
    score: float


class Outcome(NamedTuple):
    """``gains`` holds each input's relative change of gain, and ``deviations`` its uncertainty."""

    findings: list[Finding]
    gains: Vector
    deviations: Vector
    differs_outside: bool


class _Shapes(NamedTuple):
    """What each change would add to the errors. The columns are a gain, lags and dead times."""

    columns: Matrix
    shifts: Indices  # Of the dead times.
    floors: Vector  # Coefficients that are too small to matter, as a deviation.

    @classmethod
    def of(cls, effect: Vector, path: Path, floor: float) -> "_Shapes":
        rows = np.arange(len(effect))
        steps = np.unique(np.round(1.15 ** np.arange(60)).astype(int))
        later = steps[steps <= min(max(2 * path.lag + path.dead_time, 10), len(rows) / 8)]
        # A dead time below zero would hold inputs that a controller made from these very errors.
        shifts = np.append(-steps[steps <= path.dead_time], later)
        delayed = effect[np.clip(rows[:, None] - shifts, 0, len(rows) - 1)] - effect[:, None]
        poles = np.exp(-1 / (path.lag * _LAGS))
        lagged = [lfilter([1 - a], [1, -a], effect - effect[0]) + effect[0] - effect for a in poles]
        floors = np.r_[1, 2 / _LAGS, (10 + path.lag) / np.abs(shifts)] * floor
        return cls(np.column_stack([effect, *lagged, delayed]), shifts, floors)


class _Fit(NamedTuple):
    """One input's shapes from an onset on, and the errors, once the usual causes are taken out."""

    onset: int
    gram: Matrix
    cross: Vector

    @property
    def sizes(self) -> Vector:
        return np.maximum(np.diag(self.gram), 1e-12)

    @property
    def coefficients(self) -> Vector:
        found = self.cross / self.sizes
        found[_DELAYS:] = np.clip(
            found[_DELAYS:], 0.0, 1.2
        )  # A dead time changes wholly or not at all.
        return found

    @property
    def evidence(self) -> Vector:
        """Twice the log likelihood ratio of each shape alone, less the price of its choice."""
        ratios = self.coefficients * (2 * self.cross - self.coefficients * self.sizes)
        return ratios - _PRICE * (np.arange(len(ratios)) > 0)

    @property
    def paired(self) -> int:
        """The dead time that explains most beside another gain."""
        shares = self.gram[0] / self.sizes[0]
        left = np.maximum(self.sizes - shares * self.gram[0], 1e-12)
        cross = np.maximum(self.cross - shares * self.cross[0], 0.0)
        return _DELAYS + int((cross**2 / left)[_DELAYS:].argmax())

    def jointly(self, columns: list[int]) -> tuple[float, Vector]:
        found = np.linalg.lstsq(self.gram[np.ix_(columns, columns)], self.cross[columns])[0]
        return float(found @ self.cross[columns]), np.asarray(found, dtype=float)


class Scan:
    """Of output ``j``. No change begins before row ``earliest``.

    ``floor`` is the deviation of a relative change that does not matter, and ``uncertainty`` that
    of the model's own error beyond what its draws show.
    """

    _white_usual: Matrix
    _white_shapes: list[Matrix]

    def __init__(
        self,
        found: Signatures,
        j: int,
        paths: list[Path],
        earliest: int,
        floor: float,
        uncertainty: float,
    ) -> None:
        self._rows = rows = np.flatnonzero(~np.isnan(found.errors[:, j]))
        self._paths, self._errors = paths, found.errors[rows, j]
        shapes = (_Shapes.of(found.effects[:, j, i], path, floor) for i, path in enumerate(paths))
        self._shapes = [each._replace(columns=each.columns[rows]) for each in shapes]
        effects, draws = found.effects[rows, j], found.draws[rows, j]
        self._least = 1e-4 * max(np.abs(effects - effects[0]).max(), np.ptp(self._errors), 1e-100)
        small = [
            (each.columns * each.floors * uncertainty / floor)[
                :, [0, 1, 2, _DELAYS + int(np.sum(each.shifts < 0))]
            ]
            for each in self._shapes
        ]
        self._outside = 2 * len(paths)
        self._usual = np.column_stack(
            [
                _BEYOND * found.beyond[rows, j],
                _BEND * found.bends[rows, j],
                _WIDER * draws / np.sqrt(max(draws.shape[1], 1)),
                _FREE * found.starts[rows, j],
                np.full(len(rows), _FREE * (np.abs(self._errors).max() + np.abs(effects).max())),
                *small,
            ]
        )
        first = min(int(np.searchsorted(rows, earliest)), len(rows) - 1)
        self._onsets = np.unique(np.linspace(first, len(rows), _ONSETS + 1).astype(int))[:-1]

    def outcome(self, threshold: float) -> Outcome:
        """The changes whose score exceeds ``threshold`` standard deviations."""
        from scipy.linalg import cho_factor, cho_solve

        self._whiten(self._errors - np.median(self._errors), bursts=False)
        for _ in range(2):  # The noise is what the likeliest change leaves.
            fits = [self._best(i) for i in range(len(self._paths))]
            i = int(np.argmax([fit.evidence.max() for fit in fits]))
            columns = [int(fits[i].evidence.argmax())]
            if fits[i].evidence.max() > threshold**2:
                columns += [*range(_DELAYS), fits[i].paired]
            shapes, errors = self._reduced(i, columns, fits[i].onset)
            left = (errors - shapes @ np.linalg.lstsq(shapes, errors)[0])[: len(self._rows)]
            self._whiten(lfilter(*self._filter[::-1], left / self._weights), bursts=True)

        findings, gains, deviations = [], np.zeros(len(fits)), np.zeros(len(fits))
        untested = list(range(len(fits)))
        while untested:
            fits = [self._best(i) for i in untested]
            place = int(np.argmax([fit.evidence.max() for fit in fits]))
            if finding := self._finding(untested[place], fits[place], threshold):
                findings.append(finding)
                i, fit = untested.pop(place), fits[place]
                gains[i], deviations[i] = finding.gain, fit.sizes[0] ** -0.5
                # Other inputs must not take the blame for it.
                explained = self._white_shapes[i][:, [0, int(fit.evidence.argmax())]].copy()
                explained[: fit.onset] = 0.0
                self._white_usual = np.hstack([self._white_usual, _FREE * explained])
                continue
            for i in untested:
                whole = self._fits(i, self._onsets[:1])[0]
                gains[i], deviations[i] = whole.coefficients[0], whole.sizes[0] ** -0.5
            break

        usual = self._white_usual
        factor = cho_factor(usual.T @ usual + np.eye(usual.shape[1]))
        beyond = cho_solve(factor, usual.T @ self._white_errors)[: self._outside]
        variances = np.diag(cho_solve(factor, np.eye(usual.shape[1])))[: self._outside]
        floor = self._shapes[0].floors[0] / _BEYOND
        differs = bool((np.abs(beyond) > threshold * np.sqrt(variances + floor**2)).any())
        return Outcome(findings, gains, deviations, differs)

    def _whiten(self, noise: Vector, *, bursts: bool) -> None:
        """Filter and weigh every column so that this ``noise`` has variance one throughout."""

        def cost(errors: Vector) -> float:
            return len(errors) * np.log(np.mean(errors[len(errors) // 20 :] ** 2) + 1e-300)

        filters = [([1.0], [1.0]), *(([1.0, -1.0], [1.0, -zero]) for zero in _DRIFTS)]
        level = noise - noise[: FEWEST_ROWS // 3].mean()
        costs = [cost(noise - noise.mean()), *(cost(lfilter(*f, level)) + 2 for f in filters[1:])]
        b, a = filters[int(np.argmin(costs))]
        rest = Autoregression.of(lfilter(b, a, level), price=4.0)
        self._filter = np.convolve(b, within(rest.polynomial, 1.0)), np.array(a)
        white = lfilter(*self._filter, level)
        squares = (white - np.median(white)) ** 2
        variances = np.full(len(white), squares.mean())
        if bursts:
            nearby = uniform_filter1d(squares, _BURST_ROWS)
            usual = np.mean(np.minimum(squares, 12 * np.median(nearby)))
            variances = np.maximum(usual, np.maximum(nearby / _BURST, squares / 9))
        self._weights = 1 / np.sqrt(variances + self._least**2)
        self._weights[: len(self._filter[0]) - 1] *= 0.01  # The filter has no past there.

        def whitened(columns: Matrix) -> Matrix:
            return lfilter(*self._filter, columns, axis=0) * self._weights[:, None]

        self._white_errors = whitened(self._errors[:, None])[:, 0]
        self._white_usual = whitened(self._usual)
        self._white_shapes = [whitened(each.columns) for each in self._shapes]

    def _offset(self) -> Vector:
        """A change may leave an offset, which then says nothing of it."""
        return _FREE * self._weights / np.median(self._weights)

    def _fits(self, i: int, onsets: Indices) -> list[_Fit]:
        usual, errors = self._white_usual, self._white_errors
        later = np.column_stack([self._offset(), self._white_shapes[i]])
        both = np.column_stack([usual, errors, later])
        stops, size = [*onsets[1:], len(errors)], usual.shape[1]
        parts = [later[a:b].T @ both[a:b] for a, b in zip(onsets, stops, strict=True)]
        sums = np.cumsum(parts[::-1], axis=0)[::-1]
        root = np.linalg.inv(np.linalg.cholesky(usual.T @ usual + np.eye(size))).T
        shared = sums[..., :size] @ root
        gram = sums[..., size + 1 :] - shared @ shared.mT
        cross = sums[..., size] - shared @ (errors @ usual @ root)
        shares = gram[:, 1:, :1] / (gram[:, :1, :1] + 1)
        gram, cross = (
            gram[:, 1:, 1:] - shares * gram[:, :1, 1:],
            cross[:, 1:] - shares[..., 0] * cross[:, :1],
        )
        return [*map(_Fit, onsets.tolist(), gram, cross)]

    def _best(self, i: int) -> _Fit:
        return max(self._fits(i, self._onsets), key=lambda fit: fit.evidence.max())

    def _reduced(self, i: int, columns: list[int], onset: int) -> tuple[Matrix, Vector]:
        """Shapes from ``onset`` on and the errors, less the usual causes. Priors are last rows."""
        is_later = np.arange(len(self._rows)) >= onset
        usual = np.column_stack([self._white_usual, self._offset() * is_later])
        later = self._white_shapes[i][:, columns] * is_later[:, None]
        pair = np.column_stack([later, self._white_errors])
        found = np.linalg.solve(usual.T @ usual + np.eye(usual.shape[1]), usual.T @ pair)
        left = np.vstack([pair - usual @ found, -found])
        return left[:, :-1], left[:, -1]

    def _finding(self, i: int, fit: _Fit, threshold: float) -> Finding | None:
        shapes, path, evidence = self._shapes[i], self._paths[i], fit.evidence
        scores = np.abs(fit.coefficients) / np.sqrt(1 / fit.sizes + shapes.floors**2)
        delay = _DELAYS + int(evidence[_DELAYS:].argmax())
        best = int(evidence.argmax())
        passed = [
            k for k in (*range(_DELAYS), delay) if scores[k] ** 2 > threshold**2 + _PRICE * (k > 0)
        ]
        passed = [k for k in passed if evidence[k] > evidence[best] / 2]
        if not passed:
            return None
        best = max(passed, key=lambda k: evidence[k])
        columns, errors = self._reduced(i, [best], fit.onset)
        shape, count = columns[:, 0], len(self._rows)
        span = int(np.clip(2 * path.lag * count / (np.ptp(self._rows) + 1), 5, count / 8))
        products, squares = np.sign(fit.coefficients[best]) * shape * errors, shape**2
        lost = [
            span * uniform_filter1d(x[:count], span, mode="constant") for x in (products, squares)
        ]
        left = (products.sum() - lost[0]) / np.sqrt(np.maximum(squares.sum() - lost[1], 1e-12))
        if left.min() < _CONFIRMED * threshold:
            return None

        reach = count // _ONSETS
        near = np.linspace(fit.onset - reach, fit.onset + reach, 2 * _ONSETS + 1).astype(int)
        fits = self._fits(i, np.unique(np.clip(near, self._onsets[0], count - 1)))
        fit = max([fit, *fits], key=lambda each: each.evidence[best])
        cause = self._cause(shapes, fit, int(self._rows[fit.onset]))
        return Finding(i, *cause, float(scores[best]))

    @staticmethod
    def _cause(shapes: _Shapes, fit: _Fit, row: int) -> tuple[tuple[str, ...], int, float, float]:
        """The simplest one that explains nearly as much as any."""
        alone = _DELAYS + int(fit.evidence[_DELAYS:].argmax())
        paired = fit.paired

        def shift(column: int, coefficient: float) -> float:
            whole = int(shapes.shifts[column - _DELAYS])
            return whole * coefficient if abs(whole) == 1 else float(whole)

        both, (gain, share) = fit.jointly([0, paired])
        other, (other_gain, *_) = fit.jointly([*range(_DELAYS)])
        single = max(fit.evidence[0], fit.evidence[alone])
        # Of two changes at once, each must matter on its own.
        matter = np.abs([gain, share]) > 4 * shapes.floors[[0, paired]]
        if matter.all() and abs(share / (1 + gain) - 1) < 0.3 and both > max(single + 25, other):
            return (GAIN, DEAD_TIME), row, float(gain), shift(paired, 1.0)
        if single + 2 * _PRICE < _SIMPLER * other:
            return (DYNAMICS,), row, float(other_gain), 0.0
        if fit.evidence[0] >= fit.evidence[alone]:
            return (GAIN,), row, float(fit.coefficients[0]), 0.0
        return (DEAD_TIME,), row, 0.0, shift(alone, float(fit.coefficients[alone]))

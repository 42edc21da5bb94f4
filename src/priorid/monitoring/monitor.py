"""``monitor``: on a log, or sample by sample."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import overload

import numpy as np

from priorid import progress
from priorid.arrays import Mask, Matrix
from priorid.checks import probability, whole_number
from priorid.data import Data
from priorid.data.faults import faults
from priorid.errors import DataError, SettingError
from priorid.model import Model
from priorid.model.calibration import two_sided
from priorid.model.levels import Levels
from priorid.model.plausible import LEVEL, Band
from priorid.model.remembered import fitted_errors, kept_data, usual_errors
from priorid.model.stepper import fill_sample
from priorid.monitoring.scan import FEWEST_ROWS, Path, Scan
from priorid.monitoring.signatures import Predictors
from priorid.monitoring.verdict import Change, Status, Verdict
from priorid.validation.excerpts import excerpt

_THRESHOLD = 2.8  # Standard deviations, for one path and one look. Set on simulated logs.
_LOOKS = 20  # As many independent ones as a running monitor is allowed for.
_LARGE = 2.0  # Times the usual RMS error.
_UNDRAWN = 0.3  # The uncertainty of a model without draws, which its own data then settles.
_WINDOW_SETTLINGS, _WINDOWS = 15, (1_000, 20_000)
_PIECE_ROWS = 5_000


@overload
def monitor(model: Model, data: Data, *, tolerance: float = ...) -> Verdict: ...
@overload
def monitor(model: Model, *, tolerance: float = ..., window: int | None = ...) -> "Monitor": ...
def monitor(
    model: Model, data: Data | None = None, *, tolerance: float = 0.1, window: int | None = None
) -> "Verdict | Monitor":
    """Whether the plant has changed since the model was fitted, when, and in what.

    For each onset it tests the model's one-step errors e for the shape s that another gain, dead
    time or time constant would give them, by the likelihood ratio (s'e)^2 / s's. Both are whitened
    first, and freed of what the model's own uncertainty explains. So a disturbance, which does not
    follow the inputs, raises no alarm, and nor do inputs beyond the training data.

    Parameters
    ----------
    model : Model
        Any fitted model with inputs.
    data : Data, optional
        A new log, in open or closed loop. Leave it out to get a running monitor.
    tolerance : float, default 0.1
        The relative change of a gain that is too small to matter, however clear it is. It scales
        what matters of the dead time and the time constant too.
    window : int, optional
        How many samples a running monitor looks back on. By default 15 settling times, from 1,000
        to 20,000.

    Returns
    -------
    Verdict or Monitor
        ``verdict.changed`` is the alarm, and printing it tells the rest. Without ``data``, a
        monitor whose ``update(u, y)`` takes each sample and returns the latest verdict.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import MIXER
    >>> model = pid.PolynomialNARX(1, 1).fit(MIXER.experiment(400), horizon="simulation")
    >>> later = MIXER.experiment(400, seed=1)
    >>> pid.monitor(model, later).changed
    False
    >>> pid.monitor(model, later.with_outputs(later.y * [1.4, 1])).changed
    True

    References
    ----------
    M. Basseville and I. V. Nikiforov, Detection of Abrupt Changes: Theory and Application, 1993.
    """
    if data is None:
        return Monitor(model, tolerance, window)
    if window is not None:
        raise SettingError("window is for a running monitor. Leave it out, or leave out the data.")
    judge = _Judge(model, tolerance)
    data = model.channels.match(data)
    u = data.stacked()[0]
    if not (np.fmax.reduce(u) > np.fmin.reduce(u)).any():
        raise DataError(
            f"No input moves in these {len(data):,} samples, so they cannot show how the plant "
            "answers. Give a log with some moves, or plan a test with design."
        )
    count = max(round(len(data) / max(_PIECE_ROWS, judge.window)), 1)
    edges = np.linspace(0, len(data), count + 1).astype(int).tolist()
    verdicts, failures = [], []
    for k in progress.track("Monitoring", range(count)):
        first = max(edges[k] - judge.window // 2, 0)  # A change may come near an edge.
        try:
            verdicts.append(judge.verdict(_rows(data, first, edges[k + 1]), first, count))
        except DataError as error:
            failures.append(error)
    if not verdicts:
        raise failures[0]
    errors, outside = np.full((len(data), len(model.outputs)), np.nan), np.zeros(len(data), bool)
    for each in reversed(verdicts):
        rows = slice(each.first_row, each.first_row + len(each.errors))
        errors[rows], outside[rows] = each.errors, each.outside
    ranks = "changed", "outside", "disturbance", "unchanged", "unknown"
    gravest = min(verdicts, key=lambda each: ranks.index(each.status))
    notes = (*gravest.notes, *(f"A part of the log was left out. {e}" for e in failures[:1]))
    return replace(gravest, errors=errors, outside=outside, first_row=0, notes=notes)


class Monitor:
    """Watches a plant sample by sample. Get one from :func:`monitor`, and use it from one thread.

    It judges its window anew after each ``every`` samples, which is about half a settling time.
    An alarm stays until :meth:`reset`, also when the inputs rest.
    """

    def __init__(self, model: Model, tolerance: float, window: int | None) -> None:
        self._judge, self._model = _Judge(model, tolerance), model
        least = model.default_init + 2 * FEWEST_ROWS
        self.window = max(self._judge.window, least) if window is None else window
        whole_number("window", self.window, least)
        self.every = min(max(self._judge.predictors.times.settling // 2, 25), self.window // 4)
        self._signals = np.empty((self.window + self.every, len(model.inputs + model.outputs)))
        self.samples = 0
        self.reset()

    def reset(self) -> None:
        """Forget the samples so far, and any alarm. Rows go on counting."""
        self._filled, self.verdict = 0, self._judge.nothing(self.samples)

    def update(self, u: Levels, y: Levels) -> Verdict:
        """Take the next sample, and return the latest verdict. NaN marks a missing value."""
        model, row = self._model, self._signals[self._filled]
        fill_sample(row[: len(model.inputs)], "u", u, model.inputs)
        fill_sample(row[len(model.inputs) :], "y", y, model.outputs)
        if np.isinf(row).any():
            raise DataError("The sample is infinite. Mark a missing value with NaN.")
        self._filled, self.samples = self._filled + 1, self.samples + 1
        if self.samples % self.every == 0:
            kept = min(self._filled, self.window)
            self._signals[:kept], self._filled = self._signals[self._filled - kept :][:kept], kept
            with suppress(DataError):  # Too few readings so far.
                self._look()
        return self.verdict

    def _look(self) -> None:
        model, old = self._model, self.verdict
        u, y = np.hsplit(self._signals[: self._filled], [len(model.inputs)])
        data = Data(u, y, model.dt, inputs=model.inputs, outputs=model.outputs)
        first = self.samples - self._filled
        new = self._judge.verdict(data, first, _LOOKS)
        # An alarm is refined for as long as the window holds the time before its onset.
        is_young = self._filled < self.window or (old.row or 0) >= first + self.window // 3
        if not old.changed or (new.changed and is_young):
            self.verdict = new


class _Judge:
    """What stays the same from one look to the next."""

    def __init__(self, model: Model, tolerance: float) -> None:
        if not isinstance(model, Model) or not model.inputs:
            found = "has no inputs" if isinstance(model, Model) else f"is a {type(model).__name__}"
            raise SettingError(f"model {found}; expected a fitted model with inputs.")
        self._model, self._floor = model, probability("tolerance", tolerance) / 3
        self.predictors = Predictors(model)
        self.window = int(np.clip(_WINDOW_SETTLINGS * self.predictors.times.settling, *_WINDOWS))
        kept = None if self.predictors.has_draws else kept_data(model)
        self._before = [excerpt(kept, _PIECE_ROWS, 1)] if kept else []
        self._usual = fitted_errors(model) if len(model.outputs) == 1 else None
        if self._usual is None and (usual := usual_errors(model)):
            self._usual = usual.one_step

    def nothing(self, row: int) -> Verdict:
        """The verdict on no samples."""
        model = self._model
        ones = np.ones((len(model.outputs), len(model.inputs)))
        gain, errors = Band(ones, -np.inf * ones, np.inf * ones), np.empty((0, len(ones)))
        names = model.inputs, model.outputs, model.dt
        return Verdict("unknown", None, (), gain, errors, np.empty(0, bool), *names, row)

    def verdict(self, data: Data, first_row: int, looks: int) -> Verdict:
        """On ``data``, which is one of so many ``looks`` that may each raise an alarm."""
        model, predictors, bad = self._model, self.predictors, faults(data)
        earliest = sum(map(len, self._before))
        with progress.listening(None), np.errstate(over="ignore", invalid="ignore"):
            found = predictors.signatures(Data.concat([*self._before, bad.removed(data)]))
        errors, outside = found.errors[earliest:], found.outside[earliest:]
        counts = np.sum(~np.isnan(errors), axis=0)
        if counts.max() < FEWEST_ROWS:
            raise DataError(
                f"Too few rows: the model predicts {counts.max()} measurements of this log; "
                f"expected {FEWEST_ROWS} or more, after its first {model.default_init} samples."
            )
        paths = len(model.inputs) * len(model.outputs)
        threshold = math.sqrt(_THRESHOLD**2 + 2 * math.log(looks * paths))
        uncertainty = _UNDRAWN if earliest else self._floor
        gains = np.zeros((len(model.outputs), len(model.inputs)))
        deviations, changes, differs = np.full_like(gains, np.inf), [], False
        for j in np.flatnonzero(counts >= FEWEST_ROWS).tolist():
            times = [*map(Path, predictors.times.dead_times[j], predictors.times.lags[j])]
            outcome = Scan(found, j, times, earliest, self._floor, uncertainty).outcome(threshold)
            gains[j], deviations[j] = outcome.gains, outcome.deviations
            differs |= outcome.differs_outside
            for i, kinds, row, gain, delay, score in outcome.findings:
                sizes = first_row + row - earliest, 1 + gain, delay * (model.dt or 1.0), score
                changes.append(Change(model.outputs[j], model.inputs[i], kinds, *sizes))

        changes.sort(key=lambda change: -change.score)
        status: Status = "unchanged" if deviations.min() < 0.5 else "unknown"
        since, large = None, self._large(errors)
        lingering = np.convolve(outside, np.ones(predictors.times.settling))[: len(outside)] > 0
        if changes:
            status, since = "changed", min(change.row for change in changes)
        elif outside.any() and (differs or (large & lingering).sum() > 0.9 * large.sum()):
            status, since = "outside", first_row + int(outside.argmax())
        elif large.any():
            status, since = "disturbance", first_row + int(large.argmax())
        half = two_sided(LEVEL) * deviations
        band = Band(1 + gains, 1 + gains - half, 1 + gains + half)
        names = model.inputs, model.outputs, model.dt
        notes = () if first_row else bad.findings
        return Verdict(status, since, (*changes,), band, errors, outside, *names, first_row, notes)

    def _large(self, errors: Matrix) -> Mask:
        """The rows that begin a stretch of errors well above those on the training data."""
        from scipy.ndimage import uniform_filter1d

        if self._usual is None:
            return np.zeros(len(errors), dtype=bool)
        usual = np.maximum(self._usual, 1e-3 * self._model.channels.y.std)
        squares = np.minimum((errors / (_LARGE * usual)) ** 2, 4.0)
        sums, counts = (
            uniform_filter1d(x, FEWEST_ROWS, 0, mode="constant", origin=-FEWEST_ROWS // 2)
            for x in (np.nan_to_num(squares), 1.0 * ~np.isnan(squares))
        )
        return ((sums > np.maximum(counts, 0.2)) & (squares > 1)).any(axis=1)


def _rows(data: Data, start: int, stop: int) -> Data:
    """Rows that are counted over all experiments."""
    ends = np.cumsum([len(part) for part in data.experiments]).tolist()
    return Data.concat(
        part[max(start - end + len(part), 0) : stop - end + len(part)]
        for part, end in zip(data.experiments, ends, strict=True)
        if start < end and end - len(part) < stop
    )

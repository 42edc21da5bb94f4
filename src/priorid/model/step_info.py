"""The gain, settling time and dead time from each input to each output, with their intervals."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid import progress
from priorid.arrays import Mask, Matrix, Tensor, Vector
from priorid.data import Channels
from priorid.data.signals import with_units
from priorid.model.plausible import LEVEL, Band, Plausible, Point, band, ends
from priorid.model.protocol import StateMachine
from priorid.model.small_signal import ON_THE_CIRCLE, SmallSignal
from priorid.summary import Table

SETTLES, INTEGRATES, UNSTABLE, UNDECIDED = "settles", "integrates", "unstable", "may not settle"
SETTLED = 0.02
"""A response has settled once it stays within this share of its final value."""

NUMBERS = "gain", "slope", "settling_time", "dead_time", "doubling_time"
_UNDER_WAY = 0.05  # Of its peak: a response has begun by then, whatever noise its model holds.
_STILL_RISING = 1 / 8  # The least ratio of one change to the next, early in a response.
_NEGLIGIBLE = 1e-7
_NEARLY_INTEGRATING = 0.1  # The distance of a pole from 1.


@dataclass(frozen=True, eq=False, repr=False)
class StepInfo:
    """How each output answers a small step in each input, from rest under the inputs ``u``.

    Each number is a ``value`` with the ``lower`` and ``upper`` end of its 95% interval over the
    model's draws, all (outputs, inputs), in the user's units. A value is NaN where it has no
    meaning, and an end is infinite where the data sets no limit.

    Attributes
    ----------
    behaviour
        ``"settles"``, ``"integrates"``, ``"unstable"`` or ``"may not settle"``, over the draws.
    gain
        The final change over the step. Infinite, with its sign, for a response that runs away.
    slope
        The change over the step in each unit of time, where the output integrates.
    settling_time
        From the step until the output stays within 2% of its final change.
    dead_time
        From the step until the output begins to move, less the sample that a held input takes.
    doubling_time
        In which a deviation doubles, where the output is unstable.
    """

    channels: Channels
    u: Vector
    has_intervals: bool
    behaviour: NDArray[np.str_]
    gain: Band
    slope: Band
    settling_time: Band
    dead_time: Band
    doubling_time: Band

    @property
    def has_uncertain_sign(self) -> Mask:
        """Where the data leaves open whether the output rises or falls with the input."""
        _, lower, upper = np.where(self.behaviour == INTEGRATES, self.slope, self.gain)
        swings = (self.behaviour == UNSTABLE) & np.isnan(self.gain.value)
        return (lower < 0) & (upper > 0) & ~swings & self.has_intervals

    def table(self) -> Table:
        """A row for each output and input."""
        channels, rows = self.channels, []
        outputs, inputs = (
            with_units(n, channels.units) for n in (channels.outputs, channels.inputs)
        )
        for (j, i), behaviour in np.ndenumerate(self.behaviour):
            gain, slope, settling, dead, _ = (
                [float(end[j, i]) for end in getattr(self, name)] for name in NUMBERS
            )
            size, time = self.text(*gain), self.text(*settling)
            if behaviour == INTEGRATES:
                unit = "sample" if channels.dt is None else "unit of time"
                size, time = f"integrates: {self.text(*slope)} per {unit}", "never"
            elif behaviour == UNSTABLE:
                way = ": runs up" if gain[1] > 0 else ": runs down" if gain[2] < 0 else ""
                size, time = f"unstable{way}", "never"
            elif behaviour != SETTLES:
                time = "never" if math.isinf(settling[1]) else f"{_rounded(settling[1])} or more"
                size = size if self.has_intervals and time != "never" else "none"
            rows.append((outputs[j], inputs[i], size, time, self.text(*dead)))

        title = "A small step from the mean input" + "s" * (len(channels.inputs) > 1)
        title += f", with {LEVEL:.0%} intervals" * self.has_intervals
        title += " (times in samples)" * (channels.dt is None)
        return Table(title, ("output", "input", "gain", "settling time", "dead time"), tuple(rows))

    def text(self, value: float, lower: float, upper: float) -> str:
        """A value and its interval, with the digits that tell the ends apart."""
        if not self.has_intervals or lower == upper:
            return _rounded(value, 4) if math.isfinite(value) else "none"
        if not math.isfinite(value):
            is_open = math.isinf(upper) and lower in (0, -math.inf)
            return "unknown" if is_open else f"{_rounded(lower)} to {_rounded(upper)}"
        ratio = abs(value) / (upper - lower)
        digits = min(max(2 + int(math.log10(ratio or 1.0)), 3), 6)
        return f"{_rounded(value, digits)} ({_rounded(lower, digits)} to {_rounded(upper, digits)})"

    def __repr__(self) -> str:
        return str(self.table())


class _Numbers(NamedTuple):
    """Those of one linear model, each (outputs, inputs), or of several. Times are in samples."""

    gain: Matrix
    peak: Matrix  # With its sign.
    settling: Matrix
    dead: Matrix
    earliest: Matrix  # The limits that the sampled response sets on the dead time.
    latest: Matrix
    radius: Matrix
    offset: Matrix  # The distance from 1 of the nearest pole.


def step_info(model: StateMachine) -> StepInfo:
    """See :meth:`Model.step_info`."""
    with progress.listening(None), np.errstate(all="ignore"):
        return _step_info(Plausible(model))


def _step_info(plausible: Plausible) -> StepInfo:
    model, dt = plausible.model, plausible.model.dt or 1.0
    is_single = plausible.system is plausible.point.system
    own = _at(plausible.point) if is_single else _numbers(plausible.system)
    each = plausible.each(_at, _Numbers(*np.full_like(own, np.nan)))
    drawn = _Numbers(*np.stack(each or [own], axis=1))
    low, high = (_Numbers(*end) for end in ends(np.array(each or [own])))
    middle = _Numbers(*map(_median, drawn))

    settles = np.isfinite(high.settling)
    is_unstable = ~settles & (low.radius > 1 + ON_THE_CIRCLE)
    is_near_1 = np.maximum(high.offset, high.radius - 1) < _NEARLY_INTEGRATING
    slope = _slope(plausible, high.offset, ~settles & ~is_unstable & is_near_1)
    integrates = ~np.isnan(slope.value)

    # A light member that does not settle leaves an average without numbers of its own.
    usual = _Numbers(*np.where(settles & np.isinf(own.settling), middle, own))
    gain = band(usual.gain, drawn.gain)
    settling = band(np.where(settles, usual.settling, np.nan), drawn.settling)
    # Noise in one model's small terms shifts the start of its response.
    start = own.dead if is_single and plausible.point.model.dead_times is not None else middle.dead
    dead = Band(start, np.fmin(low.earliest, start), np.fmax(high.latest, start))
    doubling = np.log(2) / np.log([middle.radius, high.radius, low.radius])

    def in_time(times: Band, is_open: Mask) -> Band:
        unknown = np.array([np.nan, 0.0, np.inf])[:, None, None]
        return Band(*np.where(is_open, unknown, dt * np.maximum(times, 0)))

    # A response that could as well go either way may not exist, and then has no times.
    is_unseen = (low.peak < 0) & (high.peak > 0) & bool(each)
    return StepInfo(
        model.channels,
        plausible.u,
        bool(each),
        np.select([settles, is_unstable, integrates], [SETTLES, UNSTABLE, INTEGRATES], UNDECIDED),
        gain._replace(value=np.where(integrates, np.nan, gain.value)),
        Band(*np.divide(slope, dt)),
        in_time(settling, is_unseen & settles),
        in_time(dead if each else Band(start, start, start), is_unseen),
        Band(*np.where(is_unstable, dt * doubling, np.nan)),
    )


def _median(values: Tensor) -> Matrix:
    """Along the first axis, of those that are not NaN."""
    middle = (~np.isnan(values)).sum(axis=0) // 2
    return _picked(np.sort(values, axis=0), middle)


def _slope(plausible: Plausible, offsets: Matrix, undecided: Mask) -> Band:
    """The slope where an output integrates, and NaN elsewhere.

    No estimate has a pole at exactly 1. An output integrates if its draws have a pole close to 1,
    on both sides of it, and agree on the direction of the ramp for at least one input.
    """
    if not undecided.any():
        return Band(*np.full((3, *undecided.shape), np.nan))
    distance = max(2 * offsets[undecided].max(), ON_THE_CIRCLE)

    def slopes(system: SmallSignal) -> Matrix:
        found = np.empty(undecided.shape)
        for outputs, part in system.parts:
            found[outputs] = part.slopes(distance)
        return found

    slope = plausible.band(slopes(plausible.system), lambda point: slopes(point.system))
    ramps = (undecided & (slope.lower * slope.upper > 0)).any(axis=1, keepdims=True)
    return Band(*np.where(undecided & ramps, slope, np.nan))


def _at(point: Point) -> _Numbers:
    numbers = _numbers(point.system)
    if (stated := point.model.dead_times) is not None:
        stated = np.where(np.isnan(numbers.dead), np.nan, stated)
        numbers = numbers._replace(dead=stated, earliest=stated, latest=stated)
    if point.is_lost:
        numbers.gain[:], numbers.settling[:] = np.nan, np.inf
    return numbers


def _numbers(system: SmallSignal) -> _Numbers:
    table = np.empty((len(_Numbers._fields), len(system.C), system.inputs))
    for outputs, part in system.parts:
        lifetime = part.lifetime()
        times, values = part.steps(lifetime)
        gain, settling = _end(part, times, values)
        # Without its growth, an unstable response has a peak to be measured against.
        growth = max(part.radius, 1.0) ** np.minimum(times, lifetime)
        peak, earliest, first = _beginning(times, values, values / growth[:, None, None])
        earliest, first = part.delays + earliest, part.delays + first
        settling += part.delays * (peak != 0)
        # A response that first shows in sample k began after sample k - 1.
        dead = np.maximum(first - 1, 0), earliest - 1, first
        offset = np.abs(part.poles - 1).min(initial=np.inf)
        numbers: tuple[Any, ...] = (gain, peak, settling, *dead, part.radius, offset)
        for row, value in zip(table, numbers, strict=True):
            row[outputs] = value
    return _Numbers(*table)


def _end(part: SmallSignal, times: Vector, values: Tensor) -> tuple[Matrix, Matrix]:
    """The final value of each response, and when it has settled there."""
    final, peak = values[-1], np.abs(values).max(axis=0)
    # A response that falls back to near zero is judged by its peak.
    excess = np.abs(values - final) - SETTLED * np.maximum(np.abs(final), peak / 10)
    last = np.maximum(_last(excess > 0), 0)
    after = np.minimum(last + 1, len(times) - 1)
    before, then = _picked(excess, last), _picked(excess, after)
    share = np.where(before > 0, before / (before - then), 0.0)
    settling = times[last] + share * (times[after] - times[last])
    gain = np.where(np.abs(final) <= _NEGLIGIBLE * peak, 0.0, final)
    if part.radius < 1 - ON_THE_CIRCLE:
        return gain, settling

    # An input may not reach the pole. If it does, the response runs off one way, or swings.
    late = values[np.searchsorted(times, 0.75 * times[-1]) :]
    settles = np.ptp(late, axis=0) <= _NEGLIGIBLE * np.minimum(peak, np.finfo(float).max)
    pole = part.poles[np.abs(part.poles).argmax()]
    away = np.sign(final) * np.inf if abs(np.angle(pole)) < ON_THE_CIRCLE else np.nan
    return np.where(settles, gain, away), np.where(settles, settling, np.inf)


def _beginning(times: Vector, values: Tensor, level: Tensor) -> tuple[Matrix, Matrix, Matrix]:
    """The peak of ``level``, and the earliest and the likely start of the rise toward it.

    The small terms that a model fits to noise before its true delay are not part of that rise.
    The times are NaN for an output that never moves.
    """
    sizes = np.where(np.isfinite(level), np.abs(level), 0.0)
    peak = _picked(level, sizes.argmax(axis=0))
    under_way = (sizes > _UNDER_WAY * np.abs(peak)).argmax(axis=0)
    stop = under_way.max(initial=0) + 1
    rates = np.diff(values[:stop], axis=0, prepend=0.0) * np.sign(_picked(values, under_way))
    rates /= np.diff(times[:stop], prepend=-1.0)[:, None, None]
    is_before = np.arange(stop)[:, None, None] < under_way
    following = np.abs(np.roll(rates, -1, axis=0))
    earliest, likely = (
        np.where(peak != 0, times[_last(is_before & ~(rates > ratio * following)) + 1], np.nan)
        for ratio in (0.0, _STILL_RISING)
    )
    return peak, earliest, likely


def _picked(values: Tensor, rows: NDArray[np.int64]) -> Matrix:
    """For each output and input, its value in its own row."""
    return np.take_along_axis(values, rows[None], axis=0)[0]


def _last(marks: Mask) -> NDArray[np.int64]:
    """The last place along the first axis that is marked, or -1."""
    return np.where(marks.any(axis=0), len(marks) - 1 - marks[::-1].argmax(axis=0), -1)


def _rounded(number: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent for the thousands."""
    return f"{float(f'{number:.{digits}g}') + 0.0:.6g}"

"""Channels that were logged at times of their own, on one grid."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from priorid.arrays import Mask, Matrix, Vector
from priorid.data import preparing
from priorid.data.preparing import Signal
from priorid.data.reading.clock import Clock
from priorid.data.reading.grid import even_grid
from priorid.errors import DataError

_SAME_SCAN = 0.05  # Of a step. A scan stamps its tags a moment apart.


@dataclass(frozen=True)
class Channel:
    """A channel's values at the rising times of its clock."""

    name: str
    role: str  # "input", "set point" or "output"
    clock: Clock
    values: Vector

    @property
    def times(self) -> Vector:
        """When each value was logged."""
        return self.clock.times


def joined(
    channels: Sequence[Channel], step: float | None, notes: list[str]
) -> tuple[float, Vector, Matrix, list[int]]:
    """The sample time, the times, the values, and where experiments start.

    The grid covers the time in which outputs were logged. Without a ``step``, it follows the
    output that was logged most often.
    """
    outputs = [channel for channel in channels if channel.role == "output"]
    lead = max(outputs or channels, key=lambda channel: len(channel.times))
    _require_joinable(channels, lead, step)
    dt, origin = step or _usual_step(lead.times), lead.times[0]
    signals = [_signal(channel, lead, dt) for channel in channels]
    spans = _spans(outputs, lead, dt) if outputs else _spans(channels, lead, np.inf)
    if any(_steps_at(signal, spans[0, 0], dt) for signal in signals):
        signals = [_with_sample_before(signal, spans[0, 0], dt) for signal in signals]
        spans[0, 0] -= dt
    preparing.require_size(np.diff(spans).sum() / dt * len(signals), dt)

    firsts = [s.times[0] for s, c in zip(signals, channels, strict=True) if c.role == "input"]
    begin, own = max(firsts, default=-np.inf) - _SAME_SCAN * dt, lead.times - origin
    grids = [_grid(own[:0] if step else own, start, stop, dt) for start, stop in spans]
    kept = [(grid[grid >= begin], stop) for grid, stop in zip(grids, spans[:, 1], strict=True)]
    if not (kept := [(grid, stop) for grid, stop in kept if len(grid)]):
        raise DataError(f"The inputs begin only as {lead.name!r} ends. Export an earlier start.")
    times = np.concatenate([grid for grid, _ in kept])
    if early := sum(map(len, grids)) - len(times):
        notes.append(f"Left out samples from before every input had a value: {early:,}.")

    factor = max(_rate(signal, dt) for signal in signals)
    parts = [preparing.sampled(signals, grid, stop, dt, factor, _SAME_SCAN) for grid, stop in kept]
    return dt, times + origin, np.vstack(parts), np.cumsum([*map(len, parts)])[:-1].tolist()


def _holes(times: Vector, dt: float) -> Mask:
    """After which times there is an outage. Steps that grow bit by bit, as a solver's, are none."""
    steps = np.diff(times, append=np.inf)
    before = np.minimum(np.r_[0, steps[:-1]], 5 * np.r_[0, 0, steps][: len(steps)])
    return steps > np.maximum(preparing.reach(times, dt), preparing.LONG_GAP * before)


def _spans(channels: Sequence[Channel], lead: Channel, dt: float) -> Matrix:
    """The start and stop of each stretch between times at which all ``channels`` are silent."""
    logged = np.unique(np.concatenate([channel.times for channel in channels]))
    is_silent = _holes(lead.times, dt)[np.searchsorted(lead.times, logged[:-1], "right") - 1]
    outages = np.flatnonzero(is_silent & (np.diff(logged) > preparing.reach(lead.times, dt)))
    return logged[np.c_[np.r_[0, outages + 1], np.r_[outages, -1]]] - lead.times[0]


def _require_joinable(channels: Sequence[Channel], lead: Channel, step: float | None) -> None:
    for channel in channels:
        times, lines = channel.times, channel.clock.lines
        if len(back := np.flatnonzero(np.diff(times) < 0) + 1):
            place = f"row {back[0] + 1:,}" if lines is None else f"line {lines[back[0]]:,}"
            raise DataError(
                f"The time of {channel.name!r} steps back at {place}; expected rising times. Sort "
                "the rows by time, or if the clock was set back, export the times in UTC."
            )
        if len(times) > 2 and (times[0] > lead.times[-1] or times[-1] < lead.times[0]):
            raise DataError(
                f"{channel.name!r} has the times {times[0]:g} to {times[-1]:g} and {lead.name!r} "
                f"has {lead.times[0]:g} to {lead.times[-1]:g}; expected an overlap. If the rows "
                "belong together, ignore the times with time='none' and dt=STEP (--time, --dt)."
            )
    if lead.times[0] == lead.times[-1]:
        raise DataError(f"{lead.name!r} was logged at one time only; expected two or more.")
    moves = np.count_nonzero(np.diff(lead.values[~np.isnan(lead.values)]))
    preparing.require_distinct(lead.times, int(moves) + 1, step)


def _usual_step(times: Vector) -> float:
    """The step of even times, or else one that is short enough for the busy stretches."""
    with suppress(DataError):
        return even_grid(times, "", None).dt or 1.0
    steps = np.diff(times)
    steps = steps[steps > 1e-9 * np.ptp(times)]
    short = float(np.quantile(steps, 0.25, method="lower"))
    if np.isclose(steps, short, rtol=1e-4).sum() > max(0.05 * len(steps), 2):  # A scan rate.
        return float(f"{short:.4e}")
    digits, power = f"{short:e}".split("e")
    return float(f"{max(n for n in (1, 2, 5) if n <= float(digits))}e{power}")


def _signal(channel: Channel, lead: Channel, dt: float) -> Signal:
    """A channel in the time since ``lead`` began, and how it goes on between its values."""
    times, values = channel.times - lead.times[0], channel.values
    if channel.role == "output" or np.array_equal(channel.times, lead.times):
        is_held = channel.role != "output" and preparing.moves_in_steps(values)
        return Signal(times, values, is_held, _holes(times, dt))
    if np.count_nonzero(np.diff(values) == 0) <= 0.6 * len(values):
        # It seldom repeats a value, so it is logged on change, and its silence is no outage.
        return Signal(times, values, True, np.zeros(len(times), bool))
    times = np.r_[times, times[-1] + np.median(np.diff(times))]  # The last scan holds as long.
    return Signal(times, np.r_[values, values[-1]], True, _holes(times, dt))


def _steps_at(signal: Signal, time: float, dt: float) -> bool:
    """Whether an input's step is logged as two values at ``time``."""
    values = signal.values[np.abs(signal.times - time) <= 1e-6 * dt]
    return signal.is_held and len(values) > 1 and abs(values[-1] - values[0]) > 0


def _with_sample_before(signal: Signal, time: float, dt: float) -> Signal:
    if abs(signal.times[0] - time) > _SAME_SCAN * dt:
        return signal
    times, values = np.r_[time - dt, signal.times], np.r_[signal.values[0], signal.values]
    return Signal(times, values, signal.is_held, np.r_[False, signal.holes])


def _rate(signal: Signal, dt: float) -> int:
    """The samples of a signal in one step. A held one counts only if it changes that often."""
    steps = np.diff(signal.times)
    changes = np.count_nonzero(np.abs(np.diff(signal.values)) > 0)
    span = max(steps[~signal.holes[:-1]].sum(), dt)
    return max(round(dt * len(steps) / span), 1) if not signal.is_held or changes * dt > span else 1


def _grid(own: Vector, start: float, stop: float, dt: float) -> Vector:
    """Times ``dt`` apart. They follow the jitter of ``own``, whose values then stay as logged."""
    own = own[np.searchsorted(own, start) : np.searchsorted(own, stop, "right")]
    counts = np.rint(steps := np.diff(own) / dt)
    if not len(own) or (counts < 1).any() or (np.abs(steps - counts) > 0.3).any():
        own, counts = np.array([start]), counts[:0]
    samples = np.r_[0, np.cumsum(counts)]
    before, after = (int(time / dt + _SAME_SCAN) for time in (own[0] - start, stop - own[-1]))
    wanted = np.arange(-before, samples[-1] + after + 1)
    inside = wanted.clip(0, samples[-1])
    return np.interp(inside, samples, own) + (wanted - inside) * dt

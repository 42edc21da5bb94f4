"""Changing the rate of signals, bridging their holes and removing their trends."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Mask, Matrix, Vector
from priorid.errors import DataError

LONG_GAP = 10
"""A gap of more samples than this is too long to bridge."""
MAX_RESAMPLED = 200_000_000
_ROUNDING = 1e-6  # Of a step. It must not move a sample to before its own time.


class Signal(NamedTuple):
    """Values at rising times. NaN marks one that is bad."""

    times: Vector
    values: Vector
    is_held: bool  # From one value to the next; else they are joined by a line.
    holes: Mask  # After which values the next is too long in coming to be bridged.


def resampled_log(
    times: Vector, values: Matrix, dt: float, inputs: int, twice: Indices
) -> tuple[Vector, Matrix, list[int]]:
    """Resample rows taken at any ``times``: the new times and values, and where experiments start.

    A long gap or a step back in time starts a new one. ``twice`` is from :func:`with_steps_kept`.
    """
    steps = np.diff(times)
    if np.count_nonzero(steps < 0) > max(0.01 * len(steps), 2):
        raise DataError("The time runs backwards too often to resample. Sort the rows by time.")
    require_distinct(times, np.count_nonzero(~np.isnan(values), axis=0).max() - len(twice), dt)
    breaks = np.flatnonzero((steps < 0) | (steps > reach(times, dt))) + 1
    spans = list(pairwise([0, *breaks, len(times)]))
    require_size(sum(times[b - 1] - times[a] for a, b in spans) / dt * values.shape[1], dt)
    parts = [resampled(times[a:b], values[a:b], dt, inputs) for a, b in spans]
    grids = [times[a] + dt * np.arange(len(p)) for (a, _), p in zip(spans, parts, strict=True)]
    return np.concatenate(grids), np.vstack(parts), np.cumsum([*map(len, parts)])[:-1].tolist()


def resampled(times: Vector, values: Matrix, dt: float, inputs: int) -> Matrix:
    """``values``, (N, channels), every ``dt`` from the first of the rising ``times``.

    Channels are interpolated linearly, except that those of the first ``inputs`` which move in
    steps are held. A short hole is bridged, and a long one stays missing.
    """
    times = times - times[0]
    require_size(times[-1] / dt * values.shape[1], dt)
    signals = []
    for index, column in enumerate(values.T):
        at, column = times[known := ~np.isnan(column)], column[known]
        holes = np.diff(at, append=np.inf) > reach(at, dt)
        signals.append(Signal(at, column, index < inputs and moves_in_steps(column), holes))
    factor = max(round(dt * (len(times) - 1) / max(times[-1], dt)), 1)
    grid: Vector = np.arange(int(times[-1] / dt + _ROUNDING) + 1, dtype=float) * dt
    return sampled(signals, grid, times[-1], dt, factor, _ROUNDING)


def sampled(
    signals: Sequence[Signal], grid: Vector, end: float, dt: float, factor: int, slack: float
) -> Matrix:
    """The signals at the times ``grid``, which are about ``dt`` apart and stop before ``end``.

    With a ``factor`` above 1, they are sampled that much faster and all pass the same zero-phase
    low-pass filter, which keeps their dynamic relation and stops aliasing. A value that comes up
    to ``slack`` of a step late counts as on time.
    """
    fine, late = grid, slack * dt / factor
    if factor > 1:
        extra = min(max(int(((end - grid[-1]) / dt + _ROUNDING) * factor), 0), factor - 1)
        places = np.arange((len(grid) - 1) * factor + extra + 1) / factor
        fine = np.interp(places, np.arange(len(grid) + 1), np.append(grid, grid[-1] + dt))
    result = np.full((len(grid), len(signals)), np.nan)
    for column, (times, values, is_held, holes) in zip(result.T, signals, strict=True):
        first, last = np.searchsorted(times, [fine[0] - late, fine[-1] + late])
        near = slice(max(first - 1, 0), last + 1)
        times, values, holes = times[near], values[near], holes[near]
        if (bad := np.isnan(values)).all():
            continue
        if is_held:
            line = values[~bad][np.maximum(np.searchsorted(times[~bad], fine + late) - 1, 0)]
        else:
            line = np.interp(fine, times[~bad], values[~bad])
        if factor > 1:
            from scipy.signal import resample_poly

            line = resample_poly(line - line[0], 1, factor, padtype="edge") + line[0]
        before = np.maximum(np.searchsorted(times, grid + late) - 1, 0)
        if not is_held:
            holes = holes | np.append(bad[1:], False)
        unknown = (grid < times[0] - late) | (holes[before] & (grid > times[before] + late))
        column[:] = np.where(unknown | bad[before], np.nan, line)
    return result


def moves_in_steps(values: Vector) -> bool:
    """Whether most samples equal the one before."""
    return bool(2 * np.count_nonzero(np.diff(values)) < len(values))


def held_on_change(values: Vector, empty: Mask) -> Vector:
    """``values`` held through the ``empty`` rows, if they are few and stand alone."""
    logged = np.flatnonzero(~empty)
    if not 0 < len(logged) < len(values) / 2 or np.mean(np.diff(logged, append=np.inf) > 1) < 0.5:
        return values
    return values[np.maximum.accumulate(np.where(empty, 0, np.arange(len(values))))]


def with_steps_kept(
    times: Vector, inputs: list[Vector], dt: float | None
) -> tuple[Vector, Indices]:
    """Times that keep a step which is logged as two rows at one time, and the first of each two.

    Elsewhere the sample before shows what the inputs were. At the start of an experiment only
    that row does, so it moves back by a sample.
    """
    repeats = np.flatnonzero(times[1:] == times[:-1])
    steps = np.diff(times, prepend=np.inf) if len(repeats) and inputs else np.empty(0)
    if not (steps > 0).any():
        return times, repeats[:0]
    dt = dt or float(np.median(steps[steps > 0]))
    changes = np.any([np.abs(np.diff(column, prepend=column[0])) > 0 for column in inputs], axis=0)
    twice = repeats[changes[repeats + 1]]
    firsts = np.maximum.accumulate(np.where(steps != 0, np.arange(len(times)), 0))[twice]
    begins = (steps[firsts] < 0) | (steps[firsts] > reach(times, dt))
    is_step = begins | ~changes[firsts]
    if len(repeats) - is_step.sum() > max(0.05 * len(times), 2):  # The stamps are just too coarse.
        return times, repeats[:0]
    times = times.copy()
    for first, last in zip(firsts[begins][::-1], twice[begins][::-1], strict=True):
        times[first : last + 1] = times[last + 1] - dt
    return times, twice[is_step]


def interpolated(values: Matrix, longest: int) -> Matrix:
    """``values`` with straight lines through holes of at most ``longest`` samples."""
    result = values.copy()
    for column in result.T:
        known, absent = np.flatnonzero(~np.isnan(column)), np.flatnonzero(np.isnan(column))
        if len(known):
            sizes = np.diff(known, prepend=-np.inf, append=np.inf) - 1
            absent = absent[sizes[np.searchsorted(known, absent)] <= longest]
            column[absent] = np.interp(absent, known, column[known])
    return result


def detrended(values: Matrix, degree: int) -> Matrix:
    """``values`` less each column's least-squares polynomial in time."""
    result, time = values.copy(), np.linspace(-1, 1, len(values))
    for column in result.T:
        if count := int((known := ~np.isnan(column)).sum()):
            column -= column[known][0]  # A constant then gives exactly zero.
            basis = np.polynomial.legendre.legvander(time, min(degree, count - 1))
            column -= basis @ np.linalg.lstsq(basis[known], column[known])[0]
    return result


def reach(times: Vector, dt: float) -> float:
    """The longest step between two rows that is bridged."""
    usual = np.quantile(np.diff(times), 0.9, method="lower") if len(times) > 1 else 0.0
    return (LONG_GAP + 1.5) * max(float(usual), dt)


def require_distinct(times: Vector, samples: int, dt: float | None) -> None:
    """Refuse times that too many ``samples`` of one channel share, unless ``dt`` spans them."""
    moves = (steps := np.diff(times))[steps > 0]
    if samples > 1.5 * (len(moves) + 1) and not (
        dt and len(moves) and dt > 0.99 * np.median(moves)
    ):
        raise DataError(
            f"The time repeats too often: {samples:,} samples have {len(moves) + 1:,} times. "
            "Resample to a step as long as that of the times (resample=, --resample), or take "
            "the rows as evenly spaced with time='none' and dt=STEP (--time, --dt)."
        )


def require_size(size: float, dt: float) -> None:
    """Refuse to make so many values by resampling."""
    if size > MAX_RESAMPLED:
        raise DataError(
            f"A sample time of {dt:g} would give {size:.3g} values; the limit is "
            f"{MAX_RESAMPLED:,}. Is it in the unit of the data's time?"
        )

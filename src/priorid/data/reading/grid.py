"""The even grid of samples that rows with jitter, gaps and repeats fall on."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Indices, Vector
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE
from priorid.data.preparing import LONG_GAP
from priorid.data.reading.columns import Lines
from priorid.errors import DataError

_REMEDY = (
    "Put the rows on an even grid with resample=STEP (--resample), name another time column with "
    "time= (--time), or take them as evenly spaced with time='none' and dt=STEP (--dt)."
)


@dataclass(frozen=True)
class Grid:
    """The sample that each row falls on, counted through all experiments."""

    dt: float | None
    samples: Indices | slice
    starts: list[int]  # The first sample of each experiment after the first.
    notes: list[str]

    def place(self, values: Vector) -> Vector:
        """The rows' values at their samples. Of several on one sample, the last counts."""
        if isinstance(self.samples, slice):
            return values
        last = np.append(self.samples[1:] != self.samples[:-1], True)
        placed = np.full(self.samples[-1] + 1, np.nan)
        placed[self.samples[last]] = values[last]
        return placed


def is_even(times: Vector, twice: ArrayLike = ()) -> bool:
    """Whether :func:`even_grid` takes these times."""
    try:
        even_grid(times, "", None, twice)
    except DataError:
        return False
    return True


def even_grid(times: Vector, name: str, lines: Lines, twice: ArrayLike = ()) -> Grid:
    """Put rising times on a grid. Jitter is ignored, and too much of anything else is refused.

    The rows ``twice`` may repeat in time, since they hold the inputs from before a step.
    """
    steps, rows = np.diff(times), len(times)
    if not len(steps):
        return Grid(None, slice(None), [], [])
    probe = steps if rows < 100_000 else np.random.default_rng(0).choice(steps, 100_000)
    typical = float(np.quantile(probe[probe > 0], 0.5, method="lower")) if probe.max() > 0 else 1.0
    odd = np.flatnonzero((steps < 0.7 * typical) | (steps > 1.3 * typical))
    if len(odd) > 10 and steps.min() > 0 and _follows_line(times):
        odd = odd[:0]
    usual = np.delete(steps, odd) if len(odd) else steps
    dt = _rounded_mean(usual) if len(usual) else typical
    odd = _without_stray_stamps(odd, steps, dt)
    ratios = np.clip(steps[odd], -dt * 2, dt * (LONG_GAP + 2)) / dt
    counts = np.rint(ratios).astype(np.int64)
    broken = (counts < 0) | (counts > LONG_GAP + 1)
    repeated, short, breaks = odd[counts == 0], odd[(counts > 1) & ~broken], odd[broken]
    between = odd[~broken & (np.abs(ratios - counts) > 0.3)]

    def line(step: int) -> str:
        return f"row {step + 2:,}" if lines is None else f"line {lines[step + 1]:,}"

    for found, share, fault in (
        (between, 0.1, "is not evenly spaced"),
        (np.setdiff1d(repeated, twice), 0.05, "repeats too often to tell the samples apart"),
        (odd[counts < 0], 0.01, "runs backwards too often"),
        (np.r_[short, breaks], 0.25, "is not evenly spaced"),
    ):
        if len(found) > max(share * rows, 2 if rows > 10 else 1) or (len(found) and rows < 4):
            raise DataError(
                f"The time in {name!r} {fault}: {len(found):,} of {len(steps):,} steps are "
                f"off, such as {steps[found[0]]:g} at {line(found[0])} where {dt:g} is usual. "
                + _REMEDY
            )
    rates = [part.mean() for part in np.array_split(usual, min(max(len(usual) // 25, 1), 8))]
    if max(rates) - min(rates) > 0.1 * dt:
        raise DataError(
            f"The step of {name!r} changes from {min(rates):g} to {max(rates):g}. " + _REMEDY
        )

    if not len(odd):
        return Grid(dt, slice(None), [], [])

    samples = np.ones(rows, dtype=np.int64)
    samples[0], samples[odd + 1] = 0, np.where(broken, 1, counts)
    added = int(samples[short + 1].sum()) - len(short)
    np.cumsum(samples, out=samples)
    notes = [
        f"{text}: {len(found):,}, the first at {line(found[0])}."
        for found, text in (
            (repeated, "Repeated times, of which the last row is kept"),
            (short, f"Short gaps, filled with missing values in {added:,} samples"),
            (odd[broken & (counts > 0)], "Long gaps, after which a new experiment starts"),
            (odd[counts < 0], "Steps back in time, after which a new experiment starts"),
        )
        if len(found)
    ]
    return Grid(dt, samples, samples[breaks + 1].tolist(), notes)


def _without_stray_stamps(odd: Indices, steps: Vector, dt: float) -> Indices:
    """One stamp that is early or late makes a short and a long step, but no repeat and no gap."""
    first, second = steps[odd[:-1]], steps[odd[1:]]
    strays = (np.diff(odd) == 1) & (np.abs(first + second - 2 * dt) < 0.3 * dt)
    strays &= (np.minimum(first, second) > 0) & (np.minimum(first, second) < 0.5 * dt)
    strays[1:] &= ~strays[:-1].copy()
    if strays.sum() > 0.05 * len(steps):
        return odd
    return np.setdiff1d(odd, [odd[:-1][strays], odd[1:][strays]])


def _follows_line(times: Vector) -> bool:
    """Whether the steps differ only as much as stamps with too few digits make them."""
    line, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    return bool(np.ptp(times - line) < 0.9 * step)


def _rounded_mean(steps: Vector) -> float:
    """The shortest decimal that the mean step cannot be told from."""
    mean = float(steps.mean())
    error = 3 * float(steps[:100_000].std()) / math.sqrt(len(steps))
    # Rounding alone must not make a model refuse the log.
    error = min(error, SAMPLE_TIME_TOLERANCE / 2 * mean) + 1e-9 * mean
    shortened = (float(f"{mean:.{digits}e}") for digits in range(17))
    return next(value for value in shortened if abs(value - mean) <= error)

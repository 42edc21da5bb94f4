"""Stretches in which a sensor repeats one value while the plant moves on."""

import numpy as np

from priorid.arrays import Mask, Vector

_SHORTEST = 8
_SIDE = 12  # Readings on each side that show how the signal usually moves.
_CHANCE = 1e-4
_JUMP = 5.0  # Times the changes that follow it.
_ROUNDING = 1e-12


def frozen_rows(y: Vector) -> Mask:
    """The rows of one experiment's output that lie in a frozen stretch."""
    frozen, known = np.zeros(len(y), dtype=bool), np.flatnonzero(~np.isnan(y))
    y = y[known]
    starts = np.flatnonzero(np.diff(y, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(y))
    long = lengths >= _SHORTEST
    if len(starts) < _SIDE or not long.any():
        return frozen

    # Quantised and held signals repeat often, in runs of about geometric lengths.
    repeats = np.count_nonzero(lengths > 1)
    going_on = np.count_nonzero(lengths > 2) / (repeats + 3)
    is_odd = (lengths[long] - 2) * np.log(going_on) < np.log(_CHANCE / repeats)
    # Limits, dead zones and rest have values of their own, to which the signal comes back.
    values = y[starts[long]]
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_odd &= (counts[which] == 1) & (y.min() < values) & (values < y.max())
    # A signal that stops again and again is sticking, or resting within a quantum.
    often = len(values) > 2
    quantum = np.abs(np.diff(y[starts])).min()
    least = max(_ROUNDING * np.abs(values).max(), 2.5 * quantum * often)

    is_odd &= starts[long] >= _SIDE
    for start, length in zip(starts[long][is_odd], lengths[long][is_odd], strict=True):
        stop = start + length
        before = np.diff(y[start - _SIDE : start + 1])[::-1]
        after = np.diff(y[stop - 1 : stop + _SIDE + 1])
        if not _keeps_moving(before) or np.median(np.abs(before[:5])) < least:
            continue
        if len(after) <= _SIDE:
            frozen[known[start:stop]] = _is_noisy(before)
        elif _keeps_moving(after[1:]):
            jumps = not often and abs(after[0]) > _JUMP * np.abs(after[1:4]).max()
            frozen[known[start:stop]] = jumps or (_is_noisy(before) and _is_noisy(after[1:]))
    return frozen


def _keeps_moving(changes: Vector) -> bool:
    """Whether changes, counted away from the stretch, do not die out towards it."""
    near, far = np.abs(changes).reshape(2, -1).mean(axis=1)
    return bool(np.mean(changes != 0) > 0.6 and near > 0.25 * far)


def _is_noisy(changes: Vector) -> bool:
    """Whether the signal bends to and fro. White noise does so at three readings in four."""
    bends = np.sign(np.diff(changes))
    return bool(np.mean(bends[1:] * bends[:-1] < 0) > 0.25)

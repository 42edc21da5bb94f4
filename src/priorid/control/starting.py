"""Where a controller starts from: recent samples, or a plant at rest. And where it can end."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from priorid.arrays import Indices, Vector
from priorid.compiled import Frame, raise_on_failure
from priorid.control.observer import IMPLAUSIBLE, Observer, replay
from priorid.control.settings import Bounds
from priorid.data import Data
from priorid.errors import DataError, PrioridError
from priorid.model import Model
from priorid.model.running import starting_point
from priorid.model.steady import Goal, RestFinder, held

_REPLAYED_ROWS = 50


def follow(model: Model, observer: Observer, recent: Data) -> None:
    """Put ``observer`` at the end of ``recent``.

    Where there are rows to spare it runs through them. It then knows the model's error at once,
    so that taking over a plant does not upset it.
    """
    first = max(model.default_init, len(recent) - _REPLAYED_ROWS, 1)
    if first < len(recent) and not np.isnan(recent.u[first:]).any():
        with suppress(PrioridError):  # Values that the state needs are missing, or the model fails.
            _replay(observer, model.initial_state(recent[:first]), recent[first:])
            return
    observer.restart(starting_point(model, recent, recent.u[-1])[0])


def last_inputs(recent: Data) -> Vector:
    """The inputs that are applied now."""
    if np.isnan(u := recent.u[-1].copy()).any():
        raise DataError(
            f"The last inputs of the recent data are {u.tolist()}; none may be missing."
        )
    return u


def at_rest(model: Model, u: Vector, y: Vector) -> Data:
    """A past in which nothing moved. The model's own rest stands in for a missing measurement."""
    usable = np.abs(model.channels.y.scaled(y)) < IMPLAUSIBLE
    if not usable.all():
        y = np.where(usable, y, model.linearize(u).y)
    return held(model, u, y, _REPLAYED_ROWS)


def resting_input(model: Model, disturbances: Mapping[str, float], y: Vector) -> Vector:
    """The inputs that hold the model at ``y``, or their training means if none are found."""
    with suppress(PrioridError):
        return model.linearize(disturbances, y=y).u
    return model.channels.u.mean


def can_hold(
    model: Model, state: Vector, u: Vector, moved: Indices, y: Vector, bounds: Bounds
) -> bool:
    """Whether the model rests at ``y``, where that is not NaN, under inputs within ``bounds``."""
    free, tracked = np.isin(np.arange(u.size), moved), np.isfinite(y)
    if tracked.sum() > free.sum():
        return False
    with suppress(Exception):  # A model may call the user's own functions.
        rest = RestFinder(model).near(state, u, Goal(np.nan_to_num(y), tracked, free))
        if rest is not None:
            return bool(((bounds.low <= rest.u[moved]) & (rest.u[moved] <= bounds.high)).all())
    return False


def _replay(observer: Observer, state: Vector, rows: Data) -> None:
    observer.restart(state)
    frame = Frame(observer)
    for observer.u[:], observer.measured[:] in zip(rows.u, rows.y, strict=True):
        raise_on_failure(replay(frame.address))

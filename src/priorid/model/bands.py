"""Step and frequency responses, poles and static curves, with their 95% bands over the draws."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Tensor, Vector
from priorid.compiled import in_chunks
from priorid.errors import DivergenceError
from priorid.model.base import Model
from priorid.model.machine import Machine
from priorid.model.operating import StaticCurve
from priorid.model.plausible import Band, Plausible, Point, band, ends
from priorid.model.small_signal import ON_THE_CIRCLE, SmallSignal
from priorid.model.steady import held

_CURVE_LEVELS = 13


def step(plausible: Plausible, sizes: Vector, samples: int) -> Band:
    """The effect of a step in each input at row 0, over its size: (samples, outputs, inputs).

    The full model runs. A run is NaN from where it diverges.
    """

    def of(model: Any, point: Point) -> Tensor:
        if model.is_linear:
            return point.system.step_response(samples)
        return _effects(model, plausible.u, point.y, sizes, samples) / sizes

    with np.errstate(all="ignore"):
        own = of(plausible.model, plausible.point)
    return plausible.band(own, lambda point: of(point.model, point))


def frequency(plausible: Plausible, angles: Vector) -> tuple[Band, Band]:
    """The gain, and the phase in degrees, at these radians a sample: (angles, outputs, inputs)."""
    own = plausible.system.frequency_response(angles)
    # The phase starts between -225 and 135 degrees, so a negative gain is always at -180.
    lag = _lag(plausible.system, angles)
    phase = np.unwrap(np.angle(own * np.exp(1j * (lag + np.pi / 4))), axis=0) - lag - np.pi / 4

    def both(point: Point) -> NDArray[np.float64]:
        response, later = point.system.frequency_response(angles), _lag(point.system, angles) - lag
        ahead = np.unwrap(np.angle(response * own.conj() * np.exp(1j * later)), axis=0) - later
        return np.array([np.abs(response), np.degrees(phase + ahead)])

    found = plausible.band(np.array([np.abs(own), np.degrees(phase)]), both)
    return Band(*(end[0] for end in found)), Band(*(end[1] for end in found))


def poles(plausible: Plausible) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """The model's own poles, and those of all its draws. Delays have none."""
    drawn = plausible.each(lambda point: point.system.poles, np.empty(0, dtype=complex))
    return plausible.system.poles, np.concatenate([np.empty(0, dtype=complex), *drawn])


def static(plausible: Plausible, curve: StaticCurve) -> Band:
    """The band of the model's own ``curve``, along which one input moves: (points, outputs).

    A draw that has no rest at some level, or one of another stability, could be anywhere there.
    """
    rows = np.unique(np.linspace(0, len(curve.u) - 1, _CURVE_LEVELS).round().astype(int))
    levels, blank = curve.u[rows], np.full_like(curve.y[rows], np.nan)
    middle = int(np.abs(levels - plausible.u).sum(axis=1).argmin())

    def along(point: Point) -> Matrix:
        y, is_stable = blank.copy(), np.zeros(len(rows), dtype=bool)
        if not point.model.is_linear:
            for way in np.arange(middle, len(rows)), np.arange(middle, -1, -1):
                for row, rest in zip(way, point.sweep(levels[way]), strict=True):
                    if rest:
                        y[row], is_stable[row] = rest.y, rest.is_stable
        elif rest := next(point.sweep(levels[:1])):
            y[:] = rest.y + (levels - levels[0])[:, point.taps[:, 0]] @ rest.gain.T
            is_stable[:] = point.system.radius < 1 - ON_THE_CIRCLE
        return np.where((is_stable == curve.is_stable[rows])[:, None], y, np.nan)

    if not plausible.draws:
        return band(curve.y, np.empty(0))
    # The band follows the curve between the levels at which it was found.
    offsets = np.array(ends(np.array(plausible.each(along, blank)))) - curve.y[rows]
    between = np.apply_along_axis(lambda v: np.interp(range(len(curve.u)), rows, v), 1, offsets)
    return Band(curve.y, curve.y + np.minimum(between[0], 0), curve.y + np.maximum(between[1], 0))


def _lag(system: SmallSignal, angles: Vector) -> Tensor:
    """The phase that each path's shortest delay takes. It turns too fast to be unwrapped."""
    delays = np.empty((len(system.C), system.inputs))
    for outputs, part in system.parts:
        delays[outputs] = part.delays
    return angles[:, None, None] * delays


def _effects(model: Model, u: Vector, y: Vector, sizes: Vector, samples: int) -> Tensor:
    past, dynamics = held(model, u, y), model.dynamics()
    state = model.initial_state(past)

    def run(level: Vector) -> Matrix:
        outputs = np.full((samples, len(y)), np.nan)
        machine = Machine(dynamics, model.channels, np.tile(level, (samples, 1)), outputs, outputs)
        with suppress(DivergenceError):
            in_chunks(machine.start(state, past.u, past.y).simulate, 0, samples, "Step response")
        return outputs

    # Two runs from one state share any drift, which their difference is free of.
    still = run(u)
    return np.dstack([run(u + move) - still for move in np.diag(sizes)])

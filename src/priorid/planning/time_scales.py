"""The time scales of a plant, which set those of its test."""

import math
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Mask, Vector
from priorid.errors import SettingError
from priorid.model import Model
from priorid.model.plausible import Plausible
from priorid.model.step_info import INTEGRATES, UNSTABLE

_BEGUN, _RISEN, _SETTLED, _WEAK = 0.03, 0.63, 0.02, 0.1
_FAST = 0.97  # A pole that needs no draws to tell it from an integrator.
_TICKS_TO_RISE, _MOST_TICKS_TO_SETTLE = 5, 80


class TimeScales(NamedTuple):
    """The search moves the inputs, and weighs the outputs, once in a ``tick`` of so many samples.

    The other times are in ticks. ``drifts`` marks the outputs that do not settle. For those, a
    response has settled once it has crossed the range of the training data.
    """

    tick: int
    delays: Indices  # (inputs,)
    rise: float
    settling: int
    drifts: Mask

    @classmethod
    def of(cls, model: Model, spans: Vector, samples: int) -> "TimeScales":
        """For a test of so many ``samples``, whose inputs move over these ``spans``."""
        system, y = Plausible(model, drawn=False).system, model.channels.y
        drifts = _drifting(model) if system.radius > _FAST else np.zeros(len(y.mean), dtype=bool)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(system.step_response(samples) * spans / 2)
        room = np.where(drifts, y.high - y.low, np.inf)[:, None]
        steps = np.clip(steps, -room, room)
        peaks = np.abs(steps).max(axis=0)
        counts = peaks > _WEAK * peaks.max(axis=1, keepdims=True)
        if not counts.any():
            raise SettingError(
                f"In {samples} samples no output of the model answers to the inputs that may move. "
                "Lengthen the test beyond the dead time, or design a first test, without a model."
            )
        begun, risen = ((np.abs(steps) > s * peaks).argmax(axis=0) for s in (_BEGUN, _RISEN))
        is_open = np.abs(steps - steps[-1]) > _SETTLED * peaks
        settling = 1 + int(np.flatnonzero((is_open & counts).any(axis=(1, 2))).max(initial=0))
        rise = max(float((risen - begun)[counts].min()), 1.0)
        delays = np.where(counts, begun, begun[counts].max()).min(axis=0)
        tick = max(int(rise / _TICKS_TO_RISE), math.ceil(settling / _MOST_TICKS_TO_SETTLE))
        return cls(tick, delays // tick, max(rise / tick, 1.0), max(settling // tick, 4), drifts)

    def by_tick(self, rows: Vector, axis: int = 1) -> Vector:
        """The mean over each whole tick along ``axis``."""
        if self.tick == 1:
            return rows
        ticks = rows.shape[axis] // self.tick
        whole = rows[(slice(None),) * axis + (slice(ticks * self.tick),)]
        shape = (*rows.shape[:axis], ticks, self.tick, *rows.shape[axis + 1 :])
        return whole.reshape(shape).mean(axis=axis + 1)


def _drifting(model: Model) -> Mask:
    """The outputs that do not settle. Refuses an unstable one."""
    info = model.step_info()
    unstable = (info.behaviour == UNSTABLE).any(axis=1)
    if unstable.any() and (info.has_intervals or model.is_linear):
        raise SettingError(
            f"Output {model.outputs[unstable.argmax()]!r} is unstable, so the plant cannot be "
            "tested without its controller. Move the set point instead: design without a model, "
            "or with a model of the closed loop, whose input is the set point."
        )
    return np.asarray(((info.behaviour == INTEGRATES) | np.isinf(info.gain.value)).any(axis=1))

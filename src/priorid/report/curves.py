"""The numbers behind the plots of responses and residuals, for whatever draws them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Mask, Matrix, Vector
from priorid.checks import probability, whole_number
from priorid.control.tuning.result import LoopTuning
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import Model, Run
from priorid.model import bands as banded
from priorid.model.calibration import two_sided
from priorid.model.levels import Levels, as_level
from priorid.model.plausible import Band, Plausible
from priorid.model.small_signal import ON_THE_CIRCLE, SmallSignal
from priorid.model.step_info import SETTLED
from priorid.report.replay import Replay

_STEP_IN_STDS = 0.5
_SHORTEST, _LONGEST = 15, 10_000
_FREQUENCIES = 300
_STRETCH = 3  # A slower loop in use may lengthen a plot by this much.


class Steps(NamedTuple):
    """The answers to a step up and down, (times, outputs, inputs), and the paths that differ."""

    times: Vector
    up: Band
    down: Band
    differs: Mask


class Bode(NamedTuple):
    """The gain and the phase in degrees, (frequencies, outputs, inputs)."""

    frequencies: Vector
    gain: Band
    phase: Band


class Correlation(NamedTuple):
    """A correlation at each of ``lags``. That of a perfect model stays within ``limit``."""

    lags: Indices
    values: Vector
    limit: float


def step_sizes(model: Model, size: Levels | None = None) -> Vector:
    """The size of the step in each input: by default half of its standard deviation."""
    default = _STEP_IN_STDS * model.channels.u.std
    sizes = as_level("size", {} if size is None else size, model.inputs, default)
    if not sizes.all():
        raise SettingError(f"size is {size!r}; expected steps that are not zero.")
    return np.abs(sizes)


def steps(
    found: Mapping[str, Plausible], sizes: Vector, samples: int | None = None
) -> dict[str, Steps]:
    """Each model's step responses, by default for as long as the slowest takes to settle."""
    longest, curves = max(duration(each) for each in found.values()), {}
    for name, each in found.items():
        dt = each.model.dt or 1.0
        length = round(longest / dt) if samples is None else whole_number("samples", samples, 2)
        up = banded.step(each, sizes, length)
        down = up if each.model.is_linear else banded.step(each, -sizes, length)
        gaps, peaks = (np.fmax.reduce(np.abs(v)) for v in (up.value - down.value, up.value))
        curves[name] = Steps(np.arange(length, dtype=float) * dt, up, down, gaps > 1e-3 * peaks)
    return curves


def bodes(found: Mapping[str, Plausible]) -> dict[str, Bode]:
    """Each model's frequency response, from below the slowest corner of them all."""
    lowest = min(_lowest_angle(each.system) / (each.model.dt or 1.0) for each in found.values())
    curves = {}
    for name, each in found.items():
        dt = each.model.dt or 1.0
        # The grid alone could miss a sharp resonance. The Nyquist frequency itself is often a zero.
        even = np.geomspace(lowest, 0.99 * np.pi / dt, _FREQUENCIES)
        damped = each.system.poles[np.abs(np.abs(each.system.poles) - 1) > ON_THE_CIRCLE**2]
        w = np.union1d(even, np.clip(np.angle(damped) / dt, even[0], even[-1]))
        curves[name] = Bode(w, *banded.frequency(each, w * dt))
    return curves


def correlations(
    model: Model, data: Data, lags: int = 25, level: float = 0.99
) -> list[list[Correlation]]:
    """For each output, those of its one-step errors with themselves and then with each input."""
    lags, z = whole_number("lags", lags, 1), two_sided(probability("level", level))
    run = Replay.of(model, data, horizon=1).run
    lags = min(lags, max(max(map(len, run.data.experiments)) - run.init - 1, 1))
    errors, inputs, counts = _standardised(run, lags)
    input_memories = [_correlation(u, u, lags) for u in inputs]
    shifts, rows = np.arange(-lags, lags + 1, dtype=np.int64), []
    for error, count in zip(errors, counts, strict=True):
        own = _correlation(error, error, lags)
        rows.append([Correlation(shifts[lags + 1 :], own[lags + 1 :], z / np.sqrt(count))])
        for u, memory in zip(inputs, input_memories, strict=True):
            spread = np.sqrt(max(own @ memory, 0.0) / count)
            rows[-1].append(Correlation(shifts, _correlation(error, u, lags), z * spread))
    return rows


def loop_samples(loop: LoopTuning) -> int:
    """How many samples show the tuned loop settle, and the one in use as far as is fair."""
    tuned = loop.candidates["tuned"]
    slower = max(tuned.samples, loop.candidates.get("current", tuned).samples)
    return min(slower, _STRETCH * tuned.samples)


def with_draws(
    models: Mapping[str, Model], at: Levels | None = None, bands: bool = True
) -> dict[str, Plausible]:
    """Each model and its draws under the inputs ``at``, by default their training means."""

    def level(model: Model) -> Vector:
        return as_level("at", {} if at is None else at, model.inputs, model.channels.u.mean)

    return {name: Plausible(model, level(model), drawn=bands) for name, model in models.items()}


def duration(plausible: Plausible) -> float:
    """How long shows the linear response settle, or shows clearly that it does not."""
    channels, samples, moving = plausible.model.channels, float(_SHORTEST), []
    for outputs, part in plausible.system.parts:
        rates = np.abs(np.log(np.maximum(np.abs(part.poles), 0.1)))
        if part.radius > 1 - ON_THE_CIRCLE:  # The lags beside an integrator, or sevenfold growth.
            lag = 1 / rates[rates > ON_THE_CIRCLE].min(initial=1.0)
            span = 2 / np.log(part.radius) if part.radius > 1 + ON_THE_CIRCLE else 4 * lag
            samples = max(samples, span + 1.3 * part.taps[:, 1].max(initial=0))
            continue
        times, values = part.steps(part.lifetime())
        # Judged in standard deviations, so that a weak path cannot set the scale for all.
        values = values * channels.u.std / channels.y.std[outputs, None]
        moving.append((times[:, None, None] + part.delays + 1, np.abs(values - values[-1]), values))
    peak = max((np.abs(values).max() for *_, values in moving), default=0.0)
    for times, left, values in moving:
        is_open = (left > SETTLED * peak) | (np.abs(values) > SETTLED * peak) & (times == times[0])
        samples = max(samples, 1.3 * np.max(times * is_open))
    return min(samples, _LONGEST) * (channels.dt or 1.0)


def _lowest_angle(system: SmallSignal) -> float:
    """A decade below the slowest pole that is no integrator, and at least two below Nyquist."""
    corners = np.abs(np.log(system.poles[system.poles != 0]))
    slowest = corners[corners > ON_THE_CIRCLE].min(initial=1.0)
    return min(slowest / 10, 0.3 / max(system.taps[:, 1].max(initial=0), 10))


def _standardised(run: Run, gap: int) -> tuple[Matrix, Matrix, Vector]:
    """Each error and input as a row of unit length about its mean, and the number of errors.

    Zeros stand for missing values, and ``gap`` of them keep the experiments apart.
    """
    outputs, parts = len(run.data.outputs), []
    for part in run.experiments:
        parts.append(np.hstack([part.residuals, part.data.u])[run.init :])
        parts.append(np.full((gap, parts[0].shape[1]), np.nan))
    signals = np.vstack(parts).T.copy()
    counts = np.maximum(np.sum(~np.isnan(signals), axis=1), 1)
    signals = np.nan_to_num(signals - (np.nansum(signals, axis=1) / counts)[:, None])
    lengths = np.linalg.norm(signals, axis=1)
    # A constant input or an exact model leaves only rounding, which correlates with nothing.
    scales = np.r_[run.model.channels.y.std, run.model.channels.u.std]
    signals /= np.where(lengths > 1e-10 * scales * np.sqrt(counts), lengths, np.inf)[:, None]
    return signals[:outputs], signals[outputs:], counts[:outputs]


def _correlation(a: Vector, b: Vector, lags: int) -> Vector:
    """sum_t a(t) b(t - k) for k = -lags .. lags."""
    return np.correlate(np.pad(a, lags), b, "valid")

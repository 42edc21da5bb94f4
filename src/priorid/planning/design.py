"""``design``: from limits, a model and the data so far to the next test."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from priorid import signals
from priorid.arrays import Matrix, Tensor, Vector, frozen
from priorid.checks import at_most, nonnegative, whole_number
from priorid.data import Data
from priorid.data.dataset import require_data
from priorid.data.signals import default_names
from priorid.errors import DataError, SettingError
from priorid.model import Model
from priorid.model.levels import Levels
from priorid.model.plausible import Plausible
from priorid.model.remembered import draws_if_any, kept_data
from priorid.planning import record
from priorid.planning.bound import worst_case
from priorid.planning.ensemble import Ensemble
from priorid.planning.limits import Limits
from priorid.planning.plan import Expectation, Plan
from priorid.planning.search import Search, random_steps
from priorid.planning.time_scales import TimeScales
from priorid.planning.uncertainty import Accuracy, ModelUncertainty, Scales

MOST_SAMPLES = 100_000
_FEWEST_SAMPLES = 20
_DRAWS = 49
_DWO_EFFORT = 0.25  # The share of the draws and of the trials, where each step is a search.
_TYPICAL_RUNS, _TYPICAL_SETTLINGS, _MOST_TYPICAL_ROWS = 24, 3, 20_000
_FIRST_LEVELS, _FIRST_SETTLINGS = 5, 10
_NOISE_BREAKS = 0.1  # The chance that noise would break a limit, were the whole test spent at it.
_RESTS_TRIED = 64
_REFUTED = 3.0  # Times the model's own error on the data.


def design(
    samples: int,
    *,
    u_min: Levels,
    u_max: Levels,
    model: Model | None = None,
    data: Data | None = None,
    du_max: Levels | None = None,
    y_min: Levels | None = None,
    y_max: Levels | None = None,
    start: Levels | None = None,
    typical: Any = None,
    settling_time: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> Plan:
    """The inputs of the next test, which tell most about what the model does not yet know.

    They minimise the expected mean squared error of a free run under typical inputs,
    tr M (I + F'F)^-1. F holds the test's sensitivities, over the disturbance, to all that is
    uncertain: the parameters, by the model's draws, and the structure, where the data is thin. M is
    the mean of the same products under typical inputs. Without a model, it is a five-level PRBS.

    Parameters
    ----------
    samples : int
        The length of the test.
    u_min, u_max : float, array_like or dict
        Hard limits: one number, one for each input, or a dict by name. Equal ones hold an input.
    model : Model, optional
        Any fitted model of the plant.
    data : Data, optional
        The data that it was fitted to. Without it, the model's record of its range and its errors
        stands in. Without a model, it gives only the names and the sample time.
    du_max : float or array_like, optional
        The largest change of an input in one sample.
    y_min, y_max : float, array_like or dict, optional
        Limits on the measured outputs. They are kept over the model's draws, with a margin for the
        noise, and for the structure's error where the test leaves the data.
    start : float, array_like or dict, optional
        The inputs under which the plant rests before and after. By default their training means,
        if the limits allow.
    typical : Data or array_like, optional
        Inputs like those under which the model will be used, as ``Data`` or (rows, inputs). By
        default, random steps within all the limits.
    settling_time, dt : float, optional
        For a first test: the plant's settling time, by default a tenth of the test, and the sample
        time.
    seed : int, default 0
        Fixes the search.

    Returns
    -------
    Plan
        ``plan.u`` is (samples, inputs). ``plan.to_csv(path)`` writes it, ``plot.plan(plan)`` draws
        the expected run, and ``plan.samples_for(error)`` is the length that an accuracy needs.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import MIXER
    >>> so_far = MIXER.experiment(100)
    >>> model = pid.ARX(1, 1).fit(so_far)
    >>> plan = pid.design(60, u_min=0.5, u_max=4, model=model, data=so_far)
    >>> plan.u.shape, bool((plan.error_after < plan.error_before).all())
    ((60, 2), True)

    References
    ----------
    K. Chaloner and I. Verdinelli, Bayesian experimental design: a review, Statistical Science
    10(3), 1995.
    """
    samples = at_most("samples", samples, MOST_SAMPLES, _FEWEST_SAMPLES)
    given = {"u_min": u_min, "u_max": u_max, "du_max": du_max, "y_min": y_min, "y_max": y_max}
    if model is None:
        _refuse("needs a model, to predict the outputs", y_min=y_min, y_max=y_max, typical=typical)
        return _first_test(samples, given, data, start, settling_time, dt, seed)
    if not isinstance(model, Model) or not model.inputs:
        found = "has no inputs" if isinstance(model, Model) else f"is a {type(model).__name__}"
        raise SettingError(f"model {found}; expected a fitted model with inputs.")
    _refuse("is for a first test: a model has its own", settling_time=settling_time, dt=dt)
    limits = Limits.of(model.inputs, model.outputs, **given)
    data = kept_data(model) if data is None else model.channels.match(data)
    rng = np.random.default_rng(whole_number("seed", seed))
    with np.errstate(over="ignore", invalid="ignore"):
        return _next_test(samples, limits, model, data, start, typical, rng)


def _refuse(why: str, **settings: object) -> None:
    for name, value in settings.items():
        if value is not None:
            raise SettingError(f"{name} {why}. Leave it out.")


def _first_test(
    samples: int,
    given: dict[str, Any],
    data: Data | None,
    start: Levels | None,
    settling_time: float | None,
    dt: float | None,
    seed: int,
) -> Plan:
    ends = given["u_min"], given["u_max"]
    inputs = next((tuple(end) for end in ends if isinstance(end, Mapping)), ())
    inputs = inputs or default_names("u", max(np.size(np.array(e, dtype=object)) for e in ends))
    units: Mapping[str, str] = {}
    if data is not None:
        inputs, units, dt = require_data(data).inputs or inputs, data.units, dt or data.dt
    limits, notes = Limits.of(inputs, (), **given), []
    step = 1.0 if dt is None else nonnegative("dt", dt, zero=False)
    if settling_time is None:
        settling_time = samples * step / _FIRST_SETTLINGS
        notes.append(f"It suits a settling time near {settling_time:.3g}. Give yours, if known.")
    elif nonnegative("settling_time", settling_time, zero=False) > samples * step / 4:
        notes.append("The test lasts under four settling times, so it will tell the gain poorly.")
    level = limits.level(start, inputs, (limits.u_min + limits.u_max) / 2)
    u, moving = np.tile(level, (samples, 1)), limits.moving
    low, high = limits.u_min[moving], limits.u_max[moving]
    u[:, moving] = signals.prbs(
        samples, low, high, settling_time, dt=step, levels=_FIRST_LEVELS, seed=seed
    )
    u = np.clip(signals.rate_limited(u, level, limits.du_max), limits.u_min, limits.u_max)
    return Plan(frozen(u), inputs, (), dt, dict(units), level, limits, tuple(notes))


def _next_test(
    samples: int,
    limits: Limits,
    model: Model,
    data: Data | None,
    start: Levels | None,
    typical: Any,
    rng: np.random.Generator,
) -> Plan:
    channels = model.channels
    _require_excitation(model, data, limits)
    timing = TimeScales.of(model, limits.u_max - limits.u_min, samples)
    settling = timing.settling * timing.tick
    so_far = record.imagined(model, settling, rng) if data is None else record.logged(model, data)
    level = limits.level(start, model.inputs, _usual_level(model, limits, timing, rng))
    y = Plausible(model, level, drawn=False).point.y
    y = np.where(timing.drifts, _middle(model, limits), y)

    reach = np.abs(channels.u.scaled(np.array([limits.u_min, limits.u_max]))).max()
    effort = _DWO_EFFORT if kept_data(model) else 1.0
    draws = draws_if_any(model, round(effort * _DRAWS), int(rng.integers(2**31)))
    ensemble = Ensemble(model, draws, level, y, reach)
    if data is not None:  # A loose parameter can take a draw where the data rules it out.
        longest = max(so_far, key=lambda stretch: len(stretch.u))
        tolerance = _REFUTED * record.spread_of_errors(so_far) + 0.01 * channels.y.std
        ensemble.drop_beyond(longest.u[: 20 * settling], tolerance)
    # Each draw has a rest of its own, unless the plant has none.
    waiting = np.tile(level, (1, 2 * settling * (not timing.drifts.any()) + 1, 1))
    state = ensemble.run(ensemble.rest, waiting)[1][0]

    # An output that drifts would leave any range, so without limits it keeps to that of the data.
    fence = np.array([channels.y.low, channels.y.high])
    fence = np.where(timing.drifts & np.isinf(limits[3:]), fence, [[-np.inf], [np.inf]])
    fence = np.array(
        [np.minimum(fence[0], y - channels.y.std), np.maximum(fence[1], y + channels.y.std)]
    )
    u = _typical(model, typical, limits, timing, level, rng)
    runs = ensemble.run(state, u)[0]
    scales = _scales(model, u, runs[..., 0], limits, fence)
    uncertainty = ModelUncertainty(timing, scales, so_far, rng)
    past = uncertainty.at_rest(level, y)
    low, high = np.maximum(limits.y_min, fence[0]), np.minimum(limits.y_max, fence[1])
    is_beyond = ((runs[..., 0] < low) | (runs[..., 0] > high)).any(axis=2) & (typical is None)
    accuracy = Accuracy.of(
        uncertainty.features(u, runs, past)[0], timing.by_tick(1e-9 + ~is_beyond)
    )

    margin = uncertainty.noise * -NormalDist().inv_cdf(_NOISE_BREAKS / samples)
    models = ensemble, Ensemble(model, [], level, y, reach)
    search = Search(
        *models, uncertainty, accuracy, timing, limits, fence, margin, level, state, past
    )
    _require_room(model, search, samples)
    whole = search.best(samples, effort, rng)
    outcome, information = search.whole(whole), search.information(whole, samples)
    y_run, lower, upper = (frozen(values[0, :samples]) for values in outcome[:3])
    played = frozen(np.clip(whole[:samples], limits.u_min, limits.u_max))
    bounds = worst_case(model, played, y_run, u)
    expectation = Expectation(y_run, lower, upper, scales.spread, accuracy, information, bounds)
    notes = _notes(model, timing, samples, y, has_data=data is not None)
    names = model.inputs, model.outputs, model.dt, channels.units
    return Plan(played, *names, level, limits, notes, expectation)


def _require_excitation(model: Model, data: Data | None, limits: Limits) -> None:
    """An input that never moved is in no model, so nothing predicts what it does."""
    still = model.channels.u.low == model.channels.u.high
    if data is not None:
        u = data.stacked()[0]
        still |= ~(np.fmax.reduce(u) > np.fmin.reduce(u))
    if (still := still & limits.moving).any():
        raise DataError(
            f"Input {model.inputs[still.argmax()]!r} never moves in the data so far, so the model "
            "cannot predict what it does. Design a first test, without a model, or hold that "
            "input with equal u_min and u_max."
        )


def _middle(model: Model, limits: Limits) -> Vector:
    """Where an output that drifts should begin: its training mean, if that is well inside."""
    y = model.channels.y
    inset = np.minimum((limits.y_max - limits.y_min) / 2, y.high - y.low)
    return np.clip(y.mean, limits.y_min + inset, limits.y_max - inset)


def _usual_level(
    model: Model, limits: Limits, timing: TimeScales, rng: np.random.Generator
) -> Vector:
    """The training means, or if those rest near an output limit, the level that rests furthest."""
    scaling, y = model.channels.u, model.channels.y
    level = np.clip(scaling.mean, limits.u_min, limits.u_max)
    if timing.drifts.any():  # Only some inputs hold such a plant still.
        point = Plausible(model, level, drawn=False)
        ensemble = Ensemble(model, [], level, point.point.y, 1.0)
        rows = 4 * timing.settling * timing.tick
        moves = np.vstack([0 * level, np.diag(scaling.std * limits.moving)])
        runs = ensemble.run(ensemble.rest, np.repeat((level + moves)[:, None], rows, 1))[0]
        slopes = np.nan_to_num(runs[:, -1, timing.drifts, 0] - runs[:, rows // 2, timing.drifts, 0])
        shares = np.linalg.lstsq((slopes[1:] - slopes[0]).T, -slopes[0])[0]
        return np.clip(level + shares @ moves[1:], limits.u_min, limits.u_max)
    if not limits.limited.any():
        return level
    low, high = np.clip([scaling.low, scaling.high], limits.u_min, limits.u_max)
    levels = np.vstack([level, rng.uniform(low, high, (_RESTS_TRIED, len(level)))])
    ensemble = Ensemble(model, [], level, y.mean, 1.0)
    held = np.repeat(levels[:, None], 2 * timing.settling * timing.tick, axis=1)
    rests = ensemble.run(ensemble.rest, held)[0][:, -1, :, 0]
    room = np.minimum(rests - limits.y_min, limits.y_max - rests) / y.std
    room = np.nan_to_num(np.minimum(room.min(axis=1), 2.0), nan=-np.inf)
    return levels[0 if room[0] > room.max() / 2 else room.argmax()]


def _typical(
    model: Model,
    given: Any,
    limits: Limits,
    timing: TimeScales,
    level: Vector,
    rng: np.random.Generator,
) -> Tensor:
    """Inputs like those under which the model will be used: (trials, rows, inputs)."""
    length = _TYPICAL_SETTLINGS * timing.settling * timing.tick
    if given is None:
        count = int(np.clip(_MOST_TYPICAL_ROWS // length, 4, _TYPICAL_RUNS))
        holds = np.geomspace(timing.rise, timing.rise + timing.settling, count)
        u = random_steps(rng, limits, holds, _TYPICAL_SETTLINGS * timing.settling, 0.0)
        return signals.rate_limited(np.repeat(u, timing.tick, axis=1), level, limits.du_max)
    log = given if isinstance(given, Data) else Data(u=given)
    rows = log.matched(model.inputs, (), model.dt).stacked()[0]
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < max(timing.tick, 2):
        raise DataError(
            f"typical has {len(rows)} complete rows; expected a stretch of inputs over time."
        )
    if len(rows) <= _MOST_TYPICAL_ROWS:
        return rows[None]
    length = max(_MOST_TYPICAL_ROWS // _TYPICAL_RUNS, length)
    firsts = np.linspace(0, max(len(rows) - length, 0), max(_MOST_TYPICAL_ROWS // length, 1))
    return np.array([rows[first : first + length] for first in firsts.astype(int)])


def _scales(model: Model, u: Tensor, y: Tensor, limits: Limits, fence: Matrix) -> Scales:
    """Where the model runs wild, its outputs say little of the plant's range."""
    usual_u, usual_y = model.channels.u, model.channels.y
    u_low = np.minimum(limits.u_min, u.min(axis=(0, 1)))
    u_high = np.maximum(limits.u_max, u.max(axis=(0, 1)))
    u_reach = np.where(u_high > u_low, (u_high - u_low) / 2, 2 * usual_u.std)
    rows = np.clip(np.where(np.isnan(y), usual_y.mean, y), *fence).reshape(-1, y.shape[-1])
    low, high = np.quantile(rows, [0.1, 0.9], axis=0)
    y_reach = np.maximum((high - low) / 1.6, usual_y.std)
    return Scales((u_low + u_high) / 2, u_reach, (low + high) / 2, y_reach)


def _require_room(model: Model, search: Search, samples: int) -> None:
    """Refuse output limits that would be broken even if no input moved, and say why."""
    timing, limits = search.timing, search.limits
    ticks = -(-samples // timing.tick) + 2 * timing.settling + 4
    still = search.whole(np.tile(search.start, (ticks * timing.tick, 1)))
    for j in np.flatnonzero(limits.limited):
        y, lower, upper = (values[0, :, j] for values in still[:3])
        low, high, noise = limits.y_min[j], limits.y_max[j], search.margin[j]
        if low <= lower.min() and upper.max() <= high:
            continue
        if not low < y[0] < high:
            cause = "Give a start= at which it rests within them, or other limits."
        elif not low < y[0] - noise <= y[0] + noise < high:
            cause = (
                f"Its noise and disturbances alone need {noise:.3g} to each side. Widen the "
                "limits, or test under control, by moving the set point."
            )
        else:
            cause = (
                f"The model is too uncertain: it could be anywhere from {lower.min():.5g} to "
                f"{upper.max():.5g}. Widen the limits, or start= where the data so far was."
            )
        raise SettingError(
            f"No test keeps {model.outputs[j]!r} from {low:g} to {high:g}. At rest under the "
            f"inputs {[float(f'{v:.5g}') for v in search.start]} it is at {y[0]:.5g}. {cause}"
        )


def _notes(
    model: Model, timing: TimeScales, samples: int, y: Vector, *, has_data: bool
) -> tuple[str, ...]:
    notes = [
        f"{name!r} does not settle, and the plan takes it to begin at {y[j]:.5g}. Without a "
        "controller any load makes it drift away, so watch it, or move a set point instead."
        for j, name in enumerate(model.outputs)
        if timing.drifts[j]
    ]
    if samples < 2 * timing.settling * timing.tick:
        notes.append("The test lasts under two settling times, so it will tell the gain poorly.")
    notes.append(
        "The errors to come are those of a model that can express the plant. A stiff structure, "
        "such as a low polynomial, keeps its own error on top."
    )
    if not has_data:
        notes.append("The data so far was not given, so the expected errors are rougher.")
    return tuple(notes)

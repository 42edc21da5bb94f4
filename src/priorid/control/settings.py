"""The weights and bounds of a controller, checked and with a value for each channel."""

import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Indices, Vector
from priorid.checks import nonnegative, whole_number
from priorid.control.probing import Horizons
from priorid.control.status import ControlWarning
from priorid.data import Channels
from priorid.data.signals import Names, as_names, positions
from priorid.errors import SettingError
from priorid.model.levels import by_name

PerChannel: TypeAlias = ArrayLike | Mapping[str, float | None] | None
"""One number for all channels, a list with one for each, or a dict by name."""

_MOST_MOVES, _MOST_PREDICTIONS = 500, 2_000
_INPUT_WEIGHT = 0.01


class Bounds(NamedTuple):
    """The lowest and highest value of each channel, in the user's units. Either may be infinite."""

    low: Vector
    high: Vector

    @property
    def channels(self) -> Indices:
        """Those that have a bound on either side."""
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))


class Settings(NamedTuple):
    """The cost and the constraints. Weights are those of errors in the user's units."""

    error_weights: Vector
    move_weights: Vector
    violation_weights: Vector
    error_bound_weights: Vector  # Empty if the model's error bounds are not penalised.
    u: Bounds
    du: Bounds
    y: Bounds
    target_weights: Vector
    targets: Vector  # For an input with none, where its price is counted from.
    prices: Vector

    @classmethod
    def of(cls, given: Mapping[str, Any], channels: Channels, manipulated: Indices) -> "Settings":
        """Check the keywords of ``MPC`` that are in ``given``."""
        inputs, outputs = tuple(channels.inputs[k] for k in manipulated), channels.outputs
        u_std, y_std = channels.u.std[manipulated], channels.y.std

        def weight(keyword: str, names: tuple[str, ...], default: float | Vector) -> Vector:
            return weights(keyword, given[keyword], names, default)

        caution = weight("error_bound_weight", outputs, 0.0) / y_std**2
        prices = per_channel("input_price", given["input_price"], inputs, 0.0)
        if not np.isfinite(prices).all():
            raise SettingError(f"input_price is {given['input_price']!r}; expected finite numbers.")
        if prices.any():  # One scale for all, which keeps the ratios of the prices.
            prices /= np.average(u_std, weights=np.abs(prices))
        targets = per_channel("input_target", given["input_target"], inputs, np.inf)
        has_target = np.isfinite(targets)
        target_weights = weight("input_weight", inputs, _INPUT_WEIGHT * has_target)
        if target_weights.any() and not target_weights[has_target].any():
            raise SettingError(
                f"input_weight is {given['input_weight']!r}, and no such input has an input_target."
            )
        cheapest = np.where(prices < 0, channels.u.high[manipulated], channels.u.low[manipulated])
        return cls(
            weight("output_weight", outputs, 1.0) / y_std**2,
            weight("move_weight", inputs, 0.1) / u_std**2,
            nonnegative("violation_weight", given["violation_weight"], zero=False) / y_std**2,
            caution if caution.any() else np.empty(0),
            bounds("u", given["u_min"], given["u_max"], inputs),
            rate_bounds(given["du_min"], given["du_max"], inputs),
            bounds("y", given["y_min"], given["y_max"], outputs),
            target_weights * has_target / u_std**2,
            np.where(has_target, targets, cheapest),
            prices,
        )

    def require_switchable(self, switched: Indices, names: tuple[str, ...]) -> None:
        """An on/off input needs its two levels, and must be free to switch between them."""
        for k in switched:
            if not np.isfinite([self.u.low[k], self.u.high[k]]).all():
                raise SettingError(
                    f"{names[k]!r} is on or off, so it needs u_min and u_max: its two levels."
                )
            if min(self.du.high[k], -self.du.low[k]) < self.u.high[k] - self.u.low[k]:
                raise SettingError(
                    f"{names[k]!r} is on or off, so it cannot keep to du_min or du_max. Give those "
                    "as dicts without it. Its move_weight makes it switch less often."
                )


def lengths(
    horizon: int | None, control_horizon: int | None, natural: Horizons, inputs: int, outputs: int
) -> tuple[int, int]:
    """The horizon and the rows of a plan. What is None comes from the model."""
    if control_horizon is not None:
        control_horizon = whole_number("control_horizon", control_horizon, 1)
    if horizon is None:
        horizon = max(min(natural.default, _MOST_PREDICTIONS // outputs), control_horizon or 1)
        control_horizon = control_horizon or min(horizon, max(_MOST_MOVES // inputs, 1))
    horizon = whole_number("horizon", horizon, 1)
    moves = _planned_moves(horizon, control_horizon or horizon, inputs, outputs)
    if horizon > natural.longest:
        warnings.warn(
            f"horizon is {horizon}, over which the unstable model grows too much to compute a "
            f"plan. It is cut to {natural.longest:.0f}, and the terminal cost covers the rest.",
            ControlWarning,
            stacklevel=3,
        )
        horizon = int(natural.longest)
    return horizon, min(moves, horizon)


def _planned_moves(horizon: int, moves: int, inputs: int, outputs: int) -> int:
    """The rows of a plan, if the problem is of a size that a step can take."""
    if moves > horizon:
        raise SettingError(f"control_horizon is {moves}; expected at most the horizon, {horizon}.")
    if horizon * outputs > _MOST_PREDICTIONS:
        raise SettingError(
            f"The horizon holds {horizon * outputs} outputs; the limit is {_MOST_PREDICTIONS}. "
            "Shorten it, or identify the model at a longer sample time."
        )
    if moves * inputs > _MOST_MOVES:
        raise SettingError(
            f"A plan has {moves * inputs} moves; the limit is {_MOST_MOVES}. Give a shorter "
            "control_horizon."
        )
    return moves


def per_channel(
    keyword: str, value: PerChannel, names: tuple[str, ...], default: float | Vector
) -> Vector:
    """A number for each of ``names``. What is None or left out gets its ``default``."""
    named = by_name(value, names, f"{keyword} channel")
    given = value if named is None else [named.get(name) for name in names]
    try:
        entries = np.broadcast_to(np.array(given, dtype=object), len(names))
        values = np.where([entry is None for entry in entries], default, entries).astype(float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if np.isnan(values).any():
        raise SettingError(
            f"{keyword} is {value!r}; expected a number, or one for each of {list(names)}."
        )
    return values


def weights(
    keyword: str, value: PerChannel, names: tuple[str, ...], default: float | Vector
) -> Vector:
    """A finite weight of at least zero for each of ``names``."""
    values = per_channel(keyword, value, names, default)
    if not ((values >= 0) & (values < np.inf)).all():
        raise SettingError(f"{keyword} is {value!r}; expected finite numbers >= 0.")
    return values


def bounds(letter: str, low: PerChannel, high: PerChannel, names: tuple[str, ...]) -> Bounds:
    """The bounds ``{letter}_min`` and ``{letter}_max``, which must leave some value between."""
    lows = per_channel(f"{letter}_min", low, names, -np.inf)
    highs = per_channel(f"{letter}_max", high, names, np.inf)
    for name, least, most in zip(names, lows, highs, strict=True):
        if least > most or least == np.inf or most == -np.inf:
            raise SettingError(
                f"{letter}_min is {least:g} and {letter}_max is {most:g} for {name!r}; no value "
                "lies between them."
            )
    return Bounds(lows, highs)


def rate_bounds(low: PerChannel, high: PerChannel, names: tuple[str, ...]) -> Bounds:
    """The bounds on a move. The lower one mirrors the upper unless it is given."""
    highs = per_channel("du_max", high, names, np.inf)
    lows = per_channel("du_min", low, names, -highs)
    if (lows > 0).any() or (highs < 0).any():
        raise SettingError(
            f"du_min is {low!r} and du_max is {high!r}; an input must be allowed to stay where it "
            "is, so expected du_min <= 0 <= du_max."
        )
    return Bounds(lows, highs)


def distinct_inputs(keyword: str, given: Names, among: tuple[str, ...]) -> tuple[str, ...]:
    """The names that a setting lists, each of which must be ``among`` these, and once only."""
    names = () if given is None else as_names(given)
    if len(set(positions(names, among, "input"))) < len(names):
        raise SettingError(f"{keyword} is {given!r}; expected each name once.")
    return names


def frozen(value: Any) -> Any:
    """A copy of a setting that cannot be changed in place, which would have no effect."""
    if isinstance(value, Mapping) or hasattr(value, "keys"):
        named = dict(value)
        if all(isinstance(key, str) for key in named):
            return MappingProxyType(named)
    return tuple(np.ravel(value).tolist()) if np.ndim(value) else value

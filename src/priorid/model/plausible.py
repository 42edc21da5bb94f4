"""A model and its draws at one operating point, and the intervals over those draws."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Vector
from priorid.data import Channels
from priorid.errors import PrioridError, SettingError
from priorid.model.linearization import Linearization
from priorid.model.machine import RUN_FAILURES
from priorid.model.protocol import StateMachine
from priorid.model.small_signal import SmallSignal
from priorid.model.steady import RestFinder, held

T = TypeVar("T")
LEVEL = 0.95
# Among 40 k - 1 draws, the k-th from each end enclose one more draw with probability 95%.
_COUNTS = {4: 199, 24: 79}  # By the number of paths up to which they are taken.
_FEWEST = 39


class Band(NamedTuple):
    """A model's own ``value``, and the ends of its interval. Without draws all three are equal."""

    value: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]


def ends(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The 95% interval along the first axis. A NaN could be anything, and counts at both ends."""
    rank = max(round((len(values) + 1) * (1 - LEVEL) / 2), 1)
    lower, upper = (np.where(np.isnan(values), end, values) for end in (-np.inf, np.inf))
    return np.sort(lower, axis=0)[rank - 1], np.sort(upper, axis=0)[-rank]


def band(own: NDArray[Any], drawn: NDArray[Any]) -> Band:
    """The interval over ``drawn``, widened if need be to hold the model's ``own`` value."""
    lower, upper = ends(drawn) if len(drawn) else (own, own)
    return Band(own, np.fmin(lower, own), np.fmax(upper, own))


class Point:
    """One model, no average, where it rests under the inputs ``u``.

    A plant that integrates has no such rest, or has it far from its data by chance. Its point is
    where the outputs are at their means. ``parent`` is the point of the model that this one was
    drawn from. If that rests and this does not, this one ``is_lost``.
    """

    def __init__(self, model: StateMachine, u: Vector, parent: "Point | None" = None) -> None:
        core, self.taps = model.without_delays()
        self.model, self._finder, v, rest = model, RestFinder(core), u[self.taps[:, 0]], None
        if model.is_linear:  # It is the same everywhere.
            state = np.zeros(core.state_size)
        elif parent:
            state = parent.linear.state
            rest = self._finder.near(state, v) if parent.rests else None
        else:
            state = core.initial_state(held(core, v, model.channels.y.mean))
            rest = self._usual_rest(core.channels, state, v)
        self.linear: Linearization = rest or self._finder.at(state, v)
        self.rests: bool = rest is not None
        self.is_lost = bool(parent and parent.rests and not rest)
        self.y = rest.y if rest else model.channels.y.mean

    @cached_property
    def system(self) -> SmallSignal:
        """The linear model here."""
        linear, inputs = self.linear, len(self.model.inputs)
        return SmallSignal(linear.A, linear.B, linear.C, linear.D, self.taps, inputs)

    def sweep(self, levels: Matrix) -> Iterator[Linearization | None]:
        """The rest under each row of inputs, each sought from the one before."""
        state = self.linear.state
        for u in levels:
            yield (rest := self._finder.near(state, u[self.taps[:, 0]]))
            state = rest.state if rest else state

    def _usual_rest(self, channels: Channels, state: Vector, v: Vector) -> Linearization | None:
        """A stable one if there is any. Under the mean inputs it must lie near the data."""
        u, y = channels.u, channels.y

        def is_usual(rest: Linearization) -> bool:
            is_near = np.abs(rest.y - (y.high + y.low) / 2) <= 1.5 * np.maximum(
                y.high - y.low, y.std
            )
            return bool(is_near.all() or (v != u.mean).any())

        found = [rest for rest in [self._finder.near(state, v)] if rest and is_usual(rest)]
        if not (found and found[0].is_stable):
            with suppress(*RUN_FAILURES):
                found = [*filter(is_usual, [self._finder.under(v)]), *found]
        return found[0] if found else None


class Plausible:
    """``model`` and its draws under the inputs ``u``, by default their training means."""

    def __init__(self, model: StateMachine, u: Vector | None = None, *, drawn: bool = True) -> None:
        self.model, self.u = model, model.channels.u.mean if u is None else u
        self._is_drawn = drawn
        self._members = [(weight, Point(each, self.u)) for weight, each in model.components()]

    @cached_property
    def system(self) -> SmallSignal:
        """The model's own linear model. That of an average is the mean of its members'."""
        weights, points = zip(*self._members, strict=True)
        if len(points) == 1:
            return points[0].system
        return SmallSignal.mean([point.system for point in points], np.array(weights))

    @property
    def point(self) -> Point:
        """The model's own point, or that of its heaviest member that has found a rest."""
        return max(self._members, key=lambda member: (member[1].rests, member[0].sum()))[1]

    @cached_property
    def draws(self) -> list[Point | None]:
        """The point of each draw, or None where it has none. Empty for a model without draws."""
        paths = len(self.model.inputs) * len(self.model.outputs)
        count = next((count for most, count in _COUNTS.items() if paths <= most), _FEWEST)
        try:
            models = self.model.draws(count) if self._is_drawn else []
        except SettingError:
            models = []
        points: dict[StateMachine, Point | None] = {
            point.model: point for _, point in self._members
        }
        if all(model in points for model in models):  # Members that have no draws of their own.
            return []
        for model in models:
            if model not in points:
                points[model] = _unless_failing(lambda m: Point(m, self.u, self._parent(m)), model)
        return [points[model] for model in models]

    def each(self, function: Callable[[Point], T], failed: T) -> list[T]:
        """``function`` of each draw, and ``failed`` for one that has no answer."""
        answers = {point: _unless_failing(function, point) for point in set(self.draws) if point}
        found = (answers[point] if point else None for point in self.draws)
        return [failed if answer is None else answer for answer in found]

    def band(self, own: NDArray[Any], function: Callable[[Point], NDArray[Any]]) -> Band:
        """The band of ``function`` over the draws, about the model's ``own`` value."""
        return band(own, np.array(self.each(function, np.full_like(own, np.nan))))

    def _parent(self, model: StateMachine) -> Point | None:
        """The member that has this model's form, and the nearest parameters."""
        theta = np.asarray(getattr(model, "theta", ()))
        distances = {
            point: np.linalg.norm(own - theta)
            for _, point in self._members
            if (type(point.model), point.model.state_size) == (type(model), model.state_size)
            and (own := np.asarray(getattr(point.model, "theta", ()))).shape == theta.shape
        }
        return min(distances, key=distances.__getitem__, default=None)


def _unless_failing(function: Callable[[Any], T], argument: Any) -> T | None:
    with suppress(PrioridError, np.linalg.LinAlgError), np.errstate(all="ignore"):
        return function(argument)
    return None

"""The search for the inputs that leave the least error, within the limits.

It is an exchange algorithm that sweeps along the test. At each place it tries other moves, runs the
model and its draws under each until they would have settled, and keeps the best. A trial that would
break an output limit is first drawn back toward one that does not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Tensor, Vector
from priorid.planning.ensemble import Ensemble
from priorid.planning.limits import Limits
from priorid.planning.time_scales import TimeScales
from priorid.planning.uncertainty import Accuracy, ModelUncertainty, Past
from priorid.signals import rate_limited

_SWEEPS = 2
_TRIALS = 6, 24  # The fewest and the most at one place.
_TRIED_TICKS = 80_000  # In all, as far as the fewest trials allow.
_AT_A_LIMIT = 0.6  # The share of the moves that go there.
_IGNORED = 0.04  # The share of the draws, at each end, that may break a limit.
_DEVIATIONS = 7.0  # Of the structural error, whose tails are long. Set on simulated plants.
# The margin also holds so many times an output's way beyond its range so far, and so many times
# the effect of the inputs beyond theirs.
_BEYOND_Y, _BEYOND_U = 0.5, 1.5
_BACK_OFF = 0.97


class Outcome(NamedTuple):
    """What is expected of each of some trial inputs."""

    y: Tensor  # The model's own run: (trials, rows, outputs).
    lower: Tensor
    upper: Tensor
    slack: Matrix  # (trials, conditions): below zero where a limit is broken.
    features: Tensor


class _Place(NamedTuple):
    """All that the rows so far leave behind."""

    u: Vector
    state: Vector
    clipped: Vector  # The model's state, had the inputs kept to their range so far.
    past: Past
    features: Tensor | None


def random_steps(
    rng: np.random.Generator, limits: Limits, holds: Vector, ticks: int, at_a_limit: float
) -> Tensor:
    """A trial for each mean time between moves in ``holds``: (trials, ticks, inputs)."""
    shape = len(holds), ticks, len(limits.u_min)
    shares = np.where(
        rng.random(shape) < at_a_limit, rng.integers(2, size=shape), rng.random(shape)
    )
    moves = np.cumsum(rng.random(shape) < 1 / holds[:, None, None], axis=1)
    levels = np.take_along_axis(shares, np.minimum(moves, ticks - 1), axis=1)
    return np.minimum(limits.u_min + levels * (limits.u_max - limits.u_min), limits.u_max)


@dataclass(frozen=True)
class Search:
    """A test begins and ends at rest under the inputs ``start``, in the ensemble's ``state``.

    The model's own run stays within ``fence``, (2, outputs). Measurements stay within the limits,
    with ``margin`` for their noise.
    """

    ensemble: Ensemble
    alone: Ensemble  # The model without its draws.
    uncertainty: ModelUncertainty
    accuracy: Accuracy
    timing: TimeScales
    limits: Limits
    fence: Matrix
    margin: Vector
    start: Vector
    state: Vector
    past: Past

    def best(self, samples: int, effort: float, rng: np.random.Generator) -> Matrix:
        """The inputs of the test, and of their return to ``start`` and the settling after it."""
        timing, tick = self.timing, self.timing.tick
        stride = max(timing.settling // 3, 4)
        horizon, ticks = stride + timing.settling, -(-samples // tick)
        places = range(0, ticks, stride)
        affordable = int(effort * _TRIED_TICKS) // (len(places) * horizon * -(-tick // 3))
        sweeps = int(np.clip(affordable // (2 * _TRIALS[0]), 1, _SWEEPS))
        trials = int(np.clip(affordable // sweeps, *_TRIALS))

        u = np.tile(self.start, ((ticks + horizon) * tick, 1))
        first = random_steps(rng, self.limits, np.array([timing.settling / 2]), ticks, _AT_A_LIMIT)
        u[:samples] = np.repeat(first[0], tick, axis=0)[:samples]
        found = [u := self._within_limits(rate_limited(u, self.start, self.limits.du_max))]
        for sweep in range(sweeps):
            rows = self._rows(self.whole(u).features, ticks)[0]
            u, others, place = u.copy(), rows.mT @ rows, self._first_place
            for at in places:
                progress.report("Designing", sweep * ticks + at, sweeps * ticks)
                old, now = rows[:, at : at + horizon], u[at * tick : (at + horizon) * tick]
                others -= old.mT @ old
                tried = self._trials(rng, now, place.u, trials, stride, samples - at * tick)
                now[:], new = self._chosen(tried, place, others, old.shape[1])
                old[:] = new
                others += new.mT @ new
                place = self._after(place, now[: stride * tick])
            found.append(u := self._within_limits(rate_limited(u, self.start, self.limits.du_max)))
        progress.report("Designing", 1, 1)
        return min(found, key=lambda u: self.accuracy.errors(self.information(u, samples)).sum())

    def whole(self, u: Matrix) -> Outcome:
        """The outcome of one whole test."""
        return self._outcome(u[None], self._first_place)

    def information(self, u: Matrix, samples: int) -> Tensor:
        """F'F of the first ``samples`` of a test."""
        rows = self._rows(self.whole(u).features, -(-samples // self.timing.tick))[0]
        return rows.mT @ rows

    @property
    def _first_place(self) -> _Place:
        return _Place(self.start, self.state, self.state[: self.alone.rest.size], self.past, None)

    def _rows(self, features: Tensor, ticks: int, before: Tensor | None = None) -> Tensor:
        return self.uncertainty.whitened(features[:, :, :ticks], before)

    def _outcome(self, u: Tensor, place: _Place) -> Outcome:
        y = self.ensemble.run(place.state, u)[0]
        features, own = self.uncertainty.features(u, y, place.past)[0], y[..., 0]
        lower = upper = own
        if self.limits.limited.any() or len(u) == 1:
            rank, failed = int(_IGNORED * y.shape[-1]), np.isnan(y)
            structural = np.repeat(self.uncertainty.structural(features), self.timing.tick, axis=1)
            inside = self._clipped(place, u)[0][..., 0]
            beyond = _BEYOND_Y * np.abs(own - np.clip(own, *self.uncertainty.seen_y))
            beyond = np.nan_to_num(beyond + _BEYOND_U * np.abs(own - inside))
            margin = np.hypot(_DEVIATIONS * structural + beyond, self.margin)
            lower = np.fmin(np.sort(np.where(failed, -np.inf, y))[..., rank], own) - margin
            upper = np.fmax(np.sort(np.where(failed, np.inf, y))[..., -1 - rank], own) + margin
        ends = [
            (sign * (values[..., j] - limit[j]))
            for values, limit, sign in [
                (lower, self.limits.y_min, 1),
                (upper, self.limits.y_max, -1),
                (own, self.fence[0], 1),
                (own, self.fence[1], -1),
            ]
            for j in np.flatnonzero(np.isfinite(limit))
        ]
        slack = np.nan_to_num(np.hstack([np.ones((len(u), 1)), *ends]), nan=-1e150, neginf=-1e150)
        return Outcome(own, lower, upper, slack, features)

    def _clipped(self, place: _Place, u: Tensor) -> tuple[Tensor, Matrix]:
        low, high = self.uncertainty.seen_u
        return self.alone.run(place.clipped, np.clip(u, low, high))

    def _after(self, place: _Place, u: Matrix) -> _Place:
        y, states = self.ensemble.run(place.state, u[None])
        features, past = self.uncertainty.features(u[None], y, place.past)
        memory = self.uncertainty.memory
        before = features[:, :, [0] * memory] if place.features is None else place.features
        kept = np.concatenate([before, features], axis=2)[:, :, features.shape[2] :]
        return _Place(u[-1].copy(), states[0], self._clipped(place, u[None])[1][0], past, kept)

    def _trials(
        self,
        rng: np.random.Generator,
        now: Matrix,
        last: Vector,
        count: int,
        stride: int,
        left: int,
    ) -> Tensor:
        """A return to rest, no move, the present inputs, and those with a stretch replaced."""
        timing, ticks, inputs = self.timing, len(now) // self.timing.tick, now.shape[1]
        holds = np.exp(rng.uniform(np.log(timing.rise), np.log(timing.rise + 2 * ticks), count))
        moves = np.repeat(random_steps(rng, self.limits, holds, ticks, _AT_A_LIMIT), timing.tick, 1)
        first = rng.integers(stride, size=(count, 1, 1)) * (rng.random((count, 1, 1)) < 0.7)
        stop = first + np.ceil(ticks * rng.random((count, 1, 1)) ** 1.5)
        times = np.arange(len(now))[:, None] // timing.tick
        is_picked = rng.random((count, 1, inputs))
        is_picked = is_picked >= np.minimum(is_picked.max(axis=2, keepdims=True), 0.5)
        tried = np.where((first <= times) & (times < stop) & is_picked, moves, now)
        tried[0], tried[1], tried[2] = self.start, last, now
        tried[:, left:] = self.start
        return rate_limited(tried, last, self.limits.du_max)

    def _chosen(
        self, tried: Tensor, place: _Place, others: Tensor, ticks: int
    ) -> tuple[Matrix, Tensor]:
        """The best trial and its whitened rows, given the information in the ``others``."""
        *_, slack, features = self._outcome(tried, place)
        worst = slack.min(axis=1)
        if (broken := worst < 0).any() and not broken.all():
            safe = int(np.argmin(broken))
            tried[broken] = _drawn_back(tried[broken], slack[broken], tried[safe], slack[safe])
            *_, slack, features[broken] = self._outcome(tried[broken], place)
            worst[broken] = slack.min(axis=1)
        allowed = np.flatnonzero(worst >= min(worst.max(), 0.0))
        rows = self._rows(features[allowed], ticks, place.features)
        best = self.accuracy.with_each(others, rows).argmin()
        return tried[allowed[best]], rows[best]

    def _within_limits(self, u: Matrix) -> Matrix:
        """``u``, shrunk toward rest as far as the limits need. Rest itself keeps them."""
        rest = np.broadcast_to(self.start, u.shape)
        for attempt in range(20):
            if (slack := self.whole(u).slack).min() >= 0:
                return u
            back = _drawn_back(u[None], slack, rest, self.whole(rest).slack[0])[0]
            # A draw that runs away says nothing of how far back is far enough.
            u = (u + rest) / 2 if slack.min() < -1e100 or attempt > 3 else back
        return rest.copy()


def _drawn_back(u: Tensor, slack: Matrix, safe: Matrix, room: Vector) -> Tensor:
    """The blends of ``u`` with ``safe`` that would just keep the limits, were all linear."""
    shares = np.where(slack < 0, room / np.maximum(room - slack, 1e-300), 1.0).min(axis=1)
    return safe + _BACK_OFF * np.clip(shares, 0.0, 1.0)[:, None, None] * (u - safe)

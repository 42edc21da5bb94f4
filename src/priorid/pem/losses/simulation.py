"""Errors of runs: free over whole experiments, or restarted every few samples."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import pairwise
from operator import iadd
from threading import Event
from typing import Any

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.blas import one_blas_thread
from priorid.compiled import Frame
from priorid.compiled.loops import thread_count
from priorid.data import Data
from priorid.errors import DataError, DivergenceError
from priorid.pem.losses.base import (
    EliminatedStates,
    Errors,
    Expansion,
    Horizon,
    Jacobian,
    Loss,
    jacobian_storage,
)
from priorid.pem.losses.sensitivities import Segments, run_segments
from priorid.pem.parametrised import Parametrised
from priorid.validation.splits import runnable_stretches

# Runs of k steps start at every sample, until they take more steps than this in all.
_OVERLAPPING_STEPS = 200_000
# Segments go to the threads in groups that depend on the data alone, so that sums do too.
_GROUP_STEPS, _MAX_GROUPS = 4_096, 32
_SETTLING_STEPS = 8
_STATE_DAMPING = 1e-10


class Simulation(Loss):
    """The mean squared error of runs of up to ``horizon`` samples.

    A state that the measurements fix is read from them. A hidden one is estimated for each
    segment (multiple shooting), and is eliminated from the Gauss-Newton model by a Schur
    complement, so the cost is linear in the number of segments. With a hidden state,
    ``horizon=1`` runs the model's corrected step over whole experiments.
    """

    def __init__(self, model: Parametrised, data: Data, horizon: Horizon) -> None:
        self._hidden = model.state_size if model.has_hidden_state else 0
        self._corrected = horizon == 1 and model.has_hidden_state
        history = 0 if model.has_hidden_state else model.history
        if not (stretches := runnable_stretches(data, history)):
            raise DataError(
                f"Too few rows: nowhere do {history} complete samples come before a measured "
                "output. Use more data or fewer lags."
            )
        length = None if horizon == "simulation" or self._corrected else horizon
        self._lay_out(model, stretches, history, length, None)

    def _lay_out(
        self,
        model: Parametrised,
        stretches: Sequence[Data],
        history: int,
        length: int | None,
        loss_scale: Vector | None,
    ) -> None:
        self._u, y = Data.concat(stretches).stacked()
        self._firsts, starts, stops = _cut(stretches, history, length, not self._hidden)

        measured = np.vstack([np.zeros(y.shape[1]), np.cumsum(~np.isnan(y), axis=0)])
        self._counts = np.maximum((measured[stops] - measured[starts]).sum(axis=0), 1)
        covered = np.cumsum(np.bincount(starts, minlength=len(y) + 1) - np.bincount(stops))[:-1]
        self.rows = int(np.sum((covered > 0) & ~np.isnan(y).all(axis=1)))

        drive = np.hstack([self._u, y]) if self._corrected else self._u
        loss_scale = np.full(y.shape[1], np.inf) if loss_scale is None else loss_scale
        self._segments = Segments(drive, y, model.channels.y.std, loss_scale, starts, stops)
        steps = np.cumsum(stops - starts)
        group = (steps - 1) // max(_GROUP_STEPS, steps[-1] // _MAX_GROUPS)
        edges = [0, *(np.flatnonzero(np.diff(group)) + 1), len(starts)]
        self._groups = [slice(a, b) for a, b in pairwise(edges)]
        self._steps = np.append(0, steps)
        self._kept = jacobian_storage(y.shape[1], steps[-1], model.theta.size + 1 + self._hidden)
        self._bound: Parametrised | None = None
        self._last: tuple[Parametrised, Matrix, Tensor, list[Tensor]] | None = None
        self._idle_steps: list[Frame] = []

    def initial_states(self, model: Parametrised) -> Matrix:
        segments = self._segments
        states = model.starting_states(self._u, segments.y, segments.starts, self._firsts)
        return self.settled(model, states) if self._hidden else states

    def settled(self, model: Parametrised, states: Matrix) -> Matrix:
        """Hidden initial states that suit the model better, by Gauss-Newton on them alone."""
        value, damping = self.value(model, states), 0.0
        for _ in range(_SETTLING_STEPS):
            try:
                products = self._products(model, states, 0, self._hidden, None)
            except DivergenceError:
                break
            found = self._expansion(*products, damping, None).states
            if found is None or found.gain <= 1e-9 * value:
                break
            trial = states + found.own_move
            if (reached := self.value(model, trial)) < value:
                states, value, damping = trial, reached, damping / 10
            else:
                damping = max(30 * damping, 1e-4)
        return states

    def errors(self, model: Parametrised, states: Matrix) -> Errors:
        kept = None if self._kept is None else np.empty((*self._kept.shape[:2], 1))
        try:
            value = float(self._products(model, states, 0, 0, kept)[0].sum())
        except DivergenceError:
            return Errors(np.inf)
        return Errors(value, None if kept is None else kept[..., 0])

    def residuals(self, model: Parametrised, states: Matrix) -> list[Matrix]:
        """Each segment's scaled errors, (steps, outputs), whatever the loss. NaN if unmeasured."""
        segments, kept = self._segments, np.empty((len(self._counts), self._steps[-1], 1))
        self._products(model, states, 0, 0, kept)
        errors = kept[..., 0].T
        robust = np.isfinite(segments.loss_scale)
        ratios = np.expm1((errors[:, robust] / segments.loss_scale[robust]) ** 2)
        errors[:, robust] = (
            np.sign(errors[:, robust]) * segments.loss_scale[robust] * np.sqrt(ratios)
        )
        parts = zip(
            np.split(errors, self._steps[1:-1]), segments.starts, segments.stops, strict=True
        )
        return [np.where(np.isnan(segments.y[a:b]), np.nan, part) for part, a, b in parts]

    def expand(self, model: Parametrised, states: Matrix, damping: float = 0.0) -> Expansion:
        # A descent ends, and the next begins, at the same point with another damping.
        last, self._last = self._last, None
        if not (last and last[0] is model and np.array_equal(last[1], states)):
            products = self._products(model, states, model.theta.size, self._hidden, self._kept)
            last = model, states.copy(), *products
        self._last = last
        return self._expansion(last[2].copy(), last[3], damping, self._kept)

    def _expansion(
        self, grams: Tensor, crosses: list[Tensor], damping: float, kept: Tensor | None
    ) -> Expansion:
        jacobian = None if kept is None else Jacobian(kept, 1 / self._counts)
        if not self._hidden:
            return Expansion.of_grams(grams, None, jacobian)
        before, parts, freedom = grams[:, -1, -1].sum(), [], np.zeros(len(grams))
        for cross in crosses:
            cross = (
                cross.reshape(-1, len(grams), self._hidden, cross.shape[2])
                / self._counts[:, None, None]
            )
            parts.append(_eliminate(grams, freedom, cross, min(damping, 1.0) + _STATE_DAMPING))
        move, inverse = map(np.concatenate, zip(*parts, strict=True))
        gain, firsts = before - grams[:, -1, -1].sum(), self._steps[:-1]
        found = EliminatedStates(move[..., -1], move[..., :-1], gain, freedom, inverse, firsts)
        return Expansion.of_grams(grams, found, jacobian)

    def _runs(
        self, model: Any, states: Matrix, size: int, hidden: int
    ) -> tuple[Any, Matrix, Tensor]:
        """The model to run, the segments' initial states, and any slopes that those have."""
        return model, states, np.empty((len(states), 0, 0))

    def _bind(self, model: Parametrised) -> None:
        """Keep the step routines of one model, since a trial that is accepted is run again."""
        if self._bound is not model:
            self._bound, self._idle_steps = model, []

    def _take_step(self) -> Frame:
        """A step routine of the bound model that no other thread is using."""
        assert self._bound is not None
        try:
            return self._idle_steps.pop()
        except IndexError:
            return self._bound.corrected_step() if self._corrected else self._bound.dynamics().step

    def _products(
        self, model: Parametrised, states: Matrix, size: int, hidden: int, kept: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        cancelled = Event()
        model, states, slopes = self._runs(model, states, size, hidden)
        self._bind(model)

        def run(group: slice) -> tuple[Tensor, Tensor]:
            step = self._take_step()
            every = self._segments
            segments = every._replace(starts=every.starts[group], stops=every.stops[group])
            own = None if kept is None else kept[:, self._steps[group.start] :]
            products = run_segments(
                step, segments, states[group], slopes[group], size, hidden, own, cancelled
            )
            self._idle_steps.append(step)
            return products

        results = _on_all_cores(run, self._groups, cancelled)
        grams, crosses = zip(*results, strict=True)
        total = reduce(iadd, grams)
        total /= self._counts[:, None, None]
        return total, list(crosses)


def _cut(
    stretches: Sequence[Data], history: int, length: int | None, overlap: bool
) -> tuple[Indices, Indices, Indices]:
    """For each segment: the first row of its stretch, its own first row, and its end."""
    total = sum(map(len, stretches))
    parts, first = [], 0
    for stretch in stretches:
        size = len(stretch)
        starts, stops = np.array([history]), np.array([size])
        if length is not None and overlap:
            stride = min(-(-total * length // _OVERLAPPING_STEPS), length)
            gaps = np.cumsum(np.append(False, np.isnan(stretch.y).any(axis=1)))
            starts = np.arange(history, size)
            starts = starts[gaps[starts] == gaps[starts - history]][::stride]
            stops = np.minimum(starts + length, size)
        elif length is not None:  # Equal lengths, so that no stub is too short to fix its state.
            edges = np.linspace(history, size, -(-(size - history) // length) + 1).astype(np.int64)
            starts, stops = edges[:-1], edges[1:]
        parts.append(first + np.array([np.zeros_like(starts), starts, stops]))
        first += size
    firsts, starts, stops = np.concatenate(parts, axis=1)
    return firsts, starts, stops


def _eliminate(
    grams: Tensor, freedom: Matrix, cross: Tensor, damping: float
) -> tuple[Tensor, Tensor]:
    """Substitute each segment's best state change, x = move [step; 1], into ``grams`` in place.

    ``cross`` is X'[J r X]: (segments, outputs, state, theta + 1 + state). Returns ``move``, and
    the inverse of X'X.
    """
    width = grams.shape[1]
    coupling, own = cross[..., :width], cross[..., width:]
    curvature = own.sum(axis=1)
    diagonal = np.einsum("sii->si", curvature)
    floor = 1e-3 * diagonal.max(axis=1, keepdims=True) + 1e-200
    diagonal += damping * np.maximum(diagonal, floor)
    inverse = np.linalg.inv(curvature)
    move = -inverse @ coupling.sum(axis=1)
    for j, gram in enumerate(grams):
        a, b = move.reshape(-1, width), (coupling[:, j] + own[:, j] @ move / 2).reshape(-1, width)
        gram += np.concatenate([a, b]).T @ np.concatenate([b, a])
    freedom += np.einsum("sab,sjba->j", inverse, own)
    return move, inverse


def _on_all_cores(
    run: Callable[[slice], tuple[Tensor, Tensor]], groups: Sequence[slice], cancelled: Event
) -> list[tuple[Tensor, Tensor]]:
    if len(groups) == 1 or thread_count() == 1:
        return [run(group) for group in groups]
    with one_blas_thread(), ThreadPoolExecutor(thread_count()) as pool:
        try:
            return list(pool.map(run, groups))
        finally:
            cancelled.set()  # After Ctrl-C or a divergence, the other threads stop too.

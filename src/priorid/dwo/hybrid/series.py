"""An anchor and its correction as one state machine, and how that starts from measurements."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorid.arrays import IndexMatrix, Matrix, Vector
from priorid.compiled import Frame
from priorid.data import Data, Lags
from priorid.dwo.hybrid.anchor import hidden_states, observer_gain
from priorid.dwo.hybrid.steps import Series
from priorid.model import Dynamics, Model, lag_dynamics
from priorid.model.lagged import lag_window

_REPLAYED_ROWS, _REPLAYS = 100, 2


@dataclass(frozen=True, eq=False, repr=False)
class SeriesModel(Model):
    """The state is that of the ``anchor``, a window of its signals, and that of any ``observer``.

    ``correction`` makes the map from the ``lags`` of the signals to y. See also :class:`Series`.
    """

    anchor: Model
    lags: Lags
    correction: Callable[[], Frame]
    mixing: Matrix
    is_fed_back: bool
    observer: Model | None = None

    @property
    def history(self) -> int:
        return max(self.anchor.history, 1)

    @property
    def default_init(self) -> int:
        return max(self.anchor.default_init, 1)

    @property
    def output_history(self) -> int:
        return self.anchor.output_history

    @property
    def state_size(self) -> int:
        watched = self.observer.state_size if self.observer else 0
        return self.anchor.state_size + sum(self.lags.depths) + watched

    def dynamics(self) -> Dynamics:
        return self.series().dynamics()

    def series(self, *, with_bounds: bool = False) -> Series:
        """What the compiled routines work on. ``with_bounds``, each output's bound follows y."""
        extras = len(self.outputs) * with_bounds
        return Series.of(
            self.anchor,
            lag_dynamics(self.lags, self.correction(), extras=extras),
            sum(self.lags.depths),
            inputs=self._inputs,
            states=hidden_states(self.anchor),
            mixing=self.mixing,
            gain=self._gain,
            observer=self.observer,
            extras=extras,
        )

    def initial_state(self, history: Data) -> Vector:
        """A correction that is not fed back is no part of the anchor's outputs, so it is taken off.

        It depends on the anchor's state in turn. Averaging makes that iteration converge.
        """
        first = max(self.history, len(history) - min(len(history) // 2, _REPLAYED_ROWS))
        shift, rows = np.zeros_like(history.y), history.u[first:]
        head = history[:first]
        if not self.is_fed_back and rows.size and self._can_start(head):
            plant = replace(self, observer=None)
            series = plant.series()
            for replay in range(1, _REPLAYS + 1):
                state = plant._started(head.with_outputs(head.y - shift[:first]))
                c = np.nan_to_num(series.record(state, rows, None)[1])
                shift += (np.pad(c, [(first, 0), (0, 0)], "edge") - shift) / replay
        return self._started(history.with_outputs(history.y - shift))

    def without_delays(self) -> tuple[Model, IndexMatrix]:
        """The anchor's taps, and then a tap on each input at the correction's shortest delay."""
        core, taps = self.anchor.without_delays()
        own, nk = slice(len(self.outputs), len(self.outputs) + self._inputs), list(self.lags.nk)
        taps = np.vstack([taps, np.column_stack([np.arange(self._inputs), nk[own]])]).astype(int)
        if core.state_size == self.anchor.state_size or self.anchor.has_finite_memory:
            return super().without_delays()
        nk[own] = [0] * self._inputs
        channels, lags = self.channels.tapped(taps[:, 0]), replace(self.lags, nk=tuple(nk))
        return replace(self, channels=channels, anchor=core, lags=lags), taps

    def regressors(self, state: Vector, signals: Vector) -> Vector:
        """phi in the step from ``state`` that had these ``signals``."""
        starts = self.anchor.state_size + np.cumsum([0, *self.lags.depths])
        now = np.append(np.zeros(len(self.outputs)), signals)
        return np.array([state[starts[c] + k - 1] if k else now[c] for c, k in self.lags.terms])

    @property
    def _inputs(self) -> int:
        return len(self.lags.nb) - len(self.outputs) - len(self.mixing)

    @cached_property
    def _gain(self) -> Matrix | None:
        return observer_gain(self.anchor) if self.is_fed_back else None

    def _can_start(self, head: Data) -> bool:
        needed = head.y[len(head) - self.output_history :]
        return not (np.isnan(head.u).any() or np.isnan(head.y).all() or np.isnan(needed).any())

    def _started(self, history: Data) -> Vector:
        """The outputs of ``history`` stand in for the anchor's own in the window."""
        anchor, u = self.anchor, history.u
        own = Data(
            u[:, : len(anchor.inputs)], history.y, inputs=anchor.inputs, outputs=self.outputs
        )
        signals = np.hstack([history.y, u[:, u.shape[1] - self._inputs :]])
        means = np.append(self.channels.y.mean, self.channels.u.mean[u.shape[1] - self._inputs :])
        rows = self.lags.history
        past = np.zeros((rows, len(self.lags.nb)))
        for column, signal, mean in zip(past.T, signals.T, means, strict=False):
            known = np.flatnonzero(~np.isnan(signal))
            times = np.arange(len(signal) - rows, len(signal))
            column[:] = np.interp(times, known, signal[known]) if known.size else mean
        parts = [anchor.initial_state(own), lag_window(self.lags, past, history.y)]
        return np.concatenate(
            [*parts, self.observer.initial_state(own)] if self.observer else parts
        )

"""A model's one-step errors on a log, and the shapes that each cause would give them.

Every shape is the difference of two runs of a predictor, so any kind of model has them, and they
hold under feedback and for plants that do not settle.
"""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from priorid.arrays import Mask, Matrix, Tensor, Vector
from priorid.compiled import in_chunks
from priorid.data import Data
from priorid.data.preparing import interpolated
from priorid.errors import DataError, PrioridError
from priorid.model import Dynamics, Model
from priorid.model.machine import RUN_FAILURES, Machine
from priorid.model.remembered import TimeScales, draws_if_any

_DRAWS = 24
_STARTS = 6
_SHORT_HOLE = 2  # Missing inputs that a straight line stands in for.
_EDGE = 0.05  # Of an input's range, beyond which it counts as outside.


class Signatures(NamedTuple):
    """All are (rows, outputs, ...), in the outputs' units."""

    errors: Matrix  # NaN where unmeasured, or where the inputs before are not known.
    effects: Tensor  # What the moves of each input add to the prediction.
    bends: Tensor  # The same of each input's square.
    beyond: Tensor  # The same of its parts above and below its training range.
    draws: Tensor  # How each draw's prediction differs.
    starts: Tensor  # How it differs after other initial states.
    outside: Mask  # (rows,): where an input is outside its training range.


class Predictors:
    """A model and its draws, with the plant's time scales in samples."""

    def __init__(self, model: Model) -> None:
        self.model, self._form = model, model.innovation_form()
        draws = [each for each in draws_if_any(model, _DRAWS) if each is not model]
        forms = {each: each.innovation_form() for each in dict.fromkeys(draws)}
        self._draws = [forms[each] for each in draws]
        self._dynamics: dict[Model, Dynamics] = {}
        self.times = TimeScales.of(model)

    @property
    def has_draws(self) -> bool:
        return bool(self._draws)

    def signatures(self, data: Data) -> Signatures:
        """On the rows of all experiments, end to end."""
        model, scaling = self.model, self.model.channels.u
        u, y, is_known = self._bridged(data)
        first = self._first_row(y)
        history = Data(u[:first], y[:first], inputs=model.inputs, outputs=model.outputs)
        state = self._form.initial_state(history)

        def predicted(u: Matrix, form: Model = self._form, state: Vector = state) -> Matrix:
            return self._predicted(form, state, u, y, first)[0]

        own, passed = self._predicted(self._form, state, u, y, first)
        if np.isnan(own[first:]).any():
            row = first + np.isnan(own[first:]).any(axis=1).argmax()
            raise DataError(
                f"The model's predictor diverges in row {row}, so this log is far from all that it "
                "knows. Check the units, or fit it anew."
            )

        def without(i: int, replacement: Vector | float) -> Matrix:
            if np.all(u[:, i] == replacement):
                return np.zeros_like(own)
            changed = u.copy()
            changed[:, i] = replacement
            return own - predicted(changed)

        effects, bends, beyond = [], [], []
        reach = (scaling.high - scaling.low) / 2
        for i, column in enumerate(u.T):
            effects.append(without(i, scaling.mean[i] if np.ptp(column) else column[0]))
            offsets = np.clip(column - scaling.mean[i], -3 * reach[i], 3 * reach[i])
            bends.append(10 * without(i, column - offsets**2 / (20 * reach[i] or 1.0)))
            beyond.append(without(i, np.minimum(column, scaling.high[i])))
            beyond.append(without(i, np.maximum(column, scaling.low[i])))

        # Draws of one form share a state. Any error in it is one more start.
        states = {(self._form.title, self._form.state_size): state}
        runs: dict[Model, Matrix] = {}
        for form in dict.fromkeys(self._draws):
            with suppress(PrioridError):
                if (key := (form.title, form.state_size)) not in states:
                    states[key] = form.initial_state(history)
                runs[form] = predicted(u, form, states[key]) - own
        draws = [runs[form] for form in self._draws if form in runs]
        starts = [predicted(u, state=other) - own for other in passed]

        def stacked(parts: list[Matrix]) -> Tensor:
            return np.nan_to_num(np.dstack([np.empty((*y.shape, 0)), *parts]))

        outside = np.abs(u - (scaling.high + scaling.low) / 2) > (1 + 2 * _EDGE) * reach + 1e-12
        return Signatures(
            np.where(is_known[:, None], y - own, np.nan),
            stacked(effects),
            stacked(bends),
            stacked(beyond),
            stacked([each for each in draws if not np.isnan(each[first:]).any()]),
            stacked(starts),
            np.asarray(outside.any(axis=1)),
        )

    def _bridged(self, data: Data) -> tuple[Matrix, Matrix, Mask]:
        """Inputs without holes, the outputs, and the rows that no hole or joint still acts on."""
        u, y = data.stacked()
        u = interpolated(u, _SHORT_HOLE)
        is_break = np.asarray(np.isnan(u).any(axis=1))
        is_break[np.cumsum([len(part) for part in data.experiments])[:-1]] = True
        since = np.arange(len(u)) - np.maximum.accumulate(
            np.where(is_break, np.arange(len(u)), -np.inf)
        )
        u = interpolated(u, len(u))
        return np.where(np.isnan(u), self.model.channels.u.mean, u), y, since > self.times.settling

    def _first_row(self, y: Matrix) -> int:
        """The first with a history that the model can start from."""
        least, whole = max(self.model.default_init, 1), self.model.output_history
        missing = np.isnan(y)
        gaps = np.cumsum(np.append(0, missing.any(axis=1)))
        rows = np.arange(least + missing.all(axis=1).argmin(), len(y))
        if not (rows := rows[gaps[rows] == gaps[rows - whole]]).size:
            raise DataError(
                f"Too few rows: the model starts from {least} measured samples, and the log has "
                "none after those."
            )
        return int(rows[0])

    def _predicted(
        self, form: Model, state: Vector, u: Matrix, y: Matrix, first: int
    ) -> tuple[Matrix, list[Vector]]:
        """The one-step predictions, NaN from where they fail, and some states on the way."""
        if form not in self._dynamics:
            self._dynamics[form] = form.dynamics()
        predictions, states = np.full(y.shape, np.nan), []
        machine = Machine(self._dynamics[form], form.channels, u, y, predictions)
        machine.start(state, u[:first], y[:first])
        with suppress(*RUN_FAILURES):
            for a, b in pairwise(np.linspace(first, len(y), _STARTS + 1).astype(int).tolist()):
                in_chunks(lambda a, b: machine.predict(a, b, 1), a, b, "Predicting")
                states.append(machine.state.copy())
        return predictions, states

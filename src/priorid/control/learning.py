"""Which closed-loop samples a DWO model learns from."""

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from priorid.arrays import Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import Model

if TYPE_CHECKING:
    from priorid.dwo import Corrected

_AT_REST = 0.25  # Standard deviations from where the loop came to rest.
_SAMPLES_AT_REST = 30
_SPARE_ROWS = 10_000


def require_dwo(model: Model, keyword: str) -> "Corrected":
    """``model``, if it is the DWO model that the setting ``keyword`` needs."""
    from priorid.dwo import Corrected  # Other controllers need not wait for this import.

    if not isinstance(model, Corrected):
        raise SettingError(f"{keyword} needs a DWO model, not {model.title}.")
    return model


class Learning:
    """Feeds a learner, but only the first samples of each rest.

    A loop spends most of its time at rest. All those samples would slow every prediction there,
    and would push out of the window the ones that tell how the plant moves.
    """

    def __init__(self, model: Model, window: int | None) -> None:
        model = require_dwo(model, "learn")
        window = len(model.rows.y) + _SPARE_ROWS if window is None else window
        self.learner, channels = model.learner(window), model.channels
        self._reach = _AT_REST * np.concatenate([channels.u.std, channels.y.std])
        self._inputs = len(model.inputs)
        self._rest, self._rested = np.full(self._reach.size, np.inf), 0
        self._latest: deque[Vector] = deque(maxlen=model.default_init)
        self._has_gap = True
        self._measured: Vector | None = None
        # This makes no row, but loads the learner's kernel before the loop has to wait for it.
        self.learner.add(channels.u.mean, np.full(len(model.outputs), np.nan))

    def restart(self, recent: Data | None) -> None:
        """Begin a new experiment, whose first rows look back on ``recent``."""
        self._latest.clear()
        self._latest.extend([] if recent is None else np.hstack([recent.u, recent.y]))
        self._has_gap, self._measured = True, None

    def begin(self, y: Vector) -> None:
        """Take the outputs of the next sample. Its inputs are not certain until the one after."""
        self._measured = y.copy()

    def complete(self, u: Vector) -> None:
        """Take the inputs of the sample that was begun, if there is one."""
        if self._measured is None:
            return
        sample, self._measured = np.concatenate([u, self._measured]), None
        if (np.abs(sample - self._rest) > self._reach).any():
            self._rest, self._rested = np.where(np.isnan(sample), self._rest, sample), 0
        self._rested += 1
        if self._rested > _SAMPLES_AT_REST:
            self._has_gap = True
        else:
            if self._has_gap:
                self.learner.restart()
            for each in [*(self._latest if self._has_gap else ()), sample]:
                self.learner.add(each[: self._inputs], each[self._inputs :])
            self._has_gap = False
        self._latest.append(sample)

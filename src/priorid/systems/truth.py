"""A simulated log with the truth behind it, and how far a model's step response is from that."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from priorid.arrays import Mask, Vector
from priorid.data import Data
from priorid.errors import PrioridError
from priorid.systems.paths import KnownPlant

_SHORTEST_RESPONSE = 10  # Samples. A pure integrator has no lag to go by.


@dataclass(frozen=True)
class Disturbance:
    """White noise of deviation ``noise`` through C / D at the output, and a load.

    The load is at the ``"input"`` or the ``"output"``, or there is none. ``load`` is the RMS of its
    change in one sample. ``c`` and ``d`` leave out the leading 1.
    """

    noise: float
    c: tuple[float, ...] = ()
    d: tuple[float, ...] = ()
    load: float = 0.0
    at: Literal["input", "output"] | None = None


@dataclass(frozen=True, eq=False)
class PlantLog:
    """A log with one output, its true plant and disturbance, and the rows with bad readings."""

    kind: str
    data: Data
    plant: KnownPlant
    disturbance: Disturbance
    starts_at_rest: bool
    outliers: Mask
    frozen: Mask

    @property
    def order(self) -> int:
        """The number of poles in each path."""
        return self.plant.paths[0].order

    @property
    def delay(self) -> float:
        """The longest dead time, in samples."""
        return max(path.delay for path in self.plant.paths)

    @property
    def is_linear(self) -> bool:
        """Whether there is no static nonlinearity."""
        return not (self.plant.input_curvature or self.plant.output_curvature)

    @property
    def settles(self) -> bool:
        """Whether the plant is neither integrating nor unstable."""
        return self.plant.paths[0].settles

    @property
    def process_model(self) -> dict[str, Any] | None:
        """The arguments of the ``ProcessModel`` that expresses the plant exactly, if one does."""
        path = self.plant.paths[0]
        if not self.is_linear or path.is_unstable:
            return None
        return {
            "poles": path.order - path.integrator,
            "zero": bool(path.zero),
            "integrator": path.integrator,
            "resonant": bool(path.pair),
        }

    @property
    def state_space(self) -> tuple[int, int | tuple[int, ...]] | None:
        """The order and nk of the ``StateSpace`` that expresses the plant exactly, if one does.

        A dead time that is not whole takes one more state.
        """
        paths = self.plant.paths
        order = sum(path.order + (path.delay % 1 > 0) for path in paths if path.gain)
        nk = tuple(math.floor(path.delay) + 1 for path in paths)
        return (order, nk if len(nk) > 1 else nk[0]) if self.is_linear else None

    @property
    def level(self) -> Vector:
        """The usual level of each input, from which steps are taken."""
        return np.median(self.data.u, axis=0)

    @property
    def gains(self) -> Vector:
        """The true gain from each input, at the usual level."""
        return self.plant.gains(self.level)

    def true_step(self, input: int = 0) -> Vector:
        """The change of the output after a step of half of this input's standard deviation.

        It lasts three time constants and the delay, or one if the plant never settles.
        """
        return self.step_of(self.plant, input)

    def step_of(self, model: Any, input: int = 0) -> Vector:
        """The same step of a ``Model`` or a ``KnownPlant``. Infinite if the model cannot run."""
        path, size = self.plant.paths[input], self.data.u[:, input].std() / 2
        span = max(path.time_constant * (3 if path.settles else 1), _SHORTEST_RESPONSE)
        rows = math.ceil(span + path.delay) + 1
        if isinstance(model, KnownPlant):
            return model.step(self.level, input, size, rows)

        still = np.tile(self.level, (1 + rows, 1))  # A steady start goes by the first row.
        stepped = still.copy()
        stepped[1:, input] += size
        before = max(model.default_init, 1)
        past = Data(np.tile(self.level, (before, 1)), np.full(before, np.nanmedian(self.data.y)))
        # The difference of two runs from one state is free of any drift that they share.
        for start in ("steady", past) if self.settles else (past,):
            with suppress(PrioridError):
                moved, base = (model.simulate(u=u, start=start).y[1:, 0] for u in (stepped, still))
                return moved - base
        return np.full(rows, np.inf)

    def step_error(self, model: Any) -> float:
        """The RMS error of the model's steps over the RMS of the true ones, all inputs together."""
        inputs = range(len(self.plant.paths))
        true = np.concatenate([self.true_step(i) for i in inputs])
        found = np.concatenate([self.step_of(model, i) for i in inputs])
        return float(np.linalg.norm(found - true) / np.linalg.norm(true))

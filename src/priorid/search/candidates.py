"""What is tried: a first choice from every family, and then variations of the best."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from priorid.data import Data, Lags, Orders
from priorid.data.dynamics import Moments
from priorid.data.lag_space import LagSpace
from priorid.dwo import DWO
from priorid.errors import DataError, SettingError
from priorid.families import (
    ARX,
    HammersteinWiener,
    LocalLinear,
    NeuralNARX,
    NonlinearStateSpace,
    PolynomialNARX,
    ProcessModel,
    StateSpace,
    WienerHammerstein,
)
from priorid.families.state_space.network import ACTIVATIONS, Activation
from priorid.pem import Structure
from priorid.pem.losses.base import Horizon
from priorid.pem.narx.base import NarxStructure
from priorid.pem.priors.base import call_text

T = TypeVar("T")
Path = tuple[Horizon, ...]
ONE_STEP: Path = (1,)
FREE_RUN: Path = ("simulation",)
BOTH: Path = (1, "simulation")

_LAGS = (1, 2, 3, 4, 6, 8, 10, 14, 20, 30)
_BENDS = (0, 1, 2, 3, 5, 8, 12)
_LADDERS: dict[str, Sequence[Any]] = {
    "order": (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20),
    "units": (0, 2, 3, 5, 8, 12, 18, 26),
    "output_units": (0, 2, 4, 8),
    "activation": ACTIVATIONS,
    "degree": (2, 3, 4, 5),
    "regimes": (2, 3, 5, 8),
    "bends": _BENDS,
    "input_bends": _BENDS,
    "output_bends": _BENDS,
}
_SHRINKAGES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_ARX_SHRINKAGE, _FIRST_ORDERS_UP_TO = 3.0, 8
_MOST_NONLINEAR_REGRESSORS, _MOST_COEFFICIENTS, _AMPLE_ROWS = 24, 600, 4_000


@dataclass(frozen=True)
class Candidate:
    """A structure, the horizons that it is trained at in turn, and its ridge in V_N / N."""

    structure: Structure[Any] | DWO
    path: Path = ONE_STEP
    shrinkage: float = _SHRINKAGES[0]

    @property
    def family(self) -> type:
        return type(self.structure)

    @property
    def is_linear(self) -> bool:
        return self.family in (ARX, StateSpace, ProcessModel)

    @property
    def is_random(self) -> bool:
        """Whether another seed gives another fit."""
        return hasattr(self.structure, "seed")

    def __str__(self) -> str:
        if isinstance(self.structure, DWO):
            return "DWO()"
        errors = "one-step" if self.path[-1] == 1 else "free-run"
        return f"{call_text(self.structure)}, {errors}"


class Space:
    """The candidates that suit the data and the user's limit on history."""

    def __init__(self, data: Data, max_history: int | None, nk: Orders | None = None) -> None:
        self._lags = LagSpace.of(data, None, None, nk, max_history)
        self.history = self._lags.history
        self._inputs, self._outputs = len(data.inputs), len(data.outputs)
        self._delays = [Lags.of(data, 1, 1, nk).nk for nk in self._lags.delays]
        self._dt = data.dt or 1.0
        self._least_delays = _least_delays(data)
        self._high_order = 4 if len(data) < _AMPLE_ROWS else 6

    def regressions(self) -> list[Candidate]:
        """Least-squares fits, which take milliseconds. The static one cannot drift on any data."""
        every = self._lags.all(orders=_LAGS)
        lean = [lags for lags in every if lags.size * self._outputs <= _MOST_COEFFICIENTS]
        found = [ARX(*self._orders(lags)) for lags in lean or every[:1]]
        if self._inputs:
            found.append(replace(found[0], na=0))
        short = self._orders(self._lags.at(2, self._delays[0]))
        curved: list[Structure[Any]] = [PolynomialNARX(*short), LocalLinear(*short)]
        linear = [Candidate(structure, shrinkage=_ARX_SHRINKAGE) for structure in found]
        return list(dict.fromkeys([*linear[:3], *map(Candidate, curved), *linear]))

    def state_spaces(self) -> list[Candidate]:
        """Linear state-space models of rising order, and a process model."""
        nk = self._delay(self._delays[0])
        highest = max(_FIRST_ORDERS_UP_TO, self._outputs + 2)
        models = [StateSpace(min(self._outputs + k, highest), nk) for k in (0, 1, 2, 4)]
        found = [Candidate(model) for model in (models[1::2] if self._inputs else models)]
        if self._inputs:
            found += [Candidate(model, FREE_RUN) for model in models]
        if self._outputs == 1 and 0 < self._inputs <= 2:
            found.append(Candidate(ProcessModel(2, max_delay=self.history * self._dt), FREE_RUN))
        return found

    def nonlinear(self, order: int, arx: ARX, is_rich: bool) -> list[Candidate]:
        """A spread over the other families, the most promising first.

        ``order`` and ``arx`` are those of the best linear models. They are only a hint: a linear
        model mimics a curve with more states, and cannot see states that hide behind one.
        """
        nk, extra = self._delay(self._delays[0]), self._outputs - 1
        # A response begins faintly, and a rich record shows more of that than a linear model sees.
        early = self._delay([max(delay - 1 - is_rich, min(delay, 1)) for delay in self._delays[0]])
        order, high = max(order - extra, 2), self._high_order
        deepest = max(_MOST_NONLINEAR_REGRESSORS // (self._inputs + self._outputs), 1)

        def narx(depth: int) -> tuple[Any, Any, Any]:
            return self._orders(self._lags.at(min(depth, deepest), nk if depth < 4 else early))

        def hidden(order: int, units: int, output_units: int, activation: Activation) -> Any:
            return NonlinearStateSpace(
                order + extra, early, units=units, output_units=output_units, activation=activation
            )

        found = [
            Candidate(DWO(max_history=self.history)),  # The slowest, so no worker waits for it.
            Candidate(PolynomialNARX(*narx(2), degree=3), BOTH),
            Candidate(PolynomialNARX(*narx(max(self._depth(arx), 3)))),
            Candidate(hidden(high, 3, 0, "softabs"), FREE_RUN, 10.0),
            Candidate(hidden(2, 5, 2, "tanh"), BOTH, 10.0),
            Candidate(hidden(order, 5, 2, "softabs"), BOTH, 10.0),
            Candidate(NeuralNARX(*narx(2), units=5), BOTH, 10.0),
            Candidate(NeuralNARX(*narx(4), units=5), BOTH, 10.0),
            Candidate(LocalLinear(*narx(3)), BOTH, 3.0),
            Candidate(HammersteinWiener(max(order, 3), early), FREE_RUN, 1.0),
            Candidate(hidden(order + 1, 5, 2, "softabs"), FREE_RUN, 10.0),
            Candidate(hidden(3, 8, 2, "softabs"), BOTH, 3.0),
            Candidate(hidden(order, 5, 0, "tanh"), BOTH, 30.0),
            Candidate(NeuralNARX(*narx(10), units=5), ONE_STEP, 30.0),
            Candidate(hidden(2, 3, 2, "softabs"), BOTH, 30.0),
            Candidate(PolynomialNARX(*narx(4), degree=3), BOTH),
        ]
        if is_rich:
            found[4:4] = [Candidate(hidden(high, 5, 0, kind), BOTH, 1.0) for kind in ACTIVATIONS]
        if (self._inputs, self._outputs) == (1, 1):
            found.insert(9, Candidate(WienerHammerstein(high, early), FREE_RUN, 1.0))
        if self._inputs:
            return found
        return [replace(c, path=ONE_STEP) for c in found if c.path != FREE_RUN]

    def varied(
        self, parent: Candidate, rng: np.random.Generator, *, ridge: bool
    ) -> Candidate | None:
        """``parent`` with a setting or two moved by a notch, if that gives a valid one."""
        if isinstance(parent.structure, DWO | ProcessModel):
            return None
        names = [field.name for field in fields(parent.structure)]
        settings = [name for name in names if name in _LADDERS or name == "na"]
        settings += [name for name in names if name in ("order", "na")]  # These matter most.
        if self._inputs:
            settings += ["nk", "path"]
        if ridge and parent.family is not StateSpace:
            settings.append("shrinkage")
        with suppress(SettingError):
            for setting in rng.choice(settings, rng.integers(1, 3), replace=False).tolist():
                parent = self._moved(parent, setting, rng)
            return parent
        return None

    def _moved(self, candidate: Candidate, setting: str, rng: np.random.Generator) -> Candidate:
        structure: Any = candidate.structure
        if setting == "shrinkage":
            return with_other_shrinkage(candidate, rng)
        if setting == "path":
            other = FREE_RUN if candidate.family is NonlinearStateSpace else ONE_STEP
            if candidate.family in (HammersteinWiener, WienerHammerstein):
                return candidate
            return replace(candidate, path=other if candidate.path == BOTH else BOTH)
        if setting in _LADDERS:
            value = neighbour(_LADDERS[setting], getattr(structure, setting), rng)
            return replace(candidate, structure=replace(structure, **{setting: value}))

        nk = structure.nk
        if setting == "nk":
            nk = self._other_delay(nk, rng)
        if not isinstance(structure, NarxStructure):
            return replace(candidate, structure=replace(structure, nk=nk))
        depth = self._depth(structure)
        depth = neighbour(_LAGS, depth, rng) if setting == "na" else depth
        na, nb, nk = self._orders(self._lags.at(depth, nk))
        return replace(candidate, structure=replace(structure, na=na, nb=nb, nk=nk))

    def _other_delay(self, nk: Any, rng: np.random.Generator) -> Any:
        """One input's delay moved by a sample, or now and then the usual delays."""
        delays = np.array(np.broadcast_to(nk, self._inputs))
        delays[rng.integers(self._inputs)] += rng.choice([-1, 1])
        moved = np.maximum(delays, self._least_delays)
        return self._delay(moved if rng.random() < 0.75 else self._delays[-1])

    def _depth(self, structure: Any) -> int:
        return int(np.max(structure.nb if self._inputs else structure.na))

    def _delay(self, delays: Any) -> Any:
        return _brief([min(int(delay), self.history) for delay in delays])

    def _orders(self, lags: Lags) -> tuple[Any, Any, Any]:
        return _brief(lags.na), _brief(lags.nb), _brief(lags.nk)


def neighbour(ladder: Sequence[T], value: Any, rng: np.random.Generator) -> T:
    """The next rung above or below ``value``."""
    beside = [rung for rung in ladder if rung < value][-1:] + [r for r in ladder if r > value][:1]
    return beside[rng.integers(len(beside))]


def with_other_shrinkage(candidate: Candidate, rng: np.random.Generator) -> Candidate:
    """``candidate`` with a ridge that is a notch heavier or lighter."""
    return replace(candidate, shrinkage=neighbour(_SHRINKAGES, candidate.shrinkage, rng))


def with_more_units(candidate: Candidate) -> Candidate:
    """``candidate`` with a wider layer, if it is of a family that can grow."""
    if not isinstance(structure := candidate.structure, NonlinearStateSpace):
        return candidate
    units = next((rung for rung in _LADDERS["units"] if rung > structure.units), structure.units)
    return replace(candidate, structure=replace(structure, units=units))


def _brief(orders: Sequence[int]) -> int | tuple[int, ...]:
    """One number where all channels agree, as a user would write it."""
    return tuple(orders) if len(set(orders)) > 1 else next(iter(orders), 1)


def _least_delays(data: Data) -> list[int]:
    """1 for an input that a controller moves at once with the output, which is no feed-through."""
    with suppress(DataError):
        if data.inputs and (moments := Moments.of(data)):
            return [moments.least_delay(i) for i in range(len(data.inputs))]
    return [0] * len(data.inputs)

"""What a family tells the search, and what it is told."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from priorid.data import Lags
from priorid.data.lag_space import LagSpace
from priorid.pem.losses.base import Horizon

Horizons: TypeAlias = tuple[Horizon, ...]
ONE_STEP: Horizons = (1,)
FREE_RUN: Horizons = ("simulation",)
BOTH: Horizons = (1, "simulation")

_MOST_NONLINEAR_REGRESSORS = 24


@dataclass(frozen=True)
class Candidate:
    """A structure, and how the search is to fit it.

    Attributes
    ----------
    horizons
        The errors that it is fitted to in turn, for a few iterations each. With none, its own
        ``fit`` is called.
    shrinkage
        The weight of the ridge, in units of V_N / N.
    base
        A smaller candidate, whose fit the structure's ``search_start`` is given to grow from.
    """

    structure: Any
    horizons: Horizons = ()
    shrinkage: float = 0.1
    base: "Candidate | None" = None

    def resized(self, **settings: Any) -> "Candidate":
        """This candidate with other settings, to be fitted anew."""
        return replace(self, structure=replace(self.structure, **settings), base=None)

    def grown(self, **settings: Any) -> "Candidate":
        """This candidate with other settings, to be trained on from its own fit."""
        return replace(self.resized(**settings), horizons=self.horizons[-1:], base=self)

    def __str__(self) -> str:
        if not self.horizons:
            return str(self.structure)
        return f"{self.structure}, {'one-step' if self.horizons[-1] == 1 else 'free-run'}"


@dataclass(frozen=True)
class Hints:
    """What is known of the data when a family lists its candidates.

    ``order`` and ``depth`` are the states of the best linear state-space model and the lags of the
    best ARX model. A linear model mimics a curve with more states, and cannot see the states that
    hide behind one, so they are only a first guess.
    """

    lags: LagSpace
    order: int = 2
    depth: int = 3

    @property
    def inputs(self) -> int:
        return len(self.lags.data.inputs)

    @property
    def outputs(self) -> int:
        return len(self.lags.data.outputs)

    @property
    def longest_delay(self) -> float:
        """The longest dead time that the allowed history holds, in the data's unit of time."""
        return self.lags.history * (self.lags.data.dt or 1.0)

    def nk(self, *, early: bool = False) -> Any:
        """The inputs' likely delays. ``early`` allows for a response that begins faintly."""
        delays = Lags.of(self.lags.data, 1, 1, self.lags.delays[0]).nk
        is_open = early and not self.lags.has_given_delays
        return brief([min(max(k - is_open, min(k, 1)), self.lags.history) for k in delays])

    def orders(self, depth: int) -> tuple[Any, Any, Any]:
        """na, nb and nk for a nonlinear function of about ``depth`` lags of each signal."""
        deepest = max(_MOST_NONLINEAR_REGRESSORS // (self.inputs + self.outputs), 1)
        return orders_of(self.lags.at(min(depth, deepest), self.nk(early=depth >= 4)))


def orders_of(lags: Lags) -> tuple[Any, Any, Any]:
    """na, nb and nk, as a user would write them."""
    return brief(lags.na), brief(lags.nb), brief(lags.nk)


def brief(orders: Sequence[int]) -> int | tuple[int, ...]:
    """One number where all channels agree."""
    return tuple(orders) if len(set(orders)) > 1 else next(iter(orders), 1)


def above(value: int) -> int:
    """The next size to try: half as large again."""
    return value + max((value + 1) // 2 - (value < 4), 1)

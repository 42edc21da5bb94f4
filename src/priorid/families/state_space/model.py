"""The fitted state-space model: its equations, with their start, observer and description."""

from dataclasses import dataclass
from typing import Any, Self

from priorid.arrays import Vector
from priorid.data import Data
from priorid.families.state_space import describing, observer, starting
from priorid.families.state_space.base import StateSpaceBase
from priorid.families.state_space.describing import Matrices
from priorid.pem.parameters import ParameterMap
from priorid.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class StateSpaceModel(StateSpaceBase, kind="pem.hidden.state_space"):
    """A linear or nonlinear state-space model. :class:`StateSpaceBase` has the equations."""

    def with_weights_held(self) -> "StateSpaceModel":
        fields: dict[str, Any] = {"gain": None, "theta": self.innovation_gain.ravel()}
        return _GainOnly(**(self.stored_fields() | fields), held=self.weights)

    def finished(self, data: Data) -> Self:
        """This model with the gain, the noise and the typical states that ``data`` shows."""
        return observer.observed(self, data)

    def restarted(self, data: Data) -> Self:
        return starting.warmed_up(self, data)

    def parameter_map(self) -> ParameterMap:
        return describing.parameter_map(self)

    def matrices(self) -> Matrices:
        """A, B, C, D and K in the user's units; of the linear part, if there are units too.

        They act on deviations from an operating point, and on inputs that have waited nk - 1
        samples.
        """
        return describing.matrices(self)

    def summary(self) -> Summary:
        return describing.summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class _GainOnly(StateSpaceModel):
    held: Vector

    @property
    def weights(self) -> Vector:
        return self.held

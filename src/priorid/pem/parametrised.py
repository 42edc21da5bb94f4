"""What the losses, the constraints and the optimiser ask of a model. ``Estimable`` says more."""

from typing import Protocol, Self, TypeVar

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import Frame
from priorid.model.protocol import StateMachine
from priorid.pem.parameters import ParameterMap


class Parametrised(StateMachine, Protocol):
    """A state machine that is a function of a vector ``theta``."""

    @property
    def theta(self) -> Vector: ...
    @property
    def has_hidden_state(self) -> bool: ...
    def with_theta(self, theta: Vector) -> Self: ...
    def parameter_map(self) -> ParameterMap: ...
    def corrected_step(self) -> Frame: ...
    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix: ...


P = TypeVar("P", bound=Parametrised)

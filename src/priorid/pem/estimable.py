"""What a model supplies to the estimator, and what a fit leaves on it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import IndexMatrix, Indices, Mask, Matrix, Vector, require_shape
from priorid.checks import whole_number
from priorid.compiled import Frame
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import LaggedModel, Model
from priorid.model.base import NO_DRAWS
from priorid.pem.continuation import Continuation
from priorid.pem.criteria import Criteria
from priorid.pem.disturbance.noise import Disturbance, Place
from priorid.pem.losses.base import Horizon, Loss
from priorid.pem.losses.simulation import Simulation
from priorid.pem.parameters import Covariance, ParameterMap, Parameters
from priorid.pem.priors.base import Constraint
from priorid.pem.report import FitReport
from priorid.pem.uncertainty import Uncertainty
from priorid.storage import Deferred
from priorid.summary import Summary


class Transition(NamedTuple):
    """A state matrix A, and the function from vectors (w, v) to d(w'Av)/dtheta. Both complex."""

    matrix: Matrix
    gradient: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Estimable(Model):
    """A model that is a function of a vector ``theta``. Families subclass ``ParametricModel``."""

    theta: Vector = field(kw_only=True)
    report: FitReport | None = field(default=None, kw_only=True)
    continuations: tuple[Continuation, ...] = field(default=(), kw_only=True)
    disturbance: Disturbance | None = field(default=None, kw_only=True)
    uncertainty: Uncertainty | Deferred[Uncertainty] | None = field(default=None, kw_only=True)

    is_black_box: ClassVar[bool] = True
    """Whether the equations are none of the user's, and so say nothing outside the data."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("theta", self.theta, np.size(self.theta))

    def check_loaded(self) -> None:
        for line in self.continuations:
            require_shape("A continuation", line.jacobian, *map(len, self.continued_part()))
        if self.report:
            count = len(self.parameter_map().names)
            require_shape("standard_errors", self.report.standard_errors, count)
        if isinstance(known := self.uncertainty, Uncertainty):
            require_shape("The uncertainty", known.factor, self.theta.size, known.factor.shape[1])
        if disturbance := self.disturbance:
            place, hidden = (
                disturbance.noise.at,
                self.hidden_states.size * bool(disturbance.gain_scale.size),
            )
            require_shape("The load", disturbance.load, hidden, len(self.outputs))
            if place not in self.disturbance_places:
                raise SettingError(f"A {self.title} model has no disturbance at the {place}.")

    @abstractmethod
    def parameter_map(self) -> ParameterMap:
        """The names of the parameters, and their values in the user's units given theta."""

    @property
    def title(self) -> str:
        """The structure's name, as the user types it."""
        return type(self).__name__.removesuffix("Model")

    @property
    def has_hidden_state(self) -> bool:
        """Whether initial states must be estimated, because no measurements fix them."""
        return not self.has_finite_memory

    @property
    def hidden_states(self) -> Indices:
        """Where the state has those entries that are estimated, and not merely past samples."""
        return np.arange(self.state_size * self.has_hidden_state)

    @property
    def disturbance_places(self) -> tuple[Place, ...]:
        """Where a disturbance model can act on this plant."""
        if isinstance(self, LaggedModel):
            return "equation", "output"
        return ("output", "input") if self.hidden_states.size and self.inputs else ("output",)

    def taps(self) -> IndexMatrix:
        """For each input of :attr:`undelayed`: an input of this model, and its delay in samples."""
        return np.arange(len(self.inputs))[:, None] * np.array([1, 0])

    @property
    def dead_time(self) -> int:
        """The longest delay of the :meth:`taps`."""
        return int(self.taps()[:, 1].max(initial=0))

    @property
    def undelayed(self) -> "Estimable":
        """This model behind its dead times, which is quicker to run on :meth:`aligned` data."""
        return self

    def aligned(self, stretch: Data) -> Data:
        """The taps and outputs of one experiment, whose inputs held their first value before."""
        inputs, delays = self.taps().T
        rows = np.maximum(np.arange(len(stretch))[:, None] - delays, 0)
        names = self.undelayed.inputs
        return Data(
            stretch.u[rows, inputs], stretch.y, stretch.dt, inputs=names, outputs=self.outputs
        )

    @property
    def state_scale(self) -> Vector:
        """The size of a typical change in each state."""
        return np.ones(self.state_size)

    @property
    def penalised(self) -> Mask:
        """The entries of theta that ``Ridge`` shrinks. Offsets should not be among them."""
        return np.ones(self.theta.size, dtype=bool)

    @property
    def least_ridge(self) -> float:
        """The least weight that FPECR may give ``Ridge``, in units of FPECR / N."""
        return 0.0

    @property
    def has_linear_dynamics(self) -> bool:
        """Whether the poles are the same at every operating point."""
        return self.is_linear

    def linear_part(self) -> Transition | None:
        """A, if the next state is A state + B u + a bounded function. ``Stable`` acts on it."""
        return None

    def continued_part(self) -> tuple[Indices, Indices]:
        """The entries of (next state, y) and of (state, u) that ``continuations`` work on."""
        size = self.state_size
        return np.arange(size + len(self.outputs)), np.arange(size + len(self.inputs))

    def corrected_step(self) -> Frame:
        """A step routine whose input is (u, measured y), and which corrects the next state.

        This is the innovation form, which ``horizon=1`` trains when the state is hidden. A
        measurement may be NaN. The Jacobian's columns are (state, u, measured y, theta).
        """
        raise SettingError(
            f"{self.title} has no noise model of its own to predict one step with. Leave "
            'horizon out, or give noise=, or use horizon="simulation".'
        )

    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix:
        """The state before each of the rows ``starts``, or a guess if it is hidden.

        ``u`` and ``y`` hold experiments end to end; ``firsts`` are the rows at which the
        experiment of each start begins. Override this where it can be done for all at once.
        """
        states = np.zeros((len(starts), self.state_size))
        for state, start, first in zip(states, starts, firsts, strict=True):
            rows = slice(max(start - self.default_init, first), start)
            if start - rows.start >= max(self.history, 1) and not np.isnan(y[rows]).any():
                past = Data(u[rows], y[rows], inputs=self.inputs, outputs=self.outputs)
                state[:] = self.initial_state(past)
        return states

    def loss(self, data: Data, horizon: Horizon) -> Loss:
        """V_N on ``data``, for this model at any theta."""
        return Simulation(self, data, horizon)

    def restarted(self, data: Data) -> Self:
        """This structure with the theta that a fit to ``data`` starts from."""
        return self

    def own_constraints(self) -> list[Constraint]:
        """What the structure itself needs, whatever the priors, such as positive time constants."""
        return []

    def finished(self, data: Data) -> Self:
        """The fitted model, with whatever is settled after theta, such as an observer gain."""
        return self

    def without_observer(self, data: Data) -> Self:
        """As :meth:`finished`, for a model whose disturbance model will correct its state."""
        return self.finished(data)

    def in_usual_form(self) -> Self:
        """The same plant, in the form that users expect where several are equivalent."""
        return self

    def for_horizon(self, horizon: Horizon) -> Self:
        """This model with all in theta that errors at ``horizon`` depend on, such as a gain."""
        return self

    def with_theta(self, theta: Vector) -> Self:
        """This structure with another theta, and no report."""
        return replace(self, theta=theta, report=None, uncertainty=None)

    def compact(self) -> Self:
        return self

    def bare(self) -> Self:
        return replace(self, calibration=None, uncertainty=None)

    def draws(self, n: int = 200, seed: int = 0) -> list[Model]:
        if self.uncertainty is None:
            return super().draws(n, seed)
        rng, bare = np.random.default_rng(whole_number("seed", seed)), self.bare()
        moves = self._uncertainty().moves(whole_number("n", n, 1), rng)
        return [replace(bare, theta=self.theta + move) for move in moves]

    @property
    def covariance(self) -> Covariance:
        """The covariance of the named parameters, in their order: (parameters, parameters).

        It allows for correlated residuals. ``covariance["Kp", "Td"]`` reads it by name. The
        variance of a parameter that the data does not identify is infinite.
        """
        names, matrix, _ = self.parameter_map()
        spread = matrix @ self._uncertainty().factor
        covariance = spread @ spread.T
        unknown = np.flatnonzero(np.isinf(self._fitted().standard_errors))
        covariance[unknown, unknown] = np.inf
        return Covariance.of(names, covariance)

    @property
    def parameters(self) -> Parameters:
        """The parameters by name, in the user's units."""
        mapping = self.parameter_map()
        return Parameters(mapping.names, mapping.values(self.theta))

    @property
    def standard_errors(self) -> Parameters:
        """The standard error of each parameter; infinite if the data does not identify it."""
        report = self._fitted()
        errors = report.standard_errors
        if self.uncertainty is not None and (report.horizon != 1 or report.method):
            errors = np.sqrt(np.diag(self.covariance))
        return Parameters(self.parameter_map().names, errors)

    @property
    def criteria(self) -> Criteria:
        """FPECR and its relatives, on the training data."""
        return self._fitted().criteria

    def summary(self) -> Summary:
        return self.with_report(super().summary())

    def with_report(self, summary: Summary) -> Summary:
        """``summary`` with what is known of the fit."""
        if self.report is None:
            return summary
        return self.report.added_to(
            summary, self.parameters, self.standard_errors, self.disturbance
        )

    def _uncertainty(self) -> Uncertainty:
        if self.uncertainty is None:
            raise SettingError(NO_DRAWS)
        return (
            self.uncertainty.value if isinstance(self.uncertainty, Deferred) else self.uncertainty
        )

    def _fitted(self) -> FitReport:
        if self.report is None:
            raise SettingError("This model was not fitted to data, so it has no report of a fit.")
        return self.report


M = TypeVar("M", bound=Estimable)

"""A model at rest and its small-signal behaviour there, with derivatives by theta.

All of it is built on the step and its Jacobian, so it serves any structure.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Vector
from priorid.compiled import Frame
from priorid.model import LaggedModel
from priorid.model.machine import stepped
from priorid.model.steady import RestFinder
from priorid.pem.estimable import Estimable, Transition

_ON_A_POLE = 1e-7
_DIFFERENCE_STEP = 1e-5


class OperatingPoint:
    """The linearisation of a model's step at a state and an input.

    ``jacobian`` is d(next state, y) / d(state, u, theta).
    """

    def __init__(self, model: Estimable, step: Frame, state: Vector, u: Vector) -> None:
        self.model, self._step, self.state, self.u = model, step, state, u
        self._size, self._known = state.size, state.size + u.size
        self.y, _, self.jacobian = stepped(step, state, u, len(model.outputs), model.theta.size)

    @classmethod
    def anywhere(cls, model: Estimable) -> "OperatingPoint":
        """For a linear model, which is the same everywhere and need not have a point of rest."""
        state = np.zeros(model.state_size)
        if isinstance(model, LaggedModel):
            means = np.concatenate([model.channels.y.mean, model.channels.u.mean])
            state = np.repeat(means, model.lags.depths)
        return cls(model, model.dynamics().step, state, model.channels.u.mean)

    @classmethod
    def at_rest(cls, model: Estimable, levels: Matrix) -> list["OperatingPoint"]:
        """The steady state under each row of inputs. Each is sought from the one before."""
        finder, step, points = RestFinder(model), model.dynamics().step, list[OperatingPoint]()
        for u in levels:
            rest = (points and finder.near(points[-1].state, u)) or finder.under(u)
            points.append(cls(model, step, rest.state, u))
        return points

    @cached_property
    def state_gradient(self) -> Matrix:
        """How the steady state moves with theta: (I - A)^-1 d(next state)/dtheta."""
        return self._resolve(1.0, self.jacobian[: self._size, self._known :])

    @property
    def output_gradient(self) -> Matrix:
        """How the steady outputs move with theta: (outputs, theta)."""
        rows = self.jacobian[self._size :]
        return rows[:, self._known :] + rows[:, : self._size] @ self.state_gradient

    @property
    def drifts_away(self) -> bool:
        """Whether det(I - A) < 0, as it is when one real pole lies beyond 1."""
        slack = np.eye(self._size) - self.jacobian[: self._size, : self._size]
        return bool(np.linalg.slogdet(slack).sign < 0)

    def transition(self) -> Transition:
        """The state matrix A here."""
        no_input = np.zeros(self.u.size)

        def gradient(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
            return left @ self._curvature(np.concatenate([right, no_input]))[: self._size]

        return Transition(self.jacobian[: self._size, : self._size], gradient)

    def response(
        self, z: complex, input: int, output: int, aim: complex | None = None
    ) -> tuple[complex, NDArray[Any]]:
        """G = C (zI - A)^-1 B + D from one input to one output, and dG/dtheta.

        For a NARX model G is a ratio B(z) / A(z). Given ``aim``, the gradient is instead that
        of B - aim A, over A. The two agree where G = aim, and this one makes Newton's method
        exact for an ARX model, however far from ``aim`` it starts.
        """
        size, row = self._size, self.jacobian[self._size + output]
        if np.abs(np.linalg.eigvals(self.jacobian[:size, :size]) - z).min(initial=1.0) < _ON_A_POLE:
            raise np.linalg.LinAlgError("The response is rounding error over rounding error.")
        states = self._resolve(z, self.jacobian[:size, size + input])
        value = row[:size] @ states + row[size + input]
        if aim is not None and isinstance(self.model, LaggedModel) and self.model.lags.na[output]:
            newest = sum(self.model.lags.depths[:output])
            echo = self._resolve(z, np.eye(1, size, newest)[0])
            states = states + (aim - value) * echo / (1 + row[:size] @ echo)
        right = np.concatenate([states, np.eye(self.u.size)[input]])
        left = self._resolve(z, row[:size], transposed=True)
        curvature = self._curvature(right)
        return value, left @ curvature[:size] + curvature[size + output]

    def _resolve(self, z: complex, drive: NDArray[Any], *, transposed: bool = False) -> Any:
        """(zI - A)^-1 drive, solved in scaled states so that their units do not matter."""
        scale = self.model.state_scale
        system = (
            z * np.eye(self._size)
            - self.jacobian[: self._size, : self._size] * scale / scale[:, None]
        )
        if transposed:
            system, scale = system.T, 1 / scale
        return (np.linalg.solve(system, (drive.T / scale).T).T * scale).T

    def _curvature(self, direction: NDArray[Any]) -> NDArray[Any]:
        """d/dtheta of d(next state, y)/d(state, u) @ direction, as the point of rest moves too.

        Second derivatives commute, so this is the change of the Jacobian along ``direction``.
        """
        if np.iscomplexobj(direction):
            return self._curvature(direction.real) + 1j * self._curvature(direction.imag)
        scale = np.concatenate([self.model.state_scale, self.model.channels.u.std])
        length = np.abs(direction / scale).max() or 1.0
        step = (1.0 if self.model.is_linear else _DIFFERENCE_STEP) / length
        here = np.concatenate([self.state, self.u])
        ahead, behind = (
            OperatingPoint(
                self.model, self._step, point[: self._size], point[self._size :]
            ).jacobian
            for point in (here + step * direction, here - step * direction)
        )
        change = (ahead - behind) / (2 * step)
        if self.model.is_linear:
            return change[:, self._known :]
        return change[:, self._known :] + change[:, : self._size] @ self.state_gradient

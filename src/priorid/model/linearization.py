"""A model's small-signal behaviour at one point."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorid.arrays import Matrix, Tensor, Vector
from priorid.checks import whole_number
from priorid.compiled import Frame
from priorid.data import Channels
from priorid.model.levels import as_frequencies
from priorid.model.machine import stepped
from priorid.products import MATLAB
from priorid.storage import replacing
from priorid.summary import Summary, Table

if TYPE_CHECKING:
    from priorid.model.continuous import Continuous

_ON_A_POLE = 1e-10
_FEW_FREQUENCIES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Linearization:
    """x(t+1) = A x(t) + B u(t) and y(t) = C x(t) + D u(t), for deviations from a point.

    The point is ``state`` and ``u``; there the model gives ``y`` and moves on to ``next_state``.
    x is the model's own state, so it is not minimal: lags and delays add poles at zero.
    """

    channels: Channels
    state: Vector
    u: Vector
    y: Vector
    next_state: Vector
    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix

    @classmethod
    def of(cls, channels: Channels, step: Frame, state: Vector, u: Vector) -> "Linearization":
        """Differentiate a model's step routine."""
        size, (y, following, jacobian) = state.size, stepped(step, state, u, len(channels.outputs))
        top, bottom = jacobian[:size], jacobian[size:]
        blocks = top[:, :size], top[:, size:], bottom[:, :size], bottom[:, size:]
        return cls(channels, state.copy(), u.copy(), y, following, *blocks)

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A, the slowest first."""
        poles = np.linalg.eigvals(self.A).astype(complex)
        return poles[np.argsort(-np.abs(poles), kind="stable")]

    @property
    def is_stable(self) -> bool:
        """Whether small deviations die out."""
        return bool(np.abs(self.poles).max(initial=0.0) < 1 - _ON_A_POLE)

    @property
    def gain(self) -> Matrix:
        """The static gain C (I - A)^-1 B + D, (outputs, inputs). NaN if the model integrates."""
        return self.frequency_response(0.0)[0].real

    def frequency_response(self, frequencies: ArrayLike) -> NDArray[np.complex128]:
        """C (zI - A)^-1 B + D at z = exp(i w dt): (frequencies, outputs, inputs). NaN on a pole.

        ``frequencies`` are w in radians per unit of time, or per sample if there is no dt.
        """
        points = np.exp(1j * as_frequencies(frequencies) * (self.channels.dt or 1.0))
        responses = np.full((len(points), *self.D.shape), np.nan, dtype=complex)
        defined = np.abs(self.poles - points[:, None]).min(axis=1, initial=1.0) > _ON_A_POLE
        if len(points) > _FEW_FREQUENCIES and self.B.size:
            responses[defined] = self._by_schur_form(points[defined])
        else:
            matrices = points[defined, None, None] * np.eye(len(self.A)) - self.A
            responses[defined] = self.C @ np.linalg.solve(matrices, self.B) + self.D
        return responses

    def _by_schur_form(self, points: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """With A triangular, each frequency costs the square of the state and not its cube."""
        from scipy import linalg

        balanced, (scale, _) = linalg.matrix_balance(self.A, permute=False, separate=True)
        triangle, basis = linalg.schur(balanced, "complex")
        pushes = basis.conj().T @ (self.B / scale[:, None])
        states = np.zeros((len(triangle), len(points), pushes.shape[1]), dtype=complex)
        for i in reversed(range(len(triangle))):
            driven = pushes[i] + np.tensordot(triangle[i, i + 1 :], states[i + 1 :], 1)
            states[i] = driven / (points - triangle[i, i])[:, None]
        return np.tensordot(self.C * scale @ basis, states, 1).swapaxes(0, 1) + self.D

    def step_response(self, samples: int) -> Tensor:
        """The outputs after a unit step in each input at row 0: (samples, outputs, inputs)."""
        responses = np.empty((whole_number("samples", samples, 1), *self.D.shape))
        states = np.zeros_like(self.B)
        with np.errstate(over="ignore", invalid="ignore"):
            for response in responses:
                response[:] = self.C @ states + self.D
                states = self.A @ states + self.B
        return responses

    def to_continuous(self) -> "Continuous":
        """Transfer functions in s, with the dead times kept apart."""
        from priorid.model.continuous import Continuous, System

        return Continuous.of(self.channels, System(self.A, self.B, self.C, self.D))

    def to_scipy(self) -> Any:
        """A discrete ``scipy.signal.StateSpace``.

        SciPy has no place for names, so they are in ``input_labels`` and ``output_labels``.
        """
        from scipy.signal import StateSpace

        system = StateSpace(self.A, self.B, self.C, self.D, dt=self.channels.dt or True)
        system.input_labels = list(self.channels.inputs)
        system.output_labels = list(self.channels.outputs)
        return system

    def to_control(self) -> Any:
        """A python-control ``StateSpace`` with the channels' names and the sample time."""
        from priorid.model.python_control import linear_system

        return linear_system(self.channels, self.A, self.B, self.C, self.D)

    def to_mat(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a MATLAB file, for ``ss(A, B, C, D, Ts)`` and ``tf(num, den, "IODelay", delay)``.

        A file that priorid did not write is replaced only with ``force``.
        """
        from scipy.io import savemat

        def cells(entries: Any, *shape: int) -> NDArray[Any]:
            table = np.empty(shape, dtype=object)
            for j, k in np.ndindex(shape):
                table[j, k] = entries[j][k]
            return table

        MATLAB.check_replaces(path, force)
        channels, continuous = self.channels, self.to_continuous()
        variables: dict[str, Any] = {"written_by": "priorid", "Ts": channels.dt or -1.0}
        variables |= {name: getattr(self, name) for name in "ABCD"}
        variables |= {"x0": self.state[:, None], "u0": self.u[:, None], "y0": self.y[:, None]}
        for kind, names in ("Input", channels.inputs), ("Output", channels.outputs):
            units = [channels.units.get(name, "") for name in names]
            variables[f"{kind}Name"] = cells([names], 1, len(names))
            variables[f"{kind}Unit"] = cells([units], 1, len(names))
        variables["num"] = cells(continuous.numerators, *self.D.shape)
        variables["den"] = cells(continuous.denominators, *self.D.shape)
        variables |= {"delay": continuous.delay, "is_exact": continuous.is_exact}
        with replacing(path) as file:
            savemat(file, variables)

    def summary(self) -> Summary:
        """The point, the slowest pole and the static gains."""
        channels = self.channels
        values = zip(channels.inputs + channels.outputs, [*self.u, *self.y], strict=True)
        slowest = np.abs(self.poles).max(initial=0.0)
        facts = {
            "at": ", ".join(f"{name} = {value:.5g}" for name, value in values),
            "largest pole": f"{slowest:.5g} ({'stable' if self.is_stable else 'not stable'})",
        }
        gains = zip(channels.outputs, self.gain.tolist(), strict=True)
        rows = tuple((name, *row) for name, row in gains)
        return Summary(
            "Linearization", facts, (Table("Static gain", ("", *channels.inputs), rows),)
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

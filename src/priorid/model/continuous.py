"""A linearisation in continuous time: a transfer function and a dead time for each channel pair.

Where there is one, it is the system that gives the same samples under a zero-order hold. A dead
time that ends between two samples leaves one pole at zero, and is found as the time at which the
step response, continued backwards, leaves zero.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, optimize, signal

from priorid.arrays import Mask, Matrix, Vector
from priorid.data import Channels
from priorid.model.levels import as_frequencies
from priorid.summary import Summary, Table

_ROUNDING = 1e-9
_GRID = np.linspace(-1, 0, 33)


@dataclass(frozen=True, eq=False, repr=False)
class Continuous:
    """From input k to output j, numerators[j][k](s) / denominators[j][k](s) exp(-delay[j, k] s).

    The polynomials have their highest power first. Time is in the unit of the model's ``dt``, or
    in samples. ``is_exact`` is false for a pair that no sampled continuous system gives, such as
    an FIR model or a negative pole. That pair is Tustin's approximation, which is good well below
    the Nyquist frequency.
    """

    channels: Channels
    numerators: list[list[Vector]]
    denominators: list[list[Vector]]
    delay: Matrix
    is_exact: Mask

    @classmethod
    def of(cls, channels: Channels, point: "System") -> "Continuous":
        """Convert each pair of channels by itself, since each may have its own dead time."""
        (outputs, inputs), dt = point.D.shape, channels.dt or 1.0
        numerators: list[list[Vector]] = [[] for _ in range(outputs)]
        denominators: list[list[Vector]] = [[] for _ in range(outputs)]
        delay, is_exact = np.zeros(point.D.shape), np.ones(point.D.shape, dtype=bool)
        for j, k in product(range(outputs), range(inputs)):
            pair = System(point.A, point.B[:, [k]], point.C[[j]], point.D[[j]][:, [k]])
            top, bottom, delay[j, k], is_exact[j, k] = _converted(pair)
            powers = dt ** -np.arange(len(bottom), dtype=float)  # From s per sample.
            numerators[j].append(top * powers[-len(top) :])
            denominators[j].append(bottom * powers)
        return cls(channels, numerators, denominators, delay * dt, is_exact)

    def frequency_response(self, frequencies: ArrayLike) -> NDArray[np.complex128]:
        """G(iw) with the dead times: (frequencies, outputs, inputs)."""
        s = 1j * as_frequencies(frequencies)
        responses = np.exp(-s[:, None, None] * self.delay)
        with np.errstate(divide="ignore", invalid="ignore"):
            for j, k in np.ndindex(self.delay.shape):
                top, bottom = self.numerators[j][k], self.denominators[j][k]
                responses[:, j, k] *= np.polyval(top, s) / np.polyval(bottom, s)
        return responses

    def to_control(self) -> Any:
        """A python-control ``TransferFunction``. It has no place for ``delay``."""
        from priorid.model.python_control import transfer_function

        return transfer_function(self.channels, self.numerators, self.denominators)

    def summary(self) -> Summary:
        """Each pair's polynomials and dead time."""
        rows = tuple(
            (
                self.channels.outputs[j],
                self.channels.inputs[k],
                " / ".join(
                    _polynomial(each[j][k]) for each in (self.numerators, self.denominators)
                ),
                float(self.delay[j, k]),
                "exact" if self.is_exact[j, k] else "Tustin",
            )
            for j, k in np.ndindex(self.delay.shape)
        )
        columns = "output", "input", "transfer function", "dead time", "conversion"
        return Summary("In continuous time", tables=(Table("", columns, rows),))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class System(NamedTuple):
    """The matrices of a linear system."""

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix

    def within(self, basis: Matrix) -> "System":
        """The system on the span of these orthonormal columns."""
        return System(basis.T @ self.A @ basis, basis.T @ self.B, self.C @ basis, self.D)

    def balanced(self) -> "System":
        """With states scaled so that their units do not decide what counts as zero."""
        size = len(self.A)
        joined = np.zeros((size + 1, size + 1))
        joined[:size, :size] = self.A - np.diag(self.A.diagonal())
        joined[:size, size], joined[size, :size] = np.abs(self.B).sum(1), np.abs(self.C).sum(0)
        gain = joined[:size, size].max(initial=0.0) * joined[size].max()
        joined[size] /= gain or 1.0
        scale = linalg.matrix_balance(joined, permute=False, separate=True)[1][0]
        scale = scale[:size] / scale[size]
        return System(
            self.A * scale / scale[:, None], self.B / scale[:, None], self.C * scale, self.D
        )

    def minimal(self) -> "System":
        """Without the states that the inputs do not move, or that the outputs do not show."""
        system = self.balanced()
        system = system.within(_krylov(system.A, system.B))
        return system.within(_krylov(system.A.T, system.C.T))


def _krylov(a: Matrix, b: Matrix) -> Matrix:
    """An orthonormal basis of the span of b, a b, a^2 b and so on."""
    basis, least = np.zeros((len(a), 0)), _ROUNDING * np.abs(a).max(initial=0.0)
    waiting = [(column, _ROUNDING * np.linalg.norm(column)) for column in b.T]
    for column, tolerance in waiting:
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        if basis.shape[1] < len(a) and (length := np.linalg.norm(column)) > tolerance:
            basis = np.column_stack([basis, column / length])
            waiting.append((a @ basis[:, -1], least))
    return basis


def _impulse_response(system: System, samples: int) -> Vector:
    values, state = [system.D.item()], system.B
    for _ in range(samples):
        values.append((system.C @ state).item())
        state = system.A @ state
    return np.array(values)


def _without_delays(system: System) -> tuple[System, int]:
    """A system with no pole at zero, whose impulse response is this one's after so many samples."""
    linked = np.ones(len(system.A), dtype=bool)
    for a, start in (system.A, system.B[:, 0]), (system.A.T, system.C[0]):
        found = start != 0
        for _ in found:
            found = found | (a[:, found] != 0).any(axis=1)
        linked &= found
    system, samples = system.within(np.eye(len(linked))[:, linked]).balanced(), 0
    while size := len(system.A):
        fed = system.A.any(axis=1)  # A state that nothing feeds is zero after one sample.
        basis = linalg.orth(system.A, _ROUNDING) if fed.all() else np.eye(size)[:, fed]
        if basis.shape[1] == size:
            break
        system, samples = system._replace(B=system.A @ system.B).within(basis), samples + 1
    return system.minimal(), samples


def _converted(system: System) -> tuple[Vector, Vector, float, bool]:
    """One pair's polynomials and dead time, in samples, and whether they are exact."""
    tail, skipped = _without_delays(system)
    response = _impulse_response(system, skipped + len(tail.A) + 1)
    tolerance = _ROUNDING * np.abs(response).max()
    if not tolerance:
        return np.zeros(1), np.ones(1), 0.0, True
    first = int(np.argmax(np.abs(response) > tolerance))
    # The same, from the sample at which the response begins.
    pushed = np.linalg.matrix_power(tail.A, first - skipped) @ tail.B if len(tail.A) else tail.B
    rest = System(tail.A, pushed, tail.C, response[None, [first]])
    matches = np.abs(_impulse_response(rest, len(response) - first - 1) - response[first:])
    poles = np.linalg.eigvals(tail.A)
    if matches.max() > 100 * tolerance or ((poles.real < 0) & (poles.imag == 0)).any():
        bottom = np.atleast_1d(np.poly(poles)).real
        top = np.convolve(bottom, response[first:])[: len(response) - first - 1]
        return *_tustin(top, bottom), max(first - 0.5, 0.0), False
    if not len(tail.A):
        return response[[first]], np.ones(1), float(first), True
    return *_held(rest, first), True


def _held(system: System, first: int) -> tuple[Vector, Vector, float]:
    """The inverse of the zero-order hold, for a response that begins at sample ``first``."""
    size = len(system.A)
    rates = linalg.logm(np.block([[system.A, system.B], [np.eye(1, size + 1, size)]])).real
    seen = np.append(system.C, system.D)

    def step(time: float, derivative: int = 0) -> float:
        return float(
            seen @ np.linalg.matrix_power(rates, derivative) @ linalg.expm(rates * time)[:, -1]
        )

    times = [-1.0]
    for derivative in reversed(range(min(size, 4))):  # After several lags, the root is multiple.
        signs = np.sign([step(time, derivative) for time in _GRID])
        crossings = np.flatnonzero(signs[:-1] * signs[1:] <= 0)
        times += [optimize.brentq(step, *_GRID[i : i + 2], (derivative,), 1e-14) for i in crossings]
    starts = [time for time in times if abs(step(time)) < 1e-6 * abs(system.D.item())]
    start = starts[0] if first and starts else 0.0
    pushes = linalg.expm(rates[:size, :size] * start) @ rates[:size, size:]
    top, bottom = signal.ss2tf(rates[:size, :size], pushes, system.C, 0.0 if start else system.D)
    return _trimmed(top[0].real), bottom.real, first + start


def _tustin(top: Vector, bottom: Vector) -> tuple[Vector, Vector]:
    """Polynomials in 1/z = (2 - s) / (2 + s), as polynomials in s."""
    order = max(len(top), len(bottom)) - 1
    powers = [
        (-1) ** k * np.atleast_1d(np.poly([2] * k + [-2] * (order - k))) for k in range(order + 1)
    ]
    top, bottom = (np.dot(each, powers[: len(each)]) for each in (top, bottom))
    return top / (bottom[0] or 1.0), bottom / (bottom[0] or 1.0)


def _trimmed(top: Vector) -> Vector:
    """Without the leading terms that are only rounding, at the Nyquist frequency."""
    sizes = np.abs(top) * np.pi ** np.arange(len(top))[::-1]
    return top[np.argmax(sizes > 1e-6 * sizes.max()) :]


def _polynomial(coefficients: Vector) -> str:
    powers = [f" s^{power}" for power in range(len(coefficients) - 1, 1, -1)] + [" s", ""]
    pairs = zip(coefficients, powers[-len(coefficients) :], strict=True)
    terms = " + ".join(f"{value:.4g}{power}" for value, power in pairs)
    return f"({terms})".replace("+ -", "- ")

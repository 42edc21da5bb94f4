"""Linear responses of a system whose delays are kept apart from its states.

A dead time of 2,000 samples then costs no more than one of 2, and a time constant of a million
samples little more than one of ten. That is what lets hundreds of draws be examined at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import IndexMatrix, Indices, Matrix, Tensor, Vector

ON_THE_CIRCLE = 1e-5
"""A pole this near the unit circle is on it. ``Stable`` leaves an integrator a tenth as near."""

_LONGEST_DECAY = 25  # Time constants, after which a mode is taken to be gone.
_TIMES_PER_OCTAVE = 128


class Steps(NamedTuple):
    """The outputs after a unit step in each input, ``times`` after it reaches its first tap."""

    times: Vector  # They thin out as they grow.
    values: Tensor  # (times, outputs, inputs)


@dataclass(frozen=True, eq=False)
class SmallSignal:
    """x(t+1) = A x(t) + B v(t) and y(t) = C x(t) + D v(t), where v holds delayed inputs.

    ``taps`` has a row for each entry of v: one of so many ``inputs``, and its delay in samples.
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    taps: IndexMatrix
    inputs: int

    @classmethod
    def mean(cls, systems: Sequence[Self], weights: Matrix) -> Self:
        """The sum of ``systems``, each with a weight for each output."""
        from scipy.linalg import block_diag

        pairs = list(zip(systems, weights[:, :, None], strict=True))
        return cls(
            block_diag(*(system.A for system in systems)),
            block_diag(*(system.B for system in systems)),
            np.hstack([weight * system.C for system, weight in pairs]),
            np.hstack([weight * system.D for system, weight in pairs]),
            np.vstack([system.taps for system in systems]),
            systems[0].inputs,
        )

    @cached_property
    def parts(self) -> list[tuple[list[int], Self]]:
        """Groups of outputs, each with the system of the states and taps that reach them."""
        seen, feeds = self.C != 0, (self.A != 0).astype(float)
        while ((wider := seen | (seen @ feeds > 0)) != seen).any():
            seen = wider
        groups: dict[bytes, list[int]] = {}
        for output, states in enumerate(seen):
            groups.setdefault(states.tobytes(), []).append(output)
        return [(outputs, self._part(outputs, seen[outputs[0]])) for outputs in groups.values()]

    @cached_property
    def delays(self) -> Indices:
        """The shortest delay of each input."""
        delays = np.full(self.inputs, self.taps[:, 1].max(initial=0))
        np.minimum.at(delays, *self.taps.T)
        return delays

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A."""
        return np.linalg.eigvals(self.A).astype(complex)

    @property
    def radius(self) -> float:
        """The largest modulus of a pole."""
        return float(np.abs(self.poles).max(initial=0.0))

    def frequency_response(self, angles: Vector) -> NDArray[np.complex128]:
        """At these radians a sample: (angles, outputs, inputs)."""
        responses = np.zeros((len(angles), len(self.C), self.inputs), dtype=complex)
        z = np.exp(1j * angles)[:, None, None]
        for outputs, part in self.parts:
            inputs, delays = part.taps.T
            left = np.linalg.solve(z * np.eye(len(part.A)) - part.A.T, part.C.T[None]).mT
            by_tap = (left @ part.B + part.D) * np.exp(-1j * np.outer(angles, delays))[:, None]
            responses[:, outputs] = by_tap @ np.eye(self.inputs)[inputs]
        return responses

    def step_response(self, samples: int) -> Tensor:
        """The outputs after a unit step in each input at row 0: (samples, outputs, inputs)."""
        responses = np.zeros((samples, len(self.C), self.inputs))
        for outputs, part in self.parts:
            values = part.steps(samples, thinned=False).values
            for i, delay in enumerate(np.minimum(part.delays, samples)):
                responses[delay:, outputs, i] = values[: samples - delay, :, i]
        return responses

    def lifetime(self) -> float:
        """After how many samples the modes have died out, or one has grown as much."""
        rates = np.log(np.maximum(np.abs(self.poles), 0.1))
        if rates.max(initial=0.0) > ON_THE_CIRCLE:
            return _LONGEST_DECAY / rates.max() + len(self.A)
        return _LONGEST_DECAY / np.min(-rates[rates < -ON_THE_CIRCLE], initial=1.0) + len(self.A)

    def steps(self, samples: float, *, thinned: bool = True) -> Steps:
        """The step responses, until at least ``samples`` after the step has passed every tap."""
        (inputs, lags), size = self.taps.T, len(self.A)
        lags = lags - self.delays[inputs]
        drives = np.zeros((lags.max(initial=0) + 1, self.inputs, size + len(self.C)))
        np.add.at(drives, (lags, inputs), np.vstack([self.B, self.D]).T)
        drives = np.cumsum(drives, axis=0).mT

        early, state, change = drives[:, size:], np.zeros((size, self.inputs)), drives[0, :size]
        for values, drive in zip(early, drives if size else (), strict=False):
            values += self.C @ state
            change = self.A @ state + drive[:size] - state
            state += change
        # From here on the drive is constant, and each change of the state is A times the last.
        times, sums = map(np.concatenate, zip(*self._sums(samples, thinned), strict=True))
        late = (sums.reshape(len(times) * len(self.C), size) @ change).reshape(-1, *early.shape[1:])
        times = np.append(np.arange(len(early) - 1.0), len(early) - 1 + times)
        return Steps(times, np.concatenate([early[:-1], early[-1] + late]))

    def slopes(self, distance: float) -> Matrix:
        """The change a sample, (outputs, inputs), by the poles within ``distance`` of 1.

        These are their residues. The nearest pole always counts. NaN for a double integrator.
        """
        from scipy.linalg import eig

        slopes = np.full((len(self.C), self.inputs), np.nan)
        if len(self.A):
            poles, left, right = eig(self.A, left=True)
            slow = np.abs(poles - 1) <= max(distance, np.abs(poles - 1).min())
            left, right = left[:, slow].conj().T, right[:, slow]
            if np.linalg.svd(left @ right, compute_uv=False).min() > 1e-12:
                residues = self.C @ right @ np.linalg.solve(left @ right, left @ self.B)
                slopes = residues.real @ np.eye(self.inputs)[self.taps[:, 0]]
        return slopes

    def _part(self, outputs: list[int], states: NDArray[np.bool_]) -> Self:
        b, d = self.B[states], self.D[outputs]
        used = b.any(axis=0) | d.any(axis=0)
        a, c = self.A[states][:, states], self.C[outputs][:, states]
        return type(self)(a, b[:, used], c, d[:, used], self.taps[used], self.inputs)

    def _sums(self, samples: float, thinned: bool) -> Iterator[tuple[Vector, Tensor]]:
        """Times t from 0 on, with C (I + A + .. + A^(t-1)) at each. Each piece doubles the span."""
        times, sums = np.zeros(1), np.zeros((1, *self.C.shape))
        span, whole, power = 1.0, self.C, self.A
        yield times, sums
        while span <= samples:
            moved = sums.reshape(len(sums) * len(self.C), len(power)) @ power
            later = span + times, whole + moved.reshape(sums.shape)
            yield later
            kept = slice(None, None, 2 if thinned and len(times) >= _TIMES_PER_OCTAVE else 1)
            times, sums = np.append(times, later[0])[kept], np.concatenate([sums, later[1]])[kept]
            span, whole, power = 2 * span, whole + whole @ power, power @ power

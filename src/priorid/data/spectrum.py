"""The frequency response that the data shows, with no model of the plant."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Indices, Mask, Matrix, Tensor, Vector
from priorid.checks import probability
from priorid.data.dataset import Data, require_data, true_runs
from priorid.data.evidence import INSEPARABLE, controlled_inputs, moving_together
from priorid.data.faults import faults
from priorid.errors import DataError
from priorid.summary import Summary, Table

Complex = NDArray[np.complex128]

_TERMS = 3  # Of each local polynomial.
_SPARE_LINES = 6  # In the narrowest window, beyond the unknowns.
_WIDTH = 0.2  # Half a window, over its frequency.
_PER_DECADE = 24
_MOST_LINES = 4_096  # Of one stretch in one window.
_SHOWN_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """A frequency response from :func:`spectrum`.

    Attributes
    ----------
    frequencies
        In radians per unit of time, or per sample if the data has no ``dt``.
    response
        Complex, in the outputs' units over the inputs': (frequencies, outputs, inputs).
    radius
        The true response lies in a circle of this radius about it, with probability ``level``. It
        is infinite where the input has no power.
    coherence
        The share of each output's power that the inputs explain, or under feedback the set points:
        (frequencies, outputs). Noise and nonlinearity lower it.
    is_biased
        Whether there is feedback that no logged set point makes up for.
    """

    frequencies: Vector
    response: Complex
    radius: Tensor
    coherence: Matrix
    level: float
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float | None
    is_biased: bool
    notes: tuple[str, ...]

    @property
    def gain(self) -> Tensor:
        """The size of the response. Its band is ``gain - radius`` to ``gain + radius``."""
        return np.abs(self.response)

    @property
    def phase(self) -> Tensor:
        """In degrees, from -180 to 180."""
        return np.angle(self.response, deg=True)

    @property
    def phase_radius(self) -> Tensor:
        """Half the band of the phase, in degrees. It is 180 where the response may be zero."""
        is_known = self.radius < self.gain
        shares = np.divide(self.radius, self.gain, out=np.zeros(is_known.shape), where=is_known)
        return np.where(is_known, np.degrees(np.arcsin(shares)), 180.0)

    @property
    def is_clear(self) -> Mask:
        """Where the radius is under half the gain. Plots show only those points."""
        return self.radius < self.gain / 2

    def summary(self) -> Summary:
        """What ``print`` shows: a few of the frequencies."""
        rows = np.unique(np.linspace(0, len(self.frequencies) - 1, _SHOWN_ROWS).astype(int))
        values = self.gain, self.radius, self.phase, self.phase_radius
        tables = []
        for j, i in np.ndindex(self.radius.shape[1:]):
            columns = [self.frequencies, *(v[:, j, i] for v in values), self.coherence[:, j]]
            cells = tuple(tuple(float(f"{c[row]:.3g}") for c in columns) for row in rows)
            heads = "frequency", "gain", "gain ±", "phase, °", "phase ±", "coherence"
            tables.append(Table(f"From {self.inputs[i]} to {self.outputs[j]}", heads, cells))
        unit = "sample" if self.dt is None else "unit of time"
        title = f"Frequency response with {self.level:.0%} bands, in radians per {unit}"
        return Summary(title, {}, tuple(tables), self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def spectrum(data: Data, level: float = 0.95) -> Spectrum:
    """The frequency response from each input to each output, with its band and the coherence.

    This is the local polynomial method. Near each frequency the Fourier transforms obey
    Y = G U + T + V, where the response G and the leakage T are smooth. Both are fitted as
    quadratics over a few lines, so a log of a few steps needs no window and no averaging. If set
    points are logged they are the instruments of that fit, which is then unbiased under feedback.

    Parameters
    ----------
    data : Data
        One or several experiments. Bad readings and short holes are bridged.
    level : float, default 0.95
        The probability of the bands.

    Returns
    -------
    Spectrum
        ``response`` and ``radius`` are (frequencies, outputs, inputs). For a nonlinear plant it is
        the best linear approximation under these inputs. ``plot.frequency(model, data=data)``
        draws it.

    Examples
    --------
    >>> import numpy as np, priorid as pid
    >>> u = np.random.default_rng(0).normal(size=500)
    >>> found = pid.spectrum(pid.Data(u[1:], 2 * u[:-1]))
    >>> bool(np.allclose(found.response[:, 0, 0], 2 * np.exp(-1j * found.frequencies), atol=1e-3))
    True

    References
    ----------
    R. Pintelon and J. Schoukens, System Identification: A Frequency Domain Approach, 2nd ed., 2012,
    chapter 7.
    """
    level = probability("level", level)
    moving, notes = _moving_inputs(require_data(data))
    found = faults(data)
    data, inputs, outputs = found.removed(data), len(moving), len(data.outputs)
    controlled = controlled_inputs(data)
    free = [k for k, i in enumerate(moving) if data.inputs[i] not in controlled]
    r = np.vstack([part.r for part in data.experiments])
    setpoints = np.flatnonzero(np.fmax.reduce(r) > np.fmin.reduce(r))
    has_instruments = len(free) < inputs <= len(free) + len(setpoints)
    if is_biased := bool(controlled) and not has_instruments:
        notes.append(
            f"A controller moves {', '.join(map(repr, controlled))}, so this is biased toward that "
            "controller's inverse. Log a moving set point for each loop, and give it as setpoints=."
        )
    width = inputs + outputs
    instruments = [*free, *width + np.arange(len(setpoints))] if has_instruments else range(inputs)
    least = _TERMS * (len(instruments) + 1) + _SPARE_LINES

    changes = _changes(data, moving, setpoints if has_instruments else setpoints[:0], least)
    scales = np.sqrt(np.mean(np.vstack(changes) ** 2, axis=0))
    scales[scales == 0] = 1.0
    lines = [np.fft.rfft(part / scales, axis=0, norm="ortho") for part in changes]
    lengths = [len(part) for part in changes]
    delays = _delays(changes, inputs, outputs, has_instruments or is_biased)
    lowest = 2 * np.pi / max(lengths)
    angles = np.geomspace(2 * lowest, np.pi, int(_PER_DECADE * np.log10(np.pi / lowest)) + 1)
    angles = np.unique(np.round(angles / lowest)) * lowest
    angles = angles[angles <= np.pi]

    problem = _Problem(lines, lengths, delays, np.array(instruments), least, level)
    response, radius, coherence = problem.over(angles)
    if delays.any():  # A wrong delay does harm, and then the instruments explain less.
        plain = problem._replace(delays=0 * delays).over(angles)
        worse = coherence.mean(axis=0) < plain[2].mean(axis=0)
        for own, other in zip((response, radius, coherence), plain, strict=True):
            own[:, worse] = other[:, worse]
    shape, ratios = (
        (len(angles), outputs, len(data.inputs)),
        scales[inputs:width, None] / scales[:inputs],
    )
    whole, radii = np.zeros(shape, dtype=complex), np.full(shape, np.inf)
    whole[..., moving], radii[..., moving] = response * ratios, radius * ratios
    names = data.inputs, data.outputs, data.dt
    return Spectrum(
        angles / (data.dt or 1.0), whole, radii, coherence, level, *names, is_biased,
        (*found.findings, *notes),
    )  # fmt: skip


def _moving_inputs(data: Data) -> tuple[Indices, list[str]]:
    """Those that have a response to show, and notes on the others."""
    if not (data.inputs and data.outputs):
        raise DataError("A frequency response needs data with both inputs and outputs.")
    u = data.stacked()[0]
    moves = np.fmax.reduce(u) > np.fmin.reduce(u)
    still = [f"Input {data.inputs[i]!r} never moves." for i in np.flatnonzero(~moves)]
    if not moves.any():
        raise DataError(f"{' '.join(still)} A response needs a test: see design or signals.")
    if together := moving_together(data, INSEPARABLE):
        still.append(f"The inputs {together} move as one, so their responses are not told apart.")
    return np.flatnonzero(moves), still


def _changes(data: Data, inputs: Indices, setpoints: Indices, least: int) -> list[Matrix]:
    """The differences of [u y r] in each stretch. They keep drift from leaking over all lines."""
    stretches = []
    for part in data.interpolate().experiments:
        signals = np.hstack([part.u[:, inputs], part.y, part.r[:, setpoints]])
        stretches += [signals[a:b] for a, b in true_runs(~np.isnan(signals).any(axis=1))]
    longest = max(map(len, stretches), default=0)
    if longest < 2 * least + 4:
        raise DataError(
            f"Too few rows: the longest stretch without a gap has {longest}, and a frequency "
            f"response of {len(inputs)} inputs needs {2 * least + 4}."
        )
    kept = (part for part in stretches if len(part) >= max(2 * least + 4, longest / 4))
    return [np.diff(part, axis=0) for part in kept]


def _delays(changes: list[Matrix], inputs: int, outputs: int, has_feedback: bool) -> Matrix:
    """Where each response is strongest. Without that delay its phase turns slowly."""
    longest = max(changes, key=len)
    rows = min(len(longest), 1 << 16)
    lines = np.fft.rfft(longest[:rows] - longest[:rows].mean(axis=0), 2 * rows, axis=0)
    lines /= 1 - 0.8 * np.exp(-1j * np.linspace(0, np.pi, rows + 1))[:, None]  # Less of the noise.
    cross = lines[:, inputs : inputs + outputs, None] * lines[:, None, :inputs].conj()
    sizes = np.abs(np.fft.irfft(cross, axis=0)[: rows // 4])
    sizes[: 4 * has_feedback] = 0.0  # There the controller shows.
    is_clear = sizes.max(axis=0) > 5 * np.median(sizes, axis=0)
    return np.where(is_clear, sizes.argmax(axis=0), 0.0)


class _Problem(NamedTuple):
    lines: list[Complex]  # Of each stretch: (lines, [u y r])
    lengths: list[int]
    delays: Matrix  # (outputs, inputs)
    instruments: Indices  # Among the columns of the lines.
    least: int
    level: float

    def over(self, angles: Vector) -> tuple[Complex, Tensor, Matrix]:
        response, radius, coherence = map(np.array, zip(*map(self._at, angles), strict=True))
        return response, radius, coherence

    def _at(self, angle: float) -> tuple[Complex, Matrix, Vector]:
        """The response, its radius and the coherence."""
        (outputs, inputs), spare = self.delays.shape, 0
        blocks: list[list[Complex]] = [[] for _ in range(outputs)]
        scale = max(_WIDTH * angle, np.pi * self.least / max(self.lengths))
        for lines, length in zip(self.lines, self.lengths, strict=True):
            centre = angle * length / (2 * np.pi)
            count = int(np.clip(2 * _WIDTH * centre, self.least, min(_MOST_LINES, len(lines) - 1)))
            first = int(np.clip(round(centre - count / 2), 1, len(lines) - count))
            window = lines[first : first + count]
            angles = 2 * np.pi * np.arange(first, first + count) / length
            powers = ((angles - angle) / scale)[:, None] ** np.arange(_TERMS)
            leakage, spare = np.linalg.qr(powers)[0], spare + count - _TERMS
            for j, delays in enumerate(self.delays):
                turns = np.exp(-1j * np.outer(angles, delays))
                shifted = np.hstack([window[:, :inputs] * turns, window[:, inputs:]])
                if inputs == 1:  # Its set point must turn with it.
                    shifted[:, 1 + outputs :] *= turns
                sources = shifted[:, [*range(inputs), *self.instruments]]
                terms = (powers[:, :, None] * sources[:, None]).swapaxes(1, 2).reshape(count, -1)
                block = np.column_stack([window[:, inputs + j], terms])
                blocks[j].append(block - leakage @ (leakage.T @ block))
        found = [self._solved(np.vstack(parts), spare) for parts in blocks]
        response, radius, coherence = map(np.array, zip(*found, strict=True))
        return response * np.exp(-1j * angle * self.delays), radius, coherence

    def _solved(self, block: Complex, rows: int) -> tuple[Complex, Vector, float]:
        """Two-stage least squares on [y, regressors, instruments], of so many free ``rows``."""
        from scipy.special import fdtri

        size = _TERMS * self.delays.shape[1]
        y, x, z = block[:, 0], block[:, 1 : 1 + size], block[:, 1 + size :]
        basis, sizes, _ = np.linalg.svd(z, full_matrices=False)
        basis = basis[:, sizes > 1e-9 * max(sizes[0], 1.0)]
        seen, y_seen = basis.conj().T @ x, basis.conj().T @ y
        gram = seen.conj().T @ seen
        inverse = np.linalg.inv(gram + 1e-14 * max(np.trace(gram).real, 1e-12) * np.eye(size))
        theta, spare = inverse @ (seen.conj().T @ y_seen), rows - basis.shape[1]
        variance = _power(y - x @ theta) / (rows - size)
        quantile = fdtri(2, 2 * spare, self.level)
        spreads = np.diag(inverse).real[::_TERMS]
        # Where noise moves the input as much as the instruments do, no bound holds (Fieller).
        weak = quantile * spreads * _power(x - basis @ seen)[::_TERMS] / spare
        with np.errstate(divide="ignore"):
            radius = np.sqrt(quantile * (variance + 1e-28) * spreads) / np.maximum(1 - weak, 0.0)
        radius[spreads > 1e12] = np.inf
        left = _power(y - basis @ y_seen) / spare / (_power(y) / rows + 1e-300)
        return theta[::_TERMS], radius, float(np.clip(1 - left, 0.0, 1.0))


def _power(lines: Complex) -> Vector:
    return np.sum(lines.real**2 + lines.imag**2, axis=0)

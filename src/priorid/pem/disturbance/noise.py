"""The structure of a disturbance model, and a fitted one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from priorid.arrays import IndexMatrix, Matrix, Vector, require_shape
from priorid.checks import at_most
from priorid.errors import SettingError
from priorid.pem.priors.base import call_text, check_switches
from priorid.storage import Storable

Place: TypeAlias = Literal["output", "input", "equation"]
HIGHEST_ORDER = 30


@dataclass(frozen=True)
class Noise(Storable, kind="pem.noise"):
    """The structure of a disturbance model, for ``fit(data, noise=...)``.

    Each output has a disturbance H(q) e of its own, with H = C / D, or C / (D (1 - 1/q)) if it is
    integrated.

    Parameters
    ----------
    nc, nd : int, default 0
        The orders of the monic polynomials C and D.
    integrated : bool, default False
        Whether the disturbance wanders without returning, as drift and load steps do.
    at : {"output", "input", "equation"}, optional
        Where it acts. ``"output"`` is y = plant(u) + H e, as in a Box-Jenkins model. ``"input"`` is
        a load that passes through the plant, beside measurement noise. Its predictor is a steady
        Kalman filter with a fitted gain, and is the only one that is stable for an integrating or
        unstable plant. ``"equation"`` is y(t) = f(phi(t)) + H e, which makes a NARX structure
        NARMAX. By default it is the equation of a NARX structure, and otherwise whichever of the
        first two predicts the data better.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, sections 4.2 and 4.3.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 500))
    >>> drifting = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e.cumsum())
    >>> noise = pid.Noise(integrated=True, at="output")
    >>> pid.StateSpace(1).fit(drifting, noise=noise).linearize().gain.round(1)
    array([[2.]])
    """

    nc: int = 0
    nd: int = 0
    integrated: bool = False
    at: Place | None = None

    def __post_init__(self) -> None:
        at_most("nc", self.nc, HIGHEST_ORDER)
        at_most("nd", self.nd, HIGHEST_ORDER)
        check_switches(self, "integrated")
        if self.at is not None and self.at not in get_args(Place):
            raise SettingError(f"at is {self.at!r}; expected one of {get_args(Place)}, or None.")

    @property
    def order(self) -> int:
        """The number of states for each output."""
        return max(self.nc, self.nd + self.integrated)

    def __str__(self) -> str:
        return call_text(self)


class Update(NamedTuple):
    """A matrix that is affine in theta. Each slope is at a (row, column, parameter)."""

    matrix: Matrix
    places: IndexMatrix
    slopes: Vector


@dataclass(frozen=True, eq=False, repr=False)
class Disturbance(Storable, kind="pem.disturbance"):
    """A fitted :class:`Noise`. Its signals are in standard deviations of the outputs.

    Its states s, output by output, are those of H in observer canonical form, so that the first
    of each output is the disturbance that the past predicts. ``theta`` holds D of each output,
    and then C of each. For a load at the input it holds a gain from the errors e to every state
    in place of C, in units of ``gain_scale``, and the load moves the plant's hidden states along
    the columns of ``load``. ``std`` is that of e.
    """

    noise: Noise
    theta: Vector
    std: Vector
    load: Matrix  # (hidden states, outputs), with no rows unless the noise is at the input
    gain_scale: Vector  # (hidden states + s,), or empty likewise

    def __post_init__(self) -> None:
        super().__post_init__()
        noise, outputs, is_load = self.noise, len(self.std), self.noise.at == "input"
        if noise.at is None:
            raise SettingError("A fitted disturbance model needs a place.")
        require_shape("load", self.load, len(self.load) * is_load, outputs)
        require_shape("gain_scale", self.gain_scale, (len(self.load) + self.size) * is_load)
        gains = len(self.gain_scale) if is_load else noise.nc
        require_shape("theta", self.theta, outputs * (noise.nd + gains))

    @classmethod
    def of(cls, noise: Noise, c: Matrix, d: Matrix) -> "Disturbance":
        """At the output or in the equation, from each output's row of C and of D, less the 1."""
        outputs = len(c)
        return cls(noise, np.append(d, c), np.ones(outputs), np.empty((0, outputs)), np.empty(0))

    @classmethod
    def white(cls, outputs: int, at: Place = "output") -> "Disturbance":
        """H = 1."""
        return cls.of(Noise(at=at), np.empty((outputs, 0)), np.empty((outputs, 0)))

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.std) * self.noise.order

    @property
    def is_white(self) -> bool:
        """Whether H = 1."""
        return not (self.size or self.gain_scale.size)

    @property
    def D(self) -> Matrix:
        """The coefficients of 1, 1/q, ... in D, without the integrator: (outputs, nd + 1)."""
        return self._monic(self.theta[: len(self.std) * self.noise.nd])

    @property
    def C(self) -> Matrix:
        """The coefficients of 1, 1/q, ... in C: (outputs, nc + 1)."""
        if self.noise.at == "input":
            raise SettingError("A load at the input has a Kalman gain in place of a polynomial C.")
        return self._monic(self.theta[len(self.std) * self.noise.nd :])

    @cached_property
    def update(self) -> Update:
        """From (s, e) to what is added to the plant's hidden states, and then the next s."""
        noise, outputs, hidden, size = self.noise, len(self.std), len(self.load), self.size
        matrix, entries = np.zeros((hidden + size, size + outputs)), []
        is_load = noise.at == "input"
        for j in range(outputs * bool(size)):
            head, row = j * noise.order, hidden + j * noise.order
            fed_back = [head] if is_load else [head, size + j]
            matrix[:hidden, head] = self.load[:, j]
            for k in range(noise.order - 1):
                matrix[row + k, head + k + 1] = 1.0
            matrix[row, fed_back] += noise.integrated
            for k, column in ((k, column) for k in range(noise.nd) for column in fed_back):
                entries.append((row + k, column, j * noise.nd + k, -1.0))
                entries += [(row + k + 1, column, j * noise.nd + k, 1.0)] * noise.integrated
            for k in range(noise.nc * (not is_load)):
                entries.append((row + k, size + j, outputs * noise.nd + j * noise.nc + k, 1.0))
        for row, scale in enumerate(self.gain_scale.tolist()):
            first = outputs * (noise.nd + row)
            entries += [(row, size + j, first + j, scale) for j in range(outputs)]
        table = np.array(entries).reshape(-1, 4)
        places, slopes = table[:, :3].astype(np.int64), table[:, 3].copy()
        np.add.at(matrix, (places[:, 0], places[:, 1]), slopes * self.theta[places[:, 2]])
        return Update(matrix, places, slopes)

    def __repr__(self) -> str:
        noise = self.noise
        if noise.at == "input":
            kind = "a wandering load" if noise.integrated else "noise"
            return f"{kind} at the input, with a Kalman gain: {noise}"
        filters = []
        for c, d in zip(self.C, self.D, strict=True):
            below = [_polynomial(d)] * bool(noise.nd) + ["(1 - q^-1)"] * noise.integrated
            filters.append(" / ".join([_polynomial(c) if noise.nc else "1", *below]))
        where = "in the equation" if noise.at == "equation" else "at the output"
        return f"H = {'; '.join(filters)}, {where}"

    def _monic(self, coefficients: Vector) -> Matrix:
        rows = len(self.std)
        return np.column_stack(
            [np.ones(rows), coefficients.reshape(rows, len(coefficients) // rows)]
        )


def _polynomial(coefficients: Vector) -> str:
    terms = (
        f" {'+-'[value < 0]} {abs(value):.4g} q^-{k}"
        for k, value in enumerate(coefficients.tolist())
    )
    return f"(1{''.join(list(terms)[1:])})"

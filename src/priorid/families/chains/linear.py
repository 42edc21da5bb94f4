"""What the starts of both chains are made from: a linear fit, filtered signals, least squares."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid import progress
from priorid.arrays import Matrix, Tensor, Vector
from priorid.checks import at_most
from priorid.data import Channels, Data, Lags, Orders
from priorid.errors import DataError
from priorid.families.physical.delayed import LONGEST_DELAY
from priorid.families.state_space.structures import StateSpace

_LINEAR_ITERATIONS = 20
_SHRINKAGE = 1e-6
_BANDWIDTHS, _DAMPINGS = 12, (0.15, 0.4, 0.9)


class Transfer(NamedTuple):
    """Coefficients of powers of 1/q: (outputs, inputs, order + 1) and (outputs, order + 1)."""

    numerators: Tensor
    denominators: Matrix

    def response(self, output: int, input: int, signals: Matrix) -> Matrix:
        """The response of one path to each column of ``signals``, from rest."""
        from scipy.signal import lfilter

        return lfilter(self.numerators[output, input], self.denominators[output], signals, axis=0)

    def outputs(self, signals: Matrix) -> Matrix:
        """The outputs under a signal at each input."""
        outputs, inputs = map(range, self.numerators.shape[:2])
        return np.column_stack(
            [sum(self.response(j, i, signals[:, i]) for i in inputs) for j in outputs]
        )

    def normalised(self, signals: Matrix) -> "Transfer":
        """With the gains at which ``signals`` give outputs of unit variance."""
        std = self.outputs(signals).std(axis=0)
        return self._replace(
            numerators=self.numerators / np.where(std > 0, std, 1.0)[:, None, None]
        )


def delays(channels: Channels, nk: Orders) -> tuple[int, ...]:
    """``nk`` for each input."""
    if not channels.inputs:
        raise DataError("The data has no inputs, and a chain needs some. Use a NARX structure.")
    return tuple(at_most("nk", delay, LONGEST_DELAY) for delay in Lags.of(channels, 0, 1, nk).nk)


def aligned(data: Data, channels: Channels, nk: tuple[int, ...]) -> Data:
    """The scaled signals of stretches with no missing input, with the inputs delayed."""
    us, ys = [], []
    for stretch in data.experiments:
        rows = np.maximum(np.arange(len(stretch))[:, None] - nk, 0)
        us.append(np.take_along_axis(channels.u.scaled(stretch.u), rows, axis=0))
        ys.append(channels.y.scaled(stretch.y))
    return Data(us, ys)


def linear_fit(data: Data, order: int, *, disturbed: bool = False) -> Transfer:
    """A stable linear model of each output of aligned data, with a disturbance model if asked."""
    plain: dict[str, Any] = {} if disturbed else {"noise": None, "start": "free"}
    paths = []
    for output in range(len(data.outputs)):
        us, ys = zip(*((part.u, part.y[:, output]) for part in data.experiments), strict=True)
        with progress.listening(None):
            model = StateSpace(order, nk=0).fit(
                Data(list(us), list(ys)), max_iterations=_LINEAR_ITERATIONS, loss="squared", **plain
            )
        paths.append(transfer_of(model, np.ones(len(data.inputs)), np.ones(1)))
    return Transfer(*map(np.concatenate, zip(*paths, strict=True)))


def transfer_of(model: Any, u_std: Vector, y_std: Vector) -> Transfer:
    """A linear state-space model between signals of these scales, behind the delays nk."""
    a, b, c, d, _ = model.matrices()
    numerators = (
        np.array(
            [
                [
                    np.poly(a - np.outer(own, row)) + (direct - 1) * np.poly(a)
                    for own, direct in paths
                ]
                for row, directs in zip(c, d, strict=True)
                for paths in [zip(b.T, directs, strict=True)]
            ]
        ).real
        * (u_std / y_std[:, None])[..., None]
    )
    late = ~model.layout.direct  # One sample of such an input's delay is within the matrices.
    numerators[:, late] = np.roll(numerators[:, late], -1, axis=-1)
    return Transfer(numerators, np.tile(stabilised(np.poly(a)), (len(c), 1)))


def stabilised(denominator: NDArray[Any]) -> NDArray[Any]:
    """The polynomial with each unstable root reflected in the unit circle."""
    poles = np.roots(denominator)
    return np.poly(poles / np.maximum(np.abs(poles), 1) ** 2).real


def low_passes(order: int, u: Matrix, y: Matrix, rng: np.random.Generator) -> Iterator[Transfer]:
    """Filters of many bandwidths and dampings. Behind an even curve, a linear fit sees nothing."""
    shares, slowest = (np.arange(_BANDWIDTHS) + rng.uniform()) / _BANDWIDTHS, min(20 / len(u), 0.1)
    outputs, inputs = y.shape[1], u.shape[1]
    for frequency in slowest * (2 / slowest) ** shares:
        for damping in _DAMPINGS[: 1 if order == 1 else None]:
            slow = np.roots([1, 2 * damping, 1]) if order > 1 else [-1.0]
            fast = -2.0 * np.arange(1, order - len(slow) + 1)
            denominator = np.poly(np.exp(frequency * np.append(slow, fast))).real
            numerators = np.zeros((outputs, inputs, order + 1))
            numerators[..., 0] = denominator.sum()
            numerators[:, 1:] *= rng.choice([-1, 1], (outputs, inputs - 1, 1))
            yield Transfer(numerators, np.tile(denominator, (outputs, 1)))


def regress(features: Matrix, y: Vector) -> tuple[Vector, float]:
    """Coefficients that fit the measured ``y`` and stay moderate, and the mean squared error."""
    measured = ~np.isnan(y)
    features, y = features[measured], y[measured]
    gram = features.T @ features
    coefficients = np.linalg.solve(gram + np.diag(_SHRINKAGE * np.diag(gram) + 1e-30), y @ features)
    return coefficients.astype(float), float(np.mean((features @ coefficients - y) ** 2))

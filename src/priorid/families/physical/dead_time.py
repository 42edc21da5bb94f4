"""The search for a dead time: how far it goes, and all its whole values at once."""

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.families.physical.delayed import LONGEST_DELAY
from priorid.pem.structure import Flag

# A dead time as long as the record must lower the error by this share, or chance would pick one.
_DELAY_PENALTY = 0.5
# The error has a kink at each whole dead time, so a fit starts this many samples below one.
_SHORT = 0.1

DEAD_TIME_FLAGS = (
    Flag("delay", "leave out the dead time", bool),
    Flag("max_delay", "the longest dead time to consider", float),
)


def longest_delay(data: Data, max_delay: float | None) -> float:
    """In samples: the user's ``max_delay``, or else half of the longest experiment."""
    half = max(map(len, data.experiments)) / 2
    if max_delay is None:
        return min(half, LONGEST_DELAY / 2)
    if (longest := max_delay / (data.dt or 1.0)) > LONGEST_DELAY:
        raise SettingError(
            f"max_delay is {longest:,.0f} samples; the limit is {LONGEST_DELAY:,}. Decimate "
            "the data first."
        )
    return min(longest, 2 * half)


def errors_by_delay(y: Vector, fixed: Matrix, delayed: Matrix, longest: int) -> Vector:
    """The least squared error in y(t) = fixed(t) a + delayed(t - d) b, for d = 0 .. ``longest``.

    Every d is scored on the same rows, those where y is not NaN. The first ``longest`` rows of
    ``y`` must be NaN: they take the wrap of the FFT.
    """
    from scipy import fft

    size, measured = fft.next_fast_len(y.size, real=True), ~np.isnan(y)

    def correlations(first: Matrix, second: Matrix) -> Tensor:
        """sum_t first(t) second(t - d): (delays, columns of first, columns of second)."""
        spectra = fft.rfft(first.T, size)[:, None] * fft.rfft(second.T, size).conj()
        return np.moveaxis(fft.irfft(spectra, size)[..., : longest + 1], 2, 0)

    basis, y = _orthonormal(fixed * measured[:, None]), np.nan_to_num(y)
    delayed, rest = _orthonormal(delayed), y - basis @ (y @ basis)
    count = delayed.shape[1]
    squares = (delayed[:, :, None] * delayed[:, None]).reshape(y.size, count**2)
    grams = correlations(measured[:, None] * 1.0, squares).reshape(longest + 1, count, count)
    products = correlations(np.column_stack([rest, basis]), delayed)
    matches, explained = products[:, 0, :, None], products[:, 1:]
    grams += 1e-10 * np.eye(count) - explained.mT @ explained
    return np.maximum(rest @ rest - (matches.mT @ np.linalg.solve(grams, matches))[:, 0, 0], 1e-12)


def delay_penalties(rows: int, longest: int) -> Vector:
    """The factor on the squared error at each dead time up to ``longest``, in so many rows."""
    return 1 + _DELAY_PENALTY * np.arange(longest + 1) / rows


def first_dead_time(whole: int) -> float:
    """Where to start a dead time that was found to be ``whole`` samples."""
    return max(whole - _SHORT, 0.0)


def _orthonormal(columns: Matrix) -> Matrix:
    sizes = np.linalg.norm(columns, axis=0)
    basis, values, _ = np.linalg.svd(columns / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return basis[:, values > 1e-9]

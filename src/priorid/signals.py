"""Test signals for one input, or for several that are uncorrelated.

Each function takes the plant's settling time and the limits of its inputs, and returns an array
(samples, inputs). ``design`` does better once there is a model.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.checks import at_most, nonnegative, whole_number
from priorid.errors import SettingError

__all__ = ["chirp", "multisine", "prbs", "steps"]

_MOST_VALUES = 10_000_000
_BAND = 1.0, 20.0  # In radians per settling time: from a quarter of the corner to five times it.
_HOLDS = 0.25, 1.25  # In settling times.
_NORMS = 4, 16, 64, 256
_MOST_OPTIMISED = 100_000  # Samples. A longer multisine keeps Schroeder's phases.
_ORDERINGS = 200


def prbs(
    samples: int,
    u_min: ArrayLike,
    u_max: ArrayLike,
    settling_time: float,
    *,
    dt: float = 1.0,
    levels: int = 2,
    du_max: ArrayLike = math.inf,
    seed: int = 0,
) -> Matrix:
    """A pseudo-random binary sequence, or one with several levels for a nonlinear plant.

    It is one period of a maximum-length sequence of 2^n - 1 bits. n is the largest for which the
    longest pulse, of n bits, lasts the settling time. Each input has another shift of it.

    Parameters
    ----------
    samples : int
        The length of the test.
    u_min, u_max : float or array_like
        The limits: a number, or one for each input.
    settling_time : float
        That of the plant, with its dead time, in the unit of ``dt``.
    dt : float, default 1
        The sample time.
    levels : int
        With more than 2, the pulses take so many evenly spaced levels equally often.
    du_max : float or array_like, optional
        The largest change of an input in one sample.
    seed : int, default 0
        Fixes the shift, and the order of the levels.

    Returns
    -------
    ndarray
        The inputs, (samples, inputs).

    Examples
    --------
    >>> import priorid as pid
    >>> u = pid.signals.prbs(620, u_min=[0, 10], u_max=[1, 20], settling_time=100)
    >>> u.shape, sorted(set(u[:, 1].tolist()))
    ((620, 2), [10.0, 20.0])

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 13.3.
    """
    from scipy.signal import max_len_seq

    low, high, rate = _limits(samples, u_min, u_max, du_max)
    settling, rng = _in_samples(settling_time, dt), _generator(seed)
    order = max(3, math.ceil(math.log2(2 * len(low) + 1)))
    while samples / (2 ** (order + 1) - 1) >= max(settling / (order + 1), 1):
        order += 1
    bits = max_len_seq(order)[0]
    _require_room(samples, len(bits), len(low))
    shifts = rng.integers(len(bits)) + np.arange(len(low)) * len(bits) // len(low)
    played = bits[(np.arange(samples)[:, None] * len(bits) // samples + shifts) % len(bits)]
    shape = played.astype(float)
    if whole_number("levels", levels, 2) > 2:
        shape = _at_levels(np.diff(played, axis=0, prepend=played[:1]) != 0, levels, rng)
    return _ramped(low + shape * (high - low), rate)


def steps(
    samples: int,
    u_min: ArrayLike,
    u_max: ArrayLike,
    settling_time: float,
    *,
    dt: float = 1.0,
    levels: int = 7,
    du_max: ArrayLike = math.inf,
    seed: int = 0,
) -> Matrix:
    """Steps between evenly spaced levels, each held for 0.25 to 1.25 settling times.

    The levels come equally often, in an order that leaves the inputs least correlated.

    Parameters
    ----------
    samples, u_min, u_max, settling_time, dt, du_max
        As for :func:`prbs`.
    levels : int
        How many there are, with the two limits.
    seed : int, default 0
        Fixes the times and the order.

    Returns
    -------
    ndarray
        The inputs, (samples, inputs).

    Examples
    --------
    >>> import priorid as pid
    >>> u = pid.signals.steps(600, u_min=0, u_max=4, settling_time=40, levels=5)
    >>> sorted(set(u[:, 0].tolist()))
    [0.0, 1.0, 2.0, 3.0, 4.0]

    References
    ----------
    O. Nelles, Nonlinear System Identification, 2001, section 17.7.
    """
    low, high, rate = _limits(samples, u_min, u_max, du_max)
    _require_room(samples, 4, len(low))
    settling, rng = min(_in_samples(settling_time, dt), samples / 3), _generator(seed)
    count = math.ceil(samples / max(_HOLDS[0] * settling, 1))
    holds = np.maximum(settling * rng.uniform(*_HOLDS, (count, len(low))), 1)
    moves = np.zeros((samples + 1, len(low)), dtype=bool)
    np.put_along_axis(moves, np.minimum(holds.cumsum(axis=0), samples).astype(int), True, axis=0)
    shape = _at_levels(moves[:-1], whole_number("levels", levels, 2), rng)
    return _ramped(low + shape * (high - low), rate)


def multisine(
    samples: int,
    u_min: ArrayLike,
    u_max: ArrayLike,
    settling_time: float,
    *,
    dt: float = 1.0,
    band: tuple[float, float] | None = None,
    du_max: ArrayLike = math.inf,
    seed: int = 0,
) -> Matrix:
    """One period of sum_k cos(w_k t + phase_k), with phases that give a low crest factor.

    The inputs take the harmonics in the band in turn, so they are exactly uncorrelated. The phases
    start as Schroeder's, and then minimise ever higher norms of the signal.

    Parameters
    ----------
    samples, u_min, u_max, settling_time, dt
        As for :func:`prbs`.
    band : tuple of float, optional
        The lowest and highest frequency, in radians per unit of time. By default 1 and 20 over the
        settling time.
    du_max : float or array_like, optional
        The largest change of an input in one sample. The amplitude shrinks to keep it.
    seed : int, default 0
        Fixes the phases.

    Returns
    -------
    ndarray
        The inputs, (samples, inputs).

    Examples
    --------
    >>> import priorid as pid
    >>> u = pid.signals.multisine(1000, u_min=-1, u_max=1, settling_time=50)
    >>> bool(abs(u).max() / u.std() < 1.5)
    True

    References
    ----------
    P. Guillaume, J. Schoukens, R. Pintelon and I. Kollár, Crest-factor minimization using nonlinear
    Chebyshev approximation methods, IEEE Trans. Instrum. Meas. 40(6), 1991.
    """
    low, high, rate = _limits(samples, u_min, u_max, du_max)
    first, last = np.multiply(_angles(band, settling_time, dt), samples / (2 * np.pi))
    lines = np.arange(max(math.ceil(first - 1e-9), 1), min(int(last + 1e-9) + 1, -(-samples // 2)))
    if len(lines) < len(low):
        raise SettingError(
            f"{samples} samples have {len(lines)} harmonics in the band, and each of the "
            f"{len(low)} inputs needs one of its own. Lengthen the test, or widen band=."
        )
    rng = _generator(seed)
    waves = [_compressed(lines[i :: len(low)], samples, rng) for i in range(len(low))]
    return _stretched(np.column_stack(waves), low, high, rate)


def chirp(
    samples: int,
    u_min: ArrayLike,
    u_max: ArrayLike,
    settling_time: float,
    *,
    dt: float = 1.0,
    band: tuple[float, float] | None = None,
    du_max: ArrayLike = math.inf,
) -> Matrix:
    """A sine whose frequency rises as w(t) = w_0 (w_1 / w_0)^(t / T), over the test's length T.

    Each input begins at another point of the sweep, so no two share a frequency at one time.

    Parameters
    ----------
    samples, u_min, u_max, settling_time, dt, band, du_max
        As for :func:`multisine`.

    Returns
    -------
    ndarray
        The inputs, (samples, inputs).

    Examples
    --------
    >>> import priorid as pid
    >>> pid.signals.chirp(500, u_min=40, u_max=60, settling_time=30).shape
    (500, 1)

    References
    ----------
    R. Pintelon and J. Schoukens, System Identification: A Frequency Domain Approach, 2nd ed., 2012,
    chapter 5.
    """
    low, high, rate = _limits(samples, u_min, u_max, du_max)
    first, last = _angles(band, settling_time, dt)
    angles = np.geomspace(first, last, samples)
    if angles.sum() < 2 * np.pi:
        raise SettingError(
            f"{samples} samples hold less than one cycle of this sweep. Lengthen the test, or "
            "raise band=."
        )
    turns = np.column_stack([np.roll(angles, i * samples // len(low)) for i in range(len(low))])
    return _stretched(np.sin(turns.cumsum(axis=0) - turns[0]), low, high, rate)


def rate_limited(u: Tensor, before: Vector, rate: Vector) -> Tensor:
    """``u``, (..., samples, inputs), as an input that was at ``before`` can follow it."""
    if np.isinf(rate).all():
        return u
    followed = np.empty_like(u)
    for t in range(u.shape[-2]):
        before = followed[..., t, :] = np.minimum(
            np.maximum(u[..., t, :], before - rate), before + rate
        )
    return followed


def _ramped(u: Matrix, rate: Vector) -> Matrix:
    return rate_limited(u, u[0], rate)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed))


def _limits(samples: int, u_min: ArrayLike, u_max: ArrayLike, du_max: ArrayLike) -> Matrix:
    """The lowest value, the highest value and the rate of each input."""
    try:
        table = np.array(np.broadcast_arrays(*map(np.atleast_1d, (u_min, u_max, du_max))), float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or not table.size or not np.isfinite(table[:2]).all():
        raise SettingError(
            f"u_min is {u_min!r}, u_max is {u_max!r} and du_max is {du_max!r}; expected for each a "
            "finite number, or one for each input."
        )
    if not (table[0] < table[1]).all():
        raise SettingError(f"u_min is {u_min!r} and u_max is {u_max!r}; expected u_min < u_max.")
    if not (table[2] > 0).all():
        raise SettingError(f"du_max is {du_max!r}; expected more than 0, or the input cannot move.")
    at_most("samples", samples, _MOST_VALUES // table.shape[1], 2)
    return table


def _require_room(samples: int, least: int, inputs: int) -> None:
    if samples < least:
        raise SettingError(f"samples is {samples}; {inputs} inputs need at least {least}.")


def _in_samples(settling_time: float, dt: float) -> float:
    dt = nonnegative("dt", dt, zero=False)
    return nonnegative("settling_time", settling_time, zero=False) / dt


def _angles(band: tuple[float, float] | None, settling_time: float, dt: float) -> Vector:
    """The ends of the band, in radians a sample."""
    settling = _in_samples(settling_time, dt)
    if band is None:
        return np.minimum(np.divide(_BAND, settling), [0.1 * np.pi, 0.8 * np.pi])
    if np.shape(band) == (2,):
        low, high = (nonnegative("An end of band", end, zero=False) * dt for end in band)
        if low <= high <= np.pi:
            return np.array([low, high])
    raise SettingError(
        f"band is {band!r}; expected (low, high), with high at most pi / dt = {np.pi / dt:.4g}."
    )


def _at_levels(moves: Matrix, levels: int, rng: np.random.Generator) -> Matrix:
    """Signals from 0 to 1 that take another level at each of their ``moves``."""
    shape = np.empty(moves.shape)
    for i, pulse in enumerate(np.cumsum(moves, axis=0).T):
        count, others = pulse[-1] + 1, shape[:, :i] - shape[:, :i].mean(axis=0)
        values = np.linspace(0, 1, min(levels, max(count, 2)))
        tries = max(min(_ORDERINGS, _MOST_VALUES // (10 * count)), 1) if i else 1
        rounds = rng.permuted(np.tile(values, (tries, -(-count // len(values)), 1)), axis=2)
        for k in range(1, rounds.shape[1]):  # No level follows itself.
            repeats = rounds[:, k, 0] == rounds[:, k - 1, -1]
            rounds[repeats, k] = rounds[repeats, k, ::-1]
        orders = rounds.reshape(tries, -1)[:, :count]
        overlaps = orders @ np.add.reduceat(others, np.searchsorted(pulse, np.arange(count)))
        shape[:, i] = orders[np.abs(overlaps).max(axis=1, initial=0.0).argmin(), pulse]
    return shape


def _compressed(lines: Indices, samples: int, rng: np.random.Generator) -> Vector:
    """Cosines of one amplitude at these harmonics, whose peak is low."""
    from scipy.optimize import minimize

    def wave(phases: Vector) -> Vector:
        spectrum = np.zeros(samples // 2 + 1, dtype=complex)
        spectrum[lines] = np.exp(1j * phases)
        return np.fft.irfft(spectrum, samples) * samples / 2

    def log_norm(phases: Vector, power: int) -> tuple[float, Vector]:
        x = wave(phases)
        peak = np.abs(x).max()
        odd = np.sign(x) * np.maximum(np.abs(x) / peak, 0.1) ** (power - 1)
        total = odd @ x
        slopes = np.imag(np.fft.rfft(odd)[lines] * np.exp(-1j * phases)) / total
        return np.log(total / peak) / power + np.log(peak), slopes

    k = np.arange(len(lines))
    phases = -np.pi * k * (k + 1) / len(k) + rng.uniform(0, 2 * np.pi) * lines
    phases += rng.uniform(0, 2 * np.pi)
    for power in _NORMS * (samples <= _MOST_OPTIMISED):
        options = {"maxiter": 60}
        phases = minimize(log_norm, phases, (power,), "L-BFGS-B", jac=True, options=options).x
    return wave(phases)


def _stretched(waves: Matrix, low: Vector, high: Vector, rate: Vector) -> Matrix:
    """About the middle of the limits, and as large as those and the rate allow."""
    waves = waves - (waves.max(axis=0) + waves.min(axis=0)) / 2
    fastest = np.abs(np.diff(waves, axis=0)).max(axis=0)
    sizes = np.minimum((high - low) / np.ptp(waves, axis=0), rate / fastest)
    return np.clip((low + high) / 2 + sizes * waves, low, high)

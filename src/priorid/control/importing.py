"""A known linear system as a model."""

from typing import Any

import numpy as np
from scipy import linalg, signal

from priorid.arrays import Matrix, Vector
from priorid.checks import nonnegative
from priorid.control.settings import PerChannel, per_channel, weights
from priorid.data import Channels, Scaling
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE
from priorid.errors import SettingError
from priorid.families.state_space.layout import Layout
from priorid.families.state_space.model import StateSpaceModel
from priorid.model import Model
from priorid.model.continuous import System
from priorid.pem.kalman import steady_gain

_SETTLING_SAMPLES, _GROWING_SAMPLES = 2_000, 20
_NOISE = 1e-6  # A share of the outputs' scale: the model is taken to be exact.


def from_control(
    system: Any,
    dt: float | None = None,
    *,
    delay: PerChannel = 0.0,
    u_scale: PerChannel = 1.0,
    y_scale: PerChannel = None,
) -> Model:
    """Make a model of a known linear system of python-control or ``scipy.signal``.

    Parameters
    ----------
    system : transfer function or state-space system
        Its signals' names become the model's.
    dt : float, optional
        The sample time, at which a continuous system is sampled with a zero-order hold. A discrete
        system has its own.
    delay : float, list or dict, default 0
        The dead time of each input, in the unit of ``dt``. For a continuous system it need not be a
        whole number of samples.
    u_scale, y_scale : float, list or dict, optional
        The size of a typical change in each input and output. They stand in for the standard
        deviations of training data, by which :class:`MPC` scales its weights. By default 1, and the
        largest response to steps of ``u_scale``. If that grows without end, it is taken after 20
        samples, or after the time constant of an unstable pole if that is shorter.

    Returns
    -------
    Model
        A state-space model, which can be saved, exported, tuned for and controlled.

    Examples
    --------
    >>> from scipy.signal import lti
    >>> pid.from_control(lti([2], [30, 1]), dt=1, delay=5).steady_state(1.0)[0].round(3)
    array([2.])
    """
    matrices, inputs, outputs, own_dt = _read(system)
    if dt is not None:
        dt = nonnegative("dt", dt, zero=False)
    if own_dt == 0 and dt is None:
        raise SettingError("The system is continuous, so it needs dt=, the sample time.")
    if own_dt and dt and abs(dt / own_dt - 1) > SAMPLE_TIME_TOLERANCE:
        raise SettingError(f"dt is {dt:g}, and the system's is {own_dt:g}. Leave dt out.")
    dt = own_dt or dt

    samples = weights("delay", delay, inputs, 0.0) / (dt or 1.0)
    whole = np.floor(samples + 1e-9).astype(int)
    fractions = np.where(samples - whole > 1e-9, samples - whole, 0.0)
    if own_dt == 0 and dt:
        matrices = _sampled(matrices, dt, fractions)
    elif fractions.any():
        raise SettingError(f"delay is {delay!r}; a discrete system's must be whole samples.")
    matrices, nk = _with_delays(matrices, whole)

    u_std = per_channel("u_scale", u_scale, inputs, 1.0)
    state_std, y_std = _reach(matrices, u_std)
    y_std = per_channel("y_scale", y_scale, outputs, y_std)
    if not all(0 < each < np.inf for each in (*u_std, *y_std)):
        raise SettingError(f"u_scale is {u_scale!r} and y_scale {y_scale!r}; expected numbers > 0.")
    u, y = (Scaling(0 * std, std, -2 * std, 2 * std) for std in (u_std, y_std))
    return _model(Channels(inputs, outputs, dt, u, y), matrices, nk, state_std)


def _read(system: Any) -> tuple[System, tuple[str, ...], tuple[str, ...], float | None]:
    """The matrices, the names, and the sample time: 0 if continuous, and None if not known."""
    try:
        if isinstance(system, signal.lti | signal.dlti):
            system = system.to_ss()
        if hasattr(system, "A"):
            matrices = System(*(np.array(getattr(system, name), dtype=float) for name in "ABCD"))
        else:
            matrices = _realised(system.num, system.den)
    except AttributeError:
        raise SettingError(
            f"system is a {type(system).__name__}; expected a transfer function or a state-space "
            "system of python-control or scipy.signal."
        ) from None
    except ValueError as error:
        raise SettingError(f"The system has no state-space form. {error}") from None
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        raise SettingError("The system's coefficients must all be finite.")

    def names(letter: str, labels: list[str], count: int) -> tuple[str, ...]:
        if labels and labels != [f"{letter}[{k}]" for k in range(count)]:
            return tuple(labels)
        return (letter,) if count == 1 else tuple(f"{letter}{k + 1}" for k in range(count))

    inputs = names("u", getattr(system, "input_labels", []), matrices.D.shape[1])
    outputs = names("y", getattr(system, "output_labels", []), len(matrices.D))
    if len({*inputs, *outputs}) < len(inputs + outputs):
        raise SettingError(f"The signals are {list(inputs + outputs)}; expected different names.")
    return matrices, inputs, outputs, None if system.dt is True else float(system.dt or 0)


def _realised(numerators: Any, denominators: Any) -> System:
    """python-control needs Slycot to do this for several channels."""
    outputs, inputs = len(numerators), len(numerators[0])
    pairs = {
        (j, k): System(*signal.tf2ss(numerators[j][k], denominators[j][k]))
        for j, k in np.ndindex(outputs, inputs)
        if np.any(numerators[j][k])
    }
    if not pairs:
        raise ValueError("It is zero.")
    d = np.zeros((outputs, inputs))
    for place, pair in pairs.items():
        d[place] = pair.D.item()
    return System(
        linalg.block_diag(*(pair.A for pair in pairs.values())),
        np.vstack([pair.B * np.eye(inputs)[k] for (_, k), pair in pairs.items()]),
        np.hstack([np.eye(outputs)[:, [j]] * pair.C for (j, _), pair in pairs.items()]),
        d,
    ).minimal()


def _sampled(system: System, dt: float, fractions: Vector) -> System:
    """Under a zero-order hold. An input that is late by a fraction of a sample adds a state."""
    (size, inputs), late = system.B.shape, np.flatnonzero(fractions)
    rates = np.block([[system.A, system.B], [np.zeros((inputs, size + inputs))]]) * dt
    a, b = np.hsplit(linalg.expm(rates)[:size], [size])
    now = b.copy()
    for k in late:
        now[:, k] = linalg.expm(rates * (1 - fractions[k]))[:size, size + k]
    return _with_stored_inputs(System(a, now, system.C, system.D), late, (b - now)[:, late])


def _with_stored_inputs(system: System, stored: Any, pushes: Matrix) -> System:
    """Add states that keep the ``stored`` inputs for one sample, and then do what D did."""
    (size, inputs), d = system.B.shape, system.D.copy()
    d[:, stored] = 0.0
    return System(
        np.block([[system.A, pushes], [np.zeros((len(stored), size + len(stored)))]]),
        np.vstack([system.B, np.eye(inputs)[stored]]),
        np.hstack([system.C, system.D[:, stored]]),
        d,
    )


def _with_delays(system: System, whole: Any) -> tuple[System, tuple[int, ...]]:
    """The system and nk for a ``Layout``, in which an input that waits has no direct effect."""
    is_direct = system.D.any(axis=0)
    stored, b = np.flatnonzero(is_direct & (whole > 0)), system.B.copy()
    b[:, stored] = 0.0
    system = _with_stored_inputs(system._replace(B=b), stored, system.B[:, stored])
    if not len(system.A):  # A static gain. A model needs one state.
        system = System(np.zeros((1, 1)), np.ones_like(system.D[:1]), 0 * system.D[:, :1], system.D)
    return system, tuple((whole + ~is_direct).tolist())


def _reach(system: System, u_std: Vector) -> tuple[Vector, Vector]:
    """How far steps move each state and each output."""
    rate, samples = np.log(np.abs(np.linalg.eigvals(system.A)).max() + 1e-300), _SETTLING_SAMPLES
    if rate > -1e-9:
        samples = int(min(1 / max(rate, 1e-9) + 2, _GROWING_SAMPLES))
    states = np.zeros_like(system.B)
    state_reach, y_reach = np.zeros(len(states)), np.zeros(len(system.D))
    for _ in range(samples):
        y_reach = np.maximum(y_reach, np.abs(system.C @ states + system.D * u_std).max(axis=1))
        states = system.A @ states + system.B * u_std
        state_reach = np.maximum(state_reach, np.abs(states).max(axis=1))
    return np.where(state_reach > 0, state_reach, 1.0), np.where(y_reach > 0, y_reach, 1.0)


def _model(channels: Channels, system: System, nk: tuple[int, ...], scale: Vector) -> Model:
    u_std, y_std, size = channels.u.std, channels.y.std[:, None], scale.size
    a, b = system.A * scale / scale[:, None], system.B * u_std / scale[:, None]
    c, d = system.C * scale / y_std, system.D * u_std / y_std
    layout = Layout(size, len(y_std), nk)
    theta = np.zeros(layout.size)
    layout.split(theta).transition[:, 1:] = np.hstack([a, b])
    layout.split(theta).output[:, 1:] = np.hstack([c, d[:, layout.direct]])
    try:
        gain = steady_gain(a, c, b @ b.T + 1e-6 * np.eye(size))
    except (np.linalg.LinAlgError, ValueError):
        raise SettingError(
            "The system has an unstable or integrating state that no output shows. Remove it, as "
            "control.minreal does."
        ) from None
    typical = np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)])
    noise = np.full(len(y_std), _NOISE)
    return StateSpaceModel(channels, layout, np.ones(size), gain, typical, noise, 0, theta=theta)

"""Output-error and Box-Jenkins models, and continuous transfer functions."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from priorid.arrays import Vector
from priorid.checks import at_most, nonnegative
from priorid.data import Channels, Data, Orders
from priorid.data.lags import per_channel
from priorid.errors import DataError, PrioridError, SettingError
from priorid.families.physical.dead_time import DEAD_TIME_FLAGS, first_dead_time, longest_delay
from priorid.families.transfer.model import FittedTransfer
from priorid.families.transfer.paths import HIGHEST_ORDER, Continuous, Discrete, Path
from priorid.families.transfer.starting import Guess, SteiglitzMcBride
from priorid.pem.disturbance.noise import Noise
from priorid.pem.losses.base import Horizon
from priorid.pem.options import Options
from priorid.pem.priors.base import Prior, check_switches
from priorid.pem.priors.stable import Stable
from priorid.pem.search_space import Candidate, Hints
from priorid.pem.starts import most_active_part, require_separable
from priorid.pem.structure import Flag, Structure
from priorid.validation.excerpts import excerpt
from priorid.validation.splits import runnable_stretches

_SEARCHED_ROWS = 10_000
# Unless the start is unstable, no mode may grow by more than this share over the record. That
# lets a pole move to either side of an integrator.
_GROWTH = 0.5
_DRIFT_GAIN = 3.0  # About the most by which a mode that only follows drift lowers the RMSE.
_SETTLED = 5.0  # Time constants within the record, for a fit that is repeated without slow modes.


@dataclass(frozen=True)
class _Transfer(Structure[FittedTransfer]):
    """A structure whose outputs are sums of rational paths."""

    default_horizon: ClassVar[Horizon] = "simulation"
    is_linear: ClassVar[bool] = True

    @abstractmethod
    def _paths(self, data: Data, output: int) -> list[Path]:
        """The paths to an output, with any rates."""

    def estimated(self, data: Data, priors: tuple[Prior, ...], options: Options) -> FittedTransfer:
        require_separable(data, priors)
        model = super().estimated(data, priors, options)
        if model.disturbance or not _has_false_mode(model, data, radius := _settling_radius(data)):
            return model
        with suppress(PrioridError):
            stable = super().estimated(data, (*priors, Stable(radius)), options.as_in(model))
            # A real slow mode can be hard to start too, but without it the fit is far worse.
            lost = max(np.sqrt(stable.criteria.mse / model.criteria.mse) / _DRIFT_GAIN, 1.0)
            if lost * _run_error(stable, data) < _run_error(model, data):
                return options.with_choices_of(stable, model)
        return model

    def start(self, data: Data, channels: Channels) -> FittedTransfer:
        return self._estimated(data, channels, whiten=False)

    def other_starts(self, data: Data, channels: Channels) -> list[FittedTransfer]:
        """Its poles are free, since a predictor cannot hide an unstable one as a free run can."""
        return [replace(self._estimated(data, channels, whiten=True), radius=None)]

    def _estimated(self, data: Data, channels: Channels, *, whiten: bool) -> FittedTransfer:
        if not channels.inputs:
            raise DataError(
                f"The data has no inputs, and {type(self).__name__} needs some. For a time "
                "series, use ARMAX."
            )
        forms = [self._paths(data, output) for output in range(len(channels.outputs))]
        reach = max(path.delay_range[1] for path in forms[0])
        if (rows := max(map(len, data.experiments))) <= reach and isinstance(forms[0][0], Discrete):
            raise DataError(
                f"Too few rows: nk is {reach:,}, and the longest experiment has {rows:,} samples. "
                "Use more data or a shorter delay."
            )
        radius = 1 + _GROWTH / rows
        data = most_active_part(data, max(_SEARCHED_ROWS, 4 * reach))
        estimates = [SteiglitzMcBride(own, data, channels, whiten).estimate() for own in forms]
        guesses = [guess for estimate in estimates for guess in estimate.guesses]
        paths, values = zip(*map(_completed, guesses), strict=True)
        offset_paths, offsets = [], []
        for output, estimate in enumerate(estimates):
            speeds = [np.abs(poles).min(initial=np.inf) for poles in estimate.poles]
            offset_paths.append(slowest := output * len(speeds) + int(np.argmin(speeds)))
            slope = _mean_slope(data, output) / channels.y.std[output]
            offsets.append(paths[slowest].offset_for(values[slowest], slope))
        states = sum(path.order for path in paths)
        return FittedTransfer(
            channels,
            type(self).__name__,
            paths,
            tuple(offset_paths),
            radius if all(estimate.radius < radius for estimate in estimates) else None,
            theta=np.concatenate([*values, offsets]),
            state_guess=np.zeros(states),
            state_spread=np.ones(states),
            observer_gain=np.zeros((states, len(forms))),
        )


def _settling_radius(data: Data) -> float:
    return float(np.exp(-_SETTLED / max(map(len, data.experiments))))


def _has_false_mode(model: FittedTransfer, data: Data, radius: float) -> bool:
    """Whether a slow mode fits the data only from an initial state that no run can find again."""
    if np.abs(np.linalg.eigvals(model.linear_part().matrix)).max(initial=0.0) < radius:
        return False
    return _run_error(model, data) > 2 * np.sqrt(model.criteria.mse)


def _run_error(model: FittedTransfer, data: Data) -> float:
    """The geometric mean of the outputs' RMSEs in a free run."""
    try:
        runs = runnable_stretches(excerpt(data, _SEARCHED_ROWS), model.default_init, 0)
        return float(np.exp(np.log(model.score(Data.concat(runs)).rmse + 1e-300).mean()))
    except PrioridError:
        return np.inf


def _completed(guess: Guess) -> tuple[Path, Vector]:
    """The path and all its values. An integrator's rate becomes that at which its gain is 1."""
    path, values, n = guess.path, guess.values.copy(), guess.path.order
    if n:
        rates = path.rates.copy()
        factor = np.clip(abs(values[-1]), 1, max(rates[:-1].min(initial=1.0) / rates[-1], 1))
        rates[-1] *= factor
        values[[n - 1, -1]] /= factor
        path = replace(path, rates=rates)
    if isinstance(path, Continuous) and path.has_delay:
        values = np.append(values, first_dead_time(guess.delay) / path.delay_unit)
    return path, values


def _mean_slope(data: Data, output: int) -> float:
    """In one sample."""
    measured = [y[~np.isnan(y)] for y in (part.y[:, output] for part in data.experiments)]
    return sum(y[-1] - y[0] for y in measured if y.size) / len(data)


def _discrete_paths(data: Data, output: int, nb: Orders, nf: Orders, nk: Orders) -> list[Path]:
    given = {"nb": nb, "nf": nf, "nk": nk}
    orders = zip(*(per_channel(*item, data.inputs, "input") for item in given.items()), strict=True)
    paths: list[Path] = [
        Discrete(output, i, b, np.ones(at_most("nf", f, HIGHEST_ORDER)), k)
        for i, (b, f, k) in enumerate(orders)
        if b
    ]
    if not paths:
        raise SettingError(f"nb is {nb!r}; expected at least 1 for some input.")
    return paths


@dataclass(frozen=True)
class OutputError(_Transfer, name="output-error"):
    """A discrete transfer function, with white noise on the output.

    About the signals' means, and summed over the inputs, the model is::

        y = B(q) / F(q) u + e
        B = b1 q^-nk + .. + b_nb q^-(nk+nb-1),    F = 1 + f1 q^-1 + .. + f_nf q^-nf

    Each input has its own B and F for each output. The fit minimises the errors of a free run,
    which is consistent for any noise in open loop, but not under feedback.

    Parameters
    ----------
    nb : int, list or dict
        The number of coefficients in B: one number, one for each input in turn, or one for each by
        name. 0 leaves an input out.
    nf : int, list or dict
        The number of poles.
    nk : int, list or dict, default 1
        The delay, in samples.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 4.2.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> model = pid.OutputError(nb=1, nf=1).fit(data)
    >>> round(model.parameters["b1"], 2), round(model.parameters["f1"], 2)
    (0.4, -0.8)
    """

    nb: Orders
    nf: Orders
    nk: Orders = 1

    flags: ClassVar[tuple[Flag, ...]] = (
        Flag("nb", default=2),
        Flag("nf", default=2),
    )

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        return {f"order {n}": Candidate(cls(n, n, hints.nk())) for n in (2, 1, 3, 4)}

    def _paths(self, data: Data, output: int) -> list[Path]:
        return _discrete_paths(data, output, self.nb, self.nf, self.nk)

    def default_noise(self) -> None:
        return None


@dataclass(frozen=True)
class BoxJenkins(_Transfer, name="box-jenkins"):
    """An :class:`OutputError` model with coloured noise.

    The model is::

        y = B(q) / F(q) u + C(q) / D(q) e

    The fit minimises one-step prediction errors. That is consistent under feedback too, if C / D
    can express the noise. The plant must not be unstable, since the predictor runs it free.
    ``model.disturbance`` has the monic C and D of each output.

    Parameters
    ----------
    nb : int, list or dict
        The number of coefficients in B: one number, one for each input in turn, or one for each by
        name. 0 leaves an input out.
    nc, nd : int
        The orders of C and D.
    nf : int, list or dict
        The number of poles.
    nk : int, list or dict, default 1
        The delay, in samples.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 4.2.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 1000))
    >>> y = lfilter([0, 0.4], [1, -0.8], u) + lfilter([0.1], [1, -0.9], e)
    >>> pid.BoxJenkins(nb=1, nc=0, nd=1, nf=1).fit(pid.Data(u, y)).disturbance.D.round(1)
    array([[ 1. , -0.9]])
    """

    nb: Orders
    nc: int
    nd: int
    nf: Orders
    nk: Orders = 1

    flags: ClassVar[tuple[Flag, ...]] = (
        *OutputError.flags,
        Flag("nc", "the order of the noise's numerator C", default=1),
        Flag("nd", "the order of the noise's denominator D", default=1),
    )

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        return {f"order {n}": Candidate(cls(n, 1, 1, n, hints.nk())) for n in (2, 1, 3, 4)}

    def __post_init__(self) -> None:
        self.default_noise()

    def _paths(self, data: Data, output: int) -> list[Path]:
        return _discrete_paths(data, output, self.nb, self.nf, self.nk)

    def default_noise(self) -> Noise:
        return Noise(self.nc, self.nd, at="output")

    def start(self, data: Data, channels: Channels) -> FittedTransfer:
        model = self._estimated(data, channels, whiten=True)
        if model.radius is None:
            largest = max(np.abs(poles).max(initial=0.0) for poles in model.poles.values())
            raise DataError(
                f"The data shows an unstable plant, with a pole of modulus {largest:.4g}, and a "
                "Box-Jenkins model needs a stable one. Use TransferFunction or ARMAX."
            )
        return model

    def other_starts(self, data: Data, channels: Channels) -> list[FittedTransfer]:
        return []


@dataclass(frozen=True)
class TransferFunction(_Transfer, name="transfer-function"):
    """A continuous transfer function with a dead time, from each input to each output.

    Each path is::

        (b_m s^m + .. + b1 s + b0) exp(-Td s) / (s^n + .. + f1 s + f0)

    The coefficients are free, so the plant may be resonant, integrating or unstable. Times are in
    the unit of ``data.dt``, and inputs are held between samples.

    Parameters
    ----------
    poles : int, list or dict
        The degree n: one number, one for each input in turn, or one for each by name.
    zeros : int, list or dict, default 0
        The degree m, which is at most n.
    delay : bool, default True
        Whether there is a dead time Td, which need not be whole samples.
    max_delay : float, optional
        The longest dead time to consider. By default, half of the longest experiment.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> model = pid.TransferFunction(poles=1, delay=False).fit(data)
    >>> round(model.parameters["f0"], 2)  # -log(0.8)
    0.22
    """

    poles: Orders
    zeros: Orders = 0
    delay: bool = True
    _: KW_ONLY
    max_delay: float | None = None

    flags: ClassVar[tuple[Flag, ...]] = (
        Flag("poles", "the number of poles", default=2),
        Flag("zeros", "the number of zeros"),
        *DEAD_TIME_FLAGS,
    )

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        return {
            f"{n} poles, {m} zeros": Candidate(cls(n, m, max_delay=hints.longest_delay))
            for n, m in [(2, 1), (1, 0), (2, 0), (3, 1)]
        }

    def __post_init__(self) -> None:
        check_switches(self, "delay")
        if self.max_delay is not None:
            nonnegative("max_delay", self.max_delay)

    def _paths(self, data: Data, output: int) -> list[Path]:
        longest = longest_delay(data, self.max_delay) if self.delay else None
        poles = per_channel("poles", self.poles, data.inputs, "input")
        zeros = per_channel("zeros", self.zeros, data.inputs, "input")
        if any(m > n for n, m in zip(poles, zeros, strict=True)):
            raise SettingError(
                f"zeros is {self.zeros!r} and poles is {self.poles!r}; expected no more zeros "
                "than poles."
            )
        return [
            Continuous(output, i, m + 1, np.ones(at_most("poles", n, HIGHEST_ORDER)), longest)
            for i, (n, m) in enumerate(zip(poles, zeros, strict=True))
        ]

"""Process models: a gain, a few time constants and a dead time from each input to each output."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from priorid.arrays import Tensor
from priorid.checks import nonnegative
from priorid.data import Channels, Data
from priorid.data.whitening import prewhitened
from priorid.errors import DataError
from priorid.families.physical.dead_time import DEAD_TIME_FLAGS, longest_delay
from priorid.families.process.form import Form
from priorid.families.process.grid import Grid
from priorid.families.process.model import FittedProcess
from priorid.pem.losses.base import Horizon
from priorid.pem.options import Options
from priorid.pem.priors.base import Prior
from priorid.pem.search_space import FREE_RUN, Candidate, Hints
from priorid.pem.starts import most_active_part, race, require_separable
from priorid.pem.structure import Flag, Structure

_SEARCHED_ROWS, _STARTS_RACED = 10_000, 6


@dataclass(frozen=True)
class ProcessModel(Structure[FittedProcess], name="process"):
    """A gain, time constants and a dead time, in continuous time.

    Each path from an input to an output has some of the factors of::

        Kp (1 + Tz s) exp(-Td s) / (s (1 + Tp1 s) (1 + Tp2 s) (1 + Tp3 s))

    The default is a first-order lag with a dead time. Times are in the unit of ``data.dt``, and
    inputs are held between samples. No first guess is needed.

    Parameters
    ----------
    poles : int, default 1
        The number of time constants, from 0 to 3.
    zero : bool, default False
        Whether there is a factor 1 + Tz s.
    delay : bool, default True
        Whether there is a dead time Td, which need not be whole samples.
    integrator : bool, default False
        Whether there is a factor 1 / s.
    resonant : bool, default False
        Put 1 + 2 Zeta Tw s + (Tw s)^2 in place of the first two time constants.
    max_delay : float, optional
        The longest dead time to consider. By default, half of the longest experiment.

    Examples
    --------
    >>> t = np.arange(200.0)
    >>> y = 8 * (1 - np.exp(-np.maximum(t - 27, 0) / 25))
    >>> y += np.random.default_rng(0).normal(0, 0.01, 200)
    >>> model = pid.ProcessModel().fit(pid.Data(4.0 * (t >= 20), y, dt=1))
    >>> [round(model.parameters[name], 1) for name in ("Kp", "Tp1", "Td")]
    [2.0, 25.0, 7.0]
    """

    poles: int = 1
    _: KW_ONLY
    zero: bool = False
    delay: bool = True
    integrator: bool = False
    resonant: bool = False
    max_delay: float | None = None

    default_horizon: ClassVar[Horizon] = "simulation"
    flags: ClassVar[tuple[Flag, ...]] = (
        Flag("poles", "the number of time constants, from 0 to 3"),
        Flag("zero", "add a zero", bool),
        Flag("integrator", "add an integrator", bool),
        Flag("resonant", "make the first two poles a complex pair", bool),
        *DEAD_TIME_FLAGS,
    )
    is_linear: ClassVar[bool] = True
    start_cost: ClassVar[int] = 300

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        forms = {"two poles": (2, False), "one pole": (1, False), "two poles and a zero": (2, True)}
        return {
            name: Candidate(cls(poles, zero=zero, max_delay=hints.longest_delay), FREE_RUN)
            for name, (poles, zero) in forms.items()
            if hints.inputs
        }

    def __post_init__(self) -> None:
        self._form()
        if self.max_delay is not None:
            nonnegative("max_delay", self.max_delay)

    def start(self, data: Data, channels: Channels) -> FittedProcess:
        if not channels.inputs:
            raise DataError("The data has no inputs, and a process model needs some.")
        return self._from_grid(data, channels, whiten=False)

    def other_starts(self, data: Data, channels: Channels) -> list[FittedProcess]:
        """The search on prewhitened signals, which neither drift nor feedback misleads."""
        return [self._from_grid(data, channels, whiten=True)]

    def estimated(self, data: Data, priors: tuple[Prior, ...], options: Options) -> FittedProcess:
        require_separable(data, priors)
        return super().estimated(data, priors, options)

    def _from_grid(self, data: Data, channels: Channels, *, whiten: bool) -> FittedProcess:
        longest, form = self.delay * longest_delay(data, self.max_delay), self._form()
        data = most_active_part(data, max(_SEARCHED_ROWS, int(4 * longest)))
        searched = prewhitened(data, channels) if whiten else data
        starts = Grid(form, searched, channels, longest).starts(_STARTS_RACED)
        found = race(
            [self._model(searched, channels, paths, longest) for paths in starts], searched
        )
        found = found.in_usual_form()
        if whiten:
            found = self._model(data, channels, found.paths, longest)
        return found.with_spread_in(data)

    def _form(self) -> Form:
        return Form(self.poles, self.zero, self.delay, self.integrator, self.resonant)

    def _model(
        self, data: Data, channels: Channels, paths: Tensor, longest: float
    ) -> FittedProcess:
        form, (outputs, inputs, _) = self._form(), paths.shape
        scale = np.abs(paths)
        gains = scale[..., 0].max(axis=1)
        gains[gains == 0] = 1.0
        scale[..., 0] = gains[:, None]
        if form.delay:  # A dead time matters beside the lags, however long it is itself.
            scale[..., -1] = np.maximum(scale[..., 1], 1.0) if form.poles else 1.0
        constants = np.zeros(outputs)
        if form.integrator:  # The drift starts as the mean slope.
            changes = np.vstack([np.diff(part.y, axis=0) for part in data.experiments])
            constants = np.nansum(changes, axis=0) / len(data) / channels.y.std
        scale = np.append(scale, gains if form.integrator else np.ones(outputs))
        states = outputs * (inputs * form.poles + form.integrator)
        return FittedProcess(
            channels,
            form,
            scale,
            longest,
            theta=np.append(paths, constants) / scale,
            state_guess=np.zeros(states),
            state_spread=np.ones(states),
            observer_gain=np.zeros((states, outputs)),
        )

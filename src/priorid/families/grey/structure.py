"""The structure that the user's own equations define."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from inspect import signature
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.checks import whole_number
from priorid.data import Channels, Data
from priorid.errors import DataError, DivergenceError, SettingError
from priorid.families.grey.model import GreyBoxModel, Method
from priorid.pem.disturbance.fits import estimated
from priorid.pem.losses.base import Horizon
from priorid.pem.options import Options
from priorid.pem.parameters import listing, position
from priorid.pem.priors.base import Prior, Range, as_range, check_switches, finite_number
from priorid.pem.starts import most_active_part
from priorid.pem.structure import Structure

if TYPE_CHECKING:
    from priorid.families.grey.integrators import Integrators

_CHECKED_POINTS = 12
_SUBSTEPS = (1, 2, 4, 8, 16, 32, 64)
_ROSENBROCK_COST = 12  # In Runge-Kutta steps. High, since its graph is also slow to make.
# Halving the step may change the mean squared error by this share: of a guess, and of a fit.
_ROUGH, _FINE = 2e-2, 1e-3
_SHORT_RUN, _SHORT_RECORD = 25, 250


class _Unknowns(NamedTuple):
    guess: Vector
    scale: Vector
    limits: Matrix


class IntegrationWarning(UserWarning):
    """The finest automatic time step still leaves an error that matters to the fit."""


@dataclass(frozen=True)
class GreyBox(Structure[GreyBoxModel]):
    """Your own differential or difference equations, with named parameters to estimate.

    Fitting needs CasADi, which the ``export`` extra installs. The function is called once with
    symbols, so it must use NumPy's functions and cannot branch on its arguments.

    Parameters
    ----------
    equations : callable
        ``equations(x, u, p)`` returns a pair: dx/dt (or the next x), and the outputs. The arguments
        give their entries by name, ``x.level`` or ``u["pump speed"]``, or by position. Each result
        is a list, a dict by name, or a lone value. Inputs are held between samples.
    states : dict of str to float
        A guess for each state. The states at the start of each experiment are estimated.
    parameters : dict of str to float
        A guess for each parameter. It also tells its rough size, so zero is a poor guess.
    bounds : dict of str to (low, high), optional
        None is an open end. A parameter is estimated within its bounds, and a state stops at them,
        as the level in a tank does.
    continuous : bool, default True
        False for difference equations.
    stiff : bool, optional
        True for a Rosenbrock integrator, and False for Runge-Kutta. By default, the cheapest whose
        error does not matter to the fit.
    substeps : int, optional
        The integrator's steps in each sample. By default they are chosen in the same way.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> def lag(x, u, p):
    ...     return (p.gain * u[0] - x.level) / p.tau, x.level
    >>> box = pid.GreyBox(lag, states={"level": 1}, parameters={"gain": 1, "tau": 3})
    >>> model = box.fit(pid.Data(data.u, data.y, dt=1))
    >>> round(model.parameters["gain"], 1), round(model.parameters["tau"], 1)
    (2.0, 4.5)
    """

    equations: Callable[[Any, Any, Any], Any]
    states: Mapping[str, float]
    parameters: Mapping[str, float]
    _: KW_ONLY
    bounds: Mapping[str, Range] = field(default_factory=dict)
    continuous: bool = True
    stiff: bool | None = None
    substeps: int | None = None

    default_horizon: ClassVar[Horizon] = "simulation"

    def __post_init__(self) -> None:
        if not callable(self.equations):
            raise SettingError(
                f"equations is {self.equations!r}; expected a function of (x, u, p)."
            )
        for noun, guesses in ("states", self.states), ("parameters", self.parameters):
            if not (
                isinstance(guesses, Mapping)
                and guesses
                and all(isinstance(n, str) for n in guesses)
            ):
                raise SettingError(f"{noun} is {guesses!r}; expected a dict of names and guesses.")
        if shared := [name for name in self.states if name in self.parameters]:
            raise SettingError(f"{listing(shared)} names both a state and a parameter. Rename one.")
        if not isinstance(self.bounds, Mapping):
            raise SettingError(f"bounds is {self.bounds!r}; expected a dict of names and ranges.")
        for name in self.bounds:
            position(name, [*self.parameters, *self.states], "name")
        self._unknowns(self.states)
        self._unknowns(self.parameters)
        try:
            signature(self.equations).bind("x", "u", "p")
        except TypeError as error:
            raise SettingError(
                f"equations must be a function of (x, u, p), with no time among them: {error}."
            ) from error
        if self.substeps is not None:
            whole_number("substeps", self.substeps, 1)
        check_switches(self, "continuous", *["stiff"] * (self.stiff is not None))
        if not self.continuous and (self.stiff or self.substeps):
            raise SettingError("stiff and substeps are for differential equations; leave them out.")

    def start(self, data: Data, channels: Channels) -> GreyBoxModel:
        return self._started(data, channels)[0]

    def estimated(self, data: Data, priors: tuple[Prior, ...], options: Options) -> GreyBoxModel:
        """Fit as any structure does, and again with finer steps for as long as that matters."""
        model, integrators = self._started(data, Channels.of(data))

        def start(data: Data, channels: Channels) -> GreyBoxModel:
            return replace(model, channels=channels, disturbance=None)

        while True:
            model = estimated(start, self.other_starts, data, priors, options)
            horizon = _SHORT_RUN if model.disturbance else options.horizon
            chosen, error = integrators.cheapest(model, data, horizon, _FINE)
            if chosen is model or math.isinf(error):
                break
            model = chosen
        if error > _FINE:
            warnings.warn(
                f"With {model.substeps} steps a sample, halving the step still changes the mean "
                f"squared error by {error:.2%}. Smooth any jump in the equations, as np.tanh(v / "
                "small) does for np.sign(v), or set more substeps.",
                IntegrationWarning,
                stacklevel=3,
            )
        return model

    def _started(self, data: Data, channels: Channels) -> tuple[GreyBoxModel, "Integrators"]:
        from priorid.families.grey.integrators import Integrators
        from priorid.families.grey.tracing import Equations

        if self.continuous and channels.dt is None:
            raise DataError(
                "The data has no sample time, and differential equations need one. Give dt, in "
                "the equations' unit of time."
            )
        states, parameters = self._unknowns(self.states), self._unknowns(self.parameters)
        short = most_active_part(data, _SHORT_RECORD)
        names = tuple(self.states), channels.inputs, tuple(self.parameters), channels.outputs
        points = _points_near(states, short.stacked()[0], parameters)
        equations = Equations(self.equations, *names).traced(points)
        integrators = Integrators(equations, states.limits, states.scale, self._choices())
        model = GreyBoxModel(
            channels,
            tuple(self.states),
            tuple(self.parameters),
            parameters.scale,
            parameters.limits,
            **integrators.fields(integrators.choices[0]),
            theta=parameters.guess / parameters.scale,
            state_guess=states.guess,
            state_spread=states.scale,
            observer_gain=np.zeros((len(self.states), len(channels.outputs))),
        )
        model, error = integrators.cheapest(model, short, _SHORT_RUN, _ROUGH)
        if math.isinf(error):
            raise DivergenceError(
                f"With the guessed parameters, the equations run away or leave their domain within "
                f"{_SHORT_RUN} samples. Check the guesses, their signs and the unit of time, and "
                "give bounds to states that go under a root or a logarithm."
            )
        return model.with_spread_in(data), integrators

    def _choices(self) -> list[tuple[Method, int]]:
        """The methods and substeps that the settings allow, from the cheapest on."""
        if not self.continuous:
            return [("discrete", 1)]
        costs: dict[Method, int] = {"runge-kutta": 1, "rosenbrock": _ROSENBROCK_COST}
        methods = [
            m for m in costs if self.stiff is None or bool(self.stiff) == (m == "rosenbrock")
        ]
        choices = product(methods, [self.substeps] if self.substeps else _SUBSTEPS)
        return sorted(choices, key=lambda choice: costs[choice[0]] * choice[1])

    def _unknowns(self, guesses: Mapping[str, float]) -> _Unknowns:
        rows = []
        for name, guess in guesses.items():
            guess = finite_number(f"The guess for {name!r}", guess)
            low, high = as_range(f"The range of {name!r}", self.bounds.get(name, (None, None)))
            if not low <= guess <= high:
                raise SettingError(
                    f"The guess for {name!r} is {guess:g}, outside its bounds, {low:g} to {high:g}."
                )
            width = high - low if 0 < high - low < math.inf else 1.0
            rows.append((guess, abs(guess) or width, low, high))
        table = np.array(rows)
        return _Unknowns(table[:, 0], table[:, 1], table[:, 2:])


def _points_near(states: _Unknowns, u: Matrix, parameters: _Unknowns) -> Matrix:
    """Rows of (state, input, parameters): the guesses, and then some about them."""
    rng, rows = np.random.default_rng(0), np.linspace(0, len(u) - 1, _CHECKED_POINTS).astype(int)
    reach = np.linspace(0, 2, _CHECKED_POINTS)[:, None]
    x, p = (
        np.clip(guess + reach * scale * rng.uniform(-1, 1, (rows.size, guess.size)), *limits.T)
        for guess, scale, limits in (states, parameters)
    )
    return np.hstack([x, u[rows], p])

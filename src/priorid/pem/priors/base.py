"""What a prior is, and the two things that it can become once it meets a structure."""

import copy
import dataclasses
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Vector
from priorid.checks import nonnegative
from priorid.data import Data
from priorid.errors import SettingError
from priorid.pem.parametrised import Parametrised
from priorid.pem.qp import Rows
from priorid.pem.quadratic import Quadratic

Range: TypeAlias = tuple[float | None, float | None]


@dataclass(frozen=True)
class Penalty:
    """gamma Omega(theta). ``weight`` is gamma, or None if FPECR is to choose it."""

    label: str
    weight: float | None
    quadratic: Callable[[Any], Quadratic]
    """The Gauss-Newton model of Omega at a model."""
    is_quadratic: bool = False
    note: str = ""
    least_weight: float = 0.0
    """The least that FPECR may choose, in units of FPECR / N."""

    def expanded_once(self, model: Parametrised) -> "Penalty":
        """This penalty, which must be quadratic in theta, without the cost of evaluating it."""
        omega, theta = self.quadratic(model), model.theta
        return dataclasses.replace(
            self, quadratic=lambda other: omega.shifted(other.theta - theta), is_quadratic=True
        )

    def for_plant_of(self, model: Any) -> "Penalty":
        """This penalty on a plant, for models like ``model`` whose theta goes on beyond its."""
        extra = model.theta.size - model.plant.theta.size

        def quadratic(model: Any) -> Quadratic:
            value, gradient, hessian = self.quadratic(model.plant)
            return Quadratic(value, np.pad(gradient, (0, extra)), np.pad(hessian, (0, extra)))

        return dataclasses.replace(self, quadratic=quadratic)

    @classmethod
    def on_theta(
        cls, label: str, weight: float | None, matrix: NDArray[Any], target: Vector | None = None
    ) -> "Penalty":
        """Omega = |matrix theta - target|^2."""
        hessian = matrix.T @ matrix

        def quadratic(model: Parametrised) -> Quadratic:
            residuals = matrix @ model.theta - (0.0 if target is None else target)
            return Quadratic(float(residuals @ residuals), residuals @ matrix, hessian)

        return cls(label, weight, quadratic, is_quadratic=True)


@dataclass(frozen=True)
class Constraint:
    """G(theta) = 0 and K(theta) <= 0. ``note`` says so if that is less than the prior promises."""

    label: str
    rows: Callable[[Any], Rows]
    """The linearisation at a model."""
    is_linear: bool = False
    note: str = ""

    def for_plant_of(self, model: Any) -> "Constraint":
        """This constraint on a plant, for models like ``model`` whose theta goes on beyond its."""
        extra = model.theta.size - model.plant.theta.size

        def rows(model: Any) -> Rows:
            own = self.rows(model.plant)
            added = np.zeros((len(own.jacobian), extra))
            return own._replace(jacobian=np.hstack([own.jacobian, added]))

        return dataclasses.replace(self, rows=rows)

    @classmethod
    def on_theta(cls, label: str, at_zero: Rows, note: str = "") -> "Constraint":
        """A constraint that is linear in theta, from its rows at theta = 0."""
        return cls(label, lambda model: at_zero.shifted(model.theta), True, note)


@dataclass(frozen=True)
class Prior(ABC):
    """Something that the user knows about the plant. A subclass supplies :meth:`bind`."""

    @abstractmethod
    def bind(self, model: Any, data: Data) -> Penalty | Constraint:
        """What this knowledge means for the structure of ``model``, about to be fit to ``data``."""

    def continued(self, model: Any, data: Data) -> Any:
        """The fitted ``model``, with what this knowledge says of it outside ``data``."""
        return model

    def refuse(self, model: Parametrised, needs: str) -> NoReturn:
        """Tell the user that this prior has no meaning for the structure."""
        raise SettingError(
            f"{type(self).__name__} has no meaning for this {model.title} model: it needs {needs}."
        )

    def __str__(self) -> str:
        return call_text(self)


@dataclass(frozen=True)
class WeightedPrior(Prior):
    """A penalty that needs no more than its ``weight``. FPECR chooses one that is left open."""

    weight: float | None = None

    def __post_init__(self) -> None:
        check_weight(self.weight)


@dataclass(frozen=True, kw_only=True)
class Measurement(Prior):
    """Data of another kind: exact by default, and a penalty with ``soft=True`` or a ``weight``."""

    soft: bool = False
    weight: float | None = None

    def __post_init__(self) -> None:
        check_switches(self, "soft")
        check_weight(self.weight)

    @property
    def is_soft(self) -> bool:
        """Whether the data is a penalty."""
        return self.soft or self.weight is not None

    def term(self, rows: Callable[[Any], Rows], *, is_linear: bool = False) -> Penalty | Constraint:
        """The constraint on ``rows``, or the penalty on the mean of their squares."""
        if not self.is_soft:
            return Constraint(str(self), rows, is_linear)

        def quadratic(model: Parametrised) -> Quadratic:
            values, jacobian, *_ = rows(model)
            return Quadratic.of_squares(values / len(values) ** 0.5, jacobian / len(values) ** 0.5)

        return Penalty(str(self), self.weight, quadratic, is_linear)


def as_priors(priors: Iterable[Prior] | Prior | None) -> tuple[Prior, ...]:
    """The user's priors as a tuple. Refuses anything else among them."""
    if priors is None:
        return ()
    given = (
        tuple(priors) if isinstance(priors, Iterable) and not isinstance(priors, str) else (priors,)
    )
    for prior in given:
        if not isinstance(prior, Prior):
            raise SettingError(
                f"priors holds {prior!r}; expected priors such as Stable() or Ridge(0.1)."
            )
    return tuple(map(_detached, given))


def _detached(prior: Prior) -> Prior:
    """A copy that later changes to the caller's dicts, lists and arrays do not reach."""
    detached = copy.copy(prior)
    for name, value in vars(prior).items():
        if isinstance(value, dict | list | tuple | np.ndarray):
            object.__setattr__(detached, name, copy.deepcopy(value))
    return detached


def check_weight(weight: float | None) -> None:
    """Refuse a penalty weight that is neither open nor a number of at least zero."""
    if weight is not None:
        nonnegative("The penalty's weight", weight)


def check_switches(settings: object, *names: str) -> None:
    """Refuse a setting among ``names`` that is not True or False. Any text would pass for True."""
    for name in names:
        value = getattr(settings, name)
        if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            raise SettingError(f"{name} is {value!r}; expected True or False.")


def finite_number(name: str, value: object) -> float:
    """``value`` as a float, if it is a finite number."""
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise SettingError(f"{name} is {value!r}; expected a finite number.")
    return float(value)


def as_range(name: str, value: float | Range) -> tuple[float, float]:
    """The ends of a range, infinite where they were None. A number is a range of no width."""
    if not isinstance(value, tuple | list | np.ndarray):
        return (finite_number(name, value),) * 2
    if np.shape(np.array(value, dtype=object)) == (2,):
        low, high = (
            -np.inf if value[0] is None else value[0],
            np.inf if value[1] is None else value[1],
        )
        if isinstance(low, Real) and isinstance(high, Real) and -np.inf < high >= low < np.inf:
            return float(low), float(high)
    raise SettingError(
        f"{name} is {value!r}; expected (low, high) with low <= high. None leaves an end open."
    )


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 80

    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, np.ndarray | np.generic):
            x = x.tolist()
        if callable(x):
            return getattr(x, "__name__", "function")
        if hasattr(x, "summary"):
            return f"<{getattr(x, 'title', type(x).__name__)}>"
        return f"{x:.6g}" if isinstance(x, float | complex) else super().repr1(x, level)


def call_text(settings: Any) -> str:
    """A dataclass as the call that makes it, in short, without the defaults."""
    shown = []
    for field in sorted(dataclasses.fields(settings), key=lambda field: field.kw_only is True):
        text = _Brief().repr(getattr(settings, field.name))
        is_required = field.default is dataclasses.MISSING
        if is_required or text != _Brief().repr(field.default):
            is_positional = field.metadata.get("positional", is_required and not field.kw_only)
            shown.append(text if is_positional else f"{field.name}={text}")
    return f"{type(settings).__name__}({', '.join(shown)})"

"""The settings of DWO, and the part of a function class that they state for each output."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector, frozen
from priorid.checks import nonnegative, whole_number
from priorid.data import Orders
from priorid.data.signals import positions
from priorid.dwo.function_class import FunctionClass, as_metric
from priorid.errors import SettingError
from priorid.model import Model

PerOutput: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | None
Anchor: TypeAlias = Literal["auto", "linear", "zero"] | Model | None
Corrects: TypeAlias = Literal["auto", "run", "predictor"]


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of :class:`DWO`, checked."""

    na: Orders | None = None
    nb: Orders | None = None
    nk: Orders | None = None
    _: KW_ONLY
    max_history: int | None = None
    Q: PerOutput = None
    sigma: PerOutput = None
    Ce: PerOutput = 0.0
    anchor: Anchor = "auto"
    corrects: Corrects = "auto"
    delta: PerOutput = None
    Delta: PerOutput = None
    R: PerOutput = None
    a: PerOutput = None
    b: PerOutput = None
    basis: Callable[[Matrix], Matrix] | None = None

    def __post_init__(self) -> None:
        if self.max_history is not None:
            whole_number("max_history", self.max_history, 1)
        for name, value in ("Q", self.Q), ("sigma", self.sigma):
            if isinstance(value, str) and value != "local":
                raise SettingError(f'{name} is {value!r}; expected numbers, "local" or None.')
        if self.basis is not None and (not callable(self.basis) or self.has_local_Q):
            raise SettingError("basis must be a function of phi, and does not go with a local Q.")
        self._check_anchor()

    @property
    def has_local_Q(self) -> bool:
        """Whether Q is estimated at each target."""
        return isinstance(self.Q, str) and self.Q == "local"

    @property
    def has_local_sigma(self) -> bool:
        """Whether sigma is."""
        return isinstance(self.sigma, str) and self.sigma == "local"

    @property
    def is_plain(self) -> bool:
        """Whether there are no bounds on value and gradient."""
        return self.anchor is None or self.basis is not None

    @property
    def needs_lags(self) -> bool:
        """Whether a setting only makes sense for one number of regressors."""
        values = [
            own
            for value in (self.Q, self.R, self.b)
            for own in (value.values() if isinstance(value, Mapping) else [value])
        ]
        return self.basis is not None or any(
            np.iterable(v) and not isinstance(v, str) for v in values
        )

    @property
    def searches_anchor(self) -> bool:
        """Whether the anchor is to come from the data."""
        centred = self.a is not None or self.b is not None
        return self.anchor in ("auto", "linear") and not (centred or self.is_plain)

    @property
    def is_self_tuning(self) -> bool:
        """Whether the lags, the anchor and the whole function class are left to the data."""
        given = self.na, self.nb, self.nk, self.Q, self.sigma, self.delta, self.Delta, self.R
        is_undisturbed = isinstance(self.Ce, Real) and not self.Ce
        return self.searches_anchor and is_undisturbed and all(value is None for value in given)

    def _check_anchor(self) -> None:
        anchor = self.anchor
        if not isinstance(anchor, Model) and anchor not in ("auto", "linear", "zero", None):
            raise SettingError(
                f'anchor is {anchor!r}; expected a fitted model, "auto", "linear", "zero" or None.'
            )
        if self.corrects not in get_args(Corrects):
            raise SettingError(
                f"corrects is {self.corrects!r}; expected one of {get_args(Corrects)}."
            )
        if self.corrects != "auto" and not isinstance(anchor, Model):
            raise SettingError(
                f"corrects is {self.corrects!r}, and anchor is {anchor!r}; expected a fitted model "
                "as the anchor. Give one, or leave corrects out."
            )
        bounds = [name for name in ("delta", "Delta", "R", "a", "b") if self._states(name)]
        if bounds and self.is_plain:
            cause = "anchor=None" if self.basis is None else "A basis"
            raise SettingError(
                f"{cause} has no bounds on value or gradient, so it takes no {bounds[0]}. For "
                'bounds about zero or about a and b, use anchor="zero" and no basis.'
            )
        if {"a", "b"} & set(bounds) and anchor not in ("auto", "zero"):
            raise SettingError("a and b take the place of an anchor: give them or it, not both.")

    def _states(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and not np.array_equal(value, math.inf)


@dataclass(frozen=True, eq=False)
class Stated:
    """The fields of :class:`FunctionClass` for one output. None leaves one to the data."""

    Q: Matrix | None
    sigma: float | None
    Ce: float
    delta: float | None
    Delta: float | None
    R: Matrix | None
    a: float
    b: Vector

    @classmethod
    def of(
        cls, settings: Settings, outputs: tuple[str, ...], j: int, regressors: Sequence[str]
    ) -> "Stated":
        """What ``settings`` say of output ``j``."""
        size = len(regressors)

        def own(name: str, one_each: bool = False) -> Any:
            value = getattr(settings, name)
            if isinstance(value, Mapping):
                positions(list(value), outputs, "output")
                return by_labels(value.get(outputs[j]), regressors)
            value = by_labels(value, outputs if one_each else regressors)
            if one_each and np.ndim(value) == 1:
                if len(value) != len(outputs):
                    raise SettingError(
                        f"{name} has {len(value)} values; expected one, or one for each output: "
                        f"{list(outputs)}."
                    )
                return value[j]
            return value

        def size_of(name: str, infinite: bool = False) -> float | None:
            value = own(name, one_each=True)
            return None if value is None else nonnegative(name, value, infinite=infinite)

        Q, R, a, b = own("Q"), own("R"), own("a", one_each=True), own("b")
        delta, Delta = size_of("delta", infinite=True), size_of("Delta", infinite=True)
        if settings.is_plain:
            delta = Delta = math.inf
        if Q is None and settings.basis is not None:
            Q = 0.0
        if R is None and Delta is not None:
            R = 1.0
        return cls(
            None if Q is None or settings.has_local_Q else as_metric("Q", Q, size, singular=True),
            None if settings.has_local_sigma else size_of("sigma"),
            size_of("Ce") or 0.0,
            delta,
            Delta,
            None if R is None else as_metric("R", R, size, singular=False),
            float(_finite("a", a, 1)[0]),
            _finite("b", b, size),
        )

    @property
    def open(self) -> tuple[str, ...]:
        """The names of what must come from the data."""
        return tuple(field.name for field in fields(self) if getattr(self, field.name) is None)

    def completed(self, **values: Any) -> FunctionClass:
        """The class with ``values`` in the places that are open."""
        stated = {name: value for name, value in vars(self).items() if value is not None}
        return FunctionClass(**(values | stated))


def by_labels(value: Any, names: Sequence[str]) -> Any:
    """A Series or a square DataFrame as an array, in the order of ``names`` if it has labels."""
    if not hasattr(value, "axes"):
        return value
    if all(isinstance(label, str) for axis in value.axes for label in axis):
        orders = [positions(names, list(axis), "label") for axis in value.axes]
        return value.to_numpy()[np.ix_(*orders)]
    return value.to_numpy()


def _finite(name: str, value: Any, size: int) -> Vector:
    try:
        values = frozen(np.broadcast_to(0.0 if value is None else value, size))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        expected = "a finite number" + (f", or one for each of {size} regressors" * (size > 1))
        raise SettingError(f"{name} is {value!r}; expected {expected}.")
    return values

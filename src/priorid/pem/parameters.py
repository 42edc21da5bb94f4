"""Parameters as the user knows them: by name, in the data's own units."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.errors import SettingError

_MOST_LISTED = 12


class ParameterMap(NamedTuple):
    """The user's parameters are ``offset + matrix @ theta``. There may be more of them."""

    names: tuple[str, ...]
    matrix: Matrix
    offset: Vector

    def values(self, theta: Vector) -> Vector:
        """The parameters at ``theta``."""
        return self.offset + self.matrix @ theta

    def matching(self, pattern: str) -> list[int]:
        """The parameters that ``pattern`` names. ``...`` in it stands for any text."""
        head, wild, tail = pattern.partition("...")
        found = [
            index
            for index, name in enumerate(self.names)
            if wild and name.startswith(head) and name[len(head) :].endswith(tail)
        ]
        return found or [position(pattern, self.names)]


class UnknownName(SettingError, KeyError):
    """A name that is not among a model's parameters or regressors."""

    __str__ = SettingError.__str__  # KeyError would put the message in quotes.


class Parameters(Mapping[str, float]):
    """Numbers by parameter name."""

    def __init__(self, names: Sequence[str], values: Vector) -> None:
        self._values: dict[str, float] = dict(zip(names, values.tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        if name not in self._values:
            position(name, list(self._values))
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def prefixes(channels: Sequence[str]) -> list[str]:
    """What tells the parameters of these channels apart. A lone channel needs nothing."""
    return [f"{name}: " for name in channels] if len(channels) > 1 else [""]


class Covariance(np.ndarray):
    """A square array that can also be read by a pair of parameter names."""

    names: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str], matrix: Matrix) -> "Covariance":
        covariance = matrix.view(cls)
        covariance.names = names
        return covariance

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        places = tuple(position(k, self.names) if isinstance(k, str) else k for k in keys)
        return np.asarray(self)[places]


def position(name: str, names: Sequence[str], noun: str = "parameter") -> int:
    """Where ``name`` stands in ``names``."""
    if name in names:
        return names.index(name)
    near = [known for known in names if known.endswith(f": {name}")][:5]
    near = near or get_close_matches(str(name), names, n=5, cutoff=0.5)
    hint = f"The nearest are {listing(near)}" if near else f"The {noun}s are {listing(names)}"
    raise UnknownName(f"There is no {noun} {name!r}. {hint}.")


def listing(names: Sequence[str], *, quoted: bool = True) -> str:
    """Names in a row, cut short if there are many."""
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr if quoted else str, names[:_MOST_LISTED])) + more

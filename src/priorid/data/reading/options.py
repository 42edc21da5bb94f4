"""What a user can say about a file that the file does not say itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from priorid.checks import nonnegative
from priorid.errors import SettingError

Key: TypeAlias = str | int
"""The name of a column or sheet, or its number counted from 1."""
Keys: TypeAlias = Key | Sequence[Key] | None
Markers: TypeAlias = str | float | Sequence[str | float]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]


@dataclass(frozen=True)
class Options:
    """How to read a file. :func:`read` describes each field."""

    dt: float | None = None
    time: Key | None = None
    missing: Markers = ()
    resample: float | None = None
    sheet: Key | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", tuple(listed(self.missing)))
        for name, step in ("dt", self.dt), ("resample", self.resample):
            if step is not None:
                nonnegative(name, step, zero=False)
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise SettingError(f"date_order is {self.date_order!r}; expected dmy, mdy or ymd.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"decimal is {self.decimal!r}; expected '.' or ','.")

    @classmethod
    def named_in(cls, message: str) -> list[str]:
        """The options that an error or a note of the reader offers as its remedy."""
        return [each.name for each in fields(cls) if re.search(rf"\b{each.name}=", message)]

    @property
    def ignores_time(self) -> bool:
        """Whether the rows are to be taken as evenly spaced, whatever their times."""
        return str(self.time).lower() == "none" and self.time is not None

    @property
    def markers(self) -> list[str]:
        """What stands for a missing value, as text in lower case."""
        return [str(marker).strip().lower() for marker in listed(self.missing)]


def listed(choice: Keys | Markers) -> list[Any]:
    """None, one value or several, as a list."""
    return [] if choice is None else np.array(choice, dtype=object, ndmin=1).tolist()

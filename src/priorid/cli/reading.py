"""The flags on how to read a file, which every command shares."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from priorid.errors import DataError, SettingError

if TYPE_CHECKING:
    from priorid.data import Data
    from priorid.data.reading import Log
    from priorid.model import Model


@Parameter(name="*", group="Reading", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read and prepare a file.

    Parameters
    ----------
    setpoint
        A column that holds the set point of a controller in the loop. May be repeated.
    dt
        The sample time, where the file does not give it.
    time
        The time column, or "none" to take the rows as evenly spaced.
    missing
        A number or word that stands for a missing value. May be repeated.
    sheet
        The sheet of a workbook, by name or number.
    date_order
        The order of day, month and year in dates such as 01/02/03.
    decimal
        The decimal mark in numbers such as 1,500.
    encoding
        The encoding of text that is neither Unicode nor Western European, such as cp1251.
    resample
        Interpolate to this sample time. The rows need not be evenly spaced.
    interpolate
        Draw straight lines through holes of up to this many missing samples.
    cut
        Keep samples START:STOP of each experiment, counted from 0, such as 100: or :-50.
    decimate
        Keep every n-th sample, after a low-pass filter.
    detrend
        Remove each channel's mean or straight line.
    """

    setpoint: tuple[str, ...] = ()
    dt: float | None = None
    time: str | None = None
    missing: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    sheet: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    resample: float | None = None
    interpolate: int | None = None
    cut: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    decimate: int = 1
    detrend: Literal["mean", "linear"] | None = None

    def data(
        self, files: Sequence[Path], inputs: Sequence[str] | None, outputs: Sequence[str] | None
    ) -> "Data":
        """The experiments in ``files``. What was done to them is in the result's ``notes``."""
        from priorid.data import Data

        first = self.log(files[0], inputs, outputs).data
        return Data.concat([first, *(self.like(first, file) for file in files[1:])])

    def like(self, other: "Data", file: Path) -> "Data":
        """The channels of ``other`` in ``file``, which must have the same sample time."""
        data = self.log(file, other.inputs, other.outputs).data
        try:
            return data.matched(other.inputs, other.outputs, other.dt)
        except DataError as error:
            raise DataError(f"{file}: {error}") from None

    def log(
        self,
        file: Path,
        inputs: Sequence[str] | None,
        outputs: Sequence[str] | None,
        *,
        optional_outputs: bool = False,
        survey: bool = False,
    ) -> "Log":
        """One file, with the way back to its rows. See :func:`priorid.data.reading.read_log`."""
        from priorid.data.reading import Options, read_log

        span = re.fullmatch(r"(-?\d+)?:(-?\d+)?", self.cut or ":")
        if not span:
            raise SettingError(f"--cut is {self.cut!r}; expected START:STOP, such as 100:5000.")
        options = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        log = read_log(
            file,
            inputs,
            outputs,
            options,
            setpoints=self.setpoint,
            optional_outputs=optional_outputs,
            survey=survey,
        )
        if self.interpolate is not None:
            log = replace(log, data=log.data.interpolate(self.interpolate))
        if self.cut or self.decimate != 1:
            start, stop = (None if end is None else int(end) for end in span.groups())
            log = log.thinned(start, stop, self.decimate)
        if self.detrend:
            log = replace(log, data=log.data.detrend(int(self.detrend == "linear")))
        return log

    def reminders(self) -> list[str]:
        """What to repeat on later logs, since a model does not remember how its data was made."""
        names = "dt", "time", "resample", "decimate", "detrend"
        steps = {name: getattr(self, name) for name in names}
        flags = [
            f"--{n} {shlex.quote(str(v))}" for n, v in steps.items() if v != getattr(Reading, n)
        ]
        return [f"Read later logs for this model with {' '.join(flags)} too."] if flags else []


def in_channels_of(model: "Model", data: "Data") -> "Data":
    """``data`` under the model's names, column by column."""
    from priorid.data import Data

    for flag, found, wanted in (
        ("-u", data.inputs, model.inputs),
        ("-y", data.outputs, model.outputs),
    ):
        if found and len(found) != len(wanted):
            raise SettingError(
                f"{flag} names {list(found)}; expected one for each of {list(wanted)}."
            )
        if any(name in wanted and name != own for name, own in zip(found, wanted, strict=False)):
            raise SettingError(
                f"{flag} names {list(found)}, which would swap the model's {list(wanted)}. Give "
                "them in that order."
            )
    notes, outputs = data.notes, model.outputs if data.outputs else ()
    if (found := data.inputs + data.outputs) != model.inputs + outputs:
        notes += (f"The columns {list(found)} stand for {list(model.inputs + outputs)}.",)
    if not outputs:
        notes += (f"The log has no column {model.outputs[0]!r} to score on. Name one with -y.",)
    for name, own in zip(found, model.inputs + outputs, strict=False):
        unit, fitted = data.units.get(name), model.channels.units.get(own)
        if unit and fitted and unit != fitted:
            notes += (
                f"{name!r} is in {unit}, and the model's in {fitted}. Nothing was converted.",
            )
    u, y, r = map(list, zip(*((e.u, e.y, e.r) for e in data.experiments), strict=True))
    return Data(
        u, y, data.dt, inputs=model.inputs, outputs=outputs, r=r, setpoints=data.setpoints
    ).noted(notes)

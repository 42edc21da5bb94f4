"""The headline of a printed model: its step responses in numbers, and the findings in words."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from priorid.data.signals import with_units
from priorid.model.plausible import LEVEL
from priorid.model.protocol import StateMachine
from priorid.model.step_info import INTEGRATES, SETTLES, UNDECIDED, UNSTABLE, StepInfo
from priorid.summary import Headline, Table

_NUMBERS = "gain", "slope", "settling_time", "dead_time", "doubling_time"
_MOST_NAMES = 8


def headline(model: StateMachine, step_info: Callable[[], StepInfo]) -> Headline:
    """The headline of the model's summary. Whatever goes wrong in it becomes a finding."""
    if not model.inputs:
        return Headline(findings=model.findings)
    try:
        info = step_info()
        return Headline(_table(info), (*_findings(info), *model.findings), _records(info))
    except Exception as error:  # A model may call the user's own functions.
        return Headline(
            findings=(*model.findings, f"The step response could not be found. {error}")
        )


def _table(info: StepInfo) -> Table:
    """A row for each output and input."""
    channels, rows = info.channels, []
    outputs, inputs = (with_units(n, channels.units) for n in (channels.outputs, channels.inputs))
    for (j, i), behaviour in np.ndenumerate(info.behaviour):
        gain, slope, settling, dead, _ = (
            [float(end[j, i]) for end in getattr(info, name)] for name in _NUMBERS
        )
        size, time = _text(info, *gain), _text(info, *settling)
        if behaviour == INTEGRATES:
            unit = "sample" if channels.dt is None else "unit of time"
            size, time = f"integrates: {_text(info, *slope)} per {unit}", "never"
        elif behaviour == UNSTABLE:
            way = ": runs up" if gain[1] > 0 else ": runs down" if gain[2] < 0 else ""
            size, time = f"unstable{way}", "never"
        elif behaviour != SETTLES:
            time = "never" if math.isinf(settling[1]) else f"{_rounded(settling[1])} or more"
            size = size if info.has_intervals and time != "never" else "none"
        rows.append((outputs[j], inputs[i], size, time, _text(info, *dead)))

    title = "A small step from the mean input" + "s" * (len(channels.inputs) > 1)
    title += f", with {LEVEL:.0%} intervals" * info.has_intervals
    title += " (times in samples)" * (channels.dt is None)
    return Table(title, ("output", "input", "gain", "settling time", "dead time"), tuple(rows))


def _findings(info: StepInfo) -> list[str]:
    findings, inputs = [], list(map(repr, info.channels.inputs))
    for j, output in enumerate(map(repr, info.channels.outputs)):
        if (is_unstable := info.behaviour[j] == UNSTABLE).any():
            time = _text(info, *(float(end[j, is_unstable.argmax()]) for end in info.doubling_time))
            findings.append(
                f"Unstable: without a controller, a deviation of {output} doubles in {time}."
            )
        if ((info.behaviour[j] == UNDECIDED) & np.isfinite(info.settling_time.lower[j])).any():
            findings.append(
                f"The data does not show that {output} settles, so its gain is open. Log a step "
                "until the output rests."
            )
        if names := list(compress(inputs, info.has_uncertain_sign[j])):
            more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
            findings.append(
                f"Uncertain sign: the data does not show whether {output} rises or falls "
                f"with {', '.join(names[:_MOST_NAMES])}{more}."
            )
    return findings


def _records(info: StepInfo) -> tuple[dict[str, Any], ...]:
    """The table for programs: in full precision, and with None for what is not finite."""
    records = []
    for (j, i), behaviour in np.ndenumerate(info.behaviour):
        record: dict[str, Any] = {
            "output": info.channels.outputs[j],
            "input": info.channels.inputs[i],
            "behaviour": str(behaviour),
        }
        for name in _NUMBERS:
            numbers = (float(end[j, i]) for end in getattr(info, name))
            value, *limits = (number if math.isfinite(number) else None for number in numbers)
            record[name] = {"value": value, "interval": limits if info.has_intervals else None}
        records.append(record)
    return tuple(records)


def _text(info: StepInfo, value: float, lower: float, upper: float) -> str:
    """A value and its interval, with the digits that tell the ends apart."""
    if not info.has_intervals or lower == upper:
        return _rounded(value, 4) if math.isfinite(value) else "none"
    if not math.isfinite(value):
        is_open = math.isinf(upper) and lower in (0, -math.inf)
        return "unknown" if is_open else f"{_rounded(lower)} to {_rounded(upper)}"
    ratio = abs(value) / (upper - lower)
    digits = min(max(2 + int(math.log10(ratio or 1.0)), 3), 6)
    return f"{_rounded(value, digits)} ({_rounded(lower, digits)} to {_rounded(upper, digits)})"


def _rounded(number: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent for the thousands."""
    return f"{float(f'{number:.{digits}g}') + 0.0:.6g}"

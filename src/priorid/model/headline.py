"""The headline of a printed model: its step responses in numbers, and the findings in words."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from priorid.model.protocol import StateMachine
from priorid.model.step_info import NUMBERS, UNDECIDED, UNSTABLE, StepInfo
from priorid.summary import Headline

_MOST_NAMES = 8


def headline(model: StateMachine, step_info: Callable[[], StepInfo]) -> Headline:
    """The headline of the model's summary. Whatever goes wrong in it becomes a finding."""
    if not model.inputs:
        return Headline(findings=model.findings)
    try:
        info = step_info()
        return Headline(info.table(), (*_findings(info), *model.findings), _records(info))
    except Exception as error:  # A model may call the user's own functions.
        return Headline(
            findings=(*model.findings, f"The step response could not be found. {error}")
        )


def _findings(info: StepInfo) -> list[str]:
    findings, inputs = [], list(map(repr, info.channels.inputs))
    for j, output in enumerate(map(repr, info.channels.outputs)):
        if (is_unstable := info.behaviour[j] == UNSTABLE).any():
            time = info.text(*(float(end[j, is_unstable.argmax()]) for end in info.doubling_time))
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
        for name in NUMBERS:
            numbers = (float(end[j, i]) for end in getattr(info, name))
            value, *limits = (number if math.isfinite(number) else None for number in numbers)
            record[name] = {"value": value, "interval": limits if info.has_intervals else None}
        records.append(record)
    return tuple(records)

"""What ``monitor`` says of a log."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from priorid.arrays import Mask, Matrix
from priorid.model.plausible import LEVEL, Band
from priorid.monitoring.scan import DEAD_TIME, DYNAMICS, GAIN
from priorid.summary import Cell, Summary, Table

Status = Literal["unchanged", "changed", "outside", "disturbance", "unknown"]

_TITLES = {
    "unchanged": "No change was found",
    "changed": "The plant has changed",
    "outside": "The model is off where the inputs leave its training data",
    "disturbance": "There is a disturbance, and no sign that the plant has changed",
    "unknown": "The inputs have not moved enough to tell whether the plant has changed",
}
_ADVICE = {
    "changed": "Fit the model to the rows from the change on, or follow it with model.learner().",
    "outside": "That is no sign of a change. Fit the model to this log and the old ones together.",
    "disturbance": "The errors are larger than on the training data, but do not follow the inputs.",
}


class Change(NamedTuple):
    """A change in how ``output`` answers to ``input``, from ``row`` on.

    ``kinds`` holds ``"gain"``, ``"dead time"`` or both, or ``"dynamics"`` for another speed or
    shape. ``gain`` is the new gain over the model's, and ``dead_time`` what was added to it, in
    units of time. ``score`` is the evidence, in standard deviations.
    """

    output: str
    input: str
    kinds: tuple[str, ...]
    row: int
    gain: float
    dead_time: float
    score: float

    def __str__(self) -> str:
        texts = {
            GAIN: f"the gain is {self.gain:.2f} times the model's",
            DEAD_TIME: f"the dead time is {abs(self.dead_time):.3g} "
            + ("longer" if self.dead_time > 0 else "shorter"),
            DYNAMICS: f"the response has another speed or shape, at {self.gain:.2f} times the gain",
        }
        what = " and ".join(texts[kind] for kind in self.kinds)
        return f"From {self.input!r} to {self.output!r}, since row {self.row:,}, {what}."


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether a plant still behaves as its model says, from :func:`monitor`.

    Attributes
    ----------
    status
        ``"changed"``; or else ``"outside"`` if the model is off only where the inputs leave its
        training data, ``"disturbance"`` if its errors have grown without following the inputs, or
        ``"unchanged"``. A running monitor says ``"unknown"`` until an input has moved.
    row
        From which the status holds, counted over all experiments, or None. A change shows only once
        an input moves, so it may have come earlier.
    changes
        One for each path that has changed, the clearest first.
    gain
        Each gain over the model's, with its 95% interval: (outputs, inputs).
    errors, outside
        The model's one-step errors, (rows, outputs), and the rows with an input outside its
        training range. They begin at ``first_row``, which is 0 but for a running monitor.
    """

    status: Status
    row: int | None
    changes: tuple[Change, ...]
    gain: Band
    errors: Matrix
    outside: Mask
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float | None
    first_row: int = 0
    notes: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        """Whether the plant has changed. This is the alarm."""
        return self.status == "changed"

    @property
    def time(self) -> float | None:
        """``row`` in units of time."""
        return None if self.row is None else self.row * (self.dt or 1.0)

    def summary(self) -> Summary:
        """What ``print`` shows."""
        facts: dict[str, Cell] = {"status": self.status}
        if self.row is not None:
            facts["since"] = f"row {self.row:,}" + f", at time {self.time:g}" * bool(self.dt)
        for number, change in enumerate(self.changes, 1):
            facts[f"change {number}" if self.changes[1:] else "change"] = str(change)
        if self.outside.any():
            facts["outside the training data"] = f"{self.outside.mean():.1%} of the rows"
        rows = []
        for j, i in np.ndindex(self.gain.value.shape):
            value, lower, upper = (end[j, i] for end in self.gain)
            text = f"{value:.2f} ({lower:.2f} to {upper:.2f})" if upper - lower < 2 else "unknown"
            rows.append((self.outputs[j], self.inputs[i], text))
        title = f"The gain over the model's, with {LEVEL:.0%} intervals"
        table = Table(title, ("output", "input", "ratio"), tuple(rows))
        advice = [_ADVICE[self.status]] if self.status in _ADVICE else []
        return Summary(_TITLES[self.status], facts, (table,), (*advice, *self.notes))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

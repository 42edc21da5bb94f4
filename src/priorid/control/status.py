"""What a controller says of its last step."""

from typing import NamedTuple

from priorid.arrays import Matrix


class ControlWarning(UserWarning):
    """A step had to do without a measurement, could not make a new plan, or the loop fails."""


class Status(NamedTuple):
    """How the last step went. Whatever it says, the input was within its bounds."""

    missing: tuple[str, ...]
    """The outputs, disturbances and applied inputs that had no usable measurement."""
    failure: str | None
    """Why no new plan could be made, so that the last one was followed."""
    converged: bool
    """False if the work ran out first. The next step goes on from there."""
    iterations: int
    cost: float
    runs_away: bool = False
    """The outputs are far outside the training data and the set points, and have gone further."""
    off_target: bool = False
    """The outputs stay far from a set point that the model could hold within the bounds."""

    @property
    def ok(self) -> bool:
        """Whether all was measured, a new plan was made, and the loop does its job."""
        return not (self.missing or self.runs_away or self.off_target) and self.failure is None

    def __str__(self) -> str:
        notes = []
        if self.runs_away:
            notes.append(
                "The loop is running away: the model is wrong here, or the bounds leave the "
                "inputs too little room. Switch to manual."
            )
        elif self.off_target:
            notes.append(
                "The outputs stay far from a set point that the model can reach. Look for a load "
                "that the inputs cannot meet, a stuck actuator, or a wrong model."
            )
        if self.missing:
            notes.append(f"No usable measurement of {list(self.missing)}: going by the model.")
        if self.failure is not None:
            notes.append(f"The solve failed, so the last plan is followed. {self.failure}")
        return " ".join(notes) or "ok"


class Plan(NamedTuple):
    """The inputs from now on, and the measurement that each is expected to be followed by."""

    u: Matrix  # (horizon, manipulated inputs)
    y: Matrix  # (horizon, outputs)

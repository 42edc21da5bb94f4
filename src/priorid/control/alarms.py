"""What went wrong in a controller's last step, and a warning when a fault begins."""

import math
import warnings
from collections.abc import Callable
from itertools import compress

import numpy as np

from priorid.arrays import Vector
from priorid.compiled import OK, raise_on_failure
from priorid.control import solver, supervision
from priorid.control.status import ControlWarning, Status


class Alarms:
    """The faults of a loop with these ``outputs``. It starts with none."""

    def __init__(self, outputs: tuple[str, ...]) -> None:
        self._outputs = outputs
        self._missing: tuple[str, ...] = ()
        self._failure: str | None = None
        self._runs_away = self._off_target = False

    def status(self, controller: solver.Controller) -> Status:
        """The faults, with how the solver fared."""
        record = controller.record
        converged, iterations = bool(record[solver.CONVERGED]), int(record[solver.ITERATIONS])
        cost, trouble = float(record[solver.COST]), (self._runs_away, self._off_target)
        return Status(self._missing, self._failure, converged, iterations, cost, *trouble)

    def update(
        self,
        controller: solver.Controller,
        code: int,
        missing: tuple[str, ...],
        can_reach: Callable[[], bool],
    ) -> None:
        """Record a step that returned ``code``, and warn of any fault that the last did not have.

        A lasting error is a fault only if the model ``can_reach`` the set points.
        """
        measured: Vector = controller.observer.measured
        record, failure = controller.supervisor.record.tolist(), None
        runs_away, is_new_period = (
            bool(record[supervision.RUNS_AWAY]),
            not record[supervision.COUNT],
        )
        off_target = bool(record[supervision.IS_STUCK]) and (
            can_reach() if is_new_period else self._off_target
        )
        if math.isnan(sum(measured.tolist())) and not runs_away:
            missing = (*compress(self._outputs, np.isnan(measured)), *missing)
        if code != OK:
            try:
                raise_on_failure(code)
            except Exception as error:  # A model may call the user's own functions.
                failure = str(error) or type(error).__name__
        is_new = (
            (missing and missing != self._missing)
            or (failure and not self._failure)
            or runs_away > self._runs_away
            or off_target > self._off_target
        )
        self._missing, self._failure = missing, failure
        self._runs_away, self._off_target = runs_away, off_target
        if is_new:
            warnings.warn(str(self.status(controller)), ControlWarning, stacklevel=3)

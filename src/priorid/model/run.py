"""The result of a simulation or prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.checks import probability, whole_number
from priorid.data import Data
from priorid.errors import DataError, SettingError
from priorid.model.calibration import Calibration, Interval, with_previous_row
from priorid.model.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A model's outputs, row for row with ``data``, from ``simulate``, ``predict`` or ``forecast``.

    The first ``init`` rows of each experiment are the measured outputs, and are never scored.
    ``horizon`` is None for a free run. A run under planned inputs has the samples that came before
    each experiment in ``past``.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> run = model.simulate(data, init=10)
    >>> run.y.shape, run.fit.round()
    ((300, 1), array([85.]))
    """

    model: Any  # The Model that made it.
    data: Data
    _outputs: tuple[Matrix, ...]
    init: int
    horizon: int | None
    past: tuple[Data, ...] = ()

    @property
    def y(self) -> Matrix:
        """The outputs of a single experiment, (N, outputs)."""
        if len(self._outputs) > 1:
            raise DataError(
                f"This run has {len(self._outputs)} experiments; loop over run.experiments."
            )
        return self._outputs[0]

    @property
    def experiments(self) -> tuple["Run", ...]:
        """The run on each experiment."""
        return tuple(
            replace(self, data=data, _outputs=self._outputs[n : n + 1], past=self.past[n : n + 1])
            for n, data in enumerate(self.data.experiments)
        )

    @property
    def residuals(self) -> Matrix:
        """Measured minus model output, (N, outputs); NaN in the rows that are not scored."""
        residuals = self.data.y - self.y
        residuals[: self.init] = np.nan
        return residuals

    @cached_property
    def scores(self) -> Scores:
        """Fit and RMSE over the scored rows of all experiments."""
        measured = np.concatenate([part.y[self.init :] for part in self.data.experiments])
        predicted = np.concatenate([y[self.init :] for y in self._outputs])
        return Scores.of(measured, predicted, self.data.outputs)

    @property
    def fit(self) -> Vector:
        """The fit of each output in percent, equation (70)."""
        return self.scores.fit

    @property
    def rmse(self) -> Vector:
        """The root mean squared error of each output."""
        return self.scores.rmse

    @cached_property
    def outside(self) -> Vector:
        """How far each step is outside the training data, in standard deviations; 0 inside."""
        rows = with_previous_row(self.data.u, self.y)
        return np.max([each.envelope.distance(rows) for _, each in self._calibrations()], axis=0)

    def interval(self, level: float = 0.95) -> Interval:
        """Give a band that should hold the measured output.

        It is calibrated on held-out training data, and widens with :attr:`outside`.

        Parameters
        ----------
        level : float, default 0.95
            The share of samples that it should hold.

        Returns
        -------
        Interval
            It unpacks as ``lower, upper``, each (N, outputs).

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> lower, upper = model.simulate(data).interval(0.9)
        >>> bool(np.mean((lower <= data.y) & (data.y <= upper)) > 0.85)
        True
        """
        steps = np.arange(1, len(self.y) - self.init + 1)
        level, half = probability("level", level), np.zeros_like(self.y)
        for weights, calibration in self._calibrations():
            widths = calibration.half_widths(level, steps, self.horizon, self.outside[self.init :])
            half[self.init :] += weights * widths
        return Interval(self.y - half, self.y + half, "calibrated")

    def columns(self, level: float = 0.95) -> dict[str, Vector]:
        """Give the run as a table, experiment after experiment.

        Parameters
        ----------
        level : float, default 0.95
            As in :meth:`interval`.

        Returns
        -------
        dict of str to ndarray
            ``pandas.DataFrame`` takes it. A model whose data was too short to calibrate on gives
            only the columns that end in ``_sim``.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> list(model.simulate(data).columns())
        ['concentration_sim', 'concentration_lower', 'concentration_upper', 'outside']
        """
        parts, tables = self.experiments, {"sim": np.concatenate(self._outputs)}
        calibrations = self.model.calibrations()
        has_bands = calibrations and all(len(each.horizons) for _, each in calibrations)
        if has_bands:
            lower, upper = np.concatenate([part.interval(level) for part in parts], axis=1)
            tables |= {"lower": lower, "upper": upper}
        columns = {
            f"{output}_{kind}": table[:, j]
            for j, output in enumerate(self.data.outputs)
            for kind, table in tables.items()
        }
        if has_bands:
            columns["outside"] = np.concatenate([part.outside for part in parts])
        return columns

    @property
    def title(self) -> str:
        """What kind of run this is."""
        kind = "Free run" if self.horizon is None else f"{self.horizon}-step prediction"
        return f"{kind} of {len(self.data):,} samples"

    def require_made(self, row: int) -> None:
        """Refuse a row that the model did not make."""
        if not self.init <= whole_number("row", row) < len(self.y):
            last = len(self.y) - 1
            raise SettingError(f"row is {row}; the model made rows {self.init} to {last}.")

    def require_made_by(self, model: object) -> None:
        """Refuse to let another model explain this run."""
        if self.model is not model:
            raise SettingError("Another model made this run. Ask that one: run.model.explain(...).")

    def _calibrations(self) -> list[tuple[Vector, Calibration]]:
        if not (calibrations := self.model.calibrations()):
            raise SettingError(
                "This model has no intervals. Those come from fit or identify, and it, or a member "
                "of it, was made in another way or taken out of a larger model."
            )
        return calibrations

    def __repr__(self) -> str:
        unmeasured = all(np.isnan(part.y[self.init :]).all() for part in self.data.experiments)
        return self.title if unmeasured else f"{self.title}\n{self.scores}"

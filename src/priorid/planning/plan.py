"""A planned test: what to play, and what to expect of it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.errors import SettingError
from priorid.model.levels import Levels, as_level
from priorid.planning.limits import Limits
from priorid.planning.uncertainty import Accuracy
from priorid.products import PLAN
from priorid.summary import Cell, Summary, Table

_LONGEST = 1e4  # Times the test.


class Expectation(NamedTuple):
    """The model's run under a plan with the ends of its band, and what the test would reveal."""

    y: Matrix
    lower: Matrix
    upper: Matrix
    spread: Vector
    accuracy: Accuracy
    information: Tensor
    bounds: Matrix | None

    def errors(self, repeats: float) -> Vector:
        """The RMS error of each output after so many such tests."""
        return self.accuracy.errors(repeats * self.information) * self.spread


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The inputs of a test, from :func:`design`. Print it for what to expect.

    Attributes
    ----------
    u
        The inputs to play, (samples, inputs), one row in each sample time ``dt``.
    start
        The inputs under which the plant should rest before, and to which they return after.
    y, lower, upper
        The expected outputs, and the band that is kept within their limits: (samples, outputs).
    error_before, error_after
        The RMS error of each output in a free run under typical inputs, without the noise, in the
        output's units: of the model now, and as expected of one fitted to the old and the new data.

    A first test has no model, and so None for the last five.
    """

    u: Matrix
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float | None
    units: Mapping[str, str]
    start: Vector
    limits: Limits
    notes: tuple[str, ...] = ()
    expectation: Expectation | None = None

    @property
    def y(self) -> Matrix | None:
        return self.expectation.y if self.expectation else None

    @property
    def lower(self) -> Matrix | None:
        return self.expectation.lower if self.expectation else None

    @property
    def upper(self) -> Matrix | None:
        return self.expectation.upper if self.expectation else None

    @property
    def error_before(self) -> Vector | None:
        return self.expectation.errors(0.0) if self.expectation else None

    @property
    def error_after(self) -> Vector | None:
        return self.expectation.errors(1.0) if self.expectation else None

    def samples_for(self, error: Levels) -> int | None:
        """How long a test like this one must be to leave at most this RMS ``error``.

        Parameters
        ----------
        error : float, array_like or dict
            In the outputs' units: one for each output, or a dict that names some.

        Returns
        -------
        int or None
            The samples: 0 if the model is that good now, and None if no test within these limits
            would do.
        """
        if not (expected := self.expectation):
            raise SettingError("A first test has no model to predict its accuracy. Fit one to it.")
        wanted = as_level("error", error, self.outputs, np.full(len(self.outputs), 1e300))
        if not (wanted > 0).all():
            raise SettingError(f"error is {error!r}; expected more than 0.")
        too_few, enough = -1, math.ceil(_LONGEST * len(self.u))
        if (expected.errors(_LONGEST) > wanted).any():
            return None
        while enough - too_few > 1:
            middle = (enough + too_few) // 2
            if (expected.errors(middle / len(self.u)) <= wanted).all():
                enough = middle
            else:
                too_few = middle
        return enough

    def columns(self) -> dict[str, Any]:
        """The time, the inputs, each output's ``_expected``, ``_lower`` and ``_upper``, the row.

        ``pandas.DataFrame`` takes it.
        """
        rows = np.arange(len(self.u))
        columns: dict[str, Any] = {"time": np.round(rows * self.dt, 12)} if self.dt else {}
        columns |= dict(zip(self.inputs, self.u.T, strict=True))
        for j, name in enumerate(self.outputs if self.expectation else ()):
            ends = zip(("expected", "lower", "upper"), self.expectation or (), strict=False)
            columns |= {f"{name}_{kind}": np.asarray(values)[:, j] for kind, values in ends}
        return columns | {"planned_sample": rows}

    def to_csv(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write :meth:`columns`. Only with ``force`` does it replace a file that is no plan."""
        from priorid.data.reading import write_csv

        PLAN.check_replaces(path, force)
        write_csv(path, self.columns())

    def summary(self) -> Summary:
        """What ``print`` shows."""
        levels = ", ".join(f"{n} = {v:.5g}" for n, v in zip(self.inputs, self.start, strict=True))
        facts: dict[str, Cell] = {"start and end": f"at rest under {levels}"}
        if self.dt:
            facts["duration"] = f"{len(self.u) * self.dt:g}, at a sample time of {self.dt:g}"
        ranges = [*zip(self.inputs, self.u.min(axis=0), self.u.max(axis=0), strict=True)]
        tables = []
        if expected := self.expectation:
            ends = expected.lower.min(axis=0), expected.upper.max(axis=0)
            ranges += zip(self.outputs, *ends, strict=True)
            errors = (map(_rounded, expected.errors(n)) for n in (0, 1, 2, 4))
            tables.append(
                Table(
                    "Expected RMS error of the model, under typical inputs",
                    ("output", "now", "after this test", "twice as long", "four times"),
                    tuple(zip(self.outputs, *errors, strict=True)),
                )
            )
        if expected and expected.bounds is not None:
            title = "DWO's worst-case error in one step, under typical inputs"
            cells = zip(self.outputs, *(map(_rounded, row) for row in expected.bounds), strict=True)
            tables.append(Table(title, ("output", "now", "after this test"), tuple(cells)))
        rows = tuple((name, float(low), float(high)) for name, low, high in ranges)
        tables.append(Table("Ranges", ("signal", "lowest", "highest"), rows))
        title = f"A {'test' if expected else 'first test'} of {len(self.u):,} samples"
        return Summary(title, facts, tuple(tables), self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _rounded(error: float) -> float:
    return float(f"{error:.2g}")

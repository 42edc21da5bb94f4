"""What ``tune_pid`` found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Tensor
from priorid.control.tuning.analysis import COVERAGE, Margins, simulate
from priorid.control.tuning.forms import FILTER, PID
from priorid.errors import SettingError
from priorid.model import Linearization
from priorid.model.levels import channel
from priorid.summary import Cell, Summary, Table


@dataclass(frozen=True, eq=False)
class Candidate:
    """Some settings, and how the loop does with them.

    ``all_margins`` is (1 + draws, operating points, 4): the fields of ``Margins`` on the model and
    then on each draw. ``load_error`` is the integral of the absolute error after a unit step at the
    plant's input, in the middle of the operating range.
    """

    settings: PID
    all_margins: Tensor
    load_error: float
    samples: int  # About how long the loop takes to settle.

    @property
    def margins(self) -> Margins:
        """The worst of each over the operating range, on the model itself."""
        return Margins(*self._worst()[0].tolist())

    @property
    def draw_margins(self) -> Margins:
        """The same as arrays, with an entry for each draw."""
        worst = self._worst()[1:]
        return Margins(*worst[~np.isnan(worst[:, 0])].T)

    def _worst(self) -> Matrix:
        peaks = np.fmax.reduce(self.all_margins[..., :1], axis=1)
        others = np.fmin.reduce(self.all_margins[..., 1:], axis=1)
        return np.hstack([peaks, np.where(np.isfinite(peaks), others, np.nan)])


@dataclass(frozen=True, eq=False)
class LoopTuning:
    """One loop. ``candidates`` has "tuned", and may have "current", "SIMC" and "lambda".

    ``points`` are the model's linearisations over the operating range, the middle one first.
    """

    output: str
    input: str
    candidates: dict[str, Candidate]
    points: list[Linearization]

    @property
    def settings(self) -> PID:
        """The tuned Kc, Ti and Td."""
        return self.candidates["tuned"].settings

    def response(
        self, name: str = "tuned", *, load: bool = False, samples: int | None = None, point: int = 0
    ) -> tuple[Any, Any]:
        """The output and the input after a unit step in the set point, or in a ``load``."""
        channels, own = self.points[0].channels, self.candidates[name]
        pair = channels.outputs.index(self.output), channels.inputs.index(self.input)
        y, u = simulate(self.points[point], pair, [own.settings], samples or own.samples, load)
        return y[:, 0], u[:, 0]

    def tables(self) -> tuple[Table, ...]:
        """The three forms, the candidates side by side, and the spread over the draws."""
        tuned, where = self.candidates["tuned"], f"{self.output} by {self.input}"
        forms = (
            ("standard: Kc, Ti, Td", *tuned.settings),
            ("series: Kc, Ti, Td", *tuned.settings.series),
            ("parallel: Kp, Ki, Kd", *tuned.settings.parallel),
        )
        labels = "peak sensitivity", "gain margin", "phase margin", "delay margin"
        compared = tuple(
            (name, *map(_short, (*each.settings, each.load_error, *each.margins)))
            for name, each in self.candidates.items()
        )
        spread = tuple(
            (name, f"{np.isfinite(each.draw_margins[0]).mean():.0%}", *_ranges(each.draw_margins))
            for name, each in self.candidates.items()
            if np.size(each.draw_margins[0])
        )
        return (
            Table(f"Settings for {where}", ("form", "P", "I", "D"), forms),
            Table(f"On the model, {where}", ("", *PID._fields, "load error", *labels), compared),
            Table(f"Over the draws (5% to 95%), {where}", ("", "stable", *labels), spread),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The loops, by ``tuning[output]``. With one loop, its ``Kc``, ``Ti`` and so on are here too.

    ``max_sensitivity`` is the bound that holds. ``relative_gains`` is (outputs, inputs).
    """

    loops: tuple[LoopTuning, ...]
    max_sensitivity: float
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    relative_gains: Matrix
    notes: tuple[str, ...]

    def __getitem__(self, output: str) -> LoopTuning:
        return self.loops[channel(output, tuple(self.pairing), "controlled output", "A tuning")]

    @property
    def pairing(self) -> dict[str, str]:
        """The input that controls each output."""
        return {loop.output: loop.input for loop in self.loops}

    @property
    def candidates(self) -> dict[str, Candidate]:
        """The only loop's tuned settings and those beside them, by name."""
        if len(self.loops) > 1:
            raise SettingError(
                f"There are {len(self.loops)} loops. Name one: tuning[{self.loops[0].output!r}]."
                "settings, or its candidates."
            )
        return self.loops[0].candidates

    @property
    def settings(self) -> PID:
        """Kc, Ti and Td in the standard form, with ``parallel`` and ``series`` for the others."""
        return self.candidates["tuned"].settings

    @property
    def Kc(self) -> float:
        """The gain, in units of the input per unit of the output."""
        return self.settings.Kc

    @property
    def Ti(self) -> float:
        """The integral time."""
        return self.settings.Ti

    @property
    def Td(self) -> float:
        """The derivative time: 0 for PI."""
        return self.settings.Td

    @property
    def margins(self) -> Margins:
        """The worst over the operating range, on the model itself."""
        return self.candidates["tuned"].margins

    @property
    def draw_margins(self) -> Margins:
        """The same as arrays, with an entry for each draw."""
        return self.candidates["tuned"].draw_margins

    def summary(self) -> Summary:
        """The settings, their margins, and the pairing."""
        first, facts = self.loops[0], dict[str, Cell]()
        for loop in self.loops:
            kc, ti, td = loop.settings
            derivative = f", Td = {td:.4g} (filter Td/{FILTER:g})" if td else ""
            action = "reverse" if kc > 0 else "direct"
            facts[f"{loop.output} by {loop.input}"] = (
                f"Kc = {kc:.4g}, Ti = {ti:.4g}{derivative}, {action} acting"
            )
        draws, dt = np.size(first.candidates["tuned"].draw_margins[0]), first.points[0].channels.dt
        facts["peak sensitivity"] = f"at most {self.max_sensitivity:.3g} on the model" + (
            f", and on {COVERAGE:.0%} of {draws} draws" if draws else ""
        )
        if len(first.points) > 1:
            facts["operating points"] = len(first.points)
        facts["times"] = f"in the data's unit, for a sample time of {dt:g}" if dt else "in samples"
        tables = tuple(table for loop in self.loops for table in loop.tables())
        if self.relative_gains.size > 1:
            gains = zip(self.outputs, self.relative_gains.round(3).tolist(), strict=True)
            rows = tuple((name, *row) for name, row in gains)
            tables = (Table("Relative gains", ("", *self.inputs), rows), *tables)
        title = "PID tuning" if any(loop.settings.Td for loop in self.loops) else "PI tuning"
        return Summary(title, facts, tables, self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _short(value: float) -> float | None:
    return None if np.isnan(value) else float(f"{value:.3g}")


def _ranges(margins: Any) -> list[str]:
    """An unstable draw has no margin at all."""
    ends = (
        np.quantile(np.where(np.isnan(each), 0, each), [0.05, 0.95], method="inverted_cdf")
        for each in margins
    )
    return [f"{low:.3g} to {high:.3g}" for low, high in ends]

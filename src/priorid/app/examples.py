"""Simulated logs to try the app on."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from priorid.app.choices import Role, Setup
from priorid.app.work import Work
from priorid.data import Data
from priorid.data.marks import Marks
from priorid.data.reading import write_csv
from priorid.systems import MIXER, REACTOR
from priorid.systems.logs import plant_log


class Example(NamedTuple):
    """``headings`` are those of the time, the inputs, the outputs and the set points."""

    title: str
    about: str
    headings: tuple[str, ...]
    make: Callable[[], Data]

    def open(self, work: Work) -> None:
        """Open it as a log, with its channels chosen and its end held out."""
        data = self.make()
        columns = np.column_stack([np.arange(len(data)) * (data.dt or 1), data.u, data.y, data.r])
        with TemporaryDirectory(dir=work.folder) as folder:
            file = Path(folder, f"{self.title.lower().replace(' ', '_')}.csv")
            write_csv(file, dict(zip(self.headings, columns.round(6).T, strict=True)))
            name = work.keep(file)
        kinds: tuple[Role, ...] = "inputs", "outputs", "setpoints"
        roles = [role for role in kinds for _ in getattr(data, role)]
        setup = Setup(
            (name,),
            roles=dict(zip(self.headings[1:], roles, strict=True)),
            marks=Marks(test=[(round(0.7 * len(data)), len(data))]),
            lengths={name: len(data)},
        )
        work.change(lambda _: setup)


EXAMPLES = (
    Example(
        "Mixing tank",
        "Hot and cold water set a level and a temperature.",
        ("time [s]", "hot [l/s]", "cold [l/s]", "level [m]", "temperature [°C]"),
        lambda: MIXER.experiment(800, hold=30),
    ),
    Example(
        "Reactor",
        "Coolant sets a concentration, with a gain that doubles over the range.",
        ("time", "coolant [l/min]", "concentration [mol/l]"),
        lambda: REACTOR.experiment(800),
    ),
    Example(
        "Closed loop",
        "A PI controller was running, and the load wandered.",
        ("time [s]", "OP", "PV", "SP"),
        lambda: plant_log("stable-loop", seed=2).data,
    ),
)

"""The open logs as they were read: every channel to look at, and the chosen ones to fit."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from priorid.app.choices import Role, Setup
from priorid.data import Data
from priorid.data.reading import Options, read_log
from priorid.data.reading.log import UNTIMED, lettered
from priorid.errors import DataError, PrioridError


@dataclass(frozen=True)
class Logs:
    """``survey`` has every channel as an output. ``data`` needs an input and an output chosen.

    ``problem`` says why either could not be read. ``lengths`` are those of the logs in ``shown``.
    """

    survey: Data | None = None
    data: Data | None = None
    problem: str = ""
    lengths: dict[str, int] = field(default_factory=dict)

    @property
    def shown(self) -> Data | None:
        """What the marks are made on."""
        return self.data or self.survey

    @property
    def obstacle(self) -> str:
        """The problem, or before channels are chosen the one that the survey foresees."""
        notes = self.survey.notes if self.survey and not self.data else ()
        foreseen = (note.replace(f" {UNTIMED}", "") for note in notes if UNTIMED in note)
        return self.problem or next(foreseen, "")


class Reader:
    """Reads the logs in ``folder``, and keeps the surveys of those that are open."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._surveys = folder, dict[str, tuple[Options, Data]]()

    def read(self, setup: Setup) -> Logs:
        """As much of the logs as can be read."""
        logs = Logs()
        self._surveys = {n: each for n, each in self._surveys.items() if n in setup.logs}
        try:
            if parts := {name: self._survey(name, setup.options) for name in setup.logs}:
                logs = Logs(_shared(parts), lengths=_lengths(parts))
            if setup.channels("inputs") and setup.channels("outputs"):
                each = {name: replace(setup, logs=(name,)) for name in setup.logs}
                parts = {n: one.reading(self._folder).run()["data"] for n, one in each.items()}
                logs = replace(logs, data=Data.concat(parts.values()), lengths=_lengths(parts))
        except PrioridError as error:
            return replace(logs, problem=str(error))
        return logs

    def usual_roles(self, name: str, options: Options) -> dict[str, Role]:
        """Those that ``read`` gives to columns named u, y, u1, y1, ..."""
        try:
            names = self._survey(name, options).outputs
        except DataError:
            return {}
        letters: dict[Role, str] = {"inputs": "u", "outputs": "y"}
        return {each: role for role, own in letters.items() for each in lettered(names, own)}

    def _survey(self, name: str, options: Options) -> Data:
        if name not in self._surveys or self._surveys[name][0] != options:
            log = read_log(self._folder / name, [], [], options, survey=True)
            self._surveys[name] = options, log.data
        return self._surveys[name][1]


def _shared(surveys: dict[str, Data]) -> Data:
    """The channels that all logs have, end to end."""
    first, *others = surveys.values()
    names = [name for name in first.outputs if all(name in other.outputs for other in others)]
    if not names:
        raise DataError(
            f"{', '.join(surveys)} have no channel in common. Logs that are open together are "
            "experiments on one plant, so close the others first."
        )
    return Data.concat(each.matched((), names, None) for each in surveys.values())


def _lengths(parts: dict[str, Data]) -> dict[str, int]:
    return {name: len(data) for name, data in parts.items()}

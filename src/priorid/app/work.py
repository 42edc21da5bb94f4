"""All that the user has done. It lives in the server, so it survives a reload of the page."""

import filecmp
import multiprocessing
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, count
from pathlib import Path
from threading import RLock, Thread
from typing import Any, TypeVar

import numpy as np

from priorid import progress
from priorid.app.choices import AUTOMATIC, FAMILIES, Method, Setup, Value
from priorid.app.logs import Logs, Reader
from priorid.app.script import Call, File, Let, Script
from priorid.app.tasks import Job, explained, with_warnings
from priorid.data import Data
from priorid.data.marks import Marks
from priorid.data.reading import Options
from priorid.errors import DataError, PrioridError
from priorid.model import Model
from priorid.model.plausible import Plausible
from priorid.report.curves import duration

T = TypeVar("T")
_KEPT_RESULTS, _USUAL_SAMPLES = 24, 100
_STOPPED = "This search was stopped by hand, so its model comes from a file."


@dataclass(frozen=True)
class Recipe:
    """How a model was made."""

    setup: Setup
    method: Method
    was_stopped: bool = False
    is_compact: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, by its number on the page. Its step response takes about ``samples``."""

    number: int
    model: Model
    recipe: Recipe
    samples: int

    @property
    def name(self) -> str:
        """What the page calls it."""
        family = self.recipe.method.family
        title = (
            self.model.title
            if family == AUTOMATIC or self.recipe.is_compact
            else FAMILIES[family].title
        )
        return f"{self.number}. {title}" + ", compact" * self.recipe.is_compact

    @property
    def variable(self) -> str:
        """What scripts call it."""
        return f"model_{self.number}"


class Work:
    """The choices, logs and models. ``forms`` holds what was entered in the last three steps."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.files = folder, folder / "files"
        self.files.mkdir()
        self.setup, self.logs, self.reader = Setup(), Logs(), Reader(self.files)
        self.fits: list[Fit] = []
        self.forms: dict[str, Value] = {}
        self.job: Job | None = None
        self._last_number = 0
        self._lock, self._results = RLock(), dict[str, Any]()

    def keep(self, file: Path) -> str:
        """Copy a file in. Its name here is never that of another content."""
        stem, suffix = file.stem, file.suffix
        for name in (f"{stem} ({n}){suffix}" if n > 1 else file.name for n in count(1)):
            if not (target := self.files / name).exists():
                shutil.copyfile(file, target)
            elif not filecmp.cmp(file, target, shallow=False):
                continue
            break
        return name

    def add_logs(self, files: Sequence[Path]) -> None:
        """Open more logs. Unless a reading option would mend it, a problem changes nothing."""
        with self._lock:
            names = tuple(dict.fromkeys([*self.setup.logs, *map(self.keep, files)]))
            setup = replace(self.setup, logs=names)
            if not self.setup.logs:
                setup = replace(setup, roles=self.reader.usual_roles(names[0], setup.options))
            logs = self.reader.read(setup)
            if logs.problem and not Options.named_in(logs.problem):
                raise DataError(self.plain(logs.problem))
            self._take(setup, logs)

    def change(self, changed: Callable[[Setup], Setup]) -> None:
        """Make a choice, and read the logs again if it calls for that."""
        with self._lock:
            setup = changed(self.setup)
            setup = setup if setup.logs else Setup()
            is_read = setup.source == self.setup.source
            self._take(setup, self.logs if is_read else self.reader.read(setup))

    def _take(self, setup: Setup, logs: Logs) -> None:
        if logs.shown and not logs.problem:
            marks = _moved(setup.marks, setup.lengths, logs.lengths)
            setup = replace(setup, marks=marks, lengths=logs.lengths)
        self.setup, self.logs = setup, logs

    def split(self) -> tuple[Data, Data | None]:
        """The data to fit and to test on."""
        if self.logs.data is None:
            raise DataError(self.logs.problem or "Open a log, and choose its inputs and outputs.")
        return self.setup.marks.split(self.logs.data)

    def usable(self) -> list[Fit]:
        """The models of the channels that are chosen now."""
        data = self.logs.data
        channels = data and (data.inputs, data.outputs)
        return [fit for fit in self.fits if (fit.model.inputs, fit.model.outputs) == channels]

    def is_current(self, fit: Fit) -> bool:
        """Whether it was fitted to the data and the marks as they are now."""
        own = fit.recipe.setup
        return (own.source, own.marks) == (self.setup.source, self.setup.marks)

    @property
    def is_fitting(self) -> bool:
        """Whether a job is under way."""
        return bool(self.job and not self.job.failure)

    def start_fit(self, method: Method) -> None:
        """Fit in the background. ``job`` tells how it goes."""
        if not self.is_fitting:
            given = Recipe(self.setup, method), self.split()[0]
            self.job = Job(FAMILIES[method.family].title)
            Thread(target=self._fit, args=[self.job, *given], daemon=True).start()

    def _fit(self, job: Job, recipe: Recipe, train: Data) -> None:
        script = recipe.setup.knowing() + recipe.method.fitting("model", callback=job.improve)
        try:
            try:
                with progress.listening(job.listen):
                    model, warned = with_warnings(lambda: script.run(train=train)["model"])
            except KeyboardInterrupt:
                model, warned = job.best, []
            if model is None:
                job.failure = "The fit was stopped before it had a model."
                return
            self.add_fit(model, replace(recipe, was_stopped=job.was_stopped, warnings=(*warned,)))
            self.job = None
        except Exception as error:
            job.failure = job.failure or f"The fit failed. {explained(error)}"

    def close(self) -> None:
        """Give up a search. Python would otherwise wait for its workers before it ends."""
        if job := self.job:
            job.failure = "The app has ended."
        for worker in multiprocessing.active_children():
            worker.terminate()

    def add_fit(self, model: Model, recipe: Recipe, number: int = 0) -> None:
        """Take in a model, as the one to use from now on. No number is given twice."""
        samples = _USUAL_SAMPLES
        with suppress(PrioridError, np.linalg.LinAlgError):
            samples = round(duration(Plausible(model, drawn=False)) / (model.dt or 1.0))
        with self._lock:
            self._last_number = number = max(number, self._last_number + 1)
        fit = Fit(number, model, recipe, samples)
        if recipe.was_stopped:  # Its script needs the file, which the page must not wait for.
            self.model_file(fit)
        self.fits, self.forms["use.model"] = [*self.fits, fit], number

    def add_compact(self, fit: Fit) -> None:
        """Add the small model that stands in for this one, so that it can be judged too."""
        self.add_fit(fit.model.compact(), replace(fit.recipe, is_compact=True))

    def model_file(self, fit: Fit) -> Path:
        """The model, saved."""
        if not (path := self.folder / f"{fit.variable}.priorid").exists():
            fit.model.save(path)
        return path

    def script(self, fits: Sequence[Fit] = (), *, data: bool = True) -> Script:
        """What makes these models, and then with ``data`` the present ``train`` and ``test``."""
        script, done = Script(), list[str]()

        def prepare(setup: Setup, stages: int) -> Script:
            needed = Script()
            for stage, part in enumerate(
                [setup.reading(self.files), setup.splitting(), setup.knowing()][:stages]
            ):
                if done[stage : stage + 1] != [str(part)]:
                    done[stage:], needed = [str(part)], needed + part
            return Script(*needed.lines, "") if needed.lines else needed

        for fit in fits:
            if fit.recipe.was_stopped:
                made = Let(fit.variable, Call("pid.load", File(self.model_file(fit))))
                script += Script(_STOPPED, made, "")
            else:
                script += prepare(fit.recipe.setup, 3)
                script += fit.recipe.method.fitting(fit.variable)
                compact = Let(fit.variable, Call(f"{fit.variable}.compact"))
                script += Script(*[compact] * fit.recipe.is_compact, "")
        return script + prepare(self.setup, 2) if data else script

    def remembered(self, key: str, compute: Callable[[], T]) -> T:
        """The result of ``compute``, which is kept for as long as few others follow it."""
        result = self._results.pop(key, None)
        self._results[key] = result = compute() if result is None else result
        for old in list(self._results)[:-_KEPT_RESULTS]:
            self._results.pop(old, None)
        return result

    def plain(self, message: str) -> str:
        """A message of the library, without its flags and the paths of the copies."""
        for folder in self.files, self.folder:
            message = message.replace(f"{folder}{os.sep}", "")
        return re.sub(r" \(--[^()]*\)", "", message)


def _moved(marks: Marks, before: dict[str, int], after: dict[str, int]) -> Marks:
    """Marks stay with their log when others come and go, or when its sample time changes."""
    old, new = spans(before), spans(after)
    return marks.moved([(old[name], new[name]) for name in old if name in new])


def spans(lengths: dict[str, int]) -> dict[str, tuple[int, int]]:
    """The samples of each log, among those of all."""
    stops = accumulate(lengths.values())
    return {name: (stop - n, stop) for (name, n), stop in zip(lengths.items(), stops, strict=True)}

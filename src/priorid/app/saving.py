"""Work in one file: a zip of the choices as JSON, the logs, and the models."""

import json
import shutil
import textwrap
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from priorid.app.choices import Setup, Value
from priorid.app.script import Script
from priorid.app.work import Recipe, Work
from priorid.data.reading.formats import require_modest
from priorid.errors import ModelFileError, PrioridError
from priorid.model import load

_INDEX, _VERSION = "priorid-work.json", 1


@dataclass(frozen=True)
class _Index:
    version: int
    setup: Setup
    recipes: dict[int, Recipe]
    forms: dict[str, Value]

    @property
    def logs(self) -> list[str]:
        setups = self.setup, *(recipe.setup for recipe in self.recipes.values())
        return list(dict.fromkeys(name for setup in setups for name in setup.logs))


def save(work: Work, path: Path) -> None:
    """Write all of ``work``."""
    fits = work.fits
    index = _Index(_VERSION, work.setup, {fit.number: fit.recipe for fit in fits}, {**work.forms})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_INDEX, json.dumps(asdict(index), indent=1))
        for name in index.logs:
            archive.write(work.files / name, f"logs/{name}")
        for fit in fits:
            archive.write(work.model_file(fit), f"{fit.variable}.priorid")


def bundle(script: Script, path: Path) -> None:
    """Write ``script`` with the files that it reads."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("script.py", str(script))
        for file in filter(Path.is_file, script.files):
            archive.write(file, file.name)


def open_files(work: Work, files: Sequence[Path]) -> None:
    """Open logs and saved work, each as what it is."""
    saved = [file for file in files if _is_work(file)]
    for file in saved:
        _open(work, file)
    if logs := [file for file in files if file not in saved]:
        work.add_logs(logs)


def _is_work(file: Path) -> bool:
    """By the name of its first member, which a file that breaks off still has."""
    with file.open("rb") as opened:
        start = opened.read(30 + len(_INDEX))
    return start.startswith(b"PK\3\4") and start.endswith(_INDEX.encode())


def _open(work: Work, file: Path) -> None:
    """Its data takes the place of the present data, and its models join the present ones."""
    try:
        with zipfile.ZipFile(file) as archive, TemporaryDirectory(dir=work.folder) as folder:
            require_modest(archive, file.stat().st_size)

            def unpacked(member: str) -> Path:
                target = Path(folder, Path(member).name)
                with archive.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                return target

            if json.loads(text := unpacked(_INDEX).read_bytes())["version"] > _VERSION:
                raise ModelFileError(f"A newer priorid wrote {file.name}: upgrade.")
            index = TypeAdapter(_Index).validate_json(text)
            models = {n: load(unpacked(f"model_{n}.priorid")) for n in index.recipes}
            names = {name: work.keep(unpacked(f"logs/{name}")) for name in index.logs}
    except PrioridError:
        raise
    except Exception as error:  # Damage can surface in zipfile, json or pydantic.
        cause = textwrap.shorten(str(error), 200)
        raise ModelFileError(f"{file.name} is truncated or damaged ({cause}).") from error

    def renamed(setup: Setup) -> Setup:
        lengths = {names[name]: n for name, n in setup.lengths.items() if name in names}
        return replace(setup, logs=tuple(names[name] for name in setup.logs), lengths=lengths)

    work.change(lambda _: renamed(index.setup))
    work.forms |= index.forms
    for number, recipe in index.recipes.items():
        own = replace(recipe, setup=renamed(recipe.setup))
        if own.was_stopped or all(own != fit.recipe for fit in work.fits):
            work.add_fit(models[number], own, number)

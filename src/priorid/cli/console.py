"""What the commands share: flags, progress on stderr, results on stdout, and care for files."""

import json
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorid import progress
from priorid.errors import SettingError
from priorid.summary import Summary

_COLUMNS = "columns, by name or number: separated by commas, or with the flag repeated."
Inputs = Annotated[
    list[str] | None, Parameter(name=["--input", "-u"], negative=(), help=f"The input {_COLUMNS}")
]
Outputs = Annotated[
    list[str] | None, Parameter(name=["--output", "-y"], negative=(), help=f"The output {_COLUMNS}")
]
Target = Annotated[Path | None, Parameter(name=["--out", "-o"])]
Report = Annotated[Path | None, Parameter(help="Write an HTML page of plots and scores.")]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Json = Annotated[Switch, Parameter(help="Print JSON.")]
Force = Annotated[Switch, Parameter(help="Replace a file even if priorid did not write it.")]

_NOT_TEXT = {".xlsx", ".xls", ".ods", ".mat", ".npy", ".npz", ".parquet", ".json", ".gz", ".zip"}
_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 3.0


def show(summary: Summary, as_json: bool, **numbers: Any) -> None:
    """Print a result. ``numbers`` are for programs, and go into the JSON alone."""
    if as_json:
        print(json.dumps(summary.as_json() | numbers, indent=2, allow_nan=False))
    else:
        print(summary.text(shutil.get_terminal_size().columns if sys.stdout.isatty() else None))


def check_targets(targets: Iterable[Path | None], sources: Iterable[Path]) -> None:
    """Before any work, refuse a file that cannot be written, or that is in use."""
    from priorid.storage.atomic import require_writable

    taken = [source.expanduser() for source in sources]
    for target in filter(None, targets):
        if str(target) == "-":
            raise SettingError("Cannot write to stdout (-): expected the name of a file.")
        try:
            require_writable(target)
        except OSError as error:
            raise SettingError(str(error)) from None
        for other in taken:
            both_exist = target.exists() and other.exists()
            if target.samefile(other) if both_exist else target.resolve() == other.resolve():
                raise SettingError(
                    f"Writing {target} would overwrite a file in use here. Choose another name."
                )
        taken.append(target)


def check_csv_name(out: Path | None) -> None:
    """Refuse a name that promises another format."""
    if out and out.suffix.lower() in _NOT_TEXT:
        raise SettingError(f"--out is {out}, and it is written as CSV. End the name in .csv.")


def write_result_page(
    path: Path, title: str, summary: Summary, figure: str, caption: str, draw: Callable[..., Any]
) -> None:
    """An HTML page of a summary and one plot."""
    from priorid.report import markup
    from priorid.storage import replacing

    sections = {"Result": markup.summary(summary), "Plot": markup.figure(figure, caption, draw)}
    with replacing(path) as file:
        file.write(markup.document(title, sections).encode())


@contextmanager
def showing_progress() -> Iterator[None]:
    """Once work has lasted a second, show a bar in a terminal and a line now and then elsewhere."""
    from priorid.compiled.jit import when_compiling

    with ExitStack() as stack:
        draw = _bar(stack) if sys.stderr.isatty() else None
        due = time.monotonic() + _QUIET_SECONDS

        def listen(task: str, done: float, total: float) -> None:
            nonlocal due
            if time.monotonic() < due:
                return
            if draw:
                draw(task, done, total)
            else:
                print(f"{task}: {done / max(total, 1):.0%}", file=sys.stderr, flush=True)
                due = time.monotonic() + _SECONDS_BETWEEN_LINES

        notice = "Compiling, which happens once for each kind of model ..."
        stack.enter_context(when_compiling(lambda: print(notice, file=sys.stderr, flush=True)))
        stack.enter_context(progress.listening(listen))
        yield


def _bar(stack: ExitStack) -> progress.Listener:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
    row = bar.add_task("", visible=False)
    return lambda task, done, total: bar.update(
        row, description=task, completed=done, total=total, visible=True
    )

"""``priorid fit``."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from priorid.cli.console import (
    Force,
    Inputs,
    Json,
    Outputs,
    Report,
    Target,
    check_targets,
    show,
    showing_progress,
)
from priorid.cli.describe import numbers_of
from priorid.cli.models import ModelFlags
from priorid.cli.reading import Reading
from priorid.cli.structures import declared_flags, extended, named_families
from priorid.errors import SettingError
from priorid.products import MODEL, PAGE

if TYPE_CHECKING:
    from priorid.data import Data


def fit(
    *files: Path,
    inputs: Inputs = None,
    outputs: Outputs = None,
    out: Target = None,
    test: Annotated[list[Path] | None, Parameter(negative=())] = None,
    hold_out: float | None = None,
    init: int | None = None,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    model: ModelFlags | None = None,
    reading: Reading | None = None,
) -> None:
    """Fit a model to one or more logs, print it with its scores, and save it.

    Parameters
    ----------
    files
        The logs, one for each experiment.
    out
        The model file to write.
    test
        A log to score the model on, and not to fit. May be repeated.
    hold_out
        The share at the end of each log, such as 0.3, to score the model on, and not to fit.
    init
        How many measured samples start each scored run.
    """
    from priorid.checks import whole_number
    from priorid.report.replay import TRAINING, Assessment

    if not files:
        raise SettingError("Name at least one file to fit.")
    for file in files:
        if len(files) > 1 and not file.suffix and not file.expanduser().exists():
            raise SettingError(f"There is no file {file}. Put commas between columns: -u a,b.")
    if init is not None:
        whole_number("--init", init)
    model, reading = model or ModelFlags(), reading or Reading()
    check_targets([out, report], filter(None, [*files, *(test or ()), model.dwo.anchor_file]))
    MODEL.check_replaces(out, force)
    PAGE.check_replaces(report, force)
    logs = _logs(reading.data(files, inputs, outputs), hold_out, test or [], reading)

    with showing_progress():
        fitted = model.fit(logs[TRAINING])
        if out:
            fitted.save(out)
        assessment = Assessment.of(fitted, logs, init)
        if report:
            from priorid.report.page import write_page

            write_page(report, assessment)

    notes = reading.reminders() if out else ["The model was not saved. Pass -o FILE to keep it."]
    written = {name: str(path) for name, path in [("saved as", out), ("report", report)] if path}
    summary = assessment.summary().extended(facts=written, notes=tuple(notes))
    show(summary, json, **numbers_of(fitted))


def add_family_flags() -> None:
    """Give :func:`fit` the names and flags that the families declare. This imports them."""
    names: Any = ("auto", "dwo", *named_families())
    settings = declared_flags()
    flags = extended(
        ModelFlags,
        ("model", Literal[names], "auto"),
        ("structure", settings, field(default_factory=settings)),
    )
    fit.__annotations__["model"] = flags | None


def _logs(
    data: "Data", hold_out: float | None, tests: list[Path], reading: Reading
) -> dict[str, "Data"]:
    """The training data, and all that is only scored. A fault in those shows before the fit."""
    from priorid.checks import probability
    from priorid.report.replay import TRAINING

    logs = {TRAINING: data}
    if hold_out is not None:
        logs[TRAINING], logs["held out"] = data.split(1 - probability("--hold-out", hold_out))
    for file in tests:
        name = str(file.absolute()) if file.name in logs else file.name
        logs[name] = reading.like(data, file)
    return logs

"""``priorid monitor``."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorid.cli.console import (
    Force,
    Inputs,
    Json,
    Outputs,
    Report,
    Switch,
    check_targets,
    show,
    showing_progress,
    write_result_page,
)
from priorid.cli.reading import Reading, in_channels_of
from priorid.errors import DataError, SettingError
from priorid.products import PAGE

if TYPE_CHECKING:
    from priorid.model import Model
    from priorid.monitoring import Verdict

CHANGED = 3


def monitor(
    model: Path,
    file: Path | None = None,
    /,
    *,
    inputs: Inputs = None,
    outputs: Outputs = None,
    stdin: Switch = False,
    tolerance: float = 0.1,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    reading: Reading | None = None,
) -> None:
    """Say whether the plant has changed since a model was fitted, when, and in what.

    The exit code is 3 if it has.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    file
        A new log. Columns are found by the model's names, or else give them with -u and -y.
    stdin
        Read a header and then one sample a line, with commas between, from standard input. Print a
        line whenever the verdict changes.
    tolerance
        The relative change of a gain that is too small to matter.
    """
    from priorid import monitoring
    from priorid.model import load

    if stdin == bool(file):
        raise SettingError("Give monitor either a log, or --stdin to read samples as they come.")
    if stdin and reading and reading != Reading():
        raise SettingError("The flags for reading a log do not go with --stdin. Leave them out.")
    check_targets([report], filter(None, [model, file]))
    PAGE.check_replaces(report, force)
    fitted = load(model)
    names = inputs or fitted.inputs, outputs or fitted.outputs
    notes: tuple[str, ...] = ()
    if file:
        data = in_channels_of(fitted, (reading or Reading()).log(file, *names).data)
        with showing_progress():
            verdict, notes = monitoring.monitor(fitted, data, tolerance=tolerance), data.notes
    else:
        columns = [name for given in names for text in given for name in text.split(",")]
        verdict = _follow(fitted, columns, tolerance, json)
    if report:
        from priorid.report import plot

        caption = "The model's errors when it predicts one sample ahead."
        title, draw = f"Monitoring {', '.join(fitted.outputs)}", partial(plot.verdict, verdict)
        write_result_page(report, title, verdict.summary(), "Errors", caption, draw)
    if file:
        facts = {"report": str(report)} if report else {}
        show(verdict.summary().extended(facts=facts, notes=notes), json, **_numbers(verdict))
    if verdict.changed:
        sys.stdout.flush()
        sys.exit(CHANGED)


def _numbers(verdict: "Verdict") -> dict[str, Any]:
    changes = [change._asdict() for change in verdict.changes]
    return {"status": verdict.status, "row": verdict.row, "changes": changes}


def _follow(model: "Model", columns: list[str], tolerance: float, as_json: bool) -> "Verdict":
    import csv
    import json

    from priorid import monitoring
    from priorid.data.signals import positions

    if len(columns) != len(model.inputs + model.outputs):
        raise SettingError(
            f"-u and -y name {columns}; expected one for each of {[*model.inputs, *model.outputs]}."
        )
    watch, lines = monitoring.monitor(model, tolerance=tolerance), csv.reader(sys.stdin)
    header = [name.strip().lstrip("\ufeff") for name in next(lines, [])]
    places, said = positions(columns, header, "column"), None
    for cells in filter(None, lines):
        if len(cells) != len(header):
            raise DataError(
                f"Line {lines.line_num} has {len(cells)} values; expected {len(header)}, as in the "
                "header, with commas between."
            )
        sample = [_number(cells[place]) for place in places]
        verdict = watch.update(sample[: len(model.inputs)], sample[len(model.inputs) :])
        if said != (said := (verdict.status, [change[:3] for change in verdict.changes])):
            words = " ".join([f"{verdict.status}.", *map(str, verdict.changes)])
            record = {"sample": watch.samples} | _numbers(verdict)
            print(json.dumps(record) if as_json else f"Sample {watch.samples}: {words}", flush=True)
    return watch.verdict


def _number(text: str) -> float:
    """A historian writes words such as Bad for a missing value."""
    try:
        return number if math.isfinite(number := float(text)) else math.nan
    except ValueError:
        return math.nan

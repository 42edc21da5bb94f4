"""``priorid simulate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorid.cli.console import (
    Force,
    Inputs,
    Json,
    Outputs,
    Report,
    Target,
    check_csv_name,
    check_targets,
    show,
    showing_progress,
)
from priorid.cli.reading import Reading, in_channels_of
from priorid.errors import SettingError
from priorid.products import PAGE, RUN
from priorid.summary import Cell, Summary

if TYPE_CHECKING:
    from priorid.arrays import Vector
    from priorid.report.replay import Replay


def simulate(
    model: Path,
    file: Path,
    /,
    *,
    inputs: Inputs = None,
    outputs: Outputs = None,
    out: Target = None,
    init: int | None = None,
    horizon: int | None = None,
    level: float = 0.95,
    scheduler: str | None = None,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    reading: Reading | None = None,
) -> None:
    """Run a saved model on a log, print its scores, and write its outputs with their bands.

    Columns are found by the model's names. If the log has others, give them with -u and -y, in the
    model's order.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    file
        The log. If it has no output columns, the run starts from steady state.
    out
        The CSV file to write, row for row with the log.
    init
        How many measured samples start the run. By default the model decides.
    horizon
        Predict this many steps ahead, and do not run free.
    level
        The share of measurements that the bands should hold.
    scheduler
        The address of a Dask scheduler, whose workers then share the run.
    """
    from priorid.checks import probability
    from priorid.data.reading import write_csv
    from priorid.model import load
    from priorid.report.replay import Assessment, Replay

    check_targets([out, report], [model, file])
    check_csv_name(out)
    RUN.check_replaces(out, force)
    PAGE.check_replaces(report, force)
    probability("--level", level)
    fitted = load(model)
    names = inputs or fitted.inputs, outputs or fitted.outputs
    log = (reading or Reading()).log(file, *names, optional_outputs=not outputs)
    data = in_channels_of(fitted, log.data)
    with showing_progress():
        if data.outputs:
            replay = Replay.of(fitted, data, init, horizon, scheduler)
        elif init is None and horizon is None:
            replay = Replay.whole(fitted.simulate(data, start="steady"))
        else:
            raise SettingError(
                f"--init and --horizon need measured outputs, and {file} has no column "
                f"{fitted.outputs[0]!r}."
            )
        columns = replay.columns(level)
        if out:
            write_csv(out, log.beside(columns))
        if report:
            from priorid.report.page import write_page

            write_page(report, Assessment(fitted, {file.name: replay.data}, {file.name: replay}))

    summary, numbers = _outcome(replay, columns.get("outside"))
    written = {name: str(path) for name, path in [("written to", out), ("report", report)] if path}
    show(summary.extended(facts=written, notes=(*data.notes, *replay.notes)), json, **numbers)


def _outcome(replay: "Replay", outside: "Vector | None") -> tuple[Summary, dict[str, Any]]:
    run = replay.run
    share = None if outside is None else float((outside > 0).sum() / len(run.data))
    facts: dict[str, Cell] = {"start": replay.start}
    if share is not None:
        facts["outside the training data"] = f"{share:.1%} of the steps"
    tables = (run.scores.table("Scores"),) if replay.is_scored else ()
    numbers = {
        "samples": len(replay.data),
        "simulated": len(run.data),
        "init": run.init,
        "restarts": replay.restarts,
        "outside": share,
    }
    return Summary(run.title, facts, tables), numbers

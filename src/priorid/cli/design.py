"""``priorid design``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorid.cli.console import (
    Force,
    Json,
    Target,
    check_csv_name,
    check_targets,
    show,
    showing_progress,
    write_result_page,
)
from priorid.cli.reading import Reading
from priorid.errors import SettingError
from priorid.products import PAGE, PLAN
from priorid.summary import Cell

Values = Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)]


def design(
    model: Path | None = None,
    /,
    *,
    samples: int,
    u_min: Values,
    u_max: Values,
    du_max: Values = None,
    y_min: Values = None,
    y_max: Values = None,
    start: Values = None,
    data: Annotated[list[Path] | None, Parameter(negative=())] = None,
    typical: Path | None = None,
    accuracy: Values = None,
    settling_time: float | None = None,
    seed: int = 0,
    out: Target = None,
    report: Path | None = None,
    force: Force = False,
    json: Json = False,
    reading: Reading | None = None,
) -> None:
    """Plan the next test of a plant, within its limits, and say what accuracy to expect.

    A limit is one number for all channels, one for each with commas between, or NAME=VALUE.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote. Without one, this is a first test.
    samples
        The length of the test.
    u_min
        The lowest value of each input. For a first test, NAME=VALUE also names it.
    u_max
        The highest value of each input.
    du_max
        The largest change of an input in one sample.
    y_min
        The lowest value that an output may take.
    y_max
        The highest value that an output may take.
    start
        The inputs under which the plant rests before and after the test.
    data
        A log that the model was fitted to. May be repeated.
    typical
        A log of inputs like those under which the model will be used.
    accuracy
        A wanted RMS error, in the output's units. The command says how long a test that needs.
    settling_time
        For a first test: that of the plant, in the unit of --dt.
    seed
        The seed of the search.
    out
        The CSV file to write, with a row for each sample.
    report
        Write an HTML page with a plot of the expected run.
    """
    from priorid import planning
    from priorid.model import load

    check_targets([out, report], filter(None, [model, typical, *(data or [])]))
    check_csv_name(out)
    PLAN.check_replaces(out, force)
    PAGE.check_replaces(report, force)
    reading, wanted = reading or Reading(), _values("accuracy", accuracy)
    flags = {"u_min": u_min, "u_max": u_max, "du_max": du_max, "y_min": y_min, "y_max": y_max}
    given = {name: _values(name, texts) for name, texts in (flags | {"start": start}).items()}
    if model:
        fitted = given["model"] = load(model)
        given["data"] = data and reading.data(data, fitted.inputs, fitted.outputs)
        if typical:
            log = reading.log(typical, fitted.inputs, fitted.outputs, optional_outputs=True)
            given["typical"] = log.data
    elif data or typical or accuracy:
        raise SettingError("--data, --typical and --accuracy need a model. Name its file first.")
    else:
        given["dt"] = reading.dt
    with showing_progress():
        plan = planning.design(samples, settling_time=settling_time, seed=seed, **given)

    facts: dict[str, Cell] = {}
    numbers: dict[str, Any] = {"samples": samples, "start": plan.start.tolist()}
    if expected := plan.expectation:
        numbers["error_before"], numbers["error_after"] = (
            dict(zip(plan.outputs, expected.errors(n).tolist(), strict=True)) for n in (0, 1)
        )
    if wanted is not None:
        needed = numbers["samples_needed"] = plan.samples_for(wanted)
        texts = {None: "out of reach within these limits", 0: "is met already"}
        facts["the wanted accuracy"] = texts.get(needed) or f"needs about {needed:,} samples"
    if out:
        plan.to_csv(out, force=force)
        facts["written to"] = str(out)
    if report:
        from priorid.report import plot

        caption = "The inputs to play, and what a model expects of the outputs, with their limits."
        title, draw = f"A test of {', '.join(plan.inputs)}", partial(plot.plan, plan)
        write_result_page(report, title, plan.summary(), "The test", caption, draw)
        facts["report"] = str(report)
    notes = () if out else ("Nothing was written. Give -o PLAN.csv for the inputs to play.",)
    show(plan.summary().extended(facts=facts, notes=notes), json, **numbers)


def _values(keyword: str, texts: list[str] | None) -> Any:
    """A number, a list or a dict by name, as the library takes them."""
    parts = [part.rpartition("=") for text in texts or () for part in text.split(",")]
    try:
        named = [(name.strip(), float(number)) for name, _, number in parts]
    except ValueError:
        named = []
    names = {name for name, _ in named}
    if names == {""}:
        return [number for _, number in named] if len(named) > 1 else named[0][1]
    if texts and ("" in names or len(names) < len(parts)):
        raise SettingError(
            f"--{keyword.replace('_', '-')} is {','.join(texts)!r}; expected numbers with commas "
            "between, or NAME=VALUE once for each channel."
        )
    return dict(named) or None

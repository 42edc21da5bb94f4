"""``priorid tune``."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorid.cli.console import (
    Force,
    Json,
    check_targets,
    show,
    showing_progress,
    write_result_page,
)
from priorid.errors import SettingError
from priorid.products import PAGE


def tune(
    model: Path,
    /,
    *,
    inputs: Annotated[list[str] | None, Parameter(name=["--input", "-u"], negative=())] = None,
    outputs: Annotated[list[str] | None, Parameter(name=["--output", "-y"], negative=())] = None,
    current: Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)] = None,
    max_sensitivity: float | None = None,
    derivative: bool | None = None,
    max_gain: float = math.inf,
    at: Annotated[list[float] | None, Parameter(negative=())] = None,
    draws: int = 100,
    seed: int = 0,
    report: Path | None = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Find PI or PID settings for a saved model, and compare them with those in use.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    inputs
        An input that may be moved. May be repeated. By default all.
    outputs
        An output to control. May be repeated. By default all.
    current
        The settings in use, in the standard form: Kc,Ti or Kc,Ti,Td. With several loops, repeat it
        as OUTPUT=Kc,Ti.
    max_sensitivity
        The bound on the peak sensitivity: 1.3 is cautious, and 2 aggressive. By default 1.6.
    derivative
        Give PID, or with --no-derivative PI. By default PID, if that saves 40% of the error.
    max_gain
        A bound on the size of Kc.
    at
        A value of the only input at which to linearise. May be repeated.
    draws
        On how many plausible models the bound is checked.
    seed
        The seed of those.
    report
        Write an HTML page with the settings and a plot of the closed loop.
    """
    from priorid.control.tuning import tune_pid
    from priorid.model import load

    check_targets([report], [model])
    PAGE.check_replaces(report, force)
    with showing_progress():
        result = tune_pid(
            load(model),
            _settings(current or []),
            max_sensitivity=max_sensitivity,
            derivative=derivative,
            max_gain=max_gain,
            inputs=inputs,
            outputs=outputs,
            at=at,
            draws=draws,
            seed=seed,
        )
        if report:
            from priorid.report import plot

            caption = "The linearised model under control, with no limit on its input."
            title, draw = f"Tuning of {', '.join(result.pairing)}", partial(plot.tuning, result)
            write_result_page(report, title, result.summary(), "Closed loop", caption, draw)
    loops = [{"output": o.output, "input": o.input, **o.settings._asdict()} for o in result.loops]
    summary = result.summary().extended(facts={"report": str(report)} if report else {})
    show(summary, json, loops=loops, max_sensitivity=result.max_sensitivity)


def _settings(texts: list[str]) -> Any:
    parts = (text.rpartition("=") for text in texts)
    named = {output: numbers.split(",") for output, _, numbers in parts}
    if len(named) < len(texts) or ("" in named and len(texts) > 1):
        raise SettingError(f"--current is {texts}; expected OUTPUT=Kc,Ti once for each loop.")
    return named.get("", named) or None

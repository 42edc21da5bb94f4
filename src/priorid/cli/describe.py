"""``priorid describe``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorid.cli.console import Force, Json, Report, check_targets, show, showing_progress
from priorid.products import PAGE
from priorid.summary import Summary

if TYPE_CHECKING:
    from priorid.model import Model


def describe(
    model: Path, /, *, report: Report = None, force: Force = False, json: Json = False
) -> None:
    """Print a saved model: its gains and times, findings, equation, parameters and fit.

    An average is followed by each of its members.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    """
    from priorid.model import load

    check_targets([report], [model])
    PAGE.check_replaces(report, force)
    fitted = load(model)
    if report:
        from priorid.report.page import write_report

        with showing_progress():
            write_report(report, fitted, force=force)
    show(fitted.summary(), json, **numbers_of(fitted))
    if not json:
        for member in getattr(fitted, "members", ()):
            print()
            show(_plain(member), json)


def numbers_of(model: "Model") -> dict[str, Any]:
    """What a program wants to know of a model, in full precision."""
    members = getattr(model, "members", ())
    return {
        "kind": model.kind,
        "inputs": model.inputs,
        "outputs": model.outputs,
        "units": dict(model.channels.units),
        "dt": model.dt,
        "parameters": dict(getattr(model, "parameters", {})),
        "members": [_plain(member).as_json() | numbers_of(member) for member in members],
    }


def _plain(member: "Model") -> Summary:
    """A member's summary. The gains and findings that count are those of the average."""
    return replace(member.summary(), headline=None)

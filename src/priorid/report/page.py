"""One self-contained HTML page on a model: what was found, how it behaves, and last what it is."""

import os
from collections.abc import Mapping
from dataclasses import replace

from priorid import progress
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import Average, Model
from priorid.products import PAGE
from priorid.report import markup
from priorid.report.contents import plots_of
from priorid.report.replay import TRAINING, Assessment
from priorid.storage import replacing
from priorid.summary import Summary


def write_report(
    path: str | os.PathLike[str],
    model: Model,
    training: Data | None = None,
    test: Data | Mapping[str, Data] | None = None,
    *,
    init: int | None = None,
    force: bool = False,
) -> None:
    """Write one HTML page with a model's scores, equation, constraints and plots.

    The page needs no network. It shows the data, so share it as you would the log.

    Parameters
    ----------
    path : path
        The file to write.
    model : Model
        A model of any kind.
    training : Data, optional
        The data that it was fitted to.
    test : Data or dict of str to Data, optional
        One or several named logs that it was not fitted to.
    init : int, optional
        As in :meth:`Model.simulate`.
    force : bool, default False
        Replace the file even if it is not one of these reports.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> pid.write_report("reactor.html", model)
    """
    if not isinstance(model, Model):
        raise SettingError(f"Expected a fitted model, got a {type(model).__name__}.")
    PAGE.check_replaces(path, force)
    logs = {} if training is None else {TRAINING: training}
    if test is not None:
        logs |= test if isinstance(test, Mapping) else {"test": test}
    write_page(path, Assessment.of(model, logs, init))


def write_page(path: str | os.PathLike[str], assessment: Assessment) -> None:
    """The page of :func:`write_report`, for runs that were made already."""
    model, described = assessment.model, assessment.model.summary()
    scores = Summary("", tables=(assessment.scores(),), notes=assessment.notes())
    sections = {
        "Findings": markup.summary(Summary("", headline=described.headline)),
        "Validation": markup.summary(scores),
        "Responses": "",
        "Residuals": "",
        "Data": "",
        "Choices": "",
        "Model": markup.summary(replace(described, title="", headline=None)),
    }
    for section, title, caption, draw in progress.track("Drawing the report", plots_of(assessment)):
        with progress.listening(None):
            sections[section] += markup.figure(title, caption, draw)
    sections["Members"] = _members(model)
    inputs = f" from {', '.join(model.inputs)}" if model.inputs else ""
    title = f"{described.title}: {', '.join(model.outputs)}{inputs}"
    with replacing(path) as file:
        file.write(markup.document(title, sections).encode())


def _members(model: Model) -> str:
    """The summary of each model in an average. The heaviest comes first, and all are folded."""
    if not isinstance(model, Average):
        return ""
    parts: list[str] = []
    weights = model.weights.mean(axis=1)
    for weight, member in sorted(zip(weights, model.members, strict=True), key=lambda p: -p[0]):
        content = markup.summary(replace(member.summary(), title="", headline=None))
        parts.append(markup.folding(f"{member.title}, weight {weight:.3g}", content))
    return "".join(parts)

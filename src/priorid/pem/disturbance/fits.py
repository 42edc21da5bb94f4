"""From the arguments of ``fit`` and ``refit`` to a finished model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from priorid.arrays import Vector
from priorid.data import Channels, Data
from priorid.data.faults import faults
from priorid.data.step_tests import with_rest_before
from priorid.pem import fitting
from priorid.pem.disturbance import findings
from priorid.pem.disturbance.choice import Selection
from priorid.pem.estimable import M
from priorid.pem.losses.base import Horizon
from priorid.pem.options import Options, StartOption
from priorid.pem.priors.base import Prior
from priorid.pem.report import FitReport


def estimated(
    start: Callable[[Data, Channels], M],
    other_starts: Callable[[Data, Channels], Sequence[M]],
    data: Data,
    priors: tuple[Prior, ...],
    options: Options,
) -> M:
    """The finished model of the plant that ``start`` gives the first value of."""
    channels, bad_readings = Channels.of(data), tuple[str, ...]()
    if options.loss != "squared" and (bad_readings := (found := faults(data)).findings):
        data = found.removed(data)
        channels = Channels.of(data)
    padded = data if options.horizon == 1 or options.start == "free" else with_rest_before(data)
    first = start(padded, channels)
    if first.has_hidden_state:
        has_choices = options.horizon == "simulation"
    else:  # Measurements fix the state, so there is no start to choose.
        has_choices = options.noise is not None or options.loss != "squared"
    if not has_choices:
        model = fitting.fit(first, data, priors, options.horizon, options.max_iterations)
        return replace(model, findings=(*bad_readings, *findings.of_inputs(data, [], False)))
    selection = Selection(data, priors, options)
    estimate = selection.best(first, lambda: other_starts(padded, channels))
    return selection.finished(estimate, bad_readings)


def refit(
    plant: M,
    data: Data,
    priors: Sequence[Prior],
    report: FitReport,
    max_iterations: int | None,
    weights: Vector | None,
    *,
    warm: bool,
) -> M:
    """A fit to other data by the method in ``report``. A start that was chosen is chosen anew."""
    method, bad_readings = report.method, tuple[str, ...]()
    assert method is not None
    if method.loss == "robust":
        found = faults(data)
        data, bad_readings = found.removed(data), found.findings
    start: StartOption = "auto" if "start" in method.chosen else method.start
    horizon: Horizon = "simulation" if plant.has_hidden_state else report.horizon
    options = Options(horizon, max_iterations, method.noise, method.loss, start)
    selection = Selection(data, tuple(priors), options, len(data) * len(data.outputs), weights)
    plant = replace(plant, continuations=(), findings=())
    return selection.finished(selection.again(plant, warm=warm), bad_readings)

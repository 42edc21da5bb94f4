"""What a fit found in its data, in plain words."""

from collections.abc import Sequence
from math import log

import numpy as np

from priorid.arrays import Matrix
from priorid.data import Data
from priorid.data.autoregression import Autoregression
from priorid.data.evidence import moving_together
from priorid.pem.disturbance.estimator import EXACT, Estimate
from priorid.pem.parameters import listing

NOTHING_FOUND = "Nothing was found"
_TOGETHER = 0.98  # The share of an input's variance that the others explain.


def of_estimate(found: Estimate, data: Data, controlled: list[str]) -> tuple[str, ...]:
    """For a fit that may have a disturbance model."""
    said = list(of_inputs(data, controlled, found.noise is not None))
    if found.noise and found.noise.integrated:
        kind = "A load at the input" if found.noise.at == "input" else "The output"
        said.append(
            f"Drift: {kind.lower()} wanders for reasons that are not logged. The fit allows for "
            "it, and a free run of the plant alone will stray from the log."
        )
    silent = _silent_outputs(found.residuals, found.freedom, data)
    # The free run of too simple a model may explain much, and yet have rough errors.
    runs_well = not found.noise and np.nanvar(found.residuals, axis=0).max() < 0.5
    if silent and not (runs_well or found.dependence.is_significant):
        said.insert(0, nothing_found(silent))
    return tuple(said)


def nothing_found(outputs: Sequence[str]) -> str:
    """The finding that these outputs show no response."""
    return (
        f"{NOTHING_FOUND}: the inputs explain no more of {listing(outputs)} than chance would. "
        "Log a test with larger or longer moves."
    )


def of_inputs(data: Data, controlled: list[str], is_allowed_for: bool) -> tuple[str, ...]:
    """Feedback, and inputs whose effects the data cannot show."""
    said = []
    if controlled:
        said.append(
            f"Feedback: {listing(controlled)} reacted to the outputs, as under a controller. "
            + (
                "The fit allows for it."
                if is_allowed_for
                else "That biases a fit with no disturbance model, unless disturbances are small."
            )
        )
    if together := moving_together(data, _TOGETHER):
        said.append(
            f"The inputs {listing(together)} moved together, so their effects cannot be told "
            "apart. Only their joint effect is known well."
        )
    u = data.stacked()[0]
    is_still = np.fmin.reduce(u, axis=0) == np.fmax.reduce(u, axis=0)
    if still := [name for name, flag in zip(data.inputs, is_still, strict=True) if flag]:
        said.append(f"{listing(still)} never moved, so the data says nothing of the effect.")
    return tuple(said)


def _silent_outputs(residuals: Matrix, freedom: float, data: Data) -> list[str]:
    """The outputs whose own past predicts them as well as the model does, by BIC."""
    y, names = data.stacked()[1], []
    for name, errors, measured in zip(data.outputs, residuals.T, y.T, strict=True):
        if data.inputs and (rows := int(np.sum(~np.isnan(errors)))):
            alone = Autoregression.of(measured / (np.nanstd(measured) or 1.0), price=2.0)
            helped = Autoregression.of(errors, price=2.0)
            gained = rows * log((alone.variance + EXACT) / (helped.variance + EXACT))
            gained += 2 * (alone.order - helped.order)
            names += [name] * (gained < freedom / len(data.outputs) * log(rows))
    return names

"""A model as a CasADi function."""

from typing import Any

from priorid import symbolic
from priorid.errors import SettingError
from priorid.model import Model


def to_casadi(model: Model) -> Any:
    """Convert one step of a parametric model's free run to CasADi.

    Parameters
    ----------
    model : Model
        A DWO model has no formula, and is refused.

    Returns
    -------
    casadi.Function
        From (x, u) to (x_next, y). ``x`` is the model's own state, as ``model.initial_state`` and
        ``model.stepper`` give it. ``u`` and ``y`` are in the data's units and the model's order of
        channels.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
    >>> x_next, y = pid.to_casadi(model)(model.steady_state(1.0)[1], 1.0)
    >>> round(float(y), 3)
    2.0
    """
    return step_function(model, "step")


def step_function(model: Model, name: str) -> Any:
    """From (x, u) to (x_next, y)."""
    if not isinstance(model, Model):
        raise SettingError(f"Expected a fitted model, got a {type(model).__name__}. Fit it first.")
    x, u = symbolic.SX.sym("x", model.state_size), symbolic.SX.sym("u", len(model.inputs))
    results = [symbolic.densify(result) for result in model.symbolic_step(x, u)]
    return symbolic.Function(name, [x, u], results, ["x", "u"], ["x_next", "y"])


def correction_function(model: Model, name: str) -> Any:
    """From the state after a step, that step's y and the measured y, to the corrected state."""
    x = symbolic.SX.sym("x", model.state_size)
    y, measured = (symbolic.SX.sym(label, len(model.outputs)) for label in ("y", "measured"))
    return symbolic.Function(
        name, [x, y, measured], [symbolic.densify(model.symbolic_correction(x, y, measured))]
    )

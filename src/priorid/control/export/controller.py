"""An MPC as one file of C: its model and solvers from CasADi, within a template of its step."""

from typing import Any

import numpy as np

from priorid import symbolic
from priorid.control import solver, subproblem, terminal
from priorid.control.export.c_text import first_state, generated, string_list, template
from priorid.control.export.functions import step_function
from priorid.control.mpc import MPC as MPC
from priorid.control.observer import IMPLAUSIBLE
from priorid.data.signals import positions
from priorid.errors import SettingError

_SETTLING_SAMPLES = 500
_QUIET = {"print_iter": False, "print_header": False, "print_info": False, "error_on_fail": False}


def controller_source(mpc: MPC, name: str, header: bool) -> str:
    """See ``to_c``."""
    if mpc.on_off:
        raise SettingError(
            f"The inputs {list(mpc.on_off)} are on or off, and the C has no search for those. "
            "Export a controller without on_off, and pulse them by its answer."
        )
    controller, model = mpc._controller, mpc._form
    stage, functions = _stage(model, name), _solvers(mpc, name)
    future, settings, tail = controller.future, mpc.settings, controller.terminal
    rated, bounded = settings.du.channels.size, settings.y.channels.size
    sizes = {
        "name": name,
        "NAME": name.upper(),
        "inputs": len(mpc.inputs),
        "disturbances": len(mpc.disturbances),
        "all_inputs": len(model.inputs),
        "outputs": len(model.outputs),
        "states": model.state_size,
        "state_length": max(model.state_size, 1),
        "joint": model.state_size + len(model.outputs),
        "known": model.state_size + len(model.inputs),
        "tail": len(tail.weights),
        "horizon": mpc.horizon,
        "moves": mpc.control_horizon,
        "variables": controller.plan.size,
        "rated": rated,
        "bounded": bounded,
        "row_length": max(mpc.control_horizon * rated + mpc.horizon * bounded, 1),
        "first_move": future.first_move,
        "is_nonlinear": 1 - tail.is_linear,
        "dt": repr(float(model.dt or 0)),
        "work": max(f.sz_w() for f in functions) + 1,
        "integer_work": max(f.sz_iw() for f in functions) + 1,
        "arguments": max(f.sz_arg() for f in functions),
        "results": max(f.sz_res() for f in functions),
    }
    declarations = template("controller.h").substitute(sizes)
    if header:
        return declarations
    definitions = template("controller.c").substitute(
        sizes,
        constants="\n".join(_constant(*pair) for pair in _constants(mpc).items()),
        input_names=string_list(mpc.inputs),
        disturbance_names=string_list(mpc.disturbances),
        output_names=string_list(model.outputs),
    )
    return "\n".join(
        [declarations, "#include <string.h>", generated(name, [stage, *functions]), definitions]
    )


def _stage(model: Any, name: str) -> Any:
    """From (x, u) to the next state, y and the Jacobian, row by row."""
    step = step_function(model, "step")
    given = step.sx_in()
    results = step(*given)
    jacobian = symbolic.densify(
        symbolic.jacobian(symbolic.vertcat(*results), symbolic.vertcat(*given)).T
    )
    return symbolic.Function(f"{name}_casadi_stage", given, [*results, jacobian], {"cse": True})


def _solvers(mpc: MPC, name: str) -> list[Any]:
    """The Newton step, and the QP with a slack for each soft row. C stores matrices row by row."""
    settings, future, size = mpc.settings, mpc._controller.future, mpc._controller.plan.size
    y_std, channels = mpc.model.channels.y.std, (settings.u.channels, settings.y.channels)
    problem = subproblem.Subproblem.of(settings, future, y_std, *channels)
    first = mpc.control_horizon * settings.u.channels.size
    softness = problem.qp.softness[first:]
    count, slacks = softness.size, int(np.count_nonzero(softness))

    triangle, gradient = symbolic.MX.sym("h", size, size), symbolic.MX.sym("g", size)
    rows = symbolic.MX.sym("a", size, count)
    low, high = (symbolic.MX.sym(label, size + count) for label in ("low", "high"))
    hessian = symbolic.triu2symm(symbolic.triu(triangle))
    newton = symbolic.solve(hessian, -gradient, "ldl")

    # An output depends only on the moves before it, which halves the solver's work.
    latest = np.repeat(np.arange(mpc.horizon) + 2 - future.first_move, settings.y.channels.size)
    used = np.vstack(
        [
            problem.qp.rows[first:][: count - slacks],
            np.arange(size) < len(mpc.inputs) * latest[:, None],
        ]
    )
    pattern = symbolic.sparsify(symbolic.DM(used).reshape(used.shape)).sparsity()
    slack_columns = symbolic.sparsify(
        symbolic.DM(-np.eye(count, slacks, slacks - count)).reshape((count, slacks))
    )
    matrices = {
        "h": symbolic.diagcat(hessian, symbolic.diag(symbolic.DM(1 / softness[count - slacks :])))
        if slacks
        else hessian,
        "a": symbolic.horzcat(symbolic.project(rows.T, pattern), slack_columns),
    }
    options = _QUIET | {"max_iter": 4 * (size + count) + 1, "dual_inf_tol": 1e-6}
    qp = symbolic.conic("qp", "qrqp", {key: m.sparsity() for key, m in matrices.items()}, options)
    # The bounds that the plan touches or breaks are a warm start.
    is_warm = symbolic.MX.sym("is_warm")
    touched = is_warm * ((high <= 1e-9) - (low >= -1e-9))
    free = symbolic.DM.inf(slacks, 1)
    answer = qp(
        g=symbolic.vertcat(gradient, symbolic.DM.zeros(slacks, 1)),
        lbx=symbolic.vertcat(low[:size], -free),
        ubx=symbolic.vertcat(high[:size], free),
        lam_x0=symbolic.vertcat(touched[:size], symbolic.DM.zeros(slacks, 1)),
        **matrices,
        **({"lba": low[size:], "uba": high[size:], "lam_a0": touched[size:]} if count else {}),
    )
    given = [triangle, gradient, rows, low, high]
    return [
        symbolic.Function(f"{name}_casadi_newton", given, [newton]),
        symbolic.Function(f"{name}_casadi_bounded", [*given, is_warm], [answer["x"][:size]]),
    ]


def _constants(mpc: MPC) -> dict[str, Any]:
    controller, settings, channels = mpc._controller, mpc.settings, mpc.model.channels
    observer, future, tail = controller.observer, controller.future, controller.terminal
    constants = {
        "MANIPULATED": future.manipulated,
        "MEASURED": np.array(positions(mpc.disturbances, channels.inputs, "input"), dtype=int),
        "RATED_INPUTS": settings.du.channels,
        "BOUNDED_OUTPUTS": settings.y.channels,
        "INPUT_MEAN": channels.u.mean,
        "U_STD": future.u_std,
        "Y_MEAN": channels.y.mean,
        "Y_STD": channels.y.std,
        "FIRST_STATE": first_state(mpc._plant, None),
        "INNOVATIONS": observer.innovations,
        "NOISES": len(observer.innovations),
        "INPUT_NOISE": observer.input_noise,
        "NOISE": observer.noise,
        "AVERAGING": observer.averaging,
        "ERROR_WEIGHTS": settings.error_weights,
        "MOVE_WEIGHTS": settings.move_weights,
        "VIOLATION_WEIGHTS": settings.violation_weights,
        "TARGET_WEIGHTS": settings.target_weights,
        "TARGETS": settings.targets,
        "PRICES": settings.prices,
        "USUAL_LOW": controller.usual.low,
        "USUAL_HIGH": controller.usual.high,
        "STRIDES": controller.strides,
        "MAX_ITERATIONS": controller.max_iterations,
        "SETTLING_SAMPLES": _SETTLING_SAMPLES,
        "IMPLAUSIBLE": IMPLAUSIBLE,
        "DAMPING": subproblem.DAMPING,
    }
    for letter in "u", "du", "y":
        constants[f"{letter.upper()}_MIN"], constants[f"{letter.upper()}_MAX"] = getattr(
            settings, letter
        )
    for label in "SHORT_STEP", "ON_BOUND", "LITTLE_GAIN", "BACKTRACK", "OFF_TARGET", "PROGRESS":
        constants[label] = getattr(solver, label)
    if tail.is_linear:
        return constants | {"TERMINAL_WEIGHTS": tail.weights}
    return constants | {
        "FIRST_COST": tail.first,
        "FIRST_TRANSPOSED": tail.transposed,
        "FIRST_PUSHES": tail.pushes,
        "STAGE_WEIGHTS": tail.stage_weights,
        "TAIL_MOVE_WEIGHTS": tail.move_weights,
        **{label: getattr(terminal, label) for label in ("DISCOUNT", "FOLLOWING", "EXPLODED")},
    }


def _constant(label: str, value: Any) -> str:
    kind = "int" if np.asarray(value).dtype.kind == "i" else "double"
    text = ", ".join(map(repr, np.ravel(value).tolist())).replace("inf", "INFINITY")
    if np.ndim(value):  # C has no empty arrays.
        return f"static const {kind} {label}[] = {{{text or 0}}};"
    return f"static const {kind} {label} = {text};"

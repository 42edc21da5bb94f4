"""A model as one file of C: CasADi's generated code, behind three plain functions."""

import re
from string import Template
from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike

from priorid.control.export.c_text import first_state, generated, in_single_precision, string_list
from priorid.control.export.functions import correction_function, step_function
from priorid.errors import SettingError
from priorid.model import Model

if TYPE_CHECKING:
    from priorid.control.mpc import MPC

_DECLARATIONS = Template("""\
/* A dynamic model that priorid identified. C99; it needs the math library and no heap.
 *
 *     double state[${NAME}_STATE_LENGTH], y[${NAME}_OUTPUTS];
 *     ${name}_reset(state);
 *     at each sample:
 *         ${name}_step(state, u, y);              y(t) from u(t); the state moves on
 *         ${name}_correct(state, y, measured);    leave this out for a free run
 *
 * Signals are in the units of the data, and in the order of the lists of names.
 */
#ifndef ${NAME}_DECLARED
#define ${NAME}_DECLARED

#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs
#define ${NAME}_STATES $states
#define ${NAME}_STATE_LENGTH $length /* At least 1, since C has no empty arrays. */
#define ${NAME}_SAMPLE_TIME $dt /* 0 if it is not known. */

#ifdef __cplusplus
extern "C" {
#endif

/* In UTF-8. Each list ends with a null pointer. */
extern const char *const ${name}_input_names[];
extern const char *const ${name}_output_names[];

void ${name}_reset(double *state);
/* Returns 0. If an input or output is not finite, returns 1 and changes nothing. */
int ${name}_step(double *state, const double *u, double *y);
/* Takes the y of the last step. NaN stands for an output that was not measured. */
void ${name}_correct(double *state, const double *y, const double *measured);

#ifdef __cplusplus
}
#endif
#endif
""")

_DEFINITIONS = Template("""\
const char *const ${name}_input_names[] = {$input_names};
const char *const ${name}_output_names[] = {$output_names};

void ${name}_reset(double *state) {
  static const double first[${NAME}_STATE_LENGTH] = {$state};
  for (int i = 0; i < ${NAME}_STATES; i++) state[i] = first[i];
}

int ${name}_step(double *state, const double *u, double *y) {
  double next[${NAME}_STATE_LENGTH], outputs[${NAME}_OUTPUTS];
  const double *arguments[] = {state, u};
  double *results[] = {next, outputs};
  for (int i = 0; i < ${NAME}_INPUTS; i++) if (!isfinite(u[i])) return 1;
  ${name}_casadi_step(arguments, results, 0, 0, 0);
  for (int j = 0; j < ${NAME}_OUTPUTS; j++) if (!isfinite(outputs[j])) return 1;
  for (int j = 0; j < ${NAME}_OUTPUTS; j++) y[j] = outputs[j];
  for (int i = 0; i < ${NAME}_STATES; i++) state[i] = next[i];
  return 0;
}

void ${name}_correct(double *state, const double *y, const double *measured) {
  double next[${NAME}_STATE_LENGTH];
  const double *arguments[] = {state, y, measured};
  double *results[] = {next};
  ${name}_casadi_correct(arguments, results, 0, 0, 0);
  for (int i = 0; i < ${NAME}_STATES; i++) state[i] = next[i];
}
""")


def to_c(
    model: "Model | MPC",
    name: str = "plant",
    *,
    state: ArrayLike | None = None,
    header: bool = False,
    precision: Literal["double", "single"] = "double",
) -> str:
    """Generate C99 that runs a parametric model, or a whole :class:`MPC` on such a model.

    The code needs only the math library, and uses no heap and no global state. Generating it needs
    the ``export`` extra.

    Parameters
    ----------
    model : Model or MPC
        A DWO model has no formula, and is refused.
    name : str, default "plant"
        What every name in the file begins with.
    state : array_like, optional
        The state that a model's ``reset`` gives, such as ``model.initial_state(history)``. By
        default the model is at rest under its mean input.
    header : bool, default False
        Give only the declarations.
    precision : {"double", "single"}, default "double"
        With ``"single"``, a model uses ``float`` throughout.

    Returns
    -------
    str
        The text of one file.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> "reactor_step(" in pid.to_c(model, "reactor")
    True
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name)):
        raise SettingError(
            f"name is {name!r}; expected letters, digits and single underscores between them, "
            "with a letter first."
        )
    if precision not in ("double", "single"):
        raise SettingError(f'precision is {precision!r}; expected "double" or "single".')
    if not isinstance(model, Model):
        from priorid.control.export.controller import MPC, controller_source

        if isinstance(model, MPC) and (state is not None or precision != "double"):
            raise SettingError(
                "state= and precision= are for models. A controller starts from what its reset is "
                "told, and its solver needs double precision."
            )
        if isinstance(model, MPC):
            return controller_source(model, name, header)
    source = _model_source(model, name, state, header)
    return in_single_precision(source) if precision == "single" else source


def _model_source(model: Model, name: str, state: ArrayLike | None, header: bool) -> str:

    form = model.innovation_form() if isinstance(model, Model) else model
    step = step_function(form, f"{name}_casadi_step")
    declarations = _DECLARATIONS.substitute(
        name=name,
        NAME=name.upper(),
        inputs=len(model.inputs),
        outputs=len(model.outputs),
        states=form.state_size,
        length=max(form.state_size, 1),
        dt=repr(float(model.dt or 0)),
    )
    if header:
        return declarations

    functions = [step, correction_function(form, f"{name}_casadi_correct")]
    definitions = _DEFINITIONS.substitute(
        name=name,
        NAME=name.upper(),
        input_names=string_list(model.inputs),
        output_names=string_list(model.outputs),
        state=", ".join(map(repr, first_state(model, state).tolist())) or "0",
    )
    return "\n".join([declarations, generated(name, functions), definitions])

"""``priorid export``."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from priorid.cli.console import Force, Json, check_targets, show
from priorid.errors import SettingError
from priorid.products import C_SOURCE, CASADI, FMU, MATLAB
from priorid.summary import Summary

_PRODUCTS = {".c": C_SOURCE, ".h": C_SOURCE, ".casadi": CASADI, ".fmu": FMU, ".mat": MATLAB}


def export(
    model: Path,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    name: str | None = None,
    precision: Literal["double", "single"] = "double",
    at: Annotated[list[float] | None, Parameter(negative=())] = None,
    compact: Annotated[bool, Parameter(negative=())] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a saved model as C, an FMU, a CasADi function, or a linearisation for MATLAB.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    out
        The file to write. Its ending tells the format: .c for self-contained C, .h for the
        declarations of that, .fmu for FMI 2 co-simulation, .casadi for a function that
        casadi.Function.load reads, and .mat for a linearisation.
    name
        What every name in the C begins with: by default "plant", or for an FMU the file's name.
    precision
        That of the C.
    at
        Where to linearise: repeat it for each input. By default at their training means.
    compact
        Write the one small model that stands in for a search's result. That is the default
        where the result has a DWO part, which has no formula.
    """
    from priorid.control.export import to_c, to_casadi, to_fmu
    from priorid.model import load
    from priorid.storage import replacing

    if (ending := out.suffix.lower()) not in _PRODUCTS:
        raise SettingError(f"--out is {out}; expected a name that ends in {', '.join(_PRODUCTS)}.")
    if precision != "double" and ending not in (".c", ".h"):
        raise SettingError(f"--precision is for .c and .h files, and --out is {out}.")
    if at and ending != ".mat":
        raise SettingError(f"--at is for .mat files, and --out is {out}.")
    check_targets([out], [model])
    _PRODUCTS[ending].check_replaces(out, force)
    fitted, cost = _exported(load(model), compact, needs_formula=ending != ".mat")
    if ending == ".fmu":
        to_fmu(fitted, out, name, force=force)
    elif ending == ".mat":
        fitted.linearize(at).to_mat(out, force=force)
    elif ending == ".casadi":
        with TemporaryDirectory() as folder, replacing(out) as file:
            to_casadi(fitted).save(str(draft := Path(folder, "step")))  # It takes only a name.
            file.write(draft.read_bytes())
    else:
        source = to_c(
            fitted, "plant" if name is None else name, header=ending == ".h", precision=precision
        )
        with replacing(out) as file:
            file.write(source.encode())
    facts = {
        "inputs": ", ".join(fitted.inputs) or "none",
        "outputs": ", ".join(fitted.outputs),
        "states": str(fitted.state_size),
        **cost,
        "written to": str(out),
    }
    sizes = {"inputs": fitted.inputs, "outputs": fitted.outputs, "states": fitted.state_size}
    show(Summary(fitted.title, facts), json, **sizes)


def _exported(model: Any, compact: bool, *, needs_formula: bool) -> tuple[Any, dict[str, str]]:
    """The model or its compact form, and what that costs."""
    from priorid.pem import ParametricModel
    from priorid.search.result import IdentifiedModel

    is_result = isinstance(model, IdentifiedModel)
    has_formula = all(isinstance(part, ParametricModel) for _, part in model.components())
    if not (compact or (is_result and needs_formula and not has_formula)):
        return model, {}
    small, cost = model.compact(), "its error beside the whole model's is not known"
    if len(model.components()) == 1 and has_formula:
        cost = "nothing is left out"
    elif is_result and model.single_error is not None:
        cost = f"held-out NRMSE {model.single_error:.4g}, from {model.held_out_error:.4g}"
    return small, {"compacted": cost}

"""``priorid export``."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from priorid.cli.console import Force, Json, check_targets, show
from priorid.errors import SettingError
from priorid.products import C_SOURCE, CASADI
from priorid.summary import Summary


def export(
    model: Path,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    name: str = "plant",
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a saved parametric model as C, or as a CasADi function.

    Parameters
    ----------
    model
        A file that "priorid fit" wrote.
    out
        The file to write. Its ending tells the format: .c for self-contained C, .h for the
        declarations of that, and .casadi for a function that casadi.Function.load reads.
    name
        What every name in the C begins with.
    """
    from priorid.control.export import to_c, to_casadi
    from priorid.model import load
    from priorid.storage import replacing

    if (ending := out.suffix.lower()) not in (".c", ".h", ".casadi"):
        raise SettingError(f"--out is {out}; expected a name that ends in .c, .h or .casadi.")
    check_targets([out], [model])
    (CASADI if ending == ".casadi" else C_SOURCE).check_replaces(out, force)
    fitted = load(model)
    if ending == ".casadi":
        with TemporaryDirectory() as folder:  # CasADi writes this format only to a named file.
            to_casadi(fitted).save(str(draft := Path(folder, "step")))
            content = draft.read_bytes()
    else:
        content = to_c(fitted, name, header=ending == ".h").encode()
    with replacing(out) as file:
        file.write(content)
    facts = {
        "inputs": ", ".join(fitted.inputs) or "none",
        "outputs": ", ".join(fitted.outputs),
        "states": str(fitted.state_size),
        "written to": str(out),
    }
    sizes = {"inputs": fitted.inputs, "outputs": fitted.outputs, "states": fitted.state_size}
    show(Summary(fitted.title, facts), json, **sizes)

"""``priorid inspect``."""

from pathlib import Path

from priorid.cli.console import Inputs, Json, Outputs, show
from priorid.cli.reading import Reading
from priorid.summary import Summary


def inspect(
    file: Path,
    /,
    *,
    inputs: Inputs = None,
    outputs: Outputs = None,
    json: Json = False,
    reading: Reading | None = None,
) -> None:
    """Show what a log holds, how it was read, and whether it is fit for identification.

    Parameters
    ----------
    file
        The log: text, a spreadsheet, or a MAT, NumPy, Parquet, HDF5, TDMS or MDF file.
    """
    from priorid.data.diagnosis import diagnose

    log = (reading or Reading()).log(file, inputs, outputs, survey=True)
    data, found = log.data, diagnose(log.data)
    summary = Summary(str(file), log.facts).extended(None, found.facts, found.tables, found.notes)
    if not data.inputs or not data.outputs:
        hint = "Name inputs and outputs with -u and -y to see delays, feedback and excitation."
        summary = summary.extended(notes=(hint,))
    show(summary, json, samples=len(data), experiments=len(data.experiments), dt=data.dt)

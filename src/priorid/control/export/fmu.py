"""A model as an FMU for co-simulation, after the FMI standard, version 2.0."""

import os
import re
import subprocess
import sys
import sysconfig
import uuid
import warnings
import zipfile
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from numpy.typing import ArrayLike

from priorid.control.export.c_source import to_c
from priorid.control.export.c_text import template
from priorid.control.export.functions import step_function
from priorid.errors import SettingError
from priorid.model import Model
from priorid.products import FMU
from priorid.storage.atomic import replacing, require_writable
from priorid.summary import printable

# FMPy lets CMake write to the terminal, so it gets a process of its own.
_BUILD = """
import os, sys, fmpy.build
options = {"FMI_DEFINITIONS:STRING": "DISABLE_PREFIX"}
if os.name != "nt":
    options["CMAKE_C_STANDARD_LIBRARIES:STRING"] = "-lm"
fmpy.build.build_platform_binary(sys.argv[1], cmake_options=options)
"""


def to_fmu(
    model: Model,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    state: ArrayLike | None = None,
    force: bool = False,
) -> None:
    """Write the free run of a parametric model as an FMI 2.0 co-simulation FMU.

    It holds its C source, and a binary for this platform if there is a C compiler. Writing it needs
    the ``export`` extra.

    Parameters
    ----------
    model : Model
        A DWO model has no formula, and is refused.
    path : path
        The file to write.
    name : str, optional
        The model's identifier. By default the letters and digits of the file's name.
    state : array_like, optional
        The state at the start, as in :func:`to_c`. By default the rest under the mean input.
    force : bool, default False
        Replace the file even if it is not an FMU that priorid wrote.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> pid.to_fmu(model, "reactor.fmu")
    """

    step = step_function(model, "step")
    if find_spec("fmpy") is None:
        raise SettingError('An FMU is built with FMPy: pip install "priorid[export]".')
    require_writable(path)
    FMU.check_replaces(path, force)
    if name is None:
        name = "_".join(re.findall("[A-Za-z0-9]+", Path(path).stem.lstrip("0123456789"))) or "plant"
        name = name if name[0].isalpha() else f"plant_{name}"
    source = to_c(model, name, state=state)
    guid = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, source)}}}"
    source += template("fmu.c").substitute(
        name=name,
        NAME=name.upper(),
        guid=guid,
        dt=repr(float(model.dt or 1)),
        first_u=", ".join(map(repr, [*model.channels.u.mean.tolist(), 0])),
    )
    direct: Any = step.jac_sparsity(1, 1).get_triplet() if model.inputs else ([], [])
    description = _description(model, name, guid, list(zip(*direct, strict=True)))

    with TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "sources").mkdir()
        (root / "sources" / f"{name}.c").write_text(source, encoding="ascii")
        (root / "modelDescription.xml").write_bytes(description)
        _build(root)
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            # First and not compressed, so that the file can be told as ours from its start.
            archive.write(root / "modelDescription.xml", "modelDescription.xml")
            for member in sorted(each for each in root.glob("*/**/*") if each.is_file()):
                archive.write(member, member.relative_to(root).as_posix(), zipfile.ZIP_DEFLATED)


def _build(root: Path) -> None:
    # FMPy brings CMake, which is not on the path unless the environment is activated.
    path = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    command = [sys.executable, "-P", "-c", _BUILD, str(root)]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, check=False
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").partition("Traceback")
        warnings.warn(
            "The FMU holds only its source, since that could not be compiled here. Install a C "
            "compiler and export it again, or run `fmpy compile` on it where there is one. "
            f"{' '.join((cause[0] or cause[2]).split())[-300:]}",
            stacklevel=3,
        )


def _description(model: Model, name: str, guid: str, direct: list[tuple[int, int]]) -> bytes:
    """``direct`` lists each (output, input) with direct feed-through."""
    channels, inputs = model.channels, len(model.inputs)
    names = [printable(each) for each in model.inputs + model.outputs]
    if len(set(names)) < len(names):
        raise SettingError(f"The channels are {names}; in an FMU their names must differ.")
    root = Element(
        "fmiModelDescription", fmiVersion="2.0", generationTool="priorid", modelName=name, guid=guid
    )
    root.set("description", printable(model.summary().title))
    slave = SubElement(
        root,
        "CoSimulation",
        modelIdentifier=name,
        canHandleVariableCommunicationStepSize="true",
        canNotUseMemoryManagementFunctions="true",
        canGetAndSetFMUstate="true",
    )
    SubElement(SubElement(slave, "SourceFiles"), "File", name=f"{name}.c")
    units = {channel: printable(unit) for channel, unit in channels.units.items() if unit}
    if units:
        definitions = SubElement(root, "UnitDefinitions")
        definitions.extend([Element("Unit", name=unit) for unit in sorted(set(units.values()))])
    SubElement(root, "DefaultExperiment", startTime="0", stepSize=repr(float(model.dt or 1)))

    variables = SubElement(root, "ModelVariables")
    for place, channel in enumerate(model.inputs + model.outputs):
        causality = "input" if place < inputs else "output"
        variable = SubElement(
            variables,
            "ScalarVariable",
            name=names[place],
            valueReference=str(place),
            causality=causality,
        )
        real = SubElement(variable, "Real", {"unit": units[channel]} if channel in units else {})
        if place < inputs:
            real.set("start", repr(float(channels.u.mean[place])))
    structure = SubElement(root, "ModelStructure")
    for tag in "Outputs", "InitialUnknowns":
        unknowns = SubElement(structure, tag)
        for j in range(len(model.outputs)):
            dependencies = " ".join(str(k + 1) for output, k in sorted(direct) if output == j)
            SubElement(unknowns, "Unknown", index=str(inputs + j + 1), dependencies=dependencies)
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)

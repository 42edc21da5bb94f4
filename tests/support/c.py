"""Exported C, compiled and loaded."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from priorid.control.export import to_c

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-trigraphs"]


class Compiled:
    """The functions of exported C."""

    def __init__(self, folder, model, name="plant", state=None, precision="double"):
        source = to_c(model, name, state=state, precision=precision)
        (folder / "model.c").write_text(source, encoding="ascii")
        command = [
            *STRICT,
            "-Wdouble-promotion",
            "-Wfloat-conversion",
            "-shared",
            "-fPIC",
            "model.c",
            "-o",
            "model.so",
            "-lm",
        ]
        subprocess.run(command, cwd=folder, check=True)
        self.library, self.name = ctypes.CDLL(str(folder / "model.so")), name
        self.state, self.y = (
            np.empty(model.innovation_form().state_size, precision),
            np.empty(len(model.outputs), precision),
        )
        self.call("reset")

    def call(self, function, *arrays):
        return self.library[f"{self.name}_{function}"](*(a.ctypes for a in (self.state, *arrays)))

    def run(self, u, measured=None):
        outputs = []
        for t, row in enumerate(u):
            assert self.call("step", row.astype(self.y.dtype), self.y) == 0
            outputs.append(self.y.copy())
            if measured is not None:
                self.call("correct", self.y, measured[t].astype(self.y.dtype))
        return np.array(outputs)

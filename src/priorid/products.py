"""The kinds of file that priorid writes, and the rule that each replaces only its own kind."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from priorid.errors import SettingError

_LOOKED_AT = 4096  # Bytes, at each end of a file.


class Product(NamedTuple):
    """A kind of file: its name, and a pattern near its start or end that no other file has."""

    name: str
    mark: bytes
    own_suffix: str | None = None
    at_end: bool = False

    def check_replaces(self, path: str | os.PathLike[str] | None, force: bool = False) -> None:
        """Refuse to replace a file of another kind, such as one that was named by a slip."""
        if path is None or force:
            return
        target = Path(path)
        if not target.is_file() or target.suffix == self.own_suffix:
            return
        with target.open("rb") as file:
            file.seek(max(target.stat().st_size - _LOOKED_AT, 0) if self.at_end else 0)
            part = file.read(_LOOKED_AT)
        if part and not re.search(self.mark, part):
            raise SettingError(
                f"{target} exists, and is not {self.name} that priorid wrote. Choose another "
                "name, or replace it with --force (force=True in Python)."
            )


def _as_casadi_writes(text: bytes) -> bytes:
    """CasADi stores each byte as two letters, the low half first."""
    return bytes(ord("a") + half for byte in text for half in (byte % 16, byte // 16))


MODEL = Product("a model file", rb"model\.json", ".priorid")
PAGE = Product("a report", rb"<footer>Made by priorid\.</footer>\s*</body>", at_end=True)
RUN = Product("the result of a run", rb"_sim")  # Logs end in .csv too.
PLAN = Product("a planned test", rb"\A.*,planned_sample\n")  # Not once readings are added to it.
C_SOURCE = Product("C", rb"\A/\* A [\w ]+ that priorid \w+\. C99")
CASADI = Product(
    "a CasADi function",
    b".*".join(map(_as_casadi_writes, [b"\4\0\0\0step", b"\6\0\0\0x_next\1\0\0\0y"])),
)
FMU = Product("an FMU", rb'(?s)\APK.*<fmiModelDescription [^>]*generationTool="priorid"')
MATLAB = Product("a MATLAB file", rb"(?s)\AMATLAB.{,300}written_by.{,30}priorid")

"""Calls of the public API, as data that can be both run and printed as Python.

The app computes a result by running its script, so the two cannot differ. No text is evaluated,
and what the user typed or a file held is only ever a literal.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import priorid

_WIDTH = 88
_MODULES = {"list": list, "Path": Path, "np": np, "pid": priorid}
_IMPORTS = {
    "Path": "from pathlib import Path",
    "plt": "import matplotlib.pyplot as plt",
    "np": "import numpy as np",
    "pid": "import priorid as pid",
}


@dataclass(frozen=True)
class Name:
    """A variable, or a dotted path from one."""

    text: str


@dataclass(frozen=True)
class File:
    """A file that the script finds by its bare name, and the app at ``path``."""

    path: Path


class Call:
    """A call of a dotted name. Keywords whose value is None are left out."""

    def __init__(self, function: str, /, *args: Any, **keywords: Any) -> None:
        self.function, self.args = Name(function), args
        self.keywords = {key: value for key, value in keywords.items() if value is not None}


class Let(NamedTuple):
    """An assignment, to one name or to several with commas between them."""

    target: str
    value: Any


class Script:
    """Assignments, bare calls, and strings, which are comments or, if empty, blank lines."""

    def __init__(self, *lines: Let | Call | str) -> None:
        self.lines = lines

    def __add__(self, other: "Script") -> "Script":
        return Script(*self.lines, *other.lines)

    def run(self, **given: Any) -> dict[str, Any]:
        """The variables after the script, which starts with those ``given``."""
        names = _MODULES | given
        for line in self.lines:
            if isinstance(line, Call):
                _value(line, names)
            elif isinstance(line, Let):
                targets, value = line.target.split(", "), _value(line.value, names)
                names |= zip(targets, value if len(targets) > 1 else [value], strict=True)
        return names

    @property
    def files(self) -> list[Path]:
        """The files that it names."""
        return list({part.path: 0 for part in _parts(self.lines) if isinstance(part, File)})

    def __str__(self) -> str:
        used = [part.text for part in _parts(self.lines) if isinstance(part, Name)]
        plots = any(name.startswith("pid.plot.") or name.endswith(".plot") for name in used)
        roots = {name.partition(".")[0] for name in used} | ({"plt"} if plots else set())
        lines = [*(text for root, text in _IMPORTS.items() if root in roots), ""]
        for line in self.lines:
            if isinstance(line, str):
                lines.append(line and f"# {line}")
            elif isinstance(line, Let):
                lines.append(_folded(f"{line.target} = ", line.value, ""))
            else:
                lines.append(_folded("", line, ""))
        return "\n".join(lines + ["plt.show()"] * plots).strip() + "\n"


def _value(node: Any, names: dict[str, Any]) -> Any:
    match node:
        case Name(text):
            first, *rest = text.split(".")
            return reduce(getattr, rest, names[first])
        case File(path):
            return path
        case Call():
            function = _value(node.function, names)
            return function(*_value(node.args, names), **_value(node.keywords, names))
        case list() | tuple():
            return type(node)(_value(each, names) for each in node)
        case dict():
            return {key: _value(each, names) for key, each in node.items()}
    return node


def _parts(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, Call):
        yield node.function
    for _, each in _inside(node)[1]:
        yield from _parts(each)


def _inside(node: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """The text that opens a node, its items with the text before each, and the text after them."""
    match node:
        case Call():
            named = [(f"{key}=", each) for key, each in node.keywords.items()]
            return f"{node.function.text}(", [("", each) for each in node.args] + named, ")"
        case dict():
            return "{", [(f"{key!r}: ", each) for key, each in node.items()], "}"
        case tuple() if len(node) > 1:
            return "(", [("", each) for each in node], ")"
        case list() | tuple():
            return "[", [("", each) for each in node], "]"
        case Name(text):
            return text, [], ""
        case File(path):
            return repr(path.name), [], ""
        case float() if not math.isfinite(node):
            return f"float('{node}')", [], ""
    return repr(node), [], ""


def _flat(node: Any) -> str:
    opening, items, closing = _inside(node)
    return opening + ", ".join(lead + _flat(each) for lead, each in items) + closing


def _folded(lead: str, node: Any, indent: str) -> str:
    opening, items, closing = _inside(node)
    if len(line := indent + lead + _flat(node)) < _WIDTH or not items:
        return line
    inner = [_folded(*item, indent + "    ") + "," for item in items]
    return "\n".join([indent + lead + opening, *inner, indent + closing])

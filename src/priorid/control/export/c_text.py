"""What the files of C share: CasADi's code, templates, names and the first state."""

import re
from collections.abc import Sized
from importlib.resources import files
from string import Template, ascii_letters, digits
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorid import symbolic
from priorid.arrays import Vector
from priorid.errors import ConvergenceError, SettingError
from priorid.model import Model
from priorid.model.levels import as_state
from priorid.model.steady import held

# No quote, backslash, trigraph or end of a comment can be made from these.
_PLAIN = frozenset((ascii_letters + digits + " _-+.,:()[]").encode())
_MATHS = (
    "a?(?:sin|cos|tan)h?|atan2|ceil|copysign|erf|exp|expm1|fabs|floor|fmax|fmin|fmod|hypot|log|"
    "log1p|pow|remainder|sqrt"
)
_TOKENS = re.compile(
    rf"""(?P<kept>"(?:[^"\\]|\\.)*"|/\*.*?\*/)|\b(?P<function>{_MATHS})(?=\()|\b(?P<type>double)\b"""
    r"|(?<![\w.])(?P<number>\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+)(?![\w.])",
    re.DOTALL,
)


def template(name: str) -> Template:
    """A file of C in this folder."""
    return Template(files(__package__).joinpath(name).read_text(encoding="ascii"))


def generated(name: str, functions: list[Any]) -> str:
    """The C of CasADi's functions. Those of scalar expressions need no work arrays."""

    options: dict[str, Any] = {"avoid_stack": False, "with_export": False, "casadi_int": "int"}
    generator = symbolic.CodeGenerator(f"{name}_casadi", options)
    for function in functions:
        generator.add(function)
    return generator.dump()


def in_single_precision(source: str) -> str:
    """With floats for its types, numbers and functions, so that nothing is promoted to double."""

    def single(token: re.Match[str]) -> str:
        if token["number"]:
            return f"{np.float32(min(float(token[0]), float(np.finfo(np.float32).max))):.8e}f"
        if token["function"]:
            return f"{token[0]}f"
        return "float" if token["type"] else token[0].replace("    double ", "    float ")

    return _TOKENS.sub(single, source)


def first_state(model: Model, given: ArrayLike | None) -> Vector:
    """A state of the model's innovation form: the ``given`` one, or the rest under the mean input.

    If it is that of the plant alone, there is no disturbance yet.
    """
    size = model.innovation_form().state_size
    if given is None:
        u, y = model.channels.u.mean, model.channels.y.mean
        try:
            given = model.steady_state(u)[1]
        except ConvergenceError:  # It integrates, so any level will do.
            given = model.initial_state(held(model, u, y))
    is_whole = isinstance(given, Sized) and len(given) == size
    values = as_state(given, size if is_whole else model.state_size)
    if not np.isfinite(values).all():
        raise SettingError(f"state is {given!r}; expected finite numbers.")
    state, places = np.zeros(size), np.arange(size, dtype=float)
    state[(places if is_whole else model.plant_state(places)).astype(int)] = values
    return state


def string_list(names: tuple[str, ...]) -> str:
    """The names as C's string literals. Octal escapes end after three digits; hex ones do not."""
    encoded = (name.encode(errors="replace") for name in names)
    texts = ("".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in name) for name in encoded)
    return ", ".join([*(f'"{text}"' for text in texts), "0"])

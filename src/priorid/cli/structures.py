"""The flags of the parametric structures and of the common priors."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from cyclopts import Parameter

from priorid.errors import SettingError

if TYPE_CHECKING:
    from priorid.data import Data, Orders
    from priorid.pem import ParametricModel, Prior, Structure

T = TypeVar("T")
_FIT_ARGUMENTS = ("horizon", "max_iterations", "noise", "loss", "start")
_Signed = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Structure", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class StructureFlags:
    """The settings of any parametric fit. Each family adds its own: see ``declared_flags``.

    Parameters
    ----------
    horizon
        Fit the errors of runs of this many steps, or "simulation" for a free run. Default: 1
        for the ARX and NARX models. The others are fitted with their disturbance model, or else
        to a free run.
    noise
        The disturbance model: "auto" for the data's choice, "none", or NC,ND, the orders of C and
        D. After those may come "integrated", and its place: "output", "input" or "equation". For
        example 1,0,integrated,input. Default: that of the structure.
    loss
        "robust" discounts outliers and frozen readings. Default: "auto", the data's choice, where
        that is the default of --noise, and else "squared".
    start
        Whether each log begins at rest, or from a state that is estimated. Default: "auto".
    max_iterations
        A bound on the optimiser's steps.
    seed
        The seed of the search and of random starting points. Default: 0.
    """

    horizon: int | Literal["simulation"] | None = None
    noise: str | None = None
    loss: Literal["auto", "squared", "robust"] | None = None
    start: Literal["auto", "steady", "free"] | None = None
    max_iterations: int | None = None
    seed: int | None = None


@Parameter(name="*", group="Prior knowledge", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class PriorFlags:
    """What is known about the plant.

    Parameters
    ----------
    stable
        The plant is stable.
    gain
        The static gain: a value, or LOW:HIGH with either end left open. With several channels,
        write INPUT,OUTPUT=GAIN. For a nonlinear model, add @LEVEL, the input level at which it
        holds. May be repeated.
    increasing
        The steady output never falls when this INPUT, or INPUT,OUTPUT, rises. May be repeated.
    decreasing
        The steady output never rises when this input does. May be repeated.
    steady
        A steady state, with every channel: valve=2,level=4.1. May be repeated.
    fix
        A parameter's value, such as "y(t-1)=0.9". May be repeated.
    bound
        A parameter's range, such as "y(t-1)=0:1". "u(...)=0:" makes all coefficients of u
        positive. May be repeated.
    ridge
        The weight of a penalty on large parameters, or "auto" to let FPECR choose it.
    smooth
        The weight of a penalty on roughness, or "auto": of a linear model's impulse response,
        between local models, and else of the model's surface.
    """

    stable: bool = False
    gain: _Signed = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    steady: tuple[str, ...] = ()
    fix: tuple[str, ...] = ()
    bound: tuple[str, ...] = ()
    ridge: float | Literal["auto"] | None = None
    smooth: float | Literal["auto"] | None = None

    def priors(self, data: "Data", smoothness: Any = None) -> list["Prior"]:
        """The priors that the flags stand for. ``smoothness`` is what ``--smooth`` means."""
        from priorid import pem

        priors: list[Prior] = [pem.Stable()] if self.stable else []
        for text in self.gain:
            path, _, rest = text.rpartition("=")
            value, _, level = rest.partition("@")
            input, output = _path(path, data)
            at: Any = _number("--gain", level) if level else None
            at = {input: at} if input and level else at
            gain = _range("--gain", value) if ":" in value else _number("--gain", value)
            priors.append(pem.StaticGain(gain, input=input, output=output, at=at))
        for decreasing, paths in ((False, self.increasing), (True, self.decreasing)):
            for input, output in (_path(text, data) for text in paths):
                priors.append(pem.Monotone(input, output=output, decreasing=decreasing))
        for text in self.steady:
            pairs = (_assignment("--steady", part) for part in text.split(","))
            u = {name: _number("--steady", value) for name, value in pairs}
            y = {name: u.pop(name) for name in data.outputs if name in u}
            priors.append(pem.SteadyState(u, y))
        for name, value in (_assignment("--fix", text) for text in self.fix):
            priors.append(pem.Fixed({name: _number("--fix", value)}))
        for name, value in (_assignment("--bound", text) for text in self.bound):
            priors.append(pem.Bounds({name: _range("--bound", value)}))

        for penalty, weight in (pem.Ridge, self.ridge), (smoothness or pem.Smooth, self.smooth):
            if weight is not None:
                priors.append(penalty(None if weight == "auto" else weight))
        return priors


def named_families() -> "dict[str, type[Structure[Any]]]":
    """What ``--model`` can name: priorid's families, and any that the running program declares."""
    from priorid.families import NAMED

    return NAMED


def declared_flags() -> type[StructureFlags]:
    """``StructureFlags`` with a further field for each flag that a family declares."""
    types: dict[str, Any] = {}
    users: dict[str, dict[str, list[str]]] = {}
    for model, family in named_families().items():
        for flag in (flag for flag in family.flags if flag.help):
            default = getattr(family, flag.field, None) if flag.default is None else flag.default
            name = f"no_{flag.field}" if default is True else flag.field
            is_shown = default is not None and flag.type is not bool
            text = f"{flag.help} (default: {default})" if is_shown else flag.help
            types[name] = types.get(name, flag.type) | flag.type
            users.setdefault(name, {}).setdefault(text, []).append(model)

    def as_field(name: str) -> tuple[str, Any, Any]:
        text = " ".join(f"{', '.join(models)}: {text}." for text, models in users[name].items())
        kind, unset = (bool, False) if types[name] is bool else (types[name] | None, None)
        return name, Annotated[kind, Parameter(help=text)], unset

    return extended(StructureFlags, *map(as_field, types))


def extended(flags: type[T], *added: tuple[str, Any, Any]) -> type[T]:
    """A group of flags with further or changed fields, each as (name, type, default)."""
    group = make_dataclass(flags.__name__, added, bases=(flags,), frozen=True, kw_only=True)
    group.__doc__, group.__module__ = flags.__doc__, flags.__module__  # Cyclopts reads both.
    return group


def fit_structure(
    model: str,
    data: "Data",
    orders: dict[str, "Orders"],
    flags: StructureFlags,
    knowledge: PriorFlags,
) -> "ParametricModel":
    """Fit the structure that ``--model`` names. An order that is left out takes its default."""
    family = named_families()[model]
    defaults = {flag.field: flag.default for flag in family.flags if flag.default is not None}
    settings: dict[str, Any] = defaults | orders | given(flags)
    fitting = {name: settings.pop(name) for name in _FIT_ARGUMENTS if name in settings}
    if flags.noise is not None:
        fitting["noise"] = _noise(flags.noise)
    known = {field.name for field in fields(family)}
    for name in known:
        if settings.pop(f"no_{name}", False):
            settings[name] = False
    if "seed" not in known:  # Nothing in the fit is random, so every seed gives the same model.
        settings.pop("seed", None)
    require_among(model, settings, known)
    return family(**settings).fit(data, knowledge.priors(data, family.smoothness), **fitting)


def given(flags: Any) -> dict[str, Any]:
    """The flags of a group that the user set."""
    defaults = vars(type(flags)())
    return {name: value for name, value in vars(flags).items() if value != defaults[name]}


def require_among(model: str, settings: Iterable[str], known: Container[str]) -> None:
    """Refuse a flag that means nothing to this kind of model."""
    for name in settings:
        if name not in known:
            flag = "--" + name.replace("_", "-")
            raise SettingError(
                f"{flag} is not a setting of --model {model}. Leave it out, or name another model."
            )


def _noise(text: str) -> Any:
    from priorid.pem import Noise

    if text in ("auto", "none"):
        return None if text == "none" else text
    form = r"(\d{1,9}),(\d{1,9})(,integrated)?(?:,(output|input|equation))?"
    if not (found := re.fullmatch(form, text.replace(" ", ""))):
        raise SettingError(
            f"--noise is {text!r}; expected auto, none, or NC,ND[,integrated][,output|input|"
            "equation], such as 2,1 or 1,0,integrated,input."
        )
    nc, nd, integrated, place = found.groups()
    return Noise(int(nc), int(nd), bool(integrated), place)  # type: ignore[arg-type]


def _path(text: str, data: "Data") -> tuple[str | None, str | None]:
    """The channels in INPUT or INPUT,OUTPUT. A name may hold a comma itself."""
    for output in data.outputs:
        if text.endswith(f",{output}"):
            return text.removesuffix(f",{output}"), output
    return text or None, None


def _assignment(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise SettingError(f"{flag} got {text!r}; expected NAME=VALUE.")
    return name.strip(), value


def _range(flag: str, text: str) -> tuple[float | None, float | None]:
    if text.count(":") != 1:
        raise SettingError(f"{flag} got the range {text!r}; expected LOW:HIGH, LOW: or :HIGH.")
    low, high = (_number(flag, end) if end.strip() else None for end in text.split(":"))
    return low, high


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise SettingError(f"{flag} got {text!r} where a number was expected.") from None

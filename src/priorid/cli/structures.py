"""The flags of the parametric structures and of the common priors."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import priorid
from priorid.errors import SettingError

if TYPE_CHECKING:
    from priorid.data import Data, Orders
    from priorid.pem import ParametricModel, Prior

StructureName = Literal[
    "arx",
    "fir",
    "armax",
    "output-error",
    "box-jenkins",
    "transfer-function",
    "polynomial",
    "local-linear",
    "neural",
    "state-space",
    "nonlinear-state-space",
    "hammerstein-wiener",
    "wiener-hammerstein",
    "process",
]
_LAGS, _RATIONAL, _STATES = {"na": 2, "nb": 2}, {"nb": 2, "nf": 2}, {"order": 2}
# Each structure's public name, and the orders that it has no default for.
_FAMILIES: dict[StructureName, tuple[str, dict[str, Any]]] = {
    "arx": ("ARX", _LAGS),
    "fir": ("FIR", {}),
    "armax": ("ARMAX", _LAGS),
    "output-error": ("OutputError", _RATIONAL),
    "box-jenkins": ("BoxJenkins", _RATIONAL | {"nc": 1, "nd": 1}),
    "transfer-function": ("TransferFunction", {"poles": 2}),
    "polynomial": ("PolynomialNARX", _LAGS),
    "local-linear": ("LocalLinear", _LAGS),
    "neural": ("NeuralNARX", _LAGS),
    "state-space": ("StateSpace", _STATES),
    "nonlinear-state-space": ("NonlinearStateSpace", _STATES),
    "hammerstein-wiener": ("HammersteinWiener", {}),
    "wiener-hammerstein": ("WienerHammerstein", {}),
    "process": ("ProcessModel", {}),
}
_FIT_ARGUMENTS = ("horizon", "max_iterations", "noise", "loss", "start")
_Signed = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Structure", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class StructureFlags:
    """The settings of a parametric structure.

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
    nc
        armax, box-jenkins: the order of the noise's numerator C. Default: 1.
    nd
        box-jenkins: the order of the noise's denominator D. Default: 1.
    degree
        polynomial: the highest degree. Default: 2.
    terms
        polynomial: the number of terms. By default the data chooses it.
    regimes
        local-linear: the number of regimes along each scheduling variable. Default: 3.
    schedule
        local-linear: a regressor that tells the regime, such as "y(t-1)". May be repeated.
    units
        neural, nonlinear-state-space: the number of units. Default: 8.
    order
        The state-space models and chains: the number of states or poles. Default: 2, or 4 for
        wiener-hammerstein.
    input_bends
        hammerstein-wiener: the bends in each input's curve. Default: 3.
    output_bends
        hammerstein-wiener: the bends in each output's curve. Default: 3.
    bends
        wiener-hammerstein: the bends in the curve. Default: 4.
    poles
        process: the number of time constants, from 0 to 3. Default: 1. transfer-function: the
        number of poles. Default: 2.
    zeros
        transfer-function: the number of zeros. Default: 0.
    zero
        process: add a zero.
    integrator
        process: add an integrator.
    resonant
        process: make the first two poles a complex pair.
    no_delay
        process, transfer-function: leave out the dead time.
    max_delay
        process, transfer-function: the longest dead time to consider.
    seed
        The seed of the search and of random starting points. Default: 0.
    """

    horizon: int | Literal["simulation"] | None = None
    noise: str | None = None
    loss: Literal["auto", "squared", "robust"] | None = None
    start: Literal["auto", "steady", "free"] | None = None
    max_iterations: int | None = None
    nc: int | None = None
    nd: int | None = None
    degree: int | None = None
    terms: int | None = None
    regimes: int | None = None
    schedule: tuple[str, ...] | None = None
    units: int | None = None
    order: int | None = None
    input_bends: int | None = None
    output_bends: int | None = None
    bends: int | None = None
    poles: int | None = None
    zeros: int | None = None
    zero: bool = False
    integrator: bool = False
    resonant: bool = False
    no_delay: bool = False
    max_delay: float | None = None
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
        The weight of a penalty on roughness, or "auto": of the impulse response for arx, fir and
        armax, between regimes for local-linear, and else of the model's surface.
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

    def priors(self, data: "Data", model: str | None = None) -> list["Prior"]:
        """The priors that the flags stand for. ``model`` decides what ``--smooth`` means."""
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

        smooth = {
            "arx": pem.SmoothImpulse,
            "fir": pem.SmoothImpulse,
            "armax": pem.SmoothImpulse,
            "local-linear": pem.SmoothRegimes,
        }
        for penalty, weight in (
            (pem.Ridge, self.ridge),
            (smooth.get(model or "", pem.Smooth), self.smooth),
        ):
            if weight is not None:
                priors.append(penalty(None if weight == "auto" else weight))
        return priors


def fit_structure(
    model: StructureName,
    data: "Data",
    orders: dict[str, "Orders"],
    flags: StructureFlags,
    knowledge: PriorFlags,
) -> "ParametricModel":
    """Fit the structure that ``--model`` names. An order that is left out takes its default."""
    name, defaults = _FAMILIES[model]
    family = getattr(priorid, name)
    settings = defaults | orders | given(flags)
    fitting = {name: settings.pop(name) for name in _FIT_ARGUMENTS if name in settings}
    if flags.noise is not None:
        fitting["noise"] = _noise(flags.noise)
    known = {field.name for field in fields(family)}
    if "delay" in known:
        settings["delay"] = not settings.pop("no_delay", False)
    if "seed" not in known:  # Nothing in the fit is random, so every seed gives the same model.
        settings.pop("seed", None)
    require_among(model, settings, known)
    return family(**settings).fit(data, knowledge.priors(data, model), **fitting)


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

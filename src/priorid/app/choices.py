"""What the user has chosen, and the calls that it stands for."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from priorid.app.script import Call, File, Let, Name, Script
from priorid.data.marks import KINDS, Marks
from priorid.data.reading import Options
from priorid.errors import SettingError

Role: TypeAlias = Literal["inputs", "outputs", "setpoints"]
Value: TypeAlias = bool | int | float | str | None
AUTOMATIC = "identify"


class Family(NamedTuple):
    """A way to fit, with the settings that the page offers and their defaults."""

    title: str
    about: str
    defaults: dict[str, Value]


FAMILIES = {
    AUTOMATIC: Family("Automatic", "", {"effort": 1.0}),
    "ProcessModel": Family(
        "Process model",
        "A gain, time constants and a dead time.",
        {"poles": 1, "delay": True, "zero": False, "integrator": False, "resonant": False},
    ),
    "TransferFunction": Family(
        "Transfer function", "In continuous time.", {"poles": 2, "zeros": 0, "delay": True}
    ),
    "StateSpace": Family("State space", "Linear, with shared states.", {"order": 2, "nk": 1}),
    "ARX": Family("ARX", "A linear regression on past samples.", {"na": 2, "nb": 2, "nk": 1}),
    "BoxJenkins": Family(
        "Box-Jenkins",
        "A linear plant, and a disturbance model of its own.",
        {"nb": 2, "nf": 2, "nk": 1, "nc": 1, "nd": 1},
    ),
    "HammersteinWiener": Family(
        "Hammerstein-Wiener",
        "Linear dynamics between a nonlinear valve and sensor.",
        {"order": 2, "nk": 1, "input_bends": 3, "output_bends": 3},
    ),
    "PolynomialNARX": Family(
        "Polynomial NARX",
        "A polynomial in past samples.",
        {"na": 2, "nb": 2, "nk": 1, "degree": 2},
    ),
    "NeuralNARX": Family(
        "Neural NARX", "A small network on past samples.", {"na": 2, "nb": 2, "nk": 1, "units": 8}
    ),
    "DWO": Family("DWO", "A weighted sum of logged samples. It does not use what you know.", {}),
}


@dataclass(frozen=True)
class Method:
    """One of ``FAMILIES``, with its settings."""

    family: str
    settings: dict[str, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # These are printed as code, and may come from a file.
        if self.family not in FAMILIES or set(self.settings) - set(FAMILIES[self.family].defaults):
            raise SettingError(f"There is no way to fit {self.family!r} with {self.settings}.")

    def fitting(self, target: str, **more: Any) -> Script:
        """From ``train`` and ``priors`` to a model. ``more`` goes to ``identify``."""
        train, priors = Name("train"), Name("priors")
        if self.family == AUTOMATIC:
            return Script(Let(target, Call("pid.identify", train, priors, **self.settings, **more)))
        return Script(
            Let("structure", Call(f"pid.{self.family}", **self.settings)),
            Let(target, Call("structure.fit", train, *[priors] * (self.family != "DWO"))),
        )


@dataclass(frozen=True)
class Known:
    """What is known of one path. ``low`` and ``high`` bound its gain, or an integrator's slope."""

    input: str
    output: str
    response: Literal["", "settles", "integrates"] = ""
    sign: Literal["", "+", "-"] = ""
    low: float | None = None
    high: float | None = None

    def priors(self) -> list[Call]:
        """All but stability, which is a prior on the whole model."""
        low, high, path = self.low, self.high, {"input": self.input, "output": self.output}
        if self.response == "integrates":
            low = max(low or 0, 0) if self.sign == "+" else low
            high = min(high or 0, 0) if self.sign == "-" else high
            return [Call("pid.Integrating", (low, high), **path)]
        priors = []
        if self.sign:
            priors.append(Call("pid.Monotone", **path, decreasing=self.sign == "-" or None))
        if (low, high) != (None, None):  # An empty at= is the mean of the inputs.
            priors.append(Call("pid.StaticGain", (low, high), **path, at={}))
        return priors


@dataclass(frozen=True)
class Setup:
    """The first two steps. ``lengths`` are those of the logs, in the samples that marks count."""

    logs: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    roles: dict[str, Role] = field(default_factory=dict)
    marks: Marks = field(default_factory=Marks)
    lengths: dict[str, int] = field(default_factory=dict)
    known: tuple[Known, ...] = ()

    def __post_init__(self) -> None:
        for name in self.logs:
            if Path(name).name != name or name in ("", "..") or "\\" in name:
                raise SettingError(f"{name!r} is not the bare name of a file.")

    @property
    def source(self) -> tuple[object, ...]:
        """All that decides the data."""
        return self.logs, self.options, list(self.roles.items())

    def channels(self, role: Role) -> list[str]:
        """The channels in this role."""
        return [name for name, own in self.roles.items() if own == role]

    def paths(self) -> list[Known]:
        """What is known of each input, for one output after another."""
        stated = {(each.input, each.output): each for each in self.known}
        pairs = ((u, y) for y in self.channels("outputs") for u in self.channels("inputs"))
        return [stated.get(pair, Known(*pair)) for pair in pairs]

    def reading(self, folder: Path) -> Script:
        """From the logs in ``folder`` to ``data``."""
        files = [File(folder / name) for name in self.logs]
        keywords: dict[str, Any] = {
            role: self.channels(role) or None for role in ("inputs", "outputs", "setpoints")
        }
        keywords |= {f.name: getattr(self.options, f.name) or None for f in fields(Options)}
        return Script(Let("data", Call("pid.read", files if files[1:] else files[0], **keywords)))

    def splitting(self) -> Script:
        """From ``data`` to ``train`` and ``test``, which may be None."""
        stretches = {kind: list(getattr(self.marks, kind)) or None for kind in KINDS}
        return Script(
            Let("marks", Call("pid.Marks", **stretches)),
            Let("train, test", Call("marks.split", Name("data"))),
        )

    def priors(self) -> list[Call]:
        """What is known, as priors."""
        is_stable = {path.response for path in self.paths()} == {"settles"}
        return [Call("pid.Stable")] * is_stable + [p for k in self.paths() for p in k.priors()]

    def knowing(self) -> Script:
        """The list ``priors``."""
        return Script(Let("priors", self.priors()))

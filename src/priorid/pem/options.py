"""The arguments of a fit beside its data and priors, checked and with their defaults."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

from priorid.errors import SettingError
from priorid.pem import descent
from priorid.pem.disturbance.noise import Noise
from priorid.pem.estimable import M
from priorid.pem.losses.base import Horizon

NoiseOption: TypeAlias = Noise | Literal["auto"] | None
LossOption: TypeAlias = Literal["auto", "squared", "robust"]
StartOption: TypeAlias = Literal["auto", "steady", "free"]


@dataclass(frozen=True)
class Options:
    """``horizon`` is that of the errors without a disturbance model. See ``Structure.fit``."""

    horizon: Horizon
    max_iterations: int | None = None
    noise: NoiseOption = "auto"
    loss: LossOption = "auto"
    start: StartOption = "auto"
    is_horizon_given: bool = False
    is_noise_own: bool = False  # The structure names it, so its start suits it.

    @classmethod
    def of(
        cls, structure: Any, horizon: Any, max_iterations: Any, noise: Any, loss: Any, start: Any
    ) -> "Options":
        """From what the user gave to ``structure.fit``."""
        descent.iteration_limit(max_iterations)
        own = structure.default_noise()
        if own == "auto" and horizon is not None:
            own = None
        if loss is None:
            loss = "auto" if own == "auto" else "squared"
        if isinstance(noise, str) and noise == "default":
            noise = own
        if not (noise is None or isinstance(noise, Noise) or _is_among(noise, ["auto"])):
            raise SettingError(f'noise is {noise!r}; expected a Noise(...), "auto" or None.')
        for name, value, kind in ("loss", loss, LossOption), ("start", start, StartOption):
            if not _is_among(value, get_args(kind)):
                raise SettingError(f"{name} is {value!r}; expected one of {get_args(kind)}.")
        errors = descent.checked_horizon(structure.default_horizon if horizon is None else horizon)
        if horizon is not None and noise is not None:
            if horizon != 1:
                raise SettingError(
                    f"horizon is {horizon!r}, and a fit with a disturbance model minimises "
                    "one-step errors. Leave horizon out, or give noise=None."
                )
            errors = structure.default_horizon
        if errors not in (structure.default_horizon, "simulation") and (
            loss != "squared" or start == "steady"
        ):
            raise SettingError(
                f'horizon={horizon} goes with loss="squared" and a free start only. Leave it out.'
            )
        is_own = isinstance(noise, Noise) and noise == own
        return cls(errors, max_iterations, noise, loss, start, horizon is not None, is_own)

    @property
    def open(self) -> tuple[str, ...]:
        """The names of what the data is to choose."""
        return tuple(name for name in ("noise", "loss", "start") if getattr(self, name) == "auto")

    def as_in(self, model: Any) -> "Options":
        """These options, with what the data chose for ``model``."""
        method = model.report.method
        return (
            replace(self, noise=method.noise, loss=method.loss, start=method.start)
            if method
            else self
        )

    def with_choices_of(self, model: M, first: M) -> M:
        """A ``model`` that was fitted :meth:`as_in` the ``first``, with what that one found."""
        if not (model.report and model.report.method):
            return model
        report = model.report.with_method(replace(model.report.method, chosen=self.open))
        return replace(model, report=report, findings=first.findings)


def _is_among(value: object, choices: Any) -> bool:
    return isinstance(value, str) and value in choices

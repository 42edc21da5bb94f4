"""From ``--model`` and its flags to a fitted model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from priorid.cli.structures import (
    PriorFlags,
    StructureFlags,
    fit_structure,
    given,
    require_among,
)
from priorid.errors import SettingError

if TYPE_CHECKING:
    from priorid.data import Data, Orders
    from priorid.model import Model


@Parameter(name="*", group="Automatic search", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """How much ``--model auto`` tries, and where.

    Parameters
    ----------
    families
        Search only these, as --model names them. Repeat it for each.
    effort
        Scales how much is tried. Default: 1.
    time_limit
        Seconds after which to stop early. Ctrl-C also keeps the best so far.
    workers
        The number of processes. By default one for each core.
    scheduler
        The address of a Dask scheduler, whose workers then do the fits.
    """

    families: list[str] | None = None
    effort: float | None = None
    time_limit: float | None = None
    workers: int | None = None
    scheduler: str | None = None


@Parameter(name="*", group="DWO", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class DwoFlags:
    """The function class of a DWO model. The data chooses what is left out.

    Parameters
    ----------
    Q
        The bound on curvature, or "local" to estimate it at each target.
    sigma
        The standard deviation of the noise, or "local".
    Ce
        The bound on a disturbance.
    anchor
        The model that DWO corrects: auto, linear, zero, or any saved model. "none" is the
        paper's plain class.
    corrects
        What of a saved anchor: its free run, or its one-step predictor.
    delta
        The bound on how far the value is from the anchor's.
    Delta
        The bound on how far the gradient is from the anchor's.
    """

    Q: Annotated[float | Literal["local"] | None, Parameter(name="--Q")] = None
    sigma: float | Literal["local"] | None = None
    Ce: Annotated[float | None, Parameter(name="--Ce")] = None
    anchor: str | None = None
    corrects: Literal["run", "predictor"] | None = None
    delta: float | None = None
    Delta: Annotated[float | None, Parameter(name="--Delta")] = None

    @property
    def anchor_file(self) -> Path | None:
        """The file that ``--anchor`` names, unless it is one of the keywords."""
        is_file = self.anchor and self.anchor not in ("auto", "linear", "zero", "none")
        return Path(str(self.anchor)) if is_file else None

    def settings(self) -> dict[str, Any]:
        """The arguments of ``DWO`` that were given."""
        from priorid.model import load

        if self.anchor_file:
            return given(self) | {"anchor": load(self.anchor_file)}
        return given(self) | ({"anchor": None} if self.anchor == "none" else {})


@Parameter(name="*", group="Lags", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class LagFlags:
    """The regressors, as MATLAB counts them.

    Parameters
    ----------
    na
        The number of past outputs. Give each output its own with a list, such as 2,3.
    nb
        The number of samples of each input, or a list.
    nf
        The number of poles of each input, where each has its own, or a list.
    nk
        The delay of each input in samples, or a list.
    max_history
        auto, dwo: the longest lag that the search may use.
    """

    na: tuple[str, ...] = ()
    nb: tuple[str, ...] = ()
    nf: tuple[str, ...] = ()
    nk: tuple[str, ...] = ()
    max_history: int | None = None

    def orders(self) -> "dict[str, Orders]":
        """Those of na, nb, nf and nk that were given."""
        texts = given(self)
        return {name: _orders(name, texts[name]) for name in texts if name != "max_history"}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """What to fit.

    Parameters
    ----------
    model
        The kind of model. "auto" tries many, and averages the best.
    """

    model: str = "auto"
    search: SearchFlags = field(default_factory=SearchFlags)
    lags: LagFlags = field(default_factory=LagFlags)
    structure: StructureFlags = field(default_factory=StructureFlags)
    dwo: DwoFlags = field(default_factory=DwoFlags)
    priors: PriorFlags = field(default_factory=PriorFlags)

    def fit(self, data: "Data") -> "Model":
        """The model of ``data``. A flag that belongs to another kind is refused."""
        orders = self.lags.orders()
        if self.model == "auto":
            from priorid.search import identify

            self._accept("max_history", "seed", *vars(self.search), *vars(self.priors))
            limits = {"max_history": self.lags.max_history, **given(self.search)}
            if self.search.families:
                limits["families"] = [_family(name) for name in self.search.families]
            return identify(data, self.priors.priors(data), seed=self.structure.seed or 0, **limits)
        if self.model == "dwo":
            from priorid.dwo import DWO

            self._accept("na", "nb", "nk", "max_history", *vars(self.dwo), "seed")
            settings: dict[str, Any] = {**self.dwo.settings(), **orders}
            return DWO(max_history=self.lags.max_history, **settings).fit(data)
        self._accept(*orders, *vars(self.structure), *vars(self.priors))
        return fit_structure(self.model, data, orders, self.structure, self.priors)

    def _accept(self, *names: str) -> None:
        for group in (self.search, self.lags, self.structure, self.dwo, self.priors):
            require_among(self.model, given(group), names)


def _orders(name: str, texts: tuple[str, ...]) -> "Orders":
    try:
        orders = [int(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise SettingError(
            f"--{name} is {','.join(texts)!r}; expected a whole number, or a list such as 2,3."
        ) from None
    return orders[0] if len(orders) == 1 else orders


def _family(name: str) -> type:
    import priorid.families  # noqa: F401  They name themselves.
    from priorid.dwo import DWO
    from priorid.pem.structure import NAMED

    known = {**NAMED, "dwo": DWO}
    if name not in known:
        raise SettingError(f"--families is {name!r}; expected one of {', '.join(known)}.")
    return known[name]

"""The regressors to try for the weights. Each choice is a model that has no weights yet."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorid.data import Data, Lags
from priorid.data.lag_space import LagSpace
from priorid.data.lags import per_channel
from priorid.dwo.hybrid.model import Corrected, HybridModel
from priorid.dwo.model import DwoModel
from priorid.dwo.settings import Settings
from priorid.errors import PrioridError, SettingError
from priorid.model import LaggedModel, Model
from priorid.model.plausible import Plausible
from priorid.storage import UserFunction

# Near neighbours are scarce in many dimensions, and slow to find.
_REGRESSORS, _MOST_LAGS = 10, 4


class LinearPart(NamedTuple):
    """What the anchor's linearisation says."""

    growth: float
    """In powers of e, of its least stable mode over the longest experiment."""
    nk: tuple[int, ...]
    """After how many samples each input first acts."""

    @classmethod
    def of(cls, anchor: Model, data: Data) -> "LinearPart":
        growth, nk = 0.0, np.ones(len(anchor.inputs), dtype=np.int64)
        with suppress(PrioridError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            system = Plausible(anchor, drawn=False).system
            growth = float(np.log(system.radius)) * max(map(len, data.experiments))
            inputs, delays = system.taps.T
            delays = delays + ~system.D.any(axis=0)
            nk = np.array([min(delays[inputs == i], default=1) for i in range(nk.size)])
        return cls(growth, tuple(nk.tolist()))

    @property
    def settles(self) -> bool:
        """Whether a free run forgets its start, which that of an integrator never does."""
        return self.growth < -1


def on_measured_lags(
    settings: Settings, anchor: LaggedModel | None, data: Data, space: LagSpace
) -> dict[str, Corrected]:
    """By their descriptions, the simplest first."""
    if settings.needs_lags and len({lags.size for lags in space.all()}) > 1:
        raise SettingError("Give na and nb: a basis, and an array for Q, R or b, depend on them.")
    options = space.for_weights(anchor.lags.nk if anchor else None, 3)
    return {f"measured lags ({x})": _empty(settings, data, x, anchor) for x in options}


def on_own_signals(
    settings: Settings, anchor: Model, data: Data, linear: LinearPart, has_feedback: bool
) -> dict[str, Corrected]:
    """Lags of the anchor's outputs, or its states, in its free run or in its predictor.

    Under feedback the inputs predict the errors of a free run, and weights on them would learn
    the controller.
    """
    outputs, inputs = len(data.outputs), len(data.inputs)
    if settings.needs_lags and (settings.na is None or (inputs and settings.nb is None)):
        raise SettingError("Give na and nb: a basis, and an array for Q, R or b, depend on them.")
    order = min(
        max(_REGRESSORS // (outputs + inputs), 1), _MOST_LAGS, settings.max_history or _MOST_LAGS
    )
    na = per_channel("na", order if settings.na is None else settings.na, data.outputs, "output")
    nk = per_channel("nk", linear.nk if settings.nk is None else settings.nk, data.inputs, "input")

    def option(model: HybridModel, na: tuple[int, ...], order: int, states: int) -> HybridModel:
        nb = per_channel("nb", order if settings.nb is None else settings.nb, data.inputs, "input")
        own, hidden = model.correction, len(model.mixing)
        lags = Lags(
            (0,) * outputs, na + nb + (states,) * hidden, (0,) * outputs + nk + (0,) * hidden
        )
        return replace(model, correction=_empty(settings, own.training_data, lags, own.anchor))

    forms = [settings.corrects]
    if settings.corrects == "auto":
        forms = ["run", "predictor"] if linear.settles and not has_feedback else ["predictor"]
    options: dict[str, Corrected] = {}
    for form in forms if settings.Q is None else forms[:1]:
        model = HybridModel.of(anchor, data, predicts=form == "predictor")
        options[f"its {form}, by its outputs"] = option(model, na, order, 0)
        is_open = settings.na is None and settings.Q is None
        if form == forms[-1] and is_open and model.mixing.size:
            options[f"its {form}, by its states"] = option(
                model, (0,) * outputs, 1 + (inputs <= 2), 1
            )
    return options


def _empty(settings: Settings, data: Data, lags: Lags, anchor: LaggedModel | None) -> DwoModel:
    least = lags.size + 1 if settings.is_plain and not settings.basis else 2
    model = DwoModel.alone(data, lags, anchor, least)
    model = replace(model, has_local_sigma=settings.has_local_sigma)
    if settings.basis is None:
        return replace(model, has_local_Q=settings.has_local_Q)
    plain = tuple(replace(prior, delta=np.inf, Delta=np.inf) for prior in model.classes)
    return replace(model, classes=plain, basis=UserFunction("basis", settings.basis))

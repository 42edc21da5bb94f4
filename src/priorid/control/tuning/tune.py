"""``tune_pid``: pair the channels, optimise each loop, and make the loops suit each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Indices
from priorid.checks import at_most, nonnegative, whole_number
from priorid.control.probing import UNSTABLE, controllable
from priorid.control.tuning.analysis import Loop, load_errors, settling_samples
from priorid.control.tuning.forms import PID
from priorid.control.tuning.pairing import paired, relative_gains
from priorid.control.tuning.plants import Plants, operating_points
from priorid.control.tuning.result import Candidate, LoopTuning, Tuning
from priorid.control.tuning.rules import rule_settings
from priorid.control.tuning.search import best_settings
from priorid.data.signals import Names, as_names, positions
from priorid.errors import SettingError
from priorid.model import Model
from priorid.model.levels import Levels, as_levels

_USUAL_BOUND, _LOOSER_BOUNDS = 1.6, (1.3, 1.6, 1.8, 2.0, 2.5, 3.0, 4.0, 6.0)
_WORTH_A_DERIVATIVE = 0.6  # Of the error of PI. A derivative passes on more of the sensor's noise.
_DETUNINGS = 1.1 ** np.arange(40)
_MOST_DRAWS = 1_000


def tune_pid(
    model: Model,
    current: Any = None,
    *,
    max_sensitivity: float | None = None,
    derivative: bool | None = None,
    max_gain: float = np.inf,
    inputs: Names = None,
    outputs: Names = None,
    at: Levels | None = None,
    draws: int = 100,
    seed: int = 0,
) -> Tuning:
    """Find the PI or PID settings with the least absolute error after a load at the plant's input.

    The controller is::

        u = Kc (e + integral of e / Ti + Td de/dt),    e = set point - y

    The peak sensitivity, ``max |1 / (1 + L)|``, is bounded at each operating point, on the model
    and on 95% of its draws. With several channels, they are paired by their relative gains, and the
    loops are detuned until each meets the bound with the others closed.

    Parameters
    ----------
    model : Model
        A model of any kind.
    current : tuple or dict, optional
        The settings in use, to compare with: (Kc, Ti) or (Kc, Ti, Td), or for several loops a dict
        of these by output. A positive Kc gets the sign that the loop needs.
    max_sensitivity : float, optional
        The bound: 1.3 is cautious, and 2 is aggressive. If it cannot be met, the error names one
        that can. By default it is 1.6, or the least that can be met, with a note.
    derivative : bool, optional
        True for PID, and False for PI. By default PID, if that saves 40% of the error.
    max_gain : float, optional
        A bound on the size of Kc, to keep the sensor's noise from the actuator.
    inputs, outputs : str or list of str, optional
        The channels to choose from. By default all.
    at : array_like or dict, optional
        The inputs at which a nonlinear model is linearised. By default five across its data.
    draws : int, default 100
        The number of the model's draws. With 0, the model is taken to be exact.
    seed : int, default 0
        Fixes those draws.

    Returns
    -------
    Tuning
        ``Kc``, ``Ti``, ``Td`` and ``margins``. With several loops, index it by output.

    References
    ----------
    K. J. Åström and T. Hägglund, Advanced PID Control, 2006.

    Examples
    --------
    >>> from scipy.signal import lti
    >>> plant = pid.from_control(lti([2], [30, 1]), dt=1, delay=5)
    >>> tuning = pid.tune_pid(plant, derivative=False)
    >>> round(tuning.Kc, 1), round(tuning.Ti), round(tuning.margins.peak_sensitivity, 1)
    (1.2, 17, 1.6)
    """
    if not isinstance(model, Model):
        raise SettingError(f"model is a {type(model).__name__}; expected a fitted model.")
    if max_sensitivity is not None and nonnegative("max_sensitivity", max_sensitivity) <= 1:
        raise SettingError(f"max_sensitivity is {max_sensitivity}; expected more than 1, as 1.6.")
    if derivative not in (None, True, False):
        raise SettingError(f"derivative is {derivative!r}; expected True, False or None.")
    max_gain = nonnegative("max_gain", max_gain, zero=False, infinite=True)
    rows, columns = (
        _chosen(outputs, model.outputs, "output"),
        _chosen(inputs, model.inputs, "input"),
    )
    levels = None if at is None else as_levels("at", at, model.inputs, model.channels.u.mean)

    points = operating_points(controllable(model), levels)
    gains = relative_gains(points[0], rows, columns)
    places = paired(gains)
    pairs = list(zip(rows[places[0]].tolist(), columns[places[1]].tolist(), strict=True))
    in_use = _in_use(current, [model.outputs[j] for j, _ in pairs])
    plausible, notes = _draws(
        model, at_most("draws", draws, _MOST_DRAWS), whole_number("seed", seed)
    )
    plants = Plants.of(points, plausible, *np.array(pairs).T)

    request = _Request(plants, pairs, derivative, max_gain)
    bound, tuned, detuning = _met(request, max_sensitivity)
    if max_sensitivity is None and bound != _USUAL_BOUND:
        notes.append(f"{_cause(request, _USUAL_BOUND)} These settings meet {bound:g}.")
    if detuning > 1:
        notes.append(f"The loops interact, so each is detuned by {detuning:.2g} from its own best.")
    if len(pairs) > 1:
        notes.append(
            "Margins are with the other loops closed. Errors and plots are with them open."
        )
    if (gains[places] <= 0).any():
        notes.append("A relative gain is negative: the loops are unstable if one goes to manual.")
    if gains.shape[1] > len(pairs):
        notes.append("The input is chosen by its effect at rest. To choose another, name it.")

    loops = tuple(_compared(request, own, tuned, in_use) for own in range(len(pairs)))
    names = tuple(model.outputs[j] for j in rows), tuple(model.inputs[k] for k in columns)
    return Tuning(loops, bound, *names, gains, tuple(notes))


class _Request(NamedTuple):
    plants: Plants
    pairs: list[tuple[int, int]]  # Each loop's output and input.
    derivative: bool | None
    max_gain: float

    def solved(self, bound: float) -> tuple[list[PID], float] | None:
        """Each loop's settings, and by how much they were detuned. None if ``bound`` is not met."""
        alone = []
        for own, pair in enumerate(self.pairs):
            loop, found = Loop.of(self.plants, own, {}), []
            for derivative in (False, True) if self.derivative is None else (self.derivative,):
                if best := best_settings(loop, pair, derivative, bound, self.max_gain):
                    found.append((best[1] / (_WORTH_A_DERIVATIVE if derivative else 1), best[0]))
            if not found:
                return None
            alone.append(min(found)[1])
        for factor in _DETUNINGS.tolist():
            tuned = [settings.detuned(factor) for settings in alone]
            peaks = (self.loop(own, tuned).peak(each) for own, each in enumerate(tuned))
            if all(peak <= bound * (1 + 1e-9) for peak in peaks):
                return tuned, factor
        return None

    def loop(self, own: int, closed: list[PID]) -> Loop:
        """One loop, with the others closed by these settings."""
        return Loop.of(self.plants, own, {k: each for k, each in enumerate(closed) if k != own})


def _met(request: _Request, asked: float | None) -> tuple[float, list[PID], float]:
    """The bound that is met, and the settings. Only the default bound may give way."""
    first = _USUAL_BOUND if asked is None else float(asked)
    for bound in first, *(each for each in _LOOSER_BOUNDS if each > first):
        if (found := request.solved(bound)) and asked in (None, bound):
            return bound, *found
        if found:
            raise SettingError(f"{_cause(request, first)} max_sensitivity={bound:g} can be met.")
    raise SettingError(f"{_cause(request, first)} Nor can a looser bound be met.")


def _cause(request: _Request, bound: float) -> str:
    kind = {None: "PI or PID", False: "PI", True: "PID"}[request.derivative]
    within = f" with a gain up to {request.max_gain:g}" if request.max_gain < np.inf else ""
    text, plants = (
        f"No {kind} settings{within} keep the peak sensitivity within {bound:g}",
        request.plants,
    )
    if len(plants.responses) > 1 and request._replace(plants=plants.only(slice(1))).solved(bound):
        return f"{text} over the model's draws: the data leaves the plant too uncertain."
    if len(plants.points) > 1 and request._replace(plants=plants.only(slice(1), slice(1))).solved(
        bound
    ):
        return f"{text} over the whole operating range; at= names a narrower one."
    if (largest := np.abs(plants.points[0].poles).max(initial=0.0)) > 1 + UNSTABLE:
        return (
            f"{text} on this model, which is unstable: it has a pole of size {largest:.5g}. If the "
            "plant is stable, fit it again with the prior Stable()."
        )
    return f"{text} on this model."


def _compared(
    request: _Request, own: int, tuned: list[PID], in_use: list[PID | None]
) -> LoopTuning:
    plants, pair = request.plants, request.pairs[own]
    named, alone = {"tuned": tuned[own]}, Loop.of(plants, own, {})
    running = [
        best if used is None else used._replace(Kc=-abs(used.Kc) if best.Kc < 0 else used.Kc)
        for best, used in zip(tuned, in_use, strict=True)
    ]
    if in_use[own]:
        named["current"] = running[own]
    if np.abs(plants.points[0].poles).max(initial=0.0) < 1 + UNSTABLE:
        named |= rule_settings(plants.frequencies / plants.dt, plants.responses[0, 0, :, own, own])

    candidates = {}
    for name, settings in named.items():
        loop, error = request.loop(own, running if name == "current" else tuned), np.inf
        samples = settling_samples(alone, settings)
        if np.isfinite(alone.peaks(settings)[0, 0]):
            error = float(load_errors(plants.points[0], pair, [settings], 4 * samples)[0])
        candidates[name] = Candidate(settings, loop.margins(settings), error, samples)
    channels = plants.points[0].channels
    names = channels.outputs[pair[0]], channels.inputs[pair[1]]
    return LoopTuning(*names, candidates, plants.points)


def _chosen(given: Names, names: tuple[str, ...], noun: str) -> Indices:
    chosen = names if given is None else as_names(given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"The {noun}s are {list(chosen)}; expected at least one, each once.")
    return np.array(positions(chosen, names, noun))


def _in_use(current: Any, outputs: list[str]) -> list[PID | None]:
    if current is None:
        return [None] * len(outputs)
    if isinstance(current, Mapping) and "Kc" not in current:
        positions(list(current), tuple(outputs), "controlled output")
        return [PID.of(current[name]) if name in current else None for name in outputs]
    if len(outputs) > 1:
        raise SettingError(f"current is {current!r}; expected a dict by output, of {outputs}.")
    return [PID.of(current)]


def _draws(model: Model, count: int, seed: int) -> tuple[list[Model], list[str]]:
    """The draws, or a note on why there are none."""
    try:
        return (model.draws(count, seed) if count else []), []
    except SettingError:
        return [], ["The model has no record of its uncertainty, so it is taken to be exact."]

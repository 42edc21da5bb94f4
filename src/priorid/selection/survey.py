"""The best small model of a plant's log: its order, dead times, disturbance and static curves.

Free runs cannot rank models under feedback or drift, and a few moves leave nothing to hold out.
So transfer functions of rising order are fitted to all the data with a disturbance model, and are
ranked by their likelihood on the same rows. The errors of the best then tell whether it is enough.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from priorid import progress
from priorid.data import Channels, Data
from priorid.data.evidence import INSEPARABLE, moving_together
from priorid.data.faults import faults
from priorid.data.lag_space import LagSpace
from priorid.data.step_tests import is_single_step, jumps, with_rest_before
from priorid.families import ProcessModel, StateSpace, TransferFunction
from priorid.families.physical.curved import CurvedModel
from priorid.families.physical.delayed import LONGEST_DELAY, DelayedModel
from priorid.model import Model
from priorid.pem import fitting
from priorid.pem.disturbance import findings
from priorid.pem.disturbance.choice import FAILURES, Selection
from priorid.pem.disturbance.estimator import Estimate
from priorid.pem.hidden.estimation import trace
from priorid.pem.options import Options
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Prior
from priorid.pem.search_space import Hints
from priorid.pem.structure import Structure
from priorid.selection import portfolio
from priorid.validation.comparing import answer_alike, cross_validated_error, leaves_less

TASK = "Surveying the log"
_ORDERS = ((1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (4, 1), (4, 3))
_MOST_PATHS, _FEW_PATHS, _MOST_REDUCTIONS = 8, 3, 4
_OF_A_FAMILY = 4
_SURVEYED_VALUES, _FEWEST_ROWS = 3_000, 40
_FEW_MOVES = 0.1  # The share of the rows in which an input moves.
_LONG_DEAD_TIME, _DRIFT_ROWS = 30, 100  # Shorter experiments cannot show drift.
_SLOW = 8.0  # Time constants within the record, below which a pole may be an integrator.
_CLEARLY, _RUNS_WELL = 0.7, 0.4  # A ratio of held-out errors, and such an error.
_NO_BETTER_THAN_THE_MEAN = 0.97
# What a score charges for a degree of freedom, and what more for each zero and bend, which fit
# noise more readily than poles do. An integrator pays a little, or it would pass for any slow pole.
_PRICE, _ZERO, _BEND, _INTEGRATOR = 3.0, 6.0, 2.0, 1.5
_NEAR, _NO_GAIN = 15.0, 0.05  # In score.
_MOST_RIVALS, _LEAST_WEIGHT, _SLOWER = 5, 0.03, 2.5
_TEMPERING = 4.0  # 2 would give likelihoods, which trust the list of candidates too much.


class Ranked(NamedTuple):
    """A candidate, in words and as it was fitted."""

    description: str
    estimate: Estimate
    starts: Sequence[ParametricModel] = ()
    surcharge: float = 0.0

    def score(self) -> float:
        return self.estimate.deviance + _PRICE * self.estimate.freedom + self.surcharge


class Survey:
    """Call :meth:`begin`, and if that says so :meth:`complete`."""

    def __init__(
        self,
        data: Data,
        priors: tuple[Prior, ...],
        max_history: int | None,
        families: Sequence[portfolio.Family] = (),
    ) -> None:
        self._families, self._max_history = families, max_history
        found = faults(data)
        self.bad_readings = found.findings
        self.data = data = found.removed(data)
        """Without its bad readings."""
        self._channels, self._padded = Channels.of(data), with_rest_before(data)
        self._longest = None if max_history is None else (max_history - 1) * (data.dt or 1.0)
        self._paths = len(data.inputs) * len(data.outputs)
        if self._longest is None and self._paths > 1:  # Among many paths, one would fit noise.
            self._longest = min(len(data) / (2 * self._paths), LONGEST_DELAY / 2) * (data.dt or 1.0)
        # A path of its own for each of two inseparable inputs would split their effect at random.
        self._has_paths = self._paths <= _MOST_PATHS and not moving_together(data, INSEPARABLE)
        self._selection = Selection(data, priors, Options("simulation"), _SURVEYED_VALUES)
        self._starts: dict[Structure[Any], list[ParametricModel]] = {}
        self.ranked: list[Ranked] = []
        """The best first."""
        self.applies = self._swept = False

    @property
    def has_result(self) -> bool:
        """Whether a candidate of the families has been fitted. The first model may be of none."""
        return bool(self.ranked) and (self._swept or not self._families)

    def findings_beside(self, error: float) -> tuple[str, ...]:
        """What a model that was found in another way, with this held-out NRMSE, is to say."""
        said = (*findings.of_inputs(self.data, self.controlled, False), *self.bad_readings)
        is_vain = self._paths and error > _NO_BETTER_THAN_THE_MEAN
        return (findings.nothing_found(self.data.outputs), *said) if is_vain else said

    @property
    def controlled(self) -> list[str]:
        """The inputs that react to the outputs."""
        return self._selection.controlled

    def begin(self) -> bool:
        """Fit one flexible model, and tell whether the log is unlike a laboratory's.

        That has rich inputs, no feedback, little disturbance and a short dead time, and free runs
        on held-out blocks judge models of it well.
        """
        if not self._paths or len(self.data) < _FEWEST_ROWS:
            return False
        pilot = (
            self._transfer_function(*_ORDERS[2 * (self._paths <= _FEW_PATHS)])
            if self._has_paths
            else self._state_spaces()[1]
        )
        try:
            first, *others = self._first_models(pilot)
            found = self._selection.best(first, lambda: others)
        except FAILURES:
            return False
        self._method = self._selection.best_predictor or found
        self.ranked, self._best = [Ranked(str(pilot), found)], found
        self.applies = (
            bool(self.controlled)
            or self._selection.has_step_test
            or any(0 < jumps(u).size < _FEW_MOVES * u.size for u in self.data.stacked()[0].T)
            or found.model.plant.dead_time > _LONG_DEAD_TIME
            or (self.has_drift and len(self.data) >= _DRIFT_ROWS * len(self.data.experiments))
        )
        return self.applies

    def complete(self) -> None:
        """Rank all candidates under the pilot's disturbance model, and again under the winner's."""
        for name in "model", "linear_model", "_draft", "held_out_error":
            vars(self).pop(name, None)  # They may be those of the first model.
        for _ in range(2):
            method, self._swept = self._method, False
            structures = []
            for structure in self._of_the_families():
                progress.report(TASK, len(self.ranked), 2 * len(_ORDERS))
                self._try(structure)
                structures.append(structure)
            if not self.has_result:
                return
            self._try_reductions(structures)
            if self._families:  # Their own starts may not bear feedback.
                self._try_again(structures, method)
            else:
                self._try_curves()
            self._choose_method()
            if (self._method.noise, self._method.is_robust) == (method.noise, method.is_robust):
                break

    def _choose_method(self) -> None:
        """The best disturbance model of the winner, or of the smallest plant that comes near it."""
        least = self.ranked[0].score()
        near = [each for each in self.ranked if each.score() < least + _NEAR and each.starts]
        free = [each for each in near if each.estimate.model.plant.title == "TransferFunction"]
        smallest = min(free, key=lambda each: each.estimate.model.theta.size, default=None)
        chosen = []
        others = [smallest] if smallest and smallest is not self.ranked[0] else []
        for each in [self.ranked[0], *others]:
            with suppress(*FAILURES):
                plant = each.estimate.model.plant
                starts: partial[list[Any]] = partial(list, [plant, *each.starts[-1:]])
                found = self._selection.best(plant, starts, each.estimate)
                chosen.append(each._replace(estimate=found))
                # BIC may have gone for a parameter at its bound, which the score would not.
                if found.noise == each.estimate.noise and found.start == each.estimate.start:
                    chosen += [each] * (found.is_robust == each.estimate.is_robust)
        if chosen:
            best = min(chosen, key=Ranked.score)
            self._best = self._method = best.estimate
            self.ranked.sort(key=lambda each: each.description != best.description)

    @property
    def is_enough(self) -> bool:
        """Whether the errors show nothing more to explain, or few steps leave none to hold out."""
        return self._selection.has_step_test or not self._best.dependence.is_significant

    @property
    def has_drift(self) -> bool:
        """Whether the best candidate's disturbance wanders."""
        return bool(self._best.noise and self._best.noise.integrated)

    @property
    def is_disturbed(self) -> bool:
        """Whether there is feedback or a disturbance, which a regression on lags would fit."""
        return bool(self.controlled or self._best.noise)

    @property
    def dead_time(self) -> int | None:
        """The delay nk of a lone path, if it is too long for a regression on lags to find."""
        if self._paths > 1 or not self.ranked:
            return None
        delay = self._best.model.plant.dead_time
        return delay if delay > _LONG_DEAD_TIME else None

    @cached_property
    def model(self) -> ParametricModel:
        """The best candidate, fitted to the end on all the data."""
        return self._selection.finished(self._best, self.bad_readings)

    @cached_property
    def linear_model(self) -> ParametricModel | None:
        """The best of the linear candidates, likewise."""
        if self.model.is_linear:
            return self.model
        linear = (each.estimate for each in self.ranked if each.estimate.model.is_linear)
        return next((self._selection.finished(each, self.bad_readings) for each in linear), None)

    @cached_property
    def _draft(self) -> ParametricModel:
        """The model on the surveyed rows, which is enough to compare it by."""
        return (
            self.model
            if self._selection.is_whole
            else self._selection.finished(self._best, (), is_draft=True)
        )

    @cached_property
    def held_out_error(self) -> float:
        """The NRMSE of the model's free runs on held-out blocks."""
        return cross_validated_error(self._draft, self.data)

    def yields_to(self, other: Model, error: float) -> bool:
        """Whether a model that was chosen by free runs, with this held-out NRMSE, is better.

        Those favour a model that explains a load with the input, so under drift or feedback it
        must win clearly. Under feedback it must also not be the controller's inverse.
        """
        if not (self.controlled or self.has_drift):
            return not min(error, 1.0) >= self.held_out_error
        if error >= _CLEARLY * min(1.0, self.held_out_error):
            return False
        agrees = error < _RUNS_WELL and answer_alike(other, self._draft)
        return not self.controlled or agrees or leaves_less(other, self._draft, self.data)

    def rivals(self) -> list[tuple[ParametricModel, float]]:
        """The other candidates that the data does not rule out, with their share in the draws."""
        best, *others = self.ranked
        # A slow pole beside a zero fits a little noise, and leaves the gain of its draws open.
        slowest = _time_constant(best.estimate)
        others = [
            each
            for each in others
            if _time_constant(each.estimate) < _SLOWER * slowest
            or each.score() < best.score() + _PRICE
        ]
        others = sorted(others, key=Ranked.score)[:_MOST_RIVALS]
        scores = np.array([each.score() for each in (best, *others)])
        weights = np.exp((scores.min() - scores) / _TEMPERING)
        rivals = []
        for each, weight in zip(others, (weights / weights.sum()).tolist()[1:], strict=True):
            if weight > _LEAST_WEIGHT:
                plant = replace(each.estimate.plant(("noise",)), findings=self.model.findings)
                rivals.append((fitting.with_draws(plant, self._selection.data, 48), weight))
        return rivals

    def _of_the_families(self) -> Iterator[Structure[Any]]:
        """The usual structures that are allowed, and the first few that each family declares."""
        usual, families = self._structures(), self._families
        yield from (each for each in usual if not families or portfolio.allows(families, each))
        if families:
            lags = LagSpace.of(
                self.data.interpolate(), None, None, self.dead_time, self._max_history
            )
            for family in families:
                listed = portfolio.candidates([family], Hints(lags), 0)[:_OF_A_FAMILY]
                yield from (candidate.structure for candidate in listed)

    def _structures(self) -> Iterator[Structure[Any]]:
        """Each as far as those before it call for."""
        if self._has_paths:
            for poles, zeros in _ORDERS if self._paths <= _FEW_PATHS else _ORDERS[:3]:
                if poles <= 3 or self._leads(poles - 1):
                    yield self._transfer_function(poles, zeros)
            if not self.controlled and self.ranked and self._leader.dead_time <= 1:
                yield from (self._transfer_function(n, n) for n in (1, 2) if self._leads(n))
        if len(self.data.outputs) > 1 or not self._has_paths:
            yield from self._state_spaces()
        if (
            self._has_paths
            and self._paths <= _FEW_PATHS
            and self.ranked
            and _SLOW * _time_constant(self.ranked[0].estimate) > len(self.data)
        ):
            for poles, zero in (0, False), (1, False), (1, True), (2, False):
                yield ProcessModel(
                    poles, zero=zero, integrator=True, resonant=poles > 1, max_delay=self._longest
                )

    def _transfer_function(self, poles: int, zeros: int) -> TransferFunction:
        return TransferFunction(poles, zeros, max_delay=self._longest)

    def _state_spaces(self) -> list[StateSpace]:
        outputs = len(self.data.outputs)
        return [StateSpace(order) for order in dict.fromkeys([outputs, outputs + 1, outputs + 3])]

    @property
    def _leader(self) -> Any:
        return self.ranked[0].estimate.model.plant

    def _leads(self, order: int) -> bool:
        return not self._swept or self._leader.hidden_states.size >= order * self._paths

    @np.errstate(all="ignore")
    def _first_models(self, structure: Structure[Any]) -> list[ParametricModel]:
        if structure not in self._starts:
            with progress.listening(None):
                given = self._padded, self._channels
                self._starts[structure] = [structure.start(*given), *structure.other_starts(*given)]
        return self._starts[structure]

    def _try(self, structure: Structure[Any], run: Data | None = None) -> None:
        """Fit from the structure's own starts, or from the one that it finds on ``run``."""
        with suppress(*FAILURES), np.errstate(all="ignore"), progress.listening(None):
            plants = self._first_models(structure)
            tried = plants if run is None else [structure.start(run, self._channels)]
            fits = [self._selection.like(self._method, plant) for plant in tried]
            zeros = getattr(structure, "zeros", 0) + getattr(structure, "zero", 0)
            own = _ZERO * zeros * self._paths + _INTEGRATOR * isinstance(structure, ProcessModel)
            if found := self._add(str(structure), fits, plants[:2], own):
                self._starts[structure] = [*plants[:2], cast(Any, found.model.plant)]

    def _try_reductions(self, structures: Sequence[Structure[Any]]) -> None:
        """A model that missed the dead time starts again, from a run of the one that fits best."""
        fullest = min(self.ranked, key=lambda each: each.estimate.deviance).estimate
        plant, scores = fullest.model.plant, {e.description: e.estimate for e in self.ranked}
        lost = [
            structure
            for structure in structures
            if (own := scores.get(str(structure)))
            and own.deviance > fullest.deviance + _NEAR
            and own.model.plant.dead_time != plant.dead_time
        ]
        self._try_again(lost[:_MOST_REDUCTIONS], fullest)

    def _try_again(self, structures: Sequence[Structure[Any]], guide: Estimate) -> None:
        """Start each from a noiseless run of ``guide``, if that is stable enough to have one."""
        radius = np.abs(guide.plant_poles).max(initial=0.0)
        if structures and self._has_paths and radius < 1 + 1 / len(self.data):
            with suppress(*FAILURES), progress.listening(None):
                run = _run_of(guide.model.plant, min(len(self.data), _SURVEYED_VALUES))
                for structure in structures:
                    self._try(structure, run)

    def _try_curves(self) -> None:
        """One step cannot tell a curve from a lag, nor two levels of an input from a line."""
        if all(map(is_single_step, self.data.experiments)):
            return
        levels = min(np.unique(u[:10_000]).size for u in self.data.stacked()[0].T)
        linear = [e for e in self.ranked if isinstance(e.estimate.model.plant, DelayedModel)]
        curved: dict[str, tuple[Ranked, tuple[int, int]]] = {}

        def add(each: Ranked, knots: tuple[int, int]) -> None:
            label = f"{each.description} with {knots[0]} + {knots[1]} bends"
            if label not in curved and knots[0] <= max(levels - 2, 0):
                curved[label], plant = (each, knots), cast(DelayedModel, each.estimate.model.plant)
                model = CurvedModel.about(plant, *knots)
                own = each.surcharge - self._selection.instability_penalty(each.estimate)
                fits = [self._selection.like(each.estimate, model, is_near=True)]
                # A predictor on the edge of stability admits no step from there.
                if not fits[0] or fits[0].deviance > each.estimate.deviance - _NO_GAIN:
                    fits.append(self._selection.like(each.estimate, model))
                self._add(label, fits, (), own + _BEND * (model.theta.size - plant.theta.size))

        for each, knots in product(linear[: 2 if self._paths == 1 else 1], [(1, 0), (0, 1)]):
            add(each, knots)
        if leader := curved.get(self.ranked[0].description):
            # A linear model mimics a curve with more poles, so the smaller ones get it too.
            for each in linear:
                if each.estimate.model.theta.size < leader[0].estimate.model.theta.size:
                    add(each, leader[1])
            for knots in [(1, 1), (3, 0), (0, 3)] if self._paths <= _FEW_PATHS else []:
                add(curved.get(self.ranked[0].description, leader)[0], knots)

    def _add(
        self,
        description: str,
        fits: Sequence[Estimate | None],
        starts: Sequence[ParametricModel],
        surcharge: float,
    ) -> Estimate | None:
        """Rank the best of a candidate's ``fits``, and of any that it had."""
        penalty = self._selection.instability_penalty
        tried = [Ranked(description, f, starts, surcharge + penalty(f)) for f in fits if f]
        if not tried:
            return None
        # Until a round has a result, an interruption finds those of the round before.
        ranked = self.ranked * self._swept
        best = min([*tried, *(e for e in ranked if e.description == description)], key=Ranked.score)
        others = [each for each in ranked if each.description != description]
        self.ranked = sorted([*others, best], key=Ranked.score)
        self._swept, self._best = True, self.ranked[0].estimate
        return best.estimate


def _run_of(plant: Any, rows: int) -> Data:
    """A noiseless run under steps of many lengths."""
    rng, u = np.random.default_rng(0), plant.channels.u
    shape = len(plant.inputs)
    steps = [np.repeat(rng.normal(size=(rows // n + 1, shape)), n, 0)[:rows] for n in (3, 12, 48)]
    inputs, core = u.mean + u.std * np.sum(steps, axis=0) / 2, plant.undelayed
    blank = Data(
        inputs,
        np.zeros((rows, len(plant.outputs))),
        plant.dt,
        inputs=plant.inputs,
        outputs=plant.outputs,
    )
    state = np.zeros(core.state_size)
    return blank.with_outputs(
        trace(core.dynamics().step, state, plant.aligned(blank).u, len(plant.outputs))[0]
    )


def _time_constant(found: Estimate) -> float:
    """That of the plant's pole nearest to an integrator's, in samples."""
    return float(1 / (np.abs(found.plant_poles - 1).min(initial=1.0) + 1e-12))

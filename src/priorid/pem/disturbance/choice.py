"""The data's choice of a disturbance model, a loss and a start, for any parametric plant.

Candidates are compared by BIC on the same rows. A disturbance model moves the fit's weight to high
frequencies, which spoils the gain of a plant model that is too simple. So it must also agree with
the free-run fit within that fit's uncertainty (Hausman's test), unless feedback rules that out.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from priorid.arrays import Vector
from priorid.data import Data
from priorid.data.autoregression import Autoregression
from priorid.data.evidence import controlled_inputs
from priorid.data.step_tests import is_single_step, is_step_test
from priorid.errors import DivergenceError, PrioridError, SettingError
from priorid.pem import descent, fitting
from priorid.pem.disturbance import findings
from priorid.pem.disturbance.centring import centred
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.estimator import (
    EXACT,
    Estimate,
    Estimator,
    deviance,
    model_of,
    robust_scale,
)
from priorid.pem.disturbance.first_rows import unknown_rows, without_first_outputs
from priorid.pem.disturbance.noise import Noise
from priorid.pem.estimable import Estimable
from priorid.pem.options import Options, StartOption
from priorid.pem.priors.base import Prior
from priorid.pem.sandwich import expected_excess
from priorid.pem.starts import most_active_part

_SELECTION_VALUES, _SELECTION_STEPS = 10_000, 25
# Times the excess of the free-run loss that chance would give, as that fit itself estimates it.
_AGREEMENT, _LOOSE_AGREEMENT = 6.0, 30.0
_TOO_SIMPLE = 0.2  # The share of the one-step errors that the inputs still explain.
_CLEARLY, _UNSTABLE = 10.0, 40.0  # In BIC.
_SLIGHT_GROWTH = 0.1  # Powers of e, over the longest experiment.
_REJECTION = 0.05  # The chance of rejecting a start that was at rest.
FAILURES = (PrioridError, np.linalg.LinAlgError)


class Selection:
    """The choice of what ``options`` leave open, on the most active part of a long record."""

    def __init__(
        self,
        data: Data,
        priors: tuple[Prior, ...],
        options: Options,
        values: int = _SELECTION_VALUES,
        weights: Vector | None = None,
    ) -> None:
        self.data, self._priors, self._options, self._given_weights = data, priors, options, weights
        self._limit = descent.iteration_limit(options.max_iterations)
        self._steps = min(self._limit, _SELECTION_STEPS)
        self.has_step_test = options.start != "free" and any(map(is_step_test, data.experiments))
        rows = values // len(data.outputs)
        self.is_whole = len(data) <= 2 * rows or self.has_step_test
        self._longest = max(map(len, data.experiments))
        self._estimator = Estimator(
            data if self.is_whole else most_active_part(data, rows), priors, weights, self._longest
        )
        self.controlled = controlled_inputs(data)
        self._weights: Vector = np.zeros(())
        self.best_predictor: Estimate | None = None
        """The estimate with the least BIC, even if it is not to be trusted."""
        self._failure: Exception | None = None

    @np.errstate(all="ignore")  # Candidates may run wild, and then merely lose.
    def best(
        self,
        first: Estimable,
        others: Callable[[], Sequence[Any]],
        known: Estimate | None = None,
    ) -> Estimate:
        """The estimate with the least BIC that can be trusted. A ``known`` one takes part too."""
        noise = self._options.noise
        if is_near := self._options.is_noise_own and first.has_hidden_state and not self._priors:
            self._estimator = Estimator(self._estimator.data, (), None, self._longest, is_near)
        best = plain = None if is_near else self._without_disturbance(first)
        if isinstance(noise, Noise) or (noise and not (plain and _is_white(plain))):
            others_found: Sequence[Any] = []
            with suppress(*FAILURES):
                others_found = others()
            # The free-run fit may be in a poor local minimum, so it is never the only start.
            plants = [plain.model.plant] if plain else []
            plants += [first] * bool(self.controlled or not (plain and others_found))
            plants += others_found
            best = self._with_disturbance(plants, plain, known)
        if best is None:
            raise self._failure or DivergenceError("No model runs on the training data.")
        # A disturbance model absorbs errors in the first rows, so the free run is checked too.
        confirmed = plain and abs(plain.model.plant.dead_time - best.model.plant.dead_time) <= 2
        if self._drops_first_rows(best) or (plain and confirmed and self._drops_first_rows(plain)):
            return self.best(best.model.plant, lambda: [best.model.plant])
        return self._with_loss(
            self._with_start(best), is_too_simple=best is plain and not _is_white(best)
        )

    @np.errstate(all="ignore")
    def again(self, plant: Estimable, *, warm: bool) -> Estimate:
        """The estimate with given options, from ``plant`` and if ``warm`` its disturbance model."""
        options, model = self._options, model_of(plant, self._options.horizon)
        if isinstance(options.noise, Noise) and not warm:
            model = self._estimator.first_model(plant, options.noise, options.start)
        found = self._estimator.fit(model, options.start, self._limit)
        if self._drops_first_rows(found):
            found = self._estimator.fit(found.model, options.start, self._limit)
        self._weights = found.relative_weights
        return self._with_loss(self._with_start(found), is_too_simple=False)

    @np.errstate(all="ignore")
    def like(self, other: Estimate, plant: Estimable, *, is_near: bool = False) -> Estimate | None:
        """A fit of ``plant`` with the ``other`` estimate's kind of disturbance model and loss.

        If ``plant`` ``is_near`` the other's, with the same states, it starts where that ended.
        """
        estimator, start = self._estimator, self._options.start
        with suppress(*FAILURES):
            model = (
                Disturbed.of(plant, other.model.acting)
                if is_near
                else model_of(plant, "simulation")
            )
            if other.noise and not is_near:
                model = estimator.first_model(plant, other.noise, start)
            found = other if is_near else self._fit(model, start, None)
            if not (is_near or other.is_robust):
                return found
            loss_scale = robust_scale(found.residuals) if other.is_robust else None
            model, weights = model if is_near else found.model, self._weights
            return estimator.fit(
                model, start, self._steps, loss_scale, relative_weights=weights, near=found
            )
        return None

    def finished(
        self, found: Estimate, bad_readings: tuple[str, ...], *, is_draft: bool = False
    ) -> Any:
        """The model of ``found``, fitted to the end on all the data, unless it is a draft."""
        options, final, estimator = self._options, found, self._estimator
        is_done = found.problem.starts_near and found.solution.converged and not found.is_robust
        if not (is_draft or (is_done and self.is_whole)):
            loss_scale = robust_scale(found.residuals) if found.is_robust else None
            estimator = estimator if self.is_whole else Estimator(self.data, self._priors)
            plant = replace(found.model.plant, report=found.report)
            # Priors may name the parameters, and a Kalman gain belongs to the present states.
            is_tied = self._priors or found.model.acting.gain_scale.size
            model = Disturbed.of(plant if is_tied else plant.in_usual_form(), found.model.acting)
            near = found if self.is_whole else None
            final = estimator.fit(model, found.start, self._limit, loss_scale, near=near)
        plant, data = centred(final, estimator).plant(options.open), estimator.data
        if bad_readings:
            plant = replace(
                plant, report=plant.report.with_method(replace(plant.report.method, loss="robust"))
            )
        said = (*findings.of_estimate(final, data, self.controlled), *bad_readings)
        return fitting.finished(
            replace(plant, findings=said), data, warn=options.max_iterations is None
        )

    def _without_disturbance(self, first: Estimable) -> Estimate | None:
        options, plant = self._options, first
        try:
            if not self.has_step_test:  # This way leads through short runs, if the first diverges.
                wanted = options.noise in (None, "auto") and not self.controlled
                # A nonlinear model may need rare rows, which the excerpt does not have.
                data = self.data if wanted and not first.is_linear else self._estimator.data
                limit = self._limit if wanted else self._steps
                plant = descent.descended(first, data, self._priors, options.horizon, limit)
            model = model_of(plant, options.horizon)
            found = self._estimator.fit(
                model, options.start, self._limit if self.has_step_test else self._steps
            )
        except DivergenceError as error:
            self._failure = error
            return None
        self._weights = found.relative_weights
        return found

    def _with_disturbance(
        self, plants: list[Any], plain: Estimate | None, known: Estimate | None
    ) -> Estimate | None:
        places, given = plants[0].disturbance_places, self._options.noise
        if isinstance(given, Noise):
            if given.at not in (None, *places):
                raise SettingError(
                    f"A {plants[0].title} model has no disturbance at the {given.at}. Give at= one "
                    f"of {places}, or leave it out."
                )
            wanted = [given.at] if given.at else places[: 1 if "equation" in places else None]
            return self._least(
                [self._tried(p, replace(given, at=at), plain) for at in wanted for p in plants]
            )

        at = places[0]
        wandering = [Noise(1, 0, True, at)] + [Noise(1, 0, True, "input")] * ("input" in places)
        found = self._least(
            [self._tried(plant, noise, plain) for noise in wandering for plant in plants]
        )
        if found is None:
            return plain
        # A wandering disturbance may have biased the plant, so the last start is tried too.
        plants = [found.model.plant, plants[-1]]
        tried = [found, *(self._tried(plant, Noise(1, 1, False, at), found) for plant in plants)]
        if "input" in places:  # With more steps, a spare state would model the drifting load.
            steps = 4 if found.model.plant.hidden_states.size > 1 else _SELECTION_STEPS
            tried += [self._tried(plant, Noise(at="input"), found, steps) for plant in plants]
        best = self._least(
            [*tried, known if known and known.noise and not known.is_robust else None]
        )
        while best and best.noise and best.noise.at == at and best.noise.nd < 2:
            larger = replace(best.noise, nd=best.noise.nd + 1, nc=2)
            tried = [
                self._tried(best.model.plant, n, best) for n in (replace(larger, nc=1), larger)
            ]
            if (grown := self._least([best, *tried])) is best:
                break
            best = grown
        self.best_predictor = self._least([plain, best])
        if best and plain and not (self.controlled or self._agrees(best, plain)):
            return plain
        return self._least([plain, best])

    def _tried(
        self,
        plant: Estimable,
        noise: Noise,
        near: Estimate | None,
        steps: int = _SELECTION_STEPS,
    ) -> Estimate | None:
        try:
            model = self._estimator.first_model(plant, noise, self._options.start)
            return self._fit(model, self._options.start, near, steps)
        except FAILURES as error:
            self._failure = self._failure or error
            return None

    def _fit(
        self,
        model: Disturbed,
        start: StartOption,
        near: Estimate | None,
        steps: int = _SELECTION_STEPS,
    ) -> Estimate:
        near = near if near and near.model.plant is model.plant else None
        steps = min(steps, self._limit)
        return self._estimator.fit(model, start, steps, relative_weights=self._weights, near=near)

    def instability_penalty(self, found: Estimate) -> float:
        """What to add to the BIC of an unstable plant, which can hardly be logged in open loop."""
        if self.controlled or not found.model.plant.has_linear_dynamics:
            return 0.0
        growth = (np.abs(found.plant_poles).max(initial=0.0) - 1) * self._longest
        return _UNSTABLE * bool(growth > _SLIGHT_GROWTH)

    def _least(self, estimates: Sequence[Estimate | None]) -> Estimate | None:
        found = filter(None, estimates)
        return min(found, key=lambda each: each.bic + self.instability_penalty(each), default=None)

    def _agrees(self, found: Estimate, plain: Estimate) -> bool:
        """Whether the plant of ``found`` runs free as well as the free-run fit, but for chance."""
        if plain.horizon == 1:
            return True
        model = Disturbed.of(found.model.plant, plain.model.acting)
        try:
            loss = self._estimator.loss(model, plain.start)
            residuals = np.concatenate(loss.residuals(model, loss.initial_states(model)))
        except DivergenceError:
            return False
        # A wandering disturbance leaves the plant's offset open.
        excess = np.nansum(np.nanvar(residuals, axis=0) - np.nanvar(plain.residuals, axis=0))
        ratio = excess / expected_excess(plain.solution.local.loss, plain.problem.loss.rows)
        left = found.dependence
        if left.share > _TOO_SIMPLE:
            return bool(ratio <= 1)
        # Errors that are independent of the inputs are a disturbance. One step cannot show that.
        is_disturbance = not (left.is_significant or self.has_step_test)
        return bool(ratio <= (_LOOSE_AGREEMENT if is_disturbance else _AGREEMENT))

    def _with_start(self, found: Estimate) -> Estimate:
        """Rest, unless a likelihood ratio test rejects it.

        A test of several steps gives up rest only for a fit that then leaves nothing to explain.
        """
        if (
            self._options.start != "auto"
            or not self.is_whole
            or not found.model.plant.has_hidden_state
        ):
            return found
        with suppress(*FAILURES):
            if not self.has_step_test:
                steady = self._fit(found.model, "steady", found)
                return found if _rejects(steady, found) else steady
            if not any(map(is_single_step, self.data.experiments)):
                free = self._fit(found.model, "free", None)
                return (
                    free if _rejects(found, free) and not free.dependence.is_significant else found
                )
        return found

    def _with_loss(self, found: Estimate, is_too_simple: bool) -> Estimate:
        """The robust loss if it clearly wins. Too simple a model has large errors, not outliers."""
        # Under a loss that levels off, a penalty of a given weight would outweigh the data.
        is_weighted = any(term.weight for term in found.problem.penalties)
        if (loss := self._options.loss) == "auto" and not (is_too_simple or is_weighted):
            is_exact = np.nanmax(np.abs(found.residuals)) ** 2 < EXACT
            is_heavy = not is_exact and deviance(found.residuals, True) < found.deviance
        else:
            is_heavy = loss == "robust"
        if not is_heavy:
            return found
        robust = self._estimator.robust(found, self._steps, relative_weights=self._weights)
        return robust if loss == "robust" or robust.bic + _CLEARLY < found.bic else found

    def _drops_first_rows(self, found: Estimate) -> bool:
        """Leave out the outputs that answer to inputs from before the log, if their errors show."""
        if self._options.start == "steady" or self.has_step_test:
            return False
        rows, sample = unknown_rows(found, self._estimator.data), self._estimator.data
        if not rows or (shorter := without_first_outputs(self.data, rows)) is self.data:
            return False
        sample = without_first_outputs(sample, rows)
        self.data = shorter
        self._estimator = Estimator(sample, self._priors, self._given_weights, self._longest)
        return True


def _rejects(steady: Estimate, free: Estimate) -> bool:
    saved = free.freedom - steady.freedom
    return saved < 0.5 or bool(steady.deviance - free.deviance > chdtri(saved, _REJECTION))


def _is_white(estimate: Estimate) -> bool:
    fits = [Autoregression.of(errors) for errors in estimate.residuals.T]
    return all(not fit.order or fit.plain_variance < EXACT for fit in fits)

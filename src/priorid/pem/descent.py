"""From a first model, data and priors to the optimum, by way of easier problems."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

from priorid.arrays import Matrix, Vector
from priorid.checks import whole_number
from priorid.data import Data
from priorid.errors import DataError, DivergenceError, SettingError
from priorid.pem.estimable import M
from priorid.pem.feasibility import Constraints
from priorid.pem.losses.base import Horizon
from priorid.pem.optimiser import Problem, Solution, minimise
from priorid.pem.priors.base import Constraint, Penalty, Prior
from priorid.pem.report import FitReport
from priorid.pem.weights import first_weights, minimise_with_open_weights
from priorid.validation.excerpts import excerpt

MAX_ITERATIONS = 300
_PREPARING_ITERATIONS = 30
_SHORTEST_RUN, _RUN_GROWTH = 8, 4
_EXCERPT_VALUES, _LIKE_ERRORS = 20_000, 2.0


def checked_horizon(horizon: object) -> Horizon:
    """``horizon``, if it is a number of steps or ``"simulation"``."""
    if isinstance(horizon, Integral):
        return whole_number("horizon", horizon, 1)
    if isinstance(horizon, str) and horizon == "simulation":
        return "simulation"
    raise SettingError(f'horizon is {horizon!r}; expected a number of steps or "simulation".')


def posed(
    model: M, data: Data, priors: Sequence[Prior], horizon: Horizon, weights: Vector | None = None
) -> tuple[Problem, list[Penalty | Constraint]]:
    """The problem of fitting ``model``, and what each of the priors became in it."""
    penalties, constraints, terms = bound(model, data, priors, weights)
    return Problem(model.loss(data, horizon), penalties, constraints), terms


def bound(
    model: M, data: Data, priors: Sequence[Prior], weights: Vector | None
) -> tuple[list[Penalty], Constraints, list[Penalty | Constraint]]:
    """The penalties, the constraints with the model's own, and what each of the priors became."""
    terms = [prior.bind(model, data) for prior in priors]
    penalties = [term for term in terms if isinstance(term, Penalty)]
    if weights is not None:
        penalties = [replace(term, weight=w) for term, w in zip(penalties, weights, strict=True)]
    given = [term for term in terms if isinstance(term, Constraint)]
    return penalties, Constraints([*model.own_constraints(), *given]), terms


def iteration_limit(max_iterations: int | None) -> int:
    """The user's limit, or the default."""
    limit = MAX_ITERATIONS if max_iterations is None else max_iterations
    return whole_number("max_iterations", limit)


def descended(
    model: M,
    data: Data,
    priors: tuple[Prior, ...],
    horizon: Horizon,
    limit: int,
    weights: Vector | None = None,
    warm: bool = False,
) -> M:
    """The model at the optimum, with its report, but not yet :func:`finished`."""
    model = replace(model, continuations=())
    problem, terms = posed(model, data, priors, horizon, weights)

    def solved(problem: Problem, model: M, data: Data, guess: Vector | None) -> Solution[M]:
        steps, is_warm = min(limit, _PREPARING_ITERATIONS), warm or guess is not None
        start = prepared(problem, model, data, horizon, steps, is_warm)
        return minimise_with_open_weights(problem, *start, limit, guess)

    guess, rows = None, max(_EXCERPT_VALUES // len(model.outputs), 10 * model.theta.size)
    if len(data) > 4 * rows and not (warm or problem.loss.is_quadratic):
        # After a fit to an excerpt, the whole of a long record takes only a few steps.
        with suppress(DataError, DivergenceError):
            sample = excerpt(data, rows)
            shorter = replace(problem, loss=model.loss(sample, horizon))
            if _holds_on(problem, found := solved(shorter, model, sample, None)):
                model, guess = found.model, found.weights * len(sample) / len(data)
    try:
        solution = solved(problem, model, data, guess)
    except DivergenceError as error:
        raise DivergenceError(
            "The model diverges on its training data, so it cannot be fitted to the errors of "
            "such long runs. Add the Stable() prior, or use a shorter horizon."
        ) from error
    report = FitReport.of(solution, problem.loss.rows, horizon, priors, terms)
    return replace(solution.model, report=report)


def _holds_on(problem: Problem, found: Solution[M]) -> bool:
    """Whether a fit to an excerpt suits the whole record. A quiet excerpt leaves units unused."""
    value = problem.loss.value(found.model, problem.loss.initial_states(found.model))
    return value <= _LIKE_ERRORS * found.local.loss.total.value


def prepared(
    problem: Problem, model: M, data: Data, horizon: Horizon, iterations: int, warm: bool
) -> tuple[M, Matrix]:
    """A model and initial states from which the errors of long runs can be descended.

    Those errors have many local minima, and none at all near a model that diverges. So easier
    problems are solved first: without the nonlinear constraints, and on shorter runs.
    """

    def improved(model: M, easier: Problem, steps: int = iterations) -> M:
        states = easier.loss.initial_states(model)
        weights = first_weights(easier, model, states)
        return minimise(easier, weights, model, states, steps).model

    if not model.has_hidden_state:
        if horizon == 1:
            return model, problem.loss.initial_states(model)
        if not warm:
            model = improved(model, replace(problem, loss=model.loss(data, 1)))
    elif not problem.constraints.hold_at(model):
        with suppress(DivergenceError):
            model = improved(model, replace(problem, constraints=problem.constraints.linear()))

    longest = max(map(len, data.experiments)) if horizon == "simulation" else horizon
    shorter = max(_SHORTEST_RUN, 4 * model.state_size * model.has_hidden_state)
    while True:
        with suppress(DivergenceError):
            model = model if problem.constraints.hold_at(model) else improved(model, problem, 0)
        states = problem.loss.initial_states(model)
        beats_the_mean = problem.loss.value(model, states) < len(model.outputs)
        if (beats_the_mean and problem.constraints.hold_at(model)) or shorter >= longest:
            return model, states
        model = improved(model, replace(problem, loss=model.loss(data, shorter)))
        shorter *= _RUN_GROWTH

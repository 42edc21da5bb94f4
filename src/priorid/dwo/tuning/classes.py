"""The function class of each output: what the settings state, and the rest from the rows."""

from collections.abc import Iterator
from dataclasses import replace

from priorid.arrays import Matrix, Vector
from priorid.dwo.function_class import LEAST_SIGMA, FunctionClass
from priorid.dwo.hybrid.model import Corrected
from priorid.dwo.left_out import left_out_answers, spread_rows
from priorid.dwo.scan import Scan
from priorid.dwo.settings import Settings, Stated
from priorid.dwo.tuning.cp import sigma_by_cp, typical_Q
from priorid.dwo.tuning.learning import ClassLearner, Shape, left_out_sigma

_BASIS_TARGETS = 200


def stated_classes(settings: Settings, model: Corrected) -> list[Stated]:
    """What ``settings`` say of each output, in the model's regressors."""
    outputs, names = model.outputs, model.weight_regressors
    return [Stated.of(settings, outputs, j, names) for j in range(len(outputs))]


def learned_classes(
    settings: Settings, model: Corrected, reach: int, shapes: tuple[Shape, ...]
) -> Iterator[tuple[FunctionClass, ...]]:
    """Each output's class, as Q is free to take each of these shapes in turn.

    Cross-validation leaves out ``reach`` rows on either side of each target.
    """
    rows, stated = model.rows, stated_classes(settings, model)
    outputs = zip(rows.y.T, stated, model.channels.y.std, strict=True)
    each = (
        _learned(settings, rows.phi, y - own.a, own, std, reach, shapes) for y, own, std in outputs
    )
    return zip(*each, strict=False)


def _learned(
    settings: Settings,
    phi: Matrix,
    values: Vector,
    stated: Stated,
    std: float,
    reach: int,
    shapes: tuple[Shape, ...],
) -> Iterator[FunctionClass]:
    if settings.has_local_Q:
        stated = replace(stated, Q=typical_Q(phi, values))
    if not stated.open:
        yield stated.completed()
    elif settings.basis is not None:
        prior, rows = stated.completed(sigma=std), spread_rows(len(phi), _BASIS_TARGETS)
        for _ in range(2):
            answers = left_out_answers(Scan(phi, values, prior, settings.basis), phi, rows, 0)
            sigma = left_out_sigma(answers, answers.value - values[rows], LEAST_SIGMA * std)
            prior = replace(prior, sigma=sigma)
        yield prior
    elif stated.Q is None:
        yield from map(ClassLearner(phi, values, stated, reach, std).learn, shapes)
    else:
        learner = ClassLearner(phi, values, stated, reach, std)
        prior = learner.result() if stated.open == ("sigma",) else learner.learn("round")
        if settings.has_local_Q and stated.sigma is None and not settings.has_local_sigma:
            prior = replace(prior, sigma=sigma_by_cp(phi, values, prior))
        yield prior

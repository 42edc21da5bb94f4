"""What the search tries, and in which order. ``benchmarks/search_policy.py`` derives the order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from priorid import families as known
from priorid.errors import SettingError
from priorid.pem import Structure
from priorid.pem.search_space import ONE_STEP, Candidate, Hints

Family: TypeAlias = type[Structure[Any]] | Structure[Any]

LINEAR: tuple[Family, ...] = (known.ARX, known.StateSpace)
"""These are tried first, whatever the families, since they tell the others their orders."""
FAMILIES: tuple[Family, ...] = (
    *LINEAR,
    known.PolynomialNARX,
    known.NonlinearStateSpace,
    known.NeuralNARX,
    known.LocalLinear,
    known.WienerHammerstein,
    known.HammersteinWiener,
)
ORDER = (
    "PolynomialNARX: short cubic",
    "PolynomialNARX: additive, one-step",
    "NeuralNARX: ten lags, one-step",
    "NonlinearStateSpace: own order, 4 + 2 tanh, ridge 3",
    "NonlinearStateSpace: middle order, 5 + 2 softabs, ridge 10",
    "PolynomialNARX: quadratic, one-step",
    "PolynomialNARX: short quadratic, one-step",
    "NonlinearStateSpace: middle order, 8 + 2 softabs, ridge 3",
    "NonlinearStateSpace: own order, 5 + 0 tanh, ridge 30",
    "PolynomialNARX: quadratic",
    "LocalLinear: short, one-step",
    "HammersteinWiener: own order",
    "NonlinearStateSpace: high order, 3 + 0 softabs, ridge 10",
    "WienerHammerstein: high order",
    "NonlinearStateSpace: low order, 3 + 2 softabs, ridge 30",
    "NeuralNARX: four lags",
    "WienerHammerstein: middle order",
    "HammersteinWiener: middle order",
    "PolynomialNARX: short additive",
    "NonlinearStateSpace: low order, 4 + 2 softabs, ridge 3",
)
_AS_GOOD = 1.1


def candidates(families: Iterable[Family], hints: Hints, seed: int) -> list[Candidate]:
    """Those in ``ORDER`` first, and then the others, with the families taking turns."""
    places: dict[Candidate, tuple[int, int]] = {}
    for family in families:
        space = family.search_space(hints) if isinstance(family, type) else {"": Candidate(family)}
        for turn, (name, candidate) in enumerate(space.items()):
            if isinstance(family, type) and hasattr(candidate.structure, "seed"):
                candidate = replace(candidate, structure=replace(candidate.structure, seed=seed))
            if candidate.horizons and not hints.inputs:  # A time series has no free run to fit.
                candidate = replace(candidate, horizons=ONE_STEP)
            label = f"{type(candidate.structure).__name__}: {name}"
            own = ORDER.index(label) if label in ORDER else len(ORDER) * (family in FAMILIES)
            places.setdefault(candidate, (own, turn))
    return sorted(places, key=places.__getitem__)


def informed(hints: Hints, errors: Sequence[tuple[Any, float]]) -> Hints:
    """``hints`` with the least orders of the linear structures that are about as good as any."""

    def least(family: type, field: str, default: int) -> int:
        own = [(error, getattr(each, field)) for each, error in errors if type(each) is family]
        good = [np.max(size) for error, size in own if error <= _AS_GOOD * min(e for e, _ in own)]
        return int(min(good, default=default))

    order, depth = least(known.StateSpace, "order", 2), least(known.ARX, "na", 3)
    return replace(hints, order=order, depth=depth)


def checked(families: object) -> tuple[Family, ...]:
    """``families``, if they are classes of structures or structures."""
    given = tuple(families) if isinstance(families, Iterable) else (families,)
    for each in given or [families]:
        if not issubclass(each if isinstance(each, type) else type(each), Structure):
            raise SettingError(
                f"families holds {each!r}; expected a list of structures or of their classes, "
                "such as [StateSpace, ProcessModel]."
            )
    return given


def allows(families: Sequence[Family], structure: Structure[Any]) -> bool:
    """Whether the structure, or its class, is among the families."""
    return type(structure) in families or structure in families

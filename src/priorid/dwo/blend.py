"""The mean of several NARX predictors, which is a NARX model and so can be an anchor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import OK, Frame, Handles, call_map, map_routine, unpack
from priorid.data import Data, Lags
from priorid.errors import SettingError
from priorid.model import LaggedModel


@dataclass(frozen=True, eq=False, repr=False)
class Blend(LaggedModel, kind="dwo.blend"):
    """y(t) is the mean of what the ``members`` predict from one shared past."""

    members: tuple[LaggedModel, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        outputs = {len(member.outputs) for member in self.members}
        if outputs != {len(self.outputs)} or self.lags != _joint_lags(self.members):
            raise SettingError("A blend's lags must be those of its members together.")

    @classmethod
    def of(cls, members: Sequence[LaggedModel]) -> Self:
        bare = tuple(member.bare() for member in members)
        return cls(members[0].channels, _joint_lags(members), bare)

    def predictor(self) -> Frame:
        columns = [self.lags.columns(member.lags) for member in self.members]
        outputs, size = len(self.outputs), self.lags.size
        slopes = [Frame(_Slopes(np.empty((outputs, len(own))))) for own in columns]
        members = Handles.of([member.predictor() for member in self.members])
        edges = np.cumsum([0, *map(len, columns)])
        scratch = np.empty(size), np.empty(outputs), np.empty((0, 0))
        return _predict.bind(
            _Members(members, np.concatenate(columns), edges, Handles.of(slopes), *scratch)
        )

    def refitted(self, data: Data) -> Self:
        return self.of([member.refitted(data) for member in self.members])

    @property
    def title(self) -> str:
        titles = [member.title for member in self.members]
        listing = ", ".join(f"{titles.count(title)} {title}" for title in dict.fromkeys(titles))
        return f"Mean of {listing}"


def _joint_lags(members: Sequence[LaggedModel]) -> Lags:
    return reduce(Lags.union, (member.lags for member in members))


class _Slopes(NamedTuple):
    values: Matrix


class _Members(NamedTuple):
    predictors: Indices
    columns: Indices  # Each member's regressors, one member after another.
    edges: Indices
    slopes: Indices
    phi: Vector
    y: Vector
    no_slopes: Matrix


@map_routine
def _predict(frame: int, phi: Vector, y: Vector, jacobian: Matrix) -> int:
    blend = unpack(frame, _Members)
    share = 1 / blend.predictors.size
    y.fill(0.0)
    jacobian.fill(0.0)
    for m in range(blend.predictors.size):
        columns = blend.columns[blend.edges[m] : blend.edges[m + 1]]
        for i in range(columns.size):
            blend.phi[i] = phi[columns[i]]
        slopes = unpack(blend.slopes[m], _Slopes).values if jacobian.size else blend.no_slopes
        status = call_map(blend.predictors[m], blend.phi[: columns.size], blend.y, slopes)
        if status != OK:
            return status
        for j in range(y.size):
            y[j] += share * blend.y[j]
            for i in range(slopes.shape[1]):
                jacobian[j, columns[i]] += share * slopes[j, i]
    return OK

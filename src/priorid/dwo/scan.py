"""One output's training points, for the classes that look at all of them in each query."""

import math
from collections.abc import Callable

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.compiled import UNREACHABLE, Frame, python_map, raise_on_failure
from priorid.data import Scaling
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.solver.axes import FLAT, ON_THE_FLAT, Axes, principal_axes
from priorid.dwo.solver.certificate import ANSWER_SIZE, Answer
from priorid.dwo.solver.scanned import solve_rows
from priorid.dwo.solver.units import scaled_bounds
from priorid.dwo.solver.workset import new_work, weights_of
from priorid.errors import DataError, SettingError

_DIFFERENCE = 1e-5
_NO_ROWS = slice(0)


class Scan:
    """Sets up each query in NumPy, for a ``basis`` or a Q or sigma that changes with the target.

    It offers what ``Index`` does. Slopes are central differences. With a ``local_sigma``,
    ``squared_weights`` are scaled so that the class's own sigma^2 times them is the variance.
    """

    def __init__(
        self,
        phi: Matrix,
        values: Vector,
        prior: FunctionClass,
        basis: Callable[[Matrix], Matrix] | None = None,
        local_Q: Callable[[Vector], Matrix] | None = None,
        local_sigma: Callable[[Vector], float] | None = None,
    ) -> None:
        self._local_sigma = local_sigma
        self._phi, self._values, self._prior, self._local_Q = phi, values, prior, local_Q
        self._axes = Axes.of(phi, prior.Q)
        self._unit, self._bounds = scaled_bounds(prior, self._axes)
        self._points, self._span = self._axes.apply(phi), None
        if basis is not None:
            self._span = _Span(basis, phi, with_affine=bool(prior.Q.any()))
            free = np.zeros((self._span.rank - 1,) * 2)
            self._bounds = self._bounds._replace(R=free, cone=free)

    def solver(self) -> Frame:
        """The map from a target to the fields of ``Answer``, with fresh scratch memory."""
        work, size = self._new_work(), self._phi.shape[1]
        moves = np.diag(_DIFFERENCE * Scaling.of(self._phi).std)

        def value_and_root_cost(target: Vector) -> Vector:
            value, bias, squares = self._solve(work, target)[0][:3]
            return np.array([value, math.hypot(bias, self._prior.sigma * math.sqrt(squares))])

        def query(target: Vector, answer: Vector, jacobian: Matrix) -> None:
            answer[:] = self._solve(work, target)[0]
            for j, move in enumerate(moves if jacobian.size else ()):
                change = value_and_root_cost(target + move) - value_and_root_cost(target - move)
                jacobian[:2, j] = change / (2 * move[j])

        return python_map(query, size, ANSWER_SIZE, size)

    def weigh(self, target: Vector, left_out: slice = _NO_ROWS) -> tuple[Answer, Vector]:
        """The answer for one target, and the weight of every row."""
        values, work = self._solve(self._new_work(), target, left_out)
        answer, count = Answer(*values), len(self._phi)
        return answer, weights_of(work.fields)[:count] if answer.support else np.zeros(count)

    def _new_work(self, factor_on_sigma: float = 1.0) -> Frame:
        bounds = self._bounds._replace(sigma=self._bounds.sigma * factor_on_sigma)
        return Frame(new_work(bounds, len(self._phi)))

    def _solve(
        self, work: Frame, target: Vector, left_out: slice = _NO_ROWS
    ) -> tuple[Vector, Frame]:
        """The fields of ``Answer``, and the memory that holds the weights."""
        answer, d = np.zeros(ANSWER_SIZE), self._phi - target
        if self._span is None:
            lead, noise = np.ones(len(d)), self._axes.noise
            offsets = self._points - self._axes.apply(target[None])
        else:
            (lead, offsets), noise = self._span.constraints(target), self._span.noise
            if not lead.any():
                return answer, work
        Q = self._prior.Q if self._local_Q is None else self._local_Q(target)
        costs = np.maximum(np.einsum("ti,ti->t", d @ Q, d), 0.0) / 2 + self._prior.Ce
        noise += 1e-15 * np.abs(offsets).max(initial=0.0)
        values = self._values - d @ self._prior.b
        lead[left_out] = offsets[left_out] = costs[left_out] = 0.0
        ratio = 1.0
        if self._local_sigma is not None:
            ratio = self._local_sigma(target) / self._prior.sigma
            work = self._new_work(ratio)
        solve_rows(work, lead, offsets, costs, values, noise, self._unit, answer)
        answer[Answer._fields.index("squared_weights")] *= ratio**2
        return answer, work


class _Span:
    """The functions F(phi)' theta of equation (22), in a basis that is orthonormal on the data.

    A bound on curvature is only of use under (31), so ``with_affine`` adds 1 and phi to F.
    """

    def __init__(self, basis: Callable[[Matrix], Matrix], phi: Matrix, with_affine: bool) -> None:
        self._basis, self._with_affine, self._centre = basis, with_affine, phi.mean(axis=0)
        features = self._features(phi)
        size = np.abs(features).max(axis=0)
        size[size == 0] = 1.0
        spread, directions = principal_axes(features, np.zeros_like(size), size)
        # A basis is not centred, so offsets in phi make it ill-conditioned well before it is flat.
        kept = spread > 1e-4 * FLAT
        if not kept.any():
            raise SettingError("The basis is zero on every training row.")
        self._whiten, self._flat = (
            (directions / size)[kept].T / spread[kept],
            (directions / size)[~kept],
        )
        self._columns = features @ self._whiten
        self.rank, self.noise = int(kept.sum()), 1e-12 + 2e-15 / spread[kept].min()

    def constraints(self, target: Vector) -> tuple[Vector, Matrix]:
        """(24) as one column whose weighted sum is 1, and others whose weighted sums are 0."""
        features = self._features(target[None])[0]
        wanted = features @ self._whiten
        if (np.abs(self._flat @ features) > ON_THE_FLAT * math.hypot(1.0, *wanted)).any():
            raise_on_failure(UNREACHABLE)
        turn, length = np.linalg.qr(wanted[:, None], mode="complete")
        columns = self._columns @ turn
        return columns[:, 0] / (length[0, 0] or math.inf), columns[:, 1:]

    def _features(self, phi: Matrix) -> Matrix:
        try:
            features = np.asarray(self._basis(phi.copy()), dtype=float)
        except (ValueError, TypeError, IndexError) as error:
            raise SettingError(
                f"The basis failed on phi of shape {phi.shape} ({error}). It gets many rows at "
                "once, (rows, regressors), and returns (rows, functions)."
            ) from error
        if features.ndim != 2 or len(features) != len(phi):
            raise SettingError(
                f"For phi of shape {phi.shape} the basis returned shape {features.shape}; "
                "expected a row for each row of phi, and a column for each function."
            )
        if not np.isfinite(features).all():
            row = phi[np.isfinite(features).all(axis=1).argmin()]
            raise DataError(f"The basis is not finite at phi = {row.tolist()}.")
        affine = [np.ones(len(phi)), phi - self._centre] if self._with_affine else []
        return np.column_stack([features, *affine])

"""One-step errors of y(t) = f(phi(t)), whose rows do not depend on each other."""

from collections.abc import Callable, Iterator
from typing import Protocol, cast

import numpy as np

from priorid import progress
from priorid.arrays import Mask, Matrix, Tensor
from priorid.compiled import Frame, evaluate_rows
from priorid.data import Lags, Regression
from priorid.pem.losses.base import (
    Errors,
    Expansion,
    Jacobian,
    Loss,
    OutputError,
    block_rows,
    jacobian_storage,
)
from priorid.pem.parametrised import Parametrised
from priorid.pem.quadratic import Metric, Quadratic


class Regressive(Parametrised, Protocol):
    """A model y(t) = f(phi(t)), as ``NarxModel`` describes it."""

    @property
    def lags(self) -> Lags: ...
    @property
    def selected(self) -> Mask: ...
    def features(self, phi: Matrix) -> Matrix: ...
    def scaled_outputs(self, y: Matrix) -> Matrix: ...
    def evaluate(self, phi: Matrix) -> Matrix: ...
    def predictor(self) -> Frame: ...


def blocks(rows: Regression, width: int) -> Iterator[tuple[Matrix, Matrix]]:
    """phi and y, in pieces that suit a Jacobian of this ``width``."""
    size = block_rows(width)
    for first in range(0, len(rows.phi), size):
        yield rows.phi[first : first + size], rows.y[first : first + size]


def feature_gram(
    features: Callable[[Matrix], Matrix], target: Callable[[Matrix], Matrix], rows: Regression
) -> tuple[Matrix, Matrix]:
    """The means of F'F and F'Y, for F = features(phi) and Y = target(y)."""
    width = features(rows.phi[:1]).shape[1]
    gram, moments = np.zeros((width, width)), np.zeros((width, rows.y.shape[1]))
    pieces = list(blocks(rows, min(width, 128)))  # Taller blocks for a large F'F to add into.
    for phi, y in progress.track("Correlating terms", pieces):
        block = features(phi)
        gram += block.T @ block
        moments += block.T @ target(y)
    return gram / len(rows.phi), moments / len(rows.phi)


class LeastSquares(Loss):
    """The loss of a model that is linear in its coefficients: a quadratic, from two passes.

    The second pass takes the residuals at the least-squares solution. Expanding about that
    point keeps the digits that the normal equations alone would lose.
    """

    is_quadratic = True

    def __init__(self, model: Regressive, rows: Regression) -> None:
        self.rows = len(rows.phi)
        gram, moments = feature_gram(model.features, model.scaled_outputs, rows)
        hessians = [gram[np.ix_(used, used)] for used in model.selected]
        coefficients = np.zeros(model.selected.shape)
        for j, used in enumerate(model.selected):
            if j == 0 or (used != model.selected[j - 1]).any():
                metric = Metric(hessians[j])
            coefficients[j, used] = metric.newton_step(-moments[used, j])

        squares, gradients = np.zeros(len(coefficients)), np.zeros_like(coefficients)
        for phi, y in blocks(rows, len(gram)):
            features = model.features(phi)
            residuals = features @ coefficients.T - model.scaled_outputs(y)
            squares += np.einsum("tj,tj->j", residuals, residuals) / self.rows
            gradients += residuals.T @ features / self.rows

        self.solution = coefficients[model.selected]
        """The coefficients that minimise the loss."""
        self.least_errors = squares
        """Each output's scaled mean squared error there."""
        owner = np.nonzero(model.selected)[0]
        self._outputs = [
            OutputError(
                np.flatnonzero(owner == j), Quadratic(squares[j], gradients[j, used], hessians[j])
            )
            for j, used in enumerate(model.selected)
        ]

    def errors(self, model: Parametrised, states: Matrix) -> Errors:
        step = model.theta - self.solution
        return Errors(sum(part.at(step[columns]) for columns, part in self._outputs))

    def expand(self, model: Parametrised, states: Matrix, damping: float = 0.0) -> Expansion:
        step = model.theta - self.solution
        outputs = [OutputError(own, part.shifted(step[own])) for own, part in self._outputs]
        return Expansion(step.size, outputs)


class OneStep(Loss):
    """The loss of any predictor, with J'J gathered block by block."""

    def __init__(self, model: Regressive, rows: Regression) -> None:
        self.rows, self._regression = len(rows.phi), rows
        self._kept = jacobian_storage(len(model.outputs), self.rows, model.theta.size + 1)

    def errors(self, model: Parametrised, states: Matrix) -> Errors:
        with progress.listening(None):
            residuals = cast(Regressive, model).evaluate(self._regression.phi) - self._regression.y
        scaled = residuals / model.channels.y.std
        return Errors(float(np.vdot(scaled, scaled)) / self.rows, residuals.T)

    def expand(self, model: Parametrised, states: Matrix, damping: float = 0.0) -> Expansion:
        outputs, width, done = len(model.outputs), model.theta.size + 1, 0
        grams, kept = np.zeros((outputs, width, width)), self._kept
        for phi, y in blocks(self._regression, outputs * width):
            predicted, jacobian = predictions(cast(Regressive, model), phi)
            block = np.empty((outputs, len(y), width)) if kept is None else kept[:, done:]
            block, done = block[:, : len(y)], done + len(y)
            block[..., :-1], block[..., -1] = jacobian.swapaxes(0, 1), (predicted - y).T
            for gram, rows in zip(grams, block, strict=True):
                gram += rows.T @ rows
        weights = 1 / (self.rows * model.channels.y.std**2)
        whole = None if kept is None else Jacobian(kept, weights)
        return Expansion.of_grams(grams * weights[:, None, None], None, whole)


def predictions(model: Regressive, phi: Matrix) -> tuple[Matrix, Tensor]:
    """f(phi) and df/dtheta: (rows, outputs) and (rows, outputs, theta)."""
    columns = model.lags.size + model.theta.size
    with progress.listening(None):
        y, jacobian = evaluate_rows(model.predictor, phi, len(model.outputs), columns)
    return y, jacobian[:, :, model.lags.size :]

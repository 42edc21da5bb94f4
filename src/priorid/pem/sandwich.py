"""The covariance of V_N's gradient when the residuals are correlated.

With J the Jacobian and S the covariance of the residuals, an estimate's covariance is
(J'J)^-1 J'SJ (J'J)^-1 (Ljung, System Identification, 1999, section 9.2). S is that of an
autoregression of the residuals, so J'SJ is the Gram matrix of J filtered backwards.
"""

import numpy as np

from priorid.arrays import Matrix
from priorid.data.autoregression import Autoregression, within
from priorid.pem.losses.base import Expansion
from priorid.pem.quadratic import Metric


def gradient_covariance(loss: Expansion, rows: int) -> Matrix:
    """(theta, theta). The residuals count as white if the loss has not kept them."""
    from scipy.signal import lfilter

    total = np.zeros((loss.size, loss.size))
    for j, (columns, part) in enumerate(loss.outputs):
        block = part.value / rows * part.hessian
        if loss.jacobian:
            residuals = loss.jacobian.rows[j, :, loss.size]
            weight = loss.jacobian.weights[j]
            model = Autoregression.of(residuals)
            if model.order:
                a = within(model.polynomial, 1 - 1 / len(residuals))
                filtered = lfilter([1.0], a, loss.slopes(j)[::-1], axis=0)
                block = model.variance * weight**2 * filtered.T @ filtered
        total[np.ix_(columns, columns)] += block
    return total


def expected_excess(loss: Expansion, rows: int) -> float:
    """By how much V_N at the true parameters is expected to exceed its least value."""
    metric = Metric(loss.total.hessian)
    basis = metric.basis[:, ~metric.flat]
    return float(np.vdot(basis, gradient_covariance(loss, rows) @ basis))

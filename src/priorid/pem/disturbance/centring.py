"""The plant's offset, where a wandering disturbance leaves it open.

Any offset can be traded against the disturbance's level, so the optimiser may end anywhere. The
one to keep is that under which the disturbance averages zero over the training data.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from priorid.errors import PrioridError
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.estimator import Estimate, Estimator, robust_scale
from priorid.pem.disturbance.noise import Disturbance, Noise
from priorid.validation.excerpts import excerpt

_ROUNDS, _CENTRED, _PURE = 3, 0.2, 0.01
# The deviance that a move may add. A stationary disturbance does tell a little of the offset.
_UNSEEN, _BY_CHANCE = 2.0, 10.0
_FLAT = 1e-10
_MOST_ROWS = 200_000


def centred(found: Estimate, estimator: Estimator) -> Estimate:
    """``found``, moved along what its loss cannot see until the plant's errors average zero."""
    if found.noise is None or not found.model.plant.has_hidden_state:
        return found
    model, size = found.model, found.model.plant.theta.size
    loss_scale = robust_scale(found.residuals) if found.is_robust else None
    with suppress(PrioridError, np.linalg.LinAlgError):
        for _ in range(_ROUNDS):
            alone = Disturbed.of(model.plant, _without_load(model.acting))
            loss = Estimator(excerpt(estimator.data, _MOST_ROWS), ()).loss(alone, "steady")
            local = loss.expand(alone, loss.initial_states(alone))
            if local.jacobian is None:
                break
            errors, weights = local.jacobian.rows[..., local.size], local.jacobian.weights
            means = weights * errors.sum(axis=1)
            if (means**2 < _CENTRED**2 * local.errors(np.zeros(local.size))).all():
                break
            slopes = np.array(
                [w * local.slopes(j).sum(axis=0)[:size] for j, w in enumerate(weights)]
            )
            # Among the moves that centre the errors, that which changes them least otherwise.
            cost = local.total.hessian[:size, :size] - slopes.T @ slopes
            if found.noise.integrated:
                cost = found.solution.local.loss.total.hessian[:size, :size]
            reach = np.linalg.solve(cost + _FLAT * np.trace(cost) * np.eye(size), slopes.T)
            move = -reach @ np.linalg.lstsq(slopes @ reach, means)[0]
            if not found.noise.integrated and move @ cost @ move > _PURE * (means @ means):
                return found  # This plant has no offset of its own.
            model = Disturbed.of(model.plant.with_theta(model.plant.theta + move), model.acting)
        if model is not found.model:
            moved = estimator.fit(
                model, found.start, 0, loss_scale, relative_weights=found.relative_weights
            )
            if moved.deviance < found.deviance + (
                _UNSEEN if found.noise.integrated else _BY_CHANCE
            ):
                first = found.solution
                ended = replace(
                    moved.solution, converged=first.converged, iterations=first.iterations
                )
                return replace(moved, solution=ended)
    return found


def _without_load(disturbance: Disturbance) -> Disturbance:
    """White errors, with the Kalman gain that an integrating or unstable plant needs to run."""
    (hidden, outputs), noise = disturbance.load.shape, disturbance.noise
    if noise.at != "input":
        return Disturbance.white(outputs)
    gain = disturbance.theta[outputs * noise.nd :][: hidden * outputs]
    scale = disturbance.gain_scale[:hidden]
    return replace(disturbance, noise=Noise(at="input"), theta=gain, gain_scale=scale)

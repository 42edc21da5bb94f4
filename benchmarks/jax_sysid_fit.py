"""The peer's half of ``state_space_speed.py``. It runs in jax-sysid's own environment.

    python benchmarks/jax_sysid_fit.py RECORD.npz ORDER UNITS

As jax-sysid's README does, it fits a linear model, and then that model with a network beside it.
Prints the CPU seconds and the mean squared error of the free run.
"""

import contextlib
import io
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model

jax.config.update("jax_enable_x64", True)
record, order, units = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
u, y, rng = record["u"], record["y"], np.random.default_rng(0)


def network(x, u, linear, inner, bias, outer, offset):
    z = jnp.concatenate([x, u])
    return linear @ z + outer @ jnp.tanh(inner @ z + bias) + offset


def first_weights(*matrices):
    linear = np.hstack(matrices)
    inner = 0.3 * rng.normal(size=(units, linear.shape[1]))
    return [linear, inner, np.zeros(units), np.zeros((len(linear), units)), np.zeros(len(linear))]


def train(model):
    model.loss(rho_x0=1e-4, rho_th=1e-4)
    model.optimization(adam_epochs=300, lbfgs_epochs=1000, iprint=-1)
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(y, u)


began, sizes = time.process_time(), (order, y.shape[1], u.shape[1])
train(linear := LinearModel(*sizes, feedthrough=True))
a, b, c, d = map(np.array, linear.ssdata())
model = Model(
    *sizes,
    state_fcn=lambda x, u, params: network(x, u, *params[:5]),
    output_fcn=lambda x, u, params: network(x, u, *params[5:]),
)
model.init(params=first_weights(a, b) + first_weights(c, d))
train(model)
seconds = time.process_time() - began
print(seconds, np.mean((np.asarray(model.predict(model.x0, u)[0]) - y) ** 2))

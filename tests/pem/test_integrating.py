import numpy as np
import pytest
from scipy.signal import lfilter

import priorid as pid

SLOPE = 0.01


@pytest.fixture(scope="module")
def tank():
    """A level that integrates its lagged inflow, and a pressure that settles."""
    rng = np.random.default_rng(0)
    flow = np.repeat(rng.uniform(-10, 10, 20), 30)
    pressure = lfilter([0, 0.2], [1, -0.8], flow)
    y = np.column_stack([2 * SLOPE * np.cumsum(pressure), pressure]) + rng.normal(0, 0.1, (600, 2))
    return pid.Data(flow, y, 2.0, inputs="flow", outputs=["level", "pressure"])


def test_an_integrating_arx_model_is_least_squares_on_differences(tank):
    u, y = tank.u[:, 0], tank.y[:, 0]
    model = pid.ARX(1, 1).fit(pid.Data(u, y), [pid.Integrating()])
    slope, _ = np.polyfit(u[:-1], np.diff(y), 1)
    assert model.parameters["y(t-1)"] == pytest.approx(1, abs=1e-8)
    assert model.parameters["u(t-1)"] == pytest.approx(slope, rel=1e-5)


def test_only_the_named_path_integrates(tank):
    model = pid.TransferFunction(2, delay=False).fit(
        tank, [pid.Integrating((0, None), output="level")], noise=None, loss="squared"
    )
    info = model.step_info()
    assert info.behaviour[:, 0].tolist() == ["integrates", "settles"]
    assert info.slope.value[0, 0] == pytest.approx(SLOPE, rel=0.02)


def test_a_bound_on_the_slope_holds_in_units_of_time(tank):
    data = pid.Data(tank.u, tank.y[:, 0], tank.dt)
    model = pid.ARX(1, 1).fit(data, [pid.Integrating((0.02, 0.03))])
    assert model.parameters["u(t-1)"] / tank.dt == pytest.approx(0.02, rel=1e-5)
    with pytest.raises(pid.SettingError, match="needs a linear model"):
        pid.PolynomialNARX(1, 1, terms="all").fit(data, [pid.Integrating()])

"""Public files as their authors saved them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SHARED, needs_shared

from priorid import read
from priorid.cli.reading import Reading

pytestmark = [pytest.mark.slow, needs_shared, pytest.mark.filterwarnings("ignore::UserWarning")]

# The file, two of its columns, its rows, its sample time, and the columns' first and last values.
FILES = [
    ("tanks_v5.mat", ["uEst", "yVal"], 1024, 4, [3.256723, 4.972763, 3.261457, 3.717861]),
    (
        "actuator_v4_bigendian.mat",
        ["u", "p"],
        1024,
        None,
        [-0.0068164, -2.62404e-4, 0.811055, -2.919044],
    ),
    ("softrobot_v73.mat", ["in", "zn"], 16782, None, [60, 2498, 60, 2739]),
    ("tanks_trailing_commas.csv", ["uEst", "yVal"], 1024, 4, [3.2567, 4.9728, 3.2615, 3.7179]),
    ("exchanger_daisy.dat", [2, 3], 4000, 1, [0.3, 98.6281, 0.66734848, 95.5231]),
    ("co2_comments.txt", ["decimal date", "days"], 664, None, [1958.208, -1, 2013.458, 27]),
    (
        "airquality_semicolon_decimal_comma.csv",
        ["CO(GT)", "AH"],
        1000,
        3600,
        [2.6, 0.7578, -200, 0.9646],
    ),
    ("thermal_plant.xlsx", ["u", "T3 estimé"], 373, 1, [0, 25.614, 1, 28.744]),
    (
        "labview_decimal_comma.lvm",
        ["Excitation", "Response (Trigger)"],
        10,
        3.90625e-5,
        [0.914018, 1.204792, 0.680572, 1.212775],
    ),
    ("scope_rigol.csv", ["CH1", "CH2"], 1200, 2e-5, [-1.96, -3.68, 2.04, 3.68]),
    ("scope_tektronix.CSV", [5], 2500, 2e-5, [-0.12, -0.1]),
    (
        "historian_long.csv",
        ["TempExt_RCEa", "TempT1_RCEa"],
        69,
        300,
        [8.938803, 15.7, 5.575087, 14.7],
    ),
    ("twincat_scope.csv", ["var_REAL64", "func_scaled"], 1000, 0.001, [0, 1, 999, -998]),
    ("energyplus.csv", ["CORE_ZN:Zone Mean Air Temperature"], 192, 900, [29.440119, 29.440155]),
    ("ros_bag_stamps.csv", [".pose.pose.position.x"], 100, 0.0333, [0.40878949, 0.37802609]),
    ("putty_labelled.log", ["PWM Percent", "Thrust"], 124, None, [0, 0.01, 0, 0.04]),
    ("r_rownames.txt", ["Wind", "Temp"], 153, None, [7.4, 67, 11.5, 68]),
    (
        "labview.tdms",
        ["First  Channel", "Second Chan"],
        2000,
        2e-5,
        [-0.184026612, 1.03030488, 0.000915555, 0.829187902],
    ),
    (
        "matlab_struct_array.mat",
        ["test(2).mot", "test(2).laser"],
        2057,
        0.01,
        [412366.5, 0, 636772.5, 43],
    ),
    ("tables_v7.mat", ["table_numeric.Var1"], 3, None, [1.1, 3.3]),
    ("tables_v73.mat", ["table_numeric.Var1"], 3, None, [1.1, 3.3]),
    ("tables_v7.mat", ["timetable_duration.data1"], 3, 10, [1, 3]),
    ("tables_v73.mat", ["timetable_duration.data1"], 3, 10, [1, 3]),
]


@pytest.mark.parametrize(("name", "columns", "rows", "dt", "ends"), FILES)
def test_real_file(name, columns, rows, dt, ends):
    data = read(SHARED / "files" / name, inputs=[], outputs=columns)
    assert (len(data.y), data.dt) == (
        rows,
        dt and pytest.approx(dt, rel=2e-3 if "ros" in name else 1e-9),
    )
    assert not np.isnan(data.y).any()
    assert_allclose(data.y[[0, -1]].ravel(), ends, rtol=1e-6)


def test_each_struct_of_an_array_that_has_the_channels_is_an_experiment():
    data = read(SHARED / "files" / "matlab_struct_array.mat", "mot", "laser")
    assert ([len(part) for part in data.experiments], data.dt) == ([2057, 1715], 0.01)
    assert "Left out element 1, which has no 'mot'" in data.notes[0]


def test_a_variable_step_simulation():
    path = SHARED / "files" / "simulink_timeseries.mat"
    points, data = read(path, "signal1", "signal2", time="none"), read(path, "signal1", "signal2")
    assert len(points) == 140
    assert (len(data) - 1) * data.dt == pytest.approx(50)
    assert_allclose(data.u[:, 0], np.arange(len(data)) * data.dt > 0.999)  # The step is at 1 s.
    assert_allclose([points.y[-1], data.y[-1]], 0.99999617, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("labview_decimal_comma.lvm", {"Excitation": "Newtons", "Response": "m/s^2"}),
        ("airquality_semicolon_decimal_comma.csv", {"CO(GT)": None}),
        ("energyplus.csv", {"CORE_ZN:Zone Mean Air Temperature": "C"}),
        ("twincat_scope.csv", {"func_units_unscaled": "V", "var_BIT": None}),
        ("putty_labelled.log", {"PWM Percent": "%", "Thrust": "lbs", "RPM": None}),
        ("labview.tdms", {"Second Chan": "Volts"}),
        ("tables_v7.mat", {"timetable_with_attrs.data1": "m/s"}),
    ],
)
def test_units_of_a_real_file(name, units):
    data = read(SHARED / "files" / name, inputs=[], outputs=list(units))
    assert {name: data.units.get(name) for name in units} == units


def test_columns_that_end_in_y_can_be_inspected():
    log = Reading().log(SHARED / "files" / "ros_bag_stamps.csv", None, None, survey=True)
    assert ".pose.pose.position.y" in log.data.outputs

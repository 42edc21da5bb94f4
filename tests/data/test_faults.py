import numpy as np
import pytest
from support import SHARED, needs_shared
from support.faults import PLANTS, ROWS, SENSORS, excited, lag, ringing, stepped

import priorid as pid
from priorid.data.faults import faults
from priorid.systems import example_1
from priorid.systems.logs import KINDS, plant_log

NOISE = 0.02


def record(plant, seed):
    rng = np.random.default_rng(seed)
    u, y = plant(rng)
    return rng, u, y + NOISE * rng.normal(size=ROWS)


def bad_rows(data):
    found = faults(data)
    return np.flatnonzero(found.outliers | found.frozen).tolist()


@pytest.mark.parametrize(
    ("plant", "sensor"),
    [(plant, sensor) for plant in PLANTS for sensor in ("exact", "noisy", "quantised")]
    + [(plant, sensor) for plant in (stepped, excited) for sensor in list(SENSORS)[3:]],
)
def test_what_a_plant_or_a_sound_sensor_does_is_data(plant, sensor):
    counts = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        u, y = plant(rng)
        counts.append(len(bad_rows(pid.Data(u, SENSORS[sensor](rng, y)))))
    assert np.count_nonzero(counts) <= 2
    assert max(counts) <= 0.01 * ROWS


@pytest.mark.parametrize("plant", [stepped, excited, ringing])
@pytest.mark.parametrize(
    ("deviations", "length", "rate", "share"),
    [
        (6, 1, 0.01, 0.7),
        (6, 5, 0.03, 0.65),
        (10, 3, 0.1, 0.8),
        (30, 10, 0.03, 0.8),
        (1e4, 3, 0.01, 1),
    ],
)
def test_outliers_are_found(plant, deviations, length, rate, share):
    found, true = np.zeros((2, 8, ROWS), dtype=bool)
    for seed in range(8):
        rng, u, y = record(plant, seed)
        for row in rng.choice(
            np.arange(5, ROWS - 15, length + 8), int(rate * ROWS / length), False
        ):
            y[row : row + length] += rng.choice([-1, 1]) * deviations * NOISE
            true[seed, row : row + length] = True
        found[seed] = faults(pid.Data(u, y)).outliers[:, 0]
    assert found[true].mean() >= share
    assert found[~true].mean() < 0.005


@pytest.mark.parametrize("plant", [stepped, excited])
@pytest.mark.parametrize("value", [60, -9999, 3.4e38])
@pytest.mark.parametrize("rows", [[0], [0, 1, 2], [600, 601, 602], [1197, 1198, 1199], [1199]])
def test_wild_readings_are_found_anywhere_with_or_without_inputs(plant, value, rows):
    _, u, y = record(plant, 0)
    y[rows] = value
    assert bad_rows(pid.Data(u, y)) == rows
    unexplained = bad_rows(pid.Data(y=y))
    assert set(rows) <= set(unexplained)
    assert len(unexplained) <= len(rows) + 1


@pytest.mark.parametrize("quantum", [1e-9, 0.2])
def test_one_step_does_not_explain_an_outlier(quantum):
    u = 1.0 * (np.arange(400) >= 20)
    y = np.round(lag(u, 0.9, 8) / quantum) * quantum
    y[70] = 60
    assert bad_rows(pid.Data(u, y)) == [70]


@pytest.mark.parametrize("kind", KINDS)
def test_plant_logs(kind):
    logs = [plant_log(kind, seed) for seed in range(10)]
    found = [faults(log.data) for log in logs]
    true, flagged = np.hstack([x.outliers for x in logs]), np.vstack([x.outliers for x in found])
    assert flagged[true].sum() >= 0.9 * true.sum()
    assert flagged[~true].sum() <= 2 + 0.04 * true.sum()
    for log, each in zip(logs, found, strict=True):
        # The reading that was held is the first of the stretch.
        assert (each.frozen[:, 0] == log.frozen | np.roll(log.frozen, -1)).all()


@pytest.mark.parametrize(("noise", "stop"), [(0.01, 450), (0.01, ROWS), (0.0, 450)])
def test_a_frozen_stretch_is_found(noise, stop):
    u = np.sin(np.arange(ROWS) / 40)
    y = lag(u, 0.9) + noise * np.random.default_rng(0).normal(size=ROWS)
    y[400:stop] = y[400]
    found = faults(pid.Data(u, y))
    assert np.flatnonzero(found.frozen).tolist() == list(range(400, stop))
    assert found.findings == (
        f"'y' has {stop - 400} frozen readings, the first in row 400, taken as missing.",
    )


def test_rows_count_through_experiments_and_gaps_and_set_points_stay():
    rng, u, y = record(stepped, 1)
    y = np.column_stack([y, -y])
    u[300:305], y[rng.choice(600, 60), 1], y[700, 1], y[[5, 900], 0] = np.nan, np.nan, 9, -9
    halves = [[x[:650], x[650:]] for x in (u, y, -u)]
    data = pid.Data(*halves[:2], r=halves[2], outputs=["level", "flow"])
    found = faults(data)
    assert found.findings == (
        "'level' has 2 outliers, the first in row 5, taken as missing.",
        "'flow' has 1 outlier, in row 700, taken as missing.",
    )
    y[700, 1] = y[[5, 900], 0] = np.nan
    np.testing.assert_array_equal(found.removed(data).stacked()[1], y)
    np.testing.assert_array_equal(found.removed(data).experiments[1].r, data.experiments[1].r)
    with pytest.raises(pid.DataError, match="Give the data in which"):
        found.removed(data.experiments[0])


def test_a_long_record_is_searched_to_its_end():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=1_000), 50)
    y, rows = lag(u, 0.9) + rng.uniform(-0.03, 0.03, len(u)), [3, 16_666, 16_667, 33_334, 49_999]
    y[rows] += 20
    assert bad_rows(pid.Data(u, y)) == rows


@pytest.mark.parametrize("rows", [1, 2, 14, 15, 16, 30])
@pytest.mark.parametrize("shape", [np.zeros_like, np.sqrt, lambda t: t % 2, lambda t: t * np.nan])
def test_short_and_degenerate_records_are_left_alone(rows, shape):
    t = np.arange(float(rows))
    for data in pid.Data(y=shape(t)), pid.Data(shape(t), shape(t)), pid.Data(shape(t), t):
        assert faults(data).removed(data) is data


@needs_shared
@pytest.mark.slow
def test_laboratory_records_have_next_to_no_faults():
    files = [file for file in SHARED.glob("data/*/train*.csv") if file.stat().st_size < 1_000_000]
    assert len(files) > 20
    assert max(len(bad_rows(pid.read(file))) for file in files) <= 5


def test_wild_readings_do_not_ruin_an_automatic_fit():
    train, test = example_1()
    y = train.y.copy()
    y[120:123] = 60
    model = pid.DWO(2, 2, 1, anchor="linear").fit(train.with_outputs(y))
    assert np.flatnonzero(np.isnan(model.training_data.y)).tolist() == [120, 121, 122]
    assert model.score(test).fit > 90

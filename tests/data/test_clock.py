"""Sample times, stamps, gaps and repeats."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from priorid import DataError, read
from priorid.cli.reading import Reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NIGHT = pd.date_range("2024-03-01 22:00", periods=30, freq="10min")


@pytest.fixture
def logged(tmp_path):
    """A file in which u and y count the rows."""

    def save(times, name="time", separator=";"):
        rows = [(name, "u", "y"), *((time, row, row) for row, time in enumerate(times))]
        path = tmp_path / "log.csv"
        path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
        return path

    return save


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H.%M.%S",
        "%y-%m-%d %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%a %B %d, %Y %H:%M",
        "%H:%M:%S",
        "%d/%m/%Y;%H:%M",
        "%H:%M;%d.%m.%y",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S",
        "%H:%M:%S:000",
        "%Y/%m/%d/%H:%M:%S.%f",
        "%m/%d  %H:%M:%S",
        "%d.%m. %H:%M",
        "%b %d %H:%M:%S",
        "%d %b %H:%M:%S",
    ],
)
def test_stamps_in_any_spelling(logged, spelling):
    data = read(logged(NIGHT.strftime(spelling), "a;b" if ";" in spelling else "time"))
    assert (data.dt, len(data.y), data.notes) == (600, 30, ())


def test_stamps_between_spaces(logged):
    for spelling in "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M":
        data = read(logged(NIGHT.strftime(spelling), separator=" "))
        assert (data.dt, data.y[-1, 0]) == (600, 29)


@pytest.mark.parametrize(
    ("name", "times", "dt"),
    [
        ("time", 45352.5 + np.arange(30) / 144, 600),
        ("timestamp", 1_700_000_000_000 + 20 * np.arange(30), 0.02),
        ("Time [min]", np.arange(30) / 2, 30),
        ("elapsed_time_ms", 20 * np.arange(30), 0.02),
        ("Relative time", np.arange(30) / 2, 0.5),
        ("T", np.arange(30) / 10, 0.1),
        ("T", 20 + np.sin(np.arange(30)), None),
        ("time", ["23:59:58", "23:59:59", "24:00:00", "00:00:01"], 1),
        ("time", ["2024-01-31 23:00:00", "2024-01-31 24:00:00", "2024-02-01 01:00:00"], 3600),
        ("time", ["12/31 23:00", "12/31 24:00", "01/01 01:00"], 3600),
        ("time", ["Feb 28 12:00", "Feb 29 12:00", "Mar  1 12:00"], 86400),
        ("time", ["Feb 27 12:00", "Feb 28 12:00", "Mar  1 12:00"], 86400),
        ("time", ["12:00:00:950", "12:00:01:0", "12:00:01:50", "12:00:01:100"], 0.05),
        ("time", pd.timedelta_range("0s", periods=9, freq="500ms"), 0.5),
        ("time", pd.timedelta_range("-1D", periods=9, freq="18h"), 64800),
        ("time", ["23:00:00", "1 day, 0:00:00", "1 day, 1:00:00"], 3600),
        ("ts", 1_700_000_000 + np.arange(30), 1),
        ("dead time", [3] * 30, None),
        ("time", ["59:59.0", "59:59.5", "00:00.0", "00:00.5"], 0.5),
        ("time", (np.arange(3000) / 64).round(2), 0.0156),
        ("time", pd.date_range("2024-03-31", periods=9, freq="h", tz="Europe/Oslo"), 3600),
    ],
)
def test_sample_time(logged, name, times, dt):
    data = read(logged(times, name))
    assert (data.dt, len(data.y)) == (dt and pytest.approx(dt, rel=2e-3), len(times))


def test_days_and_months_are_not_guessed(logged):
    path = logged(["01/02/2024", "02/02/2024", "03/02/2024"])
    with pytest.raises(DataError, match="day or the month first"):
        read(path)
    assert read(path, date_order="dmy").dt == 86_400


def test_jitter_is_tolerated(logged):
    times = 0.1 * (np.arange(500) + np.random.default_rng(0).uniform(-0.15, 0.15, 500))
    data = read(logged(times))
    assert (data.dt, len(data.y), data.notes) == (0.1, 500, ())


def test_gaps_and_repeats_are_mended_and_reported(logged):
    times = [*range(10), 9, *range(12, 20), *range(100, 110), *range(10)]
    log = Reading().log(logged(times), None, None)
    first, second, third = (part.y[:, 0] for part in log.data.experiments)
    assert_array_equal(first, [*range(9), 10, np.nan, np.nan, *range(11, 19)])
    assert_array_equal([second, third], [range(19, 29), range(29, 39)])
    assert [note.split()[-1] for note in log.data.notes] == ["12.", "13.", "21.", "31."]
    table = log.beside({"y": log.data.stacked()[1][:, 0]})
    assert_array_equal(table["time"], times)
    assert_array_equal(table["y"], [*range(9), 10, *range(10, 39)])


def test_results_follow_the_rows_of_a_reversed_or_cut_file(logged):
    path = logged(range(9, -1, -1))
    for reading, rows in (Reading(), range(10)), (Reading(cut="2:-3"), range(3, 8)):
        log = reading.log(path, None, None)
        table = log.beside({"y": log.data.y[:, 0]})
        assert_array_equal([table["y"], 9 - table["time"]], [rows, rows])


@pytest.mark.parametrize(
    "times",
    [
        np.random.default_rng(0).exponential(size=200).cumsum(),
        np.random.default_rng(0).uniform(0.5, 1.5, 200).cumsum(),
        np.random.default_rng(0).permutation(200),
        np.arange(200) // 4,
        np.r_[np.arange(100), 100 + 1.25 * np.arange(100)],
        np.zeros(200),
    ],
)
def test_irregular_times_get_the_remedy(logged, times):
    with pytest.raises(DataError, match="resample=.*time='none'"):
        read(logged(times))
    assert len(read(logged(times), time="none", dt=1).y) == 200


def test_resampling_irregular_rows(tmp_path):
    times = np.r_[0, np.random.default_rng(0).uniform(0.02, 0.18, 400).cumsum()]
    frame = pd.DataFrame({"time": times, "u": (times > 20) * 1.0, "y": np.sin(times)})
    frame.to_csv(tmp_path / "log.csv", index=False)
    data = read(tmp_path / "log.csv", resample=0.1)
    assert_allclose(data.y[:, 0], np.sin(0.1 * np.arange(len(data))), atol=0.005)
    assert (data.dt, set(data.u[:, 0])) == (0.1, {0, 1})
    with pytest.raises(DataError, match="limit"):
        read(tmp_path / "log.csv", resample=1e-12)


def test_resampling_counts_in_the_unit_of_a_given_sample_time(logged):
    data = read(logged(range(30)), dt=0.1, resample=0.05)
    assert_allclose(data.y[:, 0], np.arange(59) / 2)
    assert data.dt == 0.05


def test_resampling_is_no_finer_than_times_that_repeat(logged):
    path = logged(np.arange(200) // 10)
    assert len(read(path, resample=1)) == 20
    with pytest.raises(DataError, match="repeats too often.*time='none'"):
        read(path, resample=0.1)


def test_a_given_sample_time_may_not_contradict_stamps(logged):
    assert read(logged(range(30)), dt=0.2).dt == 0.2
    with pytest.raises(DataError, match="steps by 600 s"):
        read(logged(NIGHT), dt=0.2)


def test_coarse_stamps_give_a_sample_time_that_matches_the_true_one(logged):
    assert read(logged(np.round(np.arange(60) / 3, 1))).dt == pytest.approx(1 / 3, rel=0.005)


def test_one_stray_stamp_loses_no_row(logged):
    data = read(logged([*range(30), 29.1, *range(31, 60), 60.9, *range(61, 90)]))
    assert (data.dt, data.y[:, 0].tolist()) == (1, list(range(90)))


@pytest.mark.parametrize(
    ("name", "numbers", "stamps", "dt"),
    [
        ("Time_ms", 45971e6 + np.arange(30) * 6944.44, NIGHT, 600),
        ("time", np.arange(30), NIGHT, 600),
        ("time [s]", np.arange(30) * 600, NIGHT.date, 600),
        (
            "time [s]",
            np.arange(300) / 10,
            NIGHT[0] + pd.to_timedelta(np.arange(300) // 10, "s"),
            0.1,
        ),
        ("time", np.arange(300) * 100, NIGHT[0] + pd.to_timedelta(np.arange(300) // 10, "s"), 0.1),
    ],
)
def test_stamps_overrule_a_name_unless_finer_numbers_agree(logged, name, numbers, stamps, dt):
    data = read(logged(map("{};{}".format, numbers, stamps), f"{name};logged"))
    assert (data.dt, len(data.y)) == (dt, len(numbers))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_duration_overrules_the_unit_in_its_heading(tmp_path, suffix):
    frame = pd.DataFrame({"Time [h]": pd.to_timedelta(np.arange(9), "min"), "y": np.arange(9)})
    path = tmp_path / f"log.{suffix}"
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(frame), *((time.to_pytimedelta(), y) for time, y in frame.to_numpy())]:
            book.active.append(row)
        book.save(path)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    assert read(path).dt == 60


@pytest.mark.parametrize("resample", [None, 1])
def test_a_step_that_is_logged_twice_keeps_the_input_before_it(saved, resample):
    test = "0,0,20\n" + "".join(f"{t},50,{20 + t}\n" for t in range(300))
    data = read(saved("time,u,y\n" + test + test), resample=resample)
    for part in data.experiments:
        assert_array_equal(np.c_[part.u, part.y][:3], [[0, 20], [50, 20], [50, 21]])
    assert [*map(len, data.experiments)] == [301, 301]


def test_many_steps_may_be_logged_twice(saved):
    u = np.arange(60) // 3 % 2
    rows = [
        f"{t},{level},{t}\n" for t in range(60) for level in dict.fromkeys(u[[max(t - 1, 0), t]])
    ]
    assert_array_equal(read(saved("time,u,y\n" + "".join(rows))).u[:, 0], u)
    corners = saved("time,u,y\n0,0,0\n3,0,3\n3,1,3\n9,1,9\n9,0,9\n11,0,11\n")
    assert_array_equal(read(corners, resample=1).u[:, 0], [0] * 3 + [1] * 6 + [0] * 3)

"""One loop whose tags are logged at times of their own, exported in many ways."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from priorid import DataError, read
from priorid.cli import main
from priorid.cli.reading import Reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

START = pd.Timestamp("2024-03-31 23:55")
GRID = np.arange(0, 600, 2)
# The output is scanned. The input and the set point are logged on change.
TAGS = {
    "op": pd.Series([10.0, 30.0, 20.0, 25.0], [0, 41, 100, 333]),
    "pv": pd.Series(GRID / 8, GRID),
    "sp": pd.Series([1.0, 2.0], [0, 400]),
}
OP = np.select([GRID < 41, GRID < 100, GRID < 333], [10, 30, 20], 25)


def stamps(seconds):
    return START + pd.to_timedelta(np.asarray(seconds), "s")


def days(times):
    return (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


def long(tags=TAGS):
    """A row for each tag and time, one tag after another."""
    return pd.concat(
        pd.DataFrame({"Tag": name, "Time": stamps(series.index), "Value": series.to_numpy()})
        for name, series in tags.items()
    ).reset_index(drop=True)


def pairs(time="Time", value="{}", convert=stamps, tags=TAGS):
    """A time column and a value column for each tag."""
    frames = [
        pd.DataFrame({time.format(name): convert(s.index), value.format(name): s.to_numpy()})
        for name, s in tags.items()
    ]
    return pd.concat(frames, axis=1)


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def loop(path, **options):
    return read(path, "op", "pv", setpoints="sp", **options)


BY_TIME = long().sort_values("Time", kind="stable")
LAYOUTS = {
    "by tag": csv(long()),
    "by time": csv(BY_TIME),
    "newest first": csv(BY_TIME[::-1]),
    "German": csv(BY_TIME, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"),
    "other headings": csv(BY_TIME.set_axis(["Messstelle", "Wann", "Zahl"], axis=1)),
    "no headings": csv(BY_TIME, header=False),
    "times of day": csv(long(), date_format="%H:%M:%S"),
    "date and time": csv(BY_TIME, date_format="%d/%m/%Y|%H:%M:%S", sep=";")
    .replace("|", ";")
    .replace("Time", "Date;Time"),
    "epoch": csv(BY_TIME.assign(Time=(BY_TIME.Time - pd.Timestamp(0)).dt.total_seconds())),
    "quality and remarks": csv(BY_TIME.assign(Quality=192, Remark="north tank", Units="%")),
    "a tag of words": csv(pd.concat([long({"mode": pd.Series(["AUTO"], [0])}), BY_TIME])),
    "JSON lines": BY_TIME.to_json(orient="records", lines=True, date_format="iso"),
    "spreadsheet days": csv(BY_TIME.assign(Time=days(BY_TIME.Time))),
    "pairs": csv(pairs()),
    "pairs and spaces": csv(pairs()).replace(",", ", "),
    "pairs in capitals": csv(pairs("T_{}", convert=np.array)).upper(),
    "pairs with times of day": csv(pairs(), date_format="%H:%M:%S"),
    "pairs in seconds": csv(pairs("time [s]", convert=np.array)),
    "pairs in milliseconds": csv(pairs("t_{} (ms)", convert=lambda t: 1000 * np.array(t))),
    "pairs named alike": csv(pairs("{} Time", "{} ValueY")),
    "tags above the times": csv(pairs(), header=["op", "", "pv", "", "sp", ""]),
    "tags in a row above": "op,,pv,,sp,\n" + csv(pairs("Time [s]", "Value", np.array)),
    "times after values": csv(pairs().iloc[:, [1, 0, 3, 2, 5, 4]]),
    "times first": csv(pairs("time_{}", convert=np.array).iloc[:, [0, 2, 4, 1, 3, 5]]),
    "short lines": csv(pairs().iloc[:, [2, 3, 0, 1, 4, 5]]).replace(",,", ""),
}


def assert_is_loop(data):
    assert (data.dt, data.inputs, data.outputs) == (2, ("op",), ("pv",))
    assert_array_equal(data.u[:, 0], OP)
    assert_array_equal(data.r[:, 0], 1 + (GRID >= 400))
    assert_allclose(data.y[:, 0], GRID / 8, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_data(saved, layout):
    assert_is_loop(loop(saved(LAYOUTS[layout])))


def test_binary_formats_give_the_same_data(tmp_path):
    BY_TIME.astype({"Tag": "category"}).to_parquet(tmp_path / "tags.parquet")
    pairs().to_excel(tmp_path / "pairs.xlsx", index=False)
    np.savez(tmp_path / "pairs.npz", **TAGS, **{f"t_{n}": s.index for n, s in TAGS.items()})
    for name in "tags.parquet", "pairs.xlsx", "pairs.npz":
        assert_is_loop(loop(tmp_path / name))


@pytest.mark.parametrize("layout", ["by time", "pairs"])
def test_resampling_blends_no_tags(saved, layout):
    data = loop(saved(LAYOUTS[layout]), resample=0.5)
    assert_array_equal(data.u[81:83, 0], [10, 30])
    assert_allclose(data.y[:, 0], np.arange(1197) / 16)
    with pytest.raises(DataError, match="no column 'Value'.*'op', . 'pv', . 'sp'"):
        read(saved(LAYOUTS[layout]), [], "Value", resample=2)


def test_a_wide_table_that_is_logged_on_change_is_held(saved):
    table = pd.DataFrame(TAGS).sort_index().rename_axis("time").reset_index()
    assert_is_loop(loop(saved(csv(table)), resample=2))
    table = pd.DataFrame({"time": GRID, "op": OP, "pv": GRID / 8, "sp": 1 + (GRID >= 400)})
    table[["op", "sp"]] = table[["op", "sp"]].where(table[["op", "sp"]].diff() != 0)
    assert_is_loop(loop(saved(csv(table))))
    assert_is_loop(loop(saved(csv(table[::-1]))))


def test_tags_that_are_spelled_nearly_alike_are_reported(saved):
    notes = loop(saved(LAYOUTS["by time"].replace("pv", "PV", 1))).notes
    assert "['PV', 'pv'] are spelled nearly alike" in notes[0]


@pytest.mark.parametrize("layout", ["by tag", "by time", "pairs"])
def test_inspecting_finds_the_tags(saved, layout):
    assert Reading().log(saved(LAYOUTS[layout]), None, None, survey=True).data.outputs == (*TAGS,)


@pytest.mark.parametrize("names", ["t,u,t,y\n", "t1,u,t2,y\n", "time_in,u,time_out,y\n", ""])
def test_rows_from_different_times_are_not_paired(saved, names):
    rows = "".join(f"{t},{t},{t + 3.5},{t + 3.5}\n" for t in range(100))
    data = read(saved(names + rows), 2, 4)
    assert_array_equal(data.y[:96] - data.u[:96], 0.5)


@pytest.mark.parametrize("other", ["T1", "t1", "dead time", "run time", "mode"])
def test_what_only_looks_like_a_time_or_a_tag_changes_nothing(saved, other):
    rising = 20 + np.sqrt(np.arange(50))
    column = {"dead time": 3, "mode": ["on", "off"] * 25}.get(other, rising)
    frame = pd.DataFrame({"time": range(50), "u": 1, other: column, "y": range(50)})
    data = read(saved(csv(frame)))
    assert (data.y[:, 0].tolist(), data.notes) == (list(range(50)), ())


def test_several_values_of_each_tag_are_several_channels(saved):
    rows = "".join(f"{t},{name},{t + k},{k}\n" for t in range(20) for k, name in enumerate("AB"))
    path = saved("time,tank,level,valve\n" + rows)
    assert_array_equal(read(path, "A.valve", "B.level").y[:, 0], np.arange(1, 21))
    with pytest.raises(DataError, match="no column 'level'.*'A.level'"):
        read(path, [], "level", resample=1)


def test_units_come_from_their_column(saved):
    table = BY_TIME.assign(Unit=BY_TIME.Tag.map({"op": "%", "pv": "°C"}))
    assert loop(saved(csv(table))).units == {"op": "%", "pv": "°C"}


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Quality", "Good", "Bad"),
        ("Quality", "Good", "Uncertain_LastUsableValue"),
        ("Quality", "Gut", "Schlecht"),
        ("Quality", 192, 0),
        ("Quality", 0, 0x80000000),
        ("Status", "", "I/O Timeout"),
        ("Validity", 1, 0),
        ("Good", True, False),
    ],
)
def test_a_bad_flag_is_a_missing_value(saved, heading, good, bad):
    table = long().assign(**{heading: [bad if row in (1, 14) else good for row in range(306)]})
    data = loop(saved(csv(table)))
    assert_array_equal(np.isnan(data.y[:, 0]), GRID == 20)
    assert_array_equal(data.u[:, 0], np.where(OP == 30, np.nan, OP))


def test_each_pair_may_have_its_flags(saved):
    table = pairs()
    table.insert(4, "Quality", ["Bad" if time == 20 else "Good" for time in GRID])
    assert_array_equal(np.isnan(loop(saved(csv(table))).y[:, 0]), GRID == 20)


@pytest.mark.parametrize("resample", [None, 2])
def test_a_long_outage_is_never_bridged(saved, resample):
    logged = (GRID < 200) | (GRID >= 300)
    data = loop(saved(csv(long(TAGS | {"pv": TAGS["pv"][logged]}))), resample=resample)
    assert [*map(len, data.experiments)] == [100, 150]
    assert_allclose(np.hstack(data.stacked()), np.c_[OP, GRID / 8][logged])

    scanned = pd.Series(OP, GRID)[logged]  # It repeats its value, so its silence is an outage.
    data = loop(saved(csv(long(TAGS | {"op": scanned}))), resample=resample)
    assert_array_equal(data.u[:, 0], np.where(logged, OP, np.nan))


def test_tags_of_one_scan_stay_in_one_sample_despite_jitter(saved):
    rng = np.random.default_rng(0)
    times, (u, y) = GRID + rng.uniform(-0.2, 0.2, 300).round(3), rng.normal(size=(2, 300))
    tags = {"u": pd.Series(u, times + 0.004), "y": pd.Series(y, times)}
    data = read(saved(csv(long(tags))))
    assert data.dt == 2
    assert_allclose(np.c_[data.u, data.y], np.c_[u, y])


def test_a_fast_input_does_not_alias(saved):
    fast = np.arange(0, 600, 0.25)
    data = read(saved(csv(long({"u": pd.Series(fast % 2 < 1, fast) * 1.0, "y": TAGS["pv"]}))))
    assert_allclose(data.u[10:-10], 0.5, atol=0.01)


def test_a_compressed_output_is_interpolated(saved):
    kept = np.unique(np.r_[0, np.random.default_rng(0).choice(300, 150), 299])
    assert_is_loop(loop(saved(csv(long(TAGS | {"pv": TAGS["pv"].iloc[kept]})))))


def test_a_solvers_long_steps_are_no_outage(saved):
    times = np.r_[np.arange(500) / 8, 62.5 + np.cumsum(np.minimum(3.0 ** np.arange(30), 50))]
    data = read(saved(csv(long({"u": pd.Series([0, 1], [0, 9]), "y": pd.Series(times, times)}))))
    assert_allclose(data.y[:, 0], np.arange(0, times[-1] + 0.1, 0.125))


def test_outputs_from_before_the_inputs_are_left_out_and_reported(saved):
    data = loop(saved(csv(long(TAGS | {"op": TAGS["op"].iloc[1:]}))))
    assert_array_equal(data.u[:, 0], OP[21:])
    assert "before every input had a value: 21." in data.notes[0]


def test_a_step_at_the_first_time_keeps_the_input_before_it(saved):
    data = read(saved(csv(long({"u": pd.Series([0, 50], [0, 0]), "y": TAGS["pv"]}))))
    assert_array_equal(np.c_[data.u, data.y][:3], [[0, 0], [50, 0], [50, 0.25]])


def test_a_long_table_of_tags_reads_like_a_short_one(saved):
    values = np.random.default_rng(0).normal(size=(3, 30_000))
    tags = {name: pd.Series(row) for name, row in zip("uyz", values, strict=True)}
    text = csv(long(tags).sort_values("Time", kind="stable"))
    assert_array_equal(np.hstack(read(saved(text)).stacked()).T, values[:2])
    data = read(saved(text.replace(repr(values[1, 29_000].item()), "Bad Input")))
    assert np.flatnonzero(data.y[:, 0] != values[1]).tolist() == [29_000]
    with pytest.raises(DataError, match="Line 87003 of column 'y' holds 'high'"):
        read(saved(text.replace(repr(values[1, 29_000].item()), "high")))


def test_the_commands_fit_and_simulate_tags(saved, tmp_path, capsys):
    def export(unit, name):
        return str(saved(csv(BY_TIME.assign(Unit=BY_TIME.Tag.map({"pv": unit}))), name))

    model, run = str(tmp_path / "model"), tmp_path / "run.csv"
    channels = ["-u", "op", "-y", "pv", "--setpoint", "sp"]
    main(
        [
            "fit",
            export("m", "a.csv"),
            *channels,
            "--model",
            "arx",
            "--na",
            "1",
            "--nb",
            "1",
            "-o",
            model,
        ]
    )
    assert "pv [m]" in capsys.readouterr().out
    main(["simulate", model, export("cm", "b.csv"), "-o", str(run), "--json"])
    assert "'pv' is in cm, and the model's in m" in capsys.readouterr().out
    assert_array_equal(pd.read_csv(run)["time"], GRID)

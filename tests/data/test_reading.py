"""One small table, saved in many ways."""

import io
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from priorid import DataError, read
from priorid.data.reading import Options, formats, read_log, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = pd.DataFrame(
    {
        "time": [0.0, 0.5, 1.0, 1.5, 2.0],
        "débit": [1.25, -0.5, 2.125, 0.75, 3.0],
        "level": [1200.5, 1310.25, 990.75, 1005.0, 1100.125],
    }
)
CSV = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
EUROPEAN = CSV.replace(",", ";").replace(".", ",")


def assert_is_table(data):
    assert not (data.u.flags.writeable or data.y.flags.writeable)
    assert_array_equal(data.u[:, 0], TABLE["débit"])
    assert_array_equal(data.y[:, 0], TABLE["level"])
    assert (data.inputs, data.outputs, data.dt) == (("débit",), ("level",), 0.5)


SPELLINGS = {
    "plain": CSV,
    **{repr(mark): CSV.replace(",", mark) for mark in ["\t", ";", "|", " ", ", ", " \t ", ",\t"]},
    **{repr(end): CSV.replace("\n", end) for end in ["\r\n", "\r", ",\n", "\n\n", "\n,,\n"]},
    **{c: CSV.encode(c) for c in ["utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32"]},
    "decimal comma": EUROPEAN,
    "decimal comma and spaces": EUROPEAN.replace(";", "  "),
    "decimal comma in quotes": TABLE.to_csv(index=False, decimal=","),
    "thousands": EUROPEAN.replace(";1200", ";1.200").replace(";1310", ";1\u00a0310"),
    "typographic minus": CSV.replace("-", "\u2212"),
    "Fortran": CSV.replace("1.25", "0.125D+01"),
    "aligned": TABLE.to_string(index=False),
    "index": TABLE.to_csv(),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "capitals": CSV.upper(),
    "title": "Step test 3, north tank\n\n" + CSV,
    "settings": "Operator,Ann\nGain,2.5\nDate,2024-01-31\n" + CSV,
    "comments": f"# logger 2\n# {HEADER}\n" + BODY.replace("\n", "\n# a, b, c, d, 1\n", 1),
    "units": f"{HEADER}\ns,l/s,mm\n{BODY}",
    "unknown units": f"{HEADER}\nticks,buckets,hands\n{BODY}",
    "dashes": f"{HEADER}\n-,-,-\n{BODY}",
    "units in names": "time [s],débit (l/s),level [mm]\n" + BODY,
    "units below names": 'time,"débit\n(l/s)","level\n(mm)"\n' + BODY,
    "groups": ",Plant,Plant\n" + CSV,
    "total": CSV + "Total,6.625,5606.625\n",
    "aggregate named": TABLE.assign(kind="Average").to_csv(index=False),
    "mode first": "mode," + CSV.replace("\n", "\nmax,").removesuffix("max,"),
    "comment between CRs": CSV.replace("\n", "\n# ok\n", 2).replace("\n", "\r"),
    "day of the test": "date," + CSV.replace("time", "t").replace("\n", "\n2024-01-31,")[:-11],
    "version": TABLE.assign(firmware="1.10.12").to_csv(index=False).replace("time", "secs"),
    "footer": CSV + "\nExported by the logger\n",
    "remarks": TABLE.assign(tag="run 1; ok").to_csv(index=False, sep="\t"),
    "long remark": TABLE.assign(tag=["", "valve\nstuck\nhere", "", "", ""]).to_csv(index=False),
    "newest first": TABLE[::-1].to_csv(index=False),
    "milliseconds": TABLE.assign(time=500 * np.arange(5)).to_csv().replace("time", "Time_ms"),
    "messages": CSV.replace("\n1.0", "\nHeater on\n[warn] slow, 3 tries\n1.0"),
    "row names": TABLE[["level", "time", "débit"]].to_csv(index_label=False, quoting=2),
    "row names and commas": TABLE[["level", "time", "débit"]].to_csv(
        index_label=False, lineterminator=",\n"
    ),
    "row names between spaces": TABLE[["level", "time", "débit"]].to_csv(
        sep=" ", index_label=False
    ),
    "stamps for row names": TABLE.set_index(pd.to_datetime(TABLE.time, unit="s"))
    .drop(columns="time")
    .to_csv(index_label=False),
    "JSON lines": TABLE.to_json(orient="records", lines=True),
    "nested JSON lines": "".join(
        f'{{"time": "{t}", "plant": {{"débit": {u}, "level": {y}}}}}\r\n'
        for t, u, y in TABLE.values
    )
    + '{"time": 2.5, "pla',
    "tags": TABLE.melt("time").to_csv(index=False),
    "own times": TABLE[["time", "débit", "time", "level"]].to_csv(index=False),
    "labelled": "".join(f"time={t} débit: {u} level:{y}\n" for t, u, y in TABLE.values),
    "monitor": "12:00:00.000 -> Ready\n12:00:00.000 -> débit,level\n"
    + "".join(f"12:00:0{t:.3f} -> {u},{y}\n" for t, u, y in TABLE.values),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_data(saved, spelling):
    assert_is_table(read(saved(SPELLINGS[spelling]), "débit", "level"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("heading", ["T [°C]", "Füllstand [m³]", "±x (µm)"])
def test_short_headings_are_not_garbled(saved, encoding, heading):
    data = read(saved(f"u,{heading}\n1,2\n3,4\n".encode(encoding)), 1, 2)
    assert (data.outputs, data.units) == ((heading,), {heading: heading[-3:-1]})


@pytest.mark.parametrize("spelling", ["units", "units in names", "units below names"])
def test_units_are_kept(saved, spelling):
    data = read(saved(SPELLINGS[spelling]), "débit", "level")
    assert data.units == {"débit": "l/s", "level": "mm"}
    assert read(saved("x[1],CO(GT)\n-,-\n1,2\n3,4\n"), 1, 2).units == {}


@pytest.mark.parametrize("word", ["Bad Input", "I/O Timeout", "Shutdown", "Comm Fail", "Scan Off"])
def test_a_historians_status_is_a_missing_value(saved, word):
    data = read(saved(f"u,y\n{word},1\n2,3\n{word},{word}\n4,{word}\n"))
    assert_array_equal(np.c_[data.u, data.y].T, [[np.nan, 2, np.nan, 4], [1, 3, np.nan, np.nan]])


@pytest.mark.parametrize(
    "text", ["u,y\n1,0,5\n2,1,5\n3,2,5\n", "time,y\n0,0.5,1\n1,0.5,2\n2,0.5,3\n"]
)
def test_a_short_header_is_not_always_for_row_names(saved, text):
    with pytest.raises(DataError, match="no column 'y'"):
        read(saved(text), [], "y")


def write_workbook(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"about": ["a step test"]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="log", index=False, startrow=3, startcol=1)


WRITERS = {
    "log.xlsx": write_workbook,
    "log.parquet": TABLE.to_parquet,
    "log.npz": lambda path: np.savez(path, **TABLE),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_data(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_table(read(tmp_path / name, "débit", "level"))


def test_sheets_go_by_name_or_number(tmp_path):
    write_workbook(path := tmp_path / "log.xlsx")
    assert_is_table(read(path, "débit", "level", sheet="LOG"))
    assert_is_table(read(path, "débit", "level", sheet=2))
    with pytest.raises(DataError, match=r"no sheet 'x'.*'notes', 'log'"):
        read(path, "débit", "level", sheet="x")


def test_a_stray_cell_far_away_is_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        TABLE.to_excel(book)
        book.sheets["Sheet1"]["XFD1048576"] = 1
    with pytest.raises(DataError, match="XFD1048576"):
        read(tmp_path / "log.xlsx", "débit", "level")


def test_matrices_give_numbered_channels(tmp_path):
    u, y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
    savemat(tmp_path / "log.mat", {"u": u.T, "y": y, "Ts": 0.25, "other": np.ones(3)})
    data = read(tmp_path / "log.mat")
    assert (data.inputs, data.dt) == (("u1", "u2"), 0.25)
    assert_array_equal(data.u, u)
    with pytest.raises(DataError, match="'other' has 3"):
        read(tmp_path / "log.mat", "other", "y")


def test_the_fields_of_a_struct_are_columns(tmp_path):
    savemat(tmp_path / "log.mat", {"run": {"t": [0, 0.5, 1], "u": [1, 2, 3], "y": [4, 5, 6]}})
    data = read(tmp_path / "log.mat", "u", "run.y")
    assert (data.dt, data.u[-1, 0], data.y[-1, 0]) == (0.5, 3, 6)


@pytest.mark.parametrize("clock", ["t", "Ts"])
def test_each_struct_has_its_own_time(tmp_path, clock):
    runs = {
        name: {"u": [1, 2, 3], "y": [4, 5, 6], clock: dt * np.arange(3) if clock == "t" else dt}
        for name, dt in {"a": 1.0, "b": 5.0}.items()
    }
    savemat(path := tmp_path / "log.mat", runs)
    assert [read(path, f"{name}.u", f"{name}.y").dt for name in runs] == [1, 5]
    savemat(path, {"settings": {clock: runs["b"].pop(clock)}, "b": runs["b"]})
    assert read(path, "u", "y").dt == 5


def test_durations_in_a_nameless_index_are_the_time(tmp_path):
    frame = TABLE.drop(columns="time").set_axis(pd.to_timedelta(TABLE.time.to_numpy(), unit="s"))
    frame.to_parquet(tmp_path / "log.parquet")
    assert_is_table(read(tmp_path / "log.parquet", "débit", "level"))


def test_a_mat_file_that_crashes_scipy_is_refused(saved):
    savemat(buffer := io.BytesIO(), {"u": np.arange(5.0), "y": np.arange(5.0)})
    raw = bytearray(buffer.getvalue())
    raw[176] = 0  # The type of the first array's numbers.
    with pytest.raises(DataError, match="not a readable MAT file"):
        read(saved(raw, "log.mat"))


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(tmp_path / "a.npz", y=np.array([Trap(), Trap()]))
    (tmp_path / "b.npz").write_bytes(pickle.dumps(Trap()))
    for name in "a.npz", "b.npz":
        with pytest.raises(DataError):
            read(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_an_inflating_archive_is_refused(saved):
    with zipfile.ZipFile(raw := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("y.npy", b"")
        archive.filelist[0].file_size = 4_000_000_000
    with pytest.raises(DataError, match="unpacks to"):
        read(saved(raw.getvalue(), "log.npz"))


def test_exact_names_win_and_near_ones_must_be_unique(saved):
    path = saved("U,u,Flow rate,FLOWRATE, Level \n1,2,3,4,5\n6,7,8,9,0\n")
    assert_array_equal(read(path, ["u", "U"], "level").u, [[2, 1], [7, 6]])
    with pytest.raises(DataError, match="several columns: 3 'Flow rate', 4 'FLOWRATE'"):
        read(path, "u", "flow rate")
    with pytest.raises(DataError, match="chosen twice"):
        read(path, "u", 2)


@pytest.mark.parametrize("text", [CSV, BODY, "time,T,T\n" + BODY])
def test_names_of_numbered_columns_find_them_again(saved, text):
    first = read(saved(text), 2, "3")
    again = read(saved(text.upper()), first.inputs, first.outputs)
    assert (again.inputs, again.outputs, again.dt) == (first.inputs, first.outputs, 0.5)
    assert_array_equal(again.y[:, 0], TABLE["level"])


def test_default_names_and_several_files(saved):
    data = read([saved("Y,u10,u2\n1,2,3\n4,5,6\n"), saved("u2,u10,y\n7,8,9\n", "b.csv")])
    assert (data.inputs, data.outputs, data.dt) == (("u2", "u10"), ("y",), None)
    assert [part.u.tolist() for part in data.experiments] == [[[3, 2], [6, 5]], [[7, 8]]]


def test_a_header_that_comes_again_starts_an_experiment(saved):
    data = read(saved("u,y\n1,2\n3,4\n\nu,y\n5,6\n"))
    assert [part.y.tolist() for part in data.experiments] == [[[2], [4]], [[6]]]


def test_missing_values_keep_their_rows_and_are_reported(saved):
    path = saved("u,y\n,1\nNaN,nan\n#N/A,-200.0\n2,ERR\n3,#DIV/0!\n4,5\n")
    with pytest.warns(UserWarning, match="log.csv: Missing values: 3 in 'u', 4 in 'y'"):
        data = read(path, missing=[-200, "err"])
    assert_array_equal(data.u[:, 0], [np.nan] * 3 + [2, 3, 4])
    assert_array_equal(data.y[:, 0], [1] + [np.nan] * 4 + [5])


def test_a_marker_in_the_first_or_last_row_is_no_label(saved):
    data = read(saved("u,y\nERR,1\n2,3\n4,5\nERR,6\n"), missing="ERR")
    assert_array_equal(data.u[:, 0], [np.nan, 2, 4, np.nan])


def test_names_that_do_not_fit_are_reported(saved):
    with pytest.warns(UserWarning, match="too few names for the 4 columns"):
        read(saved("u,y\n1,5,2,5\n7,5,3,5\n"), 1, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("u,y\n", "no rows of numbers"),
        (bytes(range(256)), "Cannot read this as utf-8"),
        (CSV, "The columns are: 1 'time', 2 'débit', 3 'level'"),
        ("u,y\n1,2\n3,about 4\n5,6\n", "Line 3 of column 'y' holds 'about 4'"),
        ("u,y\nabout 1,2\n3,4\n5,6\n", "Line 2 of column 'u'"),
        ("u,y\n1,2\n\n3,inf\n", "Line 4 of column 'y' is infinite"),
        ("u,y\n1,2\n1,5,2\n3,4\n", "Line 3 has more values"),
        ("u y\n1 2\n3\n5 6\n", "Line 3 .* unclear"),
        ('u,y,note\n1,2,"a\n3,4,b\n5,6,c"\n7,8,d\n', "quote on line 2"),
        ("u\ty\n1\t1,200\n2\t990\n", "decimals or thousands"),
        ("u;y\n1;1.200\n2;990\n", "decimals or thousands"),
        ("u;y\n0,5;1.200\n2,5;1.300\n", "decimals or thousands"),
        ("u;y\n1;0,5\n2;2.5\n", "Line 2 of column 'y'"),
        ("u,y\n1,2\n3,4\0\0\0\n5,6\n", "Line 3 of column 'y'"),
        (b"PK\3\4 broken", "not a readable spreadsheet"),
    ],
)
def test_what_is_unclear_gets_a_message(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text))


def test_options_settle_what_is_unclear(saved):
    path = saved("u\ty\n1\t1,200\n2\t990\n")
    assert read(path, decimal=".").y[0, 0] == 1200
    assert read(path, decimal=",").y[0, 0] == 1.2
    assert read(saved("u;y\n1;1,200\n2;1,300\n")).y[0, 0] == 1.2
    assert read(saved("поток,y\n1,2\n".encode("cp1251")), "поток", encoding="cp1251").u[0, 0] == 1


def test_written_files_are_exact_and_hold_no_formulas(tmp_path):
    values = np.append(np.random.default_rng(0).normal(size=50) * 1e-7, np.nan)
    names = ["=1+1", "<script>", '@a,"b"', "-x"]
    write_csv(tmp_path / "out.csv", {**dict.fromkeys(names, values), "note": ["=A1"] * 51})
    frame = pd.read_csv(tmp_path / "out.csv")
    assert not any(text[0] in "=@-" for text in [*frame.columns, *frame["note"]])
    assert_array_equal(read(tmp_path / "out.csv", outputs=names).y, np.tile(values, (4, 1)).T)


def test_outputs_may_be_optional(saved):
    log = read_log(saved("u,y\n1,\n2,\n"), ["u"], ["y"], Options(), optional_outputs=True)
    assert (log.data.inputs, log.data.outputs) == (("u",), ())


LONG = {
    "clean": lambda text: text,
    "european": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces": lambda text: text.replace(",", "  "),
    "title": lambda text: "Title\n\n" + text.replace("\n", ",\r\n"),
    "empty line": lambda text: text.replace("\n59000,", "\n\n59000,"),
    "comment": lambda text: text.replace("\n59000,", "\n# check\n59000,"),
    "european comment": lambda text: LONG["european"](text).replace("\n9;", "\n#9;1;2\n9;"),
    "spaces and an empty line": lambda text: LONG["empty line"](text).replace(",", " "),
    "footer": lambda text: text + "Total,1,2\n",
    "message": lambda text: text.replace("\n59000,", "\nHeater on\n59000,"),
    "remarks": lambda text: text.replace("\n", ",fine\n"),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.fixture(scope="module")
def long_table():
    values = np.random.default_rng(1).normal(size=(60_000, 2))
    return values, "t,u,y\n" + "".join(f"{t},{u},{y}\n" for t, (u, y) in enumerate(values.tolist()))


@pytest.mark.parametrize("change", LONG)
def test_long_files_read_like_short_ones(saved, long_table, change):
    values, text = long_table
    data = read(saved(LONG[change](text)))
    assert_array_equal(np.hstack([data.u, data.y]), values)
    assert data.dt == 1


@pytest.mark.parametrize("extra", ["", ",,", "# check, 1, 2, 3"])
def test_lines_that_are_no_samples_keep_a_long_file_quick(saved, long_table, monkeypatch, extra):
    monkeypatch.delattr(formats, "read_text")
    text = long_table[1].replace("\n59000,", f"\n{extra}\n59000,") + "60000,,1\n\n"
    data = read(saved(text))
    assert (len(data.y), np.flatnonzero(np.isnan(data.u)).tolist()) == (60_001, [60_000])
    assert "lines: 1, the first at line 59002" in data.notes[0]
    monkeypatch.undo()  # Older Arrow leaves a number that overflows to the careful path.
    with pytest.raises(DataError, match="Line 60003 of column 'u' is infinite"):
        read(saved(text.replace("60000,,", "60000,1e999,")))


@pytest.mark.parametrize("extra", ["", "# check"])
def test_a_long_files_row_of_nans_is_a_sample(saved, long_table, extra):
    text = long_table[1].replace("\n59000,", f"\n{extra}\nNaN,NaN,NaN\n59000,")
    assert np.flatnonzero(np.isnan(read(saved(text), time="none").y)).tolist() == [59_000]


def test_a_fault_deep_in_a_long_file_is_found(saved, long_table):
    with pytest.raises(DataError, match="Line 59002 of column 'u'"):
        read(saved(long_table[1].replace("\n59000,", "\n59000,x")))
    with pytest.raises(DataError, match="Line 59002 .* unclear"):
        read(saved(long_table[1].replace("\n59000,", "\n").replace(",", " ")))
    with pytest.raises(DataError, match="line 59002"):
        read(saved(long_table[1].replace("\n59000,", "\n59000,1,")))


def damaged(raw, rng):
    raw = bytearray(raw)
    for _ in range(rng.integers(1, 5)):
        at, size = rng.integers(len(raw) + 1), rng.integers(4)
        alphabet = list(b'0123456789,;.:-"#e \t\r\n\0' if rng.random() < 0.8 else range(256))
        raw[at : at + size] = bytes(rng.choice(alphabet, rng.integers(4)).tolist())
    return bytes(raw[: rng.integers(len(raw) + 1)] if rng.random() < 0.2 else raw)


@pytest.mark.slow
def test_any_bytes_give_data_or_a_data_error(saved):
    rng, outcomes = np.random.default_rng(0), set()
    for text in [*SPELLINGS.values()] * 8:
        raw = damaged(text.encode() if isinstance(text, str) else text, rng)
        try:
            outcomes.add(type(read_log(saved(raw), None, None, Options(), survey=True)).__name__)
        except DataError:
            outcomes.add("DataError")
    assert outcomes == {"Log", "DataError"}


@pytest.mark.parametrize("rows", [5, 150_000])
def test_a_last_line_that_breaks_off_is_no_sample(saved, rows):
    text = "time,u,y\n" + "".join(f"{t},1257.5,{t % 7}.25\n" for t in range(rows))
    data = read(saved(f"{text}{rows},12"))
    assert_array_equal(data.u[:, 0], np.full(rows, 1257.5))
    assert "breaks off" in data.notes[0]
    assert read(saved(f"{text}{rows},12,")).u[-1] == 12


@pytest.mark.parametrize("source", [TABLE, io.StringIO(CSV), None, np.ones(3), [TABLE]])
def test_what_is_not_a_path_is_refused(source):
    with pytest.raises(DataError, match="from_frame"):
        read(source, "débit", "level")

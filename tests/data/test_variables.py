"""MATLAB's objects, and HDF5, TDMS and MDF files, as their libraries write them."""

import h5py
import numpy as np
import pandas as pd
import pytest
from matio import save_to_mat
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from priorid import DataError, read
from priorid.cli.reading import Reading
from priorid.data.reading import formats, variables

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
TIME, U, Y = np.arange(20) / 4, np.arange(20.0) // 5, np.arange(20.0)


def assert_is_log(data):
    assert data.dt == 0.25
    assert_array_equal(np.c_[data.u, data.y], np.c_[U, Y])


def structs(*elements):
    return np.array([tuple(e.values()) for e in elements], [(key, "O") for key in elements[0]])


@pytest.mark.parametrize("is_timetable", [False, True])
def test_tables_and_timetables(tmp_path, is_timetable):
    frame = pd.DataFrame({"Time": pd.to_timedelta(TIME, "s"), "u": U, "y": Y})
    save_to_mat(tmp_path / "log.mat", {"log": frame.set_index("Time") if is_timetable else frame})
    assert_is_log(read(tmp_path / "log.mat"))


def test_simulinks_structure_with_time(tmp_path):
    valve = structs({"values": U[:, None], "dimensions": 1, "label": ""})
    scope = structs(
        *({"values": y[:, None], "label": name} for name, y in [("a", U), ("level", Y)])
    )
    logged = {"valve": {"time": TIME, "signals": valve}, "scope": {"time": TIME, "signals": scope}}
    savemat(tmp_path / "log.mat", logged)
    assert_is_log(read(tmp_path / "log.mat", "valve", "level"))
    assert_is_log(read(tmp_path / "log.mat", "valve.signals.values", "scope.level"))


def test_structs_on_different_clocks_are_joined(tmp_path):
    savemat(tmp_path / "log.mat", {"a": {"t": 2 * TIME, "u": Y}, "b": {"t": TIME, "y": Y}})
    assert_array_equal(read(tmp_path / "log.mat").u[:, 0], Y // 2)


def test_an_array_of_structs_holds_experiments_or_samples(tmp_path):
    runs = structs(*({"t": TIME[:n], "u": U[:n], "y": Y[:n]} for n in (12, 20)))
    savemat(path := tmp_path / "log.mat", {"runs": runs})
    log = Reading().log(path, None, None)
    assert [*map(len, log.data.experiments)] == [12, 20]
    assert_is_log(log.data.experiments[1])
    table = log.beside({"y": log.data.stacked()[1][:, 0]})
    assert_array_equal(table["y"], 4 * np.asarray(table["time"]))
    savemat(path, {"log": structs(*({"t": t, "u": u, "y": y} for t, u, y in np.c_[TIME, U, Y]))})
    assert_is_log(read(path))


def test_an_evenly_sampled_timeseries_has_a_start_and_an_increment():
    class Object:
        def __init__(self, classname="", **properties):
            self.classname, self.properties = (
                classname,
                {k: np.array(v) if not isinstance(v, Object) else v for k, v in properties.items()},
            )

    timing = Object(Time_=[], Start_=2.0, Increment_=0.5, Units=["minutes"], StartDate="")
    series = Object(
        "timeseries", Data_=Y[None, None], IsTimeFirst_=False, Time_=[], TimeInfo=timing,
        DataInfo=Object(Units=["m"]), Name=["level"],
    )  # fmt: skip
    [found] = variables.walk({"out": series})
    assert (found.time_unit, found.unit, found.aliases) == ("minutes", "m", ("level",))
    assert_array_equal(np.c_[found.time, found.values], np.c_[2 + Y / 2, Y])


def test_hdf5(tmp_path):
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        file["run/u"], file["run/y"] = U, Y
        file["run"].attrs["dt"], file["run/y"].attrs["units"] = 0.25, "m"
        file["rows"] = np.rec.fromarrays([TIME, U, Y], names="time,valve,level")
    assert_is_log(read(path, "rows.valve", "level"))
    assert_is_log(data := read(path, "u", "y", time="none"))
    assert data.units == {"y": "m"}


def test_a_frame_in_pandas_fixed_hdf5_format(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        frame = file.create_group("frame")
        frame.attrs.update(pandas_type=np.bytes_("frame"), nblocks=1)
        frame["axis1"], frame["block0_items"] = (TIME * 1e9).astype(int), [b"u", b"y"]
        frame["axis1"].attrs["kind"], frame["block0_values"] = np.bytes_("datetime64"), np.c_[U, Y]
    assert_is_log(read(tmp_path / "log.h5"))


def test_tdms_channels_have_their_own_rates(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(tmp_path / "log.tdms") as writer:
        for name, values, step in ("u", U[::5], 1.25), ("y", Y, 0.25):
            settings = {"wf_increment": step, "unit_string": "V"}
            writer.write_segment([nptdms.ChannelObject("rig", name, values, settings)])
    assert_is_log(data := read(tmp_path / "log.tdms"))
    assert data.units == {"u": "V", "y": "V"}


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_mdf_channels_have_their_own_times(tmp_path, version):
    asammdf = pytest.importorskip("asammdf")
    invalid = (Y == 7) & (version > "4")
    with asammdf.MDF(version=version) as file:
        file.append(asammdf.Signal(U[::5], TIME[::5], name="u"))
        file.append(asammdf.Signal(Y, TIME, "km/h", "y", invalidation_bits=invalid))
        path = file.save(tmp_path / "log")
    data = read(path)
    assert (data.dt, data.units) == (0.25, {"y": "km/h"})
    assert_allclose(np.c_[data.u, data.y], np.c_[U, np.where(invalid, np.nan, Y)])


@pytest.mark.parametrize("start", [b"TDSm", b"MDF     "])
def test_a_format_that_needs_an_extra_says_so(saved, monkeypatch, start):
    monkeypatch.setattr(formats, "find_spec", lambda _: None)
    with pytest.raises(DataError, match=r"pip install .priorid\[instruments\]"):
        read(saved(start + bytes(100)))


def test_a_damaged_file_is_refused(saved):
    with pytest.raises(DataError, match="not a readable HDF5 file"):
        read(saved(b"\x89HDF\r\n\x1a\n" + bytes(100)))

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import priorid as pid
from priorid.cli import main
from priorid.data import Channels

SP = np.repeat([1.0, 3.0], 20)
FRAME = pd.DataFrame({"op": 2 * SP, "pv": np.arange(40.0), "sp": SP})


def loop(frame=FRAME):
    return pid.Data.from_frame(frame, "op", "pv", 1.0, setpoints="sp")


def test_set_points_are_no_channels():
    data = loop()
    assert (data.inputs, data.outputs, data.setpoints) == (("op",), ("pv",), ("sp",))
    assert_array_equal(data.r, SP[:, None])
    assert [part.shape for part in data.stacked()] == [(40, 1), (40, 1)]
    assert Channels.of(data).inputs == ("op",)
    assert pid.Data(SP, SP, r=SP).setpoints == ("r",)
    assert (pid.Data(SP, SP).setpoints, pid.Data(SP, SP).r.shape) == ((), (40, 0))
    with pytest.raises(pid.DataError, match="u has 40 rows and r has 39"):
        pid.Data(SP, SP, r=SP[1:])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data[15:30],
        lambda data: data.split(0.3)[1],
        lambda data: data.cut(5, -5),
        lambda data: data.resample(0.25),
        lambda data: data.decimate(2),
        lambda data: data.detrend(),
        lambda data: data.interpolate(),
        lambda data: data.matched(["u"], ["y"], 1.0),
        lambda data: data.with_outputs(np.zeros(40)),
        lambda data: pid.Data.concat([data[:9], data]).experiments[1],
    ],
)
def test_set_points_change_as_the_inputs_do(change):
    data = change(loop())
    assert data.setpoints == ("sp",)
    assert_allclose(2 * data.r, data.u, atol=1e-12)


def test_a_missing_set_point_is_no_gap():
    frame = FRAME.copy()
    frame.loc[5, "sp"] = frame.loc[30, "pv"] = np.nan
    assert [len(part.r) for part in loop(frame).split_at_gaps().experiments] == [30, 9]


def test_concat_drops_a_set_point_that_a_part_lacks():
    joined = pid.Data.concat([loop(), pid.Data.from_frame(FRAME, "op", "pv")])
    assert joined.setpoints == ()
    assert joined.experiments[0].r.shape == (40, 0)


def test_with_outputs_changes_nothing_else():
    data = pid.Data.concat([loop()[:10], loop()]).noted(["A note."])
    other = data.with_outputs(np.arange(50.0))
    assert (other.notes, other.dt, other.outputs) == (("A note.",), 1.0, ("pv",))
    assert_array_equal(other.experiments[1].y[:, 0], np.arange(10, 50))
    with pytest.raises(pid.DataError, match=r"expected \(50, 1\)"):
        data.with_outputs(np.ones(49))


def test_a_set_point_is_read_and_never_guessed_as_a_channel(tmp_path, capsys):
    path = tmp_path / "loop.csv"
    FRAME.set_axis(["u1", "y", "u2"], axis=1).rename_axis("time").to_csv(path)
    data = pid.read(path, setpoints=["u2"], resample=0.5)
    assert (data.inputs, data.outputs, data.setpoints) == (("u1",), ("y",), ("u2",))
    assert_array_equal(data.r[:, 0], np.repeat(SP, 2)[:-1])
    assert_array_equal(data.y[:, 0], np.arange(79) / 2)

    FRAME.to_csv(path, index=False)
    main(["inspect", str(path), "--setpoint", "sp", "--json"])
    channels = json.loads(capsys.readouterr().out)["tables"]["Channels"]
    assert [next(iter(row.values())) for row in channels] == ["op", "pv"]


def test_the_plot_of_a_single_loop_shows_its_set_point():
    data = pid.Data([0, 1, 1], [5, 5, 6], r=[5, 7, 7])
    assert pid.plot.data(data, ax=Figure())[0].lines[-1].get_ydata().tolist() == [5, 7, 7]

"""Units are labels that stay with their channels."""

import pytest
from storage import keep

import priorid as pid

UNITS = {"valve": "%", "level": "m"}


def tank(units=UNITS):
    data = keep.plant(80, seed=0)
    return pid.Data(data.u, data.y, data.dt, inputs="valve", outputs="level", units=units)


def test_units_follow_their_channels():
    data = tank().cut(3).decimate(2).with_outputs(range(39))
    assert data.units == UNITS
    assert data.matched(["u"], [], None).units == {"u": "%"}
    assert pid.Data.concat([tank({}), tank()]).units == UNITS
    with pytest.raises(pid.DataError, match="no channel 'flow'"):
        tank({"flow": "l/s"})


def test_units_that_disagree_are_reported():
    data = pid.Data.concat([tank(), tank({"level": "mm"})])
    assert data.units == {"valve": "%"}
    assert "['m', 'mm']" in data.notes[0]


@pytest.mark.parametrize("name", ["arx", "state-space", "chain", "dwo", "identified"])
@pytest.mark.slow
def test_a_model_keeps_and_shows_its_units(name, tmp_path):
    keep.MAKERS[name](tank()).save(tmp_path / "model")
    model = pid.load(tmp_path / "model")
    assert model.channels.units == UNITS
    assert "valve [%]" in str(model) and "level [m]" in str(model)


def test_plots_show_the_units_of_the_data_or_else_of_the_model():
    assert [axes.get_ylabel() for axes in pid.plot.data(tank())] == ["level [m]", "valve [%]"]
    assert pid.plot.compare(pid.ARX(1, 1).fit(tank()), tank({}))[0].get_ylabel() == "level [m]"

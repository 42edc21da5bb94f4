"""A family that is defined outside priorid works wherever priorid's own do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.c import Compiled, needs_compiler
from support.rectified import Rectified, RectifiedModel, rectifier

import priorid as pid
from priorid.cli import main


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = rectifier()
    pd.DataFrame({"u": data.u[:, 0], "y": data.y[:, 0]}).to_csv("log.csv", index=False)
    line = "fit log.csv -u u -y y --model rectified --na 1 --nb 1 --no-rectify-outputs -o m.priorid"
    main(line.split())
    return tmp_path / "m.priorid"


def test_it_is_fitted_from_the_command_line_saved_and_loaded(saved):
    model = pid.load(saved)
    assert isinstance(model, RectifiedModel)
    expected = {"constant": 0, "y(t-1)": 0.6, "u(t-1)": 0.3, "|u(t-1)|": 0.8}
    assert dict(model.parameters) == pytest.approx(expected, abs=1e-8)


def test_the_help_lists_it_and_its_flags_are_its_own(saved, capsys):
    capsys.readouterr()
    main(["fit", "--help"])
    assert "--no-rectify-outputs" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["fit", "log.csv", "-u", "u", "-y", "y", "--model", "arx", "--no-rectify-outputs"])
    assert "not a setting of --model arx" in capsys.readouterr().err


@needs_compiler
def test_its_c_runs_as_the_plant_does(saved, tmp_path):
    fresh = rectifier(50, seed=1)
    u = np.vstack([[0.0], fresh.u])
    y = Compiled(tmp_path, pid.load(saved), state=[0.0, 0.0]).run(u)
    assert_allclose(y[1:], fresh.y, atol=1e-8)


@needs_compiler
def test_it_is_searched_and_the_result_saved_and_exported(tmp_path):
    data, fresh = rectifier(noise=0.01), rectifier(50, seed=1)
    pid.identify(data, families=[pid.ARX, Rectified], effort=0.2).save(tmp_path / "m.priorid")
    small = pid.load(tmp_path / "m.priorid").compact()
    assert isinstance(small, RectifiedModel)
    u = np.vstack([np.zeros((30, 1)), fresh.u])
    y = Compiled(tmp_path, small, state=np.zeros(small.state_size)).run(u)
    assert_allclose(y[30:], fresh.y, atol=0.03)

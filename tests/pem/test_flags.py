import shlex

import cyclopts
import pytest
from support.pem import coupled_plant, tank

import priorid as pid
from priorid.cli.structures import PriorFlags, declared_flags, fit_structure

StructureFlags = declared_flags()
NO_SETTINGS, NO_PRIORS = StructureFlags(), PriorFlags()


def fit(line, data):
    app = cyclopts.App()

    @app.default
    def command(model: str, *, flags: StructureFlags = NO_SETTINGS, known: PriorFlags = NO_PRIORS):
        return fit_structure(model, data, {}, flags, known)

    function, arguments, _ = app.parse_args(shlex.split(line), exit_on_error=False)
    return function(*arguments.args, **arguments.kwargs)


@pytest.mark.parametrize(
    ("line", "structure", "priors"),
    [
        (
            "arx --stable --gain -2 --ridge auto",
            pid.ARX(2, 2),
            [pid.Stable(), pid.StaticGain(-2), pid.Ridge()],
        ),
        (
            "fir --bound 'u(...)=0:' --smooth 0.1",
            pid.FIR(),
            [pid.Sign({"u(...)": "+"}), pid.SmoothImpulse(0.1)],
        ),
        (
            "polynomial --degree 3 --terms 6 --gain 3:3.5@2 --steady u=2,y=4",
            pid.PolynomialNARX(2, 2, degree=3, terms=6),
            [pid.StaticGain((3, 3.5), at=2), pid.SteadyState(2, 4)],
        ),
        (
            "local-linear --regimes 2 --schedule 'u(t-1)' --increasing u --smooth auto",
            pid.LocalLinear(2, 2, regimes=2, schedule="u(t-1)"),
            [pid.Monotone(), pid.SmoothRegimes()],
        ),
        (
            "neural --units 1 --ridge 1e-3 --fix 'y(t-2)=0'",
            pid.NeuralNARX(2, 2, units=1),
            [pid.Fixed({"y(t-2)": 0}), pid.Ridge(1e-3)],
        ),
    ],
)
def test_flags_give_the_fit_that_python_does(line, structure, priors):
    assert fit(line, tank()).theta == pytest.approx(structure.fit(tank(), priors).theta)


def test_state_space_models_take_an_order_and_priors():
    model = fit("state-space --order 1 --gain 4", tank())
    assert model.steady_state(2)[0] - model.steady_state(1)[0] == pytest.approx(4)


def test_flags_name_channels_and_horizons():
    model = fit("arx --gain u2,y1=20 --decreasing u1,y2 --horizon simulation", coupled_plant())
    assert model.report.horizon == "simulation"
    assert model.report.active == ("StaticGain(20, input='u2', output='y1')",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arx --degree 3", "--degree is not a setting of --model arx"),
        ("arx --fix 0.9", "expected NAME=VALUE"),
        ("arx --bound 'y(t-1)=1'", "expected LOW:HIGH"),
        ("arx --gain two", "'two' where a number"),
        ("arx --steady u=2", "finite value for each of .'y'."),
    ],
)
def test_bad_flags_are_explained(line, message):
    with pytest.raises(pid.SettingError, match=message):
        fit(line, tank())

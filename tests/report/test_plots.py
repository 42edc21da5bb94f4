import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from support.pem import coupled_plant

import priorid as pid
from priorid.report import plot


@pytest.fixture(scope="module")
def exact(plant):
    return pid.ARX(1, 1).fit(plant())


def labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def stems(axes):
    """The lags and values of a correlation plot, and the half width of its band."""
    return *axes.collections[1].get_offsets().T, -axes.patches[0].get_y()


def test_axes_are_made_taken_or_refused(plant, figure):
    matplotlib.use("agg")
    assert plot.data(plant())[0].figure is pyplot.gcf()
    pyplot.close()
    given = figure.subplots(2)
    assert list(plot.data(plant(), ax=given)) == list(given)
    with pytest.raises(pid.SettingError, match="2 by 1"):
        plot.data(plant(), ax=given[0])


def test_experiments_go_end_to_end_with_a_break(figure):
    data = pid.Data(y=[np.array([1.0, 2.0]), np.array([3.0, 4.0])], dt=10)
    times, values = plot.data(data, ax=figure)[0].lines[0].get_data()
    np.testing.assert_array_equal([times, values], [[0, 10, 15, 20, 30], [1, 2, np.nan, 3, 4]])


def test_a_long_signal_keeps_its_spikes_and_shows_every_sample_when_zoomed(figure):
    y = np.random.default_rng(0).normal(size=2_000_000)
    y[1_234_567] = 50
    (axes,) = plot.data(pid.Data(y=y), ax=figure)
    figure.draw_without_rendering()
    drawn = axes.lines[0].get_ydata()
    assert len(drawn) < 5_000 and (drawn.min(), drawn.max()) == (y.min(), 50)
    axes.set_xlim(1_000, 1_100)
    figure.draw_without_rendering()
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), y[999:1_101])


def test_compare_draws_each_run_with_its_band_and_survives_one_that_diverges(plant, figure):
    train, test = plant(noise=0.1).split(0.5)
    model = pid.ARX(1, 1).fit(train)
    unstable = pid.ARX(1, 1).fit(train, [pid.Fixed({"y(t-1)": 5})])
    (axes,) = plot.compare({"_good": model, "bad": unstable}, test, init=5, level=0.8, ax=figure)
    figure.draw_without_rendering()
    run = model.simulate(test, 5)
    assert labels(axes)[1:] == [f" _good: fit {run.fit[0]:.1f}%", "bad: the run failed", "80% band"]
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), run.y[:, 0])
    outline = axes.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(outline[: len(test)], run.interval(0.8)[0][:, 0])


def test_planned_runs_have_no_measurements_and_get_names_that_differ(exact, figure):
    runs = [exact.simulate(u=np.full(30, level), start="steady") for level in (0.0, 1.0)]
    (axes,) = plot.runs(runs, level=None, ax=figure)
    assert labels(axes) == ["ARX (1)", "ARX (2)"]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), 2)


def test_a_missed_lag_stands_out_of_the_band(plant, figure):
    data = plant(2_000, noise=0.1, echo=0.05)
    lags, values, limit = stems(plot.residuals(pid.ARX(1, 1).fit(data), data, ax=figure)[0, 1])
    assert lags[np.argmax(values)] == 5
    assert values.max() == pytest.approx(0.05 / np.hypot(0.05, 0.1), abs=0.05)
    assert limit == pytest.approx(2.576 / np.sqrt(2_000), rel=0.1)


def test_the_band_holds_its_share_when_errors_and_input_are_both_slow(exact):
    rng, outside = np.random.default_rng(0), []
    for _ in range(40):
        u, e = (np.convolve(rng.normal(size=2_007), np.ones(8), "valid") for _ in range(2))
        y = e.copy()
        for t in range(1, len(y)):
            y[t] += 0.8 * y[t - 1] + 0.4 * u[t - 1]
        _, values, limit = stems(
            plot.residuals(exact, pid.Data(u, y), level=0.8, ax=Figure())[0, 1]
        )
        outside.append(np.mean(np.abs(values) > limit))
    assert np.mean(outside) == pytest.approx(0.2, abs=0.06)  # z / sqrt(N) would give 0.58.


def test_responses_of_a_linear_model_match_their_closed_forms(exact):
    (line, _zero) = plot.step(exact, ax=Figure())[0, 0].lines
    times, values = line.get_data()
    np.testing.assert_allclose(values, 2 * (1 - 0.8 ** (times / 0.5)), atol=1e-9)
    assert 0.98 < values[-1] / 2 < 0.9999

    (gain,), (phase,) = plot.frequency(exact, ax=Figure())
    response = 0.4 / (np.exp(0.5j * gain.lines[0].get_xdata()) - 0.8)
    np.testing.assert_allclose(gain.lines[0].get_ydata(), np.abs(response))
    np.testing.assert_allclose(phase.lines[0].get_ydata(), np.degrees(np.angle(response)))

    u, y = plot.static(exact, ax=Figure())[0, 0].lines[0].get_data()
    np.testing.assert_allclose(y, 2 * u, atol=1e-6)


def test_a_nonlinear_model_steps_up_and_down_differently(plant, figure):
    model = pid.PolynomialNARX(1, 1).fit(plant(bend=0.1, noise=1e-8))
    axes = plot.step(model, at=0, size=1, samples=100, ax=figure)[0, 0]
    assert labels(axes) == ["step up", "step down", "95% band"]
    assert [line.get_ydata()[-1] for line in axes.lines[:2]] == pytest.approx([2.5, 1.5])


def test_an_integrator_ramps_and_has_no_static_curve(plant):
    model = pid.ARX(1, 1).fit(plant(), [pid.Fixed({"y(t-1)": 1, "u(t-1)": 0.5})])
    ramp = plot.step(model, ax=Figure())[0, 0].lines[0].get_ydata()
    np.testing.assert_allclose(ramp, 0.5 * np.arange(len(ramp)), atol=1e-9)
    with pytest.raises(pid.ConvergenceError, match="no steady state"):
        plot.static(model, ax=Figure())


def test_bands_are_as_wide_as_the_scatter_of_fits_to_fresh_data(plant):
    models = [pid.ARX(1, 1).fit(plant(noise=0.2, seed=seed)) for seed in range(60)]
    gains = [model.linearize().gain.item() for model in models]
    for axes, end in (
        (plot.step(models[0], samples=80, ax=Figure())[0, 0], np.max),
        (plot.frequency(models[0], ax=Figure())[0, 0], np.min),
    ):
        x, y = axes.collections[0].get_paths()[0].vertices.T
        assert np.ptp(y[x == end(x)]) == pytest.approx(3.92 * np.std(gains), rel=0.3)

    axes = plot.poles(models[0], ax=Figure())
    assert axes.lines[0].get_xdata() == pytest.approx([models[0].parameters["y(t-1)"]])
    scatter = np.std([model.parameters["y(t-1)"] for model in models])
    assert axes.collections[0].get_offsets()[:, 0].std() == pytest.approx(scatter, rel=0.3)
    assert plot.static(models[0], ax=Figure())[0, 0].collections
    assert not plot.static(models[0], bands=False, ax=Figure())[0, 0].collections


def test_a_band_without_an_end_fills_the_view(plant):
    model = pid.ARX(1, 1).fit(plant(8, noise=2.0, seed=1))
    assert model.step_info().behaviour == "may not settle"
    axes = plot.static(model, ax=Figure())[0, 0]
    y = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (y.min(), y.max()) == axes.get_ylim() and np.isfinite(y).all()


def test_several_channels_get_an_axes_each():
    data = coupled_plant()
    model = pid.ARX(1, 1).fit(data)
    assert plot.residuals(model, data, ax=Figure()).shape == (2, 3)
    assert plot.frequency(model, ax=Figure()).shape == (4, 2)
    grid = plot.step(model, samples=300, ax=Figure())
    finals = [[axes.lines[0].get_ydata()[-1] for axes in row] for row in grid]
    np.testing.assert_allclose(finals, model.linearize().gain, rtol=1e-6)


def test_the_chosen_weight_is_at_the_bottom_of_the_penalty_curve(plant, figure):
    data = plant(80, noise=0.1)
    model = pid.FIR(nb=20).fit(data, [pid.StaticGain(2.0), pid.Ridge()])
    weights, fpecr = plot.penalty(model, data, ax=figure).lines[0].get_data()
    assert weights[np.argmin(fpecr)] == pytest.approx(model.report.weights[0])
    heavy = pid.FIR(nb=20).fit(data, [pid.StaticGain(2.0), pid.Ridge(weights[-1])])
    assert fpecr[-1] == pytest.approx(heavy.criteria.fpecr)
    with pytest.raises(pid.SettingError, match="has 1 penalties"):
        plot.penalty(model, data, which=1)


def test_a_ranking_runs_from_the_simplest_candidate(plant, figure):
    ranking = pid.rank([pid.ARX(1, n) for n in (6, 1, 5)], plant(noise=0.1, echo=0.2))
    axes = plot.ranking(ranking, ax=figure)
    assert [t.get_text() for t in axes.get_yticklabels()] == [f"ARX(1, {n})" for n in (1, 5, 6)]
    assert axes.lines[0].get_xdata().min() == ranking.candidates[0].score


def test_weights_are_drawn_at_their_samples(plant, figure):
    data = pid.Data.concat([plant(100, 0.1), plant(100, 0.1, seed=1)])
    model = pid.DWO(1, 1, 1, Q=0.1, sigma=0.1, anchor=None).fit(data)
    space, log = plot.weights(model, model.query([0.3, -0.5]), ax=figure)
    assert space.lines[0].get_xydata().tolist() == [[-0.5, 0.3]]
    samples, weights = np.array([s[1] for lines in log.collections for s in lines.get_segments()]).T
    u, y = data.stacked()
    before = samples.astype(int) - 1
    assert weights @ np.c_[y[before], u[before]] == pytest.approx([0.3, -0.5])


def test_names_are_never_taken_for_formulas(plant):
    data = plant(noise=0.1, names=(r"$\nothing$", r"\$ or $^$"))
    model = pid.ARX(1, 1).fit(data)
    for draw, arguments in (plot.compare, ({"$_$": model}, data)), (plot.static, (model,)):
        draw(*arguments, ax=(figure := Figure()))
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg := io.StringIO(), format="svg")
        assert r"\$ or $^$" in svg.getvalue()
    assert r">$\nothing$<" in svg.getvalue()

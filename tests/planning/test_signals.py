import numpy as np
import pytest

import priorid as pid
from priorid.signals import chirp, multisine, prbs, steps

each_signal = pytest.mark.parametrize("signal", [prbs, steps, multisine, chirp])


@each_signal
def test_inputs_fill_their_limits_and_are_uncorrelated(signal):
    low, high = np.array([0.0, -5.0, 100.0]), np.array([1.0, 5.0, 130.0])
    u = signal(1200, low, high, settling_time=30, dt=0.5)
    assert u.shape == (1200, 3)
    np.testing.assert_allclose([u.min(axis=0), u.max(axis=0)], [low, high], atol=1e-9)
    assert np.abs(np.corrcoef(u.T) - np.eye(3)).max() < 0.1


@each_signal
def test_a_rate_limit_holds(signal):
    u = signal(500, 0, [1, 10], 40, du_max=[0.05, 0.2])
    assert (np.abs(np.diff(u, axis=0)).max(axis=0) <= np.array([0.05, 0.2]) + 1e-12).all()
    assert (np.ptp(u, axis=0) > 0.1).all()


def test_a_prbs_has_the_autocorrelation_of_a_maximum_length_sequence():
    u = prbs(63 * 10, -1, 1, settling_time=60)[:, 0]
    assert [u @ np.roll(u, 10 * k) / 10 for k in range(63)] == [63] + [-1] * 62
    twice = np.tile(u, 2)
    assert np.diff(np.flatnonzero(np.diff(twice))).max() == 60


def test_levels_come_equally_often():
    u = steps(5000, 0, 4, 20, levels=5)[:, 0]
    counts = np.bincount(u[np.flatnonzero(np.diff(u, prepend=-1))].astype(int))
    assert len(counts) == 5 and np.ptp(counts) <= 1
    assert set(prbs(1000, 0, 3, 30, levels=4).ravel()) == {0, 1, 2, 3}


def test_a_multisine_is_flat_in_its_band_with_a_low_crest_factor():
    u = multisine(1000, -1, 1, 50, dt=2.0, band=(0.01, 0.2))[:, 0]
    sizes, frequencies = np.abs(np.fft.rfft(u - u.mean())), 2 * np.pi * np.fft.rfftfreq(1000, 2.0)
    inside = (frequencies >= 0.01) & (frequencies <= 0.2)
    assert np.ptp(sizes[inside]) < 1e-9 > sizes[~inside].max()
    assert 1 / u.std() < 1.5  # Schroeder's phases give about 1.7, and random ones 3.


def test_a_chirp_sweeps_its_band():
    crossings = np.flatnonzero(np.diff(np.sign(chirp(20_000, -1, 1, 1, band=(0.05, 0.5))[1:, 0])))
    rates = np.pi / np.diff(crossings)
    assert [rates[:2].mean(), rates[-20:].mean()] == pytest.approx([0.05, 0.5], rel=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prbs(100, 1, 0, 10), "u_min < u_max"),
        (lambda: prbs(100, [0, 0], [1, 1, 1], 10), "one for each input"),
        (lambda: steps(100, 0, np.inf, 10), "finite"),
        (lambda: steps(100, 0, 1, 0), "settling_time"),
        (lambda: steps(100, 0, 1, 10, du_max=0), "cannot move"),
        (lambda: prbs(5, 0, 1, 10), "at least 7"),
        (lambda: prbs(10**9, 0, 1, 10), "limit"),
        (lambda: multisine(50, 0, [1] * 4, 100), "harmonics"),
        (lambda: chirp(100, 0, 1, 10, band=(1, 4)), "pi / dt"),
        (lambda: chirp(20, 0, 1, 1000), "one cycle"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(pid.SettingError, match=message):
        call()

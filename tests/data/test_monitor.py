"""Lines that a device prints, as serial monitors save them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from priorid import DataError, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
U, Y = np.arange(12) // 4, 20 + np.arange(12) / 4
MESSAGES = {0: "Booting...", 3: "Heater on, waiting 5 s", 7: "Warning: low battery"}


def printed(form, prefix=""):
    lines = []
    for row, (u, y) in enumerate(zip(U, Y, strict=True)):
        texts = [MESSAGES[row]] if row in MESSAGES else []
        texts += form.format(u=u, y=y).split("\n")
        lines += [prefix.format(f"12:00:{0.123 + row / 2:06.3f}") + text for text in texts]
    return "\r\n".join(lines) + "\r\n"


@pytest.mark.parametrize("prefix", ["", "{} -> ", "[2024-01-31 {}] ", "{} "])
@pytest.mark.parametrize(
    "form",
    [
        "u:{u},y:{y}",
        "u: {u} y: {y}",
        "u = {u}%\ty = {y} °C",
        "u: {u} V y: {y} °C",
        "u: {u} | mode: AUTO | y: {y}",
        "u: {u}\ny: {y}",
        ">u:{u}\n>y:{y}",
        "\x1b[32mu={u}; y={y};\x1b[0m",
        '{{"u": {u}, "y": {y}}}',
    ],
)
def test_named_values_among_messages(saved, form, prefix):
    data = read(saved(printed(form, prefix)))
    assert_array_equal(np.c_[data.u, data.y], np.c_[U, Y])
    assert data.dt == (0.5 if prefix else None)
    assert "no samples: 3, such as line 1, " in data.notes[0]


@pytest.mark.parametrize("prefix", ["{} -> ", "[{}] "])
@pytest.mark.parametrize("form", ["{u},{y}", "{u}, {y}", "{u} {y}", "{u}\t{y}", "{u};{y}"])
def test_stamped_numbers_among_messages(saved, form, prefix):
    data = read(saved(printed(form, prefix)), 2, 3)
    assert_array_equal(np.c_[data.u, data.y], np.c_[U, Y])
    assert data.dt == 0.5


@pytest.mark.parametrize("header", ["time,u,y\n", "u,y\n", "12:00:00.000 -> u,y\n"])
def test_a_header_names_stamped_numbers(saved, header):
    assert_array_equal(read(saved(header + printed("{u},{y}", "{} -> "))).y[:, 0], Y)


def test_lines_that_are_cut_off_give_no_false_values(saved):
    data = read(saved(".25\r\n" + printed("y: {y}, u: {u}") + "y: 2"))
    assert_array_equal(data.y[:, 0], Y)
    data = read(saved("11:59:59.623 -> 25\n" + printed("{u},{y}", "{} -> ")), 2, 3)
    assert_array_equal(data.u[:, 0], U)


def test_a_lost_line_does_not_shift_the_later_ones(saved):
    data = read(saved(printed("u: {u}\ny: {y}").replace("u: 1\r\n", "", 1)))
    assert_array_equal(np.c_[data.u, data.y], np.c_[np.where(np.arange(12) == 4, np.nan, U), Y])


@pytest.mark.parametrize("channels", [2, 100])
def test_settings_above_a_table_are_no_samples(saved, channels):
    data = read(saved("Gain: 2\nOffset: 3\n" * channels + "u,y\n" + "1,2\n3,4\n" * (channels // 2)))
    assert_array_equal(data.y[:, 0], [2, 4] * (channels // 2))


def test_broken_json_names_its_line(saved):
    with pytest.raises(DataError, match="Line 3 holds .* expected a JSON object"):
        read(saved('{"y": 1}\n{"y": 2}\n{"y": 3\n{"y": 4}\n'))

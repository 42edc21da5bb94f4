"""What a message advises, works."""

import numpy as np
import pandas as pd
import pytest

from priorid import DataError, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(times, heading="time"):
    return f"{heading},u,y\n" + "".join(f"{t},1,{row}\n" for row, t in enumerate(times))


def tags(u, y, heading="time"):
    rows = [
        *(f"u,{t},{row}" for row, t in enumerate(u)),
        *(f"y,{t},{row}" for row, t in enumerate(y)),
    ]
    return "\n".join([f"tag,{heading},value", *rows])


UNEVEN = np.arange(20) ** 2
COUNTED = {"time": "none", "dt": 1}
STAMPS = pd.date_range("2024-01-31", periods=20, freq="s")

# A file, what was given, and for each advice the words of the message and what they ask for.
CASES = {
    "uneven": (
        table(map("{},{}".format, UNEVEN, range(20)), "time,count"),
        {},
        {"resample=STEP": {"resample": 19}, "time= ": {"time": "count"}, "'none'": COUNTED},
    ),
    "coarse": (
        table(np.arange(20) // 2),
        {"resample": 0.5},
        {"as long as that of the times": {"resample": 1}, "'none'": COUNTED | {"resample": None}},
    ),
    "coarse tags": (
        tags(np.arange(20) // 2, np.arange(20) // 2),
        {},
        {"resample=": {"resample": 1}, "'none'": COUNTED},
    ),
    "tags apart": (tags(range(20), range(100, 120)), {}, {"'none'": COUNTED}),
    "tags without times": (tags(range(20), range(20), "when"), {}, {"time=": {"time": "when"}}),
    "two units": (
        "t1 [h],u,t2,y\n" + "".join(f"{t},1,{100 + t},{t}\n" for t in range(20)),
        {},
        {"time=": {"time": "t2"}},
    ),
    "no time": (table([0, "", *range(2, 20)]), {}, {"time='none'": {"time": "none"}}),
    "no stamp": (table([*STAMPS[:9], "9 a.m.", *STAMPS[10:]]), {}, {"'none'": {"time": "none"}}),
    "words for times": (table(f"T+{t}" for t in range(20)), {}, {"'none'": {"time": "none"}}),
    "frames": (table(f"00:00:00:{t:02}" for t in range(20)), {}, {"'none'": COUNTED}),
    "day or month": (
        table(f"{day:02}/01/2024" for day in range(1, 12)),
        {},
        {"date_order=": {"date_order": "dmy"}},
    ),
    "day or month of tags": (
        tags(*[[f"{day:02}/01/2024" for day in days] for days in ([1, 5], range(1, 12))]),
        {},
        {"date_order=": {"date_order": "dmy"}},
    ),
    "other rate": (
        table(STAMPS),
        {"dt": 0.5},
        {
            "Leave dt out": {"dt": None},
            "resample=": {"dt": None, "resample": 0.5},
            "time='none'": {"time": "none"},
        },
    ),
    "marker": (table(range(20)).replace(",1,3", ",ERR,3"), {}, {"missing=": {"missing": "ERR"}}),
    "marker of a tag": (
        tags(range(20), range(20)).replace("y,3,3", "y,3,ERR"),
        {},
        {"missing=": {"missing": "ERR"}},
    ),
    "infinite": (
        table(range(20)).replace(",1,3", ",-inf,3"),
        {},
        {"missing='-inf'": {"missing": "-inf"}},
    ),
    "mark": ("u\ty\n" + "1,200\t0\n990\t1\n" * 9, {}, {"decimal=": {"decimal": "."}}),
    "encoding": (
        table(range(20), "時間、").encode("shift_jis"),
        {},
        {"encoding=": {"encoding": "shift_jis"}},
    ),
    "no names": (table(range(20)).partition("\n")[2], {}, {"numbers": {"inputs": 2, "outputs": 3}}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_keyword_that_is_advised_reads_the_file(saved, case):
    text, given, remedies = CASES[case]
    with pytest.raises(DataError) as refusal:
        read(saved(text), **given)
    for words, remedy in remedies.items():
        assert words in str(refusal.value)
        y = read(saved(text), **given | remedy).y
        assert len(y) >= 10 and y[-1] > y[0]


SHUFFLED = np.random.default_rng(0).permutation(20)
AUTUMN = pd.date_range("2024-10-27", periods=20, freq="30min", tz="Europe/Oslo")


@pytest.mark.parametrize(
    ("text", "given", "words", "mended"),
    [
        (table(SHUFFLED), {"resample": 1}, "Sort the rows", table(range(20))),
        (tags([0, 5], SHUFFLED), {}, "Sort the rows", tags([0, 5], range(20))),
        (
            tags(AUTUMN.tz_localize(None)[:2], AUTUMN.tz_localize(None)),
            {},
            "in UTC",
            tags(AUTUMN.tz_convert("UTC")[:2], AUTUMN.tz_convert("UTC")),
        ),
        (tags([30, 31], range(20)), {}, "earlier start", tags([-5, 30, 31], range(20))),
        ("u y\n1 0\n3\n" + "1 2\n" * 18, {}, "Write NaN", "u y\n1 0\n3 NaN\n" + "1 2\n" * 18),
        ('[{"y": 1}, {"y": 2}]', {}, "an object on each line", '{"y": 1}\n' * 20),
    ],
    ids=["shuffled", "shuffled tag", "summer time", "late input", "short line", "JSON"],
)
def test_each_change_that_is_advised_makes_the_file_readable(saved, text, given, words, mended):
    with pytest.raises(DataError, match=words):
        read(saved(text), **given)
    assert len(read(saved(mended), **given).y) == 20


def test_notes_advise_what_works_too(saved):
    text = table(UNEVEN + 5, "T").replace(",1,3\n", ",1,-9999\n")
    notes = " ".join(read(saved(text)).notes)
    assert "give time=" in notes and "give missing=-9999" in notes
    data = read(saved(text), time="T", resample=19, missing=-9999)
    assert data.dt == 19 and data.y.min() > -1

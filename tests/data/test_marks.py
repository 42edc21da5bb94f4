import numpy as np
import pytest

import priorid as pid


def counting(*lengths):
    """Experiments whose every channel holds the number of its sample."""
    parts = np.split(np.arange(float(sum(lengths))), np.cumsum(lengths)[:-1])
    return pid.Data(parts, parts, 2.0, r=parts, units={"y": "m"})


def spans(data):
    return [(part.y[0, 0], part.y[-1, 0] + 1) for part in data.experiments]


def test_stretches_become_experiments_and_never_cross_a_join():
    train, test = pid.Marks(test=[(40, 70)], bad=[(10, 20), (60, 65)]).split(counting(50, 50))
    assert spans(train) == [(0, 10), (20, 40), (70, 100)]
    assert spans(test) == [(40, 50), (50, 60), (65, 70)]
    assert (train.dt, train.units["y"], test.experiments[2].r[0, 0]) == (2, "m", 65)
    train, test = pid.Marks(fit=[(5, 30)]).split(counting(100))
    assert spans(train) == [(5, 30)] and test is None


def test_marking_is_like_painting_an_array():
    rng, marks, painted = np.random.default_rng(0), pid.Marks(), np.full(60, None)
    for _ in range(200):
        kind, (start, stop) = rng.choice(["fit", "test", "bad", None]), sorted(rng.choice(61, 2, 0))
        marks, painted[start:stop] = marks.marked(kind, start, stop), kind
        for own in "fit", "test", "bad":
            edges = np.flatnonzero(np.diff(painted == own, prepend=False, append=False))
            assert np.ravel(getattr(marks, own)).tolist() == edges.tolist()


def test_marks_move_with_their_stretch():
    marks = pid.Marks(test=[(80, 140)], bad=[(10, 20)])
    assert marks.moved([((100, 300), (0, 100))]) == pid.Marks(test=[(0, 20)])


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"test": (10, 20)}, "expected a list of"),
        ({"bad": [(20, 10)]}, "at least 21"),
        ({"fit": [(0.5, 10)]}, "whole number"),
        ({"test": [(50, 200)]}, "count samples, not time"),
        ({"test": [(0, 50)], "bad": [(50, 100)]}, "Leave some to fit"),
    ],
)
def test_bad_marks_are_refused(marks, message):
    with pytest.raises(pid.PrioridError, match=message):
        pid.Marks(**marks).split(counting(100))

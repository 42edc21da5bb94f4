"""The one data object that every estimator, model and plot takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, frozen
from priorid.checks import at_most, nonnegative, probability, whole_number
from priorid.data import preparing
from priorid.data.signals import (
    Names,
    as_experiments,
    as_matrix,
    as_names,
    as_units,
    channel_order,
    picked,
)
from priorid.errors import DataError, SettingError

# Time stamps are rounded and jitter, so two logs of one plant never agree exactly.
SAMPLE_TIME_TOLERANCE = 1e-2
_MOST_UNNAMED = 50


class Experiment(NamedTuple):
    """The inputs, outputs and set points of one experiment, with a row for each sample."""

    u: Matrix
    y: Matrix
    r: Matrix

    def rows(self, rows: slice) -> "Experiment":
        """A range of its rows."""
        return Experiment(*(signal[rows] for signal in self))


class Data:
    """Inputs and outputs of a plant, from one or several experiments.

    It never changes: every method returns a new one. ``len(data)`` counts the samples, and
    ``data[a:b]`` takes a range of rows.

    Parameters
    ----------
    u, y : array_like, DataFrame or dict, (N,) or (N, channels)
        The inputs and outputs, or lists of them for several experiments. NaN marks a missing value.
        Leave ``u`` out for a time series, and ``y`` for inputs that are only planned.
    dt : float, optional
        The sample time, if it is known.
    inputs, outputs : str or list of str, optional
        Channel names. By default those of the columns, or ``u``, ``y``, ``u1``, ``u2``, ...
    r : array_like, DataFrame or dict, optional
        The set points of a controller that was in the loop. They are never channels of a model.
    setpoints : str or list of str, optional
        Their names.
    units : dict of str to str, optional
        The unit of each channel that has one. Units are labels: nothing is converted.

    Examples
    --------
    >>> data = pid.Data({"valve": [40, 45, 45]}, {"level": [1.0, 1.0, 1.2]}, dt=2)
    >>> data
    Data(3 samples, inputs=['valve'], outputs=['level'], dt=2)
    >>> data.y.shape
    (3, 1)
    """

    __slots__ = ("_dt", "_inputs", "_notes", "_outputs", "_setpoints", "_signals", "_units")

    def __init__(
        self,
        u: Any = None,
        y: Any = None,
        dt: float | None = None,
        *,
        inputs: Names = None,
        outputs: Names = None,
        r: Any = None,
        setpoints: Names = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        if u is None and y is None:
            raise DataError("Data needs inputs u, outputs y, or both.")
        us, self._inputs = ([], ()) if u is None else as_experiments(u, "u", inputs)
        ys, self._outputs = ([], ()) if y is None else as_experiments(y, "y", outputs)
        rs, self._setpoints = ([], ()) if r is None else as_experiments(r, "r", setpoints)
        us = us or [np.empty((len(part), 0)) for part in ys]
        ys, rs = (parts or [np.empty((len(part), 0)) for part in us] for parts in (ys, rs))
        _require_alike(us, ys, "y")
        _require_alike(us, rs, "r")
        self._signals = tuple(map(Experiment, us, ys, rs))
        self._notes: tuple[str, ...] = ()
        self._dt = None if dt is None else nonnegative("The sample time dt", dt, zero=False)

        rows, width = len(us[0]), min(filter(None, (us[0].shape[1], ys[0].shape[1])), default=0)
        if inputs is None and outputs is None and width > max(_MOST_UNNAMED, 5 * rows):
            raise DataError(
                f"There are {rows} samples of {width:,} channels. Each sample needs a row, so "
                "transpose the arrays. If that shape is meant, give inputs= or outputs=."
            )
        names = self._inputs + self._outputs + self._setpoints
        if len(set(names)) < len(names):
            raise DataError(f"The channels are named {names}; each needs a name of its own.")
        self._units = as_units(units or {}, names)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        inputs: Names = None,
        outputs: Names = None,
        dt: float | None = None,
        *,
        setpoints: Names = None,
        units: Mapping[str, str] | None = None,
    ) -> "Data":
        """Take the named columns of a table.

        Parameters
        ----------
        frame : DataFrame or dict, or a list of these
            One table for each experiment.
        inputs, outputs : str or list of str
            The columns' names.
        dt : float, optional
            The sample time.
        setpoints : str or list of str, optional
            The columns that hold set points.
        units : dict of str to str, optional
            The unit of each channel that has one.

        Returns
        -------
        Data
            The channels, in the order given.

        Examples
        --------
        >>> pid.Data.from_frame({"valve": [40, 45], "level": [1.0, 1.2]}, "valve", "level")
        Data(2 samples, inputs=['valve'], outputs=['level'])
        """
        frames = list(frame) if isinstance(frame, list | tuple) else [frame]

        def pick(names: Names) -> list[Any] | None:
            if names is None or not (wanted := as_names(names)):
                return None
            return [picked(part, wanted) for part in frames]

        u, y, r = map(pick, (inputs, outputs, setpoints))
        return cls(u, y, dt, inputs=inputs, outputs=outputs, r=r, setpoints=setpoints, units=units)

    @classmethod
    def concat(cls, parts: Iterable["Data"]) -> "Data":
        """Join data sets, each experiment staying one of its own.

        Parameters
        ----------
        parts : iterable of Data
            Channels are matched by name. A set point is kept if every part has it.

        Returns
        -------
        Data
            All the experiments.

        Examples
        --------
        >>> pid.Data.concat([pid.Data([1, 2], [3, 4]), pid.Data([5, 6], [7, 8])])
        Data(4 samples in 2 experiments, inputs=['u'], outputs=['y'])
        """
        parts = [parts] if isinstance(parts, Data) else [*map(require_data, parts)]
        if not parts:
            raise DataError("There are no experiments to join.")
        dt = next((part.dt for part in parts if part.dt is not None), None)
        matched = [part.matched(parts[0].inputs, parts[0].outputs, dt) for part in parts]
        shared = [name for name in parts[0].setpoints if all(name in p.setpoints for p in parts)]
        joined = parts[0]._with(
            each._replace(r=frozen(each.r[:, [*map(part.setpoints.index, shared)]]))
            for part in matched
            for each in part._signals
        )
        joined._dt, joined._setpoints = dt, tuple(shared)
        notes = [note for part in parts for note in part._notes]
        joined._units = {}
        for name in joined._inputs + joined._outputs + joined._setpoints:
            units = sorted({part._units[name] for part in matched if name in part._units})
            if len(units) == 1:
                joined._units[name] = units[0]
            elif units:
                notes.append(f"{name!r} has the units {units}, and was joined without converting.")
        return joined.noted(dict.fromkeys(notes))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the input channels."""
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the output channels."""
        return self._outputs

    @property
    def setpoints(self) -> tuple[str, ...]:
        """The names of the logged set points, if there are any."""
        return self._setpoints

    @property
    def units(self) -> Mapping[str, str]:
        """The unit of each channel and set point, where it is known."""
        return MappingProxyType(self._units)

    @property
    def dt(self) -> float | None:
        """The sample time, or None if it is not known."""
        return self._dt

    @property
    def notes(self) -> tuple[str, ...]:
        """What had to be mended or left out when the data was read."""
        return self._notes

    @property
    def u(self) -> Matrix:
        """The inputs of a single experiment, (N, inputs)."""
        return self._only().u

    @property
    def y(self) -> Matrix:
        """The outputs of a single experiment, (N, outputs)."""
        return self._only().y

    @property
    def r(self) -> Matrix:
        """The set points of a single experiment, (N, set points)."""
        return self._only().r

    @property
    def experiments(self) -> tuple["Data", ...]:
        """Each experiment as a data set of its own."""
        return tuple(self._with([each]) for each in self._signals)

    def __len__(self) -> int:
        """The number of samples in all experiments together."""
        return sum(len(each.u) for each in self._signals)

    def __getitem__(self, rows: slice) -> "Data":
        """A range of rows of a single experiment."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError(f"Data takes a range of rows such as [100:200], not {rows!r}.")
        if not len((part := self._only().rows(rows)).u):
            raise DataError(f"Rows {rows.start}:{rows.stop} of {len(self)} leave no samples.")
        return self._with([part])

    def split(self, fraction: float = 0.7) -> tuple["Data", "Data"]:
        """Split each experiment in two, as for training and testing.

        Parameters
        ----------
        fraction : float or int, default 0.7
            The share of rows in the first part. An int counts rows.

        Returns
        -------
        first : Data
            The start of each experiment.
        rest : Data
            What follows it.

        Examples
        --------
        >>> [len(part) for part in pid.Data(y=np.arange(10)).split(0.7)]
        [7, 3]
        """
        if not isinstance(fraction, Integral):
            probability("The fraction to split at", fraction)
        heads, tails = [], []
        for each in self._signals:
            rows = len(each.u)
            cut = int(fraction) if isinstance(fraction, Integral) else round(fraction * rows)
            if not 0 < cut < rows:
                raise DataError(f"Splitting {rows} rows at {fraction} leaves one part empty.")
            heads.append(each.rows(slice(cut)))
            tails.append(each.rows(slice(cut, None)))
        return self._with(heads), self._with(tails)

    def split_at_gaps(self, min_rows: int = 1, *, outputs: bool = True) -> "Data":
        """Make an experiment of each stretch that has no missing value.

        Parameters
        ----------
        min_rows : int, default 1
            Shorter stretches are left out.
        outputs : bool, default True
            Whether a missing output ends a stretch, as a missing input does.

        Returns
        -------
        Data
            The stretches.

        Examples
        --------
        >>> pid.Data(y=[1, 2, np.nan, 4, 5]).split_at_gaps()
        Data(4 samples in 2 experiments, inputs=[], outputs=['y'])
        """
        stretches = []
        for each in self._signals:
            missing = np.isnan(each.u).any(axis=1) | (outputs & np.isnan(each.y).any(axis=1))
            stretches += [
                each.rows(slice(a, b)) for a, b in true_runs(~missing) if b - a >= min_rows
            ]
        if not stretches:
            raise DataError(f"Too few rows: no {min_rows} in a row are free of missing values.")
        return self._with(stretches)

    def cut(self, start: int | None = None, stop: int | None = None) -> "Data":
        """Keep a range of samples of each experiment.

        Parameters
        ----------
        start, stop : int, optional
            Counted as in a slice.

        Returns
        -------
        Data
            Samples ``start:stop``.

        Examples
        --------
        >>> pid.Data(y=[1, 2, 3, 4]).cut(1, -1).y.ravel()
        array([2., 3.])
        """
        if not all(end is None or isinstance(end, Integral) for end in (start, stop)):
            raise SettingError(f"Cannot cut to {start!r}:{stop!r}; expected counts of samples.")
        parts = [each.rows(slice(start, stop)) for each in self._signals if len(each.u[start:stop])]
        if not parts:
            raise DataError(f"Cutting {len(self):,} samples to {start}:{stop} leaves none.")
        return self._with(parts)

    def resample(self, dt: float) -> "Data":
        """Change the sample time, with a low-pass filter if the new rate is slower.

        Signals are interpolated linearly, but an input that moves in steps is held.

        Parameters
        ----------
        dt : float
            The new sample time, in the unit of the present one.

        Returns
        -------
        Data
            The resampled signals.

        Examples
        --------
        >>> pid.Data(y=[0, 2, 4], dt=2).resample(1).y.ravel()
        array([0., 1., 2., 3., 4.])
        """
        if self._dt is None:
            raise DataError("Resampling needs the present sample time. Give dt, or decimate.")
        return self._at_step(nonnegative("The sample time", dt, zero=False) / self._dt, float(dt))

    def decimate(self, factor: int) -> "Data":
        """Lower the sample rate by a whole factor, after a low-pass filter against aliasing.

        Parameters
        ----------
        factor : int
            One sample in this many is kept.

        Returns
        -------
        Data
            The slower signals.

        Examples
        --------
        >>> pid.Data(y=np.arange(100), dt=1).decimate(5)
        Data(20 samples, inputs=[], outputs=['y'], dt=5)
        """
        if whole_number("The factor to decimate by", factor, 1) == 1:
            return self
        return self._at_step(factor, self._dt and self._dt * factor)

    def detrend(self, degree: int = 1) -> "Data":
        """Remove a polynomial in time from every signal of each experiment.

        Parameters
        ----------
        degree : int, default 1
            0 removes the mean, and 1 a straight line.

        Returns
        -------
        Data
            What is left.

        Examples
        --------
        >>> pid.Data(y=[1, 2, 6]).detrend(0).y.ravel()
        array([-2., -1.,  3.])
        """
        at_most("The degree of the trend", degree, 10)
        return self._mapped(lambda values: preparing.detrended(values, degree))

    def interpolate(self, longest: int = preparing.LONG_GAP) -> "Data":
        """Draw straight lines through short runs of missing values.

        Parameters
        ----------
        longest : int, default 10
            The most missing samples in a row that are filled.

        Returns
        -------
        Data
            The filled signals.

        Examples
        --------
        >>> pid.Data(y=[1, np.nan, 3]).interpolate().y.ravel()
        array([1., 2., 3.])
        """
        whole_number("The longest hole to fill", longest)
        return self._mapped(lambda values: preparing.interpolated(values, longest))

    def noted(self, notes: Iterable[str]) -> "Data":
        """This data with other notes."""
        data = self._with(self._signals)
        data._notes = tuple(notes)
        return data

    def with_outputs(self, y: ArrayLike) -> "Data":
        """Replace the values of the outputs.

        Parameters
        ----------
        y : array_like, (N, outputs)
            In the rows that :meth:`stacked` gives.

        Returns
        -------
        Data
            The same inputs, names and sample time, with these outputs.

        Examples
        --------
        >>> pid.Data(y=[1, 2]).with_outputs([1, np.nan]).y.ravel()
        array([ 1., nan])
        """
        values, shape = as_matrix(y, "y"), (len(self), len(self._outputs))
        if values.shape != shape:
            raise DataError(f"y has shape {values.shape}; expected {shape}.")
        parts = np.split(values, np.cumsum([len(each.y) for each in self._signals])[:-1])
        return self._with(e._replace(y=part) for e, part in zip(self._signals, parts, strict=True))

    def matched(self, inputs: Sequence[str], outputs: Sequence[str], dt: float | None) -> "Data":
        """This data with the given channels in the given order, if its sample time is ``dt``.

        Channels go by name, or by position where one side has only the default names.
        """
        if dt and self._dt and abs(self._dt - dt) > SAMPLE_TIME_TOLERANCE * dt:
            raise DataError(
                f"The data has sample time {self._dt:g}; expected {dt:g}. Resample it "
                "(--resample), or if only the unit of its times differs, read it with dt= (--dt)."
            )
        if (tuple(inputs), tuple(outputs)) == (self._inputs, self._outputs):
            return self
        u_order = channel_order(inputs, self._inputs, "u", "input")
        y_order = channel_order(outputs, self._outputs, "y", "output")
        data = self._with(
            Experiment(frozen(u[:, u_order]), frozen(y[:, y_order]), r) for u, y, r in self._signals
        )
        data._inputs, data._outputs = tuple(inputs), tuple(outputs)
        old = [*(self._inputs[i] for i in u_order), *(self._outputs[j] for j in y_order)]
        names = zip([*old, *self._setpoints], [*inputs, *outputs, *self._setpoints], strict=True)
        data._units = {new: self._units[name] for name, new in names if name in self._units}
        return data

    def stacked(self) -> tuple[Matrix, Matrix]:
        """Put the rows of all experiments one after another.

        Returns
        -------
        u : ndarray, (N, inputs)
            The inputs.
        y : ndarray, (N, outputs)
            The outputs.

        Examples
        --------
        >>> data = pid.Data.concat([pid.Data([1, 2], [3, 4]), pid.Data([5, 6], [7, 8])])
        >>> data.stacked()[1].ravel()
        array([3., 4., 7., 8.])
        """
        if len(self._signals) == 1:
            return self.u, self.y
        us, ys, _ = zip(*self._signals, strict=True)
        return np.concatenate(us), np.concatenate(ys)

    def __repr__(self) -> str:
        count = len(self._signals)
        size = f"{len(self):,} samples" + (f" in {count} experiments" if count > 1 else "")
        timing = "" if self._dt is None else f", dt={self._dt:g}"
        names = f"inputs={list(self._inputs)}, outputs={list(self._outputs)}"
        names += f", setpoints={list(self._setpoints)}" if self._setpoints else ""
        return f"Data({size}, {names}{timing})"

    def _only(self) -> Experiment:
        if len(self._signals) > 1:
            raise DataError(
                f"This data has {len(self._signals)} experiments; loop over data.experiments."
            )
        return self._signals[0]

    def _at_step(self, step: float, dt: float | None) -> "Data":
        """Resample to every ``step`` samples, which the result calls ``dt``."""
        inputs = len(self._inputs + self._setpoints)
        data = self._mapped(
            lambda values: preparing.resampled(np.arange(float(len(values))), values, step, inputs)
        )
        data._dt = dt
        return data

    def _mapped(self, change: Callable[[Matrix], Matrix]) -> "Data":
        """Apply ``change`` to the inputs, set points and outputs of each experiment, in a row."""
        edges = np.cumsum([len(self._inputs), len(self._setpoints)])
        changed = (np.hsplit(change(np.hstack([u, r, y])), edges) for u, y, r in self._signals)
        return self._with(Experiment(frozen(u), frozen(y), frozen(r)) for u, r, y in changed)

    def _with(self, signals: Iterable[Experiment]) -> "Data":
        data = object.__new__(Data)
        data._signals, data._dt, data._notes = tuple(signals), self._dt, self._notes
        data._inputs, data._outputs, data._setpoints = self._inputs, self._outputs, self._setpoints
        data._units = self._units
        return data


def _require_alike(us: list[Matrix], others: list[Matrix], letter: str) -> None:
    if len(us) != len(others):
        raise DataError(
            f"u has {len(us)} experiments and {letter} has {len(others)}; they must agree."
        )
    for number, (u, other) in enumerate(zip(us, others, strict=True)):
        where = f" in experiment {number}" if len(us) > 1 else ""
        if len(u) != len(other):
            raise DataError(
                f"u has {len(u)} rows and {letter} has {len(other)}{where}; their lengths "
                "must be equal, with one row for each sample."
            )
        if not len(u):
            raise DataError(f"There are no rows{where}.")


def require_data(data: object) -> Data:
    """Refuse anything but a :class:`Data`."""
    if not isinstance(data, Data):
        raise DataError(
            f"Expected a Data, got a {type(data).__name__}. Make one with Data(u=..., y=...), "
            "Data.from_frame(...) or read(...)."
        )
    return data


def true_runs(mask: ArrayLike) -> list[tuple[int, int]]:
    """The start and stop of each unbroken run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))

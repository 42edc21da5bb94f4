"""A named tuple of arrays and numbers, passed to compiled code as one address.

Every routine then has the same signature whatever data it needs, so one compiled loop drives
any model, and a model can hold others (an anchor, the members of an average)::

    class _Line(NamedTuple):
        slope: Vector
        offset: float

    frame = Frame(_Line(slope, 0.5))      # in Python
    line = unpack(address, _Line)         # in a kernel that was given frame.address

A field is an array type of :mod:`priorid.arrays`, ``int``, ``float``, another such named tuple,
or a ``Handle``. Arrays are shared, not copied, unless their dtype or order must change.
"""

import struct
from array import array
from collections.abc import Sequence
from ctypes import c_ssize_t
from functools import cache
from itertools import count
from typing import Annotated, Any, TypeAlias, get_origin, get_type_hints

import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

Handle: TypeAlias = Annotated[Any, "handle"]
"""A field that holds a :class:`Frame` in Python and its address in a kernel."""


class Handles(np.ndarray):
    """The addresses of several frames, for a field of type ``Indices``. Keeps them alive."""

    frames: Sequence["Frame"]

    @classmethod
    def of(cls, frames: Sequence["Frame"]) -> "Handles":
        handles = np.array([frame.address for frame in frames], dtype=np.int64).view(cls)
        handles.frames = frames
        return handles


class Frame:
    """The words that describe ``fields``, after one for the address of a routine.

    The address is valid for as long as this object lives, and in this process only.
    """

    def __init__(self, fields: tuple[Any, ...], routine: int = 0) -> None:
        words = array("q", [routine])
        self.fields: Any = _packed(fields, words)
        self._words, self.address = words, words.buffer_info()[0]

    def __reduce__(self) -> Any:
        raise TypeError("A frame holds addresses, so it cannot be copied or pickled.")


def address_of(values: NDArray[Any]) -> int:
    """``values.ctypes.data``, ten times as fast. It is the first field of NumPy's C struct."""
    return c_ssize_t.from_address(id(values) + object.__basicsize__).value


@cache
def _layout(cls: Any) -> list[Any]:
    """For each field: (dtype, dimensions), ("handle",), int, float or a named tuple's class."""
    hints = get_type_hints(cls, include_extras=True).values()
    return [hint.__metadata__ if get_origin(hint) is Annotated else hint for hint in hints]


def _packed(fields: Any, words: "array[int]") -> Any:
    """Append the words of ``fields``, and return the fields with the arrays that they point to."""
    values = []
    for kind, value in zip(_layout(fields.__class__), fields, strict=True):
        if kind is int:
            words.append(int(value))
        elif kind is float:
            words.frombytes(struct.pack("d", value))
        elif not isinstance(kind, tuple):
            value = _packed(value, words)
        elif len(kind) == 1:
            words.append(0 if value is None else value.address)
        else:
            value = np.asanyarray(value, kind[0], "C")
            if value.ndim != kind[1]:
                raise TypeError(f"Expected {kind[1]} dimensions, not the shape {value.shape}.")
            words.append(address_of(value))
            words.extend(value.shape)
        values.append(value)
    return fields._make(values)


def _numba_type(kind: Any) -> Any:
    if kind is int or kind == ("handle",):
        return types.int64
    if kind is float:
        return types.float64
    if isinstance(kind, tuple):
        return types.Array(getattr(types, kind[0]), kind[1], "C")
    return types.BaseTuple.from_types([_numba_type(field) for field in _layout(kind)], kind)


@intrinsic
def unpack(_typing_context: Any, address: Any, cls: Any) -> Any:
    """In a kernel: the named tuple of class ``cls`` that the frame at ``address`` describes."""
    result = _numba_type(cls.instance_class)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = context.get_value_type(types.int64)
        words = builder.inttoptr(arguments[0], word.as_pointer())
        positions = count(1)

        def next_word() -> Any:
            return builder.load(builder.gep(words, [word(next(positions))]))

        def read(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read(field) for field in kind])
            if not isinstance(kind, types.Array):
                return builder.bitcast(next_word(), context.get_value_type(kind))
            view = context.make_array(kind)(context, builder)
            data = builder.inttoptr(next_word(), view.data.type)
            shape = [next_word() for _ in range(kind.ndim)]
            strides = [word(kind.dtype.bitwidth // 8)]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            populate_array(view, data, shape, strides, strides[-1], meminfo=None)
            return view._getvalue()

        return read(result)

    return result(types.int64, cls), generate

"""Explicit SIMD for kernels: 64 bytes of floats as one value.

The DWO solver's loops are a few dozen elements long, with a length known only at run time, where
LLVM's own vectoriser spends more on set-up than on work. LLVM splits these values into whatever
registers the processor has.

``+``, ``-``, ``*``, ``min`` and ``max`` work lane by lane, and repeat a number over the lanes.
``a > b`` is an integer with one bit for each lane, which is also set where either is NaN.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from priorid.arrays import Indices
from priorid.compiled.jit import inlined

_BYTES = 64
_INDEX = ir.IntType(32)


def lane_array(blocks: int, rows: int, dtype: type) -> NDArray[Any]:
    """Zeros of shape (blocks, rows, lanes), aligned to cache lines. Unused blocks cost nothing."""
    size = blocks * rows * _BYTES
    memory = np.zeros(size + _BYTES, dtype=np.uint8)
    aligned = memory[-memory.ctypes.data % _BYTES :][:size]
    return aligned.view(dtype).reshape(blocks, rows, _BYTES // np.dtype(dtype).itemsize)


class Lanes(types.Type):
    """The Numba type of 8 doubles or 16 singles."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, rows: int) -> Any:
    """The address of some lanes. Under bounds checks, so many ``rows`` of them must fit."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    length = builder.extract_value(array.shape, 1)
    offset = builder.add(builder.mul(arguments[1], length), arguments[2])
    if kind.ndim == 3:  # Numba's own indexing would not know the last length until run time.
        offset = builder.mul(offset, offset.type(Lanes(kind.dtype).count))
    if context.enable_boundscheck:
        height = builder.extract_value(array.shape, 0)
        cgutils.do_boundscheck(context, builder, arguments[1], height)
        if rows:
            end = builder.add(offset, offset.type(rows * Lanes(kind.dtype).count - 1))
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = builder.gep(array.data, [offset], inbounds=True)
    return builder.bitcast(pointer, context.get_value_type(Lanes(kind.dtype)).as_pointer())


def _shuffled(builder: Any, value: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(value, value, order)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(context.get_value_type(lanes)(None), number, _INDEX(0))
    return _shuffled(builder, first, [0] * lanes.count)


@intrinsic
def load(_context: Any, array: Any, block: Any, row: Any) -> Any:
    """``matrix[i, j : j + lanes]``, or ``array[block, row, :]``.

    An array with three axes must have the shape of a :func:`lane_array`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = int(array.ndim == 3)  # A load may run past a matrix, into padding that follows it.
        return builder.load(_pointer(context, builder, signature, arguments, rows), align=4)

    return Lanes(array.dtype)(array, types.intp, types.intp), generate


@intrinsic
def store(_context: Any, array: Any, block: Any, row: Any, value: Any) -> Any:
    """Write ``value`` where :func:`load` reads. A tuple of values goes to consecutive rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(value, types.BaseTuple):
            rows = cgutils.unpack_tuple(builder, arguments[3])
        else:
            rows = [_as_lanes(context, builder, arguments[3], value, Lanes(array.dtype))]
        pointer = _pointer(context, builder, signature, arguments, len(rows))
        for offset, lanes in enumerate(rows):
            builder.store(lanes, builder.gep(pointer, [_INDEX(offset)]), align=4)

    return types.void(array, types.intp, types.intp, value), generate


@intrinsic
def full(_context: Any, number: Any) -> Any:
    """A float32 or float64 in every lane."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], number, Lanes(number))

    return Lanes(number)(number), generate


@intrinsic
def keep(_context: Any, bits: Any, value: Any) -> Any:
    """``value`` in the lanes whose bit is set, and zero in the others."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        narrow = builder.trunc(arguments[0], ir.IntType(value.count))
        chosen = builder.bitcast(narrow, ir.VectorType(ir.IntType(1), value.count))
        return builder.select(chosen, arguments[1], arguments[1].type(None))

    return value(types.int64, value), generate


@intrinsic
def total(_context: Any, value: Any) -> Any:
    """The sum of the lanes, as a float64."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (half := sums.type.count // 2) > 0:
            halves = (_shuffled(builder, sums, [*range(at, at + half)]) for at in (0, half))
            sums = builder.fadd(*halves)
        result = builder.extract_element(sums, _INDEX(0))
        return context.cast(builder, result, value.dtype, types.float64)

    return types.float64(value), generate


def _halves(builder: Any, a: Any, b: Any, run: int) -> tuple[Any, Any]:
    """Swap the odd runs of ``a`` with the even runs of ``b``: one stage of a transposition."""
    count = a.type.count
    even = [lane + (count - run) * (lane // run % 2) for lane in range(count)]
    orders = (ir.Constant(ir.VectorType(_INDEX, count), [k + up for k in even]) for up in (0, run))
    first, second = (builder.shuffle_vector(a, b, order) for order in orders)
    return first, second


@intrinsic
def transposed(_context: Any, rows: Any) -> Any:
    """The columns of a tuple of 8 x 8 doubles."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        for run in (1, 2, 4):
            for i in (i for i in range(8) if not i & run):
                values[i], values[i + run] = _halves(builder, values[i], values[i + run], run)
        return context.make_tuple(builder, rows, values)

    return rows(rows), generate


@intrinsic
def totals(_context: Any, rows: Any) -> Any:
    """The :func:`total` of each of a tuple of 8 x 8 doubles, in one value."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        for run in (1, 2, 4):
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [builder.fadd(*_halves(builder, a, b, run)) for a, b in pairs]
        return values[0]

    return rows.dtype(rows), generate


@intrinsic
def lane(_context: Any, value: Any, index: Any) -> Any:
    """The number in one lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return value.dtype(value, types.intp), generate


@intrinsic
def lowest_bit(_context: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set, or 64."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_context: Any, bits: Any) -> Any:
    """How many bits are set."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@inlined
def list_bits(numbers: Indices, count: int, first: int, bits: int) -> int:
    """Append ``first`` plus the position of each set bit to the ``count`` numbers so far.

    Returns the new count. Up to eight entries beyond it are overwritten: a loop that stopped at
    the last bit would end on a branch that no processor can predict.
    """
    stop = count + count_bits(bits)
    while True:
        rest = numbers[count:]
        for k in range(8):
            rest[k] = first + lowest_bit(bits)
            bits &= bits - 1
        if not bits:
            return stop
        count += 8


def _define(function: Any, emit: Any, result: Any = None) -> None:
    """Teach Numba ``function(lanes, lanes or number)``."""

    @type_callable(function)
    def _type(_context: Any) -> Any:
        def typer(left: Any, right: Any = None) -> Any:
            if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
                return result or left
            return None

        return typer

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _as_lanes(context, builder, arguments[1], signature.args[1], signature.args[0])
        return emit(builder, arguments[0], right)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered(">", left, right), ir.IntType(left.type.count))
    return builder.zext(bits, ir.IntType(64))


_FUSED = ("contract",)
for _add in (operator.add, operator.iadd):
    _define(_add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_define(operator.gt, _greater, types.int64)

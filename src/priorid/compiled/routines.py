"""Compiled functions that are called by address, with one of three fixed signatures.

``map(frame, x, y, jacobian)``
    Write y = f(x). Unless ``jacobian`` is empty, fill all of it with dy/dx, and with
    dy/dtheta in any further columns.
``step(frame, state, u, y, jacobian)``
    Write y(t) and advance ``state`` in place. Unless ``jacobian`` is empty, fill all of it with
    d(next state, y) / d(state, u), and with d(next state, y) / dtheta in any further columns.
``correct(frame, state, predicted, measured)``
    Update the state that ``step`` has just returned with the measured y(t). A NaN in
    ``measured`` means that this channel was not measured.

Each returns a status. ``routine.bind(fields)`` gives the frame to call it through.
"""

import ctypes
from collections.abc import Callable, Generator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled.cache import cached_on_disk
from priorid.compiled.frames import Frame, Handle, unpack
from priorid.compiled.jit import OPTIONS
from priorid.compiled.pipeline import Compiler
from priorid.compiled.status import OK, defer

_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]
_MAP = (types.int64, _VECTOR, _VECTOR, _MATRIX)
_STEP = (types.int64, _VECTOR, _VECTOR, _VECTOR, _MATRIX)
_CORRECT = (types.int64, _VECTOR, _VECTOR, _VECTOR)


class Routine:
    """A function with a fixed signature, compiled when it is first bound."""

    def __init__(self, arguments: tuple[Any, ...], function: Callable[..., int]) -> None:
        declare = partial(
            CFunc, sig=(arguments, types.int64), locals={}, options=OPTIONS, pipeline_class=Compiler
        )
        self._function = cached_on_disk(declare, function)

    @cached_property
    def _address(self) -> int:
        self._function.compile()
        return self._function.address

    def bind(self, fields: tuple[Any, ...]) -> Frame:
        """A frame through which kernels call this routine on ``fields``."""
        return Frame(fields, self._address)


map_routine = partial(Routine, _MAP)
step_routine = partial(Routine, _STEP)
correct_routine = partial(Routine, _CORRECT)


def _call_by_address(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    word = context.get_value_type(types.int64)
    function = ir.FunctionType(word, [argument.type for argument in arguments])
    address = builder.load(builder.inttoptr(arguments[0], word.as_pointer()))
    return builder.call(builder.inttoptr(address, function.as_pointer()), arguments)


@intrinsic
def call_map(_context: Any, frame: Any, x: Any, y: Any, jacobian: Any) -> Any:
    """In a kernel: call the map bound to the frame at this address."""
    return types.int64(*_MAP), _call_by_address


@intrinsic
def call_step(_context: Any, frame: Any, state: Any, u: Any, y: Any, jacobian: Any) -> Any:
    """In a kernel: call the step bound to the frame at this address."""
    return types.int64(*_STEP), _call_by_address


@intrinsic
def call_correct(_context: Any, frame: Any, state: Any, predicted: Any, measured: Any) -> Any:
    """In a kernel: call the correction bound to the frame at this address."""
    return types.int64(*_CORRECT), _call_by_address


@intrinsic
def _call_python(_context: Any, callback: Any) -> Any:
    return types.int64(types.int64), _call_by_address


class _Callback:
    """A Python function that kernels can call, laid out like a frame with no fields."""

    def __init__(self, function: Callable[[int], int]) -> None:
        self._function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(function)
        self.address = ctypes.addressof(self._function)


class _PythonMap(NamedTuple):
    callback: Handle
    x: Vector
    y: Vector
    jacobian: Matrix
    wanted: Indices  # (1,): how many columns of the Jacobian


@map_routine
def _python_map(frame: int, x: Vector, y: Vector, jacobian: Matrix) -> int:
    shared = unpack(frame, _PythonMap)
    for i in range(x.size):
        shared.x[i] = x[i]
    shared.wanted[0] = jacobian.shape[1]
    status = _call_python(shared.callback)
    for i in range(y.size):
        y[i] = shared.y[i]
    for i in range(jacobian.shape[0]):
        for j in range(jacobian.shape[1]):
            jacobian[i, j] = shared.jacobian[i, j]
    return status


def python_map(
    function: Callable[[Vector, Vector, Matrix], None], inputs: int, outputs: int, columns: int
) -> Frame:
    """A map that calls ``function(x, y, jacobian)`` in Python, from inside any compiled loop.

    ``columns`` is the widest Jacobian that may be asked for. An exception stops the loop, and
    :func:`raise_on_failure` raises it again.
    """
    x, y, jacobian = np.zeros(inputs), np.zeros(outputs), np.zeros((outputs, columns))
    wanted = np.zeros(1, dtype=np.int64)

    def serve() -> Generator[int, int, None]:
        # Ctrl-C during compiled code is raised as soon as Python runs again. In a function that
        # would be before its ``try``, where ctypes drops it. A generator resumes inside.
        status = OK
        while True:
            try:
                while True:
                    yield status
                    function(x, y, jacobian[:, : wanted[0]])
                    status = OK
            except GeneratorExit:
                return
            except BaseException as error:
                status = defer(error)

    next(server := serve())
    return _python_map.bind(_PythonMap(_Callback(server.send), x, y, jacobian, wanted))

"""The one place that sets Numba's options.

Kernels release the GIL and cannot allocate: Python makes every array and passes it in. That
takes reference counting out of the hot loops and keeps compile times short. Numba cannot type
``if x := f():``, so kernels do without it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numba
from numba.core import event

from priorid.compiled.cache import cached_on_disk
from priorid.compiled.pipeline import CompactCompiler, Compiler

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would delete NaN checks. Numba passes a caller's flags on unless they are set.
OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}, "forceinline": False}


def kernel(function: F) -> F:
    """Compile ``function`` on first use."""
    return _dispatcher(function)


def inner(function: F) -> F:
    """A kernel that only kernels call, which spares compiling its Python wrapper."""
    return _dispatcher(function, no_cpython_wrapper=True)


def compact(function: F) -> F:
    """An inner kernel whose loops run only a few times, so LLVM is to leave them as written.

    Setting up an unrolled or vectorised loop costs more than a few turns of it save.
    """
    return _dispatcher(function, no_cpython_wrapper=True, pipeline_class=CompactCompiler)


def inlined(function: F) -> F:
    """A small inner kernel that is copied into its callers, where its loops fare as theirs do."""
    return _dispatcher(
        function, no_cpython_wrapper=True, forceinline=True, pipeline_class=CompactCompiler
    )


def vectorised(function: F) -> F:
    """A kernel whose sums may be reordered, which SIMD reductions need."""
    return _dispatcher(function, fastmath={"contract", "reassoc", "nsz"})


def _dispatcher(function: F, **options: Any) -> F:
    options = OPTIONS | {"pipeline_class": Compiler} | options
    decorate = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)
    return cached_on_disk(decorate, function)


@contextmanager
def when_compiling(notify: Callable[[], None]) -> Iterator[None]:
    """Call ``notify`` the first time that a kernel is not in the cache."""
    pending = [notify]

    class Listener(event.Listener):
        def on_start(self, _event: Any) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _event: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield

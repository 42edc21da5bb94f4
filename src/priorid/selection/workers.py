"""Jobs on all cores, or on a Dask cluster, through joblib."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from threading import Lock
from typing import Any, TypeAlias, TypeVar

from priorid.checks import whole_number
from priorid.compiled.loops import thread_count
from priorid.errors import SettingError

T = TypeVar("T")
Jobs: TypeAlias = Sequence[Callable[[], T]]
_CONNECTING_SECONDS = 10


@contextmanager
def working(workers: int | None, scheduler: str | None) -> Iterator[None]:
    """Send the enclosed jobs to so many local processes, or to the cluster at ``scheduler``.

    With neither, an enclosing ``joblib.parallel_config`` decides, or else all cores are used.
    """
    import joblib

    if workers is not None:
        whole_number("workers", workers, 1)
    with ExitStack() as stack:
        if scheduler is not None:
            stack.enter_context(stack.enter_context(_client(scheduler)).as_current())
            stack.enter_context(joblib.parallel_config("dask", n_jobs=workers or -1))
        elif workers or joblib.parallel.get_active_backend()[1] is None:
            stack.enter_context(joblib.parallel_config(n_jobs=workers or thread_count()))
        yield


def results(jobs: Jobs[T], *, here: bool = False) -> Iterator[tuple[int, T]]:
    """Each job's number and result, as they come in. ``here`` spares waking the workers."""
    import joblib

    if here:
        yield from (_numbered(number, job) for number, job in enumerate(jobs))
        return
    calls = (joblib.delayed(_numbered)(*pair) for pair in enumerate(jobs))
    parallel = partial(joblib.Parallel, batch_size=1, max_nbytes=None)
    if joblib.parallel.get_active_backend()[0].supports_return_generator:
        with closing(parallel(return_as="generator_unordered")(calls)) as done:
            yield from done
    else:
        yield from parallel()(calls)


class _JobSettings:
    """No warnings, and no threads in BLAS, which would change the order of sums and the result.

    Both hold for the whole process. Jobs in threads end in any order, so the first to start makes
    the settings, and the last to end undoes them.
    """

    def __init__(self) -> None:
        self._lock, self._jobs, self._made = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        import scipy.linalg  # noqa: F401  Its own BLAS must be loaded to be limited.
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._jobs:
                self._made.enter_context(threadpool_limits(1, user_api="blas"))
                self._made.enter_context(warnings.catch_warnings(action="ignore"))
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._made.close()


_SETTINGS = _JobSettings()


def _numbered(number: int, job: Callable[[], T]) -> tuple[int, T]:
    with _SETTINGS:
        return number, job()


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise SettingError('A scheduler needs Dask. Run: pip install "priorid[cluster]"') from None
    try:
        return Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise SettingError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            '"dask scheduler" prints, such as tcp://host:8786.'
        ) from None

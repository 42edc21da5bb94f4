"""Keep BLAS to one thread where its own threads cost more than they save."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_lock, _limit, _users = Lock(), ExitStack(), 0
_limited: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first thread to enter sets it and the last lifts it."""
    global _users
    with _lock:
        if (libraries := _libraries("scipy.linalg" in sys.modules)) not in _limited:
            _limit.enter_context(libraries.limit(limits=1, user_api="blas"))
            _limited.append(libraries)
            _limit.callback(_limited.pop)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _libraries(with_scipy: bool) -> Any:
    """Finding them takes milliseconds. SciPy loads a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

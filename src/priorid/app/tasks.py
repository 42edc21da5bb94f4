"""Work off the page's thread, and what to tell the user when it fails."""

import asyncio
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Thread
from typing import TypeVar

from priorid.errors import PrioridError
from priorid.search.result import IdentifiedModel

T = TypeVar("T")
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


@dataclass
class Job:
    """A fit that is under way, or that has ended with a ``failure``."""

    title: str
    task: str = "Starting"
    share: float = 0.0
    best: IdentifiedModel | None = None
    began: float = field(default_factory=time.monotonic)
    stop_asked: bool = False
    was_stopped: bool = False
    failure: str = ""

    def improve(self, model: IdentifiedModel) -> None:
        """Note the best model so far."""
        self.best = model

    def listen(self, task: str, done: float, total: float) -> None:
        """Note the progress. Each request to stop is one interrupt, as Ctrl-C would be."""
        self.task, self.share = task, done / max(total, 1)
        if self.stop_asked:
            self.stop_asked, self.was_stopped = False, True
            raise KeyboardInterrupt


async def in_thread(function: Callable[[], T]) -> T:
    """The result of ``function``, from a thread that does not keep the program from ending."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def collect_warnings() -> None:
    """Send warnings to :func:`with_warnings`. ``catch_warnings`` cannot tell threads apart."""

    def hear(message: Warning | str, *_: object, **__: object) -> None:
        if (heard := _heard.get()) is not None:
            heard.append(str(message))

    warnings.filterwarnings("always", category=UserWarning)
    warnings.showwarning = hear


def with_warnings(function: Callable[[], T]) -> tuple[T, list[str]]:
    """The result of ``function``, and what it warned of."""
    token = _heard.set(heard := list[str]())
    try:
        return function(), list(dict.fromkeys(heard))
    finally:
        _heard.reset(token)


def explained(error: Exception) -> str:
    """The message for the page. A fault of priorid's own also goes to the terminal."""
    if isinstance(error, PrioridError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use less data or a smaller model."
    traceback.print_exception(error)
    return f"A fault in priorid: {error!r}. The terminal shows where."

"""Progress of long work. The library reports; whoever wants to show it listens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Listener: TypeAlias = Callable[[str, float, float], None]
"""Called with the name of a task, the work done and the total."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
T = TypeVar("T")


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the enclosed work to ``listener``; ``None`` silences it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def listener() -> Listener | None:
    """Whoever listens now."""
    return _listener.get()


def report(task: str, done: float, total: float) -> None:
    """Tell the listener, if there is one, how far ``task`` has come."""
    if listener := _listener.get():
        listener(task, done, total)


def track(task: str, items: Sequence[T]) -> Iterable[T]:
    """Yield ``items``, and report after each."""
    for done, item in enumerate(items):
        report(task, done, len(items))
        yield item
    report(task, len(items), len(items))

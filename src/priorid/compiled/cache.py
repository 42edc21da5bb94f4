"""Compiled code on disk. A bad or unwritable cache only costs a compile.

Numba's own cache numbers its entries in an index. Two writers can take the same number, and one
then runs the other's code, which may be for another signature or processor. Here each entry is one
file, named after all that its code depends on, so there is nothing to lock.
"""

import hashlib
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached_on_disk(decorate: Callable[[Any], Any], function: Callable[..., Any]) -> Any:
    """Apply a Numba decorator, with a cache that also notices changes to callees.

    Numba checks only the function's own file, so after an upgrade it would load callers that
    hold old copies of their callees. It names cache files after ``__qualname__``.
    """
    function.__qualname__ = f"{function.__name__}_{_digest(function.__module__)}"
    compiled = decorate(function)
    with suppress(RuntimeError):  # No folder is writable: compile in every process.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _Entries:
    """One function's files. Each has a checksum, since damaged machine code would still run."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling can raise anything.
            content = self._path(key).read_bytes()
            checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(pickled).digest():
                saved_key, code = pickle.loads(pickled)
                return code if saved_key == key else None  # Two types may print alike.
        return None

    def save(self, key: Any, code: Any) -> None:
        pickled = serialize.dumps((key, code))
        draft = self._folder / f".{secrets.token_hex(8)}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        """Numba's key holds the signature and the processor."""
        build = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK, numba.config.OPT
        digest = hashlib.sha256(repr((key, build)).encode()).hexdigest()[:16]
        return self._folder / f"{self._name}.{digest}.nbc"


@cache
def _digest(module_name: str) -> str:
    """A hash of a module, this package, and every file whose kernels or frames it can reach."""
    files = {*Path(__file__).parent.glob("*.py"), *_reachable_files(module_name)}
    return hashlib.sha256(b"".join(map(_source, sorted(files)))).hexdigest()[:8]


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _reachable_files(module_name: str) -> frozenset[Path]:
    module = sys.modules[module_name]
    files = {path} if (path := Path(getattr(module, "__file__", ""))).is_file() else set()
    for value in list(vars(module).values()):
        is_frame = isinstance(value, type) and issubclass(value, tuple)
        if is_frame or isinstance(value, numba.core.dispatcher.Dispatcher):
            origin = value.__module__
            if origin != module_name and origin.startswith("priorid."):
                files |= _reachable_files(origin)
    return frozenset(files)

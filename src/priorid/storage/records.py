"""Objects as nested records of kind, version and fields, which hold data and nothing else."""

import dataclasses
import importlib
import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from priorid.errors import ModelFileError
from priorid.storage.schema import require_types

# The only modules that a file can make us import, by the first word of a kind.
_MODULES = {"data": "data", "model": "model", "pem": "families", "dwo": "dwo", "search": "search"}
_KINDS: dict[str, type["Storable"]] = {}
T = TypeVar("T")


class Storable:
    """Base of the frozen dataclasses that a model file can hold.

    The fields that ``__init__`` takes are the record: numbers, text, arrays, tuples, dicts with
    text keys, and other storables. Their names are therefore part of the file format. To change
    them, raise ``version`` and upgrade older records in :meth:`migrate`. A file may be damaged,
    so what it holds is checked against the fields' annotations, and ``__post_init__`` checks
    every shape and index that compiled code relies on.
    """

    kind: ClassVar[str]
    version: ClassVar[int]

    def __init_subclass__(cls, kind: str | None = None, version: int = 1) -> None:
        if kind is not None:
            cls.kind, cls.version = kind, version
            _KINDS[kind] = cls

    def __post_init__(self) -> None:
        for name, value in self.stored_fields().items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            elif isinstance(value, dict):
                object.__setattr__(self, name, MappingProxyType(value))

    def __getstate__(self) -> dict[str, Any]:
        # Cached properties are left behind: they may be large, or hold addresses.
        names = {field.name for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        return {
            name: dict(value) if isinstance(value, MappingProxyType) else value
            for name, value in vars(self).items()
            if name in names
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Storable.__post_init__(self)

    def stored_fields(self) -> dict[str, Any]:
        """The arguments that rebuild this object."""
        cls: type = type(self)
        return {name: self.__dict__[name] for name in _arguments(cls)}

    def check_loaded(self) -> None:
        """Checks that need the whole object, or cost too much for each copy. A load runs them."""

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn the fields of an older ``version`` into today's."""
        raise ModelFileError(f"There is no version {version} of {cls.kind!r}.")


@cache
def _arguments(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """A user's own function. A file holds its name alone, and ``load`` asks for it again."""

    name: str
    function: Callable[..., Any]


class Deferred(Generic[T]):
    """A field that is costly and seldom needed. It is computed on first use, or when saved."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        """The result."""
        return self._compute()


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """``value`` as JSON data. Its arrays are appended to ``arrays`` and referred to by number."""
    if isinstance(value, Deferred):
        value = value.value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if not any(value is array for array in arrays):
            arrays.append(value)
        return {"array": next(n for n, array in enumerate(arrays) if array is value)}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, UserFunction):
        return {"function": value.name}
    if isinstance(value, Storable):
        fields = {name: encode(item, arrays) for name, item in value.stored_fields().items()}
        return {"kind": value.kind, "version": value.version, "fields": fields}
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def decode(
    record: Any, array: Callable[[int], NDArray[Any]], functions: Mapping[str, Callable[..., Any]]
) -> Any:
    """The inverse of :func:`encode`. Lists come back as tuples."""
    match record:
        case list():
            return tuple(decode(item, array, functions) for item in record)
        case {"float": str(text)}:
            return float(text)
        case {"array": int(number)}:
            return array(number)
        case {"dict": dict(items)}:
            return {key: decode(item, array, functions) for key, item in items.items()}
        case {"function": str(name)}:
            if name not in functions:
                raise ModelFileError(
                    f"This model uses your function {name!r}, and a model file holds no code. "
                    f"Pass it again: load(path, functions={{{name!r}: ...}})."
                )
            return UserFunction(name, functions[name])
        case {"kind": str(kind), "version": int(version), "fields": dict(fields)}:
            cls = _class_of(kind, version)
            fields = decode({"dict": fields}, array, functions)
            fields = fields if version == cls.version else cls.migrate(fields, version)
            require_types(cls, fields)
            loaded = cls(**fields)
            loaded.check_loaded()
            return loaded
        case dict():
            raise ValueError(f"unknown record with the keys {list(record)[:5]}")
    return record


def _class_of(kind: str, version: int) -> type[Storable]:
    if kind not in _KINDS and (module := _MODULES.get(kind.partition(".")[0])):
        importlib.import_module(f"priorid.{module}")
    if kind not in _KINDS or version > _KINDS[kind].version:
        raise ModelFileError(
            f"The file holds {kind!r} version {version}, which this release does not know. "
            "If a newer priorid wrote it, upgrade. If the family is your own, import it first."
        )
    return _KINDS[kind]

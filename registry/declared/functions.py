"""Sends a user's functions to other processes, and tells when they have been edited."""

import hashlib
import io
import marshal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import CodeType, FunctionType
from typing import Any

_PLAIN = (bool, int, float, str, bytes, type(None))


def pickled(value: object, module: str, reduce: Callable[[Any], Any] | None = None) -> bytes:
    """Pickle with the code of `module` inside, since a script cannot be imported elsewhere.

    `reduce` may say how to rebuild an object, as `__reduce__` does, or return None.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: object) -> Any:
            if isinstance(item, CodeType):
                # cloudpickle may drop the name of the file, which error messages need.
                return marshal.loads, (marshal.dumps(item),)
            return (reduce and reduce(item)) or super().reducer_override(item)

    with ExitStack() as cleanup, io.BytesIO() as stream:
        if module in sys.modules and module not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[module])
            cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])
        Pickler(stream).dump(value)
        return stream.getvalue()


def fingerprint(*values: object) -> int:
    """A 48-bit hash of functions and plain values.

    It covers the constants and the functions of the same module that a function uses, but neither
    comments nor line numbers. It changes with Python's version, as the bytecode does.
    """
    words = "\n".join(_words(values, set()))
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:6])


def _words(value: object, seen: set[object]) -> Iterator[str]:
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _words(item, seen)
    elif isinstance(value, CodeType):
        yield from _words((value.co_code, value.co_names, value.co_varnames, value.co_consts), seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = (value.__globals__.get(name) for name in _global_names(value.__code__))
        own = [it for it in used if getattr(it, "__module__", value.__module__) == value.__module__]
        yield from _words((value.__code__, value.__defaults__, cells, own), seen)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)

"""The table of operations. Each package under `ops` lists its own in `OPERATIONS`."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from ckprof.registry.core.discovery import discover
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError

Derived = TypeVar("Derived")

DECLARED: dict[str, Operation] = {}
"""The operations that users have declared in this process, by name."""


def operations() -> tuple[Operation, ...]:
    return (*discover("ckprof.registry.ops", "OPERATIONS"), *DECLARED.values())


def per_table(derive: Callable[[], Derived]) -> Callable[[], Derived]:
    """Cache what follows from the table of operations, until a user declares another."""
    recall = lru_cache(maxsize=1)(lambda problems: derive())
    return lambda: recall(tuple(each.problem for each in DECLARED.values()))


def operation_named(name: str) -> Operation:
    known = {word: each for each in operations() for word in (each.name, *each.aliases)}
    if not (isinstance(name, str) and name in known):
        raise InputError(f"unknown operation {name!r}; choose from {', '.join(known)}")
    return known[name]

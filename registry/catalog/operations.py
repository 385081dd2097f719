"""The table of operations. Each package under `ops` lists its own in `OPERATIONS`."""

from ckprof.registry.core.discovery import discover
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError


def operations() -> tuple[Operation, ...]:
    return discover("ckprof.registry.ops", "OPERATIONS")


def operation_named(name: str) -> Operation:
    known = {word: each for each in operations() for word in (each.name, *each.aliases)}
    if not (isinstance(name, str) and name in known):
        raise InputError(f"unknown operation {name!r}; choose from {', '.join(known)}")
    return known[name]

"""The table of operations. Each package under `ops` lists its own in `OPERATIONS`."""

import importlib
import pkgutil
from functools import cache

import ckprof.registry.ops
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError


@cache
def _packages() -> list[str]:
    return [
        module.name for module in pkgutil.iter_modules(ckprof.registry.ops.__path__) if module.ispkg
    ]


def _operations_of(package: str) -> tuple[Operation, ...]:
    return getattr(importlib.import_module(f"ckprof.registry.ops.{package}"), "OPERATIONS", ())


@cache
def operations() -> tuple[Operation, ...]:
    return tuple(found for package in _packages() for found in _operations_of(package))


def operation_named(name: str) -> Operation:
    """A package that the name mentions is tried first, so that the others need no importing."""
    known: list[str] = []
    for package in sorted(_packages(), key=lambda package: package not in str(name)):
        for found in _operations_of(package):
            known += (found.name, *found.aliases)
            if name in known:
                return found
    raise InputError(f"unknown operation {name!r}; choose from {', '.join(known)}")

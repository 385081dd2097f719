"""The table of operations. Each subpackage of the registry lists its own in `OPERATIONS`."""

import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ckprof.registry
from ckprof.registry.errors import InputError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem


@dataclass(frozen=True)
class Operation:
    """A problem model, and the instance models that can solve it."""

    problem: type[Problem]
    kernels: tuple[type[Instance[Any]], ...]
    aliases: tuple[str, ...]
    example: Problem
    """What `ckprof run` profiles when it is given no problem."""
    example_name: str
    samples: tuple[Problem, ...]
    """Small problems of every type, such that each shipped instance supports at least one."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Values that an alias gives to the fields which named options leave out."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Other headings of a table, and the fields that they stand for."""
    stands_for: tuple[str, ...] = ()
    """Operations with the same sizes. A table that does not say which it holds means this one."""

    @property
    def name(self) -> str:
        return self.problem.op


@cache
def _packages() -> list[str]:
    return [
        module.name for module in pkgutil.iter_modules(ckprof.registry.__path__) if module.ispkg
    ]


def _operations_of(package: str) -> tuple[Operation, ...]:
    return getattr(importlib.import_module(f"ckprof.registry.{package}"), "OPERATIONS", ())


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

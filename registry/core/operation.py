"""What an operation's package tells the catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem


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

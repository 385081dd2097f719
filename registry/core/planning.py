"""What an instance decides about a problem: its grids, its workspace and its cost.

Planning is apart from emitting. A plan holds no config struct, only the parts that one is made
from, so selection can compare hundreds of plans and emit the one that wins.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from ckprof.registry.core.launch import Config, ForeignLaunch, Launch, Program, Value, Work


class Part(Protocol):
    """A value that supplies some members of a config struct, such as a main loop or a view."""

    def config(self) -> Config:
        """Emit the members. Every refusal belongs to planning, so this never refuses."""


class Members(NamedTuple):
    """A part for the few members that need no computing."""

    values: Config

    def config(self) -> Config:
        return self.values


def members(**values: Value) -> Members:
    return Members(values)


def config_of(parts: tuple[Part, ...]) -> Config:
    """The members of all parts, in order. A later part overrides an earlier one."""
    return {name: value for part in parts for name, value in part.config().items()}


class LaunchPlan(NamedTuple):
    """A `Launch` whose config has not been emitted. The other fields are the same."""

    header: str
    entry: str
    parts: tuple[Part, ...]
    blocks: int
    threads: int
    shared_bytes: int = 0
    blocks_per_unit: int = 1
    work: Work = Work()
    cluster_blocks: int = 1
    deterministic: bool = True
    keeps_subnormals: bool = True

    @classmethod
    def of(cls, launch: Launch) -> Self:
        fields = vars(launch).copy()
        return cls(parts=(Members(fields.pop("config")),), **fields)

    def emit(self) -> Launch:
        fields = self._asdict()
        return Launch(config=config_of(fields.pop("parts")), **fields)


class ProgramPlan(NamedTuple):
    """A `Program` whose launches have not been emitted."""

    launches: tuple[LaunchPlan | ForeignLaunch, ...]
    workspace_bytes: int = 0

    @classmethod
    def of(cls, program: Program) -> Self:
        launches = (LaunchPlan.of(it) if isinstance(it, Launch) else it for it in program.launches)
        return cls(tuple(launches), program.workspace_bytes)

    @classmethod
    def in_turn(cls, plans: Sequence[Self]) -> Self:
        """Run one plan after the other. Each is done with the workspace when the next starts."""
        launches = tuple(launch for plan in plans for launch in plan.launches)
        return cls(launches, max(plan.workspace_bytes for plan in plans))

    def emit(self) -> Program:
        return Program(tuple(launch.emit() for launch in self.launches), self.workspace_bytes)

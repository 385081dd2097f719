"""The base of all instance models, and the identity that follows from their fields."""

import hashlib
from abc import abstractmethod
from typing import Any, ClassVar, Generic, Self, TypeVar

from ckprof.registry.core.launch import MAX_BLOCKS, ForeignLaunch, Program
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.dtypes import ElementField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import AddedLater, Model, cached, derived
from ckprof.registry.reading import spelling

ProblemType = TypeVar("ProblemType", bound=Problem)
_MOST_BLOCKS_IN_Y_OR_Z = 65535


def uid_of(type_string: str) -> str:
    return hashlib.sha256(type_string.encode()).hexdigest()[:16]


class Instance(Model, Generic[ProblemType]):
    """One kernel, described completely. `ckprof show` prints its docstring and field descriptions.

    A subclass is a flat record. It implements `summary`, `require_target` and `_plan`.
    """

    op: ClassVar[str]
    kernel: ClassVar[str]
    identity: ClassVar[tuple[str, ...]]
    """Every field, in the order of the type string. Released UIDs depend on this order."""
    kind: ClassVar[tuple[str, ...]] = ("dtype",)
    """The fields in which an instance must equal a problem."""
    keeps_subnormals: ClassVar[bool] = True
    """Gradients need subnormal fp16 operands, which cost gfx90a time. Forward passes do not."""
    knows_its_limits: ClassVar[bool] = True
    """Whether it refuses every size that it cannot solve, so that one pass counts for all sizes."""

    dtype: ElementField

    def __class_getitem__(cls, problem_type: Any) -> type[Self]:
        """The type of the problem is for mypy alone, so pydantic need not make a class for it."""
        return cls

    @property
    def fields(self) -> dict[str, str | int | bool]:
        """Every field, as YAML and JSON spell it."""
        values = self.model_dump(mode="json")
        return {name: values[name] for name in self.identity}

    @derived
    def type_string(self) -> str:
        declared = type(self).model_fields
        words = {
            name: spelling(getattr(self, name))
            for name in self.identity
            if AddedLater not in declared[name].metadata
            or getattr(self, name) != declared[name].default
        }
        return f"{self.op}.{self.kernel}<{','.join(map('='.join, words.items()))}>"

    @derived
    def uid(self) -> str:
        return uid_of(self.type_string)

    @abstractmethod
    def summary(self) -> str:
        """The few words that best tell this instance from others, for a narrow column."""

    @abstractmethod
    def require_target(self, target: Target) -> None:
        """Raise `UnsupportedError` if no problem could run on `target`, saying what would."""

    @abstractmethod
    def _plan(self, problem: ProblemType, target: Target, split_k: int) -> ProgramPlan:
        """Plan a problem of this instance's kind that has outputs, on a target that it fits."""

    def split_choices(self, problem: ProblemType, target: Target) -> tuple[int, ...]:
        """The values of split-K that a sweep tries. The first runs when nobody chooses."""
        return (1,)

    def is_of_kind(self, problem: Problem) -> bool:
        return self._mismatch(problem) is None

    def in_own_kind(self, problem: ProblemType) -> ProblemType:
        """The same sizes, in this instance's types and layout."""
        return problem.model_copy(update={name: getattr(self, name) for name in self.kind})

    def plan(self, problem: ProblemType, target: Target, split_k: int = 1) -> ProgramPlan:
        """Decide how to solve `problem`, or raise `UnsupportedError` with the reason."""
        if reason := self._mismatch(problem):
            raise UnsupportedError(reason)
        self._require_target_once(target)
        if problem.is_empty:
            return ProgramPlan(())
        plan = self._plan(problem, target, split_k)
        for launch in plan.launches:
            # HIP counts a grid in threads, in 32 bits.
            limit = MAX_BLOCKS if target.vendor == "nvidia" else (2**32 - 1) // launch.threads
            refuse_unless(launch.blocks <= limit, "needs more blocks than one grid holds")
            if isinstance(launch, ForeignLaunch):
                fits = max(launch.grid[1:]) <= _MOST_BLOCKS_IN_Y_OR_Z
                refuse_unless(fits, "needs more than 65535 blocks along the grid's y or z")
        if target.flushes_subnormals and not self.keeps_subnormals:
            launches = tuple(
                it._replace(keeps_subnormals=False) if isinstance(it, LaunchPlan) else it
                for it in plan.launches
            )
            return plan._replace(launches=launches)
        return plan

    def program(self, problem: ProblemType, target: Target, split_k: int = 1) -> Program:
        """Plan the launches that solve `problem`, and emit their configs."""
        return self.plan(problem, target, split_k).emit()

    def refusal(self, problem: ProblemType, target: Target, split_k: int = 1) -> str | None:
        """Why this instance cannot solve `problem`, or None if it can."""
        try:
            self.plan(problem, target, split_k)
        except UnsupportedError as error:
            return str(error)
        return None

    def _mismatch(self, problem: Problem) -> str | None:
        if problem.op != self.op:
            return f"is an instance of {self.op}"
        for name in self.kind:
            if (own := getattr(self, name)) != problem.value_of(name):
                return f"is for {name}={spelling(own)}"
        return None

    @cached
    def _require_target_once(self, target: Target) -> None:
        self.require_target(target)

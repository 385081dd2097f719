"""The base of all instance models, and the identity derived from their fields."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import ClassVar, Generic, TypeVar

from ckprof.registry.dtypes import ElementField
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.launch import MAX_BLOCKS, Program
from ckprof.registry.model import AddedLater, Model, derived, remembered
from ckprof.registry.problem import Problem
from ckprof.registry.targets import Target

ProblemType = TypeVar("ProblemType", bound=Problem)
SPLIT_K_SWEEP = (1, 2, 4, 8, 16, 32, 64, 128)
_getter = cache(attrgetter)


def uid_of(type_string: str) -> str:
    return hashlib.sha256(type_string.encode()).hexdigest()[:16]


class Instance(Model, Generic[ProblemType]):
    """One kernel, described completely. Its docstring and field descriptions are its manual."""

    op: ClassVar[str]
    kernel: ClassVar[str]
    kind: ClassVar[tuple[str, ...]] = ("dtype",)
    """The fields in which it must equal a problem."""

    dtype: ElementField

    @property
    def fields(self) -> dict[str, str | int | bool]:
        """Every field, as YAML and JSON spell it."""
        return self.model_dump(mode="json")

    @derived
    def type_string(self) -> str:
        declared = type(self).model_fields
        words = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in self.fields.items()
            if AddedLater not in declared[name].metadata
            or getattr(self, name) != declared[name].default
        }
        return self.type_string_of(words)

    @classmethod
    def type_string_of(cls, words: Mapping[str, str]) -> str:
        return f"{cls.op}.{cls.kernel}<{','.join(map('='.join, words.items()))}>"

    @derived
    def uid(self) -> str:
        return uid_of(self.type_string)

    @abstractmethod
    def summary(self) -> str:
        """The few words that best tell this instance from others, for a narrow column."""

    @abstractmethod
    def require_target(self, target: Target) -> None:
        """Raise `UnsupportedError` if no problem could run on `target`, saying what would."""

    @remembered
    def _require_target_once(self, target: Target) -> None:
        self.require_target(target)

    def _require_operation(self, problem: Problem) -> None:
        if problem.op != self.op:
            raise UnsupportedError(f"is an instance of {self.op}")

    def is_of_kind(self, problem: Problem) -> bool:
        kind_of = _getter(*self.kind)
        return problem.op == self.op and kind_of(self) == kind_of(problem)

    def in_own_kind(self, problem: ProblemType) -> ProblemType:
        """The same sizes, in this instance's types and layout."""
        return problem.model_copy(update={name: getattr(self, name) for name in self.kind})

    def split_choices(self, problem: ProblemType, target: Target) -> tuple[int, ...]:
        """The values of split-K that a sweep tries. The first runs when nobody chooses."""
        return SPLIT_K_SWEEP

    @abstractmethod
    def _program(self, problem: ProblemType, target: Target, split_k: int) -> Program: ...

    def program(self, problem: ProblemType, target: Target, split_k: int = 1) -> Program:
        """The launches that solve `problem`, or `UnsupportedError` with the reason."""
        if (problem.op, problem.dtype) != (self.op, self.dtype):
            self._require_operation(problem)
            raise UnsupportedError(f"is for {self.dtype}")
        self._require_target_once(target)
        if problem.is_empty:
            return Program(())
        program = self._program(problem, target, split_k)
        for launch in program.launches:
            # HIP counts a grid in threads, in 32 bits.
            limit = MAX_BLOCKS if target.vendor == "nvidia" else (2**32 - 1) // launch.threads
            refuse_unless(launch.blocks <= limit, "needs more blocks than one grid holds")
        return program

    def refusal(self, problem: ProblemType, target: Target, split_k: int = 1) -> str | None:
        """Why this instance cannot solve `problem`, or None if it can."""
        try:
            self.program(problem, target, split_k)
        except UnsupportedError as error:
            return str(error)
        return None

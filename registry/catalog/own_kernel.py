"""The base of the instance models that users write."""

import inspect
import re
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from ckprof.registry.catalog.extensions import register
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Launch, Program, Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.hardware.dtypes import AnyTypeField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import quoted


class Kernel(Instance[Any]):
    """Set `op` and `kernel`, declare pydantic fields, and write `launches`.

    Defining the class registers it. The fields are the identity of its instances.
    """

    dtype: AnyTypeField = Field(description="Element type of the problem.")

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        cls.identity = tuple(cls.model_fields)
        if "kernel" in vars(cls):
            register(cls)

    @abstractmethod
    def launches(self, problem: Any, target: Target, split_k: int) -> Program:
        """What solves `problem`. Refuse what it cannot do through `refuse_unless`.

        Headers are relative to the file that defines the class.
        """

    def require_target(self, target: Target) -> None:
        """Refuse a target on which no problem could run. By default every one will do."""

    def split_choices(self, problem: Any, target: Target) -> tuple[int, ...]:
        """The values of split-K that it takes, all of which a sweep tries."""
        return (1,)

    def summary(self) -> str:
        """A few words for a narrow column."""
        words = (f"{name}={value}" for name, value in self.fields.items() if name != "dtype")
        return " ".join((self.kernel, *words))

    def _plan(self, problem: Any, target: Target, split_k: int) -> ProgramPlan:
        splits = self.split_choices(problem, target)
        refuse_unless(split_k in splits, f"takes a split-K of {', '.join(map(str, splits))}")
        program = self.launches(problem, target, split_k)
        # Without an estimate of its own, an unmeasured kernel must not look like the best one.
        naive = Work(
            instructions=2 * problem.flop,
            memory_bytes=problem.bytes,
            cache_bytes=problem.bytes + problem.flop * problem.dtype.bytes,
        )
        launches = (
            replace(it, header=self._header(it), work=naive if it.work == Work() else it.work)
            for it in program.launches
        )
        return ProgramPlan.of(replace(program, launches=tuple(launches)))

    def _header(self, launch: Launch) -> str:
        path = Path(inspect.getfile(type(self))).parent / launch.header
        if not path.is_file():
            raise InputError(f"kernel {self.kernel} names the header {path}, which does not exist")
        if re.search(r'["\\>\n]', str(path)):
            raise InputError(f"C++ cannot include {quoted(path)}; rename it, or its folder")
        return str(path)

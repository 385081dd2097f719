"""The base of the instance models that users write."""

import inspect
import re
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ckprof.registry.catalog.extensions import register
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import AnyLaunch, Launch, Program, Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.hardware.dtypes import AnyTypeField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import quoted

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # The default lets a kernel subclass plain `Kernel`. Python 3.11's own TypeVar takes none.
    ProblemType = TypeVar("ProblemType", bound=Problem, default=Any)
else:
    from ckprof.registry.core.instance import ProblemType


class Kernel(Instance[ProblemType]):
    """Subclass this with your operation's problem class, as in `class Mine(Kernel[GemmProblem])`.

    Set `op` and `kernel`, declare pydantic fields, and write `launches`. Defining the class
    registers it. Its fields make up the type string and the UID of each instance.
    """

    dtype: AnyTypeField = Field(description="Element type of the problem.")

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        cls.identity = tuple(cls.model_fields)
        if "kernel" in vars(cls):
            register(cls)

    @abstractmethod
    def launches(self, problem: ProblemType, target: Target, split_k: int) -> Program:
        """Return the launches that solve `problem`, or refuse it by calling `refuse_unless`.

        The path of a header is relative to the file that defines the class.
        """

    def require_target(self, target: Target) -> None:
        """Refuse a target on which no problem could run. By default, no target is refused."""

    def split_choices(self, problem: ProblemType, target: Target) -> tuple[int, ...]:
        """Return the values of split-K that the kernel takes. A sweep tries all of them."""
        return (1,)

    def summary(self) -> str:
        """Return a few words that describe the instance in a narrow column."""
        words = (f"{name}={value}" for name, value in self.fields.items() if name != "dtype")
        return " ".join((self.kernel, *words))

    def _plan(self, problem: ProblemType, target: Target, split_k: int) -> ProgramPlan:
        splits = self.split_choices(problem, target)
        refuse_unless(split_k in splits, f"takes a split-K of {', '.join(map(str, splits))}")
        program = self.launches(problem, target, split_k)
        naive = naive_work(problem)
        launches = (
            replace(self._located(it), work=naive if it.work == Work() else it.work)
            for it in program.launches
        )
        return ProgramPlan.of(replace(program, launches=tuple(launches)))

    def _located(self, launch: AnyLaunch) -> AnyLaunch:
        if not isinstance(launch, Launch):
            return launch
        path = Path(inspect.getfile(type(self))).parent / launch.header
        if not path.is_file():
            raise InputError(f"kernel {self.kernel} names the header {path}, which does not exist")
        if re.search(r'["\\>\n]', str(path)):
            raise InputError(f"C++ cannot include {quoted(path)}; rename it, or its folder")
        return replace(launch, header=str(path))


def naive_work(problem: Problem) -> Work:
    """For a launch that gives no `work`. It is pessimistic, so that it does not rank first."""
    return Work(
        instructions=2 * problem.flop,
        memory_bytes=problem.bytes,
        cache_bytes=problem.bytes + problem.flop * problem.dtype.bytes,
    )
